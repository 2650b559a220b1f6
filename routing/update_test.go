package routing

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/weft-sm/weft/hw/topology"
	"github.com/weft-sm/weft/routing/lft"
)

// checkUpdate follows every route through every mixture that a wave can leave: since the entries of
// one LID are in different blocks, each may be old or new whatever the others are.
func checkUpdate(t *testing.T, router *Router, f *topology.Fabric, from, to Tables) (waves int) {
	t.Helper()
	r, update, held := newReferee(f), router.OrderUpdate(f, from, to), slices.Clone(from)
	for wave := range update.Waves() {
		next, written := slices.Clone(held), update.Switches(wave)
		for _, node := range r.switches {
			row := update.Row(wave, node)
			if (row != nil) != slices.Contains(written, node) {
				t.Fatalf("wave %d: Row and Switches disagree on node %d", wave, node)
			}
			if row != nil {
				next[node] = row
			}
		}
		for lid := range r.owners {
			if slices.ContainsFunc(written, func(node int32) bool { return entryOf(held, node, lid) != entryOf(next, node, lid) }) {
				r.checkMixtures(t, lid, from, to, held, next)
			}
		}
		held = next
	}
	for _, node := range r.switches {
		if !bytes.Equal(held[node].Bytes(), to[node].Bytes()) {
			t.Fatalf("node %d does not end with its new row", node)
		}
	}
	return update.Waves()
}

func (r *referee) checkMixtures(t *testing.T, lid int, from, to, held, next Tables) {
	t.Helper()
	worst := map[int32]fate{}
	var explore func(node int32) fate
	explore = func(node int32) fate {
		if known, seen := worst[node]; seen {
			return known
		}
		worst[node] = circles
		found := arrives
		for _, tables := range []Tables{held, next} {
			alone := make(Tables, node+1)
			alone[node] = tables[node]
			exits, end := r.walk(alone, node, lid)
			if len(exits) > 0 {
				end = explore(r.Port(exits[0]).Peer.Node)
			}
			found = max(found, end)
		}
		worst[node] = found
		return found
	}
	for _, node := range r.switches {
		_, before := r.walk(from, node, lid)
		_, after := r.walk(to, node, lid)
		if during := explore(node); during == circles || during != arrives && before == arrives && after == arrives {
			t.Fatalf("LID %d from node %d: fate %d before, %d after, but %d in between", lid, node, before, after, during)
		}
	}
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
		checkUpdate(t, routerFor(t, Options{}), whole, sides[0], sides[1])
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
		if got := checkUpdate(t, routerFor(t, Options{}), f, c.from, tables); got != c.waves {
			t.Errorf("%s: %d waves, want %d", name, got, c.waves)
		}
	}
}

func TestRestoredRoutesAreWrittenFirst(t *testing.T) {
	f := generated(t, "fattree2:8", 0)
	r, to := newReferee(f), planned(t, f, using("minhop")).Tables()
	from := slices.Clone(planned(t, f, Options{Engines: []string{"minhop"}, ScatterPorts: 7}).Tables())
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
			from, to := planned(b, f, using("updn")).Tables(), planned(b, f, Options{}).Tables()
			for b.Loop() {
				b.ReportMetric(float64(routerFor(b, Options{}).OrderUpdate(f, from, to).Waves()), "waves")
			}
		})
	}
}

// transientLoop reports whether the turns of host routes in all the mixtures of all waves form a cycle.
func transientLoop(t *testing.T, f *topology.Fabric, from, to Tables) bool {
	r, update, held, w := newReferee(f), routerFor(t, Options{}).OrderUpdate(f, from, to), from, waits{}
	for wave := range update.Waves() {
		next := slices.Clone(held)
		for _, node := range update.Switches(wave) {
			next[node] = update.Row(wave, node)
		}
		for lid, owner := range r.owners {
			var follow func(node int32, in Channel)
			follow = func(node int32, in Channel) {
				for _, port := range slices.Compact([]uint8{entryOf(held, node, lid), entryOf(next, node, lid)}) {
					out := Channel{From: topology.End{Node: node, Port: port}}
					if port != 0xff && r.Port(out.From).Linked() && r.isSwitch(r.Port(out.From).Peer.Node) {
						w.add(in, out)
						follow(r.Port(out.From).Peer.Node, out)
					}
				}
			}
			for node := range r.hostPort {
				if !r.isSwitch(owner.Node) {
					follow(node, Channel{})
				}
			}
		}
		held = next
	}
	return w.cyclic()
}

func TestFatTreeUpdatesCloseNoCreditLoop(t *testing.T) {
	whole, router := generated(t, "fattree3:6", 0), routerFor(t, Options{})
	first := repaired(t, router, whole, nil, nil)
	original := first.Tables()
	if transientLoop(t, whole, planned(t, whole, using("updn")).Tables(), original) {
		t.Error("a rebalance risks a credit loop")
	}
	for seed := range uint64(12) {
		faults := &saboteur{whole: whole, rng: rand.New(rand.NewPCG(seed, 5))}
		faults.out = []topology.End{faults.pick(true)}
		f := faults.fabric()
		after := repaired(t, router, f, original, first).Tables()
		cut, drain, back := transientLoop(t, f, original, after), transientLoop(t, whole, original, after), transientLoop(t, whole, after, original)
		if cut || drain || back {
			t.Errorf("cable %v risks a credit loop: cut %v, drained %v, brought back %v", faults.out, cut, drain, back)
		}
	}
	ring := generated(t, "torus:8,1,1,1", 0)
	if !transientLoop(t, ring, planned(t, ring, using("updn")).Tables(), planned(t, ring, using("minhop")).Tables()) {
		t.Error("the check misses the credit loop of shortest paths on a ring")
	}
}
