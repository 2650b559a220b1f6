package turns

import (
	"math"
	"slices"

	"github.com/weft-sm/weft/routing/internal/graph"
	"github.com/weft-sm/weft/routing/internal/graph/rows"
	"github.com/weft-sm/weft/routing/internal/graph/trace"
	"github.com/weft-sm/weft/routing/internal/parallel"
	"github.com/weft-sm/weft/routing/lft"
)

// Layers gives each pair of switches a layer, the same in both directions so that replies are safe too.
// Every layer has a ranking of its own, which all the routes of its pairs keep to after their first turn.
type Layers struct {
	Count int
	// Of is indexed by one switch times the number of switches, plus the other.
	Of []uint8
}

// A layerer fills one layer at a time.
type layerer struct {
	Layers
	g     *graph.Graph
	spans rows.Spans
	// trees has one for each share of the work. A sum of floats depends on its sequence, so their number is fixed.
	trees   [4]*trace.Tree
	workers int
	faults  []uint8
}

const (
	unassigned = math.MaxUint8
	// The easy pairs go first, so no later round or layer fits over mostGrowth times as many as one has.
	mostGrowth = 3
	// With manyPairs, a layer gets two rounds, since each follows every route twice.
	manyPairs = 1 << 18
)

// Layer sorts the routes in tables into at most limit layers, and reports whether they fit.
// The turns of the tree are safe in the first layer.
func Layer(g *graph.Graph, tables []*lft.Row, tree Tree, limit, workers int) (Layers, bool) {
	// A pair fits only if all its routes do, so each round cares less about the pairs that were far from it.
	patience := []float64{1, 0.7, 0.5, 0.3, 0.1}
	pairs := len(g.Switches) * len(g.Switches)
	if pairs > manyPairs {
		patience = []float64{1, 0.3}
	}
	l := layerer{Layers: Layers{Of: slices.Repeat([]uint8{unassigned}, pairs)}, g: g, faults: make([]uint8, pairs)}
	l.spans, l.workers = rows.NewSpans(g), workers
	for i := range l.trees {
		l.trees[i] = trace.New(g, tables)
	}
	for left := pairs; left > 0; l.Count++ {
		if l.Count == limit {
			return Layers{}, false
		}
		clear(l.faults)
		var fitting int
		for _, share := range patience {
			weights := l.weigh(share)
			fitting = l.countFaults(weights.Rank(tree, Effort{Rounds: weights.Rounds(1, 8)}))
			if left > mostGrowth*fitting*(limit-l.Count) {
				return Layers{}, false
			}
			if fitting == left {
				break
			}
		}
		l.eachOpenPair(func(pair, faults int) {
			if faults == 0 {
				l.Of[pair] = uint8(l.Count)
			}
		})
		left, tree = left-fitting, nil
	}
	return l.Layers, true
}

// eachOpenPair visits the pairs without a layer, with the forbidden turns of both directions.
func (l *layerer) eachOpenPair(visit func(pair, faults int)) {
	n := len(l.g.Switches)
	for pair, layer := range l.Of {
		if layer == unassigned {
			visit(pair, int(l.faults[pair])+int(l.faults[pair%n*n+pair/n]))
		}
	}
}

// eachTree follows the LIDs of the switches that still have open pairs, which start at first.
// visitor is called once for each share, which has some switches to itself.
func (l *layerer) eachTree(visitor func(share int) func(t *trace.Tree, first int)) {
	n := len(l.g.Switches)
	parallel.Run(l.workers, len(l.trees), func(_, share int) {
		t, visit := l.trees[share], visitor(share)
		for to := share * n / len(l.trees); to < (share+1)*n/len(l.trees); to++ {
			if !slices.Contains(l.Of[to*n:][:n], unassigned) {
				continue
			}
			for _, span := range l.spans.Of(int32(to)) {
				t.FollowEach(int(span.First), int(span.End), func(int) bool { return true }, func(int) { visit(t, to*n) })
			}
		}
	})
}

// weigh adds up the turns of the open pairs. Each fault leaves a pair a share of its weight.
func (l *layerer) weigh(share float64) *Weights {
	const mostFaults = 16
	var byFaults [mostFaults + 1]float32
	for faults := range byFaults {
		byFaults[faults] = float32(math.Pow(share, float64(faults)))
	}
	n, sums := len(l.g.Switches), make([]*Weights, len(l.trees))
	l.eachTree(func(i int) func(*trace.Tree, int) {
		traffic, known := make([]float32, n), -1
		sums[i] = NewWeights(l.g)
		return func(t *trace.Tree, first int) {
			for s := 0; s < n && first != known; s++ {
				traffic[s] = 0
				if l.Of[first+s] == unassigned {
					traffic[s] = byFaults[min(int(l.faults[first+s])+int(l.faults[s*n+first/n]), mostFaults)]
				}
			}
			known = first
			sums[i].AddTree(t, traffic)
		}
	})
	for _, other := range sums[1:] {
		sums[0].Merge(other)
	}
	return sums[0]
}

// countFaults counts the turns that a ranking forbids on the routes to each switch from each other,
// and returns how many open pairs have none.
func (l *layerer) countFaults(ranking Ranking) (fitting int) {
	clear(l.faults)
	l.eachTree(func(int) func(*trace.Tree, int) {
		onward := make([]int, len(l.g.Switches))
		return func(t *trace.Tree, first int) {
			for _, s := range t.Senders() {
				next := t.Next[s]
				onward[s] = 0
				if next == t.To.Switch {
					continue
				}
				l.faults[first+int(s)] = uint8(min(int(l.faults[first+int(s)])+onward[next], math.MaxUint8))
				onward[s] = onward[next]
				if ranking[t.Out[s]] > ranking[t.Out[next]] {
					onward[s]++
				}
			}
		}
	})
	l.eachOpenPair(func(_, faults int) {
		if faults == 0 {
			fitting++
		}
	})
	return fitting
}
