package vports

import (
	"fmt"
	"iter"
	"maps"
	"slices"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/sm/lid"
	"github.com/weft-sm/weft/internal/state/statedir"
	"github.com/weft-sm/weft/internal/subnet"
)

// NoGUID is why a virtual port is barred until its hypervisor has given it one.
const NoGUID = "it has no GUID"

// Claims says which virtual port each GUID is taken to belong to. Partitions name GUIDs, so only one may have it.
type Claims struct {
	net      *subnet.Draft
	book     lid.VirtualBook
	reviewed Reviewed
	// holders has only the GUIDs that several may claim.
	holders map[uint64]subnet.Member
	// Contested lists in order the GUIDs of the physical ports at which one has a rival elsewhere. It may have moved.
	Contested []uint64
}

// Reviewed has each end port's virtual ports as Record last saw them, by its GUID, so that an arrival costs no look-up for each of the others.
// It must be cleared when another manager has written the books.
type Reviewed map[uint64]*subnet.Virtual

// Weigh gives a GUID to the virtual port that is in use, and else to the one that had it last.
func Weigh(net *subnet.Draft, book lid.VirtualBook, reviewed Reviewed) *Claims {
	c := &Claims{net: net, book: book, reviewed: reviewed, holders: map[uint64]subnet.Member{}}
	claimed, before := map[uint64]bool{}, net.Snapshot()
	for _, p := range before.EndPorts() {
		if _, known := reviewed[p.GUID]; !known { // any virtual port may have its GUID
			clear(reviewed)
			break
		}
	}
	unbarred := 0
	for _, v := range before.VPorts() {
		if v.Barred != "" {
			claimed[v.GUID] = true
		} else {
			unbarred++
		}
	}
	if unbarred != before.VirtualGUIDs() {
		for m, v := range before.VPorts() {
			if listed, _ := before.MemberByGUID(v.GUID); listed != m {
				claimed[v.GUID] = true
			}
		}
	}
	if len(claimed) == 0 {
		return c
	}
	weight := func(m subnet.Member) (w int) {
		if net.VPort(m).State == mad.Active {
			w = 2
		}
		if uint64(book[net.VPort(m).GUID].Host) == net.Port(m.End).GUID {
			w++
		}
		return w
	}
	for m, v := range net.VPorts() {
		if !claimed[v.GUID] {
			continue
		}
		rival, contested := c.holders[v.GUID]
		if !contested || weight(m) > weight(rival) {
			c.holders[v.GUID] = m
		}
		if contested && v.GUID != 0 && rival.End != m.End {
			c.Contested = append(c.Contested, net.Port(m.End).GUID, net.Port(rival.End).GUID)
		}
	}
	c.Contested = slices.Compact(slices.Sorted(slices.Values(c.Contested)))
	return c
}

// open yields the virtual ports that have changed since they were reviewed, and those whose GUIDs several may claim.
func (c *Claims) open(net *subnet.Subnet) iter.Seq2[subnet.Member, *subnet.VPort] {
	return func(yield func(subnet.Member, *subnet.VPort) bool) {
		for e, p := range net.EndPorts() {
			changed := c.reviewed[p.GUID] != p.Virtual
			for i := 0; (changed || len(c.holders) > 0) && i < len(p.VPorts()); i++ {
				v := &p.Virtual.Ports[i]
				if _, claimed := c.holders[v.GUID]; (changed || claimed) && !yield(subnet.Member{End: e, Index: v.Index}, v) {
					return
				}
			}
		}
	}
}

// Bar marks the virtual ports that have no GUID of their own, and returns the switches at which that has changed any.
func (c *Claims) Bar(isPhysical func(guid uint64) bool) (switches []int32) {
	net := c.net.Snapshot()
	for m, v := range c.open(net) {
		var why string
		_, present := net.ByGUID(v.GUID)
		switch holder, shared := c.holders[v.GUID]; {
		case v.GUID == 0:
			why = NoGUID
		case present || isPhysical(v.GUID):
			why = "its GUID is that of a physical port"
		case shared && holder != m:
			why = fmt.Sprintf("its GUID is in use at %s, virtual port %d", net.PortName(holder.End), holder.Index)
		}
		if why != v.Barred {
			c.net.EditVPort(m, func(v *subnet.VPort) { v.Barred, v.Keyed, v.Registered = why, false, false })
			switches = append(switches, net.Owner(m.End))
		}
	}
	return switches
}

