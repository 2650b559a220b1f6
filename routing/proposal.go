package routing

import (
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/weft-sm/weft/routing/internal/graph"
	"github.com/weft-sm/weft/routing/internal/graph/wiring"
	"github.com/weft-sm/weft/routing/internal/mover"
	"github.com/weft-sm/weft/routing/internal/repair"
)

// blocksPerStep is about how many blocks a step of a proposal writes, which is what a repair may have to wait for.
const blocksPerStep = 512

// ErrLagging means that routes cannot be improved, because some switch does not have the table that it should.
var ErrLagging = errors.New("some switch does not take its table")

// A Proposal is a better way to route some LIDs whose routes work. It is worked out beside whatever else the Router
// does, and then installed in short steps by [Router.Advance], between which the fabric may be repaired.
type Proposal struct {
	// base is the plan for which it was made, and start the same with what has been learnt since.
	base, start *Plan
	// changes are yet to be made, and last is the plan that the earlier ones led to.
	changes []repair.Change
	last    *Plan
	entries int
	// order, if not nil, leads to start in one step, which replaces all tables.
	// It is good only for what was installed then.
	order   *Update
	ordered Installed
	// settles says that no further rebalance is called for once all changes are made, which leave some strain.
	settles  bool
	strain   float64
	outdated bool
	// jobs holds those whose routes a rebalance has kept.
	jobs [][]uint16
}

// Entries counts the table entries that the proposal changes.
func (p *Proposal) Entries() int { return p.entries }

// Done reports whether no step is left.
func (p *Proposal) Done() bool { return p.start == nil }

// Whole reports whether the proposal has a single step, which replaces all routes. That may be long, and stop some traffic.
func (p *Proposal) Whole() bool { return p.order != nil }

// Outdated reports whether some part had to be dropped, because the fabric or its routes had changed. It is worth asking again.
func (p *Proposal) Outdated() bool { return p.outdated }

func propose(base, start *Plan, changes []repair.Change) *Proposal {
	p := &Proposal{base: base, last: base, changes: changes}
	for _, change := range changes {
		p.entries += len(change.Entries)
	}
	if changes != nil || start.engine != base.engine {
		p.start = start
	}
	return p
}

// Advance returns the next step of a proposal, or nil if there is none. The tables must be those of in.Plan, which need
// not be the plan of the last step. Unless the proposal is Whole, the multicast tree stays.
func (r *Router) Advance(p *Proposal, in Installed) (*Plan, *Update) {
	start := p.start
	if p.Done() {
		return nil, nil
	}
	if !p.suits(&in) {
		p.start, p.outdated = nil, true
		return nil, nil
	}
	if p.order != nil {
		p.start = nil
		return start, p.order
	}
	if in.Plan == p.base {
		in.Plan = start
	}
	plan := in.Plan.with(p.step(&in))
	plan.decision, plan.notes = start.decision, start.engineNotes
	if plan.fabric == start.fabric {
		plan.hostOrder = start.hostOrder
	}
	if p.last = plan; len(p.changes) == 0 {
		p.start = nil
		if p.settles && !p.outdated {
			plan.settle(p.strain)
		}
	}
	return plan, r.Order(plan, in)
}

func (p *Proposal) suits(in *Installed) bool {
	switch then := &p.ordered; {
	case !in.isPlanned():
		return false
	case p.order != nil:
		return in.Plan == p.base && len(in.Jobs) == 0 && in.Tree.Same(then.Tree) && slices.Equal(in.Frozen, then.Frozen)
	case in.Plan == p.last:
		return true
	}
	sameEngine := in.Plan.decision == p.base.decision || in.Plan.decision == p.start.decision
	return sameEngine && in.Plan.provisional == p.base.provisional && sameTrunks(in.Plan.state().Wires, p.base.state().Wires)
}

