package routefiles

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/weft-sm/weft/internal/testkit/textfiletest"
	"github.com/weft-sm/weft/routing"
)

const torusConf = `# two seeds that agree on the origin
mesh 1 4T 5
yp_link 0x10 0x15  # a comment
ym_link 0x10 0x1f
zp_link 0x10 0x11 and words that are ignored

next_seed
yp_link 0x1b 0x20
ym_link 0x1b 0x16
zm_link 0x1b 0x1a
y_dateline -2
z_dateline -1
port_order 7 10 7 8
portgroup_max_ports 20
max_changes 5
`

func torusFrom(text string) (*routing.Torus, error) {
	lines, err := textfiletest.Lines("t", text)
	if err != nil {
		return nil, err
	}
	return parseTorus("t", lines)
}

func TestTorusFile(t *testing.T) {
	got, err := torusFrom(torusConf)
	if err != nil {
		t.Fatal(err)
	}
	want := &routing.Torus{
		Radix: [3]int{1, 4, 5}, Mesh: [3]bool{true, false, true}, PortOrder: []uint8{7, 10, 8},
		Seeds: []map[uint64][3]int{
			{0x10: {0, 0, 0}, 0x15: {0, 1, 0}, 0x1f: {0, 3, 0}, 0x11: {0, 0, 1}},
			{0x1b: {0, 2, 1}, 0x20: {0, 3, 1}, 0x16: {0, 5, 1}, 0x1a: {0, 2, 5}},
		},
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestBadTorusFiles(t *testing.T) {
	for _, c := range [][3]string{
		{torusConf, "", "t:1: the file is empty"},
		{"mesh 1 4T 5", "", "t:3: torus or mesh must be the first keyword"},
		{"4T 5", "4T", "t:2: mesh needs three radixes"},
		{"4T", "4X", "t:2: the y radix"},
		{"1 4T 5", "90 90 90", "t:2: that is 729000 switches"},
		{"ym_link 0x10 0x1f", "", "t:2: the seed that starts here needs both yp_link and ym_link"},
		{"zm_link 0x1b 0x1a", "", "t:7: the seed that starts here needs zp_link or zm_link"},
		{"ym_link 0x10", "ym_link 0x12", "t:4: all links of a seed start at one switch"},
		{"ym_link 0x10", "yp_link 0x10", "t:4: the seed already has 0x15 in that place"},
		{"0x1f", "0x15", "t:4: the seed already has 0x15 in another place"},
		{"ym_link 0x10", "xm_link 0x10", "t:4: there is no xm_link"},
		{" 0x1f", "", "t:4: ym_link needs the GUIDs of two switches"},
		{"y_dateline", "y_datline", "t:11: unknown keyword"},
		{"-2", "left", "t:11: y_dateline needs a small whole number"},
	} {
		if _, err := torusFrom(strings.Replace(torusConf, c[0], c[1], 1)); err == nil || !strings.HasPrefix(err.Error(), c[2]) {
			t.Errorf("got %v, want %s", err, c[2])
		}
	}
}
