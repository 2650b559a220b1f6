package verify

import (
	"math/bits"
	"slices"

	"github.com/weft-sm/weft/routing/internal/graph"
)

// Lanes spreads traffic over VLs. It is immutable, and names switches by their node index in the fabric.
type Lanes interface {
	// VLs is one more than the highest VL in use.
	VLs() int
	// SL is the service level from one switch or its hosts to another or its hosts.
	SL(from, to int32) uint8
	// SLToVL is a switch's table for a pair of ports. All input ports with hosts must have the same table.
	SLToVL(node int32, in, out uint8) [16]uint8
}

// traffic is what leaves a switch for one LID: for each SL in a set, the set of VLs that it is on.
type traffic struct {
	sls uint16
	vls [16]uint16
}

// A laneRecorder records the dependencies of trees on the VLs that their packets really take.
type laneRecorder struct {
	*inspector
	lanes   Lanes
	records *[kinds]*dependencies
	leaving [][kinds]traffic
	// there and back hold the SLs to and from the switch cached.
	there, back []uint8
	cached      int32
}

func newLaneRecorder(i *inspector, lanes Lanes, records *[kinds]*dependencies) *laneRecorder {
	n := len(i.g.Switches)
	for kind := range records {
		records[kind] = newDependencies(i.g, lanes.VLs())
	}
	return &laneRecorder{
		inspector: i, lanes: lanes, records: records, cached: graph.None,
		leaving: make([][kinds]traffic, n), there: make([]uint8, n), back: make([]uint8, n),
	}
}

func (r *laneRecorder) record() {
	g := r.g
	if r.cached != r.To.Switch {
		r.cached = r.To.Switch
		to := g.Switches[r.cached].Node
		for s, sw := range g.Switches {
			r.there[s], r.back[s] = r.lanes.SL(sw.Node, to)&15, r.lanes.SL(to, sw.Node)&15
		}
	}
	clear(r.leaving)
	for _, s := range slices.Backward(r.Senders()) {
		r.inject(s)
		if r.Next[s] != r.To.Switch {
			r.forward(s)
		}
	}
}

// inject adds the packets that start at a switch or its hosts. A reply travels on the SL of its request.
func (r *laneRecorder) inject(s int32) {
	node, out, leaving := r.g.Switches[s].Node, r.g.Links[r.Out[s]].Port, &r.leaving[s]
	request, reply := r.there[s], r.back[s]
	table := r.lanes.SLToVL(node, 0, out)
	r.put(&leaving[WithSwitches], request, &table)
	r.put(&leaving[WithSwitches], reply, &table)
	if r.sources[s] == 0 {
		return
	}
	table = r.lanes.SLToVL(node, r.g.EndsOf(s)[1].Port, out)
	requests, replies := &leaving[WithSwitches], &leaving[WithSwitches]
	if r.To.IsHost() {
		requests, replies = &leaving[Hosts], &leaving[WithReplies]
	}
	r.put(requests, request, &table)
	if reply != request {
		r.put(replies, reply, &table)
	}
}

// put adds packets of an SL on the VL that a table gives them, and reports whether there is such a VL.
func (r *laneRecorder) put(t *traffic, sl uint8, table *[16]uint8) bool {
	if int(table[sl]) >= r.records[Hosts].vls {
		r.BadLanes++
		return false
	}
	t.sls |= 1 << sl
	t.vls[sl] |= 1 << table[sl]
	return true
}

// forward passes what leaves a switch through the next one.
func (r *laneRecorder) forward(s int32) {
	g, next := r.g, r.Next[s]
	table := r.lanes.SLToVL(g.Switches[next].Node, g.Links[r.Out[s]].PeerPort, g.Links[r.Out[next]].Port)
	turn := r.Out[next] - g.Switches[next].FirstLink
	for kind := range kinds {
		t := &r.leaving[s][kind]
		for sls := t.sls; sls != 0; sls &= sls - 1 {
			sl := uint8(bits.TrailingZeros16(sls))
			if !r.put(&r.leaving[next][kind], sl, &table) {
				continue
			}
			for vls := t.vls[sl]; vls != 0; vls &= vls - 1 {
				r.records[kind].add(Channel{r.Out[s], uint8(bits.TrailingZeros16(vls))}, turn, table[sl])
			}
		}
	}
}
