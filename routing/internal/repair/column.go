package repair

import (
	"github.com/weft-sm/weft/routing/internal/graph"
	"github.com/weft-sm/weft/routing/internal/graph/wiring"
	"github.com/weft-sm/weft/routing/internal/verify/dependency"
)

// A column is the entries that all switches have for one LID. It reads only those that are asked for.
type column struct {
	*State
	window wiring.Window
	// untried marks the switches whose whole rows are proposals, not routes in use.
	untried []bool
	lid     int
	home    int32
	// limits is nil unless the column has some.
	limits *limits
	stamp  uint32
	hops   []hop
	path   []int32
}

// A hop is one switch's entry in a column.
type hop struct {
	stamp uint32
	// depth is the number of switches that the route visits, or else unknown or broken.
	depth int16
	// least is a lower bound on the depth that a broken entry can be given.
	least int16
	// former is the depth that a source had before its own cable was lost, or 0.
	former    int16
	port, was uint8
	// listed is set for an entry that was found broken, even after it is repaired.
	listed bool
	// unserved is set while the load of the switch's hosts is on no route.
	unserved bool
	// tried is the last pass that took up the entry.
	tried uint8
	// visits counts the times that the search with the given number has gone on from here.
	visits uint8
	search uint32
}

const (
	unknown = 0
	broken  = -1
)

func newColumn(st *State, untried []bool) *column {
	return &column{State: st, window: wiring.NewWindow(st.rows), untried: untried, hops: make([]hop, len(st.rows))}
}

func (c *column) open(lid int) {
	c.lid, c.home = lid, c.Wires.Home[lid]
	c.stamp++
}

func (c *column) hop(s int32) *hop {
	h := &c.hops[s]
	if h.stamp != c.stamp {
		port := c.window.Entry(s, c.lid)
		*h = hop{stamp: c.stamp, port: port, was: port}
		if c.limits != nil && c.limits.forbid(s, port) {
			h.port = graph.NoPort
		}
		if c.untried != nil && c.untried[s] {
			h.depth = broken
		}
	}
	return h
}

func (c *column) next(s int32) int32 { return c.Wires.Next(s, c.hop(s).port, c.home) }

// depth follows the entry of s, which may also be a result of next.
func (c *column) depth(s int32) int16 {
	switch s {
	case wiring.Arrived:
		return 0
	case wiring.Nothing:
		return broken
	}
	h := c.hop(s)
	if h.depth == unknown {
		h.depth = broken // which is what a loop finds
		if further := c.depth(c.Wires.Next(s, h.port, c.home)); further != broken {
			h.depth = further + 1
		}
	}
	return h.depth
}

// route appends the switch-to-switch channels from s, which must deliver.
func (c *column) route(path []int32, s int32) []int32 {
	for {
		channel := c.Wires.Channel(s, c.hop(s).port)
		s = c.Wires.Channels[channel].Peer
		if s < 0 {
			return path
		}
		path = append(path, channel)
	}
}

// beyond returns the switch that a new entry of s would lead to, or Nothing if it may not name the port.
func (c *column) beyond(s int32, port uint8) int32 {
	channel := c.Wires.Channel(s, port)
	if c.limits != nil && (c.Wires.IsClosed(channel) || c.limits.forbid(s, port) || c.limits.isFrozen(s) && port != c.hop(s).port) {
		return wiring.Nothing
	}
	return max(c.Wires.Channels[channel].Peer, wiring.Nothing)
}

// routeOf is like route, but its result lasts only until the next call.
func (c *column) routeOf(s int32) []int32 {
	c.path = c.route(c.path[:0], s)
	return c.path
}

// weight is the load that the hosts of s put on their route.
func (c *column) weight(s int32) int64 {
	return int64(c.Wires.Switches[s].Hosts) * share(c.Wires, c.home)
}

// eachOwnTurn is EachTurn for the traffic that starts at s, if that is in scope.
func (c *column) eachOwnTurn(s int32, path []int32, accept func(dependency.Turn) bool) bool {
	return !c.Sends(s, c.home) || c.EachTurn(path, true, c.SLs(s, c.home), accept)
}

// admitOwn puts a path on trial for the traffic that starts at s.
func (c *column) admitOwn(s int32, path []int32) bool {
	return c.eachOwnTurn(s, path, c.turns.Add)
}

func (c *column) required(s int32) bool { return c.requires(s, c.home) }

// wanted reports whether a route is worth any effort.
func (c *column) wanted(s int32) bool {
	if c.Wires.IsUnseen(c.home) {
		return c.Wires.Switches[s].Hosts > 0
	}
	return c.connectsAll || c.required(s)
}
