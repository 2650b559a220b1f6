package actors

import (
	"time"

	"github.com/asynkron/protoactor-go/actor"
	"go.uber.org/zap"

	"github.com/weft-sm/weft/hw"
	"github.com/weft-sm/weft/internal/madio/smp"
	"github.com/weft-sm/weft/internal/process"
	"github.com/weft-sm/weft/internal/telemetry/metrics"
	"github.com/weft-sm/weft/messages"
)

// The madioActor feeds the pipeline with batches, responses and time.
type madioActor struct {
	port      *process.Port
	log       *zap.Logger
	metrics   *metrics.SMP
	policy    *currentPolicy
	responses *responses
	tick      alarm

	pipeline *smp.Pipeline
	received []hw.Packet
}

func (a *madioActor) Receive(ctx actor.Context) {
	c, now := a.policy.Load().Config, time.Now()
	if a.pipeline == nil {
		a.pipeline = smp.NewPipeline(smp.Settings{}, a.metrics)
	}
	a.pipeline.Settings = smp.Settings{
		MaxWindow: c.MaxWireSMPs, PerSwitch: c.MaxSwitchSMPs, Timeout: c.TransactionTimeout, Retries: c.TransactionRetries,
	}
	switch m := ctx.Message().(type) {
	case messages.Exchange:
		for _, b := range m.Batches {
			a.pipeline.Submit(m.Owner, b)
		}
	case messages.Withdraw:
		a.pipeline.Withdraw(m.Owner)
	case messages.Waiting, *actor.Started:
		a.received = a.responses.swap(a.received)
		for i := range a.received {
			a.pipeline.Receive(&a.received[i], now)
		}
	case *messages.Alarm:
		if a.tick.take(m) {
			a.pipeline.Expire(now)
		}
	case *actor.Restarting, *actor.Stopping:
		a.tick.stop()
		a.deliver(ctx, a.pipeline.Abandon()) // nobody is left waiting
		a.pipeline = nil
		return
	default:
		return
	}
	send(a.port, a.log, a.pipeline.Packets(now)...)
	a.deliver(ctx, a.pipeline.Finished())
	a.metrics.Pipeline(a.pipeline.Load())
	if a.pipeline.Busy() && !a.tick.isSet() {
		a.tick.set(ctx, smp.Tick)
	}
}

// send leaves failures to deadlines, and a missing device to the reader.
func send(port *process.Port, log *zap.Logger, packets ...hw.Packet) {
	if len(packets) == 0 {
		return
	}
	err := port.Send(packets)
	if err != nil {
		log.Debug("the port refused a packet", zap.Error(err))
	}
}

// deliver sends each run of one owner's batches as one message.
func (a *madioActor) deliver(ctx actor.Context, finished []smp.Finished) {
	var batches []*smp.Batch
	for i, f := range finished {
		batches = append(batches, f.Batch)
		if i+1 == len(finished) || finished[i+1].Owner != f.Owner {
			ctx.Send(f.Owner.(*actor.PID), messages.Exchanged{Batches: batches})
			batches = nil
		}
	}
}
