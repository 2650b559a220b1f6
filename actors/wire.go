package actors

import (
	"github.com/asynkron/protoactor-go/actor"

	"github.com/weft-sm/weft/internal/madio/smp"
	"github.com/weft-sm/weft/messages"
)

// A wire is an actor's connection to the MAD I/O actor. Its tasks get their smp.Exchange from the
// courier. The actor passes Exchanged to returned, and calls flush at the end of every message.
type wire struct {
	smp.Courier
	system *system
	outbox []*smp.Batch
}

func newWire(s *system) *wire {
	w := &wire{system: s}
	w.Submit = func(b *smp.Batch) { w.outbox = append(w.outbox, b) }
	w.BatchSize = func() int { return s.policy.Load().Config.SMPBatch }
	return w
}

func (w *wire) returned(m messages.Exchanged) {
	for _, b := range m.Batches {
		w.Return(b)
	}
}

func (w *wire) flush(ctx actor.Context) {
	if len(w.outbox) > 0 {
		ctx.Send(w.system.madio, messages.Exchange{Owner: ctx.Self(), Batches: w.outbox})
		w.outbox = nil
	}
}

// withdraw keeps the batches of cancelled tasks off the fabric.
func (w *wire) withdraw(ctx actor.Context) {
	w.outbox = nil
	ctx.Send(w.system.madio, messages.Withdraw{Owner: ctx.Self()})
}
