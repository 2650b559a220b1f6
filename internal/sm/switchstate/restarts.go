package switchstate

import (
	"slices"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/madio/smp"
	"github.com/weft-sm/weft/internal/policy/partition"
	"github.com/weft-sm/weft/internal/policy/qos"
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
	faults := len(v.Faults)
	v.keys = partition.Tables{}
	v.writeKeys()
	v.Faults = v.Faults[:faults] // a port that lacks its keys is reported when it cannot be activated
	return true
}

// checkArmed looks for a restart between a device getting its tables and being armed, which the port
// states do not show. A host's leaves no trace but PortStateChange. That flag brings another sweep
// here, which then reads the tables again.
func (v *visit) checkArmed() {
	armedHost := slices.ContainsFunc(v.Ports, func(u subnet.PortUpdate) bool { return u.End.Node != v.self.Node })
	if !v.node.IsSwitch() || len(v.Ports) == 0 || v.node.Carrying() && !armedHost {
		return
	}
	op := v.x.One(smp.To(v.Net, v.self).Get(mad.AttrSwitchInfo, 0))
	info := (*mad.SwitchInfo)(&op.Data)
	if !op.OK() || info.LinearTop() != v.switchInfo.LinearTop() {
		v.Ports = nil // so that nothing is activated
		v.fail(v.self, "lft", "it may have restarted while it was being set up")
	}
	if !op.OK() || info.PortStateChange() {
		v.keys, v.lanes = partition.Tables{}, qos.Tables{}
	}
}
