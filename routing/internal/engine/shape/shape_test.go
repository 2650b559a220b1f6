package shape

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/hw/topology"
	"github.com/weft-sm/weft/routing/internal/graph"
)

// scrambled generates a fabric whose GUIDs give nothing away, and lets change damage it.
func scrambled(t *testing.T, spec string, change func(*topology.Fabric)) *graph.Graph {
	t.Helper()
	f, err := topology.Generate(spec)
	if err != nil {
		t.Fatal(err)
	}
	rng := rand.New(rand.NewPCG(1, 1))
	for i := range f.Nodes {
		f.Nodes[i].GUID = rng.Uint64()
	}
	if change != nil {
		change(f)
	}
	g, err := graph.Build(f)
	if err != nil {
		t.Fatal(err)
	}
	return g
}

func recognised(g *graph.Graph) string {
	if grid := FindGrid(g); grid != nil {
		var radixes []int16
		for _, axis := range grid.Axes {
			radixes = append(radixes, axis.Radix)
		}
		slices.Sort(radixes)
		_, kind, _ := strings.Cut(grid.String(), " ")
		return fmt.Sprint(radixes, " ", kind)
	}
	for _, d := range []*Dragonfly{FindDragonflyPlus(g), FindDragonfly(g)} {
		if d != nil {
			return d.String()
		}
	}
	return ""
}

func TestRecognition(t *testing.T) {
	for spec, want := range map[string]string{
		"torus:7,1,1,1":             "[7] torus",
		"torus:7,1,1,1/cut=1":       "[7] mesh",
		"torus:3,3,3,1":             "[3 3 3] torus",
		"torus:4,4,4,1":             "[4 4 4] torus",
		"torus:2,9,4,1":             "[2 4 9] torus",
		"torus:12,10,8,1":           "[8 10 12] torus",
		"dragonfly:3,1,1":           "dragonfly of 4 groups",
		"dragonfly:8,2,2":           "dragonfly of 17 groups",
		"dragonfly:12,1,6/cut=200":  "dragonfly of 73 groups",
		"dragonflyplus:2,4":         "dragonfly+ of 2 groups",
		"dragonflyplus:9,8/cut=100": "dragonfly+ of 9 groups",
		"random:64,4,1":             "",
		"random:64,8,4":             "",
		"random:256,12,8":           "",
		"fattree2:8":                "",
		"fattree3:4":                "",
		"fattree3:8":                "",
	} {
		if got := recognised(scrambled(t, spec, nil)); got != want {
			t.Errorf("%s is taken for %q, want %q", spec, got, want)
		}
	}
}

func TestCutsMoveNoCoordinate(t *testing.T) {
	for spec, cuts := range map[string]int{"torus:5,5,5,1": 35, "torus:8,6,5,1": 70, "torus:9,7,1,1": 10, "torus:16,16,1,1": 25} {
		whole := FindGrid(scrambled(t, spec, nil))
		for seed := range 10 {
			cut := FindGrid(scrambled(t, fmt.Sprintf("%s/cut=%d/seed=%d", spec, cuts, seed), nil))
			if cut == nil || cut.Missing != cuts || !slices.Equal(cut.At, whole.At) {
				t.Errorf("%s with seed %d: got %v", spec, seed, cut)
			}
		}
	}
}

func TestMissingSwitches(t *testing.T) {
	g := scrambled(t, "torus:6,5,4,1", func(f *topology.Fabric) {
		for _, node := range []int32{9, 77} {
			for port := range f.Nodes[node].Ports {
				f.Disconnect(topology.End{Node: node, Port: uint8(port)})
			}
			f.Nodes[node] = topology.Node{}
		}
	})
	if got := recognised(g); got != "[4 5 6] torus with 12 of 360 links missing" {
		t.Errorf("got %q", got)
	}
}

func TestMeshes(t *testing.T) {
	for _, size := range [][3]int32{{4, 4, 1}, {4, 4, 4}, {6, 3, 5}} {
		g := scrambled(t, fmt.Sprintf("torus:%d,%d,%d,1", size[0], size[1], size[2]), func(f *topology.Fabric) {
			for i, node := range f.Nodes {
				for number, port := range node.Ports {
					step := port.Peer.Node - int32(i)
					if node.Type == mad.Switch && f.Nodes[port.Peer.Node].Type == mad.Switch &&
						step > 1 && step != size[0] && step != size[0]*size[1] {
						f.Disconnect(topology.End{Node: int32(i), Port: uint8(number)})
					}
				}
			}
		})
		if got := recognised(g); !strings.HasSuffix(got, "] mesh") {
			t.Errorf("%v is taken for %q", size, got)
		}
	}
}
