package routing

import (
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/weft-sm/weft/hw/topology"
	"github.com/weft-sm/weft/routing/internal/engine/lanes"
	"github.com/weft-sm/weft/routing/internal/graph"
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
	if !slices.ContainsFunc(installed, func(row *lft.Row) bool { return row != nil }) && previous == nil {
		return r.Plan(f)
	}
	job := &repairJob{Job: repair.Job{Fabric: f, Installed: installed}, router: r, basis: previous}
	if previous != nil {
		job.Previous = previous.state()
	}
	job.fresh = sync.OnceValue(func() *Plan {
		plan, err := r.Plan(f)
		job.freshErr = err
		return plan
	})
	job.FreshRow = func(node int32) *lft.Row {
		if fresh := job.fresh(); fresh != nil {
			return fresh.Row(node)
		}
		return nil
	}
	lent := r.lent
	plan := job.run()
	if r.lent != lent && (plan == nil || plan.repaired) {
		r.lent.unfilled.Store(0) // the fresh plan that the repair drew on is gone
	}
	if job.freshErr != nil {
		return nil, job.freshErr
	}
	plan.restored, plan.refusedLanes = r.restored, job.refusedLanes
	if plan.ChangesSLs(previous) {
		plan.notes = append(plan.notes, Note{"the SLs of some paths have changed, so their users must ask for them again", true})
	}
	return plan, nil
}

// A repairJob is one call of Repair.
type repairJob struct {
	repair.Job
	router *Router
	// refusedLanes is as in a Plan.
	refusedLanes bool
	// basis is the plan whose engine, lanes and ranks the result takes over.
	basis *Plan
	// fresh routes the fabric anew. If it returns nil, freshErr says why.
	fresh    func() *Plan
	freshErr error
}

// run tries ever more costly ways, down to new routes for everything.
func (j *repairJob) run() *Plan {
	var result repair.Result
	failure := repair.ErrCreditLoop
	if previous := j.basis; previous != nil && j.buildOn(previous, previous.lanes) {
		j.Prefer = previous.prefer
		result, failure = repair.Follow(j.Job)
		if failure != nil {
			result, failure = j.rebuild()
		}
	} else if j.fresh() != nil {
		for _, candidate := range j.candidates() {
			unsuited := errors.Is(failure, repair.ErrCreditLoop) || errors.Is(failure, repair.ErrNoTree)
			if unsuited && j.buildOn(j.fresh(), candidate.Map) {
				if len(candidate.Tree) > 0 {
					j.Settings.Guide.Tree = treePorts(j.Fabric, candidate.Tree)
				}
				result, failure = j.rebuild()
			}
		}
	}
	j.refusedLanes = errors.Is(failure, repair.ErrCreditLoop)
	if j.refusedLanes && j.Settings.Lanes != nil && j.fresh() != nil {
		if layers := j.router.relayer(j.fresh(), j.Installed); layers != nil && j.buildOn(j.fresh(), layers) {
			result, failure = j.rebuild()
		}
	}
	if failure != nil {
		return j.giveUp(failure)
	}
	return j.plan(result)
}

// candidates lists the SLs that tables may be on if no plan says.
func (j *repairJob) candidates() (found []lanes.Stored) {
	for _, stored := range j.router.restored {
		if j.Previous == nil && stored.Map.VLs() <= j.router.mostVLs() {
			found = append(found, stored)
		}
	}
	own := j.fresh().lanes
	if !slices.ContainsFunc(found, func(s lanes.Stored) bool { return own.Continues(s.Map) }) {
		found = append(found, lanes.Stored{Map: own})
	}
	return found
}

// buildOn takes over a plan's settings and some SLs and VLs, unless those do not suit the fabric.
func (j *repairJob) buildOn(basis *Plan, m *lanes.Map) bool {
	moved, ok := m.On(j.Fabric)
	if !ok || lanes.Available(j.Fabric, m.VLs()) < m.VLs() {
		return false
	}
	j.basis, j.Settings, j.Prefer = basis, basis.settings(), nil
	j.Settings.Lanes = moved
	return true
}

func (j *repairJob) rebuild() (repair.Result, error) {
	// Loops through the switches' own traffic are put up with only where nobody promised otherwise.
	if j.Previous != nil && j.Previous.Scope == dependency.AllTraffic && !j.basis.mayLoop {
		return repair.Rebuild(j.Job, dependency.AllTraffic, dependency.AllTraffic)
	}
	result, err := repair.Rebuild(j.Job, dependency.HostTraffic, dependency.AllTraffic)
	if errors.Is(err, repair.ErrStuck) || errors.Is(err, repair.ErrNoTree) {
		return repair.Rebuild(j.Job, dependency.HostTraffic, dependency.HostTraffic)
	}
	return result, err
}

// giveUp returns fresh routes, unless they are no better than a repair with a credit loop.
func (j *repairJob) giveUp(reason error) *Plan {
	fresh := j.fresh()
	if fresh == nil {
		return nil
	}
	if fresh.mayLoop && !errors.Is(reason, repair.ErrUseless) {
		if v := fresh.Verify(fresh.Tables()); v.CreditLoop || v.BrokenHostRoutes > 0 {
			if result, err := repair.Rebuild(j.Job, dependency.NoTraffic, dependency.NoTraffic); err == nil {
				return j.plan(result)
			}
		}
	}
	text := fmt.Sprintf("routing afresh, because the installed tables %v", reason)
	fresh.notes = append(fresh.notes, Note{text, !errors.Is(reason, repair.ErrUseless)})
	return fresh
}

func (j *repairJob) plan(result repair.Result) *Plan {
	basis, f := j.basis, j.Fabric
	p := &Plan{
		decision: basis.decision, fabric: f, notes: basis.engineNotes, tables: result.Tables(), repaired: true,
		graph: sync.OnceValues(func() (*graph.Graph, error) { return graph.Build(f) }),
		state: func() *repair.State { return result.State },
		lanes: j.Settings.Lanes, mayLoop: basis.mayLoop || result.Scope < dependency.AllTraffic,
	}
	p.baseline.Store(basis.baseline.Load())
	j.router.repaired = mappedFabric{f, result.Wires}
	if result.Moved > 0 {
		p.notes = append(p.notes, Note{fmt.Sprintf("moved %d table entries that still worked, to stay free of credit loops", result.Moved), true})
	}
	return p
}
