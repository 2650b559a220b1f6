package simwire

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// BatchSize is the most frames that one system call moves.
const BatchSize = 128

// A Batch holds the frames of one sendmmsg or recvmmsg call.
type Batch struct {
	Frames  [BatchSize]Frame
	vectors [BatchSize]unix.Iovec
	headers [BatchSize]mmsghdr
}

type mmsghdr struct {
	unix.Msghdr
	length uint32
}

// NewBatch returns one that is for one goroutine at a time.
func NewBatch() *Batch {
	b := new(Batch)
	for i := range b.Frames {
		b.vectors[i].Base = &b.Frames[i][0]
		b.vectors[i].SetLen(FrameSize)
		b.headers[i].Iov = &b.vectors[i]
		b.headers[i].SetIovlen(1)
	}
	return b
}

// Send sends the frames from first to end, as far as it can without waiting, and returns how many went.
func (b *Batch) Send(fd, first, end int) (int, error) {
	return b.transfer(unix.SYS_SENDMMSG, fd, first, end, unix.MSG_DONTWAIT|unix.MSG_NOSIGNAL)
}

// transfer makes the system call on the frames from first to end, and returns how many moved.
func (b *Batch) transfer(call uintptr, fd, first, end, flags int) (int, error) {
	n, _, errno := unix.Syscall6(call, uintptr(fd), uintptr(unsafe.Pointer(&b.headers[first])),
		uintptr(end-first), uintptr(flags), 0, 0)
	if errno != 0 {
		return 0, errno
	}
	return int(n), nil
}

// Receive reads at most limit datagrams and returns those that are whole frames.
func (b *Batch) Receive(fd, limit, flags int) ([]Frame, error) {
	n, err := b.transfer(unix.SYS_RECVMMSG, fd, 0, min(limit, BatchSize), flags)
	whole := 0
	for i := range n {
		if b.headers[i].length != FrameSize {
			continue
		}
		if whole != i {
			b.Frames[whole] = b.Frames[i]
		}
		whole++
	}
	return b.Frames[:whole], err
}
