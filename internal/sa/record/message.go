// Package record holds the wire formats of subnet administration: the message header, the records,
// and the matching of records against a query's components.
package record

import (
	"encoding/binary"
	"net/netip"

	"github.com/weft-sm/weft/hw/mad"
)

var be = binary.BigEndian

// The attributes of the SA class.
const (
	AttrClassPortInfo mad.Attr = 0x01
	AttrNotice        mad.Attr = 0x02
	AttrInformInfo    mad.Attr = 0x03
	AttrNode          mad.Attr = 0x11
	AttrPortInfo      mad.Attr = 0x12
	AttrSLToVL        mad.Attr = 0x13
	AttrSwitchInfo    mad.Attr = 0x14
	AttrLFT           mad.Attr = 0x15
	AttrMFT           mad.Attr = 0x17
	AttrSMInfo        mad.Attr = 0x18
	AttrLink          mad.Attr = 0x20
	AttrGUIDInfo      mad.Attr = 0x30
	AttrService       mad.Attr = 0x31
	AttrPKeyTable     mad.Attr = 0x33
	AttrPath          mad.Attr = 0x35
	AttrVLArbitration mad.Attr = 0x36
	AttrMember        mad.Attr = 0x38
	AttrMultiPath     mad.Attr = 0x3a
	AttrSubscription  mad.Attr = 0xf3
)

// The statuses of the SA class.
const (
	NoResources      mad.Status = 0x0100
	Invalid          mad.Status = 0x0200
	NoRecords        mad.Status = 0x0300
	TooManyRecords   mad.Status = 0x0400
	InvalidGID       mad.Status = 0x0500
	TooFewComponents mad.Status = 0x0600
	Denied           mad.Status = 0x0700
)

// MaxSize is the room for records in a single MAD.
const MaxSize = mad.Size - mad.SAHeaderSize

// A Mask says which components of a request's record count. Bit n stands for field n of its Layout.
type Mask uint64

// Has reports whether every one of the components is present.
func (m Mask) Has(components Mask) bool { return m&components == components }

// A Message is a MAD of the SA class that has passed mad.MAD.Check.
type Message struct{ mad.MAD }

// NewRequest builds an untrusted request, without a transaction ID.
func NewRequest(method mad.Method, attr mad.Attr, mask Mask, template []byte) Message {
	m := Message{make(mad.MAD, mad.Size)}
	m.Init(mad.ClassSA, method, attr, 0)
	m.SetStride(len(template))
	be.PutUint64(m.MAD[48:], uint64(mask))
	copy(m.Payload(), template)
	return m
}

func (m Message) Key() uint64        { return be.Uint64(m.MAD[36:]) }
func (m Message) SetKey(v uint64)    { be.PutUint64(m.MAD[36:], v) }
func (m Message) SetAttr(v mad.Attr) { be.PutUint16(m.MAD[16:], uint16(v)) }
func (m Message) Mask() Mask         { return Mask(be.Uint64(m.MAD[48:])) }
func (m Message) Payload() []byte    { return m.MAD[mad.SAHeaderSize:] }

// Stride is the distance in bytes from one record to the next.
func (m Message) Stride() int     { return 8 * int(be.Uint16(m.MAD[44:])) }
func (m Message) SetStride(v int) { be.PutUint16(m.MAD[44:], uint16(v/8)) }

// SetSegmented writes the RMPP header: either empty, or the one with which a whole message is
// handed to a transport that segments it.
func (m Message) SetSegmented(on bool) {
	clear(m.MAD[mad.HeaderSize:36])
	if on {
		const version, data, active = 1, 1, 1
		m.MAD[24], m.MAD[25], m.MAD[26] = version, data, active
	}
}

// LinkLocalPrefix names the local subnet, whatever its own prefix is.
const LinkLocalPrefix = 0xfe80 << 48

// A GID names a port or a multicast group.
type GID [16]byte

// NewGID joins the two halves of a GID.
func NewGID(prefix, guid uint64) (g GID) {
	be.PutUint64(g[:], prefix)
	be.PutUint64(g[8:], guid)
	return g
}

func (g *GID) Prefix() uint64  { return be.Uint64(g[:]) }
func (g *GID) GUID() uint64    { return be.Uint64(g[8:]) }
func (g *GID) Multicast() bool { return g[0] == 0xff }
func (g GID) String() string   { return netip.AddrFrom16(g).String() }

// The fields of a multicast GID.

func (g *GID) Scope() uint8      { return g[1] & 0x0f }
func (g *GID) Signature() uint16 { return be.Uint16(g[2:]) }

// IPoIBPKey returns the P_Key that the GID of an IP multicast group names.
func (g *GID) IPoIBPKey() (pkey uint16, isIP bool) {
	return be.Uint16(g[4:]), g.Multicast() && (g.Signature() == SignatureIPv4 || g.Signature() == SignatureIPv6)
}

// Signatures of multicast GIDs.
const (
	SignatureIPv4     = 0x401b
	SignatureIPv6     = 0x601b
	SignatureAssigned = 0xa01b // chosen by the SA
)

// LinkScope is the scope of a group that does not leave the subnet.
const LinkScope = 2

// IPoIBGroup builds the GID of an IP multicast group in a partition.
func IPoIBGroup(scope uint8, signature, pkey uint16, group uint64) GID {
	return NewGID(uint64(0xff10|uint16(scope))<<48|uint64(signature)<<32|uint64(pkey|FullMember)<<16, group)
}

// BroadcastGroup is the GID of a partition's IPoIB broadcast group.
func BroadcastGroup(scope uint8, pkey uint16) GID {
	return IPoIBGroup(scope, SignatureIPv4, pkey, 0xffffffff)
}
