package turns

import (
	"math"
	"math/rand/v2"
	"slices"
	"sync"
)

// A sifter improves a ranking by moving one link at a time to the place where its turns weigh most.
type sifter struct {
	*Weights
	inTree []bool
	random *rand.Rand
	place  []uint64
	// ins and outs hold the links into and out of each switch, by place. Each list ends with one at lastPlace.
	ins, outs []placed
	sequence  []int32
	gains     [2][256]mark
}

type placed struct {
	place uint64
	link  int32
	// offset is that of the link's turns among the weights.
	offset int32
}

const lastPlace = 1 << 62

const draws, mostGaps = 512, 512

// gumbel returns Gumbel's noise: the greatest of some scores with it added is a Boltzmann sample.
var gumbel = sync.OnceValue(func() []float32 {
	random, noise := rand.New(rand.NewPCG(0, 1)), make([]float32, draws+mostGaps)
	for i := range noise {
		noise[i] = float32(-math.Log(random.ExpFloat64()))
	}
	return noise
})

func newSifter(w *Weights, inTree []bool, ranking Ranking, seed uint64) *sifter {
	g := w.g
	s := &sifter{
		Weights: w, inTree: inTree, random: rand.New(rand.NewPCG(seed, 0)), place: make([]uint64, len(ranking)),
		ins: make([]placed, len(g.Links)+len(g.Switches)), outs: make([]placed, len(g.Links)+len(g.Switches)), sequence: make([]int32, len(ranking)),
	}
	for link := range s.sequence {
		s.sequence[link] = int32(link)
	}
	s.arrange(ranking)
	return s
}

// arrange spaces the places evenly.
func (s *sifter) arrange(ranking Ranking) {
	g, byRank, gap := s.g, make([]int32, len(ranking)), lastPlace/uint64(len(ranking)+1)
	for link, rank := range ranking {
		byRank[rank], s.place[link] = int32(link), uint64(rank+1)*gap
	}
	ins, outs := make([]int32, len(g.Switches)), make([]int32, len(g.Switches))
	for _, l := range byRank {
		from, to, entry := g.Links[l].From, g.Links[l].To, placed{s.place[l], l, s.offset[l]}
		s.at(s.outs, from)[outs[from]], s.at(s.ins, to)[ins[to]] = entry, entry
		outs[from]++
		ins[to]++
	}
	for sw := range int32(len(g.Switches)) {
		s.at(s.ins, sw)[ins[sw]].place, s.at(s.outs, sw)[outs[sw]].place = lastPlace, lastPlace
	}
}

func (s *sifter) at(lists []placed, sw int32) []placed {
	return lists[s.g.Switches[sw].FirstLink+sw : s.g.Switches[sw].EndLink+sw+1]
}

func (s *sifter) ranking() Ranking {
	// The places are sorted by their high bits, with the link in the low ones, and then the few that those leave open.
	const linkBits = 24
	keys, ranking := make([]uint64, len(s.place)), make(Ranking, len(s.place))
	for link, place := range s.place {
		keys[link] = place>>linkBits<<linkBits | uint64(link)
	}
	slices.Sort(keys)
	for i := range keys {
		keys[i] &= 1<<linkBits - 1
		for k := i; k > 0 && s.place[keys[k-1]] > s.place[keys[k]]; k-- {
			keys[k-1], keys[k] = keys[k], keys[k-1]
		}
	}
	for rank, link := range keys {
		ranking[link] = int32(rank)
	}
	return ranking
}

// sift moves each link once, give or take the heat.
func (s *sifter) sift(heat float32) {
	luck, crowded := gumbel(), false
	s.random.Shuffle(len(s.sequence), func(a, b int) { s.sequence[a], s.sequence[b] = s.sequence[b], s.sequence[a] })
	for _, link := range s.sequence {
		random := s.random.Uint64()
		low, high := s.bestGap(link, heat, luck[random%draws:])
		if width := high - low; width < 4 {
			crowded = true
		} else if width < 1<<24 {
			crowded = true
			s.move(link, low+width/2)
		} else {
			s.move(link, low+width/4+width>>17*(random>>48))
		}
	}
	if crowded {
		s.arrange(s.ranking())
	}
}

// bestGap returns the places of the two neighbours between which a link's turns weigh most.
func (s *sifter) bestGap(link int32, heat float32, luck []float32) (low, high uint64) {
	l := &s.g.Links[link]
	ins, outs := s.at(s.ins, l.From), s.at(s.outs, l.To)
	least, most := uint64(0), uint64(lastPlace)
	if s.inTree[link] {
		for _, in := range ins[:len(ins)-1] {
			if s.inTree[in.link] && in.link != l.Back {
				least = in.place
			}
		}
		for _, out := range slices.Backward(outs[:len(outs)-1]) {
			if s.inTree[out.link] && out.link != l.Back {
				most = out.place
			}
		}
	}
	// Passing a link in wins its turn, and passing a link out loses one. Turns without weight divide no gap.
	gains := &s.gains
	var counts [2]uint8
	weight, offset := s.weight, s.offset[link]
	n := uint8(0)
	for _, in := range ins[:len(ins)-1] {
		w := weight[in.offset+link]
		gains[0][n] = mark{in.place, w}
		if math.Float32bits(w) != 0 {
			n++
		}
	}
	gains[0][n], counts[0], n = mark{place: lastPlace}, n, 0
	for _, out := range outs[:len(outs)-1] {
		w := weight[offset+out.link]
		gains[1][n] = mark{out.place, -w}
		if math.Float32bits(w) != 0 {
			n++
		}
	}
	gains[1][n], counts[1] = mark{place: lastPlace}, n
	var won float32
	var a, b uint8
	best, from := float32(math.Inf(-1)), least
	for k := range int(counts[0]) + int(counts[1]) + 1 {
		side := uint8((gains[1][b].place - gains[0][a].place) >> 63)
		m := gains[side&1][a^(a^b)&-side]
		a, b = a+1-side, b+side
		if to := min(m.place, most); from < to {
			if score := won + heat*luck[k]; score > best {
				best, low, high = score, from, to
			}
		}
		from, won = max(from, m.place), won+m.gain
	}
	return low, high
}

// A mark is a place in the ranking past which a link gains or loses a turn.
type mark struct {
	place uint64
	gain  float32
}

func (s *sifter) move(link int32, place uint64) {
	entry := placed{place, link, s.offset[link]}
	for _, list := range [...][]placed{s.at(s.outs, s.g.Links[link].From), s.at(s.ins, s.g.Links[link].To)} {
		i := 0
		for list[i].link != link {
			i++
		}
		for ; i > 0 && list[i-1].place > place; i-- {
			list[i] = list[i-1]
		}
		for ; list[i+1].place < place; i++ {
			list[i] = list[i+1]
		}
		list[i] = entry
	}
	s.place[link] = place
}
