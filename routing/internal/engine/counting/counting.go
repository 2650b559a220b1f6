// Package counting fills a switch's table by itself, giving each LID the legal port that has the fewest so far.
package counting

import (
	"math"
	"math/bits"
	"math/rand/v2"
	"slices"

	"github.com/weft-sm/weft/routing/internal/graph"
	"github.com/weft-sm/weft/routing/internal/graph/hops"
	"github.com/weft-sm/weft/routing/internal/graph/rows"
)

// Settings is what all the switches of a plan share.
type Settings struct {
	Graph *graph.Graph
	Hops  *hops.Table
	// Choose loads the legal links of a switch.
	Choose func(s int32, choices *hops.Choices)
	// Destinations lists the ends, by index, as they get their ports.
	Destinations []int32
	// Cost is what a LID adds to each link's count: more on a slow link, and 0 on one that is not balanced.
	Cost []int32
	// PortOrder lists, for some switches, the ports that win ties. The rest follow by number.
	PortOrder map[int32][]uint8
	// Shift, if not nil, is how many ports further each switch starts with each round over its ports.
	Shift []int32
	// Scatter, if not 0, seeds a random choice among ports that tie.
	Scatter uint32
	// Unscattered is how many ends at the start of Destinations Scatter leaves alone.
	Unscattered int
	// CountSwitches counts switches' LIDs like hosts'.
	CountSwitches bool
}

// A run is consecutive destinations that are on one switch and are treated alike.
type run struct {
	treatment
	// lids holds base LIDs.
	lids []uint16
}

type treatment struct {
	to                 int32
	counted, scattered bool
	// width is the number of LIDs that each end has.
	width int
}

// A Counter makes fillers.
type Counter struct {
	Settings
	runs   []run
	widest int
}

// New prepares the destinations.
func New(settings Settings) *Counter {
	c := &Counter{Settings: settings, widest: 1}
	lids := make([]uint16, 0, len(c.Destinations))
	for place, index := range c.Destinations {
		end := c.Graph.Ends[index]
		if end.LIDs == 0 {
			continue
		}
		next := run{lids: lids[len(lids):], treatment: treatment{
			to: end.Switch, width: int(end.LIDs),
			counted: end.IsHost() || c.CountSwitches, scattered: c.Scatter != 0 && place >= c.Unscattered,
		}}
		if len(c.runs) == 0 || c.runs[len(c.runs)-1].treatment != next.treatment {
			c.runs, c.widest = append(c.runs, next), max(c.widest, next.width)
		}
		last := &c.runs[len(c.runs)-1]
		lids, last.lids = append(lids, end.LID), last.lids[:len(last.lids)+1]
	}
	return c
}

type counts [256]int32

// A Filler is one goroutine's memory. Its places are a switch's links, those that win ties first.
type Filler struct {
	*Counter
	choices *hops.Choices
	// masks holds, for each 64 places, the ones that lead to each destination.
	masks [][]uint64
	// link, port and cost are by place. count is by LMC offset and place, so that base LIDs are balanced too.
	link  []uint8
	port  [256]uint8
	cost  [256]int32
	count []*counts
	// legal holds the places that lead to the current destination, and due those of them next in turn.
	legal, due []uint8
	turn       int
	apart      []uint8
	shift      int
	random     rand.PCG
}

// NewFiller allocates all that Fill needs.
func (c *Counter) NewFiller() *Filler {
	degree := c.Graph.MaxDegree
	f := &Filler{
		Counter: c, choices: c.Hops.NewChoices(), link: make([]uint8, degree),
		legal: make([]uint8, degree), due: make([]uint8, degree), apart: make([]uint8, degree),
	}
	for range (degree + 63) / 64 {
		f.masks = append(f.masks, make([]uint64, 64*c.Hops.Words()))
	}
	for range c.widest {
		f.count = append(f.count, new(counts))
	}
	return f
}

// Fill writes every entry of a switch's row.
func (f *Filler) Fill(s int32, row []byte) {
	f.load(s)
	rows.Set(row, graph.NoPort)
	last := s
	f.legal = f.legal[:0]
	for i := range f.runs {
		r := &f.runs[i]
		if !f.sameChoices(r.to, last) {
			f.listLegal(r.to)
		}
		last = r.to
		switch {
		case len(f.legal) == 0:
		case r.width > 1:
			f.fillSiblings(s, r, row)
		case len(f.legal) == 1:
			f.fillOnly(r, row)
		default:
			f.fillInTurn(r, row)
		}
	}
	rows.Deliver(f.Graph, s, row)
}

