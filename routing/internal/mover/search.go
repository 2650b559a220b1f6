package mover

import (
	"math"
	"slices"

	"github.com/weft-sm/weft/routing/internal/repair"
)

const (
	// mostTries bounds the paths that are found for one switch, and then refused for their turns.
	mostTries = 4
	// A route over a link that is detourSlowness times slower than the switch's best may grow by detourHops.
	detourSlowness = 2
	detourHops     = 2
)

// A search looks for the cheapest path for the flow at one switch.
type search struct {
	// distances holds 0, or 2 more than a switch's distance from the one that is measured.
	distances []int16
	measured  int32
	// least is the smallest flow of a source.
	least float64

	number uint32
	flow   float64
	// slack is how much longer than they are routes may become.
	slack int
	// feeders lists the channels by which routes come to the first switch.
	feeders []int32
	// old is the route that there is, and best the cheapest that has been found.
	old, path, best []int32
	cost            float64
}

// distance returns the fewest cables to the open LID's switch, or a negative number.
func (m *Mover) distance(s int32) int {
	if m.distances[s] == 0 {
		m.measure(s)
	}
	return int(m.distances[s]) - 2
}

func (m *Mover) measure(s int32) { m.distances[s] = int16(m.hops(s, m.home) + 2) }

// move reports whether it has found a better path from a switch.
func (m *Mover) move(s int32) bool {
	m.flow, m.old, m.slack = m.at(s).flow, m.old[:0], 0
	for t := s; t != m.home; t = m.next(t) {
		m.old = append(m.old, m.exit(t))
	}
	m.shift(m.old, -m.flow)
	current := 0.0
	for _, channel := range m.old {
		current += m.priceOf(channel)
		if m.MayDetour && m.IsThrottled(channel) {
			m.slack = detourHops
		}
	}
	moved := false
	if current > m.Toll && (m.slack > 0 || current > m.Toll+m.flow*m.boundFrom(s)) {
		m.findFeeders(s)
		for try := 0; try < mostTries && !moved; try++ {
			m.number++
			m.best, m.cost = m.best[:0], current*(1-nothing)
			m.extend(s, 0, len(m.old)+m.slack)
			if len(m.best) == 0 || !m.isWanted() {
				break
			}
			moved = m.Change(m.entries())
		}
	}
	if moved {
		m.shift(m.best, m.flow)
	} else {
		m.shift(m.old, m.flow)
	}
	return moved
}

func (m *Mover) shift(path []int32, flow float64) {
	for _, channel := range path {
		s, _ := m.wires.Split(channel)
		m.addFlow(s, flow)
		m.Load[channel] += flow
	}
}

func (m *Mover) priceOf(channel int32) float64 {
	s, _ := m.wires.Split(channel)
	return m.Price(channel, m.Load[channel], m.own(s, channel), m.flow)
}

// own is the LID's flow on a channel of a switch.
func (m *Mover) own(s, channel int32) float64 {
	if channel != m.exit(s) {
		return 0
	}
	return m.at(s).flow
}

// boundFrom prices the cheapest of the shortest paths, as if they carried nothing for this LID.
func (m *Mover) boundFrom(s int32) float64 {
	v := m.at(s)
	if v.bounded || s == m.home {
		return v.bound
	}
	v.bound, v.bounded = math.Inf(1), true
	exit, nearer := m.exit(s), m.distance(s)-1
	for _, trunk := range m.Trunks(s) {
		if m.Work++; m.distance(trunk.To) != nearer {
			continue
		}
		load := m.Load[trunk.Channel]
		if trunk.Channel == exit {
			load -= v.flow
		}
		if price := m.Price(trunk.Channel, load, 0, m.least) / m.least; price < v.bound {
			v.bound = min(v.bound, price+m.boundFrom(trunk.To))
		}
		if v.bound == 0 {
			break
		}
	}
	return v.bound
}

func (m *Mover) findFeeders(s int32) {
	m.feeders = m.feeders[:0]
	for _, trunk := range m.Trunks(s) {
		if back := m.wires.Reverse(trunk.Channel); m.exit(trunk.To) == back {
			m.feeders = append(m.feeders, back)
		}
	}
}

// extend goes on from the switch that the path has reached, for at most some hops.
func (m *Mover) extend(s int32, cost float64, hops int) {
	if s == m.home {
		m.best, m.cost = append(m.best[:0], m.path...), cost
		return
	}
	v := m.at(s)
	if v.onPath || v.search == m.number && v.reached <= cost {
		return
	}
	v.onPath, v.search, v.reached = true, m.number, cost
	exit := int32(-1)
	if now := m.Hops(s); now > 0 {
		// No route grows for the sake of another.
		exit, hops = m.exit(s), min(hops, now+m.slack)
		m.step(Trunk{exit, m.next(s)}, cost, hops)
	}
	// The flow of a switch further on is moved on its own account.
	if v.flow <= nothing && !m.IsFixed(s) {
		trunks := m.Trunks(s)
		// Equals take turns, or every LID would crowd onto the first.
		first := (m.lid + int(s)) % len(trunks)
		for i := 0; i < len(trunks) && cost+m.Toll < m.cost; i++ {
			trunk := trunks[(first+i)%len(trunks)]
			if m.Work++; m.distance(trunk.To) < hops && trunk.Channel != exit && m.mayTake(s, trunk) {
				m.step(trunk, cost+m.Toll, hops)
			}
		}
	}
	v.onPath = false
}

func (m *Mover) step(trunk Trunk, cost float64, hops int) {
	cost += m.priceOf(trunk.Channel)
	if hops == 0 || cost >= m.cost || cost+m.flow*m.boundFrom(trunk.To) >= m.cost {
		return
	}
	before := m.feeders
	if len(m.path) > 0 {
		before = m.path[len(m.path)-1:]
	}
	for _, from := range before {
		if !m.Allows(from, trunk.Channel) {
			return
		}
	}
	m.path = append(m.path, trunk.Channel)
	m.extend(trunk.To, cost, hops-1)
	m.path = m.path[:len(m.path)-1]
}

// mayTake reports whether a switch's entry may move onto a trunk. That may be a drained one if it leads to a frozen switch.
func (m *Mover) mayTake(s int32, trunk Trunk) bool {
	return !m.IsShunned(trunk.Channel) && (m.Frozen == nil || !m.Frozen[trunk.To]) && m.keepsApart(s, trunk)
}

// keepsApart reports whether a LID would share a port with no more of its LMC siblings than it does.
func (m *Mover) keepsApart(s int32, trunk Trunk) bool {
	count, crowding := 1<<m.wires.Channels[m.wires.Home[m.lid]].LMC, 0
	for lid := m.lid &^ (count - 1); count > 1 && lid < m.lid&^(count-1)+count; lid++ {
		switch port := m.PortFor(s, lid); {
		case lid == m.lid:
		case m.wires.Channel(s, port) == trunk.Channel:
			crowding++
		case port == m.Port(s):
			crowding--
		}
	}
	return crowding <= 0
}

func (m *Mover) isWanted() bool {
	has := func(path, other []int32, flow float64) bool {
		return slices.ContainsFunc(path, func(c int32) bool { return !slices.Contains(other, c) && m.Wanted(c, flow) })
	}
	return m.Wanted == nil || has(m.best, m.old, m.flow) || has(m.old, m.best, -m.flow)
}

// entries lists those that the best path changes.
func (m *Mover) entries() (entries []repair.Entry) {
	for _, channel := range m.best {
		if s, port := m.wires.Split(channel); port != m.Port(s) {
			entries = append(entries, repair.Entry{Switch: s, Port: port})
		}
	}
	return entries
}
