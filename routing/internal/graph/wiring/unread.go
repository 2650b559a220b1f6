package wiring

import (
	"bytes"
	"iter"
	"slices"

	"github.com/weft-sm/weft/hw/topology"
	"github.com/weft-sm/weft/routing/internal/graph"
	"github.com/weft-sm/weft/routing/lft"
)

// AddUnread marks some ports that have no cable, and finds the unseen LIDs in tables, which are indexed by node.
func (m *Map) AddUnread(ports []topology.End, tables []*lft.Row) {
	for _, e := range ports {
		if s := m.IndexOf(e.Node); s >= 0 && int32(e.Port) < m.Stride && m.Ports(s)[e.Port].Peer == Nothing {
			m.Ports(s)[e.Port].Peer, m.Unread = Unread, append(m.Unread, m.Channel(s, e.Port))
		}
	}
	slices.Sort(m.Unread)
	m.Shared = map[int32]bool{}
	var row []byte
	for i, c := range m.Unread {
		s, port := m.Split(c)
		if node := int(m.Switches[s].Node); i == 0 || m.Unread[i-1]/m.Stride != s {
			row = nil
			if node < len(tables) {
				row = tables[node].Bytes()
			}
		}
		for lid := range LIDsOf(row, port) {
			m.addExit(lid, c)
		}
	}
	slices.Sort(m.Unseen)
}

func (m *Map) addExit(lid int, c int32) {
	switch home := m.HomeOf(lid); {
	case m.IsUnseen(home):
		m.Shared[home], m.Shared[c] = true, true
	case home < 0 && lid > 0 && lid <= graph.MaxLID:
		m.Home = append(m.Home, graph.Nones(max((lid/graph.BlockSize+1)*graph.BlockSize-len(m.Home), 0))...)
		m.Home[lid], m.Unseen = c, append(m.Unseen, uint16(lid))
	}
}

// LIDsOf yields the LIDs that a row sends out of a port.
func LIDsOf(row []byte, port uint8) iter.Seq[int] {
	return func(yield func(int) bool) {
		for lid := 0; ; lid++ {
			skip := bytes.IndexByte(row[lid:], port)
			lid += skip
			if skip < 0 || !yield(lid) {
				return
			}
		}
	}
}

// IsUnseen reports whether home is that of an unseen LID.
func (m *Map) IsUnseen(home int32) bool { return home >= 0 && m.Channels[home].Peer == Unread }

// Close closes the cables between switches that a fabric with the same node indexes lacks, except to
// the entries of some switches.
func (m *Map) Close(usable *topology.Fabric, except func(s int32) bool) {
	m.closed = make([]bool, len(m.Channels))
	for c := range m.Channels {
		s, port := m.Split(int32(c))
		far, node := &m.Channels[c], int(m.Switches[s].Node)
		if far.Peer < 0 || node < len(usable.Nodes) && int(port) < len(usable.Nodes[node].Ports) && usable.Nodes[node].Ports[port].Linked() {
			continue
		}
		m.closed[c] = !except(s)
	}
}

// IsClosed reports whether entries may not use a channel between switches.
func (m *Map) IsClosed(c int32) bool { return m.closed != nil && m.closed[c] }
