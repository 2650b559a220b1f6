package wide

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/weft-sm/weft/hw/topology"
	"github.com/weft-sm/weft/routing/internal/engine/turns"
	"github.com/weft-sm/weft/routing/internal/engine/updown"
	"github.com/weft-sm/weft/routing/internal/graph"
	"github.com/weft-sm/weft/routing/internal/graph/hops"
	"github.com/weft-sm/weft/routing/internal/graph/rows"
	"github.com/weft-sm/weft/routing/internal/graph/trace"
	"github.com/weft-sm/weft/routing/internal/quality"
)

// anyGraph may be split, and may have switches without a link.
func anyGraph(t *testing.T, rng *rand.Rand) *graph.Graph {
	t.Helper()
	specs := []string{"random:50,4,2", "random:40,2,1", "torus:6,5,2,1", "dragonflyplus:4,3", "fattree3:6", "dragonfly:4,1,2"}
	f, err := topology.Generate(fmt.Sprintf("%s/cut=%d/seed=%d", specs[rng.IntN(len(specs))], rng.IntN(25), rng.Uint32()))
	if err != nil || f.AssignLIDs(uint8(rng.IntN(4)/2)) != nil {
		t.Fatal(err)
	}
	g, err := graph.Build(f)
	if err != nil {
		t.Fatal(err)
	}
	return g
}

// anyRanking allows few turns beside the tree's, so that many switches are stranded.
func anyRanking(g *graph.Graph, rng *rand.Rand) turns.Ranking {
	weights := turns.NewWeights(g)
	for in, link := range g.Links {
		weights.Add(int32(in), g.Switches[link.To].FirstLink+rng.Int32N(g.Switches[link.To].Degree()), 1)
	}
	return weights.Rank(turns.Span(g, 0), turns.Effort{Rounds: 2, Heat: 1, Seed: rng.Uint64()})
}

// checkRoutes shows legal each entry of some balanced routes, after checking that they arrive and have the load that they claim.
func checkRoutes(t *testing.T, g *graph.Graph, rng *rand.Rand, paths *Paths, legal func(tree *trace.Tree, s int32) bool) {
	t.Helper()
	settings := Settings{Paths: paths, Price: Price{Linear: 1, Square: 1, Steep: 0.01}, Apart: 8, Workers: 2}
	for _, end := range rng.Perm(len(g.Ends)) {
		settings.Destinations = append(settings.Destinations, int32(end))
	}
	for range g.Links {
		settings.Cost = append(settings.Cost, 1+rng.Int32N(2))
	}
	routes := Balance(settings)
	for range rng.IntN(2) {
		routes.Pass()
	}
	tables := rows.View(routes.Finish(1000, rows.New(g)))
	load, _ := quality.Load(g, tables, 1)
	for link, cost := range settings.Cost {
		load[link] *= int64(cost)
	}
	if !slices.Equal(load, routes.Load()) {
		t.Error("the load is not that of the tables")
	}
	tree := trace.New(g, tables)
	for lid, owner := range g.Owner {
		if owner == graph.None {
			continue
		}
		end := g.Ends[owner]
		tree.Follow(lid)
		for s, depth := range g.Depths(end.Switch) {
			if connected := depth != graph.None; tree.Arrives(int32(s)) != connected || (tree.Out[s] != graph.None) != (depth > 0) {
				t.Fatalf("LID %d, %d hops from switch %d, leaves by link %d", lid, depth, s, tree.Out[s])
			}
			if depth > 0 && !legal(tree, int32(s)) {
				t.Fatalf("switch %d sends LID %d by an illegal route", s, lid)
			}
		}
	}
}

func TestRankedRoutesArriveAndKeepToTheRanks(t *testing.T) {
	for seed := range uint64(100) {
		rng, freeStart := rand.New(rand.NewPCG(seed, 0)), seed%2 == 1
		g := anyGraph(t, rng)
		rank := anyRanking(g, rng)
		checkRoutes(t, g, rng, Ranked(g, rank, nil, freeStart), func(tree *trace.Tree, s int32) bool {
			if freeStart {
				s = tree.Next[s]
			}
			return tree.Out[s] == graph.None || tree.Next[s] == tree.To.Switch || rank[tree.Out[s]] < rank[tree.Out[tree.Next[s]]]
		})
	}
}

func TestShortestRoutesKeepToTheTable(t *testing.T) {
	for seed := range uint64(100) {
		rng := rand.New(rand.NewPCG(seed, 1))
		g, table, rule := anyGraph(t, rng), new(hops.Table), hops.Rule{}
		if seed%2 == 1 {
			rule.Rank = updown.FromLeaf(g, make([]int32, len(g.Switches)))
		}
		for i := 0; seed%3 == 0 && i < len(g.Links); i++ {
			rule.Weight = append(rule.Weight, uint8(1+rng.IntN(2)))
		}
		table.Compute(g, rule, 1)
		checkRoutes(t, g, rng, Shortest(g, table), func(tree *trace.Tree, s int32) bool { return table.Leads(tree.Out[s], tree.To.Switch) })
	}
}

func TestVectorCodeAgreesWithItsPortableTwin(t *testing.T) {
	for seed := range uint64(40) {
		rng := rand.New(rand.NewPCG(seed, 2))
		g := anyGraph(t, rng)
		p := Ranked(g, anyRanking(g, rng), nil, false)
		prices := tariff{idle: p.idle, streams: 2, perMean: rng.Float32() / 1000, price: Price{1, 2, 0.1}.times(p.unit), dearest: p.dearest}
		for range p.idle {
			prices.settled, prices.cost = append(prices.settled, float32(rng.IntN(1<<rng.IntN(32)))), append(prices.cost, 1+rng.Float32())
			prices.added = append(prices.added, rng.Int32N(2000)-1000)
		}
		fast, portable := newSearch(p), newSearch(p)
		prices.keys = fast.keys
		reprice(&prices)
		prices.keys = portable.keys
		repricePortably(&prices)
		if !slices.Equal(fast.keys, portable.keys) {
			t.Fatalf("seed %d: the prices differ", seed)
		}

		var to [Width]int32
		tolls := make([][Width]uint32, 3)
		for i := range to {
			to[i], tolls[1][i], tolls[2][i] = rng.Int32N(int32(len(g.Switches))), rng.Uint32N(500)<<8, -(rng.Uint32N(500) << 8)
		}
		for _, s := range []*search{fast, portable} {
			s.tolls, s.exits = tolls, make([][Width]uint8, len(g.Switches))
			for i := range s.arcs {
				s.arcs[i].toll = int32(i % len(tolls))
			}
			s.start(&to)
		}
		for sweep := range 8 {
			if sweep == 3 && seed%2 == 1 {
				fast.fixed, portable.fixed = ^totalMask, ^totalMask
			}
			a := fast.changed[:relax(&fast.front, p.sweeps[sweep%2], fast.changed)]
			b := portable.changed[:relaxPortably(&portable.front, p.sweeps[sweep%2], portable.changed)]
			if !slices.Equal(a, b) || !slices.Equal(fast.labels, portable.labels) || !slices.Equal(fast.exits, portable.exits) {
				t.Fatalf("seed %d: sweep %d differs", seed, sweep)
			}
		}
	}
}
