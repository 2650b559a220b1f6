package smp

import (
	"slices"
	"testing"
	"time"

	"github.com/weft-sm/weft/hw"
	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/subnet"
)

type tally struct{ sent, retried, failed, discarded int }

func (c *tally) Sent(mad.MAD)           { c.sent++ }
func (c *tally) Retried()               { c.retried++ }
func (c *tally) Answered(time.Duration) {}
func (c *tally) Failed()                { c.failed++ }
func (c *tally) Discarded()             { c.discarded++ }

// A bench is a pipeline with a clock that the test moves.
type bench struct {
	*Pipeline
	tally
	now time.Time
}

func newBench() *bench {
	b := &bench{now: time.Unix(1000, 0)}
	b.Pipeline = NewPipeline(Settings{MaxWindow: 64, PerSwitch: 2, Timeout: 200 * time.Millisecond, Retries: 3}, &b.tally)
	return b
}

// submit queues Gets for a switch whose route is its queue number.
func (b *bench) submit(queue int32, priority Priority, count int) *Batch {
	batch := &Batch{Switch: queue, Priority: priority}
	for i := range count {
		batch.Ops = append(batch.Ops, Target{Route: subnet.Route("").Via(uint8(queue))}.Get(mad.AttrLFT, uint32(i)))
	}
	b.Submit(queue, batch)
	return batch
}

func (b *bench) sendable() (sent []mad.MAD) {
	for _, p := range b.Packets(b.now) {
		sent = append(sent, slices.Clone(p.MAD))
	}
	return sent
}

func (b *bench) answer(requests ...mad.MAD) {
	for _, request := range requests {
		response := slices.Clone(request)
		response.Respond(0)
		response.Data()[0] = byte(request.Modifier()) + 1
		b.Receive(&hw.Packet{MAD: response}, b.now)
	}
}

func (b *bench) tick() {
	b.now = b.now.Add(Tick)
	b.Expire(b.now)
}

func (b *bench) windowSize() int {
	size, _, _, _, _ := b.Load()
	return size
}

func queuesOf(sent []mad.MAD) (queues []byte) {
	for _, m := range sent {
		queues = append(queues, m.InitialPath()[0])
	}
	return queues
}

func TestSwitchesAreServedInTurnWithinTheirWindows(t *testing.T) {
	b := newBench()
	for queue := range int32(3) {
		b.submit(queue, Bulk, 10)
	}
	if got := queuesOf(b.sendable()); !slices.Equal(got, []byte{0, 1, 2, 0, 1, 2}) {
		t.Errorf("sent to %v", got)
	}
}

func TestRepairsAndSMInfoOvertakeBulkWork(t *testing.T) {
	b := newBench()
	for queue := range int32(40) {
		b.submit(queue, Bulk, 10)
	}
	full := b.sendable()
	b.submit(50, Repair, 1)
	b.submit(60, Election, 1)
	smInfo := b.sendable()
	if !slices.Equal(queuesOf(smInfo), []byte{60}) {
		t.Fatalf("a full window let %v through", queuesOf(smInfo))
	}
	b.answer(smInfo[0], full[0])
	if got := queuesOf(b.sendable()); got[0] != 50 {
		t.Errorf("then sent to %v", got)
	}
}

func TestAnyTryAnswersItsOpOnceOnly(t *testing.T) {
	b := newBench()
	batch := b.submit(1, Bulk, 1)
	first := b.sendable()
	var second []mad.MAD
	for len(second) == 0 {
		b.tick()
		second = b.sendable()
	}
	if first[0].TID() == second[0].TID() {
		t.Error("the kernel would refuse a try with the same transaction ID")
	}
	b.answer(first[0], second[0])
	if op := batch.Ops[0]; !op.OK() || op.Data[0] != 1 || len(b.Finished()) != 1 || b.discarded != 1 {
		t.Errorf("op %+v, tally %+v", op, b.tally)
	}
	next := b.submit(1, Bulk, 1)
	b.sendable()
	if b.answer(first[0]); next.Ops[0].OK() {
		t.Error("an old response answered the op that now has its slot")
	}
}

