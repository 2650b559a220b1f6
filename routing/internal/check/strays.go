package check

import (
	"github.com/weft-sm/weft/routing/internal/crew"
	"github.com/weft-sm/weft/routing/internal/graph"
	"github.com/weft-sm/weft/routing/internal/trace"
)

// strays marks the LIDs for which some switch does not choose a shortest legal path.
func strays(in Input) []bool {
	g := in.Graph
	stray, choices := make([]bool, len(g.Owner)), in.Hops.NewChoices()
	crew.Run(1, len(g.Switches), func(_, task int) {
		s := int32(task)
		choices.Load(s)
		for lid, owner := range g.Owner {
			if owner == graph.None {
				continue
			}
			end, port := g.Ends[owner], trace.Entry(in.Rows[s], lid)
			if l := g.LinkAt(s, port); end.Switch == s {
				stray[lid] = stray[lid] || port != end.Port
			} else if l == graph.None || !choices.Has(int(l-g.Switches[s].FirstLink), end.Switch) {
				stray[lid] = true
			}
		}
	})
	return stray
}
