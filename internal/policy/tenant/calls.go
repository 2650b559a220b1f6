package tenant

import (
	"errors"
	"fmt"
	"slices"

	"github.com/weft-sm/weft/internal/policy/partition"
	"github.com/weft-sm/weft/internal/state/shared"
	"github.com/weft-sm/weft/internal/text/exit"
)

// Limits.
const (
	maxMemberships = 1 << 18
	maxOfAPort     = 512
	maxServerName  = 128
)

// The causes for which a call is refused, which are all bad input.
var (
	ErrInFile   = errors.New("belongs to the partition file, which alone can change it")
	ErrNotFound = errors.New("there is no tenant with the P_Key")
	errFull     = exit.BadInput(fmt.Errorf("the tenants would have more than the limit of %d members in all", maxMemberships))
)

// A Join puts ports in a tenant, or gives its members another membership. IPoIB counts only if it creates the tenant.
type Join struct {
	PKey                   uint16
	Ports                  []Port
	Limited, Index0, IPoIB bool
}

// A Port need not be in the fabric. Server is the name by which it was found, if it was by one.
type Port struct {
	GUID   uint64
	Server string
}

// Ports makes a list of port GUIDs.
func Ports(guids ...uint64) []Port {
	ports := make([]Port, len(guids))
	for i, guid := range guids {
		ports[i].GUID = guid
	}
	return ports
}

// CheckKey refuses one that cannot be a tenant's. One that clashes with the file can still be left.
func CheckKey(p *partition.Policy, pkey uint16, leaving bool) error {
	switch {
	case pkey == 0 || pkey > partition.DefaultKey:
		return exit.BadInput(fmt.Errorf("a tenant's P_Key is from 0x0001 to 0x7ffe, and %#04x is not", pkey))
	case p.InFile(pkey) && (!leaving || !slices.Contains(p.Clashes, pkey)):
		return exit.BadInput(fmt.Errorf("the partition %#04x %w", pkey, ErrInFile))
	}
	return nil
}

// without returns a port that is not a member of a tenant, and has yet to confirm its part in it.
func without(port partition.TenantPort, pkey uint16) partition.TenantPort {
	port.Memberships = slices.DeleteFunc(slices.Clone(port.Memberships), func(m partition.Membership) bool { return m.PKey == pkey })
	if !slices.Contains(port.Pending, pkey) {
		port.Pending = append(slices.Clip(port.Pending), pkey)
	}
	return port
}

// Join returns the edit for one.
func (r *Registry) Join(j Join) func(*shared.Tx) error {
	return r.edit(func(t *partition.Tenants, c partition.Changes) error {
		if len(j.Ports) == 0 {
			return exit.BadInput(errors.New("name at least one port"))
		}
		if settings, exists := t.Settings(j.PKey); !exists {
			settings.IPoIB = j.IPoIB
			c.Settings[j.PKey] = &settings
		}
		for _, p := range j.Ports {
			port := without(t.Port(p.GUID), j.PKey)
			switch {
			case p.GUID == 0:
				return exit.BadInput(errors.New("0 is no port GUID"))
			case len(p.Server) > maxServerName:
				return exit.BadInput(fmt.Errorf("a server's name has at most %d bytes", maxServerName))
			case len(port.Memberships) >= maxOfAPort:
				return exit.BadInput(fmt.Errorf("the port %#016x would be in more than the limit of %d tenants", p.GUID, maxOfAPort))
			}
			port.Memberships = append(port.Memberships, partition.Membership{PKey: j.PKey, Limited: j.Limited, Index0: j.Index0, Server: p.Server})
			c.Ports[p.GUID] = port
		}
		return nil
	})
}

// Leave returns the edit that takes ports out of a tenant. One that is no member may hold the key
// all the same, from another master, so it has to confirm too.
func (r *Registry) Leave(pkey uint16, guids []uint64) func(*shared.Tx) error {
	return r.edit(func(t *partition.Tenants, c partition.Changes) error {
		leave(t, c, pkey, guids)
		return nil
	})
}

func leave(t *partition.Tenants, c partition.Changes, pkey uint16, guids []uint64) {
	c.Settings[pkey] = nil // they go with the last member
	for _, guid := range guids {
		c.Ports[guid] = without(t.Port(guid), pkey)
	}
}

// Delete returns the edit that takes all members out of a tenant, and lists them.
func (r *Registry) Delete(pkey uint16, members *[]uint64) func(*shared.Tx) error {
	return r.edit(func(t *partition.Tenants, c partition.Changes) error {
		if *members = t.Members(pkey); len(*members) == 0 {
			return NotFound(pkey)
		}
		leave(t, c, pkey, *members)
		return nil
	})
}

// SetQoS returns the edit that gives a tenant other flags.
func (r *Registry) SetQoS(pkey uint16, qos partition.QoS) func(*shared.Tx) error {
	return r.edit(func(t *partition.Tenants, c partition.Changes) error {
		settings, exists := t.Settings(pkey)
		switch {
		case !qos.Valid():
			return exit.BadInput(fmt.Errorf("no partition can have mtu=%d, rate=%d and sl=%d", qos.MTU, qos.Rate, qos.SL))
		case !exists:
			return NotFound(pkey)
		}
		settings.QoS = qos
		c.Settings[pkey] = &settings
		return nil
	})
}

// NotFound is the error for a tenant that does not exist.
func NotFound(pkey uint16) error { return exit.BadInput(fmt.Errorf("%w %#04x", ErrNotFound, pkey)) }
