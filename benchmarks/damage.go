package main

import (
	"errors"
	"iter"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/weft-sm/weft/hw"
	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/hw/topology"
	"github.com/weft-sm/weft/internal/operator/api"
)

// mostWatched bounds the routes that are polled while a repair is timed, since polling shares the wire.
const mostWatched = 64

// A lookup is a switch's entry for a host.
type lookup struct {
	node int32
	host topology.End
}

// exits reads entries from the switches.
func (s *session) exits(lookups []lookup) ([]uint8, error) {
	type block struct {
		node   int32
		number int
	}
	l, wanted := s.layout, map[block][]int{}
	for i, at := range lookups {
		b := block{at.node, int(l.Port(at.host).LID) / mad.LFTBlockSize}
		wanted[b] = append(wanted[b], i)
	}
	blocks, ports := slices.Collect(maps.Keys(wanted)), make([]uint8, len(lookups))
	return ports, s.probe.ask(len(blocks), func(i int, packet *hw.Packet) {
		get(packet, l.routes[blocks[i].node], mad.AttrLFT, blocks[i].number)
	}, func(i int, answer mad.MAD) {
		for _, k := range wanted[blocks[i]] {
			ports[k] = answer.Data()[l.Port(lookups[k].host).LID%mad.LFTBlockSize]
		}
	})
}

// routesOver returns the host routes that cross a cable, by their first lookups.
// It searches back from the cable, and so reads few of the tables.
func (s *session) routesOver(cable topology.End) (routes []lookup, err error) {
	l := s.layout
	var suspects []lookup
	var through []uint8
	for _, end := range []topology.End{cable, l.Port(cable).Peer} {
		for _, host := range l.hosts {
			suspects, through = append(suspects, lookup{end.Node, host}), append(through, end.Port)
		}
	}
	for len(suspects) > 0 {
		ports, err := s.exits(suspects)
		if err != nil {
			return nil, err
		}
		checked, expected := suspects, through
		suspects, through = nil, nil
		for i, at := range checked {
			if ports[i] != expected[i] {
				continue
			}
			if l.hasHosts(at.node) {
				routes = append(routes, at)
			}
			for _, port := range l.Nodes[at.node].Ports {
				if l.leadsToSwitch(port) {
					suspects, through = append(suspects, lookup{port.Peer.Node, at.host}), append(through, port.Peer.Port)
				}
			}
		}
	}
	return routes, nil
}

// failing follows routes hop by hop, and returns those that do not arrive.
func (s *session) failing(routes []lookup) (failed []lookup, err error) {
	l, heads := s.layout, routes
	for hops := 0; len(heads) > 0 && hops <= mad.MaxHops; hops++ {
		ports, err := s.exits(heads)
		if err != nil {
			return nil, err
		}
		var going, next []lookup
		for i, at := range heads {
			var out topology.Port
			if node := l.Nodes[at.node]; int(ports[i]) < len(node.Ports) {
				out = node.Ports[ports[i]]
			}
			if l.leadsToSwitch(out) {
				going, next = append(going, routes[i]), append(next, lookup{out.Peer.Node, at.host})
			} else if out.Peer != at.host {
				failed = append(failed, routes[i])
			}
		}
		routes, heads = going, next
	}
	return append(failed, routes...), nil
}

// awaitArrival polls routes until they all arrive.
func (s *session) awaitArrival(routes []lookup, since time.Time) (err error) {
	for len(routes) > 0 && err == nil {
		select {
		case <-s.manager.Exited():
			return s.manager.failure("ended during a repair")
		case <-time.After(max(time.Millisecond, time.Since(since)/50)):
		}
		if time.Since(since) > patience {
			return s.manager.failure("left routes broken")
		}
		routes, err = s.failing(routes)
	}
	return err
}

// shuffledCables gives both managers the same cables in the same order.
func (s *session) shuffledCables() []topology.End {
	cables := s.layout.cables()
	rand.New(rand.NewPCG(1, 2)).Shuffle(len(cables), func(i, j int) { cables[i], cables[j] = cables[j], cables[i] })
	return cables
}

// measureRepairs times some cuts from outside. For weft it goes on with others that nothing watches,
// since polling takes a share of the wire and of the processors.
func (s *session) measureRepairs() error {
	cables := s.shuffledCables()
	cables, err := s.cutSome(cables, s.cuts, s.watchRepair)
	if err == nil && s.record.isWeft() {
		_, err = s.cutSome(cables, 3*s.cuts, s.measureRepairSweep)
	} else if err == nil {
		s.record.note("%s routed after the last cut", s.manager.lastEngine())
	}
	return err
}

