package repair

import (
	"slices"

	"github.com/weft-sm/weft/routing/internal/graph/wiring"
	"github.com/weft-sm/weft/routing/internal/verify/dependency"
	"github.com/weft-sm/weft/routing/lft"
)

// Limits on the search for a safe tree.
const (
	mostRoots = 16
	// triesPerRoot lets the switches that were left out go first in the next try.
	triesPerRoot = 8
	// treeEffort is the number of vertices that searches for cycles may visit in all tries.
	treeEffort = 30_000_000
	// detourEffort is the same for one try round excluded switches. After that, only turns that fit are taken.
	detourEffort = 300_000
)

// buildTree grows the multicast tree and adds its turns to the set. It stays as close as it can to
// like, which may be nil, or else to the guide's tree.
func (st *State) buildTree(like *Tree) { st.tree, st.turns = st.bestTree(like, nil) }

// TreeWithout returns a tree that keeps off some nodes, and otherwise stays close to the state's own.
// It leaves out the switches that it cannot join safely.
func (st *State) TreeWithout(nodes []int32) *Tree {
	excluded := make([]bool, len(st.rows))
	for _, node := range nodes {
		if s := st.Wires.IndexOf(node); s >= 0 {
			excluded[s] = true
		}
	}
	if !slices.Contains(excluded, true) {
		return st.tree
	}
	tree, _ := st.bestTree(st.tree, excluded)
	if !tree.isGood(excluded) && st.turns != nil {
		// The set has turns that no route takes: those of lost routes, and of the state's own tree.
		bare, tables := *st, [][]*lft.Row{st.rows, st.unconfirmed}
		bare.turns = st.Traffic.Turns(st.workers, nil, tables[:1+min(len(st.unconfirmed), 1)]...)
		if bare.turns.Sort(st.guide.Heights(st.Wires)) == nil {
			other, _ := bare.bestTree(st.tree, excluded)
			tree = slices.MaxFunc([]*Tree{tree, other}, (*Tree).compare)
		}
	}
	return tree
}

// bestTree tries several roots. If the tree is safe it returns the set with its turns added.
func (st *State) bestTree(like *Tree, excluded []bool) (best *Tree, turns *dependency.Set) {
	preferred, roots := st.suggestions(like, excluded)
	best, turns = newTree(st.Wires, make([]uint8, len(st.rows)), wiring.Nothing, st.turns != nil || roots == nil), st.turns
	best.leftOut = excluded
	effort := 0
	for i, root := range roots {
		urgent := make([]bool, len(st.rows))
		for try := 0; try < triesPerRoot && effort < treeEffort; try++ {
			trial := *st
			trial.turns = st.turns.Rewired(st.Wires, nil)
			tree := trial.grow(root, preferred, urgent, excluded)
			if i+try == 0 || tree.compare(best) > 0 {
				best = tree
			}
			if tree.isGood(excluded) && tree.size > tree.lacks {
				return tree, trial.turns
			}
			if !tree.refused {
				break // this root is in a small part that the excluded switches cut off
			}
			effort += trial.turns.Effort + trial.turns.Vertices()
			if excluded != nil && trial.turns.Effort >= detourEffort {
				effort += treeEffort / 4
			}
		}
	}
	return best, turns
}

// suggestions returns the port by which each switch would best join the tree, and the roots to try.
func (st *State) suggestions(like *Tree, excluded []bool) (preferred []uint8, roots []int32) {
	preferred = make([]uint8, len(st.rows))
	var leaves, others []int32
	if like != nil && like.root >= 0 && st.Wires.Switches[like.root].Present && (excluded == nil || !excluded[like.root]) {
		roots = append(roots, like.root)
	}
	for s, sw := range st.Wires.Switches {
		switch {
		case !sw.Present:
			continue
		case like != nil && s < len(like.up):
			preferred[s] = like.up[s]
		case like == nil && int(sw.Node) < len(st.guide.Tree):
			preferred[s] = st.guide.Tree[sw.Node]
		}
		switch {
		case excluded != nil && excluded[s]:
		case st.guide.isRoot(sw.Node):
			roots = append(roots, int32(s))
		case sw.Hosts > 0:
			leaves = append(leaves, int32(s))
		default:
			others = append(others, int32(s))
		}
	}
	// A damaged fat tree may have no top switch that reaches all leaves, but any leaf does.
	for _, group := range [][]int32{leaves, others} {
		for part := range slices.Chunk(group, 1+2*len(group)/mostRoots) {
			roots = append(roots, part[0])
		}
	}
	return preferred, roots[:min(len(roots), mostRoots)]
}

// The tiers of cables by which a switch can join a growing tree, best first.
const (
	tierUrgent = iota
	tierPreferred
	tierFitting
	tierSafe
	tierAny
	tiers
)

// A grower holds a tree as it grows.
type grower struct {
	*State
	preferred, up  []uint8
	joined, urgent []bool
	// excluded is nil for a tree that must span all switches.
	excluded []bool
	// branches lists each switch's ports in the tree, and entrances those by which multicast comes to it.
	branches, entrances [][]uint8
	// offers holds channels out of the tree.
	offers [tiers][]int32
}

