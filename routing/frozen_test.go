package routing

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/weft-sm/weft/hw/topology"
	"github.com/weft-sm/weft/routing/internal/graph/rows"
)

// checkFitted holds what will really be in the fabric to the promises of RepairAround and Fit,
// and returns how many routes between hosts it may not deliver.
func checkFitted(t *testing.T, plan *Plan, in Installed) int {
	t.Helper()
	r, tables := newReferee(in.Fabric), plan.Tables()
	for _, f := range in.Frozen {
		if !tables[f.Node].Equal(in.Tables[f.Node]) {
			t.Fatalf("frozen node %d gets another row", f.Node)
		}
	}
	m := &mixture{referee: r, tables: possible(tables, in.Frozen), vls: []*Plan{plan}, sls: []*Plan{plan}, multicast: r.everyone(plan.MulticastTree())}
	lost, verdict := m.undelivered(t), plan.Verify(tables)
	if m.hasCreditLoop() || verdict.Refusal != nil || verdict.CreditLoopWithSwitches {
		t.Fatalf("credit loop: %v; verdict %+v; notes %v", m.hasCreditLoop(), verdict, plan.Notes())
	}
	if verdict.BrokenHostRoutes != lost || lost > 0 && !plan.Provisional() {
		t.Fatalf("%d routes between hosts are undelivered, but the verdict has %d; provisional: %v", lost, verdict.BrokenHostRoutes, plan.Provisional())
	}
	forwards := func(f Frozen) bool { return in.Tables[f.Node] != nil }
	if _, tables := differ(slsOf(in.Plan.fabric, in.Plan), slsOf(in.Fabric, plan)); tables && plan.VLs() > 1 && slices.ContainsFunc(in.Frozen, forwards) {
		t.Fatal("a frozen switch needs other SL-to-VL tables")
	}
	return lost
}

func fitted(t *testing.T, router *Router, f *topology.Fabric, in Installed) *Plan {
	t.Helper()
	plan, err := router.Fit(repaired(t, router, f, nil, nil), in)
	if err != nil {
		t.Fatal(err)
	}
	return plan
}

// cutOne takes out one more cable, but no switch.
func (s *saboteur) cutOne() *topology.Fabric {
	before := s.fabric()
	for range 20 {
		s.out = append(s.out, s.pick(true))
		if f := s.fabric(); len(newReferee(f).switches) == len(newReferee(before).switches) {
			return f
		}
		s.out = s.out[:len(s.out)-1]
	}
	return before
}

func TestWhatFrozenSwitchesLeaveIsSafeAndHealsAfterwards(t *testing.T) {
	eachSeed(t, func(t *testing.T, rng *rand.Rand, whole *topology.Fabric, options Options) {
		router, faults := routerFor(t, options), &saboteur{whole: whole, rng: rng}
		in := installedOn(whole, repaired(t, router, whole, nil, nil))
		frozen := []Frozen{{Node: faults.pick(true).Node}}
		for range rng.IntN(2) * rng.IntN(3) {
			frozen = append(frozen, Frozen{Node: faults.pick(true).Node})
		}
		for range 3 {
			f := faults.cutOne()
			in.Frozen = frozen
			if rng.IntN(4) > 0 {
				in.Fabric = f // or else the cable is only drained
			}
			plan := around(t, router, f, in)
			lost, untouched := checkFitted(t, plan, in), (&mixture{referee: newReferee(f), tables: []Tables{in.Tables}}).undelivered(t)
			if rng.IntN(2) == 0 {
				plan = fitted(t, router, f, in)
				if fresh := checkFitted(t, plan, in); fresh > lost {
					t.Errorf("fresh routes lose %d, and a repair only %d", fresh, lost)
				}
			}
			if lost > untouched {
				t.Errorf("%d routes are lost, and with no repair at all %d", lost, untouched)
			}
			checkOrder(t, router, plan, in)
			in = installedOn(in.Fabric, plan)
		}
		in.Fabric = faults.fabric()
		plan := around(t, router, in.Fabric, in)
		checkRepair(t, in.Fabric, plan.Tables(), plan)
		checkOrder(t, router, plan, in)
		if plan.Provisional() {
			t.Error("with nothing frozen, the plan is still provisional")
		}
	})
}

