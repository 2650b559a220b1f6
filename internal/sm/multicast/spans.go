package multicast

import (
	"slices"

	"github.com/weft-sm/weft/internal/sa/groups"
	"github.com/weft-sm/weft/internal/subnet"
)

// An attachment is the switch port at which a member is reached, and what the member needs there.
type attachment struct {
	at   subnet.End
	uses []groups.Use
}

var nowhere = subnet.End{Node: -1}

// has reports whether the attachment includes a use at a place.
func (a attachment) has(at subnet.End, u groups.Use) bool {
	_, found := slices.BinarySearchFunc(a.uses, u, groups.Use.Compare)
	return found && a.at == at
}

// A span is the part of the tree that one MLID uses.
type span struct {
	leaves map[int32]*leaf
	// switches lists those that have an entry.
	switches []int32
}

// A leaf is a switch with members.
type leaf struct {
	members   int
	receivers subnet.PortMask
	// sharers counts the receivers at a port beyond the first, which only virtual ports make.
	sharers map[uint8]int
}

// count adds or removes a receiver. A port stays in the tree until its last one leaves.
func (l *leaf) count(port uint8, step int) {
	switch {
	case step > 0 && !l.receivers.Has(port):
		l.receivers.Add(port)
	case step < 0 && l.sharers[port] == 0:
		l.receivers.Remove(port)
	case l.sharers == nil:
		l.sharers = map[uint8]int{port: 1}
	default:
		l.sharers[port] += step
	}
}

func (p *Planner) locate(guid uint64) subnet.End {
	m, ok := p.net.MemberByGUID(guid)
	e := m.End
	switch {
	case !ok:
		return nowhere
	case p.net.Nodes[e.Node].IsSwitch():
		return e
	}
	if port := p.net.Port(e); port.Linked() && p.net.Nodes[port.Peer.Node].IsSwitch() {
		return port.Peer
	}
	return nowhere
}

// reattach moves ports to where they now are, with what they now need. All leave before any
// arrive, because one port may have taken another's place.
func (p *Planner) reattach(needs map[uint64][]groups.Use) {
	type move struct{ from, to attachment }
	moves := make([]move, 0, len(needs))
	for guid, uses := range needs {
		to := attachment{p.locate(guid), uses}
		moves = append(moves, move{p.members[guid], to})
		if p.members[guid] = to; len(uses) == 0 {
			delete(p.members, guid)
		}
	}
	for _, m := range moves {
		p.count(m.from, m.to, -1)
	}
	for _, m := range moves {
		p.count(m.to, m.from, +1)
	}
}

// count adds or removes the uses of one attachment that the other lacks.
func (p *Planner) count(a, except attachment, step int) {
	for _, u := range a.uses {
		if a.at == nowhere || except.has(a.at, u) {
			continue
		}
		s := p.spans[u.MLID]
		if s == nil {
			s = &span{leaves: map[int32]*leaf{}}
			p.spans[u.MLID] = s
		}
		l := s.leaves[a.at.Node]
		if l == nil {
			l = new(leaf)
			s.leaves[a.at.Node] = l
		}
		if u.Receives {
			l.count(a.at.Port, step)
		}
		if l.members += step; l.members == 0 {
			delete(s.leaves, a.at.Node)
		}
		p.stale[u.MLID] = struct{}{}
	}
}

// respan works out one MLID's entries on every switch, in time that grows with its leaves.
func (p *Planner) respan(mlid uint16) {
	s := p.spans[mlid]
	entries := make(map[int32]subnet.PortMask, len(s.switches))
	leaves := make([]subnet.End, 0, len(s.leaves))
	for node, l := range s.leaves {
		entries[node], leaves = l.receivers, append(leaves, subnet.End{Node: node})
	}
	for _, e := range p.tree.Span(leaves) {
		if port := p.net.Port(e); port.Linked() && !p.isolated[port.Peer.Node].has(mlid) {
			ports := entries[e.Node]
			ports.Add(e.Port)
			entries[e.Node] = ports
		}
	}
	for _, node := range s.switches {
		if _, still := entries[node]; !still {
			p.setEntry(node, mlid, subnet.PortMask{})
		}
	}
	s.switches = s.switches[:0]
	for node, ports := range entries {
		s.switches = append(s.switches, node)
		p.setEntry(node, mlid, ports)
	}
	if len(entries) == 0 {
		delete(p.spans, mlid)
	}
}
