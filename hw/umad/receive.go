package umad

import (
	"cmp"
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"github.com/weft-sm/weft/hw"
	"github.com/weft-sm/weft/hw/mad"
)

// A reader holds the state of one Receive, so that the poller's callback is allocated only once.
type reader struct {
	buffer  []byte
	packets []hw.Packet
	count   int
	err     error
	fill    func(fd uintptr) (done bool)
}

func (r *reader) init(smi, gsi *device) {
	r.buffer, r.fill = make([]byte, headerSize+mad.Size), r.readQueued
	if smi == gsi {
		return
	}
	read := func(fd uintptr) { r.readQueued(fd) }
	r.fill = func(uintptr) bool {
		smi, gsi = gsi, smi // so that a flood at one does not starve the other
		err := cmp.Or(smi.raw.Control(read), gsi.raw.Control(read))
		r.err = cmp.Or(r.err, err)
		return r.count > 0 || r.err != nil || len(r.packets) == 0
	}
}

// watchBoth makes a file on which one goroutine can wait for two devices.
func (t *transport) watchBoth() error {
	poll, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return err
	}
	err = unix.SetNonblock(poll, true)
	watch := func(fd uintptr) {
		err = cmp.Or(err, unix.EpollCtl(poll, unix.EPOLL_CTL_ADD, int(fd), &unix.EpollEvent{Events: unix.EPOLLIN}))
	}
	closed := cmp.Or(t.smi.raw.Control(watch), t.gsi.raw.Control(watch))
	file := os.NewFile(uintptr(poll), "epoll")
	t.files = append(t.files, file)
	if err != nil || closed != nil {
		return fmt.Errorf("%v: watching its two devices: %w", t.port, cmp.Or(err, closed))
	}
	t.ready, err = file.SyscallConn()
	return err
}

func (t *transport) Receive(packets []hw.Packet) (int, error) {
	r := &t.in
	r.packets, r.count, r.err = packets, 0, nil
	// The poller fails for a closed file, and for the bare POLLERR of a removed device.
	if err := t.ready.Read(r.fill); err != nil {
		return 0, t.ended(err)
	}
	switch {
	case r.count > 0 || r.err == nil:
		return r.count, nil
	case isRemoval(r.err):
		return 0, t.ended(r.err)
	}
	return 0, fmt.Errorf("reading from %v: %w", t.port, r.err)
}

// readQueued takes the messages that are waiting, one to a read.
func (r *reader) readQueued(fd uintptr) (done bool) {
	for buffer := r.buffer; r.count < len(r.packets); {
		n, err := unix.Read(int(fd), buffer)
		switch h := headerOf(buffer); {
		case err == nil && n >= headerSize+mad.HeaderSize:
			if decode(&r.packets[r.count], h, buffer[headerSize:n]) {
				r.count++
			}
		case err == nil:
			r.err = fmt.Errorf("a message of %d bytes", n)
			return true
		case errors.Is(err, unix.EAGAIN):
			return r.count > 0
		case errors.Is(err, unix.ENOSPC) && int(h.length) > len(buffer):
			buffer = make([]byte, h.length) // the message stays queued
		case !errors.Is(err, unix.EINTR):
			r.err = err
			return true
		}
	}
	return true
}

// decode reports whether the message is for the caller. The kernel also returns a table of ours
// that its client never acknowledged, which must not pass for the loss of a request.
func decode(p *hw.Packet, h *header, m mad.MAD) bool {
	lost := h.status != 0
	if lost && m.Method().IsResponse() {
		return false
	}
	*p = hw.Packet{MAD: append(p.MAD[:0], m...), Peer: h.peer(), Lost: lost}
	if lost {
		// Only the common header comes back. At full size it passes MAD.Check, as on other transports.
		p.MAD = append(p.MAD[:mad.HeaderSize], make([]byte, mad.Size-mad.HeaderSize)...)
	}
	return true
}
