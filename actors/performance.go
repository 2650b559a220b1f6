package actors

import (
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/madio/smp"
	"github.com/weft-sm/weft/internal/madio/task"
	"github.com/weft-sm/weft/internal/perfmgr"
	"github.com/weft-sm/weft/internal/subnet"
	"github.com/weft-sm/weft/messages"
)

// performanceTick is how often the actor asks whether a poll is due.
const performanceTick = 500 * time.Millisecond

// The performance actor polls the ports' counters, behind all other traffic.
type performance struct {
	*system
	wire *wire
	tick alarm
	poll *task.Task
}

func newPerformance(s *system) actor.Producer {
	return func() actor.Actor { return &performance{system: s, wire: newWire(s)} }
}

func (p *performance) Receive(ctx actor.Context) {
	switch m := ctx.Message().(type) {
	case *actor.Started:
		p.tick.set(ctx, performanceTick)
	case *actor.Stopping, *actor.Restarting:
		p.tick.stop()
		p.poll.Cancel()
		p.wire.withdraw(ctx)
	case *ring:
		if p.tick.rang(m) {
			p.tick.set(ctx, performanceTick)
			p.startIfDue()
		}
	case messages.Exchanged:
		p.wire.returned(m)
	}
	if p.poll.Running() {
		p.poll.Resume()
	}
	p.wire.flush(ctx)
}

func (p *performance) startIfDue() {
	net, state := p.Status.Subnet(), p.Status.State()
	cfg := p.Status.Policy().Config
	report := func(faults []subnet.Fault) { p.Status.SetFaults(perfmgr.FaultSource, faults) }
	switch {
	case p.poll.Running():
	case state.SM == mad.SMMaster && net != nil && net.Plan != nil && p.Counters.Due(cfg):
		// Queries travel by LID, so they wait for the routes of a sweep that is under way.
		if state.Phase == "" {
			p.poll = task.New(func(t *task.Task) {
				p.Counters.Poll(p.wire.Fanout(t, smp.Batch{Priority: smp.Background}), net, cfg, report)
			})
		}
	case state.SM != mad.SMMaster || !cfg.Perfmgr:
		report(nil) // nothing would ever clear them
	}
}
