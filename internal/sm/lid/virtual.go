package lid

import (
	"cmp"
	"maps"
	"slices"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/state/statedir"
	"github.com/weft-sm/weft/internal/subnet"
)

// One physical port's virtual ports get at most a share of the LIDs, and all together leave as many for physical ports.
const virtualShare = 16

// mostPerPort bounds the LIDs of one port's virtual ports, those that have left included.
const mostPerPort = 256

// A VirtualBook remembers virtual ports by GUID.
type VirtualBook map[uint64]VirtualEntry

// A VirtualEntry is where a virtual port was last, and its own LID if it has had one.
type VirtualEntry struct {
	Host statedir.Hex `json:"host"`
	LID  uint16       `json:"lid,omitempty"`
	// Left is 0 until it has been seen to leave, and then higher than that of any that left before.
	Left uint64 `json:"left,omitempty"`
}

// VirtualRules are what the LIDs of virtual ports depend on.
type VirtualRules struct {
	Physical Book
	Book     VirtualBook
	// LMC is that of the physical ports. A device may apply it to virtual ones, so each keeps as many LIDs free.
	LMC uint8
	// MayFollow reports whether a LID can be routed like a physical port's now. If it is nil, only virtual ports that are in use get one.
	MayFollow func(lid, physical uint16) bool
}

type guest struct {
	subnet.Member
	*subnet.VPort
	host *subnet.Port
	lid  uint16
	// unused means that nobody in the book has that LID.
	unused bool
}

// A virtualAssignment is one call of AssignVirtual.
type virtualAssignment struct {
	VirtualRules
	net   *subnet.Draft
	limit int
	taken space
	// changed holds the GUIDs whose entries in the book have.
	changed map[uint64]bool
	faults  []subnet.Fault
}

// AssignVirtual gives LIDs to the virtual ports that need their own. One that is in use keeps its LID unless
// another port has it. It returns in order the GUIDs whose entries in the book have changed.
func AssignVirtual(net *subnet.Draft, rules VirtualRules) (changed []uint64, faults []subnet.Fault) {
	a := &virtualAssignment{VirtualRules: rules, net: net, changed: map[uint64]bool{}}
	before := net.Snapshot()
	a.limit, _ = capacity(before)
	for _, p := range before.EndPorts() {
		a.taken.take(p.LID, p.LMC)
	}
	var open []*guest
	for m, v := range before.VPorts() {
		g := guest{Member: m, VPort: v, host: before.Port(m.End)}
		stays := v.State == mad.Active || a.MayFollow == nil || a.MayFollow(v.LID, g.host.LID)
		if g.needsLID() && (!stays || !a.take(v.LID)) || !g.needsLID() && v.LID != 0 {
			open = append(open, new(g))
		}
	}
	for _, g := range open {
		if g.needsLID() && g.State == mad.Active && a.take(g.HeldLID) {
			g.lid = g.HeldLID
		}
	}
	if waiting := slices.DeleteFunc(slices.Clone(open), func(g *guest) bool { return !g.waits() }); a.MayFollow != nil && len(waiting) > 0 {
		a.allocate(waiting)
	}
	a.record(open)
	return slices.Sorted(maps.Keys(a.changed)), a.faults
}

func (g *guest) needsLID() bool { return g.LIDRequired && g.Barred == "" && g.host.LID != 0 }

func (g *guest) waits() bool { return g.needsLID() && g.lid == 0 && g.host.Virtual.Refusal == "" }

// take allows a LID that another manager has not aligned.
func (a *virtualAssignment) take(lid uint16) bool {
	return int(lid) < a.limit && (a.taken.take(lid, a.LMC) || !Legal(lid, a.LMC) && a.taken.take(lid, 0))
}

func (a *virtualAssignment) offer(g *guest, lid uint16) bool {
	if Legal(lid, a.LMC) && a.MayFollow(lid, g.host.LID) && a.take(lid) {
		g.lid = lid
	}
	return g.lid != 0
}

// A stock is what one physical port has of the LIDs.
type stock struct {
	// used counts those of its virtual ports that have not left.
	used int
	// left lists the GUIDs of the others, the earliest first. spare holds LIDs that switches may still route here, and nobody has.
	left  []uint64
	spare []uint16
}

