package actors

import (
	"time"

	"github.com/asynkron/protoactor-go/actor"
	"go.uber.org/zap"

	"github.com/weft-sm/weft/hw"
	"github.com/weft-sm/weft/internal/madio/smp"
	"github.com/weft-sm/weft/messages"
)

// repressWaiting tells the MAD I/O actor that there is a TrapRepress to send.
type repressWaiting struct{}

// madio is the MAD I/O actor. It feeds the pipeline with batches, responses and time.
type madio struct {
	*system
	pipeline *smp.Pipeline
	tick     alarm
}

func newMADIO(s *system) actor.Producer {
	return func() actor.Actor { return &madio{system: s, pipeline: smp.NewPipeline(smp.Settings{}, s.Metrics.SMP)} }
}

func (m *madio) Receive(ctx actor.Context) {
	c, now := m.policy.Load().Config, time.Now()
	m.pipeline.Settings = smp.Settings{
		MaxWindow: c.MaxWireSMPs, PerSwitch: c.MaxSwitchSMPs, Timeout: c.TransactionTimeout, Retries: c.TransactionRetries,
	}
	switch message := ctx.Message().(type) {
	case messages.Exchange:
		for _, b := range message.Batches {
			m.pipeline.Submit(message.Owner, b)
		}
	case messages.Withdraw:
		m.pipeline.Withdraw(message.Owner)
	case messages.Received:
		m.receive(message.Packets, now)
	case repressWaiting:
		m.send([]hw.Packet{<-m.represses})
	case *ring:
		if m.tick.rang(message) {
			m.pipeline.Expire(now)
		}
	case *actor.Restarting, *actor.Stopping:
		m.tick.stop()
		m.deliver(ctx, m.pipeline.Abandon()) // nobody is left waiting
		return
	default:
		return
	}
	m.send(m.pipeline.Packets(now))
	m.deliver(ctx, m.pipeline.Finished())
	m.Metrics.SMP.Pipeline(m.pipeline.Load())
	if m.pipeline.Busy() && !m.tick.isSet() {
		m.tick.set(ctx, smp.Tick)
	}
}

func (m *madio) receive(packets []hw.Packet, now time.Time) {
	defer func() { m.buffers <- packets[:cap(packets)] }()
	for i := range packets {
		m.pipeline.Receive(&packets[i], now)
	}
}

// send leaves failures to the pipeline's deadlines, and a missing device to the reader.
func (m *madio) send(packets []hw.Packet) {
	if len(packets) == 0 {
		return
	}
	if err := m.port.Send(packets); err != nil {
		m.Log.Debug("the port refused a packet", zap.Error(err))
	}
}

// deliver sends each run of one owner's batches as one message.
func (m *madio) deliver(ctx actor.Context, finished []smp.Finished) {
	var batches []*smp.Batch
	for i, f := range finished {
		if batches = append(batches, f.Batch); i+1 == len(finished) || finished[i+1].Owner != f.Owner {
			ctx.Send(f.Owner.(*actor.PID), messages.Exchanged{Batches: batches})
			batches = nil
		}
	}
}
