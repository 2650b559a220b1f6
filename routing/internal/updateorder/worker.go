package updateorder

import (
	"iter"
	"math"
	"math/bits"
	"slices"

	"github.com/weft-sm/weft/routing/internal/graph"
	"github.com/weft-sm/weft/routing/internal/graph/wiring"
	"github.com/weft-sm/weft/routing/internal/verify/dependency"
	"github.com/weft-sm/weft/routing/lft"
)

// The two sides of an entry. A frozen switch's are its two rows.
const (
	held = iota
	next
)

// hidden is where an entry leads that sends a LID through an unread switch. It may come back anywhere.
const hidden = wiring.Arrived - 1

// A worker plans one block after another, and in it one LID at a time.
type worker struct {
	*planner
	block int
	// index holds one more than each switch's place among the block's changes, or 0.
	index    []int32
	old, new wiring.Window
	// byEntry lists, for each LID of the block, some switches whose entries are pending.
	byEntry [graph.BlockSize][]int32

	lid   int
	bit   uint64
	home  int32
	stamp uint32
	hops  []hop
	queue []int32

	walker  dependency.Walker
	noted   *dependency.Set
	weights map[dependency.Turn]int64
	// These are for whole blocks, and are made when first needed.
	sheets   []wiring.Sheet
	arrivals *wiring.Arrivals
	recorder *dependency.Recorder
}

// A hop is what has been worked out about one switch's entry.
type hop struct {
	stamp              uint32
	ports              [2]uint8
	leads              [2]int32
	followed, delivers [2]bool
	// acyclic and sure: no mixture of the two sides loops from here, and every one delivers.
	mixed, acyclic, sure bool
	queued               bool
}

func newWorker(p *planner) *worker {
	w := &worker{planner: p, index: make([]int32, len(p.to)), old: wiring.NewWindow(p.from), new: wiring.NewWindow(p.to), hops: make([]hop, len(p.to))}
	w.walker = dependency.Walker{Traffic: p.Traffic, Entries: w.entries}
	return w
}

func (w *worker) with(block int, do func(*worker)) {
	w.block = block
	for i, c := range w.changes[block] {
		w.index[c.s] = int32(i + 1)
	}
	do(w)
	for _, c := range w.changes[block] {
		w.index[c.s] = 0
	}
}

var unchanged change

// change returns a switch's, which must not be changed if it has none.
func (w *worker) change(s int32) *change {
	if w.index[s] == 0 {
		return &unchanged
	}
	return &w.changes[w.block][w.index[s]-1]
}

func (w *worker) isPending(s int32) bool { return w.change(s).pending&w.bit != 0 }
func (w *worker) isDue(s int32) bool     { return w.change(s).due&w.bit != 0 }
func (w *worker) isFrozen(s int32) bool  { return w.Frozen != nil && w.Frozen[s] }

// list fills byEntry with the entries that pick returns.
func (w *worker) list(pick func(c *change) uint64) {
	for i := range w.byEntry {
		w.byEntry[i] = w.byEntry[i][:0]
	}
	for k := range w.changes[w.block] {
		c := &w.changes[w.block][k]
		for lids := pick(c); lids != 0; lids &= lids - 1 {
			i := bits.TrailingZeros64(lids)
			w.byEntry[i] = append(w.byEntry[i], c.s)
		}
	}
}

// lids opens in turn each LID for which byEntry lists switches, or each of the block, and yields those.
func (w *worker) lids(all bool) iter.Seq[[]int32] {
	return func(yield func([]int32) bool) {
		for i, switches := range &w.byEntry {
			if len(switches) == 0 && !all {
				continue
			}
			w.lid, w.bit = w.block*graph.BlockSize+i, 1<<i
			w.home = w.Wires.HomeOf(w.lid)
			w.stamp++
			if !yield(switches) {
				return
			}
		}
	}
}

func (w *worker) hop(s int32) *hop {
	h := &w.hops[s]
	if h.stamp == w.stamp {
		return h
	}
	port := w.new.Entry(s, w.lid)
	*h = hop{stamp: w.stamp, ports: [2]uint8{port, port}}
	switch c := w.change(s); {
	case c.emptied&w.bit != 0:
		h.ports[held] = graph.NoPort
	case c.pending&w.bit != 0:
		h.ports[held] = w.old.Entry(s, w.lid)
	case w.Unconfirmed != nil && w.Unconfirmed[s] != nil:
		h.ports[next] = w.Unconfirmed[s].Port(w.lid)
	}
	for side, port := range h.ports {
		h.leads[side] = w.Wires.Next(s, port, w.home)
		if h.leads[side] == wiring.Nothing && int32(port) < w.Wires.Stride && w.Wires.Ports(s)[port].Peer == wiring.Unread {
			h.leads[side] = hidden
		}
	}
	return h
}

// entries gives what a switch may have during the wave in hand, apart from an entry that it empties.
func (w *worker) entries(s int32) [2]uint8 {
	ports := w.hop(s).ports
	switch c := w.change(s); {
	case c.emptying&w.bit != 0:
		return [2]uint8{graph.NoPort, graph.NoPort}
	case (c.pending&^c.due)&w.bit != 0:
		ports[next] = ports[held]
	}
	return ports
}

// The two searches below mark a hop before they go on, so a loop meets its zero values.

