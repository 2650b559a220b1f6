package sa

import (
	"slices"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/sa/record"
)

// withinTrustModel reports whether sa_enhanced_trust_model lets a request be answered. Without a secret
// key, it leaves a host only what it needs in order to work. A guest is never a proxy, which would get it round its limits.
func (q *query) withinTrustModel(attr mad.Attr) bool {
	model := &q.config.TrustModel
	changes := changesState(q.method)
	switch {
	case q.trusted:
		return true
	case changes && (q.from.isGuest() || model.On && !model.AllowProxies) && q.isByProxy(attr):
		return false
	case !model.On:
		return true
	}
	switch attr {
	case record.AttrClassPortInfo:
		return q.method == mad.Get
	case record.AttrPath:
		return q.method == mad.Get || q.method == mad.GetTable && namesBothEnds(q.mask)
	case record.AttrMember:
		wish := (*record.Member)(q.template)
		return q.method == mad.Get || changes && (q.method == mad.Delete || q.hasRoomToJoin(wish))
	case record.AttrService:
		wish := (*record.Service)(q.template)
		return q.method == mad.Get || changes && (q.method == mad.Delete || q.hasRoomToRegister(wish))
	case record.AttrInformInfo:
		wish := (*record.Inform)(q.template)
		confidential := wish.Generic() && record.Confidential(wish.Trap())
		return q.method == mad.Set && (wish.Subscribe() == 0 || !confidential && q.hasRoomToSubscribe())
	case record.AttrGUIDInfo:
		return changes && model.AllowAliases
	}
	return false
}

func namesBothEnds(mask record.Mask) bool {
	return mask&(record.PathSGID|record.PathSLID) != 0 && mask&(record.PathDGID|record.PathDLID) != 0
}

// isByProxy reports whether a request is about a membership or a service of another port than the requester.
func (q *query) isByProxy(attr mad.Attr) bool {
	var gid *record.GID
	switch attr {
	case record.AttrMember:
		gid = (*record.Member)(q.template).PortGID()
	case record.AttrService:
		gid = (*record.Service)(q.template).GID()
	}
	if gid == nil || attr == record.AttrService && gid.Multicast() {
		return false
	}
	e := q.byAnyGUID(gid.GUID())
	return e == nil || e.guid != q.from.guid
}

// within takes a limit of 0 for none.
func within(count, limit int) bool { return limit == 0 || count < limit }

// hasRoomToJoin counts a port's own joins and those made for it apart, so that no port can lock another out.
func (q *query) hasRoomToJoin(wish *record.Member) bool {
	port := q.byGID(wish.PortGID())
	return port == nil || q.groups.Member(*wish.MGID(), wish.PortGID().GUID()).State != 0 ||
		within(q.groups.Held(port.guid, port.guid != q.from.guid), q.config.TrustModel.MaxGroups)
}

func (q *query) hasRoomToRegister(wish *record.Service) bool {
	t := &q.services
	t.mu.RLock()
	defer t.mu.RUnlock()
	old := t.entries[wish.Identity()]
	return old != nil && q.owns(old) || within(t.counts[q.from.guid], q.config.TrustModel.MaxServices)
}

func (q *query) hasRoomToSubscribe() bool {
	t := &q.subscriptions
	t.mu.RLock()
	defer t.mu.RUnlock()
	own := t.byPort[q.from.guid]
	return slices.ContainsFunc(own, q.subscription().same) || within(len(own), q.config.TrustModel.MaxSubscriptions)
}
