package actors

import (
	"time"

	"github.com/asynkron/protoactor-go/actor"
	"go.uber.org/zap"

	"github.com/weft-sm/weft/hw"
	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/madio/smp"
	"github.com/weft-sm/weft/internal/policy/config"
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

	// Congestion control has a pipeline of its own, so that devices which ignore it take no room from SMPs.
	smps, congestion *smp.Pipeline
	received         []hw.Packet
}

// congestionObserver keeps those devices out of the figures on the health of the SMP pipeline too.
type congestionObserver struct{ *metrics.SMP }

func (congestionObserver) Retried()               {}
func (congestionObserver) Answered(time.Duration) {}
func (congestionObserver) Failed()                {}

func (a *madioActor) Receive(ctx actor.Context) {
	now := time.Now()
	pipelines := a.configure(a.policy.Load().Config)
	switch m := ctx.Message().(type) {
	case messages.Exchange:
		for _, b := range m.Batches {
			a.pipelineOf(b.Ops[0].Class).Submit(m.Owner, b)
		}
	case messages.Withdraw:
		for _, p := range pipelines {
			p.Withdraw(m.Owner)
		}
	case messages.Waiting, *actor.Started:
		a.received = a.responses.swap(a.received)
		for i := range a.received {
			a.pipelineOf(a.received[i].MAD.Class()).Receive(&a.received[i], now)
		}
	case *messages.Alarm:
		if a.tick.take(m) {
			a.smps.Expire(now)
			a.congestion.Expire(now)
		}
	case *actor.Restarting, *actor.Stopping:
		a.tick.stop()
		for _, p := range pipelines {
			a.deliver(ctx, p.Abandon()) // nobody is left waiting
		}
		a.smps, a.congestion = nil, nil
		return
	default:
		return
	}
	for _, p := range pipelines {
		send(a.port, a.log, p.Packets(now)...)
		a.deliver(ctx, p.Finished())
		if p.Busy() && !a.tick.isSet() {
			a.tick.set(ctx, smp.Tick)
		}
	}
	a.metrics.Pipeline(a.smps.Load())
}

func (a *madioActor) configure(c *config.Config) [2]*smp.Pipeline {
	if a.smps == nil {
		a.smps, a.congestion = smp.NewPipeline(smp.Settings{}, a.metrics), smp.NewPipeline(smp.Settings{}, congestionObserver{a.metrics})
	}
	s := smp.Settings{
		MaxWindow: c.MaxWireSMPs, PerSwitch: c.MaxSwitchSMPs,
		Timeout: c.TransactionTimeout, LongTimeout: c.LongTransactionTimeout, Retries: c.TransactionRetries,
	}
	a.smps.Settings = s
	s.MaxWindow, s.PerSwitch = c.Congestion.MaxOutstandingMADs, c.Congestion.MaxOutstandingMADs // data VLs have flow control
	a.congestion.Settings = s
	return [...]*smp.Pipeline{a.smps, a.congestion}
}

func (a *madioActor) pipelineOf(class mad.Class) *smp.Pipeline {
	if class == mad.ClassCongestion {
		return a.congestion
	}
	return a.smps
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
