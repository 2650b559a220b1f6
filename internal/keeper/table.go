package keeper

import (
	"bytes"
	"cmp"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/smp"
)

// blocksAtOnce bounds the ops that one switch's table needs in memory.
const blocksAtOnce = 64

var emptyBlock = bytes.Repeat([]byte{mad.NoRoute}, mad.LFTBlockSize)

// A table is a switch's LFT: the row that is wanted, and which of its blocks the switch has
// confirmed. The row is shared with snapshots and never changed.
type table struct {
	row       []byte
	confirmed blockSet
}

// A blockSet has a bit for each block that an LFT can have.
type blockSet [mad.FirstMulticastLID / mad.LFTBlockSize / 64]uint64

func (s *blockSet) has(block int) bool { return s[block/64]>>(block%64)&1 != 0 }
func (s *blockSet) add(block int)      { s[block/64] |= 1 << (block % 64) }
func (s *blockSet) remove(block int)   { s[block/64] &^= 1 << (block % 64) }

func blockOf(row []byte, block int) []byte {
	if from := block * mad.LFTBlockSize; from < len(row) {
		return row[from : from+mad.LFTBlockSize]
	}
	return emptyBlock
}

func blocksUpTo(top uint16) int { return int(top)/mad.LFTBlockSize + 1 }

// write makes the switch hold row up to the LID top, and returns how many blocks it took.
func (t *table) write(x smp.Exchange, target smp.Target, row []byte, top uint16) (written int, err error) {
	for block := range max(len(row), len(t.row)) / mad.LFTBlockSize {
		if !bytes.Equal(blockOf(t.row, block), blockOf(row, block)) {
			t.confirmed.remove(block)
		}
	}
	t.row = row
	err = t.settle(x, blocksUpTo(top), func(block int) smp.Op {
		return target.Set(mad.AttrLFT, uint32(block), [mad.DataSize]byte(blockOf(row, block)))
	}, func(*smp.Op) { written++ })
	return written, err
}

// read returns what the switch forwards, asking only for the blocks that it has not confirmed.
func (t *table) read(x smp.Exchange, target smp.Target, top uint16) ([]byte, error) {
	blocks := blocksUpTo(top)
	row := make([]byte, 0, blocks*mad.LFTBlockSize)
	for block := range blocks {
		row = append(row, blockOf(t.row, block)...)
	}
	for block := blocks; block < len(t.row)/mad.LFTBlockSize; block++ {
		t.confirmed.remove(block)
	}
	t.row = row
	if err := t.settle(x, blocks, func(block int) smp.Op { return target.Get(mad.AttrLFT, uint32(block)) },
		func(op *smp.Op) { copy(blockOf(row, int(op.Modifier)), op.Data[:]) }); err != nil {
		return nil, err
	}
	// Entries above the top forward nothing now, but would if it were raised.
	if hidden := row[int(top)+1:]; !bytes.Equal(hidden, emptyBlock[:len(hidden)]) {
		copy(hidden, emptyBlock)
		t.confirmed.remove(blocks - 1)
	}
	return row, nil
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
