package sweep

import (
	"time"

	"github.com/weft-sm/weft/internal/policy"
	"github.com/weft-sm/weft/internal/sm/discovery"
	"github.com/weft-sm/weft/internal/sm/switchstate"
	"github.com/weft-sm/weft/routing"
)

// An Event is one of the types in this file.
type Event any

// Events from outside a sweep.
type (
	// Rediscover forgets the fabric, and finds out afresh what it is and who its master is.
	Rediscover struct{ Cause string }
	// Suspend forgets the fabric, and allows no sweep until Rediscover.
	Suspend struct{ Why error }
	// Stop allows no sweep ever again.
	Stop struct{ Why error }
	// Asked is an operator's request.
	Asked struct{ Request }
	// Awaited is an operator who waits for the sweeps that are called for already, and if Balanced for the rebalance too.
	Awaited struct {
		Done     chan<- error
		Balanced bool
	}
	// JobsChanged says whether a job has been added, and whether there are any.
	JobsChanged struct{ Added, Any bool }
	// FitAwaited is an operator who waits until the routes are fitted to the jobs.
	FitAwaited struct{ Done chan<- error }
	// Noticed is a sweep that a trap or an actor calls for, at once or after a wait.
	Noticed struct {
		Request
		Wait time.Duration
	}
	// Pause turns the sweeps that nobody asked for off, or on again.
	Pause struct{ On bool }
	// Loaded is a new policy. The fabric has it once a sweep has run.
	Loaded struct{ Policy *policy.Policy }
	// Held says that a cable is held out of routing, and Released that one no longer is.
	Held     struct{}
	Released struct{}
	// Woken says that the time which State.Wake gave has come.
	Woken struct{}
	// Surveyed is the end of a survey.
	Surveyed struct{}
	// Proposed is the end of a calculation. Its proposal is nil if no route is to move.
	Proposed struct {
		Purpose  Purpose
		Proposal *routing.Proposal
		Err      error
	}
)

// Checked is what the checks of directed routes have found in a phase. It comes before the phase's result.
type Checked switchstate.Checks

// The results of the phases. Those of Route and Program are routestate.Planned and routestate.Installed.
type (
	Discovered struct {
		discovery.Changes
		// Nodes is the size of the fabric, and Blocks about how many SMPs would read all its tables.
		Nodes, Blocks int
		// NewPaths means that a cable which routes may use has come, trained again or been released, or that a switch has restarted.
		NewPaths bool
		// Held means that routes are to keep off a cable that they may be using.
		Held bool
		// Rejoined means that the manager reaches a fabric again, after a sweep in which it reached none.
		Rejoined bool
		Err      error
	}
	Elected struct {
		// NotMaster says who is.
		NotMaster error
		// OtherEngine means that the routes in the fabric were made under other settings.
		OtherEngine bool
	}
	// VPortsRead names the switches at which virtual ports may have changed.
	VPortsRead struct{ Switches []int32 }
	// VPortsStarted says whether some switch has failed to take their entries.
	VPortsStarted struct{ Lagging bool }
	Assigned      struct {
		// Switches holds those with a port whose LID has changed, and Local is set if the manager's has.
		Switches                []int32
		Local                   bool
		LIDsShort, MKeyUnstored bool
	}
	// Keyed names the switches at which new P_Keys leave a port to be set or activated.
	Keyed struct{ Switches []int32 }
	// Configured is the end of a phase that has nothing more to tell.
	Configured struct{}
	Reported   struct {
		// Err is nil if every part of the sweep has succeeded.
		Err error
		// Failing holds the switches at which one has not, and those whose links have changed meanwhile.
		Failing discovery.Scope
		// Toggled means that some of them have had a port disabled or enabled.
		Toggled bool
		// VPorts is what is left to do for virtual ports, which the subnet does not wait for.
		VPorts Request
	}
)
