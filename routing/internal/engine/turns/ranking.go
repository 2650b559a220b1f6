package turns

import (
	"slices"

	"github.com/weft-sm/weft/routing/internal/graph"
)

// A Ranking gives each link its own rank, from 0. A route may turn onto any link of a higher rank.
type Ranking []int32

// Effort says how to improve on a first ranking.
type Effort struct {
	// UpDown starts from the ranking of up/down routing on the tree, which leaves every pair many paths.
	// Otherwise the start follows the weights, and allows all the turns that have some if they form no cycle.
	UpDown bool
	// Rounds is how often each link moves to its best place among the others.
	Rounds int
	// Heat, in mean weights, is the loss that early moves may accept to escape from a local optimum.
	Heat float64
	Seed uint64
}

// Rank finds a ranking that allows every turn of the tree, and much of the weight.
func (w *Weights) Rank(tree Tree, effort Effort) Ranking {
	r := ranker{Weights: w, inTree: tree.links(w.g)}
	var ranking Ranking
	lost := true
	if effort.UpDown {
		ranking = tree.upDown(w.g)
	} else {
		ranking, lost = r.peel()
	}
	var sum float64
	for _, weight := range w.weight {
		sum += float64(weight)
	}
	if !lost {
		return ranking
	}
	s := newSifter(w, r.inTree, ranking, effort.Seed)
	for round := effort.Rounds - 1; round >= 0; round-- {
		s.sift(float32(effort.Heat * sum / float64(len(w.weight)) * float64(round) / float64(effort.Rounds)))
	}
	return s.ranking()
}

type ranker struct {
	*Weights
	inTree []bool
}

// A neighbour is a link that comes straight before or after another. A binding turn is the tree's.
type neighbour func(link int32, weight float32, binding bool)

func (r *ranker) before(link int32, visit neighbour) {
	sw := &r.g.Switches[r.g.Links[link].From]
	for l := sw.FirstLink; l < sw.EndLink; l++ {
		if in := r.g.Links[l].Back; l != link {
			visit(in, r.of(in, link), r.inTree[in] && r.inTree[link])
		}
	}
}

func (r *ranker) after(link int32, visit neighbour) {
	sw := &r.g.Switches[r.g.Links[link].To]
	for out := sw.FirstLink; out < sw.EndLink; out++ {
		if out != r.g.Links[link].Back {
			visit(out, r.of(link, out), r.inTree[link] && r.inTree[out])
		}
	}
}

// A stake is what is left of the turns onto and off a link that has no rank yet.
type stake struct {
	onto, off       float64
	wanted, binding int32
}

// regret is the weight lost by giving the link the next rank, for the weight won.
func (s *stake) regret() float32 {
	const least = 1e-6
	if s.wanted == 0 {
		return 0
	}
	return float32(max(s.onto, least) / max(s.off, least))
}

func (s *stake) add(weight float32, binding bool, sign int32) {
	s.onto += float64(sign) * float64(weight)
	if weight > 0 {
		s.wanted += sign
	}
	if binding {
		s.binding += sign
	}
}

// peel is a topological sort that breaks each cycle where it has least to regret, but never in the tree.
func (r *ranker) peel() (ranking Ranking, lost bool) {
	ranking = graph.Nones(len(r.g.Links))
	stakes := make([]stake, len(ranking))
	var ready graph.Heap
	offer := func(link int32) {
		if stakes[link].binding == 0 && ranking[link] == graph.None {
			ready.Push(stakes[link].regret(), link)
		}
	}
	for link := range int32(len(ranking)) {
		r.before(link, func(in int32, weight float32, binding bool) {
			stakes[link].add(weight, binding, +1)
			stakes[in].off += float64(weight)
		})
	}
	for link := range int32(len(ranking)) {
		offer(link)
	}
	for rank := int32(0); int(rank) < len(ranking); {
		regret, link := ready.Pop()
		if ranking[link] != graph.None || regret < stakes[link].regret() {
			offer(link) // its regret has grown since
			continue
		}
		ranking[link], rank, lost = rank, rank+1, lost || regret > 0
		r.before(link, func(in int32, weight float32, _ bool) { stakes[in].off -= float64(weight) })
		r.after(link, func(out int32, weight float32, binding bool) {
			if weight > 0 || binding {
				stakes[out].add(weight, binding, -1)
				offer(out)
			}
		})
	}
	return ranking, lost
}

// rankBy ranks the links by a key, and then by number.
func rankBy(key []uint32) Ranking {
	links, ranking := make([]uint64, len(key)), make(Ranking, len(key))
	for link, k := range key {
		links[link] = uint64(k)<<32 | uint64(link)
	}
	slices.Sort(links)
	for rank, link := range links {
		ranking[uint32(link)] = int32(rank)
	}
	return ranking
}
