// Package dependency holds channel dependency graphs, and finds those of forwarding tables.
// A cycle in one is a credit loop.
package dependency

import (
	"iter"
	"math/bits"
	"slices"

	"github.com/weft-sm/weft/routing/internal/graph/wiring"
)

// A Set is a channel dependency graph that is kept acyclic. A vertex is one VL of one channel.
// Its position array sorts it topologically, and so is the proof that there is no credit loop.
type Set struct {
	wires      *wiring.Map
	vls, words int32
	// next holds a bit for each vertex of the switch that a vertex leads to.
	next     []uint64
	position []int32
	// trial holds the turns that Conclude may take out again.
	trial []Turn
	// refused remembers turns that close a cycle. Adding others cannot change that.
	refused map[Turn]bool
	// Effort counts the vertices that searches for cycles have visited.
	Effort int
	// cameFrom is for those searches: by vertex, one more than the vertex that led to it, or 0.
	cameFrom []int32
	hubs     hubs
}

// A Turn leads from a vertex to one of the next switch.
type Turn struct{ From, To int32 }

// NewSet returns an empty set, which is not sorted yet.
func (t Traffic) NewSet() *Set {
	vls := int32(t.Lanes.VLs())
	set := &Set{wires: t.Wires, vls: vls, words: (t.Wires.Stride*vls + 63) / 64}
	set.next = make([]uint64, set.Vertices()*int(set.words))
	return set
}

// Vertices is the number of channels times that of VLs.
func (t *Set) Vertices() int { return len(t.wires.Channels) * int(t.vls) }

// Rewired returns a copy for later wires, without the turns over the channels that were lost.
func (t *Set) Rewired(wires *wiring.Map, lost []int32) *Set {
	if t == nil {
		return nil
	}
	c := &Set{wires: wires, vls: t.vls, words: t.words, position: slices.Clone(t.position)}
	c.next = append(slices.Clone(t.next), make([]uint64, c.Vertices()*int(t.words)-len(t.next))...)
	for v := len(c.position); v < c.Vertices(); v++ {
		c.position = append(c.position, int32(v))
	}
	for _, channel := range lost {
		for v := channel * t.vls; v < (channel+1)*t.vls; v++ {
			clear(c.next[v*t.words : (v+1)*t.words])
			for from := range t.predecessors(v) {
				c.unset(Turn{from, v})
			}
		}
	}
	return c
}

// Joining returns the set with the turns of another added, but for those over lost channels, unless they close a cycle.
// It is for wires with the same numbering as both, and is the set itself if that needs no change.
func (t *Set) Joining(other *Set, wires *wiring.Map, lost []int32) (*Set, bool) {
	joined := t
	if t.wires != wires {
		joined = t.Rewired(wires, nil)
	}
	for u := range other.Beyond(joined) {
		_, fromLost := slices.BinarySearch(lost, u.From/t.vls)
		if _, toLost := slices.BinarySearch(lost, u.To/t.vls); fromLost || toLost {
			continue
		}
		if joined == t {
			joined = t.Rewired(wires, nil)
		}
		if !joined.Keep(u) {
			return nil, false
		}
	}
	return joined, true
}

func (t *Set) locate(u Turn) (*uint64, uint64) {
	bit := u.To % (t.wires.Stride * t.vls)
	return &t.next[u.From*t.words+bit/64], 1 << (bit % 64)
}

// Has reports whether the set holds a turn.
func (t *Set) Has(u Turn) bool { word, bit := t.locate(u); return *word&bit != 0 }

// Put adds a turn to a set that is not sorted yet, and returns true.
func (t *Set) Put(u Turn) bool { word, bit := t.locate(u); *word |= bit; return true }

func (t *Set) unset(u Turn) { word, bit := t.locate(u); *word &^= bit }

// Merge puts in the turns of another set for the same traffic.
func (t *Set) Merge(other *Set) {
	for i, word := range other.next {
		t.next[i] |= word
	}
}

// Intersect takes out the turns that another set for the same traffic lacks.
func (t *Set) Intersect(other *Set) {
	for i, word := range other.next {
		t.next[i] &= word
	}
}

// Beyond yields the turns that another set lacks. That may be for later wires with the same numbering.
func (t *Set) Beyond(other *Set) iter.Seq[Turn] {
	return func(yield func(Turn) bool) {
		for i, word := range t.next {
			for word &^= other.next[i]; word != 0; word &= word - 1 {
				from := int32(i) / t.words
				first := t.wires.Channels[from/t.vls].Peer * t.wires.Stride * t.vls
				if !yield(Turn{from, first + int32(i)%t.words*64 + int32(bits.TrailingZeros64(word))}) {
					return
				}
			}
		}
	}
}

func (t *Set) successors(v int32) iter.Seq[int32] {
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

func (t *Set) predecessors(v int32) iter.Seq[int32] {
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

// Sort gives the vertices their positions, by height where the turns allow it; height may be nil.
// If the turns form a cycle it returns its vertices, and the set is of no further use.
func (t *Set) Sort(height func(channel int32) int32) (cycle []int32) {
	const unplaced, placing = -1, -2
	t.position = slices.Repeat([]int32{unplaced}, t.Vertices())
	free := int32(len(t.position))
	var path []int32
	var place func(v int32) bool
	place = func(v int32) bool {
		if t.position[v] == placing {
			path = path[slices.Index(path, v):]
			return false
		}
		t.position[v], path = placing, append(path, v)
		for to := range t.successors(v) {
			if t.position[to] < 0 && !place(to) {
				return false
			}
		}
		free--
		t.position[v], path = free, path[:len(path)-1]
		return true
	}
	keys := make([]int64, len(t.position))
	for v := range int32(len(keys)) {
		keys[v] = int64(v)
		if height != nil {
			keys[v] |= int64(height(v/t.vls)) << 32
		}
	}
	if height != nil {
		slices.Sort(keys)
	}
	for _, key := range slices.Backward(keys) {
		if t.position[int32(key)] == unplaced && !place(int32(key)) {
			return path
		}
	}
	return nil
}

// Fits reports whether a turn agrees with the positions as they stand, as all those in the set do.
func (t *Set) Fits(u Turn) bool { return t.position[u.From] < t.position[u.To] }

// Add puts a turn on trial, unless it would close a cycle.
func (t *Set) Add(u Turn) bool {
	if t.Has(u) {
		return true
	}
	if !t.Fits(u) && (t.refused[u] || t.hubs.refuse(u) || !t.makeFit(u)) {
		if len(t.trial) == 0 {
			if t.refused == nil {
				t.refused = map[Turn]bool{}
			}
			t.refused[u] = true
		}
		return false
	}
	t.Put(u)
	t.trial = append(t.trial, u)
	return true
}

// Keep adds a turn for good, unless it would close a cycle.
func (t *Set) Keep(u Turn) bool {
	defer t.Conclude(true)
	return t.Add(u)
}

// Conclude keeps the turns on trial, or takes them out.
func (t *Set) Conclude(keep bool) {
	if !keep {
		for _, u := range t.trial {
			t.unset(u)
		}
	}
	t.trial = t.trial[:0]
}
