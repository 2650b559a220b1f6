package routing

import (
	"cmp"
	"math"
	"slices"

	"github.com/weft-sm/weft/routing/internal/engine/balance"
	"github.com/weft-sm/weft/routing/internal/engine/turns"
	"github.com/weft-sm/weft/routing/internal/engine/wide"
	"github.com/weft-sm/weft/routing/internal/graph"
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
	// steering may be nil.
	steering wide.Steering
}

// An attempt is one ranking, tried on a sample of the destinations.
type attempt struct {
	tree       turns.Tree
	ranking    turns.Ranking
	congestion float64
}

// Finding the best ranking is hard, so a fabric gets as many attempts, and rounds in each, as these allow.
const (
	mostAttempts   = len(recipes)
	weighingBudget = 20_000_000 // links searched
	attemptBudget  = 8_000_000  // links searched
	mostRounds     = 60
	coolRounds     = 5
	leastRounds    = 1
)

func (r rankedRouting) route() *result {
	all := r.interleaved()
	var best attempt
	r.whileAllocating(func() { best = r.rank(all) })
	routed := &result{tree: best.tree.Ports(r.Graph)}
	if !r.isWide() {
		routed.rows = r.spread(all, r.grower(&best), r.passes(), r.batch(all), r.options.Workers).Rows
		return routed
	}
	// Polishing does most of what a second pass would, except where many links are near the busiest.
	passes := r.passes()
	if r.hasSpines() || !r.freeStart && r.steering == nil && len(r.Ends)*len(r.Links) > widePassBudget {
		passes = 1
	}
	routes := r.spreadWide(all, r.paths(&best), r.steering, passes, r.options.Workers)
	routes.Polish()
	routed.rows = routes.Fill(r.blankRows())
	return routed
}

// rank returns the best of as many attempts as the fabric can afford.
func (r rankedRouting) rank(all []int32) attempt {
	weights, sample := r.weigh(all), r.sample(all, attemptBudget/mostAttempts)
	attempts := make([]attempt, min(max(attemptBudget/(len(sample)*len(r.Links)+1), 1), mostAttempts))
	parallel.Run(r.options.Workers, len(attempts), func(_, i int) {
		a := &attempts[i]
		*a = r.attempt(weights, i)
		switch {
		case len(attempts) == 1:
		case r.isWide():
			a.congestion = congestion(r.spreadWide(sample, r.paths(a), r.steering, 1, 1).Load())
		default:
			a.congestion = congestion(r.spread(sample, r.grower(a), 2, r.batch(sample), 1).Load)
		}
	})
	return slices.MinFunc(attempts, func(a, b attempt) int { return cmp.Compare(a.congestion, b.congestion) })
}

func (r rankedRouting) paths(a *attempt) *wide.Paths {
	return wide.Ranked(r.Graph, a.ranking, r.hops.Rule().Weight, r.freeStart)
}

func (r rankedRouting) grower(a *attempt) func() balance.Grower {
	rule := turns.NewRule(r.Graph, a.ranking, r.freeStart)
	return func() balance.Grower {
		s := &steered{Grower: rule.NewSearch(), g: r.Graph, steering: r.steering, lengths: r.hops.Rule().Weight}
		if s.steering == nil && s.lengths == nil {
			return s.Grower
		}
		return s
	}
}

// steered adds to the prices that the load sets. lengths holds the operator's hop weights.
type steered struct {
	balance.Grower
	g        *graph.Graph
	steering wide.Steering
	lengths  []uint8
	price    []float32
}

func (s *steered) Grow(to int32, price []float32, via []int32) []int32 {
	s.price = append(s.price[:0], price...)
	for link, length := range s.lengths {
		s.price[link] *= float32(length)
	}
	for i := 0; s.steering != nil && i < len(s.g.Switches); i++ {
		toll, except := s.steering.Toll(int32(i), to)
		for l := s.g.Switches[i].FirstLink; l < s.g.Switches[i].EndLink; l++ {
			if s.steering.Kind(l) != except {
				s.price[l] += toll
			}
		}
	}
	return s.Grower.Grow(to, s.price, via)
}

// weigh finds the traffic on each turn, were there no credit loops to fear.
func (r rankedRouting) weigh(all []int32) *turns.Weights {
	paths, weights := r.search(hops.Rule{}), turns.NewWeights(r.Graph)
	if r.isWideOn(paths) {
		sample, passes := r.sample(all, weighingBudget/2), 1
		if len(sample)*len(r.Links) <= weighingBudget/2 {
			passes = 2
		}
		r.spreadWide(sample, wide.Shortest(r.Graph, paths), nil, passes, r.options.Workers).AddTurns(weights, r.freeStart)
		return weights
	}
	sample := r.sample(all, weighingBudget)
	free := r.spread(sample, balance.Shortest(r.Graph, paths), 2, r.batch(sample), r.options.Workers)
	tree, traffic := trace.New(r.Graph, rows.View(free.Rows)), make([]float32, len(r.Switches))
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
		weights = weights.Favouring(r.favoured, recipe.traffic, r.options.Workers)
		if r.tree != nil {
			tree, recipe.UpDown = r.tree, false
		}
	}
	recipe.Rounds, recipe.Seed = weights.Rounds(leastRounds, coolRounds), uint64(i)
	if recipe.Heat > 0 {
		// A round takes about as long as routing some ends, and should not be most of a small fabric's time.
		const endsPerRound = 16
		recipe.Rounds = weights.Rounds(leastRounds, min(max(len(r.Ends)/endsPerRound, 2), mostRounds))
	}
	return attempt{tree: tree, ranking: weights.Rank(tree, recipe.Effort)}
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
