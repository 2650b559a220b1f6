package repair

import (
	"math"
	"slices"

	"github.com/weft-sm/weft/routing/internal/graph"
	"github.com/weft-sm/weft/routing/internal/graph/wiring"
	"github.com/weft-sm/weft/routing/internal/verify/dependency"
)

// A rerouter reroutes the broken entries of one column after another.
type rerouter struct {
	*column
	// mayMove allows entries that deliver to change, as a last resort.
	mayMove bool
	pass    uint8
	// listed holds the switches of the column whose entries were found broken.
	listed []int32
	// sources holds those of them that have hosts, and whose load is not on any route.
	sources  []int32
	frontier frontier
	trail    []int32
	exits    []exit
	// knownFeeders is by channel. detours holds the channels that last repaired a switch's own route, by switch.
	knownFeeders map[int32][]switchPort
	detours      map[int32][]int32
	searches     uint32
	edits        *editor
	// moved counts the entries that were changed although they delivered.
	moved int
}

func (m *rerouter) open(lid int) {
	m.column.open(lid)
	m.listed, m.sources, m.pass = m.listed[:0], m.sources[:0], 0
}

func (m *rerouter) list(s int32) {
	if h := m.hop(s); !h.listed {
		h.listed, m.listed = true, append(m.listed, s)
	}
}

// markBroken marks an entry as broken. It must come before anything asks for a depth that depends on it.
func (m *rerouter) markBroken(s int32) {
	if h := m.hop(s); !h.listed && m.Wires.Switches[s].Present {
		m.list(s)
		h.depth = broken
		if m.weight(s) > 0 {
			h.unserved, m.sources = true, append(m.sources, s)
		}
	}
}

// markUpstream adds every entry that led to a broken one in the tables of an earlier state.
func (m *rerouter) markUpstream(old *State) {
	for i := 0; i < len(m.listed); i++ { //nolint:intrange // the list grows
		for _, in := range m.feeders(old, m.Wires.Channel(m.listed[i], m.hop(m.listed[i]).port)) {
			if m.hop(in.s).port == in.port {
				m.markBroken(in.s)
			}
		}
	}
}

type switchPort struct {
	s    int32
	port uint8
}

// feeders lists the ports from which routes may come to a channel. Where all turns are on record,
// they rule out most neighbours without a look at their tables.
func (m *rerouter) feeders(old *State, channel int32) []switchPort {
	list, known := m.knownFeeders[channel]
	if known {
		return list
	}
	s, _ := m.Wires.Split(channel)
	recorded := old.Scope == dependency.AllTraffic && old.Lanes == nil && int(channel) < len(old.Wires.Channels) && old.Wires.Channels[channel].Peer >= 0
	for port, far := range m.Wires.Ports(s) {
		if far.Peer < 0 {
			continue
		}
		onRecord := recorded && old.Wires.Has(m.Wires.Channel(s, uint8(port)), far)
		if !onRecord || old.turns.Has(dependency.Turn{From: m.Wires.Channel(far.Peer, far.PeerPort), To: channel}) {
			list = append(list, switchPort{far.Peer, far.PeerPort})
		}
	}
	m.knownFeeders[channel] = list
	return list
}

// carry adds load to the route from s.
func (m *rerouter) carry(s int32, load int64) {
	for _, channel := range m.routeOf(s) {
		m.load[channel] += load
	}
}

// repair reroutes the broken entries, and reports whether it found every wanted route that the cables allow.
// Under lenient limits it finds what it can.
func (m *rerouter) repair(origin origin) bool {
	last, port := m.Wires.Split(m.home)
	if m.depth(last) == broken && !m.Wires.IsUnseen(m.home) && !m.limits.isFrozen(last) {
		m.list(last)
		m.hop(last).port = port
	}
	for _, s := range m.listed {
		if (s == last || m.limits != nil) && m.next(s) == wiring.Arrived {
			m.hop(s).depth = 1
		}
	}
	for i := 0; origin == kept && i < len(m.listed); i++ {
		m.keepRoute(m.listed[i])
	}
	hosts := m.routeHosts(origin != inUse)
	return (hosts || m.limits.isLenient()) && m.routeOthers(origin == sketched)
}

