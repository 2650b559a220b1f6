package actors

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/asynkron/protoactor-go/actor"
	"go.uber.org/zap"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/madio/task"
	"github.com/weft-sm/weft/internal/policy/config"
	"github.com/weft-sm/weft/internal/process"
	"github.com/weft-sm/weft/internal/sa"
	"github.com/weft-sm/weft/internal/sm/discovery"
	"github.com/weft-sm/weft/internal/sm/linkpolicy"
	"github.com/weft-sm/weft/internal/sm/sweep"
	"github.com/weft-sm/weft/internal/subnet"
	"github.com/weft-sm/weft/internal/telemetry/metrics"
	"github.com/weft-sm/weft/internal/telemetry/status"
	"github.com/weft-sm/weft/messages"
	"github.com/weft-sm/weft/routing"
)

// The sweeper turns messages into events, asks sweep.Next what to do, and runs each phase as a task.
// It is the parent of the switch actors.
type sweeper struct {
	link
	port                             *process.Port
	sa                               *sa.Server
	status                           *status.Status
	log                              *zap.Logger
	metrics                          *metrics.Metrics
	supervisor                       *supervisor
	election, multicast, performance *actor.PID
	followUp                         *actor.PID
	traps                            *quota
	soleTree                         *atomic.Pointer[routing.MulticastTree]
	store                            *sweep.Store
	records                          *records
	links                            *linkpolicy.Links
	filter                           *sweep.TrapFilter
	wake, holds, catchUp             alarm

	state sweep.State
	// leavers are the operators who wait for multicast too, once their sweep has ended.
	leavers map[chan<- error]bool
	// serving means that the SA has taken over, and published is the last snapshot that it was given.
	serving   bool
	published *subnet.Subnet
	// generation stamps each request of the running sweep, so that late replies are known.
	generation uint64
	// ctx is that of the message being handled.
	ctx actor.Context
	sweeperTerm
}

// sweeperTerm is forgotten with the fabric.
type sweeperTerm struct {
	term    *sweep.Term
	task    *task.Task
	results []sweep.Event
	// switches holds the switch actors by node index. It is never changed once it is shared.
	switches []*actor.PID
	guids    []uint64
	// These are what the task may be waiting for.
	verdict    *messages.Elected
	delegation *delegation
	computing  bool
	// These are the generations of the calculations that run beside the sweeps.
	survey    uint64
	proposals [sweep.Purposes]uint64
	// latest is the last snapshot, even if it is one of an isolated manager.
	latest *subnet.Subnet
}

func (w *sweeper) Receive(ctx actor.Context) {
	w.ctx = ctx
	w.decide(w.events(ctx.Message())...)
	for w.task != nil {
		w.task.Resume()
		if w.task.Running() {
			break
		}
		w.task = nil
		w.decide(w.results...)
	}
	w.flush(ctx)
}

// events takes in a message, and returns what it means for sweeping.
func (w *sweeper) events(message any) []sweep.Event {
	one := func(e sweep.Event) []sweep.Event { return []sweep.Event{e} }
	ask := func(r sweep.Request, done chan<- error) sweep.Event {
		r.Waiters = []chan<- error{done}
		return sweep.Asked{Request: r}
	}
	switch m := message.(type) {
	case *actor.Started:
		w.followRecords()
		return []sweep.Event{sweep.Loaded{Policy: w.policy.Load()}, w.followJobs(), sweep.Rediscover{Cause: "start"}}
	case *actor.Restarting:
		return one(sweep.Suspend{Why: errors.New("the sweeper has restarted")})
	case *actor.Stopping:
		w.holds.stop()
		return one(sweep.Stop{Why: errors.New("the sweeper has stopped")})
	case *messages.Alarm:
		w.catchUp.take(m)
		if w.wake.take(m) {
			return one(sweep.Woken{})
		} else if w.holds.take(m) {
			return w.review()
		}
	case messages.Trap:
		w.traps.Add(-1)
		return w.trapped(m)
	case messages.PortChanged:
		if m.Present {
			return one(sweep.Rediscover{Cause: "the local port is back"})
		}
		return one(sweep.Suspend{Why: errors.New("the local port is away")})
	case messages.Discover:
		if m.TakeOver {
			w.yield(true)
		}
		return one(sweep.Rediscover{Cause: m.Cause})
	case messages.Resweep:
		return one(sweep.Noticed{Request: sweep.Request{Scope: discovery.Scope{All: discovery.Ports}}.Because(m.Cause)})
	case messages.StandBy:
		w.yield(m.Standby)
		return one(sweep.Suspend{Why: fmt.Errorf("%w: %s", sweep.ErrNotMaster, m.Cause)})
	case messages.SwitchRestarted:
		return w.switchRestarted(m.Switch)
	case messages.Surveyed:
		if m.Generation == w.survey {
			w.status.SetFaults("balance", m.Faults)
			return one(sweep.Surveyed{})
		}
	case messages.Polled:
		w.links.NoteErrors(m.Excesses, w.config(), time.Now())
		return w.review()
	case messages.Pardon:
		w.links.Pardon(m.Place, m.ErrorsOnly)
		defer func() { m.Done <- nil }()
		return w.review()
	case messages.Proposed:
		if m.Generation == w.proposals[m.Purpose] {
			return one(m.Proposed)
		}
	case messages.Ping:
		m.Done <- nil
	case messages.Sweep:
		return one(ask(m.Request, m.Done))
	case messages.Pause:
		w.status.Update(func(s *status.State) { s.Paused = m.On })
		m.Done <- nil
		return one(sweep.Pause{On: m.On})
	case messages.Waiting:
		return w.followRecords()
	case messages.Stored:
		if m.Multicast {
			w.leavers[m.Done] = true
		}
		return append(w.followRecords(), sweep.Awaited{Done: m.Done, Balanced: m.Balanced})
	case messages.Fit:
		return append(w.followRecords(), sweep.FitAwaited{Done: m.Done})
	case messages.Apply:
		w.ctx.Send(w.election, messages.Poll{})
		return slices.Concat(one(ask(sweep.Request{Release: m.Reload}.Because(m.Cause), m.Done)), w.followPolicy(m.Cause), w.review())
	case messages.Resign:
		w.ctx.Send(w.election, m)
		return one(sweep.Stop{Why: errors.New("the manager is stopping")})
	default:
		w.takeReply(m)
	}
	return nil
}

