package sa

import (
	"slices"
	"sync"
	"time"

	"github.com/weft-sm/weft/hw"
	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/sa/record"
)

// maxEvents bounds the events that wait to be logged, and the log.
const maxEvents = 1 << 16

// reportTimeouts has one entry for each try. A subscriber that answers none loses the Reports behind it too.
var reportTimeouts = [...]time.Duration{50 * time.Millisecond, 200 * time.Millisecond, 800 * time.Millisecond, 3200 * time.Millisecond}

// reportWindows limits the unanswered Reports of each class together with the classes after it.
// Since 6.17, Linux holds back an SA agent's sends while 16 are unanswered.
var reportWindows = [...]int{12, 8, 4}

// A subscriberID names one program on a host.
type subscriberID struct {
	port uint64
	qp   uint32
}

// A subscriber is a program that has not yet come to the end of the log. It has one Report out at a time.
type subscriber struct {
	subscriberID
	// next is the number of the first event that it may still be owed.
	next uint64
	// tid and misses belong to the Report of that event, and are 0 before its first try.
	tid    uint32
	misses int
	// unresponsive means that it has answered nothing since a Report to it was given up.
	unresponsive bool
}

// class rises with the signs that a subscriber is dead. A lower class goes first, and has room of its own.
func (s *subscriber) class() int {
	if s.unresponsive {
		return min(s.misses+1, len(reportWindows)-1)
	}
	return min(s.misses, len(reportWindows)-1)
}

// A try is a Report on the wire.
type try struct {
	to       *subscriber
	lid      uint16
	tid      uint32
	deadline time.Time
	answered bool
}

// reports keeps one log of events, through which each subscriber moves at its own pace.
type reports struct {
	// inbox guards what any goroutine brings. No other lock is taken under it.
	inbox  sync.Mutex
	raised []*event
	tries  []*try

	mu sync.Mutex
	// log begins with event number first.
	log     []*event
	first   uint64
	behind  map[subscriberID]bool
	ready   [len(reportWindows)][]*subscriber
	lastTID uint32
}

func (r *reports) raise(e *event) bool {
	r.inbox.Lock()
	defer r.inbox.Unlock()
	if len(r.raised) >= maxEvents {
		return false
	}
	r.raised = append(r.raised, e)
	return true
}

// acknowledge reports whether a ReportResp was awaited. Of the guests that share a LID, only the subscriber may send it.
func (s *Server) acknowledge(p *hw.Packet) bool {
	r, v := &s.reports, s.view.Load()
	if v == nil {
		return false
	}
	from := s.sender(v, p.Peer)
	r.inbox.Lock()
	defer r.inbox.Unlock()
	i := slices.IndexFunc(r.tries, func(t *try) bool { return t.tid == uint32(p.MAD.TID()) && t.lid == p.Peer.LID })
	if i < 0 || from == nil || from.isGuest() && from.guid != r.tries[i].to.port {
		return false
	}
	r.tries[i].answered = true
	return true
}

// collect takes the new events and the tries that have ended, and lists those that go on.
func (r *reports) collect(now time.Time) (raised []*event, ended, open []*try) {
	r.inbox.Lock()
	defer r.inbox.Unlock()
	for _, t := range r.tries {
		if t.answered || !now.Before(t.deadline) {
			ended = append(ended, t)
		} else {
			open = append(open, t)
		}
	}
	raised, r.raised, r.tries = r.raised, nil, open
	return raised, ended, open
}

func (r *reports) await(open []*try) {
	r.inbox.Lock()
	defer r.inbox.Unlock()
	r.tries = open
}

func (r *reports) enqueue(to *subscriber) { r.ready[to.class()] = append(r.ready[to.class()], to) }

// dequeue returns the next subscriber for whose class the windows have room, or nil.
func (r *reports) dequeue(open []*try) (to *subscriber) {
	for class, window := range reportWindows {
		used := 0
		for _, t := range open {
			if t.to.class() >= class {
				used++
			}
		}
		if used >= window {
			return nil
		}
		if len(r.ready[class]) > 0 {
			to, r.ready[class] = r.ready[class][0], r.ready[class][1:]
			return to
		}
	}
	return nil
}

