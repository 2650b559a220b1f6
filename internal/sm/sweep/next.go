package sweep

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/weft-sm/weft/internal/policy/config"
	"github.com/weft-sm/weft/internal/sm/discovery"
	"github.com/weft-sm/weft/internal/sm/routestate"
	"github.com/weft-sm/weft/internal/state/shared"
	"github.com/weft-sm/weft/routing"
)

const (
	// A part that failed is tried again after firstRetry, and then twice as late each time.
	firstRetry = 20 * time.Millisecond
	lastRetry  = 10 * time.Second
	// onceAttempts is how often --once tries the parts that failed.
	onceAttempts = 4
	// The background check reads about checkBlocks blocks at a time, and all within a minute to an hour.
	checkBlocks    = 4000
	checkPause     = 10 * time.Second
	quickestCheck  = time.Minute
	mostCheckParts = int(time.Hour / checkPause)
)

const toggledCause = "a port was disabled or enabled"

// ErrNotMaster is wrapped by the error of a sweep that found another manager in charge.
var ErrNotMaster = shared.ErrNotMaster

// ErrUnheard is wrapped by the error of a first sweep in which the device at the other end of the manager's link did not answer.
var ErrUnheard = errors.New("nothing can be known of the fabric")

var (
	errStrayed  = errors.New("cables were moved or another manager wrote during the sweep, so all tables are read again")
	errChanging = errors.New("the subnet is not fully up: links have changed during the sweep")
)

// Next returns the state after some events, and the work to do now.
func Next(s State, events []Event, now time.Time) (State, Work) {
	d := decision{State: s, now: now}
	for _, event := range events {
		d.take(event)
	}
	d.expire()
	if d.Running.Phase == 0 && len(d.Pending.Causes) > 0 {
		d.begin(nil, 0)
	}
	d.improve()
	// Fresh routes are surveyed while their links are activated, so that the first repair need not wait for it.
	if (d.Running.Phase == 0 || d.Running.Planned.Fresh && d.Running.Installed.Done) && d.SurveyOwed && !d.Surveying {
		d.Survey, d.Surveying, d.SurveyOwed = true, true, false
	}
	return d.State, d.Work
}

// A decision is one call of Next.
type decision struct {
	State
	Work
	now time.Time
}

func (d *decision) take(event Event) {
	switch e := event.(type) {
	case Rediscover:
		d.rediscover(e.Cause)
	case Suspend:
		d.suspend(Waiting, e.Why)
	case Stop:
		d.suspend(Stopped, e.Why)
	case Asked:
		d.ask(e.Request)
	case Awaited:
		d.await(Request{Waiters: []chan<- error{e.Done}, Rebalance: e.Balanced})
	case JobsChanged:
		d.jobsChanged(e)
	case FitAwaited:
		d.awaitFit(Request{Waiters: []chan<- error{e.Done}})
	case Noticed:
		if e.Wait > 0 {
			d.later(trapTimer, e.Request, cmp.Or(d.Timers[trapTimer].At, d.now.Add(e.Wait)))
		} else if !d.Paused {
			d.ask(e.Request)
		}
	case Pause:
		if d.Paused && !e.On { // traps and holds have been ignored meanwhile
			d.ask(Request{Scope: discovery.Scope{All: discovery.Everything}, Repair: true}.Because("sweeps were turned on"))
		}
		d.Paused = e.On
	case Loaded:
		d.FreshOwed = d.FreshOwed || d.Role == Master && !routestate.SameRoutes(d.Policy.Routing, e.Policy.Routing)
		if !e.Policy.SameFiles(d.Policy) {
			d.Timers[intervalTimer] = Timer{}
		}
		d.Policy = e.Policy
	case Held:
		d.take(Noticed{Request: Request{Repair: true}.Because("a bad link is held out")})
	case Released:
		d.Foreign = false
		d.take(Noticed{Request: Request{Repair: true}.Because("a link is no longer held out")})
	case Proposed:
		d.proposed(e)
	case Woken:
	case Checked:
		d.Strayed, d.Unchecked = d.Strayed || e.Strayed, d.Unchecked || e.Unchecked
		d.Recabled = d.Recabled || e.Recabled
	case Surveyed:
		d.Surveying = false
	default:
		if d.Running.Phase != 0 && !d.Forget { // or else it is the result of an abandoned phase
			d.endPhase(event)
		}
	}
}

