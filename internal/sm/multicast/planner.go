// Package multicast turns the members of groups into multicast forwarding tables.
package multicast

import (
	"slices"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/sa/groups"
	"github.com/weft-sm/weft/internal/sm/switchstate"
	"github.com/weft-sm/weft/internal/subnet"
)

// A Tree spans the switches without a loop. Every group uses a part of it.
type Tree interface {
	// Span lists the switch ports that join the members.
	Span(members []subnet.End) []subnet.End
}

// A Planner turns membership into rounds of writes such that no single table write closes a loop.
//
// Entries that lie on the tree cannot loop, in whatever order they arrive. So a switch that may
// hold others, because it is new or the tree has moved, first removes them, and nothing is added
// anywhere until all such switches have. One that fails to is isolated: nothing is forwarded to it
// for the blocks that are in doubt.
type Planner struct {
	registry *groups.Registry
	net      *subnet.Subnet
	tree     Tree

	members map[uint64]attachment
	spans   map[uint16]*span
	// stale holds the MLIDs whose entries must be worked out again, and moved stands for whole blocks of them.
	stale map[uint16]struct{}
	moved tail

	// blocks is how many are in use. It never falls, so that old entries stay cleared.
	blocks int
	wanted map[int32][]*subnet.MFTBlock
	// behind holds the switches that have not confirmed what is wanted.
	behind   map[int32]*lag
	isolated map[int32]tail
}

// A tail is the last so many of all the blocks that a table can have. The greater of two holds the other.
type tail int

const allBlocks tail = (groups.MaxMLIDs + 1) / subnet.MFTBlockSize

func (t tail) has(mlid uint16) bool {
	return allBlocks-tail(mlid-mad.FirstMulticastLID)/subnet.MFTBlockSize <= t
}

type lag struct {
	// offTree holds the blocks that may have entries which are not on the tree.
	offTree tail
	// resting means that the last write failed, and the next waits for Retry.
	resting bool
}

// NewPlanner returns a planner that assumes nothing about any table. It needs SetFabric first.
func NewPlanner(registry *groups.Registry) *Planner {
	return &Planner{
		registry: registry, members: map[uint64]attachment{}, spans: map[uint16]*span{},
		stale: map[uint16]struct{}{}, wanted: map[int32][]*subnet.MFTBlock{}, behind: map[int32]*lag{}, isolated: map[int32]tail{},
	}
}

// SetFabric takes a newer fabric and its tree, between rounds. The tree has moved if it uses other
// cables than before. With setTop, switches that have a MulticastFDBTop get it set.
func (p *Planner) SetFabric(net *subnet.Subnet, tree Tree, moved, setTop bool) {
	old := p.net
	p.net, p.tree = net, tree
	if moved {
		p.moved = allBlocks
	}
	if old != nil && old.Trees != net.Trees && p.blocks > 0 { // the trunks have been taken out of every table
		for sw := range net.Switches() {
			p.fallBehind(sw)
		}
	}
	needs := p.registry.TakeChanges(old == nil)
	relocate := func(guid uint64) {
		if _, newer := needs[guid]; !newer && p.members[guid].uses != nil {
			needs[guid] = p.members[guid].uses
		}
	}
	for i, pair := range net.ChangedSince(old) {
		for _, n := range pair {
			for number := 0; n != nil && number < len(n.Ports); number++ {
				relocate(n.Ports[number].GUID)
				for _, v := range n.Ports[number].VPorts() {
					relocate(v.GUID)
				}
			}
		}
		switch was, is := pair[0], pair[1]; {
		case is == nil || !is.IsSwitch():
			delete(p.behind, i)
			p.admit(i)
		case p.blocks > 0 && (was == nil || was.Epoch != is.Epoch):
			p.behind[i] = &lag{offTree: allBlocks}
		case p.blocks > 0 && (setTop && is.MFTTopInDoubt(was.Switch, is.MFTTop(p.blocks)) || !slices.EqualFunc(was.Ports, is.Ports, sameLink)):
			p.fallBehind(i)
		}
	}
	p.reattach(needs)
}

