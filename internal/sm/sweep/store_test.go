package sweep

import (
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"go.uber.org/zap"

	"github.com/weft-sm/weft/internal/policy"
	"github.com/weft-sm/weft/internal/policy/mkeys"
	"github.com/weft-sm/weft/internal/process"
	"github.com/weft-sm/weft/internal/sm/linkpolicy"
	"github.com/weft-sm/weft/internal/state/shared"
	"github.com/weft-sm/weft/internal/state/statedir"
	"github.com/weft-sm/weft/internal/telemetry/metrics"
	"github.com/weft-sm/weft/internal/telemetry/status"
)

// The files are as a release wrote them, so they never change.
func TestStateOfFormat1OpensWhole(t *testing.T) {
	path := t.TempDir()
	if err := os.CopyFS(path, os.DirFS("testdata/format-1")); err != nil {
		t.Fatal(err)
	}
	for _, start := range []string{"the first start", "the next"} {
		dir, err := statedir.Open(path)
		if err != nil {
			t.Fatal(err)
		}
		b, executor := status.New(zap.NewNop(), metrics.New()), new(process.Goroutines)
		records, lost := shared.Open(shared.Options{Dir: dir, Executor: executor})
		s := OpenStore(dir, records, lost, b)
		executor.Drain()
		s.mkeys.Use(mkeys.Scheme{}, true)
		for what, pair := range map[string][2]any{
			"faults":  {len(b.Faults()), 0},
			"LIDs":    {s.lids.byGUID[0x0002c90300000021], statedir.LIDRange{First: 4, Last: 7}},
			"M_Keys":  {s.mkeys.Candidates(mkeys.Refusal{GUID: 0x0002c90300000011, Silent: true}), []uint64{0x77, 0x66}},
			"engine":  {s.engine, &engineRecord{"updn", 2}},
			"drained": {linkpolicy.Drained(records), []status.Place{{GUID: 0x0002c90200000190, Port: 5}}},
			"marks":   {s.marks.byGUID, map[uint64]int{0x0002c90300000021: 3}},
			"SLs":     {s.LoadSLs(), [][]byte{[]byte("SLs")}},
		} {
			if diff := cmp.Diff(pair[1], pair[0]); diff != "" {
				t.Errorf("%s at %s: %s", what, start, diff)
			}
		}
		if err := policy.Default().Check(dir); err == nil || !strings.Contains(err.Error(), "/etc/opensm/partitions.conf was in force") {
			t.Errorf("the partition file is forgotten: %v", err)
		}
		if _, err := os.Stat(dir.File("drained")); err == nil {
			t.Error("the old file is left, and would bring back what is undrained")
		}
		dir.Close()
	}
}
