package repair

import (
	"slices"

	"github.com/weft-sm/weft/hw/topology"
	"github.com/weft-sm/weft/routing/internal/graph"
	"github.com/weft-sm/weft/routing/internal/parallel"
)

// propose gives all rows one width and empties the dropped LIDs. Then it fills the untried rows,
// and the gaps in the proposed LIDs, with the engine's entries. Fresh tables get the entries of the unseen LIDs.
func (r *repair) propose(dropped []int) {
	var wanted []int
	r.sketched = r.job.Prefer != nil && !slices.Contains(r.untried, true)
	for lid, is := range r.proposed {
		if is && !r.Wires.IsUnseen(r.Wires.Home[lid]) {
			wanted = append(wanted, lid)
			r.sketched = r.sketched && share(r.Wires, r.Wires.Home[lid]) > 0
		}
	}
	parallel.Run(r.workers, len(r.rows), func(_, s int) {
		sw := r.Wires.Switches[s]
		if !sw.Present {
			return
		}
		if r.untried[s] {
			r.rows[s] = r.job.FreshRow(sw.Node)
		}
		row := r.rows[s].Edit(len(r.Wires.Home) / graph.BlockSize)
		for _, lid := range dropped {
			row.Set(lid, graph.NoPort)
		}
		for _, lid := range wanted {
			if row.Port(lid) == graph.NoPort {
				row.Set(lid, r.preferred(sw.Node, lid))
			}
		}
		for i := 0; r.job.Start != nil && i < len(r.Wires.Unseen); i++ {
			lid := int(r.Wires.Unseen[i])
			row.Set(lid, r.installed[s].Port(lid))
		}
		r.rows[s] = row.Row()
	})
}

func (r *repair) preferred(node int32, lid int) uint8 {
	if !r.sketched {
		return r.job.FreshRow(node).Port(lid)
	}
	home := r.Wires.Home[lid]
	leaf, port := r.Wires.Split(home)
	offset := lid % (1 << r.Wires.Channels[home].LMC)
	if out := r.job.Prefer(node, topology.End{Node: r.Wires.Switches[leaf].Node, Port: port}, offset); out != 0 {
		return out
	}
	return graph.NoPort
}
