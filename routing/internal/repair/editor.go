package repair

import (
	"github.com/weft-sm/weft/routing/internal/parallel"
	"github.com/weft-sm/weft/routing/lft"
)

// An editor saves up changes, which come a LID at a time, and makes them a row at a time on all cores.
type editor struct {
	rows    []*lft.Row
	workers int
	saved   [][]edit
	count   int
}

type edit struct {
	lid  uint16
	port uint8
}

const mostSavedEdits = 1 << 22

func newEditor(rows []*lft.Row, workers int) *editor {
	return &editor{rows: rows, workers: workers, saved: make([][]edit, len(rows))}
}

// set changes an entry by the next flush.
func (e *editor) set(s int32, lid int, port uint8) {
	e.saved[s] = append(e.saved[s], edit{uint16(lid), port})
	e.count++
	if e.count == mostSavedEdits {
		e.flush()
	}
}

func (e *editor) flush() {
	parallel.Run(e.workers, len(e.rows), func(_, s int) {
		if e.saved[s] == nil {
			return
		}
		row := e.rows[s].Edit(e.rows[s].Blocks())
		for _, change := range e.saved[s] {
			row.Set(int(change.lid), change.port)
		}
		e.rows[s], e.saved[s] = row.Row(), nil
	})
	e.count = 0
}
