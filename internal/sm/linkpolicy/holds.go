package linkpolicy

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/weft-sm/weft/internal/policy/config"
	"github.com/weft-sm/weft/internal/sm/discovery"
	"github.com/weft-sm/weft/internal/subnet"
	"github.com/weft-sm/weft/internal/telemetry/status"
)

// A Verdict says whether a review has held any cable out of routing, or let any back.
type Verdict struct{ Held, Released bool }

// Due returns when Review is next needed, or zero.
func (l *Links) Due() time.Time { return l.due }

func (l *Links) dueBy(at time.Time) {
	if l.due.IsZero() || at.Before(l.due) {
		l.due = at
	}
}

// Review ends the troubles that are over, decides which cables to hold, and tells the operator.
func (l *Links) Review(cfg *config.Config, now time.Time) (v Verdict) {
	if l.due = (time.Time{}); l.net.Isolated() {
		for _, s := range l.suspects {
			s.linked = false
		}
		return v
	}
	var all, troubled []*suspect
	wasHeld := map[*suspect]bool{}
	for _, cable := range slices.SortedFunc(maps.Keys(l.suspects), compareCables) {
		s := l.suspects[cable]
		if !l.refresh(s, cable, now) {
			delete(l.suspects, cable)
		}
		if all, wasHeld[s] = append(all, s), s.Held; !s.troubledSince().IsZero() {
			troubled = append(troubled, s)
		}
		// A cable that flaps is of no use, so no limit keeps it in.
		s.Held, s.spared = s.Ends[1].Switch && s.Troubles[flapping].Standing && !s.needed, ""
	}
	l.hold(troubled, cfg.MaxHeldPercent)
	for _, s := range all {
		switch {
		case s.Held && !wasHeld[s]:
			v.Held = true
			l.announce(s, "held", "is held out of routing: it "+s.reason())
		case !s.Held && wasHeld[s] && s.linked:
			v.Released = true
			l.announce(s, "released", "is no longer held out of routing")
		}
	}
	l.publish(all, cfg)
	l.unsaved = true
	return v
}

// refresh finds a suspect in the fabric and ends its troubles that are over. It reports whether anything is left of it.
func (l *Links) refresh(s *suspect, cable discovery.Cable, now time.Time) (remains bool) {
	at, found := l.find(s.Ends[0].Place)
	found = found && l.net.Port(at).Linked()
	if s.at, s.linked = at, found && discovery.CableAt(l.net, at) == cable; s.linked {
		s.Ends = status.EndsAt(l.net, at)
	} else if found { // the port leads elsewhere now
		s.Troubles = [kinds]status.Trouble{}
		return false
	}
	remains = now.Sub(s.Flaps.Last) < flapMemory || now.Sub(s.traps.Last) < trapMemory
	for kind := range s.Troubles {
		t := &s.Troubles[kind]
		switch {
		case !t.Standing && now.Sub(t.Until) > evidenceMemory:
			*t = status.Trouble{}
		case !t.Standing:
		case kind == degraded:
			if t.Standing = s.linked; s.linked {
				_, t.Standing = l.net.BestRate(at)
			}
			if !t.Standing {
				t.Last, t.Until = now, now
			}
		case now.Before(t.Until):
			l.dueBy(t.Until)
		default:
			t.Standing = false
		}
		remains = remains || t.Kind != ""
	}
	return remains
}

// troubledSince returns when the oldest of the standing troubles began, or zero.
func (s *suspect) troubledSince() (since time.Time) {
	for _, t := range s.Troubles {
		if t.Standing && (since.IsZero() || t.Since.Before(since)) {
			since = t.Since
		}
	}
	return since
}

func (s *suspect) reason() string {
	var reasons []string
	for kind, words := range [kinds]string{"flaps", "errs", "repeats traps", "runs degraded"} {
		if s.Troubles[kind].Standing {
			reasons = append(reasons, words)
		}
	}
	return strings.Join(reasons, " and ")
}

