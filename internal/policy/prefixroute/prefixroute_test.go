package prefixroute

import (
	"fmt"
	"strings"
	"testing"

	"github.com/weft-sm/weft/internal/testkit/textfiletest"
)

const own = 0xfec0000000000001

func TestLoad(t *testing.T) {
	routes, warnings, err := Load(textfiletest.Write(t, "r.conf",
		"# prefix router\n\nFEC0000000000002\t0X2c9# glued\n0xfec0000000000001 10\nfe80000000000007 *\n* *"), own)
	var got []string
	for _, r := range routes {
		got = append(got, fmt.Sprintf("%d: %x %x", r.At.Line, r.Prefix, r.Router))
	}
	if want := "3: fec0000000000002 2c9, 4: fec0000000000001 10, 5: fe80000000000007 0, 6: 0 0"; err != nil || strings.Join(got, ", ") != want {
		t.Errorf("got %q and %v, want %s", got, err, want)
	}
	if len(warnings) != 2 || !strings.Contains(warnings[0], "r.conf:4: the route has no effect") || !strings.Contains(warnings[1], "r.conf:5:") {
		t.Errorf("the warnings are %q", warnings)
	}
}

func TestBadLinesAreRefused(t *testing.T) {
	for line, want := range map[string]string{
		"fec0000000000002":             "r.conf:2: write a subnet prefix, white space and a router's port GUID",
		"fec0000000000002 10 20":       "r.conf:2: write a subnet prefix",
		"fec0:0:0:2 10":                `r.conf:2: "fec0:0:0:2" is neither * nor a subnet prefix`,
		"* 0x10002c90300001234":        "is neither * nor a port GUID",
		strings.Repeat("* *\n", 1<<12): "r.conf:4097: more than the limit of 4096 routes",
	} {
		if _, _, err := Load(textfiletest.Write(t, "r.conf", "* 1\n"+line+"\n"), own); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q: got %v, want %q", line, err, want)
		}
	}
}
