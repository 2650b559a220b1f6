package actors

import (
	"context"
	"errors"
	"strconv"

	"go.uber.org/zap"

	"github.com/weft-sm/weft/internal/policy"
	"github.com/weft-sm/weft/internal/sm/discovery"
	"github.com/weft-sm/weft/internal/sm/linkpolicy"
	"github.com/weft-sm/weft/internal/sm/sweep"
	"github.com/weft-sm/weft/internal/state/shared"
	"github.com/weft-sm/weft/internal/subnet"
	"github.com/weft-sm/weft/internal/telemetry/status"
	"github.com/weft-sm/weft/internal/text/exit"
	"github.com/weft-sm/weft/messages"
	"github.com/weft-sm/weft/routing"
)

// This file is control.Commands. Each runs on its caller's goroutine, and is one message to the sweeper.

// command sends the sweeper the message that build makes, and waits for the outcome.
func (m *manager) command(ctx context.Context, build func(done chan<- error) any) error {
	done := make(chan error, 1)
	m.root.Send(m.pid("sweeper"), build(done))
	return await(ctx, done)
}

// store changes shared records, and returns once they are stored. The sweeper is then sent the message that build makes.
func (m *manager) store(ctx context.Context, edit func(*shared.Tx) error, build func(done chan<- error) any) (outcome <-chan error, _ error) {
	stored, done := make(chan error, 1), make(chan error, 1)
	m.shared.Submit(edit, func(err error) {
		stored <- err
		if err == nil {
			m.root.Send(m.pid("sweeper"), build(done))
		}
	})
	return done, await(ctx, stored)
}

func await(ctx context.Context, done <-chan error) error {
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (m *manager) sweep(ctx context.Context, r sweep.Request, cause string) error {
	return m.command(ctx, func(done chan<- error) any { return messages.Sweep{Request: r.Because(cause), Done: done} })
}

func (m *manager) Ping(ctx context.Context) error {
	return m.command(ctx, func(done chan<- error) any { return messages.Ping{Done: done} })
}

func (m *manager) Resweep(ctx context.Context, light bool) error {
	depth := discovery.Tables
	if light {
		depth = discovery.Poll
	}
	return m.sweep(ctx, sweep.Request{Scope: discovery.Scope{All: depth}, Elect: !light}, "the operator asked for a sweep")
}

func (m *manager) Reroute(ctx context.Context) error {
	return m.sweep(ctx, sweep.Request{Reroute: true}, "the operator asked for fresh routes")
}

func (m *manager) Rebalance(ctx context.Context) error {
	return m.sweep(ctx, sweep.Request{Rebalance: true}, "the operator asked for a rebalance")
}

func (m *manager) UpdateDescriptions(ctx context.Context) error {
	return m.sweep(ctx, sweep.Request{Scope: discovery.Scope{All: discovery.Everything}}, "the operator asked for descriptions")
}

func (m *manager) SetSweeping(ctx context.Context, on bool) error {
	return m.command(ctx, func(done chan<- error) any { return messages.Pause{On: !on, Done: done} })
}

func (m *manager) SetPriority(ctx context.Context, priority uint8) error {
	return m.Set(ctx, "sm_priority", strconv.Itoa(int(priority)))
}

func (m *manager) Drain(ctx context.Context, place status.Place) error {
	return m.changeLinks(ctx, false, func(tx *shared.Tx, net *subnet.Subnet) error { return exit.BadInput(linkpolicy.Drain(tx, net, place)) })
}

func (m *manager) Undrain(ctx context.Context, place status.Place) error {
	return m.changeLinks(ctx, true, func(tx *shared.Tx, _ *subnet.Subnet) error { return exit.BadInput(linkpolicy.Undrain(tx, place)) })
}

func (m *manager) changeLinks(ctx context.Context, balanced bool, edit func(*shared.Tx, *subnet.Subnet) error) error {
	latest := m.published.Load()
	if latest == nil {
		return shared.ErrNotMaster
	}
	swept, err := m.store(ctx, func(tx *shared.Tx) error { return edit(tx, latest.net) },
		func(done chan<- error) any { return messages.Stored{Done: done, Balanced: balanced} })
	if err == nil {
		err = await(ctx, swept)
	}
	if notUp, ok := errors.AsType[*sweep.NotUpError](err); ok && notUp.Routed || errors.Is(err, routing.ErrLagging) {
		return nil // a large fabric always has some host that is unwell
	}
	return err
}

func (m *manager) Resign(ctx context.Context) error {
	if m.policy.Load().Config.Once {
		return errors.New("stopped before the sweep had ended")
	}
	// If this takes too long, a standby will find the port without IsSM.
	_ = m.command(ctx, func(done chan<- error) any { return messages.Resign{Done: done} })
	return nil
}

func (m *manager) readFiles() (*policy.Policy, error) {
	next, err := policy.Load(m.Flags, m.composer.Previous())
	if err != nil {
		return nil, err
	}
	return next, next.Spares(m.composer.Tenants.Tenants())
}

func (m *manager) ReadPolicy() (*policy.Policy, error) {
	next, err := m.readFiles()
	if err != nil {
		return nil, err
	}
	return next.WithShared(m.policy.Load().Partitions.Shared), nil
}

func (m *manager) Reload(ctx context.Context) error {
	done := make(chan error, 1)
	refuse := func(err error) {
		m.Status.SetFaults("reload", []subnet.Fault{{
			Kind: "reload", Severity: subnet.Error, Message: "the reload was refused, and the last good policy stays: " + err.Error(),
		}})
		done <- err
	}
	m.editing.Lock()
	next, err := m.readFiles()
	if err == nil {
		err = m.Admit(next)
	}
	m.Status.SetFaults("reload", nil)
	if err != nil {
		refuse(exit.BadInput(err))
	} else {
		m.composer.Replace(next, true, func(err error) {
			if err != nil {
				refuse(errors.Join(err, m.composer.Own().Record(m.State))) // Admit has recorded the other
				return
			}
			m.root.Send(m.pid("sweeper"), messages.Apply{Cause: "the files were reloaded", Reload: true, Done: done})
		})
	}
	m.editing.Unlock()
	err = applied(await(ctx, done))
	if err == nil && m.shared.Leading() && m.composer.Follows() {
		return errors.New("this manager has become master only since it read its files, so another partition file is in force; reload again")
	}
	return err
}

func (m *manager) Set(ctx context.Context, name, value string) error {
	m.editing.Lock()
	old := m.composer.Own()
	next, err := old.With(name, value)
	if err == nil && next.Config.SMPriority != old.Config.SMPriority {
		if err := next.RecordPriority(m.State); err != nil { // a full disk must not keep the fabric from being handed on
			m.Log.Error("the priority will not outlast a restart", zap.Error(err))
		}
	}
	if err == nil {
		m.composer.Replace(next, false, func(error) {})
	}
	m.editing.Unlock()
	if err != nil {
		return exit.BadInput(err)
	}
	err = applied(m.command(ctx, func(done chan<- error) any { return messages.Apply{Cause: "the operator set an option", Done: done} }))
	if _, ok := errors.AsType[*sweep.NotUpError](err); ok {
		return nil // the option is in force all the same
	}
	return err
}

// applied returns what a sweep's outcome means for a change of policy.
func applied(err error) error {
	if notUp, ok := errors.AsType[*sweep.NotUpError](err); ok {
		return notUp.Fresh // what was wrong before, and does not concern the change, is not its failure
	}
	if errors.Is(err, sweep.ErrNotMaster) {
		return nil // it applies once this manager is master
	}
	return err
}
