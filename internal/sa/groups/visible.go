package groups

import (
	"bytes"
	"slices"

	"github.com/weft-sm/weft/internal/sa/record"
)

// isShownBy reports whether a member lets the limited members of the partition know of the group.
// A solicited-node group names the host that listens, so a full member that only sends to it does not.
func (g *group) isShownBy(m Member) bool {
	if _, solicited := solicitedFamily(*g.record.MGID()); solicited {
		return m.FullPKey && m.State&record.JoinFull != 0
	}
	return m.FullPKey && m.State.Sustains()
}

// isVisible reports whether a port may know of a group. A limited member of the partition may not
// know of those that only other limited members are in.
func (r *Registry) isVisible(g *group, to Port) bool {
	key := to.PKeys.Find(g.record.PKey())
	return key != 0 && (key&record.FullMember != 0 || g.standing || g.public > 0 ||
		slices.ContainsFunc(r.ports[to.GUID].memberships, func(s membership) bool { return s.group == g }))
}

// Find returns a group's record, if a port may know of it.
func (r *Registry) Find(mgid record.GID, to Port) (record.Member, bool) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	if g := r.groups[mgid]; g != nil && r.isVisible(g, to) {
		return g.record, true
	}
	return record.Member{}, false
}

// Visible lists the groups that a port may know of, in order of MGID.
func (r *Registry) Visible(to Port) (list []record.Member) {
	r.mu.RLock()
	for _, g := range r.groups {
		if r.isVisible(g, to) {
			list = append(list, g.record)
		}
	}
	r.mu.RUnlock()
	slices.SortFunc(list, func(a, b record.Member) int { return bytes.Compare(a[:], b[:]) })
	return list
}
