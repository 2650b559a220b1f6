package judge

import (
	"fmt"
	"slices"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/hw/sim"
)

// A party is a host's port or one of its virtual ports, which is Active.
type party struct {
	at      end
	guid    uint64
	lid     uint16
	keys    []uint16
	isGuest bool
}

func (s *State) guestsAt(host end) (guests []party) {
	if !s.info(host).HasVirtualization() {
		return nil
	}
	for _, v := range s.devices.VPorts(host) {
		if v.State == mad.Active {
			guests = append(guests, party{host, v.GUID, v.LID, v.PKeys, true})
		}
	}
	return guests
}

// guestLIDs lists the LIDs of a host's virtual ports, but for those that are routed to another host's.
func (s *State) guestLIDs(from, host end) (lids []uint16) {
	p := &s.ports[s.index(host)]
	if p.guests == nil {
		p.guests = append([]party{}, s.guestsAt(host)...)
	}
	for _, guest := range p.guests {
		if to, arrives, _ := s.follow(from, guest.lid, nil); guest.lid != s.info(host).LID() && (to == host || !arrives) {
			lids = append(lids, guest.lid)
		}
	}
	return lids
}

// GuestIsolation is Isolation for the pairs that have a virtual port in them, which it names by GUID.
func (s *State) GuestIsolation(allowed func(a, b uint64, partition uint16) bool) error {
	var parties []party
	for _, host := range s.endPorts() {
		if host.Port != 0 {
			parties = append(append(parties, party{host, s.cables.Port(host).GUID, s.info(host).LID(), s.devices.PKeys(host), false}), s.guestsAt(host)...)
		}
	}
	for _, from := range parties {
		for _, to := range parties {
			for i := 0; (from.isGuest || to.isGuest) && from.guid != to.guid && i < len(from.keys); i++ {
				key := from.keys[i]
				accepts := slices.Contains(to.keys, key|fullMember) || key&fullMember != 0 && slices.Contains(to.keys, key&^fullMember)
				if key != 0 && accepts && !allowed(from.guid, to.guid, key&^fullMember) &&
					slices.Contains(s.devices.Trace(from.at, sim.Probe{LID: to.lid, GUID: to.guid, PKey: key}).Receivers, to.at) {
					return fmt.Errorf("%#x at %s reaches %#x at %s with P_Key %#x", from.guid, s.name(from.at), to.guid, s.name(to.at), key)
				}
			}
		}
	}
	return nil
}

// Guests returns why the virtual ports of a manager's subnet are not up: each Active with just the keys that are wanted for
// its GUID, and a LID that every host reaches it by. Switch ports must check with just those keys and their hosts'.
func (s *State) Guests(manager end, want func(guid uint64) []uint16) error {
	ports, owners := s.Subnet(manager), map[uint16]uint64{}
	for _, e := range ports {
		first, count := s.lids(e)
		for offset := range count {
			owners[first+offset] = s.cables.Port(e).GUID
		}
	}
	hosts := slices.DeleteFunc(ports, func(e end) bool { return e.Port == 0 })
	for _, host := range hosts {
		all := s.devices.PKeys(host)
		for _, v := range s.devices.VPorts(host) {
			name := fmt.Sprintf("virtual port %d of %s", v.Index, s.name(host))
			switch other, taken := owners[v.LID]; {
			case v.State != mad.Active:
				return fmt.Errorf("%s is in state %s", name, v.State)
			case !slices.Equal(sortedKeys(v.PKeys), sortedKeys(want(v.GUID))):
				return fmt.Errorf("%s has the P_Keys %#x, and should have %#x", name, v.PKeys, want(v.GUID))
			case taken && !v.SharesLID:
				return fmt.Errorf("%s has the LID of %#x", name, other)
			}
			owners[v.LID], all = v.GUID, append(all, v.PKeys...)
			for _, from := range hosts {
				if got, arrives, _ := s.follow(from, v.LID, nil); from != host && (!arrives || got != host) {
					return fmt.Errorf("%s does not reach LID %d of %s", s.name(from), v.LID, name)
				}
			}
		}
		needed := slices.DeleteFunc(slices.Compact(sortedKeys(all)), func(key uint16) bool { return key&fullMember == 0 && slices.Contains(all, key|fullMember) })
		facing := s.cables.Port(host).Peer
		if in, out := s.info(facing).Enforcement(); !in || !out || !slices.Equal(sortedKeys(s.devices.PKeys(facing)), needed) {
			return fmt.Errorf("%s has the P_Keys %#x, and should check with %#x", s.name(facing), s.devices.PKeys(facing), needed)
		}
	}
	return nil
}

// sortedKeys returns a table's keys without its empty slots.
func sortedKeys(table []uint16) []uint16 {
	return slices.DeleteFunc(slices.Sorted(slices.Values(table)), func(key uint16) bool { return key == 0 })
}
