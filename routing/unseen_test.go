package routing

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/weft-sm/weft/hw/topology"
)

// visible returns what the manager can read of a fabric if some nodes are silent, and the ports that lead to them.
func visible(actual *topology.Fabric, silent ...int32) (f *topology.Fabric, unread []topology.End) {
	faults := &saboteur{whole: actual}
	for _, node := range silent {
		faults.out = append(faults.out, topology.End{Node: node})
	}
	f = faults.fabric()
	for _, node := range newReferee(f).switches {
		for number, port := range actual.Nodes[node].Ports {
			if port.Linked() && !f.Nodes[node].Ports[number].Linked() {
				unread = append(unread, topology.End{Node: node, Port: uint8(number)})
			}
		}
	}
	return f, unread
}

// really returns the tables of the whole fabric, in which the unread switches keep their old rows.
func really(tables, old Tables, f *topology.Fabric) Tables {
	all := slices.Clone(tables)
	for node := range all {
		if f.Nodes[node].Type == 0 {
			all[node] = old[node]
		}
	}
	return all
}

func TestLIDsBehindASilentSwitchStayThroughRepairsAndFreshPlans(t *testing.T) {
	eachSeed(t, func(t *testing.T, rng *rand.Rand, whole *topology.Fabric, options Options) {
		first, faults := planned(t, whole, options), &saboteur{whole: whole, rng: rng}
		silent, router := faults.anySwitch(), routerFor(t, options)
		if err := router.RestoreSLs(first.ExportSLs()); err != nil {
			t.Fatal(err)
		}
		actual, in := whole, Installed{Tables: first.Tables()}
		for step := range 4 {
			if step%2 == 1 {
				actual = faults.cutOne()
			}
			in.Fabric, in.Unread = visible(actual, silent)
			if len(newReferee(in.Fabric).switches) < len(newReferee(actual).switches)-1 {
				return // others hang on it
			}
			plan := around(t, router, in.Fabric, in)
			if step == 2 {
				plan = fitted(t, router, in.Fabric, in)
			}
			if noted(plan, "never answered") {
				checkHostsReachEachOther(t, actual, really(plan.Tables(), first.Tables(), in.Fabric), in.Fabric)
			} else {
				checkRepair(t, in.Fabric, plan.Tables(), plan)
			}
			r, update := newReferee(actual), router.Order(plan, in)
			held := really(in.Tables, first.Tables(), in.Fabric)
			// On several VLs the silent switch has tables of its own, which the referee would have to be told.
			m := &mixture{referee: r, tables: []Tables{held}, vls: []*Plan{plan}, sls: []*Plan{plan}}
			for _, next := range checkUpdate(t, update, plan, in) {
				m.tables = []Tables{held, really(next, first.Tables(), in.Fabric)}
				m.undelivered(t)
				if first.VLs() == 1 && plan.VLs() == 1 && m.hasCreditLoop() {
					t.Fatalf("step %d passes through a credit loop; notes %v", step, plan.Notes())
				}
				held = m.tables[1]
			}
			checkUnseen(t, r, in, plan, really(in.Tables, first.Tables(), in.Fabric), held, step == 0)
			in.Tables, in.Plan, in.Tree = plan.Tables(), plan, plan.MulticastTree()
		}
		in.Fabric, in.Unread, in.Tables = actual, nil, really(in.Tables, first.Tables(), in.Fabric)
		plan := around(t, router, actual, in)
		checkRepair(t, actual, plan.Tables(), plan)
		checkOrder(t, router, plan, in)
	}, 776)
}

// checkHostsReachEachOther follows the routes between the hosts that are known, through the fabric as it really is.
func checkHostsReachEachOther(t *testing.T, actual *topology.Fabric, tables Tables, known *topology.Fabric) {
	t.Helper()
	r, seen := newReferee(actual), newReferee(known)
	for lid, owner := range seen.owners {
		for node := range seen.hostPort {
			if _, end := r.walk(tables, node, lid); end != arrives && !r.isSwitch(owner.Node) {
				t.Fatalf("LID %d does not arrive from node %d", lid, node)
			}
		}
	}
}

// checkUnseen demands that the LIDs which the manager cannot see are listed, and if told that their routes stay.
func checkUnseen(t *testing.T, r *referee, in Installed, plan *Plan, before, after Tables, stay bool) {
	t.Helper()
	known := newReferee(in.Fabric)
	for lid := range r.owners {
		_, seen := known.owners[lid]
		for i := 0; !seen && i < len(known.switches); i++ {
			node := known.switches[i]
			_, was := r.walk(before, node, lid)
			if _, now := r.walk(after, node, lid); now == arrives && !slices.Contains(plan.UnseenLIDs(), uint16(lid)) {
				t.Fatalf("LID %d is not among %v", lid, plan.UnseenLIDs())
			}
			if stay && was == arrives && !noted(plan, "afresh") && entryOf(before, node, lid) != entryOf(after, node, lid) {
				t.Fatalf("node %d changes its entry for LID %d; notes %v", node, lid, plan.Notes())
			}
		}
	}
}

