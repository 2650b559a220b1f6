package packaging

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/weft-sm/weft/internal/testkit/lab"
)

func TestPromtoolAcceptsTheRules(t *testing.T) {
	lab.Require(t, "promtool")
	for _, args := range [][]string{{"check", "rules", "alerts.yml"}, {"test", "rules", "alerts_test.yml"}} {
		if out, err := exec.Command("promtool", args...).CombinedOutput(); err != nil {
			t.Errorf("promtool %v: %v\n%s", args, err, out)
		}
	}
}

func TestSystemdAcceptsTheUnits(t *testing.T) {
	lab.Require(t, "systemd-analyze")
	for file, name := range map[string]string{"weft.service": "weft.service", "weft@.service": "weft@0x2c9030001e3f1.service"} {
		text, err := os.ReadFile(filepath.Join("systemd", file))
		if err != nil {
			t.Fatal(err)
		}
		// The check wants the program to exist.
		unit := filepath.Join(t.TempDir(), name)
		if err := os.WriteFile(unit, []byte(strings.ReplaceAll(string(text), "/usr/bin/weft", "/bin/true")), 0o644); err != nil {
			t.Fatal(err)
		}
		if out, err := exec.Command("systemd-analyze", "verify", "--man=no", unit).CombinedOutput(); err != nil || strings.Contains(string(out), "weft") {
			t.Errorf("%s: %v\n%s", file, err, out)
		}
	}
}
