package simwire

import (
	"bytes"
	"cmp"
	"fmt"
	"os"
)

const (
	// Slots is how many clients a server holds.
	Slots = 10
	// ControlSize is the size of a control message. A server ignores datagrams of any other size,
	// which lets a client send an empty one to learn whether it lives.
	ControlSize = 80
	// MaxHostName is the longest node name that a Hello carries.
	MaxHostName = 31

	magic             = 0xdeadbeef
	controlHeaderSize = 16
	helloSize         = 44
)

// A Command is the type of a control message. The reply repeats it, or is Refused.
type Command uint32

// Commands, with their data. Integers are in host order, attributes as on the wire.
const (
	Refused     Command = iota
	Connect             // a Hello, both ways
	Disconnect          // nothing; IsSM stays as it is
	GetPort             // reply: 16-bit LID, 8-bit port state
	GetVendor           // reply: 32-bit vendor, device and revision; 64-bit firmware version at 16
	GetGID              // reply: prefix and node GUID
	GetGUID             // reply: node GUID
	GetNodeInfo         // reply: NodeInfo
	GetPortInfo         // request: a port number, 0 for the client's own; reply: PortInfo
	SetIsSM             // request: a 32-bit flag
	GetPKeys            // reply: the first P_Key block
)

// A Control is a control message. A server edits the request and sends it back.
type Control [ControlSize]byte

// NewControl builds a request from the client in slot, which Connect ignores.
func NewControl(command Command, slot uint32, data []byte) *Control {
	c := new(Control)
	native.PutUint32(c[0:], magic)
	native.PutUint32(c[4:], slot)
	c.SetCommand(command)
	native.PutUint32(c[12:], uint32(copy(c.Data()[:], data)))
	return c
}

func (c *Control) Valid() bool          { return native.Uint32(c[0:]) == magic }
func (c *Control) Slot() uint32         { return native.Uint32(c[4:]) }
func (c *Control) Command() Command     { return Command(native.Uint32(c[8:])) }
func (c *Control) SetCommand(v Command) { native.PutUint32(c[8:], uint32(v)) }
func (c *Control) Data() *[64]byte      { return (*[64]byte)(c[controlHeaderSize:]) }

// Flag is the argument of SetIsSM.
func (c *Control) Flag() bool { return native.Uint32(c.Data()[:]) != 0 }

// EncodeFlag returns the data of SetIsSM.
func EncodeFlag(on bool) []byte {
	if on {
		return native.AppendUint32(nil, 1)
	}
	return native.AppendUint32(nil, 0)
}

// A Hello is the data of Connect.
type Hello struct {
	// ID names the client's sockets in a request, and is its slot in the reply.
	ID   uint32
	QP   uint32
	IsSM bool
	// Host is a node's name or description; empty asks for the first node.
	// The reply names the node.
	Host string
}

// Encode cuts Host to MaxHostName bytes.
func (h Hello) Encode() []byte {
	b := make([]byte, helloSize)
	native.PutUint32(b[0:], h.ID)
	native.PutUint32(b[4:], h.QP)
	copy(b[8:], EncodeFlag(h.IsSM))
	copy(b[12:12+MaxHostName], h.Host)
	return b
}

// Hello decodes the data of Connect.
func (c *Control) Hello() Hello {
	b := c.Data()
	host, _, _ := bytes.Cut(b[12:helloSize], []byte{0})
	return Hello{ID: native.Uint32(b[0:]), QP: native.Uint32(b[4:]), IsSM: native.Uint32(b[8:]) != 0, Host: string(host)}
}

// A Base is the prefix of one simulator's socket names. Its methods return addresses as the net
// and unix packages take them, with the closing NUL that ibsim counts as part of a name.
type Base string

// BaseOr returns name, or if that is empty $IBSIM_SOCKNAME, or else ibsim's default.
func BaseOr(name string) Base { return Base(cmp.Or(name, os.Getenv("IBSIM_SOCKNAME"), "sim")) }

func (b Base) ServerControl() string          { return fmt.Sprintf("@%s:ctl\x00", b) }
func (b Base) ServerData(slot uint32) string  { return fmt.Sprintf("@%s:out%d\x00", b, slot) }
func (b Base) ClientControl(id uint32) string { return fmt.Sprintf("@%s:ctl%d\x00", b, id) }
func (b Base) ClientData(id uint32) string    { return fmt.Sprintf("@%s:in%d\x00", b, id) }
