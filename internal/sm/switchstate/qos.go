package qos

import (
	"bytes"
	"slices"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/madio/smp"
	"github.com/weft-sm/weft/internal/subnet"
)

// allInputs, in the modifier of a switch with optimized mapping, sets every table of an output port.
const allInputs = 0x20000

// Lanes is a routing plan's use of VLs.
type Lanes interface {
	VLs() int
	SLToVL(node int32, in, out uint8) ([16]uint8, bool)
}

// Want is what Tables brings about. Lanes may be nil.
type Want struct {
	Policy *Policy
	Lanes  Lanes
}

func (w *Want) usesLanes() bool { return w.Lanes != nil && w.Lanes.VLs() > 1 }

// Tables keeps the SL-to-VL and arbitration tables of a keeper's ports and wards. What they have
// confirmed is in the subnet, as Port.Lanes. The zero value is ready.
type Tables struct {
	policy *Policy
	shared map[shape]*subnet.QoSTables
	// unfinished holds the ports that have confirmed only part of their tables.
	unfinished map[subnet.End]*attempt
}

// An attempt is the writing of one port's tables.
type attempt struct {
	epoch  uint32
	tables *subnet.QoSTables
	// left are the Sets still to be confirmed. failure is the outcome of one, a lost one if possible.
	left    []smp.Op
	failure smp.Op
}

// Apply writes the tables that differ from what is wanted, and reports those that are confirmed.
func (t *Tables) Apply(x smp.Exchange, net *subnet.Subnet, keeper int32, want *Want, report *subnet.Report) {
	if !want.Policy.enabled && !want.usesLanes() {
		return
	}
	if t.policy != want.Policy {
		*t = Tables{policy: want.Policy, shared: map[shape]*subnet.QoSTables{}}
	}
	earlier := t.unfinished
	t.unfinished = nil
	for _, e := range portsOf(net, keeper) {
		tables, unsafe := t.wanted(net, e, want)
		if unsafe != nil {
			report.Faults = append(report.Faults, net.FaultAt(e, subnet.Incomplete, "lanes", "%v", unsafe))
		}
		port := net.Port(e)
		if equal(port.QoS, tables) {
			continue
		}
		a := earlier[e]
		if a == nil || a.epoch != port.Epoch || !equal(a.tables, tables) {
			a = t.begin(x, net, e, tables)
		}
		a.send(x, net, e)
		t.conclude(a, net, e, want, report)
	}
}

func portsOf(net *subnet.Subnet, keeper int32) []subnet.End {
	node, ends := net.Nodes[keeper], net.EndPortsOf(keeper)
	if !node.IsSwitch() {
		return ends
	}
	if !node.Switch.EnhancedPort0() {
		ends = ends[1:]
	}
	for number := range node.Ports {
		if node.Ports[number].Linked() {
			ends = append(ends, subnet.End{Node: keeper, Port: uint8(number)})
		}
	}
	return ends
}

// begin lists the Sets that a port needs. Tables that carry traffic are read first, so that a new
// master rewrites nothing that is right; for the others that could only add SMPs.
func (t *Tables) begin(x smp.Exchange, net *subnet.Subnet, e subnet.End, tables *subnet.QoSTables) *attempt {
	port := net.Port(e)
	a := &attempt{epoch: port.Epoch, tables: tables, left: t.sets(net, e, tables)}
	if port.QoS != nil || port.Info.State() != mad.Active || len(a.left) == 0 {
		return a
	}
	reads := make([]smp.Op, len(a.left))
	for i, set := range a.left {
		reads[i] = smp.To(net, e).Get(set.Attr, set.Modifier)
		if set.Attr == mad.AttrSLToVL {
			reads[i].Modifier &^= allInputs
		}
	}
	x(reads)
	var left []smp.Op
	for i, set := range a.left {
		if reads[i].Modifier != set.Modifier || !holds(&reads[i], &set, shapeOf(net, e)) {
			left = append(left, set)
		}
	}
	a.left = left
	return a
}

// sets returns the writes that take a port from what it has confirmed to some tables.
func (t *Tables) sets(net *subnet.Subnet, e subnet.End, tables *subnet.QoSTables) (ops []smp.Op) {
	node, held := net.Nodes[e.Node], net.Port(e).QoS
	number := uint32(0)
	if node.IsSwitch() {
		number = uint32(e.Port)
	}
	for block, data := range tables.Arbitration {
		if data != nil && (held == nil || !equalBlocks(held.Arbitration[block], data)) {
			ops = append(ops, smp.Target{}.Set(mad.AttrVLArbitration, uint32(block+1)<<16|number, *data))
		}
	}
	atOnce := t.policy.optimized && node.IsSwitch() && node.Switch.OptimizedSLToVL() && len(tables.SLToVL) == 1
	for in := range inputs(net, e) {
		table, ok := tables.From(uint8(in))
		if old, known := held.From(uint8(in)); !ok || known && old == table {
			continue
		}
		op := smp.Target{}.Set(mad.AttrSLToVL, uint32(in)<<8|number, [mad.DataSize]byte{})
		copy(op.Data[:], table[:])
		if atOnce {
			op.Modifier = allInputs | number
			return append(ops, op)
		}
		ops = append(ops, op)
	}
	return ops
}

// holds reports whether a response shows what a Set writes, in the part that the port keeps.
func holds(response, set *smp.Op, s shape) bool {
	size := 8
	if set.Attr == mad.AttrVLArbitration {
		size = 2 * s.entries(int(set.Modifier>>16)-1)
	}
	return response.OK() && bytes.Equal(response.Data[:size], set.Data[:size])
}

func (a *attempt) refused() bool { return a.failure.Status != 0 && a.failure.Status != mad.StatusBusy }

func (a *attempt) send(x smp.Exchange, net *subnet.Subnet, e subnet.End) {
	if len(a.left) == 0 {
		return
	}
	ops := slices.Clone(a.left)
	for i := range ops {
		ops[i].Target = smp.To(net, e)
	}
	x(ops)
	var left []smp.Op
	a.failure = smp.Op{}
	for i := range ops {
		if ops[i].OK() {
			continue
		}
		if left = append(left, a.left[i]); len(left) == 1 || a.refused() {
			a.failure = ops[i]
		}
	}
	a.left = left
}

func (t *Tables) conclude(a *attempt, net *subnet.Subnet, e subnet.End, want *Want, report *subnet.Report) {
	if len(a.left) == 0 {
		report.QoS = append(report.QoS, subnet.QoSUpdate{End: e, QoS: a.tables})
		return
	}
	if t.unfinished == nil {
		t.unfinished = map[subnet.End]*attempt{}
	}
	t.unfinished[e] = a
	if net.Port(e).QoS != nil {
		report.QoS = append(report.QoS, subnet.QoSUpdate{End: e})
	}
	severity := subnet.Incomplete
	if essential := want.usesLanes() && kindOf(net, e) == switchPort; a.refused() && !essential {
		if severity = subnet.Warning; t.policy.quiet && a.failure.Attr == mad.AttrSLToVL {
			return
		}
	}
	report.Faults = append(report.Faults, net.FaultAt(e, severity, "qos", "its QoS tables are not set: %v", a.failure.Err()))
}
