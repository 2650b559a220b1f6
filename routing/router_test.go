package routing

import (
	"math/rand/v2"
	"runtime"
	"runtime/metrics"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/hw/topology"
	"github.com/weft-sm/weft/routing/lft"
)

func generated(t testing.TB, spec string, lmc uint8) *topology.Fabric {
	t.Helper()
	f, err := topology.Generate(spec)
	if err != nil {
		t.Fatal(err)
	}
	if err := f.AssignLIDs(lmc); err != nil {
		t.Fatal(err)
	}
	return f
}

func planned(t testing.TB, f *topology.Fabric, options Options) *Plan {
	t.Helper()
	router, err := NewRouter(options)
	if err != nil {
		t.Fatal(err)
	}
	plan, err := router.Plan(f)
	if err != nil {
		t.Fatal(err)
	}
	return plan
}

func using(engines ...string) Options { return Options{Engines: engines} }

func TestChains(t *testing.T) {
	tree, ring := generated(t, "fattree2:4", 0), generated(t, "torus:7,1,1,2", 0)
	automatic := planned(t, ring, Options{}).Engine()
	for _, c := range []struct {
		f      *topology.Fabric
		chain  string
		engine string
	}{
		{tree, "auto", "ftree"},
		{tree, "ftree,minhop", "ftree"},
		{tree, "no_fallback", "ftree"},
		{tree, "file", "minhop"},
		{ring, "ftree,dnup,no_fallback", "dnup"},
		{ring, "ftree", automatic},
	} {
		if got := planned(t, c.f, using(strings.Split(c.chain, ",")...)).Engine(); got != c.engine {
			t.Errorf("%s ran %s, not %s", c.chain, got, c.engine)
		}
	}
	if plan := planned(t, ring, using("ftree")); !noted(plan, "ftree cannot route this fabric") || automatic == "minhop" {
		t.Errorf("a chain that ran out ended in %s and said %v", automatic, plan.Notes())
	}
	if _, err := routerFor(t, using("ftree", noFallback)).Plan(ring); err == nil {
		t.Error("no_fallback fell back")
	}
	if _, err := NewRouter(using("updown")); err == nil || !strings.Contains(err.Error(), "updn") {
		t.Errorf("an unknown engine gave %v", err)
	}
}

func TestBadLIDsAreRefused(t *testing.T) {
	for lid, want := range map[uint16]string{2: "both have LID 2", 0xffff: "unicast LIDs end at 49151"} {
		f := generated(t, "fattree2:4", 0)
		f.Port(f.Origin).LID = lid
		if _, err := routerFor(t, Options{}).Plan(f); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("LID %d gave %v", lid, err)
		}
	}
}

func TestTinyFabrics(t *testing.T) {
	for _, engine := range treeEngines {
		pair := newSite()
		a, b := pair.add(mad.Adapter), pair.add(mad.Adapter)
		pair.cable(a, b)
		pair.Origin = topology.End{Node: a, Port: 1}
		plan := planned(t, pair.finish(t, 0), using(engine))
		if v := plan.Verify(plan.Tables()); v.Refusal != nil || plan.Row(a) != nil {
			t.Errorf("%s on two hosts: %+v", engine, v)
		}
		for hosts := range 3 {
			lone := newSite()
			sw := lone.add(mad.Switch)
			lone.cable(sw, sw)
			lone.addHosts(sw, hosts)
			lone.Origin = topology.End{Node: sw}
			f := lone.finish(t, 1)
			checkPromise(t, f, planned(t, f, using(engine)))
		}
	}
}

func TestPortsWithoutLIDsGetNoRoutes(t *testing.T) {
	for _, engine := range treeEngines {
		f := generated(t, "fattree3:4", 0)
		host := f.Port(f.Nodes[nodeNamed(t, f, "leaf-2-1")].Ports[1].Peer)
		lid := host.LID
		host.LID = 0
		plan := planned(t, f, using(engine))
		checkPromise(t, f, plan)
		for _, row := range plan.Tables() {
			if row != nil && (row.Port(0) != 0xff || row.Port(int(lid)) != 0xff) {
				t.Fatalf("%s made the row %v", engine, row)
			}
		}
	}
}

