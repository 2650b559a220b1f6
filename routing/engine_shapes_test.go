package routing

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/hw/topology"
)

var shapeSeeds = flag.Int("shape-seeds", 240, "random fabrics for the engines that are safe on any")

func onVLs(engine string, vls int) Options {
	return Options{Engines: []string{engine, noFallback}, Lanes: LaneOptions{VLs: vls, NueVLs: vls}}
}

func measured(t *testing.T, plan *Plan) Quality {
	t.Helper()
	q, err := plan.Measure(plan.Tables())
	if err != nil {
		t.Fatal(err)
	}
	return q
}

func limitVLs(f *topology.Fabric, vls int) *topology.Fabric {
	for _, node := range f.Nodes {
		for i := range node.Ports {
			node.Ports[i].VLs = uint8(vls)
		}
	}
	return f
}

// checkSafe holds a plan to the whole promise: every route arrives, and no credit loop forms
// with replies, switches, multicast or any choice of the SL bits that the plan leaves free.
func checkSafe(t *testing.T, f *topology.Fabric, plan *Plan, vls int) {
	t.Helper()
	r, tables := newReferee(f), plan.Tables()
	found, verdict := r.judge(plan, tables), plan.Verify(tables)
	if broken := found.brokenRequired + found.brokenOther + found.loops; broken > 0 || verdict.Refusal != nil || verdict.Warnings != nil {
		t.Fatalf("%d routes are broken; verdict %+v", broken, verdict)
	}
	for lid, owner := range r.owners {
		for _, node := range r.switches {
			exits, _ := r.walk(tables, node, lid)
			sl, _ := plan.SL(topology.End{Node: node}, owner)
			r.record(found.all, plan, r.hostPort[node], sl|uint8(lid+int(node))%16&^plan.SLBits(), exits)
		}
	}
	for channel := range found.all {
		if int(channel.VL) >= min(vls, plan.VLs()) {
			t.Fatalf("VL %d is used, of %d planned and %d allowed", channel.VL, plan.VLs(), vls)
		}
	}
	checkMulticast(t, r, plan, found.all)
	if found.all.cyclic() {
		t.Fatal("there is a credit loop")
	}
}

// tangle returns a connected fabric with any degrees, parallel and loopback cables, and some switches without hosts.
func tangle(rng *rand.Rand) *topology.Fabric {
	f, switches := &topology.Fabric{}, 2+rng.Int32N(24)
	add := func(kind mad.NodeType) int32 {
		guid := rng.Uint64()
		f.Nodes = append(f.Nodes, topology.Node{Type: kind, GUID: guid, Ports: []topology.Port{{GUID: guid}}})
		return int32(len(f.Nodes) - 1)
	}
	port := func(node int32) topology.End {
		f.Nodes[node].Ports = append(f.Nodes[node].Ports, topology.Port{})
		return topology.End{Node: node, Port: uint8(len(f.Nodes[node].Ports) - 1)}
	}
	join := func(a, b int32) {
		f.Connect(port(a), port(b), mad.Rate{Lanes: 4, Speed: mad.EDR + mad.Speed(rng.IntN(8)/7)})
	}
	for s := range switches {
		add(mad.Switch)
		if s > 0 {
			join(s, max(s-1-rng.Int32N(3), 0))
		}
	}
	for range rng.Int32N(2 * switches) {
		join(rng.Int32N(switches), rng.Int32N(switches))
	}
	for range 2 + rng.Int32N(2*switches) {
		f.Origin = topology.End{Node: add(mad.Adapter), Port: 1}
		join(f.Origin.Node, rng.Int32N(switches))
	}
	return f
}

func anyShape(t *testing.T, rng *rand.Rand) *topology.Fabric {
	t.Helper()
	n := func(low, high int) int { return low + rng.IntN(high-low+1) }
	specs := []string{
		fmt.Sprintf("torus:%d,%d,%d,1", n(2, 8), n(1, 5), n(1, 2)),
		fmt.Sprintf("torus:%d,%d,1,1", n(5, 7), n(4, 6)),
		fmt.Sprintf("dragonfly:%d,1,%d", n(2, 4), n(1, 2)),
		fmt.Sprintf("dragonflyplus:%d,%d", n(2, 4), n(2, 3)),
		fmt.Sprintf("random:%d,%d,1/seed=%d", n(4, 40), n(2, 6), rng.Uint32()),
	}
	if i, lmc := rng.IntN(len(specs)+3), uint8(rng.IntN(5)/4); i < len(specs) {
		t.Log(specs[i])
		return generated(t, specs[i], lmc)
	}
	f := tangle(rng)
	if err := f.AssignLIDs(uint8(rng.IntN(2))); err != nil {
		t.Fatal(err)
	}
	return f
}

