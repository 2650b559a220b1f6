package partition

import (
	"cmp"
	"slices"

	"github.com/weft-sm/weft/hw/mad"
)

// A Listing is a partition as its clients see it.
type Listing struct {
	Name          string
	PKey          uint16
	Tenant, IPoIB bool
	// QoS is as it was given, also where the SL has no effect.
	QoS QoS
	// Adapters is "full" or "limited" if all adapters are members.
	Adapters string
	// Members holds those that are named by GUID, in order.
	Members []Member
}

// A Member is a port that a partition names.
type Member struct {
	GUID            uint64
	Limited, Index0 bool
	Server          string
}

// List returns the file's partitions and the tenants, in order of key.
func (p *Policy) List() []Listing { return p.list(p.Partitions) }

// Describe returns one partition.
func (p *Policy) Describe(pkey uint16) (Listing, bool) {
	if each := p.Find(pkey); each != nil {
		return p.list([]Partition{*each})[0], true
	}
	return Listing{}, false
}

func (p *Policy) list(partitions []Partition) []Listing {
	list, ofFile := make([]Listing, len(partitions)), map[uint16]*Listing{}
	for i, each := range partitions {
		list[i] = Listing{Name: each.Name, PKey: each.PKey, Tenant: each.Tenant, IPoIB: each.IPoIB, QoS: each.QoS}
		if !each.Tenant {
			ofFile[each.PKey] = &list[i]
			continue
		}
		for _, guid := range p.Tenants.Members(each.PKey) {
			port := p.Tenants.Port(guid)
			m := port.Memberships[port.Find(each.PKey)]
			list[i].Members = append(list[i].Members, Member{guid, m.Limited, m.Index0, m.Server})
		}
	}
	if len(ofFile) == 0 {
		return list
	}
	for _, r := range p.byType[mad.Adapter] {
		if l := ofFile[r.key]; l != nil {
			l.Adapters = min(r.membership, full).String()
		}
	}
	for guid, rules := range p.byGUID {
		for _, r := range rules {
			if l := ofFile[r.key]; l != nil {
				l.Members = append(l.Members, Member{GUID: guid, Limited: r.membership == limited, Index0: r.first})
			}
		}
	}
	for _, l := range ofFile {
		slices.SortFunc(l.Members, func(a, b Member) int { return cmp.Compare(a.GUID, b.GUID) })
	}
	return list
}
