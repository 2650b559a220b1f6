package wiring

import (
	"github.com/weft-sm/weft/routing/internal/graph"
	"github.com/weft-sm/weft/routing/lft"
)

// A Window reads one LID's entries across many rows. Large rows start on page boundaries, so those
// entries would all compete for the same few cache sets; the Window keeps their blocks side by side.
type Window struct {
	rows   []*lft.Row
	blocks [][graph.BlockSize]byte
	// held is the number of the block kept for each switch, plus 1.
	held []int32
}

// NewWindow reads rows, which are indexed by switch.
func NewWindow(rows []*lft.Row) Window {
	return Window{rows, make([][graph.BlockSize]byte, len(rows)), make([]int32, len(rows))}
}

// Entry returns the port that switch s has for lid.
func (w *Window) Entry(s int32, lid int) uint8 {
	if number := int32(lid/graph.BlockSize) + 1; w.held[s] != number {
		w.held[s], w.blocks[s] = number, w.rows[s].Block(lid/graph.BlockSize)
	}
	return w.blocks[s][uint(lid)%graph.BlockSize]
}
