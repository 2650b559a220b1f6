package topology

import (
	"errors"
	"io/fs"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/weft-sm/weft/hw/mad"
)

func mustLoad(t *testing.T, spec string) *Fabric {
	t.Helper()
	f, err := Load(spec)
	if err != nil {
		t.Fatal(err)
	}
	return f
}

type endByGUID struct {
	GUID uint64
	Port uint8
}

// cablesOf describes the cabling without regard to the order of the nodes.
func cablesOf(f *Fabric) map[endByGUID]endByGUID {
	cables := map[endByGUID]endByGUID{}
	for _, node := range f.Nodes {
		for number, port := range node.Ports {
			if port.Linked() {
				cables[endByGUID{node.GUID, uint8(number)}] = endByGUID{f.Nodes[port.Peer.Node].GUID, port.Peer.Port}
			}
		}
	}
	return cables
}

func checkCables(t *testing.T, f *Fabric) {
	t.Helper()
	cables := cablesOf(f)
	for near, far := range cables {
		if cables[far] != near || near == far {
			t.Fatalf("%v leads to %v, which leads to %v", near, far, cables[far])
		}
	}
}

type census struct{ Switches, Hosts, Trunks, Radix, Reach int }

// censusOf counts a fabric. Reach is the number of cables to the node furthest from the origin.
func censusOf(f *Fabric) (c census) {
	distance := map[int32]int{f.Origin.Node: 0}
	for queue := []int32{f.Origin.Node}; len(queue) > 0; queue = queue[1:] {
		node := &f.Nodes[queue[0]]
		c.Reach, c.Radix = distance[queue[0]], max(c.Radix, len(node.Ports)-1)
		if node.Type == mad.Switch {
			c.Switches++
		} else {
			c.Hosts++
		}
		for _, port := range node.Ports {
			if port.Linked() {
				c.Trunks++
			}
			if _, seen := distance[port.Peer.Node]; port.Linked() && !seen {
				distance[port.Peer.Node] = c.Reach + 1
				queue = append(queue, port.Peer.Node)
			}
		}
	}
	c.Trunks = c.Trunks/2 - c.Hosts
	return c
}

func TestShapes(t *testing.T) {
	for spec, want := range map[string]census{
		"fattree2:8":        {12, 32, 32, 8, 4},
		"fattree2:3,2,5":    {5, 15, 6, 7, 4},
		"fattree3:6":        {45, 54, 108, 6, 6},
		"fattree3:6,2":      {21, 18, 36, 6, 6},
		"rails:2,3,4":       {11, 24, 24, 8, 4},
		"torus:5,4,3,2":     {60, 120, 180, 8, 7},
		"torus:6,1,1,2":     {6, 12, 6, 4, 5},
		"torus:2,2,1,1":     {4, 4, 8, 5, 4},
		"torus:1,1,1,3":     {1, 3, 0, 3, 2},
		"dragonfly:4,2,2":   {36, 72, 90, 7, 5},
		"dragonflyplus:5,3": {30, 45, 75, 7, 5},
		"random:9,2,2":      {9, 18, 9, 4, 6},
	} {
		f := mustLoad(t, spec)
		checkCables(t, f)
		if got := censusOf(f); got != want {
			t.Errorf("%s: got %+v, want %+v", spec, got, want)
		}
		s, _ := parseShape(spec)
		if foreseen := (size{float64(want.Switches), float64(want.Hosts), float64(want.Radix)}); s.size() != foreseen {
			t.Errorf("%s: foreseen as %v, but is %v", spec, s.size(), foreseen)
		}
	}
}

func TestCutsFollowTheSeed(t *testing.T) {
	cut := mustLoad(t, "fattree3:6/cut=7")
	checkCables(t, cut)
	if got := censusOf(cut); got.Trunks != 101 || got.Hosts != 54 {
		t.Errorf("got %+v", got)
	}
	if !cmp.Equal(cut, mustLoad(t, "fattree3:6/seed=1/cut=7")) || cmp.Equal(cut, mustLoad(t, "fattree3:6/cut=7/seed=2")) {
		t.Error("the same seed must cut the same cables, and another seed others")
	}
}

