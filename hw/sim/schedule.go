package sim

import (
	"container/heap"
	"time"
)

// A step is what happens to a packet when it falls due.
type step func(*Fabric, *packet)

// A schedule holds every packet in flight, earliest first, and one timer for the first of them.
type schedule struct {
	now        func() time.Duration
	packets    packetHeap
	lastTicket uint64
	afterFunc  func(time.Duration, func()) func() bool
	// stopTimer is nil unless the timer is set, for wake.
	stopTimer   func() bool
	wake        time.Duration
	dispatching bool
}

func (s *schedule) stop() {
	s.packets = nil
	if s.stopTimer != nil {
		s.stopTimer()
	}
}

// then schedules a packet's next step for the packet's own time, which runs ahead of the clock
// by the delays that it has met. A late timer therefore does not lengthen the rest of a trip.
func (f *Fabric) then(p *packet, next step) {
	s := &f.schedule
	s.lastTicket++
	p.next, p.ticket = next, s.lastTicket
	heap.Push(&s.packets, p)
}

// dispatch runs the steps that are due, unless a caller that is now inside a hook is doing so.
func (f *Fabric) dispatch() {
	s := &f.schedule
	if s.dispatching {
		return
	}
	s.dispatching = true
	defer func() { s.dispatching = false }()
	var now time.Duration
	for len(s.packets) > 0 && !f.closed {
		if due := s.packets[0].time; due > now {
			if now = s.now(); due > now {
				f.wakeAt(due, now)
				return
			}
		}
		p := heap.Pop(&s.packets).(*packet)
		p.next(f, p)
	}
}

// wakeAt leaves a timer that is set for an earlier time alone.
func (f *Fabric) wakeAt(due, now time.Duration) {
	s := &f.schedule
	if s.stopTimer != nil && s.wake <= due {
		return
	}
	if s.stopTimer != nil {
		s.stopTimer()
	}
	s.wake, s.stopTimer = due, s.afterFunc(due-now, func() {
		f.change(func() {
			if s.wake == due {
				s.stopTimer = nil
			}
		})
	})
}

type packetHeap []*packet

func (h packetHeap) Len() int      { return len(h) }
func (h packetHeap) Swap(i, j int) { h[i], h[j] = h[j], h[i] }
func (h *packetHeap) Push(p any)   { *h = append(*h, p.(*packet)) }

func (h packetHeap) Less(i, j int) bool {
	return h[i].time < h[j].time || h[i].time == h[j].time && h[i].ticket < h[j].ticket
}

func (h *packetHeap) Pop() any {
	last := len(*h) - 1
	p := (*h)[last]
	(*h)[last], *h = nil, (*h)[:last]
	return p
}
