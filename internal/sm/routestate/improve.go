package routestate

import (
	"github.com/weft-sm/weft/internal/sm/jobs"
	"github.com/weft-sm/weft/internal/subnet"
	"github.com/weft-sm/weft/routing"
)

// This file moves routes that work. A proposal is worked out between sweeps and beside them, so that no repair waits
// for it, and is then installed in short steps.

// Rebalance returns the calculation of a proposal that balances the routes in use. It may run on any goroutine.
func (r *Routes) Rebalance(s Surroundings) func() (*routing.Proposal, error) {
	router, net, in := r.router, r.net.Snapshot(), r.describe(s, r.findLimits(s))()
	return func() (*routing.Proposal, error) { return router.Rebalance(r.withJobs(in, net)) }
}

// FitJobs is like Rebalance, for a proposal that fits the routes to the jobs.
func (r *Routes) FitJobs(s Surroundings) func() (*routing.Proposal, error) {
	router, net, in := r.router, r.net.Snapshot(), r.describe(s, r.findLimits(s))()
	return func() (*routing.Proposal, error) { return jobs.Fit(r.jobs, net, router, in) }
}

func (r *Routes) withJobs(in routing.Installed, net *subnet.Subnet) routing.Installed {
	in.Jobs = jobs.Rails(r.jobs, net)
	return in
}

// Improve installs the steps of a proposal, until it is done or anything else waits.
func (r *Routes) Improve(s Switches, proposal *routing.Proposal) Installed {
	result := Installed{Done: true, Lagging: len(r.failures) > 0 || r.unreachable || len(r.Held) > 0}
	for first := true; result.Done && !proposal.Done() && (first || !s.Awaited()); first = false {
		limits := r.findLimits(s)
		router, net, installed := r.router, r.net.Snapshot(), r.describe(s, limits)
		u := &Update{goal: step, frozen: limits.switches(), proven: r.complete}
		if proposal.Whole() {
			u.goal = replace
		}
		s.Compute(func() { u.next, u.order = router.Advance(proposal, r.withJobs(installed(), net)) })
		if u.next == nil {
			break
		}
		if u.goal == replace || u.next.Engine() != r.plan.Engine() {
			r.announce(u, &routing.Verdict{})
		}
		result = r.Install(s, u)
		result.Replaced = result.Done && u.goal == replace
	}
	result.Finished, result.Outdated = proposal.Done(), proposal.Outdated()
	return result
}
