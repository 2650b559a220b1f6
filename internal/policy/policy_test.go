package policy

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/weft-sm/weft/internal/policy/config"
	"github.com/weft-sm/weft/internal/state/statedir"
	"github.com/weft-sm/weft/internal/testkit/textfiletest"
)

func load(t *testing.T, options string, previous *Policy) (*Policy, error) {
	t.Helper()
	return Load(&config.Flags{File: textfiletest.Write(t, "o.conf", options)}, previous)
}

func wantError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want %q", err, want)
	}
}

func TestOneBadFileRefusesAll(t *testing.T) {
	bad := textfiletest.Write(t, "bad", "\n0xnonsense\n")
	for _, option := range []string{"partition_config_file", "qos_policy_file", "lfts_file"} {
		_, err := load(t, option+" "+bad, nil)
		wantError(t, err, bad+":2: ")
	}
	_, err := load(t, "routing_engine ftre", nil)
	wantError(t, err, "o.conf:1: routing_engine: ")
}

func TestAMissingPartitionFileNeverOpensTheFabric(t *testing.T) {
	state, err := statedir.Open(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	defer state.Close()
	path := textfiletest.Write(t, "p.conf", "A=1 : 5 ;")
	divided, err := load(t, "partition_config_file "+path, nil)
	if err != nil || Default().Check(state) != nil || divided.Record(state) != nil || divided.Check(state) != nil {
		t.Fatal(err)
	}
	for _, options := range []string{"partition_config_file (null)\n", "partition_config_file /no/such/file\n"} {
		_, err := load(t, options, divided)
		wantError(t, err, path+" was in force")
	}
	wantError(t, Default().Check(state), "confirm the change")
	wantError(t, Default().Check(statedir.Inspect(state.Path())), path+" was in force")

	if err := os.WriteFile(state.File(recordName), []byte("{"), 0o600); err != nil {
		t.Fatal(err)
	}
	wantError(t, Default().Check(state), "damaged")
	wantError(t, Default().Check(state), "one may have been in force")

	os.Remove(state.File(recordName))
	wantError(t, Default().Check(state), "partition_config_file was in force")
	if open, err := load(t, "partition_config_file (null)\n", nil); err != nil || open.Check(state) != nil {
		t.Errorf("after the confirmation: %v", err)
	}
}

func TestANamedPartitionFileMustExist(t *testing.T) {
	_, err := load(t, "partition_config_file /no/p.conf\n", nil)
	wantError(t, err, "o.conf:1: partition_config_file: /no/p.conf does not exist")
}

// protections are the options that no accident may change.
func protections(p *Policy) string {
	c := p.Config
	return fmt.Sprintln(c.MKey, c.MKeyProtectionLevel, c.SMKey, c.SAKey, c.LMC, c.LMCESP0, c.SubnetPrefix, c.AllowedSMGUIDs, c.PartEnforce,
		c.NoPartitionEnforcement, c.PartEnforceOverflow, c.PartitionConfigFile)
}

func TestNoPrefixOfTheOptionsDropsAProtection(t *testing.T) {
	partitions := textfiletest.Write(t, "p", "A=1 : 5 ;\n")
	if err := os.WriteFile(partitions+".conf", []byte("A=1 : 6 ;\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, setting := range []string{
		"m_key 0x1234", "m_key 0\nm_key 0x1234", "m_key 0x12\nm_key_protection_level 2", "sm_key 0x1234", "sa_key 0x1234", "lmc 2", "lmc_esp0 TRUE",
		"subnet_prefix 0xfe80000000000012", "allowed_sm_guids 0x12,0x345", "part_enforce off\npart_enforce both",
		"partition_config_file " + partitions + ".conf",
	} {
		flags, state := &config.Flags{File: filepath.Join(t.TempDir(), "o.conf")}, statedir.Memory()
		read := func(content string, previous *Policy) (*Policy, error) {
			if err := os.WriteFile(flags.File, []byte(content), 0o600); err != nil {
				t.Fatal(err)
			}
			p, err := Load(flags, previous)
			if err == nil {
				err = p.Check(state)
			}
			return p, err
		}
		file := "# options\nsweep_interval 30\n" + setting + "\n"
		whole, err := read(file, nil)
		if err != nil || whole.Record(state) != nil {
			t.Fatal(err)
		}
		for end := range len(file) + 1 {
			for when, previous := range map[string]*Policy{"reload": whole, "restart": nil} {
				p, err := read(file[:end], previous)
				if err == nil && protections(p) != protections(whole) || err != nil && end >= len(file)-1 {
					t.Errorf("a %s with %q: %v", when, file[:end], err)
				}
			}
		}
	}
}

func TestAReloadOfAFileCutWithinALineChangesNothing(t *testing.T) {
	const file = "# sweeps\nsweep_interval 30\n# routing\nrouting_engine updn\nsm_priority 12\n"
	whole, err := load(t, file, nil)
	if err != nil {
		t.Fatal(err)
	}
	for end := range len(file) {
		if end > len("# sweeps\n") && file[end-1] == '\n' {
			continue // as if lines had been deleted
		}
		if p, err := load(t, file[:end], whole); err == nil && p.Config.Dump() != whole.Config.Dump() {
			t.Errorf("%q was taken", file[:end])
		}
	}
}

func TestAProtectionCanBeDroppedOnPurpose(t *testing.T) {
	state := statedir.Memory()
	var previous *Policy
	for _, file := range []string{
		"m_key 0x77\nm_key_protection_level 0\nlmc 2\npart_enforce off\nsm_priority 3\nqos FALSE",
		"m_key 0x77\nlmc 2\nqos FALSE",
		"m_key 0\nlmc 0\n",
		"qos FALSE\n",
	} {
		restarted, err := load(t, file, nil)
		if err == nil {
			previous, err = load(t, file, previous)
		}
		if err != nil || restarted.Check(state) != nil || previous.Record(state) != nil {
			t.Fatalf("%q: %v", file, cmp.Or(err, restarted.Check(state)))
		}
	}
}

func TestAStoredMKeyIsNotDroppedByDefault(t *testing.T) {
	state := statedir.Memory()
	if err := state.SaveMKeys(map[uint64]uint64{1: 0x77}); err != nil {
		t.Fatal(err)
	}
	for file, refused := range map[string]bool{"": true, "lmc 1\n": true, "m_key 0": true, "m_key 0\n": false, "m_key 0x78\n": false} {
		p, err := load(t, file, nil)
		if err != nil || (p.Check(state) != nil) != refused {
			t.Errorf("%q: %v, %v", file, err, p.Check(state))
		}
	}
}

func TestARestartHoldsThePartitionFileAgainstTheLast(t *testing.T) {
	state := statedir.Memory()
	p, err := load(t, "partition_config_file "+textfiletest.Write(t, "p.conf", "A=1 : ALL=full;\nA=1 : 5=limited;\n"), nil)
	if err != nil || p.Record(state) != nil || os.WriteFile(p.Config.PartitionConfigFile, []byte("A=1 : ALL=full;\n"), 0o600) != nil {
		t.Fatal(err)
	}
	if p, err = Load(&config.Flags{File: p.Config.File}, nil); err != nil {
		t.Fatal(err)
	}
	wantError(t, p.Check(state), "may be cut short")
}

func TestAReloadRefusesAFileThatHasBecomeEmpty(t *testing.T) {
	for option, content := range map[string]string{"qos_policy_file": "qos-ulps\ndefault : 1\nend-qos-ulps\n", "root_guid_file": "0x10\n"} {
		path := textfiletest.Write(t, "file", content)
		p, err := load(t, option+" "+path+"\n", nil)
		if err != nil || os.WriteFile(path, nil, 0o600) != nil {
			t.Fatal(err)
		}
		_, err = load(t, option+" "+path+"\n", p)
		wantError(t, err, "has become empty")
		if err := os.WriteFile(path, []byte("# none\n"), 0o600); err != nil {
			t.Fatal(err)
		}
		if _, err := load(t, option+" "+path+"\n", p); err != nil {
			t.Error(err)
		}
	}
}
