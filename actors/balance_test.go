package actors_test

import (
	"math/rand/v2"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/hw/sim"
	"github.com/weft-sm/weft/hw/topology"
	"github.com/weft-sm/weft/internal/state/statedir"
	"github.com/weft-sm/weft/internal/telemetry/status"
	"github.com/weft-sm/weft/internal/testkit/daemontest"
	"github.com/weft-sm/weft/internal/testkit/judge"
	"github.com/weft-sm/weft/internal/testkit/simhost"
)

// settling is long enough for a rebalance.
const settling = 8 * time.Second

// pairsOn counts the routes between hosts that leave by each port towards another switch.
func pairsOn(f *daemontest.Fabric) map[topology.End]int {
	rows, loads := tables(f), map[topology.End]int{}
	hosts := slices.DeleteFunc(f.EndPorts(f.Design.Origin), func(e topology.End) bool { return e.Port == 0 })
	for _, to := range hosts {
		lid := f.PortInfo(to).LID()
		for _, from := range hosts {
			for at := f.Design.Port(from).Peer.Node; at != f.Design.Port(to).Peer.Node; {
				out := topology.End{Node: at, Port: rows[at][lid]}
				loads[out]++
				at = f.Design.Port(out).Peer.Node
			}
		}
	}
	return loads
}

func busiest(f *daemontest.Fabric) (most int) {
	for _, load := range pairsOn(f) {
		most = max(most, load)
	}
	return most
}

func entriesChanged(f *daemontest.Fabric, before [][]byte) (n int) {
	for node, row := range tables(f) {
		for lid, port := range row[:min(len(row), len(before[node]))] {
			if port != before[node][lid] {
				n++
			}
		}
	}
	return n
}

func TestHostsThatLinkOneByOneEndBalanced(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := cold(t, "fattree3:6", sim.Options{})
		late := slices.DeleteFunc(simhost.Adapters(f.Design), func(e topology.End) bool { return e == f.Design.Origin })
		rand.New(rand.NewPCG(1, 1)).Shuffle(len(late), func(i, j int) { late[i], late[j] = late[j], late[i] })
		for _, host := range late {
			f.Cut(host)
		}
		d := start(f)
		for _, host := range late {
			pass(time.Second)
			f.Restore(host)
		}
		pass(time.Second)
		before := busiest(f)
		pass(settling)
		const whole = 51
		if f.Verify(); before <= whole*11/10 || busiest(f) > whole*11/10 || faultOf(d, "unbalanced") != "" {
			t.Errorf("the busiest link went from %d to %d; faults: %v", before, busiest(f), d.Status.Faults())
		}
	})
}

func TestADrainedSpineThatRebootsMovesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, d := daemontest.Up(t, "fattree3:6/cut=5")
		spine, whole := f.Node("spine-3-1"), tables(f)
		place := status.Place{GUID: f.Design.Nodes[spine].GUID}
		must(t, d.Drain(t.Context(), place))
		pass(settling)
		drained := tables(f)
		f.Reboot(spine)
		pass(2 * settling)
		if f.Verify(); entriesChanged(f, drained) > 0 {
			t.Errorf("its reboot changed %d entries", entriesChanged(f, drained))
		}
		if must(t, d.Undrain(t.Context(), place)); entriesChanged(f, whole) > 0 {
			t.Errorf("once it is undrained, %d entries differ from those before", entriesChanged(f, whole))
		}
	})
}

func TestCablesThatReturnWhileNoManagerRunsComeIntoUse(t *testing.T) {
	for _, next := range []string{"the same manager", "one sweep", "a manager that did not make the tables"} {
		onFakeClock(t, next, func(t *testing.T) {
			f, state := cold(t, "fattree3:4", sim.Options{}), statedir.Memory()
			cables := []topology.End{f.End("leaf-1-0", 3), f.End("spine-2-1", 4)}
			for _, cable := range cables {
				f.Cut(cable)
			}
			mustOnce(t, f, state)
			for _, cable := range cables {
				f.Restore(cable)
			}
			switch before := tables(f); next {
			case "the same manager":
				f.Start(f.Design.Origin, state)
				pass(settling)
			case "one sweep":
				mustOnce(t, f, state)
			default:
				d := start(f)
				if pass(time.Hour); entriesChanged(f, before) > 0 {
					t.Errorf("%d entries moved unasked", entriesChanged(f, before))
				}
				must(t, d.Rebalance(t.Context()))
			}
			f.Verify()
			for _, cable := range cables {
				if loads := pairsOn(f); loads[cable] == 0 || loads[f.Design.Port(cable).Peer] == 0 {
					t.Errorf("%v stays idle", cable)
				}
			}
		})
	}
}

