package routing

import (
	"strings"
	"testing"

	"github.com/weft-sm/weft/hw/topology"
)

// seeded describes torus:6,5,1, whose switches are its first nodes, with seeds at (0,0) and (3,2).
func seeded(f *topology.Fabric) Options {
	options := onVLs("torus-2QoS", 0)
	options.Lanes.Torus = &Torus{Radix: [3]int{6, 5, 1}}
	for _, at := range [][2]int{{0, 0}, {3, 2}} {
		seed := map[uint64][3]int{}
		for _, step := range [][2]int{{0, 0}, {1, 0}, {0, 1}} {
			x, y := at[0]+step[0], at[1]+step[1]
			seed[f.Nodes[6*y+x].GUID] = [3]int{x, y}
		}
		options.Lanes.Torus.Seeds = append(options.Lanes.Torus.Seeds, seed)
	}
	return options
}

func TestTorusSLsMarkTheDatelines(t *testing.T) {
	f := generated(t, "torus:6,5,1,1", 0)
	plan := planned(t, f, seeded(f))
	checkSafe(t, f, plan, engineVLs)
	for to, want := range map[int32]uint8{2: 0, 5: 1, 24: 2, 29: 3} {
		if sl, ok := plan.SL(topology.End{Node: 0}, topology.End{Node: to}); sl != want || !ok || plan.SLBits() != 7 {
			t.Errorf("switch %d is on SL %d, want %d", to, sl, want)
		}
	}
}

func TestTorusQoSLevelsShareNoVL(t *testing.T) {
	f := generated(t, "torus:6,5,1,1", 0)
	plan := planned(t, f, seeded(f))
	for in := range uint8(6) {
		for out := range uint8(6) {
			table, _ := plan.SLToVL(7, in, out)
			for sl, vl := range table {
				if int(vl)/4 != sl/8 {
					t.Fatalf("from port %d to %d, SL %d is on VL %d", in, out, sl, vl)
				}
			}
		}
	}
	narrow := planned(t, limitVLs(f, 2), seeded(f))
	checkSafe(t, f, narrow, 2)
	if !noted(narrow, "both QoS levels share their VLs") {
		t.Errorf("notes %v", narrow.Notes())
	}
}

func TestTorusSLsSurviveFailuresAndRestarts(t *testing.T) {
	whole := generated(t, "torus:6,5,1,1", 0)
	whole.Origin = whole.Nodes[9].Ports[5].Peer
	for name, out := range map[string][]topology.End{
		"a cable":             {{Node: 8, Port: 1}},
		"a split ring":        {{Node: 13, Port: 1}, {Node: 16, Port: 1}},
		"a switch":            {{Node: 20}},
		"the first seed":      {{Node: 0}},
		"switches on a slant": {{Node: 7}, {Node: 14}, {Node: 28}},
	} {
		for engine, options := range map[string]Options{"configured": seeded(whole), "auto": onVLs("auto", 8)} {
			if engine == "auto" && name == "the first seed" {
				continue // without a file, the coordinates start at that switch
			}
			t.Run(name+"/"+engine, func(t *testing.T) {
				f, router := (&saboteur{whole: whole, out: out}).fabric(), routerFor(t, options)
				before := repaired(t, router, whole, nil, nil)
				after := repaired(t, router, f, before.Tables(), before)
				checkRepair(t, f, before.Tables(), after)
				fresh := planned(t, f, options)
				checkSafe(t, f, fresh, engineVLs)
				adopted := repaired(t, routerFor(t, options), f, after.Tables(), nil)
				if entries, _ := changedEntries(after.Tables(), adopted.Tables()); entries != 0 {
					t.Errorf("a restart changed %d entries: %v", entries, adopted.Notes())
				}
				if after.ChangesSLs(before) || fresh.ChangesSLs(before) || adopted.ChangesSLs(before) {
					t.Error("SLs changed")
				}
			})
		}
	}
}

func TestTorusRefusesOtherCabling(t *testing.T) {
	f := generated(t, "torus:6,5,1,1", 0)
	turned, unseeded := seeded(f), seeded(f)
	turned.Lanes.Torus.Radix = [3]int{5, 6, 1}
	unseeded.Lanes.Torus.Seeds = []map[uint64][3]int{{1: {}}}
	for want, c := range map[string]struct {
		f       *topology.Fabric
		options Options
	}{
		"do not fit the configured radix": {f, turned},
		"every configured seed":           {f, unseeded},
		"not cabled as a torus":           {generated(t, "random:30,4,1", 0), onVLs("torus-2QoS", 0)},
	} {
		if _, err := routerFor(t, c.options).Plan(c.f); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestTorusPortOrderChoosesAmongParallelCables(t *testing.T) {
	f, options := generated(t, "torus:2,1,1,2", 0), onVLs("torus-2QoS", 0)
	options.Lanes.Torus = &Torus{Radix: [3]int{2, 1, 1}, Seeds: []map[uint64][3]int{{f.Nodes[0].GUID: {}}}}
	lid := f.Port(f.Nodes[1].Ports[4].Peer).LID
	second := planned(t, f, options).Row(0).Bytes()[lid]
	options.Lanes.Torus.PortOrder = []uint8{4}
	if first := planned(t, f, options).Row(0).Bytes()[lid]; first != 1 || second != 2 {
		t.Errorf("the host on port 4 gets cable %d when it is first, and %d when it is second", first, second)
	}
}
