// Package rows allocates forwarding tables and writes the entries that need no choice.
package rows

import "github.com/weft-sm/weft/routing/internal/graph"

// minHugeTables is the size from which tables get huge pages. In a virtual machine the first use of one
// can cost more than its small pages would, which small tables do not win back.
const minHugeTables = 32 << 20

// New returns a row for each switch, with any contents. Each row is its own allocation, so that
// a row that stays in use for months keeps no other alive.
func New(g *graph.Graph) [][]byte {
	rows := make([][]byte, len(g.Switches))
	for s := range rows {
		rows[s] = make([]byte, len(g.Owner))
	}
	if len(rows)*len(g.Owner) >= minHugeTables {
		wantHugePages(rows)
	}
	return rows
}

// Set fills a run of entries with one port.
func Set(entries []byte, port uint8) {
	if len(entries) == 0 {
		return
	}
	entries[0] = port
	for done := 1; done < len(entries); done *= 2 {
		copy(entries[done:], entries[:done])
	}
}

// Deliver writes the entries of a switch's own port and hosts.
func Deliver(g *graph.Graph, s int32, row []byte) {
	for _, end := range g.EndsOf(s) {
		Set(row[end.LID:][:end.LIDs], end.Port)
	}
}
