// Package shape recognises tori, meshes and dragonflies from their cabling, also where parts are missing.
package shape

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/weft-sm/weft/routing/internal/graph"
)

// MaxDimensions is the most that a grid can have. A hypercube needs one for every two of its own.
const MaxDimensions = 6

// A Point holds coordinates, or a radix for each dimension.
type Point [MaxDimensions]int16

// An Axis is one dimension of a grid.
type Axis struct {
	Radix int16
	// Ring is set if cables lead from the last coordinate back to 0, over the dateline.
	Ring bool
}

// A Grid is a torus or a mesh.
type Grid struct {
	Axes []Axis
	// At gives each switch's place.
	At []Point
	// Missing counts the pairs of neighbouring places that no cable joins, out of Neighbours.
	Missing, Neighbours int
}

func (g *Grid) String() string {
	var radixes []string
	var rings int
	for _, axis := range g.Axes {
		if axis.Radix > 1 {
			radixes = append(radixes, fmt.Sprint(axis.Radix))
		}
		if axis.Ring {
			rings++
		}
	}
	kind := "mesh"
	if rings > 0 {
		kind = "torus"
	}
	if g.Missing > 0 {
		kind += fmt.Sprintf(" with %d of %d links missing", g.Missing, g.Neighbours)
	}
	return cmp.Or(strings.Join(radixes, "x"), "1") + " " + kind
}

// Axis returns the first dimension in which two switches differ, or the last of all.
func (g *Grid) Axis(a, b int32) (k int) {
	for k < len(g.Axes)-1 && g.At[a][k] == g.At[b][k] {
		k++
	}
	return k
}

// PlaceBeside returns the place for a switch that is cabled to some others: the one beside most of
// them that no present switch has, or else that of the first.
func (g *Grid) PlaceBeside(neighbours, present []int32) Point {
	votes, best := map[Point]int{}, g.At[neighbours[0]]
	for _, s := range neighbours {
		for k, axis := range g.Axes {
			for _, step := range [...]int16{+1, -1} {
				p := g.At[s]
				p[k] = wrap(p[k]+step, axis.Radix)
				if slices.ContainsFunc(present, func(other int32) bool { return g.At[other] == p }) {
					continue
				}
				votes[p]++
				if votes[p] > votes[best] {
					best = p
				}
			}
		}
	}
	return best
}

var allWrap = slices.Repeat([]bool{true}, MaxDimensions)

// FindGrid returns the grid that a fabric is cabled as, or nil. At least three quarters of its links must be there.
// The coordinates follow from GUIDs alone, so they are the same whichever cables are missing.
func FindGrid(g *graph.Graph) *Grid {
	e := newEmbedder(g)
	if e == nil || len(g.Switches) < 4 {
		return nil
	}
	byDegree := func(a, b []int32) int { return len(a) - len(b) }
	most, least := slices.MaxFunc(e.neighbours, byDegree), slices.MinFunc(e.neighbours, byDegree)
	if len(least) == 0 || !e.mostlySquares() {
		return nil
	}
	first := func(degree int) map[int32]Point {
		return map[int32]Point{int32(slices.IndexFunc(e.neighbours, func(n []int32) bool { return len(n) == degree })): {}}
	}
	const mostFailed = 4
	for places := len(g.Switches); places <= len(g.Switches)+min(len(g.Switches)/8, mostFailed); places++ {
		for _, radixes := range factorings(places, len(most), places) {
			// A mesh fits its torus in ways that hide its edges, so it is tried first, from a corner.
			none := make([]bool, len(radixes))
			if !e.embed(radixes, none, first(len(least))) && !e.embed(radixes, allWrap, first(len(most))) {
				continue
			}
			if grid := e.grid(none); grid.Missing*4 <= grid.Neighbours {
				grid.anchor()
				return grid
			}
		}
	}
	return nil
}

// factorings lists the falling radixes, none above limit, that give a grid some places and each a number of neighbours.
func factorings(places, degree, limit int) (found [][]int16) {
	switch {
	case places == 1 && degree == 0:
		return [][]int16{nil}
	case places == 2 && degree == 1:
		return [][]int16{{2}}
	}
	for radix := 3; radix <= min(places, limit, MaxRadix) && degree >= 2; radix++ {
		if places%radix == 0 {
			for _, rest := range factorings(places/radix, degree-2, radix) {
				found = append(found, append([]int16{int16(radix)}, rest...))
			}
		}
	}
	return found
}

// PlaceGrid fits a fabric to known axes, given the places of some switches. It returns nil if it does not fit.
func PlaceGrid(g *graph.Graph, axes []Axis, known map[int32]Point) *Grid {
	radixes, rings := make([]int16, len(axes)), make([]bool, len(axes))
	for k, axis := range axes {
		radixes[k], rings[k] = axis.Radix, axis.Ring
	}
	if e := newEmbedder(g); e != nil && (e.embed(radixes, rings, known) || e.embed(radixes, allWrap, known)) {
		return e.grid(rings)
	}
	return nil
}

// grid describes an embedding. Unless an axis is known to be a ring, a gap in its cables is the edge of a mesh.
func (e *embedder) grid(rings []bool) *Grid {
	g := &Grid{At: slices.Clone(e.at), Axes: make([]Axis, len(e.radixes))}
	cabled := make([][]bool, len(e.radixes))
	for k, radix := range e.radixes {
		cabled[k] = make([]bool, radix)
	}
	for a, neighbours := range e.neighbours {
		for _, b := range neighbours {
			k := g.Axis(int32(a), b)
			if from := g.At[a][k]; (from+1)%e.radixes[k] == g.At[b][k] {
				cabled[k][from] = true
			}
			if int32(a) < b {
				g.Missing--
			}
		}
	}
	for k, radix := range e.radixes {
		gap, perRow := slices.Index(cabled[k], false), int(radix)
		g.Axes[k] = Axis{radix, radix > 2 && (rings[k] || gap < 0)}
		if !g.Axes[k].Ring {
			perRow--
			g.shift(k, int16(gap+1), 1)
		}
		g.Neighbours += len(e.occupant) / int(radix) * perRow
	}
	g.Missing += g.Neighbours
	return g
}

// shift moves the origin of an axis, and turns it round if sign is -1.
func (g *Grid) shift(k int, origin, sign int16) {
	for s := range g.At {
		g.At[s][k] = wrap((g.At[s][k]-origin)*sign, g.Axes[k].Radix)
	}
}

func wrap(coordinate, radix int16) int16 { return (coordinate%radix + radix) % radix }

// anchor starts each ring at the first switch, heading for its lower neighbour, and sorts the axes by those neighbours.
func (g *Grid) anchor() {
	beside := func(k int, step int16) int {
		p := g.At[0]
		p[k] = wrap(p[k]+step, g.Axes[k].Radix)
		return int(uint32(slices.Index(g.At, p))) // an empty place comes last
	}
	lowest, axes := make([]int, len(g.Axes)), make([]int, len(g.Axes))
	for k, axis := range g.Axes {
		ahead, behind, sign := beside(k, +1), beside(k, -1), int16(1)
		lowest[k], axes[k] = min(ahead, behind), k
		if behind < ahead {
			sign = -1
		}
		if axis.Ring {
			g.shift(k, g.At[0][k], sign)
		}
	}
	slices.SortFunc(axes, func(a, b int) int { return cmp.Compare(lowest[a], lowest[b]) })
	old := Grid{Axes: slices.Clone(g.Axes), At: slices.Clone(g.At)}
	for k, was := range axes {
		g.Axes[k] = old.Axes[was]
		for s := range g.At {
			g.At[s][k] = old.At[s][was]
		}
	}
}
