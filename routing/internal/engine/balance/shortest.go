package balance

import (
	"slices"

	"github.com/weft-sm/weft/routing/internal/graph"
	"github.com/weft-sm/weft/routing/internal/graph/hops"
)

// A step is a link and the switch that it leads to.
type step struct{ link, to int32 }

// A dag holds all the shortest legal paths to one switch.
type dag struct {
	to int32
	// senders lists the switches that have a path, nearest first. The i-th has steps[end[i-1]:end[i]].
	senders, end []int32
	steps        []step
	// starts is for sorting by distance.
	distance, starts []int32
}

func (d *dag) build(g *graph.Graph, paths *hops.Table, to int32) {
	if d.distance != nil && d.to == to {
		return
	}
	d.sort(g, paths, to)
	d.end, d.steps = d.end[:0], d.steps[:0]
	for _, s := range d.senders {
		d.steps = d.appendSteps(d.steps, g, paths, s)
		d.end = append(d.end, int32(len(d.steps)))
	}
}

// sort finds the distances and senders alone.
func (d *dag) sort(g *graph.Graph, paths *hops.Table, to int32) {
	if d.distance == nil {
		d.distance, d.starts = make([]int32, len(g.Switches)), make([]int32, paths.Longest()+2)
	} else if d.to == to {
		return
	}
	d.to = to
	clear(d.starts)
	for s := range int32(len(g.Switches)) {
		d.distance[s] = int32(paths.Hops(s, to))
		if d.distance[s] > 0 {
			d.starts[d.distance[s]+1]++
		}
	}
	for i := 1; i < len(d.starts); i++ {
		d.starts[i] += d.starts[i-1]
	}
	d.senders = slices.Grow(d.senders[:0], len(g.Switches))[:d.starts[len(d.starts)-1]]
	for s, distance := range d.distance {
		if distance > 0 {
			d.senders[d.starts[distance]] = int32(s)
			d.starts[distance]++
		}
	}
}

func (d *dag) appendSteps(steps []step, g *graph.Graph, paths *hops.Table, s int32) []step {
	weighted := paths.Rule().Weight != nil
	for l := g.Switches[s].FirstLink; l < g.Switches[s].EndLink; l++ {
		next := g.Links[l].To
		if weighted && paths.Leads(l, d.to) || !weighted && d.distance[next] == d.distance[s]-1 && paths.Permits(l, d.to) {
			steps = append(steps, step{l, next})
		}
	}
	return steps
}

type shortest struct {
	dag
	g     *graph.Graph
	paths *hops.Table
	total []float32
}

// Shortest returns a Grower that keeps to the shortest legal paths, and to the old tree where that is as cheap.
// It is fastest when the ends of one switch follow each other.
func Shortest(g *graph.Graph, paths *hops.Table) Grower {
	return &shortest{g: g, paths: paths, total: make([]float32, len(g.Switches))}
}

func (s *shortest) Grow(to int32, price []float32, via []int32) []int32 {
	s.build(s.g, s.paths, to)
	total, first := s.total, int32(0)
	total[to] = 0
	for i, sw := range s.senders {
		steps, old := s.steps[first:s.end[i]], via[sw]
		best, least := steps[0].link, price[steps[0].link]+total[steps[0].to]
		for _, step := range steps[1:] {
			if sum := price[step.link] + total[step.to]; sum < least || sum == least && step.link == old {
				best, least = step.link, sum
			}
		}
		via[sw], total[sw], first = best, least, s.end[i]
	}
	return s.senders
}