func (r *reports) clear() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.log, r.behind, r.ready = nil, map[subscriberID]bool{}, [len(reportWindows)][]*subscriber{}
	r.inbox.Lock()
	defer r.inbox.Unlock()
	r.raised, r.tries = nil, nil
}

// SendReports sends the Reports that are due. Unless it returns 0, it is to be called again after that time.
func (s *Server) SendReports() (again time.Duration) {
	r := &s.reports
	r.mu.Lock()
	defer r.mu.Unlock()
	v := s.view.Load()
	if v == nil {
		return 0
	}
	raised, ended, open := r.collect(time.Now())
	for _, t := range ended {
		s.endTry(v, t)
	}
	s.logEvents(raised)
	var packets []hw.Packet
	for to := r.dequeue(open); to != nil; to = r.dequeue(open) {
		e, address := s.seek(v, to)
		if e == nil {
			delete(r.behind, to.subscriberID)
			continue
		}
		if to.tid == 0 {
			r.lastTID = max(r.lastTID+1, 1)
			to.tid = r.lastTID
		}
		m := record.NewRequest(mad.Report, record.AttrNotice, 0, e.notice[:])
		m.SetTID(uint64(to.tid))
		packets = append(packets, hw.Packet{MAD: m.MAD, Peer: address, Timeout: reportTimeouts[to.misses]})
		open = append(open, &try{to: to, lid: address.LID, tid: to.tid})
	}
	r.await(open)
	s.send(packets)
	now := time.Now()
	for i, t := range open[len(open)-len(packets):] {
		// The kernel's timers are coarse, and it refuses the next try until it has given up this one.
		t.deadline = now.Add(packets[i].Timeout*9/8 + 10*time.Millisecond)
	}
	if len(open) == 0 {
		r.log = nil
		return 0
	}
	soonest := slices.MinFunc(open, func(a, b *try) int { return a.deadline.Compare(b.deadline) })
	return max(soonest.deadline.Sub(now), time.Millisecond)
}

// logEvents appends to the log, and enqueues the subscribers that were at its end.
func (s *Server) logEvents(raised []*event) {
	if len(raised) == 0 {
		return
	}
	r, traps := &s.reports, map[uint16]bool{record.Any: true}
	for _, e := range raised {
		traps[e.notice.Trap().Number()] = true
	}
	for _, sub := range s.subscriptions.list(func(sub *subscription) bool { return traps[sub.inform.Trap()] }) {
		if id := sub.subscriber(); !r.behind[id] {
			r.behind[id] = true
			r.enqueue(&subscriber{subscriberID: id, next: r.first + uint64(len(r.log)), unresponsive: sub.unresponsive})
		}
	}
	r.log = append(r.log, raised...)
	excess := max(len(r.log)-maxEvents, 0)
	r.log, r.first = r.log[excess:], r.first+uint64(excess)
}

// seek moves a subscriber to the next event that concerns it, and returns that with its address, or nil.
func (s *Server) seek(v *view, to *subscriber) (*event, hw.Address) {
	r, own := &s.reports, s.subscriptions.of(to.subscriberID)
	if to.next < r.first {
		s.Metrics.Dropped(string(dropReport))
		to.advance(r.first)
	}
	for ; to.next-r.first < uint64(len(r.log)); to.advance(to.next + 1) {
		e := r.log[to.next-r.first]
		for i := range own {
			if s.concerns(v, e, &own[i]) {
				return e, v.addressOf(v.byGUID(to.port), own[i].address)
			}
		}
	}
	return nil, hw.Address{}
}

func (s *subscriber) advance(next uint64) { s.next, s.tid, s.misses = next, 0, 0 }

func (s *Server) endTry(v *view, t *try) {
	to := t.to
	switch {
	case t.answered:
		to.advance(to.next + 1)
		to.unresponsive = false
	case to.misses+1 < len(reportTimeouts):
		to.misses++
	default:
		for e, _ := s.seek(v, to); e != nil; e, _ = s.seek(v, to) {
			s.Metrics.Dropped(string(dropReport))
			to.advance(to.next + 1)
		}
		to.unresponsive = true
	}
	s.subscriptions.setUnresponsive(to.subscriberID, to.unresponsive)
	s.reports.enqueue(to)
}
