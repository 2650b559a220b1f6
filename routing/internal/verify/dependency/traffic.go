package dependency

import (
	"cmp"
	"math/bits"

	"github.com/weft-sm/weft/routing/internal/engine/lanes"
	"github.com/weft-sm/weft/routing/internal/graph/wiring"
)

// A Scope is a kind of traffic. Each includes the one before.
type Scope int

// The scopes. Multicast between hosts counts as host traffic.
const (
	NoTraffic Scope = iota
	HostTraffic
	AllTraffic
)

// Traffic says which packets count, and on which VLs they travel.
type Traffic struct {
	Wires *wiring.Map
	Lanes *lanes.Map
	Scope Scope
}

// Sends reports whether the route from switch s to a LID of home is in scope.
func (t *Traffic) Sends(s, home int32) bool {
	sw := &t.Wires.Switches[s]
	return t.Scope == AllTraffic && sw.Present || t.Scope == HostTraffic && sw.Hosts > 0 && t.Wires.IsHost(home)
}

// SLs returns the set of SLs on which a switch and its hosts send to a LID of home. A reply travels on
// the SL of the request. Behind an unread switch, the LID is on one that the fabric has lost, or else on any.
func (t *Traffic) SLs(s, home int32) uint16 {
	switch {
	case t.Lanes.SLBits() == 0:
		return 1
	case home < 0:
		return 0
	case t.Wires.IsUnseen(home) && t.Wires.Shared[home]:
		return cmp.Or(t.Lanes.SLsToAbsent(t.Wires.Switches[s].Node), uint16(1<<(int(t.Lanes.SLBits())+1)-1))
	}
	last, _ := t.Wires.Split(home)
	a, b := t.Wires.Switches[s].Node, t.Wires.Switches[last].Node
	return 1<<t.Lanes.SL(a, b) | 1<<t.Lanes.SL(b, a)
}

// vertex returns the VL of a channel between switches that a packet takes, as its first or as a later one.
func (t *Traffic) vertex(channel int32, first bool, sl int) int32 {
	if t.Lanes == nil {
		return channel
	}
	s, _ := t.Wires.Split(channel)
	table := t.Lanes.Between(t.Wires.Switches[s].Node, t.Wires.Channels[channel].PeerNode, first)
	return channel*int32(t.Lanes.VLs()) + int32(table[sl])
}

// EachTurn passes on the turns of a path for each SL of a set, and reports whether they were all accepted.
// first says that the packets come from an end port of the path's first switch.
func (t *Traffic) EachTurn(path []int32, first bool, sls uint16, accept func(Turn) bool) bool {
	if t.Lanes == nil {
		// From the far end, where the turns are most likely to be known already.
		for i := len(path) - 1; i > 0; i-- {
			if !accept(Turn{path[i-1], path[i]}) {
				return false
			}
		}
		return true
	}
	for ; sls != 0; sls &= sls - 1 {
		var held int32
		for i, channel := range path {
			next := t.vertex(channel, first && i == 0, bits.TrailingZeros16(sls))
			if i > 0 && !accept(Turn{held, next}) {
				return false
			}
			held = next
		}
	}
	return true
}
