package actors

import (
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/weft-sm/weft/internal/telemetry/metrics"
)

// measuredProps describes an actor whose mailbox is measured. Its kind labels the series, and its
// name tells it from others of that kind: a switch's name is its node GUID, as %#016x prints it.
func measuredProps(m *metrics.Metrics, kind, name string, produce actor.Producer, options ...actor.PropsOption) *actor.Props {
	return actor.PropsFromProducer(produce, options...).Configure(actor.WithMailbox(func() actor.Mailbox {
		queue := actor.Unbounded()()
		return &measuredMailbox{Mailbox: queue, metrics: m, figures: m.Mailbox(kind, name, queue.UserMessageCount)}
	}))
}

// A measuredMailbox stands on both sides of the library's mailbox: it stamps each message on the
// way in, and takes the stamp off on the way to the actor.
type measuredMailbox struct {
	actor.Mailbox
	actor   actor.MessageInvoker
	metrics *metrics.Metrics
	figures *metrics.Mailbox
}

type stamped struct {
	message any
	posted  time.Duration
}

func (b *measuredMailbox) RegisterHandlers(invoker actor.MessageInvoker, dispatcher actor.Dispatcher) {
	b.actor = invoker
	b.Mailbox.RegisterHandlers(b, dispatcher)
}

func (b *measuredMailbox) PostUserMessage(message any) {
	b.Mailbox.PostUserMessage(&stamped{message, b.metrics.Now()})
}

func (b *measuredMailbox) InvokeUserMessage(message any) {
	s, began := message.(*stamped), b.metrics.Now()
	defer func() { b.figures.Handled(began-s.posted, b.metrics.Now()-began) }()
	b.actor.InvokeUserMessage(s.message)
}

func (b *measuredMailbox) InvokeSystemMessage(message any) {
	switch message.(type) {
	case *actor.Restart:
		b.figures.Restarted()
	case *actor.Stop:
		b.figures.Close()
	}
	b.actor.InvokeSystemMessage(message)
}

func (b *measuredMailbox) EscalateFailure(reason, message any) {
	if s, ok := message.(*stamped); ok {
		message = s.message
	}
	b.actor.EscalateFailure(reason, message)
}
