package linkpolicy

import (
	"fmt"
	"maps"
	"time"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/perfmgr"
	"github.com/weft-sm/weft/internal/policy/config"
	"github.com/weft-sm/weft/internal/sm/discovery"
	"github.com/weft-sm/weft/internal/subnet"
	"github.com/weft-sm/weft/internal/telemetry/status"
)

// This file gathers evidence. Review draws the conclusions.

const (
	// A cable between switches flaps once it has gone down trunkFlaps times, each within flapMemory of the last.
	// It is held for firstHold, which doubles with every further flap. A host's link goes down a few times in each boot.
	trunkFlaps, hostFlaps  = 3, 10
	flapMemory             = 10 * time.Minute
	firstHold, longestHold = 30 * time.Second, time.Hour

	// Traps count while each is within trapMemory of the last. Both numbers are OpenSM's.
	trapsToHold, trapsToDisable = 10, 250
	trapMemory                  = time.Minute

	// A cable without traffic hides most errors. So the time for which it must be clean doubles with
	// each relapse within relapseMemory, until it is that long.
	relapseMemory = 24 * time.Hour
	// evidenceMemory is how long a cable that has recovered stays a suspect.
	evidenceMemory = 7 * 24 * time.Hour
)

// The kinds of trouble.
const (
	flapping = iota
	erring
	trapping
	degraded
	kinds
)

var faultKinds = [kinds]string{"flapping", "link_errors", "link_traps", "degraded_link"}

// A suspect is a cable with evidence against it, or with the beginnings of some.
type suspect struct {
	Ends [2]status.CableEnd `json:"ends"`
	// Troubles has no Kind where there has been none.
	Troubles [kinds]status.Trouble `json:"troubles"`
	Relapses int                   `json:"relapses"`
	Flaps    streak                `json:"flaps"`
	Held     bool                  `json:"held"`
	traps    streak

	// at is its first end in Links.net, if it is linked there.
	at     subnet.End
	linked bool
	spared string
	// needed means that routes could not be made without it, as the fabric is cabled now.
	needed bool
}

// A streak counts what happens again and again.
type streak struct {
	Count int       `json:"count"`
	Last  time.Time `json:"last"`
}

// add counts one more, or begins anew if the last was before a time.
func (s *streak) add(now, horizon time.Time) int {
	if s.Last.Before(horizon) {
		s.Count = 0
	}
	s.Count, s.Last = s.Count+1, now
	return s.Count
}

func (l *Links) suspect(cable discovery.Cable, ends [2]status.CableEnd) *suspect {
	if l.suspects[cable] == nil {
		l.suspects[cable] = &suspect{Ends: ends}
	}
	return l.suspects[cable]
}

// suspectAt returns the one at a linked port, and which of its ends that is.
func (l *Links) suspectAt(e subnet.End) (s *suspect, end int) {
	if l.net.FirstEnd(e) != e {
		end = 1
	}
	return l.suspect(discovery.CableAt(l.net, e), status.EndsAt(l.net, e)), end
}

// begin returns a trouble that stands from now on.
func (s *suspect) begin(kind, end int, now time.Time) *status.Trouble {
	t := &s.Troubles[kind]
	if !t.Standing {
		t.Kind, t.Since, t.Standing = faultKinds[kind], now, true
	}
	t.End, t.Last = end, now
	return t
}

// count adds to a trouble's figures. The map may have been published, so it is not changed.
func count(t *status.Trouble, name string, n, limit uint64) {
	counts := map[string]uint64{}
	maps.Copy(counts, t.Counts)
	counts[name] += n
	t.Counts, t.Weight = counts, t.Weight+float64(n)/float64(limit)
}

// strike begins or prolongs a trouble that ends once the cable has been clean for a time.
func (s *suspect) strike(kind, end int, now time.Time, clean time.Duration) *status.Trouble {
	if t := &s.Troubles[kind]; !t.Standing && now.Sub(t.Until) < relapseMemory {
		s.Relapses++
	} else if !t.Standing {
		s.Relapses = 0
	}
	for doubled := 0; doubled < s.Relapses && clean < relapseMemory; doubled++ {
		clean = min(2*clean, relapseMemory)
	}
	t := s.begin(kind, end, now)
	t.Until = now.Add(clean)
	return t
}

