package switchstate

import (
	"bytes"
	"errors"
	"iter"
	"math/big"
	"math/bits"
	"slices"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/madio/smp"
	"github.com/weft-sm/weft/internal/subnet"
)

// blocksAtOnce bounds the ops that one switch needs in memory.
const blocksAtOnce = 128

// fewBlocks is the most that a repair is likely to write to one switch, and so not worth room for all.
const fewBlocks = 8

// A table reconciles one table of one port with what is wanted there, whatever its kind. Each block
// is either confirmed, which takes the device's answer, or unknown. The zero table wants nothing.
//
// A new kind of table needs a type with the methods of contents, a field in Switch or port, and a Step.
type table struct {
	end subnet.End
	// class is that of the port's agent, or 0 for the subnet management agent.
	class     mad.Class
	wanted    contents
	confirmed big.Int // a bit for each block
	// failure is the last op that failed, if any has since the table was ready.
	failure *smp.Op
}

// contents is what a table should hold. It never changes, and may be shared.
type contents interface {
	blocks() int
	block(number int) block
}

// A block is the part of a table that one MAD carries.
type block struct {
	attr     mad.Attr
	modifier uint32
	data     [mad.DataSize]byte
	// size is how much of data the device keeps.
	size int
	// wildcards are bits that only a Set adds to the modifier.
	wildcards uint32
	// A block of congestion control goes on in rest. In place of a size it has counted, a mask of the bits that the device keeps.
	rest, counted string
}

// Large contents have a quicker way to find what changed than to compare every block.
type differ interface {
	differences(old contents) iter.Seq[int]
}

// want replaces the contents. Blocks that stay the same stay confirmed.
func (t *table) want(next contents) {
	old := t.wanted
	if t.wanted = next; old == nil {
		return
	}
	for number := next.blocks(); number < old.blocks(); number++ {
		t.setConfirmed(number, false)
	}
	if d, ok := next.(differ); ok {
		for number := range d.differences(old) {
			t.setConfirmed(number, false)
		}
		return
	}
	for number := range min(old.blocks(), next.blocks()) {
		if old.block(number) != next.block(number) {
			t.setConfirmed(number, false)
		}
	}
}

// forget makes every block unknown.
func (t *table) forget() { t.confirmed.SetUint64(0) }

// ready reports whether the device has confirmed all that is wanted. It accepts nil.
func (t *table) ready() bool {
	for range t.unknown() {
		return false
	}
	return t != nil && t.wanted != nil
}

func (t *table) unknown() iter.Seq[int] {
	return func(yield func(int) bool) {
		if t == nil || t.wanted == nil {
			return
		}
		for number, blocks := 0, t.wanted.blocks(); number < blocks; number++ {
			if words, at := t.confirmed.Bits(), number/bits.UintSize; at < len(words) && ^words[at] == 0 {
				number |= bits.UintSize - 1 // all of this word's are confirmed
			} else if t.confirmed.Bit(number) == 0 && !yield(number) {
				return
			}
		}
	}
}

func (t *table) setConfirmed(number int, confirmed bool) {
	bit := uint(0)
	if confirmed {
		bit = 1
	}
	t.confirmed.SetBit(&t.confirmed, number, bit)
}

// err says why the table is not ready.
func (t *table) err() error {
	if t.failure == nil || t.failure.OK() {
		return errors.New("the port holds something else")
	}
	return t.failure.Err()
}

// An answer is what a device returned for a block.
type answer struct {
	number int
	data   [mad.DataSize]byte
	rest   string
}

// write sets the unknown blocks of some tables, and returns how many that took.
func (v *visit) write(tables ...*table) (written int) {
	v.settle(mad.Set, tables, func(t *table, a answer) {
		// Not every device returns a table as it was given, but a wrong P_Key must never pass,
		// and nothing else would show that a device has dropped its congestion settings.
		b := t.wanted.block(a.number)
		t.setConfirmed(a.number, t.class == 0 && !isPKeyTable(b.attr) || b.holds(&a))
		written++
	})
	return written
}

// compare reads the unknown blocks of some tables, and confirms those that are as wanted.
// It returns the others.
func (v *visit) compare(tables ...*table) map[*table][]answer {
	differing := map[*table][]answer{}
	v.settle(mad.Get, tables, func(t *table, a answer) {
		if b := t.wanted.block(a.number); b.holds(&a) {
			t.setConfirmed(a.number, true)
		} else {
			differing[t] = append(differing[t], a)
		}
	})
	return differing
}

// adopt makes what a device was found to hold the table's contents.
func (t *table) adopt(held contents, found []answer) {
	t.wanted = held
	for _, a := range found {
		t.setConfirmed(a.number, true)
	}
}

func (b *block) holds(a *answer) bool {
	if b.counted != "" {
		wanted, held := string(b.data[:])+b.rest, string(a.data[:])+a.rest
		for i := range len(b.counted) {
			if (wanted[i]^held[i])&b.counted[i] != 0 {
				return false
			}
		}
		return true
	}
	if isPKeyTable(b.attr) {
		clearEmptyPKeys(&a.data)
	}
	return bytes.Equal(b.data[:b.size], a.data[:b.size])
}

// target keeps the directed route even where the LID is used, since the guard checks who is at its end.
func (v *visit) target(t *table) smp.Target {
	if t.class == 0 {
		return smp.To(v.Net, t.end)
	}
	target := smp.Agent(v.Net, t.end, t.class)
	target.Route, target.MKey = v.Net.RouteTo(t.end), v.Policy.Config.Congestion.Key
	return target
}

// settle exchanges one op for each unknown block. It gives a table up once the device has not answered.
func (v *visit) settle(method mad.Method, tables []*table, answered func(*table, answer)) {
	ops, owners := smp.Borrow(0), []*table(nil)
	flush := func() {
		v.x(ops)
		for i, t := range owners {
			if op := &ops[i]; op.OK() {
				answered(t, answer{int(op.Tag), op.Data, op.Rest})
			} else if t.failure == nil || !t.failure.Lost {
				t.failure = new(*op)
			}
		}
		ops, owners = ops[:0], owners[:0]
	}
	for _, t := range tables {
		t.failure = nil
		target := v.target(t)
		for number := range t.unknown() {
			if t.failure != nil && t.failure.Lost {
				break
			}
			b := t.wanted.block(number)
			op := target.Get(b.attr, b.modifier)
			if method == mad.Set {
				op = target.Set(b.attr, b.modifier|b.wildcards, b.data)
				op.Rest, op.Long = b.rest, b.wildcards != 0
			}
			op.Tag = int32(number)
			if len(ops) == cap(ops) && len(ops) >= fewBlocks {
				ops = slices.Grow(ops, blocksAtOnce-len(ops))
			}
			if ops, owners = append(ops, op), append(owners, t); len(ops) == blocksAtOnce {
				flush()
			}
		}
	}
	flush()
	smp.Recycle(ops)
}
