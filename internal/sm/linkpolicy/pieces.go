package linkpolicy

import (
	"slices"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/hw/topology"
	"github.com/weft-sm/weft/internal/subnet"
)

// Without returns a fabric that lacks some cables, but for the few that it needs to stay in one piece.
// It takes those from the start of the list.
func Without(whole *topology.Fabric, excluded []subnet.End) *topology.Fabric {
	if len(excluded) == 0 {
		return whole
	}
	f := &topology.Fabric{Nodes: slices.Clone(whole.Nodes), Origin: whole.Origin}
	type cable struct {
		near, far subnet.End
		rate      mad.Rate
	}
	var removed []cable
	for _, e := range excluded {
		if p := f.Port(e); p.Linked() {
			removed = append(removed, cable{e, p.Peer, p.Rate})
			for _, node := range [...]int32{e.Node, p.Peer.Node} {
				f.Nodes[node].Ports = slices.Clone(f.Nodes[node].Ports)
			}
			f.Disconnect(e)
		}
	}
	p := findPieces(f)
	for _, c := range removed {
		if near, far := p.of[c.near.Node], p.of[c.far.Node]; near != far {
			f.Connect(c.near, c.far, c.rate)
			p.flood(c.far.Node, near)
		}
	}
	return f
}

// pieces holds the connected part that each switch is in, known by the node at which its flood began, plus one.
type pieces struct {
	*topology.Fabric
	of []int32
}

func findPieces(f *topology.Fabric) pieces {
	p := pieces{f, make([]int32, len(f.Nodes))}
	for node := range int32(len(f.Nodes)) {
		if p.of[node] == 0 {
			p.flood(node, node+1)
		}
	}
	return p
}

func (p pieces) flood(node, mark int32) {
	if p.of[node] == mark || p.Nodes[node].Type != mad.Switch {
		return
	}
	p.of[node] = mark
	for i := range p.Nodes[node].Ports {
		if port := &p.Nodes[node].Ports[i]; port.Linked() {
			p.flood(port.Peer.Node, mark)
		}
	}
}
