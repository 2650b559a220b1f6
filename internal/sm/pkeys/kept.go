package pkeys

import (
	"fmt"
	"slices"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/policy/partition"
	"github.com/weft-sm/weft/internal/subnet"
)

// A manager that takes over from another may have the wrong partition file, and one without a file
// has no policy at all. So neither changes the keys of a port that it finds Active.

// Kept is the P_Keys that ports keep in place of the policy's. It outlives the fabric's rediscovery.
// The zero value keeps nothing.
type Kept struct {
	// tookOver means that this manager has been a standby, and has not been told to reload since.
	tookOver bool
	// seen holds the ports whose keys have been compared with the policy, by GUID.
	seen      map[uint64]bool
	differing map[uint64]difference
	// compared is the digest of the policy with which the first was compared.
	compared string
}

type difference struct {
	table []uint16
	text  string
}

// StandBy notes that another manager is master.
func (k *Kept) StandBy() { *k = Kept{tookOver: true} }

// Release lets a policy that comes from a file apply to every port.
func (k *Kept) Release(p *partition.Policy) {
	if p.FromFile() {
		*k = Kept{}
	}
}

// Wary reports whether the keys that ports are found with count for more than a policy.
func (k *Kept) Wary(p *partition.Policy) bool { return k.tookOver || !p.FromFile() }

// meet compares the keys of an Active port with the policy, the first time that they are known.
func (k *Kept) meet(p *Plan, e subnet.End) {
	held := p.net.Port(e)
	if !k.Wary(p.policy) || k.seen[held.GUID] || !held.PKeysKnown || !p.inUse(e) {
		return
	}
	k.see(p, held.GUID)
	wanted := p.tableFor(e, e == p.net.Local)
	// A host's root can write its own table, so a key counts only if the switch lets it through.
	found := slices.Clone(held.PKeys)
	if passed, checks := p.passed(e); checks && p.facingIsFull(e) {
		found = reduce(found, slices.Concat(passed, wanted)) // the others may have found no room there
	} else if checks {
		found = reduce(found, passed)
	}
	// The master's own port has the keys of SELF, so those move with the role.
	isManager := e == p.net.Local || held.Info.Has(mad.CapIsSM) || held.Info.SMLID() == held.Info.LID()
	if sameKeys(found, wanted) || isManager && sameKeys(found, p.tableFor(e, e != p.net.Local)) {
		return
	}
	k.keep(p, e, found, fmt.Sprintf("keeps %s, where the policy gives %s", listKeys(found), listKeys(wanted)))
}

// admit decides on a port that comes up for the first time. While the policy is suspect, it gets
// only those of its keys that it and its switch port still have from the last master.
func (k *Kept) admit(p *Plan, e subnet.End) {
	held := p.net.Port(e)
	if !k.Wary(p.policy) || k.seen[held.GUID] || !held.PKeysKnown || p.inUse(e) {
		return
	}
	k.see(p, held.GUID)
	if len(k.differing) == 0 {
		return
	}
	passed, _ := p.passed(e)
	wanted := p.tableFor(e, e == p.net.Local)
	if table := reduce(wanted, append(reduce(held.PKeys, passed), partition.DefaultKey)); !sameKeys(table, wanted) {
		k.keep(p, e, table, fmt.Sprintf("has come up since, and gets only %s of %s", listKeys(table), listKeys(wanted)))
	}
}

// movedOn reports whether ports are given another policy than the one that they were found to have.
func (k *Kept) movedOn(p *partition.Policy) bool {
	return !k.Wary(p) || k.seen != nil && k.compared != p.Digest
}

func (k *Kept) see(p *Plan, guid uint64) {
	if k.seen == nil {
		k.seen, k.differing, k.compared = map[uint64]bool{}, map[uint64]difference{}, p.policy.Digest
	}
	k.seen[guid] = true
}

func (k *Kept) keep(p *Plan, e subnet.End, table []uint16, text string) {
	if e == p.net.Local { // limited members reach the SA only if its port is a full member
		others := slices.DeleteFunc(slices.Clone(table), func(key uint16) bool { return key == 0 || key&^partition.Full == partition.DefaultKey })
		table = arrange(table, partition.Keys{List: append(others, partition.DefaultKey|partition.Full)}, p.net.PKeyCap(e), len(table)).table
	}
	k.differing[p.net.Port(e).GUID] = difference{table, p.net.PortName(e) + " " + text}
}

// Faults lists the differences.
func (k *Kept) Faults(p *partition.Policy) (faults []subnet.Fault) {
	remedy := "this manager took over with other partitions than the last one had; correct its file, and reload to apply it"
	if !p.FromFile() {
		remedy = "the fabric is partitioned, but this manager has no partition file; provide one, and reload"
	}
	for guid, d := range k.differing {
		faults = append(faults, subnet.Fault{Kind: "pkey_kept", GUID: guid, Severity: subnet.Error, Message: d.text + ": " + remedy})
	}
	return faults
}
