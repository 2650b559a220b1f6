package actors

import (
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/weft-sm/weft/hw"
	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/subnet"
	"github.com/weft-sm/weft/messages"
)

const (
	// readBatch is the most packets taken from the transport at once.
	readBatch = 128
	// readBuffers is how many batches of responses may wait for the MAD I/O actor. When all do,
	// the reader waits, so no flood can grow a mailbox.
	readBuffers = 16
	// maxUnasked bounds the traps, and the SMInfo requests, that wait in a mailbox.
	maxUnasked = 4096
)

// A quota bounds the messages of one kind that devices can put in a mailbox.
type quota struct{ waiting atomic.Int32 }

func (q *quota) take() bool {
	if q.waiting.Load() >= maxUnasked {
		return false
	}
	q.waiting.Add(1)
	return true
}

// release is called by the receiver, before it does anything that could panic.
func (q *quota) release() { q.waiting.Add(-1) }

// read is the goroutine that blocks on the port. It sorts what arrives, so that neither SMInfo
// nor SA queries ever queue behind the responses of a sweep.
func (s *system) read() {
	for range readBuffers {
		s.buffers <- make([]hw.Packet, readBatch)
	}
	for {
		var packets []hw.Packet
		select {
		case packets = <-s.buffers:
		case <-s.port.Done():
			return
		}
		count, err := s.port.Receive(packets)
		if responses := s.sort(packets[:count]); len(responses) > 0 {
			s.root.Send(s.madio, messages.Received{Packets: responses})
		} else {
			s.buffers <- packets
		}
		if err != nil && !s.awaitPort(err) {
			return
		}
	}
}

// sort hands requests to whoever answers them, and returns the responses, at the front of packets.
func (s *system) sort(packets []hw.Packet) []hw.Packet {
	kept := 0
	for i := range packets {
		p := &packets[i]
		switch m := p.MAD; {
		case len(m) < mad.HeaderSize || !p.Lost && m.Check() != nil:
			s.Metrics.SMP.Discarded()
		case m.Class() == mad.ClassSA:
			s.sa.Offer(p)
		case p.Lost || m.Method() == mad.GetResp:
			packets[kept], packets[i] = packets[i], packets[kept]
			kept++
		case m.Class().IsSMP() && m.Method() == mad.Trap && m.Attr() == mad.AttrNotice:
			s.takeTrap(p)
		case m.Class().IsSMP() && (m.Method() == mad.Get || m.Method() == mad.Set) && m.Attr() == mad.AttrSMInfo:
			if s.smInfoQuota.take() {
				request := *p
				request.MAD = slices.Clone(m)
				s.root.Send(s.election, messages.Received{Packets: []hw.Packet{request}})
			}
		default:
			s.Metrics.SMP.Discarded()
		}
	}
	return packets[:kept]
}

// takeTrap represses a trap and tells the sweeper. One that finds no room is left to repeat.
func (s *system) takeTrap(p *hw.Packet) {
	trap := messages.Trap{Notice: *p.MAD.Data(), From: p.Peer.LID, At: time.Now()}
	s.Metrics.Trap(trap.Notice.Number())
	if !s.trapQuota.take() {
		return
	}
	s.root.Send(s.sweeper, trap)
	p.MAD.Respond(0)
	p.MAD.SetMKey(s.policy.Load().Config.MKey)
	if net := s.Status.Subnet(); net != nil {
		if p.Peer.LID == 0 {
			p.Peer.LID = net.Port(net.Local).LID
		}
		if e, known := net.ByLID(p.Peer.LID); known {
			p.MAD.SetMKey(net.Port(e).MKey)
		}
	}
	p.Timeout = 0
	select {
	case s.represses <- hw.Packet{MAD: slices.Clone(p.MAD), Peer: p.Peer}:
		s.root.Send(s.madio, repressWaiting{})
	default:
	}
}

// awaitPort waits for the local port's device to come back, and reports whether it has.
func (s *system) awaitPort(cause error) bool {
	if s.port.Closed() {
		return false
	}
	if s.policy.Load().Config.Once {
		s.end(cause)
		return false
	}
	report := func(err error) {
		s.Status.SetFaults("port", []subnet.Fault{{
			Kind: "local_port", GUID: s.port.LocalPort().GUID, Severity: subnet.Incomplete,
			Message: fmt.Sprintf("waiting for %s to come back: %v", s.port.LocalPort().Name, err),
		}})
	}
	report(cause)
	s.announcePort(false)
	if !s.port.Reopen(report) {
		return false
	}
	s.Status.SetFaults("port", nil)
	s.announcePort(true)
	return true
}

func (s *system) announcePort(present bool) {
	s.root.Send(s.election, messages.PortChanged{Present: present})
	s.root.Send(s.sweeper, messages.PortChanged{Present: present})
}
