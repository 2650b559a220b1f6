package control

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/weft-sm/weft/internal/operator/api"
	"github.com/weft-sm/weft/internal/operator/inspect"
	"github.com/weft-sm/weft/internal/policy/partition"
	"github.com/weft-sm/weft/internal/policy/tenant"
	"github.com/weft-sm/weft/internal/sa/record"
	"github.com/weft-sm/weft/internal/state/shared"
	"github.com/weft-sm/weft/internal/text/exit"
	"github.com/weft-sm/weft/internal/text/textfile"
)

// This file serves the tenants by the routes of NVIDIA's UFM, as its clients expect them.

const (
	ufmRelease = "6.19.0-weft"
	// ufmPatience is less than the 10 s that clients wait.
	ufmPatience = 8 * time.Second
)

// ufmRates are all that clients can read. Another in a list of partitions makes them drop the whole list.
var ufmRates = []float64{2.5, 5, 10, 14, 20, 25, 30, 40, 56, 60, 80, 100, 112, 120, 168, 200, 300}

var errUFMLate = fmt.Errorf("%w within %v, though it may yet be", shared.ErrUnavailable, ufmPatience)

func (s *Server) ufmRoutes() []route {
	return []route{
		ufmQuery("/app/ufm_version", "The release of UFM whose routes these are", func(context.Context, url.Values) (api.UFMVersion, error) {
			return api.UFMVersion{Release: ufmRelease}, nil
		}),
		ufmQuery("/app/smconf", "The subnet's prefix, and whether its keys are secret", s.ufmConfig),
		ufmQuery("/resources/ports?sys_type", "The adapters' ports, those that are down included", s.ufmPorts),
		ufmQuery("/resources/pkeys?guids_data:bool&qos_conf:bool", "The partitions, by P_Key", s.ufmPartitions),
		ufmQuery("/resources/pkeys/{pkey}?pkey&guids_data:bool&qos_conf:bool", "One partition, or {}", s.ufmPartition),
		s.ufmChange(http.MethodPost, "/resources/pkeys?pkey&guids:list&index0:bool&ip_over_ib:bool&membership", "partition/join",
			"Put ports in a tenant, and create that if need be", s.ufmJoin),
		s.ufmChange(http.MethodPost, "/actions/remove_guids_from_pkey?pkey&guids:list", "partition/leave", "Take ports out of a tenant", s.ufmLeave),
		s.ufmChange(http.MethodPut, "/resources/pkeys/qos_conf?pkey&mtu_limit:int&service_level:int&rate_limit:number", "partition/qos",
			"Set a tenant's MTU in KiB, SL or rate in Gb/s", s.ufmSetQoS),
		s.ufmChange(http.MethodDelete, "/resources/pkeys/{pkey}?pkey", "partition/delete", "Take all members out of a tenant", s.ufmDelete),
	}
}

func ufmQuery[T any](usage, about string, answer func(context.Context, url.Values) (T, error)) route {
	r := query(usage, about, answer).authenticated()
	r.ufm = r.name
	return r
}

// ufmChange takes the name of the route of version 1 that does the same, so that one search of the audit trail finds both.
func (s *Server) ufmChange(method, usage, name, about string, do func(ctx context.Context, pkey uint16, q url.Values) (string, error)) route {
	r := declare(method, usage, about, apiListener, func(ctx context.Context, q url.Values) (done api.UFMDone, _ error) {
		pkey, err := s.changeable(q)
		if err != nil {
			return done, err
		}
		ctx, cancel := context.WithTimeoutCause(ctx, ufmPatience, errUFMLate)
		defer cancel()
		if done.Message, err = do(ctx, pkey, q); errors.Is(err, tenant.ErrNotFound) {
			err = statusError{error: err, status: http.StatusNotFound}
		}
		return done, err
	})
	r.ufm, r.name = r.name, name
	return r
}

func (s *Server) ufmConfig(context.Context, url.Values) (api.UFMConfig, error) {
	// Clients warn of the defaults, and pass what is not a number.
	mask := func(key, known uint64) string {
		if key > known {
			return "hidden"
		}
		return fmt.Sprintf("%#x", key)
	}
	c := s.config()
	return api.UFMConfig{
		SubnetPrefix: fmt.Sprintf("%#016x", c.SubnetPrefix), MKey: mask(c.MKey, 0), SMKey: mask(c.SMKey, 1), SAKey: mask(c.SAKey, 1), MKeyPerPort: c.MKeys().PerPort,
	}, nil
}

func (s *Server) ufmPartitions(_ context.Context, q url.Values) (map[string]api.UFMPartition, error) {
	all := map[string]api.UFMPartition{}
	for _, l := range s.Status.Policy().Partitions.List() {
		all[fmt.Sprintf("%#x", l.PKey)] = ufmView(l, q)
	}
	return all, nil
}