func (w *worker) delivers(s int32, side int) bool {
	if s < 0 {
		return s == wiring.Arrived
	}
	h := w.hop(s)
	if !h.followed[side] {
		h.followed[side] = true
		h.delivers[side] = w.delivers(h.leads[side], side) && (!w.isFrozen(s) || w.delivers(h.leads[1-side], side))
	}
	return h.delivers[side]
}

func (w *worker) mix(s int32) (acyclic, sure bool) {
	if s < 0 {
		return s != hidden, s == wiring.Arrived
	}
	h := w.hop(s)
	if !h.mixed {
		h.mixed = true
		oldAcyclic, oldSure := w.mix(h.leads[held])
		newAcyclic, newSure := w.mix(h.leads[next])
		h.acyclic, h.sure = oldAcyclic && newAcyclic, oldSure && newSure
	}
	return h.acyclic, h.sure
}

// choose makes due the entries that forwarding allows, and notes the turns that the wave would then take.
//
// An entry that works waits until every mixture delivers from its new next hop. One that is broken has nothing
// to lose, so it waits only until no mixture loops from there. One that will stop working goes last.
func (w *worker) choose() {
	// In a rebalance many entries change, and most deliver in any mixture. Whole blocks are then quicker.
	const entriesPerSwitch = 4
	_, pending := count(w.changes[w.block])
	widespread := pending > entriesPerSwitch*len(w.to)
	if widespread {
		w.loadSheets()
		w.arrivals.Find(w.block, math.MaxUint64, w.sheets...)
	}
	w.list(func(c *change) uint64 {
		c.due, c.emptying, c.restored = 0, 0, 0
		if widespread {
			c.due = c.pending & w.arrivals.Arrives[c.s]
		}
		return c.pending &^ c.due
	})
	for switches := range w.lids(false) {
		last := !slices.ContainsFunc(switches, func(s int32) bool { return w.delivers(s, next) })
		for _, s := range switches {
			acyclic, sure := w.mix(w.hop(s).leads[next])
			works, will, c := w.delivers(s, held), w.delivers(s, next), w.change(s)
			if sure || acyclic && (!works || last) {
				c.due |= w.bit
			}
			if c.due&w.bit != 0 && will && !works {
				c.restored++
			}
		}
		if w.allowed != nil && !widespread {
			w.walk(w.sources(switches), w.note, nil)
		}
	}
	if w.allowed != nil && widespread {
		for _, c := range w.changes[w.block] {
			copyEntries(&w.sheets[next][c.s], &w.sheets[held][c.s], c.pending&^c.due)
		}
		w.record(w.sheets)
	}
}

func (w *worker) chooseAll() {
	for k := range w.changes[w.block] {
		c := &w.changes[w.block][k]
		c.due = c.pending
	}
}

// loadSheets reads both sides of the whole block.
func (w *worker) loadSheets() {
	if w.sheets == nil {
		w.sheets, w.arrivals = []wiring.Sheet{w.Wires.NewSheet(), w.Wires.NewSheet()}, wiring.NewArrivals(w.Wires)
	}
	w.sheets[next].Load(w.to, w.block)
	copy(w.sheets[held], w.sheets[next])
	for _, c := range w.changes[w.block] {
		entries, to := &w.sheets[held][c.s], &w.sheets[next][c.s]
		*entries = w.from[c.s].Block(w.block)
		copyEntries(entries, to, wiring.Differing(entries, to)&^c.pending)
		copyEntries(entries, &noRoutes, c.emptied)
	}
	w.loadUnconfirmed()
}

func (w *worker) loadUnconfirmed() {
	for s, row := range w.Unconfirmed {
		if row != nil {
			w.sheets[next][s] = row.Block(w.block)
		}
	}
}

// heldSheets returns the held sheet, and if need be a copy with the frozen switches' other rows.
func (w *worker) heldSheets() []wiring.Sheet {
	if w.Unconfirmed == nil {
		return w.sheets[:1]
	}
	copy(w.sheets[next], w.sheets[held])
	w.loadUnconfirmed()
	return w.sheets
}

// land applies the wave to the block, and notes the routes that it stops.
func (w *worker) land() {
	var emptying uint64
	for k := range w.changes[w.block] {
		c := &w.changes[w.block][k]
		c.pending, c.emptied, emptying = c.pending&^c.due, c.emptied&^c.due|c.emptying, emptying|c.emptying
		if c.emptying != 0 {
			// An entry that is to be empty is finished.
			to := w.to[c.s].Block(w.block)
			finished := c.emptying &^ wiring.Differing(&to, &noRoutes)
			c.pending, c.emptied = c.pending&^finished, c.emptied&^finished
		}
	}
	lids := emptying & w.Wires.HostLIDs(w.block) &^ w.Wires.UnseenLIDs(w.block)
	if lids == 0 {
		return
	}
	arriving := func(rows []*lft.Row) []uint64 {
		w.sheets[held].Load(rows, w.block)
		w.arrivals.Find(w.block, lids, w.heldSheets()...)
		return slices.Clone(w.arrivals.Arrives)
	}
	w.loadSheets()
	now, before, after := arriving(nil), arriving(w.from), arriving(w.to)
	if w.stopped[w.block] == nil {
		w.stopped[w.block] = make([]uint64, len(w.to))
	}
	for s := range w.stopped[w.block] {
		w.stopped[w.block][s] |= before[s] & after[s] &^ now[s]
	}
}