// sameLink reports whether a port's link has stayed as it was. Its switch keeps other links out of its table.
func sameLink(a, b subnet.Port) bool { return a.Epoch == b.Epoch && a.Info.State() == b.Info.State() }

// Next returns a round of tables by switch, or none if there is nothing to do. Each must be Done
// before the next call. Joins and leaves that came meanwhile all fold into one round.
func (p *Planner) Next() map[int32]*switchstate.MFT {
	p.reattach(p.registry.TakeChanges(false))
	for mlid := range p.spans {
		if p.moved.has(mlid) {
			p.stale[mlid] = struct{}{}
		}
	}
	blocks := p.blocks
	for mlid := range p.stale {
		p.respan(mlid)
	}
	clear(p.stale)
	if p.blocks > blocks {
		for node := range p.net.Switches() {
			l := p.fallBehind(node)
			l.offTree = max(l.offTree, allBlocks-tail(blocks))
		}
	}
	removals, additions := map[int32]*switchstate.MFT{}, map[int32]*switchstate.MFT{}
	for node, l := range p.behind {
		l.offTree = max(l.offTree, p.moved)
		switch {
		case l.offTree > 0 && (!l.resting || l.offTree > p.isolated[node]):
			removals[node] = p.table(node, true)
		case !l.resting:
			additions[node] = p.table(node, false)
		}
	}
	p.moved = 0
	if len(removals) > 0 {
		return removals
	}
	return additions
}

// Done records whether a switch has confirmed its table.
func (p *Planner) Done(node int32, table *switchstate.MFT, ok bool) {
	l := p.behind[node]
	l.resting = !ok
	switch {
	case ok && table.RemoveOnly:
		l.offTree = 0
		p.admit(node)
	case ok:
		delete(p.behind, node)
	case table.RemoveOnly && l.offTree > p.isolated[node]:
		p.isolated[node], p.moved = l.offTree, max(p.moved, l.offTree)
	}
}

// Behind reports whether a switch has yet to confirm what is wanted.
func (p *Planner) Behind(node int32) bool { return p.behind[node] != nil }

// Settled reports whether no switch is behind.
func (p *Planner) Settled() bool { return len(p.behind) == 0 }

// Retry lets the switches whose last write failed try again.
func (p *Planner) Retry() {
	for _, l := range p.behind {
		l.resting = false
	}
}

func (p *Planner) admit(node int32) {
	p.moved = max(p.moved, p.isolated[node])
	delete(p.isolated, node)
}

func (p *Planner) fallBehind(node int32) *lag {
	if p.behind[node] == nil {
		p.behind[node] = new(lag)
	}
	return p.behind[node]
}

func (p *Planner) table(node int32, removeOnly bool) *switchstate.MFT {
	blocks := slices.Repeat([]*subnet.MFTBlock{subnet.EmptyMFTBlock}, p.blocks)
	copy(blocks, p.wanted[node])
	return &switchstate.MFT{Blocks: blocks, RemoveOnly: removeOnly, Planned: p.net.Nodes[node], Trees: p.net.Trees}
}

func (p *Planner) setEntry(node int32, mlid uint16, ports subnet.PortMask) {
	number, i := int(mlid-mad.FirstMulticastLID)/subnet.MFTBlockSize, mlid%subnet.MFTBlockSize
	p.blocks = max(p.blocks, number+1)
	blocks := p.wanted[node]
	for len(blocks) <= number {
		blocks = append(blocks, subnet.EmptyMFTBlock)
	}
	if p.wanted[node] = blocks; blocks[number][i] == ports {
		return
	}
	changed := *blocks[number]
	changed[i] = ports
	if blocks[number] = &changed; changed == *subnet.EmptyMFTBlock {
		blocks[number] = subnet.EmptyMFTBlock
	}
	if int(node) < len(p.net.Nodes) && p.net.Nodes[node] != nil && p.net.Nodes[node].IsSwitch() {
		p.fallBehind(node)
	}
}
