package simhost

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/hw/sim"
	"github.com/weft-sm/weft/hw/topology"
	"github.com/weft-sm/weft/internal/madio/task"
	"github.com/weft-sm/weft/internal/process"
	"github.com/weft-sm/weft/internal/sa/record"
)

// Options say what the hosts of a fleet do.
type Options struct {
	// Ports are where hosts run. Nil means every linked port of an adapter.
	Ports []topology.End
	// Children are partitions in which the hosts that have the key run a further interface.
	// The first interface uses the key in slot 0.
	Children []uint16
	// Peers is how many paths each interface asks for after it has joined.
	Peers int
	// Executor, if not nil, runs the hosts, one at a time.
	Executor process.Executor
}

// Stats count the requests of all hosts.
type Stats struct {
	// Failures are refusals and wrong answers.
	Requests, Timeouts, Failures int
}

// A Fleet is a set of hosts that run IPoIB whenever their ports are active.
type Fleet struct {
	fabric  *sim.Fabric
	options Options
	hosts   []*host
	// guests holds one for each place at which a virtual port has been Active. The lock guards it.
	guests  []*host
	byPort  map[topology.End]*host
	loop    loop
	stop    context.CancelFunc
	running sync.WaitGroup

	mu    sync.Mutex
	stats Stats
}

// Start boots hosts on a fabric, and takes its OnActive, OnReregister and OnVPort hooks.
func Start(fabric *sim.Fabric, options Options) *Fleet {
	f := &Fleet{fabric: fabric, options: options, byPort: map[topology.End]*host{}}
	stopped, stop := context.WithCancel(context.Background())
	f.stop, f.loop.bell = stop, make(chan struct{}, 1)
	f.loop.executor = options.Executor
	design, ports := fabric.Topology(), options.Ports
	if ports == nil {
		ports = Adapters(design)
	}
	for i, at := range ports {
		h := &host{fleet: f, index: i, at: at, guid: design.Port(at).GUID}
		h.task = task.New(h.run)
		f.hosts, f.byPort[at] = append(f.hosts, h), h
		h.poke()
	}
	poke := func(at topology.End) {
		f.mu.Lock()
		defer f.mu.Unlock()
		if h := f.byPort[at]; h != nil {
			h.poke()
		}
	}
	fabric.OnActive(poke)
	fabric.OnReregister(poke)
	fabric.OnVPort(f.pokeGuest)
	if options.Executor == nil {
		f.running.Go(func() { f.loop.run(stopped.Done()) })
	}
	return f
}

func (f *Fleet) pokeGuest(at topology.End, index uint16) {
	f.mu.Lock()
	defer f.mu.Unlock()
	i := slices.IndexFunc(f.guests, func(h *host) bool { return h.at == at && h.vport == index })
	if i < 0 {
		h := &host{fleet: f, index: len(f.guests), at: at, vport: index}
		h.task = task.New(h.run)
		i, f.guests = len(f.guests), append(f.guests, h)
	}
	f.guests[i].poke()
}

// Adapters lists the linked ports of a fabric's adapters.
func Adapters(f *topology.Fabric) (ports []topology.End) {
	for i, n := range f.Nodes {
		for number := range n.Ports {
			if n.Type == mad.Adapter && n.Ports[number].Linked() {
				ports = append(ports, topology.End{Node: int32(i), Port: uint8(number)})
			}
		}
	}
	return ports
}

// Stop ends the hosts, which do not leave their groups.
func (f *Fleet) Stop() {
	f.stop()
	f.running.Wait()
	f.mu.Lock()
	all := slices.Concat(f.hosts, f.guests)
	f.mu.Unlock()
	for _, h := range all {
		h.task.Cancel()
	}
}

// Stats returns the counts so far.
func (f *Fleet) Stats() Stats {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.stats
}

// Audit judges multicast among the hosts at some ports, or with nil among all. Each must have joined
// its groups, and a packet to a group must reach each other member exactly once. It must reach
// nobody else, but for the members of other groups that share the MLID.
func (f *Fleet) Audit(among []topology.End) error {
	members, groups, err := f.membership(among)
	if err != nil {
		return err
	}
	for mlid, ports := range members {
		// Two senders cross the tree's cables between them in both directions.
		for _, sender := range slices.Compact([]topology.End{ports[0], ports[len(ports)-1]}) {
			if err := f.reaches(sender, groups[mlid], ports); err != nil {
				return fmt.Errorf("group %s, MLID %#x: %w", *groups[mlid].MGID(), mlid, err)
			}
		}
	}
	return nil
}

// Members lists the hosts that have joined each MLID, or whose guests have. It fails while any has yet to join its groups.
func (f *Fleet) Members() (map[uint16][]topology.End, error) {
	members, _, err := f.membership(nil)
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, h := range f.guests {
		if h.active() && !h.ready() {
			err = fmt.Errorf("the guest with port GUID %#016x has not joined its groups", h.status().GUID)
		}
		for i := 0; h.active() && i < len(h.groups); i++ {
			members[h.groups[i].MLID()] = append(members[h.groups[i].MLID()], h.at)
		}
	}
	return members, err
}

// membership lists, by MLID, the hosts that have joined and one of their groups.
func (f *Fleet) membership(among []topology.End) (map[uint16][]topology.End, map[uint16]*record.Member, error) {
	hosts := f.hosts
	if among != nil {
		hosts = nil
		for _, at := range among {
			if h := f.byPort[at]; h != nil {
				hosts = append(hosts, h)
			}
		}
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	var err error
	members, groups := map[uint16][]topology.End{}, map[uint16]*record.Member{}
	for _, h := range hosts {
		if !h.ready() {
			err = fmt.Errorf("the host with port GUID %#016x has not joined its groups", h.guid)
		}
		for i := range h.groups {
			mlid := h.groups[i].MLID()
			members[mlid], groups[mlid] = append(members[mlid], h.at), &h.groups[i]
		}
	}
	return members, groups, err
}

func (f *Fleet) reaches(sender topology.End, group *record.Member, members []topology.End) error {
	delivery := f.fabric.Trace(sender, sim.Probe{LID: group.MLID(), SL: group.SL(), PKey: group.PKey() | record.FullMember})
	if delivery.Looped {
		return fmt.Errorf("a packet from %v loops", sender)
	}
	surplus := make(map[topology.End]int, len(members))
	for _, at := range delivery.Receivers {
		surplus[at]++
	}
	for _, at := range members {
		if at != sender {
			surplus[at]--
		}
	}
	for at, count := range surplus {
		if count < 0 {
			return fmt.Errorf("a packet from %v does not reach %v", sender, at)
		} else if count > 0 {
			return fmt.Errorf("%v gets %d copies too many of a packet from %v", at, count, sender)
		}
	}
	return nil
}

// Settle waits until Audit passes, and returns its last error if patience runs out first.
func (f *Fleet) Settle(among []topology.End, patience time.Duration) error {
	deadline := time.Now().Add(patience)
	for pause := 10 * time.Millisecond; ; pause = min(pause*3/2, time.Second) {
		if err := f.Audit(among); err == nil || time.Now().After(deadline) {
			return err
		}
		time.Sleep(pause)
	}
}
