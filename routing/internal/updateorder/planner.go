package updateorder

import (
	"cmp"
	"math/bits"
	"slices"

	"github.com/weft-sm/weft/routing/internal/engine/lanes"
	"github.com/weft-sm/weft/routing/internal/graph"
	"github.com/weft-sm/weft/routing/internal/graph/rows"
	"github.com/weft-sm/weft/routing/internal/graph/wiring"
	"github.com/weft-sm/weft/routing/internal/parallel"
	"github.com/weft-sm/weft/routing/internal/verify/dependency"
)

// Limits on the search for an order that stops no route. They count work, so that the result is repeatable.
const (
	// A wave is poor if it moves less than this part of the pending entries.
	poorWave = 8
	// mostSurveys and surveyedEntries limit how often the turns in use are found again.
	mostSurveys     = 24
	surveyedEntries = 32 << 20
)

// A change is one block of one switch that is not finished. Its sets of LIDs are as in Arrivals.
type change struct {
	s int32
	// restored counts the due entries that begin to deliver.
	restored uint8
	// pending holds the entries that are not new yet, and emptied those of them that are not old either.
	pending, emptied uint64
	// due and emptying hold those that the wave in hand makes new, or empties.
	due, emptying uint64
}

// A planner is an Order in the making.
type planner struct {
	Job
	*Order
	// changes is by block.
	changes [][]change
	workers []*worker
	// stopped holds, by block and switch, the routes that Stops counts.
	stopped [][]uint64

	// allowed holds every turn that may be in use, and has no cycle. It is nil if no traffic is in scope.
	allowed *dependency.Set
	// exact is set while it holds little else, and final once it is that of the new tables for good.
	exact, final bool
	// newTurns is nil until target has found them.
	newTurns *dependency.Set
	surveys  int
	// opaque is set while some entries take turns that no survey finds: those that lead through unread switches,
	// and those of LIDs that have gone. The next wave is rid of them. If it is sealed, it adds no turn meanwhile.
	opaque, sealed bool
}

func (p *planner) plan() {
	p.compare()
	if len(p.changes) == 0 && !p.ChangesLanes {
		return
	}
	p.changes = append(p.changes, make([][]change, max(len(p.Wires.Home)/graph.BlockSize-len(p.changes), 0))...)
	p.stopped, p.workers = make([][]uint64, len(p.changes)), make([]*worker, p.Workers)
	p.surveys = min(max(surveyedEntries/(len(p.Wires.Home)*len(p.to)), 2), mostSurveys)
	if !p.Proved {
		p.target()
	}
	if p.Scope > dependency.NoTraffic {
		p.begin()
	}
	for slices.ContainsFunc(p.changes, func(changes []change) bool { return len(changes) > 0 }) {
		p.step()
	}
	for _, stopped := range p.stopped {
		for s, lids := range stopped {
			p.Stops += int(p.Wires.Switches[s].Hosts) * bits.OnesCount64(lids)
		}
	}
}

// compare finds the entries that differ.
func (p *planner) compare() {
	bySwitch := make([][]lateBlock, len(p.to))
	parallel.Run(p.Workers, len(p.to), func(_, s int) {
		for number := range p.from[s].Differences(p.to[s]) {
			from, to := p.from[s].Block(number), p.to[s].Block(number)
			bySwitch[s] = append(bySwitch[s], lateBlock{number: number, pending: wiring.Differing(&from, &to)})
		}
	})
	for s, blocks := range bySwitch {
		for _, b := range blocks {
			for b.number >= len(p.changes) {
				p.changes = append(p.changes, nil)
			}
			p.changes[b.number] = append(p.changes[b.number], change{s: int32(s), pending: b.pending})
		}
	}
}

// begin sets the turns that are allowed at first. If those in use have a cycle, a first wave ends it.
func (p *planner) begin() {
	for block, changes := range p.changes {
		routed := p.Wires.RoutedLIDs(block)
		for _, c := range changes {
			hidden, _ := p.hiddenEntries(block, c)
			gone := c.pending&^routed != 0
			p.opaque, p.sealed = p.opaque || hidden != 0 || gone, p.sealed || hidden != 0 || gone && p.Known == nil
		}
	}
	if p.ChangesLanes {
		lanes := p.Lanes
		p.setTraffic(nil, p.Scope)
		if !p.survey() {
			none, _ := p.withTree(p.NewSet())
			p.stop(none, true)
		}
		p.setTraffic(lanes, p.Scope)
		p.LaneWave = len(p.waves)
	}
	p.allowed = p.Known
	known := p.Known != nil && (p.KnowsTree || p.allow(slices.Values(p.treeTurns())))
	if !known && !p.survey() {
		p.finalize()
		p.LaneWave = len(p.waves)
	}
}

