// Package pkeys works out the P_Key tables of the end ports, and of the switch ports that face them.
package pkeys

import (
	"slices"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/policy/partition"
	"github.com/weft-sm/weft/internal/subnet"
)

// A Plan is the tables that some switches' end ports should have.
type Plan struct {
	net    *subnet.Subnet
	policy *partition.Policy
	ports  []port
	// Faults holds what cannot be as the policy asks, by switch.
	Faults map[int32][]subnet.Fault
}

// A port is an end port. A table is nil if it is to be left alone.
type port struct {
	subnet.End
	owner       int32
	own, facing []uint16
}

// NewPlan lays out the tables of the end ports at some switches, whose present ones have been read.
// It enters in marks the slots that will no longer show that they were used.
func NewPlan(net *subnet.Subnet, switches []int32, policy *partition.Policy, marks *Marks) *Plan {
	p := &Plan{net: net, policy: policy, Faults: map[int32][]subnet.Fault{}}
	for _, sw := range switches {
		ends := net.EndPortsOf(sw)
		for _, e := range ends {
			own := p.layOutOwn(e, marks)
			p.ports = append(p.ports, port{e, sw, own, p.layOutFacing(e, own)})
		}
		if info := net.Nodes[sw].Switch; info != nil && len(ends) > 1 && policy.ReliesOnMoreThan(info) {
			p.fault(subnet.End{Node: sw}, subnet.Warning, "pkey_enforcement",
				"the switch cannot check P_Keys as part_enforce asks, so isolation rests on the end ports")
		}
	}
	return p
}

func (p *Plan) fault(e subnet.End, severity subnet.Severity, kind, format string, args ...any) {
	owner := p.net.Owner(e)
	p.Faults[owner] = append(p.Faults[owner], p.net.FaultAt(e, severity, kind, format, args...))
}

func (p *Plan) layOutOwn(e subnet.End, marks *Marks) []uint16 {
	held, capacity := p.net.Port(e), p.net.PKeyCap(e)
	keys := p.policy.Keys(partition.Port{GUID: held.GUID, Type: p.net.Nodes[e.Node].Info.Type(), Self: e == p.net.Local})
	floor := 0
	if held.Keyed || held.Info.State() != mad.Init { // or else no queue pair can refer to a slot
		floor = max(len(held.PKeys), marks.Used(held.GUID))
	}
	l := arrange(held.PKeys, keys, capacity, floor)
	if !held.PKeysKnown {
		return l.table // for its switch port, which follows the policy all the same
	}
	marks.set(held.GUID, floor, len(l.table))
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

// layOutFacing returns the table of the switch port that faces an end port, or nil if it is not to check.
func (p *Plan) layOutFacing(e subnet.End, own []uint16) []uint16 {
	facing, ok := p.net.Facing(e)
	if !ok || !p.policy.Enforced() {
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

// holds reports whether the port at e is known to have a table.
func (p *Plan) holds(e subnet.End, table []uint16) bool {
	return p.net.Port(e).PKeysKnown && slices.Equal(p.net.Port(e).PKeys, table)
}

// Writes returns the tables that are not as planned, by switch.
func (p *Plan) Writes() map[int32][]subnet.PKeyTable {
	writes := map[int32][]subnet.PKeyTable{}
	for _, port := range p.ports {
		held := p.net.Port(port.End)
		if held.PKeysKnown && !p.holds(port.End, port.own) {
			writes[port.owner] = append(writes[port.owner], subnet.PKeyTable{End: port.End, Keys: port.own})
		}
		if port.facing != nil && !p.holds(held.Peer, port.facing) {
			writes[port.owner] = append(writes[port.owner], subnet.PKeyTable{End: held.Peer, Keys: port.facing})
		}
	}
	return writes
}

// Conclude records, after the writes, which ports have their keys and which checks the switch ports
// are to make.
func (p *Plan) Conclude(net *subnet.Draft) {
	for _, port := range p.ports {
		keyed := p.holds(port.End, port.own)
		if facing, ok := net.Facing(port.End); ok {
			var inbound, outbound bool
			switch {
			case port.facing == nil:
			case p.holds(facing, port.facing):
				inbound, outbound = p.policy.Checks(net.Nodes[facing.Node].Switch)
			default:
				// A lost SMP neither starts checks against an unknown table nor ends those being made.
				inbound, outbound = net.Port(facing).Info.Enforcement()
				keyed = false
			}
			net.SetEnforcement(facing, inbound, outbound)
		}
		if net.Port(port.End).Keyed != keyed {
			net.EditPort(port.End).Keyed = keyed
		}
	}
}
