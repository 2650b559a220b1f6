// Package subnet is what the manager knows about its fabric, as immutable snapshots that any
// goroutine may read, and the draft in which the sweeper prepares the next one.
package subnet

import (
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/hw/topology"
	"github.com/weft-sm/weft/routing"
	"github.com/weft-sm/weft/routing/lft"
)

// An End names a port. A node keeps its index for as long as it stays in the fabric.
type End = topology.End

// A Subnet is one snapshot. Snapshots share the nodes and rows that did not change between them,
// so comparing pointers finds what did.
type Subnet struct {
	// Nodes has nil where a node has left.
	Nodes []*Node
	// Local is the manager's own port.
	Local End
	// Tables holds the LFT that each switch has confirmed, by node index. A row is nil until it
	// has been read or written.
	Tables []*lft.Row
	// Plan is the routing that was last installed, or nil.
	Plan *routing.Plan
	// Routed means that Plan was made for these cables and LIDs, and Tables is all that could be
	// installed of it. Until then, a route that the tables do not deliver is taken to be on its way.
	Routed bool
	// Proven means, further, that the verifier found these very tables to join every pair of hosts.
	Proven bool
	// Trees counts the multicast trees that have had to be taken out of the MFTs.
	Trees uint32
	// VirtualLIDs is what the LFTs hold besides Tables, which has no entry for those LIDs. It may be nil.
	VirtualLIDs *VirtualLIDs

	// switches lists their indexes in order, so that nothing that a repair does has to pass over the hosts.
	switches []int32
	byLID    []End
	byGUID   map[uint64]End
	vports   map[uint64]Member
}

// WithoutRoutes returns the nodes alone, for whoever keeps them long after their tables have been replaced.
func (s *Subnet) WithoutRoutes() *Subnet {
	return &Subnet{Nodes: s.Nodes, Local: s.Local, switches: s.switches}
}

// A Node is a switch, adapter or router that the manager can reach.
type Node struct {
	Info mad.NodeInfo
	// Description comes from the device and may hold any bytes: show it through Name.
	Description string
	// Switch is the last SwitchInfo seen, or nil for other nodes.
	Switch *mad.SwitchInfo
	// Epoch changes whenever what was known of the tables of a switch, and of the end ports cabled
	// to it, no longer counts. No two nodes share one.
	Epoch uint32
	// Adaptive means that a switch has adaptive routing or private LFTs on, so that its LFT cannot be read.
	Adaptive bool
	// Route leads to a switch. Other nodes are reached port by port: see RouteTo.
	Route Route
	// Ports is indexed by port number. Only a switch uses entry 0.
	Ports []Port
}

// A Port is one port of a node.
type Port struct {
	// Info is the last PortInfo seen. It holds the M_Key, so it never reaches a log or the API.
	Info mad.PortInfo
	// PKeys is the P_Key table last confirmed, without its trailing empty slots, or nil if not read.
	PKeys []uint16
	// UnconfirmedPKeys may be in the table too, since a Set of them went unanswered.
	UnconfirmedPKeys []uint16
	// QoS are the confirmed QoS tables, or nil if weft has not set them.
	QoS *QoSTables
	// Virtual is nil until the port has been asked for virtual ports.
	Virtual *Virtual
	// GUID, MKey, LID and LMC belong to end ports. MKey is the key that the port is believed to
	// accept, and LID and LMC are as assigned; LID is 0 until then.
	GUID uint64
	MKey uint64
	LID  uint16
	LMC  uint8
	Peer End
	// Epoch changes whenever the port may have lost its settings: it is new, its link was reset
	// or its switch restarted. No two ports share one, so it also keys what is remembered of a port.
	Epoch uint32
	// Registered means that the SA has what the port's host has registered, or that it has been told to again.
	Registered bool
	// Silent means that an end port, and so on a switch the whole of it, has stopped answering.
	Silent bool
	// PKeysKnown means that the port still holds PKeys, as far as can be told. Keyed means that an
	// end port and the switch port that faces it have the tables that the policy gives them.
	PKeysKnown, Keyed bool
	// EnforceInbound and EnforceOutbound say which P_Key checks a switch port is to make.
	// They are set only once its table is confirmed.
	EnforceInbound, EnforceOutbound bool
	// FDR10 means that a link which PortInfo shows as QDR is known to run at FDR10, and AskedFDR10 that one of its ends has been asked.
	FDR10, AskedFDR10 bool
}

