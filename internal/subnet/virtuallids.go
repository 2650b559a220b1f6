package subnet

import (
	"iter"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/routing/lft"
)

// A virtual port's LID leaves every switch as its physical port's does. So routing never sees it: its
// entries are added to a row's blocks as they are written.

// VirtualLIDs says which LIDs follow which. It is never changed, and nil has none.
type VirtualLIDs struct {
	// blocks has nil where a block of the LFT has no such LID.
	blocks []*[mad.LFTBlockSize]Follower
}

// A Follower is the entry of one LID. The zero value is that of any LID that is no virtual port's.
type Follower struct {
	// Of is the physical port's LID, or Astray.
	Of uint16
	// Withdrawn means that no switch is to route it any more, and that some still may.
	Withdrawn bool
}

// Astray stands for routes that follow no port. No row has an entry for it.
const Astray = mad.PermissiveLID

// At returns a LID's entry.
func (v *VirtualLIDs) At(lid uint16) Follower {
	if block := v.block(int(lid) / mad.LFTBlockSize); block != nil {
		return block[lid%mad.LFTBlockSize]
	}
	return Follower{}
}

func (v *VirtualLIDs) block(number int) *[mad.LFTBlockSize]Follower {
	if v == nil || number >= len(v.blocks) {
		return nil
	}
	return v.blocks[number]
}

// Blocks is how many a table needs for them. It never falls.
func (v *VirtualLIDs) Blocks() int {
	if v == nil {
		return 0
	}
	return len(v.blocks)
}

// Top is the last LID of the last block, so that most new LIDs need no higher LinearFDBTop.
func (v *VirtualLIDs) Top() uint16 { return uint16(max(v.Blocks()*mad.LFTBlockSize-1, 0)) }

// All yields the LIDs that have an entry, from the lowest.
func (v *VirtualLIDs) All() iter.Seq2[uint16, Follower] {
	return func(yield func(uint16, Follower) bool) {
		for number := range v.Blocks() {
			for i := 0; v.blocks[number] != nil && i < mad.LFTBlockSize; i++ {
				if f := v.blocks[number][i]; f.Of != 0 && !yield(uint16(number*mad.LFTBlockSize+i), f) {
					return
				}
			}
		}
	}
}

// With returns the same but for some entries, and itself if there are none.
func (v *VirtualLIDs) With(changes map[uint16]Follower) *VirtualLIDs {
	if len(changes) == 0 {
		return v
	}
	next := new(VirtualLIDs)
	if v != nil {
		next.blocks = append(next.blocks, v.blocks...)
	}
	for lid, f := range changes {
		number := int(lid) / mad.LFTBlockSize
		for len(next.blocks) <= number {
			next.blocks = append(next.blocks, nil)
		}
		if shared := v.block(number); next.blocks[number] == nil {
			next.blocks[number] = new([mad.LFTBlockSize]Follower)
		} else if next.blocks[number] == shared {
			next.blocks[number] = new(*shared)
		}
		next.blocks[number][lid%mad.LFTBlockSize] = f
	}
	return next
}

// Block returns a block of a row as its switch is to hold it.
func (v *VirtualLIDs) Block(row *lft.Row, number int) lft.Block {
	entries := row.Block(number)
	var physical uint16 // neighbours mostly follow the same one
	var exit uint8
	for i, block := 0, v.block(number); block != nil && i < len(block); i++ {
		if f := block[i]; f.Withdrawn {
			entries[i] = mad.NoRoute
		} else if f.Of != 0 {
			if f.Of != physical {
				physical, exit = f.Of, row.Port(int(f.Of))
			}
			entries[i] = exit
		}
	}
	return entries
}

// Differences yields the blocks that a row may have other entries of these LIDs in than an older one had.
func (v *VirtualLIDs) Differences(row *lft.Row, old *VirtualLIDs, oldRow *lft.Row) iter.Seq[int] {
	return func(yield func(int) bool) {
		if v == old && row == oldRow {
			return
		}
		for number := range max(v.Blocks(), old.Blocks()) {
			block := v.block(number)
			same := block == old.block(number) && (block == nil || row == oldRow)
			if !same && v.Block(row, number) != old.Block(oldRow, number) && !yield(number) {
				return
			}
		}
	}
}

// Exit returns the port by which a switch sends to a LID, a virtual port's too.
func (s *Subnet) Exit(sw int32, lid uint16) uint8 {
	if f := s.VirtualLIDs.At(lid); f.Of != 0 && !f.Withdrawn {
		lid = f.Of
	}
	return s.Tables[sw].Port(int(lid))
}

// Reaches reports whether the switches have been asked to route the LID of a virtual port at an end port.
func (s *Subnet) Reaches(e End, v *VPort) bool {
	host := s.Port(e)
	lid := host.LIDOf(v)
	return lid != 0 && (lid == host.LID || s.VirtualLIDs.At(lid) == Follower{Of: host.LID})
}

// SetVirtualLIDs records what rows are written with from now on.
func (d *Draft) SetVirtualLIDs(v *VirtualLIDs) {
	if d.VirtualLIDs != v {
		d.VirtualLIDs, d.frozen = v, nil
	}
}