func TestASilentLeafsHostsAreReachedWhateverIsCut(t *testing.T) {
	whole := generated(t, "fattree3:6", 0)
	leaf := nodeNamed(t, whole, "leaf-5-2")
	// The highest LID of all is unseen, in a block of its own.
	whole.Port(whole.Nodes[leaf].Ports[1].Peer).LID = 700
	first := planned(t, whole, Options{})
	for seed := range uint64(12) {
		router, faults := routerFor(t, Options{}), &saboteur{whole: whole, rng: rand.New(rand.NewPCG(seed, 8))}
		actual, in := whole, Installed{Tables: first.Tables()}
		for step := range 4 {
			in.Fabric, in.Unread = visible(actual, leaf)
			plan := around(t, router, in.Fabric, in)
			if step == 2 {
				plan = fitted(t, router, in.Fabric, in)
			}
			r, tables := newReferee(actual), really(plan.Tables(), first.Tables(), in.Fabric)
			for lid, owner := range r.owners {
				for node := range r.hostPort {
					if _, end := r.walk(tables, node, lid); end != arrives && node != leaf && !r.isSwitch(owner.Node) {
						t.Fatalf("seed %d, step %d: LID %d does not arrive from node %d", seed, step, lid, node)
					}
				}
			}
			if lids := plan.UnseenLIDs(); len(lids) != 4 || lids[3] != 700 || plan.Provisional() {
				t.Fatalf("seed %d, step %d: the unseen LIDs are %v", seed, step, lids)
			}
			in.Tables, in.Plan, actual = plan.Tables(), plan, faults.cutOne()
		}
		in.Unread = nil
		if plan := around(t, router, in.Fabric, in); plan.UnseenLIDs() != nil || plan.Row(in.Fabric.Port(whole.Origin).Peer.Node).Port(700) != 0xff {
			t.Fatalf("seed %d: LID 700 stays after its links have gone", seed)
		}
	}
}

// A dead host's LID leads through the silent spine to its leaf. Sending it on from there would make a loop.
func TestAnUnseenLIDIsNeverSentBackIntoASilentSwitch(t *testing.T) {
	whole := generated(t, "fattree2:6", 0)
	first, leaf := planned(t, whole, Options{}), nodeNamed(t, whole, "leaf-0-4")
	lid := int(whole.Port(whole.Nodes[leaf].Ports[1].Peer).LID)
	exits, _ := newReferee(whole).walk(first.Tables(), whole.Port(whole.Origin).Peer.Node, lid)
	actual := (&saboteur{whole: whole, out: []topology.End{{Node: leaf, Port: 1}}}).fabric()
	in := Installed{Tables: first.Tables()}
	in.Fabric, in.Unread = visible(actual, exits[1].Node)
	router := routerFor(t, Options{})
	for _, plan := range []*Plan{around(t, router, in.Fabric, in), fitted(t, router, in.Fabric, in)} {
		if !slices.Contains(plan.UnseenLIDs(), uint16(lid)) || plan.Row(leaf).Port(lid) != 0xff {
			t.Errorf("the leaf sends LID %d to port %d; unseen are %v", lid, plan.Row(leaf).Port(lid), plan.UnseenLIDs())
		}
	}
}

func TestAnAdapterThatCannotBeReadKeepsItsRoutes(t *testing.T) {
	eachSeed(t, func(t *testing.T, rng *rand.Rand, whole *topology.Fabric, options Options) {
		router, faults := routerFor(t, options), &saboteur{whole: whole, rng: rng}
		adapter := whole.Port(faults.pick(false)).Peer.Node
		plan, actual := repaired(t, router, whole, nil, nil), whole
		for step := range 4 {
			in := installedOn(actual, plan)
			if step < 3 {
				in.Fabric, in.Unread = visible(actual, adapter)
			}
			plan = around(t, router, in.Fabric, in)
			checkLoads(t, plan)
			checkOrder(t, router, plan, in)
			m := &mixture{referee: newReferee(actual), tables: []Tables{plan.Tables()}, vls: []*Plan{plan}, sls: []*Plan{plan}}
			entries, _ := changedEntries(in.Tables, plan.Tables())
			if lost := m.undelivered(t); m.hasCreditLoop() || step == 0 && entries > 0 || step%3 == 0 && lost > 0 {
				t.Fatalf("step %d changes %d entries and loses %d routes; credit loop: %v", step, entries, lost, m.hasCreditLoop())
			}
			if step < 2 {
				actual = faults.cutOne()
			}
		}
	})
}
