package routing

import (
	"bytes"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/weft-sm/weft/hw/topology"
	"github.com/weft-sm/weft/routing/internal/engine/lanes"
	"github.com/weft-sm/weft/routing/internal/engine/turns"
	"github.com/weft-sm/weft/routing/internal/graph/rows"
)

func editable(tables Tables) [][]byte {
	copied := make([][]byte, len(tables))
	for node, row := range tables {
		copied[node] = bytes.Clone(row.Bytes())
	}
	return copied
}

func TestVerifierCountsEachKindOfBrokenRoute(t *testing.T) {
	f := generated(t, "fattree2:4", 0)
	plan := planned(t, f, Options{})
	leaf, spine, last := nodeNamed(t, f, "leaf-0-2"), nodeNamed(t, f, "spine-0-1"), nodeNamed(t, f, "leaf-0-3")
	host := f.Port(f.Nodes[last].Ports[1].Peer).LID
	for name, c := range map[string]struct {
		edit func([][]byte)
		want [3]int
	}{
		"none":                    {func([][]byte) {}, [3]int{}},
		"a host's entry lost":     {func(t [][]byte) { t[leaf][host] = 0xff }, [3]int{2, 0, 0}},
		"a port that is absent":   {func(t [][]byte) { t[leaf][host] = 77 }, [3]int{2, 0, 0}},
		"the wrong host":          {func(t [][]byte) { t[last][host] = 2 }, [3]int{8, 0, 2}},
		"no way to the manager":   {func(t [][]byte) { t[spine][f.Port(f.Origin).LID] = 0 }, [3]int{0, 1, 0}},
		"a switch's entry lost":   {func(t [][]byte) { t[leaf][f.Nodes[spine].Ports[0].LID] = 0xff }, [3]int{0, 0, 1}},
		"a row that is too short": {func(t [][]byte) { t[leaf] = nil }, [3]int{16 + 12, 1, 14}},
	} {
		tables := editable(plan.Tables())
		c.edit(tables)
		v := plan.Verify(rows.View(tables))
		if got := [3]int{v.BrokenHostRoutes, v.BrokenSMRoutes, v.BrokenOtherRoutes}; got != c.want || v.Refusal != nil {
			t.Errorf("%s: broken host, manager and other routes %v, not %v; refusal %v", name, got, c.want, v.Refusal)
		}
	}
}

func TestVerifierRefusesAForwardingLoop(t *testing.T) {
	f := generated(t, "fattree2:4", 0)
	for _, engine := range []string{"ftree", "minhop"} {
		plan := planned(t, f, using(engine))
		tables, leaf := editable(plan.Tables()), nodeNamed(t, f, "leaf-0-2")
		back := f.Nodes[leaf].Ports[tables[leaf][1]].Peer
		tables[back.Node][1] = back.Port
		if v := plan.Verify(rows.View(tables)); v.ForwardingLoops != 1 || v.Refusal == nil || !strings.Contains(v.Refusal.Error(), "LID 1") {
			t.Errorf("%s: %+v", engine, v)
		}
	}
}

func TestVerifierNamesACreditLoop(t *testing.T) {
	f := generated(t, "torus:5,1,1,1", 0)
	shortest := planned(t, f, using("minhop"))
	tables := shortest.Tables()
	if v := shortest.Verify(tables); !v.CreditLoop || len(v.Cycle) != 5 || v.Refusal != nil || len(v.Warnings) != 1 {
		t.Errorf("minhop, which may loop, got %+v", v)
	}
	v := planned(t, f, using("updn")).Verify(tables)
	if v.Refusal == nil {
		t.Fatal("updn's plan accepts a credit loop")
	}
	for _, name := range []string{`"sw-0" port`, `"sw-4" port`, "0x0002c90200000030"} {
		if !strings.Contains(v.Refusal.Error(), name) {
			t.Errorf("%q does not name %s", v.Refusal, name)
		}
	}
}

