package simulation

import (
	"fmt"
	"io"
	"math/rand/v2"
	"path/filepath"
	"strings"
	"testing/synctest"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/hw/sim"
	"github.com/weft-sm/weft/hw/topology"
	"github.com/weft-sm/weft/internal/policy/mkeys"
	"github.com/weft-sm/weft/internal/state/statedir"
	"github.com/weft-sm/weft/internal/testkit/simhost"
)

type end = topology.End

var shapes = []string{
	"fattree3:4", "fattree2:4,2,3", "fattree2:6/cut=2", "torus:3,3,1,1", "torus:6,1,1,2", "torus:4,4,1,1",
	"dragonfly:3,1,1", "dragonflyplus:3,2", "random:8,4,1",
}

// fairWeather makes sweeps last long enough for the next fault to strike in the middle of one.
var fairWeather = sim.Conditions{Latency: 20 * time.Microsecond, ServiceTime: 50 * time.Microsecond}

// A Run is one simulation.
type Run struct {
	Seed uint64
	// Only, if not nil, lists the faults to cause, by their numbers.
	Only []int
	// Directory is an empty one, for the managers' files.
	Directory string
	// Log, if not nil, gets the faults and the managers' logs.
	Log io.Writer
	// TraceSets adds every Set.
	TraceSets bool
}

// A Result is what a run came to.
type Result struct {
	// Err is the first thing that the judge found wrong.
	Err error
	// Digest covers every MAD that was sent, in order.
	Digest uint64
	// Faults holds the numbers of those that were caused, and History says what each did.
	Faults  []int
	History []string
}

// A world is one fabric with its hosts and managers.
type world struct {
	Run
	Result
	*sim.Fabric
	scheduler *scheduler
	began     time.Time
	// random is that of the fault being caused, so that leaving one out does not change the others.
	random *rand.Rand

	design *topology.Fabric
	// members holds the hosts, and then their guests.
	hosts, members, cables []end
	switches               []int32
	managers               []*manager
	fleet                  *simhost.Fleet
	// policies holds all that the operator has written, the latest last.
	policies []*partitions
	// closed means that the default partition has limited members, and multiVL that routes may use several VLs.
	closed, multiVL bool
	// mkeys is what the files say, and rekeying means that it has changed since the last calm.
	mkeys    mkeys.Scheme
	rekeying bool

	// repairs undo the faults that still stand.
	repairs []func()
	// deaf holds the attribute whose Sets a node ignores, and moved the ports of cables that are swapped.
	deaf  map[int32]mad.Attr
	moved map[end]bool
	verdicts
	sharing
	tenancy
	guesting
}

func pick[T any](w *world, from []T) T { return from[w.random.IntN(len(from))] }

// Simulate makes a run. It must be called in a bubble of its own.
func (r Run) Simulate() Result {
	w := &world{Run: r, began: time.Now(), random: rand.New(rand.NewPCG(r.Seed, 0)), deaf: map[int32]mad.Attr{}, moved: map[end]bool{}}
	w.scheduler = &scheduler{random: rand.New(rand.NewPCG(r.Seed, 1)), after: w.watch}
	w.sets, w.written, w.identified = map[uint64]bool{}, map[int32]bool{}, map[directedRoute]int32{}
	digest := xxhash.New()
	w.build(func(from end, m mad.MAD) {
		_, _ = digest.Write(m)
		w.observe(from, m)
	})
	w.populate()
	for storm := range storms {
		for i := range faultsInAStorm {
			w.cause(1 + storm*faultsInAStorm + i)
		}
		w.calm()
	}
	w.Digest = digest.Sum64()
	w.fleet.Stop()
	for _, m := range w.managers {
		w.kill(m)
	}
	w.Close()
	synctest.Wait()
	time.Sleep(time.Second) // a dead letter leaves a goroutine of the actor library for a moment
	return w.Result
}

