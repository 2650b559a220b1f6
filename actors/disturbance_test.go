package actors_test

import (
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/weft-sm/weft/hw"
	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/hw/sim"
	"github.com/weft-sm/weft/hw/topology"
	"github.com/weft-sm/weft/internal/state/statedir"
	"github.com/weft-sm/weft/internal/testkit/daemontest"
)

func TestCablesThatWereOnlyOutOfSightAreNotHeld(t *testing.T) {
	for name, port := range map[string]uint8{"the manager's cable": 1, "the last uplink of its leaf": 3} {
		onFakeClock(t, name, func(t *testing.T) {
			f, d := daemontest.Up(t, "fattree3:4")
			f.Cut(f.End("leaf-0-0", 4))
			for range 3 {
				f.Cut(f.End("leaf-0-0", port))
				pass(12 * time.Second)
				f.Restore(f.End("leaf-0-0", port))
				pass(12 * time.Second)
			}
			if f.Verify(); len(d.Status.State().Held) > 1 {
				t.Errorf("%d cables are held", len(d.Status.State().Held))
			}
		})
	}
}

func TestAManagerThatStartsBeforeItsLinkMovesNoLiveLID(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := cold(t, "fattree3:4", sim.Options{})
		late := f.End("node00009 HCA-1", 1)
		f.Cut(late)
		mustOnce(t, f, statedir.Memory())
		before := lids(f)
		f.Start(late, statedir.Memory())
		pass(time.Minute)
		f.Restore(late)
		pass(11 * time.Second)
		if err := f.Audit(late); err != nil {
			t.Error(err)
		}
		for e, lid := range before {
			if got := f.PortInfo(e).LID(); got != lid {
				t.Errorf("%s moved from LID %d to %d", f.Design.Nodes[e.Node].Description, lid, got)
			}
		}
	})
}

func TestRepluggingTheManagerMovesNoRoute(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := cold(t, "fattree3:6", sim.Options{})
		mustOnce(t, f, statedir.Memory(), "routing_engine updn")
		start(f).WaitUp()
		pass(time.Minute)
		before := tables(f)
		f.Cut(f.Design.Origin)
		pass(15 * time.Second)
		f.Restore(f.Design.Origin)
		pass(time.Minute)
		if f.Verify(); !cmp.Equal(before, tables(f)) {
			t.Error("working routes moved")
		}
	})
}

// meddle sends one Set from the manager's adapter, as a diagnostic tool would.
func meddle(t *testing.T, f *daemontest.Fabric, route string, attr mad.Attr, modifier uint32, data [mad.DataSize]byte) {
	tool, err := f.Attach(f.Design.Origin)
	if err != nil {
		t.Fatal(err)
	}
	defer tool.Close()
	m := make(mad.MAD, mad.Size)
	m.Init(mad.ClassDirected, mad.Set, attr, modifier)
	m.SetRoute(route)
	*m.Data() = data
	if err := tool.Send([]hw.Packet{{MAD: m, Peer: hw.Address{LID: mad.PermissiveLID}}}); err != nil {
		t.Fatal(err)
	}
	pass(moment)
}

func TestAFullSweepRestoresSettingsChangedBehindItsBack(t *testing.T) {
	onFakeClock(t, "enforcement", func(t *testing.T) {
		f, d := daemontest.Up(t, "fattree3:4")
		guard := f.End("leaf-0-0", 2)
		info := f.PortInfo(guard).ForSet()
		info.SetEnforcement(false, false)
		meddle(t, f, "\x01", mad.AttrPortInfo, 2, info)
		if in, _ := f.PortInfo(guard).Enforcement(); in {
			t.Fatal("nothing was changed")
		}
		err := d.Resweep(t.Context(), false)
		if in, out := f.PortInfo(guard).Enforcement(); err != nil || !in || !out {
			t.Errorf("the checks are %t and %t after a sweep that ended with %v", in, out, err)
		}
	})
	onFakeClock(t, "another manager's LID and routes", func(t *testing.T) {
		f, d := daemontest.Up(t, "fattree3:4")
		info := f.PortInfo(f.End("leaf-0-0", 0)).ForSet()
		info.SetSMLID(9)
		meddle(t, f, "\x01", mad.AttrPortInfo, 0, info)
		block := [mad.DataSize]byte(f.LFT(f.Node("leaf-0-0")))
		block[9] = mad.NoRoute
		meddle(t, f, "\x01", mad.AttrLFT, 0, block)
		if err := d.Resweep(t.Context(), false); err != nil {
			t.Error(err)
		}
		f.Verify()
	})
}

func TestAnActorThatPanicsOverPKeysActivatesNoHostWithoutThem(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		file := filepath.Join(t.TempDir(), "partitions.conf")
		if err := os.WriteFile(file, []byte("Default=0x7fff : ALL=limited, SELF=full ;\n"), 0o600); err != nil {
			t.Fatal(err)
		}
		f, d := daemontest.Up(t, "fattree3:4", "partition_config_file "+file)
		host, crashed := f.End("node00009 HCA-1", 1), false
		guard := f.Design.Port(host).Peer
		f.Filter(func(at topology.End, m mad.MAD) bool {
			if at != host || m.Attr() != mad.AttrPKeyTable || crashed {
				return false
			}
			crashed = true
			d.Crash("switch", f.Design.Nodes[guard.Node].GUID)
			return true
		})
		f.OnActive(func(e topology.End) {
			if in, _ := f.PortInfo(guard).Enforcement(); e == host && slices.Contains(f.PKeys(host), 0xffff) {
				t.Errorf("the host is Active as a full member; its switch port checks: %t", in)
			}
		})
		f.Reboot(host.Node)
		pass(time.Second)
		if f.Verify(); !crashed {
			t.Error("nothing panicked")
		}
	})
}