func TestAnyFabricIsRoutedSafelyOnAnyNumberOfVLs(t *testing.T) {
	seeds := *shapeSeeds
	if testing.Short() {
		seeds /= 10
	}
	for seed := range seeds {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			t.Parallel()
			rng := rand.New(rand.NewPCG(uint64(seed), 7))
			faults := &saboteur{whole: anyShape(t, rng), rng: rng}
			for range rng.IntN(2) * rng.IntN(6) {
				faults.strike()
			}
			vls, engine := 1+seed%8, []string{"auto", "auto", "nue", "dfsssp", "lash"}[seed%5]
			f := limitVLs(faults.fabric(), vls)
			plan := planned(t, f, onVLs(engine, 8))
			if plan.Engine() == "ftree" {
				plan = planned(t, f, onVLs("nue", 8)) // ftree promises less to switches
			}
			checkSafe(t, f, plan, vls)
		})
	}
}

func TestBalancingEnginesSpreadAFatTreeEvenly(t *testing.T) {
	fabric := generated(t, "fattree3:12", 0)
	best := measured(t, planned(t, fabric, onVLs("ftree", 1))).MaxLinkLoad
	for _, engine := range []string{"sssp", "nue"} {
		if got := measured(t, planned(t, fabric, onVLs(engine, 1))).MaxLinkLoad; got > best*3/2 {
			t.Errorf("%s puts %d routes on a link, and ftree %d", engine, got, best)
		}
	}
}

func TestQualityOffTheTree(t *testing.T) {
	if testing.Short() {
		t.Skip("routes a dozen fabrics of some size")
	}
	for _, c := range []struct {
		spec      string
		vls, load int
		bisection float64
	}{
		{"dragonfly:8,2,2", 8, 280, 0.58}, {"dragonfly:8,2,2", 1, 750, 0.49},
		{"torus:5,5,5,2", 8, 300, 0.425}, {"torus:5,5,5,2", 1, 600, 0.39},
		{"random:64,8,4", 8, 360, 0.48}, {"random:64,8,4", 1, 560, 0.46},
		{"torus:5,5,5,2/cut=3", 8, 470, 0.40}, {"torus:4,4,4,2", 1, 128, 0.52}, {"dragonflyplus:5,4", 1, 76, 0.61},
		{"dragonflyplus:7,6", 1, 260, 0.56}, {"dragonflyplus:7,6/cut=10", 8, 320, 0.53}, {"dragonfly:8,4,4", 1, 2284, 0.41},
	} {
		t.Run(fmt.Sprint(c.spec, "/vls=", c.vls), func(t *testing.T) {
			plan := planned(t, generated(t, c.spec, 0), onVLs("auto", c.vls))
			if v := plan.Verify(plan.Tables()); v.Refusal != nil || v.Warnings != nil || plan.VLs() > c.vls {
				t.Errorf("on %d VLs: %+v", plan.VLs(), v)
			}
			if q := measured(t, plan); q.MaxLinkLoad > c.load || q.Bisection < c.bisection {
				t.Errorf("got %+v, want a load of at most %d and a bisection of at least %v", q, c.load, c.bisection)
			}
		})
	}
}

// These are large enough for several streams.
func TestLargeFabricsAreBalancedAlikeOnAnyCores(t *testing.T) {
	if testing.Short() {
		t.Skip("routes six fabrics of thousands of hosts")
	}
	for _, c := range []struct {
		spec, engine string
		vls, load    int
		bisection    float64
	}{
		{"dragonfly:10,5,5", "auto", 1, 7200, 0.39}, {"dragonflyplus:16,12", "auto", 1, 2500, 0.53},
		{"random:256,12,8", "auto", 2, 4000, 0.33}, {"random:256,12,8", "dfsssp", 8, 4000, 0.33},
		{"torus:8,8,8,4/cut=10", "auto", 1, 18400, 0.13}, {"fattree3:24/cut=1000", "auto", 1, 9200, 0.408},
	} {
		t.Run(fmt.Sprint(c.spec, "/", c.engine), func(t *testing.T) {
			f, one, many := generated(t, c.spec, 0), onVLs(c.engine, c.vls), onVLs(c.engine, c.vls)
			one.Workers, many.Workers = 1, 5
			plan, other := planned(t, f, one), planned(t, f, many)
			if !cmp.Equal(plan.Tables(), other.Tables()) || !slices.Equal(plan.ExportSLs(), other.ExportSLs()) {
				t.Error("the tables or SLs differ")
			}
			if v := plan.Verify(plan.Tables()); v.Refusal != nil || v.Warnings != nil || v.BrokenOtherRoutes > 0 {
				t.Errorf("%+v", v)
			}
			if q := measured(t, plan); q.MaxLinkLoad > c.load || q.Bisection < c.bisection {
				t.Errorf("got %+v, want a load of at most %d and a bisection of at least %v", q, c.load, c.bisection)
			}
		})
	}
}

