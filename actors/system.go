// Package actors runs the subnet manager: a sweeper, an actor for each switch, the MAD I/O actor,
// and those for the election, the SA, multicast and port counters. The actors are thin: they pass
// messages and keep time for the protocol code under internal.
package actors

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/asynkron/protoactor-go/actor"
	"go.uber.org/zap"
	"go.uber.org/zap/exp/zapslog"

	"github.com/weft-sm/weft/hw"
	"github.com/weft-sm/weft/internal/policy"
	"github.com/weft-sm/weft/internal/policy/cores"
	"github.com/weft-sm/weft/internal/process"
	"github.com/weft-sm/weft/internal/telemetry/status"
	"github.com/weft-sm/weft/messages"
)

// A system is what all actors share. It survives their restarts.
type system struct {
	process.Services
	administration
	port *process.Port
	root *actor.RootContext
	// policy is the latest one loaded. The fabric has it once a sweep has run.
	policy atomic.Pointer[policy.Policy]
	// editing serializes changes of policy.
	editing sync.Mutex
	// roster is the sweeper's latest list of switch actors.
	roster atomic.Pointer[roster]

	switches pool

	sweeper, madio, election, performance *actor.PID
	// spawned holds the top-level actors in the order in which they stop.
	spawned []*actor.PID
	// background counts the goroutines that work outside any mailbox.
	background sync.WaitGroup
	ended      chan error
	// incarnations counts the starts of the sweeper.
	incarnations atomic.Uint64

	// buffers holds the reader's free packet buffers, and represses the answers to traps.
	buffers                chan []hw.Packet
	represses              chan hw.Packet
	trapQuota, smInfoQuota quota
}

// Start opens the local port and starts managing its fabric under a policy.
func Start(services process.Services, p *policy.Policy) (process.Manager, error) {
	port, err := process.OpenPort(services.Open)
	if err != nil {
		return nil, err
	}
	if err := port.SetIsSM(true); err != nil {
		port.Close()
		return nil, err
	}
	s := &system{Services: services, port: port, switches: pool{vacant: cores.Count()}, ended: make(chan error, 1)}
	s.buffers, s.represses = make(chan []hw.Packet, readBuffers), make(chan hw.Packet, maxUnasked)
	s.policy.Store(p)
	s.Status.SetPolicy(p)
	s.Status.Update(func(state *status.State) { state.Port, state.Priority = port.LocalPort(), p.Config.SMPriority })
	s.root = s.newActorSystem().Root

	// Actors may address each other from their first message on, so none runs until all exist.
	var exist sync.WaitGroup
	exist.Add(1)
	spawn := func(kind string, produce actor.Producer) *actor.PID {
		props := s.props(kind, kind, produce, exist.Wait, actor.WithGuardian(&supervisor{system: s}))
		s.spawned = append(s.spawned, s.root.Spawn(props))
		return s.spawned[len(s.spawned)-1]
	}
	s.sweeper = spawn("sweeper", newSweeper(s))
	s.election = spawn("election", newElection(s))
	s.startAdministration(spawn)
	s.performance = spawn("performance", newPerformance(s))
	s.madio = spawn("madio", newMADIO(s))
	exist.Done()
	s.background.Go(s.read)
	return s, nil
}

func (s *system) newActorSystem() *actor.ActorSystem {
	// The library's own lines can quote messages, which hold keys; only its errors are wanted.
	core := s.Log.WithOptions(zap.IncreaseLevel(zap.ErrorLevel)).Core()
	system := actor.NewActorSystem(
		actor.WithLoggerFactory(func(*actor.ActorSystem) *slog.Logger { return slog.New(zapslog.NewHandler(core)) }),
		actor.WithDeadLetterThrottleCount(0), actor.WithDeadLetterThrottleInterval(time.Millisecond),
	)
	system.EventStream.Subscribe(func(event any) {
		if _, ok := event.(*actor.DeadLetterEvent); ok {
			s.Metrics.DeadLetter()
		}
	})
	return system
}

func (s *system) Ended() <-chan error { return s.ended }

// end reports the first reason to stop.
func (s *system) end(err error) {
	select {
	case s.ended <- err:
	default:
	}
}

func (s *system) Resign(ctx context.Context) error {
	if s.policy.Load().Config.Once {
		return errors.New("stopped before the sweep had ended")
	}
	if s.command(ctx, (*sweeper).retire) == nil {
		done := make(chan struct{})
		s.root.Send(s.election, messages.Resign{Done: done})
		select {
		case <-done:
		case <-ctx.Done(): // a standby will find the port without IsSM
		}
	}
	return nil
}

func (s *system) Stop() {
	s.port.Close() // first, since an actor may be blocked in Send
	for _, pid := range s.spawned {
		if err := s.root.StopFuture(pid).Wait(); err != nil {
			s.Log.Warn("an actor did not stop", zap.Error(err))
		}
	}
	s.background.Wait()
	s.sa.Close()
}

func (s *system) Crash(kind string, guid uint64) {
	pid := map[string]*actor.PID{
		"sweeper": s.sweeper, "madio": s.madio, "election": s.election, "sa": s.saBell.pid, "multicast": s.groupsBell.pid,
		"performance": s.performance,
	}[kind]
	if r := s.roster.Load(); r != nil && kind == "switch" {
		pid = r.byGUID(guid)
	}
	if pid != nil {
		s.root.Send(pid, crash{fmt.Sprintf("the %s actor was told to crash", kind)})
	}
}
