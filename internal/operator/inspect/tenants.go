package inspect

import (
	"fmt"
	"slices"
	"strings"

	"github.com/weft-sm/weft/internal/operator/api"
	"github.com/weft-sm/weft/internal/policy/partition"
	"github.com/weft-sm/weft/internal/policy/tenant"
	"github.com/weft-sm/weft/internal/sa/record"
	"github.com/weft-sm/weft/internal/text/plain"
)

// Tenant describes one. Only a master knows what its members have confirmed.
func (f *Fabric) Tenant(l partition.Listing, isMaster bool) api.Tenant {
	t := api.Tenant{
		Name: l.Name, PKey: fmt.Sprintf("%#04x", l.PKey), IPoIB: l.IPoIB,
		MTU: record.MTUBytes(l.QoS.MTU), Gbps: record.Gbps(l.QoS.Rate), SL: l.QoS.SL,
	}
	states := map[uint64]string{}
	if p := f.policy.Partitions; isMaster {
		o := tenant.Judge(f.Subnet, p, l.PKey, p.Tenants.Members(l.PKey))
		for state, guids := range map[string][]uint64{"confirmed": o.Confirmed, "absent": o.Absent, "unconfirmed": o.Unconfirmed} {
			for _, guid := range guids {
				states[guid] = state
			}
		}
	}
	for _, m := range l.Members {
		member := api.TenantMember{TenantPort: f.TenantPort(m.GUID, m.Server), Membership: "full", Index0: m.Index0, State: states[m.GUID]}
		if m.Limited {
			member.Membership = "limited"
		}
		t.Members = append(t.Members, member)
	}
	return t
}

// TenantPort names a port, or takes a server's name for one that is absent.
func (f *Fabric) TenantPort(guid uint64, server string) api.TenantPort {
	name := plain.Text(server)
	if m, present := f.MemberByGUID(guid); present && m.Index != 0 {
		name = fmt.Sprintf("%s, virtual port %d", f.Node(m.Node).Name, m.Index)
	} else if present {
		name = f.Node(m.Node).Name
	}
	return api.TenantPort{GUID: api.GUID(guid), Name: name}
}

// Leavers resolves the arguments of a leave. A host chooses its own description, and may be off, so
// a name also stands for the members that were joined by it.
func (f *Fabric) Leavers(pkey uint16, args ...string) (ports []tenant.Port, err error) {
	servers, err := f.Servers(args...)
	if servers == nil {
		return nil, err
	}
	joinedBy := map[string][]uint64{}
	for _, s := range servers {
		if name := s.hostName(); name != "" {
			joinedBy[strings.ToLower(name)] = nil
		}
	}
	tenants := f.policy.Partitions.Tenants
	for _, guid := range tenants.Members(pkey) {
		if len(joinedBy) == 0 {
			break
		}
		port := tenants.Port(guid)
		for _, name := range serverNames(port.Memberships[port.Find(pkey)].Server) {
			if list, named := joinedBy[name]; named {
				joinedBy[name] = append(list, guid)
			}
		}
	}
	var unknown []string
	for _, s := range servers {
		if name := s.hostName(); name != "" {
			s.Ports = slices.Concat(s.Ports, joinedBy[strings.ToLower(name)])
		}
		if ports = append(ports, s.TenantPorts()...); len(s.Ports) == 0 {
			unknown = append(unknown, s.Name)
		}
	}
	if len(unknown) > 0 {
		_, err = f.Servers(unknown...)
		return nil, err
	}
	return ports, nil
}

// hostName is empty for a GUID.
func (s Server) hostName() string {
	if _, isGUID := ParseGUID(s.Name); isGUID {
		return ""
	}
	return strings.TrimSpace(s.Name)
}

// TenantPorts returns the server's ports, as a tenant takes them.
func (s Server) TenantPorts() (ports []tenant.Port) {
	for _, guid := range s.Ports {
		ports = append(ports, tenant.Port{GUID: guid, Server: s.hostName()})
	}
	return ports
}
