package actors

import (
	"cmp"
	"fmt"
	"sync/atomic"

	"github.com/weft-sm/weft/internal/policy"
	"github.com/weft-sm/weft/internal/policy/partition"
	"github.com/weft-sm/weft/internal/policy/tenant"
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
	shared  *shared.Store
	tenants *tenant.Registry
	// lost is why the local copy could not be read whole.
	lost error
	// changed wakes the sweeper.
	changed *bell
	// published is nil unless this manager is master.
	published atomic.Pointer[publication]
}

// A publication is a snapshot, and the policy of the sweep that made it.
type publication struct {
	net    *subnet.Subnet
	policy *policy.Policy
}

// openRecords reads the local copy.
func (m *manager) openRecords() {
	m.changed = &bell{root: m.root, pid: m.pid("sweeper")}
	m.shared, m.lost = shared.Open(shared.Options{
		Dir: m.State, Executor: m.Executor, Name: statedir.Hex(m.port.LocalPort().GUID).String(), Changed: m.reportRecords,
	})
	linkpolicy.Drains.Watch(m.shared, func([]string) { m.changed.ring() })
	linkpolicy.Disables.Watch(m.shared, func([]string) { m.changed.ring() })
	m.tenants = tenant.Open(m.shared, func() {
		m.compose(nil)
		m.changed.ring()
	})
}

// compose puts in force the shared records, with the policy of some files or, with nil, the present one.
func (m *manager) compose(files *policy.Policy) {
	m.composing.Lock()
	defer m.composing.Unlock()
	next := cmp.Or(files, m.policy.Load()).WithShared(partition.Shared{Tenants: m.tenants.Tenants()})
	m.policy.Store(next)
	m.Status.SetPolicy(next)
	var faults []subnet.Fault
	for _, key := range next.Partitions.Clashes {
		faults = append(faults, subnet.Fault{Kind: "tenant_clash", Severity: subnet.Error, Message: fmt.Sprintf(
			"the members of the tenant %#04x do not get its key, since the partition file has that too; change the file, or delete the tenant", key)})
	}
	m.Status.SetFaults("tenants", faults)
}

func (m *manager) reportRecords() {
	var faults []subnet.Fault
	if err := m.shared.Condition().Local; err != nil {
		faults = append(faults, subnet.Fault{Kind: "stored_state", Message: err.Error()})
	}
	m.Status.SetFaults("shared state", faults)
}

// followRecords returns what the changes to the shared records mean for sweeping.
func (w *sweeper) followRecords() (events []sweep.Event) {
	w.records.changed.answer()
	events = w.followPolicy()
	more, fewer := w.links.SetDrained(linkpolicy.Drained(w.records.shared))
	if more {
		events = append(events, sweep.Asked{Request: sweep.Request{Repair: true}.Because("the operator drained a cable or switch")})
	}
	if fewer {
		events = append(events, sweep.Asked{Request: sweep.Request{Repair: true, Rebalance: true}.Because("the operator undrained a cable or switch")})
	}
	return append(events, w.followDisables()...)
}

// followPolicy takes in the latest policy, and asks for a sweep if the fabric has anything to get from it.
func (w *sweeper) followPolicy() []sweep.Event {
	old, p := w.state.Policy, w.policy.Load()
	if old == nil || old == p {
		return nil
	}
	if p.Config != old.Config {
		w.store.NoteMKeys(p.Config)
	}
	request := sweep.Request{Elect: p.Config.SMPriority != old.Config.SMPriority}
	if p.Partitions.Outdates(old.Partitions) {
		request = request.Because("tenants have changed")
	}
	return []sweep.Event{sweep.Loaded{Policy: p}, sweep.Asked{Request: request}}
}

// settleRecords stores what the ports have confirmed in a sweep.
func (w *sweeper) settleRecords(o *sweep.Outcome) {
	if !w.latest.Isolated() {
		w.records.tenants.Settle(w.latest, o.Policy.Partitions, w.store.EverSeen)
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
