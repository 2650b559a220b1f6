// Package partition reads partitions.conf, and says which P_Keys each port is to hold.
package partition

import (
	"cmp"
	"iter"
	"math/bits"
	"slices"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/subnet"
	"github.com/weft-sm/weft/internal/text/textfile"
)

const (
	// DefaultKey is the partition to which every port belongs.
	DefaultKey = 0x7fff
	// Full is the bit of a P_Key that marks a full member.
	Full = 0x8000
	// Virtual is the Type of a virtual port, which ALL and ALL_VCAS name, and ALL_CAS does not.
	Virtual = mad.Router + 1
)

// A Policy is a partition file, resolved, and the tenants beside it. It is never changed.
type Policy struct {
	// Partitions is ordered by key and ends with the default partition.
	Partitions []Partition
	// Groups are the multicast groups to create in advance, in the file's order.
	Groups []Group
	// Digest is the same for files whose definitions are.
	Digest string
	// History is for the policy that follows.
	History History
	Shared
	// Clashes lists the tenants that are left out, since the file has their keys.
	Clashes []uint16

	// file is the policy without tenants, and text and keys are for its Source.
	file *Policy
	text string
	keys []uint16

	fromFile          bool
	inbound, outbound bool
	// EnforceOverflow has a switch port that cannot hold its end port's keys check with those that fit.
	EnforceOverflow bool
	// Compact lays each end port's table out afresh, whichever indexes its keys had.
	Compact bool

	// Each list of rules is in table order, with one rule for a partition.
	byType [Virtual + 1][]rule
	byGUID map[uint64][]rule
	self   []rule
	// plain is the outcome for ports that the file does not name.
	plain [Virtual + 1]Keys
	// finished counts the definitions of each partition that end in ";".
	finished map[uint16]int
	// unfinished is where a last definition begins that has full members and no ";".
	unfinished textfile.Position
}

// A Partition is all definitions that share a key.
type Partition struct {
	Name string
	// PKey has no membership bit.
	PKey uint16
	// SL is what its paths get, whatever Settings ask for.
	SL     uint8
	Tenant bool
	Settings
	At textfile.Position
}

// A Group is a multicast group. MTU and Rate are the SA's codes, and PKey has the membership bit.
type Group struct {
	MGID                         [16]byte
	PKey                         uint16
	QKey, FlowLabel              uint32
	MTU, Rate, SL, TClass, Scope uint8
	At                           textfile.Position
}

// A Port is what decides an end port's memberships.
type Port struct {
	GUID uint64
	Type mad.NodeType
	// Self marks the manager's own port.
	Self bool
}

// PortOf describes a member of a subnet.
func PortOf(net *subnet.Subnet, m subnet.Member) Port {
	if v := net.VPort(m); v != nil {
		return Port{GUID: v.GUID, Type: Virtual}
	}
	return Port{GUID: net.Port(m.End).GUID, Type: net.Nodes[m.Node].Info.Type(), Self: m.End == net.Local}
}

// Keys are the P_Keys that a port is to hold.
type Keys struct {
	// List has the order in which new keys take their slots. It may be shared.
	List []uint16
	// First is the key that indx0 puts in slot 0, or 0.
	First uint16
}

type membership uint8

const (
	limited membership = 1 << iota
	full
	both = limited | full
)

// A rule gives some ports a membership. Of those for one port and partition, the latest wins.
type rule struct {
	key        uint16
	membership membership
	first      bool
	sequence   int32
	line       int32
}

// compareInTable sorts keys as OpenSM fills a table on a little-endian host. Keeping it gives
// a fresh port the same indexes under both managers, which matters to jobs that name an index.
func compareInTable(a, b rule) int {
	return cmp.Or(cmp.Compare(bits.ReverseBytes16(a.key), bits.ReverseBytes16(b.key)), cmp.Compare(b.sequence, a.sequence))
}

