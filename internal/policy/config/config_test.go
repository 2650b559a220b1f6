package config

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/spf13/pflag"

	"github.com/weft-sm/weft/internal/testkit/lab"
	"github.com/weft-sm/weft/internal/testkit/textfiletest"
	"github.com/weft-sm/weft/internal/text/textfile"
)

// isolate gives a test default directories of its own.
func isolate(t testing.TB) []string {
	old := searchDirectories
	searchDirectories = []string{t.TempDir(), t.TempDir()}
	t.Cleanup(func() { searchDirectories = old })
	return searchDirectories
}

func parseFlags(t *testing.T, args ...string) *Flags {
	t.Helper()
	set := pflag.NewFlagSet("weft", pflag.ContinueOnError)
	flags := BindFlags(set)
	if err := set.Parse(args); err != nil {
		t.Fatal(err)
	}
	return flags
}

func load(t *testing.T, content string, args ...string) (*Config, []string, error) {
	t.Helper()
	isolate(t)
	return Load(parseFlags(t, append(args, "-F", textfiletest.Write(t, "o.conf", content))...), nil)
}

func mustLoad(t *testing.T, content string, args ...string) (*Config, []string) {
	t.Helper()
	c, warnings, err := load(t, content, args...)
	if err != nil {
		t.Fatal(err)
	}
	return c, warnings
}

func wantWarnings(t *testing.T, got []string, want ...string) {
	t.Helper()
	if !slices.EqualFunc(got, want, strings.Contains) {
		t.Errorf("got the warnings %q, want %q", got, want)
	}
}

func TestFlagsOverrideTheFile(t *testing.T) {
	c, warnings := mustLoad(t, "lmc 1\nsweep_interval\t30\nlog_flags 0x01\nlog_prefix 'a b'\nqos TRUE\n",
		"-l2", "-oeW", "-vv", "-g", "2c9", "--smkey=0xFF", "-d0", "-n", "0", "--qos=false", "--routing-vls", "8")
	got := []any{c.LMC, c.SweepInterval, c.LogFlags, c.LogPrefix, c.Once, c.AccumLogFile, c.AllowBothPKeys, c.GUID, c.SMKey, c.IgnoreOtherSM, c.MaxWireSMPs, c.QoS, c.RoutingVLs}
	want := []any{uint8(2), 30 * time.Second, uint8(7), "a b", true, false, true, uint64(0x2c9), uint64(0xff), true, maxWindow, false, 8}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
	wantWarnings(t, warnings)
}

func TestBadValuesAreRefusedWithTheirPlace(t *testing.T) {
	for line, want := range map[string]string{
		"sweep_interval ten":     `o.conf:2: sweep_interval: "ten" is not a number; write it in digits`,
		"lmc 8":                  `o.conf:2: lmc: "8" is outside 0 to 7`,
		"qos TURE":               `did you mean "TRUE"?`,
		"part_enforce boht":      `did you mean "both"?`,
		"qos yes":                "write one of TRUE, FALSE",
		"qos_sl2vl 0,1,16":       `"16" is outside 0 to 15`,
		"qos_ca_vlarb_low 0:4,1": `"1" is not VL:WEIGHT`,
		"lmc=2":                  "o.conf:2: write an option as its name, a space and its value",
		"lfts_file = x":          "o.conf:2: write an option as its name, a space and its value",
		"m_key 0x5ec4e7z":        "o.conf:2: m_key: not a key",
	} {
		if _, _, err := load(t, "# title\n"+line); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "5ec4e7") {
			t.Errorf("%s: got %v, want %q", line, err, want)
		}
	}
	if _, _, err := load(t, "", "-p", "16"); err == nil || err.Error() != `-p: "16" is outside 0 to 15` {
		t.Error(err)
	}
}