// allocate gives each its last LID if it can. Otherwise a port at its limit reuses its own, and takes none from others.
func (a *virtualAssignment) allocate(waiting []*guest) {
	a.taken.reserve(a.Physical)
	stocks, left, roomy := a.takeStock(waiting)
	most := min(mostPerPort, max(a.limit/virtualShare>>a.LMC, 1))
	for _, g := range waiting {
		if s := stocks[g.host.GUID]; s.used < most && a.offer(g, a.Book[g.GUID].LID) {
			s.used++
		}
	}
	free := -a.limit / virtualShare
	for lid := 1; lid < a.limit; lid++ {
		if !roomy[lid] {
			free++
		}
	}
	next := 0
	for _, g := range waiting {
		s := stocks[g.host.GUID]
		if g.lid != 0 {
			continue
		} else if s.used >= most {
			a.faults = append(a.faults, a.net.FaultOf(g.Member, subnet.Error, "out_of_lids", "it gets no LID, since the virtual ports of one port may have %d", most))
			continue
		}
		for ; g.lid == 0 && len(s.spare) > 0; s.spare = s.spare[1:] {
			a.offer(g, s.spare[0])
		}
		for ; g.lid == 0 && s.used+len(s.left) >= most; s.left = s.left[1:] {
			a.offer(g, a.Book[s.left[0]].LID)
		}
		for count := 1 << a.LMC; g.lid == 0 && free >= count && next+count <= a.limit; next += count {
			if !slices.Contains(roomy[next:next+count], true) && a.offer(g, uint16(next)) {
				free, g.unused = free-count, true
			}
		}
		for ; g.lid == 0 && len(left) > 0; left = left[1:] {
			a.offer(g, a.Book[left[0]].LID)
		}
		if g.lid == 0 {
			a.faults = append(a.faults, a.net.FaultOf(g.Member, subnet.Error, "out_of_lids", "no LID is left but those that are kept for physical ports"))
			continue
		}
		s.used++
	}
}

// takeStock returns that of each port with a waiting virtual port, by GUID, all that have left and then those whose hosts
// are away, and the LIDs that anybody has or has had.
func (a *virtualAssignment) takeStock(waiting []*guest) (stocks map[uint64]*stock, left []uint64, roomy *space) {
	stocks, roomy = map[uint64]*stock{}, new(a.taken)
	byLID := map[uint16]*stock{}
	for _, g := range waiting {
		if stocks[g.host.GUID] != nil {
			continue
		}
		s := new(stock)
		for _, v := range g.host.VPorts() {
			if v.LID != 0 && a.taken[v.LID] || v.State == mad.Active && v.LIDRequired {
				s.used++
			}
		}
		stocks[g.host.GUID], byLID[g.host.LID] = s, s
	}
	var away []uint64
	for guid, entry := range a.Book {
		roomy.mark(entry.LID, int(entry.LID)+1<<a.LMC-1)
		if entry.Left != 0 {
			left = append(left, guid)
		} else if _, present := a.net.ByGUID(uint64(entry.Host)); !present && entry.LID != 0 {
			away = append(away, guid)
		}
	}
	slices.SortFunc(left, func(x, y uint64) int { return cmp.Or(cmp.Compare(a.Book[x].Left, a.Book[y].Left), cmp.Compare(x, y)) })
	for _, guid := range left {
		if s := stocks[uint64(a.Book[guid].Host)]; s != nil {
			s.left = append(s.left, guid)
		}
	}
	for lid, f := range a.net.VirtualLIDs.All() {
		if s := byLID[f.Of]; s != nil && !roomy[lid] {
			s.spare = append(s.spare, lid)
		}
		roomy.mark(lid, int(lid)+1<<a.LMC-1)
	}
	slices.Sort(away)
	return stocks, append(left, away...), roomy
}

// record enters the LIDs that have changed, and takes them from whoever had them before.
func (a *virtualAssignment) record(open []*guest) {
	given := map[uint16]uint64{}
	for _, g := range open {
		if g.lid != g.LID {
			a.net.EditVPort(g.Member, func(v *subnet.VPort) { v.LID = g.lid })
		}
		if entry, known := a.Book[g.GUID]; g.lid != 0 && known && entry.LID != g.lid {
			entry.LID = g.lid
			a.Book[g.GUID], a.changed[g.GUID] = entry, true
			if !g.unused {
				given[g.lid] = g.GUID
			}
		}
	}
	if len(given) == 0 {
		return
	}
	for guid, entry := range a.Book {
		if holder, taken := given[entry.LID]; !taken || holder == guid {
			continue
		}
		entry.LID, a.changed[guid] = 0, true
		if a.Book[guid] = entry; entry.Left != 0 {
			delete(a.Book, guid)
		}
	}
}

// markVPortsInUse keeps their LIDs from physical ports.
func (s *space) markVPortsInUse(net *subnet.Subnet) {
	for _, v := range net.VPorts() {
		if v.State == mad.Active && v.LIDRequired {
			s.mark(v.HeldLID, int(v.HeldLID))
		}
	}
}
