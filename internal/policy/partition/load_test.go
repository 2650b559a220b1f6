package partition

import (
	"encoding/json"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/policy/config"
	"github.com/weft-sm/weft/internal/testkit/textfiletest"
	"github.com/weft-sm/weft/internal/text/textfile"
)

func read(content string, c *config.Config, previous *Policy) (*Policy, []string, error) {
	c.PartitionConfigFile = "p.conf"
	lines, err := textfiletest.Lines(c.PartitionConfigFile, content)
	if err != nil {
		return nil, nil, err
	}
	var history History
	if previous != nil {
		history = previous.History
	}
	p, warnings, err := build(lines, c, generating(history))
	if err == nil {
		err = p.Follows(history)
	}
	return p, warnings, err
}

func mustRead(t testing.TB, content string, c *config.Config) *Policy {
	t.Helper()
	p, _, err := read(content, c, nil)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func TestMemberships(t *testing.T) {
	host, self, core := Port{GUID: 5, Type: mad.Adapter}, Port{GUID: 1, Type: mad.Adapter, Self: true}, Port{GUID: 9, Type: mad.Switch}
	for _, test := range []struct {
		file             string
		allowBoth        bool
		host, self, core string
	}{
		{OpenRule, false, "0xffff", "0xffff", "0xffff"},
		{"A=1:;", false, "0x7fff", "0xffff", "0x7fff"},
		{"Default=0xffff : ALL, ALL_SWITCHES=f ;", false, "0x7fff", "0xffff", "0xffff"},
		{"A=1 : 5=full, ALL_CAS=limi; B=2 : ALL_CAS, 5=ful;", false, "0x0001 0x8002 0x7fff", "0x0001 0x0002 0xffff", "0x7fff"},
		{"A=1, defmember=full : 5,\n SELF=limited\n 9; A=1 : 9;", false, "0x8001 0x7fff", "0x0001 0xffff", "0x0001 0x7fff"},
		{"A=1 : 5=both, ALL_ROUTERS, NONE;", false, "0x8001 0x7fff", "0xffff", "0x7fff"},
		{"A=1 : ALL=both, 9=limited;", true, "0x0001 0x8001 0x7fff", "0x0001 0x8001 0xffff", "0x0001 0x7fff"},
		{"B=1 : 9; A : 5; : 9; A : SELF; 0x200 : 5;", false, "0x0200 0x0002 0x7fff", "0x0002 0xffff", "0x0001 0x0003 0x7fff"},
	} {
		c := config.Default()
		c.AllowBothPKeys = test.allowBoth
		p := mustRead(t, test.file, c)
		for port, want := range map[Port]string{host: test.host, self: test.self, core: test.core} {
			if got := hexKeys(p.Keys(port).List); got != want {
				t.Errorf("%s\nport %d holds %s, want %s", test.file, port.GUID, got, want)
			}
		}
	}
}

func TestMistakesAreRefusedWithTheirLine(t *testing.T) {
	for text, want := range map[string]string{
		"A=0x10 0x5=full;":            `p.conf:2: missing ":"`,
		"A=0x10 : 0x5g;":              `p.conf:2: port GUID: "0x5g" is not a number`,
		"A=0x10 : 0002c90300a1;":      "did you mean 0x0002c90300a1?",
		"A=0x10 : 0x0;":               "cannot be zero",
		"A=0x10 : 0x5=limted;":        `p.conf:2: unknown membership "limted"; did you mean "limited"?`,
		"A=0x10 : 0x5=;":              "could be any of full, limited, both",
		"A=0x10 : 0x5 0x6;":           `missing "," between members after "0x5"`,
		"A=0x10 : 0x5=full 0x6=full;": `missing ","`,
		"A=0x10 : ALL_;":              "could be any of",
		"A=0x10 : all;":               `did you mean "ALL"?`,
		"A=0x10 : 0x5\nB=0x20 : 0x6;": `p.conf:3: missing ";" after the definition that begins on line 2`,
		"A 0x10 : 0x5;":               `missing "="`,
		"A=0x10010 : 0x5;":            "outside 0x0 to 0xffff",
		"A=0x10, ipiob : 0x5;":        `did you mean "ipoib"?`,
		"A=0x10, ipoib=0 : 0x5;":      "takes no value",
		"A=0x10, mtu=2048 : 0x5;":     "the codes 1 to 5 mean",
		"A=0x10, defmember : 0x5;":    "membership",
		"A=0x10 : mgid=fe80::1\n;":    "not a multicast GID",
		"A=0x10 : mgid=ff12::1, ALL;": `unknown group flag "ALL"`,
		"":                            "p.conf:1: no partition is defined",
	} {
		if _, _, err := read("# title\n"+text, config.Default(), nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func TestLikelyMistakesAreWarnedOf(t *testing.T) {
	for text, want := range map[string]string{
		"A=1 : 5;\nB=1 : 6;":                  `p.conf:2: "B" has the P_Key 0x0001 of "A" on line 1`,
		"A=1 : 5\n":                           `has no ";"`,
		"A=0x10 : mgid=ff12:401b:8020::1;":    "holds the P_Key 0x8020",
		"A=1 : mgid=ff12:601b::1, mtu=5;":     "needs the mtu=4 and rate=3 of its partition; the group is left out",
		"A=1, sl=2 : 5;":                      "no effect without QoS",
		"A=1, ipoib :;\nA=1, ipoib, mtu=5 :;": "keeps the settings that line 1 gave it",
	} {
		if _, warnings, err := read(text, config.Default(), nil); err != nil || len(warnings) != 1 || !strings.Contains(warnings[0], want) {
			t.Errorf("%q: got %q, %v; want %q", text, warnings, err, want)
		}
	}
}

const sample = `Default=0x7fff, ipoib, mtu=5, rate=7 : ALL=limited, SELF=full ;
Storage=0x10, ipoib, indx0, sl=1, scope=5, TClass=9, defmember=full :
	mgid=ff12:601b::16
	mgid=ff12::1, sl=2, Q_Key=0xdeadbeef, mtu=2, FlowLabel=7
	0x5, 0x6=limited ;
Other : mgid=ff15::2 ;
`

func withQoS() *config.Config {
	c := config.Default()
	c.QoS = true
	return c
}

func TestGroups(t *testing.T) {
	p := mustRead(t, sample, withQoS())
	var got []string
	for _, g := range p.Groups {
		got = append(got, fmt.Sprintf("%s %x %x mtu%d rate%d sl%d class%d scope%d flow%d",
			netip.AddrFrom16(g.MGID), g.PKey, g.QKey, g.MTU, g.Rate, g.SL, g.TClass, g.Scope, g.FlowLabel))
	}
	want := []string{
		"ff12:401b:ffff::ffff:ffff ffff b1b mtu5 rate7 sl0 class0 scope2 flow0",
		"ff12:401b:8010::ffff:ffff 8010 b1b mtu4 rate3 sl1 class9 scope2 flow0",
		"ff15:401b:8010::ffff:ffff 8010 b1b mtu4 rate3 sl1 class9 scope5 flow0",
		"ff15:601b:8010::16 8010 b1b mtu4 rate3 sl1 class0 scope5 flow0",
		"ff15::1 8010 deadbeef mtu2 rate3 sl2 class0 scope5 flow7",
		"ff12::2 8001 0 mtu4 rate3 sl0 class0 scope2 flow0",
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
	if found := p.Find(0x8010); found.Name != "Storage" || found.SL != 1 || p.Find(2) != nil || p.Keys(Port{GUID: 6}).First != 0x10 {
		t.Error(found)
	}
	if n := testing.AllocsPerRun(10, func() { p.Find(0x10); p.Keys(Port{GUID: 7}) }); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

func TestSavedVariantsAgree(t *testing.T) {
	clean := mustRead(t, sample, withQoS())
	for name, content := range textfiletest.Variants(t, sample) {
		if diff := cmp.Diff(clean, mustRead(t, content, withQoS()), sameMeaning); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
}

var sameMeaning = cmp.Options{cmp.AllowUnexported(Policy{}, rule{}), cmpopts.IgnoreFields(Policy{}, "Shared", "file", "text")}

func TestAnotherManagerFollowsAFileWithTheKeysThatWereGenerated(t *testing.T) {
	c := withQoS()
	c.PartitionConfigFile = filepath.Join(t.TempDir(), "partitions.conf")
	if err := os.WriteFile(c.PartitionConfigFile, []byte("# two without keys\n\nRed\xff, ipoib : 1=full,\n2;\n: ALL;\nBlue : 3;\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	own, _, err := Load(c, History{Generated: map[string]uint16{"Gone": 2, "Blue": 7}})
	if err != nil {
		t.Fatal(err)
	}
	var source Source
	stored, _ := json.Marshal(own.Source())
	if err := json.Unmarshal(stored, &source); err != nil {
		t.Fatal(err)
	}
	followed, err := Follow(withQoS(), source)
	if err != nil || !followed.Source().Same(own.Source()) {
		t.Fatal(err, source)
	}
	if diff := cmp.Diff(own, followed, sameMeaning, cmpopts.IgnoreFields(textfile.Position{}, "File"),
		cmpopts.IgnoreFields(Partition{}, "Name"), cmpopts.IgnoreFields(History{}, "Generated")); diff != "" {
		t.Error(diff)
	}
}

func TestReloadHandsNoGeneratedKeyToAnotherTenant(t *testing.T) {
	old := mustRead(t, "A : 5; B : 6; C : 7;", config.Default())
	p, warnings, err := read("New : 8; B : 6; A : 5;", config.Default(), old)
	if err != nil {
		t.Fatal(err)
	}
	for guid, want := range map[uint64]uint16{5: 1, 6: 2, 8: 4} {
		if got := p.Keys(Port{GUID: guid}).List[0]; got != want {
			t.Errorf("port %d has the key %d, want %d", guid, got, want)
		}
	}
	if len(warnings) != 2 || !strings.Contains(warnings[1], `"A" keeps the generated P_Key 0x0001, but a manager that first reads this file would choose 0x0003`) {
		t.Errorf("%q", warnings)
	}
}

func TestAGeneratedKeyIsNoOtherTenants(t *testing.T) {
	p := mustRead(t, "A : 5=full; B=1 : 6=full; C : 7; C=3 : 8;", config.Default())
	for guid, want := range map[uint64]uint16{5: 0x8002, 6: 0x8001, 7: 3, 8: 3} {
		if got := p.Keys(Port{GUID: guid}).List[0]; got != want {
			t.Errorf("port %d has the key %#x, want %#x", guid, got, want)
		}
	}
}

func tenants(count int) string {
	var b strings.Builder
	for i := range count {
		fmt.Fprintf(&b, "tenant%d, ipoib, defmember=full : SELF, ALL_ROUTERS", i)
		for host := range 16 {
			fmt.Fprintf(&b, ", %#x", 1+i*8+host)
		}
		b.WriteString(" ;\n")
	}
	return b.String()
}

// The time for each partition stays level as the file grows.
func BenchmarkLoad(b *testing.B) {
	for _, count := range []int{500, 2000, 8000} {
		content := tenants(count)
		b.Run(fmt.Sprint(count), func(b *testing.B) {
			for b.Loop() {
				mustRead(b, content, config.Default())
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*count), "ns/partition")
		})
	}
}

func TestTwoThousandPartitions(t *testing.T) {
	p := mustRead(t, tenants(2000), config.Default())
	if got := hexKeys(p.Keys(Port{GUID: 8*1999 + 1}).List); len(p.Partitions) != 2001 || len(p.Groups) != 2000 || got != "0x87cf 0x87d0 0x7fff" {
		t.Error(len(p.Partitions), len(p.Groups), got)
	}
}

func FuzzLoad(f *testing.F) {
	f.Add(sample)
	f.Add("A : ALL=both; 0x7fff, indx0 : 1=l")
	f.Fuzz(func(t *testing.T, content string) {
		c := withQoS()
		c.AllowBothPKeys = true
		p, _, err := read(content, c, nil)
		if err != nil {
			if !strings.HasPrefix(err.Error(), "p.conf:") {
				t.Fatalf("the error %q names no line", err)
			}
			return
		}
		if keys := p.Keys(Port{GUID: 1, Self: true}).List; !slices.Contains(keys, 0xffff) || slices.Contains(keys, 0) || slices.Contains(keys, Full) {
			t.Errorf("the manager's port holds %s", hexKeys(keys))
		}
	})
}

func hexKeys(keys []uint16) string { return strings.Trim(fmt.Sprintf("%#04x", keys), "[]") }