func (f *Filler) load(s int32) {
	sw, links := &f.Graph.Switches[s], f.Graph.LinksOf(s)
	f.link = f.Graph.LinksByPorts(f.link[:0], s, f.PortOrder[s])
	for place, i := range f.link {
		f.port[place], f.cost[place] = links[i].Port, f.Cost[sw.FirstLink+int32(i)]
	}
	f.Choose(s, f.choices)
	for k, masks := range f.masks {
		f.choices.Transpose(f.link[min(64*k, len(links)):min(64*k+64, len(links))], masks)
	}
	for _, count := range f.count {
		clear(count[:len(links)])
	}
	f.random.Seed(uint64(f.Scatter), sw.GUID)
	if f.Shift != nil {
		f.shift = int(f.Shift[s])
	}
}

func (f *Filler) sameChoices(a, b int32) bool {
	for _, masks := range f.masks {
		if masks[a] != masks[b] {
			return false
		}
	}
	return true
}

func (f *Filler) listLegal(to int32) {
	f.legal, f.due, f.turn = f.legal[:0], f.due[:0], 0
	for k, masks := range f.masks {
		for mask := masks[to]; mask != 0; mask &= mask - 1 {
			f.legal = append(f.legal, uint8(64*k+bits.TrailingZeros64(mask)))
		}
	}
}

func (f *Filler) fillOnly(r *run, row []byte) {
	place := f.legal[0]
	port := f.port[place]
	for _, lid := range r.lids {
		row[lid] = port
	}
	if r.counted {
		f.count[0][place] += f.cost[place] * int32(len(r.lids))
	}
}

func (f *Filler) fillInTurn(r *run, row []byte) {
	count, port, cost := f.count[0], &f.port, &f.cost
	for lids := r.lids; len(lids) > 0; {
		if f.turn == len(f.due) {
			f.listDue(r, count, f.legal)
		}
		if !r.counted {
			row[lids[0]], lids = port[f.due[f.turn]], lids[1:]
			continue
		}
		due := f.due[f.turn:]
		due = due[:min(len(due), len(lids))]
		for i, place := range due {
			row[lids[i]] = port[place]
			count[place] += cost[place]
		}
		f.turn, lids = f.turn+len(due), lids[len(due):]
	}
}

// listDue starts a round over the places with the lowest count.
func (f *Filler) listDue(r *run, count *counts, places []uint8) {
	least, due := int32(math.MaxInt32), f.due[:0]
	for _, place := range places {
		if n := count[place]; n == least {
			due = append(due, place)
		} else if n < least {
			least, due = n, append(due[:0], place)
		}
	}
	switch {
	case r.scattered:
		for i := range due {
			j := f.random.Uint64() >> 32 * uint64(i+1) >> 32
			due[i], due[j] = due[j], due[i]
		}
	case f.shift != 0:
		// The round's first place is the same whoever has had a turn already.
		round := int(least / max(f.cost[due[0]], 1))
		first, _ := slices.BinarySearch(due, places[round*f.shift%len(places)])
		slices.Reverse(due[:first])
		slices.Reverse(due[first:])
		slices.Reverse(due)
	}
	f.due, f.turn = due, 0
}

// fillSiblings sends the LIDs of one port through different chassis, else different switches, else different cables.
func (f *Filler) fillSiblings(s int32, r *run, row []byte) {
	g, links := f.Graph, f.Graph.LinksOf(s)
	chassis := func(place uint8) uint64 { return g.Fabric.Nodes[g.Switches[links[f.link[place]].To].Node].SystemGUID }
	for _, base := range r.lids {
		var shared [256]uint8
		for offset, count := range f.count[:r.width] {
			least := uint8(math.MaxUint8)
			for _, place := range f.legal {
				if shared[place] < least {
					least, f.apart = shared[place], f.apart[:0]
				}
				if shared[place] == least {
					f.apart = append(f.apart, place)
				}
			}
			if least == sameCable {
				clear(shared[:])
			}
			f.listDue(r, count, f.apart)
			chosen := f.due[0]
			row[int(base)+offset] = f.port[chosen]
			if r.counted {
				count[chosen] += f.cost[chosen]
			}
			for _, place := range f.legal {
				switch {
				case place == chosen:
					shared[place] = sameCable
				case links[f.link[place]].To == links[f.link[chosen]].To:
					shared[place] = max(shared[place], sameSwitch)
				case chassis(place) == chassis(chosen):
					shared[place] = max(shared[place], sameChassis)
				}
			}
		}
	}
	f.turn = len(f.due)
}

// What a place shares with the siblings routed so far.
const (
	sameChassis = iota + 1
	sameSwitch
	sameCable
)
