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

func BenchmarkSpanOfASmallGroup(b *testing.B) {
	f := generated(b, "fattree3:24", 0)
	tree, r := planned(b, f, Options{}).MulticastTree(), newReferee(f)
	members := []topology.End{r.owners[100], r.owners[2000], r.owners[3000]}
	for b.Loop() {
		tree.Span(members)
	}
}
