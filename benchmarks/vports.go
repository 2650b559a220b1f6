package main

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/weft-sm/weft/hw"
	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/hw/topology"
	"github.com/weft-sm/weft/internal/operator/api"
)

const (
	vportsPerHost = 8
	singleVPorts  = 15
	firstVPort    = 0x0200_0000_0001_0000
)

// guestPartitions and guestKeys are what the partition file has more for virtual ports, and what each must then hold.
const guestPartitions = "guests=0x0020 : ALL_VCAS=full;\n"

var guestKeys = []uint16{0xffff, 0x8020}

// A guest is a virtual port that the harness has added.
type guest struct {
	host  topology.End
	index uint16
	guid  uint64
	// lid is as last read.
	lid uint16
}

func (s *session) hasVPorts() bool { return slices.Contains(s.trial.cases, caseVPorts) }

func (s *session) vportCommand(host topology.End, index uint16, guid string) string {
	return fmt.Sprintf("%s %d %s", s.layout.command("VPort", host), index, guid)
}

// virtualize makes every host an adapter that can have virtual ports, and has none yet.
func (s *session) virtualize() error {
	var commands []string
	for _, host := range s.layout.hosts {
		commands = append(commands, s.vportCommand(host, 1, fmt.Sprintf("%#x", firstVPort)), s.vportCommand(host, 1, "none"))
	}
	return s.lab.Console(strings.Join(commands, "\n"))
}

// newGuest returns the command that adds it.
func (s *session) newGuest(host topology.End, index uint16) string {
	g := guest{host: host, index: index, guid: firstVPort + uint64(len(s.guests))}
	s.guests = append(s.guests, g)
	return s.vportCommand(host, index, fmt.Sprintf("%#x", g.guid))
}

func (s *session) measureVPorts() error {
	if err := errors.Join(s.findWireRate(), s.measureManyVPorts()); err != nil {
		return err
	}
	hosts := s.layout.hosts
	var slowest float64
	for _, i := range rand.New(rand.NewPCG(1, 3)).Perm(len(hosts))[:min(singleVPorts, len(hosts))] {
		seconds, err := s.timeOneVPort(hosts[i])
		if err := errors.Join(err, s.manager.settle()); err != nil {
			return err
		}
		s.record.add(oneVPort, seconds)
		slowest = max(slowest, seconds)
	}
	s.record.add(slowestVPort, slowest)
	_, peak, err := s.manager.memory()
	s.record.add(vportsMemory, peak)
	if err == nil {
		_, err = s.checkGuests()
	}
	return err
}

// measureManyVPorts times from the first command to the end of the last sweep that sets a virtual port.
func (s *session) measureManyVPorts() error {
	var commands []string
	for index := range uint16(vportsPerHost) {
		for _, host := range s.layout.hosts {
			commands = append(commands, s.newGuest(host, 1+index))
		}
	}
	script, start := strings.Join(commands, "\n"), time.Now()
	var sweeps []api.Sweep
	if err := errors.Join(s.lab.Console(script), s.manager.settle()); err != nil {
		return err
	}
	for _, g := range s.guests[len(s.guests)-len(s.layout.hosts):] { // a port whose trap was lost waits for a poll
		if err := s.awaitActive(g); err != nil {
			return err
		}
	}
	if err := errors.Join(s.manager.settle(), s.ctl(&sweeps, "sweeps")); err != nil {
		return err
	}
	slices.SortFunc(sweeps, func(a, b api.Sweep) int { return cmp.Compare(a.Number, b.Number) })
	if sweeps[len(sweeps)-1].Number != uint64(len(sweeps)) {
		return errors.New("weft has made more sweeps than it lists")
	}
	var took float64
	var smps, sent uint64
	for _, sweep := range sweeps {
		if sweep.Start.After(start) && sweep.Kind == "vports" {
			sent += sweep.SMPs
		}
		if sweep.ByAttribute["Set "+mad.AttrVPortInfo.String()] > 0 {
			took, smps = sweep.Start.Sub(start).Seconds()+sweep.Seconds, sent
		}
	}
	if _, err := s.checkGuests(); err != nil {
		return err
	}
	s.record.add(vportsTime, took)
	s.record.add(vportsSMPs, float64(smps))
	s.record.add(vportsOverWire, took/(float64(smps)/s.wireRate))
	return nil
}

// timeOneVPort counts from before the simulator has the command, and so from before the trap.
func (s *session) timeOneVPort(host topology.End) (float64, error) {
	command, added := s.newGuest(host, vportsPerHost+1), make(chan error, 1)
	start := time.Now()
	go func() { added <- s.lab.Console(command) }()
	err := s.awaitActive(s.guests[len(s.guests)-1])
	return time.Since(start).Seconds(), errors.Join(err, <-added)
}

