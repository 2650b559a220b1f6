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
	ports    []port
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

// A port is an end port, with its table and that of its switch port, which is nil if that is not to check.
type port struct {
	subnet.End
	owner       int32
	own, facing []uint16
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
			p.Kept.meet(p, e)
			p.ports = append(p.ports, port{End: e, owner: sw})
		}
		if info := net.Nodes[sw].Switch; info != nil && len(ends) > 1 && policy.ReliesOnMoreThan(info) {
			p.fault(subnet.End{Node: sw}, subnet.Warning, "pkey_enforcement",
				"the switch cannot check P_Keys as part_enforce asks, so isolation rests on the end ports")
		}
	}
	suspect := p.Kept.isSuspect(policy)
	for i := range p.ports {
		port := &p.ports[i]
		p.Kept.admit(p, port.End, suspect)
		port.own = p.layOutOwn(port.End)
		port.facing = p.layOutFacing(port.End, port.own)
		p.changed = p.changed || p.inUse(port.End) && p.holdsUncalledFor(port)
	}
	p.changed = p.changed || !settled && p.Kept.movedOn(policy)
	if p.unheard = p.findUnheard(); !p.unheard.isEmpty() {
		p.unread = net.Unread()
		p.cut = p.unreadTables()
	}
	return p
}

// holdsUncalledFor reports whether a port has a key to give up that no call has named.
func (p *Plan) holdsUncalledFor(port *port) bool {
	held := p.net.Port(port.End)
	return slices.ContainsFunc(excess(held.PKeys, port.own), func(key uint16) bool {
		return !slices.Contains(p.policy.Pending(held.GUID), key&^partition.Full)
	})
}

func (p *Plan) fault(e subnet.End, severity subnet.Severity, kind, format string, args ...any) {
	owner := p.net.Owner(e)
	p.Faults[owner] = append(p.Faults[owner], p.net.FaultAt(e, severity, kind, format, args...))
}

