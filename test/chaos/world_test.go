package chaos_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/renameio/v2"
	"go.uber.org/zap/zaptest/observer"

	"github.com/weft-sm/weft/hw/sim"
	"github.com/weft-sm/weft/hw/topology"
	"github.com/weft-sm/weft/internal/state/statedir"
	"github.com/weft-sm/weft/internal/testkit/daemontest"
	"github.com/weft-sm/weft/internal/testkit/simhost"
)

var shapes = []string{
	"fattree3:4", "fattree2:4,2,3", "fattree2:6/cut=2", "torus:3,3,1,1", "torus:6,1,1,2",
	"dragonfly:3,1,1", "dragonflyplus:3,2", "random:8,4,1",
}

// A world is one fabric with its hosts and managers.
type world struct {
	*daemontest.Fabric
	t      *testing.T
	random *rand.Rand

	hosts, cables []topology.End
	switches      []int32
	managers      []*manager
	fleet         *simhost.Fleet

	partitionFile string
	// keys holds the P_Keys that the partition file gives each host.
	keys map[topology.End][]uint16
	// repairs undo the faults that still stand.
	repairs []func()
	// commands counts the operator's commands that are under way.
	commands sync.WaitGroup

	mu      sync.Mutex
	history []string
}

// A manager is the place and settings of one, and its daemon while that runs.
type manager struct {
	*daemontest.Daemon
	at      topology.End
	options []string
	state   *statedir.Dir
	// alive ends when the daemon is stopped.
	alive context.Context
	end   context.CancelFunc
}

func pick[T any](w *world, from []T) T { return from[w.random.IntN(len(from))] }

func newWorld(t *testing.T, seed uint64) *world {
	w := &world{t: t, random: rand.New(rand.NewPCG(seed, 0)), partitionFile: filepath.Join(t.TempDir(), "partitions.conf")}
	shape := pick(w, shapes)
	design := daemontest.Load(t, shape)
	for i := range design.Nodes {
		n := &design.Nodes[i]
		if n.EnhancedPort0 { // as every generated switch has
			n.EnhancedPort0 = w.random.IntN(2) == 0
			w.switches = append(w.switches, int32(i))
		}
		for number, p := range n.Ports {
			if p.Linked() && p.Peer.Node > int32(i) {
				w.cables = append(w.cables, topology.End{Node: int32(i), Port: uint8(number)})
			}
		}
	}
	w.hosts = simhost.Adapters(design)
	w.Fabric = daemontest.NewFabric(t, design, sim.Options{Seed: seed, Conditions: fairWeather})
	w.OnTableWrite(w.checkForLoops)
	w.writePartitions()

	shared := []string{
		"partition_config_file " + w.partitionFile,
		pick(w, []string{"lmc 0", "lmc 0", "lmc 1"}),
		pick(w, []string{"m_key 0", "m_key 0x5eed"}),
		pick(w, []string{"m_key_protection_level 0", "m_key_protection_level 2"}),
		pick(w, []string{"qos FALSE", "qos TRUE"}),
		pick(w, []string{"routing_engine auto", "routing_engine auto", "routing_engine updn"}),
		pick(w, []string{"stay_master FALSE", "stay_master FALSE", "stay_master TRUE"}),
	}
	w.note("%s with %s", shape, strings.Join(shared[1:], ", "))
	for _, host := range w.random.Perm(len(w.hosts))[:1+w.random.IntN(3)] {
		m := &manager{at: w.hosts[host], state: statedir.Memory()}
		m.options = append([]string{fmt.Sprint("sm_priority ", w.random.IntN(3))}, shared...)
		w.managers = append(w.managers, m)
		w.start(m)
	}
	w.fleet = simhost.Start(w.Fabric.Fabric, simhost.Options{Peers: 1})
	t.Cleanup(func() {
		w.fleet.Stop()
		for _, m := range w.managers {
			w.kill(m)
		}
		if w.commands.Wait(); t.Failed() {
			slices.SortStableFunc(w.history, func(a, b string) int { return strings.Compare(a[:len(stamp)], b[:len(stamp)]) })
			t.Logf("seed %d:\n| %s", seed, strings.Join(w.history, "\n| "))
		}
	})
	return w
}

const stamp = "04:05.0000 "

// note adds a line to the history that a failure prints.
func (w *world) note(format string, args ...any) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.history = append(w.history, time.Now().Format(stamp)+"* "+fmt.Sprintf(format, args...))
}

func (w *world) name(e topology.End) string {
	return fmt.Sprintf("%s[%d]", w.Design.Nodes[e.Node].Description, e.Port)
}

func (m *manager) running() bool { return m.alive != nil && m.alive.Err() == nil }

func (w *world) start(m *manager) {
	if !m.running() {
		w.note("start the manager at %s with %s", w.name(m.at), m.options[0])
		w.PowerOn(m.at.Node)
		m.Daemon = w.Start(m.at, m.state, m.options...)
		m.alive, m.end = context.WithCancel(context.Background())
	}
}

func (w *world) kill(m *manager) {
	if !m.running() {
		return
	}
	m.end()
	m.Stop()
	if panics := m.Logs.FilterMessageSnippet("panicked").Filter(isUnasked); panics.Len() > 0 {
		w.t.Errorf("an actor at %s panicked by itself: %v", w.name(m.at), panics.All()[0].ContextMap())
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, entry := range m.Logs.All() {
		w.history = append(w.history, fmt.Sprint(entry.Time.Format(stamp), w.name(m.at), ": ", entry.Message, " ", entry.ContextMap()["cause"]))
	}
}

func isUnasked(panicked observer.LoggedEntry) bool {
	return !strings.Contains(fmt.Sprint(panicked.ContextMap()["cause"]), "told to crash")
}

// command gives a manager an operator's command, and does not wait. Any command may fail in a storm.
func (w *world) command(m *manager, do func(*daemontest.Daemon, context.Context) error) {
	if d, ctx := m.Daemon, m.alive; m.running() {
		w.commands.Go(func() { _ = do(d, ctx) })
	}
}

// writePartitions puts hosts in and out of two tenants' partitions at random.
func (w *world) writePartitions() {
	text := "Default=0x7fff, ipoib : ALL=full;\n"
	w.keys = map[topology.End][]uint16{}
	for _, key := range []uint16{0x10, 0x20} {
		var members []string
		for _, host := range w.hosts {
			guid := w.Design.Port(host).GUID
			switch w.random.IntN(3) {
			case 0:
				members, w.keys[host] = append(members, fmt.Sprintf("%#x=limited", guid)), append(w.keys[host], key)
			case 1:
				members, w.keys[host] = append(members, fmt.Sprintf("%#x=full", guid)), append(w.keys[host], key|0x8000)
			}
		}
		text += fmt.Sprintf("Tenant%d=%#x : %s;\n", key, key, strings.Join(members, ", "))
	}
	if err := renameio.WriteFile(w.partitionFile, []byte(text), 0o600); err != nil {
		w.t.Fatal(err)
	}
}
