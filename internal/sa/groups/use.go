package groups

import "cmp"

// A Use is a port's need for an MLID. Without Receives, the port only sends.
type Use struct {
	MLID     uint16
	Receives bool
}

// Compare puts a receiving Use before a sending one of the same MLID.
func (u Use) Compare(v Use) int {
	if u.MLID != v.MLID || u.Receives == v.Receives {
		return cmp.Compare(u.MLID, v.MLID)
	}
	if u.Receives {
		return -1
	}
	return 1
}
