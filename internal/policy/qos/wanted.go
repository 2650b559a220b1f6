package qos

import (
	"fmt"
	"slices"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/policy/config"
	"github.com/weft-sm/weft/internal/subnet"
	"github.com/weft-sm/weft/routing"
)

const arbitrationBlockSize = mad.DataSize / 2

// A shape is all that the tables of a port depend on, besides the policy and the engine.
type shape struct {
	kind kind
	// mask folds a VL into those that are operational, as OpenSM does.
	mask            uint8
	lowCap, highCap uint8
	maps            bool
}

func shapeOf(net *subnet.Subnet, e subnet.End) shape {
	info := &net.Port(e).Info
	s := shape{
		kind: kindOf(net, e), mask: 1<<(min(max(info.OperationalVLs(), 1), 5)-1) - 1,
		maps: net.Port(net.EndPort(e)).Info.Has(mad.CapSLMapping),
	}
	if info.VLCap() > 1 {
		s.lowCap, s.highCap = info.ArbitrationLowCap(), info.ArbitrationHighCap()
	}
	return s
}

// entries is the number of weights that the port keeps of an arbitration block, counted from 0.
func (s shape) entries(block int) int {
	capacity := [2]uint8{s.lowCap, s.highCap}[block/2]
	return min(max(int(capacity)-block%2*arbitrationBlockSize, 0), arbitrationBlockSize)
}

func (s shape) pack(table [16]uint8) (packed [8]byte) {
	for sl, vl := range table {
		if vl != dropVL {
			vl &= s.mask
		}
		packed[sl/2] |= vl << (4 * (1 - sl%2))
	}
	return packed
}

// arbitration returns the weights that the ports of a shape can hold.
func (p *Policy) arbitration(s shape) *subnet.QoSTables {
	settings, t := &p.ports[s.kind], new(subnet.QoSTables)
	for block := range 4 {
		if s.entries(block) == 0 {
			continue
		}
		list := [2][]config.Weight{settings.low, settings.high}[block/2]
		list = list[min(block%2*arbitrationBlockSize, len(list)):]
		b := subnet.ArbitrationBlock{Number: uint8(block + 1), Entries: s.entries(block)}
		for i, w := range list[:min(b.Entries, len(list))] {
			b.Data[2*i], b.Data[2*i+1] = w.VL&s.mask, w.Weight
		}
		t.Arbitration = append(t.Arbitration, b)
	}
	return t
}

// plain returns the tables of the ports of a shape where no engine has a say.
func (p *Policy) plain(s shape) *subnet.QoSTables {
	if shared, ok := p.shared.Load(s); ok {
		return shared.(*subnet.QoSTables)
	}
	tables := p.arbitration(s)
	if s.maps {
		tables.SLToVL = [][8]byte{s.pack(p.ports[s.kind].slToVL)}
	}
	// As in OpenSM, only what port 0 sends itself follows the options for port 0.
	if others := s.pack(p.ports[switchPort].slToVL); s.maps && s.kind == switchPort0 && others != tables.SLToVL[0] {
		tables.SLToVL = append(tables.SLToVL, others)
	}
	p.shared.Store(s, tables)
	return tables
}

// Tables returns those for the port at e under a plan, which may be nil, and whether the plan's VLs
// can work there. They are nil if the port is to be left alone.
func (p *Policy) Tables(net *subnet.Subnet, e subnet.End, plan *routing.Plan) (tables *subnet.QoSTables, unsafe error) {
	usesVLs := plan != nil && plan.VLs() > 1
	if !p.enabled && !usesVLs || e.Port == 0 && !net.Nodes[e.Node].Switch.EnhancedPort0() {
		return nil, nil
	}
	s := shapeOf(net, e)
	tables = p.plain(s)
	if !usesVLs || s.kind != switchPort && p.ports[s.kind].mapped {
		return tables, nil
	}
	routed, used := &subnet.QoSTables{Arbitration: tables.Arbitration}, uint16(0)
	for in := range inputs(net, e) {
		table, ok := plan.SLToVL(e.Node, uint8(in), e.Port)
		if !ok {
			table = p.ports[s.kind].slToVL
		}
		for _, vl := range table {
			if ok && vl != dropVL {
				used |= 1 << vl
			}
		}
		if s.maps {
			routed.SLToVL = append(routed.SLToVL, s.pack(table))
		}
	}
	for last := len(routed.SLToVL) - 1; last > 0 && routed.SLToVL[last] == routed.SLToVL[last-1]; last-- {
		routed.SLToVL = routed.SLToVL[:last]
	}
	routed.SLToVL = slices.Clone(routed.SLToVL)
	if s.kind == switchPort && net.Nodes[net.Port(e).Peer.Node].IsSwitch() {
		unsafe = s.carries(routed, used)
	}
	return routed, unsafe
}

// inputs is the number of SL-to-VL tables that a port has.
func inputs(net *subnet.Subnet, e subnet.End) int {
	if node := net.Nodes[e.Node]; node.IsSwitch() {
		return len(node.Ports)
	}
	return 1
}

// carries checks that a port between switches keeps some VLs apart, and serves each.
func (s shape) carries(t *subnet.QoSTables, used uint16) error {
	served := uint16(1)
	if s.lowCap > 0 || s.highCap > 0 {
		served = 0
	}
	for _, block := range t.Arbitration {
		for i := 0; i < len(block.Data); i += 2 {
			if block.Data[i+1] > 0 {
				served |= 1 << block.Data[i]
			}
		}
	}
	for vl := range uint8(dataVLs) {
		switch {
		case used&(1<<vl) == 0:
		case vl > s.mask:
			return fmt.Errorf("the routes need VL %d, which is not operational", vl)
		case vl > 0 && !s.maps:
			return fmt.Errorf("the routes need VL %d, but the switch cannot map SLs", vl)
		case served&(1<<vl) == 0:
			return fmt.Errorf("the routes need VL %d, which gets no weight in its arbitration tables", vl)
		}
	}
	return nil
}
