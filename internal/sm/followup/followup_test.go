package followup_test

import (
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/hw/sim"
	"github.com/weft-sm/weft/hw/topology"
	"github.com/weft-sm/weft/internal/state/statedir"
	"github.com/weft-sm/weft/internal/testkit/daemontest"
)

func (r rig) congestionSets() (count int) {
	for kind, n := range r.Counts() {
		if !kind.SMP && kind.Method == mad.Set {
			count += n
		}
	}
	return count
}

func TestCongestionControlIsWrittenOnceAndKeptRight(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, sim.Options{})
		d := r.up(congestion()...)
		want(t, "unconfigured", r.unconfigured(), "router")
		const switches, adapters = 3, 5
		want(t, "Sets", r.congestionSets(), switches+3*adapters)

		pass(3 * time.Minute) // the background check reads it all again
		d.Stop()
		d = r.up(congestion()...)
		want(t, "Sets after checks and a new master", r.congestionSets(), switches+3*adapters)

		r.Reboot(r.Node("qdr"))
		r.Reboot(r.Node("right"))
		want(t, "unconfigured after a reboot", r.unconfigured(), "qdr right router")
		pass(15 * time.Second)
		want(t, "unconfigured", r.unconfigured(), "router")

		if err := d.Set(t.Context(), "sm_priority", "3"); err != nil {
			t.Fatal(err)
		}
		d.Crash("followup", 0)
		r.Reboot(r.Node("far"))
		pass(3 * time.Second)
		want(t, "unconfigured after a panic", r.unconfigured(), "router")
		want(t, "faults", fmt.Sprint(faults(d)), "[]")
	})
}

func TestWhatOthersWriteIsUndone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, sim.Options{})
		r.up(congestion()...)
		other, err := r.Attach(r.End("far", 1))
		if err != nil {
			t.Fatal(err)
		}
		set := congestionSet(r.PortInfo(r.End("left", 0)).LID())
		if err := other.Send(set); err != nil {
			t.Fatal(err)
		}
		synctest.Wait()
		want(t, "unconfigured", r.unconfigured(), "left router")
		pass(2 * time.Minute)
		want(t, "unconfigured", r.unconfigured(), "router")
	})
}

func TestNothingIsSentUnlessAskedFor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, sim.Options{})
		r.up("fdr10 0")
		for kind := range r.Counts() {
			if !kind.SMP || kind.Attr == mad.AttrExtendedPortInfo {
				t.Errorf("sent %+v", kind)
			}
		}
	})
}

func TestADeviceWithoutCongestionControlCostsOnlyItself(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, sim.Options{Device: func(node int32, d *sim.Device) {
			switch d.CCKey = ccKey; node {
			case 1:
				d.CCKey = 7
			case 2:
				d.CongestionBlocks = 1
			case 6:
				d.CongestionBlocks = 0
			}
		}})
		var deaf atomic.Bool
		deaf.Store(true)
		r.Filter(func(at topology.End, m mad.MAD) bool {
			return deaf.Load() && at.Node == r.Node("right") && m.Class() == mad.ClassCongestion
		})
		d := r.up(congestion()...)
		want(t, "unconfigured", r.unconfigured(), "qdr edr right other router")
		if got := faults(d); !d.Status.State().Up || !slices.EqualFunc(got, []string{
			`"qdr" (0x0000000000100002) port 1: it ignores congestion control, or has another cc_key: Get CACongestionSetting(0x0) at LID`,
			`"edr" (0x0000000000100004) port 1: its congestion control is not as configured: Set CongestionControlTable(0x1) at LID`,
			`"right" (0x0000000000200001) port 0: it ignores congestion control`,
			`"other" (0x0000000000200002) port 0: it has no congestion control`,
		}, strings.HasPrefix) {
			t.Errorf("the faults are %q", got)
		}
		if strings.Contains(d.LogText(1000), "5ec4e7") {
			t.Error("the log shows the key")
		}
		deaf.Store(false)
		pass(10 * time.Second)
		want(t, "unconfigured", r.unconfigured(), "qdr edr other router")
		want(t, "faults", len(faults(d)), 3)
	})
}

