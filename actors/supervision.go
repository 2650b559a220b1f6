package actors

import (
	"errors"
	"time"

	"github.com/asynkron/protoactor-go/actor"
	"go.uber.org/zap"

	"github.com/weft-sm/weft/internal/process"
	"github.com/weft-sm/weft/internal/telemetry/metrics"
	"github.com/weft-sm/weft/messages"
)

// An actor that panics this often has a fault that restarting does not cure.
const (
	maxRestarts   = 100
	restartWindow = 10 * time.Second
)

// A supervisor restarts the actor that failed and no other. The library's default would stop it for
// good after a few panics, and leave the fabric half managed; ending the daemon lets a standby take over.
type supervisor struct {
	log      *zap.Logger
	metrics  *metrics.Metrics
	executor process.Executor
	end      func(error)
}

// A dispatcher is the method of an Executor that runs an actor's mailbox.
type dispatcher func(func())

func (d dispatcher) Schedule(mailbox func()) { d(mailbox) }

// Throughput is the library's usual number of messages between yields.
func (d dispatcher) Throughput() int { return 300 }

// props describes a measured actor whose panics are logged.
func (s *supervisor) props(kind, name string, a actor.Actor, run dispatcher) *actor.Props {
	return measuredProps(s.metrics, kind, name, func() actor.Actor { return &supervised{a, s, kind, name} }, actor.WithDispatcher(run))
}

func (s *supervisor) HandleFailure(_ *actor.ActorSystem, parent actor.Supervisor, child *actor.PID, history *actor.RestartStatistics, _, _ any) {
	if history.NumberOfFailures(restartWindow) == 0 {
		history.Reset()
	}
	history.Fail()
	if history.NumberOfFailures(restartWindow) > maxRestarts {
		s.end(errors.New("an actor keeps panicking; the log has its stack"))
		parent.StopChildren(child)
		return
	}
	parent.RestartChildren(child)
}

// supervised logs the stack of a panic, which the library leaves out, and supervises the actor's children.
type supervised struct {
	actor.Actor
	*supervisor
	kind, name string
}

func (s *supervised) Receive(ctx actor.Context) {
	defer func() {
		if cause := recover(); cause != nil {
			s.log.Error("an actor panicked and is restarted",
				zap.String("actor", s.kind), zap.String("name", s.name), zap.Any("cause", cause), zap.StackSkip("stack", 2))
			panic(cause)
		}
	}()
	if m, ok := ctx.Message().(messages.Panic); ok && m.Switch == 0 {
		panic(m.Cause)
	}
	s.Actor.Receive(ctx)
}
