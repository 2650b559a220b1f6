package actors_test

import (
	"bytes"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/hw/sim"
	"github.com/weft-sm/weft/hw/topology"
	"github.com/weft-sm/weft/internal/state/statedir"
	"github.com/weft-sm/weft/internal/telemetry/status"
	"github.com/weft-sm/weft/internal/testkit/daemontest"
)

// moment is long enough for a repair, and far shorter than any timer.
const moment = 100 * time.Millisecond

func TestACutIsRepairedInProportion(t *testing.T) {
	// The first lies on the directed route to most of the fabric.
	for _, leaf := range []string{"leaf-0-0", "leaf-3-1"} {
		onFakeClock(t, leaf, func(t *testing.T) {
			f, _ := daemontest.Up(t, "fattree3:8")
			pass(moment)
			cable, bringUp, before := f.End(leaf, 5), smps(f), tables(f)
			spared := map[[2]int]bool{} // by switch and LID: the route does not cross the cable
			for node, row := range before {
				for lid := range min(len(row), 128+1) { // the hosts come first
					path := f.Trace(topology.End{Node: int32(node)}, sim.Probe{LID: uint16(lid), Management: true}).Path
					spared[[2]int{node, lid}] = !slices.Contains(path, cable) && !slices.Contains(path, f.Design.Port(cable).Peer)
				}
			}
			f.Cut(cable)
			pass(moment)
			f.Verify()
			if repair := smps(f) - bringUp; repair > bringUp/10 {
				t.Errorf("the repair took %d SMPs, and bring-up %d", repair, bringUp)
			}
			after := tables(f)
			for entry, isSpared := range spared {
				if node, lid := entry[0], entry[1]; isSpared && after[node][lid] != before[node][lid] {
					t.Errorf("%s moved LID %d, which still arrived", f.Design.Nodes[node].Description, lid)
				}
			}
		})
	}
}

func TestALightSweepCatchesALostTrap(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, _ := daemontest.Up(t, "fattree3:4")
		f.Filter(func(_ topology.End, m mad.MAD) bool { return m.Method() == mad.Trap })
		f.Cut(f.End("leaf-2-0", 3))
		if pass(moment); f.Audit(f.Design.Origin) == nil {
			t.Fatal("the cut broke nothing, or a trap got through")
		}
		pass(10 * time.Second)
		f.Verify()
	})
}

func TestAnIdleSweepAsksEachSwitchOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, _ := daemontest.Up(t, "fattree3:4")
		pass(time.Second)
		before := smps(f)
		if pass(10 * time.Second); smps(f)-before != 20+1 {
			t.Errorf("polling 20 switches and the local port took %d SMPs", smps(f)-before)
		}
	})
}

func TestAHostThatComesOrGoesMovesNoOtherRoute(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, _ := daemontest.Up(t, "fattree3:4")
		host, before := f.End("node00009 HCA-1", 1), tables(f)
		lid := f.PortInfo(host).LID()
		for _, change := range []func(int32){f.PowerOff, f.PowerOn} {
			change(host.Node)
			pass(time.Minute)
			f.Verify()
			for node, row := range tables(f) {
				if row != nil && (!bytes.Equal(row[:lid], before[node][:lid]) || !bytes.Equal(row[lid+1:], before[node][lid+1:])) {
					t.Errorf("%s changed other entries", f.Design.Nodes[node].Description)
				}
			}
		}
		if got := f.PortInfo(host).LID(); got != lid {
			t.Errorf("it came back with LID %d in place of %d", got, lid)
		}
	})
}

