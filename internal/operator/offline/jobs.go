package offline

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"text/tabwriter"

	"github.com/weft-sm/weft/hw/topology"
	"github.com/weft-sm/weft/internal/operator/api"
	"github.com/weft-sm/weft/internal/operator/inspect"
	"github.com/weft-sm/weft/internal/policy/nodename"
	"github.com/weft-sm/weft/internal/sm/jobs"
	"github.com/weft-sm/weft/internal/state/statedir"
	"github.com/weft-sm/weft/internal/text/textfile"
	"github.com/weft-sm/weft/routing"
)

// A Fit compares the shares of some jobs on routes that do not know them, and on fitted ones.
type Fit struct {
	Unfitted JobFigures  `json:"unfitted"`
	Fitted   JobFigures  `json:"fitted"`
	Jobs     []FittedJob `json:"jobs"`
	// EntriesChanged adds up what each job's fit has changed.
	EntriesChanged int `json:"entries_changed"`
}

// JobFigures holds the mean shares over all servers, and what the routes do for other traffic.
type JobFigures struct {
	RingShare     float64 `json:"ring_share"`
	AllToAllShare float64 `json:"alltoall_share"`
	MaxLinkLoad   int     `json:"max_link_load"`
	Bisection     float64 `json:"bisection"`
}

// A FittedJob is one of a Fit.
type FittedJob struct {
	Name     string         `json:"name"`
	Servers  int            `json:"servers"`
	Adapters int            `json:"adapters"`
	Unfitted api.Prediction `json:"unfitted"`
	Fitted   api.Prediction `json:"fitted"`
}

// A workload is the jobs of a file.
type workload struct {
	*inspect.Fabric
	list []jobs.Job
}

// readJobs reads lines of NAME HOSTLIST.
func readJobs(path, nameMap string, f *topology.Fabric) (*workload, error) {
	names, _, err := nodename.Load(nameMap)
	if err != nil {
		return nil, err
	}
	w, lines, sharing := &workload{Fabric: inspect.Offline(f, names)}, map[string]int{}, map[statedir.Hex]int{}
	_, err = textfile.EachIn(path, textfile.MaxSize, textfile.Uncommented(func(line textfile.Line) error {
		name, hosts := textfile.FirstWord(line.Text)
		switch {
		case hosts == "":
			return fmt.Errorf("%s needs a hostlist after it, as in: job1 gpu[001-064]", textfile.Quote(name))
		case lines[name] > 0:
			return fmt.Errorf("line %d has the job %s too", lines[name], textfile.Quote(name))
		case len(lines) == jobs.MaxJobs:
			return fmt.Errorf("more than the limit of %d jobs", jobs.MaxJobs)
		}
		job, _, err := w.NewJob(name, hosts, false)
		w.list, lines[name] = append(w.list, job), line.Line
		for _, guid := range slices.Concat(job.Rails...) {
			if sharing[guid]++; sharing[guid] > jobs.MaxSharing {
				return fmt.Errorf("more than %d jobs have the adapter %v; list only jobs that run at the same time", jobs.MaxSharing, guid)
			}
		}
		return err
	}))
	if err == nil && w.list == nil {
		err = fmt.Errorf("%s has no job; each line is NAME HOSTLIST", path)
	}
	return w, err
}

// fit adds the jobs one at a time, as a manager would, and returns the routes that it ends with.
func (w *workload) fit(options routing.Options, unfitted *routing.Plan) (*Fit, *routing.Plan, error) {
	router, err := routing.NewRouter(options)
	if err != nil {
		return nil, nil, err
	}
	fit, plan := new(Fit), unfitted
	var running []routing.Job
	for _, job := range w.list {
		running = append(running, job.On(w.Subnet))
		proposal, marks, err := router.FitJobs(routing.Installed{Tables: plan.Tables(), Plan: plan}, running)
		if err != nil {
			return nil, nil, err
		}
		running[len(running)-1].Mark, fit.EntriesChanged = marks[len(running)-1], fit.EntriesChanged+proposal.Entries()
		for !proposal.Done() {
			next, _ := router.Advance(proposal, routing.Installed{Tables: plan.Tables(), Plan: plan})
			plan = cmp.Or(next, plan)
		}
	}
	before, after := w.WorkloadUnder(unfitted, w.list), w.WorkloadUnder(plan, w.list)
	for i := range w.list {
		job := after.Describe(i)
		fit.Jobs = append(fit.Jobs, FittedJob{job.Name, job.Servers, job.Adapters, *before.Describe(i).Predicted, *job.Predicted})
	}
	return fit, plan, cmp.Or(fit.Unfitted.measure(before, unfitted), fit.Fitted.measure(after, plan))
}

func (r *JobFigures) measure(w *inspect.Workload, plan *routing.Plan) error {
	var ring, allToAll, servers float64
	for i, p := range w.Predictions {
		size := float64(w.Jobs[i].Servers)
		ring, allToAll, servers = ring+size*p.Ring.Share, allToAll+size*p.AllToAll.Share, servers+size
	}
	q, err := plan.Measure(plan.Tables())
	*r = JobFigures{round(ring / servers), round(allToAll / servers), q.MaxLinkLoad, round(q.Bisection)}
	return err
}

// WriteTable prints the figures for a person.
func (fit *Fit) WriteTable(w io.Writer) error {
	table, before, after := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0), fit.Unfitted, fit.Fitted
	fmt.Fprintln(table, "\nJOB\tSERVERS\tRING\tFITTED\tALL-TO-ALL\tFITTED\tTHEN LIMITED BY")
	const row = "%s\t%d\t%.2f\t%.2f\t%.2f\t%.2f\t%s\n"
	servers := 0
	for _, j := range fit.Jobs {
		fmt.Fprintf(table, row, j.Name, j.Servers, j.Unfitted.Ring.Share, j.Fitted.Ring.Share, j.Unfitted.AllToAll.Share, j.Fitted.AllToAll.Share, j.Fitted.Limit())
		servers += j.Servers
	}
	fmt.Fprintf(table, row, "(mean)", servers, before.RingShare, after.RingShare, before.AllToAllShare, after.AllToAllShare, "-")
	fmt.Fprintf(table, "\nFitting changes %d entries. The max link load is then %d routes, and the bisection %.3f.\n", fit.EntriesChanged, after.MaxLinkLoad, after.Bisection)
	fmt.Fprintln(table, "These are shares of the adapters' rate in a model of link load, and not measured application speed.")
	return table.Flush()
}
