package routing

import (
	"github.com/weft-sm/weft/routing/internal/graph"
	"github.com/weft-sm/weft/routing/internal/hops"
	"github.com/weft-sm/weft/routing/internal/tally"
)

func routeMinHop(j *job) (*result, error) {
	routed := j.countLIDs(j.search(hops.Rule{}))
	routed.mayLoop = true
	return routed, nil
}

// countLIDs lets each switch spread the LIDs evenly over the ports that begin one of the paths.
func (j *job) countLIDs(paths *hops.Table) *result {
	settings := tally.Settings{
		Graph: j.Graph, Hops: paths, Order: j.destinations(), Cost: j.linkCosts(), PortOrder: j.portOrder(),
		Scatter: j.options.ScatterPorts, CountSwitches: j.options.BalanceSwitchLIDs,
	}
	var absent []uint64
	for _, port := range j.options.IgnoredPorts {
		if s := j.Find(port.GUID); s == graph.None {
			absent = append(absent, port.GUID)
		} else if l := j.LinkAt(s, port.Port); l != graph.None {
			settings.Cost[l] = 0
		}
	}
	j.warnAbsent("ignored GUID", absent)
	if j.options.PortShifting {
		// Levels that shifted alike would fall into step again.
		settings.Shift = j.heights()
	}
	t := tally.New(settings)
	return &result{hops: paths, newFiller: func() filler { return t.NewFiller() }}
}

// portOrder returns the operator's order of ports by switch index.
func (j *job) portOrder() map[int32][]uint8 {
	order := make(map[int32][]uint8, len(j.options.PortOrder))
	var absent []uint64
	for guid, ports := range j.options.PortOrder {
		if s := j.Find(guid); s == graph.None {
			absent = append(absent, guid)
		} else {
			order[s] = ports
		}
	}
	j.warnAbsent("port order GUID", absent)
	return order
}
