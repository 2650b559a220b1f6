package routing

import (
	"flag"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/hw/topology"
	"github.com/weft-sm/weft/routing/internal/repair"
	"github.com/weft-sm/weft/routing/lft"
)

var repairSeeds = flag.Int("repair-seeds", 1, "rounds of fault sequences; four cover every pair of shape and engine")

func routerFor(t testing.TB, options Options) *Router {
	t.Helper()
	router, err := NewRouter(options)
	if err != nil {
		t.Fatal(err)
	}
	return router
}

func repaired(t testing.TB, router *Router, f *topology.Fabric, installed Tables, previous *Plan) *Plan {
	t.Helper()
	plan, err := router.Repair(f, installed, previous)
	if err != nil {
		t.Fatal(err)
	}
	return plan
}

func around(t testing.TB, router *Router, f *topology.Fabric, in Installed) *Plan {
	t.Helper()
	plan, err := router.RepairAround(f, in)
	if err != nil {
		t.Fatal(err)
	}
	return plan
}

func noted(plan *Plan, text string) bool {
	return slices.ContainsFunc(plan.Notes(), func(n Note) bool { return strings.Contains(n.Text, text) })
}

// checkRepair holds a repair to its promises, and reports whether it moved routes that worked.
func checkRepair(t *testing.T, f *topology.Fabric, old Tables, plan *Plan) (moved bool) {
	t.Helper()
	r, tables := newReferee(f), plan.Tables()
	found, verdict := r.judge(plan, tables), plan.Verify(tables)
	if found.brokenRequired+found.loops > 0 || verdict.Refusal != nil {
		t.Fatalf("%d required routes are broken and %d loop; verdict %+v", found.brokenRequired, found.loops, verdict)
	}
	if found.brokenOther != verdict.BrokenOtherRoutes {
		t.Fatalf("%d other routes are broken, but the verdict has %d", found.brokenOther, verdict.BrokenOtherRoutes)
	}
	if found.hosts.cyclic() != (verdict.CreditLoop || verdict.CreditLoopWithReplies) || found.all.cyclic() && !verdict.CreditLoopWithSwitches {
		t.Fatalf("credit loop %v, with switches %v; verdict %+v", found.hosts.cyclic(), found.all.cyclic(), verdict)
	}
	needless := r.needless(old, tables)
	if needless > 0 && !noted(plan, "that still worked") && !noted(plan, "afresh") {
		t.Fatalf("%d entries moved needlessly, with notes %v", needless, plan.Notes())
	}
	checkMulticast(t, r, plan, found.hosts)
	return needless > 0
}

func checkMulticast(t *testing.T, r *referee, plan *Plan, unicast waits) {
	t.Helper()
	var members []topology.End
	for node, port := range r.hostPort {
		members = append(members, r.Nodes[node].Ports[port].Peer)
	}
	tree, looped := plan.MulticastTree(), unicast.cyclic()
	ports := tree.Span(members)
	for _, from := range members {
		got := r.flood(t, plan, ports, from, unicast)
		got[from]++
		if len(got) != len(members) || slices.Max(slices.Collect(maps.Values(got))) != 1 {
			t.Fatalf("a multicast from %v to %d members reached %v", from, len(members), got)
		}
	}
	if tree.Safe() && unicast.cyclic() || !tree.Safe() && !looped && !plan.mayLoop {
		t.Fatalf("the tree says safe: %v; credit loop with multicast: %v", tree.Safe(), unicast.cyclic())
	}
}

// checkLoads compares the loads that a repair carried forward with those of a new survey.
func checkLoads(t *testing.T, plan *Plan) {
	t.Helper()
	surveyed := repair.Survey(plan.fabric, plan.tables, plan.settings())
	if got, want := plan.state().Busiest(), surveyed.Busiest(); math.Abs(got-want) > want/1e9 {
		t.Fatalf("the busiest link is thought to carry %v, but carries %v", got, want)
	}
}

