// Package perfmgr polls the ports' error and traffic counters, says which pass their limits, and
// keeps their history.
package perfmgr

import (
	"encoding/binary"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/madio/smp"
)

// Attributes of the performance class, and the capabilities that its ClassPortInfo gives.
const (
	attrClassPortInfo  mad.Attr = 0x01
	attrCounters       mad.Attr = 0x12
	attrExtended       mad.Attr = 0x1d
	attrExtendedSpeeds mad.Attr = 0x1f

	capByCast      = 1 << 9
	capsExtended   = capByCast | 1<<10
	capXmitWait    = 1 << 12
	capReedSolomon = 1 << 14
	capQP1Dropped  = 1 << 15
)

// A Counter is one of a port's counters. For those of PortCounters, its value is its bit in
// CounterSelect, with CounterSelect2 above that. The history stores these values.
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
	QP1Dropped

	UnicastXmitPackets
	UnicastRcvPackets
	MulticastXmitPackets
	MulticastRcvPackets

	SyncHeaderErrors
	UnknownBlocks
	FECCorrectedBlocks
	FECUncorrectableBlocks
	FECCorrectedSymbols
	counters
)

// Values holds a figure for each Counter.
type Values [counters]uint64

// A Set has a bit for each Counter.
type Set uint32

// Has reports whether a counter is in the set.
func (s Set) Has(c Counter) bool { return s>>c&1 != 0 }

const (
	basicCounters Set = 1<<UnicastXmitPackets - 1
	fecCounters   Set = 1<<counters - 1<<SyncHeaderErrors
	errorCounters Set = 1<<XmitData - 1 | 1<<QP1Dropped | 1<<SyncHeaderErrors | 1<<UnknownBlocks | 1<<FECUncorrectableBlocks
)

// layout places each counter in PortCounters, PortCountersExtended or, under Reed-Solomon, PortExtendedSpeedsCounters.
var layout = [counters]mad.CounterField(append(mad.PortCounters(), []mad.CounterField{
	{Name: "PortUnicastXmitPkts", Offset: 320, Width: 64}, {Name: "PortUnicastRcvPkts", Offset: 384, Width: 64},
	{Name: "PortMulticastXmitPkts", Offset: 448, Width: 64}, {Name: "PortMulticastRcvPkts", Offset: 512, Width: 64},
	{Name: "SyncHeaderErrorCounter", Offset: 128, Width: 16}, {Name: "UnknownBlockCounter", Offset: 144, Width: 16},
	{Name: "PortFECCorrectableBlockCtr", Offset: 1120, Width: 32}, {Name: "PortFECUncorrectableBlockCtr", Offset: 1152, Width: 32},
	{Name: "PortFECCorrectedSymbolCtr", Offset: 1184, Width: 32},
}...))

func (c Counter) String() string { return layout[c].Name }

// IsError reports whether the counter counts something other than traffic, waiting and what FEC has corrected.
func (c Counter) IsError() bool { return errorCounters.Has(c) }

// A reading is what one poll found at a port.
type reading struct {
	Values
	// has holds the counters that were read, and wide those that have 64 bits.
	has, wide Set
	// high holds those that are to be cleared before they stop, and stopped those that have.
	high, stopped Set
}

// attribute is the data part of a performance MAD.
type attribute [mad.Size - 64]byte

func attributeOf(op *smp.Op) (data attribute) {
	copy(data[copy(data[:], op.Data[:]):], op.Rest)
	return data
}

// add takes in a field, of which a counter may have one for each lane.
func (r *reading) add(c Counter, field mad.CounterField, data *attribute) {
	value := field.Get(data[:])
	r.Values[c], r.has = r.Values[c]+value, r.has|1<<c
	if field.Width == 64 {
		r.wide |= 1 << c
	} else if value > field.Max()/4*3 {
		r.high |= 1 << c
	}
	if value == field.Max() {
		r.stopped |= 1 << c
	}
}

func (r *reading) addExtended(data *attribute, capabilities uint16) {
	for c := XmitData; c <= RcvPackets; c++ {
		r.add(c, mad.CounterField{Offset: 64 * uint(1+c-XmitData), Width: 64}, data)
	}
	for c := UnicastXmitPackets; c <= MulticastRcvPackets && capabilities&capByCast != 0; c++ {
		r.add(c, layout[c], data)
	}
}

// addBasic leaves the counters that addExtended has read.
func (r *reading) addBasic(data *attribute, capabilities uint16) {
	for c := range QP1Dropped + 1 {
		if !r.has.Has(c) && (c != XmitWait || capabilities&capXmitWait != 0) && (c != QP1Dropped || capabilities&capQP1Dropped != 0) {
			r.add(c, layout[c], data)
		}
	}
}

func (r *reading) addFEC(data *attribute, form fecForm) {
	const lanes, correctedByLane, uncorrectableByLane = 12, 352, 736
	for c := SyncHeaderErrors; c < counters && (c <= UnknownBlocks || form == fecByPort); c++ {
		r.add(c, layout[c], data)
	}
	for lane := uint(0); lane < lanes && form == fecByLane; lane++ {
		r.add(FECCorrectedBlocks, mad.CounterField{Offset: correctedByLane + 32*lane, Width: 32}, data)
		r.add(FECUncorrectableBlocks, mad.CounterField{Offset: uncorrectableByLane + 32*lane, Width: 32}, data)
	}
}

// A fecForm is the layout that a port's PortExtendedSpeedsCounters has, which follows from its link's FEC mode.
type fecForm uint8

const (
	fecUnknown fecForm = iota
	fecNone
	fecByLane
	fecByPort
)

// fecFormOf takes the outcome of a Get of PortInfoExtended, and decides as perfquery does.
func fecFormOf(op *smp.Op, capabilities uint16) fecForm {
	switch mode := binary.BigEndian.Uint16(op.Data[4:]); {
	case op.Lost:
		return fecUnknown
	case !op.OK() || op.Data[3]&0x01 == 0 || mode == 0:
		return fecNone
	case (mode == 2 || mode == 4) && capabilities&capReedSolomon != 0:
		return fecByPort
	}
	return fecByLane
}

// selecting builds the request for a port. A Set of PortCounters clears the given counters.
func selecting(port uint8, s Set) [mad.DataSize]byte {
	return [mad.DataSize]byte{1: port, 2: byte(s >> 8), 3: byte(s), 18: byte(s >> 16)}
}

// selectingAllFEC builds the Set that clears PortExtendedSpeedsCounters.
func selectingAllFEC(port uint8) [mad.DataSize]byte {
	return [mad.DataSize]byte{1: port, 8: 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff}
}

func selected(request *[mad.DataSize]byte) Set {
	return Set(request[18])<<16 | Set(binary.BigEndian.Uint16(request[2:]))
}
