package turns

import (
	"math"
	"slices"

	"github.com/weft-sm/weft/routing/internal/graph"
)

// A Rule is a ranking, arranged for searches. It is immutable.
type Rule struct {
	g       *graph.Graph
	ranking Ranking
	// freeStart exempts the first turn of a route, because its first link has a VL of its own.
	freeStart bool
	// byRank is the inverse of ranking.
	byRank []int32
	// arrivals holds the links into each switch, by rank, where the graph has those out of it.
	arrivals []arrival
	// to is Links[i].To, packed for the cache.
	to []int32
}

type arrival struct{ rank, link, from int32 }

// NewRule prepares a ranking. With freeStart, the first turn of each route is exempt from it.
func NewRule(g *graph.Graph, ranking Ranking, freeStart bool) *Rule {
	r := &Rule{g: g, ranking: ranking, freeStart: freeStart, byRank: make([]int32, len(ranking)), arrivals: make([]arrival, len(ranking))}
	for link, rank := range ranking {
		r.byRank[rank], r.to = int32(link), append(r.to, g.Links[link].To)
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
	// No link costs less than 1, so the switches whose totals have the same whole part cannot improve each
	// other. open holds them by that part, and needs no sorting.
	open [buckets][]entry
}

type entry struct {
	total float32
	at    int32
}

// buckets also limits the price of a link.
const buckets = 256

// NewSearch allocates all that Grow needs.
func (r *Rule) NewSearch() *Search {
	n := len(r.g.Switches)
	return &Search{Rule: r, total: make([]float32, n), floor: make([]int32, n), latest: make([]int32, n), relays: make([]bool, n)}
}

var unreached = float32(math.Inf(1))

// Grow sets via to each switch's link towards a switch, and returns those that have one,
// each after its next hop. Every switch that is connected to the destination gets one. Prices are at least 1.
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
	s.open[0] = append(s.open[0], entry{0, to})
	for whole, waiting := 0, 1; waiting > 0; whole++ {
		bucket := s.open[whole%buckets]
		s.open[whole%buckets], waiting = bucket[:0], waiting-len(bucket)
		for _, e := range bucket {
			if e.total > total[e.at] {
				continue
			}
			s.settled = append(s.settled, e.at)
			limit, sw := int32(len(s.ranking)), &s.g.Switches[e.at]
			if e.at != to {
				limit = s.ranking[via[e.at]]
			}
			for _, a := range s.arrivals[sw.FirstLink:sw.EndLink] {
				if a.rank >= limit {
					break
				}
				if sum := e.total + price[a.link]; sum < total[a.from] && a.rank >= floor[a.from] {
					sum = min(sum, e.total+buckets-2)
					total[a.from], via[a.from] = sum, a.link
					s.open[int(sum)%buckets], waiting = append(s.open[int(sum)%buckets], entry{sum, a.from}), waiting+1
				}
			}
		}
	}
}

// startFreely lets each switch that relays for no other take any link, furthest first.
// The neighbour that it picks must then keep its own legal route.
func (s *Search) startFreely(price []float32, via []int32) {
	// A slight preference for switches that relay already leaves more of the others free.
	const preference = 0.1
	strict := s.settled
	clear(s.relays)
	for at := range int32(len(via)) {
		if s.total[at] == unreached {
			s.settled = append(s.settled, at)
		}
	}
	total := s.total
	for i := len(s.settled) - 1; i > 0; i-- {
		at := s.settled[i]
		if !s.relays[at] {
			sw := &s.g.Switches[at]
			if best := cheapest(s.to[sw.FirstLink:sw.EndLink], price[sw.FirstLink:sw.EndLink], total); best >= 0 {
				via[at] = sw.FirstLink + int32(best)
			}
			total[at] = unreached
		}
		if link := via[at]; link != graph.None && !s.relays[s.to[link]] {
			s.relays[s.to[link]] = true
			total[s.to[link]] -= preference
		}
	}
	// Relays keep their sequence, and the rest may now depend on any of them.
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

// cheapest returns the link with the least sum of its price and the total beyond it, or -1 if none is finite.
func cheapest(to []int32, price, total []float32) int {
	// Positive floats sort as their bits do, which spares the loop a branch that cannot be predicted.
	least := uint64(math.Float32bits(unreached)) << 32
	none := least
	for i, next := range to {
		least = min(least, uint64(math.Float32bits(total[next]+price[i]))<<32|uint64(i))
	}
	if least == none {
		return -1
	}
	return int(uint32(least))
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
			if next := links[l].To; s.floor[next] <= s.ranking[l] {
				s.floor[next], raised = s.ranking[l]+1, true
			}
		}
	}
	return raised
}
