// Package tuning finds what has limited the sweeps and the SA, and which setting would help.
package tuning

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/weft-sm/weft/internal/operator/api"
	"github.com/weft-sm/weft/internal/policy/config"
	"github.com/weft-sm/weft/internal/policy/cores"
	"github.com/weft-sm/weft/internal/telemetry/metrics"
	"github.com/weft-sm/weft/internal/telemetry/status"
)

// The advice ends, since it suggests only settings that have not been tried, or that were measured to be better.

const (
	// lossy is the share of retried SMPs above which more pressure would only lose more.
	lossy = 0.01
	// saturated is the share of its time above which an actor is the limit.
	saturated = 0.5
	// noise is how much faster a sweep must be to count as faster.
	noise = 1.1
	// shortestTimeout leaves a busy switch time to answer, in milliseconds.
	shortestTimeout = 50
	// slowAnswer is what 99% of SA answers should beat.
	slowAnswer = 10 * time.Millisecond
)

// Findings takes the recent full sweeps, the oldest first.
func Findings(sweeps []status.Sweep, recent metrics.Usage, cfg *config.Config) []api.Finding {
	findings := []api.Finding{}
	if len(sweeps) > 0 {
		findings = append(findings, advise(sweeps, cfg, cores.Count()))
	}
	if recent.SA.Quantile(0.99) > slowAnswer {
		findings = append(findings, moreWorkers("sa", "sa_workers", cfg.SAWorkers, cores.Count(), fmt.Sprintf(
			"One SA answer in a hundred took over %v, and %d requests were dropped.", recent.SA.Quantile(0.99).Round(time.Millisecond), recent.SADropped)))
	}
	return findings
}

// A pacing has the value of each of the tunables.
type pacing [len(tunables)]int

var tunables = [...]string{"max_wire_smps", "max_switch_smps", "smp_batch", "transaction_timeout", "routing_workers"}

func pacingOf(c *config.Config) pacing {
	return pacing{c.MaxWireSMPs, c.MaxSwitchSMPs, c.SMPBatch, int(c.TransactionTimeout.Milliseconds()), c.RoutingWorkers}
}

// differences lists the tunables in which two pacings differ, by index.
func (p pacing) differences(other pacing) (differ []int) {
	for i := range p {
		if p[i] != other[i] {
			differ = append(differ, i)
		}
	}
	return differ
}

// A trial is a full sweep, as a measurement of its settings.
type trial struct {
	pacing
	// steady leaves out the waits for the last answers, which after a loss are a matter of luck.
	took, steady time.Duration
	// work counts the SMPs without their retries, and loss is the share that needed one.
	work, loss float64
}

func trialOf(s status.Sweep) trial {
	_, sent := s.Usage.SMPs()
	retries := float64(s.Usage.Retries)
	return trial{pacingOf(s.Config), s.Usage.Span, s.Usage.Span - s.Usage.Limited[metrics.Replies], max(float64(sent)-retries, 1), retries / float64(max(sent, 1))}
}

// beats reports whether settings are to be preferred: those that overload no switch, then the faster,
// and then those that ask less of a switch.
func (t trial) beats(other trial) bool {
	gain := t.work / t.took.Seconds() / (other.work / other.took.Seconds())
	switch {
	case other.loss > lossy && t.loss <= min(lossy, other.loss/2):
		return true
	case t.loss > lossy && other.loss <= min(lossy, t.loss/2):
		return false
	case t.loss > lossy && other.loss > lossy:
		return t.loss < noise*other.loss && t.work/t.steady.Seconds() > 1.3*other.work/other.steady.Seconds()
	}
	return gain > noise || gain > 1/noise && t.pacing[1] < other.pacing[1]
}

func (t trial) String() string {
	return fmt.Sprintf("took %v and lost %.1f%% of its SMPs", t.took.Round(time.Millisecond), 100*t.loss)
}

func advise(sweeps []status.Sweep, cfg *config.Config, cores int) api.Finding {
	last := sweeps[len(sweeps)-1]
	now := trialOf(last)
	if differ := pacingOf(cfg).differences(now.pacing); differ != nil {
		return api.Finding{Bottleneck: "not_measured", Explanation: tunables[differ[0]] + " has changed since the last full sweep. `weft ctl resweep` measures again."}
	}
	tried := map[pacing]trial{}
	for _, s := range slices.Backward(sweeps) {
		t := trialOf(s)
		// A bring-up does other work than a sweep of a running fabric.
		if _, later := tried[t.pacing]; later || t.work > 1.3*now.work || now.work > 1.3*t.work {
			continue
		}
		tried[t.pacing] = t
		if differ := t.differences(now.pacing); len(differ) == 1 && t.beats(now) {
			name, value := tunables[differ[0]], t.pacing[differ[0]]
			return api.Finding{Bottleneck: "overshoot", Setting: name, Value: strconv.Itoa(value), Explanation: fmt.Sprintf(
				"This sweep %v, and one with %s %d %v.", now, name, value, t)}
		}
	}
	found := diagnose(last, now.loss, cores)
	if i := slices.Index(tunables[:], found.Setting); i >= 0 {
		next := now.pacing
		next[i], _ = strconv.Atoi(found.Value)
		if t, known := tried[next]; known {
			found.Explanation += fmt.Sprintf(" But a sweep with %s %s did no better: it %v.", found.Setting, found.Value, t)
			found.Setting, found.Value = "", ""
		}
	}
	return found
}

