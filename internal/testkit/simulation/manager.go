package simulation

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing/synctest"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/weft-sm/weft/actors"
	"github.com/weft-sm/weft/hw"
	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/perfmgr"
	"github.com/weft-sm/weft/internal/policy"
	"github.com/weft-sm/weft/internal/policy/config"
	"github.com/weft-sm/weft/internal/policy/partition"
	"github.com/weft-sm/weft/internal/process"
	"github.com/weft-sm/weft/internal/state/statedir"
	"github.com/weft-sm/weft/internal/subnet"
	"github.com/weft-sm/weft/internal/telemetry/metrics"
	"github.com/weft-sm/weft/internal/telemetry/status"
)

// A manager is the place, settings and files of one, and its daemon while that runs.
type manager struct {
	at      end
	options []string
	state   *statedir.Dir
	file    string
	// saved is the policy in its file, or nil if it has none.
	saved *partitions
	*daemon
}

type daemon struct {
	process.Manager
	status *status.Status
	port   *port
	flags  *config.Flags
	// alive ends when the daemon is stopped.
	alive context.Context
	end   context.CancelFunc
	// loaded is the policy that it has read, or nil.
	loaded *partitions
	// applies is the file of the policy in force. storing means that its last reload went to etcd first.
	applies *partitions
	policy  *policy.Policy
	storing bool
	// seated holds the seats to which the policy seatedBy gives keys.
	seated   []seat
	seatedBy *policy.Policy
	// role and judged are its state and its last sweep, as the judge last saw them.
	role   mad.SMState
	judged uint64
	// served is the last subnet whose SLs the judge has noted.
	served *subnet.Subnet
	// searched is the last in which it has looked for silent switches.
	searched *subnet.Subnet
	// tookOver is the last sweep before its role changed.
	tookOver uint64
	// stoodBy means that it has been a standby since it was started.
	stoodBy bool
}

// fileKeys are those of the partitions that files make, beside the default one.
var fileKeys = []uint16{0x10, 0x20}

// partitions is a partition file. The members of one that was cut short are among those of the whole.
type partitions struct {
	text string
	// keys holds those of each host, by its node.
	keys [][]uint16
	torn bool
}

// gives accepts nil.
func (p *partitions) gives(host end, key uint16) bool {
	return p != nil && slices.Contains(p.keys[host.Node], key)
}

// newPolicy puts hosts in and out of two tenants' partitions at random.
func (w *world) newPolicy() *partitions {
	p, defaultKey := &partitions{text: "Default=0x7fff, ipoib : ALL=full;\n", keys: make([][]uint16, len(w.design.Nodes)+guestCount)}, uint16(0xffff)
	if w.closed {
		p.text, defaultKey = "Default=0x7fff, ipoib : ALL=limited, SELF=full;\n", 0x7fff
	}
	for _, host := range w.members {
		p.keys[host.Node] = []uint16{defaultKey}
	}
	for _, key := range fileKeys {
		var members []string
		for _, host := range w.members {
			switch guid := w.guid(host); w.random.IntN(3) {
			case 0:
				members, p.keys[host.Node] = append(members, fmt.Sprintf("%#x=limited", guid)), append(p.keys[host.Node], key)
			case 1:
				members, p.keys[host.Node] = append(members, fmt.Sprintf("%#x", guid)), append(p.keys[host.Node], key|partition.Full)
			}
		}
		p.text += fmt.Sprintf("Tenant%d=%#x, defmember=full : %s;\n", key, key, strings.Join(members, ", "))
	}
	w.policies = append(w.policies, p)
	return p
}

func (w *world) save(m *manager, p *partitions) {
	if m.saved = p; p != nil {
		if digest := digestOf(p); w.files[digest] == nil || !p.torn {
			w.files[digest] = p
		}
		must(0, os.WriteFile(m.file, []byte(p.text), 0o600))
	}
}

// start runs a manager, unless it is running or refuses its files.
func (w *world) start(m *manager) {
	if m.daemon != nil {
		return
	}
	flags := new(config.Flags)
	for _, option := range append([]string{"routing_workers 1", "sa_workers 2", "dump_files_dir " + filepath.Join(w.Directory, "none")}, m.options...) {
		name, value, _ := strings.Cut(option, " ")
		flags.Set(name, value)
	}
	w.setMKeys(flags)
	if m.saved != nil {
		flags.Set("partition_config_file", m.file)
	}
	d, e, log, figures := &daemon{loaded: m.saved, flags: flags}, &executor{scheduler: w.scheduler}, w.logger(m), metrics.New()
	d.status = status.New(log, figures)
	services := process.Services{
		Log: log, Metrics: figures, Status: d.status, State: m.state, Flags: flags, Counters: new(perfmgr.Monitor), Executor: e,
		Open: func() (_ hw.Transport, err error) {
			d.port, err = openPort(w.Fabric, m.at, e)
			return d.port, err
		},
	}
	p, err := policy.Load(flags, nil)
	if err == nil {
		p, err = p.Resume(m.state)
	}
	if err == nil {
		err = services.Admit(p)
	}
	if err != nil {
		w.note("the manager at %s refuses to start: %v", w.name(m.at), strings.ReplaceAll(err.Error(), w.Directory, ""))
		return
	}
	w.note("start the manager at %s with %s", w.name(m.at), m.options[0])
	services.Etcd = w.connect(e)
	d.Manager = must(actors.Start(services, p))
	d.alive, d.end = context.WithCancel(context.Background())
	m.daemon = d
	w.followFile(m)
}

// logger fails the run if an actor panics by itself.
func (w *world) logger(m *manager) *zap.Logger {
	level := zap.ErrorLevel
	if w.Log != nil {
		level = zap.InfoLevel
	}
	encoder := zapcore.NewConsoleEncoder(zapcore.EncoderConfig{MessageKey: "message"})
	return zap.New(zapcore.NewCore(encoder, zapcore.AddSync(lineWriter(func(line string) {
		w.log(w.name(m.at), line)
		if strings.Contains(line, "panic") && !strings.Contains(line, "told to crash") {
			w.fail(fmt.Errorf("the manager at %s: %s", w.name(m.at), line))
		}
	})), level))
}

type lineWriter func(string)

func (write lineWriter) Write(line []byte) (int, error) {
	write(strings.TrimSpace(string(line)))
	return len(line), nil
}

func (w *world) kill(m *manager) {
	if m.daemon != nil {
		m.end()
		m.Stop()
		m.daemon = nil
	}
}

// command gives a manager an operator's command, and lets it get as far as its wait for the outcome.
// Any command may fail in a storm.
func (w *world) command(m *manager, do func(process.Manager, context.Context) error) {
	if d := m.daemon; d != nil {
		go func() { _ = do(d.Manager, d.alive) }()
		synctest.Wait()
	}
}

// reload has a manager read its file. One that was started without is restarted with it.
func (w *world) reload(m *manager) {
	if m.daemon == nil {
		return
	}
	w.disturb()
	if m.loaded == nil {
		w.kill(m)
		w.start(m)
		return
	}
	before := m.status.Policy()
	w.setMKeys(m.flags)
	w.command(m, process.Manager.Reload)
	if m.storing = m.status.Policy() == before && w.etcd != nil; m.storing {
		w.allow(m.saved)
	} else if m.status.Policy() != before {
		if !m.stoodBy && m.loaded != nil { // its first sweep may be under way
			w.allow(m.loaded)
		}
		m.loaded = m.saved
		w.allow(m.loaded)
		w.followFile(m)
	}
}