// Rate is what the port's link has trained to.
func (p *Port) Rate() mad.Rate {
	rate := p.Info.Rate()
	if p.FDR10 && rate.Speed == mad.QDR {
		rate.Speed = mad.FDR10
	}
	return rate
}

// Linked reports whether the port's link is up and the node at Peer is known.
func (p *Port) Linked() bool { return p.Peer.Port != 0 }

// ReadSwitchInfo takes a LinearFDBTop that is no unicast LID for 0, as OpenSM does. Some switches start with one.
func ReadSwitchInfo(data *[mad.DataSize]byte) *mad.SwitchInfo {
	info := mad.SwitchInfo(*data)
	if info.LinearTop() > mad.MaxUnicastLID {
		info.SetLinearTop(0)
	}
	return &info
}

// IsSwitch reports whether the node forwards packets.
func (n *Node) IsSwitch() bool { return n.Info.Type() == mad.Switch }

// Carrying reports whether any of the node's links is Active, so that traffic may depend on it.
func (n *Node) Carrying() bool {
	for i := 1; i < len(n.Ports); i++ {
		if n.Ports[i].Info.State() == mad.Active {
			return true
		}
	}
	return false
}

// Name is the node's description and GUID, safe to print.
func (n *Node) Name() string { return fmt.Sprintf("%q (%#016x)", n.Description, n.Info.GUID()) }

// PortName names a port for a message, safe to print.
func (s *Subnet) PortName(e End) string {
	return fmt.Sprintf("%s port %d", s.Nodes[e.Node].Name(), e.Port)
}

// Port returns the port at e.
func (s *Subnet) Port(e End) *Port { return &s.Nodes[e.Node].Ports[e.Port] }

// IsTrunk reports whether the port at e is cabled from one switch to another.
func (s *Subnet) IsTrunk(e End) bool {
	p := s.Port(e)
	return p.Linked() && s.Nodes[e.Node].IsSwitch() && s.Nodes[p.Peer.Node].IsSwitch()
}

// Unread lists the switch ports whose links carry traffic, but lead to something that could not be read.
func (s *Subnet) Unread() (ports []End) {
	for sw, n := range s.Switches() {
		ports = n.appendUnread(ports, sw)
	}
	return ports
}

func (n *Node) appendUnread(ports []End, sw int32) []End {
	for number := 1; number < len(n.Ports); number++ {
		if p := &n.Ports[number]; !p.Linked() && p.Info.State() == mad.Active {
			ports = append(ports, End{Node: sw, Port: uint8(number)})
		}
	}
	return ports
}

// MulticastTree returns the plan's tree, which goes around silent switches, since they cannot be told
// of new groups. It stays as it is if that would leave a host out.
func (s *Subnet) MulticastTree() *routing.MulticastTree {
	var silent []int32
	for sw, n := range s.Switches() {
		if n.Ports[0].Silent && !s.hasHosts(sw) {
			silent = append(silent, sw)
		}
	}
	if tree := s.Plan.MulticastTreeWithout(silent); !slices.ContainsFunc(tree.LeftOut(), s.hasHosts) {
		return tree
	}
	return s.Plan.MulticastTree()
}

// hasHosts does not count the adapter that some switch models carry inside.
func (s *Subnet) hasHosts(sw int32) bool {
	return slices.ContainsFunc(s.EndPortsOf(sw), func(e End) bool {
		return e.Node != sw && !strings.Contains(s.Nodes[e.Node].Description, "Aggregation Node")
	})
}

