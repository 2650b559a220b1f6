package turns

import "math"

// A heap holds indexes by a key that is not negative, the least first, and then by index.
// Such floats sort as their bits do, so an entry is one word.
type heap []uint64

func (h *heap) push(key float32, index int32) {
	entry := uint64(math.Float32bits(key))<<32 | uint64(index)
	all := append(*h, entry)
	at := len(all) - 1
	for ; at > 0 && all[(at-1)/2] > entry; at = (at - 1) / 2 {
		all[at] = all[(at-1)/2]
	}
	all[at], *h = entry, all
}

func (h *heap) pop() (key float32, index int32) {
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
