package linkpolicy

import (
	"errors"
	"fmt"
	"slices"

	"github.com/weft-sm/weft/internal/state/shared"
	"github.com/weft-sm/weft/internal/state/statedir"
	"github.com/weft-sm/weft/internal/subnet"
	"github.com/weft-sm/weft/internal/telemetry/status"
)

// Drains holds the places that the operator has drained.
const Drains = shared.Kind[drain]("drains")

type drain struct {
	GUID statedir.Hex `json:"guid"`
	Port uint8        `json:"port"`
	// Order is higher for one that was drained later.
	Order int `json:"order"`
}

func nameOf(p status.Place) string { return fmt.Sprintf("%#016x:%d", p.GUID, p.Port) }

// Drained lists the places in the order in which they were drained.
func Drained(r shared.Reader) (places []status.Place) {
	drains := Drains.Values(r)
	slices.SortStableFunc(drains, func(a, b drain) int { return a.Order - b.Order })
	for _, d := range drains {
		places = append(places, status.Place{GUID: uint64(d.GUID), Port: d.Port})
	}
	return places
}

// SetDrained takes the places to keep routes off, and reports whether any is new and whether any is gone.
func (l *Links) SetDrained(drained []status.Place) (more, fewer bool) {
	lacks := func(list []status.Place) func(status.Place) bool {
		return func(p status.Place) bool { return !slices.Contains(list, p) }
	}
	more, fewer = slices.ContainsFunc(drained, lacks(l.drained)), slices.ContainsFunc(l.drained, lacks(drained))
	if more || fewer {
		l.drained = drained
		l.changed()
	}
	return more, fewer
}

// spineEndPorts is how many end ports, such as an aggregation node, do not make a switch a leaf.
const spineEndPorts = 2

// Drain keeps routes off a cable between switches or, with port 0, off a whole switch.
func Drain(tx *shared.Tx, net *subnet.Subnet, place status.Place) error {
	err := CheckDrain(tx, net, place)
	if _, drained := Drains.Get(tx, nameOf(place)); err == nil && !drained {
		RecordDrain(tx, place)
	}
	return err
}

// CheckDrain says why a place cannot be drained.
func CheckDrain(r shared.Reader, net *subnet.Subnet, place status.Place) error {
	e, found := locate(net, place)
	switch {
	case !found:
		return fmt.Errorf("the fabric has no switch %#016x with a port %d", place.GUID, place.Port)
	case place.Port == 0 && len(net.EndPortsOf(e.Node))-1 > spineEndPorts:
		return fmt.Errorf("%s is the only way to its hosts, so it cannot be drained", net.Nodes[e.Node].Name())
	case place.Port != 0 && !net.IsTrunk(e):
		return fmt.Errorf("%s is not cabled to another switch", net.PortName(e))
	}
	before := Drained(r)
	if slices.Contains(before, place) {
		return nil
	}
	drained := append(slices.Clip(before), place)
	if piecesInUse(net, drained, drained) > piecesInUse(net, before, drained) {
		return fmt.Errorf("%s is the last way between some hosts that is not drained", net.PortName(e))
	}
	return nil
}

// RecordDrain is Drain without its checks.
func RecordDrain(tx *shared.Tx, place status.Place) {
	order := 0
	for _, d := range Drains.All(tx) {
		order = max(order, d.Order+1)
	}
	Drains.Put(tx, nameOf(place), drain{statedir.Hex(place.GUID), place.Port, order})
}

// piecesInUse counts the parts with hosts into which a fabric falls without the cables of some places.
// The few hosts of a switch that is itself drained do not count.
func piecesInUse(net *subnet.Subnet, removed, drained []status.Place) int {
	gone := endSet{}
	for _, e := range CablesAt(net, removed) {
		gone.add(net, e)
	}
	pieces, inUse := joinSwitches(net, func(e subnet.End) bool { return !gone[e] }), map[int32]bool{}
	for sw, n := range net.Switches() {
		if len(net.EndPortsOf(sw)) > 1 && !slices.Contains(drained, status.Place{GUID: n.Info.GUID()}) {
			inUse[pieces.of(sw)] = true
		}
	}
	return len(inUse)
}

// Undrain lets routes use a drained place again.
func Undrain(tx *shared.Tx, place status.Place) error {
	if _, drained := Drains.Get(tx, nameOf(place)); !drained {
		return errors.New("that place is not drained")
	}
	Drains.Delete(tx, nameOf(place))
	return nil
}
