package export

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/operator/api"
	"github.com/weft-sm/weft/internal/operator/inspect"
)

// A unit is the servers that share their leaves: one, or one for each rail.
type unit struct {
	leaves  []int32
	servers []string
}

// leavesByServer also counts the adapter ports that give no server's name.
func leavesByServer(f *inspect.Fabric) (leaves map[string][]int32, nameless int) {
	leaves = map[string][]int32{}
	for sw := range f.Switches() {
		for _, e := range f.EndPortsOf(sw) {
			if f.Nodes[e.Node].Info.Type() != mad.Adapter {
				continue
			}
			if server := inspect.ServerOf(f.Node(e.Node).Name); server == "" {
				nameless++
			} else if !slices.Contains(leaves[server], sw) {
				leaves[server] = append(leaves[server], sw)
			}
		}
	}
	return leaves, nameless
}

// findUnits puts each server in one unit. The commonest sets of leaves found them, and a server with an
// adapter too few, too many or elsewhere joins the one that has most of its leaves.
func findUnits(f *inspect.Fabric, leavesOf map[string][]int32) (units []*unit) {
	var alike []*unit
	bySet := map[string]*unit{}
	for _, server := range slices.SortedFunc(maps.Keys(leavesOf), compareWords) {
		set := fmt.Sprint(leavesOf[server])
		if bySet[set] == nil {
			bySet[set] = &unit{leaves: leavesOf[server]}
			alike = append(alike, bySet[set])
		}
		bySet[set].servers = append(bySet[set].servers, server)
	}
	slices.SortStableFunc(alike, func(a, b *unit) int { return cmp.Or(len(b.servers)-len(a.servers), len(b.leaves)-len(a.leaves)) })
	onLeaf := map[int32][]*unit{}
	for _, some := range alike {
		var nearest *unit
		shared := map[*unit]int{}
		for _, leaf := range some.leaves {
			for _, u := range onLeaf[leaf] {
				if shared[u]++; shared[u] > max(shared[nearest], len(some.leaves)/2) {
					nearest = u
				}
			}
		}
		if nearest != nil {
			nearest.servers = append(nearest.servers, some.servers...)
			continue
		}
		units = append(units, some)
		for _, leaf := range some.leaves {
			onLeaf[leaf] = append(onLeaf[leaf], some)
		}
	}
	for _, u := range units {
		slices.SortFunc(u.servers, compareWords)
		slices.SortFunc(u.leaves, func(a, b int32) int { return f.Node(a).Compare(f.Node(b)) })
	}
	slices.SortFunc(units, func(a, b *unit) int { return compareWords(a.servers[0], b.servers[0]) })
	return units
}

func compareWords(a, b string) int { return api.Node{Name: a}.Compare(api.Node{Name: b}) }
