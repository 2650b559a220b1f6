package wide

import (
	"cmp"
	"slices"

	"github.com/weft-sm/weft/routing/internal/graph"
	"github.com/weft-sm/weft/routing/internal/graph/hops"
)

// Paths says which routes are legal, and what a link costs before any load. It is immutable.
type Paths struct {
	g     *graph.Graph
	first []int32
	// idle holds the key of each arc under no load, link says which link it is, and arcOf is the inverse.
	arcs        []arc
	idle        []uint32
	link, arcOf []int32
	// beside joins the arcs between the same two switches into a ring.
	beside []int32
	// sweeps are two sequences of all the switches, which a search takes in turn.
	sweeps [2][]int32
	// unit is a price of 1, and dearest the most that load may add to a key.
	unit, dearest float32
	ceiling       uint32
	// shortest is nil if the links are ranked. part then numbers the connected parts of the fabric.
	shortest  *hops.Table
	part      []int32
	freeStart bool
	// lengths is nil unless it chooses between ranked routes.
	lengths []uint8
}

func newPaths(g *graph.Graph) *Paths {
	p := &Paths{g: g, first: make([]int32, len(g.Switches)+1), arcs: make([]arc, len(g.Links)), link: make([]int32, len(g.Links))}
	p.idle = make([]uint32, (len(g.Links)+vector-1)/vector*vector)
	for s, sw := range g.Switches {
		p.first[s+1] = sw.EndLink
	}
	for l := range p.link {
		p.link[l] = int32(l)
	}
	p.sweeps[0] = g.Where(func(int32) bool { return true })
	return p
}

func (p *Paths) finish(price func(link int32) uint32, limit func(link int32) uint8) *Paths {
	var dearest uint32
	p.arcOf, p.beside = make([]int32, len(p.link)), make([]int32, len(p.link))
	lastTo := graph.Nones(len(p.g.Switches))
	for i, l := range p.link {
		p.arcOf[l] = int32(i)
		link := &p.g.Links[l]
		p.beside[i] = int32(i)
		if last := lastTo[link.To]; last >= p.first[link.From] {
			p.beside[i], p.beside[last] = p.beside[last], int32(i)
		}
		lastTo[link.To] = int32(i)
		exit := uint32(int32(i)-p.first[link.From]) + 1
		p.arcs[i] = arc{to: link.To, limit: newLabel(limit(l), totalMask)}
		p.idle[i], dearest = price(l)<<8|exit, max(dearest, price(l))
	}
	p.ceiling = totalMask - dearest - uint32(p.dearest+mostToll*p.unit)
	p.sweeps[1] = slices.Clone(p.sweeps[0])
	slices.Reverse(p.sweeps[1])
	return p
}

// beyond returns the arc of an exit and the switch that it leads to, or None and one past the last switch.
func (p *Paths) beyond(s int, exit uint8) (arc, next int32) {
	if exit == arrived || exit == noExit {
		return graph.None, int32(len(p.first) - 1)
	}
	arc = p.first[s] + int32(exit) - 1
	return arc, p.arcs[arc].to
}

// Ranked allows the routes that only turn onto links of a higher rank. An idle link costs its length,
// or 1 if lengths is nil. A nil rank allows every turn. With freeStart, the first turn of each route is exempt.
func Ranked(g *graph.Graph, rank []int32, lengths []uint8, freeStart bool) *Paths {
	const unit, dearest = 512, 1 << 17
	p := newPaths(g)
	p.unit, p.dearest, p.part, p.freeStart, p.lengths = unit, dearest, graph.Nones(len(g.Switches)), freeStart, lengths
	for s := range int32(len(g.Switches)) {
		if rank != nil {
			slices.SortFunc(p.link[p.first[s]:p.first[s+1]], func(a, b int32) int { return cmp.Compare(rank[b], rank[a]) })
		}
		if p.part[s] == graph.None {
			for other, depth := range g.Depths(s) {
				if depth != graph.None {
					p.part[other] = s
				}
			}
		}
	}
	return p.finish(func(l int32) uint32 { return unit * length(lengths, l) }, func(l int32) (higher uint8) {
		if rank == nil {
			return noExit - 1
		}
		to := g.Links[l].To
		for onward := p.link[p.first[to]:p.first[to+1]]; int(higher) < len(onward) && rank[onward[higher]] > rank[l]; {
			higher++
		}
		return higher
	})
}

// MaxDistance is the longest shortest path at which a label has bits left for the load.
const MaxDistance = 100

// Shortest allows the shortest legal paths of a table, whose rule must not be DownFirst.
func Shortest(g *graph.Graph, table *hops.Table) *Paths {
	p, rule, longest := newPaths(g), table.Rule(), uint32(table.Longest())+1
	// A hop costs more than the load and tolls of a whole path.
	hop := totalMask / (2*longest + 2)
	p.shortest, p.dearest = table, float32(hop/(2*longest))
	p.unit = p.dearest / 32
	if rule.Rank != nil {
		slices.SortFunc(p.sweeps[0], func(a, b int32) int { return cmp.Compare(rule.Rank[b], rule.Rank[a]) })
	}
	return p.finish(func(l int32) uint32 { return hop * min(length(rule.Weight, l), longest) }, func(l int32) uint8 {
		if link := &g.Links[l]; rule.Rank != nil && rule.Rank[link.To] > rule.Rank[link.From] {
			return descends
		}
		return climbs
	})
}

// The classes of a switch on shortest paths. A link that goes down must lead to one that descends.
const (
	descends = iota
	climbs
)

func length(lengths []uint8, link int32) uint32 {
	if lengths == nil {
		return 1
	}
	return uint32(lengths[link])
}