func TestLMCSiblingsPartOffTheTreeOnAnyCores(t *testing.T) {
	// The second has LIDs enough for several streams.
	for _, spec := range []string{"dragonflyplus:4,4", "dragonflyplus:11,6"} {
		f, one, many := generated(t, spec, 2), onVLs("auto", 1), onVLs("auto", 1)
		one.Workers, many.Workers = 1, 5
		r, tables := newReferee(f), planned(t, f, one).Tables()
		if !cmp.Equal(tables, planned(t, f, many).Tables()) {
			t.Errorf("%s: the tables differ", spec)
		}
		var pairs, ports int
		for _, leaf := range r.switches {
			taken := map[topology.End]map[uint8]bool{}
			for lid, owner := range r.owners {
				if r.hostPort[leaf] != 0 && !r.isSwitch(owner.Node) && f.Port(owner).Peer.Node != leaf {
					if taken[owner] == nil {
						taken[owner] = map[uint8]bool{}
					}
					taken[owner][tables[leaf].Port(lid)] = true
				}
			}
			for _, exits := range taken {
				pairs, ports = pairs+1, ports+len(exits)
			}
		}
		if pairs == 0 || ports < 3*pairs {
			t.Errorf("%s: the 4 LIDs of %d pairs of a leaf and a host leave by %d ports", spec, pairs, ports)
		}
	}
}

func TestAutoSaysWhatItRecognised(t *testing.T) {
	for spec, want := range map[string]string{
		"torus:5,3,1,1":           "using torus-2QoS, because this is a 5x3 torus",
		"dragonfly:4,1,2/cut=2":   "using nue, because this is a dragonfly of 9 groups",
		"dragonflyplus:4,3/cut=2": "using nue, because this is a dragonfly+ of 4 groups",
		"random:30,6,1":           "using nue, because this is no fat tree",
	} {
		if plan := planned(t, generated(t, spec, 0), Options{}); !noted(plan, want) || plan.VLs() != 1 {
			t.Errorf("%s: %d VLs, notes %v", spec, plan.VLs(), plan.Notes())
		}
	}
}

func TestShapesDependOnNeitherCoresNorNodeOrder(t *testing.T) {
	for _, spec := range []string{"random:24,6,12", "torus:5,4,1,2/cut=2"} {
		f := generated(t, spec, 0)
		reversed := &topology.Fabric{Nodes: slices.Clone(generated(t, spec, 0).Nodes), Origin: f.Origin}
		slices.Reverse(reversed.Nodes)
		reversed.Origin.Node = int32(len(f.Nodes)) - 1 - f.Origin.Node
		for _, node := range reversed.Nodes {
			for i := range node.Ports {
				node.Ports[i].Peer.Node = int32(len(f.Nodes)) - 1 - node.Ports[i].Peer.Node
			}
		}
		one, many := onVLs("auto", 4), onVLs("auto", 4)
		one.Workers, many.Workers = 1, 5
		other := slices.Clone(planned(t, reversed, many).Tables())
		slices.Reverse(other)
		if !cmp.Equal(planned(t, f, one).Tables(), other) {
			t.Errorf("%s: the tables differ", spec)
		}
	}
}

func TestShortestPathEnginesKeepToShortestPaths(t *testing.T) {
	for _, spec := range []string{"random:40,4,2", "dragonfly:4,2,2/cut=3", "torus:7,1,1,2", "torus:5,5,2,1"} {
		f := generated(t, spec, 0)
		least := measured(t, planned(t, f, using("minhop"))).MeanHops
		for _, engine := range []string{"sssp", "dfsssp", "lash", "dor"} {
			plan := planned(t, f, using(engine))
			if got := measured(t, plan).MeanHops; got != least || plan.Engine() != engine {
				t.Errorf("%s on %s: %v hops, want %v; notes %v", engine, spec, got, least, plan.Notes())
			}
			if engine == "dfsssp" || engine == "lash" {
				checkSafe(t, f, plan, engineVLs)
			}
		}
	}
}

