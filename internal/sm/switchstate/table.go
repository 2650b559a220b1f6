package switchstate

import (
	"cmp"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/madio/smp"
	"github.com/weft-sm/weft/routing/lft"
)

// blocksAtOnce bounds the ops that one switch's table needs in memory.
const blocksAtOnce = 64

// A table is a switch's LFT: the row that is wanted, and which of its blocks the switch has
// confirmed. The row is shared with snapshots.
type table struct {
	row       *lft.Row
	confirmed blockSet
}

// A blockSet has a bit for each block that an LFT can have.
type blockSet [mad.FirstMulticastLID / mad.LFTBlockSize / 64]uint64

func (s *blockSet) has(block int) bool { return s[block/64]>>(block%64)&1 != 0 }
func (s *blockSet) add(block int)      { s[block/64] |= 1 << (block % 64) }
func (s *blockSet) remove(block int)   { s[block/64] &^= 1 << (block % 64) }

func blocksUpTo(top uint16) int { return int(top)/mad.LFTBlockSize + 1 }

// write makes the switch hold row up to the LID top, and returns how many blocks it took.
func (t *table) write(x smp.Exchange, target smp.Target, row *lft.Row, top uint16) (written int, err error) {
	for block := range t.row.Differences(row) {
		t.confirmed.remove(block)
	}
	t.row = row
	err = t.settle(x, blocksUpTo(top), func(block int) smp.Op {
		return target.Set(mad.AttrLFT, uint32(block), row.Block(block))
	}, func(*smp.Op) { written++ })
	return written, err
}

// read returns what the switch forwards, asking only for the blocks that it has not confirmed.
func (t *table) read(x smp.Exchange, target smp.Target, top uint16) (*lft.Row, error) {
	blocks := blocksUpTo(top)
	for block := blocks; block < t.row.Blocks(); block++ {
		t.confirmed.remove(block)
	}
	row := t.row.Edit(blocks)
	defer func() { t.row = row.Row() }()
	if err := t.settle(x, blocks, func(block int) smp.Op { return target.Get(mad.AttrLFT, uint32(block)) }, func(op *smp.Op) {
		row.SetBlock(int(op.Modifier), op.Data)
	}); err != nil {
		return nil, err
	}
	// Entries above the top forward nothing now, but would if it were raised.
	for lid := int(top) + 1; lid < blocks*mad.LFTBlockSize; lid++ {
		if row.Port(lid) != mad.NoRoute {
			row.Set(lid, mad.NoRoute)
			t.confirmed.remove(blocks - 1)
		}
	}
	return row.Row(), nil
}

// settle exchanges one op for each unconfirmed block. Only its response confirms a block.
func (t *table) settle(x smp.Exchange, blocks int, request func(block int) smp.Op, answered func(*smp.Op)) (err error) {
	var ops []smp.Op
	for block := 0; block < blocks && err == nil; {
		for ops = ops[:0]; block < blocks && len(ops) < blocksAtOnce; block++ {
			if !t.confirmed.has(block) {
				ops = append(ops, request(block))
			}
		}
		x(ops)
		for i := range ops {
			if op := &ops[i]; op.OK() {
				t.confirmed.add(int(op.Modifier))
				answered(op)
			} else {
				err = cmp.Or(err, op.Err())
			}
		}
	}
	return err
}
