package offline

import (
	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/hw/topology"
)

// countTooFar counts the nodes that no directed route from the manager is long enough for.
func countTooFar(f *topology.Fabric) (count int) {
	hops := map[int32]int{f.Origin.Node: 0}
	for queue := []int32{f.Origin.Node}; len(queue) > 0; queue = queue[1:] {
		at := queue[0]
		if hops[at] > mad.MaxHops {
			count++
		}
		for number, p := range f.Nodes[at].Ports {
			forwards := f.Nodes[at].Type == mad.Switch || f.Origin == topology.End{Node: at, Port: uint8(number)}
			if _, seen := hops[p.Peer.Node]; p.Linked() && forwards && !seen {
				hops[p.Peer.Node], queue = hops[at]+1, append(queue, p.Peer.Node)
			}
		}
	}
	return count
}
