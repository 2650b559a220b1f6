package routestate

import (
	"bytes"
	"cmp"
	"slices"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/sm/switchstate"
	"github.com/weft-sm/weft/internal/subnet"
	"github.com/weft-sm/weft/routing"
	"github.com/weft-sm/weft/routing/lft"
)

// replaceGroup is how many switches a whole proposal writes before it looks for a waiting repair.
const replaceGroup = 64

// Installed is the result of Install.
type Installed struct {
	// Done means that every wave was written.
	Done bool
	// Ready lists the switches that have got their first table or plan, for which their ports have waited.
	Ready []int32
	// UsesVLs means that the old or the new routes depend on the SL-to-VL tables.
	// First means that no plan was in force before, and one now is.
	UsesVLs, First bool
	// Lagging means that some switch's table is not as it should be, and CatchUp that one takes writes again.
	Lagging, CatchUp bool
	// Refresh means that fresh routes no longer have to go around a frozen switch, and so are still owed.
	Refresh bool
	// Unsettled means that a rebalance may gain something.
	Unsettled bool
	// Finished means that a proposal has no steps left, and Outdated that it has had to drop some.
	// Replaced means that it has put other routes in the place of all.
	Finished, Outdated, Replaced bool
}

// An installation is one call of Install.
type installation struct {
	*Routes
	*Update
	Installed
	actors Switches
	top    uint16
	// failed holds the switches that this sweep has given up on.
	failed map[int32]bool
}

func (r *Routes) newInstallation(s Switches, plan *routing.Plan) *installation {
	in := &installation{Routes: r, actors: s, top: max(r.net.TopLID(), r.net.VirtualLIDs.Top()), failed: map[int32]bool{}}
	for _, lid := range plan.UnseenLIDs() {
		in.top = max(in.top, lid)
	}
	return in
}

// Install writes an update wave by wave. It stops where the next wave would not be safe.
func (r *Routes) Install(s Switches, u *Update) Installed {
	in := r.newInstallation(s, u.next)
	in.Update = u
	for _, sw := range u.unread {
		in.failed[sw] = true
	}
	r.exact, r.Held, in.UsesVLs = false, u.frozen, u.goal != step && (u.next.VLs() > 1 || r.plan != nil && r.plan.VLs() > 1)
	if in.Done = in.stopMulticast() && in.writeWaves(); in.Done {
		if u.goal != step {
			in.finish()
		}
		r.exact, r.complete = len(r.failures) == 0, u.proven
		in.Unsettled = !u.next.Provisional() && !u.next.Settled()
	}
	in.Lagging = len(r.failures)+len(u.frozen) > 0 || r.unreachable
	return in.Installed
}

// writable lists the switches that the update may change.
func (in *installation) writable() []int32 {
	return slices.DeleteFunc(in.switches(), func(sw int32) bool { return slices.Contains(in.frozen, sw) })
}

// everywhere has every writable switch take a step, and reports whether none had a fault that matters.
func (in *installation) everywhere(step switchstate.Step, matters func(sw int32, f subnet.Fault) bool) (ok bool) {
	ok = true
	in.actors.Step(step, in.writable(), func(_ int32, job *switchstate.Job) { job.Plan = in.next }, func(o *switchstate.Outcome) {
		if slices.ContainsFunc(o.Faults, func(f subnet.Fault) bool { return f.Kind == "actor_restarted" || matters(o.Switch, f) }) {
			in.fail(o.Switch)
			in.failed[o.Switch], ok = true, false
		}
	})
	return ok
}

// stopMulticast takes the trunks out of the MFTs, if their tree might close a credit loop on the way.
func (in *installation) stopMulticast() bool {
	if !in.order.StopsMulticast() && !in.risksOtherTree() {
		return true
	}
	in.net.DropTree()
	if !in.everywhere(switchstate.StopMulticast, func(int32, subnet.Fault) bool { return true }) {
		return false
	}
	in.settled, in.strangeTree = nil, false
	return true
}

// risksOtherTree reports whether the MFTs may hold a tree that the order has not allowed for: an earlier master's,
// or this one's last but one. A repair keeps the turns of that, but only on the cables that routes may use.
func (in *installation) risksOtherTree() bool {
	used, sole := in.actors.Multicast()
	switch {
	case in.settled != nil && sole != nil && sole.Same(in.settled.MulticastTree()):
		in.strangeTree = false
		return false
	case in.strangeTree:
		return in.order.Waves() > 0 || in.UsesVLs || in.actors.ResetsVLs() || in.routesOverIdleTrunk()
	}
	return used && in.settled != nil && (in.goal != Repair || in.excludes) && in.order.Waves() > 0
}

// routesOverIdleTrunk reports whether routes will come to life when a trunk is activated. If that cable has
// been moved, they make turns that nobody has seen beside the tree.
func (in *installation) routesOverIdleTrunk() bool {
	for sw, n := range in.net.Switches() {
		for number := range n.Ports {
			e := subnet.End{Node: sw, Port: uint8(number)}
			if in.net.IsTrunk(e) && n.Ports[number].Info.State() != mad.Active && bytes.IndexByte(in.net.Tables[sw].Bytes(), e.Port) >= 0 {
				return true
			}
		}
	}
	return false
}

