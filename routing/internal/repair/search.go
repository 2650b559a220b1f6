package repair

import (
	"container/heap"
	"math"
	"slices"

	"github.com/weft-sm/weft/routing/internal/graph/wiring"
)

// A rule limits one search for a route.
type rule struct {
	// hosts is set for a route between hosts, which should be short and lightly loaded.
	// Any other route joins the nearest one that works.
	hosts bool
	// slack is how many hops a host route may take beyond the least.
	slack int16
	// visits is how often the search may go on from one switch.
	visits uint8
	// fitting allows only turns that need no search for a cycle.
	fitting bool
	// invasive allows entries that deliver to change.
	invasive bool
}

const anyLength = math.MaxInt16 / 2

// A step is the last channel of a path that a search has in view.
type step struct {
	channel, parent int32
	// Paths are taken up in the order of these fields.
	moves, length, changes int16
	cost                   float64
	hops                   int16
	// joins is set if the path goes on along the route of the switch that it has reached.
	joins bool
}

// A frontier is a heap of indexes of steps.
type frontier struct {
	steps []step
	open  []int32
}

func (f *frontier) Len() int      { return len(f.open) }
func (f *frontier) Swap(i, j int) { f.open[i], f.open[j] = f.open[j], f.open[i] }
func (f *frontier) Push(any)      { f.open = append(f.open, int32(len(f.steps)-1)) }
func (f *frontier) Pop() any      { f.open = f.open[:len(f.open)-1]; return nil }

func (f *frontier) Less(i, j int) bool {
	a, b := &f.steps[f.open[i]], &f.steps[f.open[j]]
	switch {
	case a.moves != b.moves:
		return a.moves < b.moves
	case a.length != b.length:
		return a.length < b.length
	case a.changes != b.changes:
		return a.changes < b.changes
	}
	return a.cost < b.cost
}

// search gives a broken switch the best route that the rule allows, through other broken switches
// to one that delivers.
func (m *rerouter) search(source int32, r rule) bool {
	m.searches++
	f := &m.frontier
	f.steps, f.open = f.steps[:0], f.open[:0]
	m.expand(source, source, -1, r)
	for f.Len() > 0 {
		at := f.open[0]
		heap.Pop(f)
		last := f.steps[at]
		reached := m.Wires.Channels[last.channel].Peer
		if !last.joins && m.visits(reached) >= r.visits {
			continue
		}
		path := m.pathTo(at)
		own := len(path)
		if last.joins {
			path = m.route(path, reached)
			m.trail = path
		}
		switch {
		case m.revisits(source, path):
		case !m.admitOwn(source, path):
		case !last.joins:
			m.conclude(false)
			m.expand(source, reached, at, r)
		case r.invasive && m.divert(path[:own]):
			return true
		case !r.invasive && m.admitPassed(path, own):
			m.conclude(true)
			m.settle(path[:own])
			if !r.hosts {
				m.detours[source] = slices.Clone(path[:own])
			}
			return true
		}
		m.conclude(false)
	}
	return false
}

// admitPassed puts the rest of a path on trial for each of its first own switches but the source.
// They get their routes with it, and their traffic may be on other SLs.
func (m *rerouter) admitPassed(path []int32, own int) bool {
	for i := 1; i < own; i++ {
		if !m.admitOwn(m.Wires.Channels[path[i-1]].Peer, path[i:]) {
			return false
		}
	}
	return true
}

func (m *rerouter) visits(s int32) uint8 {
	if h := m.hop(s); h.search == m.searches {
		return h.visits
	}
	return 0
}

// expand adds the ways on from switch s, which the step parent has reached.
func (m *rerouter) expand(source, s, parent int32, r rule) {
	h := m.hop(s)
	h.visits, h.search = m.visits(s)+1, m.searches
	from := step{channel: wiring.Nothing}
	if parent >= 0 {
		from = m.frontier.steps[parent]
	}
	for port, far := range m.Wires.Ports(s) {
		channel := m.Wires.Channel(s, uint8(port))
		if m.beyond(s, uint8(port)) < 0 || far.Peer == source || r.fitting && !m.fits(from.channel, channel) {
			continue
		}
		next := step{channel: channel, parent: parent, moves: from.moves, changes: from.changes, cost: from.cost, hops: from.hops + 1}
		if uint8(port) != h.port {
			// A change further on may serve other sources too.
			next.changes++
			if s == source {
				next.changes++
			}
			if !h.listed && h.depth != broken {
				next.moves++
			}
		}
		if r.hosts {
			next.cost += m.price(channel)
			m.offerToHosts(next, far.Peer, m.hop(source).least+r.slack, r)
		} else {
			m.offerToSwitch(next, far.Peer, r)
		}
	}
}

