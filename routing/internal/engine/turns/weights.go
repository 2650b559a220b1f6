// Package turns keeps any fabric free of credit loops by ranking its links: a route may
// only turn onto a higher rank. The ranking favours the turns that matter most, and always allows those
// of a spanning tree, which connects every pair and carries multicast.
package turns

import (
	"slices"

	"github.com/weft-sm/weft/routing/internal/graph"
	"github.com/weft-sm/weft/routing/internal/graph/trace"
	"github.com/weft-sm/weft/routing/internal/parallel"
)

// Weights says how much each turn from one link onto another is wanted.
type Weights struct {
	g *graph.Graph
	// The turn from in to out is at offset[in]+out.
	offset []int32
	weight []float32
	// passing is AddTree's memory.
	passing []float32
}

// NewWeights returns weights of 0.
func NewWeights(g *graph.Graph) *Weights {
	w := &Weights{g: g, offset: make([]int32, len(g.Links))}
	var count int32
	for in, link := range g.Links {
		next := &g.Switches[link.To]
		w.offset[in] = count - next.FirstLink
		count += next.Degree()
	}
	w.weight = make([]float32, count)
	return w
}

// Rounds is how many rounds of Effort these weights can have in some milliseconds, within bounds.
func (w *Weights) Rounds(least, most int) int {
	const budget = 300_000 // turns weighed
	return min(max(budget/(len(w.weight)+1), least), most)
}

func (w *Weights) of(in, out int32) float32 { return w.weight[w.offset[in]+out] }

// Add adds traffic to a turn.
func (w *Weights) Add(in, out, traffic int32) { w.weight[w.offset[in]+out] += float32(traffic) }

// Merge adds other weights for the same graph.
func (w *Weights) Merge(other *Weights) {
	for i, weight := range other.weight {
		w.weight[i] += weight
	}
}

// AddTree adds the turns that the routes of a tree take, given the traffic that starts at each switch.
// The first turn of a route does not count.
func (w *Weights) AddTree(t *trace.Tree, traffic []float32) {
	w.passing = append(w.passing[:0], make([]float32, len(traffic))...)
	passing := w.passing
	for _, s := range slices.Backward(t.Senders()) {
		next, turning := t.Next[s], passing[s]
		if next == t.To.Switch {
			continue
		}
		passing[next] += turning + traffic[s]
		w.weight[w.offset[t.Out[s]]+t.Out[next]] += turning
	}
}

// Favouring returns a copy in which the turns that a fabric's structure calls for have gained
// the mean weight, and all weights so far count for a share of what they did.
func (w *Weights) Favouring(favoured func(in, out int32) bool, share float32, workers int) *Weights {
	c := &Weights{g: w.g, offset: w.offset, weight: make([]float32, len(w.weight))}
	var sum float64
	for i, weight := range w.weight {
		c.weight[i], sum = share*weight, sum+float64(weight)
	}
	mean := float32(sum) / float32(len(w.weight))
	const together = 1024
	parallel.Run(workers, (len(w.g.Links)+together-1)/together, func(_, task int) {
		for in := task * together; in < min((task+1)*together, len(w.g.Links)); in++ {
			link := &w.g.Links[in]
			for out := w.g.Switches[link.To].FirstLink; out < w.g.Switches[link.To].EndLink; out++ {
				if w.g.Links[out].To != link.From && favoured(int32(in), out) {
					c.weight[w.offset[in]+out] += mean
				}
			}
		}
	})
	return c
}
