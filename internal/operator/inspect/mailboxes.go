package inspect

import (
	"maps"
	"slices"

	"github.com/weft-sm/weft/internal/operator/api"
	"github.com/weft-sm/weft/internal/operator/tuning"
	"github.com/weft-sm/weft/internal/telemetry/metrics"
	"github.com/weft-sm/weft/internal/telemetry/status"
)

const busiestShown = 5

// Mailboxes reports the actors' load, and what limited the last full sweep.
func (f *Fabric) Mailboxes(m *metrics.Metrics) api.Mailboxes {
	usage := m.Usage()
	r := api.Mailboxes{Window: m.SMP.Window(), BusiestSwitches: []api.Switch{}, Limits: map[string]float64{}}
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
	full := slices.DeleteFunc(f.Status.Sweeps(), func(s status.Sweep) bool { return s.Kind != "full" || s.Usage.Span <= 0 })
	if len(full) > 0 {
		s := full[len(full)-1]
		r.Sweep, r.RoundTrip = new(f.sweep(s)), s.Usage.RoundTrip.Mean().Seconds()
		for limit, took := range s.Usage.Limited {
			r.Limits[metrics.Limit(limit).String()] = float64(took) / float64(s.Usage.Span)
		}
	}
	r.Findings = tuning.Findings(full, f.Status.RecentUsage(), f.policy.Config)
	return r
}
