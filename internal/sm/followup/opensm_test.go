package followup_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/weft-sm/weft/hw/sim"
	"github.com/weft-sm/weft/internal/testkit/lab"
)

// Each manager has a cold fabric of its own, and runs once with each set of options in turn.
func TestTheFabricIsLeftAsOpenSMLeavesIt(t *testing.T) {
	l := lab.New(t, "opensm")
	device := func(node int32, d *sim.Device) {
		if d.CCKey, d.WithholdsSpeeds = ccKey, false; node == 6 {
			d.CongestionBlocks = 0
		}
	}
	ours, theirs := newRig(t, sim.Options{Device: device}), newRig(t, sim.Options{Device: device})
	theirs.Serve(l)
	for _, options := range [][]string{
		append(congestion(), "fdr10 2"),
		{
			"congestion_control TRUE", congestion()[1], "cc_sw_cong_setting_control_map 0x14", "cc_sw_cong_setting_threshold 3",
			"cc_ca_cong_setting_control_map 2", "cc_ca_cong_setting_ccti_timer 1 9", "cc_cct 0:0,1:1,2:2", "fdr10 0",
		},
		{"congestion_control TRUE", congestion()[1], "fdr10 1"},
	} {
		before, path := theirs.state(), filepath.Join(l.Dir, "opensm.conf")
		if err := os.WriteFile(path, []byte(strings.Join(options, "\n")+"\n"), 0o600); err != nil {
			t.Fatal(err)
		}
		if _, err := l.Run("", "opensm", "--once", "-F", path, "-f", "stdout"); err != nil {
			t.Fatal(err)
		}
		if cmp.Equal(before, theirs.state()) {
			t.Errorf("OpenSM changed nothing with %q", options)
		}
		ours.once(options...)
		if diff := cmp.Diff(theirs.state(), ours.state()); diff != "" {
			t.Errorf("with %q (-OpenSM +weft):\n%s", options, diff)
		}
	}
}
