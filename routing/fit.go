package routing

import (
	"errors"
	"fmt"
	"slices"

	"github.com/weft-sm/weft/routing/internal/repair"
	"github.com/weft-sm/weft/routing/internal/verify/dependency"
)

// Fit returns what can really be installed of a fresh plan, with the promises of RepairAround. Its rows are the same
// unless frozen switches or unseen LIDs are in the way. It is a repair of the installed tables if that
// delivers more, or if the fresh plan needs other SL-to-VL tables than a frozen switch has.
func (r *Router) Fit(fresh *Plan, in Installed) (*Plan, error) {
	j := r.newRepair(fresh.fabric, in)
	j.fresh = func() (*Plan, error) { return fresh, nil }
	plan, err := j.fit(fresh)
	if j.forwarding() && (err != nil || plan.provisional || fresh.lanes != nil) {
		kept, keptErr := j.repair()
		switch {
		case keptErr != nil && fresh.lanes != nil:
			plan, err = nil, keptErr
		case keptErr != nil:
		case err != nil, fresh.lanes != nil && !fresh.lanes.Continues(kept.lanes), plan.provisional && undelivered(kept) < undelivered(plan):
			plan, err, kept.provisional = kept, nil, true
		}
	}
	return j.finish(plan, err)
}

func undelivered(p *Plan) int { return p.Verify(p.tables).BrokenHostRoutes }

// fit changes as little of a fresh plan as the frozen switches and unseen LIDs need.
func (j *repairJob) fit(fresh *Plan) (*Plan, error) {
	if !j.buildOn(fresh, fresh.lanes) {
		return nil, errors.New("the installed fabric has switches that the plan lacks")
	}
	lags := func(f repair.Frozen) bool {
		row := j.in.row(f.Node)
		return f.Unconfirmed != nil || row.Blocks() != fresh.Row(f.Node).Blocks() || !row.Equal(fresh.Row(f.Node))
	}
	if !slices.ContainsFunc(j.Frozen, lags) && !j.HasUnseen() {
		plan := *fresh
		plan.lanes = j.Settings.Lanes // whose tables cover the cables that routes keep off
		return &plan, nil
	}
	if j.in.Plan != nil {
		j.Previous = j.in.Plan.state()
	}
	j.Start = fresh.Tables()
	terms := repair.Terms{Least: dependency.AllTraffic, Most: dependency.AllTraffic, MayMove: true}
	if fresh.mayLoop {
		terms.Least = dependency.NoTraffic
	}
	result, err := repair.Rebuild(j.Job, terms)
	if err != nil {
		return j.salvage()
	}
	plan := j.plan(result)
	plan.hostOrder, plan.notes = fresh.hostOrder, fresh.notes
	return plan, nil
}

// salvage keeps one route after another, as long as they are safe beside what the frozen switches do.
func (j *repairJob) salvage() (*Plan, error) {
	result, err := repair.Rebuild(j.Job, repair.Terms{Least: dependency.AllTraffic, Most: dependency.AllTraffic, Distrust: true})
	if err != nil && j.basis.mayLoop {
		result, err = repair.Rebuild(j.Job, repair.Terms{Distrust: true})
	}
	if err != nil {
		return nil, fmt.Errorf("the tables of the switches that cannot be written %w", err)
	}
	return j.plan(result), nil
}