// grow marks as urgent the switches that it cannot join safely.
func (st *State) grow(root int32, preferred []uint8, urgent, excluded []bool) *Tree {
	count := len(st.rows)
	g := &grower{
		State: st, preferred: preferred, urgent: urgent, excluded: excluded, up: make([]uint8, count), joined: make([]bool, count),
		branches: make([][]uint8, count), entrances: make([][]uint8, count),
	}
	tree := newTree(st.Wires, g.up, root, st.turns != nil)
	if excluded != nil {
		tree.feeds = st.tree.channelsFrom(excluded)
	}
	for _, channel := range tree.feeds {
		far := st.Wires.Channels[channel]
		g.entrances[far.Peer] = append(g.entrances[far.Peer], far.PeerPort)
	}
	if tree.feeds != nil && st.turns != nil {
		for _, u := range tree.Turns(st.Traffic) {
			st.turns.Keep(u) // those among the excluded switches, which the state's own tree has too
		}
	}
	unproved := make([]bool, count)
	for g.join(root); ; {
		tier := slices.IndexFunc(g.offers[:], func(offers []int32) bool { return len(offers) > 0 })
		if tier < 0 {
			if excluded != nil || !g.startIsland() {
				return g.measure(tree)
			}
			continue
		}
		channel := g.offers[tier][0]
		g.offers[tier] = g.offers[tier][1:]
		far := st.Wires.Channels[channel]
		switch s, port := st.Wires.Split(channel); {
		case g.joined[far.Peer]:
		case tier < tierAny && !st.conclude(g.admitBranch(s, port, tier)):
			if tier != tierFitting {
				tier = tierSafe // which has just been tried
			}
			g.offers[tier+1] = append(g.offers[tier+1], channel)
		case tier == tierAny && excluded != nil && st.tree.safe:
			urgent[far.Peer], tree.refused = true, true
		default:
			unproved[far.Peer] = unproved[s] || tier == tierAny
			urgent[far.Peer] = urgent[far.Peer] || tier == tierAny
			// Where only the hosts' traffic is proved safe, a switch without hosts may hang on unproved.
			if unproved[far.Peer] && (st.Scope == dependency.AllTraffic || st.Wires.Switches[far.Peer].Hosts > 0) {
				tree.safe, tree.refused = false, true
			}
			g.up[far.Peer] = far.PeerPort
			g.addBranch(s, port)
			g.addBranch(far.Peer, far.PeerPort)
			g.join(far.Peer)
		}
	}
}

func (g *grower) addBranch(s int32, port uint8) {
	g.branches[s], g.entrances[s] = append(g.branches[s], port), append(g.entrances[s], port)
}

// measure notes what a finished tree reaches. A host counts for more than any number of switches.
func (g *grower) measure(tree *Tree) *Tree {
	tree.leftOut = make([]bool, len(g.joined))
	for s, sw := range g.Wires.Switches {
		weight := int(sw.Hosts)*len(g.joined) + 1
		tree.leftOut[s] = sw.Present && !g.joined[s]
		if g.joined[s] {
			tree.size += weight
		} else if sw.Present && !g.excluded[s] {
			tree.lacks += weight
		}
	}
	return tree
}

// startIsland starts another tree in a part of the fabric that has no cable to the rest.
func (g *grower) startIsland() bool {
	for s, sw := range g.Wires.Switches {
		if sw.Present && !g.joined[s] {
			g.join(int32(s))
			return true
		}
	}
	return false
}

func (g *grower) join(s int32) {
	g.joined[s] = true
	for port, far := range g.Wires.Ports(s) {
		channel := g.Wires.Channel(s, uint8(port))
		if far.Peer < 0 || g.joined[far.Peer] || g.Wires.IsClosed(channel) || g.Wires.IsClosed(g.Wires.Reverse(channel)) || g.excluded != nil && g.excluded[far.Peer] {
			continue
		}
		tier := tierFitting
		if g.preferred[far.Peer] == far.PeerPort || g.excluded != nil && g.preferred[s] == uint8(port) {
			tier = tierPreferred
		}
		if g.urgent[far.Peer] {
			tier = tierUrgent
		}
		g.offers[tier] = append(g.offers[tier], channel)
	}
}

// admitBranch puts on trial the turns that a new branch of s adds, at both its ends.
func (g *grower) admitBranch(s int32, port uint8, tier int) bool {
	// Where the VL depends on it, multicast comes from the hosts of the switch before, and from its other entrances.
	try := func(from, to int32) bool {
		before, exit := g.Wires.Split(from)
		searches := tier != tierFitting && (g.excluded == nil || g.turns == nil || g.turns.Effort < detourEffort)
		return (searches || g.fits(from, to)) && g.admit(true, from, to) && (g.Lanes == nil || !relays(g.entrances[before], exit) || g.admit(false, from, to))
	}
	onto := func(s int32, out int32) bool {
		return !slices.ContainsFunc(g.entrances[s], func(in uint8) bool { return !try(g.Wires.Reverse(g.Wires.Channel(s, in)), out) })
	}
	out := g.Wires.Channel(s, port)
	back := g.Wires.Reverse(out)
	return onto(s, out) && onto(g.Wires.Channels[out].Peer, back) && !slices.ContainsFunc(g.branches[s], func(other uint8) bool {
		onward := g.Wires.Channel(s, other)
		return !try(back, onward) || !g.admitBeyond(onward)
	})
}

// relays reports whether a switch passes other switches' multicast out of a port.
func relays(entrances []uint8, exit uint8) bool {
	return slices.ContainsFunc(entrances, func(in uint8) bool { return in != exit })
}

// admitBeyond covers the VL on which traffic from a new branch goes on, which may be new to that channel.
func (g *grower) admitBeyond(channel int32) bool {
	far := g.Wires.Channels[channel]
	return g.Lanes == nil || !slices.ContainsFunc(g.branches[far.Peer], func(out uint8) bool {
		return out != far.PeerPort && !g.admit(false, channel, g.Wires.Channel(far.Peer, out))
	})
}
