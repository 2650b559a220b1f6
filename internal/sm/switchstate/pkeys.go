package switchstate

import (
	"encoding/binary"
	"slices"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/policy/partition"
	"github.com/weft-sm/weft/internal/subnet"
)

func isPKeyTable(attr mad.Attr) bool {
	return attr == mad.AttrPKeyTable || attr == mad.AttrVPortPKeyTable
}

// pkeyContents is a P_Key table.
type pkeyContents struct {
	attr mad.Attr
	// keys has no trailing empty slots.
	keys     []uint16
	capacity int
	// port is the part of the modifier that names a switch's port, or a virtual port.
	port uint32
}

func (c pkeyContents) blocks() int { return (c.capacity + mad.PKeyBlockSize - 1) / mad.PKeyBlockSize }

func (c pkeyContents) block(number int) block {
	first := number * mad.PKeyBlockSize
	b := block{attr: c.attr, modifier: c.port | uint32(number), size: 2 * min(c.capacity-first, mad.PKeyBlockSize)}
	for i, key := range c.keys[min(first, len(c.keys)):min(first+mad.PKeyBlockSize, len(c.keys))] {
		binary.BigEndian.PutUint16(b.data[2*i:], key)
	}
	return b
}

func (c pkeyContents) with(found []answer) pkeyContents {
	keys := make([]uint16, c.capacity)
	copy(keys, c.keys)
	for _, a := range found {
		for i := range min(mad.PKeyBlockSize, c.capacity-a.number*mad.PKeyBlockSize) {
			keys[a.number*mad.PKeyBlockSize+i] = binary.BigEndian.Uint16(a.data[2*i:])
		}
	}
	c.keys = slices.Clone(subnet.TrimPKeys(keys))
	return c
}

// clearEmptyPKeys zeroes the slots that hold 0x8000, which is as empty.
func clearEmptyPKeys(data *[mad.DataSize]byte) {
	for i := 0; i < len(data); i += 2 {
		if binary.BigEndian.Uint16(data[i:]) == partition.Full {
			data[i] = 0
		}
	}
}

// pkeyTable returns a port's table, which at first is taken to be what the subnet last knew.
func (v *visit) pkeyTable(e subnet.End) *table {
	p := v.port(e)
	if p.pkeys == nil {
		c := pkeyContents{attr: mad.AttrPKeyTable, keys: v.Net.Port(e).PKeys, capacity: v.Net.PKeyCap(e)}
		if v.Net.Nodes[e.Node].IsSwitch() {
			c.port = uint32(e.Port) << 16
		}
		p.pkeys = &table{end: e, wanted: c}
	}
	return p.pkeys
}

// readPKeys reports the tables of the end ports, and of the switch ports that check their packets.
func (v *visit) readPKeys() {
	var tables []*table
	for _, e := range v.endPorts() {
		tables = append(tables, v.pkeyTable(e))
	}
	for number := 1; v.node.IsSwitch() && number < len(v.node.Ports); number++ {
		e, p := subnet.End{Node: v.self.Node, Port: uint8(number)}, &v.node.Ports[number]
		// The table of a port that neither checks nor carries packets says nothing, so reading it could only add SMPs.
		checks, _ := p.Info.Enforcement()
		active := p.Info.State() == mad.Active
		if !v.Net.IsTrunk(e) && v.Net.PKeyCap(e) > 0 && (checks && (p.Linked() || active) || p.Linked() && active && v.Policy.Partitions.Enforced()) {
			tables = append(tables, v.pkeyTable(e))
		}
	}
	differing := v.compare(tables...)
	for _, t := range tables {
		if found := differing[t]; found != nil {
			t.adopt(t.wanted.(pkeyContents).with(found), found)
		}
		v.reportPKeys(t)
	}
}

func (v *visit) writePKeys() {
	var own, facing []*table
	var virtual []subnet.PKeyTable
	for _, w := range v.PKeys {
		if w.Index != 0 {
			virtual = append(virtual, w)
			continue
		}
		t := v.pkeyTable(w.End)
		t.wantPKeys(w.Keys)
		if v.Net.EndPort(w.End) == w.End {
			own = append(own, t)
		} else {
			facing = append(facing, t)
		}
	}
	// With a check in between, a cable that is moved meanwhile can misdirect only one of the two.
	v.write(facing...)
	v.write(own...)
	for _, t := range append(facing, own...) {
		v.reportPKeys(t)
	}
	v.writeVPortPKeys(virtual)
}

func (v *visit) reportPKeys(t *table) {
	p, keys := v.Net.Port(t.end), t.wanted.(pkeyContents).keys
	switch {
	case !t.ready():
		v.out.Unconfirmed = append(v.out.Unconfirmed, subnet.PKeyTable{End: t.end, Keys: keys})
		if v.Step == WritePKeys {
			v.fail(t.end, "pkey_table", "its P_Key table is not set to %#04x: %v", keys, t.err())
		} else if !v.Net.Port(v.Net.EndPort(t.end)).Silent { // which is a fault already
			v.fail(t.end, "pkey_table", "its P_Key table cannot be read: %v", t.err())
		}
	case !p.PKeysKnown || !slices.Equal(p.PKeys, keys):
		v.out.PKeys = append(v.out.PKeys, subnet.PKeyTable{End: t.end, Keys: append([]uint16{}, keys...)})
	}
}
