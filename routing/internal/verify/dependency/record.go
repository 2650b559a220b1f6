package dependency

import (
	"math"
	"math/bits"
	"slices"

	"github.com/weft-sm/weft/routing/internal/graph"
	"github.com/weft-sm/weft/routing/internal/graph/wiring"
	"github.com/weft-sm/weft/routing/internal/parallel"
	"github.com/weft-sm/weft/routing/lft"
)

// Turns returns the turns that the traffic takes if each switch has its row of any of one or two sets of tables,
// which are indexed by switch. The set is not sorted yet.
//
// sending, if not nil, is shown each block, and returns what Record takes.
func (t Traffic) Turns(workers int, sending func(worker, block int, sheets []wiring.Sheet) []uint64, tables ...[]*lft.Row) *Set {
	recorders, sheets := make([]*Recorder, workers), make([][]wiring.Sheet, workers)
	for worker := range recorders {
		recorders[worker] = t.NewRecorder()
		for range tables {
			sheets[worker] = append(sheets[worker], t.Wires.NewSheet())
		}
	}
	parallel.Run(workers, len(t.Wires.Home)/graph.BlockSize, func(worker, block int) {
		for i, rows := range tables {
			sheets[worker][i].Load(rows, block)
		}
		var lids []uint64
		if sending != nil {
			lids = sending(worker, block, sheets[worker])
		}
		recorders[worker].Record(block, lids, sheets[worker])
	})
	for _, r := range recorders[1:] {
		recorders[0].set.Merge(r.set)
	}
	return recorders[0].Turns()
}

// A Recorder gathers the turns of whole blocks of LIDs, for one goroutine. Its sets of LIDs are as in Arrivals.
type Recorder struct {
	set    *Set
	walker Walker
	peers  wiring.Peers
	sheets []wiring.Sheet
	// entry is that of the block which the walker follows.
	entry int
	// carried holds the LIDs whose traffic comes to each switch, and forwarded those that have gone on from it.
	carried, forwarded []uint64
}

// NewRecorder returns one with an empty set.
func (t Traffic) NewRecorder() *Recorder {
	count := len(t.Wires.Switches)
	r := &Recorder{set: t.NewSet(), peers: t.Wires.Peers(), carried: make([]uint64, count), forwarded: make([]uint64, count)}
	r.walker = Walker{
		Traffic: t, Accept: r.set.Put,
		Entries: func(s int32) [2]uint8 {
			return [2]uint8{r.sheets[0][s][r.entry], r.sheets[len(r.sheets)-1][s][r.entry]}
		},
	}
	return r
}

// Record adds the turns of a block, if each switch has its entries of any of one or two sheets.
// sending gives, by switch, the LIDs whose routes from there count. If it is nil, all do.
func (r *Recorder) Record(block int, sending []uint64, sheets []wiring.Sheet) {
	t := &r.walker.Traffic
	hostLIDs := t.Wires.HostLIDs(block)
	for s, sw := range t.Wires.Switches {
		r.carried[s] = math.MaxUint64
		if sending != nil {
			r.carried[s] = sending[s]
		}
		if t.Scope < AllTraffic {
			r.carried[s] &= hostLIDs * uint64(min(sw.Hosts, 1, uint8(t.Scope)))
		}
	}
	r.sheets = sheets
	if t.Lanes != nil {
		r.walkEach(block)
		return
	}
	clear(r.forwarded)
	for !slices.Equal(r.carried, r.forwarded) {
		for s, carried := range r.carried {
			lids := carried &^ r.forwarded[s]
			r.forwarded[s] = carried
			for i := 0; i < len(sheets) && lids != 0; i++ {
				if i > 0 {
					lids &= wiring.Differing(&sheets[0][s], &sheets[i][s])
				}
				for _, onward := range sheets {
					r.note(s, lids, &sheets[i][s], onward)
				}
				if t.Scope < AllTraffic {
					r.forward(s, lids, &sheets[i][s])
				}
			}
		}
	}
}

// note records the turns that some of a switch's traffic takes onto the entries of a sheet, where there is one VL.
// It includes those towards end ports, since they are quicker to take out afterwards.
func (r *Recorder) note(s int, lids uint64, entries *[graph.BlockSize]uint8, onward wiring.Sheet) {
	words, stride := int(r.set.words), int(r.set.wires.Stride)
	peers, turns := &r.peers[s], r.set.next[s*stride*words:]
	for ; lids != 0; lids &= lids - 1 {
		i := bits.TrailingZeros64(lids) % graph.BlockSize
		if out := onward[peers[entries[i]]][i]; int(out) < stride {
			turns[int(entries[i])*words+int(out/64)] |= 1 << (out % 64)
		}
	}
}

func (r *Recorder) forward(s int, lids uint64, entries *[graph.BlockSize]uint8) {
	for peers := &r.peers[s]; lids != 0; lids &= lids - 1 {
		if next := int(peers[entries[bits.TrailingZeros64(lids)%graph.BlockSize]]); next < len(r.carried) {
			r.carried[next] |= lids & -lids
		}
	}
}

// Turns returns what has been recorded. The set is not sorted yet.
func (r *Recorder) Turns() *Set {
	set, wires := r.set, r.set.wires
	if r.walker.Lanes != nil {
		return set
	}
	trunks := make([]uint64, len(wires.Switches)*int(set.words))
	for c, far := range wires.Channels {
		if s, port := wires.Split(int32(c)); far.Peer >= 0 && !wires.IsClosed(int32(c)) {
			trunks[s*set.words+int32(port/64)] |= 1 << (port % 64)
		}
	}
	for i, word := range set.next {
		if c := int32(i) / set.words; word != 0 {
			set.next[i] &= trunks[wires.Channels[c].Peer*set.words+int32(i)%set.words]
		}
	}
	return set
}

// walkEach follows each LID from each switch, since each may have its own SL.
func (r *Recorder) walkEach(block int) {
	for r.entry = range graph.BlockSize {
		r.walker.Open(r.walker.Wires.HomeOf(block*graph.BlockSize + r.entry))
		for s, lids := range r.carried {
			if lids>>r.entry&1 != 0 {
				r.walker.From(int32(s))
			}
		}
	}
}
