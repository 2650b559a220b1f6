package dependency

import (
	"math/bits"
	"slices"

	"github.com/weft-sm/weft/routing/internal/graph"
	"github.com/weft-sm/weft/routing/internal/graph/wiring"
	"github.com/weft-sm/weft/routing/internal/parallel"
	"github.com/weft-sm/weft/routing/lft"
)

// Turns returns the turns that the traffic takes through rows, which are indexed by switch. The set is not sorted yet.
// sending is shown each block, and returns by switch the LIDs whose routes from there count.
func (t Traffic) Turns(rows []*lft.Row, workers int, sending func(worker, block int, sheet wiring.Sheet) []uint64) *Set {
	recorders := make([]*recorder, workers)
	for i := range recorders {
		recorders[i] = newRecorder(t)
	}
	parallel.Run(workers, len(t.Wires.Home)/graph.BlockSize, func(worker, block int) {
		r := recorders[worker]
		r.sheet.Load(rows, block)
		r.record(block, sending(worker, block, r.sheet))
	})
	for _, r := range recorders[1:] {
		recorders[0].set.merge(r.set)
	}
	return recorders[0].set
}

// A recorder gathers the turns of some blocks of LIDs. Its sets of LIDs are as in Arrivals.
type recorder struct {
	Traffic
	set   *Set
	peers wiring.Peers
	// sheet has one more row, which is empty, for what peers gives where there is no switch.
	sheet wiring.Sheet
	// carried holds the LIDs whose traffic comes to each switch, and forwarded those that have gone on from it.
	carried, forwarded []uint64
	// passed holds the SLs that have gone through each switch, for one LID.
	passed []uint16
}

func newRecorder(t Traffic) *recorder {
	count := len(t.Wires.Switches)
	r := &recorder{
		Traffic: t, set: newSet(t.Wires, t.Lanes.VLs()), peers: t.Wires.Peers(), sheet: make(wiring.Sheet, count+1),
		carried: make([]uint64, count), forwarded: make([]uint64, count), passed: make([]uint16, count),
	}
	r.sheet[count] = lft.New(nil).Block(0)
	return r
}

func (r *recorder) record(block int, sending []uint64) {
	hostLIDs := r.Wires.HostLIDs(block)
	if r.Scope == NoTraffic {
		return
	}
	for s, sw := range r.Wires.Switches {
		r.carried[s] = sending[s]
		if r.Scope < AllTraffic {
			r.carried[s] &= hostLIDs * uint64(min(sw.Hosts, 1))
		}
	}
	if r.Lanes != nil {
		for i := range graph.BlockSize {
			r.recordLanes(i, r.Wires.Home[block*graph.BlockSize+i])
		}
		return
	}
	clear(r.forwarded)
	for !slices.Equal(r.carried, r.forwarded) {
		for s := range r.carried {
			r.forward(s)
		}
	}
}

// forward records the turns that a switch's traffic takes at the next, where there is one VL.
func (r *recorder) forward(s int) {
	lids, words, none := r.carried[s]&^r.forwarded[s], int(r.set.words), uint16(len(r.carried))
	r.forwarded[s] = r.carried[s]
	entries, peers, turns := &r.sheet[s], &r.peers[s], r.set.next[s*int(r.Wires.Stride)*words:]
	for ; lids != 0; lids &= lids - 1 {
		i := bits.TrailingZeros64(lids) % graph.BlockSize
		next := peers[entries[i]]
		if out := r.sheet[next][i]; r.peers[next][out] != none {
			turns[int(entries[i])*words+int(out/64)] |= 1 << (out % 64)
			r.carried[next] |= lids & -lids
		}
	}
}

// recordLanes follows the i-th LID from each switch, since each may have its own SL.
func (r *recorder) recordLanes(i int, home int32) {
	clear(r.passed)
	last, _ := r.Wires.Split(home)
	for source := range int32(len(r.passed)) {
		if r.carried[source]>>i&1 == 0 {
			continue
		}
		for sls := r.SLs(source, last); sls != 0; sls &= sls - 1 {
			sl, held := bits.TrailingZeros16(sls), wiring.Nothing
			for s := source; r.Wires.Next(s, r.sheet[s][i], home) >= 0; {
				channel := r.Wires.Channel(s, r.sheet[s][i])
				next := r.vertex(channel, held < 0, sl)
				if held >= 0 {
					r.set.set(Turn{held, next})
					if r.passed[s]>>sl&1 != 0 {
						break
					}
					r.passed[s] |= 1 << sl
				}
				s, held = r.Wires.Channels[channel].Peer, next
			}
		}
	}
}
