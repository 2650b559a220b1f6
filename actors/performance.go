package actors

import (
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/weft-sm/weft/internal/madio/smp"
	"github.com/weft-sm/weft/internal/madio/task"
	"github.com/weft-sm/weft/internal/perfmgr"
	"github.com/weft-sm/weft/internal/subnet"
	"github.com/weft-sm/weft/internal/telemetry/status"
	"github.com/weft-sm/weft/messages"
)

// performanceTick is how often the actor asks whether a poll is due.
const performanceTick = 500 * time.Millisecond

// The performanceActor polls the ports' counters, behind all other traffic.
type performanceActor struct {
	link
	counters *perfmgr.Monitor
	status   *status.Status
	sweeper  *actor.PID
	tick     alarm
	// net is nil unless this manager is master.
	net *subnet.Subnet
	// swept means that a sweep has ended since the ports of new links were read.
	sweeping, swept bool

	poll *task.Task
}

func (a *performanceActor) Receive(ctx actor.Context) {
	switch m := ctx.Message().(type) {
	case *actor.Started:
		a.tick.set(ctx, performanceTick)
	case *actor.Stopping, *actor.Restarting:
		a.tick.stop()
		a.cancel(ctx, a.poll)
	case messages.SweepBegan:
		a.sweeping = true
	case messages.SweepEnded:
		a.sweeping, a.swept, a.net = false, true, m.Subnet
	case *messages.Alarm:
		if a.tick.take(m) {
			a.tick.set(ctx, performanceTick)
			a.startIfDue(ctx.ActorSystem().Root)
		}
	case messages.Exchanged:
		a.returned(m)
	}
	if a.poll.Running() {
		a.poll.Resume()
	}
	a.flush(ctx)
}

func (a *performanceActor) startIfDue(root *actor.RootContext) {
	net, c := a.net, a.config()
	poll := &perfmgr.Poll{Monitor: a.counters, Net: net, Config: c, History: a.status.History()}
	report := func(found []perfmgr.Excess) {
		var congested []subnet.Fault
		if c.PerfmgrXmitWaitLog {
			congested = a.counters.Congested(net)
		}
		a.status.SetFaults(perfmgr.FaultSource, congested)
		if found != nil {
			root.Send(a.sweeper, messages.Polled{Excesses: found})
		}
	}
	switch routed := net != nil && net.Plan != nil; {
	case a.poll.Running() || a.sweeping: // queries travel by LID, so they wait for a sweep's routes
	case routed && a.counters.Due(c):
		a.poll = task.New(func(t *task.Task) { poll.All(a.fanout(t, smp.Background), report) })
	case net == nil || !c.Perfmgr:
		a.status.SetFaults(perfmgr.FaultSource, nil) // nothing would ever clear them
	case routed && a.swept:
		a.poll, a.swept = task.New(func(t *task.Task) { poll.NewLinks(a.fanout(t, smp.Background)) }), false
	}
}