// hiddenEntries returns the pending ones that send a LID through an unread switch,
// and whether the switch has an unread port at all.
func (p *planner) hiddenEntries(block int, c change) (hidden uint64, beside bool) {
	first, _ := slices.BinarySearch(p.Wires.Unread, p.Wires.Channel(c.s, 0))
	for _, channel := range p.Wires.Unread[first:] {
		s, port := p.Wires.Split(channel)
		if s != c.s {
			break
		}
		from, exit := p.from[s].Block(block), noRoutes
		rows.Set(exit[:], port)
		beside = true
		hidden |= c.pending &^ c.emptied &^ wiring.Differing(&from, &exit) &^ p.Wires.UnseenLIDs(block)
	}
	return hidden, beside
}

func (p *planner) setTraffic(lanes *lanes.Map, scope dependency.Scope) {
	p.Lanes, p.Scope = lanes, scope
	clear(p.workers)
}

// each shows a worker every block that has changes, or all.
func (p *planner) each(all bool, do func(w *worker)) {
	parallel.Run(p.Workers, len(p.changes), func(i, block int) {
		if len(p.changes[block]) == 0 && !all {
			return
		}
		if p.workers[i] == nil {
			p.workers[i] = newWorker(p)
		}
		p.workers[i].with(block, do)
	})
}

// step plans a wave, or prepares for a better one.
func (p *planner) step() {
	allowed := p.allowed
	if p.sealed && !p.exact {
		p.allowed = p.turnsInUse()
		p.allowed.Intersect(allowed) // the SLs of unseen LIDs are a guess, and so are their turns
	}
	p.each(false, (*worker).choose)
	wanted, fits := p.gather(), true
	if wanted != nil {
		for range wanted.Beyond(p.allowed) {
			fits = !p.sealed && p.allow(wanted.Beyond(p.allowed))
			break
		}
	}
	if !fits {
		p.each(false, (*worker).holdBack)
	}
	if p.sealed {
		p.allowed = allowed
		p.each(false, (*worker).endHidden)
	}
	moved, pending := count(p.changes...)
	switch {
	case fits || p.final || p.opaque || moved*poorWave >= pending || moved > 0 && (p.Complete || p.exact && p.surveys > 0):
		if moved == 0 && !p.opaque {
			p.each(false, (*worker).chooseAll) // the new tables have a forwarding loop
		}
		p.commit()
		p.opaque, p.sealed = false, false
	case !p.exact && p.surveys > 0:
		p.surveys--
		p.target()
		if !p.survey() {
			p.finalize()
		}
	default:
		p.finalize()
	}
}

func count(blocks ...[]change) (moved, pending int) {
	for _, changes := range blocks {
		for _, c := range changes {
			moved, pending = moved+bits.OnesCount64(c.due|c.emptying), pending+bits.OnesCount64(c.pending)
		}
	}
	return moved, pending
}

// commit makes a wave of the due and emptying entries, if there are any.
func (p *planner) commit() {
	p.exact = false
	p.each(false, (*worker).land)
	w, restored := wave{late: map[int32][]lateBlock{}}, make([]int, len(p.to))
	written := make([]bool, len(p.to))
	for _, changes := range p.changes {
		for _, c := range changes {
			written[c.s], restored[c.s] = written[c.s] || c.due|c.emptying != 0, restored[c.s]+int(c.restored)
		}
	}
	for s, is := range written {
		if is {
			w.switches, w.late[int32(s)] = append(w.switches, int32(s)), nil
		}
	}
	for number := range p.changes {
		p.changes[number] = slices.DeleteFunc(p.changes[number], func(c change) bool { return c.pending == 0 })
		for i, c := range p.changes[number] {
			p.changes[number][i] = change{s: c.s, pending: c.pending, emptied: c.emptied}
			if written[c.s] {
				w.late[c.s] = append(w.late[c.s], lateBlock{number, c.pending, c.emptied})
			}
		}
	}
	urgency := func(s int32) int { return restored[s] * int(p.Wires.Switches[s].Hosts) }
	slices.SortStableFunc(w.switches, func(a, b int32) int { return cmp.Or(urgency(b)-urgency(a), restored[b]-restored[a]) })
	if w.switches != nil {
		p.waves = append(p.waves, w)
	}
}
