package ibsim

import (
	"errors"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/weft-sm/weft/hw/internal/simwire"
)

const (
	batchSize = 128
	// probeInterval is how long a blocking read waits before the simulator is checked for life.
	probeInterval = 250 * time.Millisecond
)

func bind(name string) (int, error) {
	fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return -1, err
	}
	timeout := unix.NsecToTimeval(probeInterval.Nanoseconds())
	return fd, errors.Join(unix.Bind(fd, &unix.SockaddrUnix{Name: name}),
		unix.SetsockoptTimeval(fd, unix.SOL_SOCKET, unix.SO_RCVTIMEO, &timeout))
}

func connect(fd int, name string) error { return unix.Connect(fd, &unix.SockaddrUnix{Name: name}) }

func isTransient(err error) bool { return errors.Is(err, unix.EAGAIN) || errors.Is(err, unix.EINTR) }

// isPeerGone also covers a slot that the simulator has given to another client.
func isPeerGone(err error) bool {
	return errors.Is(err, unix.ECONNREFUSED) || errors.Is(err, unix.ENOTCONN) ||
		errors.Is(err, unix.ECONNRESET) || errors.Is(err, unix.EPERM)
}

// A batch holds the frames of one sendmmsg or recvmmsg call.
type batch struct {
	frames  [batchSize]simwire.Frame
	vectors [batchSize]unix.Iovec
	headers [batchSize]mmsghdr
}

type mmsghdr struct {
	unix.Msghdr
	length uint32
}

func newBatch() *batch {
	b := new(batch)
	for i := range b.frames {
		b.vectors[i].Base = &b.frames[i][0]
		b.vectors[i].SetLen(simwire.FrameSize)
		b.headers[i].Iov = &b.vectors[i]
		b.headers[i].SetIovlen(1)
	}
	return b
}

// transfer makes the system call on the frames from first to end, and returns how many moved.
func (b *batch) transfer(call uintptr, fd, first, end, flags int) (int, error) {
	n, _, errno := unix.Syscall6(call, uintptr(fd), uintptr(unsafe.Pointer(&b.headers[first])),
		uintptr(end-first), uintptr(flags), 0, 0)
	if errno != 0 {
		return 0, errno
	}
	return int(n), nil
}

// receive reads at most limit datagrams and returns those that are whole frames.
func (b *batch) receive(fd, limit, flags int) ([]simwire.Frame, error) {
	n, err := b.transfer(unix.SYS_RECVMMSG, fd, 0, min(limit, batchSize), flags)
	whole := 0
	for i := range n {
		if b.headers[i].length != simwire.FrameSize {
			continue
		}
		if whole != i {
			b.frames[whole] = b.frames[i]
		}
		whole++
	}
	return b.frames[:whole], err
}
