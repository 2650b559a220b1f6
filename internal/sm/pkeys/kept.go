package pkeys

import (
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/policy/partition"
	"github.com/weft-sm/weft/internal/state/statedir"
	"github.com/weft-sm/weft/internal/subnet"
)

// A manager that takes over from another may have the wrong partition file, and one without a file
// has no policy at all. So neither changes the keys of a port that it finds Active, except as a
// call has asked: what a port was told to join or leave, it does whatever else it keeps.

// Kept is the P_Keys that ports keep in place of the policy's. It outlives the fabric's rediscovery.
// The zero value keeps nothing.
type Kept struct {
	KeptRecord
	// Unsaved means that the record has changed. Whoever stores it clears that.
	Unsaved bool
	// seen holds the ports whose keys have been compared with the policy, by GUID.
	seen map[uint64]bool
	// compared is the digest of the policy with which the first was compared.
	compared string
	// apart means that the ports were found in pieces which have different policies.
	apart bool
}

// A KeptRecord is the part that outlasts a restart.
type KeptRecord struct {
	// TookOver means that another manager may have been master, and that there has been no reload since.
	TookOver  bool                        `json:"took_over"`
	Differing map[statedir.Hex]difference `json:"ports"`
}

// A difference is never changed.
type difference struct {
	Name string       `json:"name"`
	Type mad.NodeType `json:"type"`
	// Table is what the port gets, and Wanted what the policy gives it.
	Table  []uint16 `json:"table"`
	Wanted []uint16 `json:"wanted"`
	// Late means that it came up after the takeover, and differs only because others do.
	Late bool `json:"late,omitempty"`
	// Manager means that it may have had the keys of SELF.
	Manager bool `json:"manager,omitempty"`
}

// StandBy notes that another manager is master.
func (k *Kept) StandBy() { k.reset(true) }

// Recompare notes that another manager may have been, so that each port is compared again.
func (k *Kept) Recompare() { k.TookOver, k.seen = true, nil }

func (k *Kept) reset(tookOver bool) {
	*k = Kept{KeptRecord: KeptRecord{TookOver: tookOver}, Unsaved: k.Unsaved || len(k.Differing) > 0}
}

// Release lets a policy apply to every port, if it comes from a file and its tenants are up to date.
func (k *Kept) Release(p *partition.Policy) {
	if p.FromFile() && !p.Stale {
		k.reset(false)
	}
}

// Wary reports whether the keys that ports are found with count for more than a policy.
func (k *Kept) Wary(p *partition.Policy) bool { return k.TookOver || !p.FromFile() }

// meet compares the keys of an Active port with the policy, the first time that they are known.
func (k *Kept) meet(p *Plan, m subnet.Member) {
	e, held := m.End, p.net.AsPort(m)
	if !k.Wary(p.policy) || k.seen[held.GUID] || !held.PKeysKnown || !p.wasFound(m) || p.isBarred(m) {
		return
	}
	k.see(p, held.GUID)
	p.met = true
	wanted := p.tableFor(m)
	// A host's root can write its own table, so a key counts only if the switch lets it through.
	found := slices.Clone(held.PKeys)
	if passed, checks := p.passed(e); checks && p.facingIsFull(e) {
		found = reduce(found, slices.Concat(passed, wanted)) // the others may have found no room there
	} else if checks {
		found = reduce(found, passed)
	}
	// The master's own port has the keys of SELF, so those move with the role.
	isManager := m.Index == 0 && (e == p.net.Local || held.Info.Has(mad.CapIsSM) || held.Info.SMLID() == held.Info.LID())
	old := k.Differing[statedir.Hex(held.GUID)]
	k.keep(p, held.GUID, difference{
		Type: partition.PortOf(&p.net.Subnet, m).Type, Table: found, Late: old.Late && sameKeys(found, old.Table), Manager: isManager,
	})
}

// admit decides on a port that comes up for the first time. While the policy is suspect, it gets
// only those of its keys that it and its switch port still have from the last master.
func (k *Kept) admit(p *Plan, m subnet.Member, suspect bool) {
	held := p.net.AsPort(m)
	if !suspect {
		k.drop(held.GUID)
	}
	if !k.Wary(p.policy) || k.seen[held.GUID] || !held.PKeysKnown || p.wasFound(m) {
		return
	}
	k.see(p, held.GUID)
	if _, kept := k.Differing[statedir.Hex(held.GUID)]; kept || !suspect && !p.policy.Stale {
		return
	}
	passed, checks := p.passed(m.End)
	if m.Index != 0 { // what its switch port passes may be any guest's
		passed, checks = nil, true
	}
	table := p.tableFor(m)
	if suspect {
		table = reduce(table, append(reduce(held.PKeys, passed), partition.DefaultKey))
	} else if checks { // its switch port shows a tenant that it has left, unless it was joined while it was down
		called := p.policy.Tenants.Port(held.GUID)
		table = reduce(table, slices.Concat(passed, slices.DeleteFunc(slices.Clone(table), func(key uint16) bool {
			return called.Find(key&^partition.Full) >= 0 && !slices.Contains(called.Pending, key&^partition.Full)
		})))
	}
	k.keep(p, held.GUID, difference{Type: partition.PortOf(&p.net.Subnet, m).Type, Table: table, Late: true})
}

