package routing

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/weft-sm/weft/hw/topology"
)

func TestRestartAdoptsTheTablesOfEveryEngine(t *testing.T) {
	for _, spec := range []string{"dragonfly:4,1,2", "torus:5,5,1,1", "random:24,4,2"} {
		for _, options := range []Options{onVLs("auto", 1), onVLs("auto", 8), onVLs("dfsssp", 0), onVLs("lash", 0)} {
			faults := &saboteur{whole: generated(t, spec, 0), rng: rand.New(rand.NewPCG(1, 1))}
			router := routerFor(t, options)
			plan := repaired(t, router, faults.whole, nil, nil)
			for cuts := range 3 {
				f := faults.fabric()
				plan = repaired(t, router, f, plan.Tables(), plan)
				adopted := repaired(t, routerFor(t, options), f, plan.Tables(), nil)
				checkRepair(t, f, plan.Tables(), adopted)
				if entries, _ := changedEntries(plan.Tables(), adopted.Tables()); entries != 0 {
					t.Errorf("%s on %s with %d cuts: a restart changed %d entries: %v", options.Engines[0], spec, cuts, entries, adopted.Notes())
				}
				faults.out = append(faults.out, faults.pick(true))
			}
		}
	}
}

func TestARestoredCableIsNotTakenForAHost(t *testing.T) {
	cut := topology.End{Node: 0, Port: 3}
	faults := &saboteur{whole: generated(t, "random:16,4,2", 0), out: []topology.End{cut}}
	router := routerFor(t, onVLs("auto", 2))
	without := repaired(t, router, faults.fabric(), nil, nil)
	with := repaired(t, router, faults.whole, without.Tables(), without)
	fromHost, _ := with.SLToVL(cut.Node, 1, 4)
	fromCable, _ := with.SLToVL(cut.Node, cut.Port, 4)
	if fromHost[0] != 0 || fromCable[0] != 1 {
		t.Errorf("a host's packets leave on VL %d, and the cable's on VL %d", fromHost[0], fromCable[0])
	}
}

func TestAHostWithFewVLsLimitsOnlyItsOwnLink(t *testing.T) {
	f := generated(t, "random:16,4,2", 0)
	toHost := f.Port(f.Origin).Peer
	f.Port(f.Origin).VLs, f.Port(toHost).VLs = 2, 2
	plan := planned(t, f, onVLs("auto", 8))
	if table, _ := plan.SLToVL(toHost.Node, 4, toHost.Port); plan.VLs() != 8 || slices.Max(table[:]) > 1 {
		t.Errorf("%d VLs, and %v towards the host", plan.VLs(), table)
	}
}

func TestALinkWithFewerVLsMakesRepairStartAgain(t *testing.T) {
	whole, router := generated(t, "torus:5,5,1,1", 0), routerFor(t, onVLs("auto", 8))
	before := repaired(t, router, whole, nil, nil)
	narrow := limitVLs(generated(t, "torus:5,5,1,1", 0), 1)
	checkSafe(t, narrow, repaired(t, router, narrow, before.Tables(), before), 1)
}

func TestHopWeightsKeepOrderedRoutesOffALink(t *testing.T) {
	f, options := generated(t, "random:16,6,2", 0), onVLs("nue", 2)
	load := func() int64 {
		loads, err := PortLoads(f, planned(t, f, options).Tables())
		if err != nil {
			t.Fatal(err)
		}
		return loads[0][3]
	}
	before := load()
	options.HopWeights = map[SwitchPort]uint8{{f.Nodes[0].GUID, 3}: 100}
	if after := load(); before == 0 || after != 0 {
		t.Errorf("the link carried %d routes, and carries %d", before, after)
	}
}
