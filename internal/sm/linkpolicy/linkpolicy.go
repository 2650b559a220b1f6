// Package linkpolicy decides which cables routes keep off, and gathers the evidence against bad ones.
package linkpolicy

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/weft-sm/weft/internal/sm/discovery"
	"github.com/weft-sm/weft/internal/state/shared"
	"github.com/weft-sm/weft/internal/subnet"
	"github.com/weft-sm/weft/internal/telemetry/status"
)

// Links holds the cables that routes keep off unless they are the only way to something:
// those that are held for their troubles, and those that are drained or about to be disabled. It outlives terms.
type Links struct {
	status  *status.Status
	records *shared.Store
	drained []status.Place
	// disables are as last followed, and off has those that are not undone.
	disables []disable
	off      map[status.Place]bool

	// net has the nodes as they were last discovered, and indexes finds them by GUID, once it is needed.
	net      *subnet.Subnet
	indexes  map[uint64]int32
	suspects map[discovery.Cable]*suspect
	// due is when Review is next needed, or zero.
	due     time.Time
	unsaved bool
}

// New returns a set that begins with what some records hold.
func New(s *status.Status, records *shared.Store) *Links {
	l := &Links{status: s, records: records, drained: Drained(records), net: &subnet.Subnet{}, suspects: map[discovery.Cable]*suspect{}}
	l.changed()
	return l
}

func (l *Links) changed() { l.status.Update(func(s *status.State) { s.Drained = l.drained }) }

// Usable reports whether a cable is neither held nor to be disabled.
func (l *Links) Usable(c discovery.Cable) bool {
	return (l.suspects[c] == nil || !l.suspects[c].Held) && !l.isDisabled(c)
}

func (l *Links) isDisabled(c discovery.Cable) bool {
	return l.off[status.Place{GUID: c.GUIDs[0], Port: c.Ports[0]}] || l.off[status.Place{GUID: c.GUIDs[1], Port: c.Ports[1]}]
}

// Holding reports whether a switch has a cable that is held because it flaps.
func (l *Links) Holding(guid uint64) bool {
	for cable, s := range l.suspects {
		if s.Held && s.Troubles[flapping].Standing && slices.Contains(cable.GUIDs[:], guid) {
			return true
		}
	}
	return false
}

func compareCables(a, b discovery.Cable) int {
	return cmp.Or(slices.Compare(a.GUIDs[:], b.GUIDs[:]), slices.Compare(a.Ports[:], b.Ports[:]))
}

// Excluded lists a port of each excluded cable, those that are least bad to use first.
func (l *Links) Excluded(net *subnet.Subnet) (ends []subnet.End) {
	for _, cable := range slices.SortedFunc(maps.Keys(l.suspects), compareCables) {
		if s := l.suspects[cable]; s.Held && s.linked {
			ends = append(ends, s.at)
		}
	}
	// Where one of them is needed after all, the first is the least harm.
	return slices.Concat(ends, CablesAt(net, l.drained), l.disabledTrunks(net))
}

// CablesAt lists the ports at some places that lead to other switches.
func CablesAt(net *subnet.Subnet, places []status.Place) (ends []subnet.End) {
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

// find is locate for many places in a row, and for adapters too.
func (l *Links) find(place status.Place) (subnet.End, bool) {
	if l.indexes == nil {
		l.indexes = make(map[uint64]int32, len(l.net.Nodes))
		for i, n := range l.net.All() {
			l.indexes[n.Info.GUID()] = i
		}
	}
	i, found := l.indexes[place.GUID]
	return subnet.End{Node: i, Port: place.Port}, found && int(place.Port) < len(l.net.Nodes[i].Ports)
}

// SwitchEnd returns a switch's port itself, and for another the one that it is cabled to.
func (l *Links) SwitchEnd(place status.Place) status.Place {
	if e, found := l.find(place); found && !l.net.Nodes[e.Node].IsSwitch() && l.net.Port(e).Linked() {
		return status.EndAt(l.net, l.net.Port(e).Peer).Place
	}
	return place
}
