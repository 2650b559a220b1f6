package sa

import (
	"cmp"
	"slices"
	"sync"

	"github.com/weft-sm/weft/hw"
	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/sa/record"
)

// Limits on the subscriptions of one port, and of all ports together.
const (
	MaxSubscriptionsPerPort = 64
	MaxSubscriptions        = 1 << 18
)

type subscription struct {
	port uint64
	// inform holds the QP of address, whose LID is looked up afresh for each Report.
	inform  record.Inform
	address hw.Address
	// key is the SM_Key that the request had.
	key uint64
	// unresponsive marks one whose Report went unanswered. It gives way to a new one if its port has no room.
	unresponsive bool
}

type subscriptions struct {
	mu     sync.RWMutex
	byPort map[uint64][]subscription
	count  int
}

func (t *subscriptions) add(s subscription, most int) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	own := t.byPort[s.port]
	full := len(own) >= most || t.count >= MaxSubscriptions
	i := slices.IndexFunc(own, s.same)
	if i < 0 && full {
		i = slices.IndexFunc(own, func(old subscription) bool { return old.unresponsive })
	}
	if i >= 0 {
		t.byPort[s.port] = append(slices.Delete(own, i, i+1), s)
		return true
	}
	if full {
		return false
	}
	t.byPort[s.port] = append(own, s)
	t.count++
	return true
}

func (s subscription) same(other subscription) bool { return s.inform == other.inform }

func (s subscription) subscriber() subscriberID { return subscriberID{s.port, s.address.QP} }

// of returns copies of a program's subscriptions.
func (t *subscriptions) of(id subscriberID) []subscription {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return slices.DeleteFunc(slices.Clone(t.byPort[id.port]), func(s subscription) bool { return s.subscriber() != id })
}

func (t *subscriptions) setUnresponsive(id subscriberID, unresponsive bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for i := range t.byPort[id.port] {
		if s := &t.byPort[id.port][i]; s.subscriber() == id {
			s.unresponsive = unresponsive
		}
	}
}

// removeIf reports whether it removed any of a port's subscriptions.
func (t *subscriptions) removeIf(port uint64, matches func(subscription) bool) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	before := len(t.byPort[port])
	left := slices.DeleteFunc(t.byPort[port], matches)
	t.byPort[port] = left
	if len(left) == 0 {
		delete(t.byPort, port)
	}
	t.count -= before - len(left)
	return len(left) < before
}

func (t *subscriptions) clear() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.byPort, t.count = map[uint64][]subscription{}, 0
}

func (t *subscriptions) empty() bool {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return t.count == 0
}

// list returns the subscriptions that are wanted, in order of port.
func (t *subscriptions) list(wanted func(*subscription) bool) (list []subscription) {
	t.mu.RLock()
	for _, own := range t.byPort {
		for i := range own {
			if wanted(&own[i]) {
				list = append(list, own[i])
			}
		}
	}
	t.mu.RUnlock()
	slices.SortStableFunc(list, func(a, b subscription) int { return cmp.Compare(a.port, b.port) })
	return list
}

func (v *view) subscriptionRecord(s *subscription) (rec record.Subscription) {
	*rec.Subscriber(), *rec.Inform() = v.gid(s.port), s.inform
	return rec
}

func subscriptionRecords(q *query) mad.Status {
	q.prepare(0)
	for _, s := range q.subscriptions.list(func(s *subscription) bool { return q.sees(q.byGUID(s.port)) }) {
		rec := q.subscriptionRecord(&s)
		if s.port != q.from.guid && !q.seesWatched(&s.inform) {
			continue
		}
		if !q.trusted {
			rec.Inform().SetQP(0)
		}
		q.offer(rec[:])
	}
	return 0
}

// seesWatched reports whether the requester may know of the ports that a subscription names.
func (q *query) seesWatched(inform *record.Inform) bool {
	if *inform.GID() != (record.GID{}) && q.byGID(inform.GID()) == nil {
		return false
	}
	first, last := inform.LIDs()
	return first == record.Any || q.sees(q.byLID(first)) && q.sees(q.byLID(last))
}

var unsubscribe = replayable(func(q *query) mad.Status {
	if !q.subscriptions.removeIf(q.from.guid, q.subscription().same) {
		return record.Invalid
	}
	q.unsaved.Store(true)
	q.add(q.template[:len(record.Inform{})])
	return 0
})

func (q *query) subscription() subscription {
	s := subscription{port: q.from.guid, inform: record.Inform(q.template), address: q.peer, key: q.key}
	s.inform.SetSubscribe(1)
	s.inform.SetQP(q.peer.QP)
	return s
}

func inform(q *query) mad.Status {
	wish := (*record.Inform)(q.template)
	switch {
	case wish.Subscribe() == 0:
		return unsubscribe(q)
	case wish.Subscribe() > 1, wish.Generic() && record.Confidential(wish.Trap()) && !q.trusted,
		*wish.GID() != record.GID{} && q.byGID(wish.GID()) == nil:
		return record.Invalid
	case !q.subscriptions.add(q.subscription(), limitOf(q.from, MaxSubscriptionsPerPort, MaxSubscriptionsPerVPort)):
		return record.NoResources
	}
	q.unsaved.Store(true)
	q.add(wish[:])
	return 0
}
