// Package groups keeps the multicast groups and their members.
package groups

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/weft-sm/weft/internal/sa/record"
)

// Limits on membership. A join past one of them is refused for lack of resources.
const (
	MaxGroupsPerPort  = 4096
	MaxGroupsPerVPort = 256
	MaxMemberships    = 1 << 20
)

// A Registry holds the groups and their members. It is safe for concurrent use.
type Registry struct {
	events Events

	mu       sync.RWMutex
	settings Settings
	groups   map[record.GID]*group
	mlids    mlidPool
	// ports is keyed by a physical port's GUID, and total counts the memberships of all.
	ports map[uint64]portGroups
	total int
	// guests counts the memberships that the virtual ports of each host have.
	guests map[uint16]int
	// changed holds the ports whose memberships are newer than the last TakeChanges.
	changed      map[uint64]struct{}
	lastAssigned uint32
}

// Events are called with the registry locked, so they must not call it.
type Events struct {
	// Group announces that a group has come or gone, for the full members of its partition
	// or for the limited ones.
	Group func(group *record.Member, exists, forLimited bool)
	// Changed announces a join or a leave.
	Changed func()
}

// Settings are what the fabric and the configuration decide.
type Settings struct {
	// MLIDs is how many the smallest switch can forward.
	MLIDs int
	// ShareSolicited makes solicited-node groups share an MLID even while there are plenty.
	ShareSolicited bool
	// LaxJoins and LaxIPoIB let a request disagree with its group, and with its broadcast group.
	LaxJoins, LaxIPoIB bool
	// UnsafeSLs has a bit for each SL on which multicast could deadlock with the unicast routes.
	UnsafeSLs uint16
	Prefix    uint64
	Lifetime  uint8
}

type group struct {
	record record.Member
	// standing marks a group from the configuration, which exists without members.
	standing bool
	// members is keyed by the GUID in the join, which may be an alias.
	members map[uint64]Member
	// sustainers counts the members that keep the group in being, and public those of them
	// that let the limited members of its partition know of it.
	sustainers, public int
}

type membership struct {
	group *group
	guid  uint64
}

type portGroups struct {
	memberships []membership
	// own counts those that the port has made itself, and not through a proxy.
	own int
}

// A Group is a copy of one group.
type Group struct {
	Record   record.Member
	Standing bool
	// Members is in order of GUID.
	Members []Member
}

// Outdated reports whether one of the standing groups has the same MGID but other parameters.
func (g *Group) Outdated(standing []record.Member) bool {
	return slices.ContainsFunc(standing, func(want record.Member) bool {
		want.SetMLID(g.Record.MLID())
		return *want.MGID() == *g.Record.MGID() && want != g.Record
	})
}

// A Member is one port's part in a group.
type Member struct {
	// GUID may be an alias of the physical port whose GUID is Port.
	GUID, Port uint64
	State      record.JoinState
	Proxy      bool
	// FullPKey means that the port is a full member of the group's partition.
	FullPKey bool
	// Host is as in a Port.
	Host uint16
}

// NewRegistry returns a registry with no groups, which needs Configure before it accepts any.
func NewRegistry(events Events) *Registry {
	r := &Registry{events: events}
	r.Clear()
	return r
}

// Configure applies the settings and makes the standing groups. It warns of those that it could not
// make as given: hosts keep a group's parameters, so these cannot change while it has members.
func (r *Registry) Configure(settings Settings, standing []record.Member) (warnings []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.settings = settings
	wanted := map[record.GID]bool{}
	for i := range standing {
		wanted[*standing[i].MGID()] = true
	}
	for mgid, g := range r.groups {
		if g.standing && !wanted[mgid] {
			g.standing = false
			r.dissolveIfUnused(g)
		}
	}
	for _, want := range standing {
		g := r.groups[*want.MGID()]
		if g == nil {
			g = r.add(want, true)
		}
		if g == nil {
			warnings = append(warnings, fmt.Sprintf("no multicast LID is left for group %s", *want.MGID()))
			continue
		}
		g.standing = true
		want.SetMLID(g.record.MLID())
		if len(g.members) == 0 {
			g.record = want
		} else if g.record != want {
			warnings = append(warnings, fmt.Sprintf("group %s keeps its parameters while it has members; restart the manager to change them", *want.MGID()))
		}
	}
	return warnings
}

