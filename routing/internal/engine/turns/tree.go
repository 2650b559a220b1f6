package turns

import "github.com/weft-sm/weft/routing/internal/graph"

// A Tree gives each switch's link towards the root of its part of the fabric, or None at a root.
type Tree []int32

// Span grows a tree breadth first from a root. It takes all the links that it can of each stage
// in turn, and then any. Parts of the fabric that the root cannot reach get roots of their own.
func Span(g *graph.Graph, root int32, stages ...func(link int32) bool) Tree {
	tree, reached := graph.Nones(len(g.Switches)), make([]bool, len(g.Switches))
	stages = append(stages[:len(stages):len(stages)], func(int32) bool { return true })
	for i := range int32(len(tree)) {
		start := (root + i) % int32(len(tree))
		if reached[start] {
			continue
		}
		reached[start] = true
		queue := []int32{start}
		for _, takes := range stages {
			for at := 0; at < len(queue); at++ {
				sw := &g.Switches[queue[at]]
				for l := sw.FirstLink; l < sw.EndLink; l++ {
					if link := &g.Links[l]; !reached[link.To] && takes(l) {
						reached[link.To], tree[link.To] = true, link.Back
						queue = append(queue, link.To)
					}
				}
			}
		}
	}
	return tree
}

// Ports gives the tree as the port towards the root, by node index.
func (t Tree) Ports(g *graph.Graph) []uint8 {
	ports := make([]uint8, len(g.Fabric.Nodes))
	for s, link := range t {
		if link != graph.None {
			ports[g.Switches[s].Node] = g.Links[link].Port
		}
	}
	return ports
}

// links marks both directions of the tree's cables.
func (t Tree) links(g *graph.Graph) []bool {
	marked := make([]bool, len(g.Links))
	for _, link := range t {
		if link != graph.None {
			marked[link], marked[g.Links[link].Back] = true, true
		}
	}
	return marked
}

// upDown ranks the links that lead towards the root before those that lead away from it.
func (t Tree) upDown(g *graph.Graph) Ranking {
	queue, position := g.Where(func(s int32) bool { return t[s] == graph.None }), make([]int, len(t))
	for i := 0; i < len(queue); i++ {
		position[queue[i]] = i
		for _, link := range g.LinksOf(queue[i]) {
			if t[link.To] == link.Back {
				queue = append(queue, link.To)
			}
		}
	}
	key := make([]uint32, len(g.Links))
	for l, link := range g.Links {
		key[l] = uint32(len(t) + position[link.To])
		if position[link.From] > position[link.To] {
			key[l] = uint32(len(t) - position[link.From])
		}
	}
	return rankBy(key)
}
