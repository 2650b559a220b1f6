// Package lft holds linear forwarding tables that never change. An edited table shares its other
// blocks with the original, so making it and finding what differs cost little however long it is.
package lft

import (
	"bytes"
	"cmp"
	"iter"
	"slices"

	"github.com/weft-sm/weft/hw/mad"
)

const (
	blockSize = mad.LFTBlockSize
	maxBlocks = mad.FirstMulticastLID / blockSize
)

// A Block is the part of a table that one SMP carries.
type Block = [mad.LFTBlockSize]byte

var noRoutes = Block(bytes.Repeat([]byte{mad.NoRoute}, blockSize))

// A Row is one switch's table: the output port of each LID, or [mad.NoRoute].
// LIDs past its end have no route, and a nil Row is as good as an empty one.
type Row struct {
	// flat holds the entries that no patch replaces. It may end before the row does.
	flat   []byte
	blocks int
	// patches is sorted, and patched has a bit for each, which spares most lookups the search.
	patches []patch
	patched [maxBlocks / 64]uint64
}

type patch struct {
	number int
	block  *Block
}

// New makes a row of entries, which must not change afterwards. It fills up the last block with
// [mad.NoRoute], and returns nil for nil.
func New(entries []byte) *Row {
	if entries == nil {
		return nil
	}
	if rest := len(entries) % blockSize; rest > 0 {
		entries = slices.Concat(entries, noRoutes[rest:])
	}
	return &Row{flat: entries, blocks: len(entries) / blockSize}
}

// Blocks is the length of the row in blocks.
func (r *Row) Blocks() int {
	if r == nil {
		return 0
	}
	return r.blocks
}

// Port returns the entry for a LID.
func (r *Row) Port(lid int) uint8 { return r.block(int(uint(lid) / blockSize))[uint(lid)%blockSize] }

// Block returns a copy of a block.
func (r *Row) Block(number int) Block { return *r.block(number) }

func (r *Row) block(number int) *Block {
	if r == nil {
		return &noRoutes
	}
	if r.patches != nil {
		if word, bit := r.mark(number); *word&bit != 0 {
			if i, found := r.find(number); found {
				return r.patches[i].block
			}
		}
	}
	if uint(number) >= uint(len(r.flat)/blockSize) {
		return &noRoutes
	}
	return (*Block)(r.flat[number*blockSize:])
}

func (r *Row) mark(number int) (word *uint64, bit uint64) {
	return &r.patched[uint(number)%maxBlocks/64], 1 << (uint(number) % 64)
}

func (r *Row) find(number int) (int, bool) {
	return slices.BinarySearchFunc(r.patches, number, func(p patch, number int) int { return cmp.Compare(p.number, number) })
}

// Bytes returns all the entries, which the caller must not change. It has to copy an edited row.
func (r *Row) Bytes() []byte {
	if r == nil {
		return nil
	}
	if len(r.patches) == 0 && len(r.flat) == r.blocks*blockSize {
		return slices.Clip(r.flat)
	}
	return r.flatten()
}

func (r *Row) flatten() []byte {
	entries := append(make([]byte, 0, r.blocks*blockSize), r.flat...)
	for len(entries) < r.blocks*blockSize {
		entries = append(entries, noRoutes[:]...)
	}
	for _, p := range r.patches {
		copy(entries[p.number*blockSize:], p.block[:])
	}
	return entries
}

// Equal reports whether two rows route every LID alike.
func (r *Row) Equal(other *Row) bool {
	for range r.Differences(other) {
		return false
	}
	return true
}

// Differences yields, in order, the numbers of the blocks in which two rows differ.
func (r *Row) Differences(other *Row) iter.Seq[int] {
	return func(yield func(int) bool) {
		if r == other {
			return
		}
		next := func(number int) bool { return *r.block(number) == *other.block(number) || yield(number) }
		if !r.sharesFlat(other) {
			for number := 0; number < max(r.Blocks(), other.Blocks()); number++ {
				if number%stretch == 0 && r.sameStretch(other, number) {
					number += stretch - 1
				} else if !next(number) {
					return
				}
			}
			return
		}
		for a, b := r.patches, other.patches; len(a)+len(b) > 0; {
			if len(a) == 0 || len(b) > 0 && b[0].number < a[0].number {
				a, b = b, a
			}
			first, shared := a[0], false
			a = a[1:]
			if len(b) > 0 && b[0].number == first.number {
				shared, b = b[0].block == first.block, b[1:]
			}
			if !shared && !next(first.number) {
				return
			}
		}
	}
}

func (r *Row) sharesFlat(other *Row) bool {
	return r != nil && other != nil && len(r.flat) == len(other.flat) && (len(r.flat) == 0 || &r.flat[0] == &other.flat[0])
}

// stretch is how many blocks are compared at once. It divides the 64 of a word of patched.
const stretch = 16

func (r *Row) sameStretch(other *Row, first int) bool {
	from, to := first*blockSize, (first+stretch)*blockSize
	if r == nil || other == nil || to > min(len(r.flat), len(other.flat)) {
		return false
	}
	a, bit := r.mark(first)
	b, _ := other.mark(first)
	return (*a|*b)&(bit*(1<<stretch-1)) == 0 && bytes.Equal(r.flat[from:to], other.flat[from:to])
}
