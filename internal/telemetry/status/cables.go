package status

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"go.uber.org/zap/zapcore"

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
	Description string
	Switch      bool
}

func (c Cable) String() string {
	a, b := c.Ends[0], c.Ends[1]
	return fmt.Sprintf("%q (%#016x) port %d to %q (%#016x) port %d", a.Description, a.GUID, a.Port, b.Description, b.GUID, b.Port)
}

func endAt(net *subnet.Subnet, e subnet.End) CableEnd {
	n := net.Nodes[e.Node]
	return CableEnd{Place{n.Info.GUID(), e.Port}, n.Description, n.IsSwitch()}
}

// onlyIn lists the cables that one snapshot has and another lacks, a switch's end first.
func onlyIn(net, other *subnet.Subnet) []Cable {
	var cables []Cable
	for i, pair := range net.ChangedSince(other) {
		twin, n := pair[0], pair[1]
		if n == nil {
			continue
		}
		sameNode := twin != nil && twin.Info.GUID() == n.Info.GUID()
		for number := range n.Ports {
			p := &n.Ports[number]
			if !p.Linked() {
				continue
			}
			far := endAt(net, p.Peer)
			if sameNode && number < len(twin.Ports) && twin.Ports[number].Linked() && endAt(other, twin.Ports[number].Peer).Place == far.Place {
				continue
			}
			if near := endAt(net, subnet.End{Node: i, Port: uint8(number)}); compareEnds(near, far) < 0 {
				cables = append(cables, Cable{Ends: [2]CableEnd{near, far}})
			}
		}
	}
	return cables
}

func compareEnds(a, b CableEnd) int {
	if a.Switch != b.Switch {
		if a.Switch {
			return -1
		}
		return 1
	}
	return cmp.Or(cmp.Compare(a.GUID, b.GUID), cmp.Compare(a.Port, b.Port))
}

// compare announces the cables that came and went, and remembers those that went.
func (s *Status) compare(before, after *subnet.Subnet) {
	if before == nil || after == nil || before == after {
		return
	}
	gone, come, now := onlyIn(before, after), onlyIn(after, before), time.Now()
	for _, c := range gone {
		if c.Since = now; len(s.missing) < 2*maxMissing {
			s.missing[c.Ends[0].Place], s.missing[c.Ends[1].Place] = c, c
		}
	}
	// A cable is no longer missed once either of its ports has a link again, wherever that leads.
	for _, c := range come {
		for _, end := range c.Ends {
			if old, ok := s.missing[end.Place]; ok {
				delete(s.missing, old.Ends[0].Place)
				delete(s.missing, old.Ends[1].Place)
			}
		}
	}
	s.announceSome(zapcore.WarnLevel, "link_down", "links down", len(gone), func(i int) string { return "link down: " + gone[i].String() })
	s.announceSome(zapcore.InfoLevel, "link_up", "links up", len(come), func(i int) string { return "link up: " + come[i].String() })
}

// Missing returns the cables that have gone and not come back: those between switches first,
// and then the latest first.
func (s *Status) Missing() []Cable {
	s.mu.Lock()
	byEnd := maps.Clone(s.missing)
	s.mu.Unlock()
	var cables []Cable
	for place, c := range byEnd {
		if place == c.Ends[0].Place {
			cables = append(cables, c)
		}
	}
	slices.SortFunc(cables, func(a, b Cable) int {
		if a.Ends[1].Switch != b.Ends[1].Switch {
			return compareEnds(a.Ends[1], b.Ends[1])
		}
		return cmp.Or(b.Since.Compare(a.Since), compareEnds(a.Ends[0], b.Ends[0]))
	})
	return cables
}

// ForgetMissing accepts the present cabling, and returns the number of cables that were missed.
func (s *Status) ForgetMissing() (count int) {
	s.change(func() {
		count = len(s.missing) / 2
		clear(s.missing)
	})
	return count
}
