package dependency

import (
	"slices"

	"github.com/weft-sm/weft/routing/internal/graph/wiring"
	"github.com/weft-sm/weft/routing/lft"
)

// What lies behind unread ports may be several switches, whose unknown turns lead from any of those ports to any other.

// NeedlesslyJoinsUnread reports whether going from some rows to others adds a turn on a way from one unread switch to
// another, although the only routes between hosts that may not arrive are those through unread ports.
func NeedlesslyJoinsUnread(wires *wiring.Map, from, to []*lft.Row) bool {
	behindASwitch := func(lid uint16) bool { return wires.Shared[wires.Home[lid]] }
	first := slices.IndexFunc(wires.Unseen, behindASwitch)
	if first < 0 || !slices.ContainsFunc(wires.Unseen[first+1:], behindASwitch) {
		return false // one LID is one switch
	}
	before, whole := hostTurns(wires, from)
	if !whole {
		return false
	}
	after, _ := hostTurns(wires, to)
	var entrances, exits []int32
	for _, c := range wires.Unread {
		if s, _ := wires.Split(c); wires.Shared[c] {
			exits = append(exits, c)
			for port := range wires.Stride {
				entrances = append(entrances, s*wires.Stride+port)
			}
		}
	}
	fed, feeding := after.spread(entrances, true), after.spread(exits, false)
	for u := range after.Beyond(before) {
		if fed[u.From] && feeding[u.To] {
			return true
		}
	}
	return false
}

// hostTurns returns the turns on one VL from hosts and unread ports to hosts, those into unread ports included.
// Whole is set if every route to a known host arrives or leaves by an unread port.
func hostTurns(wires *wiring.Map, rows []*lft.Row) (turns *Set, whole bool) {
	turns, whole = Traffic{Wires: wires}.NewSet(), true
	var sources []int32
	for s, sw := range wires.Switches {
		whole = whole && (!sw.Present || rows[s] != nil)
		if sw.Hosts > 0 || slices.ContainsFunc(wires.Ports(int32(s)), func(c wiring.Channel) bool { return c.Peer == wiring.Unread }) {
			sources = append(sources, int32(s))
		}
	}
	// walked holds the number of the last walk that left each switch.
	window, walked, walk := wiring.NewWindow(rows), make([]int, len(rows)), 0
	for lid, home := range wires.Home {
		firstWalk := walk + 1
		for i := 0; wires.IsHost(home) && i < len(sources); i++ {
			walk++
			for s, last := sources[i], wiring.Nothing; s >= 0; {
				port := window.Entry(s, lid)
				c, next := wires.Channel(s, port), wires.Next(s, port, home)
				unread := int32(port) < wires.Stride && wires.Channels[c].Peer == wiring.Unread
				if last >= 0 && (next >= 0 || unread) {
					turns.Put(Turn{last, c})
				}
				fails := walked[s] == walk || next == wiring.Nothing && !unread
				whole = whole && (!fails || wires.IsUnseen(home) || wires.Switches[sources[i]].Hosts == 0)
				if walked[s] >= firstWalk {
					break
				}
				walked[s], last, s = walk, c, next
			}
		}
	}
	return turns, whole
}

// spread marks some vertices, and all to which they lead or else all that lead to them.
func (t *Set) spread(queue []int32, forward bool) []bool {
	neighbours, marked := t.predecessors, make([]bool, t.Vertices())
	if forward {
		neighbours = t.successors
	}
	for len(queue) > 0 {
		v := queue[0]
		if queue = queue[1:]; !marked[v] {
			marked[v], queue = true, slices.AppendSeq(queue, neighbours(v))
		}
	}
	return marked
}