// Restore enters a stored group under its old MLID, and reports whether that was possible.
func (r *Registry) Restore(stored Group) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	rec := stored.Record.Group()
	if r.groups[*rec.MGID()] != nil || !r.mlids.claim(&rec) {
		return false
	}
	g := &group{record: rec, standing: stored.Standing, members: map[uint64]Member{}}
	r.groups[*rec.MGID()] = g
	complete := true
	for _, m := range stored.Members {
		complete = complete && r.hasRoom(m)
		if complete {
			r.update(g, m)
		}
	}
	r.dissolveIfUnused(g)
	return complete
}

// Clear forgets every group, and announces none of them.
func (r *Registry) Clear() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.groups, r.ports, r.changed = map[record.GID]*group{}, map[uint64]portGroups{}, map[uint64]struct{}{}
	r.mlids, r.total, r.guests = mlidPool{shared: map[record.GID]uint16{}}, 0, map[uint16]int{}
}

// SetPKeys takes a port's new P_Key table, and ends its memberships in the partitions that it has left.
func (r *Registry) SetPKeys(port uint64, keys record.PKeys) {
	r.revise(port, func(m *Member, pkey uint16) {
		m.FullPKey = keys.Full(pkey)
		if keys.Find(pkey) == 0 {
			m.State = 0
		}
	})
}

// SetHost charges a virtual port's memberships to its host, which a stored group does not name.
func (r *Registry) SetHost(port uint64, host uint16) {
	r.revise(port, func(m *Member, _ uint16) { m.Host = host })
}

// ExpelAlias ends the memberships that a port has under one of its GUIDs.
func (r *Registry) ExpelAlias(port, guid uint64) {
	r.revise(port, func(m *Member, _ uint16) {
		if m.GUID == guid {
			m.State = 0
		}
	})
}

// revise changes each of a port's memberships.
func (r *Registry) revise(port uint64, change func(m *Member, pkey uint16)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, s := range slices.Clone(r.ports[port].memberships) {
		m := s.group.members[s.guid]
		change(&m, s.group.record.PKey())
		r.update(s.group, m)
		r.dissolveIfUnused(s.group)
	}
}

// Ports lists the physical ports that belong to a group, in order of GUID.
func (r *Registry) Ports() []uint64 {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return slices.Sorted(maps.Keys(r.ports))
}

// Unused reports whether no group has a member.
func (r *Registry) Unused() bool {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return r.total == 0
}

// Joined reports whether a port belongs to any group under one of its GUIDs.
func (r *Registry) Joined(port, guid uint64) bool {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return slices.ContainsFunc(r.ports[port].memberships, func(s membership) bool { return s.guid == guid })
}

// Member returns a GUID's part in a group. Its State is 0 if it has none.
func (r *Registry) Member(mgid record.GID, guid uint64) (m Member) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	if g := r.groups[mgid]; g != nil {
		m = g.members[guid]
	}
	return m
}

// Members lists a group's members in order of GUID.
func (r *Registry) Members(mgid record.GID) (list []Member) {
	r.mu.RLock()
	if g := r.groups[mgid]; g != nil {
		list = slices.AppendSeq(make([]Member, 0, len(g.members)), maps.Values(g.members))
	}
	r.mu.RUnlock()
	slices.SortFunc(list, func(a, b Member) int { return cmp.Compare(a.GUID, b.GUID) })
	return list
}

// List returns every group, in order of MGID.
func (r *Registry) List() []Group {
	r.mu.RLock()
	list := make([]Group, 0, len(r.groups))
	for _, g := range r.groups {
		list = append(list, Group{Record: g.record, Standing: g.standing})
	}
	r.mu.RUnlock()
	slices.SortFunc(list, func(a, b Group) int { return bytes.Compare(a.Record[:], b.Record[:]) })
	for i := range list {
		list[i].Members = r.Members(*list[i].Record.MGID())
	}
	return list
}

