package sa

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/weft-sm/weft/hw"
	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/sa/record"
)

// Limits on Reports. A subscriber that answers none of a Report's tries loses those behind it too.
const (
	maxEvents       = 1 << 16
	maxBacklog      = 1 << 18
	maxBacklogOfOne = 1 << 16
	reportWindow    = 8 // unanswered Reports to one subscriber
	// reportsAtOnce lets answers and SMPs use the port in between.
	reportsAtOnce = 64
	reportTries   = 4
	reportTimeout = 900 * time.Millisecond
)

// An event is a notice and who may hear of it: the ports that know its subject, or the members
// of its partition, or with neither everybody.
type event struct {
	notice    record.Notice
	subject   *endpoint
	partition uint16
}

func (e *event) concerns(s *subscription, listener *endpoint) bool {
	trap := e.notice.Trap()
	return listener != nil && s.inform.Covers(&e.notice) &&
		(s.trusted || !trap.Generic() || !record.Confidential(trap.Number())) &&
		(e.subject == nil || listener.knows(e.subject)) &&
		(e.partition == 0 || listener.keys.Find(e.partition) != 0)
}

type report struct {
	notice   *record.Notice
	address  hw.Address
	tid      uint32
	tries    int
	deadline time.Time
}

// A subscriber is one program on a host.
type subscriber struct {
	lid uint16
	qp  uint32
}

func (s subscriber) compare(t subscriber) int {
	return cmp.Or(cmp.Compare(s.lid, t.lid), cmp.Compare(s.qp, t.qp))
}

// reports queues events, and then for each subscriber the Reports that it has not answered.
type reports struct {
	wake func()

	mu      sync.Mutex
	events  []*event
	backlog map[subscriber][]*report
	count   int
	lastTID uint32
}

func (r *reports) raise(e *event) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.events) >= maxEvents {
		return false
	}
	r.events = append(r.events, e)
	r.wake()
	return true
}

func (r *reports) takeEvents() (events []*event) {
	r.mu.Lock()
	defer r.mu.Unlock()
	events, r.events = r.events, nil
	return events
}

func (r *reports) enqueue(notice *record.Notice, to hw.Address) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	who := subscriber{to.LID, to.QP}
	if r.count >= maxBacklog || len(r.backlog[who]) >= maxBacklogOfOne {
		return false
	}
	if r.backlog == nil {
		r.backlog = map[subscriber][]*report{}
	}
	r.lastTID++
	r.count++
	r.backlog[who] = append(r.backlog[who], &report{notice: notice, address: to, tid: r.lastTID})
	return true
}

func (r *reports) acknowledge(p *hw.Packet) {
	r.mu.Lock()
	defer r.mu.Unlock()
	who := subscriber{p.Peer.LID, p.Peer.QP}
	list := r.backlog[who]
	i := slices.IndexFunc(list[:min(len(list), reportWindow)], func(sent *report) bool { return sent.tid == uint32(p.MAD.TID()) })
	if i < 0 {
		return
	}
	copy(list[1:], list[:i])
	r.count--
	delete(r.backlog, who)
	if len(list) > 1 {
		r.backlog[who] = list[1:]
		r.wake()
	}
}

// due returns the Reports to send now, and how many were given up of which subscribers.
func (r *reports) due(now time.Time) (packets []hw.Packet, abandoned int, unresponsive []subscriber) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, who := range slices.SortedFunc(maps.Keys(r.backlog), subscriber.compare) {
		list := r.backlog[who]
		if list[0].tries == reportTries && !now.Before(list[0].deadline) {
			abandoned, unresponsive = abandoned+len(list), append(unresponsive, who)
			delete(r.backlog, who)
			continue
		}
		for _, next := range list[:min(len(list), reportWindow)] {
			if next.tries == reportTries || now.Before(next.deadline) {
				continue
			}
			// The transport must have given up on a try before it accepts the next.
			next.tries, next.deadline = next.tries+1, now.Add(reportTimeout+reportTimeout/16)
			m := record.NewRequest(mad.Report, record.AttrNotice, 0, next.notice[:])
			m.SetTID(uint64(next.tid))
			packets = append(packets, hw.Packet{MAD: m.MAD, Peer: next.address, Timeout: reportTimeout})
		}
	}
	r.count -= abandoned
	return packets, abandoned, unresponsive
}

func (r *reports) clear() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.events, r.backlog, r.count = nil, nil, 0
}

// Forward reports a device's trap to the subscribers that may know of the device.
func (s *Server) Forward(trap *mad.Notice) {
	if v := s.view.Load(); v != nil {
		if issuer := v.byLID(trap.IssuerLID()); issuer != nil {
			s.raise(&event{notice: record.NewNotice(trap, v.gid(issuer.guid)), subject: new(*issuer)})
		}
	}
}

// Repath tells subscribers that the paths which they hold may have the wrong SL.
func (s *Server) Repath() { s.announce(record.TrapRepath, record.GID{}, event{}) }

// announce raises one of the SA's own traps.
func (s *Server) announce(number uint16, about record.GID, e event) {
	const subnetManagement, classManager = 3, 4
	if v := s.view.Load(); v != nil {
		local := v.Net.Port(v.Net.Local)
		trap := mad.NewNotice(subnetManagement, classManager, number, local.LID)
		e.notice = record.NewNotice(&trap, v.gid(local.GUID))
		*e.notice.Subject() = about
		s.raise(&e)
	}
}

func (s *Server) raise(e *event) {
	if !s.subscriptions.empty() && !s.reports.raise(e) {
		s.Metrics.Dropped(string(dropReport))
	}
}

// SendReports turns the waiting events into Reports, and sends those that are due.
func (s *Server) SendReports() {
	v := s.view.Load()
	if v == nil {
		return
	}
	lost := 0
	byTrap := map[uint16][]subscription{}
	for _, e := range s.reports.takeEvents() {
		number := e.notice.Trap().Number()
		if _, ok := byTrap[number]; !ok {
			byTrap[number] = s.subscriptions.list(func(sub *subscription) bool {
				return sub.inform.Trap() == number || sub.inform.Trap() == record.Any
			})
		}
		for i := range byTrap[number] {
			sub := &byTrap[number][i]
			if listener := v.byGUID(sub.port); e.concerns(sub, listener) {
				sub.address.LID = listener.lid
				if !s.reports.enqueue(&e.notice, sub.address) {
					lost++
				}
			}
			if lost > maxBacklog {
				break // a storm, and the rest would be lost as well
			}
		}
	}
	packets, abandoned, unresponsive := s.reports.due(time.Now())
	for some := range slices.Chunk(packets, reportsAtOnce) {
		s.send(some)
	}
	for _, who := range unresponsive {
		if e := v.byLID(who.lid); e != nil {
			s.subscriptions.markUnresponsive(e.guid, who.qp)
		}
	}
	for range lost + abandoned {
		s.Metrics.Dropped(string(dropReport))
	}
}
