//go:build guest

package kernel_test

import (
	"strings"
	"testing"

	"github.com/weft-sm/weft/hw/sim"
)

// expectActiveLinks has iblinkinfo confirm, through the kernel, that only so many cables are not Active.
func (r *rig) expectActiveLinks(cut int) {
	r.Helper()
	want := r.linkedPorts() - 2*cut
	if out := r.run("iblinkinfo -C %s", r.far.name); strings.Count(out, "Active") != want {
		r.Errorf("want %d Active ports:\n%s", want, out)
	}
}

func TestVhcaOpenSMBringsTheFabricUp(t *testing.T) {
	r := newRig(t)
	if r.works() == nil {
		t.Fatal("the fabric works before any manager has run")
	}
	r.bringUp(openSM, "")
	r.expectState(r.home, master)
	r.expectActiveLinks(0)
}

func TestVhcaWeftBringsTheFabricUpFromCold(t *testing.T) {
	r := newRig(t)
	r.run("weft run --once")
	r.must(r.works())
	r.expectActiveLinks(0)
}

func TestVhcaWeftRepairsACutOnItsTrap(t *testing.T) {
	r := newRig(t)
	r.bringUp(weft, "-s 0")
	uplink := r.fabric.Trace(r.near.at, sim.Probe{LID: r.fabric.PortInfo(r.far.at).LID(), PKey: 0xffff}).Path[1]
	r.fabric.Cut(uplink)
	r.eventually(r.works)
	r.expectActiveLinks(1)
	r.fabric.Restore(uplink)
	r.eventually(r.works)
	r.expectActiveLinks(0)
}

func TestVhcaWeftSurvivesItsAdapterBeingRemovedAndAdded(t *testing.T) {
	r := newRig(t)
	daemon := r.bringUp(weft, "")
	lid := r.fabric.PortInfo(r.home.at).LID()
	r.home.unplug()
	r.fabric.PowerOff(r.home.at.Node)
	r.must(daemon.WaitFor("vhca0 port 1 was removed", patience))
	r.fabric.PowerOn(r.home.at.Node)
	r.home = r.plug(0)
	r.eventually(r.works)
	r.expectState(r.home, master)
	if now := r.fabric.PortInfo(r.home.at).LID(); now != lid {
		t.Errorf("the manager's LID moved from %d to %d", lid, now)
	}
	r.run("saquery -C %s NR", r.far.name)
}

func TestVhcaWeftRefusesAPortThatOpenSMHolds(t *testing.T) {
	r := newRig(t)
	r.bringUp(openSM, "")
	if out, err := r.try("weft run --once"); err == nil || !strings.Contains(out, "another subnet manager") {
		t.Errorf("weft said %q (%v)", out, err)
	}
}