func TestRepairSurvivesSequencesOfFaults(t *testing.T) {
	specs := []string{"fattree2:8", "fattree3:6", "fattree3:6/cut=6", "torus:4,4,1,1", "torus:7,1,1,1", "dragonfly:4,1,1", "dragonflyplus:3,3", "random:20,4,1"}
	for k, engine := range slices.Sorted(maps.Keys(engines)) {
		for i, spec := range specs {
			for seed := range uint64(*repairSeeds) {
				if turn := k + i + int(seed); engine != autoEngine && turn%4 != 0 || testing.Short() && turn%8 != 0 {
					continue
				}
				t.Run(fmt.Sprintf("%s/%s/%d", engine, spec, seed), func(t *testing.T) {
					options := using(engine)
					options.Lanes.VLs = 1 + 7*((i+int(seed))/2%2)
					whole := generated(t, spec, uint8(i%3/2))
					if engine == "file" {
						options.Saved.Tables = map[uint64][]byte{}
						for node, row := range planned(t, whole, using("dnup")).Tables() {
							if row != nil {
								options.Saved.Tables[whole.Nodes[node].GUID] = row.Bytes()
							}
						}
					}
					faultSequence(t, options, whole, rand.New(rand.NewPCG(seed, uint64(i))))
				})
			}
		}
	}
}

func faultSequence(t *testing.T, options Options, whole *topology.Fabric, rng *rand.Rand) {
	router, faults := routerFor(t, options), &saboteur{whole: whole, rng: rng}
	plan := repaired(t, router, whole, nil, nil)
	for step := range 8 {
		for range 1 + rng.IntN(5)/4 {
			faults.strike()
		}
		f, old, previous, before := faults.fabric(), slices.Clone(plan.Tables()), plan, plan
		switch rng.IntN(8) {
		case 0:
			previous = nil
		case 1:
			old[faults.pick(true).Node] = nil
		}
		t.Logf("step %d: without %v", step, faults.out)
		plan = repaired(t, router, f, old, previous)
		if checkRepair(t, f, old, plan) {
			t.Logf("working routes moved: %v", plan.Notes())
		}
		checkLoads(t, plan)
		update := router.Order(plan, Installed{Tables: old, Plan: previous})
		if previous != nil || !plan.ChangesSLs(before) {
			checkUpdate(t, update, plan, Installed{Fabric: f, Tables: old, Plan: previous})
		}
	}
}

func changedEntries(old, now Tables) (entries, rows int) {
	for node, row := range now {
		if row != nil && row != old[node] {
			rows++
		}
		for lid, port := range row.Bytes() {
			if entryOf(old, int32(node), lid) != port {
				entries++
			}
		}
	}
	return entries, rows
}

func TestCutsInAFatTreeMoveNothingThatWorks(t *testing.T) {
	for _, engine := range []string{"auto", "updn", "dnup", "minhop"} {
		faults := &saboteur{whole: generated(t, "fattree3:6", 0), rng: rand.New(rand.NewPCG(1, 1))}
		router := routerFor(t, using(engine))
		plan := repaired(t, router, faults.whole, nil, nil)
		for range 6 {
			faults.out = append(faults.out, faults.pick(true))
			f, old := faults.fabric(), plan.Tables()
			plan = repaired(t, router, f, old, plan)
			if checkRepair(t, f, old, plan) {
				t.Fatalf("%s moved working routes: %v", engine, plan.Notes())
			}
		}
	}
}

func TestNothingChangedKeepsEveryRow(t *testing.T) {
	f, router := generated(t, "fattree3:8/cut=9", 1), routerFor(t, Options{})
	plan := repaired(t, router, f, nil, nil)
	for _, previous := range []*Plan{plan, nil} {
		if _, rows := changedEntries(plan.Tables(), repaired(t, router, f, plan.Tables(), previous).Tables()); rows != 0 {
			t.Errorf("%d rows were copied", rows)
		}
	}
}

func TestAHostComesAndGoes(t *testing.T) {
	faults := &saboteur{whole: generated(t, "fattree3:8", 1), rng: rand.New(rand.NewPCG(2, 2))}
	router := routerFor(t, Options{})
	first := repaired(t, router, faults.whole, nil, nil)
	original := first.Tables()
	faults.out = append(faults.out, faults.pick(false))
	without := repaired(t, router, faults.fabric(), original, first)
	if entries, rows := changedEntries(original, without.Tables()); entries != 2*rows || rows != 80 {
		t.Errorf("losing a host with 2 LIDs changed %d entries in %d of 80 rows", entries, rows)
	}
	back := repaired(t, router, faults.whole, without.Tables(), without)
	if entries, _ := changedEntries(original, back.Tables()); entries != 0 {
		t.Errorf("with the host back, %d entries are not the engine's", entries)
	}
}

