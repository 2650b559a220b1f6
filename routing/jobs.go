package routing

import (
	"fmt"

	"github.com/weft-sm/weft/hw/topology"
	"github.com/weft-sm/weft/routing/internal/jobfit"
	"github.com/weft-sm/weft/routing/internal/mover"
	"github.com/weft-sm/weft/routing/internal/repair"
)

// A Job is a set of hosts that run collectives, rail by rail.
type Job struct {
	// Rails lists, for each rail, a LID of each adapter on it, in rank order. Those that no host has are left out.
	Rails [][]uint16
	// Mark is what FitJobs last returned for the job, or zero.
	Mark Mark
}

// A Mark stands for a job's routes and the fabric's trunks, on any Router.
type Mark struct{ Routes, Bandwidth uint64 }

// A Prediction says how a job fares beside the others, in a static model of link load.
type Prediction struct {
	// In the Ring each adapter sends to the next of its rail, and in AllToAll evenly to all others of it.
	Ring, AllToAll Share
	// Exits lists the switch ports by which the job's packets leave, also towards its hosts.
	Exits []topology.End
}

// A Share is the part of its adapters' rate that a job's busiest link leaves it. 1 is ideal.
type Share struct {
	Share float64
	// Limit is the switch port by which that link leaves, unless Share is 1.
	// If some route does not arrive, Share is 0 and Limit is port 0 of the switch where it ends.
	Limit topology.End
}

// Predict runs all jobs at once on the plan's routes.
func (p *Plan) Predict(jobs []Job) []Prediction {
	model, wires := p.model(jobs, nil), p.state().Wires
	locate := func(channel int32) topology.End {
		if channel < 0 {
			return topology.End{}
		}
		s, port := wires.Split(channel)
		return topology.End{Node: wires.Switches[s].Node, Port: port}
	}
	predictions := make([]Prediction, len(jobs))
	for i := range predictions {
		share := func(pattern jobfit.Pattern) Share {
			share, limit := model.Share(i, pattern)
			return Share{share, locate(limit)}
		}
		predictions[i] = Prediction{Ring: share(jobfit.Ring), AllToAll: share(jobfit.AllToAll)}
		for _, channel := range model.Channels(i) {
			predictions[i].Exits = append(predictions[i].Exits, locate(channel))
		}
	}
	return predictions
}

func (p *Plan) model(jobs []Job, earlier *jobfit.Model) *jobfit.Model {
	rails := make([][][]uint16, len(jobs))
	for i, job := range jobs {
		rails[i] = job.Rails
	}
	return jobfit.New(p.fabric, p.state().Wires, p.state().Rows(), rails, earlier)
}

// FitJobs proposes to fit the routes of in.Plan, which must be the installed ones, to some jobs in turn: to the ring
// first and to all-to-all second, around the load of all the others. It changes only entries for a job's own LIDs
// that no other job's traffic takes, keeps every SL, and makes no route longer. A new job starts from the entries that
// its LIDs had before this Router's earlier fits.
//
// It returns a mark for each job. One that has its mark is left alone, until its routes have changed or the fabric
// has gained bandwidth. FitJobs may run beside any other use of the Router.
func (r *Router) FitJobs(in Installed, jobs []Job) (*Proposal, []Mark, error) {
	if !in.isPlanned() || in.Plan.provisional {
		return nil, nil, ErrLagging
	}
	plan, frozen, marks := in.Plan, in.frozenSwitches(), make([]Mark, len(jobs))
	model, busiest := plan.model(jobs, r.jobLoads.Load()), plan.state().Busiest()
	if known := plan.baseline.Load(); known != nil && sameTrunks(known.wires, plan.state().Wires) {
		busiest = known.fresh
	}
	fitter := jobfit.NewFitter(model, plan.state(), busiest, func(state *repair.State) *mover.Mover {
		m := mover.New(state.NewDraft(true), plan.terrain())
		m.Frozen = frozen
		return m
	})
	for i, job := range jobs {
		if job.Mark == (Mark{}) {
			fitter.Restore(i)
		}
		if model.Checksum(i) != job.Mark.Routes || model.Bandwidth > job.Mark.Bandwidth {
			fitter.Fit(i)
		}
		marks[i] = Mark{model.Checksum(i), model.Bandwidth}
	}
	changes := fitter.Finish()
	r.jobLoads.Store(model)
	return propose(plan, plan, changes), marks, nil
}

// newcomers holds the LIDs of the jobs that have begun since a rebalance was proposed, which it must leave alone.
func (p *Proposal) newcomers(in *Installed) map[int]bool {
	if !p.settles {
		return nil
	}
	known, lids := map[string]bool{}, map[int]bool{}
	for _, group := range p.jobs {
		known[fmt.Sprint(group)] = true
	}
	for _, group := range in.Jobs {
		if known[fmt.Sprint(group)] {
			continue
		}
		for _, lid := range group {
			lids[int(lid)] = true
		}
	}
	return lids
}
