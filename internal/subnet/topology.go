package subnet

import (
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
		if n == nil {
			continue
		}
		f.Nodes[i] = topology.Node{
			Type: n.Info.Type(), GUID: n.Info.GUID(), SystemGUID: n.Info.SystemGUID(),
			VendorID: n.Info.VendorID(), DeviceID: n.Info.DeviceID(), Description: n.Description,
			EnhancedPort0: n.IsSwitch() && n.Switch.EnhancedPort0(),
			Ports:         ports[:len(n.Ports):len(n.Ports)],
		}
		for number := range n.Ports {
			p := &n.Ports[number]
			if p.Linked() || number == 0 && n.IsSwitch() {
				ports[number] = topology.Port{
					GUID: p.GUID, Peer: p.Peer, LID: p.LID, LMC: p.LMC, Rate: p.Info.Rate(),
					VLs: uint8(mad.Lanes(p.Info.OperationalVLs())),
				}
			}
		}
		ports = ports[len(n.Ports):]
	}
	return f
}
