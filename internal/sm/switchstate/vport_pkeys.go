package switchstate

import (
	"encoding/binary"
	"slices"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/policy/partition"
	"github.com/weft-sm/weft/internal/subnet"
)

// vportTable returns a virtual port's P_Key table as last known, with every block confirmed.
func vportTable(e subnet.End, v *subnet.VPort) *table {
	t := &table{end: e, wanted: pkeyContents{attr: mad.AttrVPortPKeyTable, keys: v.PKeys, capacity: v.PKeyCap, port: mad.VPortModifier(v.Index, 0)}}
	for number := range t.wanted.blocks() {
		t.setConfirmed(number, true)
	}
	return t
}

func (t *table) wantPKeys(keys []uint16) {
	c := t.wanted.(pkeyContents)
	c.keys = keys
	t.want(c)
}

// writeVPortPKeys gives virtual ports their tables, and reads back each block that it has set.
func (v *visit) writeVPortPKeys(writes []subnet.PKeyTable) {
	var members []subnet.Member
	var tables []*table
	var written [][]int
	for _, w := range writes {
		m := subnet.Member{End: w.End, Index: w.Index}
		if virtual := v.virtual(w.End); !virtual.PKeysChecked && !virtual.Stale {
			v.checkPKeyIndex(m)
		}
		if virtual := v.virtual(w.End); virtual.PKeysChecked && virtual.At(w.Index).PKeysKnown {
			t := vportTable(w.End, virtual.At(w.Index))
			t.wantPKeys(w.Keys)
			members, tables, written = append(members, m), append(tables, t), append(written, slices.Collect(t.unknown()))
		}
	}
	v.write(tables...)
	taken := slices.DeleteFunc(slices.Clone(tables), func(t *table) bool { return !t.ready() })
	for i, t := range tables {
		for _, number := range written[i] {
			t.setConfirmed(number, false)
		}
	}
	v.compare(taken...)
	for i, t := range tables {
		vport, keys := v.virtual(t.end).At(members[i].Index), t.wanted.(pkeyContents).keys
		if t.ready() {
			vport.PKeys = append([]uint16{}, keys...)
			continue
		}
		vport.UnconfirmedPKeys, vport.PKeysKnown = slices.Concat(vport.UnconfirmedPKeys, keys), false
		fail := v.notReadBack
		if t.failure != nil && t.failure.Lost {
			fail = v.retryVPorts
		}
		fail(members[i], "its P_Key table is not set to %#04x: %v", keys, t.err())
	}
}

// checkPKeyIndex makes the first Set of a P_Key table harmless wherever it lands, since Gets cannot always show where:
// it writes back what was read, with a limited default key in an empty slot. The physical port's table must stay as it is.
func (v *visit) checkPKeyIndex(m subnet.Member) {
	virtual, physical := v.virtual(m.End), v.pkeyTable(m.End)
	vport := virtual.At(m.Index)
	marked := make([]uint16, max(len(vport.PKeys), min(vport.PKeyCap, mad.PKeyBlockSize)))
	copy(marked, vport.PKeys)
	slot := min(vport.PKeyCap, mad.PKeyBlockSize) - 1
	for slot >= 0 && marked[slot] != 0 {
		slot--
	}
	if slot < 0 { // no other table could have been taken for one that is this full
		virtual.PKeysChecked = true
		return
	}
	physical.forget() // what others have written there must not be taken for this Set's doing
	v.compare(physical)
	if !physical.ready() {
		v.retryVPorts(m, "it waits for the physical port's P_Key table")
		return
	}
	marked[slot] = partition.DefaultKey
	t := vportTable(m.End, vport)
	t.wantPKeys(marked)
	v.write(t)
	physical.forget()
	disturbed := slices.ContainsFunc(v.compare(physical)[physical], func(a answer) bool {
		return binary.BigEndian.Uint16(a.data[2*slot:]) == partition.DefaultKey // any other change is somebody else's
	})
	vport.PKeys, vport.PKeysKnown = marked, t.ready() && physical.ready()
	switch {
	case disturbed:
		v.write(physical)
		v.retryVPorts(m, "a Set of its P_Key table changed the physical port's")
		virtual.Refusal = "the self-check failed at " + virtual.Trouble
	case !physical.ready():
		v.retryVPorts(m, "the physical port's P_Key table is not confirmed: %v", physical.err())
	case t.failure != nil && t.failure.Lost:
		v.retryVPorts(m, "its P_Key table cannot be set: %v", t.err())
	case !t.ready():
		v.notReadBack(m, "its P_Key table cannot be set: %v", t.err())
	default:
		virtual.PKeysChecked = true
	}
}
