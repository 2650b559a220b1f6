// Package trace follows forwarding tables, one LID at a time, from every switch at once.
package trace

import (
	"slices"

	"github.com/weft-sm/weft/routing/internal/graph"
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
	// Order lists the switches whose packets arrive, each after its next hop.
	Order []int32
	// Looped is set if some packets go round for ever.
	Looped bool

	g     *graph.Graph
	rows  [][]byte
	state []uint8
	path  []int32
}

// New prepares to follow rows, which are by switch and may be short or nil.
func New(g *graph.Graph, rows [][]byte) *Tree {
	n := len(g.Switches)
	return &Tree{
		g: g, rows: rows, state: make([]uint8, n), path: make([]int32, n),
		Out: make([]int32, n), Next: make([]int32, n), Order: make([]int32, n),
	}
}

// Entry returns a row's port for a LID.
func Entry(row []byte, lid int) uint8 {
	if lid < len(row) {
		return row[lid]
	}
	return graph.NoPort
}

// Follow finds the routes to a LID that has an owner.
func (t *Tree) Follow(lid int) {
	g, state, next := t.g, t.state, t.Next
	t.To, t.Looped = g.Ends[g.Owner[lid]], false
	for s, row := range t.rows {
		if t.Out[s] = g.LinkAt(int32(s), Entry(row, lid)); t.Out[s] == graph.None {
			state[s] = lost
		} else {
			state[s], next[s] = unseen, g.Links[t.Out[s]].To
		}
	}
	order := t.Order[:0]
	if Entry(t.rows[t.To.Switch], lid) == t.To.Port {
		state[t.To.Switch], order = arrives, append(order, t.To.Switch)
	}
	for start := range int32(len(state)) {
		s, path := start, t.path[:0]
		for ; state[s] == unseen; s = next[s] {
			state[s], path = onPath, append(path, s)
		}
		fate := state[s]
		if fate == onPath {
			t.Looped, fate = true, lost
		}
		for i := len(path) - 1; i >= 0; i-- {
			if state[path[i]] = fate; fate == arrives {
				order = append(order, path[i])
			}
		}
	}
	t.Order = order
}

// Arrives reports whether packets from a switch reach the LID.
func (t *Tree) Arrives(s int32) bool { return t.state[s] == arrives }

// Senders returns the switches whose packets cross a cable and arrive, each after its next hop.
func (t *Tree) Senders() []int32 { return t.Order[min(1, len(t.Order)):] }

// Flows sets flow to the number of sources whose packets leave each switch, given the number at each.
func (t *Tree) Flows(sources, flow []int32) {
	copy(flow, sources)
	for _, s := range slices.Backward(t.Senders()) {
		flow[t.Next[s]] += flow[s]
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
