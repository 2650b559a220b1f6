package actors

import (
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/weft-sm/weft/internal/madio/smp"
	"github.com/weft-sm/weft/internal/sm/multicast"
	"github.com/weft-sm/weft/internal/subnet"
	"github.com/weft-sm/weft/messages"
	"github.com/weft-sm/weft/routing"
)

const (
	// joinsSettle is how long a join waits for others, so that a burst becomes one update.
	joinsSettle = 5 * time.Millisecond
	// An order is repeated, since a switch's actor forgets it when it restarts. That actor may
	// also be busy with a whole LFT, so it is given up only after many repeats.
	repeatInterval = time.Second
	maxRepeats     = 60
	// A switch that failed rests for a time that doubles.
	firstRest, longestRest = 100 * time.Millisecond, 10 * time.Second
)

var (
	errSwitchLeft = errors.New("the switch has left the fabric")
	errNoReply    = errors.New("its actor did not reply")
)

// The multicastActor sends the planner's orders to the switch actors, a round at a time.
type multicastActor struct {
	*system
	// planner is nil until a group has a member.
	planner *multicast.Planner
	view    *routedView
	tree    *routing.MulticastTree

	outstanding map[int32]multicast.Order
	repeats     int
	faults      map[int32]subnet.Fault
	rest        time.Duration

	settle, repeat, retry alarm
}

func (a *multicastActor) Receive(ctx actor.Context) {
	switch m := ctx.Message().(type) {
	case *actor.Started:
		a.forget()
		a.advance(ctx)
	case *actor.Restarting, *actor.Stopping:
		a.forget()
	case messages.Regroup:
		if !a.settle.isSet() {
			a.settle.set(ctx, joinsSettle)
		}
	case messages.MulticastWritten:
		if o, ok := a.outstanding[m.Switch]; ok && o.Want == m.Want {
			if a.finish(o, m.Err); len(a.outstanding) == 0 {
				a.advance(ctx)
			}
		}
	case *ring:
		switch {
		case a.settle.rang(m):
			a.groupsBell.ringing.Store(false)
		case a.retry.rang(m):
			a.planner.Retry()
		case a.repeat.rang(m):
			a.repeats++
			a.dispatch(ctx, true)
		}
		a.advance(ctx)
	}
}

func (a *multicastActor) forget() {
	a.settle.stop()
	a.repeat.stop()
	a.retry.stop()
	a.groupsBell.ringing.Store(false)
	a.planner, a.view, a.tree = nil, nil, nil
	a.outstanding, a.faults = map[int32]multicast.Order{}, map[int32]subnet.Fault{}
	a.Status.ClearMFTs()
	a.Status.SetFaults("multicast", nil)
}

// advance starts the next round, if the last has ended and there is anything to do.
func (a *multicastActor) advance(ctx actor.Context) {
	latest := a.routed.Load()
	if a.view != nil && (latest == nil || latest.term != a.view.term) {
		a.forget()
		latest = a.routed.Load()
	}
	if latest == nil || a.planner == nil && a.sa.Groups().Unused() {
		return
	}
	if latest != a.view {
		a.dispatch(ctx, false)
	}
	for len(a.outstanding) == 0 {
		a.follow(latest)
		orders := a.planner.Next()
		if len(orders) == 0 {
			a.pause(ctx)
			return
		}
		for _, o := range orders {
			a.outstanding[o.Switch] = o
		}
		a.repeats = 0
		a.dispatch(ctx, true)
	}
}

func (a *multicastActor) follow(latest *routedView) {
	if latest == a.view {
		return
	}
	if a.planner == nil {
		a.planner = multicast.NewPlanner(a.sa.Groups())
	}
	tree := latest.Net.Plan.MulticastTree()
	moved := !tree.Same(a.tree)
	if moved && !tree.Safe() {
		a.Log.Warn("multicast may deadlock: no tree was found that closes no credit loop with the routes in use")
	}
	a.view, a.tree = latest, tree
	a.planner.SetFabric(latest.Net, tree, moved, latest.Policy.Config.UseMFTTop)
	a.planner.Retry()
}

// dispatch fails the outstanding orders that will get no reply, and with send, sends the others.
func (a *multicastActor) dispatch(ctx actor.Context, send bool) {
	staff := *a.roster.Load() // there has been one since before the first view
	for node, o := range a.outstanding {
		switch {
		case int(node) >= len(staff) || staff[node].guid != a.view.Net.Nodes[node].Info.GUID():
			a.finish(o, errSwitchLeft)
		case a.repeats > maxRepeats:
			a.finish(o, errNoReply)
		case send:
			ctx.Send(staff[node].pid, messages.WriteMulticast{Want: o.Want})
		}
	}
	if send {
		a.repeat.set(ctx, repeatInterval)
	}
}

func (a *multicastActor) finish(o multicast.Order, err error) {
	delete(a.outstanding, o.Switch)
	if err == nil && !o.Want.RemoveOnly {
		a.Status.SetMFT(o.Switch, o.Want.Blocks)
	}
	if a.planner.Done(o, err == nil); err != nil && !errors.Is(err, errSwitchLeft) {
		a.faults[o.Switch] = a.view.Net.FaultAt(subnet.End{Node: o.Switch}, subnet.Warning, "multicast",
			"its multicast table is not up to date: %v", err)
	}
}

// pause reports the switches that are still wrong, and arranges for them to be tried again.
func (a *multicastActor) pause(ctx actor.Context) {
	a.repeat.stop()
	maps.DeleteFunc(a.faults, func(node int32, _ subnet.Fault) bool { return !a.planner.Behind(node) })
	a.Status.SetFaults("multicast", slices.Collect(maps.Values(a.faults)))
	if a.planner.Settled() {
		a.rest = 0
	} else if !a.retry.isSet() {
		a.rest = min(max(2*a.rest, firstRest), longestRest)
		a.retry.set(ctx, a.rest)
	}
}

// writeMulticast is a switch actor's part. It takes the latest directed route, since the one that
// the order was planned with may by now lead elsewhere.
func (a *switchActor) writeMulticast(x smp.Exchange, m messages.WriteMulticast) {
	err := errSwitchLeft
	net := a.Status.Subnet()
	if net != nil && int(a.index) < len(net.Nodes) && net.Nodes[a.index] != nil && net.Nodes[a.index].Info.GUID() == a.guid {
		err = a.keeper.Multicast.Apply(x, net, a.index, m.Want)
	}
	a.root.Send(a.groupsBell.pid, messages.MulticastWritten{Switch: a.index, Want: m.Want, Err: err})
}
