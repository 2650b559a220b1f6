// Package daemontest runs whole managers on the embedded fabric, for tests and benchmarks.
// It works inside a testing/synctest bubble, where time costs nothing.
package daemontest

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/weft-sm/weft/actors"
	"github.com/weft-sm/weft/hw"
	"github.com/weft-sm/weft/hw/sim"
	"github.com/weft-sm/weft/hw/topology"
	"github.com/weft-sm/weft/internal/perfmgr"
	"github.com/weft-sm/weft/internal/policy"
	"github.com/weft-sm/weft/internal/policy/config"
	"github.com/weft-sm/weft/internal/process"
	"github.com/weft-sm/weft/internal/state/shared"
	"github.com/weft-sm/weft/internal/state/statedir"
	"github.com/weft-sm/weft/internal/telemetry/metrics"
	"github.com/weft-sm/weft/internal/telemetry/status"
)

// patience bounds every wait, so that a test fails with the log and does not hang.
const patience = 5 * time.Minute

// A Fabric is an embedded fabric and the topology that it was built from.
type Fabric struct {
	*sim.Fabric
	Design *topology.Fabric
	// Wrap, if not nil, stands between later managers and their port.
	Wrap func(hw.Transport) hw.Transport
	// Etcd, if not nil, connects later managers to one.
	Etcd func() shared.Backend
	t    testing.TB
}

// Load returns the topology of a file or spec.
func Load(t testing.TB, source string) *topology.Fabric {
	t.Helper()
	design, err := topology.Load(source)
	if err != nil {
		t.Fatal(err)
	}
	return design
}

// NewFabric powers on a fabric, which is closed when the test ends.
func NewFabric(t testing.TB, design *topology.Fabric, options sim.Options) *Fabric {
	t.Helper()
	f, err := sim.New(design, options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { f.Close() })
	return &Fabric{Fabric: f, Design: design, t: t}
}

// Up starts a manager with some options on a cold fabric, and waits until the subnet is up.
func Up(t testing.TB, source string, options ...string) (*Fabric, *Daemon) {
	t.Helper()
	f := NewFabric(t, Load(t, source), sim.Options{})
	d := f.Start(f.Design.Origin, statedir.Memory(), options...)
	d.WaitUp()
	return f, d
}

// Node finds a node of the design by its description or name.
func (f *Fabric) Node(name string) int32 {
	f.t.Helper()
	for i, n := range f.Design.Nodes {
		if n.Description == name || n.Name == name {
			return int32(i)
		}
	}
	f.t.Fatalf("no node is called %q", name)
	return 0
}

// End names a port of the design.
func (f *Fabric) End(name string, port uint8) topology.End {
	f.t.Helper()
	return topology.End{Node: f.Node(name), Port: port}
}

// A Daemon is a running manager.
type Daemon struct {
	process.Manager
	process.Services
	Logs *observer.ObservedLogs
	t    testing.TB
	stop sync.Once
}

// Start runs a manager at a port until the test ends. Each option is a line of opensm.conf,
// such as "lmc 2", or "once".
func (f *Fabric) Start(at topology.End, state *statedir.Dir, options ...string) *Daemon {
	f.t.Helper()
	flags, once := new(config.Flags), false
	flags.Set("dump_files_dir", f.t.TempDir())
	for _, option := range options {
		if name, value, _ := strings.Cut(option, " "); name == "once" {
			once = true
		} else {
			flags.Set(name, value)
		}
	}
	core, logs := observer.New(zap.InfoLevel)
	log, m := zap.New(core), metrics.New()
	d := &Daemon{Logs: logs, t: f.t, Services: process.Services{
		Log: log, Metrics: m, Status: status.New(log, m), State: state, Flags: flags, Counters: new(perfmgr.Monitor),
		OpenReadOnly: func() (hw.Transport, error) { return f.Attach(at) },
		Open: func() (hw.Transport, error) {
			t, err := f.Attach(at)
			if err == nil && f.Wrap != nil {
				t = f.Wrap(t)
			}
			return t, err
		},
	}}
	if f.Etcd != nil {
		d.Etcd = f.Etcd()
	}
	p, err := policy.Load(flags, nil)
	if err == nil {
		p.Config.Once = once
		p, err = p.Resume(state)
	}
	if err == nil {
		err = d.Admit(p)
	}
	if err == nil {
		d.Manager, err = actors.Start(d.Services, p)
	}
	if err != nil {
		f.t.Fatal(err)
	}
	f.t.Cleanup(func() {
		d.Stop()
		time.Sleep(2 * time.Millisecond) // a dead letter leaves a goroutine of the library for 1 ms
		if f.t.Failed() {
			f.t.Logf("the end of the manager's log:\n%s", d.LogText(60))
		}
	})
	return d
}

// Stop ends the manager without a handover, as kill -9 would. It may be called again.
func (d *Daemon) Stop() { d.stop.Do(d.Manager.Stop) }

// Until waits for a condition, which is asked again whenever the status changes.
func (d *Daemon) Until(what string, condition func() bool) {
	d.t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	if d.Status.Wait(ctx, condition) != nil {
		d.t.Fatalf("gave up waiting until %s; the faults are %v", what, d.Status.Faults())
	}
}

// WaitUp waits until the manager reports the subnet up, and no sweep is running.
func (d *Daemon) WaitUp() {
	d.t.Helper()
	d.Until("the subnet is up", func() bool { s := d.Status.State(); return s.Up && s.Phase == "" })
}

// Logged counts the log lines that contain a text.
func (d *Daemon) Logged(text string) int { return d.Logs.FilterMessageSnippet(text).Len() }

// LogText returns the last lines of the log.
func (d *Daemon) LogText(lines int) string {
	var text strings.Builder
	all := d.Logs.All()
	for _, entry := range all[max(len(all)-lines, 0):] {
		text.WriteString(entry.Time.Format("15:04:05.000 ") + entry.Message)
		if len(entry.Context) > 0 {
			fmt.Fprint(&text, " ", entry.ContextMap())
		}
		text.WriteByte('\n')
	}
	return text.String()
}
