// Package vports finds out which virtual ports there are, and which of them may be served.
//
// Where the index sits in a modifier is inferred, and a wrong guess would send a guest's Sets to the
// physical port. So this package sends only Gets, and lists nothing until they have shown that the guess holds.
package vports

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/madio/smp"
	"github.com/weft-sm/weft/internal/policy/partition"
	"github.com/weft-sm/weft/internal/subnet"
)

// Limits, which are twice and eight times what ConnectX adapters have.
const (
	MaxIndex   = 256
	maxPKeyCap = 1024
)

// Possible reports whether an end port shows that it has virtualization, or could show it in GeneralInfo.
func Possible(net *subnet.Subnet, e subnet.End) bool {
	n := net.Nodes[e.Node]
	return !n.IsSwitch() && (net.Port(e).Info.HasVirtualization() || n.Info.Offers(mad.AttrGeneralInfo))
}

// StateGets returns those for the states of a port's virtual ports.
func StateGets(target smp.Target, info *mad.VirtualizationInfo) (gets []smp.Op) {
	for block := range min(info.TopIndex(), MaxIndex)/mad.VPortsPerBlock + 1 {
		gets = append(gets, target.Get(mad.AttrVPortState, uint32(block)))
	}
	return gets
}

// upIn lists the virtual ports that the answers to StateGets show to be up, with only their indexes and states.
func upIn(answers []smp.Op, info *mad.VirtualizationInfo) (up []subnet.VPort) {
	for index := uint16(1); index <= min(info.TopIndex(), MaxIndex); index++ {
		if state := (*mad.VPortState)(&answers[index/mad.VPortsPerBlock].Data).At(index); state >= mad.Init {
			up = append(up, subnet.VPort{Index: index, State: state})
		}
	}
	return up
}

// AsKnown reports whether the answers to StateGets show nothing new.
func AsKnown(answers []smp.Op, info *mad.VirtualizationInfo, known *subnet.Virtual) bool {
	return firstError(answers) == nil &&
		slices.EqualFunc(upIn(answers, info), known.Ports, func(a, b subnet.VPort) bool { return a.Index == b.Index && a.State == b.State })
}

func firstError(ops []smp.Op) error {
	for i := range ops {
		if err := ops[i].Err(); err != nil {
			return err
		}
	}
	return nil
}

// A reading is one of a port's virtual ports.
type reading struct {
	wire   smp.Exchange
	target smp.Target
	host   *subnet.Node
	port   *subnet.Port
	*subnet.Virtual
	// lost is the first Get that went unanswered. Nothing is sent after it.
	lost error
}

// Read returns the virtual ports of an Active end port whose VirtualizationInfo has just been read, in the place of
// what was known, which may be nil. With allKeys it reads every P_Key table again. It fails only if the port does not answer.
func Read(x smp.Exchange, net *subnet.Subnet, e subnet.End, info *mad.VirtualizationInfo, known *subnet.Virtual, allKeys bool) (*subnet.Virtual, error) {
	r := &reading{wire: x, target: smp.To(net, e), host: net.Nodes[e.Node], port: net.Port(e), Virtual: known.Edited()}
	r.Ports, r.Trouble, r.Stale, r.Unread = nil, "", false, false
	err := r.read(info, known, allKeys)
	switch {
	case r.lost != nil:
		return nil, r.lost
	case err != nil && r.Checked:
		return nil, err
	case err != nil:
		r.Ports, r.Refusal = nil, "the self-check failed, since "+err.Error()
	case !r.Checked:
		r.Checked, r.Refusal = len(r.Ports) > 0, ""
	}
	return r.Virtual, nil
}

func (r *reading) exchange(ops []smp.Op) {
	if r.lost != nil {
		smp.Void(ops, r.lost)
		return
	}
	r.wire(ops)
	if i := slices.IndexFunc(ops, func(op smp.Op) bool { return op.Lost }); i >= 0 {
		r.lost = ops[i].Err()
	}
}

