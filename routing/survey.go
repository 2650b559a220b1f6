package routing

import (
	"github.com/weft-sm/weft/routing/internal/graph/wiring"
	"github.com/weft-sm/weft/routing/internal/repair"
)

// A baseline compares the load on the busiest link under fresh routes and under those then in use.
type baseline struct {
	wires        *wiring.Map
	fresh, inUse float64
}

func (p *Plan) settings() repair.Settings {
	return repair.Settings{Lanes: p.lanes, Guide: p.guide, Workers: p.workers}
}

func (p *Plan) survey() *repair.State {
	state := repair.Survey(p.fabric, p.Tables(), p.settings())
	busiest := state.Busiest()
	p.baseline.Store(&baseline{state.Wires, busiest, busiest})
	p.settled.Store(new(state.RawLoads()))
	return state
}

// Prepare follows every route once, to learn the turns and loads that Repair and MulticastTree need.
// They do that themselves if it is missing, so it only saves them time. The result of a repair needs no preparing.
func (p *Plan) Prepare() { p.state() }

// Strain says how much busier the busiest link is under a plan's routes than under fresh ones:
// 1 is no worse. It goes by the last fresh routes, at next to no cost, until there are cables that
// those lacked or that link's load has risen by half. Then it routes the fabric anew and surveys the
// result. It may run beside any other use of the Router.
func (r *Router) Strain(p *Plan) (float64, error) {
	if !p.repaired || p.provisional {
		return 1, nil
	}
	busiest, wires, known := p.state().Busiest(), p.state().Wires, p.baseline.Load()
	if known == nil || busiest > max(1.5*known.fresh, 1.1*known.inUse) || wires.Beyond(known.wires) != nil {
		fresh, err := (&Router{options: r.options, chain: r.chain}).Plan(p.fabric)
		if err != nil {
			return 0, err
		}
		known = &baseline{wires, fresh.state().Busiest(), busiest}
		p.baseline.Store(known)
	}
	if known.fresh == 0 {
		return 1, nil
	}
	return busiest / known.fresh, nil
}
