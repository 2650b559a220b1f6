package inspect

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/weft-sm/weft/internal/operator/api"
	"github.com/weft-sm/weft/internal/sm/jobs"
	"github.com/weft-sm/weft/internal/subnet"
	"github.com/weft-sm/weft/internal/telemetry/status"
	"github.com/weft-sm/weft/internal/text/hostlist"
)

const mostJobLinks = 200

// namedBy returns a test for the adapters of a job's servers. Of one that has gone, the name is known but not the port GUID.
func namedBy(job jobs.Job) func(adapter string) bool {
	names, _ := hostlist.Expand(strings.ToLower(job.Hosts)) // weft has written it
	slices.Sort(names)
	return func(adapter string) bool {
		return slices.ContainsFunc(serverNames(adapter), func(name string) bool {
			_, found := slices.BinarySearch(names, name)
			return found
		})
	}
}

// View lists the bad and congested links on a job's routes. It needs Predictions.
func (w *Workload) View(job int) api.JobView {
	f := w.f
	v := api.JobView{Job: w.Describe(job), Switches: []api.GUID{}, Bad: []api.Link{}, Congested: []api.LinkTraffic{}, Measured: f.Measured()}
	senders := slices.Clone(w.Predictions[job].Exits)
	for _, guid := range slices.Concat(w.Jobs[job].Rails...) {
		if e, found := f.ByGUID(uint64(guid)); found {
			senders = append(senders, e)
		}
	}
	if v.Absent > 0 {
		inJob := namedBy(w.Jobs[job])
		for _, host := range f.Missing().Hosts {
			if inJob(host.Name) {
				v.Bad = append(v.Bad, f.link(status.Place{GUID: uint64(host.GUID), Port: host.Port.Port}))
			}
		}
	}
	slow := map[uint64]bool{}
	for _, fault := range f.Status.Faults() {
		slow[fault.GUID] = slow[fault.GUID] || fault.Kind == "slow_switch"
	}
	cables, switches := map[subnet.End]bool{}, map[api.GUID]bool{}
	for _, e := range senders {
		if !f.Port(e).Linked() {
			continue
		}
		if v.Measured && f.polled(e).Congestion != "" {
			v.Congested = append(v.Congested, f.linkTraffic(e))
		}
		peer := f.Port(e).Peer
		if f.Nodes[peer.Node].IsSwitch() {
			switches[f.guid(peer.Node)] = true
		}
		if cables[f.FirstEnd(e)] {
			continue
		}
		cables[f.FirstEnd(e)] = true
		problem := f.defect(e)
		if f.IsTrunk(e) && (slow[f.Place(e).GUID] || slow[f.Place(peer).GUID]) {
			problem = joinProblems(problem, "it is a cable of a slow switch")
		}
		if problem != "" {
			link := f.link(f.Place(e))
			link.Problem = problem
			v.Bad = append(v.Bad, link)
		}
	}
	v.Links, v.Switches = len(cables), append(v.Switches, slices.Sorted(maps.Keys(switches))...)
	slices.SortStableFunc(v.Congested, func(a, b api.LinkTraffic) int { return cmp.Compare(b.Wait, a.Wait) })
	v.Truncated = max(len(v.Bad), len(v.Congested)) > mostJobLinks
	v.Bad, v.Congested = v.Bad[:min(len(v.Bad), mostJobLinks)], v.Congested[:min(len(v.Congested), mostJobLinks)]
	return v
}
