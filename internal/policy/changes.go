package policy

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/weft-sm/weft/internal/policy/partition"
	"github.com/weft-sm/weft/internal/text/plain"
)

// ChangesSince says in a sentence what a reload has changed, or returns "". It shows no key.
func (p *Policy) ChangesSince(old *Policy) string {
	changes := p.Config.ChangesSince(old.Config)
	was, is := old.filePartitions(), p.filePartitions()
	all := maps.Clone(was)
	maps.Copy(all, is)
	for _, key := range slices.Sorted(maps.Keys(all)) {
		if !reflect.DeepEqual(was[key], is[key]) {
			changes = append(changes, fmt.Sprintf("partition %#04x", key))
		}
	}
	const most = 32
	if len(changes) > most {
		changes = append(changes[:most], fmt.Sprintf("and %d more", len(changes)-most))
	}
	if len(changes) == 0 {
		return ""
	}
	return plain.Text("Changed: " + strings.Join(changes, ", ") + ".")
}

func (p *Policy) filePartitions() map[uint16]partition.Listing {
	byKey := map[uint16]partition.Listing{}
	for _, l := range p.Partitions.List() {
		if !l.Tenant {
			byKey[l.PKey] = l
		}
	}
	return byKey
}
