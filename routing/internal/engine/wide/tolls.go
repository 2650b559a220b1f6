package wide

import (
	"math"
	"math/rand/v2"

	"github.com/weft-sm/weft/routing/internal/graph"
)

// Steering makes some kinds of link dearer than others, depending on the destination.
type Steering interface {
	Kinds() int
	Kind(link int32) int
	// Toll is what each link of a switch costs more, except those of one kind.
	Toll(s, to int32) (toll float32, except int)
}

// steer gives each switch a row of tolls for each kind of link.
func (r *Routes) steer(s *stream, b *batch) {
	p, kinds := r.Paths, r.Steering.Kinds()
	if s.tolls == nil {
		s.tolls = make([][Width]uint32, kinds*len(r.sources))
		for i, link := range p.link {
			s.arcs[i].toll = p.g.Links[link].From*int32(kinds) + int32(r.Steering.Kind(link))
		}
	}
	for sw := range r.sources {
		tolls := s.tolls[sw*kinds:][:kinds]
		for i, to := range &b.to {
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
	s.tolls, s.favoured = append(s.tolls[:0], [Width]uint32{}), s.favoured[:0]
	for column, to := range &b.to {
		for a := r.wayDown(s, to, random); a != graph.None; a = r.wayDown(s, p.g.Links[p.link[a]].From, random) {
			if s.arcs[a].toll == 0 {
				s.arcs[a].toll, s.tolls, s.favoured = int32(len(s.tolls)), append(s.tolls, [Width]uint32{}), append(s.favoured, a)
			}
			s.tolls[s.arcs[a].toll][column] = -(uint32(discount*p.unit) << 8)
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
