package repair

import (
	"slices"

	"github.com/weft-sm/weft/routing/internal/verify/dependency"
)

// Terms say what Rebuild must achieve, and what it may do for that.
type Terms struct {
	// The result is free of credit loops for the widest scope from Least to Most in which the routes that still arrive are.
	Least, Most dependency.Scope
	// MayMove lets routes that arrive move where nothing else will do. In scope Least they always may.
	MayMove bool
	// Distrust takes all entries for proposals, so that no credit loop among them stands in the way.
	Distrust bool
}

// Rebuild repairs any tables, at the cost of following every route. Round frozen switches it delivers what it can.
func Rebuild(job Job, terms Terms) (Result, error) {
	r := begin(job)
	r.lenient = true
	var unowned []int
	for lid := 1; lid < len(r.Wires.Home); lid++ {
		if home := r.Wires.Home[lid]; home < 0 {
			unowned = append(unowned, lid)
		} else {
			s, port := r.Wires.Split(home)
			r.proposed[lid] = r.rows[s].Port(lid) != port || terms.Distrust
		}
	}
	r.propose(unowned)
	found := r.survey(terms.Most, r.proposed, r.untried)
	if r.Scope < terms.Most && r.Lanes.SLBits() != 0 && r.Wires.Unseen != nil {
		// The SLs of unseen LIDs are a guess, which must not cost the others theirs.
		for _, lid := range r.Wires.Unseen {
			r.proposed[lid] = true
		}
		found = r.survey(terms.Most, r.proposed, r.untried)
	}
	foreign, useless := job.Previous == nil && job.Start == nil, found.arrive == 0 || found.arrive < found.fail
	switch {
	case foreign && useless && !terms.Distrust && (found.faulty != nil || slices.Contains(r.proposed, true)):
		return Result{}, ErrUseless
	case r.Scope < terms.Least:
		return Result{}, ErrCreditLoop
	}
	r.whole, r.mayMove = true, terms.MayMove || r.Scope == terms.Least
	r.connectsAll = found.gappy == nil && !terms.Distrust || job.Start == nil && job.Previous != nil && job.Previous.connectsAll
	due := slices.Clone(r.proposed)
	if r.connectsAll {
		found.faulty = append(found.faulty, found.gappy...)
	}
	for _, lid := range found.faulty {
		due[lid] = true
	}
	surveyed := newColumn(&State{Traffic: r.Traffic, rows: slices.Clone(r.rows)}, nil)
	if err := r.freeze(due); err != nil {
		return Result{}, err
	}
	if err := r.renewTree(false); err != nil {
		return Result{}, err
	}
	return r.repairEach(r.lidsWhere(func(lid int) bool { return due[lid] || r.Wires.IsUnseen(r.Wires.Home[lid]) }), func(m *rerouter) {
		surveyed.open(m.lid)
		for _, frozen := range job.Frozen {
			if s := r.Wires.Index[frozen.Node]; m.hop(s).port != surveyed.hop(s).port {
				m.markBroken(s)
			}
		}
		for s := range int32(len(r.rows)) {
			if m.depth(s) == broken {
				m.markBroken(s)
			}
		}
	})
}
