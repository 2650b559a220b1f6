package updateorder

import (
	"cmp"
	"iter"
	"maps"
	"slices"

	"github.com/weft-sm/weft/routing/internal/verify/dependency"
	"github.com/weft-sm/weft/routing/lft"
)

// gather returns the turns that the workers have noted, or nil for none.
func (p *planner) gather() (all *dependency.Set) {
	for _, w := range p.workers {
		for _, set := range w.takeTurns() {
			if all == nil {
				all = set
			} else {
				all.Merge(set)
			}
		}
	}
	return all
}

func (p *planner) turnsInUse() *dependency.Set {
	p.each(true, (*worker).noteHeld)
	return p.gather()
}

func (p *planner) treeTurns() []dependency.Turn {
	if p.Multicast == nil || p.StopsMulticast {
		return nil
	}
	return p.Multicast(p.Traffic)
}

// withTree sorts a set, and adds the tree's turns or else gives the tree up. It fails if the set has a cycle.
func (p *planner) withTree(set *dependency.Set) (*dependency.Set, bool) {
	if set.Sort(p.Heights) != nil {
		return nil, false
	}
	both := set
	for i, u := range p.treeTurns() {
		if i == 0 {
			both = set.Rewired(p.Wires, nil)
		}
		if !both.Keep(u) {
			p.StopsMulticast = true
			return set, true
		}
	}
	return both, true
}

// survey allows just the turns in use, unless they have a cycle.
func (p *planner) survey() (ok bool) {
	p.allowed, ok = p.withTree(p.turnsInUse())
	p.exact, p.Complete = ok, false
	return ok
}

// target finds the turns of the new tables, in the widest scope in which they have no cycle.
func (p *planner) target() {
	tables := [][]*lft.Row{p.to}
	if p.Unconfirmed != nil {
		tables = append(tables, slices.Clone(p.to))
		for s, row := range p.Unconfirmed {
			tables[1][s] = cmp.Or(row, p.to[s])
		}
	}
	for p.newTurns == nil && p.Scope > dependency.NoTraffic {
		p.newTurns, _ = p.withTree(p.Turns(p.Workers, nil, tables...))
		if p.newTurns == nil {
			p.setTraffic(p.Lanes, p.Scope-1)
		}
	}
}

// allow adds the turns that close no cycle, and reports whether that was all.
func (p *planner) allow(turns iter.Seq[dependency.Turn]) bool {
	all := true
	for u := range turns {
		if p.allowed.Has(u) {
			continue
		}
		if p.allowed == p.Known {
			p.allowed = p.Known.Rewired(p.Wires, nil)
		}
		all = p.allowed.Keep(u) && all
	}
	return all
}

// finalize clears the way for the new tables. What is refused after that waits only for entries of its own LID.
func (p *planner) finalize() {
	p.target()
	p.allowed, p.final, p.Complete = nil, true, true
	if p.newTurns != nil {
		p.stop(p.newTurns, false)
	}
}

// stop allows the turns of a set, and those in use that fit beside them, the busiest first. It plans a wave that empties the
// entries which take others. It looks at the LIDs with pending entries, or at all.
func (p *planner) stop(set *dependency.Set, all bool) {
	p.allowed = set
	p.each(all, func(w *worker) { w.weigh(all) })
	if fitting := p.gather(); fitting != nil {
		p.allow(fitting.Beyond(set))
	}
	weights := map[dependency.Turn]int64{}
	for _, w := range p.workers {
		for u, weight := range w.takeWeights() {
			weights[u] += weight
		}
	}
	p.allow(slices.Values(slices.SortedFunc(maps.Keys(weights), func(a, b dependency.Turn) int {
		return cmp.Or(cmp.Compare(weights[b], weights[a]), cmp.Compare(a.From, b.From), cmp.Compare(a.To, b.To))
	})))
	p.each(all, func(w *worker) { w.cut(all) })
	p.commit()
}
