package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	neturl "net/url"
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
	if !s.record.isWeft() {
		return s.joinByFile(single[0])
	}
	var token api.NewToken
	if err := s.ctl(&token, "token", "create", "benchmark"); err != nil {
		return err
	}
	for _, m := range single {
		if err := errors.Join(s.joinByCalls(tenantJoin, token.Token, m), s.manager.settle()); err != nil {
			return err
		}
	}
	return s.joinByCalls(tenantJoins, token.Token, many...)
}

var apiLine = regexp.MustCompile(`authenticated API is at (\S+)`)

// joinByCalls makes a call for each move, by the name of its server, all at once and each on a connection of its own, and times the last answer.
func (s *session) joinByCalls(figure metric, token string, moves ...move) error {
	address := strings.TrimSuffix(apiLine.FindStringSubmatch(s.manager.Log())[1], "/")
	client, errs := http.Client{Timeout: time.Minute, Transport: &http.Transport{DisableKeepAlives: true}}, make([]error, len(moves))
	call := func(m move) error {
		server, _, _ := strings.Cut(s.layout.Nodes[m.host.Node].Description, " ")
		url := fmt.Sprintf("%s/api/v1/partition/join?pkey=%#x&node=%s", address, m.key, neturl.QueryEscape(server))
		request, _ := http.NewRequest(http.MethodPost, url, nil)
		request.SetBasicAuth("benchmark", token)
		response, err := client.Do(request)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		var change api.TenantChange
		if err := json.NewDecoder(response.Body).Decode(&change); err != nil || change.Confirmed == 0 {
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
	if err = cmp.Or(append(errs, err)...); err == nil {
		s.record.add(figure, took.Seconds())
	}
	return err
}

// joinByFile adds to OpenSM's partition file, and times the way from SIGHUP to the key.
func (s *session) joinByFile(m move) error {
	text := fmt.Appendf([]byte(partitions), "tenant=%#x, ipoib : %#016x=full;\n", m.key, s.layout.Port(m.host).GUID)
	if err := os.WriteFile(filepath.Join(s.lab.Dir, "partitions.conf"), text, 0o600); err != nil {
		return err
	}
	start := time.Now()
	err := s.manager.Cmd.Process.Signal(syscall.SIGHUP)
	for left := []move{m}; err == nil && time.Since(start) < patience; time.Sleep(2 * time.Millisecond) {
		if left, err = s.notMoved(left); err == nil && len(left) == 0 {
			s.record.add(tenantJoin, time.Since(start).Seconds())
			return nil
		}
	}
	return cmp.Or(err, s.manager.failure("gave no key"))
}

// notMoved returns the moves whose keys are not in the hosts' tables.
func (s *session) notMoved(moves []move) (left []move, err error) {
	err = s.probe.ask(len(moves), func(i int, packet *hw.Packet) {
		s.getAt(packet, moves[i].host, mad.AttrPKeyTable, 0)
	}, func(i int, answer mad.MAD) {
		if !slices.Contains(keysIn(answer), moves[i].key|0x8000) {
			left = append(left, moves[i])
		}
	})
	return left, err
}
