package routing

import (
	"github.com/weft-sm/weft/routing/internal/graph"
	"github.com/weft-sm/weft/routing/internal/graph/hops"
	"github.com/weft-sm/weft/routing/internal/graph/rows"
)

// Memory is the rows and hop arrays of one plan, with nothing in them. Getting fresh memory from the kernel takes
// longer than routing a tree in it, and can be done while the caller waits for something else.
type Memory struct {
	rows [][]byte
	hops *hops.Table
}

// NewMemory returns memory for a number of switches and the highest LID.
func NewMemory(switches int, topLID uint16) *Memory {
	m := &Memory{rows.Sized(switches, (int(topLID)/graph.BlockSize+1)*graph.BlockSize), hops.Reserve(switches)}
	rows.Prefault(m.rows, func() bool { return false })
	return m
}

// furnish gives a job the memory, if it fits.
func (m *Memory) furnish(j *job) {
	if m != nil && len(m.rows) > 0 && len(m.rows) == len(j.Switches) && len(m.rows[0]) == len(j.Owner) {
		j.blank, *j.hops, *m = m.rows, *m.hops, Memory{}
	}
}
