package subnet

import (
	"cmp"
	"slices"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/hw/topology"
)

// Topology returns the cable graph, with the same node indexes. The caller may change it.
func (s *Subnet) Topology() *topology.Fabric {
	count := 0
	for _, n := range s.Nodes {
		if n != nil {
			count += len(n.Ports)
		}
	}
	f := &topology.Fabric{Nodes: make([]topology.Node, len(s.Nodes)), Origin: s.Local}
	ports := make([]topology.Port, count)
	for i, n := range s.Nodes {
		if n != nil {
			f.Nodes[i], ports = n.graphNode(ports[:len(n.Ports):len(n.Ports)]), ports[len(n.Ports):]
		}
	}
	return f
}

func (n *Node) graphNode(ports []topology.Port) topology.Node {
	for number := range n.Ports {
		if p := &n.Ports[number]; p.Linked() || number == 0 && n.IsSwitch() {
			ports[number] = topology.Port{
				GUID: p.GUID, Peer: p.Peer, LID: p.LID, LMC: p.LMC, Rate: p.Rate(),
				VLs: uint8(mad.Lanes(p.Info.OperationalVLs())),
			}
		}
	}
	return topology.Node{
		Type: n.Info.Type(), GUID: n.Info.GUID(), SystemGUID: n.Info.SystemGUID(),
		VendorID: n.Info.VendorID(), DeviceID: n.Info.DeviceID(), Description: n.Description,
		EnhancedPort0: n.IsSwitch() && n.Switch.EnhancedPort0(), Ports: ports,
	}
}

// A Cabling gives the Topology of one snapshot after another, and works only on the nodes that changed.
type Cabling struct {
	net    *Subnet
	graph  *topology.Fabric
	unread []End
}

// Of returns a snapshot's cable graph and its Unread ports, which share memory with the last and must not be changed.
func (c *Cabling) Of(s *Subnet) (*topology.Fabric, []End) {
	var changed []int32
	for i := range s.ChangedSince(c.net) {
		changed = append(changed, i)
	}
	switch {
	case c.net == nil || len(c.net.Nodes) != len(s.Nodes) || c.net.Local != s.Local || len(changed) > len(s.Nodes)/2:
		c.graph, c.unread = s.Topology(), s.Unread()
	case len(changed) > 0:
		c.graph = &topology.Fabric{Nodes: slices.Clone(c.graph.Nodes), Origin: s.Local}
		c.unread = slices.DeleteFunc(slices.Clone(c.unread), func(e End) bool { return c.net.Nodes[e.Node] != s.Nodes[e.Node] })
		for _, i := range changed {
			c.graph.Nodes[i] = topology.Node{}
			if n := s.Nodes[i]; n != nil {
				c.graph.Nodes[i] = n.graphNode(make([]topology.Port, len(n.Ports)))
				if n.IsSwitch() {
					c.unread = n.appendUnread(c.unread, i)
				}
			}
		}
		slices.SortStableFunc(c.unread, func(a, b End) int { return cmp.Compare(a.Node, b.Node) })
	}
	c.net = s.WithoutRoutes()
	return c.graph, slices.Clip(c.unread)
}
