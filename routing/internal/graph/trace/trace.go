// Package trace follows forwarding tables, one LID at a time, from every switch at once.
package trace

import (
	"github.com/weft-sm/weft/routing/internal/graph"
	"github.com/weft-sm/weft/routing/lft"
)

// States of a switch while a LID is followed.
const (
	unseen = iota
	onPath
	lost
	arrives
)

// A Tree holds the routes to one LID. It is one goroutine's memory.
type Tree struct {
	// To owns the LID.
	To graph.End
	// Out is the link that each switch chooses, or None, and Next is the switch that it leads to.
	Out, Next []int32
	// Arriving lists the switches whose packets arrive, each after its next hop.
	Arriving []int32
	// Looped is set if some packets go round for ever.
	Looped bool

	g     *graph.Graph
	rows  []*lft.Row
	state []uint8
	path  []int32
	// outs and nexts hold Out and Next for several LIDs, so that a row is read once for them all.
	outs, nexts []int32
}

// New prepares to follow rows, which are by switch and may be short or nil.
func New(g *graph.Graph, rows []*lft.Row) *Tree {
	n := len(g.Switches)
	return &Tree{
		g: g, rows: rows, state: make([]uint8, n), path: make([]int32, n),
		Arriving: make([]int32, n),
	}
}

// Follow finds the routes to a LID that has an owner.
func (t *Tree) Follow(lid int) {
	t.read(lid, 1)
	t.resolve(lid, 0)
}

// FollowEach follows the LIDs of a range that have an owner and that chosen accepts, and calls visit after each.
// It is several times as fast as Follow. visit may change the entries of its own LID only.
func (t *Tree) FollowEach(first, end int, chosen func(lid int) bool, visit func(lid int)) {
	const together = 16
	wanted := func(lid int) bool { return t.g.Owner[lid] != graph.None && chosen(lid) }
	for ; first < end; first++ {
		if !wanted(first) {
			continue
		}
		last := min(first+together, end, (first/graph.BlockSize+1)*graph.BlockSize) - 1
		for !wanted(last) {
			last--
		}
		t.read(first, last+1-first)
		for lid := first; lid <= last; lid++ {
			if wanted(lid) {
				t.resolve(lid, lid-first)
				visit(lid)
			}
		}
		first = last
	}
}

// stride keeps the arrays of different LIDs out of each other's cache sets.
func (t *Tree) stride() int { return (len(t.rows)+15)&^15 | 16 }

// read takes LIDs of one block.
func (t *Tree) read(first, count int) {
	stride := t.stride()
	if len(t.outs) < count*stride {
		t.outs, t.nexts = make([]int32, count*stride), make([]int32, count*stride)
	}
	outs, nexts := t.outs, t.nexts[:len(t.outs)]
	for s, row := range t.rows {
		exits, entries, at := t.g.Exits(int32(s)), row.Block(first/graph.BlockSize), s
		for _, port := range entries[first%graph.BlockSize:][:count] {
			exit := graph.Exit{Link: graph.None, To: graph.None}
			if int(port) < len(exits) {
				exit = exits[port]
			}
			outs[at], nexts[at] = exit.Link, exit.To
			at += stride
		}
	}
}

// resolve finds out where the packets for the i-th LID that was read end up.
func (t *Tree) resolve(lid, i int) {
	state := t.state
	t.To, t.Looped = t.g.Ends[t.g.Owner[lid]], false
	t.Out, t.Next = t.outs[i*t.stride():][:len(state)], t.nexts[i*t.stride():][:len(state)]
	next := t.Next
	for s, to := range next {
		state[s] = unseen
		if to == graph.None {
			state[s] = lost
		}
	}
	arriving := t.Arriving[:0]
	if t.rows[t.To.Switch].Port(lid) == t.To.Port {
		state[t.To.Switch], arriving = arrives, append(arriving, t.To.Switch)
	}
	for start := range int32(len(state)) {
		if state[start] != unseen {
			continue
		}
		if state[next[start]] == arrives {
			state[start], arriving = arrives, append(arriving, start)
			continue
		}
		s, path := start, t.path[:0]
		for ; state[s] == unseen; s = next[s] {
			state[s], path = onPath, append(path, s)
		}
		fate := state[s]
		if fate == onPath {
			t.Looped, fate = true, lost
		}
		for i := len(path) - 1; i >= 0; i-- {
			state[path[i]] = fate
			if fate == arrives {
				arriving = append(arriving, path[i])
			}
		}
	}
	t.Arriving = arriving
}

// Arrives reports whether packets from a switch reach the LID.
func (t *Tree) Arrives(s int32) bool { return t.state[s] == arrives }

// Senders returns the switches whose packets cross a cable and arrive, each after its next hop.
func (t *Tree) Senders() []int32 { return t.Arriving[min(1, len(t.Arriving)):] }

// Flows sets flow to the number of sources whose packets leave each switch, given the number at each.
func (t *Tree) Flows(sources, flow []int32) {
	copy(flow, sources)
	for i := len(t.Arriving) - 1; i > 0; i-- {
		if s := t.Arriving[i]; flow[s] != 0 {
			flow[t.Next[s]] += flow[s]
		}
	}
}

// Sources counts the hosts with LIDs on each switch.
func Sources(g *graph.Graph) []int32 {
	sources := make([]int32, len(g.Switches))
	for _, end := range g.Ends {
		if end.IsHost() && end.LIDs > 0 {
			sources[end.Switch]++
		}
	}
	return sources
}
