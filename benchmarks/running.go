package main

import (
	"errors"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/weft-sm/weft/hw"
	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/operator/api"
)

// measureWire compares bring-up with the time that the simulator needs for as many SMPs.
func (s *session) measureWire() error {
	if err := s.findWireRate(); err != nil {
		return err
	}
	s.record.add(bringUpSMPs, float64(s.first.SMPs))
	s.record.add(overWire, s.manager.bringUp.Seconds()/(float64(s.first.SMPs)/s.wireRate))
	for attribute, count := range s.first.ByAttribute {
		s.record.add(byAttribute.of(attribute), float64(count))
	}
	for _, phase := range s.first.Phases {
		s.record.add(byPhase.of(phase.Name), phase.Seconds)
	}
	return nil
}

func (s *session) findWireRate() (err error) {
	if l := s.layout; s.wireRate == 0 {
		s.wireRate, err = s.probe.rate(50_000, func(i int, packet *hw.Packet) {
			get(packet, l.routes[l.switches[i%len(l.switches)]], mad.AttrLFT, 0)
		})
		if err == nil {
			s.record.add(wireRate, s.wireRate)
		}
	}
	return err
}

// randomPath asks for the path between two hosts that i picks.
func (s *session) randomPath(i int, packet *hw.Packet) {
	l, rng := s.layout, rand.New(rand.NewPCG(uint64(i), 1))
	host := func() uint16 { return l.Port(l.hosts[rng.IntN(len(l.hosts))]).LID }
	getPath(packet, l.Port(l.Origin).LID, host(), host())
}

func (s *session) askOnePath(i int) error {
	return s.probe.ask(1, func(_ int, packet *hw.Packet) { s.randomPath(i, packet) }, func(int, mad.MAD) {})
}

func (s *session) measurePaths() error {
	const warmUp, seconds = 2000, 2
	rate, err := s.probe.rate(warmUp, s.randomPath)
	if err == nil {
		rate, err = s.probe.rate(max(warmUp, int(rate*seconds)), s.randomPath)
	}
	if err == nil {
		s.record.add(pathRate, rate)
	}
	return err
}

// resweep has weft look at the whole fabric again, and returns how long that took.
func (s *session) resweep() (float64, error) {
	sweep, err := s.sweepCausedBy(func() error { return s.ctl(new(any), "resweep", "heavy") }, isFull)
	return sweep.Seconds, err
}

func (s *session) measureSweep() (err error) {
	if s.fullSweep, err = s.resweep(); err == nil {
		s.record.add(sweepTime, s.fullSweep)
	}
	return err
}

func (s *session) measureBusySA() error {
	const pace, enough = 5 * time.Millisecond, 5000
	var waits []float64
	for len(waits) < enough {
		swept := make(chan error, 1)
		go func() {
			_, err := s.resweep()
			swept <- err
		}()
		more, err := s.probe.steadily(pace, func() bool { return len(swept) == 0 }, s.randomPath)
		if err := errors.Join(err, <-swept); err != nil {
			return err
		}
		waits = append(waits, more...)
	}
	slices.Sort(waits)
	s.record.add(busyPathWait, waits[len(waits)*99/100])
	s.record.add(busyPathWorst, waits[len(waits)-1])
	return nil
}

func (s *session) measureIdle() error {
	share, err := s.manager.cpuShare(s.idle)
	if err == nil {
		s.record.add(idleCPU, 100*share)
	}
	return err
}

func (s *session) measureRestart() error {
	s.manager.Stop()
	if err := s.startManager(); err != nil {
		return err
	}
	usual := s.probe.patience
	s.probe.patience = 10 * time.Millisecond
	for s.askOnePath(0) != nil {
		select {
		case <-s.manager.Exited():
			return s.manager.failure("ended after its restart")
		case <-time.After(s.probe.patience):
		}
		if time.Since(s.manager.started) > patience {
			return s.manager.failure("never answered a path query")
		}
	}
	answered := time.Since(s.manager.started)
	s.probe.patience = usual
	if err := s.manager.waitUp(); err != nil {
		return err
	}
	changes, err := s.changesSinceStart()
	if err != nil {
		return err
	}
	s.record.add(restartAnswer, answered.Seconds())
	s.record.add(restartTime, s.manager.bringUp.Seconds())
	s.record.add(restartChanges, float64(changes))
	if s.joined {
		return s.joinGroups() // as hosts would, for the cases that follow
	}
	return nil
}

// changesSinceStart counts the LIDs that have moved, and the blocks that weft has written, until it comes to rest.
func (s *session) changesSinceStart() (changes int, err error) {
	var sweeps []api.Sweep
	_, err = s.sweepAfter(0, func(sweep api.Sweep) bool { return sweep.Up })
	if err := errors.Join(err, s.manager.settle(), s.ctl(&sweeps, "sweeps")); err != nil {
		return 0, err
	}
	for _, sweep := range sweeps {
		for _, attr := range []mad.Attr{mad.AttrLFT, mad.AttrPKeyTable, mad.AttrVPortPKeyTable} {
			changes += int(sweep.ByAttribute["Set "+attr.String()])
		}
	}
	moved, err := s.readLIDs()
	guests, guestsErr := s.checkGuests()
	return changes + moved + guests, errors.Join(err, guestsErr)
}
