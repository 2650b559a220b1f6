package partition

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/weft-sm/weft/hw/mad"
)

func (m membership) String() string {
	return [...]string{limited: "limited", full: "full", both: "both"}[m]
}

// NamedGUIDs returns a line on which each port GUID appears.
func (p *Policy) NamedGUIDs() map[uint64]int {
	lines := make(map[uint64]int, len(p.byGUID))
	for guid, rules := range p.byGUID {
		lines[guid] = int(rules[0].line)
	}
	return lines
}

// Members sums up in words who belongs to each partition, by key.
func (p *Policy) Members() map[uint16]string {
	parts := map[uint16][]string{}
	for nodeType, name := range [...]string{mad.Adapter: "adapters", mad.Switch: "switches", mad.Router: "routers"} {
		for _, r := range p.byType[nodeType] {
			parts[r.key] = append(parts[r.key], fmt.Sprintf("%s %s", name, r.membership))
		}
	}
	for _, r := range p.byType[Virtual] {
		if !slices.Contains(p.byType[mad.Adapter], r) { // or else it is by ALL, and goes without saying
			parts[r.key] = append(parts[r.key], "virtual ports "+r.membership.String())
		}
	}
	for _, r := range p.self {
		if r.key != DefaultKey {
			parts[r.key] = append(parts[r.key], "SELF "+r.membership.String())
		}
	}
	parts[DefaultKey] = append(parts[DefaultKey], "SELF full")
	counts := map[rule]int{}
	for _, rules := range p.byGUID {
		for _, r := range rules {
			counts[rule{key: r.key, membership: r.membership}]++
		}
	}
	members := map[uint16]string{}
	for _, each := range p.file.Partitions {
		list := parts[each.PKey]
		for _, m := range []membership{full, limited, both} {
			if n := counts[rule{key: each.PKey, membership: m}]; n > 0 {
				list = append(list, fmt.Sprintf("%d %s by GUID", n, m))
			}
		}
		members[each.PKey] = cmp.Or(strings.Join(list, ", "), "no members")
	}
	return members
}
