// Package verify proves that forwarding tables deliver every packet and cannot deadlock.
package verify

import (
	"cmp"
	"math"
	"math/bits"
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
	// Unconfirmed, if not nil, is like Tables, and holds other rows that some switches may have instead.
	Unconfirmed []*lft.Row
	// Wires, if not nil, maps the graph's fabric.
	Wires *wiring.Map
	// Hops, if not nil, holds the paths that the tables are expected to take. It changes only the time taken.
	Hops    *hops.Table
	Lanes   *lanes.Map
	Workers int
	// Unknown, if not nil, reports whether a switch's entry for a LID is empty only because it was not read.
	Unknown func(s int32, lid int) bool
}

// Findings is what is wrong with tables.
type Findings struct {
	// BrokenHost counts routes between hosts that do not arrive; BrokenSM those between the subnet
	// manager and a switch; BrokenOther the rest, which are from or to switches.
	BrokenHost, BrokenSM, BrokenOther int
	// UnjudgedHost and UnjudgedOther count the routes that come to an unknown entry instead.
	UnjudgedHost, UnjudgedOther int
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
			i.countBroken(lid, in.Unknown)
			visit(i)
		})
	})
	for _, i := range inspectors {
		total.BrokenHost += i.BrokenHost
		total.BrokenSM += i.BrokenSM
		total.BrokenOther += i.BrokenOther
		total.UnjudgedHost += i.UnjudgedHost
		total.UnjudgedOther += i.UnjudgedOther
		total.Loops += i.Loops
		if i.Loops > 0 {
			total.FirstLoop = min(cmp.Or(total.FirstLoop, i.FirstLoop), i.FirstLoop)
		}
	}
	return total
}

func (i *inspector) countBroken(lid int, unknown func(int32, int) bool) {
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
		if i.Arrives(s) {
			continue
		}
		betweenHosts, unjudged := i.sources[s] > 0 && i.To.IsHost(), unknown != nil && unknown(i.lastStop(s), lid)
		switch {
		case unjudged && betweenHosts:
			i.UnjudgedHost += int(i.sources[s])
		case unjudged:
			i.UnjudgedOther++
		case betweenHosts:
			i.BrokenHost += int(i.sources[s])
		case s == manager.Switch || lid == int(manager.LID):
			i.BrokenSM++
		default:
			i.BrokenOther++
		}
	}
}

// lastStop returns the switch at which a packet is lost, or one on its loop.
func (i *inspector) lastStop(s int32) int32 {
	for left := len(i.Next); left > 0 && i.Next[s] != graph.None; left-- {
		s = i.Next[s]
	}
	return s
}

// followStrays follows only the LIDs that leave the expected paths. If they too never go up after
// going down, even to be dropped later, the ranks of the switches prove that there is no cycle.
func followStrays(in Input, stray []bool) (found Findings, ranked bool) {
	rank := in.Hops.Rule().Rank
	var turned atomic.Bool
	found = inspect(in, stray, func(i *inspector) {
		for s, next := range i.Next {
			if next != graph.None && rank[next] > rank[s] && i.Next[next] != graph.None && rank[i.Next[next]] < rank[next] {
				turned.Store(true)
			}
		}
	})
	return found, !turned.Load()
}

// followAll looks for a cycle among the turns of all traffic and, if there is one, among those of the hosts.
func followAll(in Input) Findings {
	wires := in.Wires
	if wires == nil {
		wires = wiring.New(in.Graph.Fabric, nil, in.Workers)
	}
	tables := [][]*lft.Row{wires.Rows(in.Tables)}
	if in.Unconfirmed != nil {
		tables = append(tables, wires.Rows(in.Unconfirmed))
	}
	failures := failures{wires: wires, arrivals: make([]*wiring.Arrivals, in.Workers), lids: make([]bool, len(wires.Home))}
	traffic, vls := dependency.Traffic{Wires: wires, Lanes: in.Lanes, Scope: dependency.AllTraffic}, int32(in.Lanes.VLs())
	var cycle []int32
	if !failures.scan(traffic, in.Workers, tables) {
		cycle = traffic.Turns(in.Workers, failures.note, tables...).Sort(nil)
	}
	found := inspect(in, failures.lids, func(*inspector) {})
	found.BrokenHost = int(failures.hostRoutes.Load()) - found.UnjudgedHost
	if cycle != nil {
		found.Among, traffic.Scope = dependency.AllTraffic, dependency.HostTraffic
		if narrower := traffic.Turns(in.Workers, nil, tables...).Sort(nil); narrower != nil {
			found.Among, cycle = dependency.HostTraffic, narrower
		}
	}
	for _, vertex := range cycle {
		s, port := wires.Split(vertex / vls)
		found.Cycle = append(found.Cycle, Channel{topology.End{Node: wires.Switches[s].Node, Port: port}, uint8(vertex % vls)})
	}
	return found
}

// failures holds what does not arrive under some mixture of the tables.
type failures struct {
	wires      *wiring.Map
	arrivals   []*wiring.Arrivals
	lids       []bool
	hostRoutes atomic.Int64
}

// scan is the quick way. It reports whether it has proved that there is no cycle, and only then notes the failures.
func (f *failures) scan(traffic dependency.Traffic, workers int, tables [][]*lft.Row) bool {
	if len(tables) > 1 || !traffic.CanScan() {
		return false
	}
	turns, dropped := traffic.Scan(workers, tables[0])
	if turns.Sort(nil) != nil {
		return false
	}
	sheets := make([][]wiring.Sheet, workers)
	parallel.Run(workers, len(dropped), func(worker, block int) {
		if dropped[block] == 0 {
			return
		}
		if sheets[worker] == nil {
			sheets[worker] = []wiring.Sheet{f.wires.NewSheet()}
		}
		sheets[worker][0].Load(tables[0], block)
		f.note(worker, block, sheets[worker])
	})
	return true
}

func (f *failures) note(worker, block int, sheets []wiring.Sheet) []uint64 {
	if f.arrivals[worker] == nil {
		f.arrivals[worker] = wiring.NewArrivals(f.wires)
	}
	a, hostLIDs := f.arrivals[worker], f.wires.HostLIDs(block)&^f.wires.UnseenLIDs(block)
	a.Find(block, math.MaxUint64, sheets...)
	failing, routes := uint64(0), 0
	for s, sw := range f.wires.Switches {
		if sw.Present {
			failing, routes = failing|^a.Arrives[s], routes+int(sw.Hosts)*bits.OnesCount64(hostLIDs&^a.Arrives[s])
		}
	}
	for i := range graph.BlockSize {
		f.lids[block*graph.BlockSize+i] = failing>>i&1 != 0
	}
	f.hostRoutes.Add(int64(routes))
	return nil
}