// refusing turns the answers to Gets of one PortInfo into errors while it is on.
type refusing struct {
	hw.Transport
	port *atomic.Uint32
}

func (r refusing) Receive(packets []hw.Packet) (int, error) {
	n, err := r.Transport.Receive(packets)
	for _, p := range packets[:n] {
		if port := r.port.Load(); port != 0 && p.MAD.Attr() == mad.AttrPortInfo && p.MAD.Modifier()&0xff == port {
			p.MAD[5] = 0x1c
		}
	}
	return n, err
}

func TestARefusedReadDoesNotUnplugALiveHost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, port := cold(t, "fattree3:4", sim.Options{}), new(atomic.Uint32)
		f.Wrap = func(t hw.Transport) hw.Transport { return refusing{t, port} }
		d := start(f)
		d.WaitUp()
		port.Store(2)
		t.Log(d.Resweep(t.Context(), false))
		port.Store(0)
		pass(time.Minute)
		if err := f.Audit(f.Design.Origin); err != nil || !d.Status.State().Up {
			t.Errorf("up: %t; %v", d.Status.State().Up, err)
		}
	})
}

func TestALiveHostKeepsItsGUIDAgainstADuplicateAfterARestart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		design := daemontest.Load(t, "fattree3:4")
		named := daemontest.NewFabric(t, design, sim.Options{})
		live, twin := named.End("node00009 HCA-1", 1), named.End("node00001 HCA-1", 1)
		design.Nodes[twin.Node].GUID, design.Port(twin).GUID = design.Nodes[live.Node].GUID, design.Port(live).GUID
		f, state := daemontest.NewFabric(t, design, sim.Options{}), statedir.Memory()
		f.Cut(twin)
		mustOnce(t, f, state)
		f.Restore(twin)
		_, err := once(f, state)
		wantText(t, err, "same GUID")
		got := f.Trace(design.Origin, sim.Probe{LID: f.PortInfo(live).LID(), PKey: 0xffff}).Receivers
		if !slices.Equal(got, []topology.End{live}) {
			t.Errorf("the LID of %v leads to %v", live, got)
		}
	})
}

func TestASwitchThatWasRoutedAroundComesBackIntoUse(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, _ := daemontest.Up(t, "fattree3:4")
		spine, host, before := f.Node("spine-1-0"), f.Node("node00009 HCA-1"), tables(f)
		f.Filter(func(at topology.End, m mad.MAD) bool { return at.Node == spine && m.Attr() == mad.AttrLFT })
		f.PowerOff(host)
		pass(20 * time.Second)
		f.PowerOn(host)
		pass(20 * time.Second)
		f.Filter(nil)
		pass(time.Hour)
		if f.Verify(); !cmp.Equal(before, tables(f)) {
			t.Errorf("the routes have not come back; its first cable carries some: %t", slices.Contains(f.LFT(f.Node("leaf-1-0"))[:17], 3))
		}
	})
}

func TestARebalanceThatFailsIsFinishedLater(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, d := daemontest.Up(t, "fattree3:4")
		cable, before := f.End("leaf-1-0", 3), tables(f)
		f.Cut(cable)
		pass(moment)
		f.Restore(cable)
		pass(time.Second)
		f.Filter(func(_ topology.End, m mad.MAD) bool { return m.Attr() == mad.AttrLFT })
		d.Until("the rebalance fails", func() bool { return !d.Status.State().Up })
		f.Filter(nil)
		pass(time.Hour)
		if f.Verify(); !cmp.Equal(before, tables(f)) {
			t.Errorf("the routes have not come back; faults: %v", d.Status.Faults())
		}
	})
}

func TestOnceResetsNoLiveLink(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := cold(t, "fattree2:4", sim.Options{})
		mustOnce(t, f, statedir.Memory())
		f.OnActive(func(e topology.End) { t.Errorf("%v was reset", e) })
		d, err := once(f, statedir.Memory(), "max_op_vls 2")
		if f.Verify(); err != nil || d.Logged("keeps its MTU and VLs") == 0 {
			t.Errorf("the outcome is %v, and the log:\n%s", err, d.LogText(20))
		}
	})
}

func TestASwitchWithNoLinearTableDeniesNobodyALID(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		design := daemontest.Load(t, "fattree2:4")
		f := daemontest.NewFabric(t, design, sim.Options{Device: func(node int32, d *sim.Device) {
			if design.Nodes[node].Description == "spine-0-1" {
				d.LinearCap = 0
			}
		}})
		_, err := once(f, statedir.Memory())
		if wantText(t, err, "spine-0-1"); activeHosts(f) != 8 {
			t.Errorf("%d of 8 hosts are Active", activeHosts(f))
		}
	})
}

func TestNothingLoopsThroughASwitchWhoseTableCannotBeChanged(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, d := daemontest.Up(t, "torus:6,1,1,3")
		f.OnTableWrite(func(node int32, _ mad.Attr, _ uint32) {
			for lid := range uint16(25) {
				if f.Trace(topology.End{Node: node}, sim.Probe{LID: lid, Management: true}).Looped {
					t.Errorf("LID %d loops at %s", lid, f.Design.Nodes[node].Description)
				}
			}
		})
		stuck := f.Node("sw-2")
		f.Filter(func(at topology.End, m mad.MAD) bool {
			return at.Node == stuck && m.Attr() == mad.AttrLFT && m.Method() == mad.Set && m.HopCount() == 3
		})
		f.Cut(f.End("sw-3", 1))
		if pass(time.Minute); d.Status.State().Up {
			t.Error("the stuck switch needed no change")
		}
		f.Filter(nil)
		pass(time.Minute)
		f.Verify()
	})
}
