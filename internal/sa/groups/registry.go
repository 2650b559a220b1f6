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
	MaxGroupsPerPort = 4096
	MaxMemberships   = 1 << 20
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
	// changed holds the ports whose memberships are newer than the last TakeChanges.
	changed      map[uint64]struct{}
	lastAssigned uint32
}

// Events are called with the registry locked, so they must not call it.
type Events struct {
	// Group announces that a group has gained its first full member, or lost its last.
	Group func(group *record.Member, alive bool)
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
	members    map[uint64]Member
	sustainers int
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
	r.mlids, r.total = mlidPool{shared: map[record.GID]uint16{}}, 0
}

// Expel ends those of a port's memberships whose group's P_Key is not in keep.
func (r *Registry) Expel(port uint64, keep record.PKeys) {
	r.expelIf(port, func(s membership) bool { return keep.Find(s.group.record.PKey()) == 0 })
}

// ExpelAlias ends the memberships that a port has under one of its GUIDs.
func (r *Registry) ExpelAlias(port, guid uint64) {
	r.expelIf(port, func(s membership) bool { return s.guid == guid })
}

func (r *Registry) expelIf(port uint64, matches func(membership) bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, s := range slices.Clone(r.ports[port].memberships) {
		if matches(s) {
			r.update(s.group, Member{GUID: s.guid, Port: port})
			r.dissolveIfUnused(s.group)
		}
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

// Find returns a group's record and a GUID's part in it, whose State is 0 if it has none.
func (r *Registry) Find(mgid record.GID, guid uint64) (record.Member, Member, bool) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	if g := r.groups[mgid]; g != nil {
		return g.record, g.members[guid], true
	}
	return record.Member{}, Member{}, false
}

// Groups lists the groups in order of MGID, without their members.
func (r *Registry) Groups() []Group {
	r.mu.RLock()
	list := make([]Group, 0, len(r.groups))
	for _, g := range r.groups {
		list = append(list, Group{Record: g.record, Standing: g.standing})
	}
	r.mu.RUnlock()
	slices.SortFunc(list, func(a, b Group) int { return bytes.Compare(a.Record[:], b.Record[:]) })
	return list
}

// MLIDs returns those of the groups in some partitions.
func (r *Registry) MLIDs(keys record.PKeys) map[uint16]bool {
	r.mu.RLock()
	defer r.mu.RUnlock()
	mlids := map[uint16]bool{}
	for _, g := range r.groups {
		if keys.Find(g.record.PKey()) != 0 {
			mlids[g.record.MLID()] = true
		}
	}
	return mlids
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

// List is Groups with the members.
func (r *Registry) List() []Group {
	list := r.Groups()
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
	port := r.ports[m.Port]
	held := port.own
	if m.Proxy {
		held = len(port.memberships) - port.own
	}
	return r.isModest(m.Port, m.Proxy) || held < MaxGroupsPerPort && r.total < MaxMemberships
}

func (r *Registry) isModest(port uint64, proxy bool) bool {
	return !proxy && r.ports[port].own < modestGroups
}

// counts gives 1 for a member that has joined by itself, and 1 for one that sustains its group.
func (m Member) counts() (own, sustaining int) {
	if m.State != 0 && !m.Proxy {
		own = 1
	}
	if m.State.Sustains() {
		sustaining = 1
	}
	return own, sustaining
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
	wasOwn, wasSustaining := old.counts()
	own, sustaining := m.counts()
	wasAlive := g.sustainers > 0
	port.own += own - wasOwn
	g.sustainers += sustaining - wasSustaining
	r.ports[m.Port] = port
	if len(port.memberships) == 0 {
		delete(r.ports, m.Port)
	}
	if alive := g.sustainers > 0; alive != wasAlive && !g.standing {
		r.events.Group(&g.record, alive)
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
