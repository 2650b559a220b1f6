package routing

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/weft-sm/weft/hw/topology"
)

var (
	treeSeeds   = flag.Int("tree-seeds", 120, "random fabrics for the up/down engines and minhop")
	treeEngines = []string{"ftree", "updn", "dnup", "minhop"}
)

// checkPromise demands what an engine promises on a connected fabric, and that the verifier sees the same.
func checkPromise(t *testing.T, f *topology.Fabric, plan *Plan) {
	t.Helper()
	r := newReferee(f)
	found := r.judge(plan, plan.Tables())
	checkVerdict(t, plan.Verify(plan.Tables()), found)
	everyPair := plan.Engine() != "updn" && plan.Engine() != "dnup"
	if found.loops+found.brokenRequired > 0 || everyPair && found.brokenOther > 0 {
		t.Errorf("%s: %d loops, %d needed and %d other routes broken", plan.Engine(), found.loops, found.brokenRequired, found.brokenOther)
	}
	if plan.Engine() != "minhop" && found.all.cyclic() {
		t.Errorf("%s made a credit loop", plan.Engine())
	}
}

func checkVerdict(t *testing.T, v Verdict, found ruling) {
	t.Helper()
	if v.CreditLoopWithReplies != found.hosts.cyclic() || v.CreditLoopWithSwitches != found.all.cyclic() || (v.ForwardingLoops > 0) != (found.loops > 0) {
		t.Errorf("the verdict %+v differs from the referee's on loops", v)
	}
	if found.loops == 0 && (v.BrokenOtherRoutes != found.brokenOther || (v.BrokenHostRoutes+v.BrokenSMRoutes > 0) != (found.brokenRequired > 0)) {
		t.Errorf("the verdict %+v differs from %d needed and %d other routes broken", v, found.brokenRequired, found.brokenOther)
	}
	for i, channel := range v.Cycle {
		if !slices.Contains(found.all[channel], v.Cycle[(i+1)%len(v.Cycle)]) {
			t.Errorf("no route makes %v wait for the next of %v", channel, v.Cycle)
		}
	}
}

// anyTree returns an intact tree of two to four levels.
func anyTree(rng *rand.Rand) site {
	s, between := newSite(), func(low, high int) int { return low + rng.IntN(high-low+1) }
	switch rng.IntN(4) {
	case 0:
		s.addTree(between(3, 6), between(1, 3), []int{between(3, 7)}, []int{between(1, 4)})
	case 1:
		s.addTree(between(3, 4), between(1, 2), []int{between(2, 3), between(2, 4)}, []int{between(1, 3), between(1, 3)})
	case 2:
		s.addTree(3, 1, []int{2, 2, between(2, 3)}, []int{2, between(1, 2), 2})
	default:
		s.addDirectors(between(2, 3), between(2, 4), between(3, 5), between(1, 2), between(1, 3), between(1, 3))
	}
	return s
}

// anySite returns a connected fabric, mostly a tree with what real ones have, and sometimes no tree at all.
func anySite(t *testing.T, rng *rand.Rand) *topology.Fabric {
	s, lmc := anyTree(rng), uint8(rng.IntN(4)/2)
	if rng.IntN(5) == 0 {
		s = site{generated(t, []string{"torus:19,1,1,1", "torus:3,4,2,2", "random:20,4,2", "dragonfly:3,2,1"}[rng.IntN(4)], 0)}
	}
	switches := newReferee(s.Fabric).switches
	for range rng.IntN(3) {
		s.addHosts(switches[rng.IntN(len(switches))], 1)
	}
	if rng.IntN(6) == 0 {
		s.cable(switches[rng.IntN(len(switches))], switches[rng.IntN(len(switches))])
	}
	if rng.IntN(3) == 0 {
		s.addAggregationNodes()
	}
	s.scramble(rng)
	scatterLIDs(s.finish(t, lmc), rng, lmc)
	wrecker := &saboteur{whole: s.Fabric, rng: rng}
	if e := wrecker.pick(true); rng.IntN(3) == 0 {
		s.Connect(e, s.Port(e).Peer, halfRate)
	}
	for range rng.IntN(8) {
		wrecker.strike()
	}
	return wrecker.fabric()
}

func anyOptions(f *topology.Fabric, rng *rand.Rand) (o Options) {
	switches := newReferee(f).switches
	anyPort := func() SwitchPort {
		return SwitchPort{f.Nodes[switches[rng.IntN(len(switches))]].GUID, uint8(1 + rng.IntN(6))}
	}
	switch rng.IntN(12) {
	case 0:
		o.RootGUIDs = []uint64{anyPort().GUID, anyPort().GUID}
	case 1:
		o.HopWeights = map[SwitchPort]uint8{anyPort(): 2, anyPort(): 17, anyPort(): 255}
	case 2:
		o.ScatterPorts, o.ConnectRoots = 8, true
	case 3:
		o.PortShifting, o.AvoidThrottledLinks = true, true
	case 4:
		o.IgnoredPorts, o.PortOrder = []SwitchPort{anyPort()}, map[uint64][]uint8{anyPort().GUID: {5, 2, 200}}
	}
	return o
}

func TestEveryEngineKeepsItsPromiseOnRandomFabrics(t *testing.T) {
	seeds := *treeSeeds
	if testing.Short() {
		seeds /= 6
	}
	for seed := range uint64(seeds) {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
			rng := rand.New(rand.NewPCG(seed, 3))
			f := anySite(t, rng)
			other, place := reordered(f, rng)
			o := anyOptions(f, rng)
			for _, engine := range treeEngines {
				o.Engines, o.Workers = []string{engine, "updn", noFallback}, 1
				plan := planned(t, f, o)
				checkPromise(t, f, plan)
				if engine == "minhop" && o.HopWeights == nil && !o.AvoidThrottledLinks && newReferee(f).detours(plan.Tables()) > 0 {
					t.Error("minhop took a detour")
				}
				o.Workers = 3
				again := planned(t, other, o).Tables()
				for node, row := range plan.Tables() {
					if !row.Equal(again[place[node]]) {
						t.Fatalf("%s depends on the order of the nodes or the number of cores", engine)
					}
				}
			}
		})
	}
}

func TestIntactTreesGetShortestPathsFromFtree(t *testing.T) {
	for seed := range uint64(40) {
		rng := rand.New(rand.NewPCG(seed, 4))
		s := anyTree(rng)
		s.scramble(rng)
		f := s.finish(t, 0)
		plan := planned(t, f, Options{})
		if n := newReferee(f).detours(plan.Tables()); plan.Engine() != "ftree" || n > 0 {
			t.Errorf("seed %d: %s took %d detours: %v", seed, plan.Engine(), n, plan.Notes())
		}
	}
}

func TestSwitchesWithMoreThan64Links(t *testing.T) {
	s := newSite()
	s.addTree(3, 1, []int{70}, []int{2})
	wide := newSite()
	wide.addTree(70, 35, []int{3}, []int{2})
	for _, engine := range treeEngines {
		for _, f := range []*topology.Fabric{s.finish(t, 0), wide.finish(t, 0)} {
			checkPromise(t, f, planned(t, f, using(engine, noFallback)))
		}
		if q := measured(t, planned(t, wide.Fabric, using(engine))); q.MaxLinkLoad != 140 {
			t.Errorf("%s does not use all 70 uplinks: %+v", engine, q)
		}
	}
}
