package repair

import (
	"cmp"
	"slices"

	"github.com/weft-sm/weft/hw/topology"
	"github.com/weft-sm/weft/routing/internal/graph"
	"github.com/weft-sm/weft/routing/internal/verify/dependency"
	"github.com/weft-sm/weft/routing/lft"
)

// Frozen describes a switch that cannot be written.
type Frozen struct {
	Node int32
	// Unconfirmed, if not nil, is a row whose blocks the switch may have in place of the installed ones.
	Unconfirmed *lft.Row
}

// noteFrozen prepares a repair that works round frozen switches.
func (r *repair) noteFrozen(closes bool) {
	r.frozen, r.other = make([]bool, len(r.rows)), make([]*lft.Row, len(r.rows))
	for _, frozen := range r.job.Frozen {
		s := r.Wires.Index[frozen.Node]
		r.frozen[s], r.other[s] = true, frozen.Unconfirmed
	}
	if closes {
		r.Wires.Close(r.job.Fabric, func(s int32) bool { return r.frozen[s] })
		r.provisional = true
	}
}

// hasClosedCable reports whether a frozen switch can send over a cable that routes are to keep off.
func (job *Job) hasClosedCable(frozen Frozen) bool {
	if int(frozen.Node) >= len(job.Fabric.Nodes) {
		return true
	}
	alike := func(a, b topology.Port) bool { return a.Linked() == b.Linked() }
	return !slices.EqualFunc(job.Cabled.Nodes[frozen.Node].Ports, job.Fabric.Nodes[frozen.Node].Ports, alike)
}

// freeze gives the frozen switches their own rows back after the proposals and the survey, and marks as due the LIDs that
// this changes. It adds the turns between frozen switches, on which no other entry has a say.
func (r *repair) freeze(due []bool) error {
	top := 0
	for _, frozen := range r.job.Frozen {
		s := r.Wires.Index[frozen.Node]
		surveyed := r.rows[s]
		r.rows[s], r.untried[s] = r.installed[s], false
		for _, row := range []*lft.Row{r.installed[s], cmp.Or(frozen.Unconfirmed, r.installed[s])} {
			top, r.provisional = max(top, row.Blocks()*graph.BlockSize), r.provisional || row.Blocks() != surveyed.Blocks()
			for block := range row.Differences(surveyed) {
				r.provisional = true
				for lid := block * graph.BlockSize; lid < min((block+1)*graph.BlockSize, len(due)); lid++ {
					due[lid] = due[lid] || row.Port(lid) != surveyed.Port(lid)
				}
			}
		}
	}
	lid := 0
	walker := r.newWalker(func(s int32) [2]uint8 {
		if !r.frozen[s] {
			return [2]uint8{graph.NoPort, graph.NoPort}
		}
		return r.frozenEntries(s, lid)
	})
	for ; lid < top; lid++ {
		walker.Open(r.Wires.HomeOf(lid))
		if slices.ContainsFunc(r.job.Frozen, func(frozen Frozen) bool { return !r.conclude(walker.From(r.Wires.Index[frozen.Node])) }) {
			return ErrCreditLoop
		}
	}
	return nil
}

func (r *repair) newWalker(entries func(s int32) [2]uint8) *dependency.Walker {
	return &dependency.Walker{Traffic: r.Traffic, Entries: entries, Accept: func(u dependency.Turn) bool { return r.turns.Add(u) }}
}

func (r *repair) frozenEntries(s int32, lid int) [2]uint8 {
	return [2]uint8{r.installed[s].Port(lid), cmp.Or(r.other[s], r.installed[s]).Port(lid)}
}
