package partition

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/policy/config"
)

// Some of these GUIDs are the beginnings of others.
var probes = []Port{
	{GUID: 0x1, Type: mad.Adapter}, {GUID: 0x12, Type: mad.Adapter}, {GUID: 0x123, Type: mad.Adapter}, {GUID: 0x77, Type: mad.Adapter},
	{GUID: 0x88, Type: mad.Adapter, Self: true}, {GUID: 0x99, Type: mad.Switch}, {GUID: 0xaa, Type: mad.Router},
}

func randomFile(random *rand.Rand) string {
	pick := func(words ...string) string { return words[random.IntN(len(words))] }
	var b strings.Builder
	for range 1 + random.IntN(5) {
		fmt.Fprintf(&b, "%s%s :", pick("Default=0x7fff", "A=0x1", "B=0x12"), pick("", ", defmember=full", ", ipoib"))
		for i := range random.IntN(4) {
			if i > 0 {
				b.WriteString(pick(",", ",", ",\n", "\n", " # note\n"))
			}
			fmt.Fprintf(&b, " %s%s", pick("0x1", "0x12", "0x123", "ALL", "ALL_CAS", "ALL_SWITCHES", "ALL_ROUTERS", "SELF"), pick("", "=full", "=limited"))
		}
		b.WriteString(pick(";\n", " ;\n\n", "; ", "\n;\n"))
	}
	return b.String()
}

// widening names a key that a policy gives a port and none of some others does.
func widening(p *Policy, others ...*Policy) string {
	for _, port := range probes {
		for _, key := range p.Keys(port).List {
			if !slices.ContainsFunc(others, func(other *Policy) bool {
				held := other.Keys(port).List
				return slices.Contains(held, key) || slices.Contains(held, key|Full)
			}) {
				return fmt.Sprintf("port %#x gets %#04x", port.GUID, key)
			}
		}
	}
	return ""
}

func TestNoPrefixOfTheFileInForceWidensAccess(t *testing.T) {
	files := []string{"B=0x20, defmember=full : ALL_SWITCHES;\n", manual}
	for seed := range uint64(400) {
		files = append(files, randomFile(rand.New(rand.NewPCG(seed, 0))))
	}
	for _, file := range files {
		c := config.Default()
		whole := mustRead(t, file, c)
		if _, _, err := read(file, c, whole); err != nil {
			t.Fatalf("%q is refused after itself: %v", file, err)
		}
		for end := range len(file) {
			if p, _, err := read(file[:end], c, whole); err == nil && widening(p, whole) != "" {
				t.Fatalf("%q cut to %q: %s", file, file[:end], widening(p, whole))
			}
		}
	}
}

// With no earlier file to go by, a cut can pass only where the file could have ended.
func TestAFileCutWithinALineGrantsOnlyWhatItsWholeDefinitionsDo(t *testing.T) {
	for seed := range uint64(400) {
		file, c := randomFile(rand.New(rand.NewPCG(seed, 1))), config.Default()
		for end := range len(file) {
			prefix := file[:end]
			lastLine := prefix[strings.LastIndex(prefix, "\n")+1:]
			p, _, err := read(prefix, c, nil)
			if err != nil || strings.TrimSpace(lastLine) == "" || strings.Contains(lastLine, "#") {
				continue
			}
			finished := prefix[:strings.LastIndex(prefix, ";")+1]
			if finished == "" {
				finished = OpenRule
			}
			if gain := widening(p, mustRead(t, finished, c)); gain != "" {
				t.Fatalf("%q: %s", prefix, gain)
			}
		}
	}
}

// manual has the forms that OpenSM's manual shows.
const manual = `Default=0x7fff : ALL, ALL_SWITCHES=full, SELF=full ;
Generated , ipoib : 0x1=full, 0x12=limi, 0x123 ;
Twice = 0x300 : SELF=full ;
Twice = 0x300 : ALL=limited ;
IO = 0x80 , defmember=full : 0x1, 0x12;
IO = 0x80 : defmember=limited : 0x12, 0x123=full;
Default=0x7fff,ipoib:
	mgid=ff12:401b::0707,sl=1 # a group
	mgid=ff12::1,sl=1,Q_Key=0xDEADBEEF,rate=3,mtu=2
	ALL=full;
`

func TestFilesThatSitesUseLoad(t *testing.T) {
	for file, want := range map[string]string{
		manual:                               "0x0300 0x0001 0x0080 0xffff",
		"Default=0x7fff, ipoib : ALL=full":   "0xffff",
		"Default=0x7fff, ipoib : ALL=full\n": "0xffff",
		"A=1 : 0x12=full;":                   "0x8001 0x7fff",
		"A=1 : 0x1;\nB=2 : ALL=full, 0x12\n": "0x0002 0x7fff",
		"A=1, defmember=full : 0x1, 0x12\n":  "0x8001 0x7fff",
		"A=1 : ALL_VCAS=full, 0x12 ; # last": "0x0001 0x7fff",
	} {
		p := mustRead(t, file, config.Default())
		if _, _, err := read(file, config.Default(), p); err != nil || hexKeys(p.Keys(probes[1]).List) != want {
			t.Errorf("%q: %s, %v", file, hexKeys(p.Keys(probes[1]).List), err)
		}
	}
}

func TestANarrowingCanBeLiftedOnPurpose(t *testing.T) {
	for _, files := range [][]string{
		{"A=1 : ALL=full, 5=limited;", "A=1 : ALL=full;"},
		{"A=1 : ALL=full; A=1 : 5=limited;", "A=1 : ALL=full; A=1 : 5=full;", "A=1 : ALL=full;"},
		{"A=1 : ALL=full; A=1 : 5=limited;", "A=1 : ALL=full; 0x0001 : ;", "A=1 : ALL=full;"},
		{"A=1 : ALL=full; A=1 : 5=limited; B=2 : 6;", "A=1 : ALL=full; B=2 : 6;"},
		{"A=1 : ALL_SWITCHES=full; A=1 : 5; A=1 : 6;", "A=1 : ALL_SWITCHES=full; A=1 : 5;"},
		{"B=2 : 6; A=1 : ALL=full; A=1 : 5=limited;", "B=2 : 6;"},
	} {
		var p *Policy
		for _, file := range files {
			var err error
			if p, _, err = read(file, config.Default(), p); err != nil {
				t.Fatalf("%q: %v", files, err)
			}
		}
	}
}

func TestADefinitionThatIsBeingAppendedGrantsNoMoreThanItWill(t *testing.T) {
	for seed := range uint64(400) {
		random, c := rand.New(rand.NewPCG(seed, 2)), config.Default()
		file, added := randomFile(random), randomFile(random)
		added = added[:strings.Index(added, ";")+1]
		before, after := mustRead(t, file, c), mustRead(t, file+added, c)
		for end := range len(added) {
			if p, _, err := read(file+added[:end], c, before); err == nil && widening(p, before, after) != "" {
				t.Fatalf("%q and then %q of %q: %s", file, added[:end], added, widening(p, before, after))
			}
		}
	}
}
