package audit

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/weft-sm/weft/hw"
	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/madio/smp"
	"github.com/weft-sm/weft/internal/madio/task"
	"github.com/weft-sm/weft/internal/telemetry/metrics"
)

// DefaultWindow is a quarter of the daemon's, and each switch gets one request at a time, since VL15 has no
// flow control and the master's SMPs share it.
const DefaultWindow = 32

// A wire runs the daemon's pipeline on a port that only reads, without actors.
type wire struct {
	ctx      context.Context
	port     hw.Transport
	pipeline *smp.Pipeline
	courier  smp.Courier
	batch    int
	// job is the one of together's that is running.
	job  *task.Task
	tick *time.Ticker
	// The reader fills the lots that it finds in spare, and closes arrived when it has set ended.
	arrived, spare chan []hw.Packet
	ended          error

	sent int
	// err is why the port is of no more use. From then on nothing is answered.
	err error
}

func newWire(ctx context.Context, port hw.Transport, o Options) *wire {
	const lots, lotSize = 4, 64
	c := o.Policy.Config
	settings := smp.Settings{MaxWindow: cmp.Or(o.Window, min(c.MaxWireSMPs, DefaultWindow)), PerSwitch: 1, Timeout: c.TransactionTimeout, Retries: c.TransactionRetries}
	w := &wire{
		ctx: ctx, port: hw.ReadOnly(port), pipeline: smp.NewPipeline(settings, metrics.New().SMP), batch: c.SMPBatch, tick: time.NewTicker(smp.Tick),
		arrived: make(chan []hw.Packet, lots), spare: make(chan []hw.Packet, lots),
	}
	for range lots {
		w.spare <- make([]hw.Packet, lotSize)
	}
	go w.receive()
	return w
}

func (w *wire) receive() {
	defer close(w.arrived)
	for lot := range w.spare {
		count, err := w.port.Receive(lot[:cap(lot)])
		if w.ended = err; err != nil {
			return
		}
		w.arrived <- lot[:count]
	}
}

func (w *wire) close() {
	w.tick.Stop()
	w.port.Close()
	for lot := range w.arrived {
		w.spare <- lot
	}
}

// each is an smp.Fanout.
func (w *wire) each(switches []int32, visit func(int32, smp.Exchange)) {
	fanout := func() { w.courier.Fanout(w.job, smp.Bulk, w.batch)(switches, visit) }
	if w.job != nil {
		fanout()
	} else {
		w.together(fanout)
	}
}

// together interleaves jobs at their calls of each, so that one which waits for a silent device holds up no other.
func (w *wire) together(jobs ...func()) {
	var tasks []*task.Task
	for _, job := range jobs {
		tasks = append(tasks, task.New(func(*task.Task) { job() }))
	}
	for w.resume(tasks) {
		for _, b := range w.courier.Outgoing() {
			w.pipeline.Submit(w, b)
		}
		if w.err != nil {
			w.pipeline.Withdraw(w)
		}
		w.send(w.pipeline.Packets(time.Now()))
		finished := w.pipeline.Finished()
		for _, f := range finished {
			w.courier.Return(f.Batch)
		}
		if len(finished) == 0 && w.pipeline.Busy() && !w.await(func(p *hw.Packet, now time.Time) { w.pipeline.Receive(p, now) }) {
			w.pipeline.Expire(time.Now())
		}
	}
}

// resume reports whether any of the tasks has work left.
func (w *wire) resume(tasks []*task.Task) bool {
	for _, w.job = range tasks {
		w.job.Resume()
	}
	w.job = nil
	return slices.ContainsFunc(tasks, (*task.Task).Running)
}

// send leaves the packets that a device refuses to their deadlines.
func (w *wire) send(packets []hw.Packet) {
	if w.sent += len(packets); len(packets) > 0 {
		if err := w.port.Send(packets); errors.Is(err, hw.ErrGone) || errors.Is(err, hw.ErrReadOnly) {
			w.err = cmp.Or(w.err, err)
		}
	}
}

// await hands take the next lot of responses and notices of loss. It returns false if a tick came first.
func (w *wire) await(take func(*hw.Packet, time.Time)) bool {
	select {
	case lot, open := <-w.arrived:
		if !open {
			w.err = cmp.Or(w.err, w.ended)
			return false
		}
		now := time.Now()
		for i := range lot {
			if p := &lot[i]; len(p.MAD) >= mad.HeaderSize && (p.Lost || p.MAD.Check() == nil) {
				take(p, now)
			}
		}
		w.spare <- lot
		return true
	case <-w.tick.C:
		w.err = cmp.Or(w.err, context.Cause(w.ctx))
		return false
	}
}
