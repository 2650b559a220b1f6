package partition

import (
	"maps"
	"slices"
)

// Tenants are the partitions that calls have made beside the file's. They are never changed, and
// the next are made from them at the cost of what differs.
type Tenants struct {
	byKey   shards[*tenant]
	ports   shards[TenantPort]
	pending shards[struct{}]
	// Memberships counts those of all ports.
	Memberships int
	// edition is another whenever a tenant has come, gone or got other settings.
	edition *byte
}

// NoTenants is where there are none.
var NoTenants = new(Tenants)

type tenant struct {
	Settings
	// members is in order.
	members []uint64
}

// Settings are what a partition has besides its members.
type Settings struct {
	IPoIB bool `json:"ipoib,omitempty"`
	QoS   QoS  `json:"qos"`
}

// QoS is a partition's flags mtu, rate and sl. The first two are the SA's codes.
type QoS struct {
	MTU  uint8 `json:"mtu"`
	Rate uint8 `json:"rate"`
	SL   uint8 `json:"sl"`
}

// DefaultQoS is that of a partition without those flags.
var DefaultQoS = QoS{MTU: defaultMTU, Rate: defaultRate}

// Valid reports whether a file could have these flags.
func (q QoS) Valid() bool {
	return q.MTU >= 1 && q.MTU <= 5 && q.Rate >= 2 && q.Rate <= maxRate && q.SL <= 15
}

// A TenantPort is what calls have said of one port.
type TenantPort struct {
	// Memberships has the latest last.
	Memberships []Membership `json:"in,omitempty"`
	// Pending holds the keys that the port was told to join or leave, until it has confirmed that.
	Pending []uint16 `json:"pending,omitempty"`
}

// A Membership is a port's in one tenant.
type Membership struct {
	PKey    uint16 `json:"pkey"`
	Limited bool   `json:"limited,omitempty"`
	Index0  bool   `json:"index0,omitempty"`
	// Server is the name by which the port was joined, if it was by one.
	Server string `json:"server,omitempty"`
}

// Find returns the index of a membership, or -1.
func (p TenantPort) Find(pkey uint16) int {
	return slices.IndexFunc(p.Memberships, func(m Membership) bool { return m.PKey == pkey })
}

// IsZero reports whether there is nothing to say of the port.
func (p TenantPort) IsZero() bool { return len(p.Memberships)+len(p.Pending) == 0 }

// Changes replace the settings of some tenants, unless those are nil, and all that is said of some ports.
type Changes struct {
	Settings map[uint16]*Settings
	Ports    map[uint64]TenantPort
}

// With returns the tenants after some changes. One exists for as long as it has members.
func (t *Tenants) With(c Changes) *Tenants {
	next := *t
	// moves holds, by key, whether each port that has joined or left is now a member.
	moves := map[uint16]map[uint64]bool{}
	move := func(guid uint64, from, to TenantPort, joins bool) {
		for _, m := range from.Memberships {
			if to.Find(m.PKey) >= 0 {
				continue
			}
			if moves[m.PKey] == nil {
				moves[m.PKey] = map[uint64]bool{}
			}
			moves[m.PKey][guid] = joins
		}
	}
	for guid, port := range c.Ports {
		old := t.Port(guid)
		move(guid, old, port, false)
		move(guid, port, old, true)
		next.Memberships += len(port.Memberships) - len(old.Memberships)
		next.ports.set(&t.ports, guid, port, !port.IsZero())
		next.pending.set(&t.pending, guid, struct{}{}, len(port.Pending) > 0)
	}
	for key := range c.Settings {
		if moves[key] == nil {
			moves[key] = nil
		}
	}
	for key, moved := range moves {
		was, existed := t.Settings(key)
		each := &tenant{was, withMoves(t.Members(key), moved)}
		if settings := c.Settings[key]; settings != nil {
			each.Settings = *settings
		}
		if exists := len(each.members) > 0; exists != existed || exists && each.Settings != was {
			next.edition = new(byte)
		}
		next.byKey.set(&t.byKey, uint64(key), each, len(each.members) > 0)
	}
	return &next
}

func withMoves(members []uint64, moved map[uint64]bool) []uint64 {
	if len(moved) == 0 {
		return members
	}
	next := make([]uint64, 0, len(members)+len(moved))
	for _, guid := range slices.Sorted(maps.Keys(moved)) {
		i, _ := slices.BinarySearch(members, guid)
		if next, members = append(next, members[:i]...), members[i:]; moved[guid] {
			next = append(next, guid)
		} else {
			members = members[1:]
		}
	}
	return append(next, members...)
}

// Settings returns a tenant's, or the defaults if there is no such tenant.
func (t *Tenants) Settings(pkey uint16) (s Settings, exists bool) {
	if each, ok := t.byKey.get(uint64(pkey)); ok {
		return each.Settings, true
	}
	return Settings{QoS: DefaultQoS}, false
}

// Members returns a tenant's port GUIDs in order. The list is shared.
func (t *Tenants) Members(pkey uint16) []uint64 {
	if each, ok := t.byKey.get(uint64(pkey)); ok {
		return each.members
	}
	return nil
}

// Port returns what is said of a port.
func (t *Tenants) Port(guid uint64) TenantPort {
	port, _ := t.ports.get(guid)
	return port
}

// Pending lists in order the ports that have yet to confirm a call.
func (t *Tenants) Pending() []uint64 { return t.pending.keys() }

// CalledSince lists in order the ports that have other memberships than before, or more keys pending.
func (t *Tenants) CalledSince(old *Tenants) (guids []uint64) {
	for guid := range t.ports.apart(&old.ports) {
		was, is := old.Port(guid), t.Port(guid)
		if !slices.Equal(was.Memberships, is.Memberships) || slices.ContainsFunc(is.Pending, func(key uint16) bool { return !slices.Contains(was.Pending, key) }) {
			guids = append(guids, guid)
		}
	}
	slices.Sort(guids)
	return slices.Compact(guids)
}
