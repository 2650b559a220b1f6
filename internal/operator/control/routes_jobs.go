package control

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/weft-sm/weft/internal/operator/api"
	"github.com/weft-sm/weft/internal/sm/jobs"
	"github.com/weft-sm/weft/internal/state/shared"
	"github.com/weft-sm/weft/internal/subnet"
	"github.com/weft-sm/weft/internal/text/exit"
	"github.com/weft-sm/weft/internal/text/hostlist"
	"github.com/weft-sm/weft/internal/text/plain"
)

// Jobs tells the manager which jobs run.
type Jobs interface {
	// AddJob returns once the job's routes are installed, with the older jobs that it has ended.
	AddJob(ctx context.Context, job jobs.Job, exclusive bool) (ended []string, err error)
	RemoveJobs(ctx context.Context, names ...string) error
}

func (s *Server) jobRoutes() []route {
	return []route{
		query("jobs?place", "The jobs and their predicted shares, or those that use a server, switch or cable", s.jobs),
		change("job/add?name&hostlist&exclusive:bool&skip_unknown:bool", "Fit routes to a job", s.addJob),
		command("job/remove?name:list", "Forget jobs; no route moves", s.removeJobs),
	}
}

func (s *Server) jobs(_ context.Context, q url.Values) (list []api.Job, err error) {
	f := s.fabric()
	var places []subnet.End
	if q.Has("place") {
		if places, err = f.Places(q.Get("place")); err != nil {
			return nil, err
		}
	}
	w := f.Workload(jobs.List(s.Shared))
	for i := range w.Jobs {
		if places == nil || w.Uses(i, places...) {
			list = append(list, w.Describe(i))
		}
	}
	return list, nil
}

func (s *Server) addJob(ctx context.Context, q url.Values) (added api.JobAdded, _ error) {
	if !q.Has("name") || !q.Has("hostlist") {
		return added, exit.BadInput(errors.New("give name and hostlist"))
	}
	if !s.Shared.Leading() {
		return added, shared.ErrNotMaster
	}
	job, unknown, err := s.fabric().NewJob(q.Get("name"), q.Get("hostlist"), isOn(q, "skip_unknown"))
	if err != nil {
		return added, err
	}
	job.Added, job.By = time.Now(), callerOf(ctx).Who
	ended, err := s.Commands.AddJob(ctx, job, isOn(q, "exclusive"))
	added.Ended, added.Unknown = append([]string{}, ended...), append([]string{}, unknown...)
	added.Message = fmt.Sprintf("The routes are fitted to %s. Servers: %d. Adapters: %d.", job.Name, job.Servers, len(slices.Concat(job.Rails...)))
	if ended != nil {
		added.Message += fmt.Sprintf(" Older jobs on them, taken to have ended: %s.", strings.Join(ended, ", "))
	}
	if unknown != nil {
		added.Message += fmt.Sprintf(" Not in the fabric: %s.", plain.Text(hostlist.Compress(unknown)))
	}
	return added, err
}

func (s *Server) removeJobs(ctx context.Context, q url.Values) (string, error) {
	if !q.Has("name") {
		return "", exit.BadInput(errors.New("give name"))
	}
	return fmt.Sprintf("Removed: %s.", strings.Join(q["name"], ", ")), s.Commands.RemoveJobs(ctx, q["name"]...)
}
