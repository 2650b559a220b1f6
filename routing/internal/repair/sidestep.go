package repair

import (
	"github.com/weft-sm/weft/routing/internal/graph/wiring"
)

// This file does what a search would in the commonest cases, at a fraction of its cost.

// fewChoices is how many routes are compared where each must first be read from other switches' tables.
// On a large fabric those reads are most of a repair's time, and further ones hardly improve the balance.
const fewChoices = 6

// An exit is a channel that a switch could take, and how it ranks.
type exit struct {
	channel int32
	rank    float64
}

// sidestep points a broken source at a neighbour that delivers, by turns that need no search for a
// cycle. It takes the shortest, and then least loaded, of some such routes that have at most a given depth.
func (m *rerouter) sidestep(s int32, longest int16, choices int) bool {
	best, bestDepth := exit{channel: wiring.Nothing}, longest
	for exits := m.exitsOf(s); len(exits) > 0 && choices > 0; {
		channel := exits[0].channel
		if choices < len(exits) {
			i := leastRanked(exits, int(s)+m.lid)
			channel, exits[i] = exits[i].channel, exits[0]
		}
		exits = exits[1:]
		reached := m.Wires.Channels[channel].Peer
		depth := m.depth(reached)
		if depth == broken || depth >= longest || depth > bestDepth || !m.canJoin(channel, rule{fitting: true}) {
			continue
		}
		choices--
		if cost := m.price(channel) + m.priceFrom(reached); depth < bestDepth || cost < best.rank {
			best, bestDepth = exit{channel, cost}, depth
		}
	}
	return best.channel != wiring.Nothing && m.adopt(s, append(m.trail[:0], best.channel))
}

// exitsOf ranks a switch's channels to others by their load.
func (m *rerouter) exitsOf(s int32) []exit {
	m.exits = m.exits[:0]
	for port, far := range m.Wires.Ports(s) {
		if channel := m.Wires.Channel(s, uint8(port)); far.Peer >= 0 && far.Peer != s && (m.limits == nil || m.beyond(s, uint8(port)) >= 0) {
			m.exits = append(m.exits, exit{channel, m.usage(channel)})
		}
	}
	return m.exits
}

// leastRanked lets equals take turns, or every switch would try the same few.
func leastRanked(exits []exit, turn int) int {
	least := turn % len(exits)
	for i := range exits {
		if exits[i].rank < exits[least].rank {
			least = i
		}
	}
	return least
}

// repeatDetour gives a switch the way round the damage that it took for an earlier LID, if that suits this one.
func (m *rerouter) repeatDetour(s int32) bool {
	detour := m.detours[s]
	for i, channel := range detour {
		last, isBroken := i == len(detour)-1, m.depth(m.Wires.Channels[channel].Peer) == broken
		if last == isBroken || m.beyond(m.Wires.Split(channel)) < 0 || last && !m.canJoin(channel, rule{fitting: true}) {
			return false
		}
	}
	return detour != nil && m.adopt(s, append(m.trail[:0], detour...))
}
