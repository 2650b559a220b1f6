package topology

import (
	"bytes"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/text/textfile"
)

func sample(t testing.TB) string {
	t.Helper()
	text, err := os.ReadFile("testdata/mixed.topo")
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func mustParse(t *testing.T, text string) *Fabric {
	t.Helper()
	f, err := Parse("f", strings.NewReader(text))
	if err != nil {
		t.Fatal(err)
	}
	return f
}

func TestParseIbnetdiscover(t *testing.T) {
	hdr, ndr := mad.Rate{Lanes: 4, Speed: mad.HDR}, mad.Rate{Lanes: 2, Speed: mad.NDR}
	fdr10, edr := mad.Rate{Lanes: 4, Speed: mad.FDR10}, mad.Rate{Lanes: 4, Speed: mad.EDR}
	want := &Fabric{Origin: End{1, 2}, Nodes: []Node{{
		Type: mad.Switch, GUID: 0xa00, SystemGUID: 0xa0f, VendorID: 0x2c9, DeviceID: 0xd2f0, EnhancedPort0: true,
		Name: "S-0000000000000a00", Description: `rack #1 "top"`,
		Ports: []Port{
			{GUID: 0xa01, LID: 5}, {Peer: End{1, 1}, Rate: hdr}, {Peer: End{1, 2}, Rate: ndr}, {Peer: End{2, 1}, Rate: fdr10},
			7: {Peer: End{0, 8}, Rate: edr}, {Peer: End{0, 7}, Rate: edr},
		},
	}, {
		Type: mad.Adapter, GUID: 0xb00, SystemGUID: 0xb00, VendorID: 0x2c9, DeviceID: 0x101b,
		Name: "H-0000000000000b00", Description: "dual lid 9 HCA-1",
		Ports: []Port{{}, {GUID: 0xb01, Peer: End{0, 1}, LID: 8, LMC: 2, Rate: hdr}, {GUID: 0xb02, Peer: End{0, 2}, Rate: ndr}},
	}, {
		Type: mad.Router, GUID: 0xc00, SystemGUID: 0xc00, VendorID: 0x2c9, DeviceID: 1,
		Name: "R-0000000000000c00", Description: "gateway",
		Ports: []Port{{}, {GUID: 0xc01, Peer: End{0, 3}, LID: 3, Rate: fdr10}},
	}}}
	if diff := cmp.Diff(want, mustParse(t, sample(t))); diff != "" {
		t.Error(diff)
	}
}

const shortFormat = `Hca 2 "a"
[1] "s"[1] w=1 s=7

Switch 4 "s" # old style base port 0 lid 7 lmc 0
[1] "a"
[2] "b" [1] v=3

Hca 1 "b"
[1] "s"[2]
`

func TestParseShortFormat(t *testing.T) {
	narrow := mad.Rate{Lanes: 1, Speed: mad.QDR}
	want := &Fabric{Origin: End{0, 1}, Nodes: []Node{{
		Type: mad.Adapter, GUID: 0x100000, SystemGUID: 0x100000, Name: "a", Description: "a",
		Ports: []Port{{}, {GUID: 0x100001, Peer: End{1, 1}, Rate: narrow}, {GUID: 0x100002}},
	}, {
		Type: mad.Switch, GUID: 0x200000, SystemGUID: 0x200000, Name: "s", Description: "old style",
		Ports: []Port{{GUID: 0x200000, LID: 7}, {Peer: End{0, 1}, Rate: narrow}, {Peer: End{2, 1}, VLs: 4, Rate: defaultRate}, {}, {}},
	}, {
		Type: mad.Adapter, GUID: 0x100003, SystemGUID: 0x100003, Name: "b", Description: "b",
		Ports: []Port{{}, {GUID: 0x100004, Peer: End{1, 2}, VLs: 4, Rate: defaultRate}},
	}}}
	if diff := cmp.Diff(want, mustParse(t, shortFormat)); diff != "" {
		t.Error(diff)
	}
}

func TestRatesInTheShortFormat(t *testing.T) {
	for options, want := range map[string]string{"4xDDR": "4xDDR", "lid 3 12xQDR": "12xQDR", "s=7 e=2": "4xEDR", "e=0 s=0": "4xQDR", "1xSDR s=7": "1xSDR"} {
		f := mustParse(t, "Switch 2 \"s\"\n[2] \"n\"[1] "+options+"\n\nHca 1 \"n\"\n[1] \"s\"[2]\n")
		if got := f.Port(End{1, 1}).Rate.String(); got != want {
			t.Errorf("%s: got %s, want %s", options, got, want)
		}
	}
}

func TestSavedFilesLoadLikeCleanOnes(t *testing.T) {
	clean := sample(t)
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	if err != nil {
		t.Fatal(err)
	}
	for name, text := range map[string]string{
		"terminal log": "=~=~= PuTTY log =~=~=\r\r\n[root@head ~]# ibnetdiscover\r\n" +
			strings.NewReplacer("\t", "", "\n", "\r\r\n").Replace(clean) + "\r[12:00 root@head ~]# ",
		"colours":          strings.ReplaceAll(clean, "Switch", "\x1b[1;32mSwitch\x1b[0m"),
		"warnings inside":  strings.ReplaceAll(clean, "\n[2]", "\nibwarn: [81] mad_rpc: _do_madrpc failed\n[2]"),
		"indented":         strings.ReplaceAll(clean, "\n", "\n    "),
		"byte order mark":  "\ufeff" + clean,
		"UTF-16":           utf16,
		"carriage returns": strings.ReplaceAll(clean, "\n", "\r"),
		"no last newline":  strings.TrimSpace(clean),
		"chassis ports":    strings.ReplaceAll(clean, "[7]", "[7][ext 3]"),
	} {
		t.Run(name, func(t *testing.T) {
			if diff := cmp.Diff(mustParse(t, clean), mustParse(t, text)); diff != "" {
				t.Error(diff)
			}
		})
	}
}

var located = regexp.MustCompile(`^f:[1-9]\d*: \S`)

func TestFileCutAnywhereIsRefused(t *testing.T) {
	clean := sample(t)
	// The last two characters tell FDR10 from FDR, which is a rate too.
	for end := range len(strings.TrimSuffix(clean, "R10\n")) {
		if _, err := Parse("f", strings.NewReader(clean[:end])); err == nil || !located.MatchString(err.Error()) {
			t.Fatalf("cut after %q: %v", clean[max(0, end-30):end], err)
		}
	}
}

func TestContradictionsAreLocated(t *testing.T) {
	for _, c := range []struct{ text, old, with, want string }{
		{shortFormat, `"b" [1]`, `"c" [1]`, `f:6: the cable leads to "c", which the file never describes`},
		{shortFormat, `"s"[2]`, `"s"[3]`, `f:6: the cable leads to port 1 of "b", but line 9 joins that to port 3 of "s"`},
		{shortFormat, `"s"[1]`, `"s"[4]`, `f:2: the cable leads to port 4 of "s", which does not list it`},
		{shortFormat, `"s"[1]`, `"s"[5]`, `f:2: "s" has ports 1 to 4, so no port 5`},
		{shortFormat, `[2] "b"`, `[0] "b"`, `f:6: "s" has ports 1 to 4, so no port 0`},
		{shortFormat, `[2] "b"`, `[1] "b"`, `f:6: port 1 was already listed on line 5`},
		{shortFormat, `"b" [1]`, `"s" [2]`, `f:6: a cable cannot join a port to itself`},
		{shortFormat, `Hca 1 "b"`, `Hca 1 "a"`, `f:8: node "a" was already described on line 1`},
		{shortFormat, `Hca 1`, "caguid=0x200000\nHca 1", `f:9: GUID 0x0000000000200000 already belongs to the node on line 4`},
		{shortFormat, `[1] "s"[2]`, `[1](100001) "s"[2]`, `f:9: port GUID 0x0000000000100001 already belongs to the port on line 2`},
		{shortFormat, `Switch 4`, `Switch 255`, `f:4: a node has 1 to 254 ports`},
		{shortFormat, `Hca 2 "a"`, ``, `f:2: a port's line needs a Switch, Ca or Rt line`},
		{shortFormat, `Hca 2 "a"`, `include "other"`, `f:1: ibsim's include`},
		{shortFormat, `v=3`, `x=3`, `f:6: unknown port option "x"`},
		{shortFormat, `lmc 0`, `lmc 8`, `f:4: LMC 8`},
		{shortFormat, `old style`, strings.Repeat("x", textfile.MaxSize), `f:4: the line is longer than the limit`},
		{sample(t), `[1](c01) 		#`, `[1](c02) 		#`, `f:13: port 1 of "R-0000000000000c00" has GUID 0x0000000000000c02 here`},
		{sample(t), `caguid=0xb00`, `caguid=0xb0g`, `f:20: caguid is "0xb0g"`},
	} {
		_, err := Parse("f", strings.NewReader(strings.Replace(c.text, c.old, c.with, 1)))
		if err == nil || !strings.HasPrefix(err.Error(), c.want) {
			t.Errorf("got %v, want %s", err, c.want)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add(sample(f))
	f.Add(shortFormat)
	for _, name := range listings {
		f.Add(listed(f, name))
	}
	f.Fuzz(func(t *testing.T, text string) {
		fabric, err := Parse("f", strings.NewReader(text))
		if err != nil {
			if !strings.HasPrefix(err.Error(), "f:") {
				t.Fatalf("no position in %q", err)
			}
			return
		}
		checkCables(t, fabric)
		var written bytes.Buffer
		if err := fabric.Write(&written); err != nil {
			t.Fatal(err)
		}
		if diff := cmp.Diff(cablesOf(fabric), cablesOf(mustParse(t, written.String()))); diff != "" {
			t.Error(diff)
		}
	})
}
