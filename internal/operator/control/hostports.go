package control

import (
	"context"
	"iter"
	"net/url"
	"strconv"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/operator/api"
	"github.com/weft-sm/weft/internal/operator/inspect"
	"github.com/weft-sm/weft/internal/state/shared"
	"github.com/weft-sm/weft/internal/subnet"
	"github.com/weft-sm/weft/internal/telemetry/status"
)

// This file remembers the hosts' ports, since UFM's clients never take one that is not listed out of its tenant.

const (
	hostPorts = shared.Kind[inspect.HostPort]("host-ports")
	// maxHostPorts is more than a subnet has at once. Past it, those that are down are forgotten.
	maxHostPorts = 1 << 16
)

// rememberHostPorts has a standby remember too, unless it gets the master's records.
func (s *Server) rememberHostPorts() {
	var seen *subnet.Subnet
	for s.Status.Wait(s.ctx, func() bool {
		state := s.Status.State()
		return s.Status.Subnet() != seen && state.Phase == "" && (state.SM == mad.SMMaster || !s.Shared.Shared())
	}) == nil {
		f := s.fabric()
		ports := f.HostPorts(seen)
		s.Shared.Note(func(tx *shared.Tx) {
			for guid, p := range ports {
				hostPorts.Put(tx, api.GUID(guid).String(), p)
			}
		})
		if seen = f.Subnet; hostPorts.Len(s.Shared) > maxHostPorts {
			s.forgetHostPorts(f, status.Place{})
		}
	}
}

// downHostPorts yields those that are remembered, and not in the fabric.
func (s *Server) downHostPorts(f *inspect.Fabric) iter.Seq2[uint64, inspect.HostPort] {
	return func(yield func(uint64, inspect.HostPort) bool) {
		for _, name := range hostPorts.Names(s.Shared) {
			guid, _ := strconv.ParseUint(name, 0, 64)
			if _, present := f.ByGUID(guid); present {
				continue
			}
			if p, ok := hostPorts.Get(s.Shared, name); ok && !yield(guid, p) {
				return
			}
		}
	}
}

// forgetHostPorts drops the ports at a place, or at any, that are down and in no tenant.
func (s *Server) forgetHostPorts(f *inspect.Fabric, at status.Place) {
	var names []string
	tenants := s.Status.Policy().Partitions.Tenants
	for guid, p := range s.downHostPorts(f) {
		if at.Covers(status.Place{GUID: uint64(p.Node), Port: p.Port}) && len(tenants.Port(guid).Memberships) == 0 {
			names = append(names, api.GUID(guid).String())
		}
	}
	s.Shared.Note(func(tx *shared.Tx) {
		for _, name := range names {
			hostPorts.Delete(tx, name)
		}
	})
}

func (s *Server) ufmPorts(_ context.Context, q url.Values) ([]api.UFMPort, error) {
	if _, err := choice(q, "sys_type", "Computer"); err != nil {
		return nil, err
	}
	f := s.fabric()
	ports := f.HostPorts(nil)
	for guid, p := range s.downHostPorts(f) {
		ports[guid] = p
	}
	return f.UFMPorts(ports), nil
}
