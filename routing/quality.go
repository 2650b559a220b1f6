package routing

import (
	"github.com/weft-sm/weft/hw/topology"
	"github.com/weft-sm/weft/routing/internal/graph"
	"github.com/weft-sm/weft/routing/internal/quality"
)

// Quality describes how tables spread traffic between hosts. Only routes that arrive count.
type Quality struct {
	// MeanHops is the number of cables between switches on a route.
	MeanHops float64
	// MaxLinkLoad is the most routes over one direction of a cable between switches. Each LID of a port counts.
	MaxLinkLoad int
	// Bisection is the mean share of a link that a flow gets, over 200 random pairings of all hosts. 1 is ideal.
	Bisection float64
	// WorstShift is the most flows on a link, over 200 shifts of the hosts in name order. 1 is ideal.
	WorstShift int
}

// Measure judges tables, which need not be the plan's own. It takes many times as long as routing.
func (p *Plan) Measure(tables Tables) (Quality, error) {
	g, err := p.graph()
	if err != nil {
		return Quality{}, err
	}
	var q Quality
	rows := g.Rows(tables)
	load, routes := quality.Load(g, rows, p.workers)
	var crossings int64
	for _, n := range load {
		q.MaxLinkLoad, crossings = max(q.MaxLinkLoad, int(n)), crossings+n
	}
	q.MeanHops = float64(crossings) / float64(max(routes, 1))
	q.Bisection, q.WorstShift = quality.Congestion(g, rows, p.workers)
	return q, nil
}

// PortLoads counts the routes from a host to a host's LID that leave by each port towards another switch.
// The result is by node index and port number, and nil for a node that is no switch. It uses one core.
func PortLoads(f *topology.Fabric, tables Tables) ([][]int64, error) {
	g, err := graph.Build(f)
	if err != nil {
		return nil, err
	}
	loads := make([][]int64, len(f.Nodes))
	for _, sw := range g.Switches {
		loads[sw.Node] = make([]int64, len(f.Nodes[sw.Node].Ports))
	}
	load, _ := quality.Load(g, g.Rows(tables), 1)
	for l, link := range g.Links {
		loads[g.Switches[link.From].Node][link.Port] = load[l]
	}
	return loads, nil
}
