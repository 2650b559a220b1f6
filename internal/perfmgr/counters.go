// Package perfmgr polls the ports' error and traffic counters, and says which links err or are congested.
package perfmgr

import (
	"encoding/binary"

	"github.com/weft-sm/weft/hw/mad"
)

// Attributes of the performance class, and the capabilities that its ClassPortInfo gives.
const (
	attrClassPortInfo mad.Attr = 0x01
	attrCounters      mad.Attr = 0x12
	attrExtended      mad.Attr = 0x1d

	capsExtended = 1<<9 | 1<<10
	capXmitWait  = 1 << 12
)

// A Counter is one of a port's counters. Its value is its bit in CounterSelect,
// with CounterSelect2 above that.
type Counter uint8

// The counters. Data is counted in units of four bytes.
const (
	SymbolErrors Counter = iota
	LinkRecoveries
	LinkDowned
	RcvErrors
	RcvRemotePhysicalErrors
	RcvSwitchRelayErrors
	XmitDiscards
	XmitConstraintErrors
	RcvConstraintErrors
	LinkIntegrityErrors
	BufferOverruns
	VL15Dropped
	XmitData
	RcvData
	XmitPackets
	RcvPackets
	XmitWait
	counters
)

// Values holds a figure for each Counter.
type Values [counters]uint64

var layout = [counters]mad.CounterField(mad.PortCounters())

func (c Counter) String() string { return layout[c].Name }

// IsError reports whether the counter counts something other than traffic and waiting.
func (c Counter) IsError() bool { return c < XmitData }

func (c Counter) isTraffic() bool { return c >= XmitData && c <= RcvPackets }

// blamesLink leaves out the errors that a healthy link has too: those of routing, keys and congestion.
func (c Counter) blamesLink() bool {
	return c <= RcvRemotePhysicalErrors || c == LinkIntegrityErrors || c == BufferOverruns
}

// limit is where the counter of PortCounters stops.
func (c Counter) limit() uint64 { return layout[c].Max() }

func (c Counter) read(data *[mad.DataSize]byte) uint64 { return layout[c].Get(data[:]) }

// readExtended reads a traffic counter from PortCountersExtended.
func (c Counter) readExtended(data *[mad.DataSize]byte) uint64 {
	return binary.BigEndian.Uint64(data[8+8*(c-XmitData):])
}

// selecting builds the request for a port. In a Set, mask has a bit for each Counter to clear.
func selecting(port uint8, mask uint32) [mad.DataSize]byte {
	return [mad.DataSize]byte{1: port, 2: byte(mask >> 8), 3: byte(mask), 18: byte(mask >> 16)}
}
