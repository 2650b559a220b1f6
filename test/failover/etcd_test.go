package failover_test

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/hw/sim"
	"github.com/weft-sm/weft/hw/topology"
	"github.com/weft-sm/weft/internal/operator/api"
	"github.com/weft-sm/weft/internal/testkit/daemontest"
	"github.com/weft-sm/weft/internal/testkit/etcdtest"
	"github.com/weft-sm/weft/internal/testkit/lab"
	"github.com/weft-sm/weft/internal/testkit/simhost"
)

var (
	rounds = flag.Int("rounds", 1, "how often to kill the master, etcd's leader and all of etcd")
	seed   = flag.Uint64("seed", 1, "decides the moments of those kills")
)

// A cloud is two managers, three members of etcd, and clients that move each host from one new tenant to the next.
type cloud struct {
	*lab.Lab
	t           *testing.T
	weft, token string
	fabric      *daemontest.Fabric
	etcd        *etcdtest.Cluster
	managers    [2]*lab.Process
	urls        [2]atomic.Pointer[string]
	// master is the last to have answered a call.
	master         atomic.Int32
	acked, refused atomic.Int64

	mu    sync.Mutex
	hosts map[topology.End]*tenancy
}

// A tenancy is what a host's client has been told.
type tenancy struct {
	// current is 0 while it moves.
	current uint16
	former  []uint16
}

var managerHosts = [2]string{first, second}

func (c *cloud) start(i int) {
	p, err := c.Start(c.Command(context.Background(), managerHosts[i], c.weft, "run", "--ibsim", "-F", "opensm.conf", "--state-dir", fmt.Sprint("state", i)))
	must(c.t, err)
	must(c.t, p.WaitFor("authenticated API is at", patience))
	c.managers[i] = p
	c.urls[i].Store(&regexp.MustCompile(`authenticated API is at (\S+)`).FindStringSubmatch(p.Log())[1])
}

func (c *cloud) ctl(i int, args ...string) string {
	out, err := c.Command(c.t.Context(), "", c.weft, append([]string{"ctl", "--state-dir", fmt.Sprint("state", i)}, args...)...).Output()
	if err != nil {
		return ""
	}
	return strings.TrimSpace(string(out))
}

// call repeats one, at each manager in turn, until it is acknowledged and confirmed.
func (c *cloud) call(verb string, key uint16, host topology.End) {
	client := http.Client{Timeout: patience}
	for i := c.master.Load(); c.t.Context().Err() == nil; i = 1 - i {
		url := fmt.Sprintf("%s/api/v1/partition/%s?pkey=%#x&node=%#016x", strings.TrimSuffix(*c.urls[i].Load(), "/"), verb, key, c.fabric.Design.Port(host).GUID)
		request, _ := http.NewRequestWithContext(c.t.Context(), http.MethodPost, url, nil)
		request.SetBasicAuth("cloud", c.token)
		var change api.TenantChange
		if response, err := client.Do(request); err == nil {
			_ = json.NewDecoder(response.Body).Decode(&change) // a failure has no ports
			if response.Body.Close(); !slices.Contains([]int{http.StatusOK, http.StatusServiceUnavailable}, response.StatusCode) {
				c.t.Errorf("%s: %s", url, response.Status)
			}
		}
		if change.Confirmed == 1 {
			c.master.Store(i)
			c.acked.Add(1)
			return
		}
		c.refused.Add(1)
		time.Sleep(100 * time.Millisecond)
	}
}

func (c *cloud) move(host topology.End, to uint16) {
	t := c.hosts[host]
	update := func(change func()) {
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.t.Context().Err() == nil {
			change()
			c.judge(host)
		}
	}
	if from := t.current; from != 0 {
		update(func() { t.current = 0 })
		c.call("leave", from, host)
		update(func() { t.former = append(t.former, from) })
	}
	c.call("join", to, host)
	update(func() { t.current = to })
}

// judge holds the tables of a host and of its switch port against what its client has been told.
func (c *cloud) judge(host topology.End) {
	t := c.hosts[host]
	for _, e := range []topology.End{host, c.fabric.Design.Port(host).Peer} {
		keys := c.fabric.PKeys(e)
		if t.current != 0 && !slices.Contains(keys, t.current|0x8000) || slices.ContainsFunc(keys, func(key uint16) bool { return slices.Contains(t.former, key&0x7fff) }) {
			c.t.Errorf("%v has %x, but is in %x and has left %x", e, keys, t.current, t.former)
		}
	}
}

func (c *cloud) until(what string, done func() bool) {
	c.t.Helper()
	for deadline := time.Now().Add(2 * patience); !done(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			c.t.Fatalf("gave up waiting until %s\n%s\n%s", what, c.managers[0].Log(), c.managers[1].Log())
		}
	}
}

