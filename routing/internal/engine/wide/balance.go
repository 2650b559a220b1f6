// Package wide balances the routes of a fabric. It is package balance for many destinations at a time:
// a batch of them is searched for in the columns of one vector, and several streams of batches run side by side.
// The batches and streams follow from the fabric alone, so the routes do not depend on the number of cores.
package wide

import (
	"math/bits"
	"slices"

	"github.com/weft-sm/weft/routing/internal/graph"
	"github.com/weft-sm/weft/routing/internal/graph/rows"
	"github.com/weft-sm/weft/routing/internal/graph/trace"
	"github.com/weft-sm/weft/routing/internal/parallel"
)

// Settings describes a job.
type Settings struct {
	Paths *Paths
	// Destinations lists ends, as each pass takes them.
	Destinations []int32
	// Cost is what one route adds to the load of each link.
	Cost  []int32
	Price Price
	// Steering may be nil.
	Steering Steering
	// Apart is what a link costs more for each LID of the same port that uses it already.
	Apart   float32
	Workers int
}

// Routes holds the exits of every switch towards some destinations, and their load.
type Routes struct {
	Settings
	batches []batch
	// Each tier is a run of batches with at most one LID of each port, and ends before this batch.
	tiers []int
	// places gives each LID's batch times Width, plus its column.
	places  []int32
	streams []stream
	sources []int32
	// height is each switch's distance from the nearest with hosts.
	height []int32
	// load, settled and cost are by arc. settled is the load as a tariff takes it.
	load          []int64
	settled, cost []float32
	// loaded counts the batches of the hosts, which come first, and perBatch is what each adds to the mean load.
	loaded, hosts int
	perBatch      float32
}

type batch struct {
	lids []uint16
	// to holds their switches. A short batch repeats them.
	to    [Width]int32
	exits [][Width]uint8
}

// A stream routes some batches one after another.
type stream struct {
	*search
	flows
	tariff tariff
	// favoured lists the arcs to which gather has given a row of tolls.
	favoured []int32
	// shared and own are the rows of tolls before and after deter, and rowOf is each arc's among the former.
	shared, own [][Width]uint32
	rowOf       []int32
}

const (
	// A small fabric leaves columns empty to have leastBatches.
	leastBatches = 8
	// Streams cost a little balance, so there is one unless the hosts, or the hosts times the links, are so many.
	hostsForStreams, workForStreams = 1500, 10_000_000
	batchesPerStream                = 160
	maxStreams                      = 16
	// batchesPerRound is how many each stream routes before it learns of the others' load.
	batchesPerRound = 4
)

// Balance makes a first Pass over the destinations.
func Balance(settings Settings) *Routes {
	p, g := settings.Paths, settings.Paths.g
	r := &Routes{
		Settings: settings, tiers: []int{0}, sources: trace.Sources(g), places: make([]int32, len(g.Owner)),
		load: make([]int64, len(p.arcs)), settled: make([]float32, len(p.idle)), cost: make([]float32, len(p.idle)),
	}
	r.height = g.Depths(g.Where(func(s int32) bool { return r.sources[s] > 0 })...)
	var costs float32
	for i, link := range p.link {
		r.cost[i] = float32(r.Cost[link])
		costs += r.cost[i]
	}
	r.addBatches(true)
	r.loaded = len(r.batches)
	r.addBatches(false)
	// Until the first round has shown it, routes are taken to have a few hops.
	const hops = 4
	arcs := float32(max(len(p.arcs), 1))
	r.perBatch = hops * float32(r.hosts) / float32(max(r.loaded, 1)) * float32(len(g.Ends)) / arcs * max(costs/arcs, 1)

	streams := 1
	if r.hosts >= hostsForStreams || r.hosts*len(p.arcs) > workForStreams {
		streams = min(max(1<<bits.Len(uint(r.loaded/batchesPerStream))/2, 2), maxStreams)
	}
	r.streams = make([]stream, streams)
	r.Pass()
	return r
}

// Pass routes the hosts' LIDs, or routes them again at the prices that the others now set.
func (r *Routes) Pass() {
	routed := 0
	if r.loaded > 0 && r.batches[0].exits != nil {
		routed = r.loaded
	}
	var first, end, tier int
	parallel.Rounds(r.Workers, len(r.streams), func() bool {
		if end > 0 {
			r.settle(max(end, routed))
		}
		if first = end; first == r.loaded {
			return false
		} else if first == r.tiers[tier] {
			tier++
		}
		end = min(first+batchesPerRound*len(r.streams), r.tiers[tier])
		return true
	}, func(k int) { r.routeShare(k, first, end) })
}

