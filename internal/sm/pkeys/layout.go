package pkeys

import (
	"slices"

	"github.com/weft-sm/weft/internal/policy/partition"
	"github.com/weft-sm/weft/internal/subnet"
)

// A layout is a P_Key table to write, and what had to give way to make it.
type layout struct {
	// table has no trailing empty slots.
	table []uint16
	// leftOut did not fit, and reused took a slot that a queue pair may still refer to.
	leftOut, reused []uint16
}

// arrange fits keys into a table of some capacity, so that those it holds already stay in their
// slots. Free slots below floor are taken only when there is no other.
func arrange(current []uint16, want partition.Keys, capacity, floor int) layout {
	if holdsJust(current, want) {
		return layout{table: current}
	}
	slots := make(map[uint16]int, len(current))
	findSurvivors(slots, current, want.List)
	keys, leftOut := fitting(want, slots, capacity)
	l := layout{table: make([]uint16, min(capacity, max(floor, len(current))+len(keys))), leftOut: leftOut}
	first := want.First
	if !slices.Contains(keys, first) {
		first = 0
	}
	if first == 0 {
		first = vacantDefault(keys, slots)
	}
	var homeless []uint16
	for _, key := range keys {
		switch slot, ok := slots[key]; {
		case key == first:
			l.table[0] = key
		case ok && (slot != 0 || first == 0):
			l.table[slot] = key
		default:
			homeless = append(homeless, key)
		}
	}
	next, wrapped := floor, false
	for _, key := range homeless {
		for ; next >= len(l.table) || l.table[next] != 0; next++ {
			if next >= len(l.table) {
				next, wrapped = -1, true
			}
		}
		if l.table[next] = key; wrapped {
			l.reused = append(l.reused, key)
		}
	}
	l.table = subnet.TrimPKeys(l.table)
	return l
}

// holdsJust is a quick test for the usual case, of a short table without gaps that needs no change.
func holdsJust(table []uint16, want partition.Keys) bool {
	const short = 16
	return len(table) == len(want.List) && len(table) > 0 && len(table) <= short && (want.First == 0 || want.First == table[0]) &&
		!slices.ContainsFunc(want.List, func(key uint16) bool { return !slices.Contains(table, key) })
}

// findSurvivors enters the slot of each wanted key that a table holds, with either membership.
func findSurvivors(slots map[uint16]int, current, wanted []uint16) {
	held := make(map[uint16]int, len(current))
	for slot, key := range slices.Backward(current) {
		held[key] = slot
	}
	for _, flip := range []uint16{0, partition.Full} {
		for _, key := range wanted {
			if _, placed := slots[key]; placed {
				continue
			}
			if slot, ok := held[key^flip]; ok {
				slots[key] = slot
				delete(held, key^flip)
			}
		}
	}
}

// vacantDefault returns the default partition's key if slot 0 is unclaimed, else 0. IPoIB uses that slot.
func vacantDefault(keys []uint16, slots map[uint16]int) uint16 {
	for _, slot := range slots {
		if slot == 0 {
			return 0
		}
	}
	for _, key := range slices.Backward(keys) {
		if key&^partition.Full == partition.DefaultKey {
			return key
		}
	}
	return 0
}

// fitting chooses the keys that a table can hold: the default partition's, then the one for slot 0,
// then those it holds already, then the others.
func fitting(want partition.Keys, slots map[uint16]int, capacity int) (keys, leftOut []uint16) {
	if len(want.List) <= capacity {
		return want.List, nil
	}
	hasFullDefault := slices.Contains(want.List, partition.DefaultKey|partition.Full)
	rank := func(key uint16) int {
		_, held := slots[key]
		return slices.Index([]bool{key == partition.DefaultKey|partition.Full || key == partition.DefaultKey && !hasFullDefault, key == want.First, held, true}, true)
	}
	keys = slices.Clone(want.List)
	slices.SortStableFunc(keys, func(a, b uint16) int { return rank(a) - rank(b) })
	return keys[:capacity], keys[capacity:]
}
