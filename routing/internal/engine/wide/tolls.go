package wide

import (
	"math"
	"math/rand/v2"
	"slices"

	"github.com/weft-sm/weft/routing/internal/graph"
)

// Steering makes some kinds of link dearer than others, depending on the destination.
type Steering interface {
	Kinds() int
	Kind(link int32) int
	// Toll is what each link of a switch costs more, except those of one kind.
	Toll(s, to int32) (toll float32, except int)
}

// mostToll is the most that tolls add to a link, in units.
const mostToll = 17

func (r *Routes) setTolls(s *stream, b *batch, seed int) {
	for i, row := range s.rowOf {
		s.arcs[i].toll = row
	}
	s.rowOf = s.rowOf[:0]
	if r.Steering != nil {
		r.steer(s, b)
	} else {
		r.gather(s, b, seed)
	}
	s.tolls = s.shared
	if g := r.Paths.g; b.lids[0] != g.Ends[g.Owner[b.lids[0]]].LID {
		r.deter(s, b)
	}
}

// deter raises the price of the links that a port's earlier LIDs take, and by half as much that of the cables beside them.
func (r *Routes) deter(s *stream, b *batch) {
	p := r.Paths
	s.own = slices.Grow(s.own[:0], len(s.arcs)+1)[:len(s.arcs)+1]
	for i := range s.arcs {
		s.own[i], s.rowOf = s.shared[s.arcs[i].toll], append(s.rowOf, s.arcs[i].toll)
		s.arcs[i].toll = int32(i)
	}
	s.tolls = s.own
	half, most := int32(r.Apart*p.unit/2)<<8, int32(mostToll*p.unit)<<8
	for column, lid := range b.lids {
		// Any discount goes first.
		raise := func(arc int32) { s.own[arc][column] = uint32(min(max(int32(s.own[arc][column]), 0)+half, most)) }
		for sibling := max(int(p.g.Ends[p.g.Owner[lid]].LID), int(lid)-mostToll+1); sibling < int(lid); sibling++ {
			for sw := range r.sources {
				taken, _ := p.beyond(sw, r.exit(int32(sw), uint16(sibling)))
				if taken == graph.None {
					continue
				}
				raise(taken)
				raise(taken)
				for arc := p.beside[taken]; arc != taken; arc = p.beside[arc] {
					raise(arc)
				}
			}
		}
	}
}

// steer gives each switch a row of tolls for each kind of link.
func (r *Routes) steer(s *stream, b *batch) {
	p, kinds := r.Paths, r.Steering.Kinds()
	if s.shared == nil {
		s.shared = make([][Width]uint32, kinds*len(r.sources))
		for i, link := range p.link {
			s.arcs[i].toll = p.g.Links[link].From*int32(kinds) + int32(r.Steering.Kind(link))
		}
	}
	for sw := range r.sources {
		tolls := s.shared[sw*kinds:][:kinds]
		for i, to := range b.to[:len(b.lids)] {
			toll, except := r.Steering.Toll(int32(sw), to)
			for k := range tolls {
				tolls[k][i] = uint32(toll*p.unit) << 8
			}
			tolls[except][i] = 0
		}
	}
}

// gather gives a discount on the cheapest way down from the spines to each destination. Flows to one host never
// compete, so routes that come down together meet the fewest others. Left alone they would spread evenly, which
// gives the next destination no reason to do better.
func (r *Routes) gather(s *stream, b *batch, seed int) {
	const discount = 0.9 // of the price of an idle link
	p, random := r.Paths, rand.NewPCG(uint64(seed), 0)
	for _, a := range s.favoured {
		s.arcs[a].toll = 0
	}
	s.shared, s.favoured = append(s.shared[:0], [Width]uint32{}), s.favoured[:0]
	for column, to := range b.to[:len(b.lids)] {
		for a := r.wayDown(s, to, random); a != graph.None; a = r.wayDown(s, p.g.Links[p.link[a]].From, random) {
			if s.arcs[a].toll == 0 {
				s.arcs[a].toll, s.shared, s.favoured = int32(len(s.shared)), append(s.shared, [Width]uint32{}), append(s.favoured, a)
			}
			s.shared[s.arcs[a].toll][column] = -(uint32(discount*p.unit) << 8)
		}
	}
}

// wayDown returns the cheapest arc from a higher switch, or None.
// Noise keeps the columns from all taking the same of several idle ones.
func (r *Routes) wayDown(s *stream, to int32, random *rand.PCG) int32 {
	p, best, least := r.Paths, int32(graph.None), uint64(math.MaxUint64)
	noise := uint64(p.unit / 2)
	for _, link := range p.g.LinksOf(to) {
		if r.height[link.To] > r.height[to] {
			a := p.arcOf[link.Back]
			if price := uint64(s.keys[a]>>8) + random.Uint64()>>32*noise>>32; price < least {
				best, least = a, price
			}
		}
	}
	return best
}
