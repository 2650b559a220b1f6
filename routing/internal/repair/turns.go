package repair

import (
	"cmp"
	"iter"
	"math/bits"
	"slices"

	"github.com/weft-sm/weft/routing/internal/graph/wiring"
)

// A turnSet is a channel dependency graph that is kept acyclic. A vertex is one VL of one channel.
// Its position array sorts it topologically, and so is the proof that there is no credit loop.
type turnSet struct {
	wires      *wiring.Map
	vls, words int32
	// next holds a bit for each vertex of the switch that a vertex leads to.
	next     []uint64
	position []int32
	// trial holds the turns that rollback would take out again.
	trial []turn
	// refused remembers turns that close a cycle. Adding others cannot change that.
	refused map[turn]bool
	// effort counts the vertices that searches for cycles have visited.
	effort int
	seen   []bool
}

type turn struct{ from, to int32 }

func newTurnSet(wires *wiring.Map, vls int) *turnSet {
	t := &turnSet{wires: wires, vls: int32(vls), words: (wires.Stride*int32(vls) + 63) / 64}
	t.next = make([]uint64, t.vertices()*int(t.words))
	return t
}

func (t *turnSet) vertices() int { return len(t.wires.Channels) * int(t.vls) }

// rewired returns a copy for later wires, without the turns over the channels that were lost.
func (t *turnSet) rewired(wires *wiring.Map, lost []int32) *turnSet {
	if t == nil {
		return nil
	}
	c := &turnSet{wires: wires, vls: t.vls, words: t.words, position: slices.Clone(t.position)}
	c.next = append(slices.Clone(t.next), make([]uint64, c.vertices()*int(t.words)-len(t.next))...)
	for v := len(c.position); v < c.vertices(); v++ {
		c.position = append(c.position, int32(v))
	}
	for _, channel := range lost {
		for v := channel * t.vls; v < (channel+1)*t.vls; v++ {
			clear(c.next[v*t.words : (v+1)*t.words])
			for from := range t.predecessors(v) {
				c.unset(turn{from, v})
			}
		}
	}
	return c
}

func (t *turnSet) locate(u turn) (*uint64, uint64) {
	bit := u.to % (t.wires.Stride * t.vls)
	return &t.next[u.from*t.words+bit/64], 1 << (bit % 64)
}

func (t *turnSet) has(u turn) bool { word, bit := t.locate(u); return *word&bit != 0 }
func (t *turnSet) set(u turn)      { word, bit := t.locate(u); *word |= bit }
func (t *turnSet) unset(u turn)    { word, bit := t.locate(u); *word &^= bit }

func (t *turnSet) merge(other *turnSet) {
	for i, word := range other.next {
		t.next[i] |= word
	}
}

func (t *turnSet) successors(v int32) iter.Seq[int32] {
	return func(yield func(int32) bool) {
		first := t.wires.Channels[v/t.vls].Peer * t.wires.Stride * t.vls
		for i, word := range t.next[v*t.words : (v+1)*t.words] {
			for ; word != 0; word &= word - 1 {
				if !yield(first + int32(i*64+bits.TrailingZeros64(word))) {
					return
				}
			}
		}
	}
}

func (t *turnSet) predecessors(v int32) iter.Seq[int32] {
	return func(yield func(int32) bool) {
		s, _ := t.wires.Split(v / t.vls)
		bit := v - s*t.wires.Stride*t.vls
		for _, c := range t.wires.Ports(s) {
			if c.Peer < 0 {
				continue
			}
			first := t.wires.Channel(c.Peer, c.PeerPort) * t.vls
			for from := first; from < first+t.vls; from++ {
				if t.next[from*t.words+bit/64]>>(bit%64)&1 != 0 && !yield(from) {
					return
				}
			}
		}
	}
}

// sort gives the vertices their positions, by height where they allow it. It fails if they form a cycle.
func (t *turnSet) sort(height func(channel int32) int32) bool {
	const unplaced, placing = -1, -2
	t.position = slices.Repeat([]int32{unplaced}, t.vertices())
	free := int32(len(t.position))
	var place func(v int32) bool
	place = func(v int32) bool {
		if t.position[v] != unplaced {
			return t.position[v] != placing
		}
		t.position[v] = placing
		for to := range t.successors(v) {
			if t.position[to] < 0 && !place(to) {
				return false
			}
		}
		free--
		t.position[v] = free
		return true
	}
	keys := make([]int64, len(t.position))
	for v := range int32(len(keys)) {
		keys[v] = int64(height(v/t.vls))<<32 | int64(v)
	}
	slices.Sort(keys)
	for _, key := range slices.Backward(keys) {
		if !place(int32(key)) {
			return false
		}
	}
	return true
}

// fits reports whether a turn agrees with the positions as they stand, as all those in the set do.
func (t *turnSet) fits(u turn) bool { return t.position[u.from] < t.position[u.to] }

// add puts a turn on trial, unless it would close a cycle.
func (t *turnSet) add(u turn) bool {
	if t.has(u) {
		return true
	}
	if !t.fits(u) && (t.refused[u] || !t.makeFit(u)) {
		if len(t.trial) == 0 {
			if t.refused == nil {
				t.refused = map[turn]bool{}
			}
			t.refused[u] = true
		}
		return false
	}
	t.set(u)
	t.trial = append(t.trial, u)
	return true
}

// conclude keeps the turns on trial, or takes them out.
func (t *turnSet) conclude(keep bool) {
	if !keep {
		for _, u := range t.trial {
			t.unset(u)
		}
	}
	t.trial = t.trial[:0]
}

// makeFit follows the method of Pearce and Kelly: among the vertices between its ends,
// those that lead to it move ahead of those that it leads to.
func (t *turnSet) makeFit(u turn) bool {
	low, high := t.position[u.to], t.position[u.from]
	later := t.reach(u.to, u.from, low, high, false)
	if later == nil {
		return false
	}
	earlier := t.reach(u.from, u.to, low, high, true)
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
func (t *turnSet) reach(start, goal, low, high int32, backwards bool) []int32 {
	if t.seen == nil {
		t.seen = make([]bool, t.vertices())
	}
	found := []int32{start}
	t.seen[start] = true
	visit := func(v int32) bool {
		if at := t.position[v]; at >= low && at <= high && !t.seen[v] {
			t.seen[v], found = true, append(found, v)
		}
		return v != goal
	}
	for i := 0; i < len(found) && !t.seen[goal]; i++ {
		if backwards {
			t.predecessors(found[i])(visit)
		} else {
			t.successors(found[i])(visit)
		}
	}
	cycle := t.seen[goal]
	for _, v := range found {
		t.seen[v] = false
	}
	t.effort += len(found)
	if cycle {
		return nil
	}
	return found
}
