package sa

import (
	"maps"
	"slices"
	"sync"

	"github.com/weft-sm/weft/hw"
	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/madio/smp"
	"github.com/weft-sm/weft/internal/subnet"
)

// A sweep knows only the QoS tables that it has written, since reading the others would take many times
// the SMPs of a bring-up. A query for those waits while its blocks are read, and is then answered afresh.

// Limits on that reading. maxUnread holds all SL-to-VL tables of a switch with 89 ports.
const (
	maxUnread          = 8192
	maxReadings        = 64
	maxReadingsPerPort = 4
)

// tableComponent is the table itself, in the records of both kinds.
const tableComponent = 1 << 4

// A blockName is the same in every view.
type blockName struct {
	guid     uint64
	attr     mad.Attr
	modifier uint32
}

// A reading is a request, and the blocks that it waits for.
type reading struct {
	*request
	net    *subnet.Subnet
	blocks map[subnet.End][]blockName
}

type readings struct {
	mu      sync.Mutex
	waiting []*reading
}

// offerUnread offers a record with the block that has been read for it. Without one there is no record.
func (q *query) offerUnread(rec []byte, e *endpoint, attr mad.Attr, modifier uint32) {
	name := blockName{e.guid, attr, modifier}
	if data, ok := q.read[name]; ok {
		copy(rec[tableOffset:], data[:])
		q.offer(rec)
	}
	if q.read != nil || len(q.unread) > maxUnread || q.Net.Port(e.at).Silent {
		return
	}
	if q.mask.Has(tableComponent) { // only the other components can be matched yet
		copy(rec[tableOffset:], q.template[tableOffset:])
	} else if q.cutShort() && len(q.unread) >= q.room {
		return
	}
	if q.filter.Match(rec) {
		q.unread = append(q.unread, name)
	}
}

// awaitReading keeps a copy of a request until ReadTables has read its blocks, or says why it does not.
func (q *query) awaitReading(r *request) dropReason {
	t := &q.readings
	t.mu.Lock()
	defer t.mu.Unlock()
	own := 0
	for _, other := range t.waiting {
		if other.id == r.id {
			return dropDuplicate
		}
		if from := q.sender(q.view, other.peer); from != nil && from.account() == q.from.account() {
			own++
		}
	}
	if own >= maxReadingsPerPort || len(t.waiting) >= maxReadings {
		return dropFlood
	}
	waiter := &reading{request: new(*r), net: q.Net, blocks: map[subnet.End][]blockName{}}
	waiter.mad = slices.Clone(r.mad)
	for _, name := range q.unread {
		at := q.byGUID(name.guid).at
		waiter.blocks[at] = append(waiter.blocks[at], name)
	}
	t.waiting = append(t.waiting, waiter)
	q.Wake()
	return ""
}

// first returns the reading that has waited longest, or nil.
func (t *readings) first() *reading {
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.waiting) == 0 {
		return nil
	}
	return t.waiting[0]
}

func (t *readings) removeIf(matches func(*reading) bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.waiting = slices.DeleteFunc(t.waiting, matches)
}

// TablesUnread reports whether ReadTables has anything to do.
func (s *Server) TablesUnread() bool { return s.readings.first() != nil }

// ReadTables reads the QoS tables that one request waits for, and has it answered.
func (s *Server) ReadTables(each smp.Fanout) {
	r := s.readings.first()
	if r == nil {
		return
	}
	defer s.readings.removeIf(func(other *reading) bool { return other == r }) // also if the task is cancelled
	r.read = map[blockName][mad.DataSize]byte{}
	owners := map[int32]bool{}
	for at := range r.blocks {
		owners[r.net.Owner(at)] = true
	}
	each(slices.Sorted(maps.Keys(owners)), func(sw int32, x smp.Exchange) {
		for _, at := range r.net.EndPortsOf(sw) {
			if len(r.blocks[at]) > 0 && !s.isStale(r.request) {
				r.readAt(x, at)
			}
		}
	})
	s.background(func() {
		if reply := s.serve(new(query), r.request, nil); reply != nil {
			s.send([]hw.Packet{{MAD: reply, Peer: r.peer}})
		}
	})
}

// readAt keeps the blocks that the device gives, if it is then still the one meant.
func (r *reading) readAt(x smp.Exchange, at subnet.End) {
	target := smp.To(r.net, at)
	var gets []smp.Op
	for _, name := range r.blocks[at] {
		gets = append(gets, target.Get(name.attr, name.modifier))
	}
	x(gets)
	if smp.Identify(r.net, at, x.One(target.Get(mad.AttrNodeInfo, 0))) != nil {
		return
	}
	for i, name := range r.blocks[at] {
		if gets[i].OK() {
			r.read[name] = gets[i].Data
		}
	}
}
