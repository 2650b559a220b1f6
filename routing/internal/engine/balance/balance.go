// Package balance spreads host-to-host load over a whole fabric. It takes one destination at a time
// and gives it the cheapest tree of routes, where a link costs more the more the others load it.
package balance

import (
	"slices"

	"github.com/weft-sm/weft/routing/internal/graph"
	"github.com/weft-sm/weft/routing/internal/graph/rows"
	"github.com/weft-sm/weft/routing/internal/graph/trace"
	"github.com/weft-sm/weft/routing/internal/parallel"
	"github.com/weft-sm/weft/routing/internal/quality"
)

// A Grower finds trees. It is one goroutine's memory, and what it finds depends on its arguments alone.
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
	Apart     float32
	NewGrower func() Grower
	Passes    int
	// Batch is how many ends are grown side by side at the same prices. 0 means 1.
	Batch   int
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
	workers       []worker
	changes       [][]change
}

type worker struct {
	Grower
	old       *trace.Tree
	via, flow []int32
	price     []float32
}

type change struct{ link, routes int32 }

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
	settings.Batch = max(settings.Batch, 1)
	b := &Balancer{
		Settings: settings, Rows: start, Load: load, price: make([]float32, len(g.Links)),
		sources: trace.Sources(g), changes: make([][]change, settings.Batch),
	}
	for range min(settings.Workers, settings.Batch) {
		b.workers = append(b.workers, worker{
			Grower: settings.NewGrower(), old: trace.New(g, rows.View(b.Rows)), via: make([]int32, n), flow: make([]int32, n),
		})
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
	for batch := range slices.Chunk(ends, b.Batch) {
		b.each(batch, -1, b.measure)
		b.reprice()
		b.each(batch, +1, b.grow)
	}
}

// each finds the flows of a batch of ends side by side, and then adds them to the load or takes them off.
func (b *Balancer) each(batch []int32, sign int64, flows func(*worker, graph.End, []change) []change) {
	parallel.Run(len(b.workers), len(batch), func(w, i int) {
		b.changes[i] = flows(&b.workers[w], b.Graph.Ends[batch[i]], b.changes[i][:0])
	})
	for _, changes := range b.changes[:len(batch)] {
		for _, c := range changes {
			b.add(c.link, sign*int64(c.routes))
		}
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

func (b *Balancer) measure(w *worker, to graph.End, changes []change) []change {
	for lid := int(to.LID); to.IsHost() && lid < int(to.LID)+int(to.LIDs); lid++ {
		w.old.Follow(lid)
		changes = b.flows(w, w.old.Senders(), w.old.Out, changes)
	}
	return changes
}

func (b *Balancer) grow(w *worker, to graph.End, changes []change) []change {
	g, price := b.Graph, b.price
	if to.LIDs > 1 {
		w.price = append(w.price[:0], price...)
		price = w.price
	}
	for lid := int(to.LID); lid < int(to.LID)+int(to.LIDs); lid++ {
		for s, row := range b.Rows {
			w.via[s] = g.LinkAt(int32(s), row[lid])
		}
		senders := w.Grow(to.Switch, price, w.via)
		for _, s := range senders {
			b.Rows[s][lid] = g.Links[w.via[s]].Port
			if to.LIDs > 1 {
				b.deter(price, w.via[s])
			}
		}
		if to.IsHost() {
			changes = b.flows(w, senders, w.via, changes)
		}
	}
	return changes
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

func (b *Balancer) flows(w *worker, senders, via []int32, changes []change) []change {
	copy(w.flow, b.sources)
	for i := len(senders) - 1; i >= 0; i-- {
		if s := senders[i]; w.flow[s] > 0 {
			w.flow[b.Graph.Links[via[s]].To] += w.flow[s]
			changes = append(changes, change{via[s], w.flow[s]})
		}
	}
	return changes
}
