package actors_test

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weft-sm/weft/hw"
	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/hw/sim"
	"github.com/weft-sm/weft/hw/topology"
	"github.com/weft-sm/weft/internal/state/statedir"
	"github.com/weft-sm/weft/internal/testkit/daemontest"
)

func sweepCount(d *daemontest.Daemon) uint64 {
	all := d.Status.Sweeps()
	return all[len(all)-1].Number
}

func TestTrapsAreRepressed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, _ := daemontest.Up(t, "fattree3:4", "m_key 0x77")
		f.Cut(f.End("leaf-1-0", 3))
		pass(5 * time.Second)
		repeats := 0
		f.Filter(func(_ topology.End, m mad.MAD) bool {
			if m.Method() == mad.Trap {
				repeats++
			}
			return false
		})
		if pass(5 * time.Second); repeats > 0 {
			t.Errorf("traps still repeat: %d", repeats)
		}
	})
}

func TestATrapStormFoldsIntoFewSweepsAndDelaysNoOtherRepair(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, d := daemontest.Up(t, "fattree3:4")
		noisy := f.End("leaf-3-1", 0)
		port, err := f.Attach(noisy)
		if err != nil {
			t.Fatal(err)
		}
		defer port.Close()
		trap := hw.Packet{MAD: make(mad.MAD, mad.Size), Peer: hw.Address{LID: f.PortInfo(f.Design.Origin).LID()}}
		trap.MAD.Init(mad.ClassLIDRouted, mad.Trap, mad.AttrNotice, 0)
		*trap.MAD.Data() = mad.NewNotice(1, 2, mad.TrapLinkState, f.PortInfo(noisy).LID())
		before := sweepCount(d)
		for range 5000 {
			if err := port.Send([]hw.Packet{trap}); err != nil {
				t.Fatal(err)
			}
			pass(time.Millisecond)
		}
		if sweeps := sweepCount(d) - before; sweeps < 2 || sweeps > 30 {
			t.Errorf("5,000 traps in 5 s caused %d sweeps", sweeps)
		}
		f.Cut(f.End("leaf-1-0", 3))
		pass(moment)
		f.Verify()
	})
}

func TestAStateDirectoryThatCannotBeWrittenOnlyKeepsAnMKeyFromBeingReplaced(t *testing.T) {
	path := filepath.Join(t.TempDir(), "state")
	state, err := statedir.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	defer state.Close()
	synctest.Test(t, func(t *testing.T) {
		f := cold(t, "fattree2:4", sim.Options{})
		late := f.Node("node00007 HCA-1")
		f.PowerOff(late)
		d := f.Start(f.Design.Origin, state, "m_key 0x66")
		d.WaitUp()
		// Every write now fails, as on a full disk.
		if err := errors.Join(os.RemoveAll(path), os.WriteFile(path, nil, 0o600), d.Set(t.Context(), "m_key", "0x77")); err != nil {
			t.Fatal(err)
		}
		f.PowerOn(late)
		f.Cut(f.End("leaf-0-1", 3))
		pass(time.Minute)
		f.Verify()
		wantText(t, faultOf(d, "stored_state"), "cannot be saved")
		if f.PortInfo(topology.End{Node: late, Port: 1}).MKey() != 0x77 {
			t.Error("a new port was left without a key")
		}
		if key := f.PortInfo(f.Design.Origin).MKey(); key != 0x66 || sweepCount(d) > 12 || d.Logged("cannot be saved") > 3 {
			t.Errorf("the key is %#x after %d sweeps and %d complaints", key, sweepCount(d), d.Logged("cannot be saved"))
		}

		if err := errors.Join(os.Remove(path), os.Mkdir(path, 0o700)); err != nil {
			t.Fatal(err)
		}
		pass(time.Minute)
		stored, _ := state.LoadLIDs()
		if key := f.PortInfo(f.Design.Origin).MKey(); key != 0x77 || len(stored) != 14 || len(d.Status.Faults()) > 0 {
			t.Errorf("afterwards the key is %#x, %d LIDs are stored, and the faults are %v", key, len(stored), d.Status.Faults())
		}
	})
}

