// Package sweep takes the fabric from what it is to what the policy asks.
//
// Next is a pure function that decides, from a State and the events since, which phase runs next and
// when to wake. A Term carries a phase out, and what it finds is the next event. So the same phases
// bring up a cold fabric, repair one cable and apply a new partition file.
package sweep

import (
	"time"

	"github.com/weft-sm/weft/internal/policy"
	"github.com/weft-sm/weft/internal/sm/discovery"
	"github.com/weft-sm/weft/internal/sm/routestate"
	"github.com/weft-sm/weft/routing"
)

// A Phase is one part of a sweep.
type Phase uint8

// The phases, in the order in which they run. Only Report is part of every sweep.
const (
	Discover Phase = iota + 1
	Elect
	ReadVPorts
	AssignLIDs
	WritePKeys
	Address
	Route
	Program
	Activate
	StartVPorts
	Report
)

func (p Phase) String() string {
	return [...]string{"", "discover", "elect", "vports", "lids", "pkeys", "address", "route", "program", "activate", "guests", "report"}[p]
}

// A Role is how far this manager may go.
type Role uint8

const (
	// Waiting runs no sweep.
	Waiting Role = iota
	// Candidate has yet to discover the fabric and to be elected.
	Candidate
	Master
	// Stopped runs no sweep ever again.
	Stopped
)

// State is all that decides what the sweeper does. Next never changes what a State refers to.
type State struct {
	Role Role
	// Why is the answer to requests while no sweep may run.
	Why    error
	Policy *policy.Policy
	// Paused holds back the sweeps that the operator has not asked for.
	Paused bool
	// Jobs means that there are some to fit routes to.
	Jobs bool
	// Running has no Phase between sweeps. What arrives during a sweep is folded into Pending.
	Running Sweep
	Pending Request
	// Timers hold the requests that are for later, and Deadline ends the running phase.
	Timers   [timers]Timer
	Deadline time.Time
	// Attempts counts the sweeps of a run with --once.
	Attempts int
	Fabric
}

// Fabric is the part of the state that is forgotten when the fabric is discovered afresh.
type Fabric struct {
	// Nodes and Blocks are as last Discovered.
	Nodes, Blocks int
	// Checks counts the parts of the fabric whose tables have been checked in the background.
	Checks int
	// Strayed means that Sets may have reached the wrong devices, or come from another manager, so that all tables must
	// be read back before anything more is done. Unchecked means that some could not be shown to have reached the right ones.
	Strayed, Unchecked bool
	// Recabled means that cables are known not to be as discovered, so that no sweep may go by them.
	Recabled bool
	// Applied is the last policy that every switch was given. One with other tenants goes only to the switches that they concern.
	Applied *policy.Policy
	// ReleaseOwed means that a reload has yet to apply the partition policy to the ports that kept other keys.
	ReleaseOwed bool
	// LIDsShort means that some port has none, and MKeyUnstored that no M_Key may be replaced yet.
	LIDsShort, MKeyUnstored bool
	// Stale means that cables or LIDs have changed since routes were installed, Unfinished that the
	// last update stopped short, and Lagging that some switch's table is not as planned.
	Stale, Unfinished, Lagging bool
	// FreshOwed means that fresh routes were asked for and have not been installed.
	FreshOwed bool
	// Failing holds the switches that the last sweep left to be tried again, after Backoff.
	Failing discovery.Scope
	Backoff time.Duration
	// Virtual means that virtual ports have been looked for. VPortsOwed lists the ports that are to be asked again, after VPortBackoff.
	Virtual      bool
	VPortsOwed   []uint64
	VPortBackoff time.Duration
	// Last is what the last sweep answered.
	Last error
	// SurveyOwed means that the installed routes have not been surveyed.
	SurveyOwed, Surveying bool
	// Foreign means that the routes are another manager's, which were found when there were AdoptedNodes.
	Foreign      bool
	AdoptedNodes int
	// UnsettledSince is when the rebalance that waits for its timer was first called for.
	UnsettledSince time.Time
	Improvements   [Purposes]Improvement
}

// Routed reports whether the installed routes were made for the fabric as it is.
func (f *Fabric) Routed() bool { return !f.Stale && !f.Unfinished }

// A Sweep is one run through the phases, and what they have found so far.
type Sweep struct {
	Request
	Policy *policy.Policy
	Began  time.Time
	Phase  Phase
	// First marks the sweep that would make this manager master.
	First bool
	Found Discovered
	// Switches holds the switches that may have ports to configure, unless AllSwitches stands for them all.
	Switches    []int32
	AllSwitches bool
	Routing     routestate.Goal
	Planned     routestate.Planned
	Installed   routestate.Installed
	// Proposal, if not nil, is all that the sweep is for.
	Proposal *routing.Proposal
	Purpose  Purpose
}

// The timers.
const (
	intervalTimer = iota
	retryTimer
	rebalanceTimer
	trapTimer
	checkTimer
	vportTimer
	timers
)

// A Timer is a request that waits until a time. The zero Timer is not set.
type Timer struct {
	At time.Time
	Request
}

// Wake returns when Next has to be called although nothing has happened, or zero for never.
func (s *State) Wake() time.Time {
	wake := s.Deadline
	for _, t := range s.Timers {
		if s.heedsTimers() && !t.At.IsZero() && (wake.IsZero() || t.At.Before(wake)) {
			wake = t.At
		}
	}
	return wake
}

// heedsTimers lets a manager try a failed discovery again, and undo its own stray Sets, even while paused.
func (s *State) heedsTimers() bool { return !s.Paused || s.Role == Waiting || s.Strayed }

// Work is what the sweeper is to do, in the order of the fields.
type Work struct {
	// Ended is a sweep that has run to its end.
	Ended *Outcome
	// Forget cancels the running phase, and drops all that is known of the fabric.
	Forget bool
	// Overdue says which phase passed its deadline, if one did.
	Overdue error
	Answers []Answer
	// Exit ends a run with --once.
	Exit *Outcome
	// Begin announces a new sweep, and Start its next phase, which is that of State.Running.
	Begin, Start bool
	Survey       bool
	// Propose starts the calculation of proposals.
	Propose [Purposes]bool
}

// An Outcome is what a sweep came to.
type Outcome struct {
	Sweep
	// Master is false if the sweep stopped before it configured anything.
	Master bool
	// Err is nil if the subnet is up.
	Err error
}

// An Answer is for an operator who waits.
type Answer struct {
	To  chan<- error
	Err error
}
