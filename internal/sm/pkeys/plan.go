// Package pkeys works out the P_Key tables of the end ports, and of the switch ports that face them.
//
// Keys are revoked everywhere before any is granted. Otherwise a partition's new member could reach
// one that is leaving it, which neither the old policy nor the new allows.
package pkeys

import (
	"slices"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/policy/partition"
	"github.com/weft-sm/weft/internal/state/statedir"
	"github.com/weft-sm/weft/internal/subnet"
)

// A Planner is what plans have in common.
type Planner struct {
	Marks Marks
	Kept  *Kept
	// HoldTrunks means that no link between switches may be activated, since that would connect hosts
	// to one that has a key which it should not.
	HoldTrunks bool
	// exposures is by the GUID of the ports' switch.
	exposures map[uint64][]exposure
}

// NewPlanner returns a planner for one fabric.
func NewPlanner(marks Marks, kept *Kept) *Planner {
	return &Planner{Marks: marks, Kept: kept, exposures: map[uint64][]exposure{}}
}

// A Plan is the tables that some switches' end ports should have. Call its methods in order, with the
// writes that each asks for in between.
type Plan struct {
	*Planner
	net      *subnet.Draft
	policy   *partition.Policy
	switches []int32
	hosts    []host
	// unread lists the switch ports that lead to something unread, and cut has the tables of those that check.
	unread []subnet.End
	cut    []subnet.PKeyTable
	// changed means that ports may hold the keys of another file. unheard is what a port that cannot be
	// read may have had to leave: any partition then, and else those that calls have named.
	changed bool
	// met means that some port in use has been compared with the policy for the first time.
	met     bool
	unheard exposure
	// Faults holds what cannot be as the policy asks, by switch.
	Faults map[int32][]subnet.Fault
	// Marked lists the ports whose Marks have changed.
	Marked []uint64
}

// A host is an end port, with the table of its switch port, which is nil if that is not to check.
type host struct {
	subnet.End
	owner  int32
	facing []uint16
	// members holds the port itself, and then its virtual ports.
	members []member
}

// A member has the table that it is to hold.
type member struct {
	subnet.Member
	own []uint16
}

// members yields those of all hosts.
func (p *Plan) members(yield func(*member) bool) {
	for _, h := range p.hosts {
		for i := range h.members {
			if !yield(&h.members[i]) {
				return
			}
		}
	}
}

// Writes holds tables by the switch that is to write them.
type Writes map[int32][]subnet.PKeyTable

// Plan lays out the tables of the end ports at some switches, whose present ones have been read.
// Settled says that every port has confirmed this policy before.
// It enters in Marks the slots that will no longer show that they were used.
func (pl *Planner) Plan(net *subnet.Draft, switches []int32, policy *partition.Policy, settled bool) *Plan {
	p := &Plan{Planner: pl, net: net, policy: policy, switches: switches, Faults: map[int32][]subnet.Fault{}}
	for _, sw := range switches {
		ends := net.EndPortsOf(sw)
		for _, e := range ends {
			// Without its link the manager has seen nothing of the fabric, whose keys may show that the policy is wrong.
			if e == net.Local && e.Port != 0 && net.Port(e).Info.State() == mad.Down {
				continue
			}
			h := host{End: e, owner: sw}
			for _, m := range net.MembersAt(e) {
				p.Kept.meet(p, m)
				h.members = append(h.members, member{Member: m})
			}
			p.hosts = append(p.hosts, h)
		}
		if info := net.Nodes[sw].Switch; info != nil && len(ends) > 1 && policy.ReliesOnMoreThan(info) {
			p.fault(subnet.Member{End: subnet.End{Node: sw}}, subnet.Warning, "pkey_enforcement",
				"the switch cannot check P_Keys as part_enforce asks, so isolation rests on the end ports")
		}
	}
	suspect := p.Kept.isSuspect(policy)
	for m := range p.members {
		if !p.isBarred(m.Member) {
			p.Kept.admit(p, m.Member, suspect)
			m.own = p.layOutOwn(m.Member)
			p.changed = p.changed || p.inUse(m.Member) && p.holdsUncalledFor(m)
		}
	}
	p.changed = p.changed || !settled && p.Kept.movedOn(policy)
	p.unheard = p.findUnheard()
	for i := range p.hosts {
		p.hosts[i].facing = p.layOutFacing(&p.hosts[i])
	}
	if !p.unheard.isEmpty() {
		p.unread = net.Unread()
		p.cut = p.unreadTables()
	}
	return p
}

