package wide

import (
	"github.com/weft-sm/weft/routing/internal/engine/turns"
	"github.com/weft-sm/weft/routing/internal/graph"
	"github.com/weft-sm/weft/routing/internal/parallel"
)

// A tree is the routes of one column. Its arrays have one more switch, to which those without an arc lead.
type tree struct {
	// arc is each switch's exit or None, next the switch beyond it, and flow the hosts whose traffic takes it.
	arc, next, flow []int32
	sorter
}

// A sorter lists switches so that each comes after all that send to it.
type sorter struct {
	// users counts the senders that are not listed yet.
	users, list []int32
	count       int
}

func newSorter(switches int) sorter {
	return sorter{users: make([]int32, switches+1), list: make([]int32, switches+1)}
}

// start lists the switches without users. The extra one is never listed.
func (s *sorter) start() {
	s.count = 0
	s.users[len(s.users)-1]++
	for sw := range int32(len(s.users) - 1) {
		s.offer(sw)
	}
}

// offer lists a switch if it has no users. A branch here could not be predicted.
func (s *sorter) offer(sw int32) {
	s.list[s.count] = sw
	s.count += int(uint32(s.users[sw]-1) >> 31)
}

// release tells a switch that one of its users is done.
func (s *sorter) release(sw int32) {
	s.users[sw]--
	s.offer(sw)
}

func newTree(switches int) *tree {
	return &tree{graph.Nones(switches + 1), make([]int32, switches), make([]int32, switches+1), newSorter(switches)}
}

func (t *tree) follow(p *Paths, sources []int32, exits [][Width]uint8, column int) {
	clear(t.users)
	for s := range exits {
		t.arc[s], t.next[s] = p.beyond(s, exits[s][column])
		t.users[t.next[s]]++
	}
	copy(t.flow, sources)
	t.start()
	for i := 0; i < t.count; i++ { //nolint:intrange // release adds to the count
		s := t.list[i]
		t.flow[t.next[s]] += t.flow[s]
		t.release(t.next[s])
	}
}

// AddTurns adds the routes between hosts to the weights of their turns.
// With freeStart, the first turn of a route does not count.
func (r *Routes) AddTurns(weights *turns.Weights, freeStart bool) {
	// A sum of floats depends on its sequence, so the shares do not follow the number of workers.
	p, shares := r.Paths, [...]*turns.Weights{weights, turns.NewWeights(r.Paths.g)}
	parallel.Run(r.Workers, len(shares), func(_, k int) {
		t := newTree(len(r.sources))
		for number := k; number < r.loaded; number += len(shares) {
			for column := range r.batches[number].lids {
				t.follow(p, r.sources, r.batches[number].exits, column)
				for s, next := range t.next {
					turning := t.flow[s]
					if freeStart {
						turning -= r.sources[s]
					}
					if t.arc[next] != graph.None {
						shares[k].Add(p.link[t.arc[s]], p.link[t.arc[next]], turning)
					}
				}
			}
		}
	})
	weights.Merge(shares[1])
}
