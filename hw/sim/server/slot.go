package server

import (
	"cmp"
	"errors"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/weft-sm/weft/hw"
	"github.com/weft-sm/weft/hw/internal/simwire"
	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/hw/topology"
)

// maxPending is how many requests of one client are tracked. Later ones come back at once as lost.
const maxPending = 1 << 16

// A slot is a data socket, and the client that has it for now.
type slot struct {
	number uint32
	socket *net.UnixConn
	client atomic.Pointer[client]
}

// A client is an attached program.
type client struct {
	slot       *slot
	at         topology.End
	socketName string
	transport  hw.Transport
	options    *Options

	// busy is signalled when a request begins to wait.
	busy    chan struct{}
	stop    chan struct{}
	workers sync.WaitGroup

	mu sync.Mutex
	// pending is keyed by the transaction IDs used in the fabric, which keeps only 32 of a client's bits.
	pending map[uint32]*request
	lastTID uint32
}

type request struct {
	frame    simwire.Frame
	tries    int
	deadline time.Time
}

func (s *slot) connect(name string) error {
	raw, err := s.socket.SyscallConn()
	if err != nil {
		return err
	}
	var connecting error
	err = raw.Control(func(fd uintptr) { connecting = unix.Connect(int(fd), &unix.SockaddrUnix{Name: name}) })
	return errors.Join(err, connecting)
}

func (s *slot) occupy(c *client) {
	c.slot, c.pending, c.busy, c.stop = s, map[uint32]*request{}, make(chan struct{}, 1), make(chan struct{})
	_ = s.socket.SetWriteDeadline(time.Time{}) // fails only once closed
	c.workers.Go(c.relayToClient)
	c.workers.Go(c.retry)
	if c.options.Punctual {
		c.workers.Go(c.prod)
	}
	s.client.Store(c)
}

func (s *slot) release() {
	if c := s.client.Swap(nil); c != nil {
		c.transport.Close()
		close(c.stop)
		_ = s.socket.SetWriteDeadline(time.Now()) // ends a write to a client that does not read
		c.workers.Wait()
	}
}

func (s *slot) relayFromClient() {
	raw, err := s.socket.SyscallConn()
	for in := simwire.NewBatch(); err == nil; {
		var frames []simwire.Frame
		err = raw.Read(func(fd uintptr) bool {
			var failure error
			frames, failure = in.Receive(int(fd), simwire.BatchSize, unix.MSG_DONTWAIT)
			return !errors.Is(failure, unix.EAGAIN)
		})
		for i := range frames {
			if c := s.client.Load(); c != nil && len(frames[i].MAD()) >= mad.HeaderSize {
				c.accept(frames[i])
			}
		}
	}
}

// writeBatch drops the frames if the client has gone, which is then reaped.
func (c *client) writeBatch(out *simwire.Batch, count int) {
	raw, err := c.slot.socket.SyscallConn()
	for sent := 0; sent < count && err == nil; {
		var failure error
		err = raw.Write(func(fd uintptr) bool {
			var n int
			n, failure = out.Send(int(fd), sent, count)
			sent += n
			return !errors.Is(failure, unix.EAGAIN)
		})
		err = cmp.Or(err, failure)
	}
}

func (c *client) write(frame *simwire.Frame) {
	_, _ = c.slot.socket.Write(frame[:]) // a client that is gone is reaped
}

func (c *client) accept(frame simwire.Frame) {
	m := frame.MAD()
	if m.Method().IsResponse() {
		if m.Class() == mad.ClassDirected {
			m.SetHopPointer(m.HopCount() + 1) // ibsim does not ask for it
		}
		_ = c.send(frame, m.TID()) // the protocol cannot report a refused response
		return
	}
	m.SetTID(simwire.WithSlot(m.TID(), c.slot.number))
	c.mu.Lock()
	c.lastTID++
	tid, full := c.lastTID, len(c.pending) >= maxPending
	c.pending[tid] = &request{frame: frame, deadline: time.Now().Add(c.options.Timeout)}
	c.mu.Unlock()
	if full || c.send(frame, uint64(tid)) != nil {
		c.giveUp(tid)
	}
	select {
	case c.busy <- struct{}{}:
	default:
	}
}

func (c *client) send(frame simwire.Frame, tid uint64) error {
	m, route := frame.MAD(), frame.Route()
	m.SetTID(tid)
	if m.Class() != mad.ClassSA || len(m) < mad.SAHeaderSize {
		m = m[:mad.Size] // as the kernel pads it
	}
	to := hw.Address{LID: route.DestLID, QP: route.DestQP}
	return c.transport.Send([]hw.Packet{{MAD: m, Peer: to, Timeout: c.options.Timeout}})
}

// finish returns the request that waits under a transaction ID, or nil, and forgets it.
func (c *client) finish(tid uint32) *request {
	c.mu.Lock()
	defer c.mu.Unlock()
	r := c.pending[tid]
	delete(c.pending, tid)
	return r
}

func (c *client) giveUp(tid uint32) {
	if r := c.finish(tid); r != nil {
		r.frame.SetLost()
		c.write(&r.frame)
	}
}

func (c *client) relayToClient() {
	packets, out := make([]hw.Packet, simwire.BatchSize), simwire.NewBatch()
	for {
		n, err := c.transport.Receive(packets)
		if err != nil {
			return
		}
		count := 0
		for _, p := range packets[:n] {
			if p.MAD.Method().IsResponse() {
				r := c.finish(uint32(p.MAD.TID()))
				if r == nil {
					continue
				}
				p.MAD.SetTID(r.frame.MAD().TID())
			}
			out.Frames[count].Fill(simwire.Route{SourceLID: p.Peer.LID, SourceQP: p.Peer.QP, DestQP: p.Peer.QP}, p.MAD)
			count++
		}
		c.writeBatch(out, count)
	}
}

func (c *client) retry() {
	ticker := time.NewTicker(max(c.options.Timeout/8, time.Millisecond))
	defer ticker.Stop()
	for {
		select {
		case <-c.stop:
			return
		case now := <-ticker.C:
			for tid, r := range c.overdue(now) {
				if r.tries > c.options.Retries || c.send(r.frame, uint64(tid)) != nil {
					c.giveUp(tid)
				}
			}
		}
	}
}

// overdue copies the requests whose try has run out, and starts their next one.
func (c *client) overdue(now time.Time) map[uint32]request {
	c.mu.Lock()
	defer c.mu.Unlock()
	due := map[uint32]request{}
	for tid, r := range c.pending {
		if !now.Before(r.deadline) {
			r.tries, r.deadline = r.tries+1, now.Add(c.options.Timeout)
			due[tid] = *r
		}
	}
	return due
}

// prod has the fabric look at its clock often while requests wait. Any Send makes it do so.
func (c *client) prod() {
	pause := unix.NsecToTimespec((10 * time.Microsecond).Nanoseconds())
	for {
		select {
		case <-c.stop:
			return
		case <-c.busy:
		}
		for c.isWaiting() && c.transport.Send(nil) == nil {
			_ = unix.Nanosleep(&pause, nil) // a signal only cuts it short
		}
	}
}

func (c *client) isWaiting() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.pending) > 0
}