func (d *decision) ask(r Request) {
	if d.Role == Waiting || d.Role == Stopped {
		d.answer(r, d.Why)
		return
	}
	if r.Rebalance {
		d.owe(Balance, r)
		r.Waiters = nil
	}
	if r.Repair || !r.Rebalance {
		d.Pending = d.Pending.with(r)
	}
}

func (d *decision) await(r Request) {
	switch balance := &d.Improvements[Balance]; {
	case r.Rebalance && balance.Owed.asks():
		balance.Owed = balance.Owed.with(r)
	case r.Rebalance && balance.Underway.asks():
		balance.Underway = balance.Underway.with(r)
	case d.Role == Waiting || d.Role == Stopped || d.Pending.asks():
		d.ask(Request{Waiters: r.Waiters})
	case d.Running.Phase != 0:
		d.Running.Request = d.Running.with(r)
	default:
		d.answer(r, d.Last)
	}
}

func (d *decision) answer(r Request, err error) {
	for _, waiter := range r.Waiters {
		d.Answers = append(d.Answers, Answer{waiter, err})
	}
}

func (d *decision) later(timer int, r Request, at time.Time) {
	if d.Role == Candidate || d.Role == Master {
		d.Timers[timer] = Timer{at, d.Timers[timer].with(r)}
	}
}

func (d *decision) expire() {
	if !d.Deadline.IsZero() && !d.now.Before(d.Deadline) {
		// What the switches hold is unknown now, so the next sweep reads it.
		d.Overdue = fmt.Errorf("the %s phase passed its deadline", d.Running.Phase)
		if d.Policy.Config.Once {
			d.exit(&Outcome{Err: d.Overdue})
		}
		d.rediscover(d.Overdue.Error())
	}
	for i, t := range d.Timers {
		switch {
		case t.At.IsZero() || t.At.After(d.now) || !d.heedsTimers():
		case d.Role == Waiting:
			d.rediscover(t.Cause())
		default:
			d.Timers[i] = Timer{}
			d.ask(t.Request)
		}
	}
}

func (d *decision) suspend(role Role, why error) {
	if d.Role == Stopped {
		return
	}
	d.answer(d.Running.with(d.Pending), why)
	d.giveUp(why)
	// A reload's policy stays in force, so its release is owed too, unless another master has the fabric meanwhile.
	release := (d.ReleaseOwed || d.Pending.Release) && role == Candidate
	d.State = State{Role: role, Why: why, Policy: d.Policy, Paused: d.Paused, Jobs: d.Jobs, Attempts: d.Attempts, Fabric: Fabric{Backoff: d.Backoff, ReleaseOwed: release}}
	d.Forget, d.Start = true, false
}

func (d *decision) rediscover(cause string) {
	d.suspend(Candidate, errors.New("the sweep was abandoned: "+cause))
	d.ask(Request{Scope: discovery.Scope{All: discovery.Everything}, Elect: true}.Because(cause))
}

func (d *decision) exit(o *Outcome) {
	d.suspend(Stopped, errors.New("the one sweep has ended"))
	d.Exit = o
}

func (d *decision) begin(proposal *routing.Proposal, purpose Purpose) {
	d.Running = Sweep{Request: d.Pending, Policy: d.Policy, Began: d.now, First: d.Role == Candidate, Proposal: proposal, Purpose: purpose}
	d.Pending = Request{}
	d.ReleaseOwed = d.ReleaseOwed || d.Running.Release || d.fileIsDue()
	if d.Recabled {
		d.Running.Scope, d.Recabled = d.Running.Scope.With(d.Failing), false
	}
	if d.Strayed {
		d.Running.Scope.All, d.Running.Elect = discovery.Tables, true
		d.Strayed, d.Unchecked, d.Applied = false, false, nil
	}
	d.Running.AllSwitches = !d.Policy.SameFiles(d.Applied) || d.ReleaseOwed
	d.FreshOwed, d.Stale, d.Begin = d.FreshOwed || d.Running.Reroute, d.Stale || d.Running.Repair, true
	d.advance()
}

// fileIsDue reports whether a reload, perhaps on another master, has left a partition file for this one to apply.
func (d *decision) fileIsDue() bool {
	return d.Policy.Partitions.Due() && (!d.Policy.SameFiles(d.Applied) || !d.Applied.Partitions.Due())
}