// winners reduces rules, in place, to the latest for each partition.
func winners(rules []rule) []rule {
	slices.SortFunc(rules, compareInTable)
	return slices.CompactFunc(rules, func(a, b rule) bool { return a.key == b.key })
}

// Find returns the partition of a P_Key, or nil. The membership bit does not matter.
func (p *Policy) Find(pkey uint16) *Partition {
	i, ok := slices.BinarySearchFunc(p.Partitions, pkey&^Full, func(a Partition, key uint16) int { return cmp.Compare(a.PKey, key) })
	if !ok {
		return nil
	}
	return &p.Partitions[i]
}

// Keys returns what a port is to hold. It allocates only for ports that the file or a tenant names.
func (p *Policy) Keys(port Port) Keys {
	if port.Type < mad.Adapter || port.Type > Virtual {
		port.Type = mad.Adapter
	}
	own, called := p.byGUID[port.GUID], p.tenantRules(port.GUID)
	if len(own)+len(called) == 0 && !port.Self {
		return p.plain[port.Type]
	}
	rules := slices.Concat(p.byType[port.Type], own, called)
	if port.Self {
		rules = append(rules, p.self...)
	}
	return resolve(winners(rules), port.Self)
}

func resolve(rules []rule, self bool) Keys {
	var keys Keys
	latest := int32(-1)
	for _, r := range rules {
		// Limited members reach the SA only if its port is a full member.
		if self && r.key == DefaultKey && r.membership == limited {
			r.membership = full
		}
		if r.membership&limited != 0 {
			keys.List = append(keys.List, r.key)
		}
		if r.membership&full != 0 {
			keys.List = append(keys.List, r.key|Full)
		}
		if r.first && r.sequence > latest {
			keys.First, latest = keys.List[len(keys.List)-1], r.sequence
		}
	}
	return keys
}

// Enforced reports whether switch ports are to check P_Keys.
func (p *Policy) Enforced() bool { return p.inbound || p.outbound }

// Checks returns those of the wanted checks that a switch can make.
func (p *Policy) Checks(sw *mad.SwitchInfo) (inbound, outbound bool) {
	hasTable := sw.EnforcementCap() > 0
	return p.inbound && hasTable && sw.CanEnforceInbound(), p.outbound && hasTable && sw.CanEnforceOutbound()
}

// ReliesOnMoreThan reports whether a partition file or a tenant relies on checks that a switch cannot make.
func (p *Policy) ReliesOnMoreThan(sw *mad.SwitchInfo) bool {
	inbound, outbound := p.Checks(sw)
	return (p.fromFile || p.Tenants.Memberships > 0) && (inbound != p.inbound || outbound != p.outbound)
}

// ForSwitch returns the keys that a switch port needs in order to pass those of an end port.
// A full key also admits its partition's limited one.
func ForSwitch(keys []uint16) []uint16 {
	held := make(map[uint16]bool, len(keys))
	for _, key := range keys {
		held[key] = true
	}
	return slices.DeleteFunc(slices.Clone(keys), func(key uint16) bool { return key == 0 || key&Full == 0 && held[key|Full] })
}

// Divides reports whether some of the hosts with these P_Key tables are kept apart, which is so unless
// one partition has them all, and at most one as a limited member.
func Divides(tables iter.Seq[[]uint16]) bool {
	var shared map[uint16]int // counts the limited members
	var last [2][]uint16
	for table := range tables {
		if last[1] != nil && slices.Equal(table, last[0]) && slices.Equal(table, last[1]) {
			continue // a third alike changes nothing
		}
		last = [2][]uint16{table, last[0]}
		next := map[uint16]int{}
		for _, key := range ForSwitch(table) {
			count, common := shared[key&^Full]
			if key&Full == 0 {
				count++
			}
			if (common || shared == nil) && count < 2 {
				next[key&^Full] = count
			}
		}
		if len(next) == 0 {
			return true
		}
		shared = next
	}
	return false
}

// FromFile is false for the policy that stands in where there is no partition file.
func (p *Policy) FromFile() bool { return p.fromFile }
