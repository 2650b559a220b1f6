package routing

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/weft-sm/weft/hw/topology"
	"github.com/weft-sm/weft/routing/internal/engine/lanes"
	"github.com/weft-sm/weft/routing/internal/graph"
	"github.com/weft-sm/weft/routing/internal/graph/wiring"
	"github.com/weft-sm/weft/routing/internal/rebalance"
	"github.com/weft-sm/weft/routing/internal/repair"
	"github.com/weft-sm/weft/routing/internal/verify/dependency"
	"github.com/weft-sm/weft/routing/lft"
)

// Repair makes a plan for f from the tables that are installed. It keeps every entry that still
// delivers, reroutes the others, routes new LIDs and switches, and drops the LIDs that have gone.
// Rows that need no change are the same rows. A switch whose row is nil has an empty table.
//
// previous is the plan whose tables were installed, made for the same node indexes; the cost is then
// in proportion to the damage. It is nil for the tables of another subnet manager.
//
// Routes that work move only where no other way was found to stay free of credit loops, and a
// warning among the plan's notes then says so.
func (r *Router) Repair(f *topology.Fabric, installed Tables, previous *Plan) (*Plan, error) {
	return r.RepairAround(f, Installed{Tables: installed, Plan: previous})
}

// RepairAround is Repair for a fabric that cannot be wholly read or written.
//
// Frozen switches keep their rows. Whichever row each unconfirmed block has, the tables have no forwarding loop,
// and no credit loop that the engine would rule out. They deliver what they can, and Verify counts the rest.
// The entries of unseen LIDs are kept, and broken ones are rerouted where that is safe. If only routes through
// unread switches are in doubt, and moving them could close a credit loop through those, no entry changes.
func (r *Router) RepairAround(f *topology.Fabric, in Installed) (*Plan, error) {
	plan, err := r.repairAround(f, in)
	if err != nil || len(in.Unread) < 2 {
		return plan, err
	}
	wires := wiring.New(f, nil, r.options.Workers)
	wires.AddUnread(in.Unread, in.Tables)
	if !dependency.NeedlesslyJoinsUnread(wires, wires.Rows(in.Tables), wires.Rows(plan.Tables())) {
		return plan, nil
	}
	in.Frozen = slices.Clone(in.Frozen)
	for _, sw := range wires.Switches {
		in.Frozen = append(in.Frozen, Frozen{Node: sw.Node})
	}
	if kept, err := r.repairAround(f, in); err == nil {
		kept.addNote("the routes through switches that have never answered stay, since moving them could close a credit loop through those", true)
		return kept, nil
	}
	return plan, nil
}

func (r *Router) repairAround(f *topology.Fabric, in Installed) (*Plan, error) {
	j := r.newRepair(f, in)
	lent := r.lent
	plan, err := j.repair()
	if r.lent != lent && (plan == nil || plan.repaired) {
		r.lent.unfilled.Store(0) // the fresh plan that the repair drew on is gone
	}
	return j.finish(plan, err)
}

// A repairJob is one call of RepairAround or Fit.
type repairJob struct {
	repair.Job
	router *Router
	in     Installed
	// basis is the plan whose engine and ranks the result takes over.
	basis *Plan
	// fresh routes the fabric anew.
	fresh func() (*Plan, error)
	// freshErr is set if a repair needed fresh rows, and there were none.
	freshErr atomic.Pointer[error]
	// refusedLanes is as in a Plan.
	refusedLanes bool
}

func (r *Router) newRepair(f *topology.Fabric, in Installed) *repairJob {
	in.Fabric = cmp.Or(in.Fabric, f)
	j := &repairJob{router: r, in: in, fresh: sync.OnceValues(func() (*Plan, error) { return r.Plan(f) })}
	j.Job = repair.Job{Fabric: f, Cabled: in.Fabric, Installed: in.Tables, Frozen: in.frozen(), Unread: in.Unread}
	j.FreshRow = func(node int32) *lft.Row {
		fresh, err := j.fresh()
		if err != nil {
			j.freshErr.Store(&err)
			return nil
		}
		return fresh.Row(node)
	}
	return j
}

func (j *repairJob) finish(plan *Plan, err error) (*Plan, error) {
	if failure := j.freshErr.Load(); failure != nil {
		err = *failure
	}
	if err != nil {
		return nil, err
	}
	plan.restored, plan.refusedLanes = j.router.restored, j.refusedLanes
	if plan.ChangesSLs(j.in.Plan) && j.holdsTables() {
		plan.addNote("the SLs of some paths have changed, so their users must ask for them again", true)
	}
	j.router.last = lastRepair{plan, j.in.Plan}
	return plan, nil
}

func (j *repairJob) holdsTables() bool {
	return j.in.Plan != nil || slices.ContainsFunc(j.Installed, func(row *lft.Row) bool { return row != nil })
}

// forwarding reports whether any frozen switch has routes.
func (j *repairJob) forwarding() bool {
	return slices.ContainsFunc(j.Frozen, func(f repair.Frozen) bool { return j.in.row(f.Node) != nil || f.Unconfirmed != nil })
}

