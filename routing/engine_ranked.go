package routing

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/weft-sm/weft/routing/internal/engine/balance"
	"github.com/weft-sm/weft/routing/internal/engine/turns"
	"github.com/weft-sm/weft/routing/internal/graph/hops"
	"github.com/weft-sm/weft/routing/internal/graph/rows"
	"github.com/weft-sm/weft/routing/internal/graph/trace"
	"github.com/weft-sm/weft/routing/internal/parallel"
)

// A rankedRouting routes any fabric without a credit loop. It sees which turns the best shortest paths take,
// ranks the links to allow most of them, and balances the routes within that ranking.
type rankedRouting struct {
	*job
	// freeStart is set if the first link of each route has a VL of its own.
	freeStart bool
	// favoured, if not nil, picks the turns that the fabric's structure calls for, and tree, if not nil, suits them.
	favoured func(in, out int32) bool
	tree     turns.Tree
	// steer, if not nil, adjusts the prices of the links for one destination.
	steer func(to int32, price []float32)
}

// An attempt is one ranking, tried on a sample of the destinations.
type attempt struct {
	tree       turns.Tree
	rule       *turns.Rule
	congestion float64
}

// Finding the best ranking is hard, so a fabric gets as many attempts, and rounds in each, as these allow.
const (
	mostAttempts   = len(recipes)
	weighingBudget = 20_000_000 // links searched
	attemptBudget  = 8_000_000  // links searched
	mostRounds     = 60
	leastRounds    = 5
)

func (r rankedRouting) route() *result {
	all := r.interleaved()
	weights, sample := r.weigh(r.sample(all, weighingBudget)), r.sample(all, attemptBudget/mostAttempts)
	attempts := make([]attempt, min(max(attemptBudget/(len(sample)*len(r.Links)+1), 1), mostAttempts))
	parallel.Run(r.options.Workers, len(attempts), func(_, i int) {
		a := &attempts[i]
		*a = r.attempt(weights, i)
		if len(attempts) > 1 {
			a.congestion = congestion(r.spread(sample, r.grower(a), 2, r.batch(sample), 1).Load)
		}
	})
	best := slices.MinFunc(attempts, func(a, b attempt) int { return cmp.Compare(a.congestion, b.congestion) })
	return &result{rows: r.spread(all, r.grower(&best), r.passes(), r.batch(all), r.options.Workers).Rows, tree: best.tree.Ports(r.Graph)}
}

func (r rankedRouting) grower(a *attempt) func() balance.Grower {
	return func() balance.Grower {
		s := &steered{Grower: a.rule.NewSearch(), steer: r.steer, lengths: r.hops.Rule().Weight}
		if s.steer == nil && s.lengths == nil {
			return s.Grower
		}
		return s
	}
}

// steered adds to the prices that the load sets. lengths holds the operator's hop weights.
type steered struct {
	balance.Grower
	steer   func(to int32, price []float32)
	lengths []uint8
	price   []float32
}

func (s *steered) Grow(to int32, price []float32, via []int32) []int32 {
	s.price = append(s.price[:0], price...)
	for link, length := range s.lengths {
		s.price[link] *= float32(length)
	}
	if s.steer != nil {
		s.steer(to, s.price)
	}
	return s.Grower.Grow(to, s.price, via)
}

// weigh finds the traffic on each turn, were there no credit loops to fear.
func (r rankedRouting) weigh(sample []int32) *turns.Weights {
	free := r.spread(sample, balance.Shortest(r.Graph, r.search(hops.Rule{})), 2, r.batch(sample), r.options.Workers)
	weights, tree, traffic := turns.NewWeights(r.Graph), trace.New(r.Graph, rows.View(free.Rows)), make([]float32, len(r.Switches))
	for s, hosts := range trace.Sources(r.Graph) {
		traffic[s] = float32(hosts)
	}
	for _, end := range sample {
		tree.Follow(int(r.Ends[end].LID))
		weights.AddTree(tree, traffic, r.freeStart)
	}
	return weights
}

// recipes are tried in turn. They differ in how much the traffic counts beside the structure, if there is one,
// and in how the ranking is improved. Each has another tree, and other luck.
var recipes = [...]struct {
	traffic float32
	turns.Effort
}{
	{0.03, turns.Effort{UpDown: true}},
	{0.3, turns.Effort{}},
	{1, turns.Effort{UpDown: true, Heat: 1}},
	{0.3, turns.Effort{Heat: 0.5}},
	{0, turns.Effort{UpDown: true}},
	{0, turns.Effort{UpDown: true, Heat: 2}},
}

func (r rankedRouting) attempt(weights *turns.Weights, i int) attempt {
	recipe, tree := recipes[i], turns.Span(r.Graph, r.leafRoot(i))
	if r.favoured != nil && recipe.traffic > 0 {
		weights = weights.Favouring(r.favoured, recipe.traffic)
		if r.tree != nil {
			tree, recipe.UpDown = r.tree, false
		}
	}
	recipe.Rounds, recipe.Seed = leastRounds, uint64(i)
	if recipe.Heat > 0 {
		recipe.Rounds = weights.Rounds(leastRounds, mostRounds)
	}
	return attempt{tree: tree, rule: turns.NewRule(r.Graph, weights.Rank(tree, recipe.Effort), r.freeStart)}
}

// leafRoot picks the i-th of some switches with many hosts. In a tree rooted there, the only turns
// from down to up are at a switch through which no host route has to pass.
func (j *job) leafRoot(i int) int32 {
	busy := j.busySwitches()
	return busy[i*len(busy)/mostAttempts]
}

// busySwitches lists those with at least half as many hosts as any.
func (j *job) busySwitches() []int32 {
	hosts := j.hostCounts()
	most := slices.Max(hosts)
	return j.Where(func(s int32) bool { return 2*hosts[s] >= most })
}

// congestion is a norm that the busiest links dominate.
func congestion(load []int64) (sum float64) {
	for _, routes := range load {
		sum += math.Pow(float64(routes), 8)
	}
	return sum
}

// passes is how often the balancer goes over all destinations. Each gains less than the one before.
func (j *job) passes() int {
	switch work := len(j.Ends) * len(j.Links); {
	case work > 50*weighingBudget:
		return 1
	case work > weighingBudget:
		return 2
	}
	return 3
}

// batch is how many of some interleaved ends may be routed side by side. They see the same prices, so
// where spines offer many equal paths they would all crowd onto the cheapest.
func (j *job) batch(ends []int32) int {
	if 4*len(j.busySwitches()) < 3*len(j.Switches) {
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
	place := func(end int32) int {
		s := j.Ends[end].Switch
		return int(end-j.Switches[s].FirstEnd)*len(turn) + turn[s]
	}
	listed := len(j.findEnds("routing order GUID", j.options.RoutingOrder))
	slices.SortFunc(ends[listed:], func(a, b int32) int { return place(a) - place(b) })
	return ends
}

// sample returns the first hosts with LIDs: as many as a budget of links to search allows,
// and at least as many as there are switches.
func (j *job) sample(ends []int32, budget int) []int32 {
	hosts := slices.DeleteFunc(slices.Clone(ends), func(i int32) bool { return !j.Ends[i].IsHost() || j.Ends[i].LIDs == 0 })
	return hosts[:min(len(hosts), max(len(j.Switches), budget/(len(j.Links)+1)))]
}
