package wide

import (
	"slices"

	"github.com/weft-sm/weft/routing/internal/graph"
	"github.com/weft-sm/weft/routing/internal/parallel"
)

// A place is where the routes to one end are.
type place struct {
	*batch
	column int
}

// A trial is other routes for some places.
type trial struct {
	batch
	places   []place
	old, new [Width]*tree
}

// Polish tries other routes to the hosts that lie just beyond the busiest links. One destination can be a third of the
// load on its last link, so the busiest are mostly those that a late destination took after others had.
func (r *Routes) Polish() {
	const rounds = 6
	n := len(r.sources)
	homes, trials := make([][]place, n), make([]trial, min(len(r.streams), 2))
	for number := range r.loaded {
		b := &r.batches[number]
		for column := range b.ends {
			homes[b.to[column]] = append(homes[b.to[column]], place{b, column})
		}
	}
	for round := range rounds {
		busiest := r.busiestHomes(homes)
		if len(busiest) == 0 {
			return
		}
		parallel.Run(r.Workers, len(trials), func(_, k int) {
			t := &trials[k]
			t.places = t.places[:0]
			for i := len(busiest) - 1 - k; i >= 0 && len(t.places) < Width; i -= len(trials) {
				hosts := homes[uint16(busiest[i])]
				t.places = append(t.places, hosts[round%len(hosts)])
			}
			r.try(&r.streams[k], t, round)
		})
		perPeak := 1 / float64(busiest[len(busiest)-1]>>16)
		for k := range trials {
			for i := range trials[k].places {
				r.acceptIfBetter(&trials[k], i, perPeak)
			}
		}
		r.settle(r.loaded)
	}
}

// busiestHomes sorts the switches with hosts by the load of their busiest link in, which is above their 16 bits.
func (r *Routes) busiestHomes(homes [][]place) []int64 {
	keys := make([]int64, len(homes))
	for i, a := range r.Paths.arcs {
		keys[a.to] = max(keys[a.to], r.load[i]*int64(r.cost[i])<<16|int64(a.to))
	}
	keys = slices.DeleteFunc(keys, func(key int64) bool { return key>>16 == 0 || homes[uint16(key)] == nil })
	slices.Sort(keys)
	return keys
}

func (r *Routes) try(s *stream, t *trial, round int) {
	n := len(r.sources)
	if t.exits == nil {
		t.exits = make([][Width]uint8, n)
	}
	for i, p := range t.places {
		if t.old[i] == nil {
			t.old[i], t.new[i] = newTree(n), newTree(n)
		}
		t.to[i] = p.to[p.column]
		t.old[i].follow(r.Paths, r.sources, p.exits, p.column)
		for sw, arc := range t.old[i].arc {
			if arc != graph.None {
				s.tariff.added[arc] -= t.old[i].flow[sw]
			}
		}
	}
	// Part of the old load stays, so that some routes keep to the busy link and some leave it.
	const removed, steep = 0.7, 0.005
	s.tariff.streams, s.tariff.price.Steep, s.tariff.perMean = removed, steep*r.Paths.unit, 1/(r.perBatch*float32(r.loaded))
	r.search(s, &t.batch, round)
	clear(s.tariff.added)
	for i := range t.places {
		t.new[i].follow(r.Paths, r.sources, t.exits, i)
	}
}

// acceptIfBetter goes by a norm of the load that the busiest links dominate.
func (r *Routes) acceptIfBetter(t *trial, i int, perPeak float64) {
	old, better, change := t.old[i], t.new[i], 0.0
	add := func(arc, routes int32) {
		norm := func() float64 {
			x := float64(r.load[arc]) * float64(r.cost[arc]) * perPeak
			x *= x
			x *= x
			x *= x
			return x * x
		}
		change -= norm()
		r.load[arc] += int64(routes)
		change += norm()
	}
	move := func(from, to *tree) {
		for s := range from.next {
			if from.arc[s] != graph.None && (from.arc[s] != to.arc[s] || from.flow[s] != to.flow[s]) {
				add(from.arc[s], -from.flow[s])
				add(to.arc[s], to.flow[s])
			}
		}
	}
	move(old, better)
	if change >= 0 {
		move(better, old)
		return
	}
	for s, p := 0, t.places[i]; s < len(p.exits); s++ {
		p.exits[s][p.column] = t.exits[s][i]
	}
}
