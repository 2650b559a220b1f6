package turns

import (
	"math"
	"slices"

	"github.com/weft-sm/weft/routing/internal/graph"
)

// A Rule is an order, arranged for searches. It is immutable.
type Rule struct {
	g     *graph.Graph
	order Order
	// freeStart exempts the first turn of a route, because its first link has a VL of its own.
	freeStart bool
	// byRank is the inverse of order.
	byRank []int32
	// arrivals holds the links into each switch, by rank, where the graph has those out of it.
	arrivals []arrival
}

type arrival struct{ rank, link, from int32 }

// NewRule prepares an order. With freeStart, the first turn of each route is exempt from it.
func NewRule(g *graph.Graph, order Order, freeStart bool) *Rule {
	r := &Rule{g: g, order: order, freeStart: freeStart, byRank: make([]int32, len(order)), arrivals: make([]arrival, len(order))}
	for link, rank := range order {
		r.byRank[rank] = int32(link)
	}
	filled := make([]int32, len(g.Switches))
	for rank, l := range r.byRank {
		link := &g.Links[l]
		r.arrivals[g.Switches[link.To].FirstLink+filled[link.To]] = arrival{int32(rank), l, link.From}
		filled[link.To]++
	}
	return r
}

// A Search finds cheap trees of routes that keep to a rule. It is one goroutine's memory.
type Search struct {
	*Rule
	// total is the price of each switch's route.
	total []float32
	// floor is the least rank that a switch may leave by, because others have no way but through it.
	floor   []int32
	latest  []int32
	relays  []bool
	settled []int32
	open    heap
}

// NewSearch allocates all that Grow needs.
func (r *Rule) NewSearch() *Search {
	n := len(r.g.Switches)
	return &Search{Rule: r, total: make([]float32, n), floor: make([]int32, n), latest: make([]int32, n), relays: make([]bool, n)}
}

const unreached = math.MaxFloat32

// Grow sets via to each switch's link towards a switch, and returns those that have one,
// each after its next hop. Every switch that is connected to the destination gets one.
func (s *Search) Grow(to int32, price []float32, via []int32) []int32 {
	clear(s.floor)
	for {
		s.settle(to, price, via)
		if s.freeStart {
			s.startFreely(price, via)
		}
		if len(s.settled) == len(via) || !s.raiseFloors(to, via) {
			return s.settled[1:]
		}
	}
}

// settle is Dijkstra's search from the destination. A switch has one link for all who pass through it,
// so its choice can leave others without a legal turn.
func (s *Search) settle(to int32, price []float32, via []int32) {
	total, floor := s.total, s.floor
	for i := range via {
		via[i], total[i] = graph.None, unreached
	}
	s.settled, total[to] = s.settled[:0], 0
	s.open.push(0, to)
	for len(s.open) > 0 {
		sofar, at := s.open.pop()
		if sofar > total[at] {
			continue
		}
		s.settled = append(s.settled, at)
		limit, sw := int32(len(s.order)), &s.g.Switches[at]
		if at != to {
			limit = s.order[via[at]]
		}
		for _, a := range s.arrivals[sw.FirstLink:sw.EndLink] {
			if a.rank >= limit {
				break
			}
			if sum := sofar + price[a.link]; sum < total[a.from] && a.rank >= floor[a.from] {
				total[a.from], via[a.from] = sum, a.link
				s.open.push(sum, a.from)
			}
		}
	}
}

// startFreely lets each switch that relays for no other take any link, furthest first.
// The neighbour that it picks must then keep its own legal route.
func (s *Search) startFreely(price []float32, via []int32) {
	// A slight preference for switches that relay already leaves more of the others free.
	const newRelay = 0.1
	strict := s.settled
	clear(s.relays)
	for at := range int32(len(via)) {
		if s.total[at] == unreached {
			s.settled = append(s.settled, at)
		}
	}
	for _, at := range slices.Backward(s.settled[1:]) {
		if !s.relays[at] {
			least, sw := float32(unreached), &s.g.Switches[at]
			for l := sw.FirstLink; l < sw.EndLink; l++ {
				next := s.g.Links[l].To
				sum := s.total[next] + price[l]
				if !s.relays[next] {
					sum += newRelay
				}
				if sum < least && s.total[next] != unreached {
					least, via[at] = sum, l
				}
			}
			s.total[at] = unreached
		}
		if via[at] != graph.None {
			s.relays[s.g.Links[via[at]].To] = true
		}
	}
	// Relays keep their order, and the rest may now depend on any of them.
	var kept int
	for _, at := range strict[1:] {
		if s.relays[at] {
			kept++
			s.settled[kept] = at
		}
	}
	s.settled = s.settled[:kept+1]
	for at, link := range via {
		if link != graph.None && !s.relays[at] {
			s.settled = append(s.settled, int32(at))
		}
	}
}

// raiseFloors gives every stranded switch a way out, and reports whether that changed anything.
//
// If each switch takes the highest link from which it can still arrive, the routes form a legal tree
// that spans all the switches with any legal path. Floors along a stranded switch's route in that tree
// keep the route open. Floors only rise, so the search ends.
func (s *Search) raiseFloors(to int32, via []int32) (raised bool) {
	latest, links := s.latest, s.g.Links
	for i := range latest {
		latest[i] = graph.None
	}
	for _, l := range slices.Backward(s.byRank) {
		if link := &links[l]; link.From != to && latest[link.From] == graph.None && (link.To == to || latest[link.To] != graph.None) {
			latest[link.From] = l
		}
	}
	for at, l := range latest {
		for ; via[at] == graph.None && l != graph.None && links[l].To != to; l = latest[links[l].To] {
			if next := links[l].To; s.floor[next] <= s.order[l] {
				s.floor[next], raised = s.order[l]+1, true
			}
		}
	}
	return raised
}
