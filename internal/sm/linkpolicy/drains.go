package linkpolicy

import (
	"errors"
	"fmt"
	"slices"

	"github.com/weft-sm/weft/internal/subnet"
	"github.com/weft-sm/weft/internal/telemetry/status"
)

// Drained lists what the operator has drained.
func (l *Links) Drained() []status.Place { return l.drained }

// spineEndPorts is how many end ports, such as an aggregation node, do not make a switch a leaf.
const spineEndPorts = 2

// Drain keeps routes off a cable between switches or, with port 0, off a whole switch.
func (l *Links) Drain(net *subnet.Subnet, place status.Place) error {
	e, found := locate(net, place)
	switch {
	case !found:
		return fmt.Errorf("the fabric has no switch %#016x with a port %d", place.GUID, place.Port)
	case place.Port == 0 && len(net.EndPortsOf(e.Node))-1 > spineEndPorts:
		return fmt.Errorf("%s is the only way to its hosts, so it cannot be drained", net.Nodes[e.Node].Name())
	case place.Port != 0 && !net.IsTrunk(e):
		return fmt.Errorf("%s is not cabled to another switch", net.PortName(e))
	}
	if slices.Contains(l.drained, place) {
		return nil
	}
	drained := append(slices.Clip(l.drained), place)
	if piecesInUse(net, drained, drained) > piecesInUse(net, l.drained, drained) {
		return fmt.Errorf("%s is the last way between some hosts that is not drained", net.PortName(e))
	}
	l.drained = drained
	l.changed()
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
func (l *Links) Undrain(place status.Place) error {
	i := slices.Index(l.drained, place)
	if i < 0 {
		return errors.New("that place is not drained")
	}
	l.drained = slices.Concat(l.drained[:i], l.drained[i+1:])
	l.changed()
	return nil
}