// holdsUncalledFor reports whether a port has a key to give up that no call has named.
func (p *Plan) holdsUncalledFor(m *member) bool {
	held := p.net.AsPort(m.Member)
	return slices.ContainsFunc(excess(held.PKeys, m.own), func(key uint16) bool {
		return !slices.Contains(p.policy.Pending(held.GUID), key&^partition.Full)
	})
}

func (p *Plan) fault(m subnet.Member, severity subnet.Severity, kind, format string, args ...any) {
	owner := p.net.Owner(m.End)
	p.Faults[owner] = append(p.Faults[owner], p.net.FaultOf(m, severity, kind, format, args...))
}

// inUse reports whether a port can exchange packets.
func (p *Plan) inUse(m subnet.Member) bool {
	if v := p.net.VPort(m); v != nil {
		return v.State == mad.Active
	}
	if n := p.net.Nodes[m.Node]; n.IsSwitch() {
		return n.Carrying() // a base port 0 has no state of its own
	}
	return p.net.Port(m.End).Info.State() == mad.Active
}

// mayBeInUse counts an Armed port too, since the answer to the Set that activated it may have been lost.
func (p *Plan) mayBeInUse(m subnet.Member) bool {
	return p.inUse(m) || m.Port != 0 && p.net.AsPort(m).Info.State() == mad.Armed
}

// wasFound reports whether a port is in use as another manager may have left it.
func (p *Plan) wasFound(m subnet.Member) bool {
	v := p.net.VPort(m)
	return p.inUse(m) && (v == nil || v.Inherited)
}

// passed returns the keys that an end port's switch port lets through, if it is known to check.
func (p *Plan) passed(e subnet.End) (keys []uint16, checks bool) {
	facing, ok := p.net.Facing(e)
	if !ok {
		return nil, false
	}
	return p.checked(facing)
}

// facingIsFull reports whether the table of an end port's switch port has no room for another key.
func (p *Plan) facingIsFull(e subnet.End) bool {
	facing := p.net.Port(e).Peer
	keys := p.net.Port(facing).PKeys
	return len(keys) >= p.net.PKeyCap(facing) && !slices.Contains(keys, 0)
}

// checked returns the table of a switch port that is known to check.
func (p *Plan) checked(e subnet.End) (keys []uint16, checks bool) {
	held := p.net.Port(e)
	if in, out := held.Info.Enforcement(); !in || !out || !held.PKeysKnown {
		return nil, false
	}
	return held.PKeys, true
}

func (p *Plan) keysFor(m subnet.Member) partition.Keys {
	return p.policy.Keys(partition.PortOf(&p.net.Subnet, m))
}

// tableFor returns a table with those of the policy's keys that fit.
func (p *Plan) tableFor(m subnet.Member) []uint16 {
	return arrange(p.net.AsPort(m).PKeys, p.keysFor(m), p.net.PKeyCapOf(m), 0).table
}

