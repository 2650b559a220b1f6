package routestate

import (
	"cmp"
	"slices"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/hw/topology"
	"github.com/weft-sm/weft/internal/sm/linkpolicy"
	"github.com/weft-sm/weft/internal/subnet"
	"github.com/weft-sm/weft/routing"
	"github.com/weft-sm/weft/routing/lft"
)

// This file tells routing what it cannot change and what cannot be seen.

// frozenAfter is the failures in a row after which an update no longer waits for a switch.
const frozenAfter = 2

// A failure is what is known of a switch that has not taken a write since it failed a read or a write.
type failure struct {
	// count is of the failures in a row by one directed route, which may be what is at fault.
	count int
	route subnet.Route
	// unconfirmed is the row whose write has failed, unless the switch has been read since.
	unconfirmed *lft.Row
}

func (r *Routes) fail(sw int32) *failure {
	if r.failures[sw] == nil {
		r.failures[sw] = new(failure)
	}
	f := r.failures[sw]
	f.count, f.route = r.strikes(sw)+1, r.net.Nodes[sw].Route
	return f
}

func (r *Routes) strikes(sw int32) int {
	if f := r.failures[sw]; f != nil && f.route == r.net.Nodes[sw].Route {
		return f.count
	}
	return 0
}

// limits is what a plan has to put up with.
type limits struct {
	frozen []routing.Frozen
	// unknown holds the switches that forward by a table which has never been read.
	unknown []int32
}

func (r *Routes) findLimits(s Surroundings) (l limits) {
	for sw, n := range r.net.Switches() {
		switch {
		case r.strikes(sw) < frozenAfter && !s.OutOfTouch(sw):
		case r.net.Tables[sw] == nil && n.Carrying() && r.net.Owner(r.net.Local) != sw:
			l.unknown = append(l.unknown, sw)
		default:
			l.frozen = append(l.frozen, routing.Frozen{Node: sw, Unconfirmed: cmp.Or(r.failures[sw], &failure{}).unconfirmed})
		}
	}
	return l
}

func (l *limits) switches() []int32 {
	switches := slices.Clone(l.unknown)
	for _, f := range l.frozen {
		switches = append(switches, f.Node)
	}
	return switches
}

// describe returns what is in the fabric. It leaves out the unknown switches, and the cables at
// frozen ones that carry nothing yet, which stay down.
func (l *limits) describe(net *subnet.Subnet, cabling *subnet.Cabling) routing.Installed {
	cabled, unread := cabling.Of(net)
	in := routing.Installed{Fabric: cabled, Tables: net.Tables, Frozen: l.frozen, Unread: unread}
	var gone []subnet.End
	for _, sw := range l.switches() {
		unknown := slices.Contains(l.unknown, sw)
		for number, p := range net.Nodes[sw].Ports {
			e, live := subnet.End{Node: sw, Port: uint8(number)}, p.Info.State() == mad.Active
			if p.Linked() && (unknown || net.IsTrunk(e) && !live) {
				gone = append(gone, e)
			}
			if unknown && live && net.IsTrunk(e) {
				in.Unread = append(in.Unread, p.Peer)
			}
		}
	}
	if len(gone) > 0 {
		in.Fabric = linkpolicy.Disconnected(cabled, gone)
	}
	for _, sw := range l.unknown {
		in.Fabric.Nodes[sw] = topology.Node{}
	}
	return in
}
