package switchstate

import (
	"slices"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/madio/smp"
	"github.com/weft-sm/weft/internal/subnet"
)

// A device that restarts before it is Active is in Init both before and after, and the later steps
// would give it back the LID and the top by which discovery knows a restart. This file looks for that.

// survivedSetUp is for a new switch that shows a link event as it gets its table. If it still has
// its LID, any restart came before the table was written, and can have cost it only its P_Keys.
func (v *visit) survivedSetUp() bool {
	op := v.x.One(smp.To(v.Net, v.self).Get(mad.AttrPortInfo, v.Net.PortInfoModifier(v.self)))
	if !op.OK() || (*mad.PortInfo)(&op.Data).LID() != v.node.Ports[0].Info.LID() {
		v.fail(v.self, "lft", "it may have restarted while it was being set up")
		return false
	}
	v.restorePorts(v.allPorts())
	return true
}

// restorePorts forgets the tables of some ports, and writes again what they have lost.
func (v *visit) restorePorts(ports []subnet.End) {
	var tables []*table
	for _, e := range ports {
		for _, t := range []*table{v.port(e).pkeys, v.port(e).qos} {
			if t.ready() {
				t.forget()
				tables = append(tables, t)
			}
		}
	}
	v.compare(tables...)
	v.write(tables...)
	for _, t := range tables {
		if !t.ready() {
			v.port(t.end).mapped = false
			v.fail(t.end, "port_settings", "it may have restarted while it was being set up: %v", t.err())
		}
	}
}

// checkArmed looks for a restart between a device getting its tables and being armed, which the port
// states do not show. A host's leaves no trace but PortStateChange.
func (v *visit) checkArmed() {
	armedHost := slices.ContainsFunc(v.out.Ports, func(u subnet.PortUpdate) bool { return u.End.Node != v.self.Node })
	if !v.node.IsSwitch() || len(v.out.Ports) == 0 || v.node.Carrying() && !armedHost {
		return
	}
	op := v.x.One(smp.To(v.Net, v.self).Get(mad.AttrSwitchInfo, 0))
	info := (*mad.SwitchInfo)(&op.Data)
	if !op.OK() || info.LinearTop() != v.switchInfo.LinearTop() {
		v.out.Ports = nil // so that nothing is activated
		v.fail(v.self, "lft", "it may have restarted while it was being set up")
	}
	if op.OK() && info.PortStateChange() {
		var armed []subnet.End
		for _, u := range v.out.Ports {
			armed = append(armed, u.End)
		}
		v.restorePorts(armed)
	}
}
