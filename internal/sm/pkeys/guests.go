package pkeys

import (
	"slices"

	"github.com/weft-sm/weft/internal/policy/partition"
	"github.com/weft-sm/weft/internal/state/statedir"
	"github.com/weft-sm/weft/internal/subnet"
)

// A virtual port is planned like any other. This file is what follows from its sharing a switch port with its host.

// isWritable is false for a virtual port that is left alone, and for a barred one that could not use its keys.
func (p *Plan) isWritable(m subnet.Member) bool {
	v := p.net.VPort(m)
	return v == nil || p.net.Port(m.End).Virtual.Refusal == "" && (v.Barred == "" || p.mayBeInUse(m))
}

func (p *Plan) isBarred(m subnet.Member) bool {
	v := p.net.VPort(m)
	return v != nil && v.Barred != ""
}

// hiddenKeys returns what a switch port goes on passing for virtual ports that have never been read.
// They lose the partitions that somebody may have been told to leave.
func (p *Plan) hiddenKeys(e subnet.End) []uint16 {
	host := p.net.Port(e)
	passed, _ := p.passed(e)
	if host.Virtual == nil || !host.Virtual.Unread {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(passed), func(key uint16) bool {
		return p.unheard.has(key) || slices.Contains(p.policy.Pending(host.GUID), key&^partition.Full)
	})
}

// exposureOfHidden returns what such virtual ports may still do, and should not.
func (p *Plan) exposureOfHidden(h *host) (x exposure) {
	if virtual := p.net.Port(h.End).Virtual; virtual == nil || !virtual.Unread {
		return x
	}
	passed, checks := p.passed(h.End)
	if !checks {
		return p.unheard
	}
	x.add(excess(passed, h.facing))
	x.add(slices.DeleteFunc(slices.Clone(h.facing), func(key uint16) bool { return !p.unheard.has(key) })) // which it passes for the host
	return x
}

// withGuests adds to the keys of a switch port those of its host's virtual ports, as far as there is room.
// The host's come first, and then those that it passes already. It goes on checking whatever is left out.
func (p *Plan) withGuests(h *host, own []uint16, capacity int) []uint16 {
	guests := p.hiddenKeys(h.End)
	for _, guest := range h.members[1:] {
		if p.inUse(guest.Member) || p.isWritable(guest.Member) {
			guests = append(guests, guest.own...)
		}
	}
	if len(guests) == 0 || len(own) > capacity {
		return own
	}
	all, passed := partition.ForSwitch(slices.Compact(slices.Sorted(slices.Values(slices.Concat(own, guests))))), p.net.Port(p.net.Port(h.End).Peer).PKeys
	rank := func(key uint16) int {
		limited := key &^ partition.Full
		return slices.Index([]bool{admits(own, limited), admits(passed, limited), true}, true)
	}
	slices.SortStableFunc(all, func(a, b uint16) int { return rank(a) - rank(b) })
	all = all[:min(len(all), capacity)]
	for _, guest := range h.members[1:] {
		if dropped := excess(guest.own, all); len(dropped) > 0 && len(all) == capacity {
			p.fault(guest.Member, subnet.Error, "pkey_enforcement", "its switch port holds only %d P_Keys, and drops the traffic of %s", capacity, listKeys(dropped))
		}
	}
	return all
}

// exposedWithin returns the partitions that some of a host's ports have failed to leave. No switch stands between them.
func (p *Plan) exposedWithin(h *host) (x exposure) {
	for _, m := range h.members {
		if held := p.net.AsPort(m.Member); len(h.members) > 1 && p.mayBeInUse(m.Member) {
			x.add(excess(slices.Concat(held.PKeys, held.UnconfirmedPKeys), m.own))
		}
	}
	return x
}

// Forget drops what is remembered of virtual ports that have left, and returns those that had marks.
func (pl *Planner) Forget(guids []uint64) (marked []uint64) {
	for _, guid := range guids {
		if _, has := pl.Marks[guid]; has {
			marked = append(marked, guid)
		}
		delete(pl.Marks, guid)
		delete(pl.Kept.seen, guid)
		if pl.Kept.Differing[statedir.Hex(guid)].Late {
			pl.Kept.drop(guid)
		}
	}
	return marked
}
