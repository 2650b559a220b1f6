package actors

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/weft-sm/weft/internal/policy"
	"github.com/weft-sm/weft/internal/sm/linkpolicy"
	"github.com/weft-sm/weft/internal/sm/sweep"
	"github.com/weft-sm/weft/internal/state/shared"
	"github.com/weft-sm/weft/internal/state/statedir"
	"github.com/weft-sm/weft/internal/subnet"
	"github.com/weft-sm/weft/messages"
)

// This file connects the shared records to the sweeper.

// records is what the sweeper and the operator's commands have in common.
type records struct {
	shared   *shared.Store
	composer *policy.Composer
	// reporting keeps the store's faults in the order of its conditions.
	reporting sync.Mutex
	// lost is why the local copy could not be read whole.
	lost error
	// changed wakes the sweeper.
	changed *bell
	// jobAdded means that the sweeper has yet to hear of a job.
	jobAdded atomic.Bool
	// published is nil unless this manager is master.
	published atomic.Pointer[publication]
}

// A publication is a snapshot, and the policy of the sweep that made it.
type publication struct {
	net    *subnet.Subnet
	policy *policy.Policy
}

// openRecords reads the local copy, and puts the first policy in force.
func (m *manager) openRecords(own *policy.Policy) {
	m.changed = &bell{root: m.root, pid: m.pid("sweeper")}
	m.changed.ringing.Store(true) // until the sweeper is there
	m.shared, m.lost = shared.Open(shared.Options{
		Dir: m.State, Executor: m.Executor, Backend: m.Etcd, Name: statedir.Hex(m.port.LocalPort().GUID).String(), Changed: m.reportRecords,
		Reelect: func() {
			request := sweep.Request{Elect: true}.Because("another manager has written to etcd")
			m.root.Send(m.pid("sweeper"), messages.Sweep{Request: request, Done: make(chan error, 1)})
		},
	})
	ring := func([]string) { m.changed.ring() }
	linkpolicy.Drains.Watch(m.shared, ring)
	linkpolicy.Disables.Watch(m.shared, ring)
	sweep.LIDs.Watch(m.shared, ring)
	m.watchJobs()
	m.composer = policy.NewComposer(m.shared, own, func(p *policy.Policy, faults []subnet.Fault, unasked bool) {
		m.policy.Store(p)
		m.Status.SetPolicy(p)
		m.Status.SetFaults("shared policy", faults)
		if unasked {
			m.changed.ring()
		}
	})
}

func (m *manager) reportRecords() {
	m.reporting.Lock()
	m.Status.SetFaults("shared state", m.shared.Condition().Faults())
	m.reporting.Unlock()
	m.composer.Refresh()
	m.changed.ring() // a sweep may wait for etcd to answer or fail
}

// lead follows a won election. The first of a term waits a little for what the last master has stored,
// and for longer if this process knows nothing of etcd yet.
func (w *sweeper) lead() {
	store, first := w.records.shared, !w.records.shared.Leading()
	store.Lead()
	if !first {
		return
	}
	if w.records.composer.MayHaveMissed() {
		w.store.Recompare()
	}
	patience := 300 * time.Millisecond
	if store.Condition().Unread {
		patience = 30 * time.Second
	}
	w.catchUp.set(w.ctx, patience)
	defer w.catchUp.stop()
	w.task.Wait(func() bool {
		return !w.state.Policy.Partitions.Stale || !w.catchUp.isSet() || store.Condition().Remote != nil
	})
}

// followRecords returns what the changes to the shared records mean for sweeping.
func (w *sweeper) followRecords() (events []sweep.Event) {
	w.records.changed.answer()
	w.store.Follow()
	events = append(w.followPolicy("tenants or the shared state have changed"), w.followJobs())
	more, fewer := w.links.SetDrained(linkpolicy.Drained(w.records.shared))
	if more {
		events = append(events, sweep.Asked{Request: sweep.Request{Repair: true}.Because("the operator drained a cable or switch")})
	}
	if fewer {
		events = append(events, sweep.Asked{Request: sweep.Request{Repair: true, Rebalance: true}.Because("the operator undrained a cable or switch")})
	}
	return append(events, w.followDisables()...)
}

// followPolicy takes in the latest policy, and asks for a sweep with a cause if the fabric has anything to get from it.
func (w *sweeper) followPolicy(cause string) []sweep.Event {
	old, p := w.state.Policy, w.policy.Load()
	if old == nil || old == p {
		return nil
	}
	if p.Config != old.Config {
		w.store.NoteMKeys(p.Config)
	}
	request := sweep.Request{Elect: p.Config.SMPriority != old.Config.SMPriority}
	if p.Partitions.Outdates(old.Partitions) {
		request = request.Because(cause)
	}
	return []sweep.Event{sweep.Loaded{Policy: p}, sweep.Asked{Request: request}}
}

// settleRecords stores what the ports have confirmed in a sweep.
func (w *sweeper) settleRecords(o *sweep.Outcome) {
	if !w.latest.Isolated() {
		w.records.composer.Settle(w.latest, o.Policy, w.state.Applied == o.Policy && !w.store.KeepsKeys(), w.store.EverSeen)
	}
}

// answer tells an operator the outcome, or leaves that to the multicast actor.
func (w *sweeper) answer(a sweep.Answer) {
	if !w.leavers[a.To] {
		a.To <- a.Err
		return
	}
	delete(w.leavers, a.To)
	w.ctx.Send(w.multicast, messages.Stored{Done: a.To})
}
