package routing

import (
	"errors"
	"slices"

	"github.com/weft-sm/weft/routing/internal/engine/balance"
	"github.com/weft-sm/weft/routing/internal/engine/ftree"
	"github.com/weft-sm/weft/routing/internal/engine/updown"
	"github.com/weft-sm/weft/routing/internal/engine/wide"
	"github.com/weft-sm/weft/routing/internal/graph"
	"github.com/weft-sm/weft/routing/internal/graph/hops"
)

// How much balancing an uneven tree gets. The limits count work, not time, so that the routes are repeatable.
const (
	// maxRelievedEntries is the most table entries for hosts at which the busiest links are relieved.
	maxRelievedEntries = 32 << 20
	// maxRegrownSteps is the most host LIDs times links at which every tree of routes is chosen again.
	maxRegrownSteps = 8 << 20
	regrowPasses    = 2
	reliefPasses    = 4
)

func routeFatTree(j *job) (*result, error) {
	compute := j.computeNodes()
	level, err := j.treeLevels(compute)
	if err != nil {
		return nil, err
	}
	return j.routeTree(level, compute), nil
}

// computeNodes marks the ends that are compute nodes.
func (j *job) computeNodes() []bool {
	j.use(computeOption, ioOption)
	compute := make([]bool, len(j.Ends))
	listed := j.findEnds("compute node GUID", j.options.ComputeGUIDs)
	for _, i := range listed {
		compute[i] = j.Ends[i].IsHost()
	}
	if len(listed) == 0 {
		for i, end := range j.Ends {
			compute[i] = end.IsHost()
		}
	}
	for _, i := range j.findEnds("I/O node GUID", j.options.IOGUIDs) {
		compute[i] = false
	}
	return compute
}

// treeLevels returns each switch's level, from the given roots or else from the cabling.
func (j *job) treeLevels(compute []bool) ([]int32, error) {
	hosts := make([]int32, len(j.Switches))
	for i, end := range j.Ends {
		if compute[i] {
			hosts[end.Switch]++
		}
	}
	roots := j.givenRoots()
	if len(roots) == 0 {
		if !slices.Contains(compute, true) && j.Origin != graph.None {
			hosts[j.Ends[j.Origin].Switch] = 1 // the routes of a tree leave most room for the hosts to come
		}
		return updown.TreeLevels(j.Graph, hosts)
	}
	// The leaves are as deep as most compute nodes. What lies deeper has lost its way up, and is folded back.
	level, hostsAt := j.Depths(roots...), make([]int32, len(j.Switches))
	for s, depth := range level {
		if depth != graph.None {
			hostsAt[depth] += hosts[s]
		}
	}
	leaves := int32(slices.Index(hostsAt, slices.Max(hostsAt)))
	if leaves == 0 && len(j.Links) > 0 {
		return nil, errors.New("most compute nodes are on the root switches")
	}
	for s, depth := range level {
		level[s] = 0
		if depth != graph.None {
			level[s] = max(leaves-depth, depth-leaves)
		}
	}
	return level, updown.CheckGraded(j.Graph, level)
}

func (j *job) routeTree(level []int32, compute []bool) *result {
	j.use(connectRootsOption)
	j.checkReverseHops(level)
	var routed *result
	var settings *balance.Settings
	j.whileAllocating(func() { routed, settings = j.planTree(level, compute) })
	if settings != nil {
		j.note("ftree: balancing host-to-host load over the whole fabric, because the tree is uneven")
		routed.rows, routed.newFiller = j.balanceTree(*settings, routed.newFiller, level, routed.hops), nil
	}
	return routed
}

