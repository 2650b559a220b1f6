//go:build guest

package kernel_test

import (
	"encoding/binary"

	"github.com/weft-sm/weft/hw"
	"github.com/weft-sm/weft/hw/mad"
)

// The messages of /dev/vhca, as vhca/vhca.h defines them.

const (
	kindPacket = iota
	kindLocalSMP
	kindIsSM
	kindPort

	maxPayload = 4096
	tableSize  = 32 // P_Keys
)

var be, native = binary.BigEndian, binary.NativeEndian

type header struct {
	Kind, SL, PathBits uint8
	HasGRH             bool
	PeerLID, PKeyIndex uint16
	DestQP, SourceQP   uint32
	QKey               uint32
	GRH                grh
}

type grh struct {
	VersionClassFlow     [4]byte
	_                    [2]byte
	NextHeader, HopLimit uint8
	Source, Destination  [16]byte
}

type portState struct {
	Name               [16]byte
	NodeGUID, PortGUID [8]byte
	Info               mad.PortInfo
	PKeys              [tableSize][2]byte
	Reregister         uint32
	GRHRequired        uint32
}

// destination is where a MAD that the kernel sends is going.
func (h *header) destination() hw.Address {
	to := hw.Address{LID: h.PeerLID, QP: h.DestQP, SL: h.SL, PathBits: h.PathBits, PKeyIndex: h.PKeyIndex}
	if word := be.Uint32(h.GRH.VersionClassFlow[:]); h.HasGRH {
		to.GRH = hw.GRH{
			Present: true, GID: h.GRH.Destination, HopLimit: h.GRH.HopLimit,
			TrafficClass: uint8(word >> 20), FlowLabel: word & 0xfffff,
		}
	}
	return to
}

// arriving is the header of a MAD that reaches the port with that GID.
func arriving(from hw.Address, gid [16]byte) header {
	h := header{
		Kind: kindPacket, SL: from.SL, PathBits: from.PathBits, PeerLID: from.LID, PKeyIndex: from.PKeyIndex,
		DestQP: from.QP, SourceQP: from.QP, HasGRH: from.GRH.Present,
	}
	if g := from.GRH; g.Present {
		const version, nextHeader = 6, 0x1b
		h.GRH = grh{NextHeader: nextHeader, HopLimit: g.HopLimit, Source: g.GID, Destination: gid}
		be.PutUint32(h.GRH.VersionClassFlow[:], version<<28|uint32(g.TrafficClass)<<20|g.FlowLabel)
	}
	return h
}

// leaveKernel undoes the step that the kernel has given a directed route's hop pointer,
// because the fabric takes SMPs as a program would write them.
func leaveKernel(m mad.MAD) {
	switch {
	case m.Class() != mad.ClassDirected:
	case m.Returning():
		m.SetHopPointer(m.HopPointer() + 1)
	case m.HopPointer() > 0:
		m.SetHopPointer(m.HopPointer() - 1)
	}
}

// enterKernel sets the hop pointer as it is on the last cable, for the kernel to check.
func enterKernel(m mad.MAD) {
	switch {
	case m.Class() != mad.ClassDirected:
	case m.Returning():
		m.SetHopPointer(1)
	default:
		m.SetHopPointer(m.HopCount())
	}
}
