package sa

import (
	"cmp"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/policy"
	"github.com/weft-sm/weft/internal/policy/qos"
	"github.com/weft-sm/weft/internal/sa/groups"
	"github.com/weft-sm/weft/internal/sa/record"
	"github.com/weft-sm/weft/internal/subnet"
)

// terms are what partitions, QoS and the routing engine allow a path between two ports.
type terms struct {
	pkey         uint16
	sl, lifetime uint8
	capacity
}

func (s *pathSearch) terms(from, to *endpoint) (t terms, ok bool) {
	wish, has := s.wish, s.components.Has
	level := s.Policy.QoS.Level(&qos.Query{
		Net: s.Net, Source: from.at, Dest: to.at,
		ServiceID: wish.ServiceID(), PKey: wish.PKey(), QoSClass: wish.QoSClass(),
		HasServiceID: has(record.PathServiceID), HasPKey: has(record.PathPKey), HasQoSClass: has(record.PathQoSClass),
	})
	t = terms{pkey: s.choosePKey(from, to, level), lifetime: s.config.SubnetTimeout, capacity: unlimited}
	if t.pkey == 0 {
		return t, false
	}
	switch {
	case level != nil:
		t.sl = level.SL
		t.limit(level)
	case has(record.PathSL):
		t.sl = wish.SL()
	default:
		if partition := s.Policy.Partitions.Find(t.pkey); partition != nil {
			t.sl = partition.SL
		}
	}
	if from.guid == to.guid {
		t.lifetime = 0
	}
	if s.Net.Plan != nil {
		if sl, matters := s.Net.Plan.SL(from.at, to.at); matters {
			t.sl = sl&s.Net.Plan.SLBits() | t.sl&^s.Net.Plan.SLBits()
		}
	}
	return t, !has(record.PathSL) || t.sl == wish.SL()
}

func (t *terms) limit(level *qos.Level) {
	t.mtu = cmp.Or(level.MTULimit, t.mtu)
	t.rate = cmp.Or(level.RateLimit, t.rate)
	if level.HasPacketLife {
		t.lifetime = level.PacketLife
	}
}

// choosePKey returns the key for a path, or 0 if its ends cannot talk as asked.
// A third party must be able to talk to both in the same partition, or else be trusted.
func (s *pathSearch) choosePKey(from, to *endpoint, level *qos.Level) (lowest uint16) {
	allowed := func(pkey uint16) bool {
		return (level == nil || level.AllowsPKey(pkey)) && from.keys.Talks(to.keys, pkey) &&
			(s.trusted || s.from.guid == from.guid || s.seesIn(from, pkey) && s.seesIn(to, pkey))
	}
	if s.components.Has(record.PathPKey) {
		if allowed(s.wish.PKey()) {
			return s.wish.PKey()
		}
		return 0
	}
	for _, pkey := range from.keys {
		if (lowest == 0 || record.Partition(pkey) < record.Partition(lowest)) && allowed(pkey) {
			lowest = pkey
		}
	}
	return from.keys.Find(lowest)
}

// carries reports whether no port on the way to a LID discards an SL.
func (v *view) carries(from, to *endpoint, lid uint16, sl uint8) bool {
	if !v.discards || from.at == to.at {
		return true
	}
	discards := func(in uint8, out subnet.End) bool {
		const managementVL = 15
		table, _ := v.Net.Port(out).QoS.From(in)
		return table[sl/2]>>(4-sl%2*4)&0x0f == managementVL
	}
	if from.kind != mad.Switch && discards(0, from.at) {
		return false
	}
	for r, hops := v.depart(from, to, lid), 0; r.moving && hops < len(v.hops); hops++ {
		out := v.lookUp(&r)
		if out != 0 && int(out) < len(v.hops[r.node]) && discards(r.port, subnet.End{Node: r.node, Port: out}) {
			return false
		}
		v.forward(&r, out)
	}
	return true
}

func (v *view) groupSettings() groups.Settings {
	c := v.config
	settings := groups.Settings{
		MLIDs: v.multicastLIDs(), ShareSolicited: c.ConsolidateIPv6SNMReq, Prefix: c.SubnetPrefix, Lifetime: c.SubnetTimeout,
		LaxJoins: !c.MCGroupJoinValidation, LaxIPoIB: !c.IPoIBMCGroupCreationValidation,
	}
	for sl := range uint8(16) {
		if v.Net.Plan != nil && sl&v.Net.Plan.SLBits() != 0 {
			settings.UnsafeSLs |= 1 << sl
		}
	}
	return settings
}

// standingGroups lists the groups that the partitions ask for, without MLIDs.
func standingGroups(p *policy.Policy) (groups []record.Member) {
	if p.Config.DisableMulticast {
		return nil
	}
	for _, g := range p.Partitions.Groups {
		var rec record.Member
		var hopLimit uint8
		if g.Scope != record.LinkScope {
			hopLimit = 0xff
		}
		*rec.MGID() = g.MGID
		rec.SetQKey(g.QKey)
		rec.SetPKey(g.PKey)
		rec.SetMTU(record.Exactly | record.Wish(g.MTU))
		_, rate := offeredRates(p.Config, g.Rate)
		rec.SetRate(record.Exactly | record.Wish(rate))
		rec.SetLifetime(record.Exactly | record.Wish(p.Config.SubnetTimeout&0x3f))
		rec.SetSL(g.SL)
		rec.SetGlobalRoute(g.FlowLabel, hopLimit, g.TClass)
		rec.SetScope(g.Scope)
		groups = append(groups, rec)
	}
	return groups
}