func (w *world) build(observe func(end, mad.MAD)) {
	shape := pick(w, shapes)
	w.design = must(topology.Load(shape))
	for i := range w.design.Nodes {
		n := &w.design.Nodes[i]
		if n.Type == mad.Switch {
			n.EnhancedPort0 = w.random.IntN(2) == 0
			w.switches = append(w.switches, int32(i))
		}
		for number, p := range n.Ports {
			if p.Linked() && p.Peer.Node > int32(i) {
				w.cables = append(w.cables, end{Node: int32(i), Port: uint8(number)})
			}
		}
	}
	w.hosts, w.sls = simhost.Adapters(w.design), make([]uint8, len(w.design.Nodes)*len(w.design.Nodes))
	w.nameGuests()
	for _, host := range w.members {
		for _, key := range tenantKeys {
			w.seats = append(w.seats, seat{host, key})
		}
	}
	topless, newKernel := w.random.IntN(4) == 0, w.random.IntN(2) == 0
	w.Fabric = must(sim.New(w.design, sim.Options{
		Seed: w.Seed, Conditions: fairWeather, KernelWindow: newKernel, Observe: observe,
		AfterFunc: w.scheduler.afterInFabric, Elapsed: w.scheduler.elapsed,
		Device: func(_ int32, d *sim.Device) {
			if d.MulticastCap = min(d.MulticastCap, mlids); topless {
				d.Capabilities &^= mad.CapMulticastTop
			}
		},
	}))
	w.Filter(w.intercept)
	w.note("%s; no MulticastFDBTop: %t; kernel window: %t", shape, topless, newKernel)
}

func (w *world) populate() {
	engine := pick(w, []string{"routing_engine auto", "routing_engine auto", "routing_engine auto", "routing_engine updn", "routing_vls 4", "routing_vls 4"})
	w.closed, w.multiVL = w.random.IntN(2) == 0, engine == "routing_vls 4"
	shared := []string{
		engine,
		pick(w, []string{"lmc 0", "lmc 0", "lmc 1"}),
		pick(w, []string{"m_key_protection_level 0", "m_key_protection_level 2"}),
		pick(w, []string{"qos FALSE", "qos FALSE", "qos TRUE"}),
		pick(w, []string{"stay_master FALSE", "stay_master FALSE", "stay_master TRUE"}),
		pick(w, []string{"sweep_interval 2", "sweep_interval 10"}),
		pick(w, []string{"rebalance_delay 0", "rebalance_delay 5"}),
	}
	if w.followsUp() {
		shared = append(shared, followUpOptions...)
	}
	if w.hasGuests() {
		shared = append(shared, "virt_enabled 2")
	}
	w.mkeys = pick(w, schemes)
	w.note("%s, M_Keys %+v", strings.Join(shared, ", "), w.mkeys)
	for i, host := range w.random.Perm(len(w.hosts))[:1+w.random.IntN(3)] {
		w.managers = append(w.managers, &manager{
			at: w.hosts[host], state: statedir.Memory(), file: filepath.Join(w.Directory, fmt.Sprint("partitions-", i)),
			options: append([]string{fmt.Sprint("sm_priority ", w.random.IntN(3))}, shared...),
		})
	}
	w.allowed, w.possible, w.admitted = []*partitions{w.newPolicy()}, map[seat][]uint16{}, map[seat]bool{}
	w.setUpEtcd()
	for _, m := range w.managers {
		w.save(m, w.policies[0])
		w.start(m)
	}
	w.fleet = simhost.Start(w.Fabric, simhost.Options{Peers: 1, Executor: &executor{scheduler: w.scheduler}})
}

// must is for what only a mistake in the simulation can make fail.
func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func (w *world) pass(d time.Duration) {
	if w.Err == nil {
		w.scheduler.pass(d)
	}
}

// note adds a line to the history that a failure prints.
func (w *world) note(format string, args ...any) {
	line := fmt.Sprintf(format, args...)
	w.History = append(w.History, fmt.Sprintf("%10.6f %s", w.scheduler.now.Seconds(), line))
	w.log("*", line)
}

func (w *world) log(source, line string) {
	if w.Log != nil {
		fmt.Fprintf(w.Log, "%10.6f %s %s\n", w.scheduler.now.Seconds(), source, line)
	}
}

func (w *world) name(e end) string {
	if w.isGuest(e) {
		return fmt.Sprintf("guest %#x", w.guid(e))
	}
	return fmt.Sprintf("%s[%d]", strings.TrimSuffix(w.design.Nodes[e.Node].Description, " HCA-1"), e.Port)
}
