package updateorder

import (
	"slices"

	"github.com/weft-sm/weft/routing/internal/graph/wiring"
	"github.com/weft-sm/weft/routing/internal/verify/dependency"
)

// This file holds a worker's part in keeping the waves free of credit loops.

// record notes the turns of a whole block.
func (w *worker) record(sheets []wiring.Sheet) {
	if w.recorder == nil {
		w.recorder = w.NewRecorder()
	}
	w.recorder.Record(w.block, nil, sheets)
}

// noteHeld notes the turns in use.
func (w *worker) noteHeld() {
	w.loadSheets()
	w.record(w.heldSheets())
}

// note notes a turn, unless it is allowed already.
func (w *worker) note(u dependency.Turn) bool {
	if w.allowed.Has(u) {
		return true
	}
	if w.noted == nil {
		w.noted = w.NewSet()
	}
	return w.noted.Put(u)
}

// takeTurns hands over what a worker, which may be nil, has noted.
func (w *worker) takeTurns() (sets []*dependency.Set) {
	if w != nil && w.noted != nil {
		sets, w.noted = append(sets, w.noted), nil
	}
	if w != nil && w.recorder != nil {
		sets, w.recorder = append(sets, w.recorder.Turns()), nil
	}
	return sets
}

func (w *worker) takeWeights() (weights map[dependency.Turn]int64) {
	if w != nil {
		weights, w.weights = w.weights, nil
	}
	return weights
}

// sources lists switches whose packets between them take every turn of the LID that may not be allowed yet.
func (w *worker) sources(pending []int32) []int32 {
	if len(pending) > len(w.to)/8 && (!w.Complete || w.Lanes != nil) {
		return w.everySwitch()
	}
	w.queue = append(w.queue[:0], pending...)
	for _, s := range pending {
		w.hop(s).queued = true
	}
	for i := 0; i < len(w.queue); i++ {
		// On one VL, a switch's own packets stand for all that pass it. Only their turn onto a new entry is another.
		s := w.queue[i]
		if w.Lanes == nil && w.Sends(s, w.home) && (w.Complete || !w.isDue(s)) {
			continue
		}
		for _, far := range w.Wires.Ports(s) {
			if far.Peer < 0 {
				continue
			}
			if h := w.hop(far.Peer); !h.queued && slices.Contains(h.ports[:], far.PeerPort) {
				h.queued, w.queue = true, append(w.queue, far.Peer)
			}
		}
	}
	return w.queue
}

func (w *worker) everySwitch() []int32 {
	w.queue = w.queue[:0]
	for s := range int32(len(w.to)) {
		w.queue = append(w.queue, s)
	}
	return w.queue
}

// walk shows accept the turns from some sources. It calls avert with the path to each that is refused,
// and tries again unless avert finds no way to take the turn away.
func (w *worker) walk(sources []int32, accept func(dependency.Turn) bool, avert func(path []dependency.Step) bool) {
	w.walker.Accept = accept
	w.walker.Open(w.home)
	for _, s := range sources {
		for !w.walker.From(s) && avert(w.walker.Path) {
			w.walker.Open(w.home)
		}
	}
}

// lastOn returns the last switch on a path that passes a test, or -1.
func lastOn(path []dependency.Step, test func(dependency.Step) bool) int32 {
	for _, step := range slices.Backward(path) {
		if test(step) {
			return step.Switch
		}
	}
	return -1
}

// postpone takes the last new entry of a path out of the wave.
func (w *worker) postpone(path []dependency.Step) bool {
	s := lastOn(path, func(step dependency.Step) bool { return step.Side == next && w.isDue(step.Switch) })
	if s >= 0 {
		w.change(s).due &^= w.bit
	}
	return s >= 0
}

// holdBack takes entries out of the wave until all its turns are allowed.
func (w *worker) holdBack() {
	w.list(func(c *change) uint64 { return c.pending })
	for pending := range w.lids(false) {
		due := slices.DeleteFunc(slices.Clone(pending), func(s int32) bool { return !w.isDue(s) })
		if len(due) == 0 {
			continue
		}
		sources := w.sources(pending)
		w.walk(sources, w.allowed.Has, w.postpone)
		if !slices.ContainsFunc(due, w.isDue) {
			w.unblock(due, sources)
		}
	}
}

