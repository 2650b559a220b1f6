package routefiles

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/weft-sm/weft/internal/policy/config"
	"github.com/weft-sm/weft/internal/text/textfile"
	"github.com/weft-sm/weft/routing"
)

func saveAs(t testing.TB, name, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func loadOption(t *testing.T, option, text string) (routing.Options, []string, error) {
	t.Helper()
	flags := config.Flags{File: saveAs(t, "opensm.conf", "")}
	flags.Set(option, saveAs(t, "file", text))
	c, _, err := config.Load(&flags, nil)
	if err != nil {
		t.Fatal(err)
	}
	o, warnings, err := Load(c)
	o.Engines, o.Lanes = nil, routing.LaneOptions{}
	return o, warnings, err
}

func TestEachFileIsReadHoweverItWasSaved(t *testing.T) {
	for option, c := range map[string]struct {
		text string
		want routing.Options
	}{
		"root_guid_file":            {"# roots\n0x10\n0x20 spine-2 # spare\n", routing.Options{RootGUIDs: []uint64{0x10, 0x20}}},
		"cn_guid_file":              {"0x11\n", routing.Options{ComputeGUIDs: []uint64{0x11}}},
		"io_guid_file":              {"0x21\n", routing.Options{IOGUIDs: []uint64{0x21}}},
		"guid_routing_order_file":   {"0x2\n0x1\n", routing.Options{RoutingOrder: []uint64{2, 1}}},
		"ids_guid_file":             {"0x10 7\n0x10 7\n", routing.Options{SwitchIDs: map[uint64]uint64{0x10: 7}}},
		"port_prof_ignore_file":     {"0x10 3\n", routing.Options{IgnoredPorts: []routing.SwitchPort{{GUID: 0x10, Port: 3}}}},
		"hop_weights_file":          {"0x10 3 255\n", routing.Options{HopWeights: map[routing.SwitchPort]uint8{{GUID: 0x10, Port: 3}: 255}}},
		"port_search_ordering_file": {"0x10 4 2\n", routing.Options{PortOrder: map[uint64][]uint8{0x10: {4, 2}}}},
		"lfts_file": {
			"$ ibroute 2\n\x1b[0mUnicast lids [0x0-0x3] of switch Lid 2 guid 0x10 (a guid 0x5):\n  Lid  Out   Destination\n       Port     Info \n" +
				"0x0000 255 : (path #0 - illegal port)\n0x0001 010 : (Channel Adapter portguid 0x11: 'portguid 0x7')\n0x0003 002 \n3 lids dumped \n$ \n",
			routing.Options{Saved: routing.SavedRoutes{Tables: map[uint64][]byte{0x10: {255, 10, 255, 2}}, Owners: map[uint16]uint64{1: 0x11}}},
		},
		"lid_matrix_dump_file": {
			"Switch: guid 0x10\n0x0003: 02 ff 0a # portguid 0x20\n",
			routing.Options{Saved: routing.SavedRoutes{Hops: map[uint64]map[uint16][]uint8{0x10: {3: {2, 255, 10}}}, Owners: map[uint16]uint64{3: 0x20}}},
		},
	} {
		windows := "\ufeff" + strings.NewReplacer("\n", " \r\n\r\n", " ", "\t").Replace(c.text)
		for _, text := range []string{c.text, windows, strings.ReplaceAll(c.text, "\n", "\r"), strings.TrimSpace(c.text)} {
			got, warnings, err := loadOption(t, option, text)
			if diff := cmp.Diff(c.want, got); diff != "" || err != nil || len(warnings) > 0 {
				t.Errorf("%s %q: %v %v\n%s", option, text, err, warnings, diff)
			}
		}
	}
}

func TestABadLineGetsItsFileLineAndCause(t *testing.T) {
	const heading = "Unicast lids [0-9] of switch Lid 2 guid 0x10 ('a'):\n"
	for _, c := range []struct{ option, text, want string }{
		{"lfts_file", "0x0001 001\n", "file:1: this entry follows no switch's heading"},
		{"lfts_file", "Unicast lids of nobody\n", "file:1: the heading lacks the switch's GUID"},
		{"lfts_file", heading + "0x0001 256\n", `file:2: "256" is not a port`},
		{"lfts_file", heading + "0xc000 001\n", "file:2: LID: "},
		{"lfts_file", heading + "0001 001\n", `file:2: "0001" is not a LID`},
		{"lfts_file", heading + "0x0001 001\n0x0001 002\n", "file:3: an earlier line sends LID 0x0001 to port 1"},
		{"lfts_file", heading + "0x0001 001 # portguid 0x1\n0x0001 001 # portguid 0x2\n", "file:3: an earlier line gives LID"},
		{"lfts_file", heading + heading, "file:2: a second table"},
		{"lfts_file", heading + "0 lids dumped\nUnicast lids guid 0x20\n0x0001 001\n", "file:4: the file is cut short"},
		{"lfts_file", "Multicast mlids [0xc000-0xc3ff]\n", "file:1: these are multicast tables"},
		{"lfts_file", "hello\n", "file: no table"},
		{"lfts_file", strings.Repeat("x", textfile.MaxSize+1), "file:1: the line is longer"},
		{"lid_matrix_dump_file", "Switch: guid 0x10\n0x0001: 01 zz\n", `file:2: "zz" is not a hop count`},
		{"lid_matrix_dump_file", "Switch: guid 0x10\n0x0001:\n", "file:2: 0 hop counts"},
		{"lid_matrix_dump_file", "", "file: no matrix"},
	} {
		if _, _, err := loadOption(t, c.option, c.text); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s %.60q: %v, not %s", c.option, c.text, err, c.want)
		}
	}
}

