package shape

import (
	"maps"
	"slices"

	"github.com/weft-sm/weft/routing/internal/graph"
)

// MaxRadix keeps sums of coordinates within their type.
const MaxRadix = 1 << 13

// An embedder gives each switch a place of its own in a grid, beside all those that it is cabled to.
// Nearly every choice is forced, so backtracking is cheap.
type embedder struct {
	neighbours [][]int32

	radixes []int16
	wraps   []bool
	at      []Point
	placed  []bool
	// occupant is by place.
	occupant []bool
	// spread counts the placed switches that are off the origin of each axis. It is nil if the axes are not alike.
	spread []int
	// queue holds the switches, nearest to the first ones first.
	queue    []int32
	patience int
}

// distinctNeighbours lists each switch's neighbours in order, or returns nil as soon as one has more than limit.
func distinctNeighbours(g *graph.Graph, limit int) [][]int32 {
	var all [][]int32
	for s := range int32(len(g.Switches)) {
		var found []int32
		for _, link := range g.LinksOf(s) {
			found = append(found, link.To)
		}
		slices.Sort(found)
		found = slices.Compact(found)
		if len(found) > limit {
			return nil
		}
		all = append(all, found)
	}
	return all
}

func newEmbedder(g *graph.Graph) *embedder {
	neighbours := distinctNeighbours(g, 2*MaxDimensions)
	if neighbours == nil {
		return nil
	}
	return &embedder{neighbours: neighbours, at: make([]Point, len(neighbours)), placed: make([]bool, len(neighbours))}
}

// mostlySquares is a quick test. In a grid, most switches are at the corner of a square, unless it is a line
// or a ring, and no two have more than two neighbours in common.
func (e *embedder) mostlySquares() bool {
	var off int
	common := map[int32]int{}
	for s, neighbours := range e.neighbours {
		clear(common)
		most := 0
		for _, next := range neighbours {
			for _, far := range e.neighbours[next] {
				if far != int32(s) {
					common[far]++
					most = max(most, common[far])
				}
			}
		}
		if most > 2 {
			return false
		}
		if most < 2 && len(neighbours) > 2 {
			off++
		}
	}
	return 2*off < len(e.neighbours)
}

// embed tries one shape of grid. If only one place is known, any rotation or mirror image will do.
func (e *embedder) embed(radixes []int16, wraps []bool, known map[int32]Point) bool {
	const looksPerSwitch = 200
	places := 1
	for _, radix := range radixes {
		places *= int(radix)
	}
	e.radixes, e.wraps, e.occupant, e.patience = radixes, wraps, make([]bool, places), looksPerSwitch*len(e.at)
	e.spread = nil
	if len(known) == 1 {
		e.spread = make([]int, len(radixes))
	}
	clear(e.placed)
	e.queue = slices.Sorted(maps.Keys(known))
	for _, s := range e.queue {
		if !e.fits(s, known[s]) {
			return false
		}
		e.put(s, known[s], true)
	}
	queued := slices.Clone(e.placed)
	for i := 0; i < len(e.queue); i++ {
		for _, next := range e.neighbours[e.queue[i]] {
			if !queued[next] {
				queued[next], e.queue = true, append(e.queue, next)
			}
		}
	}
	return len(e.queue) == len(e.at) && e.extend(e.queue)
}

// extend places the rest, always taking next the switch that has the fewest choices.
func (e *embedder) extend(rest []int32) bool {
	const window = 128
	for len(rest) > 0 && e.placed[rest[0]] {
		rest = rest[1:]
	}
	if len(rest) == 0 {
		return true
	}
	next, looked := rest[0], 0
	choices, _ := e.choices(next)
	for _, s := range rest[1:] {
		if len(choices) <= 1 || looked == window {
			break
		}
		if e.placed[s] {
			continue
		}
		looked++
		others, bound := e.choices(s)
		if bound && len(others) < len(choices) {
			next, choices = s, others
		}
	}
	for _, p := range choices {
		if e.patience < 0 {
			break
		}
		e.put(next, p, true)
		if e.extend(rest) {
			return true
		}
		e.put(next, p, false)
	}
	return false
}

// choices lists the places for a switch. bound is false if none of its neighbours has one yet.
func (e *embedder) choices(s int32) (found []Point, bound bool) {
	i := slices.IndexFunc(e.neighbours[s], func(next int32) bool { return e.placed[next] })
	if i < 0 {
		return nil, false
	}
	e.patience--
	for k, radix := range e.radixes {
		for _, step := range [...]int16{+1, -1} {
			p := e.at[e.neighbours[s][i]]
			p[k] = wrap(p[k]+step, radix)
			if !e.mirrors(k, step) && !slices.Contains(found, p) && e.fits(s, p) {
				found = append(found, p)
			}
		}
	}
	return found, true
}

// mirrors reports whether a first step along an axis only repeats another choice, by symmetry.
func (e *embedder) mirrors(k int, step int16) bool {
	return e.spread != nil && e.spread[k] == 0 && (step < 0 || k > 0 && e.spread[k-1] == 0 && e.radixes[k-1] == e.radixes[k])
}

func (e *embedder) fits(s int32, p Point) bool {
	return !e.occupant[e.index(p)] &&
		!slices.ContainsFunc(e.neighbours[s], func(next int32) bool { return e.placed[next] && !e.adjacent(p, e.at[next]) })
}

func (e *embedder) adjacent(a, b Point) bool {
	var steps int16
	for k, radix := range e.radixes {
		distance := max(a[k]-b[k], b[k]-a[k])
		if e.wraps[k] {
			distance = min(distance, radix-distance)
		}
		steps += min(distance, 2)
	}
	return steps == 1
}

func (e *embedder) index(p Point) (i int) {
	for k, radix := range e.radixes {
		i = i*int(radix) + int(p[k])
	}
	return i
}

// put places a switch, or takes it away again.
func (e *embedder) put(s int32, p Point, there bool) {
	e.at[s], e.placed[s], e.occupant[e.index(p)] = p, there, there
	for k := range e.spread {
		if p[k] != 0 && there {
			e.spread[k]++
		} else if p[k] != 0 {
			e.spread[k]--
		}
	}
}
