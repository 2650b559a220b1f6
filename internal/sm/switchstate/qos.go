package switchstate

import (
	"slices"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/subnet"
)

// allInputs, in the modifier of a switch with optimized mapping, sets every table of an output port.
const allInputs = 0x20000

// qosContents is the arbitration tables of a port, and then its SL-to-VL table for each input.
type qosContents struct {
	*subnet.QoSTables
	// port is a switch port's number.
	port, inputs uint8
	// atOnce means that one Set writes the table of every input.
	atOnce bool
}

func (c qosContents) blocks() int { return len(c.Arbitration) + int(c.inputs) }

func (c qosContents) block(number int) block {
	if in := number - len(c.Arbitration); in >= 0 {
		table, _ := c.From(uint8(in))
		b := block{attr: mad.AttrSLToVL, modifier: uint32(in)<<8 | uint32(c.port), size: len(table)}
		copy(b.data[:], table[:])
		if c.atOnce {
			b.wildcards = allInputs
		}
		return b
	}
	a := &c.Arbitration[number]
	return block{attr: mad.AttrVLArbitration, modifier: uint32(a.Number)<<16 | uint32(c.port), data: a.Data, size: 2 * a.Entries}
}

// writeQoS writes the SL-to-VL and arbitration tables that differ from what is wanted.
func (v *visit) writeQoS() {
	var all, carrying []*table
	for _, e := range v.allPorts() {
		wanted, unsafe := v.Policy.QoS.Tables(v.Net, e, v.Plan)
		p := v.port(e)
		if p.cleared = unsafe == nil; unsafe != nil {
			v.fail(e, "lanes", "%v", unsafe)
		}
		if wanted == nil || v.Net.Port(v.Net.EndPort(e)).Silent && v.Net.Port(e).QoS.Equal(wanted) {
			continue
		}
		// Tables that carry traffic are read first, so that a new master rewrites nothing that is
		// right. For the others that could only add SMPs.
		if p.qos == nil {
			if p.qos = (&table{end: e}); v.Net.Port(e).Info.State() == mad.Active {
				carrying = append(carrying, p.qos)
			}
		}
		p.qos.want(v.qosContents(e, wanted))
		all = append(all, p.qos)
	}
	v.compare(carrying...)
	doubtWildcards(carrying)
	unplanned := v.unplannedInputs()
	spare := func(spared bool) {
		for _, t := range all {
			if c := t.wanted.(qosContents); v.Net.IsTrunk(t.end) && v.Net.Port(t.end).Info.State() == mad.Active {
				for _, in := range unplanned {
					if in < c.inputs {
						t.setConfirmed(len(c.Arbitration)+int(in), spared)
					}
				}
			}
		}
	}
	spare(true)
	v.write(all...)
	for _, t := range all {
		v.reportQoS(t)
	}
	spare(false)
}

// doubtWildcards is for tables that have been read, since a Get shows only one input.
func doubtWildcards(tables []*table) {
	for _, t := range tables {
		if c := t.wanted.(qosContents); c.atOnce {
			t.setConfirmed(len(c.Arbitration), false)
		}
	}
}

// compareVLs holds the SL-to-VL tables that the trunks' traffic takes against the plan's.
func (v *visit) compareVLs() {
	var trunks, unread []*table
	active := func(e subnet.End) bool { return v.Net.Port(e).Info.State() == mad.Active }
	for _, e := range v.links() {
		if wanted, _ := v.Policy.QoS.Tables(v.Net, e, v.Plan); wanted != nil && v.Net.IsTrunk(e) && active(e) && v.Net.Tables[v.Net.Port(e).Peer.Node] != nil {
			p := v.port(e)
			if p.qos == nil {
				p.qos = &table{end: e}
				unread = append(unread, p.qos)
			}
			p.qos.want(v.qosContents(e, wanted))
			trunks = append(trunks, p.qos)
		}
	}
	v.compare(unread...)
	unplanned := v.unplannedInputs()
	for _, t := range trunks {
		c := t.wanted.(qosContents)
		for number := range t.unknown() {
			in := subnet.End{Node: v.self.Node, Port: uint8(number - len(c.Arbitration))}
			if number >= len(c.Arbitration) && (c.atOnce || in.Port != 0 && in != t.end && active(in) && !slices.Contains(unplanned, in.Port)) {
				v.out.OtherVLs = true
			}
		}
	}
	doubtWildcards(unread)
}

// unplannedInputs lists the ports whose traffic comes from something that the plan does not know,
// and so must keep the VLs that it has.
func (v *visit) unplannedInputs() (inputs []uint8) {
	for number := 1; v.node.IsSwitch() && v.Policy.QoS.FreeSLBits() != 0x0f && number < len(v.node.Ports); number++ {
		e, p := subnet.End{Node: v.self.Node, Port: uint8(number)}, &v.node.Ports[number]
		if p.Info.State() == mad.Active && (!p.Linked() || v.Net.IsTrunk(e) && v.Net.Tables[p.Peer.Node] == nil) {
			inputs = append(inputs, e.Port)
		}
	}
	return inputs
}

func (v *visit) qosContents(e subnet.End, tables *subnet.QoSTables) qosContents {
	if held := v.Net.Port(e).QoS; held.Equal(tables) {
		tables = held // which spares a copy for each port
	}
	c := qosContents{QoSTables: tables, inputs: uint8(min(len(tables.SLToVL), 1))}
	if n := v.Net.Nodes[e.Node]; n.IsSwitch() {
		c.port, c.atOnce = e.Port, v.Policy.Config.UseOptimizedSLVL && n.Switch.OptimizedSLToVL() && len(tables.SLToVL) == 1 && v.unplannedInputs() == nil
		if !c.atOnce {
			c.inputs *= uint8(len(n.Ports))
		}
	}
	return c
}

func (v *visit) reportQoS(t *table) {
	var confirmed *subnet.QoSTables
	refused := t.failure != nil && !t.failure.Lost
	essential := v.Plan != nil && v.Plan.VLs() > 1 && v.Net.EndPort(t.end) != t.end
	switch {
	case t.ready():
		confirmed = t.wanted.(qosContents).QoSTables
	case !refused || essential:
		v.port(t.end).cleared = false
		v.fail(t.end, "qos", "its QoS tables are not set: %v", t.err())
	case !v.Policy.Config.SuppressSL2VLMADStatusErrors || t.failure.Attr != mad.AttrSLToVL:
		v.fault(t.end, subnet.Warning, "qos", "its QoS tables are not set: %v", t.err())
	}
	if v.Net.Port(t.end).QoS != confirmed {
		v.out.QoS = append(v.out.QoS, subnet.QoSUpdate{End: t.end, QoS: confirmed})
	}
}