func TestBadSpecs(t *testing.T) {
	for spec, want := range map[string]string{
		"fattree4:8":                           "no such file or shape; write fattree2:RADIX or",
		"torus":                                "write torus:X,Y,Z,HOSTS",
		"torus:4,4,0,1":                        "Z is a number from 1",
		"fattree3:1":                           "RADIX is a number from 2",
		"fattree3:99999999999999999999":        "RADIX is a number",
		"fattree3:80":                          "136000 nodes, and the limit is 100000",
		"fattree2:300":                         "300 ports, and the limit is 254",
		"torus:100000,100000,100000,1":         "nodes, and the limit",
		"dragonfly:100000,100000,100000":       "ports, and the limit",
		"random:40000,200,1":                   "more than 4000000 ports",
		"fattree2:4/cut=9":                     "cannot cut 9 of 8 cables",
		"fattree2:4/cut=-1":                    "the options are",
		"fattree2:4/cut=1/cut=2":               "each at most once",
		"fattree2:4/cuts=18446744073709551615": "the options are",
	} {
		if _, err := Load(spec); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", spec, err, want)
		}
	}
	if _, err := Load("testdata/absent.topo"); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a missing file gives %v", err)
	}
}

func TestAssignLIDs(t *testing.T) {
	f := mustLoad(t, "fattree2:2,1,2")
	f.Nodes[0].GUID += 1 << 20 // the first leaf now sorts last
	if err := f.AssignLIDs(2); err != nil {
		t.Fatal(err)
	}
	got := map[string][2]int{}
	for _, node := range f.Nodes {
		port := node.Ports[0]
		if node.Type != mad.Switch {
			port = node.Ports[1]
		}
		got[node.Description] = [2]int{int(port.LID), int(port.LMC)}
	}
	want := map[string][2]int{
		"node00002 HCA-1": {4, 2}, "node00003 HCA-1": {8, 2}, "node00000 HCA-1": {12, 2}, "node00001 HCA-1": {16, 2},
		"leaf-0-1": {20, 0}, "spine-0-0": {21, 0}, "leaf-0-0": {22, 0},
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestAssignLIDsWithoutASwitch(t *testing.T) {
	f := mustParse(t, "Hca 2 \"a\"\n[2] \"b\"[1]\nHca 1 \"b\"\n[1] \"a\"[2]\n")
	if err := f.AssignLIDs(0); err != nil {
		t.Fatal(err)
	}
	if got := [...]uint16{f.Nodes[0].Ports[1].LID, f.Port(f.Origin).LID, f.Nodes[1].Ports[1].LID}; got != [...]uint16{0, 1, 2} {
		t.Errorf("got %v", got)
	}
}

func TestAssignLIDsAtTheLimit(t *testing.T) {
	// 381 blocks of 128 and the unusable first one leave 256 LIDs for switches.
	if err := mustLoad(t, "fattree2:127,127,3").AssignLIDs(7); err != nil {
		t.Error(err)
	}
	f := mustLoad(t, "fattree2:127,130,3")
	if err := f.AssignLIDs(7); err == nil || !strings.Contains(err.Error(), "need 49152 LIDs") || f.Port(f.Origin).LID != 0 {
		t.Errorf("one LID too many gives %v", err)
	}
}

func TestEachServerHasAnAdapterOnEachLeafOfItsUnit(t *testing.T) {
	f, leaves := mustLoad(t, "rails:2,3,2"), map[string]string{}
	for _, node := range f.Nodes {
		if node.Type == mad.Adapter {
			leaves[node.Description] = f.Nodes[node.Ports[1].Peer.Node].Description
		}
	}
	for adapter, leaf := range map[string]string{
		"gpu0000 mlx5_0": "leaf-0-0", "gpu0002 mlx5_1": "leaf-0-1", "gpu0003 mlx5_0": "leaf-0-2", "gpu0005 mlx5_1": "leaf-0-3",
	} {
		if leaves[adapter] != leaf || len(leaves) != 12 {
			t.Errorf("%s is on %q, among %d adapters", adapter, leaves[adapter], len(leaves))
		}
	}
}
