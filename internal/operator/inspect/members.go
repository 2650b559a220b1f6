package inspect

import (
	"fmt"
	"slices"
	"strings"

	"github.com/weft-sm/weft/internal/operator/api"
	"github.com/weft-sm/weft/internal/policy/partition"
	"github.com/weft-sm/weft/internal/sa/groups"
	"github.com/weft-sm/weft/internal/sa/record"
	"github.com/weft-sm/weft/internal/text/exit"
	"github.com/weft-sm/weft/internal/text/plain"
	"github.com/weft-sm/weft/internal/text/textfile"
)

// joinNames has a name for each bit of a join state, the lowest first.
var joinNames = [...]string{"full", "non-member", "send-only", "send-only full"}

func path(sl, mtu, rate uint8, pkey uint16) api.Path {
	return api.Path{SL: sl, MTU: record.MTUBytes(mtu), Gbps: record.Gbps(rate), PKey: fmt.Sprintf("%#04x", pkey)}
}

// Groups names the members of multicast groups.
func (f *Fabric) Groups(groups []groups.Group) []api.Group {
	var list []api.Group
	for _, g := range groups {
		r := &g.Record
		group := api.Group{MGID: r.MGID().String(), MLID: r.MLID(), Members: []api.Member{}, Path: path(r.SL(), r.MTU().Code(), r.Rate().Code(), r.PKey())}
		for _, m := range g.Members {
			member := api.Member{}
			member.Node = api.Node{Name: "absent", GUID: api.GUID(m.Port)}
			if at, ok := f.MemberByGUID(m.Port); ok {
				member.EndPort = f.memberAt(at)
			}
			for bit, name := range joinNames {
				if m.State>>bit&1 != 0 {
					member.Join = append(member.Join, name)
				}
			}
			group.Members = append(group.Members, member)
		}
		list = append(list, group)
	}
	return list
}

// Partitions holds the ports' confirmed tables against the policy. Given a name or a key, it lists
// only that partition, with its members.
func (f *Fabric) Partitions(which string) ([]api.Partition, error) {
	policy := f.policy.Partitions
	key, _ := textfile.Number(which, 1, 0xffff)
	var list []api.Partition
	var names []string
	index := map[uint16]int{}
	for _, p := range policy.Partitions {
		names = append(names, p.Name)
		if which == "" || strings.EqualFold(which, p.Name) || record.Partition(uint16(key)) == p.PKey {
			index[p.PKey] = len(list)
			list = append(list, api.Partition{Name: plain.Text(p.Name), PKey: fmt.Sprintf("%#04x", p.PKey)})
		}
	}
	if len(list) == 0 {
		return nil, exit.BadInput(fmt.Errorf("no partition has the name or key %s%s", textfile.Quote(which), textfile.Suggest(which, names...)))
	}
	for m, port := range f.members {
		wanted := policy.Keys(partition.PortOf(f.Subnet, m)).List
		for _, key := range wanted {
			i, listed := index[record.Partition(key)]
			if !listed || key&partition.Full == 0 && slices.Contains(wanted, key|partition.Full) {
				continue
			}
			p := &list[i]
			membership, count := "limited", &p.Limited
			if record.PKeys(port.PKeys).Find(key) != key {
				membership, count = "pending", &p.Pending
			} else if key&partition.Full != 0 {
				membership, count = "full", &p.Full
			}
			*count++
			if which != "" {
				p.Members = append(p.Members, api.PartitionMember{EndPort: f.memberAt(m), Membership: membership})
			}
		}
	}
	return list, nil
}
