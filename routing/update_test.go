package routing

import (
	"bytes"
	"cmp"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/weft-sm/weft/hw/topology"
	"github.com/weft-sm/weft/routing/lft"
)

// checkUpdate follows every packet through every mixture that a wave can leave. It returns the tables after each wave.
func checkUpdate(t *testing.T, update *Update, plan *Plan, in Installed) (states []Tables) {
	t.Helper()
	r, to := newReferee(in.Fabric), plan.Tables()
	verdict := plan.Verify(to)
	m := &mixture{referee: r, hostsOnly: verdict.CreditLoopWithSwitches}
	if in.Tree != nil && !update.StopsMulticast() {
		m.multicast = r.everyone(in.Tree)
	}
	old, held := cmp.Or(in.Plan, plan), slices.Clone(in.Tables)
	if sls, tables := differ(slsOf(old.fabric, old), slsOf(plan.fabric, plan)); !sls && !tables {
		old = plan // which also knows what is new
	}
	m.tables, m.vls, m.sls = possible(held, in.Frozen), []*Plan{old}, []*Plan{old}
	loopedBefore, stopped := m.hasCreditLoop(), map[[2]int]int{}
	for wave := 0; ; wave++ {
		if wave == update.SLWave() {
			m.tables, m.vls, m.sls = possible(held, in.Frozen), []*Plan{old, plan}, []*Plan{old, plan}
			if !verdict.CreditLoop && (!loopedBefore || wave > 0) && m.hasCreditLoop() {
				t.Fatalf("a credit loop while the SL-to-VL tables change before wave %d", wave)
			}
			m.vls, m.sls = m.vls[1:], m.sls[1:]
		}
		if wave == update.Waves() {
			break
		}
		next, written := slices.Clone(held), update.Switches(wave)
		for _, node := range r.switches {
			row := update.Row(wave, node)
			if (row != nil) != slices.Contains(written, node) || row != nil && slices.ContainsFunc(in.Frozen, func(f Frozen) bool { return f.Node == node }) {
				t.Fatalf("wave %d: Row and Switches disagree on node %d, or it is frozen", wave, node)
			}
			next[node] = cmp.Or(row, next[node])
		}
		m.tables = append(possible(held, in.Frozen), next)
		if loopedBefore && wave == 0 {
			m.tables = possible(next, in.Frozen)
		}
		if !verdict.CreditLoop && m.hasCreditLoop() {
			t.Fatalf("a credit loop in wave %d of %d", wave, update.Waves())
		}
		m.tables = append(possible(held, in.Frozen), next)
		noteStops(t, m, in, to, stopped)
		held, states = next, append(states, next)
	}
	for _, node := range r.switches {
		if !bytes.Equal(held[node].Bytes(), to[node].Bytes()) {
			t.Fatalf("node %d does not end with its new row", node)
		}
	}
	routes := 0
	for _, hosts := range stopped {
		routes += hosts
	}
	if routes != update.Stops() {
		t.Fatalf("%d routes between hosts stop, but the update says %d", routes, update.Stops())
	}
	return states
}

// noteStops adds the routes between hosts that arrive before and after, but may not in between.
func noteStops(t *testing.T, m *mixture, in Installed, to Tables, stopped map[[2]int]int) {
	t.Helper()
	first, last := &mixture{referee: m.referee, tables: possible(in.Tables, in.Frozen)}, &mixture{referee: m.referee, tables: possible(to, in.Frozen)}
	for lid, owner := range m.owners {
		before, after := first.fates(lid), last.fates(lid)
		for node, during := range m.fates(lid) {
			if during == circles && !slices.Contains(slices.Collect(maps.Values(before)), circles) {
				t.Fatalf("LID %d can go round for ever from node %d", lid, node)
			}
			if during != arrives && before[node] == arrives && after[node] == arrives && !m.isSwitch(owner.Node) {
				stopped[[2]int{lid, int(node)}] = m.hosts(node)
			}
		}
	}
}

