// Package hw defines how a subnet manager reaches an InfiniBand fabric.
// The packages below it hold the wire formats, the cable graph and three transports.
package hw

import (
	"errors"
	"time"

	"github.com/weft-sm/weft/hw/mad"
)

var (
	// ErrClosed is returned by every call on a transport after Close.
	ErrClosed = errors.New("the transport is closed")
	// ErrGone is wrapped by errors that mean the device or simulator has disappeared.
	// Opening it again may succeed.
	ErrGone = errors.New("the local port is gone")
)

// A Transport carries management datagrams through one local port.
// One goroutine may call Receive; any number may call the other methods.
type Transport interface {
	// Send transmits the packets in order and does not keep their buffers. A packet that the
	// device refuses does not hold back those after it; the first such error is returned.
	// An SA message with the RMPP Active flag may have any length.
	Send(packets []Packet) error

	// Receive waits for at least one packet, fills the front of packets and returns the count.
	// It reuses the capacity of each MAD and allocates only where that is too small.
	Receive(packets []Packet) (int, error)

	// LocalPort describes the port that was opened.
	LocalPort() LocalPort

	// SetIsSM sets or clears the port's IsSM capability. Close clears it too.
	SetIsSM(on bool) error

	// Close releases the port and makes a waiting Receive return ErrClosed.
	Close() error
}

// A Packet is one MAD with its addressing.
//
// A transport may overwrite the upper 32 bits of a request's transaction ID,
// so responses are matched on the lower 32.
type Packet struct {
	MAD mad.MAD
	// Peer is the destination when sending and the source when receiving,
	// so a reply echoes it unchanged.
	Peer Address
	// Timeout is how long a response to this request is accepted. It is zero for packets that
	// expect none. Transports never retry.
	Timeout time.Duration
	// Lost marks a received packet as the transport's notice that a request got no response.
	// Only its common header is valid. Not every loss is reported, so callers keep deadlines too.
	Lost bool
}

// An Address is the remote end of a packet. Directed-route SMPs use mad.PermissiveLID and QP 0.
type Address struct {
	LID       uint16
	QP        uint32
	SL        uint8
	PathBits  uint8
	PKeyIndex uint16
	GRH       GRH
}

// A GRH holds the fields of a global route header.
type GRH struct {
	Present      bool
	GID          [16]byte
	GIDIndex     uint8
	HopLimit     uint8
	TrafficClass uint8
	FlowLabel    uint32
}

// A LocalPort identifies the port behind a transport.
type LocalPort struct {
	// Name is for messages, such as "mlx5_0 port 1".
	Name   string
	GUID   uint64
	Number uint8
	// MaxMessage is the longest MAD that Send carries, or 0 where RMPP lifts the limit.
	MaxMessage int
	// Planes is how many links an adapter that splits its SMI from its GSI joins into this port. It is 0 for others.
	Planes int
}