// repair tries ever more costly ways, down to new routes for everything.
func (j *repairJob) repair() (*Plan, error) {
	j.Start = nil
	if previous := j.in.Plan; previous != nil {
		j.Previous = previous.state()
		if j.buildOn(previous, previous.lanes) {
			j.Prefer, j.Copy = previous.prefer, previous.prefer == nil && previous.engine != "file"
			result, failure := repair.Follow(j.Job)
			if failure != nil {
				result, failure = j.rebuild()
			}
			return j.conclude(result, failure)
		}
	}
	fresh, err := j.fresh()
	if err != nil {
		return nil, err
	}
	if !j.holdsTables() {
		return j.fit(fresh)
	}
	result, failure := repair.Result{}, repair.ErrCreditLoop
	for _, candidate := range j.candidates(fresh) {
		// Once the routes are safe on some SLs, another candidate can only offer another tree.
		better := errors.Is(failure, repair.ErrCreditLoop) || errors.Is(failure, repair.ErrNoTree) && j.Settings.Lanes.Continues(candidate.Map)
		if better && j.buildOn(fresh, candidate.Map) {
			if len(candidate.Tree) > 0 {
				j.Settings.Guide.Tree = treePorts(j.Fabric, candidate.Tree)
			}
			result, failure = j.rebuild()
		}
	}
	plan, err := j.conclude(result, failure)
	if failure == nil {
		plan.adopted = true
	}
	return plan, err
}

// candidates lists the SLs that tables may be on if no plan says.
func (j *repairJob) candidates(fresh *Plan) (found []lanes.Stored) {
	for _, stored := range j.router.restored {
		if j.Previous == nil && stored.Map.VLs() <= j.router.mostVLs() {
			found = append(found, stored)
		}
	}
	if !slices.ContainsFunc(found, func(s lanes.Stored) bool { return fresh.lanes.Continues(s.Map) }) {
		found = append(found, lanes.Stored{Map: fresh.lanes})
	}
	return found
}

// buildOn takes over a plan's settings and some SLs and VLs, unless those do not suit the fabric.
func (j *repairJob) buildOn(basis *Plan, m *lanes.Map) bool {
	moved, ok := m.On(j.Cabled)
	if !ok || lanes.Available(j.Fabric, m.VLs()) < m.VLs() {
		return false
	}
	j.basis, j.Settings, j.Prefer, j.Copy = basis, basis.settings(), nil, false
	j.Settings.Lanes = moved
	return true
}

// rebuild adds a loop through the switches' own traffic only where the engine may, or the tables had one.
func (j *repairJob) rebuild() (repair.Result, error) {
	terms := repair.Terms{Least: dependency.HostTraffic, Most: dependency.AllTraffic, MayMove: !j.basis.mayLoop}
	if j.Previous != nil && j.Previous.Scope == dependency.AllTraffic && !j.basis.mayLoop {
		terms.Least = dependency.AllTraffic
	}
	result, err := repair.Rebuild(j.Job, terms)
	if j.basis.mayLoop && (errors.Is(err, repair.ErrStuck) || errors.Is(err, repair.ErrNoTree)) {
		return repair.Rebuild(j.Job, repair.Terms{Least: dependency.HostTraffic, Most: dependency.HostTraffic})
	}
	return result, err
}

// conclude finds a way out if the repair has failed.
func (j *repairJob) conclude(result repair.Result, failure error) (*Plan, error) {
	if failure == nil {
		return j.plan(result), nil
	}
	fresh, err := j.fresh()
	if err != nil {
		return nil, err
	}
	j.refusedLanes = errors.Is(failure, repair.ErrCreditLoop)
	if j.refusedLanes && j.Settings.Lanes != nil && !j.forwarding() {
		if layers := j.router.relayer(fresh, j.Installed); layers != nil && j.buildOn(fresh, layers) {
			result, failure = j.rebuild()
		}
	}
	// Fresh routes with a credit loop are no better than a repair with one.
	if failure != nil && fresh.mayLoop && !errors.Is(failure, repair.ErrUseless) {
		if v := fresh.Verify(fresh.Tables()); v.CreditLoop || v.BrokenHostRoutes > 0 {
			result, failure = repair.Rebuild(j.Job, repair.Terms{})
		}
	}
	if failure == nil {
		return j.plan(result), nil
	}
	inForce := !j.refusedLanes && !errors.Is(failure, repair.ErrUseless)
	if (inForce || j.forwarding()) && !fresh.lanes.Continues(j.Settings.Lanes) {
		fresh = j.router.planOn(fresh, j.Settings.Lanes)
		j.fresh = func() (*Plan, error) { return fresh, nil }
	}
	plan, err := j.fit(fresh)
	if err == nil {
		plan.addNote(fmt.Sprintf("routing afresh, because the installed tables %v", failure), !errors.Is(failure, repair.ErrUseless))
	}
	return plan, err
}

func (j *repairJob) plan(result repair.Result) *Plan {
	basis, f := j.basis, j.Fabric
	if result.Provisional() {
		f = j.Cabled
	}
	p := &Plan{
		decision: basis.decision, fabric: f, notes: basis.engineNotes, tables: result.Tables(), repaired: true, provisional: result.Provisional(),
		graph: sync.OnceValues(func() (*graph.Graph, error) { return graph.Build(f) }),
		state: func() *repair.State { return result.State }, baseline: new(atomic.Pointer[baseline]), settled: new(atomic.Pointer[[]int64]),
		lanes: j.Settings.Lanes, mayLoop: basis.mayLoop || result.Scope < dependency.AllTraffic,
	}
	p.terrain = p.lazyTerrain()
	p.baseline.Store(basis.baseline.Load())
	if len(result.Copied) > 0 && !p.provisional {
		m := (&Installed{Plan: p, Frozen: j.in.Frozen}).newMover(false)
		rebalance.Place(result.State, m, result.Copied)
		p = p.with(m.Finish())
	}
	if j.Start != nil && !p.provisional {
		p.settle(1)
	} else if basis == j.in.Plan {
		p.follow(basis, result.Undisturbed)
	}
	if result.Moved > 0 {
		p.addNote(fmt.Sprintf("moved %d table entries that still worked, to stay free of credit loops", result.Moved), true)
	}
	return p
}
