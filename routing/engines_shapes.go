package routing

import (
	"github.com/weft-sm/weft/routing/internal/hops"
	"github.com/weft-sm/weft/routing/internal/order"
)

// LaneOptions holds the options of the engines for fabrics that are not trees.
type LaneOptions struct{}

func shapeEngines() map[string]engine { return nil }

// routeByShape is auto's first step. notTree says why the fabric is no fat tree, and is nil if it looks
// like one. A nil result leaves the fabric to the fat-tree engine.
func routeByShape(j *job, notTree error) (*result, error) {
	if notTree == nil {
		return nil, nil
	}
	j.note("auto: using updn, because this is no fat tree: %v", notTree)
	rank := order.ByLevel(order.Below(j.Depths(j.centre())), nil)
	routed := j.countLIDs(j.search(hops.Rule{Rank: rank}))
	routed.name = "updn"
	return routed, nil
}
