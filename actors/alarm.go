package actors

import (
	"time"

	"github.com/asynkron/protoactor-go/actor"
)

// An alarm wakes its actor once, with a ring. Setting or stopping it disowns a ring already queued.
type alarm struct {
	timer *time.Timer
	ring  *ring
}

// A ring is an alarm's message. It has a size so that no two share an address.
type ring struct{ _ byte }

func (a *alarm) set(ctx actor.Context, after time.Duration) {
	a.stop()
	root, self, r := ctx.ActorSystem().Root, ctx.Self(), &ring{}
	a.ring, a.timer = r, time.AfterFunc(after, func() { root.Send(self, r) })
}

func (a *alarm) stop() {
	if a.timer != nil {
		a.timer.Stop()
	}
	a.timer, a.ring = nil, nil
}

func (a *alarm) isSet() bool { return a.ring != nil }

// rang reports whether r is this alarm going off.
func (a *alarm) rang(r *ring) bool {
	if a.ring != r {
		return false
	}
	a.timer, a.ring = nil, nil
	return true
}
