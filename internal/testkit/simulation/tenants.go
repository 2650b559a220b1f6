package simulation

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing/synctest"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/policy/partition"
	"github.com/weft-sm/weft/internal/policy/tenant"
	"github.com/weft-sm/weft/internal/process"
)

// tenantKeys are those of the partitions that calls make.
var tenantKeys = []uint16{0x30, 0x40}

// A seat is one host's part in one tenant.
type seat struct {
	host end
	key  uint16
}

// tenancy is what a client knows from its calls.
type tenancy struct {
	seats []seat
	// possible holds the keys, and 0 for none, of which the stored state must give a seat one.
	possible map[seat][]uint16
	// admitted holds the seats whose hosts have been joined, and have not confirmed that they have left.
	admitted map[seat]bool
	calls    []*call
}

type call struct {
	seats []seat
	// given is the key that it gives them, or 0.
	given   uint16
	outcome tenant.Outcome
	err     error
	done    chan struct{}
}

// hasTenants is false where several managers do not share them.
func (w *world) hasTenants() bool { return w.etcd != nil || len(w.managers) == 1 }

func (w *world) mayHold(s seat) []uint16 {
	if w.possible[s] == nil {
		return []uint16{0}
	}
	return w.possible[s]
}

// callTenants makes a few calls, which the fault with a number then meets on their way.
func (w *world) callTenants(number int) {
	random := rand.New(rand.NewPCG(w.Seed, uint64(1000+number)))
	for i := random.IntN(4); i > 0 && w.hasTenants(); i-- {
		masters := slices.DeleteFunc(slices.Clone(w.managers), func(m *manager) bool { return m.daemon == nil || m.role != mad.SMMaster })
		key, kind := tenantKeys[random.IntN(len(tenantKeys))], random.IntN(9)
		c := &call{given: []uint16{key | partition.Full, key | partition.Full, key, 0}[kind%4], done: make(chan struct{})}
		deletes := kind == 8
		var guids []uint64
		for _, host := range w.members {
			if deletes || random.IntN(3) == 0 {
				c.seats, guids = append(c.seats, seat{host, key}), append(guids, w.guid(host))
			}
		}
		// Of two calls that are under way together, either may count.
		if len(masters) == 0 || len(guids) == 0 || slices.ContainsFunc(w.calls, func(other *call) bool { return other.overlaps(c) }) {
			continue
		}
		m := masters[random.IntN(len(masters))]
		if deletes {
			c.given = 0
		}
		w.note("call %s: %#x of %#x for %s; delete: %t", w.name(m.at), c.given, key, w.names(c.seats), deletes)
		for _, s := range c.seats {
			w.possible[s], w.admitted[s] = append(w.mayHold(s), c.given), w.admitted[s] || c.given != 0
		}
		w.calls = append(w.calls, c)
		w.command(m, func(d process.Manager, ctx context.Context) error {
			defer close(c.done)
			switch {
			case deletes:
				c.outcome, c.err = d.DeleteTenant(ctx, key)
			case c.given == 0:
				c.outcome, c.err = d.Leave(ctx, key, guids)
			default:
				c.outcome, c.err = d.Join(ctx, tenant.Join{PKey: key, Ports: tenant.Ports(guids...), Limited: c.given == key})
			}
			return nil
		})
	}
}

func (c *call) overlaps(other *call) bool {
	return slices.ContainsFunc(c.seats, func(s seat) bool { return slices.Contains(other.seats, s) })
}

func (w *world) names(seats []seat) (names []string) {
	for _, s := range seats {
		names = append(names, w.name(s.host))
	}
	return names
}