func TestARebootedSwitchGetsItsTablesBack(t *testing.T) {
	for _, name := range []string{"leaf-0-0", "leaf-2-1", "spine-0-0", "core-3"} {
		onFakeClock(t, name, func(t *testing.T) {
			f, _ := daemontest.Up(t, "fattree3:4")
			wantLIDs, wantTables := lids(f), tables(f)
			f.Reboot(f.Node(name))
			pass(time.Minute)
			f.Verify()
			if diff := cmp.Diff(wantLIDs, lids(f)) + cmp.Diff(wantTables, tables(f)); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestARestoredCableIsUsedAfterAPauseUnlessThatIsOff(t *testing.T) {
	for option, used := range map[string]bool{"rebalance TRUE": true, "rebalance FALSE": false} {
		onFakeClock(t, option, func(t *testing.T) {
			f, d := daemontest.Up(t, "fattree3:4", option)
			cable := f.End("leaf-1-0", 3)
			f.Cut(cable)
			pass(moment)
			before := tables(f)
			f.Restore(cable)
			pass(time.Second)
			if f.Verify(); cmp.Diff(before, tables(f)) != "" {
				t.Error("routes moved at once")
			}
			if pass(time.Minute); carries(f, cable) != used {
				t.Errorf("the cable carries routes: %t", !used)
			}
			if err := d.Reroute(t.Context()); err != nil || !carries(f, cable) {
				t.Errorf("asking for fresh routes did not bring it into use: %v", err)
			}
		})
	}
}

func TestAFabricThatPowersOnPieceByPieceEndsLikeAWholeOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, state := cold(t, "fattree3:4", sim.Options{}), statedir.Memory()
		whole := cold(t, "fattree3:4", sim.Options{})
		mustOnce(t, whole, state)
		var late []int32
		for i, n := range f.Design.Nodes {
			if n.Type == mad.Switch {
				late = append(late, int32(i))
				f.PowerOff(int32(i))
			}
		}
		f.Start(f.Design.Origin, state)
		for _, node := range late {
			pass(3 * time.Second)
			f.PowerOn(node)
		}
		pass(time.Minute)
		f.Verify()
		if diff := cmp.Diff(tables(whole), tables(f)); diff != "" {
			t.Error(diff)
		}
	})
}

func TestSwitchesThatVanishInTheMiddleOfASweep(t *testing.T) {
	for _, attr := range []mad.Attr{mad.AttrNodeInfo, mad.AttrPKeyTable, mad.AttrLFT} {
		onFakeClock(t, attr.String(), func(t *testing.T) {
			f, seen := cold(t, "fattree3:6", sim.Options{}), 0
			victims := []int32{f.Node("spine-0-0"), f.Node("core-4"), f.Node("leaf-4-1")}
			f.Filter(func(_ topology.End, m mad.MAD) bool {
				if m.Attr() == attr {
					if seen++; seen == 60 {
						for _, node := range victims {
							f.PowerOff(node)
						}
					}
				}
				return false
			})
			start(f).WaitUp()
			if f.Verify(); seen < 60 {
				t.Error("nothing vanished")
			}
		})
	}
}

func TestAnAdapterRecabledToItsOtherPort(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := daemontest.NewFabric(t, parse(t, oddities), sim.Options{})
		f.Cut(f.End("dual", 2))
		d := start(f)
		d.WaitUp()
		f.Connect(f.End("dual", 2), f.End("a", 2))
		pass(time.Second)
		if f.Verify(); len(d.Status.Faults()) > 0 {
			t.Error(d.Status.Faults())
		}
	})
}

func TestJoiningRunningFabricsRenumbersOnlyWhatCollides(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := cold(t, "torus:2,1,1,3", sim.Options{})
		bridge, far, loner := f.End("sw-0", 1), f.End("node00003 HCA-1", 1), f.End("node00005 HCA-1", 1)
		f.Cut(bridge)
		f.Cut(f.End("sw-0", 2))
		theirs := statedir.Memory()
		if err := theirs.SaveLIDs(map[uint64]statedir.LIDRange{f.Design.Port(loner).GUID: {First: 90, Last: 90}}); err != nil {
			t.Fatal(err)
		}
		other := f.Start(far, theirs)
		other.WaitUp()
		other.Stop()
		start(f).WaitUp()
		ours := lids(f)
		f.Restore(bridge)
		pass(time.Second)
		f.Verify()
		ours[loner] = 90
		for e, lid := range ours {
			if got := f.PortInfo(e).LID(); got != lid {
				t.Errorf("%v moved from LID %d to %d", e, lid, got)
			}
		}
	})
}

