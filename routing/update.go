package routing

import (
	"cmp"
	"slices"

	"github.com/weft-sm/weft/hw/topology"
	"github.com/weft-sm/weft/routing/internal/engine/lanes"
	"github.com/weft-sm/weft/routing/internal/graph/wiring"
	"github.com/weft-sm/weft/routing/internal/repair"
	"github.com/weft-sm/weft/routing/internal/updateorder"
	"github.com/weft-sm/weft/routing/internal/verify/dependency"
	"github.com/weft-sm/weft/routing/lft"
)

// An Update is a safe order in which to replace forwarding tables. The blocks of one wave may be
// written in any order, but all must have landed before the next wave starts. Then no state has a
// forwarding loop that the old tables lacked, or a credit loop that the new ones rule out. If the old tables have
// such a credit loop, the first wave only empties entries, and ends it.
//
// A route that arrives both before and after arrives throughout, unless no order was found that keeps it:
// see [Update.Stops]. An update may be abandoned at any point. It is immutable.
type Update struct {
	wires          *wiring.Map
	order          *updateorder.Order
	slWave         int
	stopsMulticast bool
}

// Order orders the change from what is installed to a plan. If there are frozen switches or unread ports,
// the plan must come from RepairAround or Fit. What the rows of both share costs nothing.
func (r *Router) Order(plan *Plan, in Installed) *Update {
	r.last = lastRepair{} // which would keep the old tables in memory
	return r.order(plan, in)
}

func (r *Router) order(plan *Plan, in Installed) *Update {
	in.Fabric = cmp.Or(in.Fabric, plan.fabric)
	tables, wires := plan.Tables(), plan.wiresFor(&in)
	job := updateorder.Job{
		Traffic: dependency.Traffic{Wires: wires, Lanes: plan.lanes, Scope: dependency.AllTraffic}, Proved: plan.repaired || !plan.mayLoop,
		From: wires.Rows(in.Tables), To: wires.Rows(tables), Heights: plan.guide.Heights(wires), Workers: r.options.Workers,
	}
	if plan.repaired {
		job.Scope = plan.state().Scope
	}
	addFrozen(&job, in.frozen())
	inForce, known := plan.lanesInForce(&in)
	continues := known && plan.lanes.Continues(inForce)
	switch {
	case continues && in.Plan != nil && job.Scope > dependency.NoTraffic:
		addKnownTurns(&job, plan, in.Plan)
	case continues:
	case plan.lanes != nil:
		job.ChangesLanes = true
	case in.Plan != nil && wires.Beyond(in.Plan.state().Wires) == nil:
		// The new routes are safe on any VLs, so the old ones can stay until they are all in.
		if old, ok := inForce.On(in.Fabric); ok && lanes.Available(in.Fabric, old.VLs()) == old.VLs() {
			job.Lanes = old
		}
	}
	// The tree is not proved beside the new routes on any VLs but the old ones.
	u := &Update{wires: wires, stopsMulticast: in.Tree != nil && job.Lanes != plan.lanes}
	if in.Tree != nil && !u.stopsMulticast {
		job.Multicast, job.KnowsTree = in.Tree.tree.Turns, job.Known != nil && in.Tree.tree == in.Plan.state().Tree()
	}
	u.order = updateorder.New(job)
	u.slWave, u.stopsMulticast = u.order.LaneWave, u.stopsMulticast || u.order.StopsMulticast
	if plan.lanes == nil {
		u.slWave = u.Waves()
	}
	return u
}

// wiresFor maps the installed fabric, with the numbers that the turns of earlier plans have.
func (p *Plan) wiresFor(in *Installed) *wiring.Map {
	var numbered *wiring.Map
	if p.repaired {
		numbered = p.state().Wires
		if p.fabric == in.Fabric && !p.provisional {
			return numbered
		}
	} else if in.Plan != nil {
		numbered = in.Plan.state().Wires
	}
	wires := wiring.New(in.Fabric, numbered, p.workers)
	wires.AddUnread(in.Unread, p.tables)
	return wires
}