// inUse reports whether an end port can exchange packets.
func (p *Plan) inUse(e subnet.End) bool {
	if n := p.net.Nodes[e.Node]; n.IsSwitch() {
		return n.Carrying() // a base port 0 has no state of its own
	}
	return p.net.Port(e).Info.State() == mad.Active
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

func (p *Plan) keysFor(e subnet.End, self bool) partition.Keys {
	return p.policy.Keys(partition.Port{GUID: p.net.Port(e).GUID, Type: p.net.Nodes[e.Node].Info.Type(), Self: self})
}

// tableFor returns a table with those of the policy's keys that fit.
func (p *Plan) tableFor(e subnet.End, self bool) []uint16 {
	return arrange(p.net.Port(e).PKeys, p.keysFor(e, self), p.net.PKeyCap(e), 0).table
}

func (p *Plan) layOutOwn(e subnet.End) []uint16 {
	held, capacity := p.net.Port(e), p.net.PKeyCap(e)
	floor := 0
	if held.Keyed || held.Info.State() != mad.Init { // or else no queue pair can refer to a slot
		floor = max(len(held.PKeys), p.Marks[held.GUID])
	}
	if d, kept := p.Kept.Differing[statedir.Hex(held.GUID)]; kept {
		p.mark(held, floor, d.Table)
		return d.Table
	}
	keys := p.keysFor(e, e == p.net.Local)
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
		p.fault(e, subnet.Error, "pkey_table_full",
			"its table holds %d of the %d P_Keys that the policy gives it; left out: %s", capacity, len(keys.List), listKeys(l.leftOut))
	}
	if len(l.reused) > 0 {
		p.fault(e, subnet.Warning, "pkey_slot_reused",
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

func (p *Plan) layOutFacing(e subnet.End, own []uint16) []uint16 {
	facing, ok := p.net.Facing(e)
	// A port that has yet to be compared with the policy must not get its keys by way of its switch port.
	if !ok || !p.policy.Enforced() || p.isUnmet(e) {
		return nil
	}
	keys, capacity := partition.ForSwitch(own), p.net.PKeyCap(facing)
	l := arrange(p.net.Port(facing).PKeys, partition.Keys{List: keys}, capacity, 0)
	if len(l.leftOut) == 0 {
		return l.table
	}
	outcome := "it drops the traffic of " + listKeys(l.leftOut)
	if !p.policy.EnforceOverflow {
		outcome, l.table = "enforcement is off on this port", nil
	}
	p.fault(facing, subnet.Error, "pkey_enforcement", "its table holds %d P_Keys, but %s has %d; %s", capacity, p.net.PortName(e), len(keys), outcome)
	return l.table
}

func (p *Plan) isUnmet(e subnet.End) bool {
	return p.Kept.Wary(p.policy) && !p.Kept.seen[p.net.Port(e).GUID]
}

// holds reports whether the port at e is known to have a table.
func (p *Plan) holds(e subnet.End, table []uint16) bool {
	return p.net.Port(e).PKeysKnown && slices.Equal(p.net.Port(e).PKeys, table)
}

// Revoke returns the tables that take away from the ports in use what they are not to have.
func (p *Plan) Revoke() Writes {
	writes := Writes{}
	revoke := func(owner int32, e subnet.End, wanted []uint16) {
		if held := p.net.Port(e); held.PKeysKnown && len(excess(held.PKeys, wanted)) > 0 {
			writes[owner] = append(writes[owner], subnet.PKeyTable{End: e, Keys: reduce(held.PKeys, wanted)})
		}
	}
	for _, port := range p.ports {
		if !p.inUse(port.End) {
			continue
		}
		revoke(port.owner, port.End, port.own)
		if port.facing != nil {
			revoke(port.owner, p.net.Port(port.End).Peer, port.facing)
		}
	}
	for _, t := range p.cut {
		revoke(t.End.Node, t.End, t.Keys)
	}
	return writes
}

// Grant returns the tables that are still not as planned. It gives no port more of a partition that
// another has failed to leave.
func (p *Plan) Grant() Writes {
	writes, closed := Writes{}, p.findExposure()
	exposed := !closed.isEmpty()
	p.HoldTrunks = p.holdsTrunks(exposed)
	for i := range p.ports {
		port := &p.ports[i]
		held := p.net.Port(port.End)
		if exposed {
			p.withhold(port, &closed)
		}
		if held.PKeysKnown && !p.holds(port.End, port.own) {
			writes[port.owner] = append(writes[port.owner], subnet.PKeyTable{End: port.End, Keys: port.own})
		} else if !held.PKeysKnown && held.Silent && !slices.Equal(held.PKeys, port.own) {
			p.fault(port.End, subnet.Incomplete, "pkey_table", "its P_Key table is not set to %s: it does not answer", listKeys(port.own))
		}
		if port.facing != nil && !p.holds(held.Peer, port.facing) {
			writes[port.owner] = append(writes[port.owner], subnet.PKeyTable{End: held.Peer, Keys: port.facing})
		}
	}
	return writes
}

func (p *Plan) withhold(port *port, closed *exposure) {
	allowed := append(slices.DeleteFunc(slices.Clone(port.own), closed.has), p.had(port.End)...)
	withheld := excess(port.own, allowed)
	if len(withheld) == 0 {
		return
	}
	port.own = reduce(port.own, allowed)
	if port.facing != nil {
		port.facing = reduce(port.facing, allowed)
	}
	p.fault(port.End, subnet.Incomplete, "pkey_withheld", "it does not get %s while a port that may have to leave that partition does not answer", listKeys(withheld))
}

// Changed reports whether ports may hold the keys of another file.
func (p *Plan) Changed() bool { return p.changed }

// Conclude records which ports have their keys, and which checks the switch ports are to make.
// It returns the switches at which that leaves a port to be set or activated.
func (p *Plan) Conclude() (unfinished []int32) {
	for _, port := range p.ports {
		keyed, finished := p.holds(port.End, port.own), p.inUse(port.End)
		if facing, ok := p.net.Facing(port.End); ok {
			var inbound, outbound bool
			switch {
			case port.facing != nil && p.holds(facing, port.facing):
				inbound, outbound = p.policy.Checks(p.net.Nodes[facing.Node].Switch)
			case port.facing != nil || p.isUnmet(port.End):
				// A lost SMP neither starts checks against an unknown table nor ends those being made.
				inbound, outbound = p.net.Port(facing).Info.Enforcement()
				keyed = false
			}
			p.net.SetEnforcement(facing, inbound, outbound)
			in, out := p.net.Port(facing).Info.Enforcement()
			finished = finished && in == inbound && out == outbound
		}
		if p.net.Port(port.End).Keyed != keyed {
			p.net.EditPort(port.End).Keyed = keyed
		}
		if !finished {
			unfinished = append(unfinished, port.owner)
		}
	}
	return slices.Compact(unfinished)
}