func checkOrder(t *testing.T, router *Router, plan *Plan, in Installed) *Update {
	t.Helper()
	update := router.Order(plan, in)
	checkUpdate(t, update, plan, in)
	return update
}

// installedOn describes a fabric that has a plan's tables and tree.
func installedOn(f *topology.Fabric, plan *Plan) Installed {
	return Installed{Fabric: f, Tables: plan.Tables(), Plan: plan, Tree: plan.MulticastTree()}
}

// checkBareUpdate is for tables on one VL that no plan goes with.
func checkBareUpdate(t *testing.T, f *topology.Fabric, from, to Tables) *Update {
	t.Helper()
	judge := planned(t, f, using("minhop"))
	judge.filling, judge.tables = nil, to
	update := routerFor(t, Options{}).OrderUpdate(f, from, to)
	checkUpdate(t, update, judge, Installed{Fabric: f, Tables: from})
	return update
}

func TestUpdatesBetweenUnrelatedTables(t *testing.T) {
	for seed := range uint64(24) {
		rng := rand.New(rand.NewPCG(seed, 4))
		whole := generated(t, []string{"torus:9,1,1,1", "random:16,4,1", "fattree3:4", "dragonfly:3,1,1"}[seed%4], 0)
		var sides [2]Tables
		for side := range sides {
			// Routing around a cable that is really there is how one is drained.
			faults := &saboteur{whole: whole, rng: rng}
			for range 3 {
				faults.strike()
			}
			sides[side] = slices.Clone(planned(t, faults.fabric(), using([]string{"updn", "minhop", "dnup"}[rng.IntN(3)])).Tables())
		}
		for _, node := range newReferee(whole).switches {
			if sides[1][node] == nil {
				sides[1][node] = lft.New(bytes.Repeat([]byte{0xff}, 128))
			}
			if rng.IntN(12) == 0 {
				sides[0][node] = nil
			}
		}
		checkBareUpdate(t, whole, sides[0], sides[1])
	}
}

func TestWaveCounts(t *testing.T) {
	f := generated(t, "fattree3:6", 0)
	tables := planned(t, f, using("minhop")).Tables()
	scattered := planned(t, f, Options{Engines: []string{"minhop"}, ScatterPorts: 7}).Tables()
	if entries, _ := changedEntries(tables, scattered); entries == 0 {
		t.Fatal("scattering changed nothing")
	}
	for name, c := range map[string]struct {
		from  Tables
		waves int
	}{"cold": {make(Tables, len(tables)), 1}, "unchanged": {tables, 0}, "among shortest paths": {scattered, 1}} {
		if got := checkBareUpdate(t, f, c.from, tables).Waves(); got != c.waves {
			t.Errorf("%s: %d waves, want %d", name, got, c.waves)
		}
	}
}

func TestRestoredRoutesAreWrittenFirst(t *testing.T) {
	f := generated(t, "fattree2:8", 0)
	r, to := newReferee(f), planned(t, f, using("updn")).Tables()
	from := slices.Clone(planned(t, f, Options{Engines: []string{"updn"}, ScatterPorts: 7}).Tables())
	var blank int32
	for node := range r.hostPort {
		blank = max(blank, node)
	}
	from[blank] = nil
	if order := routerFor(t, Options{}).OrderUpdate(f, from, to).Switches(0); len(order) < 2 || order[0] != blank {
		t.Errorf("the blank leaf is node %d, but the order is %v", blank, order)
	}
}

func BenchmarkOrderRebalance(b *testing.B) {
	for _, spec := range []string{"fattree3:24", "fattree3:56"} {
		b.Run(spec, func(b *testing.B) {
			f := generated(b, spec, 0)
			in, plan := installedOn(f, planned(b, f, using("updn"))), planned(b, f, Options{})
			plan.Tables()
			for b.Loop() {
				b.ReportMetric(float64(routerFor(b, Options{}).Order(plan, in).Waves()), "waves")
			}
		})
	}
}

