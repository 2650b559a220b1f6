package actors_test

import (
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/hw/sim"
	"github.com/weft-sm/weft/hw/topology"
	"github.com/weft-sm/weft/internal/sa/record"
	"github.com/weft-sm/weft/internal/state/statedir"
	"github.com/weft-sm/weft/internal/testkit/daemontest"
	"github.com/weft-sm/weft/internal/testkit/judge"
	"github.com/weft-sm/weft/internal/testkit/simhost"
)

// workingRoutes counts the ordered pairs of hosts between which packets arrive.
func workingRoutes(f *daemontest.Fabric) (n int) {
	s, hosts := judge.Read(f.Fabric), simhost.Adapters(f.Design)
	for _, from := range hosts {
		for _, to := range hosts {
			if from != to && s.Delivers(from, to, 0xffff) {
				n++
			}
		}
	}
	return n
}

func TestARestartKeepsTheRoutesToHostsBehindASilentLeaf(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, state := cold(t, smallTree, sim.Options{}), statedir.Memory()
		mustOnce(t, f, state)
		all, leaf := workingRoutes(f), f.Node("leaf-0-2")
		f.SetSilent(leaf, true)
		d := f.Start(f.Design.Origin, state)
		for _, command := range []func(){func() {}, func() { _ = d.Reroute(t.Context()) }, func() { f.Cut(f.End("leaf-0-1", 5)) }} {
			command()
			if pass(time.Minute); workingRoutes(f) != all || d.Status.State().Up {
				t.Fatalf("%d of %d routes work, and up is %t", workingRoutes(f), all, d.Status.State().Up)
			}
		}
		f.SetSilent(leaf, false)
		pass(2 * time.Minute)
		f.Verify()
	})
}

func TestARestartClosesNoCreditLoopThroughSilentSwitches(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, state := cold(t, "torus:6,1,1,2", sim.Options{}), statedir.Memory()
		mustOnce(t, f, state)
		silence := func(silent bool) {
			f.SetSilent(f.Node("sw-2"), silent)
			f.SetSilent(f.Node("sw-4"), silent)
		}
		silence(true)
		before, d := sets(f, mad.AttrLFT), f.Start(f.Design.Origin, state)
		pass(time.Minute)
		wantText(t, fmt.Sprint(d.Status.Faults()), "could close a credit loop")
		silence(false)
		pass(time.Minute)
		f.Verify()
		if written := sets(f, mad.AttrLFT) - before; written > 0 {
			t.Errorf("%d LFT blocks were written", written)
		}
	})
}

func TestNoCreditLoopFormsAroundASwitchThatDropsItsWrites(t *testing.T) {
	for _, spec := range []string{"torus:4,4,1,3", "random:16,4,3"} {
		for stuck := 1; stuck <= 6; stuck++ {
			onFakeClock(t, fmt.Sprint(spec, " sw-", stuck), func(t *testing.T) {
				f, d := daemontest.Up(t, spec)
				deaf := f.Node(fmt.Sprint("sw-", stuck))
				check := func() {
					t.Helper()
					must(t, judge.Read(f.Fabric).CreditLoop(nil, nil, nil))
				}
				f.Filter(func(at topology.End, m mad.MAD) bool {
					return at.Node == deaf && m.Attr() == mad.AttrLFT && m.Method() == mad.Set
				})
				trunk := slices.IndexFunc(f.Design.Nodes[f.Node("sw-9")].Ports, func(p topology.Port) bool {
					return p.Linked() && f.Design.Nodes[p.Peer.Node].Type == mad.Switch
				})
				f.Cut(f.End("sw-9", uint8(trunk)))
				pass(time.Minute)
				check()
				before := tables(f)[deaf]
				_ = d.Reroute(t.Context()) // it may succeed, if the switch's table needs no change
				pass(time.Minute)
				check()
				if !slices.Equal(before, tables(f)[deaf]) {
					t.Error("the switch has taken a write")
				}
				if d.Status.State().Up {
					f.Verify()
				}
				f.Filter(nil)
				pass(3 * time.Minute)
				check()
				f.Verify()
			})
		}
	}
}

