package sa

import (
	"maps"
	"slices"

	"github.com/weft-sm/weft/hw"
	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/sa/record"
	"github.com/weft-sm/weft/internal/subnet"
)

// A virtual port is an endpoint with its own GUID and keys, at its host's place.

// Limits of a virtual port, such that those of one host together can take only a sixteenth of what the SA holds.
const (
	MaxServicesPerVPort      = 32
	MaxSubscriptionsPerVPort = 16
	maxWaitingPerVPort       = 64
)

func (p *place) isGuest() bool { return p.host != 0 }

// routed returns the LID whose entries take packets to one of the port's.
func (p *place) routed(lid uint16) uint16 {
	if p.isGuest() {
		return p.host
	}
	return lid
}

// account names who is charged for a port's load: all virtual ports of a host together, and the host apart.
func (p *place) account() account { return account{p.routed(p.lid), p.isGuest()} }

type account struct {
	lid    uint16
	guests bool
}

func appendGuests(list []endpoint, net *subnet.Subnet, host *endpoint, tables map[string]record.PKeys) []endpoint {
	port := net.Port(host.at)
	for i := range port.VPorts() {
		v := &port.Virtual.Ports[i]
		if lid := port.LIDOf(v); lid != 0 {
			e := endpoint{host.place, share(tables, v.PKeys)}
			e.guid, e.lid, e.lmc, e.host, e.sharesLID = v.GUID, lid, 0, host.lid, !v.LIDRequired
			e.inService = host.inService && v.State == mad.Active && v.PKeys != nil
			if v.State != mad.Active && !v.Keyed { // a new function's keys would show it to every tenant
				e.keys = nil
			}
			list = append(list, e)
		}
	}
	return list
}

// physical returns those of some endpoints that are not virtual ports.
func physical(list []endpoint) []endpoint {
	if !slices.ContainsFunc(list, isGuest) {
		return list
	}
	return slices.DeleteFunc(slices.Clone(list), isGuest)
}

func isGuest(e endpoint) bool { return e.isGuest() }

// indexGuests finds virtual ports by GUID, which those that share a LID need.
func (v *view) indexGuests(c change) {
	if !slices.ContainsFunc(c.before, isGuest) && !slices.ContainsFunc(c.after, isGuest) {
		return
	}
	if v.guests = maps.Clone(v.guests); v.guests == nil {
		v.guests = map[uint64]*endpoint{}
	}
	for _, e := range c.before {
		delete(v.guests, e.guid)
	}
	for _, e := range c.after {
		if e.isGuest() {
			v.guests[e.guid] = new(e)
		}
	}
}

// sender returns the port that a packet came from, or nil. Virtual ports can share a LID, so where there may be
// any, a GRH must name one that is behind that LID.
func (s *Server) sender(v *view, from hw.Address) *endpoint {
	owner := v.byLID(from.LID)
	if owner == nil || !from.GRH.Present || !owner.virtualized {
		return owner
	}
	guid := (*record.GID)(&from.GRH.GID).GUID()
	if guest := v.guests[guid]; guest != nil && guest.lid == owner.lid {
		return guest
	}
	if guid == owner.guid || s.aliases.owner(guid) == owner.guid {
		return owner
	}
	return nil
}

// addressOf returns where a port's subscriber is now. Without a GRH, a Report for one that shares a LID would go to its host.
func (v *view) addressOf(e *endpoint, subscriber hw.Address) hw.Address {
	if subscriber.LID = e.lid; e.sharesLID && !subscriber.GRH.Present {
		subscriber.GRH = hw.GRH{Present: true, GID: v.gid(e.guid), HopLimit: v.config.VirtDefaultHopLimit}
	}
	return subscriber
}

// hasLeft reports whether a port has gone. A virtual port that has restarted or moved has too, for what it had registered.
func hasLeft(before, now *endpoint) bool {
	return now == nil || before.isGuest() != now.isGuest() || before.isGuest() && before.inService && (!now.inService || before.at != now.at && before.host != now.host)
}

// isStarting reports whether a port is a virtual one that is not yet Active.
func (v *view) isStarting(e *endpoint) bool {
	if !e.isGuest() {
		return false
	}
	m, found := v.Net.MemberByGUID(e.guid)
	return found && m.Index != 0 && v.Net.VPort(m).State != mad.Active
}

// isReached is false for a virtual port whose own LID the switches do not route, unless routes are still on their way.
func (v *view) isReached(e *endpoint) bool {
	return !e.isGuest() || e.lid == e.host || !v.Net.Routed || v.Net.VirtualLIDs.At(e.lid) == subnet.Follower{Of: e.host}
}

func limitOf(e *endpoint, physical, virtual int) int {
	if e.isGuest() {
		return virtual
	}
	return physical
}

// nameOf names a port for the log.
func (v *view) nameOf(e *endpoint) string {
	m, _ := v.Net.MemberByGUID(e.guid)
	return v.Net.MemberName(subnet.Member{End: e.at, Index: m.Index})
}
