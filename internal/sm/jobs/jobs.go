// Package jobs keeps the jobs that routes are fitted to, as shared records.
package jobs

import (
	"fmt"
	"regexp"
	"slices"
	"time"

	"github.com/weft-sm/weft/internal/state/shared"
	"github.com/weft-sm/weft/internal/state/statedir"
	"github.com/weft-sm/weft/internal/subnet"
	"github.com/weft-sm/weft/internal/text/exit"
	"github.com/weft-sm/weft/internal/text/textfile"
	"github.com/weft-sm/weft/routing"
)

const (
	// Records holds the jobs by name.
	Records = shared.Kind[Job]("jobs")
	// marks lets the next master tell which of them are fitted.
	marks = shared.Kind[mark]("job-marks")

	// MaxSharing is how many jobs may have one adapter, and MaxJobs how many there may be.
	MaxSharing = 8
	MaxJobs    = 16384
)

var validName = regexp.MustCompile(`^\w[\w.:@/+-]{0,127}$`)

// A Job is a set of servers that run collectives.
type Job struct {
	Name string `json:"name"`
	// Hosts is a hostlist of its Servers, in rank order.
	Hosts   string `json:"hosts"`
	Servers int    `json:"servers"`
	// Rails lists the port GUIDs on each rail, in rank order.
	Rails [][]statedir.Hex `json:"rails"`
	Added time.Time        `json:"added"`
	By    string           `json:"by"`
	// Order is higher for one that was added later, whatever the managers' clocks say.
	Order int `json:"order"`
}

type mark struct {
	Routes    statedir.Hex `json:"routes"`
	Bandwidth uint64       `json:"bandwidth"`
}

// CheckName refuses one that could be taken for a flag, or for more than a word.
func CheckName(name string) error {
	if !validName.MatchString(name) {
		return exit.BadInput(fmt.Errorf("%s cannot name a job: take up to 128 letters, digits and _.:@/+- that begin with a letter or digit", textfile.Quote(name)))
	}
	return nil
}

// List returns the jobs, the oldest first.
func List(r shared.Reader) []Job {
	list := Records.Values(r)
	slices.SortStableFunc(list, func(a, b Job) int { return a.Order - b.Order })
	return list
}

// Add stores a job in place of any of the same name, and returns the others that it ends. Those are all that have any
// of its adapters if it is exclusive, and otherwise the oldest ones where too many would share an adapter.
func Add(tx *shared.Tx, job Job, exclusive bool) (ended []string, err error) {
	room, sharing := MaxSharing, map[statedir.Hex]int{}
	if exclusive {
		room = 1
	}
	for _, guid := range slices.Concat(job.Rails...) {
		sharing[guid] = 1
	}
	for _, other := range slices.Backward(List(tx)) {
		job.Order = max(job.Order, other.Order+1)
		common := slices.DeleteFunc(slices.Concat(other.Rails...), func(guid statedir.Hex) bool { return sharing[guid] == 0 })
		switch {
		case other.Name == job.Name:
		case slices.ContainsFunc(common, func(guid statedir.Hex) bool { return sharing[guid] >= room }):
			forget(tx, other.Name)
			ended = slices.Insert(ended, 0, other.Name)
		default:
			for _, guid := range common {
				sharing[guid]++
			}
		}
	}
	Records.Put(tx, job.Name, job)
	if Records.Len(tx) > MaxJobs {
		return nil, fmt.Errorf("there are %d jobs already, which is the limit", MaxJobs)
	}
	return ended, nil
}

// Remove forgets some jobs, all of which must exist.
func Remove(tx *shared.Tx, names ...string) error {
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		if _, found := Records.Get(tx, name); !found {
			return exit.BadInput(fmt.Errorf("there is no job %s", textfile.Quote(name)))
		}
		forget(tx, name)
	}
	return nil
}

func forget(tx *shared.Tx, name string) {
	Records.Delete(tx, name)
	marks.Delete(tx, name)
}

// On returns the job as routing sees it in a fabric, without the adapters that are away.
func (j *Job) On(net *subnet.Subnet) routing.Job {
	rails := make([][]uint16, len(j.Rails))
	for i, rail := range j.Rails {
		for _, guid := range rail {
			if e, found := net.ByGUID(uint64(guid)); found && net.Port(e).LID != 0 {
				rails[i] = append(rails[i], net.Port(e).LID)
			}
		}
	}
	return routing.Job{Rails: rails}
}

// Rails lists those of all jobs.
func Rails(r shared.Reader, net *subnet.Subnet) (rails [][]uint16) {
	for _, job := range List(r) {
		rails = append(rails, job.On(net).Rails...)
	}
	return slices.DeleteFunc(rails, func(rail []uint16) bool { return len(rail) < 2 })
}

// Fit proposes routes for the jobs that are new, or whose routes have changed. Their marks are stored at once: those
// are of the routes proposed, so a job is fitted again if these are never installed.
func Fit(store *shared.Store, net *subnet.Subnet, router *routing.Router, in routing.Installed) (*routing.Proposal, error) {
	list := List(store)
	jobs := make([]routing.Job, len(list))
	for i, job := range list {
		m, _ := marks.Get(store, job.Name)
		jobs[i] = job.On(net)
		jobs[i].Mark = routing.Mark{Routes: uint64(m.Routes), Bandwidth: m.Bandwidth}
	}
	proposal, made, err := router.FitJobs(in, jobs)
	if err != nil {
		return nil, err
	}
	store.Note(func(tx *shared.Tx) {
		for i, m := range made {
			if m == jobs[i].Mark {
				continue
			}
			if _, running := Records.Get(tx, list[i].Name); running {
				marks.Put(tx, list[i].Name, mark{statedir.Hex(m.Routes), m.Bandwidth})
			}
		}
	})
	return proposal, nil
}
