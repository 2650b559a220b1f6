package tenant_test

import (
	"errors"
	"maps"
	"slices"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/weft-sm/weft/internal/policy"
	"github.com/weft-sm/weft/internal/policy/partition"
	"github.com/weft-sm/weft/internal/policy/tenant"
	"github.com/weft-sm/weft/internal/state/shared"
	"github.com/weft-sm/weft/internal/testkit/sharedtest"
	"github.com/weft-sm/weft/internal/text/exit"
)

// model is what a client expects to read back.
type model map[uint16]*partition.Listing

func (m model) leave(key uint16, guids []uint64) {
	if l := m[key]; l != nil {
		l.Members = slices.DeleteFunc(l.Members, func(each partition.Member) bool { return slices.Contains(guids, each.GUID) })
	}
}

func (m model) list() (list []partition.Listing) {
	maps.DeleteFunc(m, func(_ uint16, l *partition.Listing) bool { return len(l.Members) == 0 })
	for _, key := range slices.Sorted(maps.Keys(m)) {
		slices.SortFunc(m[key].Members, func(a, b partition.Member) int { return int(a.GUID) - int(b.GUID) })
		list = append(list, *m[key])
	}
	return list
}

func TestCallsReadBackAsAModelSays(t *testing.T) {
	files := policy.Default()
	rapid.Check(t, func(t *rapid.T) {
		store, want, p := sharedtest.Memory(), model{}, files
		r := tenant.Open(store, func() {})
		for range 15 {
			key := rapid.Uint16Range(1, 3).Draw(t, "key")
			guids := rapid.SliceOfNDistinct(rapid.Uint64Range(1, 5), 1, 3, rapid.ID).Draw(t, "guids")
			flag, existed, before := rapid.Bool().Draw(t, "flag"), want[key] != nil, r.Tenants()
			var edit func(*shared.Tx) error
			needsTenant := false
			switch rapid.IntRange(0, 5).Draw(t, "call") {
			case 0:
				edit, needsTenant = r.Delete(key, &guids), true
				delete(want, key)
			case 1:
				qos := partition.QoS{MTU: 5, Rate: 16, SL: uint8(guids[0])}
				if edit, needsTenant, guids = r.SetQoS(key, qos), true, nil; existed {
					want[key].QoS = qos
				}
			case 2:
				edit = r.Leave(key, guids)
				want.leave(key, guids)
			default:
				if edit = r.Join(tenant.Join{PKey: key, Ports: tenant.Ports(guids...), Limited: flag, IPoIB: flag}); !existed {
					want[key] = &partition.Listing{Name: "api_pkey_0x" + string('0'+rune(key)), PKey: key, Tenant: true, IPoIB: flag, QoS: partition.DefaultQoS}
				}
				want.leave(key, guids)
				for _, guid := range guids {
					want[key].Members = append(want[key].Members, partition.Member{GUID: guid, Limited: flag})
				}
			}
			if err := store.Change(t.Context(), edit); errors.Is(err, tenant.ErrNotFound) != (needsTenant && !existed) {
				t.Fatalf("the call gave %v", err)
			}
			if called := r.Tenants().CalledSince(before); slices.ContainsFunc(called, func(guid uint64) bool { return !slices.Contains(guids, guid) }) {
				t.Fatalf("a call for %v touched %v", guids, called)
			}
			p = p.WithShared(partition.Shared{Tenants: r.Tenants()})
			reopened := files.WithShared(partition.Shared{Tenants: tenant.Open(store, func() {}).Tenants()})
			for _, each := range []*policy.Policy{p, reopened} {
				list := each.Partitions.List()
				if diff := cmp.Diff(append(want.list(), list[len(list)-1]), list); diff != "" {
					t.Fatal(diff)
				}
			}
		}
	})
}

func TestTheLatestIndex0Counts(t *testing.T) {
	store := sharedtest.Memory()
	r := tenant.Open(store, func() {})
	for _, key := range []uint16{2, 1, 2} {
		if err := store.Change(t.Context(), r.Join(tenant.Join{PKey: key, Ports: tenant.Ports(7), Index0: true})); err != nil {
			t.Fatal(err)
		}
		if keys := policy.Default().WithShared(partition.Shared{Tenants: r.Tenants()}).Partitions.Keys(partition.Port{GUID: 7}); keys.First != key|partition.Full {
			t.Errorf("after joining %d: %x", key, keys)
		}
	}
}

func TestAPortIsInALimitedNumberOfTenants(t *testing.T) {
	store := sharedtest.Memory()
	r := tenant.Open(store, func() {})
	var calls sync.WaitGroup
	for key := uint16(1); key <= 513; key++ {
		calls.Add(1)
		store.Submit(r.Join(tenant.Join{PKey: key, Ports: tenant.Ports(uint64(1000+key), 7)}), func(err error) {
			defer calls.Done()
			if (exit.Status(err) == 2) != (key == 513) {
				t.Errorf("tenant %d: %v", key, err)
			}
		})
	}
	calls.Wait()
	if n := r.Tenants().Memberships; n != 2*512 {
		t.Errorf("there are %d memberships", n)
	}
}
