package policy

import (
	"os"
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
	bad := textfiletest.Write(t, "bad", "\nnonsense\n")
	for _, option := range []string{"partition_config_file", "qos_policy_file", "node_name_map_name"} {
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
	for _, options := range []string{"partition_config_file (null)", "partition_config_file /no/such/file"} {
		_, err := load(t, options, divided)
		wantError(t, err, path+" was in force")
	}
	wantError(t, Default().Check(state), "remove "+state.File(recordName))
	wantError(t, Default().Check(statedir.Inspect(state.Path())), path+" was in force")

	if err := os.WriteFile(state.File(recordName), []byte("{"), 0o600); err != nil {
		t.Fatal(err)
	}
	wantError(t, Default().Check(state), "damaged")
	wantError(t, Default().Check(state), "a partition file was in force")

	os.Remove(state.File(recordName))
	if err := Default().Check(state); err != nil {
		t.Errorf("after the confirmation: %v", err)
	}
}
