package switchstate

import (
	"cmp"
	"iter"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/madio/smp"
	"github.com/weft-sm/weft/internal/subnet"
	"github.com/weft-sm/weft/routing/lft"
)

// Top is the LinearFDBTop that a switch should have.
func Top(n *subnet.Node, highestLID uint16) uint16 {
	return min(highestLID, max(n.Switch.LinearCap(), 1)-1)
}

// lftContents is a row, which is shared with snapshots, with the LIDs of virtual ports, as far as a top.
type lftContents struct {
	row     *lft.Row
	virtual *subnet.VirtualLIDs
	top     uint16
}

func (c lftContents) blocks() int { return int(c.top)/mad.LFTBlockSize + 1 }

func (c lftContents) block(number int) block {
	return block{attr: mad.AttrLFT, modifier: uint32(number), data: c.virtual.Block(c.row, number), size: mad.DataSize}
}

func (c lftContents) differences(old contents) iter.Seq[int] {
	before := old.(lftContents)
	return func(yield func(int) bool) {
		for number := range before.row.Differences(c.row) {
			// An entry that a row was read with may have become a virtual port's.
			if (c.virtual == nil || c.virtual.Block(c.row, number) != before.virtual.Block(before.row, number)) && !yield(number) {
				return
			}
		}
		c.virtual.Differences(c.row, before.virtual, before.row)(yield)
	}
}

// hasRoutes is false for a switch that has been given none and carries no traffic, whatever its table holds.
func (v *visit) hasRoutes() bool { return v.lft.wanted != nil || v.node.Carrying() }

// readLFT reports the routes that a switch is using.
func (v *visit) readLFT() {
	c, _ := v.lft.wanted.(lftContents)
	c.top = Top(v.node, v.switchInfo.LinearTop())
	if c.top == 0 || !v.hasRoutes() {
		return
	}
	if v.node.Adaptive { // no block is confirmed by reading it, so all are written
		v.out.Row = v.Net.Tables[v.self.Node]
		return
	}
	c.row = cmp.Or(c.row, v.Net.Tables[v.self.Node]) // so that what has not changed stays shared
	c.virtual = v.Net.VirtualLIDs
	v.lft.want(c)
	found, row := v.compare(&v.lft)[&v.lft], c.row.Edit(c.blocks())
	for _, a := range found {
		row.SetBlock(a.number, a.data)
	}
	unfollowed, astray := c.separate(found, row)
	v.lft.adopt(lftContents{row.Row(), c.virtual, c.top}, found)
	whole := v.lft.ready()
	for _, number := range unfollowed {
		v.lft.setConfirmed(number, false)
	}
	if !whole {
		v.fail(v.self, "lft", "its forwarding table cannot be read: %v", v.lft.err())
		return
	}
	// Entries above the top forward nothing now, but would if it were raised.
	for lid := int(c.top) + 1; lid < c.blocks()*mad.LFTBlockSize; lid++ {
		row.Set(lid, mad.NoRoute)
	}
	v.out.Row, v.out.Unfollowed, v.out.Astray = row.Row(), len(unfollowed) > 0, astray
}

// separate takes the entries of virtual ports out of a row that has been edited with the blocks that were found to differ.
// It returns the blocks in which they are not as they would be written, and the LIDs that go their own way.
func (c lftContents) separate(found []answer, row *lft.Editor) (unfollowed []int, astray []uint16) {
	differs := map[int]bool{}
	for _, a := range found {
		differs[a.number] = true
	}
	number, held := -1, lft.Block{}
	for lid, f := range c.virtual.All() {
		if int(lid)/mad.LFTBlockSize >= c.blocks() {
			break
		} else if int(lid)/mad.LFTBlockSize != number {
			number = int(lid) / mad.LFTBlockSize
			held = c.virtual.Block(c.row, number)
		}
		port, physical := held[lid%mad.LFTBlockSize], row.Port(int(f.Of))
		if differs[number] {
			port = row.Port(int(lid))
		}
		row.Set(int(lid), mad.NoRoute)
		if f.Withdrawn && port != mad.NoRoute || !f.Withdrawn && port != physical {
			unfollowed = append(unfollowed, number)
		}
		if port != mad.NoRoute && port != physical && lid <= c.top {
			astray = append(astray, lid)
		}
	}
	return unfollowed, astray
}

// writeLFT installs a row. The top never covers a block that the switch has not confirmed,
// since what an unwritten block holds is anybody's guess.
func (v *visit) writeLFT() {
	top := Top(v.node, v.Top)
	safeTop := min(v.switchInfo.LinearTop(), top)
	if !v.hasRoutes() {
		safeTop = 0
	}
	if !v.writeSwitchInfo(safeTop) {
		return
	}
	v.lft.want(lftContents{v.Row, v.Net.VirtualLIDs, top})
	if v.Probe {
		v.lft.setConfirmed(0, false)
	}
	v.out.Blocks = v.write(&v.lft)
	if !v.lft.ready() {
		v.fail(v.self, "lft", "its forwarding table cannot be written: %v", v.lft.err())
		return
	}
	if v.writeSwitchInfo(top) {
		v.out.Row = v.Row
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
	if v.mftTop != 0 {
		// Discovery echoes SwitchInfo to clear PortStateChange, which can undo a recent change.
		want.SetMulticastTop(v.mftTop)
	} else if isNew := held.LinearTop() == 0 || !v.node.Carrying(); top != 0 && isNew && v.usesMFTTop() {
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
	answer := *subnet.ReadSwitchInfo(&op.Data)
	v.switchInfo, v.out.SwitchInfo, v.lifeTime = answer, &answer, [2]uint8{want.LifeTime(), answer.LifeTime()}
	return true
}

// lifeTimeSet reports whether the switch has the configured lifetime, or made what it could of it.
func (v *visit) lifeTimeSet(held mad.SwitchInfo) bool {
	want := v.Policy.Config.PacketLifeTime
	return held.LifeTime() == want || v.lifeTime == [2]uint8{want, held.LifeTime()}
}
