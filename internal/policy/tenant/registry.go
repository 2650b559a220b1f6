// Package tenant keeps the partitions that calls make in the shared records.
package tenant

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/weft-sm/weft/internal/policy/partition"
	"github.com/weft-sm/weft/internal/state/shared"
	"github.com/weft-sm/weft/internal/state/statedir"
)

// A tenant has a record for its settings, and each port one for all its memberships. So a call
// writes only what it touches, and copies that were changed apart never put a port in the tenants of both.
const (
	records    = shared.Kind[record]("tenants")
	keyPrefix  = "pkey/"
	portPrefix = "port/"
)

type record struct {
	*partition.Settings
	partition.TenantPort
}

func keyName(pkey uint16) string { return fmt.Sprintf("%s%#04x", keyPrefix, pkey) }

// A Registry has the tenants that a store holds, and makes the edits that change them.
type Registry struct {
	store   *shared.Store
	current atomic.Pointer[partition.Tenants]
}

// Open reads the tenants, and calls changed after every change, before that is acknowledged.
func Open(store *shared.Store, changed func()) *Registry {
	r := &Registry{store: store}
	r.current.Store(partition.NoTenants)
	r.read(records.Names(store))
	records.Watch(store, func(names []string) {
		r.read(names)
		changed()
	})
	return r
}

// Tenants returns the latest.
func (r *Registry) Tenants() *partition.Tenants { return r.current.Load() }

func newChanges() partition.Changes {
	return partition.Changes{Settings: map[uint16]*partition.Settings{}, Ports: map[uint64]partition.TenantPort{}}
}

// read passes over what no call could have written.
func (r *Registry) read(names []string) {
	c := newChanges()
	for _, name := range names {
		prefix, digits, _ := strings.Cut(name, "/")
		number, err := strconv.ParseUint(digits, 0, 64)
		switch prefix += "/"; {
		case err != nil:
		case prefix == keyPrefix:
			c.Settings[uint16(number)] = nil
		case prefix == portPrefix:
			v, _ := records.Get(r.store, name)
			c.Ports[number] = partition.TenantPort{Memberships: soundMemberships(v.Memberships), Pending: v.Pending}
			for _, m := range c.Ports[number].Memberships {
				c.Settings[m.PKey] = nil
			}
		}
	}
	for key := range c.Settings {
		if v, _ := records.Get(r.store, keyName(key)); v.Settings != nil && v.QoS.Valid() {
			c.Settings[key] = v.Settings
		}
	}
	r.current.Store(r.Tenants().With(c))
}

func soundMemberships(all []partition.Membership) (sound []partition.Membership) {
	for _, m := range all {
		if m.PKey != 0 && m.PKey < partition.DefaultKey && !slices.ContainsFunc(sound, func(other partition.Membership) bool { return other.PKey == m.PKey }) {
			sound = append(sound, m)
		}
	}
	return sound
}

// Latest returns the tenants as an edit sees them.
func (r *Registry) Latest(tx *shared.Tx) *partition.Tenants { return *r.latest(tx) }

func (r *Registry) latest(tx *shared.Tx) **partition.Tenants {
	return shared.Memo(tx, r, func() **partition.Tenants { return new(r.Tenants()) })
}

// edit makes an edit of a function that says what to change. That sees the edits stored together with it.
func (r *Registry) edit(decide func(*partition.Tenants, partition.Changes) error) func(*shared.Tx) error {
	return func(tx *shared.Tx) error {
		latest, c := r.latest(tx), newChanges()
		before := *latest
		if err := decide(before, c); err != nil {
			return err
		}
		after := before.With(c)
		if after.Memberships > max(maxMemberships, before.Memberships) {
			return errFull
		}
		for guid, port := range c.Ports {
			if name := portPrefix + statedir.Hex(guid).String(); port.IsZero() {
				records.Delete(tx, name)
			} else {
				records.Put(tx, name, record{TenantPort: port})
			}
		}
		for key := range c.Settings {
			if settings, exists := after.Settings(key); exists {
				records.Put(tx, keyName(key), record{Settings: &settings})
			} else {
				records.Delete(tx, keyName(key))
			}
		}
		*latest = after
		return nil
	}
}