func TestAdoption(t *testing.T) {
	tree, ring := generated(t, "fattree3:6", 0), generated(t, "torus:6,1,1,2", 0)
	router := routerFor(t, Options{})
	for _, engine := range []string{"updn", "dnup", "minhop"} {
		foreign := planned(t, tree, using(engine)).Tables()
		plan := repaired(t, router, tree, foreign, nil)
		checkRepair(t, tree, foreign, plan)
		if _, rows := changedEntries(foreign, plan.Tables()); rows != 0 {
			t.Errorf("%d rows of valid %s tables were changed", rows, engine)
		}
	}
	looping := planned(t, ring, using("minhop")).Tables()
	plan := repaired(t, router, ring, looping, nil)
	checkRepair(t, ring, looping, plan)
	if plan.Verify(plan.Tables()).CreditLoop || !noted(plan, "have a credit loop") {
		t.Errorf("tables with a credit loop were kept; notes %v", plan.Notes())
	}
	if _, rows := changedEntries(looping, repaired(t, routerFor(t, using("minhop")), ring, looping, nil).Tables()); rows != 0 {
		t.Errorf("minhop changed %d rows of its own tables", rows)
	}
}

func TestNewSwitchAndLostCableAtOnce(t *testing.T) {
	whole, router := generated(t, "fattree2:8", 0), routerFor(t, Options{})
	before, f := repaired(t, router, whole, nil, nil), generated(t, "fattree2:8", 0)
	// The cable moves from a spine to a new switch.
	port := topology.End{Node: nodeNamed(t, f, "leaf-0-3"), Port: 6}
	f.Disconnect(port)
	f.Nodes = append(f.Nodes, topology.Node{Type: mad.Switch, GUID: 0xabc, Ports: []topology.Port{{GUID: 0xabc, LID: 60}, {}}})
	f.Connect(port, topology.End{Node: int32(len(f.Nodes) - 1), Port: 1}, f.Port(port).Rate)
	installed := append(slices.Clone(before.Tables()), nil)
	checkRepair(t, f, installed, repaired(t, router, f, installed, before))
}

func TestRoutesOfALostSpineSpreadOverTheOthers(t *testing.T) {
	whole, router := generated(t, "fattree2:36", 0), routerFor(t, Options{})
	before, f := repaired(t, router, whole, nil, nil), generated(t, "fattree2:36", 0)
	spine := nodeNamed(t, f, "spine-0-1")
	for number := range f.Nodes[spine].Ports {
		f.Disconnect(topology.End{Node: spine, Port: uint8(number)})
	}
	was := measured(t, before).MaxLinkLoad
	if now := measured(t, repaired(t, router, f, before.Tables(), before)).MaxLinkLoad; now > was*112/100 {
		t.Errorf("with 17 of 18 spines the busiest link goes from %d to %d routes", was, now)
	}
}

// Routes between top switches turn round at the first leaf, which this spine's plane then no longer reaches.
func TestARepairLeavesNoRouteToASwitchEmpty(t *testing.T) {
	whole, router := generated(t, "fattree3:16", 0), routerFor(t, Options{})
	whole.Origin = whole.Nodes[nodeNamed(t, whole, "leaf-3-3")].Ports[1].Peer
	before := repaired(t, router, whole, nil, nil)
	f := (&saboteur{whole: whole, out: []topology.End{{Node: nodeNamed(t, whole, "spine-0-3")}}}).fabric()
	plan := repaired(t, router, f, before.Tables(), before)
	found := newReferee(f).judge(plan, plan.Tables())
	if lost := found.brokenOther + found.brokenRequired + found.loops; lost > 0 || found.all.cyclic() || len(plan.Notes()) > 1 {
		t.Errorf("%d routes are lost; credit loop: %v; notes %v", lost, found.all.cyclic(), plan.Notes())
	}
}

func TestAdoptionOfGarbage(t *testing.T) {
	for seed := range uint64(24) {
		rng := rand.New(rand.NewPCG(seed, 3))
		f := generated(t, []string{"fattree3:4", "random:12,4,2", "torus:3,3,1,1"}[seed%3], 0)
		tables := slices.Clone(planned(t, f, Options{}).Tables())
		for node, row := range tables {
			if row == nil {
				continue
			}
			entries := slices.Concat(row.Bytes(), make([]byte, 64*rng.IntN(2)))
			for range []int{1, 3, 200}[seed/8] {
				entries[rng.IntN(len(entries))] = uint8(rng.IntN(9))
			}
			tables[node] = lft.New(entries[:len(entries)*min(rng.IntN(20), 1)])
		}
		checkRepair(t, f, tables, repaired(t, routerFor(t, Options{}), f, tables, nil))
	}
}

