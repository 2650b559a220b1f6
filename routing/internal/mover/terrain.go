package mover

import (
	"cmp"
	"sync"

	"github.com/weft-sm/weft/routing/internal/graph"
	"github.com/weft-sm/weft/routing/internal/graph/hops"
	"github.com/weft-sm/weft/routing/internal/graph/wiring"
)

// A Trunk is a channel to another switch.
type Trunk struct{ Channel, To int32 }

// A Terrain is what a Mover needs to know of a fabric. Any number of them may share it.
type Terrain struct {
	// Slowness gives, by channel, how many times faster the fastest trunk is. An unknown rate counts as that one.
	Slowness []float64

	wires  *wiring.Map
	trunks [][]Trunk
	// shunned is nil or by channel.
	shunned []bool
	// paths is worked out when first needed. index gives each switch's number in it.
	paths func() (table *hops.Table, index []int32)
}

// NewTerrain describes the fabric of some wires and a graph. No route moves onto a trunk that shun picks.
func NewTerrain(wires *wiring.Map, build func() (*graph.Graph, error), shun func(guid uint64, port uint8) bool) *Terrain {
	t := &Terrain{wires: wires, Slowness: make([]float64, len(wires.Channels)), trunks: make([][]Trunk, len(wires.Switches))}
	all, fastest := make([]Trunk, 0, len(wires.Channels)), 1
	for s, sw := range wires.Switches {
		first := len(all)
		for port, far := range wires.Ports(int32(s)) {
			if far.Peer < 0 || far.Peer == int32(s) {
				continue
			}
			c := wires.Channel(int32(s), uint8(port))
			all, fastest = append(all, Trunk{c, far.Peer}), max(fastest, far.Rate.Mbps())
			if shun(sw.GUID, uint8(port)) || wires.IsClosed(c) {
				if t.shunned == nil {
					t.shunned = make([]bool, len(wires.Channels))
				}
				t.shunned[c] = true
			}
		}
		t.trunks[s] = all[first:]
	}
	for _, trunk := range all {
		t.Slowness[trunk.Channel] = float64(fastest) / float64(cmp.Or(wires.Channels[trunk.Channel].Rate.Mbps(), fastest))
	}
	t.paths = sync.OnceValues(func() (*hops.Table, []int32) {
		table, index := new(hops.Table), graph.Nones(len(wires.Switches))
		g, err := build()
		if err != nil {
			return table, index // then no route moves
		}
		table.Compute(g, hops.Rule{}, 1)
		for i, sw := range g.Switches {
			index[wires.Index[sw.Node]] = int32(i)
		}
		return table, index
	})
	return t
}

// Trunks lists those of a switch.
func (t *Terrain) Trunks(s int32) []Trunk { return t.trunks[s] }

// IsShunned reports whether no route may move onto a trunk.
func (t *Terrain) IsShunned(channel int32) bool { return t.shunned != nil && t.shunned[channel] }

// IsThrottled reports whether a trunk is much slower than most others of its switch.
func (t *Terrain) IsThrottled(channel int32) bool {
	if t.Slowness[channel] < detourSlowness {
		return false
	}
	s, _ := t.wires.Split(channel)
	faster := 0
	for _, trunk := range t.trunks[s] {
		if detourSlowness*t.Slowness[trunk.Channel] <= t.Slowness[channel] {
			faster++
		}
	}
	return 2*faster >= len(t.trunks[s])
}

// hops returns the fewest cables between two switches, or a negative number.
func (t *Terrain) hops(from, to int32) int {
	table, index := t.paths()
	if index[from] == graph.None || index[to] == graph.None {
		return hops.Unreachable
	}
	return table.Hops(index[to], index[from])
}