// TakeChanges returns all that each changed port now needs from the switches, in order of MLID.
func (r *Registry) TakeChanges(everyPort bool) map[uint64][]Use {
	r.mu.Lock()
	defer r.mu.Unlock()
	if everyPort {
		for port := range r.ports {
			r.changed[port] = struct{}{}
		}
	}
	changes := make(map[uint64][]Use, len(r.changed))
	for port := range r.changed {
		var uses []Use
		for _, s := range r.ports[port].memberships {
			uses = append(uses, Use{s.group.record.MLID(), s.group.members[s.guid].State.Receives()})
		}
		slices.SortFunc(uses, Use.Compare)
		changes[port] = slices.CompactFunc(uses, func(a, b Use) bool { return a.MLID == b.MLID })
	}
	r.changed = map[uint64]struct{}{}
	return changes
}

// hasRoom counts proxy joins apart, and always admits a port's first few own, so that no port can lock another out.
func (r *Registry) hasRoom(m Member) bool {
	most := MaxGroupsPerPort
	if m.Host != 0 {
		most = MaxGroupsPerVPort
	}
	return r.isModest(m) || r.held(m.Port, m.Proxy) < most && r.total < MaxMemberships
}

// Held counts the groups that a port has joined itself, or those that others have joined for it.
func (r *Registry) Held(port uint64, proxy bool) int {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return r.held(port, proxy)
}

func (r *Registry) held(port uint64, proxy bool) int {
	if p := r.ports[port]; proxy {
		return len(p.memberships) - p.own
	}
	return r.ports[port].own
}

// isModest counts the virtual ports of a host as if they were a few ports, however many there are.
func (r *Registry) isModest(m Member) bool {
	return !m.Proxy && r.ports[m.Port].own < modestGroups && r.guests[m.Host] < modestGuestGroups
}

// step is what a change of a condition adds to the count of those that meet it.
func step(was, is bool) int {
	switch {
	case was == is:
		return 0
	case is:
		return 1
	}
	return -1
}

// add makes an empty group, or returns nil if there is no MLID for it.
func (r *Registry) add(rec record.Member, mayUseReserve bool) *group {
	if !r.mlids.assign(&rec, &r.settings, mayUseReserve) {
		return nil
	}
	g := &group{record: rec, members: map[uint64]Member{}}
	r.groups[*rec.MGID()] = g
	return g
}

// update stores a member, or removes one that has no state left.
func (r *Registry) update(g *group, m Member) {
	old, port := g.members[m.GUID], r.ports[m.Port]
	if old == m || old.State|m.State == 0 {
		return
	}
	g.members[m.GUID] = m
	if m.State == 0 {
		delete(g.members, m.GUID)
		r.total--
		port.memberships = slices.DeleteFunc(port.memberships, func(s membership) bool { return s == membership{g, m.GUID} })
	} else if old.State == 0 {
		r.total++
		port.memberships = append(port.memberships, membership{g, m.GUID})
	}
	if old.Host != 0 {
		r.guests[old.Host]--
	}
	if m.Host != 0 && m.State != 0 {
		r.guests[m.Host]++
	}
	port.own += step(old.State != 0 && !old.Proxy, m.State != 0 && !m.Proxy)
	r.ports[m.Port] = port
	if len(port.memberships) == 0 {
		delete(r.ports, m.Port)
	}
	existed, wasPublic := g.sustainers > 0, g.public > 0
	g.sustainers += step(old.State.Sustains(), m.State.Sustains())
	g.public += step(g.isShownBy(old), g.isShownBy(m))
	if existed != (g.sustainers > 0) && !g.standing {
		r.events.Group(&g.record, !existed, false)
	}
	if wasPublic != (g.public > 0) && !g.standing {
		r.events.Group(&g.record, !wasPublic, true)
	}
	r.changed[m.Port] = struct{}{}
	r.events.Changed()
}

// dissolveIfUnused deletes a group that nothing sustains, along with its other members.
func (r *Registry) dissolveIfUnused(g *group) {
	if g.standing || g.sustainers > 0 || r.groups[*g.record.MGID()] != g {
		return
	}
	for _, m := range g.members {
		r.update(g, Member{GUID: m.GUID, Port: m.Port})
	}
	delete(r.groups, *g.record.MGID())
	r.mlids.release(&g.record)
}