func (r *reading) read(info *mad.VirtualizationInfo, known *subnet.Virtual, allKeys bool) error {
	if info.TopIndex() == 0 {
		return nil
	}
	if info.Revision() != 0 {
		return fmt.Errorf("its VirtualizationInfo is of revision %d, and only 0 is known", info.Revision())
	}
	if info.TopIndex() > MaxIndex {
		r.Trouble = fmt.Sprintf("its virtual ports go up to index %d, and those above the limit of %d are left alone", info.TopIndex(), MaxIndex)
	}
	states := StateGets(r.target, info)
	r.exchange(states)
	if err := firstError(states); err != nil {
		return err
	}
	if own := (*mad.VPortState)(&states[0].Data).At(0); own != mad.Active && !r.Checked {
		return fmt.Errorf("VPortState gives the Active physical port the state %d", own)
	}
	up := upIn(states, info)
	if len(up) == 0 {
		return nil
	}
	if err := r.identify(up, known); err != nil {
		return err
	}
	for i := range r.Ports {
		r.recall(&r.Ports[i], known, allKeys)
	}
	return r.readPKeys()
}

// identify lists those of some virtual ports that answer as they should. Until the check has passed, that must prove the modifier.
func (r *reading) identify(up []subnet.VPort, known *subnet.Virtual) error {
	var gets []smp.Op
	for _, v := range up {
		modifier := mad.VPortModifier(v.Index, 0)
		gets = append(gets, r.target.Get(mad.AttrVPortInfo, modifier), r.target.Get(mad.AttrVNodeInfo, modifier), r.target.Get(mad.AttrVNodeDescription, modifier))
	}
	if !r.Checked {
		gets = append(gets, r.target.Get(mad.AttrVPortInfo, mad.VPortModifier(0, 0)))
	}
	r.exchange(gets)
	var mismatch error
	for i, v := range up {
		err := describe(&v, gets[3*i:][:3])
		if old := known.At(v.Index); err == nil {
			r.Ports = append(r.Ports, v)
		} else if old != nil && old.State == mad.Active && v.State == mad.Active {
			r.Ports = append(r.Ports, *old) // one refused Get is not to stop its traffic
		}
		mismatch = cmp.Or(mismatch, err)
	}
	if mismatch != nil { // most likely it came or went meanwhile
		r.Trouble, r.Stale = mismatch.Error(), true
	}
	if r.Checked {
		return nil
	}
	if own := &gets[len(gets)-1]; own.OK() && (*mad.VPortInfo)(&own.Data).GUID() != r.port.GUID {
		return errors.New("the VPortInfo of index 0 is not the physical port's")
	}
	for i := range r.Ports {
		err := r.distinct(&r.Ports[i])
		if err == nil {
			return nil
		}
		mismatch = cmp.Or(mismatch, err)
	}
	return mismatch
}

func describe(v *subnet.VPort, answers []smp.Op) error {
	info, node := (*mad.VPortInfo)(&answers[0].Data), (*mad.VNodeInfo)(&answers[1].Data)
	switch err := firstError(answers[:2]); {
	case err != nil:
		return fmt.Errorf("virtual port %d is up, but %w", v.Index, err)
	case info.State() != v.State || v.State > mad.Active:
		return fmt.Errorf("virtual port %d has the state %d in VPortState, and %d in its VPortInfo", v.Index, v.State, info.State())
	case node.PartitionCap() == 0 || node.PartitionCap() > maxPKeyCap:
		return fmt.Errorf("virtual port %d has room for %d P_Keys, and not for 1 to %d", v.Index, node.PartitionCap(), maxPKeyCap)
	}
	v.GUID, v.HeldLID, v.LIDRequired, v.LIDIndex = info.GUID(), info.LID(), info.LIDRequired(), info.LIDIndex()
	v.NodeGUID, v.PKeyCap = node.GUID(), int(node.PartitionCap())
	if text, _, _ := bytes.Cut(answers[2].Data[:], []byte{0}); answers[2].OK() {
		v.Description = string(text)
	}
	return nil
}

// distinct returns nil if a virtual port's answers can only be its own.
func (r *reading) distinct(v *subnet.VPort) error {
	switch {
	case v.GUID == 0:
		return fmt.Errorf("virtual port %d has no GUID", v.Index)
	case v.GUID == r.port.GUID:
		return fmt.Errorf("the VPortInfo of index %d has the physical port's GUID", v.Index)
	case v.NodeGUID == r.host.Info.GUID():
		return fmt.Errorf("the VNodeInfo of index %d has the physical node's GUID", v.Index)
	case slices.ContainsFunc(r.Ports, func(other subnet.VPort) bool { return other.GUID == v.GUID && other.Index != v.Index }):
		return fmt.Errorf("several indexes have the GUID %#016x", v.GUID)
	}
	return nil
}

