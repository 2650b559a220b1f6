// Package balance spreads host-to-host load over a whole fabric. It takes one destination at a time
// and gives it the cheapest tree of routes, where a link costs more the more the others load it.
package balance

import (
	"github.com/weft-sm/weft/routing/internal/graph"
	"github.com/weft-sm/weft/routing/internal/graph/rows"
	"github.com/weft-sm/weft/routing/internal/graph/trace"
	"github.com/weft-sm/weft/routing/internal/quality"
)

// A Grower finds trees.
type Grower interface {
	// Grow sets via to each switch's link towards a destination switch, or to None. On entry via holds
	// the old tree, or None. It returns the switches that have a link, each after its next hop.
	Grow(to int32, price []float32, via []int32) (senders []int32)
}

// Settings describes a job.
type Settings struct {
	Graph *graph.Graph
	// Destinations lists every end, by index, as each pass takes them.
	Destinations []int32
	// Cost is what one route adds to the load of each link.
	Cost []int32
	// Price gives what it costs to use a link whose load is some multiple of the mean.
	Price func(load float32) float32
	// Apart is added to the price of a link for each LMC sibling that uses it already.
	Apart  float32
	Grower Grower
	Passes int
	// Workers share the counting of the load that New starts from.
	Workers int
}

// A Balancer holds routes and their load.
type Balancer struct {
	Settings
	// Rows is by switch.
	Rows [][]byte
	// Load counts, for each link, the routes from a host to a host's LID, times the link's Cost.
	Load []int64

	sources []int32
	price   []float32
	// total is the sum of Load, and priced what it was when all prices were last set.
	total, priced int64
	perMean       float32
	old           *trace.Tree
	via, flow     []int32
	// deterred is price, raised where the siblings of a LID go.
	deterred []float32
}

// New starts from some routes, which it will change in place, or from none if start is nil.
func New(settings Settings, start [][]byte) *Balancer {
	g := settings.Graph
	if start == nil {
		start = rows.New(g)
		for s, row := range start {
			rows.Set(row, graph.NoPort)
			rows.Deliver(g, int32(s), row)
		}
		return Resume(settings, start, make([]int64, len(g.Links)))
	}
	load, _ := quality.Load(g, rows.View(start), settings.Workers)
	for link, cost := range settings.Cost {
		load[link] *= int64(cost)
	}
	return Resume(settings, start, load)
}

// Resume is New for routes whose Load is known.
func Resume(settings Settings, start [][]byte, load []int64) *Balancer {
	g, n := settings.Graph, len(settings.Graph.Switches)
	b := &Balancer{
		Settings: settings, Rows: start, Load: load, price: make([]float32, len(g.Links)),
		sources: trace.Sources(g), old: trace.New(g, rows.View(start)), via: make([]int32, n), flow: make([]int32, n),
	}
	for _, routes := range load {
		b.total += routes
	}
	return b
}

// Run makes the passes. The LIDs of switches carry no load, so they are routed once, at the end.
func (b *Balancer) Run() {
	var hosts, switches []int32
	for _, i := range b.Destinations {
		if b.Graph.Ends[i].IsHost() {
			hosts = append(hosts, i)
		} else {
			switches = append(switches, i)
		}
	}
	for range b.Passes {
		b.reroute(hosts)
	}
	b.reroute(switches)
}

func (b *Balancer) reroute(ends []int32) {
	for _, i := range ends {
		to := b.Graph.Ends[i]
		for lid := int(to.LID); to.IsHost() && lid < int(to.LID)+int(to.LIDs); lid++ {
			b.old.Follow(lid)
			b.addTree(b.old.Senders(), b.old.Out, -1)
		}
		b.reprice()
		b.grow(to)
	}
}

func (b *Balancer) add(link int32, routes int64) {
	routes *= int64(b.Cost[link])
	b.Load[link] += routes
	b.total += routes
	b.price[link] = b.Price(float32(b.Load[link]) * b.perMean)
}

// reprice follows the mean load, but only in steps, because that touches every link.
func (b *Balancer) reprice() {
	const step = 16
	if b.perMean != 0 && max(b.total-b.priced, b.priced-b.total) <= b.priced/step {
		return
	}
	b.priced, b.perMean = b.total, float32(len(b.Load))/float32(max(b.total, int64(len(b.Load)), 1))
	for link := range b.price {
		b.add(int32(link), 0)
	}
}

func (b *Balancer) grow(to graph.End) {
	g, price := b.Graph, b.price
	if to.LIDs > 1 {
		b.deterred = append(b.deterred[:0], price...)
		price = b.deterred
	}
	for lid := int(to.LID); lid < int(to.LID)+int(to.LIDs); lid++ {
		for s, row := range b.Rows {
			b.via[s] = g.LinkAt(int32(s), row[lid])
		}
		senders := b.Grower.Grow(to.Switch, price, b.via)
		for _, s := range senders {
			b.Rows[s][lid] = g.Links[b.via[s]].Port
			if to.LIDs > 1 {
				b.deter(price, b.via[s])
			}
		}
		if to.IsHost() {
			b.addTree(senders, b.via, +1)
		}
	}
}

// deter raises the price of a link that a sibling has taken, and by less that of the cables beside it.
func (b *Balancer) deter(price []float32, taken int32) {
	g, link := b.Graph, &b.Graph.Links[taken]
	for l := g.Switches[link.From].FirstLink; l < g.Switches[link.From].EndLink; l++ {
		if g.Links[l].To == link.To {
			price[l] += b.Apart / 2
		}
	}
	price[taken] += b.Apart / 2
}

// addTree adds the routes of a tree to the load, or takes them off.
func (b *Balancer) addTree(senders, via []int32, sign int64) {
	copy(b.flow, b.sources)
	for i := len(senders) - 1; i >= 0; i-- {
		if s := senders[i]; b.flow[s] > 0 {
			b.flow[b.Graph.Links[via[s]].To] += b.flow[s]
			b.add(via[s], sign*int64(b.flow[s]))
		}
	}
}
