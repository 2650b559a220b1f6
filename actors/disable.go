package actors

import (
	"context"
	"time"

	"github.com/weft-sm/weft/internal/sm/discovery"
	"github.com/weft-sm/weft/internal/sm/linkpolicy"
	"github.com/weft-sm/weft/internal/sm/sweep"
	"github.com/weft-sm/weft/internal/state/shared"
	"github.com/weft-sm/weft/internal/subnet"
	"github.com/weft-sm/weft/internal/telemetry/status"
	"github.com/weft-sm/weft/internal/text/exit"
)

// This file is the commands that disable and enable ports, and the sweeper's part in them.

func (m *manager) Disable(ctx context.Context, place status.Place, by, reason string) error {
	what := status.Disabled{By: by, Reason: reason, Since: time.Now()}
	return m.changeLinks(ctx, false, func(tx *shared.Tx, net *subnet.Subnet) error { return linkpolicy.Disable(tx, net, place, what, false) })
}

func (m *manager) Enable(ctx context.Context, place status.Place) error {
	return m.changeLinks(ctx, false, func(tx *shared.Tx, net *subnet.Subnet) error { return exit.BadInput(linkpolicy.Enable(tx, net, place)) })
}

// followDisables returns what the changes to those records mean for sweeping.
func (w *sweeper) followDisables() []sweep.Event {
	switches, released := w.links.FollowDisables()
	if switches == nil {
		return nil
	}
	request := sweep.Request{}.Because("a port is to be disabled or enabled")
	for _, guid := range switches {
		request.Scope.Add(guid, discovery.Ports)
	}
	events := []sweep.Event{sweep.Asked{Request: request}}
	if released {
		events = append(events, sweep.Released{})
	}
	return events
}

// silence disables a port that babbles, or the switch's that it is cabled to.
func (w *sweeper) silence(place status.Place) {
	net, what := w.latest, status.Disabled{By: "babbling_port_policy", Reason: "it kept sending traps about its link", Since: time.Now()}
	place = w.links.SwitchEnd(place)
	if w.links.Off()[place] {
		return
	}
	w.records.shared.Submit(func(tx *shared.Tx) error { return linkpolicy.Disable(tx, net, place, what, true) }, func(err error) {
		if err != nil {
			w.status.Eventf("disabled", "a port babbles, but stays on: %v", err)
			return
		}
		w.status.Eventf("disabled", "port %d of %#016x babbles, and is disabled", place.Port, place.GUID)
		w.status.Record(place, "disabled", "by "+what.By+": "+what.Reason)
	})
}
