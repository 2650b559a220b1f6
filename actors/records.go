package actors

import (
	"sync/atomic"

	"github.com/weft-sm/weft/internal/policy"
	"github.com/weft-sm/weft/internal/sm/linkpolicy"
	"github.com/weft-sm/weft/internal/sm/sweep"
	"github.com/weft-sm/weft/internal/state/shared"
	"github.com/weft-sm/weft/internal/state/statedir"
	"github.com/weft-sm/weft/internal/subnet"
)

// This file connects the shared records to the sweeper.

// records is what the sweeper and the operator's commands have in common.
type records struct {
	shared *shared.Store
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
	more, fewer := w.links.SetDrained(linkpolicy.Drained(w.records.shared))
	if more {
		events = append(events, sweep.Asked{Request: sweep.Request{Repair: true}.Because("the operator drained a cable or switch")})
	}
	if fewer {
		events = append(events, sweep.Asked{Request: sweep.Request{Reroute: true}.Because("the operator undrained a cable or switch")})
	}
	return events
}
