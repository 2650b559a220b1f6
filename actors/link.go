package actors

import (
	"github.com/asynkron/protoactor-go/actor"

	"github.com/weft-sm/weft/internal/madio/smp"
	"github.com/weft-sm/weft/internal/madio/task"
	"github.com/weft-sm/weft/internal/policy/config"
	"github.com/weft-sm/weft/messages"
)

// A link is an actor's connection to the MAD I/O actor. Its tasks get their smp.Exchange from the
// courier. The actor passes Exchanged to returned, and calls flush at the end of every message.
type link struct {
	madio   *actor.PID
	policy  *currentPolicy
	courier smp.Courier
}

func (l *link) config() *config.Config { return l.policy.Load().Config }

func (l *link) exchange(t *task.Task, sw int32, priority smp.Priority) smp.Exchange {
	return l.courier.Exchange(t, smp.Batch{Switch: sw, Priority: priority}, l.config().SMPBatch)
}

func (l *link) fanout(t *task.Task, priority smp.Priority) smp.Fanout {
	return l.courier.Fanout(t, priority, l.config().SMPBatch)
}

func (l *link) returned(m messages.Exchanged) {
	for _, b := range m.Batches {
		l.courier.Return(b)
	}
}

func (l *link) flush(ctx actor.Context) {
	if batches := l.courier.Outgoing(); len(batches) > 0 {
		ctx.Send(l.madio, messages.Exchange{Owner: ctx.Self(), Batches: batches})
	}
}

// cancel ends a task, which may be nil, and keeps what it has asked for off the fabric.
func (l *link) cancel(ctx actor.Context, t *task.Task) {
	if t != nil {
		t.Cancel()
		l.courier.Outgoing()
		ctx.Send(l.madio, messages.Withdraw{Owner: ctx.Self()})
	}
}
