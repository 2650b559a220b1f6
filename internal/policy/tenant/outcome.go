package tenant

import (
	"reflect"
	"slices"

	"github.com/weft-sm/weft/internal/policy/partition"
	"github.com/weft-sm/weft/internal/subnet"
)

// An Outcome sorts a call's port GUIDs. Those that are absent get the change when they come up,
// and those that have not confirmed it are tried again.
type Outcome struct{ Confirmed, Absent, Unconfirmed []uint64 }

// Judge says which ports have what a policy gives them of a tenant. With no subnet, none is known to.
func Judge(net *subnet.Subnet, p *partition.Policy, pkey uint16, guids []uint64) (o Outcome) {
	guids = slices.Compact(slices.Sorted(slices.Values(guids)))
	if net == nil {
		return Outcome{Unconfirmed: guids}
	}
	for _, guid := range guids {
		switch m, present := net.MemberByGUID(guid); {
		case !present:
			o.Absent = append(o.Absent, guid)
		case hasConfirmed(net, p, m, pkey):
			o.Confirmed = append(o.Confirmed, guid)
		default:
			o.Unconfirmed = append(o.Unconfirmed, guid)
		}
	}
	return o
}

// hasConfirmed asks it of a port, and of its switch port if that checks. That also passes the keys of the port's host and its other guests.
func hasConfirmed(net *subnet.Subnet, p *partition.Policy, m subnet.Member, pkey uint16) bool {
	keyIn := func(keys []uint16) (found uint16) {
		for _, key := range keys {
			if key&^partition.Full == pkey {
				found = max(found, key)
			}
		}
		return found
	}
	wantOf := func(m subnet.Member) uint16 { return keyIn(p.Keys(partition.PortOf(net, m)).List) }
	port, want := net.AsPort(m), wantOf(m)
	if facing, ok := net.Facing(m.End); ok {
		held, most := net.Port(facing), want
		for _, other := range net.MembersAt(m.End) {
			most = max(most, wantOf(other))
		}
		if in, out := held.Info.Enforcement(); (in || out) && (!held.PKeysKnown || keyIn(held.PKeys) < want || keyIn(held.PKeys) > most) {
			return false
		}
	}
	return port.Keyed && port.PKeysKnown && keyIn(port.PKeys) == want
}

// Settle stores that ports have confirmed their calls. One that is absent may return with the keys that
// it had, so its calls stay pending, unless it has never been in the fabric.
func (r *Registry) Settle(net *subnet.Subnet, p *partition.Policy, everSeen func(guid uint64) bool) {
	if p.Stale {
		return
	}
	settled := slices.DeleteFunc(p.Tenants.Pending(), func(guid uint64) bool {
		m, present := net.MemberByGUID(guid)
		if !present {
			return everSeen(guid)
		}
		return slices.ContainsFunc(p.Pending(guid), func(pkey uint16) bool { return !hasConfirmed(net, p, m, pkey) })
	})
	if len(settled) == 0 {
		return
	}
	r.store.Submit(r.edit(func(t *partition.Tenants, c partition.Changes) error {
		for _, guid := range settled {
			if port := t.Port(guid); reflect.DeepEqual(port, p.Tenants.Port(guid)) {
				c.Ports[guid] = partition.TenantPort{Memberships: port.Memberships}
			}
		}
		return nil
	}), func(error) {}) // the next sweep tries again
}
