package dependency

import (
	"cmp"
	"math"
	"slices"
)

// makeFit follows the method of Pearce and Kelly: among the vertices between its ends,
// those that lead to it move ahead of those that it leads to.
func (t *Set) makeFit(u Turn) bool {
	low, high := t.position[u.To], t.position[u.From]
	later := t.reach(u.To, u.From, low, high, false)
	if later == nil {
		return false
	}
	earlier := t.reach(u.From, u.To, low, high, true)
	byPosition := func(a, b int32) int { return cmp.Compare(t.position[a], t.position[b]) }
	slices.SortFunc(earlier, byPosition)
	slices.SortFunc(later, byPosition)
	moved := append(earlier, later...)
	places := make([]int32, len(moved))
	for i, v := range moved {
		places[i] = t.position[v]
	}
	slices.Sort(places)
	for i, v := range moved {
		t.position[v] = places[i]
	}
	return true
}

// reach returns the vertices between two positions that start is connected to, or nil if goal is one.
func (t *Set) reach(start, goal, low, high int32, backwards bool) []int32 {
	if t.cameFrom == nil {
		t.cameFrom = make([]int32, t.Vertices())
	}
	found, from := []int32{start}, start
	t.cameFrom[start] = start + 1
	visit := func(v int32) bool {
		if at := t.position[v]; at >= low && at <= high && t.cameFrom[v] == 0 {
			t.cameFrom[v], found = from+1, append(found, v)
		}
		return v != goal
	}
	arrived := func() bool { return goal >= 0 && t.cameFrom[goal] != 0 }
	for i := 0; i < len(found) && !arrived(); i++ {
		from = found[i]
		if backwards {
			t.predecessors(from)(visit)
		} else {
			t.successors(from)(visit)
		}
	}
	var cycle []int32
	for v := goal; arrived() && v != start; v = t.cameFrom[v] - 1 {
		cycle = append(cycle, v)
	}
	closes := arrived()
	for _, v := range found {
		t.cameFrom[v] = 0
	}
	t.Effort += len(found)
	if !closes {
		return found
	}
	if len(found) >= longSearch {
		t.learnFrom(cycle)
	}
	return nil
}

// On a large tree thousands of turns may be refused, each after a search of the whole fabric, for cycles that all
// pass the same few vertices. A vertex that cyclesPerHub long searches have found becomes a hub, which spares the rest.
const (
	longSearch   = 4096
	cyclesPerHub = 8
)

type hubs struct {
	// leadsTo and comesFrom hold, by vertex, a bit for each of the last 64 hubs.
	leadsTo, comesFrom []uint64
	count              int
	cycles             map[int32]int
}

func (h *hubs) refuse(u Turn) bool { return h.count > 0 && h.leadsTo[u.To]&h.comesFrom[u.From] != 0 }

func (t *Set) learnFrom(cycle []int32) {
	h := &t.hubs
	if h.cycles == nil {
		h.cycles, h.leadsTo, h.comesFrom = map[int32]int{}, make([]uint64, t.Vertices()), make([]uint64, t.Vertices())
	}
	for _, v := range cycle {
		h.cycles[v]++
	}
	i := slices.IndexFunc(cycle, func(v int32) bool { return h.cycles[v] >= cyclesPerHub })
	if i < 0 {
		return
	}
	// What is learnt must hold whatever becomes of the turns on trial.
	for _, u := range t.trial {
		t.unset(u)
	}
	bit := uint64(1) << (h.count % 64)
	for side, marks := range [][]uint64{h.comesFrom, h.leadsTo} {
		for v := range marks {
			marks[v] &^= bit
		}
		for _, v := range t.reach(cycle[i], -1, 0, math.MaxInt32, side == 1) {
			marks[v] |= bit
		}
	}
	for _, u := range t.trial {
		t.Put(u)
	}
	h.count++
	clear(h.cycles)
}
