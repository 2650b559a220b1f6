package ibsim

import (
	"time"

	"golang.org/x/sys/unix"

	"github.com/weft-sm/weft/hw"
	"github.com/weft-sm/weft/hw/internal/simwire"
	"github.com/weft-sm/weft/hw/mad"
)

// maxBacklog bounds the frames kept for a caller that sends without receiving. Later ones are lost.
const maxBacklog = 1 << 16

func (t *transport) Send(packets []hw.Packet) error {
	t.inUse.RLock()
	defer t.inUse.RUnlock()
	t.sending.Lock()
	defer t.sending.Unlock()
	if t.closed.Load() {
		return hw.ErrClosed
	}
	for len(packets) > 0 {
		n := min(len(packets), simwire.BatchSize)
		for i := range n {
			encode(&t.out.Frames[i], &packets[i])
		}
		if err := t.flush(n); err != nil {
			return err
		}
		packets = packets[n:]
	}
	return nil
}

func (t *transport) flush(frames int) error {
	for sent := 0; sent < frames; {
		n, err := t.out.Send(t.data, sent, frames)
		sent += n
		if err == nil {
			continue
		}
		if t.closed.Load() || !isTransient(err) {
			return t.failure(err)
		}
		t.await(t.data, unix.POLLOUT)
	}
	return nil
}

// await waits briefly for a socket. It first empties the data socket, unless Receive is doing so:
// while that is full, ibsim spins and serves nobody.
func (t *transport) await(fd int, event int16) {
	if t.receiving.TryLock() {
		for {
			frames, _ := t.in.Receive(t.data, simwire.BatchSize, unix.MSG_DONTWAIT)
			t.backlog = append(t.backlog, frames[:min(len(frames), maxBacklog-len(t.backlog))]...)
			if len(frames) < simwire.BatchSize {
				break
			}
		}
		t.receiving.Unlock()
	}
	const milliseconds = 1
	_, _ = unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: event}}, milliseconds) // the caller's next try meets any error
}

func (t *transport) Receive(packets []hw.Packet) (int, error) {
	t.inUse.RLock()
	defer t.inUse.RUnlock()
	t.receiving.Lock()
	defer t.receiving.Unlock()
	for !t.closed.Load() {
		frames, err := t.nextFrames(len(packets))
		n := 0
		for i := range frames {
			if !t.isUndeliveredReply(&frames[i]) {
				decode(&packets[n], &frames[i])
				n++
			}
		}
		switch {
		case n > 0 || len(packets) == 0:
			return n, nil
		case err != nil && !isTransient(err):
			return 0, t.failure(err)
		case err != nil && t.isGone():
			return 0, t.gone()
		}
	}
	return 0, hw.ErrClosed
}

func (t *transport) nextFrames(limit int) ([]simwire.Frame, error) {
	if len(t.backlog) > 0 {
		frames := t.backlog[:min(limit, len(t.backlog))]
		t.backlog = t.backlog[len(frames):]
		return frames, nil
	}
	t.letRepliesGather()
	return t.in.Receive(t.data, limit, unix.MSG_WAITFORONE)
}

// letRepliesGather sleeps through part of the work that ibsim has queued, like a network card that
// moderates its interrupts. Waking a reader for every reply costs ibsim much of its time.
func (t *transport) letRepliesGather() {
	const (
		bytesPerFrame = 1280 // what Linux charges a socket for one
		minQueued     = 24
		pausePerFrame = time.Microsecond
	)
	bytes, err := unix.IoctlGetUint32(t.data, unix.SIOCOUTQ)
	if queued := bytes / bytesPerFrame; err == nil && queued >= minQueued {
		pause := unix.NsecToTimespec(int64(queued) * pausePerFrame.Nanoseconds())
		_ = unix.Nanosleep(&pause, nil) // a signal only cuts it short
	}
}

// isUndeliveredReply recognises our answer to another client, which ibsim returns if it has no
// route. Its transaction ID is not ours, so it must not pass for the loss of a request.
func (t *transport) isUndeliveredReply(f *simwire.Frame) bool {
	m := f.MAD()
	return f.Lost() && len(m) >= mad.HeaderSize && simwire.SlotOf(m.TID()) != t.slot
}

func encode(f *simwire.Frame, p *hw.Packet) {
	route := simwire.Route{DestLID: p.Peer.LID, DestQP: p.Peer.QP, SourceQP: min(p.Peer.QP, 1)}
	if p.Peer.LID == mad.PermissiveLID {
		route.SourceLID = mad.PermissiveLID
	}
	f.Fill(route, p.MAD)
}

func decode(p *hw.Packet, f *simwire.Frame) {
	route := f.Route()
	*p = hw.Packet{
		MAD:  append(p.MAD[:0], f.MAD()...),
		Peer: hw.Address{LID: route.SourceLID, QP: route.SourceQP},
		Lost: f.Lost(),
	}
}
