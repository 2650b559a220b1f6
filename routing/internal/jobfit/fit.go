package jobfit

import (
	"maps"
	"slices"

	"github.com/weft-sm/weft/routing/internal/mover"
	"github.com/weft-sm/weft/routing/internal/repair"
)

const (
	// leastGain is the share by which a job must gain, less what others lose, for its routes to move.
	leastGain = 0.005
	// mostWork bounds the search for a job of up to usualAdapters, to some 20 ms. A larger one has more in proportion.
	mostWork      = 1_500_000
	usualAdapters = 1024
)

// A Fitter moves the routes of a Model's jobs, and the model follows.
type Fitter struct {
	*Model
	base, state *repair.State
	newMover    func(*repair.State) *mover.Mover
	busiest     float64
	// moved lists, by LID, the switches whose entries may differ from those of base.
	moved map[int][]int32
}

// NewFitter is for the state whose rows the model has. busiest is what that would say of balanced routes.
func NewFitter(m *Model, state *repair.State, busiest float64, newMover func(*repair.State) *mover.Mover) *Fitter {
	return &Fitter{Model: m, base: state, state: state, newMover: newMover, busiest: busiest, moved: map[int][]int32{}}
}

// Fit changes entries for a job's own LIDs, where no other job's traffic takes them.
func (f *Fitter) Fit(job int) {
	j := f.jobs[job]
	work := int(mostWork * max(j.adapters()/usualAdapters, 1))
	for p := range Patterns {
		if _, demand := f.limit(j, p); demand > 1 && work > 0 {
			s := f.newSearch(j, p, f.newMover(f.state))
			s.crowded = crowdedShare * f.busiest
			s.run(demand, work)
			f.keepGain(s)
			work -= s.Work
		}
	}
}

// keepGain takes what a search has found, if the jobs gain by it.
func (f *Fitter) keepGain(s *search) {
	j, p, changes := s.job, s.pattern, s.Changes()
	if changes == nil {
		return
	}
	state, before, old := s.Finish(), f.score(p), j.usage[p]
	found := f.followChanges(j, p, state.Rows(), changes)
	f.setUsage(j, p, found)
	after := f.score(p)
	f.setUsage(j, p, old)
	if after >= before+leastGain*j.adapters() {
		f.accept(j, state, changes, p, found)
	}
}

// accept takes some changes to a job's routes, and its usage of one pattern under them. Those for all-to-all leave the ring.
func (f *Fitter) accept(j *job, state *repair.State, changes []repair.Change, p Pattern, u usage) {
	f.setUsage(j, p, u)
	if p == Ring {
		f.setUsage(j, AllToAll, f.followChanges(j, AllToAll, state.Rows(), changes))
	}
	f.state, f.rows = state, state.Rows()
	for _, change := range changes {
		for _, e := range change.Entries {
			f.moved[change.LID] = append(f.moved[change.LID], e.Switch)
		}
	}
}

// score adds up the shares of all adapters.
func (f *Fitter) score(p Pattern) (sum float64) {
	for _, j := range f.jobs {
		_, demand := f.limit(j, p)
		sum += j.adapters() / demand
	}
	return sum
}

// Finish lists all the changes that the fits have made, by LID.
func (f *Fitter) Finish() (changes []repair.Change) {
	for _, lid := range slices.Sorted(maps.Keys(f.moved)) {
		var entries []repair.Entry
		for _, s := range slices.Compact(slices.Sorted(slices.Values(f.moved[lid]))) {
			if port := f.state.Rows()[s].Port(lid); port != f.base.Rows()[s].Port(lid) {
				entries = append(entries, repair.Entry{Switch: s, Port: port})
			}
		}
		if entries != nil {
			changes = append(changes, repair.Change{LID: lid, Entries: entries})
			f.noteDisplaced(changes[len(changes)-1])
		}
	}
	return changes
}
