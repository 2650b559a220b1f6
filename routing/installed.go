package routing

import (
	"cmp"
	"slices"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/hw/topology"
	"github.com/weft-sm/weft/routing/internal/repair"
	"github.com/weft-sm/weft/routing/lft"
)

// Installed describes what is in a fabric. Nodes have the same indexes throughout, and as in the fabric that is routed.
type Installed struct {
	// Fabric has every cable that carries traffic, also those that routes are to keep off.
	// Nil stands for the fabric that is routed.
	Fabric *topology.Fabric
	// Tables is what the switches hold. It may be any mixture that an abandoned update left. A nil row forwards nothing.
	Tables Tables
	// Plan is the plan whose SLs and SL-to-VL tables are in force, or nil if that is not known.
	// If the tables are its own, the cost of a repair and of its order is in proportion to the damage.
	Plan *Plan
	// OtherVLs says that the SL-to-VL tables in the switches have been found to differ from those of the next plan.
	OtherVLs bool
	// Tree is the one whose entries may be in the multicast tables, or nil if there are none.
	Tree *MulticastTree
	// Frozen lists the switches that cannot be written. They keep their SL-to-VL tables too.
	Frozen []Frozen
	// Unread lists the switch ports whose link is live, but has no cable in Fabric because its far end could not be read.
	// The turns inside such a node are unknown, so the proof against credit loops covers any number of adapters and one
	// switch. It does not cover a route through one such switch to another, nor, with layers or datelines, what the
	// switch's own hosts send. One switch with hosts looks like several, so routes through them stay as they are if moving
	// them would add a turn between unread ports, which never happens on an intact fat tree. A broken route, the lack of
	// a multicast tree or a reroute moves them all the same.
	Unread []topology.End
	// Jobs lists groups of LIDs that talk to each other. A rebalance moves the routes within a group only off a throttled link.
	Jobs [][]uint16
}

// Frozen is a switch that goes on forwarding by its installed row.
type Frozen struct {
	Node int32
	// Unconfirmed, if not nil, is a row whose Sets went unanswered: each block is that row's or the installed one's.
	Unconfirmed *lft.Row
}

func (in *Installed) row(node int32) *lft.Row {
	if int(node) >= len(in.Tables) {
		return nil
	}
	return in.Tables[node]
}

// frozen lists those that are switches of Fabric, sorted by node and once each.
func (in *Installed) frozen() (list []repair.Frozen) {
	for _, f := range in.Frozen {
		if f.Node < 0 || int(f.Node) >= len(in.Fabric.Nodes) || in.Fabric.Nodes[f.Node].Type != mad.Switch {
			continue
		}
		if f.Unconfirmed != nil && f.Unconfirmed.Equal(in.row(f.Node)) {
			f.Unconfirmed = nil
		}
		if i := slices.IndexFunc(list, func(listed repair.Frozen) bool { return listed.Node == f.Node }); i >= 0 {
			list[i].Unconfirmed = cmp.Or(list[i].Unconfirmed, f.Unconfirmed)
		} else {
			list = append(list, repair.Frozen(f))
		}
	}
	slices.SortFunc(list, func(a, b repair.Frozen) int { return cmp.Compare(a.Node, b.Node) })
	return list
}

// Provisional reports whether frozen switches kept the plan from being what was asked for.
// Once they can be written, a repair fills its gaps.
func (p *Plan) Provisional() bool { return p.provisional }

// UnseenLIDs lists, from the lowest, the LIDs that no port of the fabric has, and that the tables keep because an
// installed entry sends them out of an unread port. The rows are long enough for them, and LinearFDBTop must be too.
func (p *Plan) UnseenLIDs() []uint16 {
	if !p.repaired {
		return nil
	}
	return p.state().Wires.Unseen
}