func TestNoCallIsLostWhenManagersAndEtcdAreKilled(t *testing.T) {
	if testing.Short() {
		t.Skip("it runs other processes, in which the race detector finds nothing")
	}
	t.Parallel()
	c := &cloud{Lab: lab.New(t, "etcd"), t: t, weft: build(t), hosts: map[topology.End]*tenancy{}}
	c.fabric = daemontest.NewFabric(t, daemontest.Load(t, "fattree3:4"), sim.Options{Conditions: sim.Conditions{Latency: 200 * time.Microsecond}})
	c.fabric.Serve(c.Lab)
	var err error
	c.etcd, err = etcdtest.Start(c.Lab, 3)
	must(t, err)
	must(t, os.WriteFile(filepath.Join(c.Dir, "partitions.conf"), []byte("Default=0x7fff : ALL=limited, SELF=full;\n"), 0o600))
	must(t, os.WriteFile(filepath.Join(c.Dir, "opensm.conf"), fmt.Appendf(nil,
		"partition_config_file partitions.conf\nstay_master TRUE\napi_listen %s:0\netcd_endpoints %s\n", etcdtest.Host, c.etcd.Endpoints()), 0o600))
	c.start(0)
	must(t, c.managers[0].WaitFor("SUBNET UP", patience))
	c.until("there is a token", func() bool { c.token = c.ctl(0, "token", "create", "cloud"); return c.token != "" })
	standBy := func(i int) {
		c.start(i)
		must(t, c.managers[i].WaitFor("entering the standby state", patience))
		c.until("the standby has the token", func() bool { return strings.Contains(c.ctl(i, "token", "list"), "cloud") })
	}
	standBy(1)

	for _, host := range simhost.Adapters(c.fabric.Design)[1:15] {
		c.hosts[host] = new(tenancy)
	}
	c.fabric.Filter(func(_ topology.End, m mad.MAD) bool {
		if m.Attr() == mad.AttrPKeyTable && m.Method() == mad.GetResp {
			c.mu.Lock()
			defer c.mu.Unlock()
			for host := range c.hosts {
				c.judge(host)
			}
		}
		return false
	})
	var clients sync.WaitGroup
	var enough atomic.Bool
	t.Cleanup(clients.Wait)
	for host := range c.hosts {
		clients.Go(func() {
			for key := uint16(1); !enough.Load() && t.Context().Err() == nil; key++ {
				c.move(host, key)
				time.Sleep(rand.N(100 * time.Millisecond))
			}
		})
	}

	random := rand.New(rand.NewPCG(*seed, 0))
	someCalls := func() {
		goal := c.acked.Load() + 30 + random.Int64N(60)
		c.until("calls are acknowledged", func() bool { return c.acked.Load() >= goal })
		time.Sleep(time.Duration(random.Int64N(int64(20 * time.Millisecond))))
	}
	for range *rounds {
		someCalls()
		old := int(c.master.Load())
		c.managers[old].Kill()
		someCalls()
		standBy(old)

		leader := 0
		c.until("etcd has a leader", func() bool { leader, err = c.etcd.Leader(); return err == nil })
		c.etcd.Kill(leader)
		someCalls()

		for member := range 3 {
			c.etcd.Kill(member)
		}
		// Without etcd, the standby still takes over, and repairs.
		next := 1 - int(c.master.Load())
		c.managers[1-next].Kill()
		at, cable := c.fabric.End(managerHosts[next], 1), c.fabric.End("leaf-1-0", uint8(3+random.IntN(2)))
		for _, change := range []func(topology.End){c.fabric.Cut, c.fabric.Restore} {
			change(cable)
			c.until("the fabric is up without etcd", func() bool { return c.fabric.Audit(at) == nil })
		}
		must(t, c.etcd.Revive())
		standBy(1 - next)
	}
	someCalls()
	enough.Store(true)
	clients.Wait()

	for i := range c.managers {
		c.until("a manager lists each host in its last tenant alone", func() bool {
			var tenants []api.Tenant
			listed := 0
			_ = json.Unmarshal([]byte(c.ctl(i, "tenants", "--json")), &tenants) // or else none is listed
			for host, told := range c.hosts {
				for _, tenant := range tenants {
					if slices.ContainsFunc(tenant.Members, func(m api.TenantMember) bool { return uint64(m.GUID) == c.fabric.Design.Port(host).GUID }) {
						if listed++; tenant.PKey != fmt.Sprintf("%#04x", told.current) {
							return false
						}
					}
				}
			}
			return listed == len(c.hosts)
		})
	}
	if status := c.ctl(int(c.master.Load()), "status"); status == "" || strings.Contains(status, "pkey_kept") {
		t.Errorf("the master's status is:\n%s", status)
	}
	t.Logf("%d calls were acknowledged, and %d tries refused", c.acked.Load(), c.refused.Load())
}