func TestAPlanOutlivesItsRoutersNext(t *testing.T) {
	for _, engine := range treeEngines {
		router, f, other := routerFor(t, using(engine)), generated(t, "fattree3:4", 0), generated(t, "fattree2:6/cut=2", 0)
		want := planned(t, f, using(engine))
		for _, rowsAskedFor := range []int{0, len(f.Nodes) - 3, len(f.Nodes)} {
			old, _ := router.Plan(f)
			for node := range rowsAskedFor {
				old.Row(int32(node))
			}
			var group sync.WaitGroup
			group.Go(func() { old.Verify(want.Tables()) })
			repaired(t, router, other, nil, nil).Tables()
			group.Wait()
			if !slices.EqualFunc(old.Tables(), want.Tables(), (*lft.Row).Equal) {
				t.Errorf("%s filled other rows after the next plan", engine)
			}
			checkPromise(t, f, old)
		}
	}
}

func TestHopArraysAreReusedOnceAPlanHasItsRows(t *testing.T) {
	router, f := routerFor(t, using("updn")), generated(t, "fattree3:4", 0)
	first := repaired(t, router, f, nil, nil)
	arrays := first.hops.table
	// Adoption draws on a fresh plan, and fills none of its rows.
	repaired(t, router, f, first.Tables(), nil)
	if repaired(t, router, f, nil, nil).hops.table != arrays {
		t.Error("the next plan got new arrays")
	}
}

func TestFillingARowAllocatesNothing(t *testing.T) {
	for _, engine := range treeEngines {
		for lmc := range uint8(2) {
			f := generated(t, "fattree3:8/cut=3", lmc)
			plan, switches, next := planned(t, f, Options{Engines: []string{engine}, Workers: 1}), newReferee(f).switches, 0
			if plan.filling == nil {
				t.Fatalf("%s does not fill its rows on demand", engine)
			}
			// One run over all switches, because AllocsPerRun rounds its average down.
			if n := testing.AllocsPerRun(1, func() {
				for _, node := range switches[:next] {
					plan.Row(node)
				}
				next = len(switches)
			}); n != 0 {
				t.Errorf("%s allocated %v times", engine, n)
			}
		}
	}
}

func TestRowsMayBeAskedForInParallel(t *testing.T) {
	f := generated(t, "fattree3:8/cut=3", 0)
	want, plan := planned(t, f, Options{Workers: 1}).Tables(), planned(t, f, Options{Workers: 3})
	var group sync.WaitGroup
	for node := range 2 * len(f.Nodes) {
		group.Go(func() {
			if !plan.Row(int32(node / 2)).Equal(want[node/2]) {
				t.Errorf("node %d got another row", node/2)
			}
		})
	}
	group.Wait()
}

func TestARouterLeavesNothingOfOnePlanInTheNext(t *testing.T) {
	for _, engine := range []string{"ftree", "updn", "minhop"} {
		router := routerFor(t, using(engine, "updn"))
		for _, spec := range []string{"torus:40,1,1,1", "fattree3:16/cut=9", "fattree2:6", "fattree3:8/cut=30"} {
			f := generated(t, spec, 0)
			plan, err := router.Plan(f)
			if err != nil || !slices.EqualFunc(plan.Tables(), planned(t, f, using(engine, "updn")).Tables(), (*lft.Row).Equal) {
				t.Errorf("%s on %s differs on a used router: %v", engine, spec, err)
			}
		}
	}
}

func TestOneWorkerStartsNoGoroutine(t *testing.T) {
	started := func() uint64 {
		sample := []metrics.Sample{{Name: "/sched/goroutines-created:goroutines"}}
		metrics.Read(sample)
		return sample[0].Value.Uint64()
	}
	runtime.GC() // which starts the collector's
	for _, workers := range []int{1, 2} {
		before := started()
		for _, spec := range []string{"fattree3:6/cut=2", "torus:5,4,1,2"} {
			faults := &saboteur{whole: generated(t, spec, 0), rng: rand.New(rand.NewPCG(1, 1))}
			router := routerFor(t, Options{Workers: workers, Lanes: LaneOptions{VLs: 8}})
			in := installedOn(faults.whole, repaired(t, router, faults.whole, nil, nil))
			in.Fabric, in.Unread = visible(faults.cutOne(), faults.anySwitch())
			in.Frozen = []Frozen{{Node: faults.anySwitch()}}
			for _, plan := range []*Plan{around(t, router, in.Fabric, in), fitted(t, router, in.Fabric, in)} {
				plan.Verify(in.Tables)
				plan.MulticastTreeWithout([]int32{faults.anySwitch()})
				router.Order(plan, in)
				measured(t, plan)
			}
		}
		if n := started() - before; n > 0 != (workers > 1) {
			t.Errorf("%d workers started %d goroutines", workers, n)
		}
	}
}
