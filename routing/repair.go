package routing

import (
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/hw/topology"
	"github.com/weft-sm/weft/routing/internal/graph"
	"github.com/weft-sm/weft/routing/internal/mend"
)

// Repair makes a plan for f from the tables that are installed. It keeps every entry that still
// delivers, reroutes the others, routes new LIDs and switches, and drops the LIDs that have gone.
// Rows that need no change are the same slices. A switch whose row is nil has an empty table.
//
// previous is the plan whose tables were installed, made for the same node indexes; the cost is then
// in proportion to the damage. It is nil for the tables of another subnet manager.
//
// Routes that work move only where no other way was found to stay free of credit loops, and a
// warning among the plan's notes then says so. Repair counts as the Router's next plan.
func (r *Router) Repair(f *topology.Fabric, installed Tables, previous *Plan) (*Plan, error) {
	if !slices.ContainsFunc(installed, func(row []byte) bool { return row != nil }) && previous == nil {
		return r.Plan(f)
	}
	job := &repairJob{Job: mend.Job{Fabric: f, Installed: installed}, basis: previous}
	if previous != nil {
		job.Previous = previous.state()
	}
	job.fresh = sync.OnceValue(func() *Plan {
		plan, err := r.Plan(f)
		job.freshErr = err
		return plan
	})
	job.FreshRow = func(node int32) []byte {
		if fresh := job.fresh(); fresh != nil {
			return fresh.Row(node)
		}
		return nil
	}
	plan := job.run()
	if job.freshErr != nil {
		return nil, job.freshErr
	}
	if previous != nil && plan.ChangesSLs(previous) {
		plan.notes = append(plan.notes, Note{"the SLs of some paths have changed, so their users must ask for them again", true})
	}
	return plan, nil
}

// A repairJob is one call of Repair.
type repairJob struct {
	mend.Job
	// basis is the plan whose engine, lanes and ranks the result takes over.
	basis *Plan
	// fresh routes the fabric anew. If it returns nil, freshErr says why.
	fresh    func() *Plan
	freshErr error
}

// run tries ever more costly ways, down to new routes for everything.
func (j *repairJob) run() *Plan {
	failure := mend.ErrUnrelated
	var result mend.Result
	if j.basis != nil && j.basis.lanesSuit(j.Fabric) {
		j.Settings, j.Prefer = j.basis.settings(), j.basis.prefer
		result, failure = mend.Follow(j.Job)
	} else if j.basis = j.fresh(); j.basis != nil {
		j.Settings = j.basis.settings()
	}
	// Loops through the switches' own traffic are put up with only where nobody promised otherwise.
	least := mend.HostTraffic
	if j.Previous != nil && j.Previous.Scope() == mend.AllTraffic && j.freshErr == nil && !j.basis.mayLoop {
		least = mend.AllTraffic
	}
	for most := mend.AllTraffic; most >= least && failure != nil && j.freshErr == nil; most-- {
		result, failure = mend.Rebuild(j.Job, least, most)
		if errors.Is(failure, mend.ErrUseless) || errors.Is(failure, mend.ErrCreditLoop) {
			break
		}
	}
	if failure == nil {
		return j.plan(result)
	}
	return j.giveUp(failure)
}

// giveUp returns fresh routes, unless they are no better than a repair with a credit loop.
func (j *repairJob) giveUp(reason error) *Plan {
	fresh := j.fresh()
	if fresh == nil {
		return nil
	}
	if fresh.mayLoop && !errors.Is(reason, mend.ErrUseless) {
		if v := fresh.Verify(fresh.Tables()); v.CreditLoop || v.BrokenHostRoutes > 0 {
			if result, err := mend.Rebuild(j.Job, mend.NoTraffic, mend.NoTraffic); err == nil {
				return j.plan(result)
			}
		}
	}
	text := fmt.Sprintf("routing afresh, because the installed tables %v", reason)
	fresh.notes = append(fresh.notes, Note{text, !errors.Is(reason, mend.ErrUseless)})
	return fresh
}

func (j *repairJob) plan(result mend.Result) *Plan {
	basis, f := j.basis, j.Fabric
	p := &Plan{
		fabric: f, engine: basis.engine, workers: basis.workers, tables: result.Tables(),
		graph: sync.OnceValues(func() (*graph.Graph, error) { return graph.Build(f) }),
		lanes: basis.lanes, tree: basis.tree, prefer: basis.prefer, mayLoop: basis.mayLoop || result.Scope() < mend.AllTraffic,
	}
	p.upkeep.inherit(basis, result)
	if result.Moved > 0 {
		p.notes = append(p.notes, Note{fmt.Sprintf("moved %d table entries that still worked, to stay free of credit loops", result.Moved), true})
	}
	return p
}

// lanesSuit reports whether the plan's SLs and VLs, which may depend on the switches and on where
// their hosts are, hold for a later fabric.
func (p *Plan) lanesSuit(f *topology.Fabric) bool {
	if p.lanes == nil {
		return true
	}
	planned := p.routedFabric().Nodes
	for i := range f.Nodes {
		node := &f.Nodes[i]
		if node.Type != mad.Switch {
			continue
		}
		if i >= len(planned) || planned[i].GUID != node.GUID || len(planned[i].Ports) != len(node.Ports) {
			return false
		}
		for number, port := range node.Ports {
			was := planned[i].Ports[number]
			if port.Linked() && f.Nodes[port.Peer.Node].Type != mad.Switch && was.Linked() && planned[was.Peer.Node].Type == mad.Switch {
				return false
			}
		}
	}
	return true
}

// ChangesSLs reports whether some pair of switches that both plans have is on another SL than before.
func (p *Plan) ChangesSLs(before *Plan) bool {
	if p.lanes == nil || p.upkeep.repaired && p.routedFabric() == before.routedFabric() {
		return false
	}
	var common []topology.End
	for i, row := range p.tables[:min(len(p.tables), len(before.tables))] {
		if row != nil && before.tables[i] != nil {
			common = append(common, topology.End{Node: int32(i)})
		}
	}
	for _, from := range common {
		for _, to := range common {
			now, _ := p.SL(from, to)
			if was, _ := before.SL(from, to); now != was {
				return true
			}
		}
	}
	return false
}
