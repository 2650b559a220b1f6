package sweep

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/weft-sm/weft/internal/sm/discovery"
)

// maxCauses bounds the text that a storm of events leaves in a sweep's record.
const maxCauses = 3

// A Request is what a sweep is asked to do, besides bringing the fabric in line with the policy.
// One without a cause asks for no sweep at all.
type Request struct {
	Scope discovery.Scope
	// Elect asks the other managers for their state even if none has come or gone.
	Elect bool
	// Repair has the routes checked against the cables that they are to keep off. Reroute replaces
	// them with fresh ones. Rebalance needs no sweep, and follows any that is pending. Waiters then wait for it alone.
	Repair, Reroute, Rebalance bool
	// Release applies the partition policy to the ports that have kept other keys too.
	Release bool
	// VPorts lists in order the GUIDs of the ports whose virtual ports are to be read.
	VPorts []uint64
	// Trapped is when the first trap behind this request arrived, or zero.
	Trapped time.Time
	Causes  []string
	// Waiters are told the outcome. Each has room for it.
	Waiters []chan<- error
}

// Because returns the request with a cause.
func (r Request) Because(cause string) Request {
	r.Causes = []string{cause}
	return r
}

// with returns a request for all that two ask.
func (r Request) with(other Request) Request {
	r.Scope, r.Elect, r.Release = r.Scope.With(other.Scope), r.Elect || other.Elect, r.Release || other.Release
	r.Repair, r.Reroute, r.Rebalance = r.Repair || other.Repair, r.Reroute || other.Reroute, r.Rebalance || other.Rebalance
	if slices.ContainsFunc(other.VPorts, func(guid uint64) bool { return !r.names(guid) }) {
		r.VPorts = slices.Concat(r.VPorts, other.VPorts)
		slices.Sort(r.VPorts)
		r.VPorts = slices.Compact(r.VPorts)
	}
	r.Trapped = cmp.Or(r.Trapped, other.Trapped)
	for _, cause := range other.Causes {
		if len(r.Causes) < maxCauses && !slices.Contains(r.Causes, cause) {
			r.Causes = append(slices.Clip(r.Causes), cause)
		}
	}
	r.Waiters = slices.Concat(r.Waiters, other.Waiters)
	return r
}

// Cause says why the sweep runs.
func (r *Request) Cause() string { return strings.Join(r.Causes, "; ") }

// Kind is the word under which a sweep is recorded.
func (s *Sweep) Kind() string {
	switch {
	case s.Proposal != nil && s.Purpose == Fit:
		return "job"
	case s.Proposal != nil:
		return "rebalance"
	case s.Scope.All >= discovery.Everything:
		return "full"
	case s.Reroute:
		return "reroute"
	case len(s.VPorts) > 0 && !s.Found.Cabling && len(s.Found.Lost) == 0:
		return "vports"
	case len(s.Scope.Nodes) > 0:
		return "repair"
	case s.Found.Cabling || len(s.Found.Lost) > 0:
		return "repair"
	case s.Scope.Parts > 0:
		return "check"
	case s.Scope.All > 0:
		return "light"
	}
	return "policy"
}
