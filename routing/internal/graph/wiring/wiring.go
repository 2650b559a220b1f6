// Package wiring flattens a fabric for code that follows table entries from switch to switch.
// Its numbering survives changes to the fabric, so what is known about a channel stays valid.
package wiring

import (
	"sync"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/hw/topology"
	"github.com/weft-sm/weft/routing/internal/graph"
	"github.com/weft-sm/weft/routing/internal/parallel"
	"github.com/weft-sm/weft/routing/lft"
)

// What lies beyond a channel, where that is not a switch.
const (
	Nothing int32 = graph.None - iota
	EndPort
	// Unread is a live link to something that could not be read.
	Unread
	// Arrived is what Next gives for the end port that owns the LID.
	Arrived
)

// A Map is a picture of a fabric, and immutable once it is in use. A channel is a switch's port, seen as an exit.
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
	// An unseen LID has the first of its exits.
	Home []int32
	// Origin is the channel that delivers to the subnet manager, or Nothing.
	Origin int32
	// Unread lists those channels, and Unseen the LIDs without an owner that leave by them.
	Unread []int32
	Unseen []uint16
	// Shared holds the unread channels whose LIDs have other exits too, so that they lead to a switch.
	Shared map[int32]bool
	// closed is nil or by channel.
	closed []bool

	listPeers sync.Once
	peers     Peers
}

// A Switch describes one switch of a Map.
type Switch struct {
	GUID    uint64
	Node    int32
	Present bool
	// Hosts counts the addressed adapter and router ports on the switch.
	Hosts uint8
}