// Every host ignores congestion control and ExtendedPortInfo. The times are those of the fake clock.
func TestIgnoredMADsHoldUpNeitherBringUpNorRepair(t *testing.T) {
	measure := func(options ...string) (up, repair time.Duration) {
		synctest.Test(t, func(t *testing.T) {
			f := daemontest.NewFabric(t, daemontest.Load(t, "fattree2:16"), sim.Options{KernelWindow: true, Conditions: sim.Conditions{Latency: 10 * time.Microsecond}})
			f.Filter(func(at topology.End, m mad.MAD) bool {
				return f.Design.Nodes[at.Node].Type != mad.Switch && (m.Class() == mad.ClassCongestion || m.Attr() == mad.AttrExtendedPortInfo)
			})
			began := time.Now()
			d := f.Start(f.Design.Origin, statedir.Memory(), options...)
			d.WaitUp()
			up = time.Since(began)
			pass(300 * time.Millisecond)
			leaf := f.Design.Port(f.Design.Origin).Peer.Node
			began, before := time.Now(), f.LFT(leaf)
			f.Cut(topology.End{Node: leaf, Port: 16})
			d.Until("the cut is repaired", func() bool { return !slices.Equal(f.LFT(leaf), before) && d.Status.State().Phase == "" })
			repair = time.Since(began)
		})
		return up, repair
	}
	plainUp, plainRepair := measure()
	for _, options := range [][]string{congestion(), {"fdr10 1"}} {
		up, repair := measure(options...)
		if t.Log(options[0], plainUp, up, plainRepair, repair); up > plainUp*11/10 || repair > plainRepair+50*time.Millisecond {
			t.Errorf("with %s bring-up takes %v and a repair %v, against %v and %v", options[0], up, repair, plainUp, plainRepair)
		}
	}
}

func TestFDR10(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, sim.Options{})
		r.Filter(func(at topology.End, m mad.MAD) bool {
			if n := &r.Design.Nodes[at.Node]; m.Attr() == mad.AttrExtendedPortInfo && n.VendorID != 0x2c9 {
				t.Errorf("%s was sent a vendor's MAD", n.Name)
			}
			return false
		})
		d := r.up()
		shown := func(name string, port uint8) string {
			net := d.Status.Subnet()
			e, _ := net.ByGUID(r.Design.Nodes[r.Node(name)].Ports[min(port, 1)].GUID)
			return net.Topology().Port(e).Rate.String()
		}
		want(t, "rates", shown("manager", 1)+" "+shown("far", 1)+" "+shown("qdr", 1)+" "+shown("edr", 1), "4xFDR10 4xFDR10 4xQDR 4xEDR")
		want(t, "Sets", r.Counts()[sim.Kind{SMP: true, Method: mad.Set, Attr: mad.AttrExtendedPortInfo}], 0)

		d.Stop()
		d = r.up("fdr10 2")
		const slow, fast = "manager[1] %sfar[1] left[1] left[2] left[7] left[8] %sright[2] right[3] right[7]", "edr[1] "
		want(t, "disabled", r.withoutFDR10(), fmt.Sprintf(slow, fast, "right[1] "))
		want(t, "the rate until the link trains", shown("far", 1), "4xFDR10")
		r.Cut(r.End("far", 1))
		r.Restore(r.End("far", 1))
		pass(time.Second)
		want(t, "the rate afterwards", shown("far", 1), "4xQDR")

		d.Stop()
		r.once()
		want(t, "disabled by default", r.withoutFDR10(), "edr[1] right[1]")
		r.once("fdr10 1")
		want(t, "disabled with fdr10 1", r.withoutFDR10(), "")
	})
}

func TestAnUnansweredVendorMADMeansNotKnown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, sim.Options{})
		r.Filter(func(_ topology.End, m mad.MAD) bool { return m.Attr() == mad.AttrExtendedPortInfo })
		d := r.up("fdr10 2")
		net := d.Status.Subnet()
		want(t, "rate", net.Port(net.Local).Rate().String(), "4xQDR")
		want(t, "faults", fmt.Sprint(faults(d)), "[]")
		want(t, "Sets", r.Counts()[sim.Kind{SMP: true, Method: mad.Set, Attr: mad.AttrExtendedPortInfo}], 0)
	})
}