// lanesInForce returns the SLs and VLs that the installed tables are on, if they are known.
func (p *Plan) lanesInForce(in *Installed) (*lanes.Map, bool) {
	switch {
	case in.Plan != nil:
		return in.Plan.lanes, true
	case in.OtherVLs:
	case p.adopted:
		return p.lanes, true
	case len(p.restored) > 0:
		return p.restored[0].Map, true
	}
	return nil, false
}

func addFrozen(job *updateorder.Job, frozen []repair.Frozen) {
	if frozen != nil {
		job.Frozen = make([]bool, len(job.To))
	}
	for _, f := range frozen {
		s := job.Wires.Index[f.Node]
		job.Frozen[s], job.To[s] = true, job.From[s]
		if f.Unconfirmed != nil && job.Unconfirmed == nil {
			job.Unconfirmed = make([]*lft.Row, len(job.To))
		}
		if f.Unconfirmed != nil {
			job.Unconfirmed[s] = f.Unconfirmed
		}
	}
}

// addKnownTurns spares the order a survey if the installed tables are those of the previous plan.
// A repair has mostly proved its turns beside those already.
func addKnownTurns(job *updateorder.Job, plan, previous *Plan) {
	old := previous.state()
	lost, covers := old.Covers(job.Wires, job.From, job.Scope)
	if !covers || job.Unconfirmed != nil {
		return
	}
	if plan.repaired && plan.state().Wires.Stride == job.Wires.Stride {
		job.Known, job.Complete = plan.state().Turns().Joining(old.Turns(), job.Wires, lost)
	}
	if !job.Complete {
		job.Known = old.Turns().Rewired(job.Wires, lost)
	}
}

// OrderUpdate is Order for bare tables on the cables of f. A nil row in from forwards nothing, and a switch with
// a nil row in to is left alone. Unless to is the result of the last repair, all traffic is taken to share one VL.
func (r *Router) OrderUpdate(f *topology.Fabric, from, to Tables) *Update {
	in := Installed{Fabric: f, Tables: from}
	if last := r.last.plan; last != nil && slices.Equal(to, last.tables) {
		in.Plan = r.last.previous
		return r.order(last, in)
	}
	return r.order(&Plan{decision: &decision{workers: r.options.Workers}, fabric: f, tables: to, mayLoop: true}, in)
}

// Stops counts the routes between hosts that arrive before and after, but are stopped for some waves,
// since every order that was tried would have closed a credit loop.
func (u *Update) Stops() int { return u.order.Stops }

// SLWave is the wave before which all switches must have the plan's SL-to-VL tables, and from which paths must
// have its SLs. It equals Waves if that is after the last. If they differ from those in force, the forwarding
// tables at that point are safe on any.
func (u *Update) SLWave() int { return u.slWave }

// StopsMulticast reports whether the installed tree must leave the cables between switches before the first wave.
// Otherwise it may stay until the last has landed. Either way, the plan's tree may go in only then.
func (u *Update) StopsMulticast() bool { return u.stopsMulticast }

// Waves is the number of waves, which is 0 if nothing changes.
func (u *Update) Waves() int { return u.order.Waves() }

// Row returns the table that a node holds at the end of a wave, or nil if the wave leaves it alone.
// A switch's last row is the new table itself; earlier ones are made anew by each call.
func (u *Update) Row(wave int, node int32) *lft.Row {
	if s := u.wires.IndexOf(node); s >= 0 {
		return u.order.Row(wave, s)
	}
	return nil
}

// Switches returns the nodes that a wave writes, with those that restore most routes first.
func (u *Update) Switches(wave int) []int32 {
	nodes := u.order.Switches(wave)
	for i, s := range nodes {
		nodes[i] = u.wires.Switches[s].Node
	}
	return nodes
}