// decide does the work that some events call for.
func (w *sweeper) decide(events ...sweep.Event) {
	if len(events) == 0 {
		return
	}
	wake := w.state.Wake()
	var work sweep.Work
	w.state, work = sweep.Next(w.state, events, time.Now())
	if work.Ended != nil {
		w.ended(work.Ended)
	}
	if work.Overdue != nil {
		w.log.Error(work.Overdue.Error())
	}
	var configured *subnet.Subnet
	if work.Exit != nil && work.Exit.Master {
		configured = w.latest
	}
	if work.Forget {
		w.forget(work.Ended)
	}
	for _, answer := range work.Answers {
		w.answer(answer)
	}
	if work.Exit != nil {
		w.ctx.Send(w.followUp, messages.LastSweep{Subnet: configured, Err: cmp.Or(work.Exit.Err, work.Exit.Planned.Refused)})
	}
	if work.Begin {
		w.begin()
	}
	if work.Start {
		term, state := w.term, w.state
		w.beginPhase(&state.Running)
		w.arrange(&state.Running)
		w.task = task.New(func(*task.Task) { w.results = term.Run(state) })
	}
	if work.Survey {
		w.generation++
		survey, generation := w.term.Survey(&w.state), w.generation
		w.survey = generation
		w.offload(func() any { return messages.Surveyed{Generation: generation, Faults: survey()} })
	}
	for purpose, start := range work.Propose {
		if start {
			w.generation++
			propose, generation := w.term.Propose(sweep.Purpose(purpose)), w.generation
			w.proposals[purpose] = generation
			w.offload(func() any { return messages.Proposed{Generation: generation, Proposed: propose()} })
		}
	}
	if w.state.Wake() != wake || !w.wake.isSet() {
		w.wake.setAt(w.ctx, w.state.Wake())
	}
}

func (w *sweeper) begin() {
	if w.term == nil {
		w.term = sweep.NewTerm(w, w.status, w.store, w.links)
	}
	w.term.Written, w.term.Ports = 0, 0
	w.status.BeginSweep(w.state.Running.Cause())
	w.announce(messages.SweepBegan{})
}

// arrange keeps other work away from a repair and from the phases of a bring-up that wait for the processors, and gives it
// to one that waits for the wire. At the sweep's end it would hold up the first repair.
func (w *sweeper) arrange(s *sweep.Sweep) {
	if s.First && (s.Phase == sweep.Route || s.Phase == sweep.Report) || !s.Trapped.IsZero() && s.Phase == sweep.Discover {
		process.PutOffCollection()
	}
	if s.First && s.Phase == sweep.Program {
		w.Beside(w.status.SaveCabling)
	}
}

func (w *sweeper) announce(message any) {
	w.ctx.Send(w.election, message)
	w.ctx.Send(w.performance, message)
	w.ctx.Send(w.followUp, message)
}

// forget ends the term, and sends nothing more until the next begins.
func (w *sweeper) forget(last *sweep.Outcome) {
	w.generation++
	w.cancel(w.ctx, w.task)
	w.replaceSwitches(nil, nil)
	w.sweeperTerm = sweeperTerm{}
	w.records.published.Store(nil)
	w.records.shared.Follow()
	w.ctx.Send(w.multicast, messages.Published{})
	w.announce(messages.SweepEnded{})
	w.reportForgotten(last)
}

// yield makes way for another master. Only that ends what hosts have registered.
func (w *sweeper) yield(standby bool) {
	w.sa.Resign()
	w.sa.StandBy()
	w.serving, w.published = false, nil
	if standby {
		w.store.StandBy()
		w.status.SetFaults("kept keys", nil)
	}
}

// LocalGUID implements sweep.Actors.
func (w *sweeper) LocalGUID() uint64 { return w.port.LocalPort().GUID }

func (w *sweeper) trapped(m messages.Trap) []sweep.Event {
	w.noteBadLink(&m)
	p, key := m.Packet, w.config().MKeys().Shared()
	notice, from := mad.Notice(*p.MAD.Data()), p.Peer.LID
	if net := w.latest; net != nil {
		p.Peer.LID = cmp.Or(from, net.Port(net.Local).LID)
		if e, known := net.ByLID(p.Peer.LID); known {
			key = net.Port(e).MKey
		}
	}
	p.MAD.Respond(0)
	p.MAD.SetMKey(key)
	send(w.port, w.log, p)
	if notice.Generic() && notice.Number() == mad.TrapLocalChange {
		w.ctx.Send(w.election, messages.Poll{})
	}
	if w.term == nil {
		return nil
	}
	if notice.VPortTrap() == 0 { // subscribers may not know of a host's guests
		w.sa.Forward(&notice)
	}
	noticed, matters := w.filter.Notice(w.latest, &notice, from, m.At)
	ignored := notice.VPortTrap() != 0 && w.config().VirtEnabled == config.IgnoreVPorts
	if !matters || ignored || !w.config().SweepOnTrap {
		return nil
	}
	return []sweep.Event{noticed}
}
