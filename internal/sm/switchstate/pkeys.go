package partition

import (
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/madio/smp"
	"github.com/weft-sm/weft/internal/subnet"
)

const blockSize = mad.DataSize / 2

// A table is what one port has confirmed of its P_Key table.
type table struct {
	end      subnet.End
	epoch    uint32
	capacity int
	// keys has no trailing empty slots. It is shared with snapshots, so it is replaced, not changed.
	keys []uint16
	// unknown lists the blocks that were never read, or whose last Set was not answered.
	unknown []int
	// known is set once every block has been seen.
	known bool
	err   error
}

// follow forgets the table if its port may have lost it, and reports whether it did.
func (t *table) follow(net *subnet.Subnet, e subnet.End) bool {
	epoch := net.Port(e).Epoch
	if t.epoch == epoch && t.end == e && t.keys != nil {
		return false
	}
	node := net.Nodes[e.Node]
	*t = table{end: e, epoch: epoch, capacity: int(node.Info.PartitionCap()), keys: []uint16{}}
	if node.IsSwitch() && e.Port != 0 {
		t.capacity = int(node.Switch.EnforcementCap())
	}
	for block := range t.blocks() {
		t.unknown = append(t.unknown, block)
	}
	return true
}

func (t *table) blocks() int { return (t.capacity + blockSize - 1) / blockSize }

// A batch is ops, each with the table that it concerns.
type batch struct {
	net    *subnet.Subnet
	ops    []smp.Op
	tables []*table
}

func (b *batch) add(t *table, method mad.Method, block int, data [mad.DataSize]byte) {
	modifier := uint32(block)
	if b.net.Nodes[t.end.Node].IsSwitch() {
		modifier |= uint32(t.end.Port) << 16
	}
	b.ops = append(b.ops, smp.Op{Target: smp.To(b.net, t.end), Method: method, Attr: mad.AttrPKeyTable, Modifier: modifier, Data: data})
	b.tables = append(b.tables, t)
}

func (b *batch) read(t *table) {
	for _, block := range t.unknown {
		b.add(t, mad.Get, block, [mad.DataSize]byte{})
	}
}

// write adds the blocks in which a table differs from the wanted one, or may.
func (b *batch) write(t *table, wanted []uint16) {
	for block := range t.blocks() {
		if data := encode(wanted, block); data != encode(t.keys, block) || slices.Contains(t.unknown, block) {
			b.add(t, mad.Set, block, data)
		}
	}
}

func (b *batch) send(x smp.Exchange) {
	if len(b.ops) == 0 {
		return
	}
	x(b.ops)
	for i := range b.ops {
		b.tables[i].learn(&b.ops[i])
	}
	b.ops, b.tables = b.ops[:0], b.tables[:0]
}

func (t *table) learn(op *smp.Op) {
	block := int(op.Modifier & 0xffff)
	t.unknown = slices.DeleteFunc(t.unknown, func(b int) bool { return b == block })
	if !op.OK() {
		t.unknown, t.err = append(t.unknown, block), op.Err()
		return
	}
	if t.known = t.known || len(t.unknown) == 0; op.Data == encode(t.keys, block) {
		return
	}
	start := block * blockSize
	limit := min(start+blockSize, t.capacity)
	keys := make([]uint16, max(len(t.keys), limit))
	copy(keys, t.keys)
	for slot := start; slot < limit; slot++ {
		// 0x8000 is as empty as 0.
		if keys[slot] = binary.BigEndian.Uint16(op.Data[2*(slot-start):]); keys[slot] == Full {
			keys[slot] = 0
		}
	}
	t.keys = append([]uint16{}, trimmed(keys)...)
}

// verify returns why a table is not confirmed to be the wanted one, or nil.
func (t *table) verify(wanted []uint16) error {
	switch {
	case len(t.unknown) > 0:
		return t.err
	case !slices.Equal(t.keys, wanted):
		return fmt.Errorf("it answered with %s", listKeys(t.keys))
	}
	return nil
}

func encode(keys []uint16, block int) (data [mad.DataSize]byte) {
	start := min(block*blockSize, len(keys))
	for i, key := range keys[start:min(start+blockSize, len(keys))] {
		binary.BigEndian.PutUint16(data[2*i:], key)
	}
	return data
}
