package subnet

import "github.com/weft-sm/weft/hw/mad"

// QoSTables are the QoS tables of the packets that leave by one port. They are never changed,
// and ports that are alike share them.
type QoSTables struct {
	// SLToVL holds a table for each input port, the last standing for all further ones, or none.
	// Each is as on the wire: two SLs a byte, the lower one first.
	SLToVL [][8]byte
	// Arbitration holds blocks 1 to 4. It has nil for those that the port lacks.
	Arbitration [4]*[mad.DataSize]byte
}

// From returns the SL-to-VL table for the packets that entered by a port. t may be nil.
func (t *QoSTables) From(in uint8) (table [8]byte, ok bool) {
	if t == nil || len(t.SLToVL) == 0 {
		return table, false
	}
	return t.SLToVL[min(int(in), len(t.SLToVL)-1)], true
}

// A QoSUpdate replaces the QoS of a Port.
type QoSUpdate struct {
	End End
	QoS *QoSTables
}
