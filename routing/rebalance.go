package routing

import (
	"cmp"
	"math"
	"math/bits"
	"slices"
	"sync"

	"github.com/weft-sm/weft/routing/internal/graph/wiring"
	"github.com/weft-sm/weft/routing/internal/mover"
	"github.com/weft-sm/weft/routing/internal/rebalance"
)

const (
	// mostRemembered is how many earlier plans a plan keeps, in case their cabling returns.
	mostRemembered = 3
	// leastRelief is what routes that are not the engine's own must gain on the busiest link, to replace all others.
	leastRelief = 1.25
)

// Rebalance proposes to move the routes of in.Plan, which must be the installed ones, towards balance. It keeps every SL.
//
// If the cabling is again what it was under balanced routes, those return. Otherwise it changes as few entries as it can,
// and none if the routes are about as good as fresh ones. That costs what Plan does and more, on half the workers.
// It may run beside any other use of the Router.
func (r *Router) Rebalance(in Installed) (*Proposal, error) {
	if !in.isPlanned() || in.Plan.provisional {
		return nil, ErrLagging
	}
	base, own := in.Plan, &Router{options: r.options, chain: r.chain}
	own.options.Workers = max(r.options.Workers/2, 1)
	model, exact := own.recall(in)
	if model == nil {
		var err error
		if model, err = own.Plan(base.fabric); err != nil {
			return nil, err
		}
		exact = model.engine == "file"
	}
	pruned := in
	pruned.Plan = base.with(base.state().Pruned(model.guide, own.options.Workers))
	pruned.Plan.decision, pruned.Plan.hostOrder = base.renewed(model.decision), model.hostOrder
	var p *Proposal
	whole := sync.OnceValue(func() *Proposal { return own.replacement(model, in) })
	changes, strain := rebalance.Run(rebalance.Job{
		State: pruned.Plan.state(), NewMover: func() *mover.Mover { return pruned.newMover(true) },
		Model: base.state().Wires.Rows(model.Tables()), Exact: exact, Kept: in.jobRoutes(),
		Replace: func(mayStop bool, strain float64) bool {
			if len(in.Jobs) > 0 {
				return false
			}
			if w := whole(); w != nil && (w.strain == 1 || w.strain*leastRelief < strain) && (mayStop || w.order.Stops() == 0 && !w.order.StopsMulticast()) {
				p = w
			}
			return p != nil
		},
	})
	if p == nil {
		p = propose(base, pruned.Plan, changes)
		p.settles, p.strain, p.jobs = true, strain, in.Jobs
	}
	if p.Done() {
		base.settle(strain)
	}
	return p, nil
}

// jobRoutes gives, for each LID of a job, the switches from which the job sends to it.
func (in *Installed) jobRoutes() map[int][]int32 {
	wires, routes := in.Plan.state().Wires, map[int][]int32{}
	for _, lids := range in.Jobs {
		var leaves []int32
		for _, lid := range lids {
			if home := wires.HomeOf(int(lid)); home >= 0 {
				leaf, _ := wires.Split(home)
				leaves = append(leaves, leaf)
			}
		}
		slices.Sort(leaves)
		leaves = slices.Compact(leaves)
		for _, lid := range lids {
			if others := routes[int(lid)]; others != nil {
				routes[int(lid)] = slices.Concat(others, leaves)
			} else {
				routes[int(lid)] = leaves
			}
		}
	}
	return routes
}

// recall returns an earlier plan for the same trunks with today's hosts, if it is still balanced with those.
func (r *Router) recall(in Installed) (_ *Plan, found bool) {
	for _, earlier := range in.Plan.earlier {
		if sameTrunks(earlier.state().Wires, in.Plan.state().Wires) {
			plan, err := r.RepairAround(in.Plan.fabric, Installed{Fabric: in.Fabric, Tables: earlier.tables, Plan: earlier, Unread: in.Unread})
			if err == nil && plan.Settled() {
				return plan, true
			}
		}
	}
	return nil, false
}

// replacement proposes to install another plan whole, or if that needs other SLs one that does not. It may return nil.
func (r *Router) replacement(model *Plan, in Installed) *Proposal {
	strain := 1.0
	if lanes, ok := in.Plan.lanes.On(model.fabric); ok && !model.repaired && model.ChangesSLs(in.Plan) {
		least := model.state().Busiest()
		model = r.planOn(model, lanes)
		strain = model.state().Busiest() / least
	}
	plan, err := r.Fit(model, in)
	if err != nil || plan.provisional || plan.ChangesSLs(in.Plan) || plan.Verify(plan.Tables()).Refusal != nil {
		return nil
	}
	plan.decision, plan.earlier = in.Plan.renewed(plan.decision), in.Plan.earlier
	plan.settle(strain)
	return &Proposal{
		base: in.Plan, last: in.Plan, start: plan, order: r.Order(plan, in), ordered: in, entries: differingEntries(in.Tables, plan.tables), strain: strain,
	}
}

func differingEntries(a, b Tables) (entries int) {
	for node, row := range b[:min(len(a), len(b))] {
		for number := range row.Differences(a[node]) {
			before, after := a[node].Block(number), row.Block(number)
			entries += bits.OnesCount64(wiring.Differing(&before, &after))
		}
	}
	return entries
}

// renewed returns another decision with this one's workers.
func (d *decision) renewed(other *decision) *decision {
	renewed := *other
	renewed.workers = d.workers
	return &renewed
}

// follow gives the result of a repair what the plan before it knew about balance.
func (p *Plan) follow(previous *Plan, undisturbed bool) {
	p.earlier = previous.earlier
	switch {
	case undisturbed && sameTrunks(previous.state().Wires, p.state().Wires):
		p.settled.Store(previous.settled.Load())
	case previous.Settled():
		kept := *previous
		kept.earlier = nil
		others := slices.DeleteFunc(slices.Clone(p.earlier), func(e *Plan) bool { return sameTrunks(e.state().Wires, kept.state().Wires) })
		p.earlier = slices.Concat([]*Plan{&kept}, others[:min(len(others), mostRemembered-1)])
	}
}

// settle records that no rebalance is called for, and how much busier the busiest link is than under fresh routes.
func (p *Plan) settle(strain float64) {
	state := p.state()
	busiest := state.Busiest()
	p.settled.Store(new(state.RawLoads()))
	p.baseline.Store(&baseline{state.Wires, busiest / cmp.Or(strain, 1), busiest})
}

// Settled reports whether a rebalance would be in vain, at next to no cost: the routes were fresh or rebalanced,
// and since then only a few hosts have come or gone.
func (p *Plan) Settled() bool {
	const mostDrift, mostRise = 0.03, 1.05
	then := p.settled.Load()
	if !p.repaired || then == nil {
		return !p.repaired
	}
	now := p.state().RawLoads()
	var drift, total float64
	for c, load := range now {
		drift, total = drift+math.Abs(float64(load-(*then)[c])), total+float64(load)
	}
	return drift <= mostDrift*total && (total == 0 || float64(slices.Max(now)) <= mostRise*float64(slices.Max(*then)))
}
