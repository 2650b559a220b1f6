// Package verify proves that forwarding tables deliver every packet and cannot deadlock.
package verify

import (
	"cmp"
	"math"
	"sync/atomic"

	"github.com/weft-sm/weft/hw/topology"
	"github.com/weft-sm/weft/routing/internal/engine/lanes"
	"github.com/weft-sm/weft/routing/internal/graph"
	"github.com/weft-sm/weft/routing/internal/graph/hops"
	"github.com/weft-sm/weft/routing/internal/graph/trace"
	"github.com/weft-sm/weft/routing/internal/graph/wiring"
	"github.com/weft-sm/weft/routing/internal/parallel"
	"github.com/weft-sm/weft/routing/internal/verify/dependency"
	"github.com/weft-sm/weft/routing/lft"
)

// Input is tables and what is known about them.
type Input struct {
	Graph *graph.Graph
	// Tables is by node. A row may be short or nil.
	Tables []*lft.Row
	// Hops, if not nil, holds the paths that the tables are expected to take. It changes only the time taken.
	Hops    *hops.Table
	Lanes   *lanes.Map
	Workers int
}

// Findings is what is wrong with tables.
type Findings struct {
	// BrokenHost counts routes between hosts that do not arrive; BrokenSM those between the subnet
	// manager and a switch; BrokenOther the rest, which are from or to switches.
	BrokenHost, BrokenSM, BrokenOther int
	// Loops counts the LIDs for which some packet goes round for ever. FirstLoop is the lowest of them.
	Loops, FirstLoop int
	// Cycle is a credit loop, or nil. Each channel waits for the next. Among is the least traffic that forms one.
	Cycle []Channel
	Among dependency.Scope
}

// A Channel is one VL of the cable that leaves a switch port.
type Channel struct {
	From topology.End
	VL   uint8
}

// Run checks tables.
func Run(in Input) Findings {
	if in.Hops != nil && in.Hops.Rule().Rank != nil && in.Lanes == nil {
		if found, ranked := followStrays(in, strays(in)); ranked {
			return found
		}
	}
	return followAll(in)
}

// An inspector is one goroutine's part of a check.
type inspector struct {
	*trace.Tree
	Findings
	g       *graph.Graph
	sources []int32
}

// inspect follows some LIDs, counts the routes that fail, and shows each tree to visit.
func inspect(in Input, lids []bool, visit func(i *inspector)) (total Findings) {
	g, rows, sources := in.Graph, in.Graph.Rows(in.Tables), trace.Sources(in.Graph)
	inspectors := make([]inspector, in.Workers)
	parallel.Run(in.Workers, len(g.Owner)/graph.BlockSize, func(worker, block int) {
		i := &inspectors[worker]
		if i.Tree == nil {
			i.Tree, i.g, i.sources = trace.New(g, rows), g, sources
		}
		i.FollowEach(block*graph.BlockSize, (block+1)*graph.BlockSize, func(lid int) bool { return lids[lid] }, func(lid int) {
			i.countBroken(lid)
			visit(i)
		})
	})
	for _, i := range inspectors {
		total.BrokenHost += i.BrokenHost
		total.BrokenSM += i.BrokenSM
		total.BrokenOther += i.BrokenOther
		total.Loops += i.Loops
		if i.Loops > 0 {
			total.FirstLoop = min(cmp.Or(total.FirstLoop, i.FirstLoop), i.FirstLoop)
		}
	}
	return total
}

func (i *inspector) countBroken(lid int) {
	g := i.g
	if len(i.Arriving) == len(g.Switches) {
		return
	}
	if i.Looped {
		i.Loops, i.FirstLoop = i.Loops+1, cmp.Or(i.FirstLoop, lid)
	}
	manager := graph.End{Switch: graph.None}
	if g.Origin != graph.None {
		manager = g.Ends[g.Origin]
	}
	for s := range int32(len(g.Switches)) {
		switch {
		case i.Arrives(s):
		case i.sources[s] > 0 && i.To.IsHost():
			i.BrokenHost += int(i.sources[s])
		case s == manager.Switch || lid == int(manager.LID):
			i.BrokenSM++
		default:
			i.BrokenOther++
		}
	}
}

// followStrays follows only the LIDs that leave the expected paths. If they too never go up after
// going down, the ranks of the switches prove that there is no cycle.
func followStrays(in Input, stray []bool) (found Findings, ranked bool) {
	rank := in.Hops.Rule().Rank
	var turned atomic.Bool
	found = inspect(in, stray, func(i *inspector) {
		for _, s := range i.Senders() {
			if next := i.Next[s]; rank[next] > rank[s] && next != i.To.Switch && rank[i.Next[next]] < rank[next] {
				turned.Store(true)
			}
		}
	})
	return found, !turned.Load()
}

// followAll looks for a cycle among the turns of all traffic and, if there is one, among those of the hosts.
func followAll(in Input) Findings {
	wires := wiring.New(in.Graph.Fabric, nil, in.Workers)
	failing, arrivals := make([]bool, len(wires.Home)), make([]*wiring.Arrivals, in.Workers)
	for i := range arrivals {
		arrivals[i] = wiring.NewArrivals(wires)
	}
	arriving := func(worker, block int, sheet wiring.Sheet) []uint64 {
		a, everywhere := arrivals[worker], uint64(math.MaxUint64)
		a.Find(block, math.MaxUint64, sheet)
		for s := range wires.Switches {
			everywhere &= a.Arrives[s]
		}
		for i := range graph.BlockSize {
			failing[block*graph.BlockSize+i] = everywhere>>i&1 == 0
		}
		return a.Arrives
	}
	var cycle []int32
	traffic := dependency.Traffic{Wires: wires, Lanes: in.Lanes, Scope: dependency.AllTraffic}
	for ; traffic.Scope > dependency.NoTraffic; traffic.Scope-- {
		narrower := traffic.Turns(wires.Rows(in.Tables), in.Workers, arriving).Sort(nil)
		if narrower == nil {
			break
		}
		cycle = narrower
	}
	found, vls := inspect(in, failing, func(*inspector) {}), int32(in.Lanes.VLs())
	for _, vertex := range cycle {
		s, port := wires.Split(vertex / vls)
		found.Cycle = append(found.Cycle, Channel{topology.End{Node: wires.Switches[s].Node, Port: port}, uint8(vertex % vls)})
		found.Among = traffic.Scope + 1
	}
	return found
}
