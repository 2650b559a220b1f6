package switchstate

import (
	"cmp"
	"iter"
	"slices"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/madio/smp"
	"github.com/weft-sm/weft/internal/subnet"
)

// An MFT is what one switch's multicast table should hold.
type MFT struct {
	// Blocks starts at the first MLID and reaches as far as any group in the fabric.
	Blocks []*subnet.MFTBlock
	// Planned is the switch as it was when the blocks were worked out.
	Planned *subnet.Node
	// Trees is that of the subnet at that time.
	Trees uint32
	// RemoveOnly asks to take away what is not wanted, and to add nothing yet.
	RemoveOnly bool
}

// mftContents is a multicast table. Each position of each of its blocks is one SMP.
type mftContents struct {
	entries   []*subnet.MFTBlock
	positions int
}

func (c mftContents) blocks() int { return len(c.entries) * c.positions }

func (c mftContents) block(number int) block {
	number, position := number/c.positions, number%c.positions
	return block{attr: mad.AttrMFT, modifier: uint32(position)<<28 | uint32(number), data: c.entries[number].Attribute(position), size: mad.DataSize}
}

func (c mftContents) differences(other contents) iter.Seq[int] {
	old := other.(mftContents)
	return func(yield func(int) bool) {
		for number := range min(c.blocks(), old.blocks()) {
			shared := c.entries[number/c.positions] == old.entries[number/c.positions]
			if !shared && c.block(number) != old.block(number) && !yield(number) {
				return
			}
		}
	}
}

// readMFT learns the first blocks of the table, and returns all that are known, or nil.
func (v *visit) readMFT(blocks int) []*subnet.MFTBlock {
	c, _ := v.mft.wanted.(mftContents)
	c.entries, c.positions = slices.Clone(c.entries), v.node.MFTPositions()
	for len(c.entries) < blocks {
		c.entries = append(c.entries, subnet.EmptyMFTBlock)
	}
	v.mft.want(c)
	found := v.compare(&v.mft)[&v.mft]
	for _, a := range found {
		c.entries[a.number/c.positions] = c.entries[a.number/c.positions].With(a.number%c.positions, &a.data)
	}
	v.mft.adopt(c, found)
	if !v.mft.ready() {
		return nil
	}
	return c.entries
}

// usesMFTTop is false for a switch that forwards by the whole of its table, whatever that holds.
func (v *visit) usesMFTTop() bool { return v.Policy.Config.UseMFTTop && v.node.HasMFTTop() }

func mftBlocks(top uint16) int {
	return (int(top) + subnet.MFTBlockSize - mad.FirstMulticastLID) / subnet.MFTBlockSize
}

// wholeMFT returns some blocks, and then empty ones as far as the switch has any.
func (v *visit) wholeMFT(first []*subnet.MFTBlock) []*subnet.MFTBlock {
	whole := slices.Repeat([]*subnet.MFTBlock{subnet.EmptyMFTBlock}, mftBlocks(v.node.MFTTop(mad.PermissiveLID)))
	copy(whole, first)
	return whole
}

// writeBlocks writes the blocks without the ports that are not to be in them.
func (v *visit) writeBlocks(blocks []*subnet.MFTBlock, without func(subnet.End) bool) {
	var mask subnet.PortMask
	for number := range v.node.Ports {
		if e := (subnet.End{Node: v.self.Node, Port: uint8(number)}); !without(e) {
			mask.Add(e.Port)
		}
	}
	var allowed subnet.MFTBlock
	for i := range allowed {
		allowed[i] = mask
	}
	masked := make([]*subnet.MFTBlock, len(blocks))
	for number, b := range blocks {
		masked[number] = b.Within(&allowed)
	}
	v.mft.want(mftContents{masked, v.node.MFTPositions()})
	v.write(&v.mft)
}

// clearMFT keeps links that are not yet Active out of the table, since what it holds for them may be
// rubbish, or a part of another tree. It reports whether they may be armed.
func (v *visit) clearMFT() bool {
	idle := func(e subnet.End) bool { return v.Net.IsTrunk(e) && v.Net.Port(e).Info.State() != mad.Active }
	needless := v.Net.Tables[v.self.Node] == nil || v.node.Carrying() && !slices.ContainsFunc(v.links(), idle)
	return needless || v.removeFromMFT(idle)
}

// removeFromMFT takes some ports out of every entry that the switch forwards by, and reports whether it could.
func (v *visit) removeFromMFT(ports func(subnet.End) bool) bool {
	blocks := len(v.wholeMFT(nil))
	if top := cmp.Or(v.mftTop, v.switchInfo.MulticastTop()); v.node.HasMFTTop() && top != 0 {
		blocks = min(blocks, mftBlocks(top))
	}
	switch {
	case blocks <= 0:
		return true
	case v.mft.wanted == nil && !v.node.Carrying():
		v.mft.want(mftContents{v.wholeMFT(nil)[:blocks], v.node.MFTPositions()})
		v.write(&v.mft)
	default:
		held := v.readMFT(blocks)
		if v.mft.ready() {
			v.writeBlocks(held, ports)
		}
	}
	if !v.mft.ready() {
		v.fail(v.self, "multicast", "its multicast table cannot be cleared of old entries: %v", v.mft.err())
	}
	return v.mft.ready()
}

// writeMFT brings the table to what is wanted, and writes only the attributes that differ.
func (v *visit) writeMFT() {
	top, wanted := v.node.MFTTop(len(v.MFT.Blocks)), v.wholeMFT(v.MFT.Blocks)
	if v.usesMFTTop() {
		wanted = wanted[:mftBlocks(top)]
	}
	held := v.readMFT(len(wanted))
	for number := 0; v.mft.ready() && v.MFT.RemoveOnly && number < len(wanted); number++ {
		wanted[number] = wanted[number].Within(held[number])
	}
	if v.mft.ready() {
		// A link joins the tree only once it is Active, and not by a plan from before it was last down.
		v.writeBlocks(wanted, func(e subnet.End) bool {
			planned := &v.MFT.Planned.Ports[e.Port]
			return planned.Epoch != v.port(e).epoch || v.Net.IsTrunk(e) && (planned.Info.State() != mad.Active || v.MFT.Trees < v.trees)
		})
	}
	var err error
	switch {
	case !v.mft.ready():
		err = v.mft.err()
	case !v.MFT.RemoveOnly && v.usesMFTTop() && (v.mftTop != top || v.node.MFTTopInDoubt(v.mftTopAt, top)):
		err = v.writeMFTTop(top)
	}
	if err != nil {
		v.fault(v.self, subnet.Warning, "multicast", "its multicast table is not up to date: %v", err)
	}
}

func (v *visit) writeMFTTop(top uint16) error {
	target := smp.To(v.Net, v.self)
	op := v.x.One(target.Get(mad.AttrSwitchInfo, 0))
	if info := subnet.ReadSwitchInfo(&op.Data); op.OK() && info.MulticastTop() != top {
		info.SetMulticastTop(top)
		info.SetPortStateChange(false)
		op = v.x.One(target.Set(mad.AttrSwitchInfo, 0, *info))
	}
	if op.OK() {
		v.mftTop, v.mftTopAt = top, v.node.Switch
	}
	return op.Err()
}
