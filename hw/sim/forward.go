package sim

import "github.com/weft-sm/weft/hw/mad"

// maxHops ends the life of a packet in a forwarding loop.
const maxHops = 256

// A header is what switches look at in a packet.
type header struct {
	dlid uint16
	pKey uint16
	sl   uint8
	// dguid is the lower half of the destination's GID, or 0 without a GRH.
	dguid uint64
	// management marks a packet on VL15, which needs neither Active ports nor a P_Key.
	management bool
}

func (h *header) isLimited() bool { return h.pKey&fullMember == 0 }

// cross takes a packet that entered a node at from out through a port, and returns where it enters
// the next node. A host's packets "enter" at the port that sends them, and a switch's at port 0.
func (f *Fabric) cross(from end, out uint8, h *header) (end, bool) {
	n := &f.nodes[from.Node]
	if out == 0 || !n.hasPort(uint32(out)) || !n.ports[out].up() {
		return end{}, false
	}
	near := &n.ports[out]
	if h.management {
		return near.peer, true
	}
	far := f.port(near.peer)
	lanes := mad.Lanes(min(near.info.OperationalVLs(), far.info.OperationalVLs()))
	_, outbound := near.info.Enforcement()
	inbound, _ := far.info.Enforcement()
	return near.peer, near.info.State() == mad.Active && far.info.State() >= mad.Armed &&
		near.lanesFrom(from.Port).lane(h.sl) < lanes &&
		(!outbound || near.pKeys.find(h.pKey, h.isLimited()) >= 0) &&
		(!inbound || far.pKeys.find(h.pKey, !h.isLimited()) >= 0)
}

// An outcome is how a walk by LID ends.
type outcome uint8

const (
	dropped outcome = iota
	arrived
	looped
)

// walk follows the LFTs from an end port. It calls enter, which may stop it, after each cable.
func (f *Fabric) walk(from end, h *header, enter func(end) bool) (end, outcome) {
	at := from
	for hops := range maxHops {
		n, out := &f.nodes[at.Node], at.Port
		mine := f.port(f.endPort(at)).owns(h.dlid) || f.port(at).vportFor(h) != nil
		if mine && (hops == 0 || !n.isSwitch()) {
			return at, arrived
		}
		ok := hops == 0
		if n.isSwitch() {
			if out, ok = n.route(h.dlid); ok && out == 0 && mine {
				return at, arrived
			}
		}
		if !ok {
			return at, dropped
		}
		if at, ok = f.cross(at, out, h); !ok || !enter(at) {
			return at, dropped
		}
	}
	return at, looped
}

// canSend reports whether an end port may put a packet on the wire.
func (f *Fabric) canSend(e end, h *header) bool {
	return !f.nodes[e.Node].off && (h.management || f.port(e).info.State() == mad.Active)
}

// accepts returns the index of the P_Key under which an end port takes a packet, or -1.
func (f *Fabric) accepts(e end, h *header) int {
	switch {
	case h.management:
		return 0
	case f.port(e).info.State() < mad.Armed:
		return -1
	}
	if v := f.port(e).vportFor(h); v != nil {
		return v.pKeys.find(h.pKey, h.isLimited())
	}
	return f.port(e).pKeys.find(h.pKey, h.isLimited())
}