// watchCalls takes in the answers that have come.
func (w *world) watchCalls() {
	if len(w.calls) == 0 {
		return
	}
	synctest.Wait()
	w.calls = slices.DeleteFunc(w.calls, func(c *call) bool {
		select {
		case <-c.done:
		default:
			return false
		}
		w.note("the call for %s in %#x ends: %d confirmed, %v", w.names(c.seats), c.seats[0].key, len(c.outcome.Confirmed), c.err)
		for i := 0; c.err == nil && i < len(c.seats); i++ {
			s := c.seats[i]
			w.possible[s] = []uint16{c.given}
			if c.given == 0 && slices.Contains(c.outcome.Confirmed, w.guid(s.host)) {
				delete(w.admitted, s)
			}
		}
		return true
	})
}

// keyIn returns what a manager's policy gives a seat, or 0.
func (w *world) keyIn(m *manager, s seat) uint16 {
	port := m.status.Policy().Partitions.Tenants.Port(w.guid(s.host))
	switch i := port.Find(s.key); {
	case i < 0:
		return 0
	case port.Memberships[i].Limited:
		return s.key
	}
	return s.key | partition.Full
}

// withTenants adds to a host's keys those of a manager's tenants.
func (w *world) withTenants(keys []uint16, m *manager, host end) []uint16 {
	for _, key := range tenantKeys {
		if given := w.keyIn(m, seat{host, key}); given != 0 {
			keys = append(slices.Clip(keys), given)
		}
	}
	return keys
}

// watchStaleMaster allows what no manager can help: one that has missed a call, and cannot reach etcd,
// goes by its copy for a host of which neither the host nor its switch port remembers anything.
func (w *world) watchStaleMaster(m *manager) {
	if w.etcd == nil || m.role != mad.SMMaster || !m.policy.Partitions.Stale && m.Shared().Condition().Remote == nil {
		return
	}
	if m.seatedBy != m.policy {
		m.seatedBy, m.seated = m.policy, slices.DeleteFunc(slices.Clone(w.seats), func(s seat) bool { return w.keyIn(m, s) == 0 })
	}
	for _, s := range m.seated {
		if !w.admitted[s] && !w.remembers(s.host) {
			w.note("%s has missed that %s left %#x, and the fabric has forgotten it", w.name(m.at), w.name(s.host), s.key)
			w.admitted[s] = true
		}
	}
}

func (w *world) remembers(host end) bool {
	if w.isGuest(host) {
		_, v := w.locate(host)
		return v.State == mad.Active
	}
	facing := w.design.Port(host).Peer
	in, _ := w.PortInfo(facing).Enforcement()
	return w.PortInfo(host).State() == mad.Active || in && !w.moved[facing] && !w.moved[host]
}

// loseTenants is for when the only copy of them is lost.
func (w *world) loseTenants() {
	if w.watchCalls(); w.etcd == nil {
		for s := range w.possible {
			w.possible[s] = append(w.possible[s], 0)
		}
	}
}

// judgeTenants returns how a manager's tenants differ from what calls have been told, or from its master's.
func (w *world) judgeTenants(master *manager) error {
	if len(w.calls) > 0 {
		return fmt.Errorf("the call for %s has no answer", w.names(w.calls[0].seats))
	}
	for _, m := range w.managers {
		for _, s := range w.seats {
			if key := w.keyIn(m, s); !slices.Contains(w.mayHold(s), key) || key != w.keyIn(master, s) {
				return fmt.Errorf("the manager at %s gives %s %#x of the tenant %#x, where calls have left %#x", w.name(m.at), w.name(s.host), key, s.key, w.mayHold(s))
			}
		}
		if pending := m.status.Policy().Partitions.Tenants.Pending(); len(pending) > 0 {
			return fmt.Errorf("the manager at %s has calls pending for %#x", w.name(m.at), pending)
		}
	}
	return nil
}

// settleTenants follows a calm, in which every host has come to hold what is stored.
func (w *world) settleTenants() {
	for _, s := range w.seats {
		if m := w.managers[0]; m.daemon != nil {
			w.possible[s], w.admitted[s] = []uint16{w.keyIn(m, s)}, w.keyIn(m, s) != 0
		}
	}
}
