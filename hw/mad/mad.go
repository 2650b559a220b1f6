// Package mad gives views over the bytes of InfiniBand management datagrams and their attributes.
//
// Accessors do not check lengths: call MAD.Check once, on receipt. Editing a copy of a received
// attribute keeps the fields that this package does not name.
package mad

import (
	"encoding/binary"
	"fmt"
)

var be = binary.BigEndian

// Sizes in bytes.
const (
	Size         = 256 // a whole MAD
	HeaderSize   = 24  // the header that every class shares
	SAHeaderSize = 56  // the common, RMPP and SA headers together
	DataSize     = 64  // the attribute in an SMP
)

// Limits of the LID space and of forwarding tables.
const (
	MaxUnicastLID     = 0xbfff
	FirstMulticastLID = 0xc000
	PermissiveLID     = 0xffff
	NoRoute           = 0xff // an LFT entry that drops the packet
	LFTBlockSize      = 64
	PKeyBlockSize     = DataSize / 2
	MaxHops           = 63 // in a directed route
)

// A Class is a management class.
type Class uint8

// The classes that a subnet manager speaks.
const (
	ClassLIDRouted   Class = 0x01
	ClassSA          Class = 0x03
	ClassPerformance Class = 0x04
	ClassCongestion  Class = 0x21
	ClassDirected    Class = 0x81
)

// IsSMP reports whether the class travels on QP0.
func (c Class) IsSMP() bool { return c == ClassLIDRouted || c == ClassDirected }

// Version is the class's current one.
func (c Class) Version() uint8 {
	if c == ClassSA || c == ClassCongestion {
		return 2
	}
	return 1
}

// A Method is what a MAD asks for or answers.
type Method uint8

// Methods. The last six belong to the SA.
const (
	Get          Method = 0x01
	Set          Method = 0x02
	Trap         Method = 0x05
	Report       Method = 0x06
	TrapRepress  Method = 0x07
	GetResp      Method = 0x81
	ReportResp   Method = 0x86
	GetTable     Method = 0x12
	GetMulti     Method = 0x14
	Delete       Method = 0x15
	GetTableResp Method = 0x92
	GetMultiResp Method = 0x94
	DeleteResp   Method = 0x95
)

// IsResponse reports whether the method answers another MAD and so echoes its transaction ID.
func (m Method) IsResponse() bool { return m&0x80 != 0 || m == TrapRepress }

// A Status is a response's outcome; zero is success.
type Status uint16

// The statuses that every class shares.
const (
	StatusBusy              Status = 0x0001
	StatusRedirect          Status = 0x0002
	StatusBadVersion        Status = 0x0004
	StatusUnsupportedMethod Status = 0x0008
	StatusUnsupportedAttr   Status = 0x000c
	StatusInvalidValue      Status = 0x001c
)

// A MAD is a management datagram. SA messages that RMPP carries may differ from Size.
type MAD []byte

// Init clears m and writes a header with the class's current version.
func (m MAD) Init(class Class, method Method, attr Attr, modifier uint32) {
	clear(m)
	m[0], m[1], m[2], m[3] = 1, byte(class), class.Version(), byte(method)
	be.PutUint16(m[16:], uint16(attr))
	be.PutUint32(m[20:], modifier)
}

// Check reports why the accessors of m's class cannot be used on it, or nil.
func (m MAD) Check() error {
	switch {
	case len(m) < HeaderSize:
		return fmt.Errorf("a MAD of %d bytes has no header", len(m))
	case m[0] != 1:
		return fmt.Errorf("unknown MAD base version %d", m[0])
	case m.Class() == ClassSA && len(m) >= SAHeaderSize:
		return nil
	case len(m) != Size:
		return fmt.Errorf("a MAD of class %#x has %d bytes", m[1], len(m))
	case m.Class() == ClassDirected && m.HopCount() > MaxHops:
		return fmt.Errorf("a directed route has %d hops", m.HopCount())
	}
	return nil
}

// The common header.

func (m MAD) Class() Class        { return Class(m[1]) }
func (m MAD) ClassVersion() uint8 { return m[2] }
func (m MAD) Method() Method      { return Method(m[3]) }
func (m MAD) SetMethod(v Method)  { m[3] = byte(v) }
func (m MAD) TID() uint64         { return be.Uint64(m[8:]) }
func (m MAD) SetTID(v uint64)     { be.PutUint64(m[8:], v) }
func (m MAD) Attr() Attr          { return Attr(be.Uint16(m[16:])) }
func (m MAD) Modifier() uint32    { return be.Uint32(m[20:]) }

// Status leaves out the direction bit of a directed-route SMP.
func (m MAD) Status() Status {
	if m.Class() == ClassDirected {
		return Status(be.Uint16(m[4:]) &^ directionBit)
	}
	return Status(be.Uint16(m[4:]))
}

// Respond turns a request into its response in place. The attribute and paths stay as they are.
func (m MAD) Respond(status Status) {
	switch method := m.Method(); method {
	case Set:
		m.SetMethod(GetResp)
	case Trap:
		m.SetMethod(TrapRepress)
	default:
		m.SetMethod(method | 0x80)
	}
	if m.Class() == ClassDirected {
		status |= directionBit
	}
	be.PutUint16(m[4:], uint16(status))
}

// bits reads the field of b that mask selects.
func bits(b, mask uint8) uint8 { return b & mask / (mask & -mask) }

// setBits writes the field of *b that mask selects.
func setBits(b *uint8, mask, v uint8) { *b = *b&^mask | v*(mask&-mask)&mask }

func setFlag(b *uint8, mask uint8, on bool) {
	if *b &^= mask; on {
		*b |= mask
	}
}