// Observe takes a fabric that has just been discovered, and the links that it has lost. Review must follow.
func (l *Links) Observe(net *subnet.Subnet, changes *discovery.Changes, now time.Time) {
	before := l.net
	l.net = net.WithoutRoutes()
	for i, pair := range net.ChangedSince(before) {
		if pair[0] == nil || pair[1] == nil || pair[0].Info.GUID() != pair[1].Info.GUID() {
			l.indexes = nil
		}
		for number := 1; pair[1] != nil && number < len(pair[1].Ports); number++ {
			if e := (subnet.End{Node: i, Port: uint8(number)}); net.Port(e).Linked() {
				l.noteRate(e, now)
			}
		}
	}
	for _, loss := range changes.Lost {
		if !l.isDisabled(loss.Cable) {
			l.noteLoss(loss, now)
		}
	}
	for _, s := range l.suspects {
		s.needed = s.needed && !changes.Cabling
	}
}

func (l *Links) noteRate(e subnet.End, now time.Time) {
	if best, isDegraded := l.net.BestRate(e); isDegraded {
		s, _ := l.suspectAt(e)
		rate := l.net.Port(e).Rate()
		if t, evidence := &s.Troubles[degraded], fmt.Sprintf("runs at %v, below its enabled %v", rate, best); !t.Standing || t.Evidence != evidence {
			s.begin(degraded, 0, now)
			t.Evidence, t.Weight = evidence, float64(best.Mbps())/float64(rate.Mbps())
		}
	}
}

func (l *Links) noteLoss(loss discovery.Loss, now time.Time) {
	s, limit := l.suspect(loss.Cable, loss.Ends), hostFlaps
	if loss.BetweenSwitches {
		limit = trunkFlaps
	}
	horizon := now.Add(-flapMemory)
	if s.Troubles[flapping].Until.After(horizon) {
		horizon = time.Time{}
	}
	flaps := s.Flaps.add(now, horizon)
	if flaps < limit {
		return
	}
	t, fresh := s.begin(flapping, 0, now), 1
	if flaps == limit {
		fresh = limit
	}
	count(t, "flaps", uint64(fresh), uint64(limit))
	t.Evidence, t.Until = fmt.Sprintf("has gone down %d times", flaps), now.Add(min(firstHold<<min(flaps-limit, 10), longestHold))
}

// NoteErrors takes the counters that a poll has found over their limits. Review must follow.
func (l *Links) NoteErrors(found []perfmgr.Excess, cfg *config.Config, now time.Time) {
	for _, x := range found {
		e, known := l.find(status.Place{GUID: x.GUID, Port: x.Port})
		if !known || !l.net.Port(e).Linked() {
			continue
		}
		s, end := l.suspectAt(e)
		evidence := fmt.Sprintf("%s +%d in %v (the limit is %d an hour)", x.Counter, x.Rise, x.Span.Round(100*time.Millisecond), x.Limit)
		if t := &s.Troubles[erring]; t.Standing && t.Last.Equal(now) && t.End == end {
			evidence = t.Evidence + ", " + evidence
		}
		// Only polls can show that it is clean.
		t := s.strike(erring, end, now, max(cfg.LinkCleanTime, 3*cfg.PerfmgrSweepTimeS))
		t.Evidence = evidence
		count(t, x.Counter.String(), x.Rise, uint64(x.Limit))
	}
}

var trapMeanings = map[uint16]string{
	mad.TrapLinkIntegrity: "physical errors", mad.TrapBufferOverrun: "buffer overruns", mad.TrapFlowControl: "an expired flow control watchdog",
}

// NoteTrap takes a trap from 129 to 131 about a port, and reports whether that babbles. Review is due when Due says.
func (l *Links) NoteTrap(at status.Place, number uint16, cfg *config.Config, now time.Time) (babbles bool) {
	e, known := l.find(at)
	if !known || !l.net.Port(e).Linked() {
		return false
	}
	s, end := l.suspectAt(e)
	traps, due := s.traps.add(now, now.Add(-trapMemory)), now.Add(time.Second) // a storm is reviewed once a second
	if traps < trapsToHold {
		return false
	}
	fresh := 1
	if traps == trapsToHold {
		fresh, due = trapsToHold, now
	}
	t := s.strike(trapping, end, now, cfg.LinkCleanTime)
	t.Evidence = fmt.Sprintf("has sent %d traps in a row, the last for %s (trap %d)", traps, trapMeanings[number], number)
	count(t, "traps", uint64(fresh), trapsToHold)
	l.dueBy(due)
	return traps%trapsToDisable == 0
}

// Pardon forgets the evidence against the cables at a place, or only what counters have shown. Review must follow.
func (l *Links) Pardon(at status.Place, errorsOnly bool) {
	for _, s := range l.suspects {
		if !at.Covers(s.Ends[0].Place) && !at.Covers(s.Ends[1].Place) {
			continue
		}
		if s.Troubles[erring] = (status.Trouble{}); !errorsOnly {
			s.Troubles, s.Relapses, s.Flaps, s.traps = [kinds]status.Trouble{degraded: s.Troubles[degraded]}, 0, streak{}, streak{}
		}
	}
}