func TestAnUplinkThatRetrainsCarriesLoadByItsSpeed(t *testing.T) {
	for _, option := range []string{"max_held_percent 0", "max_held_percent 25"} {
		onFakeClock(t, option, func(t *testing.T) {
			f, d := daemontest.Up(t, "fattree2:12", option)
			up, whole := f.End("leaf-0-3", 8), tables(f)
			load := func() int { loads := pairsOn(f); return loads[up] + loads[f.Design.Port(up).Peer] }
			full := load()
			f.Degrade(up, mad.Rate{Lanes: 1, Speed: mad.SDR})
			pass(settling)
			slow := load()
			f.Degrade(up, f.Design.Port(up).Rate)
			if pass(time.Hour); entriesChanged(f, whole) > 0 {
				t.Errorf("at full speed again, %d entries differ", entriesChanged(f, whole))
			}
			f.Degrade(up, mad.Rate{Lanes: 1, Speed: mad.SDR})
			pass(time.Second)
			if must(t, d.Reroute(t.Context())); max(slow, load()) > full/10 {
				t.Errorf("it carried %d routes, then %d, and %d under fresh ones", full, slow, load())
			}
		})
	}
}

func TestACableReturnsToATorusThroughNoCreditLoop(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, _ := daemontest.Up(t, "torus:5,5,1,1")
		for _, name := range []string{"sw-0", "sw-6", "sw-12", "sw-18", "sw-24"} {
			cable, writes := f.End(name, 3), 0
			f.Cut(cable)
			pass(settling)
			f.OnTableWrite(func(int32, mad.Attr, uint32) {
				if err := judge.Read(f.Fabric).CreditLoop(nil, nil, nil); err != nil {
					t.Error(err)
				}
				writes++
			})
			f.Restore(cable)
			pass(settling)
			if f.OnTableWrite(nil); writes == 0 || pairsOn(f)[cable] == 0 {
				t.Errorf("the cable at %s stays idle after %d writes", name, writes)
			}
		}
	})
}

func TestAnEarlierMastersMulticastLeavesTheTrunksBeforeRoutesChange(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, state := cold(t, "torus:4,4,1,1", sim.Options{}), statedir.Memory()
		d := f.Start(f.Design.Origin, state)
		d.WaitUp()
		runIPoIB(t, f).Stop()
		d.Stop()
		f.OnTableWrite(func(int32, mad.Attr, uint32) {
			if err := judge.Read(f.Fabric).CreditLoop(nil, nil, []uint16{mad.FirstMulticastLID}); err != nil {
				t.Error(err)
			}
		})
		mustOnce(t, f, state, "routing_engine updn")
	})
}

func TestAFirstUpdateThatFailsLeavesTheSLToVLTablesAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, state := cold(t, "torus:6,1,1,1", sim.Options{}), statedir.Memory()
		mustOnce(t, f, state, "routing_vls 4", "qos TRUE")
		deaf, mapping := f.Node("sw-3"), func() [mad.DataSize]byte { return *f.Read(f.End("sw-1", 0), mad.AttrSLToVL, 2<<8|3) }
		before, changed := mapping(), false
		f.Filter(func(at topology.End, m mad.MAD) bool {
			changed = changed || mapping() != before
			return at.Node == deaf && m.Attr() == mad.AttrLFT
		})
		f.Start(f.Design.Origin, state, "routing_vls 4", "qos TRUE")
		pass(time.Minute)
		if f.Filter(nil); changed {
			t.Error("the datelines were overwritten")
		}
	})
}
