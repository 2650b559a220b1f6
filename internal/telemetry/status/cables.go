package status

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"go.uber.org/zap/zapcore"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/subnet"
)

// maxMissing is more cables than the largest fabric has. Only replaced hardware can reach it.
const maxMissing = 1 << 18

// A Cable is one that was seen and is gone. It keeps its ends' names, since they may be gone too.
type Cable struct {
	Ends  [2]CableEnd
	Since time.Time
}

// A CableEnd is a port, and what its node was when last seen.
type CableEnd struct {
	Place
	Description string `json:"description"`
	Switch      bool   `json:"switch"`
}

func (e CableEnd) String() string {
	return fmt.Sprintf("%q (%#016x) port %d", e.Description, e.GUID, e.Port)
}

func (c Cable) String() string { return c.Ends[0].String() + " to " + c.Ends[1].String() }

// EndAt describes a port.
func EndAt(net *subnet.Subnet, e subnet.End) CableEnd {
	n := net.Nodes[e.Node]
	return CableEnd{Place{n.Info.GUID(), e.Port}, n.Description, n.IsSwitch()}
}

// EndsAt returns those of the cable at a linked port, in the order of subnet.FirstEnd.
func EndsAt(net *subnet.Subnet, e subnet.End) [2]CableEnd {
	first := net.FirstEnd(e)
	return [2]CableEnd{EndAt(net, first), EndAt(net, net.Port(first).Peer)}
}

// A link is a cable as one snapshot has it. Its rate is unknown unless it is active.
type link struct {
	ends   [2]CableEnd
	active bool
	rate   mad.Rate
}

func (l link) places() [2]Place { return [2]Place{l.ends[0].Place, l.ends[1].Place} }

// linkAt returns the link that has its first end at a port, which need not exist.
func linkAt(net *subnet.Subnet, n *subnet.Node, e subnet.End) (l link, ok bool) {
	if n == nil || int(e.Port) >= len(n.Ports) || !n.Ports[e.Port].Linked() || net.FirstEnd(e) != e {
		return l, false
	}
	if l.ends, l.active = EndsAt(net, e), n.Ports[e.Port].Info.State() == mad.Active; l.active {
		l.rate = n.Ports[e.Port].Rate()
	}
	return l, true
}

// differingLinks returns those of each snapshot that the other does not have between the same ends, at the same
// node index. It enters the changes of the others at once, since a bring-up changes every one.
func (s *Status) differingLinks(before, after *subnet.Subnet) (was, is []link) {
	at := time.Now()
	if before == nil {
		ends := 0
		for range after.LinkedPorts() {
			ends++
		}
		is = make([]link, 0, ends/2)
	}
	for i, pair := range after.ChangedSince(before) {
		ports := 0
		for _, n := range pair {
			if n != nil {
				ports = max(ports, len(n.Ports))
			}
		}
		for number := 1; number < ports; number++ {
			e := subnet.End{Node: i, Port: uint8(number)}
			old, wasLinked := linkAt(before, pair[0], e)
			now, isLinked := linkAt(after, pair[1], e)
			if old.ends == now.ends {
				s.enterChange(old, now, at)
				continue
			}
			if wasLinked {
				was = append(was, old)
			}
			if isLinked {
				is = append(is, now)
			}
		}
	}
	return was, is
}

func (s *Status) enterLink(l link, kind string, at time.Time) {
	for i := range l.ends {
		s.enter(Entry{Place: l.ends[i].Place, Time: at, Kind: kind, Peer: l.ends[1-i].Place, Rate: l.rate})
	}
}

func (s *Status) enterChange(old, l link, at time.Time) {
	switch {
	case l.active && (!old.active || l.rate != old.rate && old.rate != mad.Rate{}):
		s.enterLink(l, "up", at)
	case old.active && !l.active:
		s.enterLink(l, "bounced", at)
	}
}

// follow takes the step from some links to others: it tells of those that came and went, and remembers those that went.
func (s *Status) follow(was, is []link) {
	now, former := time.Now(), make(map[[2]Place]*link, len(was))
	for i, l := range was {
		former[l.places()] = &was[i]
		s.rewired(l.ends)
	}
	var gone []link
	var come []*link
	olds, none := make([]*link, len(is)), new(link)
	for i := range is {
		l := &is[i]
		s.rewired(l.ends)
		if olds[i] = former[l.places()]; olds[i] == nil {
			olds[i], come = none, append(come, l)
		}
		delete(former, l.places())
	}
	for _, l := range was {
		if former[l.places()] != nil {
			gone = append(gone, l)
			s.enterLink(link{ends: l.ends}, "down", now)
			s.miss(Cable{l.ends, now})
		}
	}
	for i, l := range is {
		s.enterChange(*olds[i], l, now)
	}
	// A cable is no longer missed once either of its ports has a link again, wherever that leads.
	for _, l := range come {
		s.missNoMore(l.ends[0].Place)
		s.missNoMore(l.ends[1].Place)
	}
	if len(was) > 0 || s.seen != nil {
		s.announceSome(zapcore.WarnLevel, "link_down", "links down", len(gone), func(i int) string { return "link down: " + Cable{Ends: gone[i].ends}.String() })
		s.announceSome(zapcore.InfoLevel, "link_up", "links up", len(come), func(i int) string { return "link up: " + Cable{Ends: come[i].ends}.String() })
	}
}

func (s *Status) miss(c Cable) {
	if len(s.missing) < 2*maxMissing {
		s.missing[c.Ends[0].Place], s.missing[c.Ends[1].Place] = c, c
	}
}

func (s *Status) missNoMore(at Place) {
	if c, ok := s.missing[at]; ok {
		delete(s.missing, c.Ends[0].Place)
		delete(s.missing, c.Ends[1].Place)
		s.rewired(c.Ends)
	}
}

// Publish replaces the snapshot, and records the cables that came and went since the last one.
// A manager that has lost its own link cannot tell.
func (s *Status) Publish(net *subnet.Subnet) {
	var stored []Cable
	if !net.Isolated() && s.cabling.foreign.Swap(false) {
		stored = s.cabling.recall()
	}
	s.change(func() {
		s.net.Store(net)
		if s.state.Seen = time.Now(); net.Isolated() {
			return
		}
		if stored == nil {
			s.follow(s.differingLinks(s.seen, net))
		} else {
			_, is := s.differingLinks(nil, net)
			s.follow(s.adopt(stored), is)
		}
		s.seen = net.WithoutRoutes()
	})
}

// Missing returns the cables that have gone and not come back: those between switches first,
// and then the latest first.
func (s *Status) Missing() []Cable {
	s.mu.Lock()
	cables := s.missingCables()
	s.mu.Unlock()
	rank := map[bool]int{true: -1}
	slices.SortFunc(cables, func(a, b Cable) int {
		return cmp.Or(cmp.Compare(rank[a.Ends[1].Switch], rank[b.Ends[1].Switch]), b.Since.Compare(a.Since), a.Ends[0].Compare(b.Ends[0].Place))
	})
	return cables
}

func (s *Status) missingCables() (cables []Cable) {
	for place, c := range s.missing {
		if place == c.Ends[0].Place {
			cables = append(cables, c)
		}
	}
	return cables
}

// ForgetMissing stops expecting the cables at a place, or with the zero Place all that are missed, and counts them.
func (s *Status) ForgetMissing(at Place) (count int) {
	s.change(func() {
		for place := range s.missing {
			if at.Covers(place) {
				s.missNoMore(place)
				count++
			}
		}
	})
	s.SaveCabling()
	return count
}
