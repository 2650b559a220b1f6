package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"slices"
	"strings"

	"github.com/weft-sm/weft/hw"
	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/hw/topology"
	"github.com/weft-sm/weft/internal/operator/api"
	"github.com/weft-sm/weft/internal/testkit/lab"
)

// The cases that others refer to.
const (
	casePlan    = "plan"
	caseCores   = "cores"
	caseRoute   = "route"
	caseEarly   = "early-repair"
	caseUp      = "up"
	caseJoin    = "join"
	caseDelay   = "delay"
	caseBusySA  = "busy-sa"
	caseTenants = "tenants"
	casePorts   = "ports"
	caseVPorts  = "vports"
)

// A stage is a case that is measured on a running manager.
type stage struct {
	name    string
	measure func(*session) error
	// shared stages apply to OpenSM too. single ones are left out of repeats.
	shared, single bool
}

// stages is in the order of running: those that damage the fabric come last.
var stages = []stage{
	{caseUp, (*session).measureWire, false, false},
	{"quality", (*session).measureQuality, true, true},
	{caseJoin, (*session).measureJoins, false, false},
	{caseVPorts, (*session).measureVPorts, false, false},
	{"sa", (*session).measurePaths, true, false},
	{"sweep", (*session).measureSweep, false, false},
	{"audit", (*session).measureAudit, false, false},
	{caseBusySA, (*session).measureBusySA, false, false},
	{"idle", (*session).measureIdle, false, true},
	{caseTenants, (*session).measureTenants, true, false},
	{casePorts, (*session).measurePorts, false, true},
	{"repair", (*session).measureRepairs, true, false},
	{"restart", (*session).measureRestart, false, false},
	{"faults", (*session).measureFaults, false, true},
}

func caseNames() []string {
	names := []string{casePlan, caseCores, caseRoute, caseEarly, caseDelay}
	for _, s := range stages {
		names = append(names, s.name)
	}
	return names
}

// hardwareDelay is about what real switches do: their agents are slow, and have little room for SMPs.
var hardwareDelay = []string{"--service-time", "100us", "--queue-depth", "8", "--latency", "1us"}

// A session is one manager's run on a cold fabric.
type session struct {
	*options
	trial  trial
	fabric *fabric
	record *entry
	// joined is set once the hosts are in their groups.
	joined bool
	// guests are the virtual ports that have been added.
	guests []guest
	// sharing holds the flags by which weft reaches etcd.
	sharing []string

	lab     *lab.Lab
	layout  *layout
	probe   *probe
	manager *manager
	// first is weft's sweep that brought the fabric up. fullSweep and wireRate are 0 until measured.
	first               api.Sweep
	fullSweep, wireRate float64
}

func (s *session) run(cases []string, first bool) (err error) {
	if s.lab, err = lab.Open(); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.lab.Close()) }()
	if err := s.startFabric(); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.probe.close()) }()
	if s.sharing, err = s.startEtcd(); err != nil {
		return err
	}
	if err := s.bringUp(s.record.isWeft() && slices.Contains(cases, caseEarly)); err != nil {
		return err
	}
	for _, stage := range stages {
		if !slices.Contains(cases, stage.name) || !s.record.isWeft() && !stage.shared || stage.single && !first {
			continue
		}
		log.Printf("    %s", stage.name)
		if err := errors.Join(s.manager.settle(), stage.measure(s)); err != nil {
			return fmt.Errorf("%s: %w", stage.name, err)
		}
	}
	return nil
}

func (s *session) startFabric() error {
	design, err := topology.Load(s.fabric.file)
	if err != nil {
		return err
	}
	s.layout = newLayout(design)
	if s.trial.setting == onIbsim {
		err = s.lab.StartIbsim(s.fabric.file)
	} else {
		args := []string{"sim", s.fabric.file}
		if s.trial.setting == withDelay {
			args = append(args, hardwareDelay...)
		}
		err = s.lab.StartSimulator(s.lab.Command(context.Background(), "", s.weft, args...))
	}
	if err == nil && s.hasVPorts() {
		err = s.virtualize()
	}
	if err != nil {
		return err
	}
	transport, err := s.lab.Dial("")
	if err == nil {
		s.probe = newProbe(transport)
	}
	return err
}

// bringUp pulls a cable as soon as the subnet is up, if cutEarly is set.
func (s *session) bringUp(cutEarly bool) error {
	var early topology.End
	if cutEarly {
		cables := s.shuffledCables()
		i := slices.IndexFunc(cables, func(e topology.End) bool { _, spared := s.layout.cut(e); return spared })
		if i < 0 {
			return errors.New("no cable can be spared")
		}
		early = cables[i]
	}
	if err := s.startManager(); err != nil {
		return err
	}
	m := s.manager
	if err := m.waitUp(); err != nil {
		return err
	}
	if cutEarly {
		if err := s.measureEarlyRepair(early); err != nil {
			return err
		}
	}
	if err := m.settle(); err != nil {
		return err
	}
	_, peak, err := m.memory()
	if err != nil {
		return err
	}
	s.record.add(bringUpTime, m.bringUp.Seconds())
	s.record.add(peakMemory, peak)
	if s.record.isWeft() {
		if s.first, err = s.sweepAfter(0, isFull); err != nil {
			return err
		}
	} else if asked := strings.Fields(s.trial.rival)[0]; m.lastEngine() != asked {
		s.record.note("fell back from %s to %s", asked, m.lastEngine())
	}
	if routing := s.routingTime(); routing <= 0 {
		s.record.note("it gave no routing time")
	} else if s.trial.setting == onIbsim {
		s.record.add(routePhase, routing)
	}
	_, err = s.readLIDs()
	return err
}

func (s *session) routingTime() float64 {
	for _, phase := range s.first.Phases {
		if phase.Name == "route" {
			return phase.Seconds
		}
	}
	return s.manager.routing.Seconds()
}

// readLIDs brings the layout's LIDs up to date, and returns how many differed.
func (s *session) readLIDs() (changed int, err error) {
	l, ends := s.layout, slices.Clone(s.layout.hosts)
	for _, node := range l.switches {
		ends = append(ends, topology.End{Node: node})
	}
	err = s.probe.ask(len(ends), func(i int, packet *hw.Packet) {
		route := l.routes[ends[i].Node]
		if leaf := l.Port(ends[i]).Peer; ends[i].Port != 0 {
			route = l.routes[leaf.Node].Via(leaf.Port)
		}
		get(packet, route, mad.AttrPortInfo, int(ends[i].Port))
	}, func(i int, answer mad.MAD) {
		if port, lid := l.Port(ends[i]), (*mad.PortInfo)(answer.Data()).LID(); port.LID != lid {
			port.LID, changed = lid, changed+1
		}
	})
	return changed, err
}
