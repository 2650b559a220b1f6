package routing

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/weft-sm/weft/hw/topology"
)

func checkQuality(t *testing.T, name string, plan *Plan, load int, bisection float64) {
	t.Helper()
	v, q := plan.Verify(plan.Tables()), measured(t, plan)
	if plan.Engine() != "ftree" || v.BrokenHostRoutes+v.BrokenSMRoutes+v.BrokenOtherRoutes > 0 || v.CreditLoopWithSwitches {
		t.Errorf("%s: %s got %+v", name, plan.Engine(), v)
	}
	if q.MaxLinkLoad > load || q.Bisection < bisection {
		t.Errorf("%s: %+v, but the load may be %d and the bisection must be %.3f", name, q, load, bisection)
	}
}

func TestQualityOnGeneratedTrees(t *testing.T) {
	checkQuality(t, "small", planned(t, generated(t, "fattree3:12", 0), Options{}), 426, 0.54)
	checkQuality(t, "heavily cut", planned(t, generated(t, "fattree3:12/cut=100", 0), Options{}), 1100, 0.45)
	if !testing.Short() {
		checkQuality(t, "intact", planned(t, generated(t, "fattree3:24", 0), Options{}), 3444, 0.505)
		checkQuality(t, "cut", planned(t, generated(t, "fattree3:24/cut=70", 0), Options{}), 5000, 0.495)
	}
}

// Under full bisection bandwidth a cable need carry no more than the routes to one host.
func TestFullTreesPutOneDestinationOnEachCable(t *testing.T) {
	for name, build := range map[string]func(site){
		"four levels":     func(s site) { s.addTree(3, 1, []int{3, 3, 4}, []int{3, 3, 3}) },
		"parallel cables": func(s site) { s.addTree(6, 2, []int{4, 5}, []int{3, 4}) },
		"double cables":   func(s site) { s.addTree(4, 2, []int{2, 4}, []int{2, 2}) },
		"triple cables":   func(s site) { s.addTree(6, 3, []int{2, 2, 3}, []int{2, 2, 2}) },
		"directors":       func(s site) { s.addDirectors(4, 6, 6, 2, 3, 6) },
	} {
		s, rng := newSite(), rand.New(rand.NewPCG(1, 1))
		build(s)
		s.scramble(rng)
		scatterLIDs(s.finish(t, 0), rng, 0)
		r := newReferee(s.Fabric)
		checkQuality(t, name, planned(t, s.Fabric, Options{}), len(r.owners)-len(r.switches)-1, 0.5)
	}
}

func TestUnevenTreesComeCloseToTheLoadThatTheirCablesForce(t *testing.T) {
	s, rng := newSite(), rand.New(rand.NewPCG(2, 2))
	leaves, spines := s.addLeaves(16, 12), s.addSwitches(6)
	s.join(leaves, spines, 2)
	s.addHosts(spines[0], 3)
	s.addAggregationNodes()
	for i, leaf := range leaves {
		for cut := range i % 3 {
			s.Disconnect(topology.End{Node: leaf, Port: uint8(13 + (i+5*cut)%12)})
		}
	}
	s.scramble(rng)
	// The worst leaf has 13 hosts, 204 elsewhere to send to, and 10 uplinks.
	const forced = 13 * 204 / 10
	checkQuality(t, "adapters on spines", planned(t, s.finish(t, 0), Options{}), forced*5/4, 0.58)
}

func TestAFatTreeStaysOnFtreeWhenItLosesACableOrALeaf(t *testing.T) {
	whole := generated(t, "fattree3:8", 0)
	for _, lost := range []topology.End{
		{Node: nodeNamed(t, whole, "leaf-0-0"), Port: 5}, {Node: nodeNamed(t, whole, "core-3"), Port: 2},
		{Node: nodeNamed(t, whole, "leaf-3-1")}, {Node: nodeNamed(t, whole, "spine-0-2")}, {Node: nodeNamed(t, whole, "core-7")},
	} {
		f := (&saboteur{whole: whole, out: []topology.End{lost}}).fabric()
		for _, o := range []Options{{}, using("ftree", noFallback)} {
			plan := planned(t, f, o)
			checkQuality(t, whole.Nodes[lost.Node].Description, plan, 190, 0.55)
			if n := newReferee(f).detours(plan.Tables()); n > 0 {
				t.Errorf("%d detours without %v", n, lost)
			}
		}
	}
}

func TestACoreCutOffFromTheManagersPodStillReachesIt(t *testing.T) {
	f := generated(t, "fattree3:4", 0)
	core := nodeNamed(t, f, "core-1")
	f.Disconnect(topology.End{Node: core, Port: 1})
	r := newReferee(f)
	if r.distances(r.leafOf(f.Origin))[core] != 4 {
		t.Fatal("the core still has an up/down path to the manager")
	}
	for _, o := range []Options{{}, using("updn"), using("dnup"), {Engines: []string{"updn"}, RootGUIDs: guidsOf(t, f, "core-0", "core-1", "core-2", "core-3")}} {
		plan := planned(t, f, o)
		_, there := r.walk(plan.Tables(), core, int(f.Port(f.Origin).LID))
		_, back := r.walk(plan.Tables(), r.leafOf(f.Origin), int(f.Nodes[core].Ports[0].LID))
		checkPromise(t, f, plan)
		if there != arrives || back != arrives {
			t.Errorf("%s loses the core's traps", plan.Engine())
		}
	}
}

