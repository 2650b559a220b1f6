package multicast

import (
	"encoding/binary"
	"slices"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/madio/smp"
	"github.com/weft-sm/weft/internal/sa/groups"
	"github.com/weft-sm/weft/internal/subnet"
)

var emptyBlock = new(subnet.MFTBlock)

// A Want is what one switch's table should hold.
type Want struct {
	// Blocks starts at the first MLID and reaches as far as any group in the fabric.
	Blocks []*subnet.MFTBlock
	// RemoveOnly asks to take away what is not wanted, and to add nothing yet.
	RemoveOnly bool
	// SetTop asks to bring all the blocks into use afterwards, on a switch with a MulticastFDBTop.
	SetTop bool
}

// Tables is what a switch has confirmed of its multicast table. The zero value knows nothing.
type Tables struct {
	epoch uint32
	// held has nil for a block that must be read before it is trusted.
	held []*subnet.MFTBlock
	top  uint16
	// before is the subnet's SwitchInfo at the time that top was confirmed.
	before *mad.SwitchInfo
}

// Apply brings a switch's table to what is wanted, and writes only the attributes that differ.
func (t *Tables) Apply(x smp.Exchange, net *subnet.Subnet, keeper int32, want *Want) error {
	n, target := net.Nodes[keeper], smp.To(net, subnet.End{Node: keeper})
	if t.epoch != n.Ports[0].Epoch {
		*t = Tables{epoch: n.Ports[0].Epoch}
	}
	top := topFor(n, len(want.Blocks))
	for number, block := range want.Blocks[:(top+subnet.MFTBlockSize-mad.FirstMulticastLID)/subnet.MFTBlockSize] {
		if number == len(t.held) {
			t.held = append(t.held, nil)
		}
		if t.held[number] == block {
			continue
		}
		w := blockWriter{x, target, number, n.MFTPositions()}
		var err error
		if t.held[number], err = w.apply(t.held[number], block, want.RemoveOnly); err != nil {
			return err
		}
	}
	if !want.SetTop || t.top == top && !topInDoubt(t.before, n, top) || !n.Ports[0].Info.Has(mad.CapMulticastTop) {
		return nil
	}
	if err := setTop(x, target, top); err != nil {
		return err
	}
	t.top, t.before = top, n.Switch
	return nil
}

// topFor is the last MLID that a switch has of some blocks, or for none the LID before the first.
func topFor(n *subnet.Node, blocks int) uint16 {
	return uint16(mad.FirstMulticastLID + min(int(n.Switch.MulticastCap()), groups.MaxMLIDs, subnet.MFTBlockSize*blocks) - 1)
}

// topInDoubt reports whether a sweep has read another top since before. A sweep echoes what it
// reads in order to clear PortStateChange, and so undoes a Set that falls in between.
func topInDoubt(before *mad.SwitchInfo, n *subnet.Node, top uint16) bool {
	return n.Switch != before && n.Switch.MulticastTop() != top && n.Ports[0].Info.Has(mad.CapMulticastTop)
}

// Top is the MulticastFDBTop that the switch has confirmed, or 0.
func (t *Tables) Top() uint16 { return t.top }

func setTop(x smp.Exchange, target smp.Target, top uint16) error {
	get := x.One(target.Get(mad.AttrSwitchInfo, 0))
	info := mad.SwitchInfo(get.Data)
	if !get.OK() || info.MulticastTop() == top {
		return get.Err()
	}
	info.SetMulticastTop(top)
	info.SetPortStateChange(false)
	return x.One(target.Set(mad.AttrSwitchInfo, 0, info)).Err()
}

type blockWriter struct {
	exchange          smp.Exchange
	target            smp.Target
	number, positions int
}

// apply returns what the switch holds afterwards, or nil with an error.
func (w *blockWriter) apply(held, want *subnet.MFTBlock, removeOnly bool) (_ *subnet.MFTBlock, err error) {
	if held == nil {
		if held, err = w.read(); err != nil {
			return nil, err
		}
	}
	if removeOnly {
		want = intersect(held, want)
	}
	var ops []smp.Op
	for position := range w.positions {
		if data := want.Attribute(position); data != held.Attribute(position) {
			ops = append(ops, w.target.Set(mad.AttrMFT, w.modifier(position), data))
		}
	}
	if err = w.send(ops); err != nil {
		return nil, err
	}
	return want, nil
}

func (w *blockWriter) read() (*subnet.MFTBlock, error) {
	ops := make([]smp.Op, w.positions)
	for position := range ops {
		ops[position] = w.target.Get(mad.AttrMFT, w.modifier(position))
	}
	if err := w.send(ops); err != nil {
		return nil, err
	}
	b := new(subnet.MFTBlock)
	for position := range ops {
		for i := range b {
			b[i][position] = binary.BigEndian.Uint16(ops[position].Data[2*i:])
		}
	}
	return b, nil
}

func (w *blockWriter) modifier(position int) uint32 { return uint32(position)<<28 | uint32(w.number) }

func (w *blockWriter) send(ops []smp.Op) error {
	if len(ops) > 0 {
		w.exchange(ops)
	}
	if i := slices.IndexFunc(ops, func(op smp.Op) bool { return !op.OK() }); i >= 0 {
		return ops[i].Err()
	}
	return nil
}

func intersect(held, want *subnet.MFTBlock) *subnet.MFTBlock {
	both := *want
	for i := range both {
		for position := range both[i] {
			both[i][position] &= held[i][position]
		}
	}
	if both == *want {
		return want
	}
	return &both
}