func TestValuesThatOpenSMTakesGetTheirOnlyMeaning(t *testing.T) {
	for line, want := range map[string]string{
		"max_op_vls 8": "5", "force_link_speed 9": "15", "force_link_width 100": "255", "m_key_protection_level 4": "2",
		"head_of_queue_lifetime 0xff": "31", "vl_stall_count 8": "7", "max_rate_enum 0": "63", "max_wire_smps 0xffffffff": "4096",
		"perfmgr_sweep_time_s 0": "180", "qos_max_vls 16": "0", "qos_ca_high_limit 256": "-1", "sweep_on_trap no": "FALSE",
		"qos_sl2vl 0,1,2,3,4,5,6,7,0,1,2,3,4,5,6,7,8": "0,1,2,3,4,5,6,7,0,1,2,3,4,5,6,7",
	} {
		name, _ := textfile.FirstWord(line)
		c, warnings := mustLoad(t, line+"\n")
		if wantWarnings(t, warnings, "is used instead"); c.Settings()[name] != want {
			t.Errorf("%s: got %s, want %s", line, c.Settings()[name], want)
		}
	}
	_, warnings := mustLoad(t, "", "-d5")
	wantWarnings(t, warnings, "no debugging aid 5")
}

func TestAnMKeyBringsItsOwnDefaults(t *testing.T) {
	stock, _ := mustLoad(t, "")
	keyed, _ := mustLoad(t, "m_key 0x77\n")
	for content, want := range map[string]string{
		"":             "0 open, 0 warnings",
		"m_key 0x77\n": "1 enforce, 0 warnings",
		"m_key 0x77\nm_key_protection_level 0\npart_enforce_overflow open\n": "0 open, 2 warnings",
		"m_key 0x77\nm_key_protection_level 2\n":                             "2 enforce, 0 warnings",
		// A file that -c wrote must undo neither, whenever the key was added.
		keyed.render(true): "1 enforce, 0 warnings",
		strings.Replace(stock.render(true), "\nm_key 0x0", "\nm_key 0x7", 1): "1 enforce, 0 warnings",
	} {
		c, warnings := mustLoad(t, content)
		warnings = slices.DeleteFunc(warnings, func(w string) bool { return strings.Contains(w, "does not exist") }) // each load has its own default paths
		if got := fmt.Sprintf("%d %s, %d warnings", c.MKeyProtectionLevel, c.PartEnforceOverflow, len(warnings)); got != want {
			t.Errorf("%.80q: got %s, want %s: %q", content, got, want, warnings)
		}
	}
}

func TestAllowedManagers(t *testing.T) {
	for text, want := range map[string][]uint64{"(null)": nil, "0": {}, "0x11,0x12": {0x11, 0x12}, "0x11, 0x12 0x13,": {0x11, 0x12, 0x13}} {
		c, _ := mustLoad(t, "allowed_sm_guids "+text+"\n")
		again, _ := mustLoad(t, c.render(true))
		if diff := cmp.Diff([][]uint64{want, want}, [][]uint64{c.AllowedSMGUIDs, again.AllowedSMGUIDs}); diff != "" {
			t.Error(text, diff)
		}
	}
	for _, text := range []string{"", ",", "0x11,0", "sm1"} {
		if _, _, err := load(t, "allowed_sm_guids "+text+"\n"); err == nil {
			t.Errorf("%q was accepted", text)
		}
	}
}

func TestNothingIsIgnoredSilently(t *testing.T) {
	c, warnings := mustLoad(t, `sweep_intervall 0
vendor_mode 2
vendor_mode 2
vendor_seed 0x5ec4e7
vendor_off FALSE
vendor_zero 0x0000
sharp_enabled 2
enable_quirks FALSE
event_plugin_name x
use_ucast_cache TRUE
lmc 1
lmc 2
console loopback
routing_engine ar_updn, minhop
m_key_protection_level 2
m_key_lease_period 5
`)
	wantWarnings(t, warnings,
		"o.conf:7: sharp_enabled: not supported: SHARP is not configured", `"ar_updn" runs as auto; adaptive routing is not configured`,
		"o.conf:9: event_plugin_name: not supported", "o.conf:13: console: not supported",
		`o.conf:1: unknown option "sweep_intervall" has no effect; did you mean "sweep_interval"?`, "o.conf:12: lmc overrides",
		`o.conf:2: unknown option "vendor_mode"`, `o.conf:4: unknown option "vendor_seed"`,
		"m_key_lease_period: raised to 11")
	if c.RoutingEngine != "auto,minhop" || c.MKeyLeasePeriod != 11 || strings.Contains(strings.Join(warnings, ""), "5ec4e7") {
		t.Error(c.RoutingEngine, c.MKeyLeasePeriod, warnings)
	}
}

