package shape

import (
	"slices"

	"github.com/weft-sm/weft/routing/internal/graph"
)

// HasDateline reports whether shortest routes round the axis form a cycle on one VL.
func (a Axis) HasDateline() bool { return a.Ring && a.Radix > 4 }

// Crosses reports whether the route between two coordinates of an axis with a dateline goes over it.
// It is the same in both directions. Of the pairs that lie opposite each other, every second one does.
func (a Axis) Crosses(from, to int16) bool {
	twice := 2 * max(from-to, to-from)
	return twice > a.Radix || twice == a.Radix && min(from, to)%2 == 1
}

// next is the coordinate after from on the way to another.
func (a Axis) next(from, to int16) int16 {
	ahead := to > from
	switch {
	case a.Ring && a.Radix == 4 && (from-to)%2 == 0:
		// This loads all links alike and leaves out one turn each way round.
		ahead = from%2 == 0
	case a.Ring && a.Crosses(from, to):
		ahead = !ahead
	}
	if ahead {
		return wrap(from+1, a.Radix)
	}
	return wrap(from-1, a.Radix)
}

// Dimensions routes a grid one dimension after the other.
type Dimensions struct {
	*Grid
	g *graph.Graph
	// axis and wraps are by link.
	axis  []uint8
	wraps []bool
}

// Dimensions prepares to route the graph from which the grid was made.
func (grid *Grid) Dimensions(g *graph.Graph) *Dimensions {
	d := &Dimensions{Grid: grid, g: g, axis: make([]uint8, len(g.Links)), wraps: make([]bool, len(g.Links))}
	for l, link := range g.Links {
		k := grid.Axis(link.From, link.To)
		step := grid.At[link.From][k] - grid.At[link.To][k]
		d.axis[l], d.wraps[l] = uint8(k), step != 1 && step != -1
	}
	// A ring that has lost a cable is a line, whose ends are its dateline.
	type ring struct {
		through Point
		axis    uint8
	}
	ringOf := func(l int) ring {
		r := ring{grid.At[g.Links[l].From], d.axis[l]}
		r.through[r.axis] = 0
		return r
	}
	steps := map[ring]int16{}
	for l, link := range g.Links {
		if !slices.ContainsFunc(g.Links[g.Switches[link.From].FirstLink:l], func(other graph.Link) bool { return other.To == link.To }) {
			steps[ringOf(l)]++
		}
	}
	for l := range d.wraps {
		d.wraps[l] = d.wraps[l] && steps[ringOf(l)] == 2*grid.Axes[d.axis[l]].Radix
	}
	return d
}

// InDimensionOrder reports whether a turn keeps to dimension order, without going on round a ring
// after its dateline. Such turns form no cycle, even together with those of the tree.
func (d *Dimensions) InDimensionOrder(in, out int32) bool {
	return d.axis[in] < d.axis[out] || d.axis[in] == d.axis[out] && !d.wraps[in]
}

// Kinds is the number of axes.
func (d *Dimensions) Kinds() int { return len(d.Axes) }

// Kind is the axis of a link.
func (d *Dimensions) Kind(link int32) int { return int(d.axis[link]) }

// Toll raises the price of the links that dimension order would not take towards a switch.
// Routes that meet then tend to stay together, so a flow competes with fewer others.
func (d *Dimensions) Toll(s, to int32) (toll float32, except int) {
	return 0.7, d.Axis(s, to) // of the price of an idle link
}

// Tree describes a spanning tree that suits dimension order: a line through the centre,
// lines across that in the next dimension, and so on, none of them over a dateline.
func (d *Dimensions) Tree() (root int32, stages []func(link int32) bool) {
	least := MaxDimensions * MaxRadix
	for s, at := range d.At {
		distance := 0
		for k, axis := range d.Axes {
			distance += int(max(at[k]-axis.Radix/2, axis.Radix/2-at[k]))
		}
		if distance < least {
			root, least = int32(s), distance
		}
	}
	for k := range uint8(len(d.Axes)) {
		stages = append(stages, func(link int32) bool { return d.axis[link] == k && !d.wraps[link] })
	}
	return root, stages
}

// A Walk finds the routes of a grid that has nothing missing. It is one goroutine's memory.
type Walk struct {
	*Dimensions
	senders []int32
}

// NewWalk returns memory for Grow.
func (d *Dimensions) NewWalk() *Walk { return &Walk{Dimensions: d} }

// Grow sets via to each switch's link towards a switch, the cheapest where cables run in parallel.
// It returns the other switches, each after its next hop.
func (w *Walk) Grow(to int32, price []float32, via []int32) []int32 {
	for s := range int32(len(via)) {
		via[s] = graph.None
		if s == to {
			continue
		}
		k, sw := w.Axis(s, to), &w.g.Switches[s]
		next := w.Axes[k].next(w.At[s][k], w.At[to][k])
		for l := sw.FirstLink; l < sw.EndLink; l++ {
			if w.At[w.g.Links[l].To][k] == next && (via[s] == graph.None || price[l] < price[via[s]]) {
				via[s] = l
			}
		}
	}
	w.senders = append(w.senders[:0], to)
	for i := 0; i < len(w.senders); i++ {
		for _, link := range w.g.LinksOf(w.senders[i]) {
			if via[link.To] == link.Back {
				w.senders = append(w.senders, link.To)
			}
		}
	}
	return w.senders[1:]
}