func TestUnansweredSetsAreSafeEitherWay(t *testing.T) {
	eachSeed(t, func(t *testing.T, rng *rand.Rand, whole *topology.Fabric, options Options) {
		router, faults := routerFor(t, options), &saboteur{whole: whole, rng: rng}
		thin := repaired(t, router, faults.cutOne(), nil, nil)
		in := installedOn(whole, repaired(t, router, whole, thin.Tables(), thin))
		plan := repaired(t, router, whole, nil, nil)
		update := router.Order(plan, in)
		if update.Waves() == 0 {
			return
		}
		// Some switches of one wave do not answer, and the rest of it lands.
		last := rng.IntN(update.Waves())
		in.Tables = slices.Clone(in.Tables)
		for wave := 0; wave <= last; wave++ {
			for i, node := range update.Switches(wave) {
				if row := update.Row(wave, node); wave == last && (i == 0 || rng.IntN(12) == 0) {
					in.Frozen = append(in.Frozen, Frozen{node, row})
				} else {
					in.Tables[node] = row
				}
			}
		}
		if update.SLWave() <= last {
			in.Plan = plan
		}
		if update.StopsMulticast() {
			in.Tree = nil
		}
		faults.out = nil
		if rng.IntN(2) == 0 {
			in.Fabric = faults.cutOne()
		}
		for _, plan := range []*Plan{around(t, router, in.Fabric, in), fitted(t, router, in.Fabric, in)} {
			checkFitted(t, plan, in)
			checkOrder(t, router, plan, in)
		}
	}, 105, 113)
}

func TestEverythingAtOnce(t *testing.T) {
	eachSeed(t, func(t *testing.T, rng *rand.Rand, whole *topology.Fabric, options Options) {
		router, faults := routerFor(t, options), &saboteur{whole: whole, rng: rng}
		in := installedOn(whole, repaired(t, router, whole, nil, nil))
		for range 6 {
			faults.strike()
			var silent []int32
			for range rng.IntN(3) {
				silent = append(silent, []int32{faults.anySwitch(), whole.Port(faults.pick(false)).Peer.Node}[rng.IntN(2)])
			}
			in.Fabric, in.Unread = visible(faults.fabric(), silent...)
			in.Tables, in.Frozen = slices.Clone(in.Tables), nil
			for _, node := range newReferee(in.Fabric).switches {
				if rng.IntN(16) == 0 {
					in.Frozen = append(in.Frozen, Frozen{Node: node})
				}
				if rng.IntN(32) == 0 {
					in.Tables[node] = nil
				}
			}
			told := in
			if rng.IntN(4) == 0 {
				router, told.Plan = routerFor(t, options), nil
				if err := router.RestoreSLs(in.Plan.ExportSLs()); err != nil {
					t.Fatal(err)
				}
			}
			plan := around(t, router, in.Fabric, told)
			if rng.IntN(3) == 0 {
				plan = fitted(t, router, in.Fabric, told)
			}
			checkFitted(t, plan, in)
			update := router.Order(plan, told)
			checkUpdate(t, update, plan, in)
			if rng.IntN(3) == 0 {
				in = abandon(rng, update, plan, in)
			} else {
				in = installedOn(in.Fabric, plan)
			}
			in.Tables = slices.Clone(in.Tables)
			for node := range in.Tables {
				if in.Fabric.Nodes[node].Type == 0 {
					in.Tables[node] = nil
				}
			}
		}
	}, 74, 1051)
}

