package smp

import (
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weft-sm/weft/hw/mad"
)

// slowWire is an Exchange that sends one op after another, and records those that it sends by their modifiers.
type slowWire struct {
	each time.Duration
	sent []uint32
}

func (w *slowWire) exchange(ops []Op) {
	for i := range ops {
		op := &ops[i]
		if op.Lost = op.expired(time.Now()); !op.Lost {
			w.sent = append(w.sent, op.Modifier)
			time.Sleep(w.each)
		}
	}
}

func TestProven(t *testing.T) {
	errMoved := errors.New("moved")
	for name, c := range map[string]struct {
		// each and proving are how long a Set and a proof take.
		each, proving time.Duration
		// proof is the nth one, counted from 1.
		proof  func(n int, waiting []Op) error
		sent   []uint32
		proofs int
	}{
		"one proof serves prompt Sets":     {sent: []uint32{0, 1, 2, 3}, proofs: 1},
		"Sets that wait need a new one":    {each: 600 * time.Millisecond, sent: []uint32{0, 1, 2, 3}, proofs: 2},
		"a proof ages while it is made":    {each: 300 * time.Millisecond, proving: 800 * time.Millisecond, sent: []uint32{0, 1, 2, 3}, proofs: 4},
		"a very slow fabric gets them too": {proving: 3 * time.Second, sent: []uint32{0, 1, 2, 3}, proofs: 3},
		"nothing is sent without one":      {proof: func(int, []Op) error { return errMoved }, proofs: 1},
		"nor after a new one has failed": {
			each: 600 * time.Millisecond, sent: []uint32{0, 1}, proofs: 2,
			proof: func(n int, _ []Op) error { return []error{nil, errMoved}[n-1] },
		},
		"a new one may rule out single Sets": {
			each: 600 * time.Millisecond, sent: []uint32{0, 1, 3}, proofs: 2,
			proof: func(n int, waiting []Op) error {
				Void(waiting[:n-1], errMoved)
				return nil
			},
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var ops []Op
				for modifier := range uint32(4) {
					ops = append(ops, Target{}.Set(mad.AttrLFT, modifier, [mad.DataSize]byte{}))
				}
				wire, proofs := &slowWire{each: c.each}, 0
				Exchange(wire.exchange).Proven(ops, func(waiting []Op) error {
					time.Sleep(c.proving)
					if proofs++; c.proof == nil {
						return nil
					}
					return c.proof(proofs, waiting)
				})
				if !slices.Equal(wire.sent, c.sent) || proofs != c.proofs {
					t.Errorf("%v were sent, with %d proofs", wire.sent, proofs)
				}
				for _, op := range ops {
					if sent := slices.Contains(c.sent, op.Modifier); op.OK() != sent || !sent && !errors.Is(op.Cause, errMoved) {
						t.Errorf("the outcome of Set %d is %v", op.Modifier, op.Err())
					}
				}
			})
		})
	}
}

func TestNoTryIsSentAfterItsTime(t *testing.T) {
	b := newBench()
	batch, until := b.submit(1, Bulk, 10), b.now.Add(100*time.Millisecond)
	for i := range batch.Ops {
		batch.Ops[i].Until = until
	}
	for ; b.Busy(); b.tick() {
		if len(b.sendable()) > 0 && b.now.After(until) {
			t.Fatalf("one was sent %v late", b.now.Sub(until))
		}
	}
	if b.retried == 0 || slices.ContainsFunc(batch.Ops, func(op Op) bool { return !op.Lost || !errors.Is(op.Cause, errStale) }) {
		t.Errorf("after %d retries, not every op is stale", b.retried)
	}
}

func TestAPatientSetIsRepeatedOnlyAfterTheWholeTimeout(t *testing.T) {
	for patient, want := range map[bool]time.Duration{false: shortestPatience, true: 200 * time.Millisecond} {
		b := newBench()
		b.submit(1, Bulk, 1).Ops[0].Patient = patient
		b.sendable()
		began := b.now
		b.tick()
		b.submit(2, Bulk, 1)
		b.answer(b.sendable()...) // which overtakes it
		for len(b.sendable()) == 0 {
			b.tick()
		}
		if took := b.now.Sub(began); took != want {
			t.Errorf("patient: %t; it was repeated after %v", patient, took)
		}
	}
}

func TestASetThatIsRightOnlyOnceIsNotRepeated(t *testing.T) {
	b := newBench()
	op := &b.submit(1, Bulk, 1).Ops[0]
	op.Patient, op.Once = true, true
	sent := 0
	for ; b.Busy(); b.tick() {
		sent += len(b.sendable())
	}
	if sent != 1 || !op.Lost {
		t.Errorf("it was sent %d times; lost: %t", sent, op.Lost)
	}
}
