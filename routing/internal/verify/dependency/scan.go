package dependency

import (
	"math/bits"
	"slices"

	"github.com/weft-sm/weft/routing/internal/graph"
	"github.com/weft-sm/weft/routing/internal/graph/wiring"
	"github.com/weft-sm/weft/routing/internal/parallel"
	"github.com/weft-sm/weft/routing/lft"
)

// CanScan reports whether Scan suits the traffic: every entry is in use, and on one SL.
func (t Traffic) CanScan() bool { return t.Scope == AllTraffic && t.Lanes.SLBits() == 0 }

// Scan is Turns for one set of tables, without following any route. It also returns, by block, the LIDs with an
// entry that neither leads to a switch nor delivers. If the turns form no cycle, the others all arrive from every switch.
func (t Traffic) Scan(workers int, rows []*lft.Row) (set *Set, dropped []uint64) {
	scanners, peers := make([]*scanner, workers), t.Wires.Peers()
	dropped = make([]uint64, len(t.Wires.Home)/graph.BlockSize)
	parallel.Run(workers, len(dropped), func(worker, block int) {
		if scanners[worker] == nil {
			scanners[worker] = &scanner{Traffic: t, peers: peers, sheet: t.Wires.NewSheet(), first: newExits(t.Wires)}
			if t.Lanes != nil {
				scanners[worker].later = newExits(t.Wires)
			}
		}
		scanners[worker].sheet.Load(rows, block)
		dropped[block] = scanners[worker].scan(block)
	})
	set = t.NewSet()
	for _, s := range slices.DeleteFunc(scanners, func(s *scanner) bool { return s == nil }) {
		s.put(set, s.first, true)
		s.put(set, s.later, false)
	}
	return set, dropped
}

// exits holds, for each entry of each switch, the entries that the next switch has had for the same LIDs.
type exits struct {
	seen []uint64
	// Each switch has stride sets, of words each.
	stride, words int
}

func newExits(m *wiring.Map) exits {
	words := int(m.Stride+63) / 64
	return exits{make([]uint64, len(m.Channels)*words), int(m.Stride), words}
}

// A scanner is one goroutine's memory. Nearly every turn has been seen before, so its loops hardly ever store.
type scanner struct {
	Traffic
	peers wiring.Peers
	sheet wiring.Sheet
	// first holds the first turns of routes. later holds their second ones, which are all the rest, if VLs tell them apart.
	first, later exits
}

func (s *scanner) scan(block int) (dropped uint64) {
	for sw, at := range s.Wires.Switches {
		if !at.Present {
			continue
		}
		for i := s.first.skipSeen(s.sheet, s.peers, sw, 0); i < graph.BlockSize; i = s.first.skipSeen(s.sheet, s.peers, sw, i+1) {
			port, home := s.sheet[sw][i], s.Wires.HomeOf(block*graph.BlockSize+i)
			if next := int(s.peers[sw][port]); next < len(s.Wires.Switches) {
				s.first.add(sw, port, s.sheet[next][i])
			} else if home >= 0 && (int(port) >= s.first.stride || s.Wires.Channel(int32(sw), port) != home) {
				dropped |= 1 << i
			}
		}
		for i := 0; s.later.seen != nil && i < graph.BlockSize; i++ {
			second := int(s.peers[sw][s.sheet[sw][i]])
			port := s.sheet[second][i]
			if third := int(s.peers[second][port]); third < len(s.Wires.Switches) {
				s.later.add(second, port, s.sheet[third][i])
			}
		}
	}
	return dropped
}

// skipSeen returns the first of a switch's entries, from i on, that leads to no switch or to a turn that may be new.
func (e exits) skipSeen(sheet wiring.Sheet, all wiring.Peers, sw, i int) int {
	entries, peers, seen := &sheet[sw], &all[sw], e.seen[sw*e.stride*e.words:][:e.stride*e.words]
	for ; uint(i) < graph.BlockSize; i++ {
		port := entries[i]
		out := sheet[peers[port]][i]
		if word := int(port)*e.words + int(out/64); int(out) >= e.stride || word >= len(seen) || seen[word]>>(out%64)&1 == 0 {
			break
		}
	}
	return i
}

func (e exits) add(sw int, port, out uint8) {
	if int(out) >= e.stride {
		return
	}
	if word := &e.seen[(sw*e.stride+int(port))*e.words+int(out/64)]; *word>>(out%64)&1 == 0 {
		*word |= 1 << (out % 64)
	}
}

// put adds to a set the turns that lead on to a third switch.
func (s *scanner) put(set *Set, e exits, first bool) {
	vls := set.vls
	for i, word := range e.seen {
		if word == 0 {
			continue
		}
		channel := int32(i / e.words)
		from, next := s.vertex(channel, first, 0), s.Wires.Channels[channel].Peer
		for ; word != 0; word &= word - 1 {
			out := uint8(i%e.words*64 + bits.TrailingZeros64(word))
			if int(s.peers[next][out]) < len(s.Wires.Switches) {
				bit := s.vertex(s.Wires.Channel(next, out), false, 0) - next*s.Wires.Stride*vls
				set.next[from*set.words+bit/64] |= 1 << (bit % 64)
			}
		}
	}
}