func TestRunningOutOfVLsCostsLengthAndSaysSo(t *testing.T) {
	f := limitVLs(generated(t, "random:40,4,2", 0), 2)
	plan := planned(t, f, using("dfsssp"))
	checkSafe(t, f, plan, 2)
	if !noted(plan, "need more than the 2 VLs") {
		t.Errorf("notes %v", plan.Notes())
	}
}

func TestLASHStartsAtItsVL(t *testing.T) {
	f, options := generated(t, "random:20,4,2", 0), onVLs("lash", 0)
	options.Lanes.LashStartVL = 3
	plan := planned(t, f, options)
	checkSafe(t, f, plan, engineVLs)
	for channel := range newReferee(f).judge(plan, plan.Tables()).all {
		if channel.VL < 3 {
			t.Fatalf("VL %d is used", channel.VL)
		}
	}
	if _, err := routerFor(t, options).Plan(limitVLs(f, 4)); err == nil || !strings.Contains(err.Error(), "two VLs from VL 3 up") {
		t.Errorf("with 4 VLs: %v", err)
	}
}

// mesh cables ports 1 and 2 along x, 3 and 4 along y, and a host to port 5.
func mesh(t *testing.T, width, height int) *topology.Fabric {
	t.Helper()
	var text strings.Builder
	for i := range width * height {
		fmt.Fprintf(&text, "Hca 1 \"h%d\"\n[1] \"%[1]d\"[5]\nSwitch 5 \"%[1]d\"\n[5] \"h%[1]d\"[1]\n", i)
		for port, step := range [][2]int{{1, 0}, {-1, 0}, {0, 1}, {0, -1}} {
			if x, y := i%width+step[0], i/width+step[1]; x >= 0 && x < width && y >= 0 && y < height {
				fmt.Fprintf(&text, "[%d] \"%d\"[%d]\n", port+1, y*width+x, port^1+1)
			}
		}
	}
	f, err := topology.Parse("mesh", strings.NewReader(text.String()))
	if err != nil || f.AssignLIDs(0) != nil {
		t.Fatal(err)
	}
	return f
}

func TestDORFollowsThePortOrder(t *testing.T) {
	f, options := mesh(t, 4, 3), using("dor")
	corner, farLID := int32(1), f.Nodes[len(f.Nodes)-2].Ports[1].LID
	for _, want := range []uint8{1, 3} {
		plan := planned(t, f, options)
		if v := plan.Verify(plan.Tables()); v.Refusal != nil || v.Warnings != nil || plan.Row(corner).Bytes()[farLID] != want {
			t.Errorf("the corner leaves by port %d, want %d; verdict %+v", plan.Row(corner).Bytes()[farLID], want, v)
		}
		options.PortOrder = map[uint64][]uint8{}
		for _, node := range newReferee(f).switches {
			options.PortOrder[f.Nodes[node].GUID] = []uint8{3, 4}
		}
	}
	ring := planned(t, generated(t, "torus:6,1,1,1", 0), using("dor"))
	if v := ring.Verify(ring.Tables()); !v.CreditLoop || v.Refusal != nil {
		t.Errorf("a ring's loop should be a warning: %+v", v)
	}
}

func TestAMeshNeedsOneVLAndNoDetour(t *testing.T) {
	f := mesh(t, 5, 4)
	plan := planned(t, f, Options{})
	checkSafe(t, f, plan, 1)
	if !noted(plan, "5x4 mesh") || measured(t, plan).MeanHops != measured(t, planned(t, f, using("minhop"))).MeanHops {
		t.Errorf("%+v, notes %v", measured(t, plan), plan.Notes())
	}
}

func BenchmarkShapes(b *testing.B) {
	for _, spec := range []string{"dragonfly:8,2,2", "dragonfly:12,6,6", "dragonflyplus:9,8", "torus:8,8,8,4", "torus:8,8,8,4/cut=10", "random:256,12,8"} {
		for _, vls := range []int{1, 8} {
			b.Run(fmt.Sprint(spec, "/vls=", vls), func(b *testing.B) {
				f := generated(b, spec, 0)
				b.ReportAllocs()
				for b.Loop() {
					planned(b, f, onVLs("auto", vls)).Tables()
				}
			})
		}
	}
}