// An origin says where the entries of a column come from.
type origin int

const (
	inUse origin = iota
	// proposed entries are the engine's, and are kept wherever they are safe.
	proposed
	// sketched entries are the same, but the engine had no opinion on the empty ones.
	sketched
	// kept entries have not been proved, but all are kept that can be.
	kept
)

// hostRules are tried in turn.
var hostRules = []rule{
	{hosts: true, visits: 4, fitting: true},
	{hosts: true, visits: 8, slack: anyLength},
	{hosts: true, visits: 8, slack: anyLength, invasive: true},
}

func (m *rerouter) routeHosts(trusted bool) bool {
	waiting := m.sources
	if trusted {
		waiting = m.serve(waiting, m.keepRoute)
	}
	waiting = m.serve(waiting, m.sidestepLostCable)
	if len(waiting) == 0 {
		return true
	}
	m.estimate()
	waiting = slices.DeleteFunc(waiting, m.isCutOff)
	slices.SortStableFunc(waiting, func(a, b int32) int { return int(m.hop(a).least - m.hop(b).least) })
	for _, r := range hostRules {
		if !r.invasive || m.mayMove {
			waiting = m.serve(waiting, func(s int32) bool { return m.reroute(s, r) })
		}
	}
	return len(waiting) == 0
}

// isCutOff needs estimate.
func (m *rerouter) isCutOff(s int32) bool { return m.depth(s) == broken && m.hop(s).least == anyLength }

// serve puts the load of the sources that find a route on it, and returns the others.
func (m *rerouter) serve(sources []int32, find func(s int32) bool) []int32 {
	return slices.DeleteFunc(sources, func(s int32) bool {
		if !find(s) {
			return false
		}
		m.carry(s, m.weight(s))
		m.hop(s).unserved = false
		return true
	})
}

func (m *rerouter) reroute(s int32, r rule) bool {
	if m.depth(s) != broken {
		return m.keepRoute(s) || r.invasive && m.search(s, r)
	}
	// Changing an entry further on is better, since that serves other sources too.
	least, next := m.hop(s).least, m.next(s)
	if next >= 0 && m.depth(next) != broken && m.depth(next) < least && m.canJoin(m.Wires.Channel(s, m.hop(s).port), r) && m.keepRoute(s) {
		return true
	}
	mustChange := next < 0 || m.depth(next) == broken && m.hop(next).least >= least
	return r.fitting && mustChange && m.sidestep(s, least, math.MaxInt) || m.search(s, r)
}

// sidestepLostCable settles for a route that is no longer than the lost one, without looking for the shortest.
func (m *rerouter) sidestepLostCable(s int32) bool {
	h := m.hop(s)
	return h.former > 0 && h.depth == broken && m.sidestep(s, h.former, fewChoices)
}

// keepRoute accepts the entries from source on as they stand, if they arrive safely.
func (m *rerouter) keepRoute(source int32) bool {
	path, s := m.trail[:0], source
	for m.depth(s) == broken {
		next := m.next(s)
		if next < 0 || len(path) == len(m.hops) {
			return false
		}
		path, s = append(path, m.Wires.Channel(s, m.hop(s).port)), next
	}
	return m.adopt(source, path)
}

// adopt sends source along a path, which ends at a switch that delivers, if that is safe.
func (m *rerouter) adopt(source int32, path []int32) bool {
	own, joined := len(path), source
	if own > 0 {
		joined = m.Wires.Channels[path[own-1]].Peer
	}
	m.trail = m.route(path, joined)
	if !m.conclude(m.admitOwn(source, m.trail) && m.admitPassed(m.trail, own)) {
		return false
	}
	m.settle(m.trail[:own])
	return true
}