// hold picks from the troubled cables. The oldest trouble comes first, so that a new one never sets a held cable free.
func (l *Links) hold(troubled []*suspect, percent int) {
	troubled = slices.DeleteFunc(troubled, func(s *suspect) bool { return !s.linked || !s.Ends[1].Switch })
	if len(troubled) == 0 {
		return
	}
	slices.SortStableFunc(troubled, func(a, b *suspect) int { return a.troubledSince().Compare(b.troubledSince()) })
	net, drained, held := l.net, endSet{}, endSet{}
	for _, e := range append(CablesAt(net, l.drained), l.disabledTrunks(net)...) {
		drained.add(net, e)
	}
	for _, s := range troubled {
		if s.Held {
			held.add(net, s.at)
		}
	}
	// spare says why a switch cannot do without one of its cables.
	spare := func(e subnet.End, onlySlow bool) string {
		trunks, out, hasFaster := 0, 0, false
		for number := range net.Nodes[e.Node].Ports {
			switch other := (subnet.End{Node: e.Node, Port: uint8(number)}); {
			case !net.IsTrunk(other) || drained[other]:
			case held[other]:
				trunks, out = trunks+1, out+1
			default:
				trunks, hasFaster = trunks+1, hasFaster || net.Port(other).Rate().Mbps() > net.Port(e).Rate().Mbps()
			}
		}
		switch {
		case out >= max(trunks*percent/100, 1):
			return fmt.Sprintf("%s has %d of its %d cables to switches held already", net.Nodes[e.Node].Name(), out, trunks)
		case onlySlow && !hasFaster:
			return net.Nodes[e.Node].Name() + " has no faster cable to a switch"
		}
		return ""
	}
	var chosen []*suspect
	for _, s := range troubled {
		onlySlow := !s.Troubles[erring].Standing && !s.Troubles[trapping].Standing
		switch {
		case s.Held:
		case s.needed:
			s.spared = "some routes cannot do without it"
		case percent == 0:
			s.spared = "max_held_percent is 0"
		case drained[s.at]: // which costs nothing, and keeps routes off it when it is undrained
			s.Held = true
		default:
			if s.spared = cmp.Or(spare(s.at, onlySlow), spare(net.Port(s.at).Peer, onlySlow)); s.spared == "" {
				held.add(net, s.at)
				s.Held, chosen = true, append(chosen, s)
			}
		}
	}
	if len(chosen) == 0 {
		return
	}
	parts := joinSwitches(net, func(e subnet.End) bool { return !held[e] && !drained[e] })
	for _, s := range slices.Backward(chosen) {
		if parts.join(s.at.Node, net.Port(s.at).Peer.Node) {
			s.Held, s.spared = false, "it is the last way between some switches"
		}
	}
}

// An endSet holds cables by both their ends.
type endSet map[subnet.End]bool

func (s endSet) add(net *subnet.Subnet, e subnet.End) { s[e], s[net.Port(e).Peer] = true, true }

// Relent lets routes use held cables again, because none could be made without: the one that was held last, or all.
// It reports whether there was any. They stay in use until the cabling changes.
func (l *Links) Relent(all bool, cfg *config.Config, now time.Time) bool {
	var held []*suspect
	for _, cable := range slices.SortedFunc(maps.Keys(l.suspects), compareCables) {
		if s := l.suspects[cable]; s.Held && s.linked {
			held = append(held, s)
		}
	}
	slices.SortStableFunc(held, func(a, b *suspect) int { return b.troubledSince().Compare(a.troubledSince()) })
	for i, s := range held {
		s.needed = all || i == 0
	}
	for _, s := range l.suspects { // none may take the place of those
		s.needed = s.needed || all && s.spared != ""
	}
	l.Review(cfg, now)
	return len(held) > 0
}

func (l *Links) announce(s *suspect, kind, what string) {
	l.status.Eventf(kind, "the cable from %v %s", status.Cable{Ends: s.Ends}, what)
	l.status.Record(s.Ends[0].Place, kind, what)
}

func (l *Links) publish(all []*suspect, cfg *config.Config) {
	var holds []status.Hold
	var suspects []status.Suspect
	var faults []subnet.Fault
	for _, s := range all {
		shown := status.Suspect{Ends: s.Ends, Held: s.Held, Spared: s.spared}
		hold := status.Hold{Place: s.Ends[0].Place, Reason: s.reason()}
		for kind, t := range s.Troubles {
			if t.Kind != "" {
				shown.Troubles = append(shown.Troubles, t)
			}
			if t.Standing && kind != degraded && t.Until.After(hold.Until) {
				hold.Until = t.Until
			}
			if t.Standing && (s.linked || kind == flapping) && (kind != erring || cfg.PerfmgrLogErrors) {
				faults = append(faults, s.fault(kind))
			}
		}
		if s.Troubles[flapping].Standing {
			hold.Flaps = s.Flaps.Count
		}
		if s.Held {
			holds = append(holds, hold)
		}
		if shown.Troubles != nil {
			suspects = append(suspects, shown)
		}
	}
	l.status.Update(func(s *status.State) { s.Held, s.Suspects = holds, suspects })
	l.status.SetFaults("links", faults)
}

func (s *suspect) fault(kind int) subnet.Fault {
	t := &s.Troubles[kind]
	near, far := s.Ends[t.End], s.Ends[1-t.End]
	f := subnet.Fault{Kind: t.Kind, GUID: near.GUID, Port: near.Port, Message: fmt.Sprintf("%v: the link to %v %s", near, far, t.Evidence)}
	if kind == erring {
		f.Message = fmt.Sprintf("%v: %s, on the cable to %v", near, t.Evidence, far)
	}
	switch {
	case s.Held && kind == flapping:
		f.Message += fmt.Sprintf("; it is held out of routing for %v", t.Until.Sub(t.Last))
	case s.Held:
		f.Message += "; it is held out of routing"
	case s.spared != "":
		f.Message += "; it stays in use, since " + s.spared
	}
	return f
}