// Isolated reports whether the manager's own port has no link, so that nothing can be known of the fabric.
func (s *Subnet) Isolated() bool { return s.Local.Port != 0 && !s.Port(s.Local).Linked() }

// EndPort returns the port that holds e's address and capabilities: port 0 on a switch, else e.
func (s *Subnet) EndPort(e End) End {
	if s.Nodes[e.Node].IsSwitch() {
		e.Port = 0
	}
	return e
}

// ByLID finds the end port that owns a LID, which need not be its base LID.
func (s *Subnet) ByLID(lid uint16) (End, bool) {
	if int(lid) >= len(s.byLID) || s.byLID[lid].Node < 0 {
		return End{}, false
	}
	return s.byLID[lid], true
}

// ByGUID finds an end port by its port GUID.
func (s *Subnet) ByGUID(guid uint64) (End, bool) {
	e, ok := s.byGUID[guid]
	return e, ok
}

// TopLID is the highest LID in use.
func (s *Subnet) TopLID() uint16 { return uint16(max(len(s.byLID), 1) - 1) }

// Switches yields each switch and its index.
func (s *Subnet) Switches() iter.Seq2[int32, *Node] {
	return func(yield func(int32, *Node) bool) {
		for _, i := range s.switches {
			if n := s.Nodes[i]; n != nil && !yield(i, n) { // a draft may lose some meanwhile
				return
			}
		}
	}
}

// EndPorts yields every port that needs a LID: each switch's port 0, and the linked ports of others.
func (s *Subnet) EndPorts() iter.Seq2[End, *Port] {
	return func(yield func(End, *Port) bool) {
		for i, n := range s.Nodes {
			if n == nil {
				continue
			}
			isSwitch := n.IsSwitch()
			for number := range n.Ports {
				e, p := End{Node: int32(i), Port: uint8(number)}, &n.Ports[number]
				if (isSwitch || p.Linked() || e == s.Local) && !yield(e, p) {
					return
				}
				if isSwitch {
					break
				}
			}
		}
	}
}

// Owners lists the nodes that have an actor: the switches or, where there is none, the manager's adapter.
func (s *Subnet) Owners() []int32 {
	if len(s.switches) == 0 {
		return []int32{s.Local.Node}
	}
	return slices.Clone(s.switches)
}

// IsOwner reports whether the node at an index is one of the Owners.
func (s *Subnet) IsOwner(i int32) bool {
	return s.Nodes[i] != nil && (s.Nodes[i].IsSwitch() || i == s.Local.Node && s.Owner(s.Local) == i)
}

// EndPortsOf lists the end ports that a node's actor looks after: a switch's port 0 and those cabled
// to it or, where the manager's adapter is cabled to no switch, its own port and its peer.
func (s *Subnet) EndPortsOf(owner int32) []End {
	n := s.Nodes[owner]
	ends, ports := []End{{Node: owner}}, n.Ports
	if !n.IsSwitch() {
		ends, ports = []End{s.Local}, ports[s.Local.Port:][:1]
	}
	for i := range ports {
		if p := &ports[i]; p.Linked() && !s.Nodes[p.Peer.Node].IsSwitch() {
			ends = append(ends, p.Peer)
		}
	}
	return ends
}

// Owner returns the node whose actor looks after the port at e.
func (s *Subnet) Owner(e End) int32 {
	if s.Nodes[e.Node].IsSwitch() {
		return e.Node
	}
	if p := s.Port(e); p.Linked() && s.Nodes[p.Peer.Node].IsSwitch() {
		return p.Peer.Node
	}
	return s.Local.Node
}

// PortInfoModifier is the modifier for a Get or Set of e's PortInfo.
func (s *Subnet) PortInfoModifier(e End) uint32 {
	if s.Port(s.EndPort(e)).Info.Has(mad.CapExtendedSpeeds) {
		return uint32(e.Port) | mad.ExtendedSpeedsModifier
	}
	return uint32(e.Port)
}