func TestADeadSwitchFailsWholeAfterTheConfiguredPatience(t *testing.T) {
	b, began := newBench(), time.Unix(1000, 0)
	batch := b.submit(1, Bulk, 32)
	for b.sendable(); len(b.Finished()) == 0; b.sendable() {
		b.tick()
	}
	if took := b.now.Sub(began); took < 800*time.Millisecond || took > 2*time.Second {
		t.Errorf("it took %v", took)
	}
	if slices.ContainsFunc(batch.Ops, func(op Op) bool { return !op.Lost }) || b.windowSize() != firstWindow || b.Busy() {
		t.Errorf("an op succeeded, or the window went to %d", b.windowSize())
	}
}

func TestTheWindowGrowsAndThenShrinksOnDropsAndOnDelay(t *testing.T) {
	for name, strain := range map[string]func(*bench, []mad.MAD){
		"drops": func(b *bench, sent []mad.MAD) {
			b.Receive(&hw.Packet{MAD: sent[0], Lost: true}, b.now)
			b.answer(sent[1:]...)
		},
		"delay": func(b *bench, sent []mad.MAD) {
			b.now = b.now.Add(150 * time.Millisecond)
			b.answer(sent...)
		},
	} {
		b := newBench()
		for queue := range int32(40) {
			b.submit(queue, Bulk, 200)
		}
		for range 4 {
			b.answer(b.sendable()...)
		}
		if b.windowSize() != 64 {
			t.Fatalf("the window grew to %d", b.windowSize())
		}
		for range 60 {
			b.now = b.now.Add(time.Microsecond)
			strain(b, b.sendable())
		}
		if b.windowSize() >= 64 {
			t.Errorf("%s left the window at %d", name, b.windowSize())
		}
	}
}

func TestWithdrawnWorkStaysOffTheWire(t *testing.T) {
	b := newBench()
	b.submit(1, Bulk, 10)
	b.submit(2, Bulk, 3)
	sent := b.sendable()
	b.Withdraw(int32(1))
	if done := b.Finished(); len(done) != 1 || done[0].Owner != int32(1) {
		t.Fatalf("finished: %v", done)
	}
	b.answer(sent...)
	if got := queuesOf(b.sendable()); !slices.Equal(got, []byte{2}) {
		t.Errorf("then sent to %v", got)
	}
}

func FuzzResponses(f *testing.F) {
	b := newBench()
	b.submit(1, Bulk, 1)
	response := b.sendable()[0]
	response.Respond(0)
	f.Add([]byte(response), false)
	f.Fuzz(func(t *testing.T, data []byte, lost bool) {
		b := newBench()
		batch := b.submit(1, Bulk, 2)
		sent := b.sendable()
		if m := mad.MAD(data); m.Check() == nil {
			b.Receive(&hw.Packet{MAD: m, Lost: lost}, b.now)
		}
		if b.answer(sent...); len(b.Finished()) != 1 || b.Busy() || batch.Ops[0].Lost {
			t.Error("a stray packet kept the batch from finishing")
		}
	})
}

func TestALongOpIsWaitedForUntilTheLongTimeout(t *testing.T) {
	b := newBench()
	b.LongTimeout = 500 * time.Millisecond
	op := Target{Route: "\x01"}.Set(mad.AttrSLToVL, 0x20001, [mad.DataSize]byte{})
	op.Long = true
	b.Submit(1, &Batch{Ops: []Op{op}})
	began := b.now
	if sent := b.Packets(b.now); len(sent) != 1 || sent[0].Timeout != b.LongTimeout {
		t.Fatalf("sent %v", sent)
	}
	for len(b.sendable()) == 0 {
		b.tick()
	}
	if waited := b.now.Sub(began); waited != b.LongTimeout {
		t.Errorf("it was sent again after %v", waited)
	}
}
