package policy

import (
	"github.com/weft-sm/weft/internal/policy/partition"
	"github.com/weft-sm/weft/internal/text/textfile"
)

// This file joins a manager's own files with the shared records.

// WithShared returns the same files' policy with other records.
func (p *Policy) WithShared(s partition.Shared) *Policy {
	next := *p
	next.Partitions = p.Partitions.With(s, p.TenantSLBits())
	return &next
}

// following returns the policy with another manager's partition file in place of its own.
func (p *Policy) following(file partition.Source) (_ *Policy, err error) {
	next := *p
	if next.Partitions, err = partition.Follow(p.Config, file); err == nil {
		next.QoS, err = p.QoS.For(p.Config, next.Partitions)
	}
	return &next, err
}

// alike returns the settings that all managers of a subnet should have in common.
func (p *Policy) alike() map[string]string {
	values := p.Config.Alike()
	values["the digest of the QoS policy"] = p.QoS.Digest()
	return values
}

// TenantSLBits returns the bits of a tenant's SL that count.
func (p *Policy) TenantSLBits() uint8 {
	if !p.Config.QoS {
		return 0
	}
	return p.QoS.FreeSLBits()
}

// SameFiles reports whether a policy differs from another, which may be nil, at most in its tenants.
func (p *Policy) SameFiles(other *Policy) bool {
	return other != nil && p.Config == other.Config && p.Partitions.SameFile(other.Partitions)
}

// Spares refuses a partition file that defines a tenant's key.
func (p *Policy) Spares(tenants *partition.Tenants) error {
	for _, each := range p.Partitions.Partitions {
		if _, taken := tenants.Settings(each.PKey); taken && !each.Tenant {
			return each.At.Errorf("%s has the P_Key %#04x, which is a tenant's; write another key for it, or delete the tenant first", textfile.Quote(each.Name), each.PKey)
		}
	}
	return nil
}
