package inspect

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/operator/api"
)

var (
	// Linux describes an adapter by its host's name and then its own.
	hostName = regexp.MustCompile(`^([A-Za-z0-9][\w.-]*)(?: |$)`)
	// An adapter whose host has not set a description keeps its maker's.
	factoryDescription = regexp.MustCompile(`^MT\d+ |^Mellanox |^Nvidia `)
)

// serverOf returns the server's name in an adapter's, or "" if there is none.
func serverOf(adapter string) string {
	if m := hostName.FindStringSubmatch(adapter); m != nil && !factoryDescription.MatchString(adapter) {
		return m[1]
	}
	return ""
}

// A unit is the servers that share their leaves: one, or one for each rail.
type unit struct {
	leaves  []int32
	servers []string
}

// leavesByServer also counts the adapter ports that give no server's name.
func (f *Fabric) leavesByServer() (leaves map[string][]int32, nameless int) {
	leaves = map[string][]int32{}
	for sw := range f.Switches() {
		for _, e := range f.EndPortsOf(sw) {
			if f.Nodes[e.Node].Info.Type() != mad.Adapter {
				continue
			}
			if server := serverOf(f.node(e.Node).Name); server == "" {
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
func (f *Fabric) findUnits(leavesOf map[string][]int32) (units []*unit) {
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
		slices.SortFunc(u.leaves, func(a, b int32) int { return compareNames(f.node(a), f.node(b)) })
	}
	slices.SortFunc(units, func(a, b *unit) int { return compareWords(a.servers[0], b.servers[0]) })
	return units
}

func compareWords(a, b string) int { return compareNames(api.Node{Name: a}, api.Node{Name: b}) }
