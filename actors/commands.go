package actors

import (
	"context"
	"errors"
	"strconv"

	"github.com/weft-sm/weft/internal/policy"
	"github.com/weft-sm/weft/internal/sm/discovery"
	"github.com/weft-sm/weft/internal/sm/sweep"
	"github.com/weft-sm/weft/internal/subnet"
	"github.com/weft-sm/weft/internal/telemetry/status"
	"github.com/weft-sm/weft/internal/text/exit"
)

// A command is an operator's request, queued into the sweeper's mailbox like any other event.
type command struct{ run func(*sweeper) }

// command has the sweeper do something, and waits for the one outcome that it sends to done.
func (s *system) command(ctx context.Context, do func(w *sweeper, done chan<- error)) error {
	done := make(chan error, 1)
	s.root.Send(s.sweeper, command{func(w *sweeper) { do(w, done) }})
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// ask requests a sweep, whose outcome goes to done.
func (w *sweeper) ask(r sweep.Request, cause string, done chan<- error) {
	r.Causes, r.Waiters = []string{cause}, []chan<- error{done}
	w.request(&r)
}

func (s *system) sweep(ctx context.Context, r sweep.Request, cause string) error {
	return s.command(ctx, func(w *sweeper, done chan<- error) { w.ask(r, cause, done) })
}

func (s *system) Ping(ctx context.Context) error {
	return s.command(ctx, func(_ *sweeper, done chan<- error) { done <- nil })
}

func (s *system) Resweep(ctx context.Context, light bool) error {
	depth := discovery.Everything
	if light {
		depth = discovery.Poll
	}
	return s.sweep(ctx, sweep.Request{Scope: discovery.Scope{All: depth}, Elect: !light}, "the operator asked for a sweep")
}

func (s *system) Reroute(ctx context.Context) error {
	return s.sweep(ctx, sweep.Request{Reroute: true}, "the operator asked for fresh routes")
}

func (s *system) UpdateDescriptions(ctx context.Context) error {
	return s.sweep(ctx, sweep.Request{Scope: discovery.Scope{All: discovery.Everything}}, "the operator asked for descriptions")
}

func (s *system) SetSweeping(ctx context.Context, on bool) error {
	return s.command(ctx, func(w *sweeper, done chan<- error) {
		wasPaused := w.Status.State().Paused
		w.Status.Update(func(state *status.State) { state.Paused = !on })
		if on && wasPaused { // traps and retries have been ignored meanwhile
			w.request(&sweep.Request{
				Scope: discovery.Scope{All: discovery.Everything}, Rebalance: w.missedRebalance, Causes: []string{"sweeps were turned on"},
			})
			w.missedRebalance = false
		}
		done <- nil
	})
}

func (s *system) SetPriority(ctx context.Context, priority uint8) error {
	return s.Set(ctx, "sm_priority", strconv.Itoa(int(priority)))
}

func (s *system) Drain(ctx context.Context, place status.Place) error {
	return s.changeDrained(ctx, "the operator drained a cable or switch", false, func(w *sweeper) error {
		return w.avoids.Drain(w.term.Net(), place)
	})
}

func (s *system) Undrain(ctx context.Context, place status.Place) error {
	return s.changeDrained(ctx, "the operator undrained a cable or switch", true, func(w *sweeper) error {
		return w.avoids.Undrain(place)
	})
}

func (s *system) changeDrained(ctx context.Context, cause string, reroute bool, change func(*sweeper) error) error {
	err := s.command(ctx, func(w *sweeper, done chan<- error) {
		if w.suspended != nil {
			done <- w.suspended
		} else if err := change(w); err != nil {
			done <- exit.BadInput(err)
		} else {
			w.store.SaveDrained(w.avoids.Drained())
			w.ask(sweep.Request{Reroute: reroute}, cause, done)
		}
	})
	if notUp, ok := errors.AsType[*sweep.NotUpError](err); ok && notUp.Routed {
		return nil // a large fabric always has some host that is unwell
	}
	return err
}

func (s *system) Reload(ctx context.Context) error {
	return s.changePolicy(ctx, "the files were reloaded", func(old *policy.Policy) (*policy.Policy, error) {
		next, err := policy.Load(s.Flags, old)
		if err == nil {
			err = s.Admit(next)
		}
		if s.Status.SetFaults("reload", nil); err != nil {
			s.Status.SetFaults("reload", []subnet.Fault{{
				Kind: "reload", Severity: subnet.Error, Message: "the reload was refused, and the last good policy stays: " + err.Error(),
			}})
		}
		return next, err
	})
}

func (s *system) Set(ctx context.Context, name, value string) error {
	err := s.changePolicy(ctx, "the operator set an option", func(old *policy.Policy) (*policy.Policy, error) {
		return old.With(name, value)
	})
	if _, ok := errors.AsType[*sweep.NotUpError](err); ok {
		return nil // the option is in force all the same
	}
	return err
}

// changePolicy puts another policy in force, and returns once the fabric has it.
func (s *system) changePolicy(ctx context.Context, cause string, change func(*policy.Policy) (*policy.Policy, error)) error {
	s.editing.Lock()
	next, err := change(s.policy.Load())
	if err == nil {
		s.policy.Store(next)
	}
	s.editing.Unlock()
	if err != nil {
		return exit.BadInput(err)
	}
	err = s.command(ctx, func(w *sweeper, done chan<- error) {
		w.Status.SetPolicy(w.policy.Load())
		w.interval.stop() // the sweep sets it again
		w.ask(sweep.Request{Elect: w.policy.Load().Config.SMPriority != w.Status.State().Priority}, cause, done)
		w.ctx.Send(w.election, policyChanged{})
	})
	if errors.Is(err, sweep.ErrNotMaster) {
		return nil // it applies once this manager is master
	}
	return err
}

// policyChanged tells an actor that system.policy has been replaced.
type policyChanged struct{}
