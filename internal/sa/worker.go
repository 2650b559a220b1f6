package sa

import (
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/weft-sm/weft/hw"
	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/sa/record"
)

// A dropReason labels the count of requests that got no answer.
type dropReason string

const (
	dropMalformed dropReason = "malformed"
	dropNotMaster dropReason = "not_master"
	dropNotReady  dropReason = "not_ready"
	dropStranger  dropReason = "unknown_port"
	dropWrongKey  dropReason = "wrong_key"
	dropUntrusted dropReason = "untrusted"
	dropFlood     dropReason = "flood"
	dropDuplicate dropReason = "duplicate"
	dropStale     dropReason = "stale"
	dropFailed    dropReason = "failed"
	dropReport    dropReason = "report"
)

// quickTurn is how many of one port's quick requests are answered and sent together.
const quickTurn = 16

// Offer takes a received SA packet and never waits. It does not keep the packet's buffer.
func (s *Server) Offer(p *hw.Packet) {
	var reason dropReason
	switch {
	case p.Lost: // Reports have deadlines of their own
	case p.MAD.Check() != nil || p.MAD.Class() != mad.ClassSA:
		reason = dropMalformed
	case !s.master.Load():
		reason = dropNotMaster
	case p.MAD.Method() == mad.ReportResp:
		if s.acknowledge(p) {
			s.Wake()
		}
	case p.MAD.Method().IsResponse():
		reason = dropMalformed
	default:
		port, q := account{lid: p.Peer.LID}, s.slow
		if v := s.view.Load(); v != nil {
			if from := s.sender(v, p.Peer); from != nil {
				port = from.account()
			} else if owner := v.byLID(p.Peer.LID); owner != nil { // it may be a guest that the next view has
				port = account{owner.routed(owner.lid), true}
			}
		}
		if isQuick(record.Message{MAD: p.MAD}) {
			q = s.quick
		}
		reason = q.put(port, p, time.Now())
	}
	if reason != "" {
		s.Metrics.Dropped(string(reason))
	}
}

// isQuick tells the requests that hosts need in order to work from those that may scan the fabric.
// Each kind has its own workers, so that no table holds up a path or a join.
func isQuick(m record.Message) bool {
	switch mask := m.Mask(); {
	case m.Attr() == record.AttrPath:
		return namesBothEnds(mask)
	case (m.Attr() == record.AttrNode || m.Attr() == record.AttrPortInfo) && m.Method() == mad.Get:
		return mask.Has(byOwnLID)
	case m.Attr() == record.AttrMember && m.Method() == mad.Get:
		return mask.Has(record.MemberMGID) && m.Key() == 0
	}
	return m.Attr() == record.AttrClassPortInfo || changesState(m.Method())
}

func changesState(m mad.Method) bool { return m == mad.Set || m == mad.Delete }

// A worker is the memory with which one goroutine answers.
type worker struct {
	query   query
	replies [quickTurn]hw.Packet
	buffers [quickTurn][mad.Size]byte
}

var workers = sync.Pool{New: func() any { return new(worker) }}

func (s *Server) work(q *queue) {
	w := workers.Get().(*worker)
	for port, batch := q.take(nil); port != nil; port, batch = q.take(port) {
		replies := w.replies[:0]
		for i, r := range batch {
			if reply := s.serve(&w.query, r, w.buffers[i][:0]); reply != nil {
				replies = append(replies, hw.Packet{MAD: reply, Peer: r.peer})
			}
			requests.Put(r)
		}
		s.send(replies)
		clear(replies)
	}
	w.query = query{}
	workers.Put(w)
}

func (s *Server) serve(q *query, r *request, buffer []byte) (reply mad.MAD) {
	defer func() {
		if cause := recover(); cause != nil {
			s.Log.Error("an SA request could not be answered", zap.Any("panic", cause), zap.Stack("stack"))
			s.Metrics.Dropped(string(dropFailed))
		}
	}()
	reason := dropStale
	if !s.isStale(r) {
		reply, reason = s.answer(q, r, buffer)
	}
	if reply != nil && !s.allowances.spend(q.from.account(), len(reply), time.Now()) {
		reply, reason = nil, dropFlood
	}
	if reply != nil {
		s.Metrics.Answered(q.attribute.name, time.Since(r.arrived))
	} else if reason != "" {
		s.Metrics.Dropped(string(reason))
	}
	return reply
}

func (s *Server) isStale(r *request) bool {
	maxWait := time.Duration(s.maxWait.Load())
	return maxWait != 0 && time.Since(r.arrived) > maxWait
}

func (s *Server) send(packets []hw.Packet) {
	if len(packets) == 0 {
		return
	}
	// Linux refuses a reply while an equal one is on its way, and clients ask again, so this is no fault.
	if err := s.Port.Send(packets); err != nil {
		s.Log.Debug("an SA message was not sent", zap.Error(err))
	}
}