// unblock is for a LID that has been held back altogether. The entries whose new routes are finished
// beyond them can only be waiting for old ones that lead to them. It empties those, if they are broken
// or nothing else will do.
func (w *worker) unblock(due, sources []int32) {
	for _, s := range due {
		onward := w.hop(s).leads[next]
		for hops := 0; onward >= 0 && !w.isPending(onward) && hops < len(w.to); hops++ {
			onward = w.hop(onward).leads[next]
		}
		if onward < 0 {
			w.change(s).due |= w.bit
		}
	}
	emptied := false
	w.walk(sources, w.allowed.Has, func(path []dependency.Step) bool {
		s := lastOn(path[:len(path)-1], func(step dependency.Step) bool { return step.Side == held && w.isPending(step.Switch) })
		if s < 0 || w.isDue(s) || !w.final && w.delivers(s, held) {
			return w.postpone(path)
		}
		w.empty(s)
		emptied = true
		return true
	})
	// The walk went by entries that are empty only once the wave has landed.
	for i := 0; emptied && i < len(due); i++ {
		w.change(due[i]).due &^= w.bit
	}
}

func (w *worker) empty(s int32) {
	if w.index[s] == 0 {
		w.changes[w.block] = append(w.changes[w.block], change{s: s})
		w.index[s] = int32(len(w.changes[w.block]))
	}
	c := w.change(s)
	c.pending, c.emptying = c.pending|w.bit, c.emptying|w.bit
}

// endHidden has the wave replace or empty every entry that leads through an unread switch. The turns into and out
// of that are unknown and must not become more meanwhile, so unseen LIDs and the other entries beside it wait.
func (w *worker) endHidden() {
	unseen := w.Wires.UnseenLIDs(w.block)
	for k := range w.changes[w.block] {
		c := &w.changes[w.block][k]
		hidden, beside := w.hiddenEntries(w.block, *c)
		waiting, to := unseen, w.to[c.s].Block(w.block)
		if beside {
			waiting = ^hidden
		}
		c.due &^= waiting & wiring.Differing(&to, &noRoutes)
		c.emptying |= hidden &^ c.due
	}
}

// weigh counts the routes that take each turn in use that is not allowed. Those between hosts count most.
// Where the engine has ranks, it only notes the turns that agree with them.
func (w *worker) weigh(all bool) {
	const perHost = 1 << 20
	if w.weights == nil {
		w.weights = map[dependency.Turn]int64{}
	}
	w.list(func(c *change) uint64 {
		c.due, c.emptying, c.restored = 0, 0, 0
		return c.pending
	})
	isFree := func(u dependency.Turn) bool {
		return w.allowed.Has(u) || w.Heights != nil && w.allowed.Fits(u) && w.note(u)
	}
	for range w.lids(all) {
		sources, conflicts := w.everySwitch(), false
		w.walk(sources, func(u dependency.Turn) bool { conflicts = !isFree(u) || conflicts; return true }, nil)
		for i := 0; conflicts && i < len(sources); i++ {
			s, weight := sources[i], int64(0)
			if w.delivers(s, held) && w.delivers(s, next) {
				weight = 1
			}
			if w.Wires.IsHost(w.home) {
				weight *= 1 + perHost*int64(w.Wires.Switches[s].Hosts)
			}
			w.walk(sources[i:i+1], func(u dependency.Turn) bool {
				if !isFree(u) {
					w.weights[u] += weight
				}
				return true
			}, nil)
		}
	}
}

// cut empties entries until all the turns in use are allowed. On one VL every route through the entry
// before a turn takes it. On several, only those on some SLs do, so it stops them at their source.
func (w *worker) cut(all bool) {
	w.list(func(c *change) uint64 { return c.pending })
	for range w.lids(all) {
		w.walk(w.everySwitch(), w.allowed.Has, func(path []dependency.Step) bool {
			writable := func(step dependency.Step) bool { return !w.isFrozen(step.Switch) }
			i := slices.IndexFunc(path, writable)
			if i < 0 {
				return false
			}
			s := path[i].Switch
			if w.Lanes == nil && i < len(path)-1 {
				s = lastOn(path[:len(path)-1], writable)
			}
			w.empty(s)
			return true
		})
	}
}
