package routing

import (
	"cmp"
	"fmt"
	"iter"
	"maps"
	"slices"
	"sync/atomic"

	"github.com/weft-sm/weft/hw/topology"
	"github.com/weft-sm/weft/routing/internal/engine/lanes"
	"github.com/weft-sm/weft/routing/internal/graph"
	"github.com/weft-sm/weft/routing/internal/graph/hops"
	"github.com/weft-sm/weft/routing/internal/graph/rows"
	"github.com/weft-sm/weft/routing/internal/parallel"
)

// An engine routes a fabric that has at least one switch, or says why it cannot.
type engine func(*job) (*result, error)

// A job is one fabric to route, and the parts that engines share.
type job struct {
	*graph.Graph
	options *Options
	workers int
	hops    *hops.Table
	notes   []Note
	used    [optionCount]bool
	// blank holds rows that were allocated ahead of need.
	blank [][]byte
	// tolerance, if not 0, makes search double the length of a link than which most others are over so many times faster.
	tolerance int
}

// A result is what an engine decides. It sets either rows or newFiller.
type result struct {
	// name is the engine that did the work, if it is not the one that was asked.
	name string
	// rows holds finished rows, by switch index.
	rows [][]byte
	// newFiller is called once for each worker. What it returns writes every entry of a row and allocates nothing.
	newFiller func() filler
	// hops, if not nil, holds the paths that the rows take. Its rule's ranks, if any, are what makes them safe.
	hops *hops.Table
	// lanes is nil if the engine does not care about SLs.
	lanes *lanes.Map
	// tree, if not nil, is a spanning tree whose turns are safe beside the routes: by node index,
	// the port towards the root, and 0 at the root.
	tree []uint8
	// mayLoop is set by an engine that does not promise freedom from credit loops.
	mayLoop bool
	// unknown, if not nil, reports whether a dump lacked a switch's entry for a LID.
	unknown func(s int32, lid int) bool
	prefer  preference
	// hostOrder lists compute nodes, by end index, for job placement. None is an empty position.
	hostOrder []int32
}

// A preference gives the port by which a switch would send to a host at some switch port, or 0 for no opinion.
// It depends on that position and the LID's LMC offset alone, is immutable, and names switches by node index.
type preference func(node int32, leaf topology.End, offset int) (port uint8)

type filler interface {
	Fill(s int32, row []byte)
}

func (j *job) note(format string, args ...any) {
	j.notes = append(j.notes, Note{Text: fmt.Sprintf(format, args...)})
}

func (j *job) warn(format string, args ...any) {
	if note := (Note{Text: fmt.Sprintf(format, args...), Warning: true}); !slices.Contains(j.notes, note) {
		j.notes = append(j.notes, note)
	}
}

// warnAbsent reports the GUIDs in an option that name nothing in the fabric.
func (j *job) warnAbsent(what string, guids []uint64) {
	const listed = 8
	slices.Sort(guids)
	guids = slices.Compact(guids)
	for _, guid := range guids[:min(len(guids), listed)] {
		j.warn("%s %#016x is not in the fabric; skipped", what, guid)
	}
	if len(guids) > listed {
		j.warn("%d more %ss are not in the fabric; skipped", len(guids)-listed, what)
	}
}

// search finds the shortest paths under a rule, with the lengths of the links. It replaces the last search.
func (j *job) search(rule hops.Rule) *hops.Table {
	rule.Weight = j.lengths()
	j.hops.Compute(j.Graph, rule, j.workers)
	return j.hops
}

// lengths returns those of the links, from their speeds and the operator's hop weights, or nil for all 1.
func (j *job) lengths() (lengths []uint8) {
	j.use(weightsOption, throttledOption)
	weigh := func(link int32, weight uint8) {
		if lengths == nil {
			lengths = slices.Repeat([]uint8{1}, len(j.Links))
		}
		lengths[link] = max(weight, 1)
	}
	if j.options.AvoidThrottledLinks {
		j.tolerance = 1
	}
	if j.tolerance > 0 && j.MixedRates {
		for l, link := range j.Links {
			if mbps := j.tolerance * link.Rate.Mbps(); j.mostlyFaster(link.From, mbps) && j.mostlyFaster(link.To, mbps) {
				weigh(int32(l), 2)
			}
		}
	}
	j.eachLink("hop weight GUID", maps.Keys(j.options.HopWeights), func(port SwitchPort, link int32) {
		weigh(link, j.options.HopWeights[port])
	})
	return lengths
}

