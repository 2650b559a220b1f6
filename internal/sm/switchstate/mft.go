package switchstate

import (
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
	// RemoveOnly asks to take away what is not wanted, and to add nothing yet.
	RemoveOnly bool
	// SetTop asks to bring all the blocks into use afterwards, on a switch with a MulticastFDBTop.
	SetTop bool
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
	if v.mft.adopt(c, found); !v.mft.ready() {
		return nil
	}
	return c.entries
}

// writeMFT brings the table to what is wanted, and writes only the attributes that differ.
func (v *visit) writeMFT() {
	top := v.node.MFTTop(len(v.MFT.Blocks))
	wanted := slices.Clone(v.MFT.Blocks[:(top+subnet.MFTBlockSize-mad.FirstMulticastLID)/subnet.MFTBlockSize])
	if held := v.readMFT(len(wanted)); v.mft.ready() {
		for number := 0; v.MFT.RemoveOnly && number < len(wanted); number++ {
			wanted[number] = wanted[number].Within(held[number])
		}
		v.mft.want(mftContents{wanted, v.node.MFTPositions()})
		v.write(&v.mft)
	}
	var err error
	switch {
	case !v.mft.ready():
		err = v.mft.err()
	case v.MFT.SetTop && v.node.HasMFTTop() && (v.mftTop != top || v.node.MFTTopInDoubt(v.mftTopAt, top)):
		err = v.writeMFTTop(top)
	}
	if err != nil {
		v.fault(v.self, subnet.Warning, "multicast", "its multicast table is not up to date: %v", err)
	}
}

func (v *visit) writeMFTTop(top uint16) error {
	target := smp.To(v.Net, v.self)
	op := v.x.One(target.Get(mad.AttrSwitchInfo, 0))
	if info := mad.SwitchInfo(op.Data); op.OK() && info.MulticastTop() != top {
		info.SetMulticastTop(top)
		info.SetPortStateChange(false)
		op = v.x.One(target.Set(mad.AttrSwitchInfo, 0, info))
	}
	if op.OK() {
		v.mftTop, v.mftTopAt = top, v.node.Switch
	}
	return op.Err()
}
