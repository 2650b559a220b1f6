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
	tick     alarm
	// net is nil unless this manager is master.
	net      *subnet.Subnet
	sweeping bool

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
		a.sweeping, a.net = false, m.Subnet
	case *messages.Alarm:
		if a.tick.take(m) {
			a.tick.set(ctx, performanceTick)
			a.startIfDue()
		}
	case messages.Exchanged:
		a.returned(m)
	}
	if a.poll.Running() {
		a.poll.Resume()
	}
	a.flush(ctx)
}

func (a *performanceActor) startIfDue() {
	net, c := a.net, a.config()
	report := func(faults []subnet.Fault) { a.status.SetFaults(perfmgr.FaultSource, faults) }
	switch {
	case a.poll.Running() || a.sweeping: // queries travel by LID, so they wait for a sweep's routes
	case net != nil && net.Plan != nil && a.counters.Due(c):
		a.poll = task.New(func(t *task.Task) { a.counters.Poll(a.fanout(t, smp.Background), net, c, report) })
	case net == nil || !c.Perfmgr:
		report(nil) // nothing would ever clear them
	}
}
