package discovery

import (
	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/madio/smp"
)

// Keys are the M_Keys that ports may hold. A port with none accepts any.
type Keys struct {
	// Likely is the configured key.
	Likely uint64
	// Former holds a few keys that were in force before it.
	Former []uint64
	// Stored holds the key last meant for each port GUID.
	Stored map[uint64]uint64
}

// refused reports whether an op may have failed, or been answered in part, for its key.
func refused(op *smp.Op) bool {
	info := (*mad.PortInfo)(&op.Data)
	return op.Lost || op.OK() && op.Attr == mad.AttrPortInfo && info.MKeyProtection() > 0 && info.MKey() == 0
}

// get exchanges Gets, and repeats the refused ones with each other key.
// Afterwards each op holds the key that worked.
func (k *Keys) get(x smp.Exchange, ops []smp.Op) {
	x(ops)
	for _, key := range append([]uint64{k.Likely}, k.Former...) {
		var again []smp.Op
		for i := range ops {
			if op := &ops[i]; key != 0 && op.MKey != key && refused(op) {
				again = append(again, smp.Target{Route: op.Route, MKey: key}.Get(op.Attr, op.Modifier))
				again[len(again)-1].Tag = int32(i)
			}
		}
		x(again)
		for _, op := range again {
			if first := &ops[op.Tag]; !refused(&op) || first.Lost && op.OK() {
				op.Tag = first.Tag
				*first = op
			}
		}
	}
}

// after returns the key to try first on a port that has answered a NodeInfo probe.
func (k *Keys) after(probe *smp.Op) uint64 {
	stored := k.Stored[(*mad.NodeInfo)(&probe.Data).PortGUID()]
	if probe.MKey == 0 {
		return stored
	}
	return probe.MKey
}

// provenKey returns the key of a port that has answered a Get of PortInfo.
func provenKey(op *smp.Op) uint64 {
	if info := (*mad.PortInfo)(&op.Data); info.MKey() != 0 {
		return info.MKey()
	}
	return op.MKey
}
