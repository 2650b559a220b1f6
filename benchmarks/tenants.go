package main

import (
	"cmp"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/weft-sm/weft/hw"
	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/hw/topology"
	"github.com/weft-sm/weft/internal/operator/api"
	"github.com/weft-sm/weft/internal/testkit/etcdtest"
	"github.com/weft-sm/weft/internal/testkit/lab"
)

const (
	singleJoins = 20
	// The concurrent calls each put one host in a tenant, and fill one tenant after another.
	concurrentCalls, tenantSize = 1000, 10
	firstTenant                 = 0x100
)

// A move puts a host in a tenant.
type move struct {
	host topology.End
	key  uint16
}

// startEtcd returns the flags for a weft whose tenants are measured.
func (s *session) startEtcd() ([]string, error) {
	if !s.record.isWeft() || !slices.Contains(s.trial.cases, caseTenants) {
		return nil, nil
	}
	flags := []string{"--api_listen", "127.0.0.1:0"}
	if lab.Missing("etcd") != nil {
		s.record.note("etcd is not installed, so tenants were stored in the state directory")
		return flags, nil
	}
	cluster, err := etcdtest.Start(s.lab, 3)
	if err != nil {
		return nil, err
	}
	return append(flags, "--etcd_endpoints", cluster.Endpoints()), nil
}

// measureTenants moves single hosts, and then many at once.
func (s *session) measureTenants() error {
	var single, many []move
	random, hosts := rand.New(rand.NewPCG(1, 1)), s.layout.hosts
	for i := range singleJoins {
		single = append(single, move{hosts[random.IntN(len(hosts))], uint16(firstTenant - 1 - i)})
	}
	for i, host := range random.Perm(len(hosts))[:min(concurrentCalls, len(hosts))] {
		many = append(many, move{hosts[host], uint16(firstTenant + i/tenantSize)})
	}
	apply := s.joinByFile
	if s.record.isWeft() {
		var token api.NewToken
		if err := s.ctl(&token, "token", "create", "benchmark"); err != nil {
			return err
		}
		apply = func(moves []move) (time.Duration, error) { return s.joinByCalls(token.Token, moves) }
	}
	measure := func(m metric, moves ...move) error {
		took, err := apply(moves)
		if err == nil {
			s.record.add(m, took.Seconds())
		}
		return errors.Join(err, s.manager.settle())
	}
	for i, start := 0, time.Now(); i < len(single) && time.Since(start) < s.budget; i++ {
		if err := measure(tenantJoin, single[i]); err != nil {
			return err
		}
	}
	return measure(tenantJoins, many...)
}

var apiLine = regexp.MustCompile(`authenticated API is at (\S+)`)

// joinByCalls makes a call for each move, all at once and each on a connection of its own, and times the last answer.
func (s *session) joinByCalls(token string, moves []move) (time.Duration, error) {
	address := strings.TrimSuffix(apiLine.FindStringSubmatch(s.manager.Log())[1], "/")
	client, errs := http.Client{Timeout: time.Minute, Transport: &http.Transport{DisableKeepAlives: true}}, make([]error, len(moves))
	call := func(m move) error {
		url := fmt.Sprintf("%s/api/v1/partition/join?pkey=%#x&node=%#016x", address, m.key, s.layout.Port(m.host).GUID)
		request, _ := http.NewRequest(http.MethodPost, url, nil)
		request.SetBasicAuth("benchmark", token)
		response, err := client.Do(request)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		var change api.TenantChange
		if err := json.NewDecoder(response.Body).Decode(&change); err != nil || change.Confirmed != 1 {
			return errors.Join(fmt.Errorf("%s: %s: %s", url, response.Status, change.Message), err)
		}
		return nil
	}
	var calls sync.WaitGroup
	start := time.Now()
	for i, m := range moves {
		calls.Go(func() { errs[i] = call(m) })
	}
	calls.Wait()
	took := time.Since(start)
	left, err := s.notMoved(moves)
	if len(left) > 0 {
		err = fmt.Errorf("%d hosts lack the keys that they have confirmed", len(left))
	}
	return took, cmp.Or(append(errs, err)...)
}

// joinByFile adds to OpenSM's partition file, and times the way from SIGHUP to the last key.
func (s *session) joinByFile(moves []move) (time.Duration, error) {
	path := filepath.Join(s.lab.Dir, "partitions.conf")
	text, err := os.ReadFile(path)
	for _, m := range moves {
		text = fmt.Appendf(text, "t%x=%#x, ipoib : %#016x=full;\n", m.key, m.key, s.layout.Port(m.host).GUID)
	}
	if err := cmp.Or(err, os.WriteFile(path, text, 0o600)); err != nil {
		return 0, err
	}
	start := time.Now()
	for err = s.manager.Cmd.Process.Signal(syscall.SIGHUP); err == nil && len(moves) > 0; {
		if time.Since(start) > patience {
			return 0, s.manager.failure("gave no key")
		}
		// While the first lacks its key, the others are not asked, which would slow the simulator.
		var left []move
		if left, err = s.notMoved(moves[:1]); len(left) == 0 && err == nil {
			moves, err = s.notMoved(moves)
		} else {
			time.Sleep(5 * time.Millisecond)
		}
	}
	return time.Since(start), err
}

// notMoved returns the moves whose keys are not in the hosts' tables.
func (s *session) notMoved(moves []move) (left []move, err error) {
	err = s.probe.ask(len(moves), func(i int, packet *hw.Packet) {
		leaf := s.layout.Port(moves[i].host).Peer
		get(packet, s.layout.routes[leaf.Node].Via(leaf.Port), mad.AttrPKeyTable, 0)
	}, func(i int, answer mad.MAD) {
		for slot := range slices.Chunk(answer.Data()[:], 2) {
			if binary.BigEndian.Uint16(slot) == moves[i].key|0x8000 {
				return
			}
		}
		left = append(left, moves[i])
	})
	return left, err
}
