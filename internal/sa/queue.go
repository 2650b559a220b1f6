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
	source
}

// A source is a sender's LID, and the GUID in its GRH if it has one.
type source struct {
	lid  uint16
	guid uint64
}

func sourceOf(a hw.Address) source {
	if a.GRH.Present {
		return source{a.LID, be.Uint64(a.GRH.GID[8:])}
	}
	return source{lid: a.LID}
}

type request struct {
	id   transaction
	peer hw.Address
	// mad is padded with zeros to at least mad.Size, and length is what arrived.
	mad     mad.MAD
	length  int
	arrived time.Time
	// read is nil unless the request has waited for tables to be read.
	read map[blockName][mad.DataSize]byte
}

var requests = sync.Pool{New: func() any { return &request{mad: make(mad.MAD, mad.Size)} }}

func (r *request) fill(p *hw.Packet) {
	r.peer, r.length = p.Peer, min(len(p.MAD), maxRequestSize)
	r.mad = append(r.mad[:0], p.MAD[:r.length]...)
	r.mad = append(r.mad, padding[min(r.length, mad.Size):]...)
}

// A portQueue is the requests of one port, or of all its virtual ports, the oldest first.
type portQueue struct {
	port     account
	requests []*request
}

// isFullFor gives a virtual port a share of its host's room, so that it cannot crowd the others out.
func (p *portQueue) isFullFor(from source, waiting int) bool {
	count, own := len(p.requests), 0
	for i := 0; p.port.guests && count >= maxWaitingPerVPort && i < count; i++ {
		if p.requests[i].id.source == from {
			own++
		}
	}
	return own >= maxWaitingPerVPort || count >= maxWaitingPerPort || count >= alwaysAdmitted && waiting >= maxWaiting
}

// A queue serves ports in turn, each by one worker at a time. So a port's requests keep their
// order, and a port that floods occupies one worker at most.
type queue struct {
	// turn is the most requests of one port that a worker takes at once.
	turn  int
	start func(*queue)

	mu      sync.Mutex
	ports   map[account]*portQueue
	waiting map[transaction]*request
	// ready lists the ports that wait for a worker.
	ready               []*portQueue
	workers, maxWorkers int
}

// newQueue returns a queue that holds its requests until setWorkers. It starts workers on demand.
func newQueue(turn int, start func(*queue)) *queue {
	return &queue{turn: turn, start: start, ports: map[account]*portQueue{}, waiting: map[transaction]*request{}}
}

// put copies a request, or returns why it does not.
func (q *queue) put(port account, p *hw.Packet, now time.Time) dropReason {
	id := transaction{p.MAD.TID(), p.Peer.QP, sourceOf(p.Peer)}
	q.mu.Lock()
	defer q.mu.Unlock()
	if original := q.waiting[id]; original != nil && original.mad.Attr() == p.MAD.Attr() && original.mad.Method() == p.MAD.Method() {
		original.arrived = now // its sender still waits
		return dropDuplicate
	}
	own := q.ports[port]
	switch {
	case own == nil:
		own = &portQueue{port: port}
		q.ports[port], q.ready = own, append(q.ready, own)
		q.startWorker()
	case own.isFullFor(id.source, len(q.waiting)):
		return dropFlood
	}
	r := requests.Get().(*request)
	r.fill(p)
	r.id, r.arrived = id, now
	own.requests, q.waiting[id] = append(own.requests, r), r
	return ""
}

// take ends a worker's turn at a port, if it had one, and returns the next port with some of its requests.
// A worker that gets no port must return.
func (q *queue) take(served *portQueue) (next *portQueue, batch []*request) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if served != nil && len(served.requests) > 0 {
		q.ready = append(q.ready, served)
	} else if served != nil {
		delete(q.ports, served.port)
	}
	if len(q.ready) == 0 || q.workers > q.maxWorkers {
		q.workers--
		return nil, nil
	}
	next, q.ready = q.ready[0], q.ready[1:]
	count := min(q.turn, len(next.requests))
	batch, next.requests = next.requests[:count], next.requests[count:]
	for _, r := range batch {
		delete(q.waiting, r.id)
	}
	q.startWorker()
	return next, batch
}

// setWorkers changes how many workers may run. With none, requests wait.
func (q *queue) setWorkers(count int) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.maxWorkers = count
	q.startWorker()
}

func (q *queue) startWorker() {
	if len(q.ready) > 0 && q.workers < q.maxWorkers {
		q.workers++
		q.start(q)
	}
}
