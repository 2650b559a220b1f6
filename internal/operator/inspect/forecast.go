package inspect

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/operator/api"
	"github.com/weft-sm/weft/internal/policy"
	"github.com/weft-sm/weft/internal/sm/forecast"
	"github.com/weft-sm/weft/internal/sm/jobs"
	"github.com/weft-sm/weft/internal/sm/pkeys"
	"github.com/weft-sm/weft/internal/subnet"
	"github.com/weft-sm/weft/internal/telemetry/status"
	"github.com/weft-sm/weft/internal/text/plain"
	"github.com/weft-sm/weft/routing"
	"github.com/weft-sm/weft/routing/lft"
)

// Unchanged returns the change that leaves all as it is.
func (f *Fabric) Unchanged() forecast.Change {
	c := forecast.Change{Policy: f.policy, Next: f.policy}
	for _, hold := range f.State.Held {
		c.Unused = append(c.Unused, hold.Place)
	}
	c.Unused = append(c.Unused, f.State.Drained...)
	for _, d := range f.State.Disabled {
		c.Unused = append(c.Unused, d.Ends[0].Place)
	}
	return c
}

// Forecast says what a change would do. Of a reload, a manager that is not master can tell only the options.
func (f *Fabric) Forecast(c forecast.Change, running []jobs.Job) (*api.Forecast, error) {
	out := &api.Forecast{
		Options: []api.OptionChange{}, Switches: []api.SwitchEntries{}, Keys: []api.KeyChange{},
		CutOff: []api.Port{}, Readdressed: []api.Port{}, Rerouted: []api.Port{}, Jobs: []api.JobForecast{}, Warnings: []string{},
	}
	if c.Next != c.Policy {
		before, after := c.Policy.Config.Settings(), c.Next.Config.Settings()
		for _, name := range c.Next.Config.Differences(c.Policy.Config) {
			out.Options = append(out.Options, api.OptionChange{Name: name, From: plain.Text(before[name]), To: plain.Text(after[name])})
		}
		if c.Next.Config.VirtEnabled != c.Policy.Config.VirtEnabled {
			out.Warnings = append(out.Warnings, "this forecast leaves out what the change of virt_enabled would do to virtual ports")
		}
		if out.Warnings = append(out.Warnings, c.Next.Warnings...); f.State.SM != mad.SMMaster {
			return out, nil
		}
	}
	ahead, err := forecast.Of(f.Subnet, c)
	if err != nil {
		return nil, err
	}
	for _, warning := range ahead.Warnings {
		out.Warnings = append(out.Warnings, plain.Text(f.Names.Rename(warning)))
	}
	out.Stopped, out.Broken, out.ChangesSLs = ahead.Stops, ahead.Broken, ahead.After.Plan.ChangesSLs(f.Plan)
	f.forecastTables(out, ahead)
	f.forecastHosts(out, ahead)
	if c.Next != c.Policy {
		f.forecastKeys(out, c.Next)
	}
	f.forecastJobs(out, ahead, running)
	if out.Before, err = balanceOf(f.Plan, f.Tables); err != nil || ahead.Balanced == f.Plan {
		out.After = out.Before
		return out, err
	}
	out.After, err = balanceOf(ahead.Balanced, ahead.Balanced.Tables())
	return out, err
}

func balanceOf(plan *routing.Plan, tables routing.Tables) (*api.Balance, error) {
	q, err := plan.Measure(tables)
	round := func(x float64) float64 { return math.Round(1000*x) / 1000 }
	return &api.Balance{Engine: plan.Engine(), MaxLinkLoad: q.MaxLinkLoad, Bisection: round(q.Bisection), MeanHops: round(q.MeanHops)}, err
}

func (f *Fabric) forecastTables(out *api.Forecast, ahead *forecast.Forecast) {
	for sw := range ahead.After.Switches() {
		if entries, blocks := f.changedEntries(f.Tables[sw], ahead.After.Tables[sw]); entries > 0 {
			out.Entries, out.Blocks, out.Switches = out.Entries+entries, out.Blocks+blocks, append(out.Switches, api.SwitchEntries{Node: f.Node(sw), Entries: entries})
		}
		if ahead.Balanced != ahead.After.Plan {
			entries, _ := f.changedEntries(ahead.After.Tables[sw], ahead.Balanced.Row(sw))
			out.RebalanceEntries += entries
		}
	}
	slices.SortFunc(out.Switches, func(a, b api.SwitchEntries) int { return cmp.Or(b.Entries-a.Entries, a.Compare(b.Node)) })
}

// changedEntries counts those of virtual ports too, which follow their hosts'.
func (f *Fabric) changedEntries(before, after *lft.Row) (entries, blocks int) {
	numbers := slices.AppendSeq(slices.Collect(after.Differences(before)), f.VirtualLIDs.Differences(after, f.VirtualLIDs, before))
	slices.Sort(numbers)
	for _, number := range slices.Compact(numbers) {
		a, b, earlier := f.VirtualLIDs.Block(before, number), f.VirtualLIDs.Block(after, number), entries
		for i := range a {
			if a[i] != b[i] {
				entries++
			}
		}
		blocks += min(entries-earlier, 1)
	}
	return entries, blocks
}

