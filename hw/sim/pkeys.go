package sim

import (
	"slices"

	"github.com/weft-sm/weft/hw/mad"
)

const (
	pKeysPerBlock = 32
	fullMember    = 0x8000
)

// A pKeyTable lacks its trailing empty slots. Ports share one, so it is replaced and never changed.
type pKeyTable []uint16

var factoryPKeys = pKeyTable{0xffff}

func (n *node) pKeyCap(port uint8) int {
	if n.isEndPort(port) {
		return int(n.device.PartitionCap)
	}
	return int(n.device.EnforcementCap)
}

func (f *Fabric) pKeyTable(r *request) mad.Status {
	n, number := &f.nodes[r.at.Node], r.at.Port
	if n.isSwitch() {
		if number = uint8(r.modifier >> 16); !n.hasPort(r.modifier >> 16) {
			return mad.StatusInvalidValue
		}
	}
	return n.ports[number].pKeys.access(r, int(r.modifier&0xffff), n.pKeyCap(number))
}

// access serves a block of a table with some capacity.
func (t *pKeyTable) access(r *request, block, capacity int) mad.Status {
	first := block * pKeysPerBlock
	slots := min(capacity-first, pKeysPerBlock)
	if slots <= 0 {
		return mad.StatusInvalidValue
	}
	if r.set {
		*t = t.with(first, r.data[:2*slots])
	}
	for i := range pKeysPerBlock {
		be.PutUint16(r.data[2*i:], t.at(first+i))
	}
	return 0
}

func (t pKeyTable) with(first int, entries []byte) pKeyTable {
	next := make(pKeyTable, max(len(t), first+len(entries)/2))
	copy(next, t)
	for i := range len(entries) / 2 {
		next[first+i] = be.Uint16(entries[2*i:])
	}
	for len(next) > 0 && next[len(next)-1] == 0 {
		next = next[:len(next)-1]
	}
	return slices.Clone(next)
}

func (t pKeyTable) at(index int) uint16 {
	if index < len(t) {
		return t[index]
	}
	return 0
}

// find returns the index of the entry for key's partition, preferring a full member's.
// It returns -1 if there is none, or if it has to be a full member's and is not.
func (t pKeyTable) find(key uint16, needFull bool) int {
	if key&^fullMember == 0 {
		return -1
	}
	if i := slices.Index(t, key|fullMember); i >= 0 || needFull {
		return i
	}
	return slices.Index(t, key&^fullMember)
}
