package routing

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/weft-sm/weft/routing/internal/graph/wiring"
	"github.com/weft-sm/weft/routing/internal/repair"
)

// upkeep is what a plan remembers for later repairs.
type upkeep struct {
	// lineage is shared by a fresh plan and all its repairs, and says nothing else.
	lineage *byte
	// rank is the engine's ranking of the switches, by node.
	rank []int32
	// notes holds the engine's own.
	notes []Note
	// repaired is set for the result of a repair, which has its state from the start.
	repaired bool
	survey   sync.Once
	state    *repair.State
	// baseline is nil until fresh routes have been surveyed.
	baseline atomic.Pointer[baseline]
}

// A baseline compares the load on the busiest link under fresh routes and under those then in use.
type baseline struct {
	wires        *wiring.Map
	fresh, inUse float64
}

// remember takes what a fresh plan's engine knew, before the Router reuses its memory.
func (u *upkeep) remember(p *Plan) {
	u.lineage, u.notes = new(byte), slices.Clip(p.notes)
	if p.hops == nil || p.hops.Rule().Rank == nil {
		return
	}
	g, _ := p.graph() // a fresh plan's graph is built already
	u.rank = make([]int32, len(p.tables))
	for s, rank := range p.hops.Rule().Rank {
		u.rank[g.Switches[s].Node] = rank
	}
}

func (u *upkeep) inherit(basis *Plan, result repair.Result) {
	u.lineage, u.rank, u.repaired = basis.upkeep.lineage, basis.upkeep.rank, true
	u.notes = basis.upkeep.notes
	u.survey.Do(func() { u.state = result.State })
	u.baseline.Store(basis.upkeep.baseline.Load())
}

// verdict returns what a repair proved, if the tables are its own and it found nothing to name.
func (u *upkeep) verdict(tables Tables) (Verdict, bool) {
	if !u.repaired || u.state.Scope() == repair.NoTraffic || !slices.Equal(tables, u.state.Tables()) {
		return Verdict{}, false
	}
	gaps, whole := u.state.Whole()
	v := Verdict{BrokenOtherRoutes: gaps}
	if u.state.Scope() < repair.AllTraffic {
		v.CreditLoopWithSwitches = true
		v.Warnings = []string{"routes from and to switches may form a credit loop; those between hosts do not"}
	}
	return v, whole
}

func (p *Plan) settings() repair.Settings {
	return repair.Settings{Lanes: p.lanes, Guide: repair.Guide{Rank: p.upkeep.rank, Tree: p.tree}, Workers: p.workers}
}

func (p *Plan) state() *repair.State {
	u := &p.upkeep
	u.survey.Do(func() {
		u.state = repair.Survey(p.fabric, p.Tables(), p.settings())
		busiest := u.state.Busiest()
		u.baseline.Store(&baseline{u.state.Wires(), busiest, busiest})
	})
	return u.state
}

// Prepare follows every route once, to learn the turns and loads that Repair and MulticastTree need.
// They do that themselves if it is missing, so it only saves them time. It may run beside any use of
// the Router once all rows have been asked for. The result of a repair needs no preparing.
func (p *Plan) Prepare() { p.state() }

// Strain says how much busier the busiest link is under a plan's routes than under fresh ones:
// 1 is no worse. It goes by the last fresh routes, at next to no cost, until there are cables that
// those lacked or that link's load has risen by half. Then it routes the fabric anew and surveys the
// result. It leaves the Router's plans valid, and may run beside any other use of the Router.
func (r *Router) Strain(p *Plan) (float64, error) {
	u := &p.upkeep
	if !u.repaired {
		return 1, nil
	}
	busiest, wires, known := u.state.Busiest(), u.state.Wires(), u.baseline.Load()
	if known == nil || busiest > max(1.5*known.fresh, 1.1*known.inUse) || wires.Beyond(known.wires) != nil {
		fresh, err := (&Router{options: r.options, chain: r.chain}).Plan(p.fabric)
		if err != nil {
			return 0, err
		}
		known = &baseline{wires, fresh.state().Busiest(), busiest}
		u.baseline.Store(known)
	}
	if known.fresh == 0 {
		return 1, nil
	}
	return busiest / known.fresh, nil
}
