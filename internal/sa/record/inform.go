package record

import "github.com/weft-sm/weft/hw/mad"

// The traps that the SA raises itself.
const (
	TrapPortUp       = 64
	TrapPortDown     = 65
	TrapGroupCreated = 66
	TrapGroupDeleted = 67
	TrapRepath       = 69
)

// A Notice is a trap as a Report carries it: the SMP's attribute, then its issuer's GID.
type Notice [80]byte

// NewNotice adds the issuer to a trap.
func NewNotice(trap *mad.Notice, issuer GID) (n Notice) {
	*n.Trap(), *n.Issuer() = *trap, issuer
	return n
}

func (n *Notice) Trap() *mad.Notice { return (*mad.Notice)(n[:]) }
func (n *Notice) Issuer() *GID      { return (*GID)(n[64:]) }

// Subject is the port or group that traps 64 to 67 are about.
func (n *Notice) Subject() *GID { return (*GID)(n[16:]) }

// Confidential reports whether a generic trap is one of the key violations, which may quote a key.
func Confidential(trap uint16) bool { return trap >= mad.TrapBadMKey && trap <= mad.TrapSwitchBadPKey }

// An Inform is an InformInfo, which asks for Reports or ends them.
type Inform [40]byte

// Any is the wildcard for an Inform's first LID, type and trap.
const Any = 0xffff

// NewInform asks for a generic trap from any issuer, or asks for it no longer.
func NewInform(trap uint16, subscribe bool) Inform {
	i := Inform{16: 0xff, 0xff, 22: 1, 24: 0xff, 0xff, 33: 0xff, 0xff, 0xff}
	be.PutUint16(i[26:], trap)
	if subscribe {
		i.SetSubscribe(1)
	}
	return i
}

func (i *Inform) GID() *GID            { return (*GID)(i[0:]) }
func (i *Inform) Generic() bool        { return i[22] != 0 }
func (i *Inform) Subscribe() uint8     { return i[23] }
func (i *Inform) SetSubscribe(v uint8) { i[23] = v }
func (i *Inform) Trap() uint16         { return be.Uint16(i[26:]) }
func (i *Inform) SetQP(v uint32)       { be.PutUint32(i[28:], v<<8|uint32(i[31]&0x1f)) }

// LIDs is the range of issuers, unless first is Any.
func (i *Inform) LIDs() (first, last uint16) {
	return be.Uint16(i[16:]), max(be.Uint16(i[16:]), be.Uint16(i[18:]))
}

// Covers reports whether the subscriber asked for a notice. A vendor's notice has a device ID
// and a vendor ID where a generic one has its number and producer.
func (i *Inform) Covers(n *Notice) bool {
	trap := n.Trap()
	first, last := i.LIDs()
	kind := be.Uint16(i[24:])
	fromIssuer := first == Any || trap.IssuerLID() >= first && trap.IssuerLID() <= last
	if *i.GID() != (GID{}) {
		fromIssuer = i.GID().GUID() == n.Issuer().GUID()
	}
	const anyProducer = 0xffffff
	producer := be.Uint32(i[32:]) & anyProducer
	return fromIssuer && i.Generic() == trap.Generic() &&
		(kind == Any || kind == uint16(trap[0]&0x7f)) &&
		(i.Trap() == Any || i.Trap() == trap.Number()) &&
		(producer == anyProducer || producer == be.Uint32(trap[:])&anyProducer)
}

// A Subscription is an InformInfoRecord.
type Subscription [64]byte

func (s *Subscription) Subscriber() *GID { return (*GID)(s[0:]) }
func (s *Subscription) Inform() *Inform  { return (*Inform)(s[24:]) }
