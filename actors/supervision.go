package actors

import (
	"errors"
	"time"

	"github.com/asynkron/protoactor-go/actor"
	"go.uber.org/zap"
)

// An actor that panics this often has a fault that restarting does not cure.
const (
	maxRestarts   = 100
	restartWindow = 10 * time.Second
)

// crash makes the actor that receives it panic.
type crash struct{ reason string }

// props describes a measured actor whose panics are logged. Before its first message it calls ready.
func (s *system) props(kind, name string, produce actor.Producer, ready func(), options ...actor.PropsOption) *actor.Props {
	return measuredProps(s.Metrics, kind, name, func() actor.Actor {
		return &guarded{Actor: produce(), system: s, kind: kind, name: name, ready: ready}
	}, options...)
}

// guarded logs the stack of a panic, which the library leaves out.
type guarded struct {
	actor.Actor
	system     *system
	kind, name string
	ready      func()
}

func (g *guarded) Receive(ctx actor.Context) {
	defer func() {
		if cause := recover(); cause != nil {
			g.system.Log.Error("an actor panicked and is restarted",
				zap.String("actor", g.kind), zap.String("name", g.name), zap.Any("cause", cause), zap.StackSkip("stack", 2))
			panic(cause)
		}
	}()
	switch m := ctx.Message().(type) {
	case crash:
		panic(m.reason)
	case *actor.Started:
		if g.ready != nil {
			g.ready()
		}
	}
	g.Actor.Receive(ctx)
}

// HandleFailure supervises the actor's children.
func (g *guarded) HandleFailure(system *actor.ActorSystem, parent actor.Supervisor, child *actor.PID, history *actor.RestartStatistics, reason, message any) {
	(&supervisor{g.system}).HandleFailure(system, parent, child, history, reason, message)
}

// A supervisor restarts the actor that failed and no other. The library's default would stop it for
// good after a few panics, and leave the fabric half managed; ending the daemon lets a standby take over.
type supervisor struct{ system *system }

func (s *supervisor) HandleFailure(_ *actor.ActorSystem, parent actor.Supervisor, child *actor.PID, history *actor.RestartStatistics, _, _ any) {
	if history.NumberOfFailures(restartWindow) == 0 {
		history.Reset()
	}
	if history.Fail(); history.NumberOfFailures(restartWindow) > maxRestarts {
		s.system.end(errors.New("an actor keeps panicking; the log has its stack"))
		parent.StopChildren(child)
		return
	}
	parent.RestartChildren(child)
}