// advance starts the next phase that has anything to do.
func (d *decision) advance() {
	s := &d.Running
	for s.Phase++; !d.needs(s.Phase); s.Phase++ {
	}
	if s.Phase == Route {
		s.Routing = d.goal()
	}
	// The deadline allows for slow hardware and for loss, and at first for the largest fabric there is.
	d.Start, d.Deadline = true, d.now.Add(time.Minute+time.Duration(d.Nodes)*20*time.Millisecond)
	if d.Nodes == 0 {
		d.Deadline = d.now.Add(15 * time.Minute)
	}
}

func (d *decision) needs(phase Phase) bool {
	s := &d.Running
	hasSwitches := s.AllSwitches || len(s.Switches) > 0
	if d.Strayed {
		return phase == Report
	}
	switch phase {
	case Discover:
		return !s.Scope.Empty()
	case Elect:
		return s.Elect || s.Found.Managers || s.Found.Rejoined
	case ReadVPorts:
		return (d.Virtual || s.Policy.Config.VirtEnabled != config.IgnoreVPorts) && (hasSwitches || s.Scope.All > 0 || len(s.VPorts) > 0)
	case StartVPorts:
		return d.Virtual && (hasSwitches || s.Scope.All > 0 || s.Planned.Update != nil)
	case AssignLIDs:
		return s.Found.NewEndPorts || !s.Policy.SameFiles(d.Applied) || d.MKeyUnstored || d.LIDsShort && s.Found.Cabling
	case WritePKeys:
		return hasSwitches || s.Policy != d.Applied
	case Address, Activate:
		return hasSwitches
	case Route:
		return !d.Routed() || d.Lagging && s.Proposal == nil || d.FreshOwed || s.Found.Unknown
	case Program:
		return hasSwitches || s.Planned.Update != nil || s.Proposal != nil
	}
	return true
}

func (d *decision) goal() routestate.Goal {
	switch {
	case d.FreshOwed:
		return routestate.Reroute
	case d.Routed() && !d.Lagging:
		return routestate.Check
	}
	return routestate.Repair
}

// endPhase takes in the result of the running phase.
func (d *decision) endPhase(result Event) {
	s := &d.Running
	switch r := result.(type) {
	case Discovered:
		s.Found, s.Switches = r, r.Examined
		if r.Err != nil {
			d.fail(r.Err)
			return
		}
		d.Nodes, d.Blocks, d.Stale = r.Nodes, r.Blocks, d.Stale || r.Cabling || r.Held || r.NewPaths
		d.Strayed = r.Strayed || r.Moved && d.Unchecked
	case Elected:
		if r.NotMaster != nil {
			d.fail(fmt.Errorf("%w: %w", ErrNotMaster, r.NotMaster))
			return
		}
		if s.First || s.Found.Rejoined { // the shared records may have been read only now, and nothing has been configured yet
			s.Policy, s.AllSwitches, d.ReleaseOwed = d.Policy, true, d.ReleaseOwed || d.fileIsDue()
		}
		d.Role, d.FreshOwed = Master, d.FreshOwed || s.First && r.OtherEngine
	case VPortsRead:
		s.Switches, d.Virtual = slices.Concat(s.Switches, r.Switches), true
	case VPortsStarted:
		d.Lagging = d.Lagging || r.Lagging
	case Assigned:
		s.Switches, s.AllSwitches = slices.Concat(s.Switches, r.Switches), s.AllSwitches || r.Local || r.MKeyUnstored != d.MKeyUnstored
		d.Stale, d.LIDsShort, d.MKeyUnstored = d.Stale || len(r.Switches) > 0, r.LIDsShort, r.MKeyUnstored
	case Keyed:
		s.Switches = slices.Concat(s.Switches, r.Switches)
	case routestate.Planned:
		s.Planned, d.Unfinished, d.FreshOwed = r, r.Unfinished, d.FreshOwed && r.Refused == nil
		d.Lagging = r.Lagging
		d.noteAuthor(s)
	case routestate.Installed:
		s.Installed, s.Switches, s.AllSwitches = r, slices.Concat(s.Switches, r.Ready), s.AllSwitches || r.UsesVLs || r.First
		d.Stale, d.Unfinished, d.Lagging = d.Stale && !r.Done, !r.Done || r.CatchUp || r.Refresh, r.Lagging
		d.FreshOwed, d.SurveyOwed = d.FreshOwed && (!r.Done || !s.Planned.Fresh) || r.Refresh, d.SurveyOwed || r.Done
	case Reported:
		d.finish(r)
		return
	}
	d.advance()
}