// step makes the changes to some whole blocks of LIDs.
func (p *Proposal) step(in *Installed) *repair.State {
	now, then := in.Plan.state(), p.base.state()
	draft, frozen := now.NewDraft(true), in.frozenSwitches()
	newcomers := p.newcomers(in)
	written, block := map[[2]int32]bool{}, 0
	for ; len(p.changes) > 0; p.changes = p.changes[1:] {
		lid, entries := p.changes[0].LID, p.changes[0].Entries
		if lid/graph.BlockSize != block && len(written) >= blocksPerStep {
			break
		}
		if block = lid / graph.BlockSize; now.Wires.HomeOf(lid) != then.Wires.Home[lid] {
			continue // its host has gone
		}
		draft.Open(lid)
		blocked := func(e repair.Entry) bool {
			return draft.Port(e.Switch) != then.Rows()[e.Switch].Port(lid) || frozen != nil && frozen[e.Switch]
		}
		if newcomers[lid] || slices.ContainsFunc(entries, blocked) || !draft.Change(entries) {
			p.outdated = true
			continue
		}
		for _, e := range entries {
			written[[2]int32{e.Switch, int32(block)}] = true
		}
	}
	return draft.Finish()
}

// isPlanned reports whether the switches are known to hold just the tables of the plan.
func (in *Installed) isPlanned() bool {
	if in.Plan == nil || in.Plan.state().Unconfirmed() != nil || slices.ContainsFunc(in.Frozen, func(f Frozen) bool { return f.Unconfirmed != nil }) {
		return false
	}
	for node, row := range in.Plan.Tables() {
		if row != nil && !row.Equal(in.row(int32(node))) {
			return false
		}
	}
	return true
}

// frozenSwitches is nil, or by the switches of the plan's wires.
func (in *Installed) frozenSwitches() (frozen []bool) {
	wires := in.Plan.state().Wires
	for _, f := range in.Frozen {
		if s := wires.IndexOf(f.Node); s >= 0 {
			if frozen == nil {
				frozen = make([]bool, len(wires.Switches))
			}
			frozen[s] = true
		}
	}
	return frozen
}

// sameTrunks reports whether two maps number the same switches, and the same cables between them at the same rates.
func sameTrunks(a, b *wiring.Map) bool {
	sameSwitch := func(a, b wiring.Switch) bool { return a.GUID == b.GUID && a.Node == b.Node && a.Present == b.Present }
	sameTrunk := func(a, b wiring.Channel) bool { return a == b || a.Peer < 0 && b.Peer < 0 }
	return a == b || slices.EqualFunc(a.Switches, b.Switches, sameSwitch) && slices.EqualFunc(a.Channels, b.Channels, sameTrunk)
}

// with returns the plan with other routes on the same wires.
func (p *Plan) with(state *repair.State) *Plan {
	next := *p
	next.tables, next.state, next.repaired = state.Tables(), func() *repair.State { return state }, true
	next.filling, next.hops, next.hostOrder, next.adopted, next.refusedLanes = nil, nil, nil, false, false
	next.baseline, next.settled = new(atomic.Pointer[baseline]), new(atomic.Pointer[[]int64])
	next.baseline.Store(p.baseline.Load())
	return &next
}

// newMover returns one that changes a draft of the plan's routes. See NewDraft for thorough.
func (in *Installed) newMover(thorough bool) *mover.Mover {
	m := mover.New(in.Plan.state().NewDraft(thorough), in.Plan.terrain())
	m.Frozen = in.frozenSwitches()
	return m
}

// lazyTerrain is for a plan whose graph and state are set. Routes keep off the cables that the operator has made long.
func (p *Plan) lazyTerrain() func() *mover.Terrain {
	build, state, weights := p.graph, p.state, p.hopWeights
	return sync.OnceValue(func() *mover.Terrain {
		return mover.NewTerrain(state().Wires, build, func(guid uint64, port uint8) bool { return weights[SwitchPort{guid, port}] > 1 })
	})
}
