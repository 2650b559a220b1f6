package inspect

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/weft-sm/weft/internal/operator/api"
	"github.com/weft-sm/weft/internal/policy/config"
	"github.com/weft-sm/weft/internal/policy/cores"
	"github.com/weft-sm/weft/internal/telemetry/metrics"
	"github.com/weft-sm/weft/internal/telemetry/status"
)

const (
	busiestShown = 5
	// lossy is the share of retried SMPs above which more pressure would only lose more.
	lossy = 0.01
	// saturated is the share of its time above which an actor is the limit.
	saturated = 0.5
	// slowAnswer is what 99% of SA answers should beat.
	slowAnswer = 10 * time.Millisecond
)

// Mailboxes reports the actors' load, and what limited the last full sweep.
func (f *Fabric) Mailboxes(m *metrics.Metrics) api.Mailboxes {
	usage := m.Usage()
	r := api.Mailboxes{Window: m.SMP.Window(), BusiestSwitches: []api.Switch{}, Limits: map[string]float64{}, Findings: []api.Finding{}}
	for _, kind := range slices.Sorted(maps.Keys(usage.Actors)) {
		u := usage.Actors[kind]
		count, depth := m.Depth(kind)
		r.Actors = append(r.Actors, api.Mailbox{
			Actor: kind, Count: count, Depth: depth, Messages: u.Handling.Count, Restarts: u.Restarts,
			WaitMean: u.Wait.Mean().Seconds(), WaitP99: u.Wait.Quantile(0.99).Seconds(), Handling: u.Handling.Sum.Seconds(),
		})
	}
	for _, a := range m.Busiest("switch", busiestShown) {
		guid, _ := ParseGUID(a.Name)
		r.BusiestSwitches = append(r.BusiestSwitches, api.Switch{
			Node: f.Name(status.Place{GUID: guid}).Node, Depth: a.Depth, Messages: a.Messages, Wait: a.Wait.Seconds(), Handling: a.Busy.Seconds(),
		})
	}
	cfg, allCores := f.policy.Config, cores.Count()
	for _, s := range slices.Backward(f.status.Sweeps()) {
		if s.Kind != "full" || s.Usage.Span <= 0 {
			continue
		}
		r.Sweep, r.RoundTrip = new(f.sweep(s)), s.Usage.RoundTrip.Mean().Seconds()
		for limit, took := range s.Usage.Limited {
			r.Limits[metrics.Limit(limit).String()] = float64(took) / float64(s.Usage.Span)
		}
		r.Findings = append(r.Findings, diagnose(s, cfg, allCores))
		break
	}
	if slow := usage.SA.Quantile(0.99); slow > slowAnswer {
		r.Findings = append(r.Findings, moreWorkers("sa", "sa_workers", cfg.SAWorkers, allCores,
			fmt.Sprintf("One SA answer in a hundred took over %v, and %d requests were dropped.", slow.Round(time.Millisecond), usage.SADropped)))
	}
	return r
}

// diagnose names what a sweep spent longest waiting for.
func diagnose(s status.Sweep, cfg *config.Config, cores int) api.Finding {
	u := s.Usage
	share := func(d time.Duration) float64 { return float64(d) / float64(u.Span) }
	limit := metrics.Limit(slices.Index(u.Limited[:], slices.Max(u.Limited[:])))
	during := fmt.Sprintf("For %.0f%% of the sweep", 100*share(u.Limited[limit]))
	_, sent := u.SMPs()
	madio := u.Actors["madio"]
	switch {
	case limit == metrics.Idle:
		return diagnoseIdle(s, cfg, cores, during)
	case u.Failures > 0 && limit == metrics.Replies:
		return api.Finding{Bottleneck: "silent_devices", Explanation: fmt.Sprintf(
			"%s weft waited for its last answers, and %d requests never got one. The status names the devices.", during, u.Failures)}
	case float64(u.Retries) > lossy*float64(sent):
		found := api.Finding{Bottleneck: "loss", Explanation: fmt.Sprintf(
			"%.1f%% of SMPs had to be sent again: switches drop bursts, or links are erring.", 100*float64(u.Retries)/float64(sent))}
		if cfg.MaxSwitchSMPs > 1 {
			found.Setting, found.Value = "max_switch_smps", strconv.Itoa(cfg.MaxSwitchSMPs/2)
		}
		return found
	case share(madio.Handling.Sum) > saturated || 2*madio.Wait.Mean() > u.RoundTrip.Mean():
		return api.Finding{Bottleneck: "processor", Explanation: fmt.Sprintf(
			"madio was busy for %.0f%% of the sweep, and messages waited %v for it against a round trip of %v. The fabric keeps up, so wider windows will not help.",
			100*share(madio.Handling.Sum), madio.Wait.Mean().Round(time.Microsecond), u.RoundTrip.Mean().Round(time.Microsecond))}
	case limit == metrics.Ceiling:
		return raise("max_wire_smps", min(4*cfg.MaxWireSMPs, 4096), cfg.MaxWireSMPs,
			during+" the fabric-wide window was full and could not grow, though hardly any SMP was lost.")
	case limit == metrics.Switches:
		return raise("max_switch_smps", min(2*cfg.MaxSwitchSMPs, 8), cfg.MaxSwitchSMPs,
			during+" every switch with work had its own window full, though hardly any SMP was lost.")
	case limit == metrics.Window:
		return api.Finding{Bottleneck: "fabric", Explanation: during + " the adaptive window was full below max_wire_smps: it is growing, or slow answers hold it back."}
	case cfg.SMPBatch < 4*cfg.MaxSwitchSMPs:
		return raise("smp_batch", 16*cfg.MaxSwitchSMPs, cfg.SMPBatch, during+" nothing was queued, because batches are too small to keep a switch's window full.")
	}
	return api.Finding{Bottleneck: "round_trips", Explanation: during + " all was sent that could be, and the next step needed the answers."}
}

func raise(setting string, to, from int, explanation string) api.Finding {
	found := api.Finding{Bottleneck: setting, Explanation: explanation}
	if to > from {
		found.Setting, found.Value = setting, strconv.Itoa(to)
	}
	return found
}

func diagnoseIdle(s status.Sweep, cfg *config.Config, cores int, during string) api.Finding {
	explanation := during + " no SMP was queued or on the wire."
	if len(s.Phases) > 0 {
		if longest := slices.MaxFunc(s.Phases, func(a, b status.Phase) int { return cmp.Compare(a.Took, b.Took) }); longest.Name == "route" {
			return moreWorkers("routing", "routing_workers", cfg.RoutingWorkers, cores, explanation+" Routing was the longest phase.")
		}
	}
	return api.Finding{Bottleneck: "processor", Explanation: explanation + " The fabric waited for the daemon."}
}

func moreWorkers(bottleneck, setting string, workers, cores int, explanation string) api.Finding {
	if workers == 0 || workers >= cores {
		return api.Finding{Bottleneck: bottleneck, Explanation: explanation + " It has all cores already."}
	}
	return api.Finding{Bottleneck: bottleneck, Explanation: explanation, Setting: setting, Value: strconv.Itoa(cores)}
}
