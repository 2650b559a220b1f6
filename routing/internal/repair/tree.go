package repair

import (
	"cmp"
	"slices"
	"sync"

	"github.com/weft-sm/weft/hw/topology"
	"github.com/weft-sm/weft/routing/internal/graph/wiring"
	"github.com/weft-sm/weft/routing/internal/verify/dependency"
)

// A Tree spans the switches. Multicast groups use parts of it, so it is enough that the whole,
// with every turn in both directions, closes no cycle with the host routes.
type Tree struct {
	wires *wiring.Map
	// up is each switch's port towards the root, or 0.
	up   []uint8
	root int32
	safe bool
	// leftOut is nil or by switch. feeds lists the channels by which excluded switches still send into the tree.
	leftOut []bool
	feeds   []int32
	// size and lacks weigh the switches that it reaches, and the others that are not excluded.
	// refused is set if some branch that it needs would close a cycle.
	size, lacks int
	refused     bool
	// exits gives the channel that leads to each end port.
	exits func() map[topology.End]int32
}

func newTree(wires *wiring.Map, up []uint8, root int32, safe bool) *Tree {
	t := &Tree{wires: wires, up: up, root: root, safe: safe}
	t.exits = sync.OnceValue(func() map[topology.End]int32 {
		exits := map[topology.End]int32{}
		for c, far := range wires.Channels {
			if s, _ := wires.Split(int32(c)); far.Peer == wiring.EndPort && (t.leftOut == nil || !t.leftOut[s]) {
				exits[far.End()] = int32(c)
			}
		}
		return exits
	})
	return t
}

// isGood reports whether another try could not add a host. Round excluded switches, those without hosts may be left out.
func (t *Tree) isGood(excluded []bool) bool {
	return !t.refused || excluded != nil && t.lacks < len(excluded)
}

func (t *Tree) compare(other *Tree) int { return cmp.Compare(t.size, other.size) }

// LeftOut lists the nodes of the switches that the tree does not reach.
func (t *Tree) LeftOut() (nodes []int32) {
	for s, is := range t.leftOut {
		if is {
			nodes = append(nodes, t.wires.Switches[s].Node)
		}
	}
	slices.Sort(nodes)
	return nodes
}

// channels lists both directions of each cable.
func (t *Tree) channels() (channels []int32) {
	for s, port := range t.up {
		if c := t.wires.Channel(int32(s), port); port != 0 {
			channels = append(channels, c, t.wires.Reverse(c))
		}
	}
	return channels
}

// channelsFrom lists those by which excluded switches pass on what their hosts, or each other's, send.
// They keep their multicast tables, so that goes on.
func (t *Tree) channelsFrom(excluded []bool) (feeds []int32) {
	channels := t.channels()
	for grew := true; grew; {
		grew = false
		for _, c := range channels {
			s, _ := t.wires.Split(c)
			fed := func(in int32) bool { return t.wires.Channels[in].Peer == s && in != t.wires.Reverse(c) }
			if excluded[s] && !slices.Contains(feeds, c) && (t.wires.Switches[s].Hosts > 0 || slices.ContainsFunc(feeds, fed)) {
				feeds, grew = append(feeds, c), true
			}
		}
	}
	return feeds
}

// Turns returns those that multicast takes on what is left of the tree in a later fabric.
func (t *Tree) Turns(traffic dependency.Traffic) (turns []dependency.Turn) {
	wires := traffic.Wires
	exits, entrances := make([][]uint8, len(wires.Switches)), make([][]uint8, len(wires.Switches))
	for _, c := range append(t.channels(), t.feeds...) {
		was, port := t.wires.Split(c)
		s := wires.IndexOf(t.wires.Switches[was].Node)
		if s < 0 || int32(port) >= wires.Stride {
			continue
		}
		if far := wires.Ports(s)[port]; far.Peer >= 0 {
			exits[s], entrances[far.Peer] = append(exits[s], port), append(entrances[far.Peer], far.PeerPort)
		}
	}
	note := func(u dependency.Turn) bool { turns = append(turns, u); return true }
	for s, ports := range entrances {
		for _, in := range ports {
			far := wires.Ports(int32(s))[in]
			for _, out := range exits[s] {
				path := []int32{wires.Channel(far.Peer, far.PeerPort), wires.Channel(int32(s), out)}
				if out == in {
					continue
				}
				traffic.EachTurn(path, true, 1, note)
				if traffic.Lanes != nil && relays(entrances[far.Peer], far.PeerPort) {
					traffic.EachTurn(path, false, 1, note)
				}
			}
		}
	}
	return turns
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
	return t == other || within(t, other) && within(other, t) && slices.Equal(t.LeftOut(), other.LeftOut())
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
