package linkpolicy

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/state/shared"
	"github.com/weft-sm/weft/internal/subnet"
	"github.com/weft-sm/weft/internal/telemetry/status"
)

// This file is the ports that are kept off. Each is a switch's, since an adapter could not be told to enable its own.

// Disables holds them by their places.
const Disables = shared.Kind[disable]("disabled")

type disable struct {
	status.Disabled
	// Undone means that the port has yet to be enabled, which may have to wait for its switch.
	Undone bool `json:"undone,omitempty"`
}

func (d disable) place() status.Place { return d.Ends[0].Place }

// Disable has a switch's port kept off, and fills in the Ends of what. With spare, it cuts off no switch.
func Disable(tx *shared.Tx, net *subnet.Subnet, place status.Place, what status.Disabled, spare bool) error {
	e, err := CheckDisable(tx, net, place, spare)
	if err != nil {
		return err
	}
	old, _ := Disables.Get(tx, nameOf(place))
	if what.Ends = old.Ends; net.Port(e).Linked() {
		what.Ends[1] = status.EndAt(net, net.Port(e).Peer)
	}
	what.Ends[0] = status.EndAt(net, e)
	if !old.Since.IsZero() && !old.Undone {
		what.Since, what.Reason = old.Since, cmp.Or(what.Reason, old.Reason)
	}
	Disables.Put(tx, nameOf(place), disable{Disabled: what})
	return nil
}

// CheckDisable finds a port, or says why it cannot be disabled.
func CheckDisable(r shared.Reader, net *subnet.Subnet, place status.Place, spare bool) (subnet.End, error) {
	e, found := locate(net, place)
	if !found || e.Port == 0 || net.Port(e).Info.State() < mad.Down {
		return e, fmt.Errorf("the fabric has no switch %#016x with a port %d", place.GUID, place.Port)
	}
	gone := endSet{}
	for _, d := range Disables.Values(r) {
		if other, found := locate(net, d.place()); found && !d.Undone && other != e && net.IsTrunk(other) {
			gone.add(net, other)
		}
	}
	if err := checkOff(net, e, gone, spare); err != nil {
		return e, fmt.Errorf("%s cannot be disabled: %w", net.PortName(e), err)
	}
	return e, nil
}

// checkOff says why a port must stay on while some cables are gone. With spare, no switch may be cut off.
func checkOff(net *subnet.Subnet, e subnet.End, gone endSet, spare bool) error {
	peer, home := net.Port(e).Peer, net.Owner(net.Local)
	switch {
	case net.Port(e).Linked() && peer == net.Local:
		return errors.New("it is the manager's own link")
	case !net.IsTrunk(e):
		return nil
	}
	answers := func(sw int32) bool { return !net.Nodes[sw].Ports[0].Silent }
	parts := joinSwitches(net, func(at subnet.End) bool {
		return at != e && at != peer && !gone[at] && answers(at.Node) && answers(net.Port(at).Peer.Node)
	})
	hosts := map[int32]int{}
	for sw := range net.Switches() {
		hosts[parts.of(sw)] += len(net.EndPortsOf(sw)) - 1
	}
	near, far := parts.of(e.Node), parts.of(peer.Node)
	if near != parts.of(home) {
		near, far = far, near
	}
	switch {
	case near == far && near == parts.of(home):
		return nil
	case !answers(e.Node) || near != parts.of(home):
		return errors.New("no way to its switch answers, so it could not be enabled again")
	case hosts[far] >= hosts[near]:
		return fmt.Errorf("that would cut the manager off from %d hosts, and leave it %d", hosts[far], hosts[near])
	case near != parts.of(e.Node):
		return fmt.Errorf("it is the last way to its switch, so it could not be enabled again; to cut that off, disable %s", net.PortName(peer))
	case spare:
		return errors.New("it is the last way to some switches")
	}
	return nil
}

// Enable has a port turned on that this or anything else has disabled.
func Enable(tx *shared.Tx, net *subnet.Subnet, place status.Place) error {
	d, known := Disables.Get(tx, nameOf(place))
	if e, found := locate(net, place); !known && found && e.Port != 0 && isOff(net, e) {
		d.Ends[0] = status.EndAt(net, e)
	} else if !known {
		return errors.New("that port is not disabled")
	}
	d.Undone = true
	Disables.Put(tx, nameOf(place), d)
	return nil
}

func isOff(net *subnet.Subnet, e subnet.End) bool {
	return net.Port(e).Info.PhysicalState() == mad.PhysicalDisabled
}

// FollowDisables takes in the records. It returns the switches at which they have changed, and
// whether a cable is back that routes had been taken off.
func (l *Links) FollowDisables() (switches []uint64, released bool) {
	before := l.disables
	l.disables, l.off = Disables.Values(l.records), map[status.Place]bool{}
	var shown []status.Disabled
	for _, d := range l.disables {
		if !d.Undone {
			l.off[d.place()], shown = true, append(shown, d.Disabled)
		}
		if slices.ContainsFunc(before, func(old disable) bool { return old.place() == d.place() && old.Undone == d.Undone }) {
			continue
		}
		switches = append(switches, d.place().GUID)
		if e, found := l.find(d.place()); d.Undone {
			released = released || found && l.net.IsTrunk(e)
			l.Pardon(d.place(), false)
		}
	}
	l.status.Update(func(s *status.State) { s.Disabled = shown })
	return switches, released
}

// Off returns the ports that are to be off. The map is never changed.
func (l *Links) Off() map[status.Place]bool { return l.off }

// Toggles are the ports that are not as they should be.
type Toggles struct{ Off, On []subnet.End }

// Toggles follows Observe. It leaves on what must not be disabled as the fabric is now, and raises a fault for that.
func (l *Links) Toggles() (t Toggles) {
	var faults []subnet.Fault
	var enabled []status.Place
	gone := endSet{}
	for _, d := range l.disables {
		switch e, found := l.find(d.place()); {
		case !found || e.Port == 0 || !l.net.Nodes[e.Node].IsSwitch() || l.net.Nodes[e.Node].Ports[0].Silent:
		case d.Undone && isOff(l.net, e):
			t.On = append(t.On, e)
		case d.Undone:
			enabled = append(enabled, d.place())
		case !isOff(l.net, e):
			if err := checkOff(l.net, e, gone, false); err != nil {
				faults = append(faults, l.net.FaultAt(e, subnet.Error, "not_disabled", "it is to be disabled, but stays on: %v", err))
			} else if t.Off = append(t.Off, e); l.net.IsTrunk(e) {
				gone.add(l.net, e)
			}
		}
	}
	if enabled != nil {
		// A note could overtake a change that disables one again. If this fails, the next sweep repeats it.
		l.records.Submit(func(tx *shared.Tx) error {
			for _, place := range enabled {
				if d, _ := Disables.Get(tx, nameOf(place)); d.Undone {
					Disables.Delete(tx, nameOf(place))
				}
			}
			return nil
		}, func(error) {})
	}
	l.status.SetFaults("disabled ports", faults)
	return t
}

// disabledTrunks lists the ports that are to be off, and still lead to other switches.
func (l *Links) disabledTrunks(net *subnet.Subnet) (ends []subnet.End) {
	for _, d := range l.disables {
		if e, found := l.find(d.place()); found && !d.Undone && net.IsTrunk(e) {
			ends = append(ends, e)
		}
	}
	return ends
}
