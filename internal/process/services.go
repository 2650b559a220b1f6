// Package process holds what the actors are started with and what they offer in return.
package process

import (
	"context"

	"go.uber.org/zap"

	"github.com/weft-sm/weft/hw"
	"github.com/weft-sm/weft/internal/operator/control"
	"github.com/weft-sm/weft/internal/perfmgr"
	"github.com/weft-sm/weft/internal/policy"
	"github.com/weft-sm/weft/internal/policy/config"
	"github.com/weft-sm/weft/internal/sa"
	"github.com/weft-sm/weft/internal/state/shared"
	"github.com/weft-sm/weft/internal/state/statedir"
	"github.com/weft-sm/weft/internal/telemetry/metrics"
	"github.com/weft-sm/weft/internal/telemetry/status"
)

// Services is what a manager runs on.
type Services struct {
	Log     *zap.Logger
	Metrics *metrics.Metrics
	Status  *status.Status
	State   *statedir.Dir
	// Etcd is nil unless managers share their state. The manager closes it.
	Etcd shared.Backend
	// Counters is where the performance actor leaves what it has read.
	Counters *perfmgr.Monitor
	// Open opens the local port, at start and whenever its device has come back.
	Open func() (hw.Transport, error)
	// OpenReadOnly opens it a second time, for Gets that are none of the manager's.
	OpenReadOnly func() (hw.Transport, error)
	// Executor runs the actors. Nil means goroutines.
	Executor Executor
	// Flags is the command line, which overrides the files at every reload.
	Flags *config.Flags
}

// Admit checks a policy against the stored state before it is put in force, and logs its warnings.
func (s *Services) Admit(p *policy.Policy) error {
	if err := p.Check(s.State); err != nil {
		return err
	}
	if err := p.Record(s.State); err != nil {
		s.Log.Error("the state directory does not show which partition file is in force", zap.Error(err))
	}
	for _, warning := range p.Warnings {
		s.Log.Warn(warning)
	}
	return nil
}

// A Manager is a running set of actors.
type Manager interface {
	control.Commands
	// Administrator is for looking at the multicast groups and at paths.
	Administrator() *sa.Server
	// Shared is the records that all managers of the subnet have in common.
	Shared() *shared.Store
	// Ended delivers the reason why the manager cannot go on or, with --once, the sweep's outcome.
	Ended() <-chan error
	// Resign stops sweeping and hands the fabric to a standby, if there is one.
	// With --once it fails, since the sweep did not finish.
	Resign(ctx context.Context) error
	// Stop ends the actors and closes the port.
	Stop()
	// Crash makes an actor panic, to try its supervision. The name is its kind, or a switch's GUID.
	Crash(kind string, guid uint64)
}
