package routing

import (
	"bytes"
	"slices"
	"testing"

	"github.com/weft-sm/weft/hw/topology"
	"github.com/weft-sm/weft/routing/lft"
)

func guidsOf(t testing.TB, f *topology.Fabric, descriptions ...string) (guids []uint64) {
	for _, description := range descriptions {
		guids = append(guids, f.Nodes[nodeNamed(t, f, description)].GUID)
	}
	return guids
}

// In this fabric leaf-0-0 has LIDs 1 to 3 on its ports 1 to 3, and reaches the hosts with LIDs 4 to 9 by ports 4 to 6.
const threeByThree = "fattree2:3,3,3"

func TestOptionsSteerTheChoiceOfPorts(t *testing.T) {
	f := generated(t, threeByThree, 0)
	leaf := nodeNamed(t, f, "leaf-0-0")
	guid, last := f.Nodes[leaf].GUID, guidsOf(t, f, "node00008 HCA-1", "node00007 HCA-1")
	for name, c := range map[string]struct {
		Options
		want []byte
	}{
		"none":                    {Options{}, []byte{4, 5, 6, 4, 5, 6}},
		"routing order by node":   {Options{RoutingOrder: last}, []byte{6, 4, 5, 6, 5, 4}},
		"routing order by port":   {Options{RoutingOrder: []uint64{last[0] + 1}}, []byte{5, 6, 4, 5, 6, 4}},
		"port order":              {Options{PortOrder: map[uint64][]uint8{guid: {6, 1}}}, []byte{6, 4, 5, 6, 4, 5}},
		"hop weight":              {Options{HopWeights: map[SwitchPort]uint8{{guid, 4}: 2}}, []byte{5, 6, 5, 6, 5, 6}},
		"ignored port":            {Options{IgnoredPorts: []SwitchPort{{guid, 5}}}, []byte{4, 5, 6, 5, 5, 5}},
		"order kept from scatter": {Options{RoutingOrder: guidsOf(t, f, "node00003 HCA-1", "node00004 HCA-1", "node00005 HCA-1"), ScatterPorts: 5, KeepOrderUnscattered: true}, []byte{4, 5, 6}},
	} {
		for _, engine := range []string{"minhop", "updn", "dnup"} {
			c.Engines = []string{engine}
			plan := planned(t, f, c.Options)
			if got := plan.Row(leaf).Bytes()[4:][:len(c.want)]; !bytes.Equal(got, c.want) || noted(plan, "no effect") {
				t.Errorf("%s under %s: ports %v, not %v; %v", name, engine, got, c.want, plan.Notes())
			}
		}
	}
}

func TestTheLeafWithTheMostHostsIsRoutedFirst(t *testing.T) {
	f := generated(t, threeByThree, 0)
	f.Disconnect(topology.End{Node: nodeNamed(t, f, "leaf-0-1"), Port: 3})
	f.Disconnect(topology.End{Node: nodeNamed(t, f, "leaf-0-0"), Port: 6})
	if got := planned(t, f, using("minhop")).Row(nodeNamed(t, f, "leaf-0-0")).Bytes()[4:10]; !bytes.Equal(got, []byte{5, 4, 0xff, 4, 5, 4}) {
		t.Errorf("ports %v", got)
	}
}

func TestSwitchLIDsCountOnlyIfAsked(t *testing.T) {
	f := generated(t, threeByThree, 0)
	for counted, want := range map[bool][]byte{false: {4, 4}, true: {4, 5}} {
		plan := planned(t, f, Options{Engines: []string{"minhop"}, BalanceSwitchLIDs: counted})
		if got := plan.Row(nodeNamed(t, f, "leaf-0-0")).Bytes()[11:13]; !bytes.Equal(got, want) {
			t.Errorf("counted %t: ports %v", counted, got)
		}
	}
}

func TestShiftingAndScatteringBreakResonance(t *testing.T) {
	f := generated(t, "fattree3:12", 0)
	load := func(o Options) int {
		o.Engines = []string{"updn"}
		return measured(t, planned(t, f, o)).MaxLinkLoad
	}
	plain, shifted, scattered := load(Options{}), load(Options{PortShifting: true}), load(Options{ScatterPorts: 8})
	if shifted > plain/4 || scattered > plain/3 {
		t.Errorf("the load is %d, %d shifted and %d scattered", plain, shifted, scattered)
	}
	tables := func(seed uint32) Tables {
		return planned(t, f, Options{Engines: []string{"updn"}, ScatterPorts: seed}).Tables()
	}
	if slices.EqualFunc(tables(1), tables(2), (*lft.Row).Equal) {
		t.Error("the seed does not matter")
	}
}

