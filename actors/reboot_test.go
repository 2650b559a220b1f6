package actors_test

import (
	"cmp"
	"fmt"
	"testing"
	"time"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/hw/topology"
	"github.com/weft-sm/weft/internal/testkit/daemontest"
	"github.com/weft-sm/weft/internal/testkit/judge"
)

func TestANodeThatRebootsWhileItIsSetUpEndsUpRight(t *testing.T) {
	for _, name := range []string{"leaf-0-1", "node00002 HCA-1"} {
		for occasion, again := range map[string]bool{"in bring-up": false, "after a reboot": true} {
			atEveryPoint(t, name+" "+occasion, func(t *testing.T, p *point) int {
				f, policy := cold(t, tinyTree, wired), tenants{red: {1, 2}, blue: {3, 4}}
				node, leaf, host := f.Node(name), f.Node("leaf-0-1"), hostPort(f, 2)
				reachesIt := func(at topology.End, _ mad.MAD) bool { return at.Node == leaf || at == host }
				strike, apart := p.strike(reachesIt, func() { f.Reboot(node) }), isolated(t, f, []topology.End{f.Design.Origin}, policy)
				if !again {
					filterBy(f, strike, apart)
				}
				d := start(f, policy.save(t, f, ""), "qos TRUE")
				if again {
					d.WaitUp()
					filterBy(f, strike, apart)
					f.Reboot(node)
				}
				pass(time.Second)
				points := p.seen
				pass(12 * time.Second) // a switch without a LID sends no trap
				must(t, cmp.Or(f.Audit(f.Design.Origin), policy.inForce(f, f.Design.Origin)))
				if !d.Status.State().Up {
					t.Errorf("the subnet is not reported as up: %v", d.Status.Faults())
				}
				for e, twin := range map[topology.End]topology.End{host: hostPort(f, 4), f.End("leaf-0-1", 1): f.End("leaf-0-2", 1)} {
					if *f.Read(e, mad.AttrSLToVL, uint32(e.Port)) != *f.Read(twin, mad.AttrSLToVL, uint32(e.Port)) {
						t.Errorf("%s has lost its SL-to-VL table", f.Design.Nodes[e.Node].Description)
					}
				}
				return points
			})
		}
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

// Each half has lost a host, whose LID the other may give to a newcomer, and has routed around the cuts.
func TestHalvesThatRejoinNeverLoop(t *testing.T) {
	for _, managers := range []int{1, 2} {
		for _, gap := range []time.Duration{0, 200 * time.Microsecond, time.Millisecond, 3 * time.Millisecond, time.Second} {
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