// Record enters where each virtual port is. It returns in order the GUIDs whose entries have changed, and
// those of them that have been seen to leave. One whose host is out of sight has not.
func (c *Claims) Record() (changed, left []uint64) {
	net, departures, staying := c.net.Snapshot(), uint64(0), 0
	for _, entry := range c.book {
		if departures = max(departures, entry.Left); entry.Left == 0 {
			staying++
		}
	}
	touched := map[uint64]bool{}
	for m, v := range c.open(net) {
		entry, known := c.book[v.GUID]
		if host := statedir.Hex(net.Port(m.End).GUID); v.Barred == "" && (entry.Host != host || entry.Left != 0) {
			if !known || entry.Left != 0 {
				staying++
			}
			c.book[v.GUID], touched[v.GUID] = lid.VirtualEntry{Host: host, LID: entry.LID}, true
		}
	}
	clear(c.reviewed)
	for _, p := range net.EndPorts() {
		c.reviewed[p.GUID] = p.Virtual
	}
	if staying != net.VirtualGUIDs() {
		left = c.departed(net)
	}
	for _, guid := range left {
		entry := c.book[guid]
		departures++
		entry.Left, touched[guid] = departures, true
		if c.book[guid] = entry; entry.LID == 0 {
			delete(c.book, guid)
		}
	}
	return slices.Sorted(maps.Keys(touched)), left
}

// departed lists in order those that the book has at a port which no longer does.
func (c *Claims) departed(net *subnet.Subnet) (left []uint64) {
	for guid, entry := range c.book {
		if _, present := net.MemberByGUID(guid); present || entry.Left != 0 {
			continue
		}
		if e, present := net.ByGUID(uint64(entry.Host)); present && (hasTold(net.Port(e).Virtual) || !Possible(net, e)) {
			left = append(left, guid)
		}
	}
	slices.Sort(left)
	return left
}

// hasTold reports whether a port's list of virtual ports is known to be whole.
func hasTold(v *subnet.Virtual) bool {
	return v != nil && !v.Unread && (v.Checked || v.Refusal == "")
}

// Owed reports whether an end port is to be asked for its virtual ports, for the first time or again.
func Owed(net *subnet.Subnet, e subnet.End) bool {
	p := net.Port(e)
	return p.Info.State() == mad.Active && Possible(net, e) && (p.Virtual == nil || p.Virtual.Stale)
}

// Faults lists what keeps virtual ports from being served. None keeps the subnet from being up.
func Faults(net *subnet.Subnet) (faults []subnet.Fault) {
	for e, p := range net.EndPorts() {
		v := p.Virtual
		if v == nil || p.Silent {
			continue
		}
		if v.Refusal != "" {
			faults = append(faults, net.FaultAt(e, subnet.Error, "vports_refused", "its virtual ports are left alone: %s", v.Refusal))
		} else if v.Trouble != "" {
			faults = append(faults, net.FaultAt(e, subnet.Error, "vports", "%s", v.Trouble))
		}
		if v.StuckFlag {
			faults = append(faults, net.FaultAt(e, subnet.Warning, "vports", "VPortStateChange cannot be cleared, so its virtual ports are read at every sweep"))
		}
		for i := range v.Ports {
			switch each, m := &v.Ports[i], (subnet.Member{End: e, Index: v.Ports[i].Index}); {
			case each.Barred != "" && each.Barred != NoGUID:
				faults = append(faults, net.FaultOf(m, subnet.Error, "duplicate_guid", "it gets no keys and no LID, since %s", each.Barred))
			case each.Barred != "" || v.Refusal != "" || net.Reaches(e, each):
			case each.LID != 0:
				faults = append(faults, net.FaultOf(m, subnet.Error, "vports", "its LID %d is not routed until every switch has given up an earlier route to it", each.LID))
			case !each.LIDRequired:
				faults = append(faults, net.FaultOf(m, subnet.Error, "vports", "it shares the LID of index %d, which has none", each.LIDIndex))
			}
		}
	}
	return faults
}