func (s *session) getAt(packet *hw.Packet, host topology.End, attr mad.Attr, modifier uint32) {
	leaf := s.layout.Port(host).Peer
	get(packet, s.layout.routes[leaf.Node].Via(leaf.Port), attr, int(modifier))
}

func (s *session) awaitActive(g guest) error {
	for start := time.Now(); time.Since(start) < time.Minute; time.Sleep(time.Millisecond) {
		var state mad.PortState
		err := s.probe.ask(1, func(_ int, packet *hw.Packet) { s.getAt(packet, g.host, mad.AttrVPortState, 0) },
			func(_ int, answer mad.MAD) { state = (*mad.VPortState)(answer.Data()).At(g.index) })
		if err != nil || state == mad.Active {
			return err
		}
	}
	return s.manager.failure(fmt.Sprintf("has not activated the virtual port %#x", g.guid))
}

// checkGuests fails unless every virtual port is Active, has its keys, and is reached from every leaf. It returns how many LIDs have changed.
func (s *session) checkGuests() (moved int, err error) {
	var wrong error
	holders, attrs := map[uint16]bool{}, []mad.Attr{mad.AttrVPortInfo, mad.AttrVPortPKeyTable}
	err = s.probe.ask(2*len(s.guests), func(i int, packet *hw.Packet) {
		s.getAt(packet, s.guests[i/2].host, attrs[i%2], mad.VPortModifier(s.guests[i/2].index, 0))
	}, func(i int, answer mad.MAD) {
		g, info := &s.guests[i/2], (*mad.VPortInfo)(answer.Data())
		if answer.Attr() == mad.AttrVPortPKeyTable {
			if keys := keysIn(answer); !slices.Equal(keys, guestKeys) {
				wrong = fmt.Errorf("the virtual port %#x has the keys %#04x", g.guid, keys)
			}
			return
		}
		if info.State() != mad.Active || info.GUID() != g.guid || holders[info.LID()] {
			wrong = fmt.Errorf("the virtual port %#x is in state %s with LID %d, and needs to be Active with its own", g.guid, info.State(), info.LID())
		}
		if holders[info.LID()] = true; g.lid != info.LID() {
			g.lid, moved = info.LID(), moved+1
		}
	})
	if err = cmp.Or(err, wrong); err == nil && len(s.guests) > 0 {
		err = s.checkGuestRoutes()
	}
	return moved, err
}

func keysIn(answer mad.MAD) (keys []uint16) {
	for slot := range slices.Chunk(answer.Data()[:], 2) {
		if key := binary.BigEndian.Uint16(slot); key != 0 {
			keys = append(keys, key)
		}
	}
	return keys
}

func (s *session) checkGuestRoutes() error {
	l, top := s.layout, int(slices.MaxFunc(s.guests, func(a, b guest) int { return cmp.Compare(a.lid, b.lid) }).lid)
	blocks, tables := top/mad.LFTBlockSize+1, make([][]uint8, len(l.Nodes))
	for _, node := range l.switches {
		tables[node] = make([]uint8, blocks*mad.LFTBlockSize)
	}
	var low error
	err := s.probe.ask(len(l.switches)*(blocks+1), func(i int, packet *hw.Packet) {
		if route, block := l.routes[l.switches[i%len(l.switches)]], i/len(l.switches); block < blocks {
			get(packet, route, mad.AttrLFT, block)
		} else {
			get(packet, route, mad.AttrSwitchInfo, 0)
		}
	}, func(i int, answer mad.MAD) {
		if node, block := l.switches[i%len(l.switches)], i/len(l.switches); block < blocks {
			copy(tables[node][block*mad.LFTBlockSize:], answer.Data()[:])
		} else if int((*mad.SwitchInfo)(answer.Data()).LinearTop()) < top {
			low = fmt.Errorf("the LinearFDBTop of %s is below LID %d", l.Nodes[node].Name, top)
		}
	})
	if err = cmp.Or(err, low); err != nil {
		return err
	}
	for _, leaf := range slices.DeleteFunc(slices.Clone(l.switches), func(node int32) bool { return !l.hasHosts(node) }) {
		for _, g := range s.guests {
			at := topology.End{Node: leaf}
			for hops := 0; hops < mad.MaxHops && tables[at.Node] != nil; hops++ {
				ports, exit := l.Nodes[at.Node].Ports, int(tables[at.Node][g.lid])
				if exit >= len(ports) || !ports[exit].Linked() {
					break
				}
				at = ports[exit].Peer
			}
			if at != g.host {
				return fmt.Errorf("%s does not reach LID %d of the virtual port %#x", l.Nodes[leaf].Name, g.lid, g.guid)
			}
		}
	}
	return nil
}
