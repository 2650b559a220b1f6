package mad

// An SMState is a subnet manager's part in the election.
type SMState uint8

// Subnet manager states.
const (
	SMNotActive SMState = iota
	SMDiscovering
	SMStandby
	SMMaster
)

func (s SMState) String() string {
	if s > SMMaster {
		return "unknown"
	}
	return [...]string{"not_active", "discovering", "standby", "master"}[s]
}

// The modifiers of a Set of SMInfo.
const (
	SMHandover = iota + 1
	SMAcknowledge
	SMDisable
	SMGoStandby
	SMDiscover
)

// SMInfo is the attribute of that name.
type SMInfo [DataSize]byte

// NewSMInfo encodes a subnet manager's identity and state.
func NewSMInfo(guid, key uint64, activity uint32, priority uint8, state SMState) SMInfo {
	var s SMInfo
	be.PutUint64(s[0:], guid)
	be.PutUint64(s[8:], key)
	be.PutUint32(s[16:], activity)
	s[20] = priority<<4 | uint8(state)&0x0f
	return s
}

func (s *SMInfo) GUID() uint64     { return be.Uint64(s[0:]) }
func (s *SMInfo) Key() uint64      { return be.Uint64(s[8:]) }
func (s *SMInfo) Activity() uint32 { return be.Uint32(s[16:]) }
func (s *SMInfo) Priority() uint8  { return s[20] >> 4 }
func (s *SMInfo) State() SMState   { return SMState(s[20] & 0x0f) }
