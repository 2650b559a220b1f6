// Package lanes gives routes their SLs, and switches their SL-to-VL tables.
//
// Wherever there are VLs to spare, the first link of a route has a VL of its own. Nothing waits for
// such a buffer except an end port, so a route's first turn cannot be part of a credit loop.
package lanes

import (
	"slices"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/hw/topology"
	"github.com/weft-sm/weft/routing/internal/engine/shape"
	"github.com/weft-sm/weft/routing/internal/engine/turns"
	"github.com/weft-sm/weft/routing/internal/graph"
)

type table = [16]uint8

func tableOf(vl func(sl int) int) (t table) {
	for sl := range t {
		t[sl] = uint8(vl(sl))
	}
	return t
}

// A scheme outlasts changes to the fabric. It knows switches by their index in guids.
type scheme struct {
	vls int
	// first and later are by axis, for a packet from an end port and from a switch.
	first, later []table
	// slBits marks the bits of an SL that sl decides. Where it is 0, the rest is nil.
	slBits uint8
	guids  []uint64
	sl     func(a, b int32) uint8
	axis   func(a, b int32) int
}

// A Map is a scheme applied to a fabric. It is immutable, and names switches by node index.
// A nil Map stands for one VL.
type Map struct {
	*scheme
	fabric *topology.Fabric
	member []int32
}

// FreeStart uses pairs of VLs, from base up to vls, for routes that keep to one ranking after their first turn.
// Any SL is safe, and different ones get different pairs as far as those go.
func FreeStart(g *graph.Graph, base, vls int) *Map {
	pairs := (vls - base) / 2
	return newMap(g, &scheme{
		vls:   base + 2*pairs,
		first: []table{tableOf(func(sl int) int { return base + 2*(sl%pairs) })},
		later: []table{tableOf(func(sl int) int { return base + 2*(sl%pairs) + 1 })},
	})
}

// Layered gives each layer an SL, and a VL above base.
func Layered(g *graph.Graph, base int, layers turns.Layers) *Map {
	n := len(g.Switches)
	return newMap(g, &scheme{
		vls:    base + 1 + layers.Count,
		first:  []table{tableOf(func(int) int { return base })},
		later:  []table{tableOf(func(sl int) int { return base + 1 + sl%layers.Count })},
		slBits: 15,
		sl:     func(a, b int32) uint8 { return layers.Of[int(a)*n+int(b)] },
	})
}

// MaxDatelines is how many axes can have a bit of the SL. The fourth bit is the QoS level.
const MaxDatelines = 3

// Datelines gives each axis with a dateline a bit of the SL, which chooses between two VLs along that axis.
// A third VL frees the first turn, and eight give SLs 8 to 15 VLs of their own.
// Routes that keep to one ranking of the links are safe on these tables too, whatever their SL.
func Datelines(g *graph.Graph, grid *shape.Grid, base, vls int) *Map {
	const levelVLs = 4
	levels, width := min(max((vls-base)/levelVLs, 1), 2), min(vls-base, 3)
	s := &scheme{vls: base + levelVLs*(levels-1) + width, slBits: 1<<MaxDatelines - 1, axis: grid.Axis}
	bits, next := make([]int, len(grid.Axes)), 1
	for k, axis := range grid.Axes {
		if len(grid.Axes) <= MaxDatelines {
			next = 1 << k
		}
		if axis.HasDateline() {
			bits[k], next = next, next<<1
		}
		level := func(sl int) int { return base + sl>>MaxDatelines%levels*levelVLs }
		later := tableOf(func(sl int) int { return level(sl) + min(sl&bits[k], 1) })
		s.later, s.first = append(s.later, later), append(s.first, later)
		if width == 3 {
			s.first[k] = tableOf(func(sl int) int { return level(sl) + 2 })
		}
	}
	s.sl = func(a, b int32) (sl uint8) {
		for k, bit := range bits {
			if grid.Axes[k].Crosses(grid.At[a][k], grid.At[b][k]) {
				sl |= uint8(bit)
			}
		}
		return sl
	}
	return newMap(g, s)
}

