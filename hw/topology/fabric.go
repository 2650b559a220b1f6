// Package topology holds the graph of a fabric's nodes and cables, reads and writes its file
// formats, and generates common shapes.
package topology

import (
	"iter"

	"github.com/weft-sm/weft/hw/mad"
)

// A Fabric is a set of nodes and the cables between them.
type Fabric struct {
	// Nodes may hold gaps, which have no Type and no ports, so that a caller can keep
	// its indexes while nodes come and go.
	Nodes []Node
	// Origin is the end port at which the subnet manager is attached.
	Origin End
}

// A Node is a switch, adapter or router.
type Node struct {
	Type       mad.NodeType
	GUID       uint64
	SystemGUID uint64
	VendorID   uint32
	DeviceID   uint16
	// EnhancedPort0 is set for a switch whose port 0 is armed and addressed like an adapter's.
	EnhancedPort0 bool
	// Name is the identifier that a topology file and ibsim's console use, if there is one.
	Name        string
	Description string
	// Ports is indexed by port number. Only a switch uses entry 0.
	Ports []Port
}

// A Port is one port of a node. Only end ports have a GUID and LIDs:
// port 0 of a switch, and the ports of other nodes.
type Port struct {
	GUID uint64
	Peer End
	LID  uint16
	LMC  uint8
	// VLs is the number of data VLs that the link carries, or 0 if that is not known.
	VLs  uint8
	Rate mad.Rate
}

// An End names a port by its node's index and its number.
type End struct {
	Node int32
	Port uint8
}

// Linked reports whether a cable leads from the port to its Peer.
func (p *Port) Linked() bool { return p.Peer.Port != 0 }

// Port returns the port at e.
func (f *Fabric) Port(e End) *Port { return &f.Nodes[e.Node].Ports[e.Port] }

// EndPorts yields the ports that take a LID: port 0 of each switch, and the linked ports of other nodes.
func (f *Fabric) EndPorts() iter.Seq2[End, *Port] {
	return func(yield func(End, *Port) bool) {
		for i, node := range f.Nodes {
			for number := range node.Ports {
				port := &node.Ports[number]
				isEnd := node.Type == mad.Switch && number == 0 || node.Type != mad.Switch && port.Linked()
				if isEnd && !yield(End{int32(i), uint8(number)}, port) {
					return
				}
			}
		}
	}
}

// Connect lays a cable between two free ports.
func (f *Fabric) Connect(a, b End, rate mad.Rate) {
	near, far := f.Port(a), f.Port(b)
	near.Peer, near.Rate = b, rate
	far.Peer, far.Rate = a, rate
}

// Disconnect removes the cable at e, if there is one.
func (f *Fabric) Disconnect(e End) {
	if near := f.Port(e); near.Linked() {
		f.Port(near.Peer).Peer = End{}
		near.Peer = End{}
	}
}
