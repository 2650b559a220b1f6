package sa

import (
	"slices"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/sa/record"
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
	if s.subscriptions.empty() {
		return
	}
	if !s.reports.raise(e) {
		s.Metrics.Dropped(string(dropReport))
	}
	s.Wake()
}