// price grows faster than a channel's load, so that the busiest links are avoided most.
func (m *rerouter) price(channel int32) float64 {
	usage := m.usage(channel)
	return usage * usage
}

// priceFrom is that of the whole route of a switch that delivers.
func (m *rerouter) priceFrom(s int32) (sum float64) {
	for _, channel := range m.routeOf(s) {
		sum += m.price(channel)
	}
	return sum
}

func (m *rerouter) offerToHosts(next step, reached int32, longest int16, r rule) {
	depth := m.depth(reached)
	next.length = next.hops + depth
	if depth == broken {
		next.length = next.hops + m.hop(reached).least
	}
	if next.length > longest {
		return
	}
	if m.canPass(reached, r) {
		m.offer(next)
	}
	next.joins = depth != broken
	if next.joins && m.canJoin(next.channel, r) {
		next.cost += m.priceFrom(reached)
		m.offer(next)
	}
}

func (m *rerouter) offerToSwitch(next step, reached int32, r rule) {
	depth := m.depth(reached)
	next.length = 2*next.hops + 1
	if m.canPass(reached, r) {
		m.offer(next)
	}
	if depth != broken && m.canJoin(next.channel, r) {
		next.joins, next.length, next.cost = true, 2*next.hops, float64(depth)
		m.offer(next)
	}
}

// canPass reports whether a path may choose its own way on from a switch.
func (m *rerouter) canPass(s int32, r rule) bool {
	return (m.depth(s) == broken || r.invasive && m.depth(s) > 1) && m.visits(s) < r.visits
}

// canJoin reports whether the rule allows the turn from a channel to the route of the switch beyond it.
func (m *rerouter) canJoin(channel int32, r rule) bool {
	reached := m.Wires.Channels[channel].Peer
	return !r.fitting || m.depth(reached) == 1 || m.fits(channel, m.Wires.Channel(reached, m.hop(reached).port))
}

func (m *rerouter) offer(next step) {
	m.frontier.steps = append(m.frontier.steps, next)
	heap.Push(&m.frontier, nil)
}

func (m *rerouter) pathTo(at int32) []int32 {
	m.trail = m.trail[:0]
	for ; at >= 0; at = m.frontier.steps[at].parent {
		m.trail = append(m.trail, m.frontier.steps[at].channel)
	}
	slices.Reverse(m.trail)
	return m.trail
}

func (m *rerouter) revisits(source int32, path []int32) bool {
	for i, channel := range path {
		reached := m.Wires.Channels[channel].Peer
		again := func(earlier int32) bool { return m.Wires.Channels[earlier].Peer == reached }
		if reached == source || slices.ContainsFunc(path[:i], again) {
			return true
		}
	}
	return false
}

// settle points the switches of a path along it. It must end at one that delivers.
func (m *rerouter) settle(path []int32) {
	for _, channel := range slices.Backward(path) {
		s, port := m.Wires.Split(channel)
		m.list(s)
		h := m.hop(s)
		h.port, h.depth = port, m.depth(m.Wires.Next(s, port, m.home))+1
	}
}

// divert is settle for a path that changes entries in use, if all the routes through them are
// safe with that. It ends the trial that holds the path's own turns if it succeeds.
func (m *rerouter) divert(path []int32) bool {
	var working []int32
	for s := range int32(len(m.hops)) {
		if m.depth(s) != broken {
			working = append(working, s)
		}
	}
	carryAll := func(sign int64) {
		for _, s := range working {
			if !m.hops[s].unserved {
				m.carry(s, sign*m.weight(s))
			}
		}
	}
	carryAll(-1)
	defer carryAll(+1)
	saved := slices.Clone(m.hops)
	var passed []int32
	for _, channel := range path {
		s, port := m.Wires.Split(channel)
		m.hops[s].port, m.hops[s].depth, passed = port, unknown, append(passed, s)
	}
	for _, s := range working {
		m.hops[s].depth = unknown
	}
	for _, s := range slices.Concat(working, passed) {
		m.depth(s)
		if !m.admitOwn(s, m.routeOf(s)) {
			copy(m.hops, saved)
			return false
		}
	}
	m.conclude(true)
	for _, channel := range path {
		s, port := m.Wires.Split(channel)
		if before := saved[s]; port != before.port {
			if !before.listed && before.depth != broken {
				m.moved++
			}
			m.list(s)
		}
	}
	return true
}
