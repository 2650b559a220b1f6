package jobfit

import (
	"slices"

	"github.com/weft-sm/weft/routing/internal/repair"
)

// This file undoes the fits of jobs that have ended, when others take their LIDs.
// Otherwise they would add up, until the routes were no better than random ones for all other traffic.

// A displacement is an entry that a fit has changed.
type displacement struct {
	node    int32
	was, is uint8
}

// Restore gives a new job's LIDs the entries that they had before any fit, unless another job has them too.
func (f *Fitter) Restore(job int) {
	j, shared := f.jobs[job], make([]bool, len(f.wires.Home))
	for _, other := range f.jobs {
		for _, lid := range other.lids {
			shared[lid] = shared[lid] || other != j
		}
	}
	lids := slices.DeleteFunc(slices.Clone(j.lids), func(lid int) bool { return shared[lid] || f.displaced[lid] == nil })
	if len(lids) == 0 {
		return
	}
	m := f.newMover(f.state)
	for _, lid := range lids {
		m.Open(lid, nil)
		var entries []repair.Entry
		var hops []int
		for _, d := range f.displaced[lid] {
			if s := f.wires.IndexOf(d.node); s >= 0 && m.Port(s) == d.is && !m.IsFixed(s) {
				entries, hops = append(entries, repair.Entry{Switch: s, Port: d.was}), append(hops, m.Hops(s))
			}
		}
		grows := false
		m.Preview(entries, func() {
			for i, e := range entries {
				grows = grows || m.Hops(e.Switch) > hops[i]
			}
		})
		if !grows {
			m.Change(entries)
		}
	}
	if changes := m.Changes(); changes != nil {
		state := m.Finish()
		f.accept(j, state, changes, Ring, f.followChanges(j, Ring, state.Rows(), changes))
	}
}

// noteDisplaced leaves the lists of an earlier model as they are.
func (f *Fitter) noteDisplaced(change repair.Change) {
	list := slices.Clone(f.displaced[change.LID])
	for _, e := range change.Entries {
		d := displacement{f.wires.Switches[e.Switch].Node, f.base.Rows()[e.Switch].Port(change.LID), e.Port}
		if i := slices.IndexFunc(list, func(old displacement) bool { return old.node == d.node }); i >= 0 {
			if list[i].is == d.was {
				d.was = list[i].was
			}
			list = slices.Delete(list, i, i+1)
		}
		if d.was != d.is {
			list = append(list, d)
		}
	}
	if f.displaced[change.LID] = list; len(list) == 0 {
		delete(f.displaced, change.LID)
	}
}
