package control

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/operator/api"
	"github.com/weft-sm/weft/internal/operator/inspect"
	"github.com/weft-sm/weft/internal/policy/partition"
	"github.com/weft-sm/weft/internal/policy/tenant"
	"github.com/weft-sm/weft/internal/sa/record"
	"github.com/weft-sm/weft/internal/state/shared"
	"github.com/weft-sm/weft/internal/text/exit"
	"github.com/weft-sm/weft/internal/text/textfile"
)

// Tenants changes the partitions that are not the file's. A nil error means that the change is stored, and
// the Outcome says which ports have confirmed it by the end of its sweep or of the context.
type Tenants interface {
	Join(ctx context.Context, j tenant.Join) (tenant.Outcome, error)
	// Leave and DeleteTenant also wait until the ports have lost the tenant's paths and groups.
	Leave(ctx context.Context, pkey uint16, guids []uint64) (tenant.Outcome, error)
	DeleteTenant(ctx context.Context, pkey uint16) (tenant.Outcome, error)
	SetTenantQoS(ctx context.Context, pkey uint16, qos partition.QoS) error
}

func (s *Server) tenantRoutes() []route {
	return []route{
		query("tenants?pkey", "The tenants and their members, or one tenant", s.tenants),
		change("partition/join?pkey&node:list&limited:bool&index0:bool&ipoib:bool", "Put nodes in a tenant, and create that if need be", s.joinTenant),
		change("partition/leave?pkey&node:list", "Take nodes out of a tenant", s.leaveTenant),
		change("partition/delete?pkey", "Take all members out of a tenant", s.deleteTenant),
		command("partition/qos?pkey&mtu:int&rate:number&sl:int", "Set a tenant's MTU in bytes, rate in Gb/s or SL", s.setTenantQoS),
	}
}

// pkeyOf takes a key with its membership bit too, as the diagnostics print it.
func pkeyOf(q url.Values) (uint16, error) {
	if q.Get("pkey") == "" {
		return 0, exit.BadInput(errors.New("give pkey, such as 0x2a"))
	}
	key, err := number(q, "pkey", 0, 0xffff)
	return uint16(key) &^ partition.Full, err
}

func (s *Server) tenants(_ context.Context, q url.Values) (list []api.Tenant, err error) {
	f, listings := s.fabric(), []partition.Listing(nil)
	if q.Has("pkey") {
		l, err := s.tenantOf(q)
		if err != nil {
			return nil, err
		}
		listings = append(listings, l)
	} else {
		listings = s.Status.Policy().Partitions.List()
	}
	for _, l := range listings {
		if l.Tenant {
			list = append(list, f.Tenant(l, s.Status.State().SM == mad.SMMaster))
		}
	}
	return list, nil
}

func (s *Server) tenantOf(q url.Values) (partition.Listing, error) {
	p := s.Status.Policy().Partitions
	pkey, err := pkeyOf(q)
	if err == nil {
		err = tenant.CheckKey(p, pkey, false)
	}
	l, exists := p.Describe(pkey)
	if err == nil && !exists {
		err = tenant.NotFound(pkey)
	}
	return l, err
}

// changeable returns the key of a call, unless this manager would refuse it whatever it names.
func (s *Server) changeable(q url.Values) (uint16, error) {
	pkey, err := pkeyOf(q)
	if err == nil && !s.Shared.Leading() {
		err = cmp.Or(s.notMaster(), shared.ErrNotMaster)
	}
	return pkey, err
}

func (s *Server) joinTenant(ctx context.Context, q url.Values) (none api.TenantChange, _ error) {
	pkey, err := s.changeable(q)
	if err != nil {
		return none, err
	}
	j, f := tenant.Join{PKey: pkey, Limited: isOn(q, "limited"), Index0: isOn(q, "index0"), IPoIB: isOn(q, "ipoib") || !q.Has("ipoib")}, s.fabric()
	servers, err := f.Servers(q["node"]...)
	if err != nil {
		return none, err
	}
	for _, server := range servers {
		j.Ports = append(j.Ports, server.TenantPorts()...)
	}
	o, err := s.Commands.Join(ctx, j)
	c := tenantChange(f, "joined", j.PKey, j.Ports, o)
	if s.Status.Policy().Partitions.Open() {
		c.Message += "\nwarning: every host can still talk to every other in the default partition; make them limited members there, in the partition file"
	}
	return c, err
}

