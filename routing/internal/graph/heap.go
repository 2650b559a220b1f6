package graph

import "math"

// A Heap holds indexes by a key that is not negative, the least first, and then by index.
// Such floats sort as their bits do, so an entry is one word.
type Heap []uint64

// Push adds an index.
func (h *Heap) Push(key float32, index int32) {
	entry := uint64(math.Float32bits(key))<<32 | uint64(index)
	all := append(*h, entry)
	at := len(all) - 1
	for ; at > 0 && all[(at-1)/2] > entry; at = (at - 1) / 2 {
		all[at] = all[(at-1)/2]
	}
	all[at], *h = entry, all
}

// Pop removes the first.
func (h *Heap) Pop() (key float32, index int32) {
	all, n := *h, len(*h)-1
	least, last, at := all[0], all[n], 0
	for child := 1; child < n; child = 2*at + 1 {
		if all[child+1] < all[child] {
			child++
		}
		if all[child] >= last {
			break
		}
		all[at], at = all[child], child
	}
	all[at], *h = last, all[:n]
	return math.Float32frombits(uint32(least >> 32)), int32(uint32(least))
}
