package actors

import (
	"context"
	"errors"
	"os"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/weft-sm/weft/hw"
	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/operator/api"
	"github.com/weft-sm/weft/internal/operator/audit"
	"github.com/weft-sm/weft/internal/perfmgr"
	"github.com/weft-sm/weft/internal/policy"
	"github.com/weft-sm/weft/internal/policy/config"
	"github.com/weft-sm/weft/internal/process"
	"github.com/weft-sm/weft/internal/state/statedir"
	"github.com/weft-sm/weft/internal/telemetry/metrics"
	"github.com/weft-sm/weft/internal/telemetry/status"
)

const (
	// A rehearsal waits for timers of up to soon. So a part that fails is tried four times, as with --once.
	soon = 100 * time.Millisecond
	// restCheck is how long a manager must have done nothing to be at rest.
	restCheck = 5 * time.Millisecond
)

// PreviewTakeover implements control.Commands. The actors have no part in it.
func (m *manager) PreviewTakeover(ctx context.Context) (api.TakeoverPreview, error) {
	if err := m.shared.Sync(); err != nil {
		return api.TakeoverPreview{}, err
	}
	port, err := m.OpenReadOnly()
	if err != nil {
		return api.TakeoverPreview{}, err
	}
	p := m.composer.Own()
	return audit.Preview(ctx, port, audit.Options{Policy: p, State: m.State, Rehearse: Rehearsal(p, m.State)})
}

// Rehearsal returns the way to try a manager with a policy out. It changes only copies of the stored state.
func Rehearsal(p *policy.Policy, stored *statedir.Dir) audit.Rehearsal {
	return func(ctx context.Context, open func() (hw.Transport, error), handOver func()) (*audit.Rehearsed, error) {
		if p.Config.SMInactive {
			return nil, errors.New("sm_inactive keeps it out of the election")
		}
		state, err := stored.Copy()
		if err != nil {
			return nil, err
		}
		dumps, err := os.MkdirTemp("", "weft")
		if err != nil {
			return nil, err
		}
		defer os.RemoveAll(dumps)
		log, meters, executor := zap.NewNop(), metrics.New(), new(watchedExecutor)
		shown := status.New(log, meters)
		m, err := Start(process.Services{
			Log: log, Metrics: meters, Status: shown, State: state, Counters: new(perfmgr.Monitor), Open: open, Executor: executor, Flags: new(config.Flags),
		}, hurried(*p, dumps))
		if err != nil {
			return nil, err
		}
		defer m.Stop()
		if err = executor.awaitRest(ctx, m); err == nil && shown.State().SM == mad.SMStandby {
			handOver()
			if err = shown.Wait(ctx, func() bool { return shown.State().SM != mad.SMStandby }); err == nil {
				err = executor.awaitRest(ctx, m)
			}
		}
		return &audit.Rehearsed{Up: shown.State().Up, Faults: shown.Faults(), Events: shown.Events(0)}, err
	}
}

// hurried returns a policy under which what would follow a takeover follows at once, and what only recurs is left out.
func hurried(p policy.Policy, dumps string) *policy.Policy {
	c := *p.Config
	c.RebalanceDelay, c.SweepInterval, c.Perfmgr, c.Once = 0, 0, false, false
	c.SMPriority, c.SMInfoPollingTimeout, c.DumpFilesDir = 0, time.Second, dumps
	p.Config = &c
	return &p
}

// A watchedExecutor knows when no actor has anything to do, now or soon.
type watchedExecutor struct {
	process.Goroutines
	mu           sync.Mutex
	begun, ended int
}

// begin counts a piece of work, and returns the function that ends it.
func (e *watchedExecutor) begin() (end func()) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.begun++
	return sync.OnceFunc(func() {
		e.mu.Lock()
		defer e.mu.Unlock()
		e.ended++
	})
}

func (e *watchedExecutor) Go(work func()) {
	end := e.begin()
	e.Goroutines.Go(func() { work(); end() })
}

func (e *watchedExecutor) Bulk(work func()) {
	end := e.begin()
	e.Goroutines.Bulk(func() { work(); end() })
}

func (e *watchedExecutor) After(d time.Duration, wake func()) (stop func() bool) {
	if d > soon {
		return e.Goroutines.After(d, wake)
	}
	end := e.begin()
	cancel := e.Goroutines.After(d, func() { wake(); end() })
	return func() bool {
		defer end()
		return cancel()
	}
}

func (e *watchedExecutor) awaitRest(ctx context.Context, m process.Manager) error {
	for rested := -1; ; {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case err := <-m.Ended():
			return err
		case <-time.After(restCheck):
		}
		e.mu.Lock()
		begun, ended := e.begun, e.ended
		e.mu.Unlock()
		if begun == rested {
			return nil
		}
		rested = ended
	}
}