func (f *Fabric) forecastHosts(out *api.Forecast, ahead *forecast.Forecast) {
	var hosts, lids int64
	staying := map[int32]int64{}
	for e, p := range f.EndPorts() {
		if e.Port == 0 {
			continue
		}
		hosts, lids = hosts+1, lids+1<<p.LMC
		if _, stays := ahead.After.ByGUID(p.GUID); !stays {
			out.CutOff = append(out.CutOff, f.PortAt(e))
			continue
		}
		if after := ahead.After.Port(e); after.LID != p.LID || after.LMC != p.LMC {
			out.Readdressed = append(out.Readdressed, f.PortAt(e))
		}
		staying[f.Owner(e)]++
	}
	out.Routes = (hosts - 1) * lids
	leaves, rerouted := slices.Sorted(maps.Keys(staying)), map[subnet.End]bool{}
	ahead.Moves(func(to subnet.End, moved func(int32) bool) {
		before := out.Moved
		for _, leaf := range leaves {
			if moved(leaf) {
				out.Moved += staying[leaf]
			}
		}
		if out.Moved > before && !rerouted[to] {
			rerouted[to], out.Rerouted = true, append(out.Rerouted, f.PortAt(to))
		}
	})
	for _, ports := range [][]api.Port{out.CutOff, out.Readdressed, out.Rerouted} {
		slices.SortStableFunc(ports, func(a, b api.Port) int { return a.Compare(b.Node) })
	}
}

// forecastJobs lists those whose routes would move, or whose adapters would be cut off or get other LIDs or keys.
func (f *Fabric) forecastJobs(out *api.Forecast, ahead *forecast.Forecast, running []jobs.Job) {
	touched := map[status.Place]bool{}
	ports := slices.Concat(out.CutOff, out.Readdressed)
	for _, change := range out.Keys {
		for _, p := range change.Ports {
			if p.VPort.Index == 0 {
				ports = append(ports, p.Port)
			}
		}
	}
	for _, p := range ports {
		touched[status.Place{GUID: uint64(p.GUID), Port: p.Port}] = true
	}
	// A rail has the number of a job's adapters at each leaf.
	type rail struct {
		job    *api.JobForecast
		leaves map[int32]int
	}
	all, rails := make([]api.JobForecast, len(running)), map[subnet.End][]rail{}
	for i, job := range running {
		for _, guids := range job.Rails {
			r := rail{&all[i], map[int32]int{}}
			for _, guid := range guids {
				if e, found := f.ByGUID(uint64(guid)); found && touched[f.Place(e)] {
					all[i].Adapters++
				}
				if e, stays := ahead.After.ByGUID(uint64(guid)); stays {
					r.leaves[f.Owner(e)]++
					rails[e] = append(rails[e], r)
				}
			}
		}
	}
	if len(rails) > 0 {
		ahead.Moves(func(to subnet.End, moved func(int32) bool) {
			for _, r := range rails[to] {
				for leaf, adapters := range r.leaves {
					if moved(leaf) {
						r.job.Moved += adapters
					}
				}
			}
		})
	}
	changed := *f
	changed.Subnet = ahead.After
	before, after := f.Workload(running), changed.WorkloadUnder(ahead.Balanced, running)
	for i, job := range all {
		if job.Adapters+job.Moved > 0 {
			now := before.Describe(i)
			job.Name, job.Before, job.After = now.Name, now.Predicted, after.Describe(i).Predicted
			out.Jobs = append(out.Jobs, job)
		}
	}
}

func (f *Fabric) forecastKeys(out *api.Forecast, next *policy.Policy) {
	spell := func(keys, but []uint16) []string {
		words := []string{}
		for _, key := range slices.Sorted(slices.Values(keys)) {
			if key != 0 && !slices.Contains(but, key) {
				words = append(words, fmt.Sprintf("%#04x", key))
			}
		}
		return words
	}
	groups := map[string]*api.KeyChange{}
	for m, p := range f.members {
		if m.Index == 0 && f.policy.Config.MKeys().For(p.GUID) != next.Config.MKeys().For(p.GUID) {
			out.MKeys++
		}
		before, after := pkeys.Foresee(f.Subnet, m, f.policy.Partitions, next.Partitions)
		if change := (api.KeyChange{Gain: spell(after, before), Lose: spell(before, after)}); len(change.Gain)+len(change.Lose) > 0 {
			name := fmt.Sprint(change.Lose, change.Gain)
			groups[name] = cmp.Or(groups[name], &change)
			groups[name].Ports = append(groups[name].Ports, f.memberAt(m))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(groups)) {
		slices.SortStableFunc(groups[name].Ports, func(a, b api.EndPort) int { return a.Compare(b.Node) })
		out.Keys = append(out.Keys, *groups[name])
	}
}
