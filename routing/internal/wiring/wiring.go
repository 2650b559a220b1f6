// Package wiring flattens a fabric for code that follows table entries from switch to switch.
// Its numbering survives changes to the fabric, so what is known about a channel stays valid.
package wiring

import (
	"slices"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/hw/topology"
	"github.com/weft-sm/weft/routing/internal/graph"
)

// What lies beyond a channel, where that is not a switch.
const (
	Nothing int32 = -1 - iota
	EndPort
	// Arrived is what Next gives for the end port that owns the LID.
	Arrived
)

// A Map is an immutable picture of a fabric. A channel is a switch's port, seen as an exit.
type Map struct {
	// Stride is the number of channels of each switch, port 0 included.
	Stride int32
	// Switches may include some that have left the fabric.
	Switches []Switch
	// Index gives the switch of each node, or Nothing.
	Index []int32
	// Channels is indexed by the result of Channel.
	Channels []Channel
	// Home gives the channel that delivers each LID, or Nothing. It covers whole blocks.
	Home []int32
	// Origin is the channel that delivers to the subnet manager, or Nothing.
	Origin int32
}

// A Switch describes one switch of a Map.
type Switch struct {
	GUID    uint64
	Node    int32
	Present bool
	// Hosts counts the addressed adapter and router ports on the switch; HostPort leads to one.
	Hosts, HostPort uint8
}

// A Channel describes the far end of a port's cable.
type Channel struct {
	// Peer is a switch, EndPort or Nothing.
	Peer     int32
	PeerNode int32
	PeerPort uint8
	// LMC is that of an end port.
	LMC  uint8
	Rate mad.Rate
}

// End names the far end, as the fabric does.
func (c Channel) End() topology.End { return topology.End{Node: c.PeerNode, Port: c.PeerPort} }

// New maps f. Switches keep the numbers that they have in previous, which may be nil.
func New(f *topology.Fabric, previous *Map) *Map {
	m := &Map{Index: make([]int32, len(f.Nodes)), Origin: Nothing}
	m.number(f, previous)
	m.Channels = slices.Repeat([]Channel{{Peer: Nothing}}, len(m.Switches)*int(m.Stride))
	for s := range m.Switches {
		if m.Switches[s].Present {
			m.connect(f, int32(s))
		}
	}
	return m
}

func (m *Map) number(f *topology.Fabric, previous *Map) {
	known := map[int32]int32{}
	if previous != nil {
		m.Stride = previous.Stride
		for s, old := range previous.Switches {
			m.Switches = append(m.Switches, Switch{GUID: old.GUID, Node: old.Node})
			known[old.Node] = int32(s)
		}
	}
	for i := range f.Nodes {
		node := &f.Nodes[i]
		if m.Index[i] = Nothing; node.Type != mad.Switch {
			continue
		}
		s, ok := known[int32(i)]
		if !ok {
			s = int32(len(m.Switches))
			m.Switches = append(m.Switches, Switch{})
		}
		m.Index[i], m.Switches[s] = s, Switch{GUID: node.GUID, Node: int32(i), Present: true}
		m.Stride = max(m.Stride, int32(len(node.Ports)))
	}
}

func (m *Map) connect(f *topology.Fabric, s int32) {
	sw := &m.Switches[s]
	ports := f.Nodes[sw.Node].Ports
	for number := range ports {
		port, c := &ports[number], m.Channel(s, uint8(number))
		switch {
		case number == 0:
			m.attach(f, c, topology.End{Node: sw.Node})
		case !port.Linked():
		case m.Index[port.Peer.Node] >= 0:
			m.Channels[c] = Channel{Peer: m.Index[port.Peer.Node], PeerNode: port.Peer.Node, PeerPort: port.Peer.Port, Rate: port.Rate}
		case m.attach(f, c, port.Peer):
			sw.Hosts, sw.HostPort = sw.Hosts+1, uint8(number)
		}
	}
}

// attach records the end port beyond c, and reports whether it has an address.
func (m *Map) attach(f *topology.Fabric, c int32, end topology.End) bool {
	port := f.Port(end)
	m.Channels[c] = Channel{Peer: EndPort, PeerNode: end.Node, PeerPort: end.Port, LMC: port.LMC}
	if end == f.Origin {
		m.Origin = c
	}
	if port.LID == 0 {
		return false
	}
	for lid := int(port.LID); lid < int(port.LID)+1<<port.LMC; lid++ {
		for lid >= len(m.Home) {
			m.Home = append(m.Home, emptyBlock...)
		}
		m.Home[lid] = c
	}
	return true
}

var emptyBlock = slices.Repeat([]int32{Nothing}, graph.BlockSize)

// Channel numbers a port of switch s.
func (m *Map) Channel(s int32, port uint8) int32 { return s*m.Stride + int32(port) }

// Split is the inverse of Channel.
func (m *Map) Split(c int32) (s int32, port uint8) { return c / m.Stride, uint8(c % m.Stride) }

// Reverse returns the other direction of a channel between switches.
func (m *Map) Reverse(c int32) int32 { return m.Channel(m.Channels[c].Peer, m.Channels[c].PeerPort) }

// IndexOf returns the switch of any node index, or Nothing.
func (m *Map) IndexOf(node int32) int32 {
	if node < 0 || int(node) >= len(m.Index) {
		return Nothing
	}
	return m.Index[node]
}

// Ports returns the channels of switch s, by port number.
func (m *Map) Ports(s int32) []Channel { return m.Channels[s*m.Stride : (s+1)*m.Stride] }

// HomeOf returns the channel that delivers any lid, or Nothing.
func (m *Map) HomeOf(lid int) int32 {
	if lid >= len(m.Home) {
		return Nothing
	}
	return m.Home[lid]
}

// Next says where an entry of switch s sends a packet that home delivers:
// to a switch, Arrived or Nothing.
func (m *Map) Next(s int32, port uint8, home int32) int32 {
	if int32(port) >= m.Stride {
		return Nothing
	}
	c := m.Channel(s, port)
	if c == home {
		return Arrived
	}
	return max(m.Channels[c].Peer, Nothing)
}

// Rows rearranges tables from node order to switch order.
func (m *Map) Rows(tables [][]byte) [][]byte {
	rows := make([][]byte, len(m.Switches))
	for s, sw := range m.Switches {
		if sw.Present && int(sw.Node) < len(tables) {
			rows[s] = tables[sw.Node]
		}
	}
	return rows
}

// Entry reads a row of any length.
func Entry(row []byte, lid int) uint8 {
	if lid >= len(row) {
		return graph.NoPort
	}
	return row[lid]
}

// Same reports whether two rows are one slice.
func Same(a, b []byte) bool { return len(a) == len(b) && (len(a) == 0 || &a[0] == &b[0]) }

// Widen returns a copy of row that has at least width entries.
func Widen(row []byte, width int) []byte {
	if len(row) >= width {
		return slices.Clone(row)
	}
	wide := make([]byte, width)
	for lid := copy(wide, row); lid < width; lid++ {
		wide[lid] = graph.NoPort
	}
	return wide
}
