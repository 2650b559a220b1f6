package actors_test

import (
	"cmp"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/hw/topology"
	"github.com/weft-sm/weft/internal/testkit/daemontest"
	"github.com/weft-sm/weft/internal/testkit/judge"
)

func TestANodeThatRebootsWhileItIsSetUpEndsUpRight(t *testing.T) {
	for name, c := range map[string]struct {
		// The leaf of a host reboots, or else the host does.
		host int
		leaf bool
		off  time.Duration
		// again strikes when the node is set up for the second time, in a running fabric.
		again bool
	}{
		"a leaf":                              {host: 2, leaf: true},
		"a leaf, again":                       {host: 2, leaf: true, again: true},
		"the manager's leaf, for two seconds": {host: 1, leaf: true, off: 2 * time.Second},
		"a host":                              {host: 2},
		"a host, again":                       {host: 2, again: true},
	} {
		atEveryPoint(t, name, func(t *testing.T, p *point) int {
			f, policy := cold(t, tinyTree, wired), tenants{red: {1, 2}, blue: {3, 4}}
			host := hostPort(f, c.host)
			node, facing := host.Node, f.Design.Port(host).Peer
			if c.leaf {
				node = facing.Node
			}
			var rebooted atomic.Bool
			strike := p.strike(func(at topology.End, _ mad.MAD) bool { return at.Node == facing.Node || at == host }, func() {
				if f.PowerOff(node); c.off > 0 {
					time.AfterFunc(c.off, func() { f.PowerOn(node) })
				} else {
					f.PowerOn(node)
					rebooted.Store(true)
				}
			})
			apart := isolated(t, f, []topology.End{f.Design.Origin}, policy)
			if !c.again {
				filterBy(f, strike, apart)
			}
			d := start(f, policy.save(t, f, ""), "qos TRUE")
			whenUp(t, d, func(time.Time) {
				if err := policy.isUp(f); err != nil && rebooted.Load() {
					t.Errorf("the subnet is reported as up, but %v", err)
				}
			})
			if c.again {
				d.WaitUp()
				filterBy(f, strike, apart)
				f.Reboot(node)
			}
			pass(time.Second)
			points := int(p.seen.Load())
			pass(15 * time.Second) // a switch without a LID sends no trap
			if must(t, policy.isUp(f)); !d.Status.State().Up {
				t.Errorf("the subnet is not reported as up: %v", d.Status.Faults())
			}
			for e, twin := range map[topology.End]topology.End{host: hostPort(f, 4), facing: f.End("leaf-0-2", facing.Port)} {
				if *f.Read(e, mad.AttrSLToVL, uint32(e.Port)) != *f.Read(twin, mad.AttrSLToVL, uint32(e.Port)) {
					t.Errorf("%s has lost its SL-to-VL table", f.Design.Nodes[e.Node].Description)
				}
			}
			return points
		})
	}
}

// loopFree fails the test if a packet for any LID could ever circle.
func loopFree(t *testing.T, f *daemontest.Fabric) filter {
	return afterEachSet(t, func() (err error) {
		s := judge.Read(f.Fabric)
		for node, n := range f.Design.Nodes {
			if n.Type == mad.Switch {
				err = cmp.Or(err, s.ForwardingLoop(int32(node)))
			}
		}
		return err
	})
}

// Each half has routed around the cuts, and has gained a host, so that LIDs may collide.
func TestHalvesThatRejoinNeverLoop(t *testing.T) {
	for _, managers := range []int{1, 2} {
		for _, gap := range []time.Duration{0, time.Millisecond, time.Second} {
			onFakeClock(t, fmt.Sprintf("%d managers, cables %v apart", managers, gap), func(t *testing.T) {
				f := cold(t, "torus:6,1,1,2", wired)
				cuts, newcomers := []topology.End{f.End("sw-1", 1), f.End("sw-4", 1)}, []int32{hostPort(f, 1).Node, hostPort(f, 7).Node}
				for _, node := range newcomers {
					f.PowerOff(node)
				}
				master, standbys := contend(f, 0, "sm_priority 5"), []contender{}
				master.WaitUp()
				if managers > 1 {
					standbys = append(standbys, contend(f, 6))
					pass(2 * time.Second)
				}
				f.Filter(loopFree(t, f))
				for _, cable := range cuts {
					f.Cut(cable)
					pass(5 * time.Second)
				}
				for _, node := range newcomers {
					f.PowerOn(node)
				}
				pass(15 * time.Second)
				for _, cable := range cuts {
					f.Restore(cable)
					pass(gap)
				}
				wantOneMaster(t, f, master, standbys...)
			})
		}
	}
}

// The Sets that a master had under way when it was cut off are for tables that another has since replaced.
func TestAMasterThatRejoinsInTheMiddleOfARepairWritesNothingStale(t *testing.T) {
	atEveryPoint(t, "on a ring", func(t *testing.T, p *point) int {
		f := cold(t, "torus:6,1,1,1", wired)
		master := contend(f, 0, "sm_priority 5", "transaction_timeout 3000")
		master.WaitUp()
		standby := contend(f, 3)
		pass(2 * time.Second)
		first, second := f.End("sw-1", 1), f.End("sw-4", 1)
		isLFT := func(_ topology.End, m mad.MAD) bool { return isSet(m, mad.AttrLFT) }
		filterBy(f, p.strike(isLFT, func() { f.Cut(master.at) }), loopFree(t, f))
		f.Cut(first)
		pass(moment)
		points := int(p.seen.Load())
		pass(3 * time.Second)
		f.Restore(first)
		pass(moment)
		f.Cut(second)
		pass(2 * time.Second)
		// For a while the two do not hear of each other.
		filterBy(f, loopFree(t, f), func(_ topology.End, m mad.MAD) bool { return m.Attr() == mad.AttrSMInfo })
		f.Restore(master.at)
		pass(5 * time.Second)
		f.Filter(loopFree(t, f))
		wantOneMaster(t, f, master, standby)
		return points
	})
}
