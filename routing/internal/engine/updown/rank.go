// Package updown ranks switches for up/down routing. Each has a rank of its own, 0 at the top.
// Routes that never go up after going down have no credit loop, whatever the ranks are.
package updown

import (
	"cmp"
	"slices"

	"github.com/weft-sm/weft/routing/internal/graph"
)

// ByLevel ranks higher levels first. Within a level a lower id, and then a lower GUID, comes first; ids may be nil.
func ByLevel(level []int32, ids []uint64) []int32 {
	sorted := make([]int32, len(level))
	for s := range sorted {
		sorted[s] = int32(s)
	}
	slices.SortFunc(sorted, func(a, b int32) int {
		if level[a] == level[b] && ids != nil && ids[a] != ids[b] {
			return cmp.Compare(ids[a], ids[b])
		}
		return cmp.Or(cmp.Compare(level[b], level[a]), cmp.Compare(a, b))
	})
	rank := make([]int32, len(level))
	for place, s := range sorted {
		rank[s] = int32(place)
	}
	return rank
}

// Below turns depths from the roots into levels, which grow upwards. Switches that no root reaches get level 0.
func Below(depth []int32) []int32 {
	level, deepest := make([]int32, len(depth)), slices.Max(depth)
	for s, d := range depth {
		if d != graph.None {
			level[s] = deepest - d
		}
	}
	return level
}

// FromLeaf returns ranks with a single root that still allow the ordinary routes of a tree.
//
// A tree ranked from its top has many roots, and those cannot reach each other. Here the root is a leaf.
// Its ancestors follow it, upside down, and the rest hangs from them the right way up. A route between
// two leaves climbs until it meets that cone and descends after it, so it is legal; routes between
// spines turn round at the root. Where cables are missing, the next switch brings a cone of its own.
func FromLeaf(g *graph.Graph, level []int32) []int32 {
	rank, next := graph.Nones(len(level)), int32(0)
	top, waiting := slices.Max(level), make([]bool, len(level))
	var frontier graph.Heap // the highest level first
	var cone []int32
	place := func(seed int32) {
		rank[seed], next = next, next+1
		cone = append(cone[:0], seed)
		for i := 0; i < len(cone); i++ {
			for _, link := range g.LinksOf(cone[i]) {
				switch {
				case rank[link.To] != graph.None:
				case level[link.To] > level[link.From]:
					rank[link.To], next = next, next+1
					cone = append(cone, link.To)
				case !waiting[link.To]:
					waiting[link.To] = true
					frontier.Push(float32(top-level[link.To]), link.To)
				}
			}
		}
	}
	// Each part of a split fabric gets its own root.
	lowest := g.Where(func(int32) bool { return true })
	slices.SortStableFunc(lowest, func(a, b int32) int { return cmp.Compare(level[a], level[b]) })
	for _, root := range lowest {
		frontier.Push(0, root)
		for len(frontier) > 0 {
			_, s := frontier.Pop()
			if rank[s] == graph.None {
				place(s)
			}
		}
	}
	return rank
}
