package inspect

import (
	"encoding/binary"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/hw/topology"
	"github.com/weft-sm/weft/internal/policy/nodename"
	"github.com/weft-sm/weft/internal/subnet"
)

// Offline returns a fabric that knows only names, cables and LIDs, which is enough to find servers and to describe jobs.
// It has the node indexes of a topology without gaps.
func Offline(cables *topology.Fabric, names nodename.Map) *Fabric {
	net := subnet.NewDraft()
	for _, n := range cables.Nodes {
		info := mad.NodeInfo{2: byte(n.Type), 3: byte(len(n.Ports) - 1)}
		binary.BigEndian.PutUint64(info[12:], n.GUID)
		net.Edit(net.Add(&info)).Description = n.Description
	}
	for i, n := range cables.Nodes {
		for number, p := range n.Ports {
			if p.Linked() {
				net.Connect(subnet.End{Node: int32(i), Port: uint8(number)}, p.Peer)
			}
		}
	}
	for e, p := range cables.EndPorts() {
		net.EditPort(e).GUID = p.GUID
		net.SetLID(e, p.LID, p.LMC)
	}
	return &Fabric{Subnet: net.Snapshot(), Names: names}
}
