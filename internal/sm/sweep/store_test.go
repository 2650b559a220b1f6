package sweep

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"go.uber.org/zap"

	"github.com/weft-sm/weft/internal/policy"
	"github.com/weft-sm/weft/internal/state/statedir"
	"github.com/weft-sm/weft/internal/telemetry/metrics"
	"github.com/weft-sm/weft/internal/telemetry/status"
)

// The files are as a release wrote them, so they never change.
func TestStateOfFormat1OpensWhole(t *testing.T) {
	dir, b := statedir.Inspect("testdata/format-1"), status.New(zap.NewNop(), metrics.New())
	s, drained := OpenStore(dir, b)
	for what, pair := range map[string][2]any{
		"faults":  {len(b.Faults()), 0},
		"LIDs":    {s.lids[0x0002c90300000021], statedir.LIDRange{First: 4, Last: 7}},
		"M_Keys":  {s.mkeys, map[uint64]uint64{0x0002c90300000011: 0x77}},
		"former":  {s.former, []uint64{0x66}},
		"engine":  {s.engine, &engineRecord{"updn", 2}},
		"drained": {drained, []status.Place{{GUID: 0x0002c90200000190, Port: 5}}},
		"marks":   {s.marks.Used(0x0002c90300000021), 3},
	} {
		if diff := cmp.Diff(pair[1], pair[0]); diff != "" {
			t.Errorf("%s: %s", what, diff)
		}
	}
	if err := policy.Default().Check(dir); err == nil || !strings.Contains(err.Error(), "/etc/opensm/partitions.conf was in force") {
		t.Errorf("the partition file is forgotten: %v", err)
	}
}
