package topology

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/weft-sm/weft/hw/mad"
)

// The real tools printed these on ibsim, for a fabric with twin descriptions, a router and an adapter of two ports.
var listings = []string{"ibnetdiscover-p", "iblinkinfo", "iblinkinfo-l-p", "opensm-subnet.lst"}

func listed(t testing.TB, name string) string {
	t.Helper()
	text, err := os.ReadFile("testdata/listings/" + name)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// byPortGUID describes a fabric in the terms that every format has.
func byPortGUID(f *Fabric) map[uint64][]string {
	own := func(e End) *Port {
		if f.Nodes[e.Node].Type == mad.Switch {
			e.Port = 0
		}
		return f.Port(e)
	}
	nodes := map[uint64][]string{0: {fmt.Sprintf("origin %x", own(f.Origin).GUID)}}
	for i, node := range f.Nodes {
		var first uint64
		for number, port := range node.Ports {
			if near := own(End{int32(i), uint8(number)}); port.Linked() {
				if first == 0 {
					first = near.GUID
				}
				nodes[first] = append(nodes[first], fmt.Sprintf("%q, switch %t, %x[%d], LID %d, %v to %x[%d]",
					node.Description, node.Type == mad.Switch, near.GUID, number, near.LID, port.Rate, own(port.Peer).GUID, port.Peer.Port))
			}
		}
	}
	return nodes
}

func TestListingsGiveWhatIbnetdiscoverDoes(t *testing.T) {
	want := byPortGUID(mustParse(t, listed(t, "ibnetdiscover")))
	const progress = "$ run\nDR path slid 0; dlid 0; 0,1 -> new Switch {0002c90200b00001} portnum 0 lid 0-0 \"\"\n"
	for _, name := range listings {
		clean := listed(t, name)
		for kind, text := range map[string]string{
			"clean": clean, "progress": progress + clean + "ibroute: iberror: failed: node info failed: valid addr?\n$ ",
			"lost blanks": regexp.MustCompile(` +`).ReplaceAllString(clean, " "), "old headings": strings.ReplaceAll(clean, "Switch: ", "Switch "),
			"with records": clean + listed(t, "ibnetdiscover"), "after records": listed(t, "ibnetdiscover") + clean,
		} {
			if diff := cmp.Diff(want, byPortGUID(mustParse(t, text))); diff != "" {
				t.Errorf("%s, %s: %s", name, kind, diff)
			}
		}
	}
}

func TestAWarningMayLandAnywhere(t *testing.T) {
	const warning = "ibwarn: [239] mad_rpc: _do_madrpc failed; dport (DR path slid 0; dlid 0; 0,1,10)\n"
	for _, name := range []string{"ibnetdiscover", "iblinkinfo"} {
		clean := listed(t, name)
		want := mustParse(t, clean)
		for at := 0; at < len(clean); at += 13 {
			if diff := cmp.Diff(want, mustParse(t, clean[:at]+warning+warning+clean[at:])); diff != "" {
				t.Fatalf("%s, at byte %d: %s", name, at, diff)
			}
		}
		if f := mustParse(t, strings.ReplaceAll(clean, "gateway", "ibwarn: [1] gateway")); len(f.Nodes) != len(want.Nodes) {
			t.Errorf("%s: a description was taken for a warning", name)
		}
	}
}

func TestAListingThatIsCutShortIsRefused(t *testing.T) {
	for _, name := range listings {
		clean := listed(t, name)
		want := byPortGUID(mustParse(t, clean))
		for end := 0; end < len(clean); end += 11 {
			f, err := Parse("f", strings.NewReader(clean[:end]))
			if err == nil && !cmp.Equal(want, byPortGUID(f)) || err != nil && !located.MatchString(err.Error()) {
				t.Fatalf("%s, cut after %q: %v", name, clean[max(0, end-30):end], err)
			}
		}
	}
}

func TestCablesThatLookAlikeAreNotGuessed(t *testing.T) {
	var text string
	for i := 1; i <= 2; i++ {
		text += fmt.Sprintf("Switch: 0x%016x s:\n0 1[ ] ==( 4X 106.25 Gbps Initialize/ LinkUp)==> 0 1[ ] \"h\" ( )\n", i)
		text += fmt.Sprintf("CA: h:\n0x%016x 0 1[ ] ==( 4X 106.25 Gbps Initialize/ LinkUp)==> 0 1[ ] \"s\" ( )\n", 16*i)
	}
	if _, err := Parse("f", strings.NewReader(text)); err == nil || !strings.HasPrefix(err.Error(), "f:2: the cable may lead to the port on line 4 or to that on line 8") {
		t.Error(err)
	}
	if rate := mustParse(t, text[:len(text)/2]).Port(End{0, 1}).Rate.String(); rate != "4xNDR" {
		t.Error(rate)
	}
}