func TestLMCSiblingsTakeDifferentPaths(t *testing.T) {
	even, uneven := generated(t, "fattree3:8", 2), newSite()
	uneven.addTree(5, 2, []int{4}, []int{4})
	for _, f := range []*topology.Fabric{even, uneven.finish(t, 2)} {
		r := newReferee(f)
		for _, engine := range treeEngines {
			tables := planned(t, f, using(engine)).Tables()
			for leaf := range r.hostPort {
				taken := map[[2]int32]bool{}
				for lid, owner := range r.owners {
					if exits, _ := r.walk(tables, leaf, lid); len(exits) > 0 && !r.isSwitch(owner.Node) {
						way := [2]int32{owner.Node, f.Port(exits[0]).Peer.Node}
						if taken[way] {
							t.Fatalf("%s sends two LIDs of node %d through switch %d", engine, way[0], way[1])
						}
						taken[way] = true
					}
				}
			}
		}
	}
}

func TestSlowLinksCarryLess(t *testing.T) {
	s := newSite()
	leaves := s.addLeaves(7, 6)
	s.join(leaves, s.addSwitches(3), 1)
	slow := topology.End{Node: leaves[0], Port: 7}
	s.Connect(slow, s.Port(slow).Peer, halfRate)
	f := s.finish(t, 0)
	for _, engine := range treeEngines {
		loads, _ := PortLoads(f, planned(t, f, using(engine)).Tables())
		// A fair share is a fifth of the leaf's 216 routes.
		if load := loads[slow.Node][slow.Port]; load < 24 || load > 54 {
			t.Errorf("%s: the uplinks carry %v", engine, loads[slow.Node][7:])
		}
		loads, _ = PortLoads(f, planned(t, f, Options{Engines: []string{engine}, AvoidThrottledLinks: true}).Tables())
		if back := f.Port(slow).Peer; loads[slow.Node][slow.Port]+loads[back.Node][back.Port] > 0 {
			t.Errorf("%s does not avoid the throttled link", engine)
		}
	}
}

func TestUpDownRanksFromAllItsRootsTogether(t *testing.T) {
	f := generated(t, "fattree3:4", 0)
	o := Options{Engines: []string{"updn"}, RootGUIDs: append(guidsOf(t, f, "core-0", "core-1", "core-2", "core-3"), 0xdead)}
	r := newReferee(f)
	for _, plan := range []*Plan{planned(t, f, o), planned(t, f, using("updn"))} {
		if !noted(plan, "4 root switches, maximum rank 2") || plan.Verify(plan.Tables()).BrokenOtherRoutes == 0 {
			t.Errorf("%v", plan.Notes())
		}
		rank := func(node int32) int { return bytes.IndexByte([]byte("csl"), f.Nodes[node].Description[0]) }
		for lid := range r.owners {
			for _, node := range r.switches {
				exits, _ := r.walk(plan.Tables(), node, lid)
				for i := 1; i < len(exits); i++ {
					if here := rank(exits[i].Node); here > rank(exits[i-1].Node) && here > rank(f.Port(exits[i]).Peer.Node) {
						t.Fatalf("the route %v goes up after going down", exits)
					}
				}
			}
		}
	}
	if plan := planned(t, f, o); !noted(plan, "root GUID 0x000000000000dead is not in the fabric") {
		t.Errorf("%v", plan.Notes())
	}
	o.ConnectRoots = true
	plan := planned(t, f, o)
	if v := plan.Verify(plan.Tables()); v.BrokenOtherRoutes > 0 || v.CreditLoopWithSwitches {
		t.Errorf("with connect_roots: %+v", v)
	}
}

func TestUpDownFallsBackToOneRootForAdaptersOnSpines(t *testing.T) {
	s := newSite()
	s.addTree(4, 1, []int{4}, []int{2})
	s.addAggregationNodes()
	f := s.finish(t, 0)
	plan := planned(t, f, using("updn"))
	checkPromise(t, f, plan)
	if !noted(plan, "single root") || newReferee(f).detours(plan.Tables()) > 0 {
		t.Errorf("%v", plan.Notes())
	}
}

func TestSwitchIDsDecideWhichWayIsUp(t *testing.T) {
	// Below sw-0, the cable between sw-2 and sw-3 joins equal ranks. Of the two, the lower cannot be passed through.
	f := generated(t, "torus:5,1,1,1", 0)
	guids, r := guidsOf(t, f, "sw-0", "sw-3"), newReferee(f)
	for want, ids := range map[int]map[uint64]uint64{2: nil, 3: {guids[1]: 1}} {
		tables := planned(t, f, Options{Engines: []string{"updn"}, RootGUIDs: guids[:1], SwitchIDs: ids}).Tables()
		if exits, _ := r.walk(tables, nodeNamed(t, f, "sw-1"), int(f.Nodes[nodeNamed(t, f, "sw-3")].Ports[0].LID)); len(exits) != want {
			t.Errorf("with IDs %v the route is %v", ids, exits)
		}
	}
}

func TestAnOptionWithoutEffectIsReported(t *testing.T) {
	f := generated(t, threeByThree, 0)
	if plan := planned(t, f, Options{ScatterPorts: 8}); !noted(plan, "scatter_ports has no effect") {
		t.Errorf("%v", plan.Notes())
	}
	if plan := planned(t, f, Options{Engines: []string{"minhop"}, RootGUIDs: []uint64{1}}); !noted(plan, "root_guid_file has no effect") {
		t.Errorf("%v", plan.Notes())
	}
}
