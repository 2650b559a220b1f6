package updateorder

import (
	"math"
	"math/bits"
	"unique"

	"github.com/weft-sm/weft/routing/internal/graph"
	"github.com/weft-sm/weft/routing/internal/graph/wiring"
)

// lastWave suffices for routes of 127 switches, twice as long as a directed route can be.
const lastWave = 255

// The two sides of an update.
const (
	before = iota
	after
)

// A planner orders the entries of one LID at a time.
//
// While a wave is being written, each of its entries may be old or new. An entry that works
// waits until every such mixture delivers from its new next hop. One that is broken has nothing
// to lose, so it waits only until no mixture loops from there. One that will stop working goes last.
type planner struct {
	*Order
	windows [2]wiring.Window
	lid     int
	home    int32
	stamp   uint32
	hops    []hop
	// waves is indexed like the changes of the block in hand.
	waves [][graph.BlockSize]uint8
	// byEntry lists, for each LID of the block, the changes that may have to wait.
	byEntry  [graph.BlockSize][]int32
	arrivals *wiring.Arrivals
	sheets   [2]wiring.Sheet
	// late is the wave after the last that writes a delivering entry of this LID.
	late int
}

// A hop is what has been worked out about one switch's entry.
type hop struct {
	stamp              uint32
	next               [2]int32
	followed, delivers [2]bool
	changed            bool
	// acyclic and sure: no mixture at all loops from here, and every one delivers.
	mixed, acyclic, sure bool
	// calm and ready are the waves from which the same two things hold.
	timed             bool
	calm, ready, wave int16
}

func newPlanner(o *Order) *planner {
	windows := [2]wiring.Window{wiring.NewWindow(o.from), wiring.NewWindow(o.to)}
	return &planner{Order: o, windows: windows, hops: make([]hop, len(o.switches))}
}

func (p *planner) planBlock(number int, changes []change) {
	p.waves = append(p.waves[:0], make([][graph.BlockSize]uint8, len(changes))...)
	p.listChanges(number, changes)
	for i, changed := range p.byEntry {
		p.lid, p.late = number*graph.BlockSize+i, 0
		p.home = p.wires.HomeOf(p.lid)
		p.stamp++
		var failing []int32
		for _, k := range changed {
			c := changes[k]
			if !p.delivers(c.s, after) {
				failing = append(failing, k)
				continue
			}
			p.waves[k][i] = uint8(p.time(c.s).wave)
			p.late = max(p.late, int(p.waves[k][i])+1)
			if !p.delivers(c.s, before) {
				p.switches[c.s].blocks[c.block].restored++
			}
		}
		for _, k := range failing {
			p.waves[k][i] = uint8(p.time(changes[k].s).wave)
		}
	}
	for k, c := range changes {
		b := &p.switches[c.s].blocks[c.block]
		if k > 0 && p.waves[k] == p.waves[k-1] {
			b.waves = p.switches[changes[k-1].s].blocks[changes[k-1].block].waves
		} else {
			b.waves = unique.Make(p.waves[k])
		}
	}
}

func (p *planner) listChanges(number int, changes []change) {
	for i := range p.byEntry {
		p.byEntry[i] = p.byEntry[i][:0]
	}
	// In a rebalance most switches change, and most entries deliver in any mixture.
	widespread := len(changes) > len(p.switches)/2
	if widespread {
		if p.arrivals == nil {
			p.arrivals, p.sheets = wiring.NewArrivals(p.wires), [2]wiring.Sheet{make(wiring.Sheet, len(p.to)), make(wiring.Sheet, len(p.to))}
		}
		p.sheets[before].Load(p.from, number)
		p.sheets[after].Load(p.to, number)
		p.arrivals.Find(number, math.MaxUint64, p.sheets[:]...)
	}
	for k, c := range changes {
		from, to := p.from[c.s].Block(number), p.to[c.s].Block(number)
		open := uint64(math.MaxUint64)
		if widespread {
			open &^= p.arrivals.Arrives[c.s]
		}
		for ; open != 0; open &= open - 1 {
			if i := bits.TrailingZeros64(open); from[i] != to[i] {
				p.byEntry[i] = append(p.byEntry[i], int32(k))
			}
		}
	}
}

func (p *planner) hop(s int32) *hop {
	h := &p.hops[s]
	if h.stamp != p.stamp {
		from, to := p.windows[before].Entry(s, p.lid), p.windows[after].Entry(s, p.lid)
		*h = hop{stamp: p.stamp, changed: from != to}
		h.next = [2]int32{p.wires.Next(s, from, p.home), p.wires.Next(s, to, p.home)}
	}
	return h
}

// The three searches below mark a hop before they go on, so a loop meets its zero values.

func (p *planner) delivers(s int32, side int) bool {
	if s < 0 {
		return s == wiring.Arrived
	}
	h := p.hop(s)
	if !h.followed[side] {
		h.followed[side] = true
		h.delivers[side] = p.delivers(h.next[side], side)
	}
	return h.delivers[side]
}

func (p *planner) mix(s int32) (acyclic, sure bool) {
	if s < 0 {
		return true, s == wiring.Arrived
	}
	h := p.hop(s)
	if !h.mixed {
		h.mixed = true
		oldAcyclic, oldSure := p.mix(h.next[before])
		newAcyclic, newSure := p.mix(h.next[after])
		h.acyclic, h.sure = oldAcyclic && newAcyclic, oldSure && newSure
	}
	return h.acyclic, h.sure
}

var terminal hop

func (p *planner) time(s int32) *hop {
	if s < 0 {
		return &terminal
	}
	h := p.hop(s)
	if h.timed {
		return h
	}
	h.timed = true
	acyclic, sure := p.mix(s)
	if sure {
		return h
	}
	next := p.time(h.next[after])
	h.calm, h.ready = next.calm, next.ready
	if h.changed {
		switch {
		case !p.delivers(s, before):
			h.wave = next.calm
		case p.delivers(s, after):
			h.wave = next.ready
		default:
			h.wave = max(next.calm, int16(p.late))
		}
		h.wave = min(h.wave, lastWave)
		h.calm, h.ready = h.wave+1, max(h.wave+1, next.ready)
	}
	if acyclic {
		h.calm = 0
	}
	return h
}
