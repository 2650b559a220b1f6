package main

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"time"

	"github.com/weft-sm/weft/hw/topology"
	"github.com/weft-sm/weft/internal/operator/api"
)

// measurePorts times polls of the counters and scrapes of them and, on ibsim, repairs with and without scrapes beside them.
func (s *session) measurePorts() error {
	if err := s.findWireRate(); err != nil {
		return err
	}
	for round := range 4 {
		var last api.Perfmgr
		if err := errors.Join(s.ctl(new(any), "perfmgr", "sweep"), s.ctl(&last, "perfmgr"), s.manager.settle()); err != nil {
			return err
		}
		if last.Unanswered > 0 {
			return fmt.Errorf("%d of %d ports did not answer", last.Unanswered, last.Ports)
		}
		began := time.Now()
		size, err := s.scrape()
		if err != nil {
			return err
		}
		took := time.Since(began)
		time.Sleep(took)
		if round > 0 { // the first poll also asks for capabilities, and a scrape is followed by a rest
			s.record.add(pollTime, last.Seconds)
			s.record.add(pollOverWire, last.Seconds/(float64(last.Queries)/s.wireRate))
			s.record.add(scrapeTime, took.Seconds())
			s.record.add(scrapeSize, float64(size)/(1<<20))
		}
	}
	if s.trial.setting != onIbsim {
		return nil
	}
	scraped, cables, peers := false, s.shuffledCables(), map[topology.End]topology.End{}
	for _, cable := range cables {
		peers[cable] = s.layout.Port(cable).Peer
	}
	_, err := s.cutSome(cables, 6*s.cuts, func(cable topology.End, _ []lookup) error {
		scraped = !scraped
		return s.measureRepairBeside(cable, peers[cable], scraped)
	})
	return err
}

func (s *session) measureRepairBeside(cable, peer topology.End, scraped bool) error {
	figure := repairAlone
	sweep, err := s.sweepCausedBy(func() (err error) {
		done := make(chan error, 1)
		if scraped {
			figure = repairScraped
			go func() { _, err := s.scrape(); done <- err }()
			time.Sleep(50 * time.Millisecond) // for it to be under way
			defer func() { err = errors.Join(err, <-done) }()
		}
		return errors.Join(s.lab.Console(s.layout.command("Unlink", cable)), s.manager.settle())
	}, func(sweep api.Sweep) bool { return sweep.BlocksChanged > 0 })
	if err == nil {
		// A leaf's cable takes several times as long as another, so only like is compared with like.
		atLeaf := s.layout.hasHosts(cable.Node) || s.layout.hasHosts(peer.Node)
		s.record.add(figure.of(map[bool]string{true: "leaf", false: "other"}[atLeaf]), sweep.Seconds)
	}
	return err
}

var pageLine = regexp.MustCompile(`the fabric page is at (\S+)`)

// scrape reads /metrics/ports compressed, as Prometheus does, and returns the size of the text.
func (s *session) scrape() (int64, error) {
	page := pageLine.FindStringSubmatch(s.manager.Log())
	if page == nil {
		return 0, s.manager.failure("has no listener")
	}
	response, err := http.Get(page[1] + "metrics/ports")
	if err != nil {
		return 0, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return 0, errors.New(response.Status)
	}
	return io.Copy(io.Discard, response.Body)
}
