package actors

import (
	"slices"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/weft-sm/weft/internal/madio/smp"
	"github.com/weft-sm/weft/internal/madio/task"
	"github.com/weft-sm/weft/internal/sm/followup"
	"github.com/weft-sm/weft/internal/subnet"
	"github.com/weft-sm/weft/internal/telemetry/status"
	"github.com/weft-sm/weft/messages"
)

// reportDelay is how long the faults of one visit wait for those of others that are under way.
const reportDelay = time.Second

// The followUpActor writes congestion control and FDR10 after each sweep, behind all other traffic.
type followUpActor struct {
	link
	status        *status.Status
	end           func(error)
	retry, report alarm
	// net is nil unless this manager is master.
	net      *subnet.Subnet
	sweeping bool
	// last is the end of a run with --once, which waits for this actor.
	last *messages.LastSweep
	followUpWork
}

type followUpWork struct {
	planner followup.Planner
	visits  []*task.Task
}

func (a *followUpActor) Receive(ctx actor.Context) {
	switch m := ctx.Message().(type) {
	case *actor.Started:
		a.follow(ctx, a.net)
	case *actor.Stopping, *actor.Restarting:
		a.forget(ctx)
		return
	case messages.SweepBegan:
		a.sweeping = true
	case messages.SweepEnded:
		a.sweeping = false
		a.follow(ctx, m.Subnet)
	case messages.LastSweep:
		a.last = &m
		a.follow(ctx, m.Subnet)
	case messages.Exchanged:
		a.returned(m)
	case *messages.Alarm:
		if a.retry.take(m) {
			a.planner.Retry(time.Now())
		} else if a.report.take(m) {
			a.conclude(ctx)
		}
	default:
		return
	}
	a.advance(ctx)
	a.flush(ctx)
}

func (a *followUpActor) follow(ctx actor.Context, net *subnet.Subnet) {
	if a.net = net; net == nil {
		a.forget(ctx)
		return
	}
	a.planner.Follow(net, a.policy.Load())
}

func (a *followUpActor) forget(ctx actor.Context) {
	a.retry.stop()
	a.report.stop()
	for _, t := range a.visits {
		a.cancel(ctx, t)
	}
	a.followUpWork = followUpWork{}
}

// advance begins the visits that are due. None begins during a sweep, which may be changing LIDs and keys.
func (a *followUpActor) advance(ctx actor.Context) {
	for !a.sweeping {
		sw, visit := a.planner.Next()
		if visit == nil {
			break
		}
		t := task.New(func(t *task.Task) { visit(a.exchange(t, sw, smp.Background)) })
		t.Resume()
		a.visits = append(a.visits, t)
	}
	a.visits = slices.DeleteFunc(a.visits, func(t *task.Task) bool { return !t.Running() })
	if a.planner.Idle() {
		a.conclude(ctx)
	} else if !a.report.isSet() {
		a.report.set(ctx, reportDelay)
	}
}

// conclude reports what the visits so far have found, and plans the next.
func (a *followUpActor) conclude(ctx actor.Context) {
	a.report.stop()
	a.status.SetFaults("follow-up", a.planner.Faults())
	if a.last == nil {
		a.retry.setAt(ctx, a.planner.Wake())
	} else if a.planner.Idle() {
		a.end(a.last.Err)
	}
}
