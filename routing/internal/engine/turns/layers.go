package turns

import (
	"math"
	"slices"

	"github.com/weft-sm/weft/routing/internal/graph"
	"github.com/weft-sm/weft/routing/internal/graph/trace"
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
	g      *graph.Graph
	tree   *trace.Tree
	faults []uint8
}

const unassigned = math.MaxUint8

// Layer sorts the routes in rows into at most limit layers, and reports whether they fit.
// The turns of the tree are safe in the first layer.
func Layer(g *graph.Graph, rows []*lft.Row, tree Tree, limit int) (Layers, bool) {
	// A pair fits only if all its routes do, so each round cares less about the pairs that were far from it.
	patience := [...]float64{1, 0.7, 0.5, 0.3, 0.1}
	pairs := len(g.Switches) * len(g.Switches)
	l := layerer{Layers: Layers{Of: slices.Repeat([]uint8{unassigned}, pairs)}, g: g, tree: trace.New(g, rows), faults: make([]uint8, pairs)}
	for left := pairs; left > 0; l.Count++ {
		if l.Count == limit {
			return Layers{}, false
		}
		clear(l.faults)
		var fitting int
		for _, share := range patience {
			weights := l.weigh(share)
			fitting = l.countFaults(weights.Rank(tree, Effort{Rounds: weights.Rounds(1, 8)}))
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
func (l *layerer) eachTree(visit func(first int)) {
	n := len(l.g.Switches)
	for _, end := range l.g.Ends {
		first := int(end.Switch) * n
		if !slices.Contains(l.Of[first:first+n], unassigned) {
			continue
		}
		for lid := range int(end.LIDs) {
			l.tree.Follow(int(end.LID) + lid)
			visit(first)
		}
	}
}

// weigh adds up the turns of the open pairs. Each fault leaves a pair a share of its weight.
func (l *layerer) weigh(share float64) *Weights {
	const mostFaults = 16
	var byFaults [mostFaults + 1]float32
	for faults := range byFaults {
		byFaults[faults] = float32(math.Pow(share, float64(faults)))
	}
	n, weights := len(l.g.Switches), NewWeights(l.g)
	traffic, known := make([]float32, n), -1
	l.eachTree(func(first int) {
		for s := 0; s < n && first != known; s++ {
			traffic[s] = 0
			if l.Of[first+s] == unassigned {
				traffic[s] = byFaults[min(int(l.faults[first+s])+int(l.faults[s*n+first/n]), mostFaults)]
			}
		}
		known = first
		weights.AddTree(l.tree, traffic, true)
	})
	return weights
}

// countFaults counts the turns that a ranking forbids on the routes to each switch from each other,
// and returns how many open pairs have none.
func (l *layerer) countFaults(ranking Ranking) (fitting int) {
	clear(l.faults)
	t, onward := l.tree, make([]int, len(l.g.Switches))
	l.eachTree(func(first int) {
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
	})
	l.eachOpenPair(func(_, faults int) {
		if faults == 0 {
			fitting++
		}
	})
	return fitting
}
