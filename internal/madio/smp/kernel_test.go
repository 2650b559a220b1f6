package smp

import (
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/weft-sm/weft/hw"
	"github.com/weft-sm/weft/hw/mad"
)

// A kernel counts the requests that are neither answered nor past their timeout, as Linux does.
type kernel struct {
	*bench
	timeouts map[uint64]time.Time
	most     int
}

func newKernel() *kernel { return &kernel{bench: newBench(), timeouts: map[uint64]time.Time{}} }

// run lets one tick pass, in which the switches for which alive is true answer at once.
func (k *kernel) run(alive func(queue byte) bool) {
	maps.DeleteFunc(k.timeouts, func(_ uint64, end time.Time) bool { return !k.now.Before(end) })
	for packets := k.Packets(k.now); len(packets) > 0; packets = k.Packets(k.now) {
		var answerable []mad.MAD
		for _, p := range packets {
			if k.timeouts[p.MAD.TID()] = k.now.Add(p.Timeout); alive(p.MAD.InitialPath()[0]) {
				answerable = append(answerable, slices.Clone(p.MAD))
			}
		}
		k.most = max(k.most, len(k.timeouts))
		for _, m := range answerable {
			delete(k.timeouts, m.TID())
		}
		k.answer(answerable...)
	}
	k.tick()
}

func TestDeadSwitchesLeaveRoomInTheKernelsWindow(t *testing.T) {
	const dead = 200
	k, alive := newKernel(), func(queue byte) bool { return queue >= dead }
	for queue := range int32(dead) {
		k.submit(queue, Bulk, 4)
	}
	for ticks := 0; k.Busy(); ticks++ {
		if ticks > 30_000 {
			t.Fatal("a minute has passed")
		}
		// SMInfo goes out at once, and a repair before its sweep would notice.
		for priority, patience := range map[Priority]time.Duration{Election: Tick, Repair: 250 * time.Millisecond} {
			if ticks%50 > 0 {
				break
			}
			began, batch := k.now, k.submit(dead+int32(priority), priority, 1)
			for !batch.Ops[0].OK() {
				k.run(alive)
			}
			if took := k.now.Sub(began); took > patience {
				t.Fatalf("an SMP of priority %d to a live switch took %v", priority, took)
			}
		}
		k.run(alive)
	}
	if k.most > kernelWindow || k.most < kernelWindow/2 {
		t.Errorf("up to %d requests were unanswered", k.most)
	}
}

func TestWithdrawnTriesTakeRoomUntilTheKernelIsDoneWithThem(t *testing.T) {
	for name, done := range map[string]func(*bench, []mad.MAD){
		"answered":  func(b *bench, sent []mad.MAD) { b.answer(sent...) },
		"timed out": func(b *bench, _ []mad.MAD) { b.Expire(b.now.Add(b.Timeout + 3*Tick)) },
		"reported lost": func(b *bench, sent []mad.MAD) {
			for _, m := range sent {
				b.Receive(&hw.Packet{MAD: m, Lost: true}, b.now)
			}
		},
	} {
		b := newBench()
		var sent []mad.MAD
		for range 100 {
			b.submit(1, Bulk, 2)
			sent = append(sent, b.sendable()...)
			b.Withdraw(int32(1))
		}
		b.submit(2, Bulk, 1)
		if len(sent) != kernelWindow-electionRoom || len(b.sendable()) > 0 {
			t.Fatalf("%d were sent, or more", len(sent))
		}
		if done(b, sent); len(b.sendable()) != 1 {
			t.Errorf("there is no room once they are %s", name)
		}
	}
}