// The quick proof looks only at what differs from one row to the next, so a fault must be found wherever it is.
func TestVerifierAgreesWithTheRefereeOnDamagedTables(t *testing.T) {
	loops := 0
	for seed := range uint64(60) {
		rng := rand.New(rand.NewPCG(seed, 5))
		f := generated(t, []string{"fattree3:6", "fattree3:6/cut=5", "fattree2:8"}[seed%3], 0)
		r := newReferee(f)
		plan := planned(t, f, using(treeEngines[seed%4]))
		tables := editable(plan.Tables())
		for range 1 + rng.IntN(40)*rng.IntN(2) {
			// The same wrong entry on several switches in a row makes no difference between them.
			first, lid, port := rng.IntN(len(r.switches)), 1+rng.IntN(len(r.owners)), uint8(rng.IntN(8))
			for _, node := range r.switches[first:min(first+1+rng.IntN(3), len(r.switches))] {
				tables[node][lid] = port
			}
		}
		v := plan.Verify(rows.View(tables))
		checkVerdict(t, v, r.judge(plan, rows.View(tables)))
		if v.ForwardingLoops > 0 {
			loops++
		}
	}
	if loops == 0 {
		t.Error("the damage never made a loop")
	}
}

func TestVerifierFindsEveryEntryThatACutBreaks(t *testing.T) {
	whole := generated(t, "fattree3:6", 0)
	tables := planned(t, whole, Options{}).Tables()
	for seed := range uint64(30) {
		wrecker := &saboteur{whole: whole, rng: rand.New(rand.NewPCG(seed, 6))}
		wrecker.out = []topology.End{wrecker.pick(true)}
		f := wrecker.fabric()
		plan := planned(t, f, Options{})
		v := plan.Verify(tables)
		checkVerdict(t, v, newReferee(f).judge(plan, tables))
		if v.BrokenHostRoutes == 0 {
			t.Errorf("seed %d: the cut went unnoticed", seed)
		}
	}
}

func TestVerifierFollowsLanesAndReplies(t *testing.T) {
	f := generated(t, "torus:7,1,1,1", 0)
	for name, c := range map[string]struct {
		sl   func(from, to int) int
		loop bool
	}{
		"one lane":       {func(int, int) int { return 0 }, true},
		"a dateline":     {func(from, to int) int { return max(from-to, to-from) / 4 }, false},
		"by destination": {func(_, to int) int { return to / 6 }, true},
	} {
		plan, layers := planned(t, f, using("minhop")), turns.Layers{Count: 2}
		for pair := range 7 * 7 {
			layers.Of = append(layers.Of, uint8(c.sl(pair/7, pair%7)))
		}
		g, _ := plan.graph()
		plan.mayLoop, plan.lanes = false, lanes.Layered(g, 0, layers)
		v := plan.Verify(plan.Tables())
		checkVerdict(t, v, newReferee(f).judge(plan, plan.Tables()))
		if v.CreditLoopWithReplies != c.loop || (v.Refusal != nil) != c.loop {
			t.Errorf("%s: %+v", name, v)
		}
	}
}

func TestQualityOfAFabricSmallEnoughToWorkOut(t *testing.T) {
	// Two leaves of two hosts share one spine. Two pairings of three cross it, at half a link for each flow.
	f := generated(t, "fattree2:2,1,2", 0)
	plan := planned(t, f, Options{})
	q := measured(t, plan)
	if q.MaxLinkLoad != 4 || q.MeanHops != 16.0/12 || q.WorstShift != 2 || q.Bisection < 0.62 || q.Bisection > 0.72 {
		t.Errorf("%+v", q)
	}
	loads, err := PortLoads(f, plan.Tables())
	if leaf := nodeNamed(t, f, "leaf-0-1"); err != nil || loads[leaf][3] != 4 || loads[leaf][1] != 0 {
		t.Errorf("%v, %v", loads, err)
	}
}
