package mend

import (
	"github.com/weft-sm/weft/routing/internal/crew"
	"github.com/weft-sm/weft/routing/internal/wiring"
)

// An editor changes rows that others still read, by copying each one on its first change.
// Copying is most of the cost of a repair, so changes are saved up and made on all cores.
type editor struct {
	rows           [][]byte
	width, workers int
	copied         []bool
	saved          [][]edit
	count          int
}

type edit struct {
	lid  uint16
	port uint8
}

const mostSavedEdits = 1 << 20

func newEditor(rows [][]byte, width, workers int) *editor {
	return &editor{rows: rows, width: width, workers: workers, copied: make([]bool, len(rows)), saved: make([][]edit, len(rows))}
}

// set changes an entry by the next flush.
func (e *editor) set(s int32, lid int, port uint8) {
	e.saved[s] = append(e.saved[s], edit{uint16(lid), port})
	if e.count++; e.count == mostSavedEdits {
		e.flush()
	}
}

// write changes an entry at once. Different switches may be written concurrently.
func (e *editor) write(s, lid int, port uint8) {
	if wiring.Entry(e.rows[s], lid) != port {
		e.own(s)[lid] = port
	}
}

func (e *editor) own(s int) []byte {
	if !e.copied[s] {
		e.rows[s], e.copied[s] = wiring.Widen(e.rows[s], e.width), true
	}
	return e.rows[s]
}

func (e *editor) flush() {
	crew.Run(e.workers, len(e.rows), func(_, s int) {
		for _, change := range e.saved[s] {
			e.write(s, int(change.lid), change.port)
		}
		e.saved[s] = nil
	})
	e.count = 0
}
