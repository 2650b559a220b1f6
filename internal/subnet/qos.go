package subnet

import (
	"slices"

	"github.com/weft-sm/weft/hw/mad"
)

// QoSTables are the QoS tables of the packets that leave by one port. They are never changed,
// and ports that are alike share them.
type QoSTables struct {
	// SLToVL holds a table for each input port, the last standing for all further ones, or none.
	// Each is as on the wire: two SLs a byte, the lower one first.
	SLToVL      [][8]byte
	Arbitration []ArbitrationBlock
}

// An ArbitrationBlock is one of the blocks 1 to 4, of which a port keeps some entries.
type ArbitrationBlock struct {
	Number  uint8
	Entries int
	Data    [mad.DataSize]byte
}

// Equal reports whether two sets of tables, which may be nil, are the same.
func (t *QoSTables) Equal(other *QoSTables) bool {
	return t == other || t != nil && other != nil && slices.Equal(t.SLToVL, other.SLToVL) && slices.Equal(t.Arbitration, other.Arbitration)
}

// ArbitrationData returns a block, or zeros if it is not known. t may be nil.
func (t *QoSTables) ArbitrationData(number uint8) (data [mad.DataSize]byte) {
	for i := 0; t != nil && i < len(t.Arbitration); i++ {
		if t.Arbitration[i].Number == number {
			return t.Arbitration[i].Data
		}
	}
	return data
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