func TestSLsSurviveARestart(t *testing.T) {
	for _, engine := range []string{"lash", "dfsssp"} {
		onFakeClock(t, engine, func(t *testing.T) {
			f, state := cold(t, "torus:5,5,1,1", sim.Options{}), statedir.Memory()
			levels := func() (sls []uint8) {
				hosts := simhost.Adapters(f.Design)
				for _, from := range hosts {
					c, err := simhost.Dial(f.Fabric, from)
					must(t, err)
					for _, to := range hosts {
						path, err := c.Path(record.NewGID(record.LinkLocalPrefix, f.Design.Port(to).GUID), 0x7fff)
						must(t, err)
						sls = append(sls, path.SL())
					}
					c.Close()
				}
				return sls
			}
			options := []string{"routing_engine " + engine, "routing_vls 8", "qos TRUE"}
			d := f.Start(f.Design.Origin, state, options...)
			d.WaitUp()
			// After a repair, the SLs in use are not those that fresh routes would have.
			f.Cut(f.End("sw-7", 2))
			pass(time.Minute)
			before := levels()
			d.Stop()
			f.Start(f.Design.Origin, state, options...).WaitUp()
			if pass(time.Minute); !slices.Equal(before, levels()) || slices.Max(before) == 0 {
				t.Errorf("the SLs were\n%v\nand are\n%v", before, levels())
			}
		})
	}
}

func TestRoutesAreMadeSafeBeforeANewMasterChangesTheirVLs(t *testing.T) {
	for _, engine := range []string{"torus-2QoS", "lash"} {
		for _, other := range []bool{false, true} {
			onFakeClock(t, fmt.Sprint(engine, other), func(t *testing.T) {
				f, state, options := cold(t, "torus:5,5,1,1", sim.Options{}), statedir.Memory(), []string{"routing_engine " + engine, "routing_vls 8"}
				d := f.Start(f.Design.Origin, state, options...)
				d.WaitUp()
				d.Stop()
				if other {
					f.Write(f.End("sw-7", 2), mad.AttrSLToVL, 1<<8|2, [mad.DataSize]byte{0x33, 0x33})
				}
				written := false
				f.Filter(func(_ topology.End, m mad.MAD) bool {
					written = written || m.Class().IsSMP() && m.Method() == mad.Set && m.Attr() == mad.AttrLFT
					return false
				})
				f.Start(f.Design.Origin, state, options...).WaitUp()
				if written != other {
					t.Errorf("forwarding tables were written: %t", written)
				}
			})
		}
	}
}

func TestASilentSwitchCostsNoHostItsGroups(t *testing.T) {
	for silent := 1; silent < 16; silent += 3 {
		onFakeClock(t, fmt.Sprint("sw-", silent), func(t *testing.T) {
			f, _ := daemontest.Up(t, "torus:4,4,1,1")
			hosts, mlid := simhost.Adapters(f.Design), uint16(0)
			for _, host := range hosts {
				c, err := simhost.Dial(f.Fabric, host)
				must(t, err)
				broadcast, err := c.JoinBroadcast(0x7fff)
				must(t, err)
				mlid = broadcast.MLID()
				c.Close()
			}
			pass(time.Second)
			f.SetSilent(f.Node(fmt.Sprint("sw-", silent)), true)
			pass(time.Minute)
			must(t, judge.Read(f.Fabric).Multicast(mlid, hosts))
		})
	}
}

func TestANewGroupWorksWhileASpineIsSilent(t *testing.T) {
	for _, spine := range []string{"spine-0-0", "spine-0-1"} {
		onFakeClock(t, spine, func(t *testing.T) {
			f, _ := daemontest.Up(t, smallTree)
			r := register(t, f)
			f.SetSilent(f.Node(spine), true)
			pass(time.Minute)
			mgid := record.IPoIBGroup(record.LinkScope, record.SignatureIPv4, 0x7fff, 99)
			group, err := r.receiver.Join(r.broadcast, mgid, record.JoinFull)
			must(t, err)
			_, err = r.sender.Join(r.broadcast, mgid, record.JoinFull)
			must(t, err)
			pass(10 * time.Second)
			members := []topology.End{hostPort(f, 5), hostPort(f, 13)}
			must(t, judge.Read(f.Fabric).Multicast(group.MLID(), members))
			f.SetSilent(f.Node(spine), false)
			pass(time.Minute)
			must(t, judge.Read(f.Fabric).Multicast(group.MLID(), members))
		})
	}
}
