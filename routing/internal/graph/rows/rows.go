// Package rows allocates forwarding tables and writes the entries that need no choice.
package rows

import (
	"encoding/binary"

	"github.com/weft-sm/weft/routing/internal/graph"
	"github.com/weft-sm/weft/routing/lft"
)

// minHugeTables is the size from which tables get huge pages. In a virtual machine the first use of one
// can cost more than its small pages would, which small tables do not win back.
const minHugeTables = 32 << 20

// New returns a row for each switch, with any contents. Each row is its own allocation, so that
// a row that stays in use for months keeps no other alive.
func New(g *graph.Graph) [][]byte { return Sized(len(g.Switches), len(g.Owner)) }

// Sized is New without a graph.
func Sized(switches, lids int) [][]byte {
	rows := make([][]byte, switches)
	for s := range rows {
		rows[s] = make([]byte, lids)
	}
	if switches*lids >= minHugeTables {
		wantHugePages(rows)
	}
	return rows
}

// View shows rows, with whatever is written to them later, as tables.
func View(rows [][]byte) []*lft.Row {
	view := make([]*lft.Row, len(rows))
	for s, row := range rows {
		view[s] = lft.New(row)
	}
	return view
}

// Set fills a run of entries with one port.
func Set(entries []byte, port uint8) {
	const wordSize = 8
	if len(entries) < wordSize {
		for i := range entries {
			entries[i] = port
		}
		return
	}
	wide := uint64(port) * 0x0101010101010101
	binary.LittleEndian.PutUint64(entries[len(entries)-wordSize:], wide)
	for ; len(entries) > wordSize; entries = entries[wordSize:] {
		binary.LittleEndian.PutUint64(entries, wide)
	}
}

// Deliver writes the entries of a switch's own port and hosts.
func Deliver(g *graph.Graph, s int32, row []byte) {
	for _, end := range g.EndsOf(s) {
		for offset := range uint16(end.LIDs) {
			row[end.LID+offset] = end.Port
		}
	}
}