func TestABadLineInAListOfGUIDsGetsAWarning(t *testing.T) {
	port := routing.SwitchPort{GUID: 0x10, Port: 1}
	for _, c := range []struct {
		option, text, warning string
		want                  routing.Options
	}{
		{"root_guid_file", "0x10\nspine-1\n0x20\n", `file:2: "spine-1" is not a number; the line is skipped`, routing.Options{RootGUIDs: []uint64{0x10, 0x20}}},
		{"cn_guid_file", "0x10 0x20\n", `file:1: "0x20" follows the GUID`, routing.Options{ComputeGUIDs: []uint64{0x10}}},
		{"ids_guid_file", "\n0x10\n", "file:2: the ID is missing", routing.Options{}},
		{"ids_guid_file", "0x10 1\n0x10 2\n", "file:2: this overrides the ID 1", routing.Options{SwitchIDs: map[uint64]uint64{0x10: 2}}},
		{"port_prof_ignore_file", "0x10 255\n", "file:1: port: ", routing.Options{}},
		{"port_prof_ignore_file", "0x10 1 2\n", `file:1: "2" follows the port`, routing.Options{IgnoredPorts: []routing.SwitchPort{port}}},
		{"hop_weights_file", "0x10 1 0\n", "file:1: weight: ", routing.Options{}},
		{"hop_weights_file", "0x10 1 3 slow\n", `"slow" follows the weight`, routing.Options{HopWeights: map[routing.SwitchPort]uint8{port: 3}}},
		{"port_search_ordering_file", "0x10\n", "file:1: no ports", routing.Options{}},
		{"port_search_ordering_file", "0x10 1 2 1\n", "file:1: port 1 is listed twice", routing.Options{}},
		{"port_search_ordering_file", "0x10 1\n0x10 2\n", "file:2: an earlier line", routing.Options{PortOrder: map[uint64][]uint8{0x10: {1}}}},
	} {
		got, warnings, err := loadOption(t, c.option, c.text)
		if diff := cmp.Diff(c.want, got); err != nil || diff != "" || len(warnings) != 1 || !strings.Contains(warnings[0], c.warning) {
			t.Errorf("%s %q: %q, %v\n%s", c.option, c.text, warnings, err, diff)
		}
	}
}

func TestAnEmptyListIsReported(t *testing.T) {
	if _, warnings, err := loadOption(t, "root_guid_file", "# none yet\n"); err != nil || len(warnings) != 1 {
		t.Errorf("%v, %v", warnings, err)
	}
}

func FuzzReadTables(f *testing.F) {
	f.Add("Unicast lids [0-9] of switch guid 0x10\n0x0001 001 # portguid 0x11:\n1 lids dumped\nSwitch: guid 0x10\n0x0001: 01\n")
	f.Fuzz(func(t *testing.T, text string) {
		path := saveAs(t, "dump", text)
		for _, read := range []func(string) (routing.SavedRoutes, error){readHops, func(p string) (routing.SavedRoutes, error) { return ReadTables(p) }} {
			if _, err := read(path); err != nil && !strings.HasPrefix(err.Error(), path) {
				t.Errorf("the error does not name the file: %v", err)
			}
		}
	})
}
