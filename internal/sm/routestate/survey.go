package routestate

import (
	"fmt"

	"github.com/weft-sm/weft/internal/subnet"
)

// strainLimit is how much busier than under fresh routes the busiest link may be without a fault.
const strainLimit = 2

// Survey returns a calculation for when routes have been installed.
// It readies the routes for a quick repair, and if it is to judge, reports them if fresh ones would be far better.
// It may run on any goroutine, also while the next sweep does.
func (r *Routes) Survey(judge bool) func() []subnet.Fault {
	router, plan := r.router, r.plan
	if !r.exact {
		return func() []subnet.Fault { return nil }
	}
	return func() []subnet.Fault {
		plan.Prepare()
		if !judge {
			return nil
		}
		if strain, err := router.Strain(plan); err == nil && strain > strainLimit {
			return []subnet.Fault{{Kind: "unbalanced", Message: fmt.Sprintf(
				"the busiest link carries %.1f times the routes that it would under fresh ones; try `weft ctl rebalance`, and then `reroute`", strain)}}
		}
		return nil
	}
}
