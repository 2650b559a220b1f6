package switchstate

import (
	"encoding/binary"
	"slices"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/policy/partition"
	"github.com/weft-sm/weft/internal/subnet"
)

const pkeysPerBlock = mad.DataSize / 2

// pkeyContents is a P_Key table.
type pkeyContents struct {
	// keys has no trailing empty slots.
	keys     []uint16
	capacity int
	// port is the part of the modifier that names a switch's port.
	port uint32
}

func (c pkeyContents) blocks() int { return (c.capacity + pkeysPerBlock - 1) / pkeysPerBlock }

func (c pkeyContents) block(number int) block {
	first := number * pkeysPerBlock
	b := block{attr: mad.AttrPKeyTable, modifier: c.port | uint32(number), size: 2 * min(c.capacity-first, pkeysPerBlock)}
	for i, key := range c.keys[min(first, len(c.keys)):min(first+pkeysPerBlock, len(c.keys))] {
		binary.BigEndian.PutUint16(b.data[2*i:], key)
	}
	return b
}

func (c pkeyContents) with(found []answer) pkeyContents {
	keys := make([]uint16, c.capacity)
	copy(keys, c.keys)
	for _, a := range found {
		for i := range min(pkeysPerBlock, c.capacity-a.number*pkeysPerBlock) {
			keys[a.number*pkeysPerBlock+i] = binary.BigEndian.Uint16(a.data[2*i:])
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
		c := pkeyContents{keys: v.Net.Port(e).PKeys, capacity: v.Net.PKeyCap(e)}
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
		// Until a link is Active nothing depends on its switch port's table, so reading it could only add SMPs.
		if facing, ok := v.Net.Facing(e); ok && v.Policy.Partitions.Enforced() && v.Net.Port(facing).Info.State() == mad.Active {
			tables = append(tables, v.pkeyTable(facing))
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
	var tables []*table
	for _, w := range v.PKeys {
		t := v.pkeyTable(w.End)
		c := t.wanted.(pkeyContents)
		c.keys = w.Keys
		t.want(c)
		tables = append(tables, t)
	}
	v.write(tables...)
	for _, t := range tables {
		v.reportPKeys(t)
	}
}

func (v *visit) reportPKeys(t *table) {
	p, keys := v.Net.Port(t.end), t.wanted.(pkeyContents).keys
	switch {
	case !t.ready():
		v.out.PKeys = append(v.out.PKeys, subnet.PKeyTable{End: t.end})
		v.fail(t.end, "pkey_table", "its P_Key table is not set: %v", t.err())
	case !p.PKeysKnown || !slices.Equal(p.PKeys, keys):
		v.out.PKeys = append(v.out.PKeys, subnet.PKeyTable{End: t.end, Keys: append([]uint16{}, keys...)})
	}
}