// minhop gives each uplink the same number of LIDs, but those that really pass all take the same one.
func TestLoadIsCountedInRoutesBetweenHostsNotInLIDs(t *testing.T) {
	f := generated(t, "fattree3:8", 0)
	spine := nodeNamed(t, f, "spine-2-1")
	for engine, want := range map[string]struct{ busy, load int }{"minhop": {1, 448}, "auto": {4, 124}} {
		plan := planned(t, f, using(engine))
		loads, err := PortLoads(f, plan.Tables())
		if err != nil {
			t.Fatal(err)
		}
		busy := len(slices.DeleteFunc(loads[spine][5:], func(load int64) bool { return load == 0 }))
		if q := measured(t, plan); busy != want.busy || q.MaxLinkLoad != want.load {
			t.Errorf("%s uses %d of 4 uplinks: %+v", engine, busy, q)
		}
	}
}

func TestShiftsInHostOrderShareNoCable(t *testing.T) {
	s := newSite()
	s.addTree(3, 1, []int{3, 4}, []int{3, 3})
	s.scramble(rand.New(rand.NewPCG(3, 3)))
	s.Disconnect(topology.End{Node: newReferee(s.Fabric).switches[1], Port: 2})
	f := s.finish(t, 0)
	plan, r := planned(t, f, Options{}), newReferee(f)
	order := plan.HostOrder()
	if len(order) != 36 || !slices.Contains(order, topology.End{}) {
		t.Fatalf("35 hosts and one gap are ordered as %v", order)
	}
	for shift := range order {
		taken := map[topology.End]bool{}
		for i, from := range order {
			if to := order[(i+shift)%len(order)]; from.Port != 0 && to.Port != 0 {
				exits, _ := r.walk(plan.Tables(), r.leafOf(from), int(f.Port(to).LID))
				for _, exit := range exits {
					if taken[exit] {
						t.Fatalf("shift %d uses %v twice", shift, exit)
					}
					taken[exit] = true
				}
			}
		}
	}
}

func TestPreferredPortsDoNotDependOnWhoElseHasBooted(t *testing.T) {
	whole := generated(t, "fattree3:8", 0)
	final, r := planned(t, whole, Options{}).Tables(), newReferee(whole)
	early := generated(t, "fattree3:8", 0)
	for lid, owner := range r.owners {
		if !r.isSwitch(owner.Node) && owner != whole.Origin && lid%23 != 0 {
			early.Disconnect(owner)
		}
	}
	plan, compared := planned(t, early, Options{}), 0
	for lid, owner := range r.owners {
		for leaf := range r.hostPort {
			exits, _ := r.walk(final, leaf, lid)
			for _, exit := range exits[:len(exits)/2] {
				compared++
				if !r.isSwitch(owner.Node) && plan.prefer(exit.Node, whole.Port(owner).Peer, 0) != exit.Port {
					t.Fatalf("LID %d would not leave by %v", lid, exit)
				}
			}
		}
	}
	if compared == 0 {
		t.Error("no route went up")
	}
}

func TestComputeAndIONodeFilesShapeTheTree(t *testing.T) {
	s := newSite()
	leaves, spines := s.addLeaves(4, 2), s.addSwitches(2)
	s.join(leaves, spines, 1)
	compute := len(s.Nodes)
	s.addHosts(spines[0], 9)
	s.addHosts(spines[1], 9)
	f := s.finish(t, 0)
	var computeGUIDs, ioGUIDs []uint64
	for i, node := range f.Nodes {
		if len(node.Ports) == 2 && i < compute {
			computeGUIDs = append(computeGUIDs, node.Ports[1].GUID)
		} else if len(node.Ports) == 2 {
			ioGUIDs = append(ioGUIDs, node.Ports[1].GUID)
		}
	}
	for _, o := range []Options{{ComputeGUIDs: computeGUIDs}, {IOGUIDs: ioGUIDs, MaxReverseHops: 1}} {
		plan := planned(t, f, o)
		checkPromise(t, f, plan)
		order := plan.HostOrder()
		if len(order) != 8 || slices.ContainsFunc(order, func(e topology.End) bool { return int(e.Node) >= compute }) || noted(plan, "reverse") {
			t.Errorf("the order is %v: %v", order, plan.Notes())
		}
	}
}

func TestTooFewReverseHopsAreReportedButCutNobodyOff(t *testing.T) {
	s := newSite()
	tops := s.addTree(3, 1, []int{2, 2}, []int{2, 2})
	s.addHosts(tops[0], 1)
	s.addHosts(tops[3], 1)
	f := s.finish(t, 0)
	plan := planned(t, f, Options{MaxReverseHops: 1, IOGUIDs: []uint64{f.Nodes[len(f.Nodes)-1].GUID}})
	checkPromise(t, f, plan)
	if !noted(plan, "up to 2 reverse hops") {
		t.Errorf("%v", plan.Notes())
	}
}

func TestTwoSwappedCablesCostLittle(t *testing.T) {
	for _, ends := range [][2]string{{"core-0", "core-20"}, {"leaf-0-0", "leaf-5-3"}} {
		f := generated(t, "fattree3:12", 0)
		a, b := topology.End{Node: nodeNamed(t, f, ends[0]), Port: 8}, topology.End{Node: nodeNamed(t, f, ends[1]), Port: 11}
		farA, farB := f.Port(a).Peer, f.Port(b).Peer
		f.Connect(a, farB, f.Port(a).Rate)
		f.Connect(b, farA, f.Port(b).Rate)
		checkQuality(t, ends[0], planned(t, f, Options{}), 426*5/4, 0.53)
	}
}
