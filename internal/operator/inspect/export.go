package inspect

import "github.com/weft-sm/weft/hw/topology"

// Named returns the cable graph, with the operator's names in place of descriptions.
func (f *Fabric) Named() *topology.Fabric {
	graph := f.Topology()
	for i := range graph.Nodes {
		n := &graph.Nodes[i]
		n.Description = f.names.Name(n.GUID, n.Description)
	}
	return graph
}
