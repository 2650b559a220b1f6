package routing

import (
	"slices"

	"github.com/weft-sm/weft/routing/internal/engine/counting"
	"github.com/weft-sm/weft/routing/internal/graph"
	"github.com/weft-sm/weft/routing/internal/graph/hops"
)

// countingTolerance keeps the engines that count LIDs off very slow links. A switch sees the speed of its own
// links alone, so they would send as much down a slow one as down any other.
const countingTolerance = 3

func routeMinHop(j *job) (*result, error) {
	j.tolerance = countingTolerance
	routed := j.countLIDs(j.search(hops.Rule{}))
	routed.mayLoop = true
	return routed, nil
}

// countLIDs lets each switch spread the LIDs evenly over the ports that begin one of the paths.
func (j *job) countLIDs(paths *hops.Table) *result {
	return j.countLIDsOver(paths, func(s int32, choices *hops.Choices) { choices.Load(s) })
}

// countLIDsOver is countLIDs with the ports that choose allows.
func (j *job) countLIDsOver(paths *hops.Table, choose func(s int32, choices *hops.Choices)) *result {
	j.use(ignoredOption, shiftingOption, scatterOption, switchLIDsOption)
	settings := counting.Settings{
		Graph: j.Graph, Hops: paths, Choose: choose, Destinations: j.destinations(), Cost: j.linkCosts(), PortOrder: j.portOrder(),
		Scatter: j.options.ScatterPorts, CountSwitches: j.options.BalanceSwitchLIDs,
	}
	if j.options.KeepOrderUnscattered {
		settings.Unscattered = len(j.findEnds("routing order GUID", j.options.RoutingOrder))
	}
	j.eachLink("ignored GUID", slices.Values(j.options.IgnoredPorts), func(_ SwitchPort, link int32) { settings.Cost[link] = 0 })
	if j.options.PortShifting {
		// Levels that shifted alike would fall into step again.
		settings.Shift = j.heights()
	}
	t := counting.New(settings)
	return &result{hops: paths, newFiller: func() filler { return t.NewFiller() }}
}

// portOrder returns the operator's order of ports by switch index.
func (j *job) portOrder() map[int32][]uint8 {
	j.use(portOrderOption)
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
