package pkeys

import (
	"maps"
	"slices"

	"github.com/weft-sm/weft/internal/policy/partition"
	"github.com/weft-sm/weft/internal/state/statedir"
	"github.com/weft-sm/weft/internal/subnet"
)

// A port that has failed to leave a partition would reach its new members. So would one that cannot
// be read, if the policy has changed. This file finds such ports, so that nobody joins them.

// An exposure is the partitions in which some ports may do more than they should.
type exposure struct {
	partitions []uint16
	// any stands for all of them, where nothing is known of the ports' keys.
	any bool
}

func (x *exposure) add(keys []uint16) {
	for _, key := range keys {
		x.partitions = append(x.partitions, key&^partition.Full)
	}
}

// has exempts the default partition, without which a port is of no use at all.
func (x *exposure) has(key uint16) bool {
	key &^= partition.Full
	return key != partition.DefaultKey && (x.any || slices.Contains(x.partitions, key))
}

func (x exposure) with(other exposure) exposure {
	return exposure{append(slices.Clip(x.partitions), other.partitions...), x.any || other.any}
}

func (x *exposure) isEmpty() bool { return !x.any && !slices.ContainsFunc(x.partitions, x.has) }

// had returns the keys that a port had before: its own if it is in use, or else those that its switch port remembers.
// Those may be any guest's, so a virtual port has had none of them.
func (p *Plan) had(m subnet.Member) []uint16 {
	if p.inUse(m) {
		return p.net.AsPort(m).PKeys
	} else if m.Index != 0 {
		return nil
	}
	passed, _ := p.passed(m.End)
	// One that has not restarted shows whether those were another host's.
	if own := p.net.Port(m.End).PKeys; len(excess(own, []uint16{partition.DefaultKey | partition.Full})) > 0 {
		return reduce(passed, own)
	}
	return passed
}

func (p *Plan) findUnheard() exposure {
	unheard := exposure{any: p.changed}
	for _, guid := range p.policy.Tenants.Pending() {
		if _, present := p.net.MemberByGUID(guid); !present {
			unheard.add(p.policy.Narrowed(guid))
		}
	}
	unheard.partitions = slices.Compact(slices.Sorted(slices.Values(unheard.partitions)))
	return unheard
}

// unreadTables returns the tables for the switch ports that face hosts which cannot be read. They lose
// the partitions that gain a member, since nobody can tell whether those hosts still belong there.
func (p *Plan) unreadTables() (tables []subnet.PKeyTable) {
	if len(p.unread) == 0 {
		return nil
	}
	var growing exposure
	for m := range p.members {
		growing.add(excess(m.own, p.had(m.Member)))
	}
	closes := func(key uint16) bool { return growing.has(key) && p.unheard.has(key) }
	for _, e := range p.unread {
		if held, checks := p.checked(e); checks {
			tables = append(tables, subnet.PKeyTable{End: e, Keys: reduce(held, slices.DeleteFunc(slices.Clone(held), closes))})
		}
	}
	return tables
}

// findExposure looks at the whole fabric after the revocations.
func (p *Plan) findExposure() (all exposure) {
	for _, sw := range p.switches {
		delete(p.exposures, p.net.Nodes[sw].Info.GUID())
	}
	for _, h := range p.hosts {
		x := p.exposureOfHidden(&h)
		for _, m := range h.members {
			if p.mayBeInUse(m.Member) {
				x = x.with(p.exposureOf(m))
			}
		}
		if !x.isEmpty() {
			guid := p.net.Nodes[h.owner].Info.GUID()
			p.exposures[guid] = append(p.exposures[guid], x)
		}
	}
	for guid, exposures := range p.exposures {
		if _, present := p.net.Find(guid); !present {
			delete(p.exposures, guid)
			continue
		}
		for _, x := range exposures {
			all.partitions, all.any = append(all.partitions, x.partitions...), all.any || x.any
		}
	}
	for _, t := range p.cut {
		if !p.holds(subnet.Member{End: t.End}, t.Keys) {
			all.add(excess(p.net.Port(t.End).PKeys, t.Keys))
		}
	}
	// A port that does not check leads to a switch, and so to any number of hosts.
	if p.policy.Enforced() && len(p.cut) < len(p.unread) && p.mayHideHosts() {
		all.partitions, all.any = append(all.partitions, p.unheard.partitions...), all.any || p.unheard.any
	}
	return all
}

func (p *Plan) exposureOf(m member) (x exposure) {
	held := p.net.AsPort(m.Member)
	keys := slices.Concat(held.PKeys, held.UnconfirmedPKeys)
	switch passed, checks := p.passed(m.End); {
	case checks && held.PKeys == nil:
		keys = passed
	case checks:
		keys = reduce(keys, passed)
	case held.PKeys == nil:
		x.any = p.changed
		x.add(p.policy.Narrowed(held.GUID))
	}
	x.add(excess(keys, m.own))
	// Kept keys go with those that the others had, and not with those of a later file.
	if d, kept := p.Kept.Differing[statedir.Hex(held.GUID)]; kept && p.Kept.movedOn(p.policy) {
		x.add(excess(d.Table, d.Wanted))
	}
	return x
}

// mayHideHosts is false if the routes show that the unread ports which do not check all lead to one
// switch that has no hosts: just one LID without an owner leaves by them, and by more than one.
func (p *Plan) mayHideHosts() bool {
	exits := map[int]int{}
	for _, e := range p.unread {
		if _, checks := p.checked(e); checks {
			continue
		}
		if p.net.Tables[e.Node] == nil {
			return true
		}
		for lid, port := range p.net.Tables[e.Node].Bytes() {
			if _, owned := p.net.ByLID(uint16(lid)); port == e.Port && !owned {
				exits[lid]++
			}
		}
	}
	counts := slices.Collect(maps.Values(exits))
	return len(counts) != 1 || counts[0] == 1
}
