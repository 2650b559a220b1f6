package actors

import (
	"cmp"
	"errors"
	"time"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/sm/discovery"
	"github.com/weft-sm/weft/internal/sm/sweep"
	"github.com/weft-sm/weft/internal/subnet"
	"github.com/weft-sm/weft/internal/telemetry/status"
	"github.com/weft-sm/weft/messages"
)

// This file decides when the sweeper sweeps by itself.

const (
	// A part that failed is tried again after firstRetry, and then twice as late each time.
	firstRetry = 20 * time.Millisecond
	lastRetry  = 10 * time.Second
	// onceAttempts is how often --once tries the parts that failed.
	onceAttempts = 4
)

type schedule struct {
	interval, retry, rebalance, holds, damping alarm
	// retrying and damped wait for the alarms of those names.
	retrying, damped     *sweep.Request
	backoff              time.Duration
	attempts             int
	traps                sweep.TrapFilter
	surveying, surveyDue bool
	missedRebalance      bool
}

func (w *sweeper) stopSchedule() {
	for _, a := range []*alarm{&w.interval, &w.retry, &w.rebalance, &w.holds, &w.damping} {
		a.stop()
	}
	w.retrying, w.damped = nil, nil
}

func (w *sweeper) wake(r *ring) {
	switch {
	case w.deadline.rang(r):
		w.overdue()
	case w.interval.rang(r):
		request := &sweep.Request{Scope: discovery.Scope{All: discovery.Poll}, Causes: []string{"the sweep interval"}}
		if w.policy.Load().Config.ForceHeavySweep {
			request.Scope.All = discovery.Everything
		}
		w.unasked(request)
	case w.retry.rang(r):
		if request := w.retrying; w.term == nil {
			w.beginTerm("the last discovery failed")
		} else {
			w.retrying = nil
			w.unasked(request)
		}
	case w.rebalance.rang(r):
		w.unasked(&sweep.Request{Rebalance: true, Causes: []string{"new or restored cables"}})
	case w.damping.rang(r):
		request := w.damped
		w.damped = nil
		w.unasked(request)
	case w.holds.rang(r):
		w.releaseHolds()
	}
}

// unasked requests a sweep that the operator has not asked for, and so can turn off.
func (w *sweeper) unasked(r *sweep.Request) {
	if w.Status.State().Paused {
		w.missedRebalance = w.missedRebalance || r.Rebalance
		return
	}
	w.request(r)
}

func (w *sweeper) trapped(trap *messages.Trap) {
	if trap.Notice.Generic() && trap.Notice.Number() == mad.TrapLocalChange {
		w.ctx.Send(w.election, *trap)
	}
	if w.term == nil {
		return
	}
	w.sa.Forward(&trap.Notice)
	request, wait := w.traps.Request(w.Status, w.term, &trap.Notice, trap.From, trap.At)
	switch {
	case request == nil || !w.policy.Load().Config.SweepOnTrap:
	case wait == 0:
		w.unasked(request)
	case w.damped == nil:
		w.damped = request
		w.damping.set(w.ctx, wait)
	default:
		w.damped.Merge(request)
	}
}

// later tries part of the fabric again: soon for fresh trouble, and less often while it lasts.
func (w *sweeper) later(r *sweep.Request, fresh bool) {
	if fresh {
		w.backoff = 0
	}
	if w.retrying == nil {
		w.retrying = r
	} else if w.retrying.Merge(r); !fresh {
		return
	}
	w.backoff = min(max(2*w.backoff, firstRetry), lastRetry)
	w.retry.set(w.ctx, w.backoff)
}

func (w *sweeper) releaseHolds() {
	released, next := w.avoids.Expire(time.Now())
	if !next.IsZero() {
		w.holds.set(w.ctx, time.Until(next))
	}
	if released {
		w.planRebalance()
	}
}

func (w *sweeper) planRebalance() {
	if c := w.policy.Load().Config; c.Rebalance {
		w.rebalance.set(w.ctx, c.RebalanceDelay)
	}
}

// finish reports a sweep and plans what follows it.
func (w *sweeper) finish(request *sweep.Request, result *sweep.Result) {
	c, wasUp := w.policy.Load().Config, w.Status.State().Up
	newsworthy := result.Master && (result.Changed || w.verbose || wasUp != (result.Err == nil))
	if newsworthy && result.Err == nil {
		w.Log.Info("SUBNET UP")
	} else if newsworthy {
		w.Log.Warn(result.Err.Error())
	}
	w.Status.Update(func(s *status.State) { s.Up = result.Err == nil })
	record := w.Status.EndSweep(result.Blocks)
	if !request.Trapped.IsZero() && result.Blocks > 0 {
		w.Metrics.Repaired(time.Since(request.Trapped))
	}
	if newsworthy {
		w.logSweep(&record)
	}
	if result.NewSLs {
		w.sa.Repath()
	}
	if result.Fresh {
		w.writeHostOrder()
	}
	request.Answer(cmp.Or(result.Refused, result.Err))
	if w.attempts++; c.Once && (result.Retry == nil || w.attempts == onceAttempts) {
		w.stopSchedule()
		w.retired, w.suspended, w.pending = true, errors.New("the one sweep has ended"), nil
		w.end(cmp.Or(result.Err, result.Refused))
		return
	}
	if !result.Master {
		w.failedToLead(result.Err)
		return
	}
	w.ctx.Send(w.election, messages.SweepEnded{Subnet: w.Status.Subnet()})
	if result.Retry != nil {
		w.later(result.Retry, result.FreshTrouble && !c.Once)
	} else if w.retrying == nil {
		w.backoff = 0
	}
	if result.Unbalanced || w.rebalance.isSet() && result.Recabled {
		w.planRebalance()
	}
	if c.SweepInterval > 0 && (!w.interval.isSet() || request.Scope.All > 0) {
		w.interval.set(w.ctx, c.SweepInterval)
	}
	w.releaseHolds()
	if w.surveyDue = w.surveyDue || result.Rerouted; w.surveyDue && w.pending == nil {
		w.survey()
	}
}

// failedToLead follows a sweep that found another master, or not even the local port.
func (w *sweeper) failedToLead(err error) {
	if errors.Is(err, discovery.ErrRelinked) {
		w.beginTerm(err.Error())
		return
	}
	w.suspend(err)
	if errors.Is(err, sweep.ErrNotMaster) {
		w.Log.Info(err.Error())
		return
	}
	w.Status.SetFaults("sweep", []subnet.Fault{{Kind: "local_port", Severity: subnet.Incomplete, Message: err.Error()}})
	w.later(&sweep.Request{}, false)
}
