package simulation

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/hw/sim"
	"github.com/weft-sm/weft/internal/testkit/judge"
)

// Guests come, go, restart and move between a few hosts. Policies and calls name each as if it were a host
// of its own, with a node index past the design's.

const (
	guestCount = 6
	firstGuest = 0x0200_0000_0000_1000
	// copedWith are the ways to differ from what is inferred that must not keep a virtual port down.
	copedWith = sim.ReadsNeedEnable | sim.ArmedFirst | sim.GenericTraps | sim.OtherTraps | sim.CapIsCount | sim.LMCApplies | sim.EmptyPKeys
)

// A slot is an index of a host's port.
type slot struct {
	host  end
	index uint16
}

// guesting follows the one case that no manager can help, since no Set is conditional: a guest that starts between the
// last reading of its slot's keys and the Set that activates it has those of a new port, until they are set again.
type guesting struct {
	// verified holds the slots whose keys have been read since they were set, while they were not Active.
	// overtaken holds those at which a guest has started since, and activated those whose guest has been made Active.
	verified, overtaken, activated map[slot]bool
}

// observeGuests takes in a host's answer about a virtual port.
func (w *world) observeGuests(host end, m mad.MAD, set bool) {
	s := slot{host, uint16(m.Modifier() >> 16)}
	switch {
	case m.Status() != 0:
	case m.Attr() == mad.AttrVPortInfo && set && (*mad.VPortInfo)(m.Data()).State() == mad.Active:
		w.verified[s], w.activated[s] = false, true
	case m.Attr() == mad.AttrVPortPKeyTable && set:
		marked := m.Data()[mad.DataSize-1] != 0 // the self-check's Set leaves the other keys as they are
		w.verified[s], w.overtaken[s] = false, w.overtaken[s] && marked
	case m.Attr() == mad.AttrVPortPKeyTable && !w.activated[s] && m.Modifier()&0xffff == 0:
		w.verified[s], w.overtaken[s] = true, false
	}
}

func (w *world) hasGuests() bool { return w.Seed%3 == 0 }

// nameGuests lists all that can be in a partition.
func (w *world) nameGuests() {
	w.members, w.guesting = slices.Clone(w.hosts), guesting{map[slot]bool{}, map[slot]bool{}, map[slot]bool{}}
	for i := 0; w.hasGuests() && i < guestCount; i++ {
		w.members = append(w.members, end{Node: int32(len(w.design.Nodes) + i), Port: 1})
	}
}

func (w *world) isGuest(member end) bool { return int(member.Node) >= len(w.design.Nodes) }

func (w *world) guid(member end) uint64 {
	if w.isGuest(member) {
		return firstGuest + uint64(int(member.Node)-len(w.design.Nodes))
	}
	return w.design.Port(member).GUID
}

func (w *world) member(guid uint64) end {
	return w.members[slices.IndexFunc(w.members, func(m end) bool { return w.guid(m) == guid })]
}

// locate returns where a guest is, or an index of 0.
func (w *world) locate(guest end) (host end, v sim.VPortStatus) {
	for _, host := range w.hosts {
		for _, v := range w.VPorts(host) {
			if v.GUID == w.guid(guest) {
				return host, v
			}
		}
	}
	return end{}, v
}

// stirGuests has hypervisors act, now or while the fault with a number strikes.
func (w *world) stirGuests(number int) {
	random := rand.New(rand.NewPCG(w.Seed, uint64(2000+number)))
	for i := random.IntN(4); i > 0 && w.hasGuests(); i-- {
		guest, host := w.members[len(w.hosts)+random.IntN(guestCount)], w.hosts[random.IntN(4)*(len(w.hosts)-1)/3]
		index, kind, quirks := uint16(1+random.IntN(3)), random.IntN(12), sim.VPortQuirks(random.Uint32()&random.Uint32())&copedWith
		if kind == 0 {
			w.deafen(host, []mad.Attr{mad.AttrVirtualizationInfo, mad.AttrVPortInfo, mad.AttrVPortPKeyTable}[index-1])
			continue
		}
		w.scheduler.After(time.Duration(random.Int64N(int64(pauses[random.IntN(len(pauses)-1)]))), func() {
			from, v := w.locate(guest)
			if v.Index != 0 {
				w.change(func() { w.RemoveVPort(from, v.Index) }, "stop %s at %s", w.name(guest), w.name(from))
			}
			if v.Index != 0 && kind < 4 { // it restarts
				host, index = from, v.Index
			} else if v.Index != 0 && kind < 6 {
				return
			}
			w.change(func() {
				s := slot{host, index}
				w.overtaken[s], w.activated[s] = w.verified[s], false
				w.SetVPortQuirks(host, quirks)
				w.AddVPort(host, index, sim.VPort{GUID: w.guid(guest), SharesLID: w.guid(guest)%3 == 0})
			}, "start %s at %s, index %d, with the quirks %#x", w.name(guest), w.name(host), index, quirks)
		})
	}
}

func (w *world) deafen(host end, attr mad.Attr) {
	w.repairs = append(w.repairs, w.undoable(func(hung bool) {
		if w.deaf[host.Node] = 0; hung {
			w.deaf[host.Node] = attr
		}
	}, fmt.Sprintf("%s ignores Sets of %s", w.name(host), attr), w.name(host)+" takes Sets again"))
}

func (w *world) judgeGuestIsolation(s *judge.State) error {
	if !w.hasGuests() {
		return nil
	}
	overtook := func(guid uint64) bool {
		host, v := w.locate(w.member(guid))
		return v.Index != 0 && w.overtaken[slot{host, v.Index}]
	}
	return s.GuestIsolation(func(a, b uint64, key uint16) bool {
		return w.mayTalk(w.member(a), w.member(b), key) || overtook(a) || overtook(b)
	})
}

// guestKeys returns those that a host's switch port may have for guests, while they come and go.
func (w *world) guestKeys() []uint16 {
	if !w.hasGuests() {
		return nil
	}
	return slices.Concat(fileKeys, tenantKeys)
}

func (w *world) judgeGuests(s *judge.State, m *manager) error {
	if !w.hasGuests() {
		return nil
	}
	return s.Guests(m.at, func(guid uint64) []uint16 {
		return w.withTenants(w.keysOf(m.applies, w.member(guid), false), m, w.member(guid))
	})
}
