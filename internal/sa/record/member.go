package record

// A Member is an MCMemberRecord: a multicast group and, where it is given, one port's part in it.
type Member [56]byte

// The components of a Member. MTU, rate and lifetime include their selectors.
const (
	MemberMGID      Mask = 1 << 0
	MemberPortGID   Mask = 1 << 1
	MemberQKey      Mask = 1 << 2
	MemberMTU       Mask = 3 << 4
	MemberClass     Mask = 1 << 6
	MemberPKey      Mask = 1 << 7
	MemberRate      Mask = 3 << 8
	MemberLifetime  Mask = 3 << 10
	MemberSL        Mask = 1 << 12
	MemberFlowLabel Mask = 1 << 13
	MemberHopLimit  Mask = 1 << 14
	MemberScope     Mask = 1 << 15
	MemberState     Mask = 1 << 16
	MemberProxy     Mask = 1 << 17

	// ToJoin is what a join or a leave must give, and ToCreate what a new group needs.
	ToJoin   = MemberMGID | MemberPortGID | MemberState
	ToCreate = ToJoin | MemberQKey | MemberClass | MemberPKey | MemberSL | MemberFlowLabel
)

// A JoinState is the set of ways in which a port belongs to a group.
type JoinState uint8

// Join states.
const (
	JoinFull JoinState = 1 << iota
	JoinNonMember
	JoinSendOnly
	JoinSendOnlyFull
)

// Sustains reports whether such a member can create a group and keeps it in being.
func (s JoinState) Sustains() bool { return s&(JoinFull|JoinSendOnlyFull) != 0 }

// Receives reports whether the group's packets are delivered to such a member.
func (s JoinState) Receives() bool { return s&(JoinFull|JoinNonMember) != 0 }

func (m *Member) MGID() *GID           { return (*GID)(m[0:]) }
func (m *Member) PortGID() *GID        { return (*GID)(m[16:]) }
func (m *Member) SetQKey(v uint32)     { be.PutUint32(m[32:], v) }
func (m *Member) MLID() uint16         { return be.Uint16(m[36:]) }
func (m *Member) SetMLID(v uint16)     { be.PutUint16(m[36:], v) }
func (m *Member) MTU() Wish            { return Wish(m[38]) }
func (m *Member) SetMTU(v Wish)        { m[38] = byte(v) }
func (m *Member) Class() uint8         { return m[39] }
func (m *Member) PKey() uint16         { return be.Uint16(m[40:]) }
func (m *Member) SetPKey(v uint16)     { be.PutUint16(m[40:], v) }
func (m *Member) Rate() Wish           { return Wish(m[42]) }
func (m *Member) SetRate(v Wish)       { m[42] = byte(v) }
func (m *Member) Lifetime() Wish       { return Wish(m[43]) }
func (m *Member) SetLifetime(v Wish)   { m[43] = byte(v) }
func (m *Member) SL() uint8            { return m[44] >> 4 }
func (m *Member) SetSL(v uint8)        { m[44] = m[44]&0x0f | v<<4 }
func (m *Member) FlowLabel() uint32    { return be.Uint32(m[44:]) >> 8 & 0xfffff }
func (m *Member) HopLimit() uint8      { return m[47] }
func (m *Member) Scope() uint8         { return m[48] >> 4 }
func (m *Member) SetScope(v uint8)     { m[48] = m[48]&0x0f | v<<4 }
func (m *Member) State() JoinState     { return JoinState(m[48] & 0x0f) }
func (m *Member) SetState(v JoinState) { m[48] = m[48]&0xf0 | byte(v) }

// SetProxy records whether another port made the join.
func (m *Member) SetProxy(on bool) {
	m[49] = 0
	if on {
		m[49] = 0x80
	}
}

// SetGlobalRoute writes what a sender puts in a packet's GRH.
func (m *Member) SetGlobalRoute(flowLabel uint32, hopLimit, class uint8) {
	be.PutUint32(m[44:], uint32(m.SL())<<28|flowLabel&0xfffff<<8|uint32(hopLimit))
	m[39] = class
}

// Group returns the record without what belongs to one port.
func (m *Member) Group() Member {
	g := *m
	*g.PortGID() = GID{}
	g.SetState(0)
	clear(g[49:])
	return g
}
