package repair

import (
	"slices"
	"sync"

	"github.com/weft-sm/weft/hw/topology"
	"github.com/weft-sm/weft/routing/internal/graph/wiring"
)

// A Tree spans the switches. Multicast groups use parts of it, so it is enough that the whole,
// with every turn in both directions, closes no cycle with the host routes.
type Tree struct {
	wires *wiring.Map
	// up is each switch's port towards the root, or 0.
	up   []uint8
	root int32
	safe bool
	// exits gives the channel that leads to each end port.
	exits func() map[topology.End]int32
}

func newTree(wires *wiring.Map, up []uint8, root int32, safe bool) *Tree {
	return &Tree{wires, up, root, safe, sync.OnceValue(func() map[topology.End]int32 {
		exits := map[topology.End]int32{}
		for c, far := range wires.Channels {
			if far.Peer == wiring.EndPort {
				exits[far.End()] = int32(c)
			}
		}
		return exits
	})}
}

// Safe reports whether multicast between hosts is proved to close no credit loop.
func (t *Tree) Safe() bool { return t.safe }

// Ports gives the tree as a Guide has it.
func (t *Tree) Ports() []uint8 {
	ports := make([]uint8, len(t.wires.Index))
	for s, sw := range t.wires.Switches {
		if sw.Present {
			ports[sw.Node] = t.up[s]
		}
	}
	return ports
}

// spans reports whether the tree still serves later wires, which have lost some channels.
func (t *Tree) spans(wires *wiring.Map, lost []int32) bool {
	samePresence := func(a, b wiring.Switch) bool { return a.Present == b.Present }
	return slices.EqualFunc(t.wires.Switches, wires.Switches, samePresence) && !slices.ContainsFunc(lost, func(c int32) bool {
		s, port := wires.Split(c)
		return t.up[s] == port
	})
}

// parent returns the far end of a switch's cable towards the root, or the zero End.
func (t *Tree) parent(s int32) topology.End {
	if s < 0 || t.up[s] == 0 {
		return topology.End{}
	}
	return t.wires.Ports(s)[t.up[s]].End()
}

// Same reports whether two trees are made of the same cables.
func (t *Tree) Same(other *Tree) bool {
	within := func(a, b *Tree) bool {
		for s, sw := range a.wires.Switches {
			if a.up[s] == 0 {
				continue
			}
			if there := b.wires.IndexOf(sw.Node); a.parent(int32(s)) != b.parent(there) || a.up[s] != b.up[there] {
				return false
			}
		}
		return true
	}
	return t == other || within(t, other) && within(other, t)
}

// Span returns the switch ports of the smallest part of the tree that joins the members, in order.
func (t *Tree) Span(members []topology.End) []topology.End {
	exits := t.exits()
	// branches counts the members and used cables below each switch.
	branches := make(map[int32]int, len(members))
	below := map[int32]int32{}
	var channels, tops []int32
	for _, member := range members {
		c, known := exits[member]
		if !known {
			continue
		}
		channels = append(channels, c)
		s, _ := t.wires.Split(c)
		for branches[s]++; branches[s] == 1; branches[s]++ {
			if t.up[s] == 0 {
				tops = append(tops, s)
				break
			}
			parent := t.wires.Ports(s)[t.up[s]].Peer
			below[parent], s = s, parent
		}
	}
	// Nothing need travel from the last fork up to the root.
	for _, s := range tops {
		for child, ok := below[s]; ; child, ok = below[s] {
			last := !ok || branches[s] > 1
			delete(branches, s)
			if last {
				break
			}
			s = child
		}
	}
	for s := range branches {
		far := t.wires.Ports(s)[t.up[s]]
		channels = append(channels, t.wires.Channel(s, t.up[s]), t.wires.Channel(far.Peer, far.PeerPort))
	}
	keys := make([]int64, len(channels))
	for i, c := range channels {
		s, port := t.wires.Split(c)
		keys[i] = int64(t.wires.Switches[s].Node)<<8 | int64(port)
	}
	slices.Sort(keys)
	ends := make([]topology.End, 0, len(keys))
	for _, key := range slices.Compact(keys) {
		ends = append(ends, topology.End{Node: int32(key >> 8), Port: uint8(key)})
	}
	return ends
}