// diagnose names what a sweep spent longest waiting for.
func diagnose(s status.Sweep, loss float64, cores int) api.Finding {
	u, cfg := s.Usage, s.Config
	share := func(d time.Duration) float64 { return float64(d) / float64(u.Span) }
	limit := metrics.Limit(slices.Index(u.Limited[:], slices.Max(u.Limited[:])))
	during := fmt.Sprintf("For %.0f%% of the sweep", 100*share(u.Limited[limit]))
	madio, slowest := u.Actors["madio"], u.RoundTrip.Quantile(0.99)
	// The window shrinks once round trips pass a quarter of the timeout.
	timeout, ample := int(cfg.TransactionTimeout.Milliseconds()), max(int(8*slowest.Milliseconds()), shortestTimeout)
	switch {
	case limit == metrics.Idle:
		return diagnoseIdle(s, cores, during)
	case 4*u.RoundTrip.Mean() > cfg.TransactionTimeout*9/10 || slowest > cfg.TransactionTimeout && loss > lossy:
		return suggest("transaction_timeout", "transaction_timeout", max(ample, timeout), timeout, fmt.Sprintf(
			"Answers took %v, and one in a hundred over %v. So close to the timeout, they are taken for overload or loss.",
			u.RoundTrip.Mean().Round(time.Microsecond), slowest.Round(time.Microsecond)))
	case u.Failures > 0 && limit == metrics.Replies:
		if 2*ample > timeout {
			ample = timeout
		}
		return suggest("silent_devices", "transaction_timeout", ample, timeout, fmt.Sprintf(
			"%s weft waited for its last answers, and %d requests never got one. The status names the devices.", during, u.Failures))
	case loss > lossy:
		return suggest("loss", "max_switch_smps", max(cfg.MaxSwitchSMPs*3/4, 1), cfg.MaxSwitchSMPs, fmt.Sprintf(
			"%.1f%% of SMPs had to be sent again: switches drop bursts, or links are erring.", 100*loss))
	case share(madio.Handling.Sum) > saturated || 2*madio.Wait.Mean() > u.RoundTrip.Mean():
		return api.Finding{Bottleneck: "processor", Explanation: fmt.Sprintf(
			"madio was busy for %.0f%% of the sweep, and messages waited %v for it against a round trip of %v. The fabric keeps up, so wider windows will not help.",
			100*share(madio.Handling.Sum), madio.Wait.Mean().Round(time.Microsecond), u.RoundTrip.Mean().Round(time.Microsecond))}
	case limit == metrics.Ceiling:
		return suggest("max_wire_smps", "max_wire_smps", min(4*cfg.MaxWireSMPs, 4096), cfg.MaxWireSMPs,
			during+" the fabric-wide window was full and could not grow, though hardly any SMP was lost.")
	case limit == metrics.Switches && loss > lossy/10:
		return api.Finding{Bottleneck: "fabric", Explanation: during + " every switch with work had its own window full, and some SMPs were lost even so."}
	case limit == metrics.Switches:
		// Nothing but loss shows how many SMPs a switch can hold, so the steps are small.
		return suggest("max_switch_smps", "max_switch_smps", max(min(cfg.MaxSwitchSMPs+1+cfg.MaxSwitchSMPs/4, 8), cfg.MaxSwitchSMPs), cfg.MaxSwitchSMPs,
			during+" every switch with work had its own window full, though hardly any SMP was lost.")
	case limit == metrics.Window:
		return api.Finding{Bottleneck: "fabric", Explanation: during + " the adaptive window was full below max_wire_smps: it is growing, or slow answers hold it back."}
	case cfg.SMPBatch < 4*cfg.MaxSwitchSMPs:
		return suggest("smp_batch", "smp_batch", min(16*cfg.MaxSwitchSMPs, 4096), cfg.SMPBatch,
			during+" nothing was queued, because batches are too small to keep a switch's window full.")
	}
	return api.Finding{Bottleneck: "round_trips", Explanation: during + " all was sent that could be, and the next step needed the answers."}
}

func suggest(bottleneck, setting string, to, from int, explanation string) api.Finding {
	found := api.Finding{Bottleneck: bottleneck, Explanation: explanation}
	if to != from {
		found.Setting, found.Value = setting, strconv.Itoa(to)
	}
	return found
}

func diagnoseIdle(s status.Sweep, cores int, during string) api.Finding {
	explanation := during + " no SMP was queued or on the wire."
	if len(s.Phases) > 0 {
		if longest := slices.MaxFunc(s.Phases, func(a, b status.Phase) int { return cmp.Compare(a.Took, b.Took) }); longest.Name == "route" {
			return moreWorkers("routing", "routing_workers", s.Config.RoutingWorkers, cores, explanation+" Routing was the longest phase.")
		}
	}
	return api.Finding{Bottleneck: "processor", Explanation: explanation + " The fabric waited for the daemon."}
}

func moreWorkers(bottleneck, setting string, workers, cores int, explanation string) api.Finding {
	if workers == 0 || workers >= cores {
		return api.Finding{Bottleneck: bottleneck, Explanation: explanation + " It has all cores already."}
	}
	return suggest(bottleneck, setting, cores, workers, explanation)
}