func TestRepairOfTinyFabrics(t *testing.T) {
	for _, text := range []string{
		"Hca 1 \"a\"\n[1] \"b\"[1]\n\nHca 1 \"b\"\n[1] \"a\"[1]\n",
		"Hca 1 \"a\"\n[1] \"s\"[1]\n\nSwitch 4 \"s\"\n[1] \"a\"[1]\n[2] \"s\"[3]\n[3] \"s\"[2]\n",
	} {
		f, err := topology.Parse("tiny", strings.NewReader(text))
		if err != nil || f.AssignLIDs(0) != nil {
			t.Fatal(err)
		}
		router := routerFor(t, Options{})
		plan := repaired(t, router, f, nil, nil)
		next := repaired(t, router, f, plan.Tables(), plan)
		if v := next.Verify(next.Tables()); v.Refusal != nil || v.Warnings != nil || router.OrderUpdate(f, plan.Tables(), next.Tables()).Waves() != 0 {
			t.Errorf("%q: verdict %+v", text, v)
		}
		if tree := next.MulticastTree(); !tree.Same(plan.MulticastTree()) || len(tree.Span([]topology.End{f.Origin})) > 1 {
			t.Errorf("%q: the tree changed, or spans too much", text)
		}
	}
}

func TestStrainShowsUnusedCables(t *testing.T) {
	faults := &saboteur{whole: generated(t, "fattree2:8", 0)}
	for _, node := range newReferee(faults.whole).switches {
		if strings.HasPrefix(faults.whole.Nodes[node].Description, "spine") && len(faults.out) < 3 {
			faults.out = append(faults.out, topology.End{Node: node})
		}
	}
	router := routerFor(t, Options{})
	thin := repaired(t, router, faults.fabric(), nil, nil)
	grown := repaired(t, router, faults.whole, thin.Tables(), thin)
	for plan, want := range map[*Plan]float64{thin: 1, grown: 4} {
		if got, err := router.Strain(plan); err != nil || got != want {
			t.Errorf("strain %v, %v; want %v", got, err, want)
		}
	}
}

func BenchmarkRepairOfOneCable(b *testing.B) {
	for _, spec := range []string{"fattree3:24", "fattree3:36", "fattree3:56", "fattree3:56/cut=900", "dragonfly:12,6,6"} {
		b.Run(spec, func(b *testing.B) {
			faults := &saboteur{whole: generated(b, spec, 0), rng: rand.New(rand.NewPCG(1, 1))}
			router := routerFor(b, Options{})
			plan := repaired(b, router, faults.whole, nil, nil)
			plan.Prepare()
			changed := 0
			for b.Loop() {
				b.StopTimer()
				faults.out = []topology.End{faults.pick(true)}
				f := faults.fabric()
				b.StartTimer()
				next := repaired(b, router, f, plan.Tables(), plan)
				if v := next.Verify(next.Tables()); v.Refusal != nil {
					b.Fatal(v.Refusal)
				}
				update := router.Order(next, installedOn(f, plan))
				for wave := range update.Waves() {
					for _, node := range update.Switches(wave) {
						update.Row(wave, node)
						changed++
					}
				}
			}
			b.ReportMetric(float64(changed)/float64(b.N), "rows/op")
		})
	}
}

func BenchmarkRepairBesideAnUnreadAdapter(b *testing.B) {
	faults, router := &saboteur{whole: generated(b, "fattree3:56", 0), rng: rand.New(rand.NewPCG(1, 1))}, routerFor(b, Options{})
	adapter := faults.whole.Port(faults.pick(false)).Peer.Node
	in := installedOn(faults.whole, repaired(b, router, faults.whole, nil, nil))
	in.Fabric, in.Unread = visible(faults.whole, adapter)
	in = installedOn(in.Fabric, around(b, router, in.Fabric, in))
	for b.Loop() {
		b.StopTimer()
		faults.out = []topology.End{faults.pick(true)}
		in.Fabric, in.Unread = visible(faults.fabric(), adapter)
		b.StartTimer()
		plan := around(b, router, in.Fabric, in)
		if v := plan.Verify(plan.Tables()); v.Refusal != nil || len(plan.UnseenLIDs()) != 1 {
			b.Fatal(v.Refusal, plan.UnseenLIDs())
		}
		router.Order(plan, in)
	}
}

func BenchmarkPrepare(b *testing.B) {
	for _, spec := range []string{"fattree3:24", "fattree3:56"} {
		b.Run(spec, func(b *testing.B) {
			plan := planned(b, generated(b, spec, 0), Options{})
			plan.Tables()
			for b.Loop() {
				plan.survey()
			}
		})
	}
}