func TestOpenSMsOwnFileAndFlagsAreKnown(t *testing.T) {
	lab.Require(t, "opensm")
	path := filepath.Join(t.TempDir(), "stock.conf")
	l := lab.New(t)
	if err := l.Command(t.Context(), "", "opensm", "-F", os.DevNull, "-c", path).Run(); err != nil {
		t.Fatal(err)
	}
	lines, err := textfile.Read(path)
	if err != nil || len(lines) < 150 {
		t.Fatal(len(lines), err)
	}
	var differing []string
	stock, table := Default(), Default().options()
	for _, line := range lines {
		name, text := textfile.FirstWord(line.Text)
		switch o := table.find(name); {
		case o == nil || o.own:
			t.Errorf("%s is not in the table as OpenSM's", name)
		case o.value != nil && (o.value.parse(text) != nil || o.value.format() != stock.spell(stock.options().find(name), true)):
			differing = append(differing, name)
		}
	}
	if want := "sminfo_polling_timeout max_wire_smps log_file dump_files_dir consolidate_ipv6_snm_req"; strings.Join(differing, " ") != want {
		t.Errorf("the defaults of %v differ from OpenSM's, want only %s", differing, want)
	}

	content, _ := os.ReadFile(path)
	c, warnings := mustLoad(t, strings.ReplaceAll(string(content), stockDirectory, "(null) # "))
	wantWarnings(t, warnings, "max_wire_smps: OpenSM's default of 4 is honoured; without this line", "sminfo_polling_timeout: OpenSM's default of 10s")
	if c.MaxWireSMPs != 4 || c.SMInfoPollingTimeout != 10*time.Second || c.SilenceBudget() != 40*time.Second {
		t.Error(c.MaxWireSMPs, c.SMInfoPollingTimeout, c.SilenceBudget())
	}

	help := l.Command(t.Context(), "", "opensm", "-h")
	usage, _ := help.Output()
	set := pflag.NewFlagSet("weft", pflag.ContinueOnError)
	BindFlags(set)
	found := 0
	for line := range strings.Lines(string(usage)) {
		words := strings.Fields(strings.ReplaceAll(line, ",", " "))
		if !strings.HasPrefix(line, "--") || words[0][2] == '-' || words[0] == "--help" || words[0] == "--version" {
			continue
		}
		found++
		flag := set.Lookup(words[0][2:])
		if flag == nil || !flag.Hidden && len(words) > 1 && words[1][0] == '-' && words[1][1:] != flag.Shorthand {
			t.Errorf("no flag matches %s", line)
		}
	}
	if found < 60 {
		t.Errorf("OpenSM listed only %d flags", found)
	}
}

func TestMissingFiles(t *testing.T) {
	directories := isolate(t)
	stock := filepath.Join(directories[0], "partitions.conf")
	for content, want := range map[string][]string{
		"":                                 nil,
		"partition_config_file " + stock:   nil,
		"partition_config_file /no/p.conf": {`o.conf:1: partition_config_file: "/no/p.conf" does not exist`},
	} {
		c, warnings, err := Load(&Flags{File: textfiletest.Write(t, "o.conf", content+"\n")}, nil)
		if err != nil || c.PartitionConfigFile != "" {
			t.Fatal(content, err)
		}
		wantWarnings(t, warnings, want...)
	}
	for _, flag := range []string{"-P", "-Y", "-a", "-F"} {
		if _, _, err := Load(parseFlags(t, flag, stock), nil); err == nil || !strings.Contains(err.Error(), stock) {
			t.Errorf("%s: got %v", flag, err)
		}
	}
}