func (s *session) measureEarlyRepair(cable topology.End) error {
	if err := errors.Join(s.lab.Console(s.layout.command("Unlink", cable)), s.manager.settle()); err != nil {
		return err
	}
	sweep, err := s.sweepAfter(0, func(sweep api.Sweep) bool { return !isFull(sweep) && sweep.BlocksChanged > 0 })
	if err == nil {
		s.record.add(earlyRepair, sweep.Seconds)
	}
	return err
}

// cutSome has pull cut a number of the cables that are in use and can be spared, and returns the cables after them.
func (s *session) cutSome(cables []topology.End, count int, pull func(cable topology.End, routes []lookup) error) ([]topology.End, error) {
	done := 0
	for start := time.Now(); len(cables) > 0 && done < count && (done == 0 || time.Since(start) < s.budget); cables = cables[1:] {
		routes, err := s.routesOver(cables[0])
		if err != nil {
			return nil, err
		}
		if len(routes) == 0 {
			continue
		}
		if _, ok := s.layout.cut(cables[0]); !ok {
			continue
		}
		began := time.Now()
		if err := errors.Join(pull(cables[0], routes), s.manager.settle(), s.awaitArrival(routes, began)); err != nil {
			return nil, err
		}
		done++
	}
	if done == 0 {
		return nil, errors.New("no cable in use can be spared")
	}
	return cables, nil
}

func (s *session) watchRepair(cable topology.End, routes []lookup) error {
	var watched []lookup
	for part := range slices.Chunk(routes, 1+len(routes)/mostWatched) {
		watched = append(watched, part[len(part)-1])
	}
	start, pulled := time.Now(), make(chan error, 1)
	go func() { pulled <- s.lab.Console(s.layout.command("Unlink", cable)) }()
	err := s.awaitArrival(watched, start)
	if err == nil {
		s.record.add(repairTime, time.Since(start).Seconds())
	}
	return errors.Join(err, <-pulled)
}

func (s *session) measureRepairSweep(cable topology.End, _ []lookup) error {
	pull := func() error { return errors.Join(s.lab.Console(s.layout.command("Unlink", cable)), s.manager.settle()) }
	sweep, err := s.sweepCausedBy(pull, func(sweep api.Sweep) bool { return sweep.BlocksChanged > 0 })
	if err := errors.Join(err, s.findWireRate()); err != nil {
		return err
	}
	s.record.add(repairSweep, sweep.Seconds)
	s.record.add(repairSMPs, float64(sweep.SMPs))
	s.record.add(repairOverWire, sweep.Seconds/(float64(sweep.SMPs)/s.wireRate))
	s.record.add(repairSlack, sweep.Seconds-3*float64(sweep.SMPs)/s.wireRate)
	for _, phase := range sweep.Phases {
		s.record.add(repairByPhase.of(phase.Name), phase.Seconds)
	}
	if s.fullSweep > 0 {
		s.record.add(sweepOverRepair, s.fullSweep/sweep.Seconds)
	}
	return nil
}

// faultCommands pulls one cable after another, and puts each back before the next.
func (s *session) faultCommands() iter.Seq[string] {
	return func(yield func(string) bool) {
		for spared := true; spared; {
			spared = false
			for _, cable := range s.shuffledCables() {
				if restore, ok := s.layout.cut(cable); ok {
					restore()
					if spared = true; !yield(s.layout.command("Unlink", cable)) || !yield(s.layout.command("ReLink", cable)) {
						return
					}
				}
			}
		}
	}
}

func (s *session) measureFaults() error {
	var sizes []float64
	for command := range s.faultCommands() {
		fault := func() error { return s.lab.Console(command) }
		if _, err := s.sweepCausedBy(fault, func(api.Sweep) bool { return true }); err != nil {
			return err
		}
		now, peak, err := s.manager.memory()
		if err != nil {
			return err
		}
		sizes = append(sizes, now)
		if len(sizes) == s.faults {
			fifth := max(1, len(sizes)/5)
			s.record.add(earlyMemory, median(sizes[:fifth]))
			s.record.add(lateMemory, median(sizes[len(sizes)-fifth:]))
			s.record.add(faultPeakMemory, peak)
			return nil
		}
	}
	return errors.New("no cable can be spared")
}
