package repair

import (
	"slices"

	"github.com/weft-sm/weft/routing/internal/graph/wiring"
)

// Limits on the search for a safe tree.
const (
	mostRoots = 16
	// triesPerRoot lets the switches that were left out go first in the next try.
	triesPerRoot = 8
	// treeEffort is the number of vertices that searches for cycles may visit in all tries.
	treeEffort = 30_000_000
)

// buildTree grows the multicast tree and adds its turns to the set. It stays as close as it can to
// like, which may be nil, or else to the guide's tree.
func (st *State) buildTree(like *Tree) {
	preferred, roots := st.suggestions(like)
	st.tree = newTree(st.Wires, preferred, wiring.Nothing, len(roots) == 0)
	var urgent []bool
	for try, effort := 0, 0; try < len(roots)*triesPerRoot && effort < treeEffort; try++ {
		if try%triesPerRoot == 0 {
			urgent = make([]bool, len(st.rows))
		}
		trial := *st
		trial.turns = st.turns.Rewired(st.Wires, nil)
		trial.tree = trial.grow(roots[try/triesPerRoot], preferred, urgent)
		if trial.tree.safe || st.turns == nil {
			*st = trial
			return
		}
		st.tree, effort = trial.tree, effort+trial.turns.Effort+trial.turns.Vertices()
	}
}

// suggestions returns the port by which each switch would best join the tree, and the roots to try.
func (st *State) suggestions(like *Tree) (preferred []uint8, roots []int32) {
	preferred = make([]uint8, len(st.rows))
	var leaves, others []int32
	if like != nil && like.root >= 0 && st.Wires.Switches[like.root].Present {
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
	// branches lists each switch's ports in the tree.
	branches [][]uint8
	// offers holds channels out of the tree.
	offers [tiers][]int32
}

// grow marks as urgent the switches that it cannot join safely.
func (st *State) grow(root int32, preferred []uint8, urgent []bool) *Tree {
	count := len(st.rows)
	g := &grower{State: st, preferred: preferred, urgent: urgent, up: make([]uint8, count), joined: make([]bool, count), branches: make([][]uint8, count)}
	// A switch without hosts may hang on unproved: only its own traffic is at stake.
	safe, unproved := st.turns != nil, make([]bool, count)
	for g.join(root); ; {
		tier := slices.IndexFunc(g.offers[:], func(offers []int32) bool { return len(offers) > 0 })
		if tier < 0 {
			if !g.startIsland() {
				return newTree(st.Wires, g.up, root, safe)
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
		default:
			unproved[far.Peer] = unproved[s] || tier == tierAny
			urgent[far.Peer] = urgent[far.Peer] || tier == tierAny
			safe = safe && (!unproved[far.Peer] || st.Wires.Switches[far.Peer].Hosts == 0)
			g.up[far.Peer] = far.PeerPort
			g.branches[s], g.branches[far.Peer] = append(g.branches[s], port), []uint8{far.PeerPort}
			g.join(far.Peer)
		}
	}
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
		if far.Peer < 0 || g.joined[far.Peer] {
			continue
		}
		tier := tierFitting
		if g.preferred[far.Peer] == far.PeerPort {
			tier = tierPreferred
		}
		if g.urgent[far.Peer] {
			tier = tierUrgent
		}
		g.offers[tier] = append(g.offers[tier], g.Wires.Channel(s, uint8(port)))
	}
}

// admitBranch puts on trial the turns between a new branch of s and its others.
func (g *grower) admitBranch(s int32, port uint8, tier int) bool {
	try := func(from, to int32) bool {
		if tier == tierFitting && !g.fits(from, to) {
			return false
		}
		// Where the VL depends on it, multicast comes from the hosts of the switch before, and from its other branches.
		before, exit := g.Wires.Split(from)
		relays := g.Lanes != nil && slices.ContainsFunc(g.branches[before], func(in uint8) bool { return in != exit })
		return g.admit(true, from, to) && (!relays || g.admit(false, from, to))
	}
	out := g.Wires.Channel(s, port)
	for _, other := range g.branches[s] {
		onward := g.Wires.Channel(s, other)
		if !try(g.Wires.Reverse(onward), out) || !try(g.Wires.Reverse(out), onward) || !g.admitBeyond(onward) {
			return false
		}
	}
	return true
}

// admitBeyond covers the VL on which traffic from a new branch goes on, which may be new to that channel.
func (g *grower) admitBeyond(channel int32) bool {
	far := g.Wires.Channels[channel]
	return g.Lanes == nil || !slices.ContainsFunc(g.branches[far.Peer], func(out uint8) bool {
		return out != far.PeerPort && !g.admit(false, channel, g.Wires.Channel(far.Peer, out))
	})
}
