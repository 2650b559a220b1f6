package actors

import (
	"sync/atomic"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/madio/smp"
	"github.com/weft-sm/weft/internal/policy"
	"github.com/weft-sm/weft/internal/sa"
	"github.com/weft-sm/weft/internal/subnet"
	"github.com/weft-sm/weft/messages"
)

// aliasDeadline is how long the MAD I/O actor, which may have restarted, has to return a write.
const aliasDeadline = 30 * time.Second

// administration is the part of the system that belongs to the SA and to multicast. The server
// outlives the restarts of their actors, so a panic loses nothing that hosts have registered.
type administration struct {
	sa                 *sa.Server
	saBell, groupsBell bell
	// routed is nil until this term as master has routes.
	routed atomic.Pointer[routedView]
	// smInfos is the election's list of managers, this one first.
	smInfos atomic.Pointer[[]mad.SMInfo]

	// Only the sweeper uses these. Restored means that this term began with the hosts' groups known.
	saTerm            uint64
	serving, restored bool
}

type routedView struct {
	Net    *subnet.Subnet
	Policy *policy.Policy
	term   uint64
}

// A bell wakes an actor from any goroutine, with at most one message waiting.
type bell struct {
	pid     *actor.PID
	ringing atomic.Bool
}

func (b *bell) ring(root *actor.RootContext, message any) {
	if !b.ringing.Swap(true) {
		root.Send(b.pid, message)
	}
}

// startAdministration makes the server and spawns its two actors.
func (s *system) startAdministration(spawn func(kind string, produce actor.Producer) *actor.PID) {
	s.sa = sa.New(sa.Options{
		Port: s.port, Log: s.Log, Metrics: s.Metrics.SA, Managers: s.managers, MFT: s.Status.MFT,
		Wake:          func() { s.saBell.ring(s.root, messages.Administer{}) },
		GroupsChanged: s.regroup,
	})
	s.saBell.pid = spawn("sa", func() actor.Actor { return &saActor{system: s} })
	s.groupsBell.pid = spawn("multicast", func() actor.Actor { return &multicastActor{system: s} })
}

func (s *system) Administrator() *sa.Server { return s.sa }

func (s *system) regroup() { s.groupsBell.ring(s.root, messages.Regroup{}) }

func (s *system) managers() []mad.SMInfo {
	if list := s.smInfos.Load(); list != nil {
		return *list
	}
	return nil
}

// takeOverSA is called by the sweeper whenever it is elected.
func (s *system) takeOverSA() {
	if !s.serving {
		s.serving, s.restored = true, s.sa.TakeOver(s.policy.Load())
	}
}

// publishSA is called by the sweeper, while it is master.
func (s *system) publishSA(net *subnet.Subnet, p *policy.Policy) {
	if s.sa.Publish(net, p); net.Routed {
		s.routed.Store(&routedView{net, p, s.saTerm})
		s.regroup()
	}
}

// resignSA is called by the sweeper when a term ends.
func (s *system) resignSA() {
	s.saTerm++
	s.serving = false
	s.routed.Store(nil)
	s.sa.Resign()
	s.regroup()
}

// The saActor does what is left when a request has been answered: it sends Reports, writes alias
// GUIDs to their ports and keeps time. Requests themselves never pass through a mailbox.
type saActor struct {
	*system
	tick, report alarm
	writes       map[*smp.Batch]sa.AliasWrite
	writingSince time.Time
	// resting keeps a port that does not answer from being asked again before the next tick.
	resting bool
}

func (a *saActor) Receive(ctx actor.Context) {
	switch m := ctx.Message().(type) {
	case *actor.Started:
		a.writes = map[*smp.Batch]sa.AliasWrite{}
		a.tick.set(ctx, sa.TickInterval)
	case *actor.Restarting, *actor.Stopping:
		a.tick.stop()
		a.report.stop()
		a.abandonWrites(ctx)
		return
	case messages.Administer:
		a.saBell.ringing.Store(false)
		a.sendReports(ctx)
	case messages.Exchanged:
		for _, b := range m.Batches {
			if w, ok := a.writes[b]; ok {
				delete(a.writes, b)
				a.sa.AliasWritten(w, !b.Ops[0].Lost)
				a.resting = a.resting || b.Ops[0].Lost
			}
		}
	case *ring:
		if a.report.rang(m) {
			a.sendReports(ctx)
		}
		if !a.tick.rang(m) {
			return
		}
		a.tick.set(ctx, sa.TickInterval)
		a.sa.Tick()
		if a.resting = false; time.Since(a.writingSince) > aliasDeadline {
			a.abandonWrites(ctx)
		}
	default:
		return
	}
	if len(a.writes) == 0 && !a.resting {
		a.writeAliases(ctx)
	}
}

func (a *saActor) sendReports(ctx actor.Context) {
	again := a.sa.SendReports()
	if again > 0 {
		a.report.set(ctx, again)
	}
}

func (a *saActor) writeAliases(ctx actor.Context) {
	var batches []*smp.Batch
	for _, w := range a.sa.AliasWrites() {
		a.writes[w.Batch], batches = w, append(batches, w.Batch)
	}
	if len(batches) > 0 {
		a.writingSince = time.Now()
		ctx.Send(a.madio, messages.Exchange{Owner: ctx.Self(), Batches: batches})
	}
}

func (a *saActor) abandonWrites(ctx actor.Context) {
	if len(a.writes) > 0 {
		ctx.Send(a.madio, messages.Withdraw{Owner: ctx.Self()})
	}
	for _, w := range a.writes {
		a.sa.AliasWritten(w, false)
	}
	clear(a.writes)
}
