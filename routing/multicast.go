package routing

import (
	"github.com/weft-sm/weft/hw/topology"
	"github.com/weft-sm/weft/routing/internal/repair"
)

// A MulticastTree spans a fabric's switches, and each multicast group uses a part of it. So no mixture
// of the groups' entries can loop, and no number of groups closes a credit loop that the whole tree
// does not. It is immutable.
type MulticastTree struct{ tree *repair.Tree }

// MulticastTree returns the plan's tree. A repair changes it as little as it can. See Prepare for the cost.
func (p *Plan) MulticastTree() *MulticastTree {
	return &MulticastTree{p.state().Tree()}
}

// MulticastTreeWithout returns a tree that keeps off some switches, such as those whose multicast tables cannot
// be written, although unicast routes still cross them. It is safe if the plan's own tree is, keeps that
// tree's cables where it can, and is the same for the same arguments.
func (p *Plan) MulticastTreeWithout(switches []int32) *MulticastTree {
	return &MulticastTree{p.state().TreeWithout(switches)}
}

// LeftOut lists by node index the switches that the tree does not reach: those that it keeps off, those
// that hang only on them, and those to which no branch is safe. Span skips their members.
func (t *MulticastTree) LeftOut() []int32 { return t.tree.LeftOut() }

// Span returns the switch ports that forward a group with the given end ports, sorted by node and
// number: the members' own, and both ends of each cable between them. It skips unknown members.
func (t *MulticastTree) Span(members []topology.End) []topology.End { return t.tree.Span(members) }

// Same reports whether two trees, which may be nil, are made of the same cables.
// If not, a mixture of their entries may loop: remove the old ones before adding the new.
func (t *MulticastTree) Same(other *MulticastTree) bool {
	if t == nil || other == nil {
		return t == other
	}
	return t.tree.Same(other.tree)
}

// Safe reports whether multicast between hosts is proved to close no credit loop with the unicast routes.
// Under routes that use VLs, the proof is for SL 0.
func (t *MulticastTree) Safe() bool { return t.tree.Safe() }