func TestAFlappingLinkIsHeldOutForLongerEachTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, d := daemontest.Up(t, "fattree3:4")
		cable := f.End("leaf-1-0", 3)
		flap := func(times int) {
			for range times {
				f.Cut(cable)
				pass(moment)
				f.Restore(cable)
				pass(moment)
			}
		}
		flap(3)
		first := time.Until(d.Status.State().Held[0].Until)
		if pass(20 * time.Second); carries(f, cable) {
			t.Error("the cable was brought back while it was held")
		}
		wantText(t, faultOf(d, "flapping"), `"leaf-1-0"`, "port 3")
		flap(100)
		before, written := sweepCount(d), sets(f, mad.AttrLFT)
		flap(500)
		if got := sweepCount(d) - before; got > 50 || sets(f, mad.AttrLFT) != written {
			t.Errorf("500 more flaps caused %d sweeps and %d table writes", got, sets(f, mad.AttrLFT)-written)
		}
		if later := time.Until(d.Status.State().Held[0].Until); later < 4*first {
			t.Errorf("the hold grew from %v to %v", first, later)
		}
		pass(2 * time.Hour)
		if f.Verify(); !carries(f, cable) || len(d.Status.Faults()) > 0 {
			t.Errorf("the cable is still unused after it settled: %v", d.Status.Faults())
		}
	})
}

func TestAFlappingLinkIsUsedIfItIsTheOnlyWay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, d := daemontest.Up(t, "fattree2:2,1,2")
		for range 4 {
			f.Cut(f.End("leaf-0-1", 3))
			pass(moment)
			f.Restore(f.End("leaf-0-1", 3))
			pass(moment)
		}
		if f.Verify(); len(d.Status.State().Held) != 1 {
			t.Error("the cable was not recognised as flapping")
		}
	})
}

func TestANodeThatAnswersOnlySometimes(t *testing.T) {
	for _, name := range []string{"spine-0-0", "leaf-2-0", "node00005 HCA-1"} {
		onFakeClock(t, name, func(t *testing.T) {
			f, d := daemontest.Up(t, "fattree3:4")
			before := tables(f)
			f.SetSilent(f.Node(name), true)
			wantText(t, d.Resweep(t.Context(), false), name, "no answer")
			if pass(time.Minute); d.Status.State().Up || cmp.Diff(before, tables(f)) != "" {
				t.Error("it is reported as up, or routes that still worked were moved")
			}
			f.Cut(f.End("leaf-1-0", 3))
			pass(time.Minute)
			f.SetSilent(f.Node(name), false)
			pass(time.Minute)
			if f.Verify(); !d.Status.State().Up {
				t.Error(d.Status.Faults())
			}
		})
	}
}

func TestAFailedPartIsRetriedAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := cold(t, "fattree3:8", sim.Options{})
		host := f.Node("node00077 HCA-1")
		f.SetSilent(host, true)
		d := start(f)
		d.Until("the first sweep ends", func() bool { return len(d.Status.Sweeps()) > 0 })
		bringUp := smps(f)
		f.SetSilent(host, false)
		pass(time.Second)
		if f.Verify(); smps(f)-bringUp > bringUp/10 {
			t.Errorf("the retry took %d SMPs, and bring-up %d", smps(f)-bringUp, bringUp)
		}
	})
}

func TestANewDescriptionIsRead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, d := daemontest.Up(t, "fattree2:4")
		host := f.End("node00003 HCA-1", 1)
		f.SetDescription(host.Node, "renamed")
		pass(moment)
		net := d.Status.Subnet()
		if e, _ := net.ByGUID(f.Design.Port(host).GUID); net.Nodes[e.Node].Description != "renamed" {
			t.Errorf("it is still %s", net.Nodes[e.Node].Name())
		}
	})
}

func TestTheLocalPortGoesAwayAndComesBack(t *testing.T) {
	for name, faults := range map[string]func(f *daemontest.Fabric) (away, back func()){
		"cable": func(f *daemontest.Fabric) (_, _ func()) {
			return func() { f.Cut(f.Design.Origin) }, func() { f.Restore(f.Design.Origin) }
		},
		"device": func(f *daemontest.Fabric) (_, _ func()) {
			return func() { f.PowerOff(f.Design.Origin.Node) }, func() { f.PowerOn(f.Design.Origin.Node) }
		},
	} {
		onFakeClock(t, name, func(t *testing.T) {
			f, d := daemontest.Up(t, "fattree3:4")
			wantLIDs, wantTables := lids(f), tables(f)
			away, back := faults(f)
			away()
			if pass(time.Minute); d.Status.State().Up || len(d.Status.Faults()) == 0 {
				t.Error("nothing is reported")
			}
			back()
			pass(15 * time.Second)
			f.Verify()
			if diff := cmp.Diff(wantLIDs, lids(f)) + cmp.Diff(wantTables, tables(f)); diff != "" || !d.Status.State().Up {
				t.Error(diff, d.Status.Faults())
			}
		})
	}
}

