package routing

import (
	"cmp"
	"slices"

	"github.com/weft-sm/weft/routing/internal/engine/turns"
	"github.com/weft-sm/weft/routing/internal/engine/wide"
	"github.com/weft-sm/weft/routing/internal/parallel"
)

// A rankedRouting routes any fabric without a credit loop. It sees which turns the best routes would take,
// ranks the links to allow most of them, and balances the routes within that ranking.
type rankedRouting struct {
	*job
	// freeStart is set if the first link of each route has a VL of its own.
	freeStart bool
	// favoured, if not nil, picks the turns that the fabric's structure calls for, and tree, if not nil, suits them.
	favoured func(in, out int32) bool
	tree     turns.Tree
	// steering may be nil.
	steering wide.Steering
}

// An attempt is one ranking, after a first pass of routes.
type attempt struct {
	tree       turns.Tree
	routes     *wide.Routes
	congestion float64
}

// Finding the best ranking is hard, so a fabric gets as many attempts, and rounds in each, as these allow.
const (
	// Ranking is most of a tiny fabric's time, so each pair of attempts after the first takes so much work to justify.
	workPerPair    = 50_000
	attemptBudget  = 12_000_000 // links searched
	weighingBudget = 10_000_000 // links searched
	mostRounds     = 60
	coolRounds     = 5
	leastRounds    = 1
)

func (r rankedRouting) route() *result {
	all, lengths, work := r.interleaved(), r.lengths(), r.work()
	weights := r.weigh(all, lengths)
	var best attempt
	r.whileAllocating(func() { best = r.best(all, lengths, weights) })
	// Polishing does most of what a second pass would, except where many links are near the busiest.
	if work <= widePassBudget || work <= onePassBudget && !r.hasSpines() && (r.freeStart || r.steering != nil) {
		best.routes.Pass()
	}
	return &result{rows: r.finish(best.routes), tree: best.tree.Ports(r.Graph)}
}

// best makes as many attempts as the fabric can afford. A sample of the destinations would hide a ranking's
// bottlenecks, so each routes them all.
func (r rankedRouting) best(all []int32, lengths []uint8, weights *turns.Weights) attempt {
	pairs := min(1+r.work()/workPerPair, attemptBudget/(2*r.work()+1), len(recipes)/2)
	attempts := make([]attempt, max(2*pairs, 1))
	parallel.Run(r.workers, len(attempts), func(_, i int) {
		tree, ranking := r.rank(weights, i, len(attempts))
		routes := r.spreadWide(all, wide.Ranked(r.Graph, ranking, lengths, r.freeStart), r.steering)
		attempts[i] = attempt{tree, routes, congestion(routes.Load())}
	})
	return slices.MinFunc(attempts, func(a, b attempt) int { return cmp.Compare(a.congestion, b.congestion) })
}

// weigh finds the traffic on each turn, were there no credit loops to fear.
func (r rankedRouting) weigh(all []int32, lengths []uint8) *turns.Weights {
	sample, weights := r.sample(all, weighingBudget), turns.NewWeights(r.Graph)
	routes := r.spreadWide(sample, wide.Ranked(r.Graph, nil, lengths, false), r.steering)
	if r.work() >= workPerPair && len(sample)*len(r.Links) <= weighingBudget {
		routes.Pass()
	}
	routes.AddTurns(weights, r.freeStart)
	return weights
}

// recipes are tried in turn. They differ in how much the traffic counts beside the structure, if there is one,
// and in how the ranking is improved. Each has another tree, and other luck.
var recipes = [...]struct {
	traffic float32
	turns.Effort
}{
	{0.03, turns.Effort{UpDown: true}},
	{0, turns.Effort{UpDown: true}},
	{0.3, turns.Effort{}},
	{0, turns.Effort{UpDown: true, Heat: 0.5}},
	{0.3, turns.Effort{Heat: 0.5}},
	{1, turns.Effort{UpDown: true, Heat: 1}},
}

// rank makes the i-th of some rankings.
func (r rankedRouting) rank(weights *turns.Weights, i, of int) (turns.Tree, turns.Ranking) {
	recipe, tree := recipes[i], turns.Span(r.Graph, r.leafRoot(i, of))
	if r.favoured != nil && recipe.traffic > 0 {
		weights = weights.Favouring(r.favoured, recipe.traffic, r.workers)
		if r.tree != nil {
			tree, recipe.UpDown = r.tree, false
		}
	}
	recipe.Rounds, recipe.Seed = weights.Rounds(leastRounds, coolRounds), uint64(i)
	if recipe.Heat > 0 {
		// A round takes about as long as routing some ends, and should not be most of a small fabric's time.
		const endsPerRound = 16
		recipe.Rounds = weights.Rounds(leastRounds, min(max(len(r.Ends)/endsPerRound, coolRounds), mostRounds))
	}
	return tree, weights.Rank(tree, recipe.Effort)
}

// leafRoot picks the i-th of some switches with many hosts. In a tree rooted there, the only turns
// from down to up are at a switch through which no host route has to pass.
func (j *job) leafRoot(i, of int) int32 {
	busy := j.busySwitches()
	return busy[i*len(busy)/of]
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
		x := float64(routes) * float64(routes)
		x *= x
		sum += float64(x * x)
	}
	return sum
}
