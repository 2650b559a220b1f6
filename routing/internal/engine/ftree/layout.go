// Package ftree routes a fat tree in closed form.
//
// Each switch's uplinks are numbered by where they lead, so that one slot means the same way up on every
// switch of a level. Each destination has a number, whose digits are its slots from the leaves upwards.
// All routes to it therefore meet at one top switch, and come down on cables that they share with
// as few other destinations as can be. A route whose slot does not lead there takes another in rotation.
package ftree

import (
	"cmp"
	"slices"

	"github.com/weft-sm/weft/routing/internal/graph"
)

// noSlot marks a link that does not go up, and a LID without an owner.
const noSlot = graph.NoPort

// A Layout is the structure of a tree. It is immutable.
type Layout struct {
	g     *graph.Graph
	level []int32
	// width is the number of slots on each level below the top, as designed.
	width []int32
	// slot is by link.
	slot []uint8
	// firstSlot is, by switch, the slot of a child's first cable to it. The next is a stride of the child's level further on.
	firstSlot, stride []int32
	// turn numbers the switches that send to the same parents, to stagger their rotations.
	turn []int32
	// leaves runs from left to right, and leafIndex is its inverse.
	leaves, leafIndex []int32
	// usualUplink marks the port numbers that most leaves cable to a switch.
	usualUplink [256]bool
	// builtIn is set if every switch has a host on its last port, which is then inside it.
	builtIn bool
	// positions is the most hosts that a leaf has room for.
	positions int32
	// forked is set if a switch has several ways down to one leaf, as in a director or over parallel cables.
	// miscabled is set if the slots of some level do not mean the same on all its switches.
	forked, miscabled bool
	// Slots and Missing count the uplinks that the design has, and those of them that are not there.
	Slots, Missing int
}

// NewLayout works out the structure from each switch's level.
func NewLayout(g *graph.Graph, level []int32) *Layout {
	l := &Layout{g: g, level: level, slot: slices.Repeat([]uint8{noSlot}, len(g.Links)), turn: make([]int32, len(level))}
	byLevel := make([][]int32, slices.Max(level)+1)
	for s, height := range level {
		byLevel[height] = append(byLevel[height], int32(s))
	}
	l.width = make([]int32, len(byLevel)-1)
	l.firstSlot, l.stride = graph.Nones(len(level)), make([]int32, len(l.width))
	pods := make([]sets, len(l.width))
	// Once a level is done, planes joins the switches that are connected without going below it.
	planes := newSets(len(level))
	for height := len(l.width) - 1; height >= 0; height-- {
		pods[height] = l.label(int32(height), byLevel[height], byLevel[height+1], planes)
	}
	l.sortLeaves(byLevel[0], pods)
	l.findPositions()
	return l
}

func (l *Layout) goesUp(link *graph.Link) bool { return l.level[link.To] == l.level[link.From]+1 }

// label gives slots to the uplinks of one level. A slot is made of the plane that the link enters, the
// parent among those of the same pod and plane, and the cable among parallel ones.
// It returns the pods: the sets of switches that the uplinks connect.
func (l *Layout) label(height int32, children, parents []int32, planes sets) sets {
	g, n := l.g, len(l.level)
	above, pods := make([]int32, n), newSets(n)
	for _, p := range parents {
		above[p] = planes.find(p)
	}
	for _, s := range children {
		links := g.LinksOf(s)
		for i := range links {
			if l.goesUp(&links[i]) {
				pods.join(s, links[i].To)
			}
		}
	}
	for _, p := range parents {
		planes.join(p, pods.find(p))
	}
	for _, s := range children {
		planes.join(s, pods.find(s))
	}
	l.stride[height] = l.labelParents(l.withoutDeadEnds(parents), above, planes, pods)
	turns := make([]int32, n)
	for _, s := range children {
		l.turn[s] = turns[planes.find(s)]
		turns[planes.find(s)]++
	}
	l.assignSlots(height, children)
	return pods
}