// end closes the running sweep, and reports whether others may follow.
func (d *decision) end(master bool, err error, retry bool) bool {
	d.Ended, d.Running, d.Deadline = &Outcome{d.Running, master, err}, Sweep{}, time.Time{}
	d.Last = cmp.Or(d.Ended.Planned.Refused, err)
	d.answer(d.Ended.Request, d.Last)
	d.Attempts++
	c, up := d.Policy.Config, err == nil && !retry
	if c.Once && up && c.Rebalance && d.Ended.Proposal == nil && d.Ended.Installed.Unsettled && !d.Foreign {
		d.owe(Balance, Request{}.Because("the routes that were found may be out of balance"))
	}
	retry = retry || up && len(d.VPortsOwed) > 0
	if c.Once && (!up || !d.Improvements[Balance].open()) && (!retry || d.Attempts >= onceAttempts) {
		d.exit(d.Ended)
	}
	return d.Exit == nil
}

// fail ends a sweep that found another master, or not even the local port.
func (d *decision) fail(err error) {
	switch {
	case !d.end(false, err, errors.Is(err, errStrayed) || errors.Is(err, ErrUnheard)):
	case errors.Is(err, discovery.ErrRelinked) || errors.Is(err, errStrayed):
		d.rediscover(err.Error())
	case errors.Is(err, discovery.ErrPlanarized): // while it runs, a master might hand over to it
		d.exit(d.Ended)
	case errors.Is(err, ErrNotMaster):
		d.suspend(Waiting, err)
	default:
		d.suspend(Waiting, err)
		d.Timers[retryTimer] = Timer{d.backOff(), Request{}.Because("the last discovery failed")}
	}
}

func (d *decision) backOff() time.Time {
	d.Backoff = longer(d.Backoff)
	return d.now.Add(d.Backoff)
}

// finish ends a sweep of the master, and plans what follows it.
func (d *decision) finish(r Reported) {
	if d.Strayed && d.Running.First { // nothing has been learned that is worth keeping
		d.fail(errStrayed)
		return
	}
	s, c, retry := d.Running, d.Policy.Config, !r.Failing.Empty() || d.Unfinished || d.Strayed
	followed := r.Toggled && !slices.Contains(s.Causes, toggledCause)
	if followed { // the result shows before anybody is answered
		d.Pending, d.Running.Waiters = Request{Scope: r.Failing, Waiters: s.Waiters}.Because(toggledCause).with(d.Pending), nil
	}
	d.planVPorts(r.VPorts)
	if !d.end(true, r.Err, retry) {
		return
	}
	if r.Err == nil && retry {
		d.Ended.Err = errChanging // which is no failure of the operator's command
	}
	// Fresh trouble is tried again soon, and less often while it lasts.
	again := d.Timers[retryTimer].At
	if !c.Once && !d.Failing.Covers(r.Failing) || !retry && again.IsZero() {
		d.Backoff, again = 0, time.Time{}
	}
	if retry && again.IsZero() {
		again = d.backOff()
	}
	if retry && !followed {
		d.later(retryTimer, Request{Scope: r.Failing}.Because("part of a sweep failed"), again)
	}
	d.Failing, d.Unchecked = r.Failing, d.Unchecked && retry
	if !d.Strayed {
		d.Applied, d.ReleaseOwed = s.Policy, false
	}
	if c.SweepInterval > 0 && d.Timers[checkTimer].At.IsZero() {
		d.planCheck()
	}
	d.refit(&s)
	switch {
	case s.Proposal != nil:
		d.improved(&s)
	case s.Installed.Unsettled && !d.Foreign:
		d.planRebalance()
	case !d.Routed() && !d.Unfinished:
		d.giveUp(r.Err)
	}
	if c.SweepInterval > 0 && (d.Timers[intervalTimer].At.IsZero() || s.Scope.All > 0) {
		poll := Request{Scope: discovery.Scope{All: discovery.Poll}}.Because("the sweep interval")
		if c.ForceHeavySweep {
			poll.Scope.All = discovery.Tables
		}
		d.later(intervalTimer, poll, d.now.Add(c.SweepInterval))
	}
}

// planCheck has the tables of the next part of the fabric read back, to find what others have written.
func (d *decision) planCheck() {
	parts := min(1+d.Blocks/checkBlocks, mostCheckParts)
	d.Checks++
	check := Request{Scope: discovery.Scope{Part: d.Checks % parts, Parts: parts}}.Because("the background check of tables")
	d.later(checkTimer, check, d.now.Add(max(checkPause, quickestCheck/time.Duration(parts))))
}