// planTree returns the closed form, and the settings for balancing it if that is worth the time.
func (j *job) planTree(level []int32, compute []bool) (*result, *balance.Settings) {
	layout := ftree.NewLayout(j.Graph, level)
	numbers := layout.Number(func(end int32) bool { return compute[end] })
	costs, lids := j.linkCosts(), 0
	for _, end := range j.Ends {
		if end.IsHost() {
			lids += int(end.LIDs)
		}
	}
	ragged := layout.Missing*8 > layout.Slots
	fits := layout.Fits(numbers) && j.evenSpeeds(level, costs)
	balanced := !fits && len(j.Links) > 0 && (ragged || lids*len(j.Switches) <= maxRelievedEntries)
	// The closed form knows nothing of load, so all that it can do for a slow link is to stay off it.
	if !balanced {
		j.tolerance = 1
	}
	paths := j.search(hops.Rule{Rank: updown.FromLeaf(j.Graph, level)})
	routes := ftree.NewRoutes(layout, numbers, paths)
	routed := &result{
		name: "ftree", hops: paths, prefer: layout.Prefer, hostOrder: numbers.Compute,
		newFiller: func() filler { return routes.NewFiller() },
	}
	if !balanced {
		return routed, nil
	}
	routed.prefer = nil // a host's position no longer says where there is room
	settings := &balance.Settings{
		Graph: j.Graph, Destinations: j.destinations(), Cost: costs, Grower: balance.Shortest(j.Graph, paths),
		Price: func(load float32) float32 { return load }, Apart: 8, Workers: j.workers,
	}
	if ragged || lids*len(j.Links) <= maxRegrownSteps {
		settings.Passes = regrowPasses
	}
	return routed, settings
}

// checkReverseHops warns if I/O nodes are further from the leaves than the operator allows. They are routed anyway.
func (j *job) checkReverseHops(level []int32) {
	j.use(reverseHopsOption)
	var needed int32
	for _, i := range j.findEnds("I/O node GUID", j.options.IOGUIDs) {
		needed = max(needed, level[j.Ends[i].Switch])
	}
	if limit := j.options.MaxReverseHops; limit > 0 && int(needed) > limit {
		j.warn("ftree: routes between I/O nodes take up to %d reverse hops, although max_reverse_hops is %d; they close no credit loop",
			needed, limit)
	}
}

// evenSpeeds reports whether the cables between any two levels all run at one speed.
func (j *job) evenSpeeds(level, costs []int32) bool {
	if !j.MixedRates {
		return true
	}
	seen := make([]int32, len(level)+1)
	for l, link := range j.Links {
		height := min(level[link.From], level[link.To])
		if seen[height] != 0 && seen[height] != costs[l] {
			return false
		}
		seen[height] = costs[l]
	}
	return true
}

// regrow chooses every tree of routes again, if the settings have passes for that.
func (j *job) regrow(settings balance.Settings, closedForm func() filler, paths *hops.Table) *balance.Balancer {
	if settings.Passes > 0 && j.work() > 2*maxRegrownSteps && paths.Longest() <= wide.MaxDistance {
		// The steep part leaves little for relief to do, which takes one core.
		routes := wide.Balance(wide.Settings{
			Paths: wide.Shortest(j.Graph, paths), Destinations: j.interleaved(), Cost: settings.Cost,
			Price: wide.Price{Linear: 1, Steep: 0.0003}, Apart: settings.Apart, Workers: settings.Workers,
		})
		for range settings.Passes - 1 {
			routes.Pass()
		}
		return balance.Resume(settings, routes.Finish(0, j.blankRows()), routes.Load())
	}
	b := balance.New(settings, j.fillAll(closedForm))
	if settings.Passes > 0 {
		b.Run()
	}
	return b
}

// balanceTree improves on the closed form. A price in proportion to the load minimises the flows that
// meet, which is what bandwidth depends on. Relief then trades a little of that for the busiest links.
func (j *job) balanceTree(settings balance.Settings, closedForm func() filler, level []int32, paths *hops.Table) [][]byte {
	b := j.regrow(settings, closedForm, paths)
	// Some switch's uplinks must carry its traffic in proportion to their speed, and nothing is won by splitting one destination.
	var unavoidable int64
	for s, sw := range j.Switches {
		var up, down, capacity float64
		for l := sw.FirstLink; l < sw.EndLink; l++ {
			if link := j.Links[l]; level[link.To] > level[s] {
				speed := 1 / float64(settings.Cost[l])
				up, down, capacity = up+float64(b.Load[l])*speed, down+float64(b.Load[link.Back])*speed, capacity+speed
			}
		}
		if capacity > 0 {
			unavoidable = max(unavoidable, int64(max(up, down)/capacity))
		}
	}
	oneDestination := int64(len(j.Ends)-len(j.Switches)) * int64(slices.Min(settings.Cost))
	b.Relieve(paths, max(unavoidable+unavoidable/10, oneDestination), reliefPasses)
	return b.Rows
}
