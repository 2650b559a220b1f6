// Package simwire is the socket protocol of the ibsim simulator, for its clients and servers.
//
// A client sends control messages to the server's control socket, and is given one of ten slots.
// MADs then travel in frames between the client's data socket and the slot's.
// All are Unix datagram sockets in the abstract namespace.
package simwire

import (
	"encoding/binary"

	"github.com/weft-sm/weft/hw/mad"
)

var be, native = binary.BigEndian, binary.NativeEndian

const (
	frameHeaderSize = 32
	// FrameSize is the size of every datagram on a data socket.
	FrameSize = frameHeaderSize + mad.Size

	statusTimedOut = 110
)

// A Frame carries one MAD.
type Frame [FrameSize]byte

// A Route is a frame's addressing. Directed routes use mad.PermissiveLID at both ends.
// Otherwise a client leaves SourceLID zero and the server fills it in.
type Route struct {
	DestLID, SourceLID uint16
	DestQP, SourceQP   uint32
}

// Fill overwrites the whole frame. There is no RMPP: a longer message is cut to one MAD.
func (f *Frame) Fill(r Route, m mad.MAD) {
	clear(f[:frameHeaderSize])
	be.PutUint16(f[0:], r.DestLID)
	be.PutUint16(f[4:], r.SourceLID)
	be.PutUint32(f[8:], r.DestQP)
	be.PutUint32(f[12:], r.SourceQP)
	n := copy(f[frameHeaderSize:], m)
	clear(f[frameHeaderSize+n:])
	be.PutUint64(f[24:], uint64(n))
}

// Route returns the frame's addressing.
func (f *Frame) Route() Route {
	return Route{
		DestLID: be.Uint16(f[0:]), SourceLID: be.Uint16(f[4:]),
		DestQP: be.Uint32(f[8:]), SourceQP: be.Uint32(f[12:]),
	}
}

// MAD is a view of the message, at the length that its sender gave. It may be too short to use.
func (f *Frame) MAD() mad.MAD {
	return f[frameHeaderSize : frameHeaderSize+min(be.Uint64(f[24:]), mad.Size)]
}

// Lost reports whether this is the client's own frame, returned because it could not be delivered.
func (f *Frame) Lost() bool { return be.Uint32(f[16:]) != 0 }

// SetLost marks the frame as undelivered, with the status that the kernel gives a timeout.
func (f *Frame) SetLost() { be.PutUint32(f[16:], statusTimedOut) }

// The server writes a client's slot into the top 16 bits of its requests' transaction IDs,
// and steers responses by them.
const slotShift = 48

// SlotOf returns the slot of the client that began a transaction.
func SlotOf(tid uint64) uint32 { return uint32(tid >> slotShift) }

// WithSlot returns tid as the server rewrites it for a client's request.
func WithSlot(tid uint64, slot uint32) uint64 {
	return tid&(1<<slotShift-1) | uint64(slot)<<slotShift
}
