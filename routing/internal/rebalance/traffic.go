package rebalance

import (
	"github.com/weft-sm/weft/routing/internal/graph/wiring"
	"github.com/weft-sm/weft/routing/internal/mover"
	"github.com/weft-sm/weft/routing/internal/repair"
)

// overloadWeight sets what a link costs beyond its limit.
const overloadWeight = 10

// traffic has a Mover go by all pairs of hosts.
type traffic struct {
	Mover *mover.Mover
	wires *wiring.Map
	// lids lists those of hosts.
	lids []int
	// sources is by LMC: each LID of a port has its share of a pair.
	sources [8][]mover.Source
	// peers is the number of hosts that one can talk to.
	peers float64
	// A channel costs extra once its load times its slowness passes its limit.
	limit []float64
	// perLink is what a unit of flow pays for an average link.
	perLink float64
}

func newTraffic(st *repair.State, m *mover.Mover) *traffic {
	t := &traffic{Mover: m, wires: st.Wires, limit: make([]float64, len(st.Wires.Channels)), peers: -1}
	for s, sw := range st.Wires.Switches {
		for lmc := 0; sw.Hosts > 0 && lmc < len(t.sources); lmc++ {
			t.sources[lmc] = append(t.sources[lmc], mover.Source{Switch: int32(s), Flow: float64(sw.Hosts) / float64(int(1)<<lmc)})
		}
		t.peers += float64(sw.Hosts)
	}
	for lid, home := range st.Wires.Home {
		if st.Wires.IsHost(home) && !st.Wires.IsUnseen(home) {
			t.lids = append(t.lids, lid)
		}
	}
	m.Load, m.Price, m.MayDetour, t.peers = st.Loads(), t.price, true, max(t.peers, 1)
	sum, trunks := 0.0, 0.0
	for c, load := range m.Load {
		if m.Slowness[c] > 0 {
			sum, trunks = sum+load, trunks+1
		}
	}
	t.perLink = 1 + sum/max(trunks, 1)/t.peers
	return t
}

func (t *traffic) open(lid int) {
	if home := t.wires.Home[lid]; t.wires.IsHost(home) {
		t.Mover.Open(lid, t.sources[t.wires.Channels[home].LMC])
	} else {
		t.Mover.Open(lid, nil)
	}
}

// perLeaf is the flow from an average leaf to one LID.
func (t *traffic) perLeaf() float64 {
	hosts := t.peers + 1
	return hosts / float64(max(len(t.sources[0]), 1)) * hosts / float64(max(len(t.lids), 1))
}

// typical is what that pays for an average link.
func (t *traffic) typical() float64 { return t.perLink * t.perLeaf() }

func (t *traffic) price(c int32, load, own, flow float64) float64 {
	slowness := t.Mover.Slowness[c]
	price := slowness * flow * (1 + (load-own)/t.peers)
	if after := slowness*(load+flow) - t.limit[c]; after > 0 {
		before := max(slowness*load-t.limit[c], 0)
		price += overloadWeight * t.perLink * (after*after - before*before) / max(t.limit[c], 1)
	}
	return price
}

// total is the price of all flows, but that it counts those to one LID as meeting each other.
func (t *traffic) total(loads []float64) (sum float64) {
	for c, load := range loads {
		sum += t.Mover.Slowness[c] * load * (1 + load/(2*t.peers))
	}
	return sum
}

// squares is the open LID's part of what total counts too much.
func (t *traffic) squares() (sum float64) {
	for c, flow := range t.Mover.Flows {
		sum += t.Mover.Slowness[c] * flow * flow
	}
	return sum
}

func (t *traffic) busiest(loads []float64) (most float64) {
	for c, load := range loads {
		most = max(most, load*t.Mover.Slowness[c])
	}
	return most
}

// isOverloaded counts some flow that has been taken off the channel.
func (t *traffic) isOverloaded(c int32, lifted float64) bool {
	return (t.Mover.Load[c]+lifted)*t.Mover.Slowness[c] > t.limit[c]+nothing
}

func (t *traffic) crossesOverload() bool {
	for c := range t.Mover.Flows {
		if t.isOverloaded(c, 0) {
			return true
		}
	}
	return false
}

// Place spreads the routes to some new LIDs over the links that have least load.
func Place(st *repair.State, m *mover.Mover, lids []int) {
	t := newTraffic(st, m)
	for _, lid := range lids {
		t.open(lid)
		m.Carry(-1)
	}
	most := t.busiest(m.Load)
	for c := range t.limit {
		t.limit[c] = most
	}
	m.Toll = t.typical() / 1024
	for _, lid := range lids {
		t.open(lid)
		m.Carry(+1)
		for i := 0; i < passesPerToll && m.Work < mostPlacingWork && m.Improve() > 0; i++ {
		}
	}
}

// mostPlacingWork bounds what a repair spends on that, to some tens of milliseconds. A rebalance does the rest.
const mostPlacingWork = 1 << 22
