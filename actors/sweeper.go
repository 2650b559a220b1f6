package actors

import (
	"errors"
	"fmt"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/weft-sm/weft/internal/madio/task"
	"github.com/weft-sm/weft/internal/sm/discovery"
	"github.com/weft-sm/weft/internal/sm/sweep"
	"github.com/weft-sm/weft/internal/telemetry/status"
	"github.com/weft-sm/weft/messages"
)

// The sweeper runs one sweep at a time, and folds whatever happens meanwhile into the next.
// It is the parent of the switch actors.
type sweeper struct {
	*system
	// ctx is that of the message being handled.
	ctx    actor.Context
	wire   *wire
	store  *sweep.Store
	avoids *sweep.Avoids
	// term is nil unless this manager is master or finding out whether it is.
	term  *sweep.Term
	staff roster
	// suspended is why no sweep may run, or nil.
	suspended error
	retired   bool

	pending, running *sweep.Request
	task             *task.Task
	result           sweep.Result
	// verbose logs the phases of the running sweep.
	verbose bool
	// generation stamps each request of the running sweep, so that late replies are known.
	generation uint64
	verdict    *messages.Elected
	delegation *delegation
	computing  bool
	deadline   alarm

	schedule
}

func newSweeper(s *system) actor.Producer {
	return func() actor.Actor {
		// Replies to an earlier incarnation must not match.
		return &sweeper{system: s, wire: newWire(s), generation: s.incarnations.Add(1) << 40}
	}
}

func (w *sweeper) Receive(ctx actor.Context) {
	w.ctx = ctx
	switch m := ctx.Message().(type) {
	case *actor.Started:
		store, drained := sweep.OpenStore(w.State, w.Status)
		w.store, w.avoids = store, sweep.NewAvoids(w.Status, drained)
		w.beginTerm("start")
	case *actor.Restarting, *actor.Stopping:
		w.retired = true
		w.suspend(errors.New("the sweeper has stopped"))
		return
	case *ring:
		w.wake(m)
	case command:
		m.run(w)
	case messages.Trap:
		w.trapQuota.release()
		w.trapped(&m)
	case messages.PortChanged:
		if w.suspend(errors.New("the local port is away")); m.Present {
			w.beginTerm("the local port is back")
		}
	case messages.Discover:
		w.beginTerm(m.Cause)
	case messages.StandBy:
		w.suspend(fmt.Errorf("%w: %s", sweep.ErrNotMaster, m.Cause))
	case messages.SwitchRestarted:
		if int(m.Keeper) < len(w.staff) && w.staff[m.Keeper].guid == m.GUID {
			w.delegation.lose(m.Keeper)
			w.later(w.term.Restarted(m.GUID), true)
		}
	default:
		w.takeReply(m)
	}
	w.advance()
	w.wire.flush(ctx)
}

// takeReply records what the running sweep may be waiting for.
func (w *sweeper) takeReply(message any) {
	switch m := message.(type) {
	case messages.Exchanged:
		w.wire.returned(m)
	case messages.Elected:
		if m.Generation == w.generation {
			w.verdict = &m
		}
	case messages.StepDone:
		if m.Generation == w.generation {
			w.delegation.finish(m.Outcome)
		}
	case computed:
		if m.generation == w.generation {
			w.computing = false
		}
	case *surveyed:
		w.surveyEnded(m)
	}
}

// request folds work into the next sweep.
func (w *sweeper) request(r *sweep.Request) {
	switch {
	case w.suspended != nil:
		r.Answer(w.suspended)
	case w.pending == nil:
		w.pending = r
	default:
		w.pending.Merge(r)
	}
}

// advance resumes the running sweep, and starts the pending one when it has ended.
func (w *sweeper) advance() {
	for w.task != nil || w.pending != nil {
		if w.task == nil {
			w.start()
		}
		if w.task.Resume(); w.task.Running() {
			return
		}
		request, result := w.running, w.result
		w.task, w.running = nil, nil
		w.deadline.stop()
		w.finish(request, &result)
	}
}

func (w *sweeper) start() {
	w.running, w.pending = w.pending, nil
	term, request, policy := w.term, w.running, w.policy.Load()
	w.verbose = len(term.Net().Nodes) == 0 || request.Scope.All == discovery.Everything && len(request.Waiters) > 0
	w.task = task.New(func(*task.Task) { w.result = term.Run(request, policy) })
}

// beginTerm forgets the fabric, and finds out afresh what it is and who its master is.
func (w *sweeper) beginTerm(cause string) {
	if w.retired {
		return
	}
	w.suspend(errors.New("the sweep was abandoned: " + cause))
	w.suspended, w.term = nil, sweep.NewTerm(w, w.Status, w.store, w.avoids)
	w.request(&sweep.Request{Causes: []string{cause}})
}

// suspend ends the term, and sends nothing more until the next begins.
func (w *sweeper) suspend(why error) {
	w.generation++
	w.task.Cancel()
	w.wire.withdraw(w.ctx)
	w.replaceStaff(nil)
	if !w.retired { // a manager that is stopping answers to the last, and then dumps its database
		w.resignSA()
	}
	for _, r := range []*sweep.Request{w.running, w.pending} {
		if r != nil {
			r.Answer(why)
		}
	}
	w.task, w.running, w.pending, w.term, w.suspended = nil, nil, nil, nil, why
	w.deadline.stop()
	w.stopSchedule()
	w.Status.Update(func(s *status.State) { s.Up, s.Phase = false, "" })
	w.Status.SetFaults("sweep", nil)
	w.Status.SetFaults("balance", nil)
}

// retire stops sweeping for good.
func (w *sweeper) retire(done chan<- error) {
	w.retired = true
	w.suspend(errors.New("the manager is stopping"))
	done <- nil
}

// overdue abandons a sweep whose phase has passed its deadline. What the switches hold is then
// unknown, so the next sweep reads it.
func (w *sweeper) overdue() {
	cause := fmt.Sprintf("the %s phase passed its deadline", w.Status.State().Phase)
	if w.policy.Load().Config.Once {
		w.end(errors.New(cause))
	}
	w.Log.Error(cause)
	w.beginTerm(cause)
}
