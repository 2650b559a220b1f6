package partition

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"math"
	"slices"

	"github.com/weft-sm/weft/hw/mad"
)

// This file adds the tenants to a file's partitions.

// Shared is what the shared records add to a partition file.
type Shared struct {
	Tenants *Tenants
	// Stale means that another master may have changed the records without this copy showing it.
	Stale bool
	// Unapplied means that a reload has put the file in force, and no master has yet given it to the ports.
	Unapplied bool
}

// With returns the same file's policy with other records. Of a tenant's SL, only some bits may count.
func (p *Policy) With(s Shared, slBits uint8) *Policy {
	next := *p
	if next.Shared = s; s.Tenants.edition == p.Tenants.edition {
		return &next
	}
	next.Partitions, next.Groups, next.Clashes = slices.Clone(p.file.Partitions), slices.Clone(p.file.Groups), nil
	for _, number := range s.Tenants.byKey.keys() {
		key := uint16(number)
		if p.InFile(key) {
			next.Clashes = append(next.Clashes, key)
			continue
		}
		settings, _ := s.Tenants.Settings(key)
		each := Partition{Name: fmt.Sprintf("api_pkey_%#x", key), PKey: key, SL: settings.QoS.SL & slBits, Tenant: true, Settings: settings}
		if next.Partitions = append(next.Partitions, each); settings.IPoIB {
			g := Group{MGID: broadcastMGID, PKey: key | Full, QKey: ipoibQKey, MTU: settings.QoS.MTU, Rate: settings.QoS.Rate, SL: each.SL, Scope: linkLocalScope}
			binary.BigEndian.PutUint16(g.MGID[4:], g.PKey)
			next.Groups = append(next.Groups, g)
		}
	}
	slices.SortFunc(next.Partitions, func(a, b Partition) int { return cmp.Compare(a.PKey, b.PKey) })
	return &next
}

// SameFile reports whether two policies were made from one reading of a file.
func (p *Policy) SameFile(other *Policy) bool { return p.file == other.file }

// Outdates reports whether a sweep has anything to do for a policy that follows another.
func (p *Policy) Outdates(old *Policy) bool {
	return !p.SameFile(old) || p.Stale != old.Stale || p.Unapplied && !old.Unapplied || p.Tenants.edition != old.Tenants.edition || len(p.Tenants.CalledSince(old.Tenants)) > 0
}

// Due reports whether the file is to replace whatever keys the ports have.
func (p *Policy) Due() bool { return p.Unapplied && !p.Stale }

// Open reports whether all adapters are full members of the default partition, which leaves tenants no privacy.
func (p *Policy) Open() bool { return slices.Contains(p.plain[mad.Adapter].List, DefaultKey|Full) }

// InFile reports whether the file has a partition.
func (p *Policy) InFile(pkey uint16) bool { return p.file.Find(pkey) != nil }

// tenantRules leaves out a tenant whose key the file has too, which would put its members in the file's partition.
func (p *Policy) tenantRules(guid uint64) (rules []rule) {
	memberships := p.Tenants.Port(guid).Memberships
	for i, m := range memberships {
		r := rule{key: m.PKey, membership: full, first: m.Index0, sequence: math.MaxInt32 - int32(len(memberships)-i)}
		if m.Limited {
			r.membership = limited
		}
		if !p.InFile(m.PKey) {
			rules = append(rules, r)
		}
	}
	return rules
}

// Pending returns the partitions that a port is known to have been told to join or leave, and has not confirmed.
func (p *Policy) Pending(guid uint64) []uint16 {
	if p.Stale {
		return nil
	}
	return p.Tenants.Port(guid).Pending
}

// Narrowed returns those of them in which it may be able to do more than it should.
func (p *Policy) Narrowed(guid uint64) []uint16 {
	port := p.Tenants.Port(guid)
	return slices.DeleteFunc(slices.Clone(p.Pending(guid)), func(key uint16) bool { return port.Find(key) >= 0 && !port.Memberships[port.Find(key)].Limited })
}