// Review holds the kept keys against a policy that may have changed, and returns the ports that may get others.
func (pl *Planner) Review(net *subnet.Draft, policy *partition.Policy) (guids []uint64) {
	k, p := pl.Kept, &Plan{Planner: pl, net: net, policy: policy}
	before := maps.Clone(k.Differing)
	if !k.Wary(policy) {
		k.reset(false)
	}
	for guid, d := range k.Differing {
		k.keep(p, uint64(guid), d)
	}
	suspect := k.isSuspect(policy)
	for guid, d := range before {
		if _, present := net.MemberByGUID(uint64(guid)); !present && !suspect {
			k.drop(uint64(guid))
		} else if now, kept := k.Differing[guid]; !suspect || !kept || !slices.Equal(now.Table, d.Table) {
			guids = append(guids, uint64(guid))
		}
	}
	slices.Sort(guids)
	return guids
}

// isSuspect reports whether ports show that a policy may be wrong.
func (k *Kept) isSuspect(policy *partition.Policy) bool {
	for _, d := range k.Differing {
		if !d.Late || policy.Stale {
			return true
		}
	}
	return false
}

func (k *Kept) drop(guid uint64) {
	if _, kept := k.Differing[statedir.Hex(guid)]; kept {
		delete(k.Differing, statedir.Hex(guid))
		k.Unsaved = true
	}
}

// movedOn reports whether ports are given another policy than the one that they were found to have.
func (k *Kept) movedOn(p *partition.Policy) bool {
	return !k.Wary(p) || k.seen != nil && k.compared != p.Digest
}

func (k *Kept) see(p *Plan, guid uint64) {
	if k.seen == nil {
		k.seen, k.compared = map[uint64]bool{}, p.policy.Digest
	}
	k.seen[guid] = true
}

// keep enters what a port keeps once it has followed its calls, unless that is what the policy gives it.
func (k *Kept) keep(p *Plan, guid uint64, d difference) {
	m, present := p.net.MemberByGUID(guid)
	capacity, self := math.MaxUint16, present && m == subnet.Member{End: p.net.Local}
	if present {
		capacity = p.net.PKeyCapOf(m)
	}
	keysAs := func(self bool) partition.Keys {
		return p.policy.Keys(partition.Port{GUID: guid, Type: d.Type, Self: self})
	}
	tableAs := func(self bool) []uint16 { return arrange(d.Table, keysAs(self), capacity, 0).table }
	d.Table = overrule(d.Table, keysAs(self), p.policy.Pending(guid), capacity, p.Marks[guid])
	old, kept := k.Differing[statedir.Hex(guid)]
	if d.Wanted = tableAs(self); sameKeys(d.Table, d.Wanted) || d.Manager && sameKeys(d.Table, tableAs(!self)) {
		k.drop(guid)
		return
	}
	if self { // limited members reach the SA only if its port is a full member
		d.Table = overrule(d.Table, partition.Keys{List: []uint16{partition.DefaultKey | partition.Full}}, []uint16{partition.DefaultKey}, capacity, 0)
	}
	if present {
		d.Name = p.net.MemberName(m)
	}
	if k.Differing == nil {
		k.Differing = map[statedir.Hex]difference{}
	}
	k.Differing[statedir.Hex(guid)], k.Unsaved = d, k.Unsaved || !slices.Equal(d.Table, old.Table) || !kept
}

// overrule returns a table that has, of some partitions, just the wanted keys.
func overrule(table []uint16, wanted partition.Keys, partitions []uint16, capacity, mark int) []uint16 {
	if len(partitions) == 0 {
		return table
	}
	decided := func(key uint16) bool { return slices.Contains(partitions, key&^partition.Full) }
	keys := partition.Keys{List: slices.DeleteFunc(slices.Clone(table), func(key uint16) bool { return key == 0 || decided(key) })}
	for _, key := range wanted.List {
		if decided(key) {
			keys.List = append(keys.List, key)
		}
	}
	if decided(wanted.First) {
		keys.First = wanted.First
	}
	return arrange(table, keys, capacity, max(len(table), mark)).table
}

// Faults lists the differences.
func (k *Kept) Faults(p *partition.Policy) (faults []subnet.Fault) {
	remedy := "this manager took over with other partitions than the last one had; correct its file or its tenants, and reload to apply them"
	switch {
	case p.Stale:
		remedy = "this manager's copy of the shared state may be out of date, until etcd answers"
	case !p.FromFile():
		remedy = "the fabric is partitioned, but this manager has no partition file; provide one, and reload"
	}
	for guid, d := range k.Differing {
		format := "%s keeps %s, where the policy gives %s: %s"
		if d.Late {
			format = "%s has come up since, and gets only %s of %s: %s"
		}
		message := fmt.Sprintf(format, d.Name, listKeys(d.Table), listKeys(d.Wanted), remedy)
		faults = append(faults, subnet.Fault{Kind: "pkey_kept", GUID: uint64(guid), Severity: subnet.Error, Message: message})
	}
	return faults
}
