package sweep

import (
	"slices"

	"github.com/weft-sm/weft/internal/sm/switchstate"
	"github.com/weft-sm/weft/routing/lft"
)

// rebalanceGroup is how many switches a rebalance writes before it looks for a waiting repair.
const rebalanceGroup = 64

// program installs an update wave by wave, and then the tables that map SLs to VLs.
func (s *sweep) program(u *update) {
	if u == nil && len(s.touched) == 0 {
		return
	}
	s.phase("program")
	if u != nil {
		s.install(u)
		s.Unbalanced = s.Unbalanced || u.fresh && s.routes.unfinished // the next sweep only mends
	}
	if len(s.touched) > 0 {
		s.step(switchstate.WriteLanes, s.touchedKeepers())
	}
}

func (s *sweep) install(u *update) {
	r := &s.routes
	if u.plan.VLs() > 1 || r.plan != nil && r.plan.VLs() > 1 {
		s.touchAll()
	}
	r.exact, r.unfinished = false, true
	for wave := range u.order.Waves() {
		if !s.writeWave(u, wave) {
			return
		}
	}
	// Switches whose rows did not change may still need another top. Those that have failed before,
	// or lag behind, are tried with the table that they have.
	var rest, doubtful []int32
	for i, n := range s.net.Switches() {
		if r.unsure[i] > 0 || slices.Contains(u.lagging, i) {
			doubtful = append(doubtful, i)
		} else if n.Switch.LinearTop() != switchstate.Top(s.Net(), i) {
			rest = append(rest, i)
		}
	}
	final := func(sw int32) *lft.Row { return u.tables[sw] }
	s.writeRows(rest, final, false)
	s.writeRows(doubtful, final, true)
	s.Rerouted, s.NewSLs = true, r.plan != nil && u.plan.ChangesSLs(r.plan)
	r.plan, r.exact, r.stale = u.plan, len(r.unsure)+len(u.lagging) == 0, false
	// One that lags and takes writes again catches up in the next sweep.
	r.unfinished = slices.ContainsFunc(u.lagging, func(sw int32) bool { return r.unsure[sw] == 0 })
	if r.complete = u.complete; u.fresh {
		r.owed, s.Fresh = false, true
	}
	s.store.saveEngine(s.wanted.Config)
}

// writeWave reports whether the next wave may follow.
func (s *sweep) writeWave(u *update, wave int) bool {
	switches := u.order.Switches(wave)
	group := max(len(switches), 1)
	yields := u.fresh && s.Rebalance && !s.routes.owed
	if yields {
		group = rebalanceGroup
	}
	for some := range slices.Chunk(switches, group) {
		if yields && s.crew.Urgent() {
			return false
		}
		if !s.writeRows(some, func(sw int32) *lft.Row { return u.order.Row(wave, sw) }, false) {
			return false
		}
	}
	return true
}

// writeRows reports whether later waves are safe: every switch has confirmed its row, or keeps
// failing and forwards nothing. A probe writes a block even if none differs.
func (s *sweep) writeRows(switches []int32, row func(sw int32) *lft.Row, probe bool) bool {
	r, confirmed := &s.routes, true
	fail := func(sw int32) {
		r.unsure[sw]++
		s.failedNow[sw], confirmed = true, confirmed && r.unsure[sw] >= deafAfter && s.net.Tables[sw] == nil
	}
	switches = slices.DeleteFunc(slices.Clone(switches), func(sw int32) bool {
		if !s.failedNow[sw] && s.explorer.OutOfTouch(sw) {
			fail(sw)
		}
		return s.failedNow[sw]
	})
	job := s.job(switchstate.WriteTable)
	job.Row, job.Probe = row, probe
	s.crew.Delegate(job, switches, s.atOnce(), func(o *switchstate.Outcome) {
		s.enter(switchstate.WriteTable, o)
		if o.Row == nil {
			fail(o.Keeper)
			return
		}
		if s.net.Tables[o.Keeper] == nil {
			s.touched[o.Keeper] = true // its ports have waited for this
		}
		s.net.SetTable(o.Keeper, o.Row)
		s.Unbalanced = s.Unbalanced || r.unsure[o.Keeper] >= deafAfter // routes have kept off it
		delete(r.unsure, o.Keeper)
	})
	return confirmed
}
