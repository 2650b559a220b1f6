// Package mover moves working routes onto cheaper paths, one LID and one switch at a time. What a link
// costs, and whose traffic counts, is the caller's business: all pairs of hosts, or the flows of jobs.
package mover

import (
	"math"
	"slices"

	"github.com/weft-sm/weft/routing/internal/graph/wiring"
	"github.com/weft-sm/weft/routing/internal/repair"
)

// A Source is traffic that enters the fabric at a switch, for the LID in hand.
type Source struct {
	Switch int32
	Flow   float64
}

// A Price is what it costs to add some flow to a channel's load, own of which is for the same LID.
// It must not fall as the load rises, nor for each unit as the flow does.
type Price func(channel int32, load, own, flow float64) float64

// A Mover changes a draft.
type Mover struct {
	*repair.Draft
	*Terrain
	// Load is by channel. It includes the traffic that Open is given, and follows every move.
	Load  []float64
	Price Price
	// Toll is what a move must gain for each entry that it changes.
	Toll float64
	// Wanted, if not nil, says whether there is reason to add some flow to a channel, or to take it off.
	// A move needs a reason on one of them.
	Wanted func(channel int32, flow float64) bool
	// MayDetour lets a route grow to get off a throttled link.
	MayDetour bool
	// Frozen is nil, or marks the switches that cannot be written.
	Frozen []bool
	// Work counts the ports that have been looked at.
	Work int

	lid     int
	home    int32
	sources []Source
	// carriers lists at least the switches whose flow is not 0.
	carriers []int32
	switches []visit
	stamp    uint32
	search
}

// A visit is what is known about one switch, for the LID in hand.
type visit struct {
	stamp uint32
	// flow is the traffic that leaves the switch.
	flow            float64
	carrier, pinned bool
	// bound, once known, is the least that a unit of flow can pay from here on.
	bound   float64
	bounded bool
	// reached is the least cost at which the search with the given number has come here.
	reached float64
	search  uint32
	onPath  bool
}

// nothing is what rounding may leave of a flow that has moved away.
const nothing = 1e-9

// New returns a Mover whose Load and Price are yet to be set.
func New(draft *repair.Draft, terrain *Terrain) *Mover {
	count := len(terrain.trunks)
	return &Mover{Draft: draft, Terrain: terrain, switches: make([]visit, count), search: search{distances: make([]int16, count), measured: wiring.Nothing}}
}

func (m *Mover) at(s int32) *visit {
	v := &m.switches[s]
	if v.stamp != m.stamp {
		*v = visit{stamp: m.stamp}
	}
	return v
}

// Open turns to a LID that has an owner, and to its traffic. Sources whose routes do not arrive count for nothing.
func (m *Mover) Open(lid int, sources []Source) {
	m.Draft.Open(lid)
	m.lid, m.sources, m.carriers, m.least = lid, sources, m.carriers[:0], math.Inf(1)
	m.home, _ = m.wires.Split(m.wires.Home[lid])
	m.stamp++
	m.spread()
}

// spread finds the flow at each switch.
func (m *Mover) spread() {
	for _, s := range m.carriers {
		m.at(s).flow = 0
	}
	for _, source := range m.sources {
		if m.Hops(source.Switch) > 0 {
			m.least = min(m.least, source.Flow)
			for s := source.Switch; s != m.home; s = m.next(s) {
				m.addFlow(s, source.Flow)
			}
		}
	}
	m.Work += len(m.sources)
}

func (m *Mover) addFlow(s int32, flow float64) {
	v := m.at(s)
	if v.flow += flow; !v.carrier {
		v.carrier, m.carriers = true, append(m.carriers, s)
	}
}

func (m *Mover) exit(s int32) int32 { return m.wires.Channel(s, m.Port(s)) }

func (m *Mover) next(s int32) int32 { return m.wires.Channels[m.exit(s)].Peer }

// Flows yields the channels that carry the LID's traffic, and how much.
func (m *Mover) Flows(yield func(channel int32, flow float64) bool) {
	for _, s := range m.carriers {
		if flow := m.at(s).flow; flow > nothing && !yield(m.exit(s), flow) {
			return
		}
	}
}

// Carries reports whether any of it leaves a switch.
func (m *Mover) Carries(s int32) bool { return m.at(s).flow > nothing }

// Carry adds the LID's traffic to Load, or with a sign of -1 takes it off.
func (m *Mover) Carry(sign float64) {
	for channel, flow := range m.Flows {
		m.Load[channel] += sign * flow
	}
}

// Pin keeps the route from a switch as it is, until another LID is opened.
func (m *Mover) Pin(s int32) {
	for ; m.Hops(s) > 0 && !m.at(s).pinned; s = m.next(s) {
		m.at(s).pinned = true
	}
}

// IsFixed reports whether a switch's entry must stay.
func (m *Mover) IsFixed(s int32) bool { return m.at(s).pinned || m.Frozen != nil && m.Frozen[s] }

// Preview calls look while the LID has some entries, and Flows goes by them.
func (m *Mover) Preview(entries []repair.Entry, look func()) {
	m.Draft.Preview(entries, func() {
		m.spread()
		look()
	})
	m.spread()
}

// Impose takes some entries all together if they are safe, and reports whether it did.
func (m *Mover) Impose(entries []repair.Entry) bool {
	m.Carry(-1)
	safe := m.Change(entries)
	m.spread()
	m.Carry(+1)
	return safe
}

// Improve gives each switch that carries traffic the chance to move it, the nearest to the destination first.
// It returns how many did.
func (m *Mover) Improve() (moves int) { return m.improve(slices.Clone(m.carriers)) }

// Relieve is Improve for the switches whose routes take some channels.
func (m *Mover) Relieve(overloaded func(channel int32) bool) (moves int) {
	var crossing []int32
	for _, s := range m.carriers {
		for t := s; t != m.home && m.Carries(t); t = m.next(t) {
			if overloaded(m.exit(t)) {
				crossing = append(crossing, s)
				break
			}
		}
	}
	return m.improve(crossing)
}

func (m *Mover) improve(carriers []int32) (moves int) {
	if m.measured != m.home {
		m.measured = m.home
		clear(m.distances)
	}
	slices.SortStableFunc(carriers, func(a, b int32) int { return m.Hops(a) - m.Hops(b) })
	for _, s := range carriers {
		if m.Carries(s) && m.move(s) {
			moves++
		}
	}
	return moves
}
