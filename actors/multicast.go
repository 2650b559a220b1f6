package actors

import (
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/asynkron/protoactor-go/actor"
	"go.uber.org/zap"

	"github.com/weft-sm/weft/internal/madio/smp"
	"github.com/weft-sm/weft/internal/sa/groups"
	"github.com/weft-sm/weft/internal/sm/multicast"
	"github.com/weft-sm/weft/internal/sm/switchstate"
	"github.com/weft-sm/weft/internal/subnet"
	"github.com/weft-sm/weft/internal/telemetry/status"
	"github.com/weft-sm/weft/messages"
	"github.com/weft-sm/weft/routing"
)

const (
	// joinsSettle is how long a join waits for others, so that a burst becomes one update.
	joinsSettle = 5 * time.Millisecond
	// A job is repeated, since a switch's actor forgets it when it restarts. That actor may
	// also be busy with a whole LFT, so it is given up only after many repeats.
	repeatInterval    = time.Second
	maxRepeats        = 60
	mostRoundsAwaited = 16
	// A switch that failed rests for a time that doubles.
	firstRest, longestRest = 100 * time.Millisecond, 10 * time.Second
)

// The multicastActor sends the planner's tables to the switch actors, a round at a time.
type multicastActor struct {
	groups                *groups.Registry
	bell                  *bell
	policy                *currentPolicy
	status                *status.Status
	log                   *zap.Logger
	settle, repeat, retry alarm
	// sole is nil, or the only tree that the switches which answer have entries of.
	sole *atomic.Pointer[routing.MulticastTree]
	// latest has the directed routes to use, and routed is the last snapshot that had its routes.
	latest messages.Published
	routed *subnet.Subnet
	// round stamps the jobs, so that late replies are known.
	round uint64
	// waiters are told when the tables follow the groups, or at the round lastRound if joins never cease.
	waiters   []chan<- error
	lastRound uint64
	multicastWork
}

type multicastWork struct {
	// planner is nil until a group has a member. It follows net and tree.
	planner *multicast.Planner
	net     *subnet.Subnet
	tree    *routing.MulticastTree

	outstanding map[int32]*switchstate.MFT
	repeats     int
	faults      map[int32][]subnet.Fault
	rest        time.Duration
}

func (a *multicastActor) Receive(ctx actor.Context) {
	switch m := ctx.Message().(type) {
	case *actor.Started:
		a.forget()
		a.soon(ctx)
		return
	case *actor.Restarting, *actor.Stopping, *actor.Stopped:
		a.forget()
		return
	case messages.Published:
		a.latest = m
		if m.Subnet == nil {
			a.routed = nil
			a.forget()
		} else if m.Subnet.Routed {
			a.routed = m.Subnet
		}
		a.dispatch(ctx, false)
		a.soon(ctx)
		return
	case messages.Waiting:
		a.soon(ctx)
		return
	case messages.Stored:
		if a.waiters = append(a.waiters, m.Done); len(a.waiters) == 1 {
			a.lastRound = a.round + mostRoundsAwaited
		}
	case messages.StepDone:
		if m.Generation == a.round && a.outstanding[m.Outcome.Switch] != nil {
			a.faults[m.Outcome.Switch] = m.Outcome.Faults
			a.finish(m.Outcome.Switch, len(m.Outcome.Faults) == 0)
		}
	case *messages.Alarm:
		switch {
		case a.settle.take(m):
			a.bell.answer()
		case a.retry.take(m):
			a.planner.Retry()
		case a.repeat.take(m):
			a.repeats++
			a.dispatch(ctx, true)
		}
	}
	a.advance(ctx)
	if len(a.outstanding) == 0 || a.round >= a.lastRound {
		a.release()
	}
}

func (a *multicastActor) release() {
	for _, done := range a.waiters {
		done <- nil
	}
	a.waiters = nil
}

func (a *multicastActor) soon(ctx actor.Context) {
	if !a.settle.isSet() {
		a.settle.set(ctx, joinsSettle)
	}
}

func (a *multicastActor) forget() {
	a.settle.stop()
	a.repeat.stop()
	a.retry.stop()
	a.bell.answer()
	a.release()
	a.multicastWork = multicastWork{faults: map[int32][]subnet.Fault{}}
	a.sole.Store(nil)
	a.status.ClearMFTs()
	a.status.SetFaults("multicast", nil)
}

// advance starts the next round, if the last has ended and there is anything to do.
func (a *multicastActor) advance(ctx actor.Context) {
	for len(a.outstanding) == 0 && a.routed != nil && (a.planner != nil || !a.groups.Unused()) {
		a.follow()
		a.outstanding, a.repeats = a.planner.Next(), 0
		a.sole.Store(a.treeIfSole())
		if len(a.outstanding) == 0 {
			a.pause(ctx)
			return
		}
		a.round++
		a.dispatch(ctx, true)
	}
}

// treeIfSole goes by the round that begins: removals come before all else.
func (a *multicastActor) treeIfSole() *routing.MulticastTree {
	for _, table := range a.outstanding {
		if table.RemoveOnly {
			return nil
		}
	}
	return a.tree
}

func (a *multicastActor) follow() {
	if a.routed == a.net {
		return
	}
	if a.planner == nil {
		a.planner = multicast.NewPlanner(a.groups)
	}
	tree := a.routed.MulticastTree()
	moved := !tree.Same(a.tree)
	if moved && !tree.Safe() {
		a.log.Warn("multicast may deadlock: no tree was found that closes no credit loop with the routes in use")
	}
	a.net, a.tree = a.routed, tree
	a.planner.SetFabric(a.net, tree, moved, a.policy.Load().Config.UseMFTTop)
	a.planner.Retry()
}

// dispatch fails the outstanding jobs that will get no reply, and with send, sends the others.
func (a *multicastActor) dispatch(ctx actor.Context, send bool) {
	net := a.latest.Subnet
	for _, sw := range slices.Sorted(maps.Keys(a.outstanding)) {
		switch {
		case net.Nodes[sw] == nil || net.Nodes[sw].Epoch != a.net.Nodes[sw].Epoch:
			a.finish(sw, false)
		case a.repeats > maxRepeats:
			a.faults[sw] = []subnet.Fault{net.FaultAt(subnet.End{Node: sw}, subnet.Warning, "multicast", "its actor does not reply")}
			a.finish(sw, false)
		case send:
			job := switchstate.Job{Step: switchstate.WriteMFT, Priority: smp.Repair, Net: net, Policy: a.policy.Load(), MFT: a.outstanding[sw]}
			ctx.Send(a.latest.Switches[sw], &messages.DoStep{From: ctx.Self(), Generation: a.round, Job: job})
		}
	}
	if send {
		a.repeat.set(ctx, repeatInterval)
	}
}

func (a *multicastActor) finish(sw int32, ok bool) {
	table := a.outstanding[sw]
	delete(a.outstanding, sw)
	a.planner.Done(sw, table, ok)
	if ok && !table.RemoveOnly {
		a.status.SetMFT(sw, table.Blocks)
	}
}

// pause reports the switches that are still wrong, and arranges for them to be tried again.
func (a *multicastActor) pause(ctx actor.Context) {
	a.repeat.stop()
	maps.DeleteFunc(a.faults, func(sw int32, _ []subnet.Fault) bool { return !a.planner.Behind(sw) })
	a.status.SetFaults("multicast", slices.Concat(slices.Collect(maps.Values(a.faults))...))
	if a.planner.Settled() {
		a.rest = 0
	} else if !a.retry.isSet() {
		a.rest = min(max(2*a.rest, firstRest), longestRest)
		a.retry.set(ctx, a.rest)
	}
}
