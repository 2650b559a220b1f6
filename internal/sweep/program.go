package sweep

import (
	"slices"

	"github.com/weft-sm/weft/internal/keeper"
)

const (
	// rebalanceGroup is how many switches a rebalance writes before it looks for a waiting repair.
	rebalanceGroup = 64
	// deafAfter is the failures in a row after which an update no longer waits for a switch.
	deafAfter = 2
)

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
		s.step(keeper.WriteLanes, s.touchedKeepers())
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
	// Switches whose rows did not change may still need another top, or a block confirmed.
	var rest []int32
	for i, n := range s.net.Switches() {
		_, unsure := r.unsure[i]
		if unsure && !s.failedNow[i] || !unsure && n.Switch.LinearTop() != keeper.Top(s.Net(), i) {
			rest = append(rest, i)
		}
	}
	if !s.writeRows(rest, func(sw int32) []byte { return u.tables[sw] }) {
		return
	}
	s.Rerouted, s.NewSLs = true, r.plan != nil && u.plan.ChangesSLs(r.plan)
	r.plan, r.exact, r.stale, r.unfinished = u.plan, len(r.unsure) == 0, false, false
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
		if !s.writeRows(some, func(sw int32) []byte { return u.order.Row(wave, sw) }) {
			return false
		}
	}
	return true
}

// writeRows reports whether every switch that is still waited for has confirmed its row.
func (s *sweep) writeRows(switches []int32, row func(sw int32) []byte) bool {
	r, confirmed := &s.routes, true
	switches = slices.DeleteFunc(slices.Clone(switches), func(sw int32) bool { return s.failedNow[sw] })
	job := s.job(keeper.WriteTable)
	job.Row = row
	s.crew.Delegate(job, switches, s.atOnce(), func(o *keeper.Outcome) {
		s.enter(keeper.WriteTable, o)
		if o.Row == nil {
			r.unsure[o.Keeper]++
			s.failedNow[o.Keeper], confirmed = true, confirmed && r.unsure[o.Keeper] >= deafAfter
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

// deafSwitches lists the switches whose tables cannot be changed, and that routes can do without.
func (s *sweep) deafSwitches() (deaf []int32) {
	for sw, failures := range s.routes.unsure {
		if failures >= deafAfter && !isLeaf(s.Net(), sw) {
			deaf = append(deaf, sw)
		}
	}
	return deaf
}