func TestReloadRefusesWhenAFileThatWasReadIsGone(t *testing.T) {
	for _, name := range []string{"opensm.conf", "partitions.conf", "qos-policy.conf"} {
		path := filepath.Join(isolate(t)[1], name)
		if err := os.WriteFile(path, nil, 0o644); err != nil {
			t.Fatal(err)
		}
		c, _, err := Load(new(Flags), nil)
		if err != nil || c.File+c.PartitionConfigFile+c.QoSPolicyFile != path {
			t.Fatalf("%s was not found at the second default location: %v", name, err)
		}
		os.Remove(path)
		if _, _, err := Load(new(Flags), c); err == nil || !strings.Contains(err.Error(), path) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestReloadKeepsWhatIsReadOnlyAtStart(t *testing.T) {
	old, _ := mustLoad(t, "guid 0x1\nlisten :9000\n")
	c, warnings, err := Load(&Flags{File: textfiletest.Write(t, "o.conf", "guid 0x2\nlisten :9000\nlmc 1\n")}, old)
	if err != nil || c.GUID != 1 || c.LMC != 1 || c.Listen != ":9000" {
		t.Fatal(c, err)
	}
	wantWarnings(t, warnings, "o.conf:1: guid: the change takes effect when weft is restarted")
}

func TestWithChangesOnlyACopy(t *testing.T) {
	old := Default()
	c, err := old.With("max_wire_smps", "16")
	if err != nil || c.MaxWireSMPs != 16 || old.MaxWireSMPs != 128 || old.Given("max_wire_smps") {
		t.Fatal(err)
	}
	for name, want := range map[string]string{
		"max_wire_smp": "did you mean", "guid": "only when weft starts", "part_enforce": "reload", "enable_quirks": "cannot be set", "lmc": "outside",
	} {
		if _, err := old.With(name, "9"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", name, err, want)
		}
	}
}

const sample = `m_key 0x5ec4e7
lmc 2
qos TRUE
qos_sl2vl 0, 1, 2
qos_swe_vlarb_low 0:64, 1:32
log_prefix "rack #1"
routing_engine ftree, updn
`

func TestWrittenFileReadsBackTheSame(t *testing.T) {
	c, _ := mustLoad(t, sample)
	path := textfiletest.Write(t, "out.conf", "")
	if err := c.WriteFile(path); err != nil {
		t.Fatal(err)
	}
	again, warnings, err := Load(&Flags{File: path}, nil)
	if err != nil {
		t.Fatal(err)
	}
	wantWarnings(t, warnings)
	if diff := cmp.Diff(c.render(true), again.render(true)); diff != "" || again.SilenceBudget() != c.SilenceBudget() {
		t.Error(diff, again.SilenceBudget())
	}
	if info, _ := os.Stat(path); info.Mode().Perm() != 0o600 || strings.Contains(c.Dump(), "5ec4e7") {
		t.Error("the key is exposed", info.Mode())
	}
}

func TestSavedVariantsAgree(t *testing.T) {
	clean, _ := mustLoad(t, sample)
	for name, content := range textfiletest.Variants(t, sample) {
		c, warnings, err := Load(&Flags{File: textfiletest.Write(t, "o.conf", content)}, nil)
		if err != nil || len(warnings) > 0 || c.render(true) != clean.render(true) {
			t.Errorf("%s: %v %v", name, err, warnings)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add(sample)
	f.Add("max_wire_smps 0\nconsole socket\nm_key_protection_level 1\nm_key_lease_period 1\nsweep_interval 0\n")
	f.Fuzz(func(t *testing.T, content string) {
		lines, err := textfiletest.Lines("f", content)
		l := &loader{config: Default()}
		l.table = l.config.options()
		if err == nil {
			err = l.parse(lines)
		}
		if err != nil {
			if !strings.HasPrefix(err.Error(), "f:") {
				t.Fatalf("the error %q names no line", err)
			}
			return
		}
		l.advise()
		for _, o := range l.table {
			if o.value != nil && o.value.parse(o.value.format()) != nil {
				t.Errorf("%s cannot read what it writes", o.name)
			}
		}
	})
}