// estimate sets the least depth of every broken entry that a search can reach.
func (m *rerouter) estimate() {
	var queue []int32
	for i := 0; i < len(m.listed); i++ { //nolint:intrange // the list grows
		s := m.listed[i]
		h := m.hop(s)
		if h.depth != broken {
			continue
		}
		h.least = anyLength
		for port, far := range m.Wires.Ports(s) {
			if m.beyond(s, uint8(port)) < 0 {
				continue
			}
			if depth := m.depth(far.Peer); depth == broken {
				m.list(far.Peer)
			} else {
				h.least = min(h.least, depth+1)
			}
		}
		if h.least < anyLength {
			queue = append(queue, s)
		}
	}
	for i := 0; i < len(queue); i++ {
		least := m.hop(queue[i]).least + 1
		for _, far := range m.Wires.Ports(queue[i]) {
			if far.Peer < 0 || m.beyond(far.Peer, far.PeerPort) < 0 {
				continue
			}
			if h := m.hop(far.Peer); h.depth == broken && h.least > least {
				h.least, queue = least, append(queue, far.Peer)
			}
		}
	}
}

// Limits on the first, cheap searches for routes from and to switches.
const (
	// failuresPerColumn is the number of fruitless searches after which only neighbours are tried.
	failuresPerColumn = 16
	// effortPerRepair is the number of vertices that searches for cycles may visit.
	effortPerRepair = 100_000
)

// routeOthers reroutes from and to switches, and reports as repair does.
// It leaves the empty entries that are not wanted alone, unless told to fill them.
func (m *rerouter) routeOthers(fill bool) bool {
	for _, r := range []rule{{visits: 1, fitting: true}, {visits: 2}} {
		m.pass++
		failures := 0
		var attempt func(s int32)
		attempt = func(s int32) {
			h := m.hop(s)
			if h.tried == m.pass || m.depth(s) != broken || h.was == graph.NoPort && !fill && !m.wanted(s) {
				return
			}
			h.tried = m.pass
			// Repairing the entry nearest to the damage may be enough for all that lead to it.
			next := m.next(s)
			if next >= 0 {
				attempt(next)
			}
			if h.depth != broken || !r.fitting && m.turns != nil && m.turns.Effort > effortPerRepair {
				return
			}
			if next >= 0 && m.depth(next) != broken && m.canJoin(m.Wires.Channel(s, h.port), r) && m.keepRoute(s) {
				return
			}
			if failures == failuresPerColumn {
				r.visits = 0
			}
			if (!r.fitting || !m.repeatDetour(s)) && !m.search(s, r) {
				failures++
			}
		}
		for _, s := range m.listed {
			attempt(s)
		}
	}
	return m.routeWanted()
}

// routeWanted spares no effort on those that are still lacking.
func (m *rerouter) routeWanted() bool {
	lacking := func(s int32) bool { return m.depth(s) == broken && m.wanted(s) }
	if !slices.ContainsFunc(m.listed, lacking) {
		return true
	}
	m.estimate()
	for _, s := range slices.Clone(m.listed) {
		if !lacking(s) || m.isCutOff(s) || m.search(s, rule{visits: 8}) {
			continue
		}
		found := m.mayMove && m.search(s, rule{visits: 8, invasive: true})
		if !found && !m.limits.isLenient() {
			return false
		}
	}
	return true
}

// finish empties the entries that are still broken, and then proves the rest afresh, trusting
// nothing that the searches noted: each must arrive, by turns that are in the set.
func (m *rerouter) finish() bool {
	for _, s := range m.listed {
		if h := m.hop(s); h.depth == broken {
			h.port, m.whole = graph.NoPort, m.whole && !m.required(s)
		} else {
			h.depth = unknown
		}
	}
	for _, s := range m.listed {
		h := m.hop(s)
		if h.port != graph.NoPort && (m.depth(s) == broken || !m.proved(s)) {
			return false
		}
		if h.port != h.was && !m.limits.isFrozen(s) {
			m.edits.set(s, m.lid, h.port)
		}
	}
	return true
}

func (m *rerouter) proved(s int32) bool {
	return m.eachOwnTurn(s, m.routeOf(s), func(u dependency.Turn) bool { return m.turns.Has(u) && m.turns.Fits(u) })
}