func newMap(g *graph.Graph, s *scheme) *Map {
	for i := 0; s.slBits != 0 && i < len(g.Switches); i++ {
		s.guids = append(s.guids, g.Switches[i].GUID)
	}
	return &Map{s, g.Fabric, g.SwitchOf}
}

// Available is the most VLs that all the links between switches carry, up to a limit.
func Available(f *topology.Fabric, limit int) int {
	for i := range f.Nodes {
		if f.Nodes[i].Type != mad.Switch {
			continue
		}
		for _, port := range f.Nodes[i].Ports {
			if port.VLs != 0 && int(port.VLs) < limit && port.Linked() && f.Nodes[port.Peer.Node].Type == mad.Switch {
				limit = int(port.VLs)
			}
		}
	}
	return limit
}

// On applies the same SLs and VLs to the fabric after a change. It fails if that has a link with
// too few VLs, or a switch that has no SLs.
func (m *Map) On(f *topology.Fabric) (*Map, bool) {
	if m == nil {
		return nil, true
	}
	moved := &Map{m.scheme, f, graph.Nones(len(f.Nodes))}
	for i := range f.Nodes {
		if f.Nodes[i].Type != mad.Switch {
			continue
		}
		member, found := slices.BinarySearch(m.guids, f.Nodes[i].GUID)
		if !found && m.slBits != 0 {
			return nil, false
		}
		moved.member[i] = int32(member)
	}
	return moved, Available(f, m.vls) == m.vls
}

// VLs is one more than the highest VL in use.
func (m *Map) VLs() int {
	if m == nil {
		return 1
	}
	return m.vls
}

// SLBits marks the bits of a packet's SL that must be as SL gives them. Multicast needs them to be 0.
func (m *Map) SLBits() uint8 {
	if m == nil {
		return 0
	}
	return m.slBits
}

// SL is the service level between two switches or their hosts, in both directions.
func (m *Map) SL(from, to int32) uint8 {
	if m.SLBits() == 0 {
		return 0
	}
	return m.sl(m.member[from], m.member[to])
}

// ChangesSLs reports whether some pair of switches that both have is on another SL than before.
func (m *Map) ChangesSLs(before *Map) bool {
	if m.SLBits() == 0 || before != nil && m.scheme == before.scheme {
		return false
	}
	var common []int32
	for node, member := range m.member {
		if member != graph.None && (before == nil || node < len(before.member) && before.member[node] != graph.None) {
			common = append(common, int32(node))
		}
	}
	return slices.ContainsFunc(common, func(from int32) bool {
		return slices.ContainsFunc(common, func(to int32) bool { return (m.SL(from, to)^before.SL(from, to))&m.slBits != 0 })
	})
}

// SLToVL is a switch's table for a pair of ports.
func (m *Map) SLToVL(node int32, in, out uint8) [16]uint8 {
	next := m.beyond(node, out)
	if next == graph.None {
		return m.toEndPort(node, out)
	}
	return *m.Between(node, next, m.beyond(node, in) == graph.None)
}

// Between is the table for the cables from one switch to another, for packets from an end port or else from a switch.
func (m *Map) Between(from, to int32, first bool) *[16]uint8 {
	axis := 0
	if m.axis != nil {
		axis = m.axis(m.member[from], m.member[to])
	}
	if first {
		return &m.first[axis]
	}
	return &m.later[axis]
}

// beyond is the switch that a port is cabled to, or None.
func (m *Map) beyond(node int32, port uint8) int32 {
	if ports := m.fabric.Nodes[node].Ports; int(port) < len(ports) && ports[port].Linked() && m.member[ports[port].Peer.Node] != graph.None {
		return ports[port].Peer.Node
	}
	return graph.None
}

// toEndPort keeps to the VLs that the link has. No credit loop passes through an end port, so any will do.
func (m *Map) toEndPort(node int32, port uint8) table {
	t := m.first[0]
	if ports := m.fabric.Nodes[node].Ports; int(port) < len(ports) && ports[port].VLs != 0 && int(ports[port].VLs) < m.vls {
		for sl := range t {
			t[sl] %= ports[port].VLs
		}
	}
	return t
}
