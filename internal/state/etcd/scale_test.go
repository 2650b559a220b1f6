package etcd_test

import (
	"sync"
	"testing"
	"time"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/policy/tenant"
	"github.com/weft-sm/weft/internal/process"
	"github.com/weft-sm/weft/internal/sm/sweep"
	"github.com/weft-sm/weft/internal/state/etcd"
	"github.com/weft-sm/weft/internal/state/shared"
	"github.com/weft-sm/weft/internal/state/statedir"
	"github.com/weft-sm/weft/internal/testkit/etcdtest"
)

func TestTheLargestSubnetFitsTheDefaultLimits(t *testing.T) {
	if testing.Short() {
		t.Skip("the race detector makes it slow")
	}
	t.Parallel()
	const partitions, firstGUID = 4000, 0x0002c90300000000
	cluster := etcdtest.New(t, 1)
	manager := func() (*shared.Store, *tenant.Registry) {
		j, err := etcd.Open(etcd.Options{Endpoints: cluster.URLs, Prefix: "/weft"})
		must(t, err)
		s, err := shared.Open(shared.Options{Dir: statedir.Memory(), Executor: new(process.Goroutines), Backend: j, Reelect: func() {}})
		must(t, err)
		t.Cleanup(s.Close)
		r := tenant.Open(s, func() {})
		s.Identify(func(shared.Reader) error { return nil })
		s.Start()
		return s, r
	}
	master, tenants := manager()
	master.Lead()
	must(t, master.Change(t.Context(), func(tx *shared.Tx) error {
		for lid := uint16(1); lid <= mad.MaxUnicastLID; lid++ {
			sweep.LIDs.Put(tx, statedir.Hex(firstGUID+uint64(lid)).String(), statedir.LIDRange{First: lid, Last: lid})
		}
		return nil
	}))
	var calls sync.WaitGroup
	for key := uint16(1); key <= partitions; key++ {
		j := tenant.Join{PKey: key, IPoIB: true, Index0: true}
		for lid := uint64(key); lid <= mad.MaxUnicastLID; lid += partitions {
			j.Ports = append(j.Ports, tenant.Port{GUID: firstGUID + lid, Server: "gpu-node-00001"})
		}
		calls.Go(func() {
			for tries := 1; master.Change(t.Context(), tenants.Join(j)) != nil && tries < 10; tries++ { // a busy machine may be too slow for one
				time.Sleep(100 * time.Millisecond)
			}
		})
	}
	calls.Wait()

	next, found := manager()
	for deadline := time.Now().Add(2 * time.Minute); next.Condition().Unread && time.Now().Before(deadline); {
		time.Sleep(10 * time.Millisecond)
	}
	if n := sweep.LIDs.Len(next); n != mad.MaxUnicastLID || found.Tenants().Memberships != n || len(found.Tenants().Members(partitions)) != 12 {
		t.Errorf("a new manager finds %d LIDs and %d members: %v", n, found.Tenants().Memberships, next.Condition())
	}
}
