package inspect

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/weft-sm/weft/internal/operator/api"
	"github.com/weft-sm/weft/internal/policy/cores"
	"github.com/weft-sm/weft/internal/telemetry/metrics"
	"github.com/weft-sm/weft/internal/telemetry/status"
)

const (
	busiestShown = 5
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
	full := slices.DeleteFunc(f.status.Sweeps(), func(s status.Sweep) bool { return s.Kind != "full" || s.Usage.Span <= 0 })
	if len(full) > 0 {
		s := full[len(full)-1]
		r.Sweep, r.RoundTrip = new(f.sweep(s)), s.Usage.RoundTrip.Mean().Seconds()
		for limit, took := range s.Usage.Limited {
			r.Limits[metrics.Limit(limit).String()] = float64(took) / float64(s.Usage.Span)
		}
		r.Findings = append(r.Findings, advise(full, cfg, allCores))
	}
	if recent := f.status.RecentUsage(); recent.SA.Quantile(0.99) > slowAnswer {
		r.Findings = append(r.Findings, moreWorkers("sa", "sa_workers", cfg.SAWorkers, allCores, fmt.Sprintf(
			"One SA answer in a hundred took over %v, and %d requests were dropped.", recent.SA.Quantile(0.99).Round(time.Millisecond), recent.SADropped)))
	}
	return r
}