func (s *Server) ufmPartition(_ context.Context, q url.Values) (one api.UFMPartitionOrNone, _ error) {
	pkey, err := pkeyOf(q)
	if l, exists := s.Status.Policy().Partitions.Describe(pkey); exists {
		one.UFMPartition = new(ufmView(l, q))
	}
	return one, err
}

// ufmView shows as much of a partition as a request asks for.
func ufmView(l partition.Listing, q url.Values) api.UFMPartition {
	p := api.UFMPartition{Name: l.Name, IPoIB: l.IPoIB, Membership: l.Adapters}
	if l.PKey == partition.DefaultKey {
		p.Name = "management"
	}
	if isOn(q, "qos_conf") {
		p.QoS = new(ufmQoS(l.QoS))
	}
	if isOn(q, "guids_data") {
		p.Members = make([]api.UFMMember, len(l.Members))
		for i, m := range l.Members {
			p.Members[i] = api.UFMMember{GUID: api.UFMGUID(m.GUID), Index0: m.Index0, Membership: "full"}
			if m.Limited {
				p.Members[i].Membership = "limited"
			}
		}
	}
	return p
}

// ufmQoS gives the nearest values that clients can read.
func ufmQoS(qos partition.QoS) api.UFMQoS {
	rate, exact := slices.BinarySearch(ufmRates, record.Gbps(qos.Rate))
	if !exact {
		rate = max(rate-1, 0)
	}
	return api.UFMQoS{MTU: max(record.MTUBytes(qos.MTU)>>10, 2), SL: qos.SL, Rate: ufmRates[rate]}
}

func ufmGUIDs(q url.Values) ([]uint64, error) {
	guids := make([]uint64, len(q["guids"]))
	for i, text := range q["guids"] {
		if guids[i], _ = inspect.ParseGUID(strings.TrimSpace(text)); guids[i] == 0 {
			return nil, exit.BadInput(fmt.Errorf("guids: %s is not a port GUID of 16 hexadecimal digits", textfile.Quote(text)))
		}
	}
	return guids, nil
}

func (s *Server) ufmJoin(ctx context.Context, pkey uint16, q url.Values) (string, error) {
	guids, guidsErr := ufmGUIDs(q)
	membership, membershipErr := choice(q, "membership", "full", "limited")
	if err := cmp.Or(guidsErr, membershipErr); err != nil {
		return "", err
	}
	o, err := s.Commands.Join(ctx, tenant.Join{
		PKey: pkey, Ports: tenant.Ports(guids...), Limited: membership == "limited", Index0: isOn(q, "index0"), IPoIB: isOn(q, "ip_over_ib") || !q.Has("ip_over_ib"),
	})
	return tenantChange(s.fabric(), "joined", pkey, nil, o).Message, err
}

func (s *Server) ufmLeave(ctx context.Context, pkey uint16, q url.Values) (string, error) {
	guids, err := ufmGUIDs(q)
	if err != nil {
		return "", err
	}
	o, err := s.Commands.Leave(ctx, pkey, guids)
	return tenantChange(s.fabric(), "left", pkey, nil, o).Message, err
}

// ufmDelete may be repeated, and may follow the last member's removal.
func (s *Server) ufmDelete(ctx context.Context, _ uint16, q url.Values) (string, error) {
	c, err := s.deleteTenant(ctx, q)
	if errors.Is(err, tenant.ErrNotFound) {
		return "There is no such tenant.", nil
	}
	return c.Message, err
}

// ufmSetQoS takes only values that read back unchanged, since clients repeat the call until they do.
func (s *Server) ufmSetQoS(ctx context.Context, _ uint16, q url.Values) (string, error) {
	own := url.Values{"pkey": q["pkey"]}
	for _, field := range []struct {
		ufm, own string
		values   []float64
		unit     float64
	}{
		{"mtu_limit", "mtu", []float64{2, 4}, 1024},
		{"service_level", "sl", []float64{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15}, 1},
		{"rate_limit", "rate", ufmRates, 1},
	} {
		value, err := strconv.ParseFloat(q.Get(field.ufm), 64)
		switch {
		case !q.Has(field.ufm):
		case err != nil || !slices.Contains(field.values, value):
			return "", exit.BadInput(fmt.Errorf("%s: %s is not one of %s", field.ufm, textfile.Quote(q.Get(field.ufm)), strings.Trim(fmt.Sprint(field.values), "[]")))
		default:
			own.Set(field.own, fmt.Sprint(value*field.unit))
		}
	}
	return s.setTenantQoS(ctx, own)
}
