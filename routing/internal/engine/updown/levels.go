package updown

import (
	"cmp"
	"errors"
	"fmt"
	"math/bits"
	"slices"

	"github.com/weft-sm/weft/routing/internal/graph"
)

// A fabric is a fat tree if no more than one part in these many breaks the pattern.
const (
	strayHosts  = 3
	strayLinks  = 16
	strayLeaves = 4
)

// TreeLevels recognises a fat tree from its cabling and gives each switch its level, 0 for a leaf.
// hosts counts the compute nodes on each switch. The error says why the fabric is no fat tree.
func TreeLevels(g *graph.Graph, hosts []int32) ([]int32, error) {
	hosts = withoutBuiltIn(hosts)
	leaves := busyLeaves(g, hosts)
	if len(leaves) == 0 {
		return nil, errors.New("no switch has hosts")
	}
	level, below := climb(g, leaves)
	hangRest(g, level)
	var all, stray int32
	for s, n := range hosts {
		all += n
		if level[s] > 0 {
			stray += n
		}
	}
	if stray*strayHosts > all {
		return nil, fmt.Errorf("%d of %d hosts are not on leaves", stray, all)
	}
	if err := CheckGraded(g, level); err != nil {
		return nil, err
	}
	if met := bestMeeting(g, level, leaves, below); (len(leaves)-met)*strayLeaves > len(leaves) {
		return nil, fmt.Errorf("a leaf shares an ancestor with only %d of %d leaves", met, len(leaves))
	}
	return level, nil
}

// CheckGraded refuses levels under which many cables do not join one level to the next.
func CheckGraded(g *graph.Graph, level []int32) error {
	stray := 0
	for _, link := range g.Links {
		if step := level[link.To] - level[link.From]; step != 1 && step != -1 {
			stray++
		}
	}
	if stray*strayLinks > len(g.Links) {
		return fmt.Errorf("%d of %d cables between switches do not join one level to the next", stray/2, len(g.Links)/2)
	}
	return nil
}

// withoutBuiltIn discounts the adapter that some switch models carry inside, an Aggregation Node.
func withoutBuiltIn(hosts []int32) []int32 {
	if len(hosts) == 0 || slices.Min(hosts) == 0 || slices.Max(hosts) == 1 {
		return hosts
	}
	hosts = slices.Clone(hosts)
	for s := range hosts {
		hosts[s]--
	}
	return hosts
}

// busyLeaves returns the switches that are surely leaves: they have many hosts, and their neighbours have few.
func busyLeaves(g *graph.Graph, hosts []int32) []int32 {
	// The typical host's switch sets the scale, so that neither one crowded switch nor many bare ones do.
	counts := slices.Sorted(slices.Values(hosts))
	var total, typical int32
	for _, n := range counts {
		total += n
	}
	for i, sum := 0, int32(0); 2*sum < total; i++ {
		typical, sum = counts[i], sum+counts[i]
	}
	busy := make([]bool, len(hosts))
	for s, n := range hosts {
		busy[s] = n > 0 && 2*n > typical
	}
	busyLinks := func(s int32) (n int32) {
		for _, link := range g.LinksOf(s) {
			if busy[link.To] {
				n++
			}
		}
		return n
	}
	isSpine := func(s int32) bool { return busy[s] && 2*busyLinks(s) > g.Switches[s].Degree() }
	suspects := g.Where(isSpine)
	slices.SortStableFunc(suspects, func(a, b int32) int { return cmp.Compare(g.Switches[b].Degree(), g.Switches[a].Degree()) })
	for _, s := range suspects {
		busy[s] = !isSpine(s)
	}
	return g.Where(func(s int32) bool { return busy[s] })
}

// leafSets holds the set of busy leaves below each switch.
type leafSets struct {
	bits  []uint64
	words int
}

func (l leafSets) of(s int32) []uint64 { return l.bits[int(s)*l.words:][:l.words] }

func unite(into, set []uint64) {
	for w, word := range set {
		into[w] |= word
	}
}

func size(set []uint64) (n int) {
	for _, word := range set {
		n += bits.OnesCount64(word)
	}
	return n
}

// climb assigns levels upwards from the leaves. From level 2 on, a switch counts as a parent only if it
// joins leaves that its largest child lacks: otherwise it is a leaf, or part of a pod, without hosts.
func climb(g *graph.Graph, leaves []int32) ([]int32, leafSets) {
	level, sizes := graph.Nones(len(g.Switches)), make([]int, len(g.Switches))
	below := leafSets{words: (len(leaves) + 63) / 64}
	below.bits = make([]uint64, len(level)*below.words)
	seen := make([]bool, len(level))
	for i, s := range leaves {
		level[s], seen[s], sizes[s], below.of(s)[i/64] = 0, true, 1, 1<<(i%64)
	}
	for layer, height := leaves, int32(1); len(layer) > 0; height++ {
		var parents []int32
		for _, child := range layer {
			for _, link := range g.LinksOf(child) {
				if !seen[link.To] {
					seen[link.To], parents = true, append(parents, link.To)
				}
			}
		}
		layer = slices.DeleteFunc(parents, func(s int32) bool {
			largest, smallest := 0, len(leaves)
			for _, link := range g.LinksOf(s) {
				if level[link.To] == height-1 {
					unite(below.of(s), below.of(link.To))
					largest, smallest = max(largest, sizes[link.To]), min(smallest, sizes[link.To])
				}
			}
			sizes[s] = size(below.of(s))
			return height > 1 && 2*(sizes[s]-largest) <= smallest
		})
		for _, s := range layer {
			level[s] = height
		}
	}
	return level, below
}

// hangRest puts each switch that is left one level below the neighbour that finds it. Where that would be
// below the leaves, the tree goes on upwards instead: it has hosts in one pod only.
func hangRest(g *graph.Graph, level []int32) {
	queue := g.Where(func(s int32) bool { return level[s] != graph.None })
	for i := 0; i < len(queue); i++ {
		for _, link := range g.LinksOf(queue[i]) {
			if level[link.To] == graph.None {
				level[link.To] = max(level[link.From]-1, 1-level[link.From])
				queue = append(queue, link.To)
			}
		}
	}
	for s := range level {
		level[s] = max(level[s], 0)
	}
}

// bestMeeting returns with how many leaves the best connected leaf shares an ancestor.
func bestMeeting(g *graph.Graph, level, leaves []int32, below leafSets) int {
	leaf := slices.MaxFunc(leaves, func(a, b int32) int { return cmp.Compare(g.Switches[a].Degree(), g.Switches[b].Degree()) })
	met, seen := make([]uint64, below.words), make([]bool, len(level))
	for queue := []int32{leaf}; len(queue) > 0; queue = queue[1:] {
		unite(met, below.of(queue[0]))
		for _, link := range g.LinksOf(queue[0]) {
			if level[link.To] > level[link.From] && !seen[link.To] {
				seen[link.To], queue = true, append(queue, link.To)
			}
		}
	}
	return size(met)
}