func (in *installation) writeWaves() bool {
	sls := in.Intend(in.Update)
	for wave := range in.order.Waves() + 1 {
		if wave == in.order.SLWave() && !in.switchSLs(sls) || wave < in.order.Waves() && !in.writeWave(wave) {
			return false
		}
	}
	return true
}

// Intend stores the SLs of an update beside those in force, and returns them. That must precede its first write,
// unless nothing is stored and its routes are safe on any.
func (r *Routes) Intend(u *Update) []byte {
	stored, sls := r.store.LoadSLs(), u.next.ExportSLs()
	if len(stored) == 0 && u.next.VLs() > 1 || len(stored) > 0 && !bytes.Equal(stored[0], sls) {
		r.saveSLs(append(stored[:min(len(stored), 1):min(len(stored), 1)], sls)...)
	}
	return sls
}

func (r *Routes) saveSLs(sets ...[]byte) {
	r.store.SaveSLs(sets)
	_ = r.router.RestoreSLs(sets...) // what it cannot use has been reported
}

// switchSLs puts the plan's SL-to-VL tables and SLs in force.
func (in *installation) switchSLs(sls []byte) bool {
	plan := in.next
	if in.UsesVLs {
		known := in.slsKnown
		in.slsKnown = false
		if !in.everywhere(switchstate.WriteQoS, func(sw int32, f subnet.Fault) bool {
			e := subnet.End{Node: sw, Port: f.Port}
			return f.Kind == "qos" && f.GUID == in.net.Nodes[sw].Info.GUID() && in.net.IsTrunk(e) && in.net.Port(e).Info.State() == mad.Active
		}) {
			in.slsKnown = known && bytes.Equal(in.store.LoadSLs()[0], sls)
			return false
		}
	}
	in.saveSLs(sls)
	if in.goal <= Reroute {
		in.Ready = append(in.Ready, slices.DeleteFunc(in.Unplanned, func(sw int32) bool { return !in.net.IsOwner(sw) || slices.Contains(in.unknown, sw) })...)
		in.Unplanned = in.unknown
	}
	changed := plan.ChangesSLs(in.plan)
	in.First, in.plan, in.slsKnown = in.plan == nil, plan, true
	if changed {
		in.actors.AnnounceSLs()
	}
	return true
}

func (in *installation) writeWave(wave int) bool {
	switches := in.order.Switches(wave)
	group := max(len(switches), 1)
	if in.goal == replace {
		group = replaceGroup
	}
	for some := range slices.Chunk(switches, group) {
		if in.goal == replace && in.actors.Urgent() {
			return false
		}
		in.writeRows(some, func(sw int32) *lft.Row { return in.order.Row(wave, sw) }, false)
		if slices.ContainsFunc(some, func(sw int32) bool { return in.failed[sw] }) {
			return false
		}
	}
	return true
}

// finish gives the switches whose rows did not change their new top, and the entries of virtual ports. Those that have failed before
// are tried with the table that they have.
func (in *installation) finish() {
	var rest, suspect []int32
	for sw, n := range in.net.Switches() {
		if in.failures[sw] != nil {
			suspect = append(suspect, sw)
		} else if (n.Switch.LinearTop() != switchstate.Top(n, in.top) || !in.Follows(sw)) && !slices.Contains(in.frozen, sw) {
			rest = append(rest, sw)
		}
	}
	held := func(sw int32) *lft.Row { return cmp.Or(in.net.Tables[sw], lft.New([]byte{})) }
	in.writeRows(rest, held, false)
	in.writeRows(suspect, held, true)
	in.holdAstray()
	clear(in.altered)
	in.CatchUp = slices.ContainsFunc(in.frozen, func(sw int32) bool { return in.failures[sw] == nil && !in.actors.OutOfTouch(sw) })
	in.Refresh = in.makeshift && len(in.frozen) == 0
	in.makeshift = len(in.frozen) > 0 && (in.makeshift || in.goal == Reroute && in.next.Provisional())
}

// writeRows gives switches their rows. A probe writes a block even if none differs.
func (in *installation) writeRows(switches []int32, row func(sw int32) *lft.Row, probe bool) {
	switches = slices.DeleteFunc(slices.Clone(switches), func(sw int32) bool { return in.failed[sw] || in.actors.OutOfTouch(sw) })
	in.actors.Step(switchstate.WriteLFT, switches, func(sw int32, job *switchstate.Job) {
		job.Row, job.Top, job.Probe = row(sw), in.top, probe
	}, func(o *switchstate.Outcome) {
		if o.Row == nil {
			delete(in.confirmed, o.Switch)
			in.fail(o.Switch).unconfirmed, in.failed[o.Switch] = row(o.Switch), true
			return
		}
		if in.net.Tables[o.Switch] == nil {
			in.Ready = append(in.Ready, o.Switch)
		}
		in.net.SetTable(o.Switch, o.Row)
		delete(in.failures, o.Switch)
		in.confirmed[o.Switch] = in.net.VirtualLIDs
	})
}
