package routing

import (
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/weft-sm/weft/hw/topology"
)

func TestAGroupReachesItsMembersOverNoSpareCable(t *testing.T) {
	for i, spec := range []string{"fattree3:6/cut=10", "torus:4,4,1,2", "random:20,4,2"} {
		f, rng := generated(t, spec, 0), rand.New(rand.NewPCG(uint64(i), 6))
		r, plan := newReferee(f), planned(t, f, Options{})
		for range 40 {
			members := map[topology.End]bool{}
			for range 1 + rng.IntN(6) {
				members[r.owners[1+rng.IntN(len(r.owners))]] = true
			}
			listed := append(slices.Collect(maps.Keys(members)), topology.End{Node: 1 << 20, Port: 1})
			ports := plan.MulticastTree().Span(listed)
			got := r.flood(t, plan, ports, listed[0], waits{})
			got[listed[0]]++
			if !maps.EqualFunc(got, members, func(count int, _ bool) bool { return count == 1 }) {
				t.Fatalf("%s: a multicast to %v reached %v", spec, members, got)
			}
			portsAt := map[int32]int{}
			for _, port := range ports {
				portsAt[port.Node]++
			}
			if len(members) > 1 && slices.Min(slices.Collect(maps.Values(portsAt))) < 2 {
				t.Fatalf("%s: the tree of %v has a dead end: %v", spec, members, ports)
			}
		}
	}
}

func TestTheTreeChangesOnlyWhereItIsCut(t *testing.T) {
	faults := &saboteur{whole: generated(t, "fattree3:6", 0), rng: rand.New(rand.NewPCG(7, 7))}
	var everySwitch []topology.End
	for _, node := range newReferee(faults.whole).switches {
		everySwitch = append(everySwitch, topology.End{Node: node})
	}
	router := routerFor(t, Options{})
	first := repaired(t, router, faults.whole, nil, nil)
	tree := first.MulticastTree()
	ports, outcomes := tree.Span(everySwitch), map[bool]int{}
	for range 20 {
		faults.out = []topology.End{faults.pick(true)}
		next := repaired(t, router, faults.fabric(), first.Tables(), first).MulticastTree()
		cut := slices.Contains(ports, faults.out[0])
		outcomes[cut]++
		if next.Same(tree) == cut || !next.Safe() {
			t.Fatalf("cable %v is in the tree: %v; same tree: %v; safe: %v", faults.out, cut, next.Same(tree), next.Safe())
		}
		added := slices.DeleteFunc(next.Span(everySwitch), func(e topology.End) bool { return slices.Contains(ports, e) })
		if len(added) > len(ports)/8 {
			t.Errorf("losing cable %v brought in %d of %d ports", faults.out, len(added), len(ports))
		}
	}
	if len(outcomes) != 2 {
		t.Errorf("the cuts were all of one kind: %v", outcomes)
	}
}

func TestATreeKeepsOffSilentSwitches(t *testing.T) {
	eachSeed(t, func(t *testing.T, rng *rand.Rand, whole *topology.Fabric, options Options) {
		router, faults := routerFor(t, options), &saboteur{whole: whole, rng: rng}
		plan, f := repaired(t, router, whole, nil, nil), whole
		if rng.IntN(2) == 0 {
			f = faults.cutOne()
			plan = repaired(t, router, f, plan.Tables(), plan)
		}
		silent := []int32{faults.pick(true).Node, faults.pick(true).Node}[:1+rng.IntN(2)]
		r, own, tree := newReferee(f), plan.MulticastTree(), plan.MulticastTreeWithout(silent)
		if !plan.MulticastTreeWithout(nil).Same(own) || !plan.MulticastTreeWithout(append([]int32{-1, f.Origin.Node}, silent...)).Same(tree) || !tree.Safe() {
			t.Fatal("the tree depends on more than the switches, or is not safe")
		}
		ports, left := r.everyone(tree), tree.LeftOut()
		reached := slices.DeleteFunc(slices.Clone(r.switches), func(node int32) bool { return slices.Contains(left, node) })
		got := r.flood(t, plan, ports, topology.End{Node: reached[0]}, waits{})
		for _, node := range r.switches[:len(r.switches)*min(len(reached)-1, 1)] {
			if want := slices.Contains(reached[1:], node); got[topology.End{Node: node}] == 1 != want || want && slices.Contains(silent, node) {
				t.Fatalf("without %v, multicast reaches %v; left out are %v", silent, got, left)
			}
		}
		// The silent switches still have the plan's tree, and their hosts still send.
		for _, e := range r.everyone(own) {
			if slices.Contains(silent, e.Node) && r.hostPort[e.Node] != 0 {
				ports = append(ports, e)
			}
		}
		if m := (&mixture{referee: r, tables: []Tables{plan.Tables()}, vls: []*Plan{plan}, sls: []*Plan{plan}, multicast: ports}); m.hasCreditLoop() {
			t.Fatalf("the tree without %v closes a credit loop", silent)
		}
		in := installedOn(faults.cutOne(), plan)
		in.Tree = tree
		checkOrder(t, router, around(t, router, in.Fabric, in), in)
	})
}

func TestAnySwitchOfAFatTreeCanBeSilent(t *testing.T) {
	for _, spec := range []string{"fattree2:8", "fattree3:6"} {
		f := generated(t, spec, 0)
		r, plan := newReferee(f), planned(t, f, Options{})
		own := r.everyone(plan.MulticastTree())
		for _, node := range r.switches {
			tree := plan.MulticastTreeWithout([]int32{node})
			added := slices.DeleteFunc(r.everyone(tree), func(e topology.End) bool { return slices.Contains(own, e) })
			cables := len(slices.DeleteFunc(slices.Clone(own), func(e topology.End) bool { return e.Node != node || e.Port == 0 }))
			hasHosts := func(other int32) bool { return other != node && r.hostPort[other] != 0 }
			if slices.ContainsFunc(tree.LeftOut(), hasHosts) || cables == 1 && len(added)+len(tree.LeftOut()) > 1 || len(added) > len(own)/2 {
				t.Errorf("%s without %s: %v are left out, and %d of %d ports are new", spec, f.Nodes[node].Description, tree.LeftOut(), len(added), len(own))
			}
		}
	}
}

func TestSwitchesThatHangOnASilentOneAreLeftOut(t *testing.T) {
	s := newSite()
	leaves, spines := s.addLeaves(4, 2), s.addSwitches(2)
	s.join(leaves[1:], spines, 1)
	s.join(leaves[:1], spines[:1], 1)
	f := s.finish(t, 0)
	tree := planned(t, f, Options{}).MulticastTreeWithout(spines[:1])
	if !slices.Equal(tree.LeftOut(), []int32{leaves[0], spines[0]}) || len(tree.Span([]topology.End{f.Origin})) > 0 {
		t.Errorf("left out are %v, and the manager's group spans %v", tree.LeftOut(), tree.Span([]topology.End{f.Origin}))
	}
}

func BenchmarkSpanOfASmallGroup(b *testing.B) {
	f := generated(b, "fattree3:24", 0)
	tree, r := planned(b, f, Options{}).MulticastTree(), newReferee(f)
	members := []topology.End{r.owners[100], r.owners[2000], r.owners[3000]}
	for b.Loop() {
		tree.Span(members)
	}
}
