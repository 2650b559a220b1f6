package inspect

import (
	"cmp"
	"slices"

	"github.com/weft-sm/weft/internal/operator/api"
)

// Neighbours lists the other switches that a switch has cables to, each once.
func (f *Fabric) Neighbours(sw int32) []int32 {
	var list []int32
	ports := f.Nodes[sw].Ports
	for i := range ports {
		if p := &ports[i]; p.Linked() && p.Peer.Node != sw && f.Nodes[p.Peer.Node].IsSwitch() {
			list = append(list, p.Peer.Node)
		}
	}
	slices.Sort(list)
	return slices.Compact(list)
}

// A wiring is the switches and their cables. Its lists go by the indexes of nodes.
type wiring struct {
	switches   []int32
	nodes      []api.Node
	neighbours [][]int32
}

func (f *Fabric) wiring() *wiring {
	w := &wiring{f.SwitchesByGUID(), make([]api.Node, len(f.Nodes)), make([][]int32, len(f.Nodes))}
	for _, sw := range w.switches {
		w.nodes[sw], w.neighbours[sw] = f.Node(sw), f.Neighbours(sw)
	}
	return w
}

// Levels puts the switches in rows by their distance from a leaf, and gives the row of each.
func (f *Fabric) Levels(isLeaf func(sw int32) bool) (rows [][]int32, level []int) {
	return f.wiring().levels(isLeaf)
}

// levels puts the switches in rows by their distance from a leaf. Each row is in the order of
// the switches' names, and a switch stands near those below it.
func (w *wiring) levels(isLeaf func(sw int32) bool) (rows [][]int32, level []int) {
	level = slices.Repeat([]int{-1}, len(w.nodes))
	row := slices.DeleteFunc(slices.Clone(w.switches), func(sw int32) bool { return !isLeaf(sw) })
	if len(row) == 0 {
		row = slices.Clone(w.switches)
	}
	// A switch's place is the mean of the places of those below it.
	sum, count := make([]float64, len(w.nodes)), make([]float64, len(w.nodes))
	place := func(sw int32) float64 { return sum[sw] / max(count[sw], 1) }
	for len(row) > 0 {
		slices.SortFunc(row, func(a, b int32) int {
			return cmp.Or(cmp.Compare(place(a), place(b)), w.nodes[a].Compare(w.nodes[b]))
		})
		for _, sw := range row {
			level[sw] = len(rows)
		}
		var next []int32
		for i, sw := range row {
			for _, above := range w.neighbours[sw] {
				if level[above] >= 0 {
					continue
				}
				if count[above] == 0 {
					next = append(next, above)
				}
				sum[above] += float64(i)
				count[above]++
			}
		}
		rows, row = append(rows, row), next
	}
	return rows, level
}
