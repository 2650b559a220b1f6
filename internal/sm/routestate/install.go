package routestate

import (
	"slices"

	"github.com/weft-sm/weft/internal/sm/switchstate"
	"github.com/weft-sm/weft/routing/lft"
)

// rebalanceGroup is how many switches a rebalance writes before it looks for a waiting repair.
const rebalanceGroup = 64

// Installed is the result of Install.
type Installed struct {
	// Done means that every wave was written, and NewSLs that some pairs are now on other SLs.
	Done, NewSLs bool
	// Ready lists the switches that have got their first table, for which their ports have waited.
	Ready []int32
	// UsesVLs means that the old or the new routes depend on the SL-to-VL tables.
	UsesVLs bool
	// Lagging means that some switch's table is not as planned, and CatchUp that it takes writes again.
	Lagging, CatchUp bool
	// Recovered means that a switch which routes have kept off can be used again.
	Recovered bool
}

// An installation is one call of Install.
type installation struct {
	*Routes
	Installed
	switches Switches
	// failed holds the switches that this sweep has given up on.
	failed map[int32]bool
}

// Install writes an update wave by wave. It stops where the next wave would not be safe.
func (r *Routes) Install(s Switches, u *Update) Installed {
	in := &installation{Routes: r, switches: s, failed: map[int32]bool{}}
	for _, sw := range u.unread {
		in.failed[sw] = true
	}
	r.exact, in.UsesVLs = false, u.plan.VLs() > 1 || r.plan != nil && r.plan.VLs() > 1
	if in.Done = in.writeWaves(u); in.Done {
		in.finish(u)
	}
	in.Lagging = len(r.failures)+len(u.lagging) > 0 || r.unreachable
	return in.Installed
}

func (in *installation) writeWaves(u *Update) bool {
	for wave := range u.order.Waves() {
		switches := u.order.Switches(wave)
		group := max(len(switches), 1)
		if u.goal == Rebalance {
			group = rebalanceGroup
		}
		for some := range slices.Chunk(switches, group) {
			if u.goal == Rebalance && in.switches.Urgent() {
				return false
			}
			in.writeRows(some, func(sw int32) *lft.Row { return u.order.Row(wave, sw) }, false)
			if slices.ContainsFunc(some, in.holdsUp) {
				return false
			}
		}
	}
	return true
}

// holdsUp reports whether a switch makes later waves unsafe. One that keeps failing and forwards nothing does not.
func (in *installation) holdsUp(sw int32) bool {
	return in.failed[sw] && (in.failures[sw] < deafAfter || in.net.Tables[sw] != nil)
}

// finish gives the switches whose rows did not change their new top. Those that have failed before,
// or lag behind, are tried with the table that they have.
func (in *installation) finish(u *Update) {
	var rest, suspect []int32
	for sw, n := range in.net.Switches() {
		if in.failures[sw] > 0 || slices.Contains(u.lagging, sw) {
			suspect = append(suspect, sw)
		} else if n.Switch.LinearTop() != switchstate.Top(n, in.net.TopLID()) {
			rest = append(rest, sw)
		}
	}
	final := func(sw int32) *lft.Row { return u.tables[sw] }
	in.writeRows(rest, final, false)
	in.writeRows(suspect, final, true)
	clear(in.altered)
	in.NewSLs = u.plan.ChangesSLs(in.plan)
	in.CatchUp = slices.ContainsFunc(u.lagging, func(sw int32) bool { return in.failures[sw] == 0 })
	in.plan, in.exact, in.complete = u.plan, len(in.failures)+len(u.lagging) == 0, u.complete
}

// writeRows gives switches their rows. A probe writes a block even if none differs.
func (in *installation) writeRows(switches []int32, row func(sw int32) *lft.Row, probe bool) {
	fail := func(sw int32) { in.failures[sw], in.failed[sw] = in.failures[sw]+1, true }
	var reachable []int32
	for _, sw := range switches {
		switch {
		case in.failed[sw]:
		case in.switches.OutOfTouch(sw):
			fail(sw)
		default:
			reachable = append(reachable, sw)
		}
	}
	in.switches.Step(switchstate.WriteLFT, reachable, func(sw int32, job *switchstate.Job) {
		job.Row, job.Top, job.Probe = row(sw), in.net.TopLID(), probe
	}, func(o *switchstate.Outcome) {
		if o.Row == nil {
			fail(o.Switch)
			return
		}
		if in.net.Tables[o.Switch] == nil {
			in.Ready = append(in.Ready, o.Switch)
		}
		in.net.SetTable(o.Switch, o.Row)
		in.Recovered = in.Recovered || in.failures[o.Switch] >= deafAfter
		delete(in.failures, o.Switch)
	})
}