func TestRoutesFarWorseThanFreshOnesAreAStandingFault(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := cold(t, "fattree2:8", sim.Options{})
		cables := []topology.End{f.End("leaf-0-1", 5), f.End("leaf-0-1", 6), f.End("leaf-0-1", 7)}
		for _, cable := range cables {
			f.Cut(cable)
		}
		d := start(f, "rebalance FALSE")
		d.WaitUp()
		for _, cable := range cables {
			f.Restore(cable)
		}
		pass(time.Minute)
		wantText(t, faultOf(d, "unbalanced"), "reroute")
		err := d.Reroute(t.Context())
		if pass(moment); err != nil || faultOf(d, "unbalanced") != "" {
			t.Error(err, d.Status.Faults())
		}
	})
}

func TestTableWritesThatFailAreFinishedLater(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, d := daemontest.Up(t, "fattree3:4")
		deaf := f.Node("leaf-2-0")
		f.Filter(func(at topology.End, m mad.MAD) bool { return at.Node == deaf && m.Attr() == mad.AttrLFT })
		f.Cut(f.End("leaf-1-0", 3))
		f.Cut(f.End("leaf-2-0", 4))
		pass(time.Minute)
		if wantText(t, faultOf(d, "lft"), `"leaf-2-0"`); d.Status.State().Up {
			t.Error("the subnet is reported as up")
		}
		f.Filter(nil)
		pass(time.Minute)
		if f.Verify(); len(d.Status.Faults()) > 0 {
			t.Error(d.Status.Faults())
		}
	})
}

func TestANewNumberOfVLsResetsLiveAdapterLinks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, d := daemontest.Up(t, "fattree2:4")
		_ = d.Set(t.Context(), "max_op_vls", "2") // it reports the links that are being reset
		pass(time.Minute)
		f.Verify()
		host := f.End("node00005 HCA-1", 1)
		if near, far := f.PortInfo(host), f.PortInfo(f.Design.Port(host).Peer); near.OperationalVLs() != 2 || far.OperationalVLs() != 2 || !d.Status.State().Up {
			t.Errorf("VL codes %d and %d; faults %v", near.OperationalVLs(), far.OperationalVLs(), d.Status.Faults())
		}
	})
}

func TestAFullSweepRemovesAKeyWrittenBehindItsBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, d := daemontest.Up(t, "fattree2:4")
		host := f.End("node00005 HCA-1", 1)
		port, err := f.Attach(host)
		if err != nil {
			t.Fatal(err)
		}
		defer port.Close()
		set := hw.Packet{MAD: make(mad.MAD, mad.Size), Peer: hw.Address{LID: mad.PermissiveLID}}
		set.MAD.Init(mad.ClassDirected, mad.Set, mad.AttrPKeyTable, 0)
		set.MAD.SetRoute("")
		copy(set.MAD.Data()[:], []byte{0xff, 0xff, 0x80, 0x10})
		if err := port.Send([]hw.Packet{set}); err != nil || len(f.PKeys(host)) != 2 {
			t.Fatal(err, f.PKeys(host))
		}
		if err := d.Resweep(t.Context(), false); err != nil || len(f.PKeys(host)) != 1 {
			t.Error(err, f.PKeys(host))
		}
	})
}

func TestALinkWithoutItsSLToVLTablesStaysDown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := cold(t, "torus:5,5,1,1", sim.Options{})
		link := f.End("sw-7", 1)
		f.Filter(func(at topology.End, m mad.MAD) bool { return at.Node == link.Node && m.Attr() == mad.AttrSLToVL })
		if _, err := once(f, statedir.Memory(), "routing_vls 8"); err == nil || f.PortInfo(link).State() == mad.Active {
			t.Errorf("the link is %s, and the outcome %v", f.PortInfo(link).State(), err)
		}
	})
}

func TestALinkThatNeverSettlesDoesNotKeepANewSwitchDown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := cold(t, "fattree2:4", sim.Options{})
		flapping := f.End("leaf-0-2", 1)
		f.OnTableWrite(func(node int32, attr mad.Attr, _ uint32) {
			if node == flapping.Node && attr == mad.AttrLFT {
				f.Cut(flapping)
				f.Restore(flapping)
			}
		})
		start(f)
		if pass(time.Minute); f.PortInfo(f.End("node00005 HCA-1", 1)).State() != mad.Active {
			t.Error("the switch's other host is not Active")
		}
	})
}