func (s *Server) leaveTenant(ctx context.Context, q url.Values) (none api.TenantChange, _ error) {
	pkey, err := s.changeable(q)
	if err != nil {
		return none, err
	}
	f := s.fabric()
	ports, err := f.Leavers(pkey, q["node"]...)
	if err != nil {
		return none, err
	}
	guids := make([]uint64, len(ports))
	for i, port := range ports {
		guids[i] = port.GUID
	}
	o, err := s.Commands.Leave(ctx, pkey, guids)
	return tenantChange(f, "left", pkey, ports, o), err
}

func (s *Server) deleteTenant(ctx context.Context, q url.Values) (none api.TenantChange, _ error) {
	pkey, err := s.changeable(q)
	if err != nil {
		return none, err
	}
	var ports []tenant.Port
	listing, _ := s.Status.Policy().Partitions.Describe(pkey)
	for _, m := range listing.Members {
		ports = append(ports, tenant.Port{GUID: m.GUID, Server: m.Server})
	}
	o, err := s.Commands.DeleteTenant(ctx, pkey)
	return tenantChange(s.fabric(), "left", pkey, ports, o), err
}

func tenantChange(f *inspect.Fabric, verb string, pkey uint16, ports []tenant.Port, o tenant.Outcome) api.TenantChange {
	servers := map[uint64]string{}
	for _, port := range ports {
		servers[port.GUID] = port.Server
	}
	c := api.TenantChange{PKey: fmt.Sprintf("%#04x", pkey), Confirmed: len(o.Confirmed)}
	c.Message = fmt.Sprintf("Ports that have %s %s: %d.", verb, c.PKey, c.Confirmed)
	list := func(guids []uint64, label string) []api.TenantPort {
		const most = 8
		named, words := []api.TenantPort{}, []string(nil)
		for i, guid := range guids {
			if named = append(named, f.TenantPort(guid, servers[guid])); i < most {
				words = append(words, strings.TrimSpace(fmt.Sprintf("%s %#016x", named[i].Name, guid)))
			} else if i == most {
				words = append(words, fmt.Sprintf("and %d more", len(guids)-most))
			}
		}
		if len(words) > 0 {
			c.Message += fmt.Sprintf(" %s: %s.", label, strings.Join(words, ", "))
		}
		return named
	}
	c.Unconfirmed = list(o.Unconfirmed, "Not confirmed, and being tried again")
	c.Absent = list(o.Absent, "Not in the fabric, and changed when they come up")
	return c
}

func (s *Server) setTenantQoS(ctx context.Context, q url.Values) (string, error) {
	if _, err := s.changeable(q); err != nil {
		return "", err
	}
	l, err := s.tenantOf(q)
	if err != nil {
		return "", err
	}
	sl, slErr := number(q, "sl", uint64(l.QoS.SL), 15)
	mtu, mtuErr := codeOf(q, "mtu", l.QoS.MTU, record.MTUs, func(code uint8) float64 { return float64(record.MTUBytes(code)) })
	rate, rateErr := codeOf(q, "rate", l.QoS.Rate, record.Rates, record.Gbps)
	if err := errors.Join(slErr, mtuErr, rateErr); err != nil {
		return "", err
	}
	message := fmt.Sprintf("The tenant %#04x has MTU %d, %s and SL %d.", l.PKey, record.MTUBytes(mtu), record.RateName(rate), sl)
	if used := uint8(sl) & s.Status.Policy().TenantSLBits(); used != uint8(sl) {
		message += fmt.Sprintf(" It uses SL %d, since QoS is off or the routing engine chooses SLs.", used)
	}
	return message, s.Commands.SetTenantQoS(ctx, l.PKey, partition.QoS{MTU: mtu, Rate: rate, SL: uint8(sl)})
}

// codeOf reads an argument that may be left out, and finds the SA's code for it.
func codeOf(q url.Values, name string, absent uint8, scale *record.Scale, value func(code uint8) float64) (uint8, error) {
	if !q.Has(name) {
		return absent, nil
	}
	wanted, _ := strconv.ParseFloat(q.Get(name), 64)
	var values []float64
	for code := range uint8(64) {
		if scale.Valid(code) && value(code) == wanted {
			return code, nil
		} else if scale.Valid(code) {
			values = append(values, value(code))
		}
	}
	slices.Sort(values)
	return 0, exit.BadInput(fmt.Errorf("%s: %s is not one of %s", name, textfile.Quote(q.Get(name)), strings.Trim(fmt.Sprint(values), "[]")))
}
