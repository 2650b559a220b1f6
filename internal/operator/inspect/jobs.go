package inspect

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/operator/api"
	"github.com/weft-sm/weft/internal/sm/jobs"
	"github.com/weft-sm/weft/internal/state/statedir"
	"github.com/weft-sm/weft/internal/subnet"
	"github.com/weft-sm/weft/internal/text/exit"
	"github.com/weft-sm/weft/internal/text/hostlist"
	"github.com/weft-sm/weft/internal/text/plain"
	"github.com/weft-sm/weft/routing"
)

// NewJob finds the adapters of a hostlist. With skipUnknown it leaves out and returns the servers that have none.
func (f *Fabric) NewJob(name, hosts string, skipUnknown bool) (job jobs.Job, unknown []string, err error) {
	if err := jobs.CheckName(name); err != nil {
		return job, nil, err
	}
	servers, err := f.Servers(hosts)
	if err != nil && (!skipUnknown || !errors.Is(err, ErrNoServer)) {
		return job, nil, err
	}
	var names []string
	var adapters [][]subnet.End
	for _, server := range servers {
		var ends []subnet.End
		for _, guid := range server.Ports {
			if e, found := f.ByGUID(guid); found && f.Nodes[e.Node].Info.Type() == mad.Adapter {
				ends = append(ends, e)
			}
		}
		if ends == nil {
			unknown = append(unknown, server.Name)
		} else {
			names, adapters = append(names, server.Name), append(adapters, ends)
		}
	}
	switch {
	case names == nil && err != nil:
		return job, nil, err
	case names == nil || unknown != nil && !skipUnknown:
		return job, nil, exit.BadInput(fmt.Errorf("%s is no adapter in the fabric", unknown[0]))
	}
	return jobs.Job{Name: name, Hosts: hostlist.Compress(names), Servers: len(names), Rails: f.rails(adapters)}, unknown, nil
}

// rails goes by the order of each server's adapters. Where one has more or fewer than most, which may
// mean that a link is down, an adapter goes on the rail that has its name.
func (f *Fabric) rails(servers [][]subnet.End) (rails [][]statedir.Hex) {
	usual, sizes := servers[0], map[int]int{}
	for _, adapters := range servers {
		size := len(adapters)
		if sizes[size]++; sizes[size] > sizes[len(usual)] || sizes[size] == sizes[len(usual)] && size > len(usual) {
			usual = adapters
		}
	}
	label := func(e subnet.End) string {
		_, adapter, _ := strings.Cut(f.Node(e.Node).Name, " ")
		return fmt.Sprint(adapter, "/", e.Port)
	}
	for _, adapters := range servers {
		placed, rest := make([]uint64, max(len(adapters), len(usual))), []uint64(nil)
		for _, e := range adapters {
			rail := -1
			if len(adapters) != len(usual) {
				rail = slices.IndexFunc(usual, func(other subnet.End) bool { return label(other) == label(e) })
			}
			if rail >= 0 && placed[rail] == 0 {
				placed[rail] = f.Port(e).GUID
			} else {
				rest = append(rest, f.Port(e).GUID)
			}
		}
		for rail, guid := range placed {
			if guid == 0 && len(rest) > 0 {
				guid, rest = rest[0], rest[1:]
			}
			if rail == len(rails) {
				rails = append(rails, nil)
			}
			if guid != 0 {
				rails[rail] = append(rails[rail], statedir.Hex(guid))
			}
		}
	}
	return rails
}

// A Workload is some jobs on the routes in use.
type Workload struct {
	f    *Fabric
	Jobs []jobs.Job
	// Predictions is like Jobs, or nil unless the fabric is routed.
	Predictions []routing.Prediction
}

// Workload follows every flow of the jobs.
func (f *Fabric) Workload(list []jobs.Job) *Workload {
	if f.Plan == nil || !f.Routed {
		return &Workload{f: f, Jobs: list}
	}
	return f.WorkloadUnder(f.Plan, list)
}

// WorkloadUnder is Workload for other routes, made for the same nodes.
func (f *Fabric) WorkloadUnder(plan *routing.Plan, list []jobs.Job) *Workload {
	w, routed := &Workload{f: f, Jobs: list}, make([]routing.Job, len(list))
	for i := range list {
		routed[i] = list[i].On(f.Subnet)
	}
	if len(list) > 0 {
		w.Predictions = plan.Predict(routed)
	}
	return w
}

// Uses reports whether a job has an adapter or any traffic at any of some ports or, with port 0, anywhere at a node.
func (w *Workload) Uses(job int, places ...subnet.End) bool {
	is := func(e subnet.End) bool {
		return slices.Contains(places, e) || slices.Contains(places, subnet.End{Node: e.Node})
	}
	touches := func(e subnet.End) bool { return is(e) || w.f.Port(e).Linked() && is(w.f.Port(e).Peer) }
	for _, guid := range slices.Concat(w.Jobs[job].Rails...) {
		if e, found := w.f.ByGUID(uint64(guid)); found && touches(e) {
			return true
		}
	}
	return w.Predictions != nil && slices.ContainsFunc(w.Predictions[job].Exits, touches)
}

// Places is Find for a text that may also name a server, which is all its adapters.
func (f *Fabric) Places(text string) (places []subnet.End, _ error) {
	if servers, err := f.Servers(text); err == nil && len(servers) == 1 && len(servers[0].Ports) > 1 {
		for _, guid := range servers[0].Ports {
			e, _ := f.ByGUID(guid)
			places = append(places, e)
		}
		return places, nil
	}
	e, err := f.Find(text)
	return []subnet.End{e}, err
}

// Describe returns a job for the API.
func (w *Workload) Describe(job int) api.Job {
	j := &w.Jobs[job]
	d := api.Job{Name: plain.Text(j.Name), Hosts: plain.Text(j.Hosts), Servers: j.Servers, Added: j.Added, By: plain.Text(j.By)}
	for _, guid := range slices.Concat(j.Rails...) {
		d.Adapters++
		if _, found := w.f.ByGUID(uint64(guid)); !found {
			d.Absent++
		}
	}
	if w.Predictions != nil {
		d.Predicted = &api.Prediction{Ring: w.f.share(w.Predictions[job].Ring), AllToAll: w.f.share(w.Predictions[job].AllToAll)}
	}
	return d
}

func (f *Fabric) share(s routing.Share) api.Share {
	share := api.Share{Share: math.Round(s.Share*1000) / 1000}
	if s.Share < 1 {
		share.From = new(f.PortAt(s.Limit))
	}
	if s.Limit.Port != 0 {
		share.To = new(f.PortAt(f.Port(s.Limit).Peer))
	}
	return share
}
