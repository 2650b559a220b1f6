package routestate

import (
	"maps"
	"slices"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/subnet"
	"github.com/weft-sm/weft/routing/lft"
)

// This file keeps the LIDs of virtual ports as safe as the routes that they follow. At every moment, each switch
// routes such a LID like one and the same physical port's, or not at all. So a LID follows another port only
// once every switch has given it up.

// followers is what is known of the switches' entries for those LIDs.
type followers struct {
	// confirmed holds what each switch's row was last written with.
	confirmed map[int32]*subnet.VirtualLIDs
	// foundTop is the highest LinearFDBTop that the switches had when they were first read, or -1 before that.
	foundTop int
}

// noteTops remembers how far the tables of switches that have never answered may go.
func (r *Routes) noteTops() {
	if r.foundTop >= 0 {
		return
	}
	for _, n := range r.net.Switches() {
		r.foundTop = max(r.foundTop, int(n.Switch.LinearTop()))
	}
}

// hiddenTop is the highest LID that a switch may route unseen.
func (r *Routes) hiddenTop() int {
	for sw, n := range r.net.Switches() {
		if r.net.Tables[sw] == nil && n.Carrying() {
			return r.foundTop
		}
	}
	if len(r.net.Unread()) > 0 {
		return r.foundTop
	}
	return 0
}

// MayFollow returns a test for whether a LID that no port uses could be routed like a physical port's now.
func (r *Routes) MayFollow() func(lid, physical uint16) bool {
	hidden, agree := r.hiddenTop(), r.agreement(r.switches())
	return func(lid, physical uint16) bool {
		if f := r.net.VirtualLIDs.At(lid); f.Of != 0 {
			return f.Of == physical
		}
		return int(lid) > hidden && agree(lid, physical)
	}
}

// agreement returns a test for whether every switch that routes a LID does so like another. It holds until a row changes.
func (r *Routes) agreement(switches []int32) func(lid, other uint16) bool {
	var end int
	for _, sw := range switches {
		end = max(end, r.net.Tables[sw].Blocks()*mad.LFTBlockSize)
	}
	return func(lid, other uint16) bool {
		return int(lid) >= end || !slices.ContainsFunc(switches, func(sw int32) bool {
			port := r.net.Tables[sw].Port(int(lid))
			return port != mad.NoRoute && port != r.net.Tables[sw].Port(int(other))
		})
	}
}

// follow has the LIDs that virtual ports have be written from now on, where that is safe, and withdraws all others.
func (r *Routes) follow() {
	wanted := make([]uint16, r.net.VirtualLIDs.Blocks()*mad.LFTBlockSize)
	for m, v := range r.net.VPorts() {
		if int(v.LID) >= len(wanted) {
			wanted = append(wanted, make([]uint16, int(v.LID)+1-len(wanted))...)
		}
		if v.LID != 0 {
			wanted[v.LID] = r.net.Port(m.End).LID
		}
	}
	changes := map[uint16]subnet.Follower{}
	for lid, f := range r.net.VirtualLIDs.All() {
		if withdrawn := wanted[lid] != f.Of; withdrawn != f.Withdrawn {
			changes[lid] = subnet.Follower{Of: f.Of, Withdrawn: withdrawn}
		}
	}
	var added []uint16
	switches := r.switches()
	agree := r.agreement(switches)
	for lid, physical := range wanted {
		if physical != 0 && r.net.VirtualLIDs.At(uint16(lid)).Of == 0 && agree(uint16(lid), physical) {
			changes[uint16(lid)], added = subnet.Follower{Of: physical}, append(added, uint16(lid))
		}
	}
	r.net.SetVirtualLIDs(r.net.VirtualLIDs.With(changes))
	r.takeFromRows(switches, added)
}

// takeFromRows removes the entries that rows were read with for some LIDs, which are in order.
func (r *Routes) takeFromRows(switches []int32, lids []uint16) {
	for _, sw := range switches {
		old := r.net.Tables[sw]
		if len(lids) == 0 || int(lids[0]) >= old.Blocks()*mad.LFTBlockSize {
			continue
		}
		editor := old.Edit(old.Blocks())
		for _, lid := range lids {
			editor.Set(int(lid), mad.NoRoute)
		}
		if row := editor.Row(); row != old {
			r.net.SetTable(sw, row)
			r.exact = false
		}
	}
}

// withdrawAstray has no switch route some LIDs that one was found to route its own way.
func (r *Routes) withdrawAstray(lids []uint16) {
	changes := map[uint16]subnet.Follower{}
	for _, lid := range lids {
		if astray := (subnet.Follower{Of: subnet.Astray, Withdrawn: true}); r.net.VirtualLIDs.At(lid) != astray {
			changes[lid] = astray
		}
	}
	r.net.SetVirtualLIDs(r.net.VirtualLIDs.With(changes))
}

// Follows reports whether a switch has confirmed the entries of all virtual ports.
func (r *Routes) Follows(sw int32) bool {
	return !r.net.Nodes[sw].IsSwitch() || r.net.VirtualLIDs == nil || r.net.Tables[sw] != nil && r.confirmed[sw] == r.net.VirtualLIDs
}

// holdAstray keeps down the new trunks of the switches that may route a LID their own way.
func (r *Routes) holdAstray() {
	for _, f := range r.net.VirtualLIDs.All() {
		if f.Of == subnet.Astray {
			r.Held = slices.Concat(r.Held, slices.DeleteFunc(r.switches(), r.Follows))
			return
		}
	}
}

// WriteVirtual brings the entries of virtual ports up to date, in rows that stay as they are.
// It reports whether a switch has failed at that.
func (r *Routes) WriteVirtual(s Switches) (lagging bool) {
	r.follow()
	if r.plan == nil {
		return false
	}
	in := r.newInstallation(s, r.plan)
	in.writeRows(slices.DeleteFunc(r.switches(), func(sw int32) bool {
		return r.Follows(sw) || r.failures[sw] != nil || r.net.Tables[sw] == nil
	}), func(sw int32) *lft.Row { return r.net.Tables[sw] }, false)
	r.exact = r.exact && len(in.failed) == 0
	r.forgetWithdrawn()
	return len(in.failed) > 0
}

// forgetWithdrawn frees the LIDs that no switch can be routing any more.
func (r *Routes) forgetWithdrawn() {
	switches, changes := r.switches(), map[uint16]subnet.Follower{}
	if slices.ContainsFunc(switches, func(sw int32) bool { return !r.Follows(sw) }) {
		return
	}
	for lid, f := range r.net.VirtualLIDs.All() {
		if f.Withdrawn {
			changes[lid] = subnet.Follower{}
		}
	}
	if len(changes) == 0 {
		return
	}
	hidden := r.hiddenTop()
	maps.DeleteFunc(changes, func(lid uint16, _ subnet.Follower) bool { return int(lid) <= hidden })
	r.net.SetVirtualLIDs(r.net.VirtualLIDs.With(changes))
	for _, sw := range switches {
		r.confirmed[sw] = r.net.VirtualLIDs
	}
}