func (p *Plan) layOutOwn(m subnet.Member) []uint16 {
	held, capacity := p.net.AsPort(m), p.net.PKeyCapOf(m)
	floor := 0
	if held.Keyed || held.Info.State() != mad.Init { // or else no queue pair can refer to a slot
		floor = max(len(held.PKeys), p.Marks[held.GUID])
	}
	if d, kept := p.Kept.Differing[statedir.Hex(held.GUID)]; kept {
		p.mark(held, floor, d.Table)
		return d.Table
	}
	keys := p.keysFor(m)
	staying := held.PKeys
	if p.policy.Compact {
		staying, floor = nil, 0
	}
	l := arrange(staying, keys, capacity, floor)
	if !held.PKeysKnown {
		return l.table // for its switch port, which follows the policy all the same
	}
	p.mark(held, floor, l.table)
	if len(l.leftOut) > 0 {
		p.fault(m, subnet.Error, "pkey_table_full",
			"its table holds %d of the %d P_Keys that the policy gives it; left out: %s", capacity, len(keys.List), listKeys(l.leftOut))
	}
	if len(l.reused) > 0 {
		p.fault(m, subnet.Warning, "pkey_slot_reused",
			"its P_Key table has no unused slot, so %s took freed ones; queue pairs that still hold those indexes change partition", listKeys(l.reused))
	}
	return l.table
}

// mark remembers the slots that a port has used, if its next table will not show them.
func (p *Plan) mark(held *subnet.Port, used int, table []uint16) {
	before := p.Marks[held.GUID]
	if held.PKeysKnown {
		p.Marks.set(held.GUID, used, len(reduce(held.PKeys, table))) // the new keys may never arrive
	}
	if p.Marks[held.GUID] != before {
		p.Marked = append(p.Marked, held.GUID)
	}
}

func (p *Plan) layOutFacing(h *host) []uint16 {
	e := h.End
	facing, ok := p.net.Facing(e)
	// A port that has yet to be compared with the policy must not get its keys by way of its switch port.
	if !ok || !p.policy.Enforced() || p.isUnmet(e) {
		return nil
	}
	capacity := p.net.PKeyCap(facing)
	keys := p.withGuests(h, partition.ForSwitch(h.members[0].own), capacity)
	l := arrange(p.net.Port(facing).PKeys, partition.Keys{List: keys}, capacity, 0)
	if len(l.leftOut) == 0 {
		return l.table
	}
	outcome := "it drops the traffic of " + listKeys(l.leftOut)
	if !p.policy.EnforceOverflow {
		outcome, l.table = "enforcement is off on this port", nil
	}
	p.fault(subnet.Member{End: facing}, subnet.Error, "pkey_enforcement", "its table holds %d P_Keys, but %s has %d; %s", capacity, p.net.PortName(e), len(keys), outcome)
	return l.table
}

func (p *Plan) isUnmet(e subnet.End) bool {
	return p.Kept.Wary(p.policy) && !p.Kept.seen[p.net.Port(e).GUID]
}

// holds reports whether a port is known to have a table.
func (p *Plan) holds(m subnet.Member, table []uint16) bool {
	held := p.net.AsPort(m)
	return held.PKeysKnown && slices.Equal(held.PKeys, table)
}

// switchPort is the one to which a host is cabled.
func (p *Plan) switchPort(h *host) subnet.Member { return subnet.Member{End: p.net.Port(h.End).Peer} }

func (w Writes) add(owner int32, m subnet.Member, keys []uint16) {
	w[owner] = append(w[owner], subnet.PKeyTable{End: m.End, Index: m.Index, Keys: keys})
}

// Revoke returns the tables that take away from the ports in use what they are not to have.
func (p *Plan) Revoke() Writes {
	writes := Writes{}
	revoke := func(owner int32, m subnet.Member, wanted []uint16) {
		if held := p.net.AsPort(m); held.PKeysKnown && len(excess(held.PKeys, wanted)) > 0 && p.isWritable(m) {
			writes.add(owner, m, reduce(held.PKeys, wanted))
		}
	}
	for _, h := range p.hosts {
		for _, m := range h.members {
			if p.mayBeInUse(m.Member) {
				revoke(h.owner, m.Member, m.own)
			}
		}
		if h.facing != nil && p.mayBeInUse(h.members[0].Member) {
			revoke(h.owner, p.switchPort(&h), h.facing)
		}
	}
	for _, t := range p.cut {
		revoke(t.End.Node, subnet.Member{End: t.End}, t.Keys)
	}
	return writes
}

