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

// An event is a notice and who may hear of it: the ports that know all of its subjects,
// and if it is about a group, the full members of its partition or else the limited ones.
type event struct {
	notice     record.Notice
	subjects   []*endpoint
	partition  uint16
	forLimited bool
}

func (s *Server) concerns(v *view, e *event, sub *subscription) bool {
	trap, listener := e.notice.Trap(), v.byGUID(sub.port)
	switch {
	case listener == nil || !sub.inform.Covers(&e.notice):
		return false
	case trap.Generic() && record.Confidential(trap.Number()) && !v.isTrusted(sub.key):
		return false
	case e.partition == 0:
		return !slices.ContainsFunc(e.subjects, func(subject *endpoint) bool { return !listener.knows(subject) })
	case e.forLimited: // for a member of the group nothing has changed
		return listener.keys.Find(e.partition) == record.Partition(e.partition) && s.groups.Member(*e.notice.Subject(), sub.port).State == 0
	}
	return listener.keys.Full(e.partition)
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
	v := s.view.Load()
	if v == nil || v.byLID(trap.IssuerLID()) == nil {
		return
	}
	issuer := v.byLID(trap.IssuerLID())
	e := &event{notice: record.NewNotice(trap, v.gid(issuer.guid)), subjects: []*endpoint{new(*issuer)}}
	// The traps of a link's errors name a switch port, which is as hidden as the host behind it.
	hops, port := v.hops[issuer.at.Node], int(trap.Details()[4])
	if trap.Generic() && trap.Number() >= mad.TrapLinkIntegrity && trap.Number() <= mad.TrapFlowControl && port < len(hops) {
		if host, _ := v.faced(hops[port]); host != nil {
			e.subjects = append(e.subjects, new(*host))
		}
	}
	s.raise(e)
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
			if s.concerns(v, e, sub) {
				sub.address.LID = v.lids[sub.port]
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
