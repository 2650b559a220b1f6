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

// A scheme outlasts changes to the fabric. Its members are switches, known by their index in guids.
// It has layers, or axes, or neither and then no members.
type scheme struct {
	// The VLs are from base up to, but not including, end.
	base, end int
	guids     []uint64
	layers    int
	// layerOf is by pair of members.
	layerOf [][]uint8
	grid    shape.Grid

	// derive works out the rest.
	vls int
	// first and later are by axis, for a packet from an end port and from a switch.
	first, later []table
	// slBits marks the bits of an SL that sl decides, and axisBits holds that of each axis.
	slBits   uint8
	axisBits []int
	byGUID   map[uint64]int32
}

// A Map is a scheme applied to a fabric. It is immutable, and names switches by node index.
// A nil Map stands for one VL.
type Map struct {
	*scheme
	fabric *topology.Fabric
	// member is by node, and absent lists the members that the fabric lacks.
	member, absent []int32
}

// FreeStart uses pairs of VLs, from base up to end, for routes that keep to one ranking after their first turn.
// Any SL is safe, and different ones get different pairs as far as those go.
func FreeStart(g *graph.Graph, base, end int) *Map { return newMap(g, &scheme{base: base, end: end}) }

// Layered gives each layer an SL, and a VL above base.
func Layered(g *graph.Graph, base int, layers turns.Layers) *Map {
	layerOf := slices.Collect(slices.Chunk(layers.Of, len(g.Switches)))
	return newMap(g, &scheme{base: base, end: base + 1 + layers.Count, layers: layers.Count, layerOf: layerOf})
}

// MaxDatelines is how many axes can have a bit of the SL. The fourth bit is the QoS level.
const MaxDatelines = 3

// Datelines gives each axis with a dateline a bit of the SL, which chooses between two VLs along that axis.
// A third VL frees the first turn, and eight give SLs 8 to 15 VLs of their own.
// Routes that keep to one ranking of the links are safe on these tables too, whatever their SL.
func Datelines(g *graph.Graph, grid *shape.Grid, base, end int) *Map {
	return newMap(g, &scheme{base: base, end: end, grid: *grid})
}

func newMap(g *graph.Graph, s *scheme) *Map {
	for i := 0; s.layers+len(s.grid.Axes) > 0 && i < len(g.Switches); i++ {
		s.guids = append(s.guids, g.Switches[i].GUID)
	}
	s.derive()
	return &Map{scheme: s, fabric: g.Fabric, member: g.SwitchOf}
}

// derive makes the tables. Stored schemes depend on it: a change here needs a new version of their format.
func (s *scheme) derive() {
	s.byGUID = make(map[uint64]int32, len(s.guids))
	for member, guid := range s.guids {
		s.byGUID[guid] = int32(member)
	}
	switch pairs := (s.end - s.base) / 2; {
	case s.grid.Axes != nil:
		s.deriveDatelines()
	case s.layers > 0:
		s.vls, s.slBits = s.end, 15
		s.first = []table{tableOf(func(int) int { return s.base })}
		s.later = []table{tableOf(func(sl int) int { return s.base + 1 + sl%s.layers })}
	default:
		s.vls = s.base + 2*pairs
		s.first = []table{tableOf(func(sl int) int { return s.base + 2*(sl%pairs) })}
		s.later = []table{tableOf(func(sl int) int { return s.base + 2*(sl%pairs) + 1 })}
	}
}

func (s *scheme) deriveDatelines() {
	const levelVLs = 4
	levels, width := min(max((s.end-s.base)/levelVLs, 1), 2), min(s.end-s.base, 3)
	s.vls, s.slBits, s.axisBits = s.base+levelVLs*(levels-1)+width, 1<<MaxDatelines-1, make([]int, len(s.grid.Axes))
	next := 1
	for k, axis := range s.grid.Axes {
		if len(s.grid.Axes) <= MaxDatelines {
			next = 1 << k
		}
		if axis.HasDateline() {
			s.axisBits[k], next = next, next<<1
		}
		level := func(sl int) int { return s.base + sl>>MaxDatelines%levels*levelVLs }
		later := tableOf(func(sl int) int { return level(sl) + min(sl&s.axisBits[k], 1) })
		s.later, s.first = append(s.later, later), append(s.first, later)
		if width == 3 {
			s.first[k] = tableOf(func(sl int) int { return level(sl) + 2 })
		}
	}
}

// sl is the service level between two members.
func (s *scheme) sl(a, b int32) (sl uint8) {
	if s.layers > 0 {
		return s.layerOf[a][b]
	}
	for k, bit := range s.axisBits {
		if s.grid.Axes[k].Crosses(s.grid.At[a][k], s.grid.At[b][k]) {
			sl |= uint8(bit)
		}
	}
	return sl & s.slBits
}

// Available is the most VLs that all the links between switches carry, up to a limit.
func Available(f *topology.Fabric, limit int) int {
	for i := 0; i < len(f.Nodes) && limit > 1; i++ {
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

// FreesFirstTurn reports whether the first link of a route has a VL of its own.
func (m *Map) FreesFirstTurn() bool { return m != nil && m.first[0] != m.later[0] }

// SL is the service level between two switches or their hosts, in both directions.
func (m *Map) SL(from, to int32) uint8 {
	if m.SLBits() == 0 {
		return 0
	}
	return m.sl(m.member[from], m.member[to])
}

// SLToVL is a switch's table for a pair of ports.
func (m *Map) SLToVL(node int32, in, out uint8) [16]uint8 {
	next := m.beyond(node, out)
	if next == graph.None || m.lacksVLs(node, out) {
		return m.toEndPort(node, out)
	}
	return *m.Between(node, next, m.beyond(node, in) == graph.None)
}

// Between is the table for the cables from one switch to another, for packets from an end port or else from a switch.
func (m *Map) Between(from, to int32, first bool) *[16]uint8 {
	axis := m.grid.Axis(m.member[from], m.member[to])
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

func (m *Map) lacksVLs(node int32, port uint8) bool {
	ports := m.fabric.Nodes[node].Ports
	return int(port) < len(ports) && ports[port].VLs != 0 && int(ports[port].VLs) < m.vls
}

// toEndPort keeps to the VLs that the link has. No credit loop passes through an end port, nor over
// a cable that no route takes, so any will do.
func (m *Map) toEndPort(node int32, port uint8) table {
	t := m.first[0]
	for sl := 0; sl < len(t) && m.lacksVLs(node, port); sl++ {
		t[sl] %= m.fabric.Nodes[node].Ports[port].VLs
	}
	return t
}
