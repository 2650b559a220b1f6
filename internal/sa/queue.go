package sa

import (
	"sync"
	"time"

	"github.com/weft-sm/weft/hw"
	"github.com/weft-sm/weft/hw/mad"
)

// Limits on waiting requests. Past maxWaiting, only a port with fewer than alwaysAdmitted gets in.
const (
	maxWaitingPerPort = 1024
	maxWaiting        = 32768
	alwaysAdmitted    = 4
	// maxRequestSize holds a MultiPathRecord with 59 GIDs.
	maxRequestSize = 1024
)

// A transaction is what a retransmission has in common with the original.
type transaction struct {
	tid uint64
	qp  uint32
	lid uint16
}

type request struct {
	id   transaction
	peer hw.Address
	// mad is padded with zeros to at least mad.Size, and length is what arrived.
	mad     mad.MAD
	length  int
	arrived time.Time
	next    *request
}

var requests = sync.Pool{New: func() any { return &request{mad: make(mad.MAD, mad.Size)} }}

func (r *request) fill(p *hw.Packet) {
	r.peer, r.length = p.Peer, min(len(p.MAD), maxRequestSize)
	if r.mad = append(r.mad[:0], p.MAD[:r.length]...); r.length < mad.Size {
		r.mad = r.mad[:mad.Size]
		clear(r.mad[r.length:])
	}
}

// A line is the requests of one port, the oldest first.
type line struct {
	port        uint16
	first, last *request
	length      int
	next        *line
}

// A queue serves ports in turn, each by one worker at a time. So a port's requests keep their
// order, and a port that floods occupies one worker at most.
type queue struct {
	// turn is the most requests of one port that a worker takes at once.
	turn  int
	start func(*queue)

	mu      sync.Mutex
	lines   map[uint16]*line
	waiting map[transaction]*request
	// first and last are the ends of the list of lines that wait for a worker.
	first, last         *line
	workers, maxWorkers int
}

// newQueue returns a queue that holds its requests until setWorkers. It starts workers on demand.
func newQueue(turn int, start func(*queue)) *queue {
	return &queue{turn: turn, start: start, lines: map[uint16]*line{}, waiting: map[transaction]*request{}}
}

// put copies a request, or returns why it does not.
func (q *queue) put(port uint16, p *hw.Packet, now time.Time) dropReason {
	id := transaction{p.MAD.TID(), p.Peer.QP, p.Peer.LID}
	q.mu.Lock()
	defer q.mu.Unlock()
	if original := q.waiting[id]; original != nil && original.mad.Attr() == p.MAD.Attr() && original.mad.Method() == p.MAD.Method() {
		original.arrived = now // its sender still waits
		return dropDuplicate
	}
	l := q.lines[port]
	switch {
	case l == nil:
		l = &line{port: port}
		q.lines[port] = l
		q.enlist(l)
		q.hire()
	case l.length >= maxWaitingPerPort, l.length >= alwaysAdmitted && len(q.waiting) >= maxWaiting:
		return dropFlood
	}
	r := requests.Get().(*request)
	r.fill(p)
	r.id, r.arrived, r.next = id, now, nil
	if l.first == nil {
		l.first = r
	} else {
		l.last.next = r
	}
	l.last, q.waiting[id] = r, r
	l.length++
	return ""
}

// take ends a worker's turn at a line, if it had one, and appends the next line's requests to batch.
// A worker that gets no line must return.
func (q *queue) take(served *line, batch []*request) (*line, []*request) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if served != nil && served.length > 0 {
		q.enlist(served)
	} else if served != nil {
		delete(q.lines, served.port)
	}
	l := q.first
	if l == nil || q.workers > q.maxWorkers {
		q.workers--
		return nil, batch
	}
	q.first, l.next = l.next, nil
	for ; l.first != nil && len(batch) < q.turn; l.first = l.first.next {
		batch = append(batch, l.first)
		delete(q.waiting, l.first.id)
		l.length--
	}
	q.hire()
	return l, batch
}

// setWorkers changes how many workers may run. With none, requests wait.
func (q *queue) setWorkers(count int) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.maxWorkers = count
	q.hire()
}

func (q *queue) enlist(l *line) {
	if q.first == nil {
		q.first = l
	} else {
		q.last.next = l
	}
	q.last = l
}

func (q *queue) hire() {
	if q.first != nil && q.workers < q.maxWorkers {
		q.workers++
		q.start(q)
	}
}
