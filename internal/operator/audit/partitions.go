package audit

import (
	"fmt"
	"maps"
	"slices"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/operator/api"
	"github.com/weft-sm/weft/internal/policy"
	"github.com/weft-sm/weft/internal/policy/partition"
	"github.com/weft-sm/weft/internal/sa/record"
	"github.com/weft-sm/weft/internal/subnet"
)

// checkPartitions says whom the P_Key tables keep apart, and whom that holds against.
func (a *auditor) checkPartitions() {
	var hosts []subnet.End
	members := map[uint16]*Partition{}
	unread := a.finder(api.Warning, "pkeys_unread", "ports whose P_Key table could not be read")
	cutOff := a.finder(api.Error, "no_default_pkey", "ports that share no default partition with the master, and so cannot reach the SA")
	masters := a.masters()
	reachesSA := func(keys record.PKeys) bool {
		return masters == nil || !a.net.Port(masters[0]).PKeysKnown || keys.Talks(a.net.Port(masters[0]).PKeys, record.DefaultPKey)
	}
	for e, p := range a.net.EndPorts() {
		if !p.PKeysKnown {
			unread(e, "")
			continue
		}
		if masters != nil && masters[0] != e && !reachesSA(p.PKeys) {
			cutOff(e, "it has %#04x", p.PKeys)
		}
		if a.net.Nodes[e.Node].Info.Type() == mad.Adapter {
			hosts = append(hosts, e)
			countMember(members, p.PKeys)
		}
	}
	for m, v := range a.guests {
		if countMember(members, v.PKeys); !reachesSA(v.PKeys) {
			cutOff(m.End, "its virtual port %d has %#04x", v.Index, v.PKeys)
		}
	}
	a.report.Partitions = []Partition{}
	for _, key := range slices.Sorted(maps.Keys(members)) {
		a.report.Partitions = append(a.report.Partitions, *members[key])
		if m := members[key]; m.Full == 0 && key != partition.DefaultKey {
			a.find(api.Notice, "partition_mute", "partition %s has no full member among the hosts, so its %d limited ones cannot talk in it", m.PKey, m.Limited)
		}
	}
	isolation := policy.Isolation{Against: policy.Root}
	if a.divides(hosts) {
		a.findGaps(&isolation, hosts)
	} else {
		isolation.Limit(policy.Nobody, "one partition lets every host talk to every other")
	}
	a.report.Isolation = api.Isolation{Against: isolation.Against, Message: isolation.String()}
	if isolation.Against == policy.Nobody && len(members) > 1 {
		a.find(api.Warning, "no_isolation", "there are %d partitions, but one of them lets every host talk to every other", len(members))
	}
}

func countMember(members map[uint16]*Partition, table record.PKeys) {
	for i, key := range table {
		number := record.Partition(key)
		if number == 0 || table[:i].Find(key) != 0 {
			continue
		}
		if members[number] == nil {
			members[number] = &Partition{PKey: fmt.Sprintf("%#04x", number)}
		}
		if table.Full(key) {
			members[number].Full++
		} else {
			members[number].Limited++
		}
	}
}

func (a *auditor) divides(hosts []subnet.End) bool {
	return partition.Divides(func(yield func([]uint16) bool) {
		for _, e := range hosts {
			if !yield(a.net.Port(e).PKeys) {
				return
			}
		}
		for _, v := range a.guests {
			if !yield(v.PKeys) {
				return
			}
		}
	})
}

// findGaps reports what lets a host's root out of its partitions.
func (a *auditor) findGaps(isolation *policy.Isolation, hosts []subnet.End) {
	gap := func(kind, message string) finder {
		find, count := a.finder(api.Warning, kind, message), 0
		return func(at subnet.End, format string, args ...any) {
			if count++; count == 1 {
				isolation.Limit(policy.Users, "there are "+message)
			}
			find(at, format, args...)
		}
	}
	unchecked := gap("pkey_unchecked", "hosts whose P_Keys no switch port checks")
	wider := gap("pkey_excess", "hosts whose switch port lets through more than their own keys")
	unprotected := gap("m_key_weak", "ports that no lasting, hidden M_Key protects")
	for _, e := range hosts {
		facing, can := a.net.Facing(e)
		if inbound, outbound := a.net.Port(facing).Info.Enforcement(); !can || !inbound || !outbound {
			unchecked(e, "")
			continue
		}
		host := a.net.Port(e)
		if host.Virtual != nil && host.Virtual.Refusal != "" {
			continue // its guests' keys are not known
		}
		own := record.PKeys(slices.Clone(host.PKeys))
		for _, v := range host.VPorts() {
			own = append(own, v.PKeys...)
		}
		excess := slices.DeleteFunc(slices.Clone(a.net.Port(facing).PKeys), func(key uint16) bool {
			return record.Partition(key) == 0 || own.Find(key) >= key
		})
		if len(excess) > 0 {
			wider(e, "also %#04x", excess)
		}
	}
	if len(a.virtualized) > 0 {
		isolation.Limit(policy.Users, "where virtualization is enabled, root can give a virtual port the GUID of one that is away, and so get its keys")
	}
	for e, p := range a.net.EndPorts() {
		switch {
		case p.Info.MKey() == 0 && !p.Info.HidesMKey():
			unprotected(e, "it has none")
		case p.Info.MKeyProtection() == 0:
			unprotected(e, "it can be read")
		case p.Info.MKeyLease() != 0:
			unprotected(e, "it lapses %d s after the manager falls silent", p.Info.MKeyLease())
		}
	}
}