// Grant returns the tables that are still not as planned. It gives no port more of a partition that
// another has failed to leave.
func (p *Plan) Grant() Writes {
	writes, closed := Writes{}, p.findExposure()
	p.HoldTrunks = p.holdsTrunks(!closed.isEmpty())
	for i := range p.hosts {
		h := &p.hosts[i]
		if closed := closed.with(p.exposedWithin(h)); !closed.isEmpty() {
			p.withhold(h, &closed)
		}
		for _, m := range h.members {
			held := p.net.AsPort(m.Member)
			if held.PKeysKnown && !p.holds(m.Member, m.own) && p.isWritable(m.Member) {
				writes.add(h.owner, m.Member, m.own)
			} else if !held.PKeysKnown && held.Silent && !slices.Equal(held.PKeys, m.own) {
				p.fault(m.Member, subnet.Incomplete, "pkey_table", "its P_Key table is not set to %s: it does not answer", listKeys(m.own))
			}
		}
		if h.facing != nil && !p.holds(p.switchPort(h), h.facing) {
			writes.add(h.owner, p.switchPort(h), h.facing)
		}
	}
	return writes
}

func (p *Plan) withhold(h *host, closed *exposure) {
	passes, some := p.hiddenKeys(h.End), false
	for i := range h.members {
		m := &h.members[i]
		allowed := append(slices.DeleteFunc(slices.Clone(m.own), closed.has), p.had(m.Member)...)
		passes = append(passes, reduce(m.own, allowed)...)
		withheld := excess(m.own, allowed)
		if len(withheld) == 0 {
			continue
		}
		m.own, some = reduce(m.own, allowed), true
		p.fault(m.Member, subnet.Incomplete, "pkey_withheld", "it does not get %s while a port that may have to leave that partition does not answer", listKeys(withheld))
		if m.Index != 0 { // its fault does not have it tried again
			virtual := p.net.Port(h.End).Virtual.Edited()
			virtual.Stale = true
			p.net.SetVirtual(h.End, virtual)
		}
	}
	if some && h.facing != nil {
		h.facing = reduce(h.facing, passes)
	}
}

// Changed reports whether ports may hold the keys of another file.
func (p *Plan) Changed() bool { return p.changed }

// Conclude records which ports have their keys, and which checks the switch ports are to make.
// It returns the switches at which that leaves a port to be set or activated.
func (p *Plan) Conclude() (unfinished []int32) {
	for _, h := range p.hosts {
		passes, finished := p.concludeFacing(&h)
		for _, m := range h.members {
			keyed := passes && p.holds(m.Member, m.own) && !p.isBarred(m.Member)
			switch {
			case p.net.AsPort(m.Member).Keyed == keyed:
			case m.Index == 0:
				p.net.EditPort(h.End).Keyed = keyed
			default:
				p.net.EditVPort(m.Member, func(v *subnet.VPort) { v.Keyed = keyed })
			}
			finished = finished && (p.inUse(m.Member) || m.Index != 0 && !keyed)
		}
		if !finished {
			unfinished = append(unfinished, h.owner)
		}
	}
	return slices.Compact(unfinished)
}

// concludeFacing reports whether a host's switch port has its table, and whether it makes the checks that it is to.
func (p *Plan) concludeFacing(h *host) (passes, checks bool) {
	facing, ok := p.net.Facing(h.End)
	if !ok {
		return true, true
	}
	var inbound, outbound bool
	in, out := p.net.Port(facing).Info.Enforcement()
	switch passes = true; {
	case h.facing != nil && p.holds(p.switchPort(h), h.facing):
		inbound, outbound = p.policy.Checks(p.net.Nodes[facing.Node].Switch)
	case h.facing != nil || p.isUnmet(h.End):
		// A lost SMP neither starts checks against an unknown table nor ends those being made.
		inbound, outbound, passes = in, out, false
	}
	p.net.SetEnforcement(facing, inbound, outbound)
	return passes, in == inbound && out == outbound
}