func (r *Routes) addBatches(hosts bool) {
	all := r.Paths.g.Ends
	ends := slices.DeleteFunc(slices.Clone(r.Destinations), func(end int32) bool { return all[end].IsHost() != hosts })
	for offset := uint8(0); ; offset++ {
		ends = slices.DeleteFunc(ends, func(end int32) bool { return all[end].LIDs <= offset })
		if len(ends) == 0 {
			return
		}
		width, lids := Width, make([]uint16, len(ends))
		if hosts {
			r.hosts += len(ends)
			width = min(max(len(ends)/leastBatches, 1), Width)
		}
		for first := 0; first < len(ends); first += width {
			b := batch{lids: lids[first:min(first+width, len(ends))]}
			for i := range b.to {
				b.to[i] = all[ends[first+i%len(b.lids)]].Switch
			}
			for i := range b.lids {
				b.lids[i] = all[ends[first+i]].LID + uint16(offset)
				r.places[b.lids[i]] = int32(len(r.batches)*Width + i)
			}
			r.batches = append(r.batches, b)
		}
		r.tiers = append(r.tiers, len(r.batches))
	}
}

// exit returns a switch's exit towards a LID that has routes.
func (r *Routes) exit(s int32, lid uint16) uint8 {
	return r.batches[r.places[lid]/Width].exits[s][r.places[lid]%Width]
}

// routeShare has the k-th stream route its share of a range of batches.
func (r *Routes) routeShare(k, first, end int) {
	s := &r.streams[k]
	if s.search == nil {
		s.search, s.flows = newSearch(r.Paths), newFlows(r.Paths, r.sources)
		s.tariff = tariff{
			settled: r.settled, cost: r.cost, added: make([]int32, len(r.cost)), idle: r.Paths.idle, keys: s.keys,
			streams: float32(len(r.streams)), price: r.Price.times(r.Paths.unit), dearest: r.Paths.dearest,
		}
	}
	for number := first + k; number < end; number += len(r.streams) {
		r.route(s, number)
	}
}

// settle gathers what the streams have added. By then some number of batches have routes.
func (r *Routes) settle(routed int) {
	load, settled, cost := r.load, r.settled[:len(r.load)], r.cost[:len(r.load)]
	for k := range r.streams {
		added := r.streams[k].tariff.added
		for i, routes := range added[:min(len(added), len(load))] {
			load[i] += int64(routes)
		}
		clear(added)
	}
	var total int64
	for i, routes := range load {
		settled[i] = float32(routes)
		total += routes * int64(cost[i])
	}
	r.perBatch = float32(total+1) / float32(max(len(load), 1)*routed)
}

func (r *Routes) route(s *stream, number int) {
	b, routed := &r.batches[number], r.loaded
	if b.exits != nil {
		s.add(b, -1, s.tariff.added)
	} else {
		b.exits, routed = make([][Width]uint8, len(r.sources)), min(number+1, r.loaded)
	}
	s.tariff.perMean = 1 / (r.perBatch * float32(max(routed, 1)))
	reprice(&s.tariff)
	r.setTolls(s, b, number)
	s.run(b)
	if number < r.loaded {
		s.add(b, +1, s.tariff.added)
	}
}

// Load counts, for each link, the routes from a host to a host's LID, times the link's Cost.
func (r *Routes) Load() []int64 {
	load := make([]int64, len(r.load))
	for i, link := range r.Paths.link {
		load[link] = r.load[i] * int64(r.Cost[link])
	}
	return load
}

// Finish polishes the routes with at most some visits to LIDs, and routes the LIDs of switches, which carry no load.
// It then writes every entry of some rows, which are by switch, and returns them.
func (r *Routes) Finish(visits int, all [][]byte) [][]byte {
	// The streams go by the settled load, which polishing leaves alone.
	parallel.Run(r.Workers, 2, func(_, task int) {
		if task == 0 {
			r.polish(visits)
			return
		}
		for i, end := range r.tiers[1:] {
			if first := r.tiers[i]; first >= r.loaded {
				parallel.Run(r.Workers, len(r.streams), func(_, k int) { r.routeShare(k, first, end) })
			}
		}
	})
	r.fill(all)
	return all
}

func (r *Routes) fill(all [][]byte) {
	// So many switches have their exits in a few whole cache lines.
	const together = 16
	p, lids := r.Paths, make([][Width]uint16, len(r.batches))
	for n, b := range r.batches {
		copy(lids[n][:], b.lids)
	}
	parallel.Run(r.Workers, (len(all)+together-1)/together, func(_, task int) {
		var ports [256]uint8
		ports[noExit] = graph.NoPort
		for s := task * together; s < min((task+1)*together, len(all)); s++ {
			row := all[s]
			rows.Set(row, graph.NoPort)
			for i, link := range p.link[p.first[s]:p.first[s+1]] {
				ports[i+1] = p.g.Links[link].Port
			}
			for n := range lids {
				scatter(row, &lids[n], &r.batches[n].exits[s], &ports)
			}
			row[0] = graph.NoPort // the spare columns of a short batch
			rows.Deliver(p.g, int32(s), row)
		}
	})
}

func scatter(row []byte, lids *[Width]uint16, exits *[Width]uint8, ports *[256]uint8) {
	for i := 0; i < Width; i += 4 {
		row[lids[i]], row[lids[i+1]], row[lids[i+2]], row[lids[i+3]] = ports[exits[i]], ports[exits[i+1]], ports[exits[i+2]], ports[exits[i+3]]
	}
}
