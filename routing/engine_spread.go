package routing

import (
	"math/rand/v2"
	"slices"

	"github.com/weft-sm/weft/routing/internal/engine/balance"
	"github.com/weft-sm/weft/routing/internal/engine/wide"
	"github.com/weft-sm/weft/routing/internal/graph"
	"github.com/weft-sm/weft/routing/internal/graph/hops"
)

// The limits on balancing count work, not time, so that the routes are repeatable.
const (
	// widePassBudget is the most LIDs times links that get a further pass where one would do.
	widePassBudget = 40_000_000
	// onePassBudget is the most that get a second pass at all.
	onePassBudget = 1_000_000_000
)

// minWideHosts is the number from which a fabric with spines can afford to route many destinations at the same prices.
const minWideHosts = 2000

// isWide reports whether package wide suits the fabric. It cannot keep the LIDs of one port apart.
func (j *job) isWide() bool {
	return (len(j.Ends)-len(j.Switches) >= minWideHosts || !j.hasSpines()) && !slices.ContainsFunc(j.Ends, func(e graph.End) bool { return e.LIDs > 1 })
}

// isWideOn is isWide for routes that must take shortest paths.
func (j *job) isWideOn(paths *hops.Table) bool {
	return j.isWide() && paths.Longest() <= wide.MaxDistance
}

// passes is how often the balancer goes over all destinations. Each gains less than the one before.
func (j *job) passes() int {
	switch work := len(j.Ends) * len(j.Links); {
	case work > onePassBudget:
		return 1
	case work > widePassBudget/2:
		return 2
	}
	return 3
}

// spreadWide balances the routes to some interleaved ends, at the prices of spread.
func (j *job) spreadWide(ends []int32, paths *wide.Paths, steering wide.Steering, passes, workers int) *wide.Routes {
	return wide.Balance(wide.Settings{
		Paths: paths, Destinations: ends, Cost: j.linkCosts(), Price: wide.Price{Square: 1}, Steering: steering, Passes: passes, Workers: workers,
	})
}

// hasSpines reports whether many switches have few hosts or none.
func (j *job) hasSpines() bool { return 4*len(j.busySwitches()) < 3*len(j.Switches) }

// batch is how many of some interleaved ends may be routed side by side. They see the same prices, so
// where spines offer many equal paths they would all crowd onto the cheapest.
func (j *job) batch(ends []int32) int {
	if j.hasSpines() {
		return 1
	}
	return min(len(ends)/128, 32)
}

// spread balances the routes to some ends, batch of them at a time.
func (j *job) spread(ends []int32, grower func() balance.Grower, passes, batch, workers int) *balance.Balancer {
	b := balance.New(balance.Settings{
		Graph: j.Graph, Destinations: ends, Cost: j.linkCosts(), NewGrower: grower, Passes: passes, Workers: workers,
		Price: func(load float32) float32 { return 1 + load*load }, Apart: 1,
		Batch: batch,
	}, nil)
	b.Run()
	return b
}

// interleaved returns all ends: those that the operator listed, then a host of each switch, shuffled,
// then the next of each. The load then grows evenly, so that early choices are as good as late ones.
func (j *job) interleaved() []int32 {
	ends := j.destinations()
	turn := rand.New(rand.NewPCG(0, 0)).Perm(len(j.Switches))
	rest := ends[len(j.findEnds("routing order GUID", j.options.RoutingOrder)):]
	keys := make([]uint64, len(rest))
	for i, end := range rest {
		s := j.Ends[end].Switch
		keys[i] = uint64(int(end-j.Switches[s].FirstEnd)*len(turn)+turn[s])<<32 | uint64(end)
	}
	slices.Sort(keys)
	for i, key := range keys {
		rest[i] = int32(uint32(key))
	}
	return ends
}

// sample returns the first hosts with LIDs: as many as a budget of links to search allows,
// and at least as many as there are switches.
func (j *job) sample(ends []int32, budget int) []int32 {
	hosts := slices.DeleteFunc(slices.Clone(ends), func(i int32) bool { return !j.Ends[i].IsHost() || j.Ends[i].LIDs == 0 })
	return hosts[:min(len(hosts), max(len(j.Switches), budget/(len(j.Links)+1)))]
}
