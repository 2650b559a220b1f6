package sweep

import (
	"cmp"
	"errors"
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
	// spineEndPorts is how many end ports, such as an aggregation node, do not make a switch a leaf.
	spineEndPorts = 2
)

// Avoids holds the cables that routes keep off unless they are the only way to something:
// those that flap, and those that the operator has drained. It outlives terms.
type Avoids struct {
	board   *status.Status
	flaps   map[discovery.Cable]*flapping
	drained []status.Place
	// version changes with the set of avoided cables.
	version uint64
}

type flapping struct {
	name        string
	count       int
	last, until time.Time
}

// NewAvoids returns a set that begins with the drained places.
func NewAvoids(b *status.Status, drained []status.Place) *Avoids {
	a := &Avoids{board: b, flaps: map[discovery.Cable]*flapping{}, drained: drained}
	a.changed()
	return a
}

func (a *Avoids) noteLosses(lost []discovery.Loss, now time.Time) {
	held := false
	for _, loss := range lost {
		if !loss.BetweenSwitches {
			continue
		}
		f := a.flaps[loss.Cable]
		if f == nil {
			f = &flapping{}
			a.flaps[loss.Cable] = f
		}
		f.name, f.count, f.last = loss.Name, f.count+1, now
		if f.count >= flapsToHold {
			f.until, held = now.Add(min(firstHold<<min(f.count-flapsToHold, 10), longestHold)), true
		}
	}
	if held {
		a.changed()
	}
}

// Expire ends the holds that have run their time, and reports whether there were any.
// It returns when to ask again, or zero.
func (a *Avoids) Expire(now time.Time) (released bool, next time.Time) {
	for cable, f := range a.flaps {
		switch {
		case f.until.IsZero():
			if now.Sub(f.last) > flapMemory {
				delete(a.flaps, cable)
			}
		case !now.Before(f.until):
			f.last, f.until, released = now, time.Time{}, true
		case next.IsZero() || f.until.Before(next):
			next = f.until
		}
	}
	if released {
		a.changed()
	}
	return released, next
}

func (a *Avoids) usable(c discovery.Cable) bool {
	return a.flaps[c] == nil || a.flaps[c].until.IsZero()
}

// Holding reports whether a switch has a cable that is held.
func (a *Avoids) Holding(guid uint64) bool {
	for cable, f := range a.flaps {
		if !f.until.IsZero() && slices.Contains(cable.GUIDs[:], guid) {
			return true
		}
	}
	return false
}

// Drained lists what the operator has drained.
func (a *Avoids) Drained() []status.Place { return a.drained }

// Drain keeps routes off a cable between switches or, with port 0, off a whole switch.
func (a *Avoids) Drain(net *subnet.Subnet, place status.Place) error {
	e, found := locate(net, place)
	switch {
	case !found:
		return fmt.Errorf("the fabric has no switch %#016x with a port %d", place.GUID, place.Port)
	case place.Port == 0 && isLeaf(net, e.Node):
		return fmt.Errorf("%s is the only way to its hosts, so it cannot be drained", net.Nodes[e.Node].Name())
	case place.Port != 0 && !betweenSwitches(net, e):
		return fmt.Errorf("%s is not cabled to another switch", net.PortName(e))
	}
	if slices.Contains(a.drained, place) {
		return nil
	}
	drained := append(slices.Clip(a.drained), place)
	if piecesInUse(net, drained, drained) > piecesInUse(net, a.drained, drained) {
		return fmt.Errorf("%s is the last way between some hosts that is not drained", net.PortName(e))
	}
	a.drained = drained
	a.changed()
	return nil
}

// piecesInUse counts the parts with hosts into which a fabric falls without the cables of some places.
// The few hosts of a switch that is itself drained do not count.
func piecesInUse(net *subnet.Subnet, removed, drained []status.Place) int {
	f := net.Topology()
	for _, e := range cablesAt(net, removed) {
		f.Disconnect(e)
	}
	pieces, inUse := findPieces(f), map[int32]bool{}
	for sw, n := range net.Switches() {
		if len(net.EndPortsOf(sw)) > 1 && !slices.Contains(drained, status.Place{GUID: n.Info.GUID()}) {
			inUse[pieces.of[sw]] = true
		}
	}
	return len(inUse)
}

// Undrain lets routes use a drained place again.
func (a *Avoids) Undrain(place status.Place) error {
	i := slices.Index(a.drained, place)
	if i < 0 {
		return errors.New("that place is not drained")
	}
	a.drained = slices.Concat(a.drained[:i], a.drained[i+1:])
	a.changed()
	return nil
}

func (a *Avoids) changed() {
	a.version++
	var holds []status.Hold
	var faults []subnet.Fault
	for _, cable := range slices.SortedFunc(maps.Keys(a.flaps), compareCables) {
		if f, place := a.flaps[cable], placeOf(cable); !f.until.IsZero() {
			holds = append(holds, status.Hold{Place: place, Flaps: f.count, Until: f.until})
			faults = append(faults, subnet.Fault{Kind: "flapping", GUID: place.GUID, Port: place.Port, Message: fmt.Sprintf(
				"the cable from %s has gone down %d times, and is held out of routing for %v", f.name, f.count, f.until.Sub(f.last))})
		}
	}
	a.board.Update(func(s *status.State) { s.Held, s.Drained = holds, a.drained })
	a.board.SetFaults("flaps", faults)
}

func placeOf(c discovery.Cable) status.Place { return status.Place{GUID: c.GUIDs[0], Port: c.Ports[0]} }

func compareCables(a, b discovery.Cable) int {
	return cmp.Or(slices.Compare(a.GUIDs[:], b.GUIDs[:]), slices.Compare(a.Ports[:], b.Ports[:]))
}

// ends lists a port of each avoided cable, those that are least bad to use first.
func (a *Avoids) ends(net *subnet.Subnet, deaf []int32) []subnet.End {
	var places []status.Place
	for _, cable := range slices.SortedFunc(maps.Keys(a.flaps), compareCables) {
		if a.usable(cable) {
			continue
		}
		if e, found := locate(net, placeOf(cable)); found && net.Port(e).Linked() && discovery.CableAt(net, e) == cable {
			places = append(places, placeOf(cable))
		}
	}
	// Where one of them is needed after all, the first is the least harm.
	places = append(places, a.drained...)
	for _, sw := range slices.Sorted(slices.Values(deaf)) {
		places = append(places, status.Place{GUID: net.Nodes[sw].Info.GUID()})
	}
	return cablesAt(net, places)
}

// cablesAt lists the ports at some places that lead to other switches.
func cablesAt(net *subnet.Subnet, places []status.Place) (ends []subnet.End) {
	for _, place := range places {
		e, found := locate(net, place)
		for number := 0; found && number < len(net.Nodes[e.Node].Ports); number++ {
			if port := (subnet.End{Node: e.Node, Port: uint8(number)}); (e.Port == 0 || e == port) && betweenSwitches(net, port) {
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

func betweenSwitches(net *subnet.Subnet, e subnet.End) bool {
	p := net.Port(e)
	return p.Linked() && net.Nodes[p.Peer.Node].IsSwitch()
}

func isLeaf(net *subnet.Subnet, sw int32) bool { return len(net.EndPortsOf(sw))-1 > spineEndPorts }
