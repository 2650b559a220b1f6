package simulation

import (
	"context"
	"errors"
	"fmt"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/process"
	"github.com/weft-sm/weft/internal/sm/jobs"
	"github.com/weft-sm/weft/internal/state/shared"
	"github.com/weft-sm/weft/internal/state/statedir"
	"github.com/weft-sm/weft/routing"
)

// everyMaster gives a command to each manager that takes itself for one, as Slurm's prolog might.
func (w *world) everyMaster(do func(process.Manager, context.Context) error) {
	for _, m := range w.managers {
		if m.daemon != nil && m.role == mad.SMMaster {
			w.command(m, do)
		}
	}
}

// runJob adds one on random hosts, which others may have too. Half of them are never removed.
func runJob(w *world) func() {
	job, exclusive := jobs.Job{Name: fmt.Sprint("job", w.random.IntN(6)), Rails: make([][]statedir.Hex, 1+w.random.IntN(2))}, w.random.IntN(2) == 0
	hosts := w.random.Perm(len(w.hosts))[:1+w.random.IntN(len(w.hosts))]
	for rank, host := range hosts {
		rail := rank % len(job.Rails)
		job.Rails[rail] = append(job.Rails[rail], statedir.Hex(w.design.Port(w.hosts[host]).GUID))
	}
	w.note("add %s on the hosts %v, in %d rails; exclusive: %t", job.Name, hosts, len(job.Rails), exclusive)
	w.everyMaster(func(d process.Manager, ctx context.Context) error {
		_, err := d.AddJob(ctx, job, exclusive)
		return err
	})
	if w.random.IntN(2) == 0 {
		return nil
	}
	return func() {
		w.note("remove %s", job.Name)
		w.everyMaster(func(d process.Manager, ctx context.Context) error { return d.RemoveJobs(ctx, job.Name) })
	}
}

// judgeJobs asks, on a copy of the master's records, whether a fit is still owed.
func judgeJobs(m *manager) error {
	net := m.status.Subnet()
	if jobs.Records.Len(m.Shared()) == 0 {
		return nil
	}
	router := must(routing.NewRouter(routing.Options{Workers: 1}))
	proposal, err := jobs.Fit(shared.Inspect(m.state), net, router, routing.Installed{Tables: net.Tables, Plan: net.Plan})
	if err == nil && !proposal.Done() {
		err = errors.New("some job is not fitted")
	}
	return err
}