// BenchmarkOrderOffTheTree reports the share of the routes between hosts that an update stops.
func BenchmarkOrderOffTheTree(b *testing.B) {
	for _, spec := range []string{"torus:6,6,6,2", "dragonfly:8,2,2", "random:64,8,4"} {
		whole, router := generated(b, spec, 0), routerFor(b, Options{})
		first, r := planned(b, whole, Options{}), newReferee(whole)
		f := (&saboteur{whole: whole, rng: rand.New(rand.NewPCG(0, 1))}).cutOne()
		cut, hosts := repaired(b, router, f, first.Tables(), first), float64(len(r.owners)-len(r.switches))
		run := func(name string, plan *Plan, in Installed) {
			b.Run(spec+"/"+name, func(b *testing.B) {
				for b.Loop() {
					update := router.Order(plan, in)
					b.ReportMetric(float64(update.Waves()), "waves")
					b.ReportMetric(100*float64(update.Stops())/(hosts*(hosts-1)), "%stopped")
				}
			})
		}
		run("cut", cut, installedOn(f, first))
		run("return", first, installedOn(whole, cut))
		run("reroute", planned(b, f, Options{}), installedOn(f, cut))
		run("updn", first, installedOn(whole, planned(b, whole, using("updn"))))
	}
}

func TestFatTreeUpdatesStopNothingAndTakeFewWaves(t *testing.T) {
	whole, router := generated(t, "fattree3:6", 0), routerFor(t, Options{})
	first := repaired(t, router, whole, nil, nil)
	if u := checkOrder(t, router, first, installedOn(whole, planned(t, whole, using("updn")))); u.Waves() != 1 || u.Stops() > 0 {
		t.Errorf("a rebalance takes %d waves and stops %d routes", u.Waves(), u.Stops())
	}
	for seed := range uint64(12) {
		faults := &saboteur{whole: whole, rng: rand.New(rand.NewPCG(seed, 5))}
		faults.out = []topology.End{faults.pick(true)}
		f := faults.fabric()
		after := repaired(t, router, f, first.Tables(), first)
		for name, u := range map[string]*Update{
			"cut":          checkOrder(t, router, after, installedOn(f, first)),
			"drained":      checkOrder(t, router, after, installedOn(whole, first)),
			"brought back": checkOrder(t, router, first, installedOn(whole, after)),
		} {
			if u.Stops() > 0 || u.Waves() > 5 || name == "cut" && u.StopsMulticast() {
				t.Errorf("cable %v %s: %d waves stop %d routes; multicast %v", faults.out, name, u.Waves(), u.Stops(), u.StopsMulticast())
			}
		}
	}
}

func TestTheRefereeSeesTheCreditLoopOfAnUnorderedUpdate(t *testing.T) {
	whole := generated(t, "torus:8,1,1,1", 0)
	from := planned(t, (&saboteur{whole: whole, out: []topology.End{{Node: 0, Port: 1}}}).fabric(), Options{})
	to := planned(t, (&saboteur{whole: whole, out: []topology.End{{Node: 4, Port: 1}}}).fabric(), Options{})
	if m := (&mixture{referee: newReferee(whole), tables: []Tables{from.Tables(), to.Tables()}, vls: []*Plan{to}, sls: []*Plan{to}}); !m.hasCreditLoop() {
		t.Error("a ring that is open in either of two places has no loop")
	}
	// The routes over the one cable must go before any can take the other, so some have to stop.
	if u := checkOrder(t, routerFor(t, Options{}), to, installedOn(whole, from)); u.Stops() == 0 || u.Stops() > 32 || !u.StopsMulticast() {
		t.Errorf("%d of the 32 routes over the cable stop; multicast %v", u.Stops(), u.StopsMulticast())
	}
}

