// Package linkpolicy decides which cables routes keep off.
package linkpolicy

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/weft-sm/weft/internal/sm/discovery"
	"github.com/weft-sm/weft/internal/subnet"
	"github.com/weft-sm/weft/internal/telemetry/status"
)

const (
	// A cable that goes down flapsToHold times, each within flapMemory of the last, is held out
	// of routing. The hold doubles with every further flap.
	flapsToHold = 3
	flapMemory  = 10 * time.Minute
	firstHold   = 30 * time.Second
	longestHold = time.Hour
)

// Links holds the cables that routes keep off unless they are the only way to something:
// those that flap, and those that the operator has drained. It outlives terms.
type Links struct {
	status  *status.Status
	flaps   map[discovery.Cable]*flapping
	drained []status.Place
}

type flapping struct {
	name        string
	count       int
	last, until time.Time
}

// New returns a set that begins with the drained places.
func New(s *status.Status, drained []status.Place) *Links {
	l := &Links{status: s, flaps: map[discovery.Cable]*flapping{}, drained: drained}
	l.changed()
	return l
}

// NoteLosses counts flaps, and holds the cables that have had too many.
func (l *Links) NoteLosses(lost []discovery.Loss, now time.Time) {
	maps.DeleteFunc(l.flaps, func(_ discovery.Cable, f *flapping) bool { return f.until.IsZero() && now.Sub(f.last) > flapMemory })
	held := false
	for _, loss := range lost {
		if !loss.BetweenSwitches {
			continue
		}
		f := l.flaps[loss.Cable]
		if f == nil {
			f = &flapping{}
			l.flaps[loss.Cable] = f
		}
		f.name, f.count, f.last = loss.Name, f.count+1, now
		if f.count >= flapsToHold {
			f.until, held = now.Add(min(firstHold<<min(f.count-flapsToHold, 10), longestHold)), true
		}
	}
	if held {
		l.changed()
	}
}

// Expire ends the holds that have run their time, and reports whether there were any.
func (l *Links) Expire(now time.Time) (released bool) {
	for _, f := range l.flaps {
		if !f.until.IsZero() && !now.Before(f.until) {
			f.last, f.until, released = now, time.Time{}, true
		}
	}
	if released {
		l.changed()
	}
	return released
}

// NextRelease returns when the first hold ends, or zero.
func (l *Links) NextRelease() (next time.Time) {
	for _, f := range l.flaps {
		if !f.until.IsZero() && (next.IsZero() || f.until.Before(next)) {
			next = f.until
		}
	}
	return next
}

// Usable reports whether a cable is not held.
func (l *Links) Usable(c discovery.Cable) bool {
	return l.flaps[c] == nil || l.flaps[c].until.IsZero()
}

// Holding reports whether a switch has a cable that is held.
func (l *Links) Holding(guid uint64) bool {
	for cable, f := range l.flaps {
		if !f.until.IsZero() && slices.Contains(cable.GUIDs[:], guid) {
			return true
		}
	}
	return false
}

func (l *Links) changed() {
	var holds []status.Hold
	var faults []subnet.Fault
	for _, cable := range slices.SortedFunc(maps.Keys(l.flaps), compareCables) {
		if f, place := l.flaps[cable], placeOf(cable); !f.until.IsZero() {
			holds = append(holds, status.Hold{Place: place, Flaps: f.count, Until: f.until})
			faults = append(faults, subnet.Fault{Kind: "flapping", GUID: place.GUID, Port: place.Port, Message: fmt.Sprintf(
				"the cable from %s has gone down %d times, and is held out of routing for %v", f.name, f.count, f.until.Sub(f.last))})
		}
	}
	l.status.Update(func(s *status.State) { s.Held, s.Drained = holds, l.drained })
	l.status.SetFaults("flaps", faults)
}

func placeOf(c discovery.Cable) status.Place { return status.Place{GUID: c.GUIDs[0], Port: c.Ports[0]} }

func compareCables(a, b discovery.Cable) int {
	return cmp.Or(slices.Compare(a.GUIDs[:], b.GUIDs[:]), slices.Compare(a.Ports[:], b.Ports[:]))
}

// Excluded lists a port of each excluded cable, those that are least bad to use first.
func (l *Links) Excluded(net *subnet.Subnet) []subnet.End {
	var places []status.Place
	for _, cable := range slices.SortedFunc(maps.Keys(l.flaps), compareCables) {
		if l.Usable(cable) {
			continue
		}
		if e, found := locate(net, placeOf(cable)); found && net.Port(e).Linked() && discovery.CableAt(net, e) == cable {
			places = append(places, placeOf(cable))
		}
	}
	// Where one of them is needed after all, the first is the least harm.
	places = append(places, l.drained...)
	return cablesAt(net, places)
}

// cablesAt lists the ports at some places that lead to other switches.
func cablesAt(net *subnet.Subnet, places []status.Place) (ends []subnet.End) {
	for _, place := range places {
		e, found := locate(net, place)
		for number := 0; found && number < len(net.Nodes[e.Node].Ports); number++ {
			if port := (subnet.End{Node: e.Node, Port: uint8(number)}); (e.Port == 0 || e == port) && net.IsTrunk(port) {
				ends = append(ends, port)
			}
		}
	}
	return ends
}

func locate(net *subnet.Subnet, place status.Place) (subnet.End, bool) {
	for i, n := range net.Switches() {
		if n.Info.GUID() == place.GUID && place.Port <= n.Info.Ports() {
			return subnet.End{Node: i, Port: place.Port}, true
		}
	}
	return subnet.End{}, false
}
