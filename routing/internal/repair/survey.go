package repair

import (
	"slices"

	"github.com/weft-sm/weft/hw/topology"
	"github.com/weft-sm/weft/routing/internal/graph"
	"github.com/weft-sm/weft/routing/internal/graph/wiring"
	"github.com/weft-sm/weft/routing/internal/parallel"
	"github.com/weft-sm/weft/routing/lft"
)

// Survey follows every route of tables, which are indexed by node.
func Survey(f *topology.Fabric, tables []*lft.Row, settings Settings) *State {
	st := &State{Settings: settings, wires: wiring.New(f, nil, settings.Workers)}
	st.rows = st.wires.Rows(tables)
	faulty, _ := st.survey(AllTraffic, nil, nil)
	st.whole = len(faulty) == 0
	st.countGaps(nil)
	st.buildTree(nil)
	return st
}

// survey sets the loads, and the turns of the widest scope up to most that has no cycle, from the
// routes that deliver. It leaves out the proposed LIDs and untried rows. It returns the LIDs
// with an entry to repair, and whether most host routes arrive.
func (st *State) survey(most Scope, proposed, untried []bool) (faulty []int, mostlyWorks bool) {
	surveyors := make([]*surveyor, st.Workers)
	for i := range surveyors {
		surveyors[i] = newSurveyor(st, proposed, untried)
	}
	parallel.Run(st.Workers, len(st.wires.Home)/graph.BlockSize, func(worker, block int) { surveyors[worker].follow(block) })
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
