package shape

import (
	"fmt"
	"slices"

	"github.com/weft-sm/weft/routing/internal/graph"
)

// A Dragonfly is groups of switches, with global links between most pairs of groups.
type Dragonfly struct {
	g     *graph.Graph
	group []int32
	// groups includes the loners: switches that have lost too many links to belong to any.
	groups, loners int
	// leaf is nil where each group is fully connected. In a dragonfly+, a group is a tree of two levels.
	leaf []bool
}

func (d *Dragonfly) String() string {
	if d.leaf != nil {
		return fmt.Sprintf("dragonfly+ of %d groups", d.groups-d.loners)
	}
	return fmt.Sprintf("dragonfly of %d groups", d.groups-d.loners)
}

// Minimal returns the turns of minimal routes (local, global, local) that can be kept together without a cycle.
// In a plain dragonfly there is no such set, unless a route's first turn is free: then it returns nil.
func (d *Dragonfly) Minimal(freeStart bool) func(in, out int32) bool {
	if d.leaf == nil && !freeStart {
		return nil
	}
	return func(in, out int32) bool { return d.stage(in) < d.stage(out) }
}

// stage is 0 for a link that leads up from a leaf, 1 for a global link and 2 for any other.
func (d *Dragonfly) stage(l int32) int {
	switch link := &d.g.Links[l]; {
	case d.group[link.From] != d.group[link.To]:
		return 1
	case d.leaf != nil && d.leaf[link.From]:
		return 0
	}
	return 2
}

// FindDragonfly returns the dragonfly that a fabric is cabled as, or nil.
func FindDragonfly(g *graph.Graph) *Dragonfly {
	// The links inside a fully connected group are those whose ends have the most neighbours in common.
	common := commonNeighbours(g)
	for least, most := int32(1), slices.Max(append(common, 0)); least <= most; least++ {
		if d := grouped(g, func(l int32) bool { return common[l] >= least }); d.plausible() {
			return d
		}
	}
	return nil
}

// FindDragonflyPlus returns the dragonfly+ that a fabric is cabled as, or nil.
func FindDragonflyPlus(g *graph.Graph) *Dragonfly {
	leaf, most := make([]bool, len(g.Switches)), int32(0)
	for s := range g.Switches {
		most = max(most, g.Switches[s].Hosts())
	}
	for s := range g.Switches {
		leaf[s] = 3*g.Switches[s].Hosts() > most
	}
	d := grouped(g, func(l int32) bool { return leaf[g.Links[l].From] != leaf[g.Links[l].To] })
	d.leaf = leaf
	if d.plausible() {
		return d
	}
	return nil
}

func commonNeighbours(g *graph.Graph) []int32 {
	common, beside := make([]int32, len(g.Links)), graph.Nones(len(g.Switches))
	counted := graph.Nones(len(g.Switches))
	for s := range int32(len(g.Switches)) {
		for _, link := range g.LinksOf(s) {
			beside[link.To] = s
		}
		for l := g.Switches[s].FirstLink; l < g.Switches[s].EndLink; l++ {
			for _, onward := range g.LinksOf(g.Links[l].To) {
				if beside[onward.To] == s && counted[onward.To] != l {
					counted[onward.To] = l
					common[l]++
				}
			}
		}
	}
	return common
}

// grouped makes a group of the switches that local links connect.
func grouped(g *graph.Graph, local func(link int32) bool) *Dragonfly {
	d := &Dragonfly{g: g, group: graph.Nones(len(g.Switches))}
	var queue []int32
	for first := range int32(len(d.group)) {
		if d.group[first] != graph.None {
			continue
		}
		d.group[first] = int32(d.groups)
		for queue = append(queue, first); len(queue) > 0; queue = queue[1:] {
			for l := g.Switches[queue[0]].FirstLink; l < g.Switches[queue[0]].EndLink; l++ {
				if next := g.Links[l].To; d.group[next] == graph.None && local(l) {
					d.group[next], queue = int32(d.groups), append(queue, next)
				}
			}
		}
		d.groups++
	}
	return d
}

// plausible reports whether three quarters of the links that the groups call for are there, inside and between them.
func (d *Dragonfly) plausible() bool {
	size, leaves := make([]int, d.groups), make([]int, d.groups)
	for s, group := range d.group {
		size[group]++
		if d.leaf != nil && d.leaf[s] {
			leaves[group]++
		}
	}
	var wanted int
	for group, n := range size {
		switch {
		case n == 1:
			d.loners++
		case d.leaf == nil:
			wanted += n * (n - 1)
		default:
			wanted += 2 * leaves[group] * (n - leaves[group])
		}
	}
	groups := d.groups - d.loners
	if groups < 2 || 8*d.loners > len(d.group) || 3*wanted > 4*len(d.g.Links) {
		return false
	}
	// These hold the last switch that had a link to each, and the last group that had one to each group.
	inside, between, seenSwitch, seenGroup := 0, 0, graph.Nones(len(d.group)), graph.Nones(d.groups)
	byGroup := d.g.Where(func(int32) bool { return true })
	slices.SortFunc(byGroup, func(a, b int32) int { return int(d.group[a] - d.group[b]) })
	for _, s := range byGroup {
		for _, link := range d.g.LinksOf(s) {
			switch a, b := d.group[s], d.group[link.To]; {
			case a == b && seenSwitch[link.To] != s:
				inside, seenSwitch[link.To] = inside+1, s
			case a != b && size[a] > 1 && size[b] > 1 && seenGroup[b] != a:
				between, seenGroup[b] = between+1, a
			}
		}
	}
	return 4*inside >= 3*wanted && 4*between >= 3*groups*(groups-1)
}
