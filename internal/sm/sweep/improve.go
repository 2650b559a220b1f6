package sweep

import (
	"time"

	"github.com/weft-sm/weft/routing"
)

// This file decides when routes that work are moved. A proposal is worked out beside the sweeps, and installed
// by sweeps of its own whenever no other is wanted.

// mostDelays bounds how long changes that never end put a rebalance off, in multiples of rebalance_delay.
const mostDelays = 12

// A Purpose is why routes are to move. The first has precedence.
type Purpose uint8

// The purposes.
const (
	Fit Purpose = iota
	Balance
	Purposes
)

// An Improvement is the state of one purpose.
type Improvement struct {
	// Owed has not been begun. Underway is being worked out until there is a Proposal, and then installed.
	Owed, Underway Request
	Proposal       *routing.Proposal
}

func (i *Improvement) open() bool { return i.Owed.asks() || i.Underway.asks() }

func (r *Request) asks() bool { return len(r.Causes) > 0 }

// owe asks for a proposal, and for nothing else that the request did.
func (d *decision) owe(purpose Purpose, r Request) {
	i := &d.Improvements[purpose]
	i.Owed = i.Owed.with(Request{Causes: r.Causes, Waiters: r.Waiters})
	if purpose == Balance {
		d.Foreign, d.Timers[rebalanceTimer], d.UnsettledSince = false, Timer{}, time.Time{}
	}
}

// improve starts what can be started while no sweep is wanted.
func (d *decision) improve() {
	for purpose := range Purposes {
		i := &d.Improvements[purpose]
		switch {
		case d.Role != Master || d.Running.Phase != 0 || !d.Routed() || d.Strayed || d.FreshOwed:
		case d.Paused && i.Owed.Waiters == nil && i.Underway.Waiters == nil:
		case i.Proposal != nil:
			d.Pending = Request{Causes: i.Underway.Causes}
			d.begin(i.Proposal, purpose)
		case !i.Underway.asks() && i.Owed.asks():
			i.Underway, i.Owed, d.Propose[purpose] = i.Owed, Request{}, true
		}
	}
}

// Awaited reports whether the running sweep holds anything up.
func (s *State) Awaited() bool {
	for _, i := range s.Improvements[:s.Running.Purpose] {
		if i.Proposal != nil || i.Owed.asks() && !i.Underway.asks() {
			return true
		}
	}
	return s.Pending.asks()
}

func (d *decision) proposed(e Proposed) {
	if i := &d.Improvements[e.Purpose]; e.Proposal != nil {
		i.Proposal = e.Proposal
	} else if i.Underway.asks() {
		d.conclude(e.Purpose, e.Err)
	}
}

// conclude answers those who have waited for an improvement.
func (d *decision) conclude(purpose Purpose, err error) {
	i := &d.Improvements[purpose]
	d.answer(i.Underway, err)
	i.Underway, i.Proposal, d.SurveyOwed = Request{}, nil, true
	if d.Policy.Config.Once && d.Running.Phase == 0 {
		d.exit(&Outcome{Master: true})
	}
}

// improved takes in the sweep of a proposal. What the fabric has outdated is asked for again, if anybody waits.
func (d *decision) improved(s *Sweep) {
	if s.Installed.Replaced { // the standing faults are those of the old routes
		d.ask(Request{Repair: true}.Because("a rebalance has replaced the routes"))
	}
	i := &d.Improvements[s.Purpose]
	switch again := !s.Installed.Done || s.Installed.Outdated; {
	case again && i.Underway.Waiters != nil:
		d.owe(s.Purpose, i.Underway)
		i.Underway, i.Proposal = Request{}, nil
	case again && s.Purpose == Balance:
		d.planRebalance()
		fallthrough
	case again || s.Installed.Finished: // whatever has got in the way of a fit calls for another
		d.conclude(s.Purpose, nil)
	}
}

// giveUp answers those who wait for routes to be improved, when the fabric is forgotten or cannot even be repaired.
func (d *decision) giveUp(err error) {
	for purpose := range Purposes {
		i := &d.Improvements[purpose]
		d.answer(i.Owed.with(i.Underway), err)
		i.Owed.Waiters, i.Underway.Waiters = nil, nil
	}
}

// noteAuthor leaves another manager's routes alone until there are new paths, or many more hosts.
func (d *decision) noteAuthor(s *Sweep) {
	switch {
	case s.Planned.Foreign:
		d.Foreign, d.AdoptedNodes = !s.Planned.NewSwitches, d.Nodes
	case s.Planned.Fresh || s.Found.NewPaths || d.Nodes > d.AdoptedNodes+d.AdoptedNodes/8:
		d.Foreign = false
	}
}

// planRebalance waits until the cabling has been steady for a while.
func (d *decision) planRebalance() {
	c := d.Policy.Config
	if !c.Rebalance {
		return
	}
	if d.UnsettledSince.IsZero() {
		d.UnsettledSince = d.now
	}
	wait := min(c.RebalanceDelay, d.UnsettledSince.Add(mostDelays*c.RebalanceDelay).Sub(d.now))
	d.later(rebalanceTimer, Request{Rebalance: true}.Because("cables or hosts have changed"), d.now.Add(wait))
}

// Rebalancing reports whether a rebalance is to come.
func (s *State) Rebalancing() bool {
	return !s.Timers[rebalanceTimer].At.IsZero() || s.Improvements[Balance].open()
}
