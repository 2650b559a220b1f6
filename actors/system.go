// Package actors runs the subnet manager: a sweeper, an actor for each switch, the MAD I/O actor,
// and those for the election, the SA, multicast, port counters and what follows a sweep. The actors are thin: they pass
// messages and keep time for the protocol code under internal.
//
// An actor's struct holds what it was given and what outlives a panic. What does not is in an
// embedded struct, which it makes anew when it is started.
package actors

import (
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/asynkron/protoactor-go/actor"
	"go.uber.org/zap"
	"go.uber.org/zap/exp/zapslog"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/policy"
	"github.com/weft-sm/weft/internal/process"
	"github.com/weft-sm/weft/internal/sa"
	"github.com/weft-sm/weft/internal/sm/linkpolicy"
	"github.com/weft-sm/weft/internal/sm/sweep"
	"github.com/weft-sm/weft/internal/state/shared"
	"github.com/weft-sm/weft/internal/telemetry/status"
	"github.com/weft-sm/weft/messages"
	"github.com/weft-sm/weft/routing"
)

// A currentPolicy is the latest one loaded. Only the composer replaces it.
type currentPolicy = atomic.Pointer[policy.Policy]

// A manager is the running actors, as the process and the operator see them.
type manager struct {
	process.Services
	port *process.Port
	root *actor.RootContext
	sa   *sa.Server
	records
	policy currentPolicy
	// editing serializes the operator's changes of policy.
	editing sync.Mutex
	spawned []*actor.PID
	ended   chan error
}

// Start opens the local port and starts managing its fabric under a policy.
func Start(services process.Services, p *policy.Policy) (process.Manager, error) {
	port, err := process.OpenPort(services.Open)
	if err != nil {
		return nil, err
	}
	if services.Executor == nil {
		services.Executor = new(process.Goroutines)
	}
	m := &manager{Services: services, port: port, root: newActorSystem(services).Root, ended: make(chan error, 1)}
	m.openRecords(p)
	m.Status.Restore(m.State, p.Config.HistoryMaxSize)
	m.Status.ExpectCabling(m.shared)
	m.Status.Update(func(s *status.State) { s.Port, s.Priority = port.LocalPort(), p.Config.SMPriority })
	m.connect()
	return m, nil
}

// pid is the address of the one actor of a kind.
func (m *manager) pid(kind string) *actor.PID { return m.root.ActorSystem().NewLocalPID(kind) }

// connect gives each actor what it uses, and starts it after those that it speaks to first.
func (m *manager) connect() {
	var (
		supervisor = &supervisor{log: m.Log, metrics: m.Metrics, executor: m.Executor, end: m.end}
		madio      = link{madio: m.pid("madio"), policy: &m.policy}
		clock      = alarm{executor: m.Executor}
		managers   atomic.Pointer[[]mad.SMInfo]
		soleTree   atomic.Pointer[routing.MulticastTree]
	)
	bellOf := func(kind string) *bell { return &bell{root: m.root, pid: m.pid(kind)} }
	saBell, groupsBell := bellOf("sa"), bellOf("multicast")
	r := &reader{
		port: m.port, root: m.root, executor: m.Executor, status: m.Status, metrics: m.Metrics, policy: &m.policy, end: m.end,
		sweeper: m.pid("sweeper"), election: m.pid("election"), responses: responses{bell: bellOf("madio")},
	}
	managers.Store(new([]mad.SMInfo))
	m.sa = sa.New(sa.Options{
		Port: m.port, Log: m.Log, Metrics: m.Metrics.SA, Go: m.Executor.Go, MFT: m.Status.MFT,
		Managers: func() []mad.SMInfo { return *managers.Load() }, Wake: saBell.ring, GroupsChanged: groupsBell.ring,
	})
	r.sa = m.sa
	spawn := func(kind string, a actor.Actor) {
		pid, _ := m.root.SpawnNamed(supervisor.props(kind, kind, a, m.Executor.Go).Configure(actor.WithGuardian(supervisor)), kind) // each name is new
		m.spawned = append(m.spawned, pid)
	}
	spawn("madio", &madioActor{port: m.port, log: m.Log, metrics: m.Metrics.SMP, policy: &m.policy, responses: &r.responses, tick: clock})
	spawn("performance", &performanceActor{link: madio, counters: m.Counters, status: m.Status, sweeper: r.sweeper, tick: clock})
	spawn("followup", &followUpActor{link: madio, status: m.Status, end: m.end, retry: clock, report: clock})
	spawn("sa", &saActor{link: madio, server: m.sa, bell: saBell, tick: clock, report: clock})
	spawn("multicast", &multicastActor{
		groups: m.sa.Groups(), bell: groupsBell, policy: &m.policy, status: m.Status, log: m.Log, settle: clock, repeat: clock, retry: clock,
		sole: &soleTree,
	})
	spawn("election", &electionActor{
		link: madio, port: m.port, sweeper: r.sweeper, status: m.Status, log: m.Log, managers: &managers, requests: &r.smInfos, poll: clock,
	})
	store := sweep.OpenStore(m.State, m.shared, m.lost, m.Status)
	store.NoteMKeys(m.policy.Load().Config)
	links := linkpolicy.New(m.Status, m.shared)
	spawn("sweeper", &sweeper{
		link: madio, port: m.port, sa: m.sa, status: m.Status, log: m.Log, metrics: m.Metrics, supervisor: supervisor,
		election: r.election, multicast: m.pid("multicast"), performance: m.pid("performance"), traps: &r.traps,
		store: store, records: &m.records, links: links, filter: sweep.NewTrapFilter(m.Status, links), wake: clock, holds: clock,
		catchUp: clock, leavers: map[chan<- error]bool{},
		followUp: m.pid("followup"), soleTree: &soleTree,
	})
	m.shared.Start()
	m.Executor.Listen(r.read)
}

func newActorSystem(s process.Services) *actor.ActorSystem {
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

func (m *manager) Administrator() *sa.Server { return m.sa }

func (m *manager) Shared() *shared.Store { return m.shared }

func (m *manager) Ended() <-chan error { return m.ended }

// end reports the first reason to stop.
func (m *manager) end(err error) {
	select {
	case m.ended <- err:
	default:
	}
}

func (m *manager) Stop() {
	m.port.Close() // first, since an actor may be blocked in Send
	for _, pid := range slices.Backward(m.spawned) {
		m.root.Stop(pid)
		m.Executor.Drain()
	}
	m.sa.Close()
	m.shared.Close()
}

func (m *manager) Crash(kind string, guid uint64) {
	pid := m.pid(kind)
	if kind == "switch" {
		pid = m.pid("sweeper")
	} else {
		guid = 0
	}
	m.root.Send(pid, messages.Panic{Cause: fmt.Sprintf("the %s actor was told to crash", kind), Switch: guid})
}
