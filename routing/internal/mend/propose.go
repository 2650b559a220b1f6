package mend

import (
	"slices"

	"github.com/weft-sm/weft/hw/topology"
	"github.com/weft-sm/weft/routing/internal/crew"
	"github.com/weft-sm/weft/routing/internal/graph"
	"github.com/weft-sm/weft/routing/internal/wiring"
)

// propose gives all rows one width and empties the dropped LIDs. Then it fills the untried rows,
// and the gaps in the proposed LIDs, with the engine's entries.
func (r *repair) propose(dropped []int) {
	var wanted []int
	r.sketched = r.job.Prefer != nil && !slices.Contains(r.untried, true)
	for lid, is := range r.proposed {
		if is {
			wanted = append(wanted, lid)
			r.sketched = r.sketched && share(r.wires, r.wires.Home[lid]) > 0
		}
	}
	width := len(r.wires.Home)
	crew.Run(r.Workers, len(r.rows), func(_, s int) {
		sw := r.wires.Switches[s]
		if !sw.Present {
			return
		}
		if r.untried[s] {
			r.rows[s] = r.job.FreshRow(sw.Node)
		}
		if r.rows[s] = r.rows[s][:min(len(r.rows[s]), width)]; len(r.rows[s]) < width {
			r.edits.own(s)
		}
		for _, lid := range dropped {
			r.edits.write(s, lid, graph.NoPort)
		}
		for _, lid := range wanted {
			if r.rows[s][lid] == graph.NoPort {
				r.edits.write(s, lid, r.preferred(sw.Node, lid))
			}
		}
	})
}

func (r *repair) preferred(node int32, lid int) uint8 {
	if !r.sketched {
		return wiring.Entry(r.job.FreshRow(node), lid)
	}
	home := r.wires.Home[lid]
	leaf, port := r.wires.Split(home)
	offset := lid % (1 << r.wires.Channels[home].LMC)
	if out := r.job.Prefer(node, topology.End{Node: r.wires.Switches[leaf].Node, Port: port}, offset); out != 0 {
		return out
	}
	return graph.NoPort
}
