package routing

import (
	"math/rand/v2"
	"slices"

	"github.com/weft-sm/weft/routing/internal/engine/balance"
	"github.com/weft-sm/weft/routing/internal/engine/wide"
)

// The limits on balancing count work, not time, so that the routes are repeatable.
const (
	// widePassBudget is the most LIDs times links that get a further pass where one would do.
	widePassBudget = 40_000_000
	// onePassBudget is the most that get a second pass at all.
	onePassBudget = 1_000_000_000
	// polishBudget is the most visits to a LID, times links, that polishing gets.
	polishBudget = 2_000_000
)

// work is the ends times the links, which the time of a pass follows.
func (j *job) work() int { return len(j.Ends) * len(j.Links) }

// passes is how often the balancer goes over all destinations. Each gains less than the one before.
func (j *job) passes() int {
	switch work := j.work(); {
	case work > onePassBudget:
		return 1
	case work > widePassBudget/2:
		return 2
	}
	return 3
}

// spreadWide makes a first pass over some interleaved ends, at the prices of spread.
func (j *job) spreadWide(ends []int32, paths *wide.Paths, steering wide.Steering) *wide.Routes {
	return wide.Balance(wide.Settings{
		Paths: paths, Destinations: ends, Cost: j.linkCosts(), Price: wide.Price{Square: 1}, Steering: steering, Apart: 1, Workers: j.workers,
	})
}

// finish polishes the routes, and returns their rows.
func (j *job) finish(routes *wide.Routes) [][]byte {
	return routes.Finish(polishBudget/(len(j.Links)+1), j.blankRows())
}

// hasSpines reports whether many switches have few hosts or none.
func (j *job) hasSpines() bool { return 4*len(j.busySwitches()) < 3*len(j.Switches) }

// spread balances the routes to some ends, one at a time.
func (j *job) spread(ends []int32, grower balance.Grower, passes int) [][]byte {
	b := balance.New(balance.Settings{
		Graph: j.Graph, Destinations: ends, Cost: j.linkCosts(), Grower: grower, Passes: passes,
		Price: func(load float32) float32 { return 1 + load*load }, Apart: 1,
	}, nil)
	b.Run()
	return b.Rows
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