func TestCablesThatGoAndReturnCloseNoCreditLoop(t *testing.T) {
	eachSeed(t, func(t *testing.T, rng *rand.Rand, whole *topology.Fabric, options Options) {
		router, faults := routerFor(t, options), &saboteur{whole: whole, rng: rng}
		plan := repaired(t, router, whole, nil, nil)
		for range 1 + rng.IntN(2) {
			faults.out = append(faults.out, faults.pick(true))
		}
		f := faults.fabric()
		in := installedOn(f, plan)
		if rng.IntN(2) == 0 && len(newReferee(f).switches) == len(newReferee(whole).switches) {
			in.Fabric = whole // they are only drained
		}
		plan = around(t, router, f, in)
		checkOrder(t, router, plan, in)
		in = installedOn(whole, plan)
		plan = around(t, router, whole, in)
		checkOrder(t, router, plan, in)
		checkOrder(t, router, repaired(t, router, whole, nil, nil), installedOn(whole, plan))
	})
}

func TestAChangeOfEngineClosesNoCreditLoop(t *testing.T) {
	eachSeed(t, func(t *testing.T, rng *rand.Rand, f *topology.Fabric, options Options) {
		others := append([]Options{using("minhop"), using("sssp"), using("dnup")}, safeOptions...)
		old := planned(t, f, others[rng.IntN(len(others))])
		router, in := routerFor(t, options), installedOn(f, old)
		if rng.IntN(4) == 0 && old.VLs() == 1 {
			in.Plan, in.Tree = nil, nil
		}
		plan := repaired(t, router, f, nil, nil)
		update := router.Order(plan, in)
		in.Plan = old
		checkUpdate(t, update, plan, in)
		options.Workers = 1
		if alone := routerFor(t, options).Order(plan, in); in.Tree != nil && !sameUpdate(f, update, alone) {
			t.Error("the order depends on the number of cores")
		}
	})
}

func sameUpdate(f *topology.Fabric, a, b *Update) bool {
	for wave := range max(a.Waves(), b.Waves()) {
		for node := range int32(len(f.Nodes)) {
			if !a.Row(wave, node).Equal(b.Row(wave, node)) || !slices.Equal(a.Switches(wave), b.Switches(wave)) {
				return false
			}
		}
	}
	return true
}

// abandon returns what is installed if an update stops within one of its waves.
func abandon(rng *rand.Rand, update *Update, plan *Plan, in Installed) Installed {
	in.Tables = slices.Clone(in.Tables)
	if update.StopsMulticast() {
		in.Tree = nil
	}
	for wave, last := 0, rng.IntN(max(update.Waves(), 1)); wave <= last; wave++ {
		if wave == update.SLWave() {
			in.Plan = plan
		}
		for _, node := range update.Switches(wave) {
			row := update.Row(wave, node)
			mixed := row.Edit(row.Blocks())
			for block := range row.Blocks() {
				if wave == last && rng.IntN(2) == 0 {
					mixed.SetBlock(block, in.Tables[node].Block(block))
				}
			}
			in.Tables[node] = mixed.Row()
		}
	}
	return in
}

func TestAnAbandonedUpdateIsASafeStartForTheNext(t *testing.T) {
	eachSeed(t, func(t *testing.T, rng *rand.Rand, whole *topology.Fabric, options Options) {
		router, faults := routerFor(t, options), &saboteur{whole: whole, rng: rng}
		in := installedOn(whole, planned(t, whole, safeOptions[rng.IntN(len(safeOptions))]))
		plan := repaired(t, router, whole, nil, nil)
		for range 2 {
			in = abandon(rng, router.Order(plan, in), plan, in)
			faults.out = append(faults.out, faults.pick(true))
			in.Fabric = faults.fabric()
			plan = around(t, router, in.Fabric, in)
			if rng.IntN(3) == 0 {
				plan = repaired(t, router, in.Fabric, nil, nil)
			}
			checkRepair(t, in.Fabric, plan.Tables(), plan)
			checkOrder(t, router, plan, in)
			if gaps := plan.Verify(plan.Tables()).BrokenOtherRoutes; gaps > 0 && plan.Engine() != "updn" && in.Plan.Engine() != "updn" {
				t.Errorf("%d routes from or to switches stay stopped", gaps)
			}
		}
	})
}
