package sa

import (
	"fmt"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/sa/groups"
	"github.com/weft-sm/weft/internal/sa/record"
)

func join(q *query) mad.Status {
	wish := (*record.Member)(q.template)
	// A retransmission must not have a second group named for it.
	unnamed, asked := *wish.MGID() == record.GID{}, q.replayKey()
	if earlier := q.replays.find(asked); unnamed && earlier != nil {
		named := *(*record.Member)(earlier).MGID()
		if _, exists := q.groups.Find(named, q.groupPort(q.from)); exists {
			*wish.MGID() = named
		}
	}
	status := q.changeMembership(wish, q.groups.Join, "join")
	if unnamed && status == 0 {
		q.replays.keep(asked, q.reply[mad.SAHeaderSize:])
	}
	return status
}

func leave(q *query) mad.Status {
	return q.changeMembership((*record.Member)(q.template), q.groups.Leave, "leave")
}

func (q *query) changeMembership(wish *record.Member, change func(*groups.Request) (record.Member, *groups.Refusal), verb string) mad.Status {
	switch {
	case q.config.DisableMulticast:
		return mad.StatusUnsupportedAttr
	case !q.mask.Has(record.ToJoin):
		return record.TooFewComponents
	case !q.understands(wish):
		return record.Invalid
	case !q.isLocal(wish.PortGID()):
		return record.InvalidGID
	}
	port := q.byGID(wish.PortGID())
	if port == nil {
		return record.Invalid
	}
	rec, refusal := change(&groups.Request{Mask: q.mask, Record: *wish, Port: q.groupPort(port), Requester: q.groupPort(q.from)})
	if refusal == nil {
		q.add(rec[:])
		return 0
	}
	log := q.Log.Warn
	if refusal.Routine {
		log = q.Log.Debug
	}
	log(fmt.Sprintf("%s may not %s multicast group %s: %s", q.nameOf(port), verb, *wish.MGID(), refusal.Reason))
	return refusal.Status
}

func (q *query) understands(wish *record.Member) bool {
	return record.MTUs.Understands(wish.MTU().If(q.mask, record.MemberMTU)) &&
		record.Rates.Understands(wish.Rate().If(q.mask, record.MemberRate))
}

func (v *view) groupPort(e *endpoint) groups.Port {
	link := v.link(e)
	codes, _ := offeredRates(v.config, link.rate)
	return groups.Port{GUID: e.guid, MTU: link.mtu, Rate: link.rate, Rates: e.rates & codes, PKeys: e.keys, Host: e.host}
}

// memberRecords lists the groups that the requester may know of. With sa_key it gets a record
// for each member that it can talk to in the group's partition.
func memberRecords(q *query) mad.Status {
	const ofMember = record.MemberPortGID | record.MemberState | record.MemberProxy
	wish := (*record.Member)(q.template)
	if !q.understands(wish) {
		return record.Invalid
	}
	var listed []record.Member
	if !q.mask.Has(record.MemberMGID) {
		listed = q.groups.Visible(q.groupPort(q.from))
	} else if rec, ok := q.groups.Find(*wish.MGID(), q.groupPort(q.from)); ok {
		listed = []record.Member{rec}
	}
	ofGroup := record.MemberLayout.Filter(q.mask&^ofMember, wish[:], false)
	q.prepare(record.MemberPortGID)
	for i := 0; i < len(listed) && !q.overflow; i++ {
		group := &listed[i]
		if !ofGroup.Match(group[:]) {
			continue
		}
		switch {
		case q.mask.Has(record.MemberPortGID):
			q.offerMember(group, q.groups.Member(*group.MGID(), wish.PortGID().GUID()))
		case q.key != 0:
			for _, m := range q.groups.Members(*group.MGID()) {
				q.offerMember(group, m)
			}
		default:
			q.add(group[:])
		}
	}
	return 0
}

func (q *query) offerMember(group *record.Member, m groups.Member) {
	rec := m.In(group, q.config.SubnetPrefix)
	switch {
	case m.State == 0 || !q.seesIn(q.byGUID(m.Port), group.PKey()) || !q.filter.Match(rec[:]):
	case q.key != 0:
		q.add(rec[:])
	default:
		q.add(group[:])
	}
}