// assignSlots gives each uplink the slot of its parent and cable. A few cables in the wrong place make up
// many slots that hardly any switch has. Each switch then numbers its own uplinks, in the same order.
func (l *Layout) assignSlots(height int32, children []int32) {
	g := l.g
	type uplink struct{ link, slot int32 }
	cables, uplinks := make([]int32, len(l.level)), make([]uplink, 0, g.MaxDegree)
	uplinksOf := func(s int32) []uplink {
		uplinks = uplinks[:0]
		for i := g.Switches[s].FirstLink; i < g.Switches[s].EndLink; i++ {
			if p := g.Links[i].To; l.goesUp(&g.Links[i]) && l.firstSlot[p] != graph.None {
				uplinks = append(uplinks, uplink{i, l.firstSlot[p] + l.stride[height]*cables[p]})
				cables[p]++
			}
		}
		for _, u := range uplinks {
			cables[g.Links[u.link].To] = 0
		}
		return uplinks
	}
	width, most, linked := int32(1), int32(1), 0
	for _, s := range children {
		for _, u := range uplinksOf(s) {
			l.slot[u.link], width = uint8(u.slot), max(width, u.slot+1)
		}
		most, linked = max(most, int32(len(uplinks))), linked+len(uplinks)
	}
	if width >= noSlot || width > most+max(1, most/8) {
		for _, s := range children {
			slices.SortFunc(uplinksOf(s), func(a, b uplink) int { return cmp.Compare(a.slot, b.slot) })
			for slot, u := range uplinks {
				l.slot[u.link] = uint8(slot)
			}
		}
		width, l.miscabled = most, true
	}
	l.width[height], l.forked = width, l.forked || width > l.stride[height]
	l.Slots += len(children) * int(width)
	l.Missing += len(children)*int(width) - linked
}

// withoutDeadEnds drops the few switches of a level that have lost all their uplinks. Each would look like a plane.
func (l *Layout) withoutDeadEnds(switches []int32) []int32 {
	kept := slices.DeleteFunc(slices.Clone(switches), func(s int32) bool {
		return !slices.ContainsFunc(l.g.LinksOf(s), func(link graph.Link) bool { return l.goesUp(&link) })
	})
	if 2*len(kept) <= len(switches) {
		return switches
	}
	return kept
}

// labelParents numbers each parent's plane within the wider plane, and each parent within its pod and plane.
// It returns how many first slots that makes.
func (l *Layout) labelParents(parents, above []int32, wider, pods sets) int32 {
	numbers, counts, planes, ranks := graph.Nones(len(above)), make([]int32, len(above)), int32(1), int32(1)
	for _, p := range parents {
		if numbers[above[p]] == graph.None {
			numbers[above[p]] = counts[wider.find(p)]
			counts[wider.find(p)]++
			planes = max(planes, counts[wider.find(p)])
		}
	}
	alike := make(map[[2]int32]int32, len(parents))
	for _, p := range parents {
		key := [2]int32{pods.find(p), above[p]}
		l.firstSlot[p] = numbers[above[p]] + planes*alike[key]
		alike[key]++
		ranks = max(ranks, alike[key])
	}
	l.forked = l.forked || ranks > 1
	return planes * ranks
}

// sortLeaves puts the leaves of each subtree side by side.
func (l *Layout) sortLeaves(leaves []int32, pods []sets) {
	subtrees := newSets(len(l.level))
	for _, pod := range pods {
		for s := range int32(len(l.level)) {
			subtrees.join(s, pod.find(s))
		}
		first := graph.Nones(len(l.level))
		for i, s := range leaves {
			if root := subtrees.find(s); first[root] == graph.None {
				first[root] = int32(i)
			}
		}
		slices.SortStableFunc(leaves, func(a, b int32) int { return cmp.Compare(first[subtrees.find(a)], first[subtrees.find(b)]) })
	}
	l.leaves, l.leafIndex = leaves, graph.Nones(len(l.level))
	for i, s := range leaves {
		l.leafIndex[s] = int32(i)
	}
}

// sets is a union-find forest over switches.
type sets []int32

func newSets(n int) sets {
	s := make(sets, n)
	for i := range s {
		s[i] = int32(i)
	}
	return s
}

func (s sets) find(i int32) int32 {
	for s[i] != i {
		s[i] = s[s[i]]
		i = s[i]
	}
	return i
}

func (s sets) join(a, b int32) {
	a, b = s.find(a), s.find(b)
	s[max(a, b)] = min(a, b)
}
