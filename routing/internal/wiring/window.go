package wiring

import "github.com/weft-sm/weft/routing/internal/graph"

// A Window reads one LID's entries across many rows. Large rows start on page boundaries, so those
// entries would all compete for the same few cache sets; the Window keeps their blocks side by side.
type Window struct {
	rows   [][]byte
	blocks [][graph.BlockSize]byte
	// held is the number of the block kept for each switch, plus 1.
	held []int32
}

// NewWindow reads rows, which are indexed by switch.
func NewWindow(rows [][]byte) Window {
	return Window{rows, make([][graph.BlockSize]byte, len(rows)), make([]int32, len(rows))}
}

// Entry returns the port that switch s has for lid.
func (w *Window) Entry(s int32, lid int) uint8 {
	if number := int32(lid/graph.BlockSize) + 1; w.held[s] != number {
		w.held[s], w.blocks[s] = number, *Block(w.rows[s], lid/graph.BlockSize)
	}
	return w.blocks[s][uint(lid)%graph.BlockSize]
}

var noPorts = (*[graph.BlockSize]byte)(Widen(nil, graph.BlockSize))

// Block returns a block of a row, which may lie past its end.
func Block(row []byte, number int) *[graph.BlockSize]byte {
	if number*graph.BlockSize >= len(row) {
		return noPorts
	}
	return (*[graph.BlockSize]byte)(row[number*graph.BlockSize:])
}
