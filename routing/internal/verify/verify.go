// Package verify proves that forwarding tables deliver every packet and cannot deadlock.
package verify

import (
	"cmp"
	"slices"

	"github.com/weft-sm/weft/routing/internal/graph"
	"github.com/weft-sm/weft/routing/internal/graph/hops"
	"github.com/weft-sm/weft/routing/internal/graph/trace"
	"github.com/weft-sm/weft/routing/internal/parallel"
	"github.com/weft-sm/weft/routing/lft"
)

// Input is tables and what is known about them.
type Input struct {
	Graph *graph.Graph
	// Rows is by switch. A row may be short or nil.
	Rows []*lft.Row
	// Hops, if not nil, holds the paths that the tables are expected to take. It changes only the time taken.
	Hops *hops.Table
	// Lanes is nil if all traffic shares one VL.
	Lanes   Lanes
	Workers int
}

// Findings is what is wrong with tables.
type Findings struct {
	// BrokenHost counts routes between hosts that do not arrive; BrokenSM those between the subnet
	// manager and a switch; BrokenOther the rest, which are from or to switches.
	BrokenHost, BrokenSM, BrokenOther int
	// Loops counts the LIDs for which some packet goes round for ever. FirstLoop is the lowest of them.
	Loops, FirstLoop int
	// BadLanes counts the hops that use a VL beyond those of the plan.
	BadLanes int
	// Cycles holds a credit loop, or nil, for each kind of traffic.
	Cycles [kinds][]Channel
}

// Kinds of traffic, each of which includes the one before.
const (
	Hosts = iota
	WithReplies
	WithSwitches
	kinds
)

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

// inspect follows the LIDs that chosen accepts and counts the routes that fail.
// It calls start once for each worker, and what that returns for each tree.
func inspect(in Input, chosen func(lid int) bool, start func(worker int, i *inspector) func()) (total Findings) {
	g, sources := in.Graph, trace.Sources(in.Graph)
	inspectors, visits := make([]inspector, in.Workers), make([]func(), in.Workers)
	parallel.Run(in.Workers, len(g.Owner)/graph.BlockSize, func(worker, block int) {
		i := &inspectors[worker]
		if i.Tree == nil {
			i.Tree, i.g, i.sources = trace.New(g, in.Rows), g, sources
			visits[worker] = start(worker, i)
		}
		i.FollowEach(block*graph.BlockSize, (block+1)*graph.BlockSize, chosen, func(lid int) {
			i.countBroken(lid)
			visits[worker]()
		})
	})
	for _, i := range inspectors {
		total.BrokenHost += i.BrokenHost
		total.BrokenSM += i.BrokenSM
		total.BrokenOther += i.BrokenOther
		total.BadLanes += i.BadLanes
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
	rank, turned := in.Hops.Rule().Rank, make([]bool, in.Workers)
	found = inspect(in, func(lid int) bool { return stray[lid] }, func(worker int, i *inspector) func() {
		return func() {
			for _, s := range i.Senders() {
				if next := i.Next[s]; rank[next] > rank[s] && next != i.To.Switch && rank[i.Next[next]] < rank[next] {
					turned[worker] = true
				}
			}
		}
	})
	return found, !slices.Contains(turned, true)
}

// followAll builds the channel dependency graph of each kind of traffic and looks for a cycle in it.
func followAll(in Input) Findings {
	records := make([][kinds]*dependencies, in.Workers)
	found := inspect(in, func(int) bool { return true }, func(worker int, i *inspector) func() {
		if in.Lanes != nil {
			return newLaneRecorder(i, in.Lanes, &records[worker]).record
		}
		return newRecorder(i, &records[worker])
	})
	// Workers record only what a kind adds to the one before.
	var all [kinds]*dependencies
	for _, record := range records {
		for kind, d := range record {
			for wider := kind; d != nil && wider < kinds; wider++ {
				if all[wider] == nil {
					all[wider] = newDependencies(d.g, d.vls)
				}
				all[wider].merge(d)
			}
		}
	}
	for kind := kinds - 1; kind >= 0 && all[kind] != nil; kind-- {
		found.Cycles[kind] = all[kind].cycle()
		if found.Cycles[kind] == nil {
			break
		}
	}
	return found
}

// newRecorder returns a function that records the turns of a tree on one VL.
func newRecorder(i *inspector, record *[kinds]*dependencies) func() {
	hosts, others := newDependencies(i.g, 1), newDependencies(i.g, 1)
	record[Hosts], record[WithSwitches] = hosts, others
	flow, firstLink := make([]int32, len(i.sources)), make([]int32, len(i.sources))
	for s, sw := range i.g.Switches {
		firstLink[s] = sw.FirstLink
	}
	return func() {
		clear(flow)
		if i.To.IsHost() {
			copy(flow, i.sources)
		}
		arriving, out, nexts, home := i.Arriving, i.Out, i.Next, i.To.Switch
		for k := len(arriving) - 1; k > 0; k-- {
			s := arriving[k]
			next, d := nexts[s], others
			if flow[s] > 0 {
				flow[next], d = 1, hosts
			}
			if next != home {
				turn := uint32(out[next] - firstLink[next])
				d.bits[int(out[s])*d.words+int(turn>>6)] |= 1 << (turn & 63)
			}
		}
	}
}
