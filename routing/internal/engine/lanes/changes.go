package lanes

import (
	"cmp"
	"maps"
	"slices"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/hw/topology"
	"github.com/weft-sm/weft/routing/internal/graph"
)

// On applies the same SLs and VLs to the fabric after a change. New switches get SLs that suit their
// neighbours'. It fails if a switch is not connected to any that has SLs.
func (m *Map) On(f *topology.Fabric) (*Map, bool) {
	if m == nil {
		return nil, true
	}
	moved := &Map{scheme: m.scheme, fabric: f, member: graph.Nones(len(f.Nodes))}
	var added []int32
	absent := maps.Clone(m.byGUID)
	for i := range f.Nodes {
		if f.Nodes[i].Type != mad.Switch {
			continue
		}
		if member, found := m.byGUID[f.Nodes[i].GUID]; found || m.slBits == 0 {
			moved.member[i] = member
			delete(absent, f.Nodes[i].GUID)
		} else {
			added = append(added, int32(i))
		}
	}
	moved.absent = slices.Sorted(maps.Values(absent))
	return moved, added == nil || moved.extend(added)
}

// extend gives the Map a scheme of its own, with more members.
func (m *Map) extend(added []int32) bool {
	s := &scheme{base: m.base, end: m.end, guids: slices.Clip(m.guids), layers: m.layers, grid: m.grid}
	s.grid.At = slices.Clip(s.grid.At)
	for _, row := range m.layerOf {
		s.layerOf = append(s.layerOf, slices.Clip(row))
	}
	m.scheme = s
	slices.SortFunc(added, func(a, b int32) int { return cmp.Compare(m.fabric.Nodes[a].GUID, m.fabric.Nodes[b].GUID) })
	for len(added) > 0 {
		waiting := len(added)
		added = slices.DeleteFunc(added, m.admit)
		if len(added) == waiting {
			return false
		}
	}
	s.derive()
	return true
}

// admit makes a member of a switch, if it has a neighbour that is one.
func (m *Map) admit(node int32) bool {
	var neighbours []int32
	for port := range m.fabric.Nodes[node].Ports {
		if far := m.beyond(node, uint8(port)); far != graph.None {
			neighbours = append(neighbours, m.member[far])
		}
	}
	if neighbours == nil {
		return false
	}
	if like := neighbours[0]; m.layers > 0 {
		m.layerOf = append(m.layerOf, slices.Clone(m.layerOf[like]))
		for member, row := range m.layerOf {
			m.layerOf[member] = append(row, row[like])
		}
	} else {
		present := slices.DeleteFunc(slices.Clone(m.member), func(member int32) bool { return member == graph.None })
		m.grid.At = append(m.grid.At, m.grid.PlaceBeside(neighbours, present))
	}
	m.member[node], m.guids = int32(len(m.guids)), append(m.guids, m.fabric.Nodes[node].GUID)
	return true
}

// asMembersOf returns, by node, what the switches are in another scheme, or None.
func (m *Map) asMembersOf(other *Map) []int32 {
	members := slices.Clone(m.member)
	for node, member := range members {
		if member == graph.None || other.SLBits() == 0 {
			continue
		}
		members[node] = graph.None
		if was, found := other.byGUID[m.fabric.Nodes[node].GUID]; found {
			members[node] = was
		}
	}
	return members
}

// ChangesSLs reports whether some pair of switches that both have is on another SL than before.
func (m *Map) ChangesSLs(before *Map) bool {
	if m.SLBits() == 0 || before != nil && m.scheme == before.scheme {
		return false
	}
	var common [][2]int32
	for node, was := range m.asMembersOf(before) {
		if was != graph.None {
			common = append(common, [2]int32{m.member[node], was})
		}
	}
	for _, from := range common {
		for _, to := range common {
			sl := m.sl(from[0], to[0])
			if before != nil {
				sl ^= before.sl(from[1], to[1])
			}
			if sl&m.slBits != 0 {
				return true
			}
		}
	}
	return false
}

// Continues reports whether the SLs and the tables are as before, wherever both have the switches.
func (m *Map) Continues(before *Map) bool {
	if m == nil || before == nil || m.scheme == before.scheme {
		return (m == nil) == (before == nil)
	}
	if m.slBits != before.slBits || !slices.Equal(m.first, before.first) || !slices.Equal(m.later, before.later) {
		return false
	}
	was := m.asMembersOf(before)
	for node := range int32(len(was)) {
		for port := 0; was[node] != graph.None && port < len(m.fabric.Nodes[node].Ports); port++ {
			far := m.beyond(node, uint8(port))
			if far != graph.None && was[far] != graph.None && m.grid.Axis(m.member[node], m.member[far]) != before.grid.Axis(was[node], was[far]) {
				return false
			}
		}
	}
	return !m.ChangesSLs(before)
}

// SLsToAbsent returns the set of SLs between a switch and those that the fabric has lost.
func (m *Map) SLsToAbsent(node int32) (sls uint16) {
	for _, member := range m.absent {
		sls |= 1 << m.sl(m.member[node], member)
	}
	return sls
}
