package switchstate

import (
	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/madio/smp"
	"github.com/weft-sm/weft/internal/subnet"
	"github.com/weft-sm/weft/routing/lft"
)

// Top is the LinearFDBTop that a switch should have.
func Top(net *subnet.Subnet, sw int32) uint16 {
	return min(net.TopLID(), max(net.Nodes[sw].Switch.LinearCap(), 1)-1)
}

// readTable reports the routes that a switch is using. A switch that carries no traffic has none,
// whatever its table holds.
func (v *visit) readTable() {
	top := min(v.switchInfo.LinearTop(), mad.MaxUnicastLID, max(v.switchInfo.LinearCap(), 1)-1)
	if top == 0 || !v.node.Carrying() && v.table.row == nil {
		return
	}
	var err error
	if v.Row, err = v.table.read(v.x, smp.To(v.Net, v.self), top); err != nil {
		v.fail(v.self, "lft", "its forwarding table cannot be read: %v", err)
	}
}

// writeTable installs a row. The top never covers a block that the switch has not confirmed,
// since what an unwritten block holds is anybody's guess.
func (v *visit) writeTable(row *lft.Row) {
	top := Top(v.Net, v.self.Node)
	safeTop := min(v.switchInfo.LinearTop(), top)
	if v.table.row == nil && !v.node.Carrying() {
		safeTop = 0
	}
	if !v.writeSwitchInfo(safeTop) {
		return
	}
	if v.Probe {
		v.table.confirmed.remove(0)
	}
	var err error
	if v.Blocks, err = v.table.write(v.x, smp.To(v.Net, v.self), row, top); err != nil {
		v.fail(v.self, "lft", "its forwarding table cannot be written: %v", err)
		return
	}
	if v.writeSwitchInfo(top) {
		v.Row = row
	}
	if top < v.Net.TopLID() {
		v.fail(v.self, "lft_too_small", "its forwarding table holds %d LIDs, and the fabric uses LID %d", top, v.Net.TopLID())
	}
}

// writeSwitchInfo brings SwitchInfo up to date, and reports whether it is.
func (v *visit) writeSwitchInfo(top uint16) bool {
	held := v.switchInfo
	held.SetPortStateChange(false) // echoing it would clear it, and swallow an event
	want := held
	want.SetLinearTop(top)
	if v.Multicast.Top() != 0 {
		// Discovery echoes SwitchInfo to clear PortStateChange, which can undo a recent change.
		want.SetMulticastTop(v.Multicast.Top())
	} else if isNew := held.LinearTop() == 0 || !v.node.Carrying(); top != 0 && isNew && v.Policy.Config.UseMFTTop && v.node.Ports[0].Info.Has(mad.CapMulticastTop) {
		want.SetMulticastTop(mad.MaxUnicastLID) // none, until whatever its MFT holds has been cleared
	}
	if want == held && (top == 0 || v.lifeTimeSet(held)) {
		return true
	}
	want.SetLifeTime(v.Policy.Config.PacketLifeTime)
	op := v.x.One(smp.To(v.Net, v.self).Set(mad.AttrSwitchInfo, 0, want))
	if !op.OK() {
		v.fail(v.self, "lft", "%v", op.Err())
		return false
	}
	answer := mad.SwitchInfo(op.Data)
	if answer.PortStateChange() && top > held.LinearTop() && !v.node.Carrying() && !v.survivedSetUp() {
		return false // not recording the new top makes discovery see the restart
	}
	v.switchInfo, v.Switch, v.lifeTime = answer, &answer, [2]uint8{want.LifeTime(), answer.LifeTime()}
	return true
}

// lifeTimeSet reports whether the switch has the configured lifetime, or made what it could of it.
func (v *visit) lifeTimeSet(held mad.SwitchInfo) bool {
	want := v.Policy.Config.PacketLifeTime
	return held.LifeTime() == want || v.lifeTime == [2]uint8{want, held.LifeTime()}
}
