package sweep

import (
	"slices"
	"strings"
	"time"

	"github.com/weft-sm/weft/internal/sm/discovery"
)

// maxCauses bounds the text that a storm of events leaves in a sweep's record.
const maxCauses = 3

// A Request is everything that the next sweep is to do. Events that arrive while a sweep runs
// fold into one. The zero Request only brings the fabric in line with the present policy.
type Request struct {
	Scope discovery.Scope
	// Reroute replaces the routes in use with fresh ones. Rebalance does too, but gives way to repairs.
	Reroute, Rebalance bool
	// Elect asks the other managers for their state even if none has come or gone.
	Elect bool
	// Trapped is when the first trap behind this request arrived, or zero.
	Trapped time.Time
	Causes  []string
	// Waiters are told the outcome. Each has room for it.
	Waiters []chan<- error
}

// Merge folds another request into r.
func (r *Request) Merge(other *Request) {
	r.Scope.All = max(r.Scope.All, other.Scope.All)
	for guid, depth := range other.Scope.Nodes {
		r.Scope.Add(guid, depth)
	}
	r.Reroute, r.Rebalance, r.Elect = r.Reroute || other.Reroute, r.Rebalance || other.Rebalance, r.Elect || other.Elect
	if r.Trapped.IsZero() {
		r.Trapped = other.Trapped
	}
	for _, cause := range other.Causes {
		if len(r.Causes) < maxCauses && !slices.Contains(r.Causes, cause) {
			r.Causes = append(r.Causes, cause)
		}
	}
	r.Waiters = append(r.Waiters, other.Waiters...)
}

// Cause says why the sweep runs.
func (r *Request) Cause() string { return strings.Join(r.Causes, "; ") }

// Answer tells the waiters the outcome.
func (r *Request) Answer(err error) {
	for _, waiter := range r.Waiters {
		waiter <- err
	}
	r.Waiters = nil
}

func (r *Request) kind() string {
	switch {
	case r.Scope.All == discovery.Everything:
		return "full"
	case r.Reroute:
		return "reroute"
	case len(r.Scope.Nodes) > 0:
		return "repair"
	case r.Rebalance:
		return "rebalance"
	case r.Scope.All > 0:
		return "light"
	}
	return "policy"
}
