package control_test

import (
	"strings"
	"testing"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/hw/topology"
	"github.com/weft-sm/weft/internal/operator/api"
)

func (r *rig) isOff(node string, port uint8) bool {
	return r.fabric.PortInfo(r.fabric.End(node, port)).PhysicalState() == mad.PhysicalDisabled
}

func TestDisableAndEnableTakeEitherEnd(t *testing.T) {
	r := start(t)
	r.sees(r.ctl("disable", "L1:5", "--reason", "ticket 7 "+hostile), "port 5, to S0", "is disabled.")
	r.sees(r.ctl("disable", "L1:5"), "is disabled.")
	r.sees(r.ctl("disable", "H9"), "L2 (", "port 2, to H9")
	if s := r.status(); !r.isOff("L1", 5) || !r.isOff("L2", 2) || r.isOff("H9", 1) || !s.Up || len(s.Faults) > 0 || len(s.Disabled) != 2 {
		t.Errorf("%+v", s)
	}
	for _, command := range [][]string{{"status"}, {"cables"}, {"history", "S0:2"}} {
		text := r.ctl(command...)
		if r.sees(text, "ticket 7", "by "); strings.ContainsAny(text, "\x1b\u202e") {
			t.Errorf("%q", text)
		}
	}
	r.sees(r.get("/metrics"), "weft_ports_disabled 2")
	r.sees(r.ctl("enable", "S0:2"), "L1 (", "is enabled.")
	r.ctl("forget")
	r.sees(r.ctl("enable", "H9:1"), "L2 (", "is enabled.")
	r.ctl("resweep")
	if got := kinds(decode[api.History](r, "history", "L2:2")); r.status().Fabric.Ports["Active"] != 48 || !strings.Contains(got, "disabled") || !strings.Contains(got, "enabled") {
		t.Errorf("%s, and %+v", got, r.status())
	}

	// A port with no link can be disabled, and one that another tool has disabled enabled.
	r.sees(r.ctl("disable", "L0:8"), "port 8 is disabled.")
	info := r.fabric.PortInfo(r.fabric.End("L3", 1)).ForSet()
	info.SetPhysicalState(mad.PhysicalDisabled)
	r.fabric.Write(topology.End{Node: r.fabric.Node("L3")}, mad.AttrPortInfo, 1, info)
	r.ctl("resweep")
	if r.ctl("enable", "H12"); r.isOff("L3", 1) || !r.isOff("L0", 8) {
		t.Error("the ports are not as they were set")
	}
}

func TestDisableRefusesWhatItCouldNotUndo(t *testing.T) {
	r := start(t)
	r.sees(r.fails(1, "disable", "H0:1"), "the manager's own link")
	r.sees(r.fails(1, "disable", "L0:1"), "the manager's own link")
	r.ctl("disable", "L0:5")
	r.sees(r.fails(1, "disable", "L0:6"), "cut the manager off from 12 hosts")
	r.sees(r.fails(1, "disable", "S1:1"), "cut the manager off from 12 hosts")
	r.ctl("disable", "L3:5")
	r.sees(r.fails(1, "disable", "L3:6"), "could not be enabled again", `disable "S1"`)
	r.sees(r.ctl("disable", "S1:4"), "cut off 1 switches and 4 adapters")
	r.sees(r.ctl("enable", "L3:5"), "once its switch is back")
	r.ctl("enable", "L3:6")
	r.ctl("enable", "L0:5")
	r.Until("all is back", func() bool { s := r.status(); return s.Fabric.Ports["Active"] == 48 && s.Up && len(s.Disabled) == 0 })

	r.sees(r.fails(2, "disable", "L1"), "is a switch")
	r.sees(r.fails(2, "disable", "L1:9"), "has no port 9")
	r.sees(r.fails(2, "disable", "L9:1"), "no node has")
	r.sees(r.fails(2, "disable", "L1:5", "--reason", strings.Repeat("x", 257)), "at most 256")
	r.sees(r.fails(2, "disable", "0x1234:1"), "no node has")
	r.sees(r.fails(2, "enable", "L1:5"), "is not disabled")

	// A switch that takes no Set is no success.
	deaf := r.fabric.Node("L1")
	r.fabric.Filter(func(at topology.End, m mad.MAD) bool {
		return at.Node == deaf && m.Method() == mad.Set && m.Attr() == mad.AttrPortInfo
	})
	r.ctl("set", "transaction_timeout", "20")
	r.sees(r.fails(1, "disable", "H5"), "is not off yet", "could not be disabled")
	r.fabric.Filter(nil)
	r.Until("it is off", func() bool { return r.isOff("L1", 2) })
}
