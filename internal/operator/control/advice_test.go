package control_test

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weft-sm/weft/hw/sim"
	"github.com/weft-sm/weft/internal/operator/api"
	"github.com/weft-sm/weft/internal/operator/inspect"
	"github.com/weft-sm/weft/internal/state/statedir"
	"github.com/weft-sm/weft/internal/testkit/daemontest"
)

func TestFollowingTheAdviceConverges(t *testing.T) {
	const us, ms = time.Microsecond, time.Millisecond
	for name, c := range map[string]struct {
		option     string
		conditions sim.Conditions
		// first is the setting that is suggested first, if any must be, and gain how much faster the sweep gets at least.
		// Where SMPs are lost, its time depends on which.
		first string
		gain  float64
	}{
		"a narrow window":     {"max_wire_smps 4", sim.Conditions{ServiceTime: ms}, "max_wire_smps", 2},
		"long cables":         {"max_switch_smps 1", sim.Conditions{Latency: ms}, "max_switch_smps", 2},
		"small batches":       {"smp_batch 1", sim.Conditions{Latency: ms}, "smp_batch", 2},
		"slow answers":        {"transaction_timeout 200", sim.Conditions{Latency: 20 * ms}, "transaction_timeout", 4},
		"a short timeout":     {"transaction_timeout 5", sim.Conditions{Latency: 2 * ms}, "transaction_timeout", 4},
		"busy switches":       {"max_switch_smps 2", sim.Conditions{ServiceTime: ms, QueueDepth: 2}, "", 0},
		"shallow queues":      {"max_switch_smps 2", sim.Conditions{Latency: 100 * us, ServiceTime: 100 * us, QueueDepth: 3}, "", 0},
		"room for a few more": {"max_switch_smps 1", sim.Conditions{Latency: ms, ServiceTime: 100 * us, QueueDepth: 5}, "", 0},
		"too much at a time":  {"max_switch_smps 8", sim.Conditions{ServiceTime: ms, QueueDepth: 2}, "max_switch_smps", 0},
		"loss on every cable": {"max_switch_smps 2", sim.Conditions{Latency: ms, Loss: 0.02}, "", 0},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				f := daemontest.NewFabric(t, daemontest.Load(t, "fattree2:16"), sim.Options{Conditions: c.conditions})
				d := f.Start(f.Design.Origin, statedir.Memory(), c.option, "sweep_interval 0")
				d.WaitUp()
				ask := func() api.Mailboxes { return inspect.New(d.Status, d.Counters).Mailboxes(d.Metrics) }
				var steps []string
				var first, last api.Mailboxes
				for {
					must(t, d.Resweep(t.Context(), false))
					synctest.Wait()
					if last = ask(); steps == nil {
						first = last
					}
					advice := last.Findings[0]
					steps = append(steps, fmt.Sprintf("%.3f s, %d retries: %s %s %s", last.Sweep.Seconds, last.Sweep.Retries, advice.Bottleneck, advice.Setting, advice.Value))
					if advice.Setting == "" || len(steps) > 12 {
						break
					}
					must(t, d.Set(t.Context(), advice.Setting, advice.Value))
					if stale := ask().Findings[0]; stale.Setting != "" || stale.Bottleneck != "not_measured" {
						t.Fatalf("with no new sweep, the advice is %+v", stale)
					}
				}
				t.Logf("%q", steps)
				// These are the simulated fabric's seconds.
				gain, loss := first.Sweep.Seconds/last.Sweep.Seconds, float64(last.Sweep.Retries)/float64(last.Sweep.SMPs)
				perSwitch := d.Status.Policy().Config.MaxSwitchSMPs
				overloads := c.conditions.Loss == 0 && loss > 0.01 && (c.conditions.QueueDepth == 0 || perSwitch > c.conditions.QueueDepth)
				if len(steps) > 12 || gain < 0.99*c.gain || overloads || c.first != "" && first.Findings[0].Setting != c.first {
					t.Errorf("the sweep is %.1f times as fast, and loses %.3f", gain, loss)
				}
			})
		})
	}
}

func TestTheAdviceShortensTheWaitForSilentDevices(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, d := daemontest.Up(t, "fattree2:4", "sweep_interval 0", "transaction_timeout 1000")
		f.SetSilent(f.Node("node00005 HCA-1"), true)
		_ = d.Resweep(t.Context(), false) // it fails for that host
		if got := inspect.New(d.Status, d.Counters).Mailboxes(d.Metrics).Findings[0]; got.Bottleneck != "silent_devices" || got.Setting != "transaction_timeout" || got.Value != "50" {
			t.Errorf("%+v", got)
		}
	})
}
