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
	r.sketched = (r.job.Prefer != nil || r.job.Copy) && !slices.Contains(r.untried, true)
	for lid, is := range r.proposed {
		if is && !r.Wires.IsUnseen(r.Wires.Home[lid]) {
			wanted = append(wanted, lid)
			r.sketched = r.sketched && share(r.Wires, r.Wires.Home[lid]) > 0
		}
	}
	if r.sketched && r.job.Copy && wanted != nil {
		r.models = r.findModels(wanted)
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
				row.Set(lid, r.preferred(int32(s), lid))
			}
		}
		for i := 0; r.job.Start != nil && i < len(r.Wires.Unseen); i++ {
			lid := int(r.Wires.Unseen[i])
			row.Set(lid, r.installed[s].Port(lid))
		}
		r.rows[s] = row.Row()
	})
}

// findModels picks, for each of some hosts' LIDs, one of the same switch that has its routes. Those are on the same
// SLs and take no new turn. The hosts of a switch take turns, and where it has none, its own LID serves.
func (r *repair) findModels(wanted []int) map[int]int {
	hosts, own := make([][]int, len(r.rows)), make([]int, len(r.rows))
	for lid, home := range r.Wires.Home {
		if home < 0 || r.proposed[lid] || r.Wires.IsUnseen(home) {
			continue
		}
		if s, port := r.Wires.Split(home); port == 0 {
			own[s] = lid
		} else {
			hosts[s] = append(hosts[s], lid)
		}
	}
	models := make(map[int]int, len(wanted))
	for _, lid := range wanted {
		s, _ := r.Wires.Split(r.Wires.Home[lid])
		if models[lid] = own[s]; hosts[s] != nil {
			models[lid] = hosts[s][lid%len(hosts[s])]
		}
	}
	return models
}

func (r *repair) preferred(s int32, lid int) uint8 {
	node := r.Wires.Switches[s].Node
	switch {
	case !r.sketched:
		return r.job.FreshRow(node).Port(lid)
	case r.models != nil:
		return r.rows[s].Port(r.models[lid])
	}
	home := r.Wires.Home[lid]
	leaf, port := r.Wires.Split(home)
	offset := lid % (1 << r.Wires.Channels[home].LMC)
	if out := r.job.Prefer(node, topology.End{Node: r.Wires.Switches[leaf].Node, Port: port}, offset); out != 0 {
		return out
	}
	return graph.NoPort
}
