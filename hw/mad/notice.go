package mad

// Numbers of generic traps.
const (
	TrapLinkState     = 128
	TrapLinkIntegrity = 129
	TrapBufferOverrun = 130
	TrapFlowControl   = 131
	TrapLocalChange   = 144
	TrapSystemGUID    = 145
	TrapBadMKey       = 256
	TrapBadPKey       = 257
	TrapBadQKey       = 258
	TrapSwitchBadPKey = 259
)

// A Notice is the attribute of a trap, as an SMP carries it.
type Notice [DataSize]byte

// NewNotice encodes a generic notice. Its kind is 0 fatal, 1 urgent, 2 security,
// 3 subnet management or 4 informational, and its producer is a NodeType or 4 for a class manager.
func NewNotice(kind, producer uint8, number, issuer uint16) Notice {
	n := Notice{0: 0x80 | kind, 3: producer}
	be.PutUint16(n[4:], number)
	be.PutUint16(n[6:], issuer)
	return n
}

func (n *Notice) Generic() bool     { return n[0]&0x80 != 0 }
func (n *Notice) Number() uint16    { return be.Uint16(n[4:]) }
func (n *Notice) IssuerLID() uint16 { return be.Uint16(n[6:]) }

// Details is the part whose layout depends on the trap number.
func (n *Notice) Details() []byte { return n[10:] }

// Port is the one that a trap from 129 to 131 is about.
func (n *Notice) Port() (lid uint16, number uint8) { return be.Uint16(n[12:]), n[14] }
