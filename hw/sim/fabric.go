package sim

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/weft-sm/weft/hw"
	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/hw/topology"
)

var be = binary.BigEndian

type end = topology.End

// Options configure a Fabric. The zero value gives one that is instant and lossless.
type Options struct {
	// Seed decides every random choice.
	Seed       uint64
	Conditions Conditions
	// Device, if not nil, may change what each node is capable of.
	Device func(node int32, d *Device)
	// Boot, if not nil, may change the PortInfo of each port, and the SwitchInfo at a switch's port 0,
	// whenever their node is powered on. It must not call the fabric.
	Boot func(at topology.End, attr mad.Attr, data *[mad.DataSize]byte)
	// KernelWindow has transports behave as on Linux 6.17. One holds back its requests while 128 SMPs of
	// a class, or 16 of the SA's, are neither answered nor past their Timeout, and drops late responses.
	KernelWindow bool
	// AfterFunc and Elapsed, if not nil, take the places of time.AfterFunc and of the time since New.
	AfterFunc func(d time.Duration, f func()) (stop func() bool)
	Elapsed   func() time.Duration
	// Observe, if not nil, sees every MAD as its sender sends it. It must not call the fabric, nor keep m.
	Observe func(from topology.End, m mad.MAD)
}

// Conditions are the timing and reliability of the whole fabric. Whatever they are,
// a MAD never overtakes an earlier one on the same route.
type Conditions struct {
	// Latency is added for each cable crossed, and up to Jitter once for each one-way trip.
	Latency, Jitter time.Duration
	// ServiceTime is how long a node's processor takes to answer an SMP, and ForwardTime how long
	// a switch's takes to pass on a directed-route one. It does one thing at a time.
	ServiceTime, ForwardTime time.Duration
	// QueueDepth is how many SMPs may wait for a busy processor; more are dropped. Zero is no limit.
	QueueDepth int
	// Loss and Duplication are chances, from 0 to 1, for each one-way trip that crosses a cable.
	Loss, Duplication float64
}

// A Fabric is a running simulation.
type Fabric struct {
	mu           sync.Mutex
	nodes        []node
	origin       end
	conditions   Conditions
	random       *rand.Rand
	schedule     schedule
	closed       bool
	kernelWindow bool
	observe      func(topology.End, mad.MAD)
	boot         func(topology.End, mad.Attr, *block)

	clients    map[uint32]*client
	lastClient uint32
	lastTrap   uint64
	counts     map[Kind]int

	filter       func(topology.End, mad.MAD) bool
	onTableWrite func(node int32, attr mad.Attr, modifier uint32)
	onReregister func(topology.End)
	onActive     func(topology.End)
	onVPort      func(topology.End, uint16)
}

// New powers on a fabric cabled like t, which it does not keep. GUIDs need not be unique.
func New(t *topology.Fabric, options Options) (*Fabric, error) {
	if err := checkCables(t); err != nil {
		return nil, err
	}
	f := &Fabric{
		nodes: make([]node, len(t.Nodes)), origin: t.Origin, conditions: options.Conditions,
		random:  rand.New(rand.NewPCG(options.Seed, 0)),
		clients: map[uint32]*client{}, counts: map[Kind]int{},
		kernelWindow: options.KernelWindow, observe: options.Observe, boot: options.Boot,
	}
	f.schedule = schedule{now: options.Elapsed, afterFunc: options.AfterFunc}
	if start := time.Now(); options.Elapsed == nil {
		f.schedule.now = func() time.Duration { return time.Since(start) }
	}
	if options.AfterFunc == nil {
		f.schedule.afterFunc = func(d time.Duration, f func()) func() bool { return time.AfterFunc(d, f).Stop }
	}
	for i := range t.Nodes {
		if spec := &t.Nodes[i]; spec.Type != 0 {
			device := defaultDevice(spec)
			if options.Device != nil {
				options.Device(int32(i), &device)
			}
			f.nodes[i] = newNode(spec, device)
			f.start(int32(i))
		}
	}
	for i := range f.nodes {
		f.trainAll(int32(i))
	}
	return f, nil
}

func checkCables(t *topology.Fabric) error {
	for i := range t.Nodes {
		n := &t.Nodes[i]
		if n.Type != 0 && (len(n.Ports) < 2 || len(n.Ports) > mad.NoRoute) {
			return fmt.Errorf("node %#016x must have from 1 to 254 ports", n.GUID)
		}
		for number := range n.Ports {
			p := &n.Ports[number]
			if !p.Linked() {
				continue
			}
			if far := p.Peer; far.Node < 0 || int(far.Node) >= len(t.Nodes) || int(far.Port) >= len(t.Nodes[far.Node].Ports) ||
				t.Port(far).Peer != (end{Node: int32(i), Port: uint8(number)}) {
				return fmt.Errorf("the cable from node %#016x port %d does not lead back", n.GUID, number)
			}
		}
	}
	return nil
}

// Close stops the fabric. Transports that are still open report hw.ErrGone.
func (f *Fabric) Close() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.closed = true
	for _, c := range f.clients {
		c.detach(fmt.Errorf("the embedded fabric has stopped: %w", hw.ErrGone))
	}
	f.schedule.stop()
	return nil
}

// SetConditions replaces the conditions from now on.
func (f *Fabric) SetConditions(c Conditions) { f.change(func() { f.conditions = c }) }

// change runs fn under the lock, and then whatever it set going.
func (f *Fabric) change(fn func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	fn()
	f.dispatch()
}

func (f *Fabric) port(e end) *port { return &f.nodes[e.Node].ports[e.Port] }

// endPort is the port that holds e's address and key: port 0 on a switch, else e.
func (f *Fabric) endPort(e end) end {
	if f.nodes[e.Node].isSwitch() {
		e.Port = 0
	}
	return e
}

func (f *Fabric) chance(p float64) bool { return p > 0 && f.random.Float64() < p }