// recall adds what is remembered of a virtual port. One that is not Active may have restarted since.
func (r *reading) recall(v *subnet.VPort, known *subnet.Virtual, allKeys bool) {
	old, active := known.At(v.Index), v.State == mad.Active
	if old == nil || old.GUID != v.GUID {
		v.Inherited = active && (known == nil || known.Unread || !known.Checked && known.Refusal != "")
		return
	}
	v.LID, v.Barred = old.LID, old.Barred
	if active {
		v.Inherited, v.Registered, v.Keyed = old.Inherited, old.Registered, old.Keyed
		v.PKeys, v.PKeysKnown = old.PKeys, old.PKeysKnown && !allKeys && old.PKeyCap == v.PKeyCap
	}
}

func (r *reading) tableGets(attr mad.Attr, index uint16, capacity int) (gets []smp.Op) {
	for block := 0; block*mad.PKeyBlockSize < capacity; block++ {
		gets = append(gets, r.target.Get(attr, mad.VPortModifier(index, uint16(block))))
	}
	return gets
}

// tableIn returns a P_Key table without its trailing empty slots, which is not nil.
func tableIn(answers []smp.Op, capacity int) []uint16 {
	keys := make([]uint16, min(capacity, len(answers)*mad.PKeyBlockSize))
	for i := range keys {
		if key := binary.BigEndian.Uint16(answers[i/mad.PKeyBlockSize].Data[i%mad.PKeyBlockSize*2:]); key != partition.Full {
			keys[i] = key
		}
	}
	return append([]uint16{}, subnet.TrimPKeys(keys)...)
}

func (r *reading) readPKeys() error {
	var gets []smp.Op
	var ends []int
	for _, v := range r.Ports {
		if !v.PKeysKnown {
			gets = append(gets, r.tableGets(mad.AttrVPortPKeyTable, v.Index, v.PKeyCap)...)
		}
		ends = append(ends, len(gets))
	}
	r.exchange(gets)
	first := 0
	for i, end := range ends {
		v, answers := &r.Ports[i], gets[first:end]
		first = end
		switch err := firstError(answers); {
		case v.PKeysKnown:
		case err == nil:
			v.PKeys, v.PKeysKnown = tableIn(answers, v.PKeyCap), true
		case r.Checked:
			r.Trouble, r.Stale = fmt.Sprintf("virtual port %d is up, but %v", v.Index, err), true
		default:
			return fmt.Errorf("virtual port %d is up, but %w", v.Index, err)
		}
	}
	if r.Checked {
		return nil
	}
	return r.checkPKeyModifier()
}

// checkPKeyModifier looks for signs that a P_Key table's modifier is not like the others.
func (r *reading) checkPKeyModifier() error {
	const noSuchIndex = 0xffff
	capacity := min(int(r.host.Info.PartitionCap()), maxPKeyCap)
	physical := r.tableGets(mad.AttrPKeyTable, 0, capacity)
	blocks := len(physical)
	gets := slices.Concat(physical, r.tableGets(mad.AttrVPortPKeyTable, 0, capacity), r.tableGets(mad.AttrVPortPKeyTable, noSuchIndex, 1))
	r.exchange(gets)
	physical, own, stray := gets[:blocks], gets[blocks:2*blocks], &gets[2*blocks]
	if err := firstError(physical); err != nil || blocks == 0 {
		return err
	}
	for i := range own {
		if slots := capacity - i*mad.PKeyBlockSize; own[i].OK() && !slices.Equal(tableIn(own[i:][:1], slots), tableIn(physical[i:][:1], slots)) {
			return errors.New("the VPortPKeyTable of index 0 is not the physical port's P_Key table")
		}
	}
	if stray.OK() && stray.Data == physical[0].Data {
		return errors.New("the VPortPKeyTable of an index that does not exist is the physical port's P_Key table")
	}
	return nil
}
