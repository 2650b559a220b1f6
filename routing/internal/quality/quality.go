// Package quality measures how well forwarding tables spread traffic between hosts.
package quality

import (
	"cmp"
	"math/rand/v2"
	"slices"

	"github.com/weft-sm/weft/routing/internal/graph"
	"github.com/weft-sm/weft/routing/internal/graph/trace"
	"github.com/weft-sm/weft/routing/internal/parallel"
	"github.com/weft-sm/weft/routing/lft"
)

// patterns is the number of random pairings, and of shifts, that are sampled.
const patterns = 200

// Load counts the routes from a host to a host's LID on each link, and those that arrive in all.
func Load(g *graph.Graph, rows []*lft.Row, workers int) (load []int64, routes int64) {
	type tally struct {
		tree   *trace.Tree
		flow   []int32
		load   []int64
		routes int64
	}
	sources, tallies := trace.Sources(g), make([]tally, workers)
	parallel.Run(workers, len(g.Owner)/graph.BlockSize, func(worker, block int) {
		t := &tallies[worker]
		if t.tree == nil {
			t.tree, t.flow, t.load = trace.New(g, rows), make([]int32, len(sources)), make([]int64, len(g.Links))
		}
		t.tree.FollowEach(block*graph.BlockSize, (block+1)*graph.BlockSize, g.IsHostLID, func(int) {
			t.tree.Flows(sources, t.flow)
			for _, s := range t.tree.Senders() {
				if flow := t.flow[s]; flow != 0 {
					t.load[t.tree.Out[s]] += int64(flow)
				}
			}
			if home := t.tree.To.Switch; t.tree.Arrives(home) {
				t.routes += int64(t.flow[home] - 1)
			}
		})
	})
	load = make([]int64, len(g.Links))
	for _, t := range tallies {
		routes += t.routes
		for link, n := range t.load {
			load[link] += n
		}
	}
	return load, routes
}

// Congestion lays permutations over the routes to base LIDs. It returns the mean share of a link that a
// flow gets when hosts exchange data in random pairs, and the most flows on a link when each host sends to
// the one some places further on in name order. A flow that does not arrive gets no share.
func Congestion(g *graph.Graph, rows []*lft.Row, workers int) (bisection float64, worstShift int) {
	hosts := hostsByName(g)
	if len(hosts) < 2 {
		return 0, 0
	}
	shares, worst, runs := make([]float64, patterns), make([]int, patterns), make([]run, workers)
	shifts := rand.New(rand.NewPCG(0, 0)).Perm(len(hosts) - 1)
	parallel.Run(workers, patterns, func(worker, pattern int) {
		r := &runs[worker]
		if r.g == nil {
			*r = run{g: g, rows: rows, hosts: hosts, flows: make([]int32, len(g.Links)), partner: make([]int, len(hosts))}
		}
		shuffled := rand.New(rand.NewPCG(1, uint64(pattern))).Perm(len(hosts))
		for i, host := range shuffled {
			r.partner[host] = shuffled[min(i^1, len(shuffled)-1)]
		}
		shares[pattern], _ = r.lay()
		for host := range hosts {
			r.partner[host] = (host + 1 + shifts[pattern%len(shifts)]) % len(hosts)
		}
		_, worst[pattern] = r.lay()
	})
	for _, share := range shares {
		bisection += share / patterns
	}
	return bisection, slices.Max(worst)
}

func hostsByName(g *graph.Graph) []graph.End {
	hosts := slices.DeleteFunc(slices.Clone(g.Ends), func(e graph.End) bool { return !e.IsHost() || e.LIDs == 0 })
	slices.SortStableFunc(hosts, func(a, b graph.End) int {
		return cmp.Compare(g.Fabric.Nodes[g.Locate(a).Node].Description, g.Fabric.Nodes[g.Locate(b).Node].Description)
	})
	return hosts
}

// A run is one goroutine's memory.
type run struct {
	g       *graph.Graph
	rows    []*lft.Row
	hosts   []graph.End
	partner []int
	flows   []int32
	// links holds the paths of the flows that arrive, each followed by None.
	links []int32
}

func (r *run) lay() (share float64, worst int) {
	r.links = r.links[:0]
	for i, from := range r.hosts {
		r.addPath(from.Switch, r.hosts[r.partner[i]])
	}
	clear(r.flows)
	for _, link := range r.links {
		if link != graph.None {
			r.flows[link]++
		}
	}
	busiest := int32(1)
	for _, link := range r.links {
		if link != graph.None {
			busiest = max(busiest, r.flows[link])
		} else {
			share, worst, busiest = share+1/float64(busiest), max(worst, int(busiest)), 1
		}
	}
	return share / float64(len(r.hosts)), worst
}

func (r *run) addPath(s int32, to graph.End) {
	start := len(r.links)
	for range r.g.Switches {
		port := r.rows[s].Port(int(to.LID))
		link := r.g.LinkAt(s, port)
		if link == graph.None {
			if s == to.Switch && port == to.Port {
				r.links = append(r.links, graph.None)
				return
			}
			break
		}
		r.links, s = append(r.links, link), r.g.Links[link].To
	}
	r.links = r.links[:start]
}