func TestRoutesGoRoundAFrozenSpineThatLostACable(t *testing.T) {
	whole, router := generated(t, "fattree2:8", 0), routerFor(t, Options{})
	spine := nodeNamed(t, whole, "spine-0-1")
	f := (&saboteur{whole: whole, out: []topology.End{{Node: spine, Port: 3}}}).fabric()
	in := installedOn(f, repaired(t, router, whole, nil, nil))
	in.Frozen = []Frozen{{Node: spine}, {Node: -1}, {Node: f.Origin.Node}, {Node: 1 << 20}}
	for _, plan := range []*Plan{around(t, router, f, in), fitted(t, router, f, in)} {
		loads, _ := PortLoads(f, plan.Tables())
		if lost := checkFitted(t, plan, Installed{Fabric: f, Tables: in.Tables, Plan: in.Plan, Frozen: in.Frozen[:1]}); lost > 0 || loads[spine][5] == 0 {
			t.Errorf("%d routes are lost, and the spine carries %v", lost, loads[spine])
		}
	}
}

func TestAFrozenSwitchWithoutATableCarriesNothing(t *testing.T) {
	f, router := generated(t, "torus:4,4,1,3", 0), routerFor(t, Options{})
	in := Installed{Fabric: f, Tables: make(Tables, len(f.Nodes)), Frozen: []Frozen{{Node: 5}}}
	plan := fitted(t, router, f, in)
	checkOrder(t, router, plan, in)
	in.Plan = plan
	// Its 3 hosts reach none of the 48, and the other 45 do not reach them.
	if lost := checkFitted(t, plan, in); lost != 3*48+45*3 {
		t.Errorf("%d routes are lost", lost)
	}
}

func TestRoutesLeaveAFrozenSwitchThatHasRebooted(t *testing.T) {
	f, router := generated(t, "fattree2:8", 0), routerFor(t, Options{})
	in, spine := installedOn(f, repaired(t, router, f, nil, nil)), nodeNamed(t, f, "spine-0-1")
	in.Tables, in.Frozen = slices.Clone(in.Tables), []Frozen{{Node: spine}}
	in.Tables[spine] = nil
	if lost := checkFitted(t, around(t, router, f, in), in); lost > 0 {
		t.Errorf("%d routes are lost", lost)
	}
}

func TestALoopAmongFrozenSwitchesIsAnError(t *testing.T) {
	s := newSite()
	leaves := s.addLeaves(2, 2)
	s.join(leaves[:1], leaves[1:], 1)
	s.cable(leaves[0], leaves[0])
	f, router := s.finish(t, 0), routerFor(t, Options{})
	tables := editable(planned(t, f, Options{}).Tables())
	tables[leaves[0]][f.Nodes[leaves[1]].Ports[0].LID] = 4
	_, err := router.RepairAround(f, Installed{Tables: rows.View(tables), Frozen: []Frozen{{Node: leaves[0]}}})
	if err == nil || !strings.Contains(err.Error(), "cannot be written have a credit loop") {
		t.Errorf("got %v", err)
	}
}

func TestAFrozenSwitchThatNeedsNoChangeCostsNothing(t *testing.T) {
	whole, router := generated(t, "fattree3:6", 0), routerFor(t, Options{})
	first := repaired(t, router, whole, nil, nil)
	f := (&saboteur{whole: whole, out: []topology.End{{Node: nodeNamed(t, whole, "leaf-3-1"), Port: 4}}}).fabric()
	want, in := repaired(t, router, f, first.Tables(), first).Tables(), installedOn(f, first)
	for node, row := range want {
		if row != nil && row == in.Tables[node] {
			in.Frozen = append(in.Frozen, Frozen{Node: int32(node)})
		}
	}
	plan := around(t, router, f, in)
	if entries, _ := changedEntries(want, plan.Tables()); entries > 0 || plan.Provisional() || len(in.Frozen) == 0 {
		t.Errorf("with %d idle switches frozen, %d entries differ; provisional: %v", len(in.Frozen), entries, plan.Provisional())
	}
}
