package audit_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weft-sm/weft/hw"
	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/hw/topology"
	"github.com/weft-sm/weft/internal/operator/api"
	"github.com/weft-sm/weft/internal/operator/audit"
	"github.com/weft-sm/weft/internal/operator/saved"
	"github.com/weft-sm/weft/internal/policy"
	"github.com/weft-sm/weft/internal/policy/config"
	"github.com/weft-sm/weft/internal/state/statedir"
	"github.com/weft-sm/weft/internal/testkit/daemontest"
)

// smallTree has 4 leaves with hosts on ports 1 to 4, and 2 spines.
const smallTree = "fattree2:4,2,4"

func must[T any](v T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return v
	}
}

func onFakeClock(t *testing.T, name string, test func(*testing.T)) {
	t.Run(name, func(t *testing.T) { synctest.Test(t, test) })
}

func host(f *daemontest.Fabric, number int) topology.End {
	return f.End(fmt.Sprintf("node%05d HCA-1", number), 1)
}

// still returns a fabric whose master, at host 0, leaves alone whatever happens to it.
func still(t *testing.T, spec string, options ...string) (*daemontest.Fabric, *daemontest.Daemon) {
	f, d := daemontest.Up(t, spec, append(options, "sm_priority 5", "sweep_interval 0")...)
	time.Sleep(time.Minute)
	must(0, d.SetSweeping(t.Context(), false))(t)
	return f, d
}

// partitions returns the option for a partition file.
func partitions(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "partitions.conf")
	must(0, os.WriteFile(path, []byte(text+"\n"), 0o644))(t)
	return "partition_config_file " + path
}

func optionsOf(t testing.TB, lines ...string) audit.Options {
	flags := new(config.Flags)
	for _, line := range lines {
		name, value, _ := strings.Cut(line, " ")
		flags.Set(name, value)
	}
	return audit.Options{Policy: must(policy.Load(flags, nil))(t), State: statedir.Memory()}
}

// getsOnly fails a test at anything else, below the audit's own guard.
type getsOnly struct {
	hw.Transport
	t testing.TB
}

func (g getsOnly) Send(packets []hw.Packet) error {
	for _, p := range packets {
		if p.MAD.Method() != mad.Get {
			g.t.Errorf("the audit sent a %v of %v", p.MAD.Method(), p.MAD.Attr())
		}
	}
	return g.Transport.Send(packets)
}

func run(t *testing.T, port hw.Transport, o audit.Options) (*audit.Report, *saved.Fabric) {
	t.Helper()
	report, read, err := audit.Run(t.Context(), getsOnly{port, t}, o)
	must(0, err)(t)
	return report, read
}

func runAt(t *testing.T, f *daemontest.Fabric, at topology.End, o audit.Options) *audit.Report {
	t.Helper()
	report, _ := run(t, must(f.Attach(at))(t), o)
	return report
}

func text(r *audit.Report) string {
	var b strings.Builder
	_ = r.WriteText(&b)
	return b.String()
}

// kinds lists the errors and warnings, in order.
func kinds(findings []api.AuditFinding) string {
	var list []string
	for _, f := range findings {
		if f.Severity != api.Notice {
			list = append(list, f.Kind)
		}
	}
	return strings.Join(slices.Compact(list), " ")
}