// A Channel describes the far end of a port's cable.
type Channel struct {
	// Peer is a switch, EndPort, Unread or Nothing.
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
func New(f *topology.Fabric, previous *Map, workers int) *Map {
	m := &Map{Index: make([]int32, len(f.Nodes)), Origin: Nothing}
	m.number(f, previous)
	m.Channels = make([]Channel, len(m.Switches)*int(m.Stride))
	const chunk = 128
	lids := make([]uint16, len(m.Channels))
	parallel.Run(workers, (len(m.Switches)+chunk-1)/chunk, func(_, task int) {
		for s := task * chunk; s < min((task+1)*chunk, len(m.Switches)); s++ {
			m.connect(f, int32(s), lids)
		}
	})
	m.index(lids)
	return m
}

func (m *Map) number(f *topology.Fabric, previous *Map) {
	known := graph.Nones(len(f.Nodes))
	if previous != nil {
		m.Stride = previous.Stride
		m.Switches = make([]Switch, len(previous.Switches))
		for s, old := range previous.Switches {
			m.Switches[s] = (Switch{GUID: old.GUID, Node: old.Node})
			if int(old.Node) < len(known) {
				known[old.Node] = int32(s)
			}
		}
	}
	for i := range f.Nodes {
		node := &f.Nodes[i]
		m.Index[i] = Nothing
		if node.Type != mad.Switch {
			continue
		}
		s := known[i]
		if s == Nothing {
			s = int32(len(m.Switches))
			m.Switches = append(m.Switches, Switch{})
		}
		m.Index[i], m.Switches[s] = s, Switch{GUID: node.GUID, Node: int32(i), Present: true}
		m.Stride = max(m.Stride, int32(len(node.Ports)))
	}
}

// connect fills in the channels of a switch, and the base LIDs of the end ports beyond them.
func (m *Map) connect(f *topology.Fabric, s int32, lids []uint16) {
	sw, channels := &m.Switches[s], m.Ports(s)
	for number := range channels {
		channels[number].Peer = Nothing
	}
	if !sw.Present {
		return
	}
	ports := f.Nodes[sw.Node].Ports
	for number := range ports {
		far := ports[number].Peer
		switch {
		case number == 0:
			far = topology.End{Node: sw.Node}
		case !ports[number].Linked():
			continue
		case m.Index[far.Node] >= 0:
			channels[number] = Channel{Peer: m.Index[far.Node], PeerNode: far.Node, PeerPort: far.Port, Rate: ports[number].Rate}
			continue
		}
		end, c := f.Port(far), m.Channel(s, uint8(number))
		channels[number], lids[c] = Channel{Peer: EndPort, PeerNode: far.Node, PeerPort: far.Port, LMC: end.LMC}, end.LID
		if far == f.Origin {
			m.Origin = c
		}
		if number > 0 && end.LID != 0 {
			sw.Hosts++
		}
	}
}

func (m *Map) index(lids []uint16) {
	top := 0
	for c, lid := range lids {
		if lid != 0 {
			top = max(top, int(lid)+1<<m.Channels[c].LMC-1)
		}
	}
	m.Home = graph.Nones((top/graph.BlockSize + 1) * graph.BlockSize)
	for c, lid := range lids {
		for offset := 0; lid != 0 && offset < 1<<m.Channels[c].LMC; offset++ {
			m.Home[int(lid)+offset] = int32(c)
		}
	}
}

// Channel numbers a port of switch s.
func (m *Map) Channel(s int32, port uint8) int32 { return s*m.Stride + int32(port) }

// Split is the inverse of Channel.
func (m *Map) Split(c int32) (s int32, port uint8) { return c / m.Stride, uint8(c % m.Stride) }

// Reverse returns the other direction of a channel between switches.
func (m *Map) Reverse(c int32) int32 { return m.Channel(m.Channels[c].Peer, m.Channels[c].PeerPort) }

// Has reports whether a channel of another Map with the same numbering leads to the same switch port here.
func (m *Map) Has(c int32, far Channel) bool {
	return int(c) < len(m.Channels) && m.Channels[c].Peer == far.Peer && m.Channels[c].PeerPort == far.PeerPort
}

// Beyond returns the channels between switches that another Map with the same numbering lacks.
func (m *Map) Beyond(other *Map) (channels []int32) {
	for c, far := range m.Channels {
		if far.Peer >= 0 && !other.Has(int32(c), far) {
			channels = append(channels, int32(c))
		}
	}
	return channels
}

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

// IsHost tells the home of a host's LID from that of a switch's, and from Nothing.
func (m *Map) IsHost(home int32) bool { return home >= 0 && home%m.Stride != 0 }

// RoutedLIDs has a bit for each LID of a block that has a home.
func (m *Map) RoutedLIDs(block int) uint64 {
	return m.lidsWhere(block, func(home int32) bool { return home >= 0 })
}

// HostLIDs has a bit for each LID of a block that a host owns, or that is unseen.
func (m *Map) HostLIDs(block int) uint64 { return m.lidsWhere(block, m.IsHost) }

// UnseenLIDs has a bit for the latter.
func (m *Map) UnseenLIDs(block int) uint64 { return m.lidsWhere(block, m.IsUnseen) }

func (m *Map) lidsWhere(block int, is func(home int32) bool) (lids uint64) {
	for i := range graph.BlockSize {
		if is(m.HomeOf(block*graph.BlockSize + i)) {
			lids |= 1 << i
		}
	}
	return lids
}

// Next says where an entry of switch s sends a packet that home delivers:
// to a switch, Arrived or Nothing.
func (m *Map) Next(s int32, port uint8, home int32) int32 {
	if int32(port) >= m.Stride {
		return Nothing
	}
	c := m.Channel(s, port)
	switch far := &m.Channels[c]; {
	case far.Peer >= 0 && !m.IsClosed(c):
		return far.Peer
	case c == home || far.Peer == Unread && m.IsUnseen(home):
		return Arrived
	}
	return Nothing
}

// Rows rearranges tables from node order to switch order.
func (m *Map) Rows(tables []*lft.Row) []*lft.Row {
	rows := make([]*lft.Row, len(m.Switches))
	for s, sw := range m.Switches {
		if sw.Present && int(sw.Node) < len(tables) {
			rows[s] = tables[sw.Node]
		}
	}
	return rows
}