func TestAnActorThatPanicsIsRestartedAndDisturbsNothing(t *testing.T) {
	for _, kind := range []string{"switch", "madio", "sweeper"} {
		onFakeClock(t, kind, func(t *testing.T) {
			f, d := daemontest.Up(t, "fattree3:4")
			written := sets(f, mad.AttrLFT)
			d.Crash(kind, f.Design.Nodes[f.Node("leaf-1-0")].GUID)
			if pass(time.Minute); d.Logged("panicked") != 1 || sets(f, mad.AttrLFT) != written {
				t.Errorf("%d panics were logged, and %d blocks written", d.Logged("panicked"), sets(f, mad.AttrLFT)-written)
			}
			f.Cut(f.End("leaf-1-0", 3))
			pass(moment)
			f.Verify()
		})
	}
}

func TestDrainingLosesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, d := daemontest.Up(t, "fattree3:4")
		spine := f.Node("spine-1-0")
		place := status.Place{GUID: f.Design.Nodes[spine].GUID}
		hosts := lids(f)
		var crossings, losses int
		survey := func(int32, mad.Attr, uint32) {
			crossings = 0
			for from := range hosts {
				for to, lid := range hosts {
					if from.Port == 0 || to.Port == 0 || from == to {
						continue
					}
					got := f.Trace(from, sim.Probe{LID: lid, PKey: 0xffff})
					losses += 1 - len(got.Receivers)
					for _, hop := range got.Path {
						if hop.Node == spine {
							crossings++
						}
					}
				}
			}
		}
		f.OnTableWrite(survey)
		if err := d.Drain(t.Context(), place); err != nil || crossings > 0 {
			t.Errorf("%d routes still cross it: %v", crossings, err)
		}
		if err := d.Undrain(t.Context(), place); err != nil || crossings == 0 {
			t.Errorf("no route has come back: %v", err)
		}
		if f.OnTableWrite(nil); losses > 0 {
			t.Errorf("%d routes were lost on the way", losses)
		}
		f.Verify()
	})
}

func TestAChangeOfEngineReplacesTheRoutes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, state := cold(t, "fattree3:6", sim.Options{}), statedir.Memory()
		mustOnce(t, f, state, "routing_engine minhop")
		mustOnce(t, f, state, "routing_engine updn")
		fresh := cold(t, "fattree3:6", sim.Options{})
		mustOnce(t, fresh, statedir.Memory(), "routing_engine updn")
		if diff := cmp.Diff(tables(fresh), tables(f)); diff != "" {
			t.Error(diff)
		}
	})
}

func TestMKeysAreStoredFirstChangedSafelyAndNeverLogged(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, state := cold(t, "fattree2:4", sim.Options{Seed: 3, Conditions: sim.Conditions{Loss: 0.05}}), statedir.Memory()
		for _, key := range []uint64{0x5ec2e7a, 0x5ec2e7b, 0} {
			f.Filter(func(_ topology.End, m mad.MAD) bool {
				if m.Method() == mad.Set && m.Attr() == mad.AttrPortInfo && key != 0 {
					if stored, _ := state.LoadMKeys(); stored[f.Design.Port(f.Design.Origin).GUID] != key {
						t.Error("a key was set before it was stored")
					}
				}
				return false
			})
			d, err := once(f, state, "m_key "+hex(key), "m_key_protection_level 2", "m_key_lease_period 60")
			if err != nil {
				t.Fatal(err)
			}
			for e := range lids(f) {
				if info := f.PortInfo(e); info.MKey() != key || key != 0 && (info.MKeyProtection() != 2 || info.MKeyLease() != 60) {
					t.Errorf("%v has key %#x at level %d", e, info.MKey(), info.MKeyProtection())
				}
			}
			if log := d.LogText(1000); strings.Contains(log, "5ec2e7") || strings.Contains(log, "99364") {
				t.Error("the log shows a key")
			}
		}
	})
}
