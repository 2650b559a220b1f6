package mend

import (
	"slices"

	"github.com/weft-sm/weft/hw/topology"
	"github.com/weft-sm/weft/routing/internal/crew"
	"github.com/weft-sm/weft/routing/internal/graph"
	"github.com/weft-sm/weft/routing/internal/wiring"
)

// Survey follows every route of tables, which are indexed by node.
func Survey(f *topology.Fabric, tables [][]byte, settings Settings) *State {
	st := &State{Settings: settings, wires: wiring.New(f, nil)}
	st.rows = st.wires.Rows(tables)
	faulty, _ := st.survey(AllTraffic, nil, nil)
	st.whole = len(faulty) == 0
	st.countGaps()
	st.plant(nil)
	return st
}

// A surveyor gathers the turns and loads of some of the LIDs.
type surveyor struct {
	*column
	// taken holds the turns that each scope adds to the one before. dropped is set for a scope
	// with traffic that no VL carries.
	taken       [AllTraffic + 1]*turnSet
	dropped     [AllTraffic + 1]bool
	loads, flow []int64
	// faulty lists the LIDs that have an entry to mend.
	faulty []int
	// arrive and fail count the routes from a switch with hosts to a host.
	arrive, fail int
}

// survey sets the loads, and the turns of the widest scope up to most that has no cycle, from the
// routes that deliver. It leaves out the proposed LIDs and untried rows. It returns the LIDs
// with an entry to mend, and whether most host routes arrive.
func (st *State) survey(most Scope, proposed, untried []bool) (faulty []int, mostlyWorks bool) {
	surveyors := make([]*surveyor, st.Workers)
	for i := range surveyors {
		surveyors[i] = &surveyor{
			column: newColumn(st, untried), loads: make([]int64, len(st.wires.Channels)), flow: make([]int64, len(st.rows)),
			taken: [...]*turnSet{HostTraffic: newTurnSet(st.wires, st.vls()), AllTraffic: newTurnSet(st.wires, st.vls())},
		}
	}
	crew.Run(st.Workers, len(st.wires.Home)/graph.BlockSize, func(worker, block int) {
		for lid := block * graph.BlockSize; lid < (block+1)*graph.BlockSize; lid++ {
			if st.wires.Home[lid] >= 0 && (proposed == nil || !proposed[lid]) {
				surveyors[worker].follow(lid)
			}
		}
	})
	sum := surveyors[0]
	for _, v := range surveyors[1:] {
		sum.merge(v)
	}
	sum.taken[AllTraffic].merge(sum.taken[HostTraffic])
	sum.dropped[AllTraffic] = sum.dropped[AllTraffic] || sum.dropped[HostTraffic]
	st.load, st.turns = sum.loads, nil
	height := func(channel int32) int32 { return st.Guide.height(st.wires, channel) }
	for st.scope = most; st.scope > NoTraffic; st.scope-- {
		if !sum.dropped[st.scope] && sum.taken[st.scope].sort(height) {
			st.turns = sum.taken[st.scope]
			break
		}
	}
	slices.Sort(sum.faulty)
	return sum.faulty, sum.arrive > 0 && sum.arrive >= sum.fail
}

func (v *surveyor) merge(other *surveyor) {
	for scope := HostTraffic; scope <= AllTraffic; scope++ {
		v.taken[scope].merge(other.taken[scope])
		v.dropped[scope] = v.dropped[scope] || other.dropped[scope]
	}
	for c, load := range other.loads {
		v.loads[c] += load
	}
	v.faulty = append(v.faulty, other.faulty...)
	v.arrive, v.fail = v.arrive+other.arrive, v.fail+other.fail
}

func (v *surveyor) follow(lid int) {
	v.open(lid)
	each, faulty := share(v.wires, v.home), false
	for s := range int32(len(v.rows)) {
		sw := &v.wires.Switches[s]
		v.flow[s] = int64(sw.Hosts) * each
		switch {
		case !sw.Present:
		case v.depth(s) == broken:
			faulty = faulty || v.required(s) || v.hop(s).port != graph.NoPort
			v.fail += int(min(v.flow[s], 1))
		default:
			v.arrive += int(min(v.flow[s], 1))
		}
	}
	if faulty {
		v.faulty = append(v.faulty, lid)
	}
	for _, s := range slices.Backward(v.order) {
		if s != v.last {
			v.note(s)
		}
	}
}

// note records the first hop from s, after those of all the switches that send through it.
func (v *surveyor) note(s int32) {
	channel := v.wires.Channel(s, v.hops[s].port)
	next, flow := v.wires.Channels[channel].Peer, v.flow[s]
	v.loads[channel] += flow
	v.flow[next] += flow
	scope := AllTraffic
	if v.Lanes != nil {
		if v.weight(s) > 0 {
			scope = HostTraffic
		}
		if !v.eachOwnTurn(s, v.routeOf(s), func(u turn) bool { v.taken[scope].set(u); return true }) {
			v.dropped[scope] = true
		}
	} else if next != v.last {
		if flow > 0 {
			scope = HostTraffic
		}
		set, out := v.taken[scope], v.hops[next].port
		set.next[channel*set.words+int32(out/64)] |= 1 << (out % 64)
	}
}