// mostlyFaster reports whether at least half the links of a switch are faster than a known rate.
func (j *job) mostlyFaster(s int32, mbps int) bool {
	faster := int32(0)
	for _, link := range j.LinksOf(s) {
		if link.Rate.Mbps() > mbps {
			faster++
		}
	}
	return mbps > 0 && 2*faster >= j.Switches[s].Degree()
}

// eachLink visits those of the operator's ports that lead to another switch.
func (j *job) eachLink(what string, ports iter.Seq[SwitchPort], visit func(port SwitchPort, link int32)) {
	var absent []uint64
	for port := range ports {
		if s := j.Find(port.GUID); s == graph.None {
			absent = append(absent, port.GUID)
		} else if link := j.LinkAt(s, port.Port); link != graph.None {
			visit(port, link)
		}
	}
	j.warnAbsent(what, absent)
}

// whileAllocating does work that cannot keep every core busy, and meanwhile prepares the memory of the rows.
func (j *job) whileAllocating(work func()) {
	var done atomic.Bool
	parallel.Run(j.workers, 2, func(_, task int) {
		if task == 0 {
			defer done.Store(true)
			work()
		} else {
			rows.Prefault(j.blankRows(), done.Load)
		}
	})
}

// blankRows returns the rows that the plan will have, with any contents.
func (j *job) blankRows() [][]byte {
	if j.blank == nil {
		j.blank = rows.New(j.Graph)
	}
	return j.blank
}

// fillAll makes every row now, for an engine that goes on to improve them.
func (j *job) fillAll(newFiller func() filler) [][]byte {
	all, fillers := j.blankRows(), make([]filler, j.workers)
	parallel.Run(len(fillers), len(all), func(worker, s int) {
		if fillers[worker] == nil {
			fillers[worker] = newFiller()
		}
		fillers[worker].Fill(int32(s), all[s])
	})
	return all
}

// findEnds returns the ends that GUIDs name, in order and once each. A node's GUID names all its ends.
func (j *job) findEnds(what string, guids []uint64) []int32 {
	if len(guids) == 0 {
		return nil
	}
	byPort, byNode := make(map[uint64][]int32, len(j.Ends)), make(map[uint64][]int32, len(j.Ends))
	for i, end := range j.Ends {
		at := j.Locate(end)
		port, node := j.Fabric.Port(at).GUID, j.Fabric.Nodes[at.Node].GUID
		byPort[port], byNode[node] = append(byPort[port], int32(i)), append(byNode[node], int32(i))
	}
	var found []int32
	var absent []uint64
	listed := make([]bool, len(j.Ends))
	for _, guid := range guids {
		ends := byPort[guid]
		if ends == nil {
			ends = byNode[guid]
		}
		if ends == nil {
			absent = append(absent, guid)
		}
		for _, i := range ends {
			if !listed[i] {
				listed[i], found = true, append(found, i)
			}
		}
	}
	j.warnAbsent(what, absent)
	return found
}

// destinations returns all ends as a balancer takes them: those that the operator listed,
// then the hosts leaf by leaf, starting with the leaves that have the most, and then the switches.
func (j *job) destinations() []int32 {
	j.use(routingOrderOption)
	ends := j.findEnds("routing order GUID", j.options.RoutingOrder)
	listed := make([]bool, len(j.Ends))
	for _, i := range ends {
		listed[i] = true
	}
	add := func(first, end int32) {
		for i := first; i < end; i++ {
			if !listed[i] {
				ends = append(ends, i)
			}
		}
	}
	switches := slices.Clone(j.Switches)
	slices.SortStableFunc(switches, func(a, b graph.Switch) int { return cmp.Compare(b.Hosts(), a.Hosts()) })
	for _, sw := range switches {
		add(sw.FirstEnd+1, sw.EndEnd)
	}
	for _, sw := range switches {
		add(sw.FirstEnd, sw.FirstEnd+1)
	}
	return ends
}

// linkCosts returns what one route adds to the load of each link, in inverse proportion to its speed.
// The costs are all 1 where the speeds are all the same. A link of unknown speed counts as a fast one.
func (j *job) linkCosts() []int32 {
	const fastCost = 12
	costs := slices.Repeat([]int32{1}, len(j.Links))
	if !j.MixedRates {
		return costs
	}
	fastest := 1
	for _, link := range j.Links {
		fastest = max(fastest, link.Rate.Mbps())
	}
	for l, link := range j.Links {
		costs[l] = int32(fastCost * fastest / cmp.Or(link.Rate.Mbps(), fastest))
	}
	if slices.Max(costs) == fastCost {
		return slices.Repeat([]int32{1}, len(j.Links))
	}
	return costs
}
