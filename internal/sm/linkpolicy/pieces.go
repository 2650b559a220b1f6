package linkpolicy

import (
	"slices"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/hw/topology"
	"github.com/weft-sm/weft/internal/subnet"
)

// Disconnected returns a copy of a fabric without the cables at some ports. It shares the other nodes' ports.
func Disconnected(whole *topology.Fabric, ports []subnet.End) *topology.Fabric {
	f := &topology.Fabric{Nodes: slices.Clone(whole.Nodes), Origin: whole.Origin}
	for _, e := range ports {
		if f.Nodes[e.Node].Ports == nil || !f.Port(e).Linked() {
			continue
		}
		for _, node := range [...]int32{e.Node, f.Port(e).Peer.Node} {
			f.Nodes[node].Ports = slices.Clone(f.Nodes[node].Ports)
		}
		f.Disconnect(e)
	}
	return f
}

// Without returns a fabric that lacks some cables, but for the few that it needs to stay in one piece.
// It takes those from the start of the list.
func Without(whole *topology.Fabric, excluded []subnet.End) *topology.Fabric {
	if len(excluded) == 0 {
		return whole
	}
	f := Disconnected(whole, excluded)
	p := newParts(len(f.Nodes))
	for sw := range f.Nodes {
		for i := range f.Nodes[sw].Ports {
			if port := &f.Nodes[sw].Ports[i]; port.Linked() && f.Nodes[sw].Type == mad.Switch && f.Nodes[port.Peer.Node].Type == mad.Switch {
				p.join(int32(sw), port.Peer.Node)
			}
		}
	}
	for _, e := range excluded {
		if whole.Nodes[e.Node].Ports == nil || !whole.Port(e).Linked() {
			continue
		}
		if cable := whole.Port(e); p.of(e.Node) != p.of(cable.Peer.Node) {
			f.Connect(e, cable.Peer, cable.Rate)
			p.join(e.Node, cable.Peer.Node)
		}
	}
	return f
}

// parts is a union-find over node indexes.
type parts []int32

func newParts(nodes int) parts {
	p := make(parts, nodes)
	for i := range p {
		p[i] = int32(i)
	}
	return p
}

// joinSwitches returns the parts that the switches form by the cables that count.
func joinSwitches(net *subnet.Subnet, counts func(subnet.End) bool) parts {
	p := newParts(len(net.Nodes))
	for sw, n := range net.Switches() {
		for number := range n.Ports {
			e, peer := subnet.End{Node: sw, Port: uint8(number)}, n.Ports[number].Peer
			if peer.Node > sw && net.IsTrunk(e) && p.of(sw) != p.of(peer.Node) && counts(e) {
				p.join(sw, peer.Node)
			}
		}
	}
	return p
}

func (p parts) of(node int32) int32 {
	for ; p[node] != node; node = p[node] {
		p[node] = p[p[node]]
	}
	return node
}

// join reports whether two nodes were apart.
func (p parts) join(a, b int32) bool {
	a, b = p.of(a), p.of(b)
	p[b] = a
	return a != b
}
