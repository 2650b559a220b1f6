package actors

import (
	"sync/atomic"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/weft-sm/weft/internal/process"
	"github.com/weft-sm/weft/messages"
)

// An alarm wakes its actor once. Setting or stopping it disowns a message already queued.
type alarm struct {
	executor process.Executor
	cancel   func() bool
	message  *messages.Alarm
}

func (a *alarm) set(ctx actor.Context, after time.Duration) {
	a.stop()
	root, self, m := ctx.ActorSystem().Root, ctx.Self(), new(messages.Alarm)
	a.message, a.cancel = m, a.executor.After(after, func() { root.Send(self, m) })
}

// setAt takes a zero time for never.
func (a *alarm) setAt(ctx actor.Context, at time.Time) {
	a.stop()
	if !at.IsZero() {
		a.set(ctx, time.Until(at))
	}
}

func (a *alarm) stop() {
	if a.isSet() {
		a.cancel()
	}
	a.message = nil
}

func (a *alarm) isSet() bool { return a.message != nil }

// take reports whether a message is this alarm going off, after which it is no longer set.
func (a *alarm) take(m *messages.Alarm) bool {
	if a.message != m {
		return false
	}
	a.message = nil
	return true
}

// A bell wakes an actor from any goroutine, with at most one message waiting.
type bell struct {
	root    *actor.RootContext
	pid     *actor.PID
	ringing atomic.Bool
}

func (b *bell) ring() {
	if !b.ringing.Swap(true) {
		b.root.Send(b.pid, messages.Waiting{})
	}
}

// answer lets the bell ring again. The actor calls it before it looks for the work, and when it starts.
func (b *bell) answer() { b.ringing.Store(false) }
