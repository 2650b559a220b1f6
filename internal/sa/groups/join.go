package groups

import (
	"encoding/binary"
	"fmt"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/sa/record"
)

// A Request is a join or a leave.
type Request struct {
	Mask   record.Mask
	Record record.Member
	// Port owns the record's PortGID. Requester sent the request, and may be another port.
	Port, Requester Port
}

// A Port is what a group needs to know of a physical or virtual port.
type Port struct {
	GUID      uint64
	MTU, Rate uint8
	// Rates are the codes that may be chosen for it.
	Rates record.Codes
	PKeys record.PKeys
	// Host is the same for the virtual ports of one physical port, and 0 for that.
	Host uint16
}

// A Refusal is a status for the requester and a reason for the log.
type Refusal struct {
	Status mad.Status
	Reason string
	// Routine marks what healthy hosts cause, such as asking to send to a group that nobody is in.
	Routine bool
}

func refuse(status mad.Status, format string, args ...any) *Refusal {
	return &Refusal{Status: status, Reason: fmt.Sprintf(format, args...)}
}

func routine(reason string) *Refusal { return &Refusal{record.Invalid, reason, true} }

// terms are the components in which a join must agree with its group.
const terms = record.MemberQKey | record.MemberClass | record.MemberPKey | record.MemberSL |
	record.MemberFlowLabel | record.MemberHopLimit

// Join adds the request's states to a port's membership, and creates the group if need be.
// It returns the whole record, which hosts copy into later joins. Repeating a join changes nothing.
func (r *Registry) Join(req *Request) (record.Member, *Refusal) {
	if req.Record.State() == 0 {
		return record.Member{}, refuse(record.Invalid, "the join state is empty")
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	g := r.groups[*req.Record.MGID()]
	refusal := r.checkPartition(req)
	if refusal == nil && (g == nil || !r.isVisible(g, req.Requester)) {
		refusal = checkCreator(req) // a hidden group must look like none
	}
	if refusal != nil {
		return record.Member{}, refusal
	}
	if g == nil {
		if g, refusal = r.create(req); refusal != nil {
			return record.Member{}, refusal
		}
		defer r.dissolveIfUnused(g)
	} else if !agrees(req, record.MemberMTU|record.MemberRate, &g.record) || !r.settings.LaxJoins && !agrees(req, terms, &g.record) {
		return record.Member{}, refuse(record.Invalid, "the request does not agree with the group's %s", describe(&g.record))
	}
	m, known := g.members[req.Record.PortGID().GUID()]
	if !known {
		m = Member{GUID: req.Record.PortGID().GUID(), Port: req.Port.GUID, Proxy: req.Requester.GUID != req.Port.GUID, Host: req.Port.Host}
	}
	if refusal = admit(req, &g.record, m); refusal != nil {
		return record.Member{}, refusal
	}
	if !known && !r.hasRoom(m) {
		return record.Member{}, refuse(record.NoResources,
			"a port may be in %d groups, a virtual port in %d, and all ports together in %d", MaxGroupsPerPort, MaxGroupsPerVPort, MaxMemberships)
	}
	m.State, m.Proxy = m.State|req.Record.State(), m.Proxy && req.Requester.GUID != m.Port
	m.FullPKey = req.Port.PKeys.Full(g.record.PKey())
	r.update(g, m)
	return m.In(&g.record, req.Record.PortGID().Prefix()), nil
}

// Leave takes the request's states from a port's membership, and returns what remains.
func (r *Registry) Leave(req *Request) (record.Member, *Refusal) {
	r.mu.Lock()
	defer r.mu.Unlock()
	g := r.groups[*req.Record.MGID()]
	if g == nil {
		return record.Member{}, routine("there is no such group")
	}
	m, leaving := g.members[req.Record.PortGID().GUID()], req.Record.State()
	if leaving == 0 || m.State&leaving != leaving {
		return record.Member{}, routine("the port has not joined in that state")
	}
	if refusal := authorize(req, &g.record, m); refusal != nil {
		return record.Member{}, refusal
	}
	m.State &^= leaving
	r.update(g, m)
	r.dissolveIfUnused(g)
	return m.In(&g.record, req.Record.PortGID().Prefix()), nil
}

// In returns the member's record in a group.
func (m Member) In(group *record.Member, prefix uint64) record.Member {
	rec := *group
	*rec.PortGID() = record.NewGID(prefix, m.GUID)
	rec.SetState(m.State)
	rec.SetProxy(m.Proxy)
	return rec
}

func agrees(req *Request, components record.Mask, group *record.Member) bool {
	filter := record.MemberLayout.Filter(req.Mask&components, req.Record[:], false)
	return filter.Match(group[:])
}

func describe(g *record.Member) string {
	return fmt.Sprintf("Q_Key, P_Key %#04x, MTU %d, rate %s, SL %d, traffic class %d, flow label %d and hop limit %d",
		g.PKey(), record.MTUBytes(g.MTU().Code()), record.RateName(g.Rate().Code()), g.SL(), g.Class(), g.FlowLabel(), g.HopLimit())
}

func authorize(req *Request, group *record.Member, m Member) *Refusal {
	switch {
	case req.Requester.GUID == m.Port:
		return nil
	case !m.Proxy:
		return refuse(record.Invalid, "only the port itself may change a membership that it made")
	case !req.Requester.PKeys.Full(group.PKey()):
		return refuse(record.Invalid, "the requester is not a full member of partition %#04x", record.Partition(group.PKey()))
	}
	return nil
}

func admit(req *Request, group *record.Member, m Member) *Refusal {
	port, mtu, rate := &req.Port, group.MTU().Code(), group.Rate().Code()
	switch {
	case port.PKeys.Find(group.PKey()) == 0:
		return refuse(record.Invalid, "the port is not in partition %#04x", record.Partition(group.PKey()))
	case port.MTU < mtu:
		return refuse(record.Invalid, "its link's MTU is %d and the group's is %d", record.MTUBytes(port.MTU), record.MTUBytes(mtu))
	case record.Rates.Less(port.Rate, rate):
		return refuse(record.Invalid, "its link runs at %s and the group at %s", record.RateName(port.Rate), record.RateName(rate))
	}
	return authorize(req, group, m)
}

// checkPartition refuses an IP group of another partition, whether or not there is such a group.
func (r *Registry) checkPartition(req *Request) *Refusal {
	pkey, isIP := req.Record.MGID().IPoIBPKey()
	if isIP && !r.settings.LaxIPoIB && (req.Port.PKeys.Find(pkey) == 0 || req.Requester.PKeys.Find(pkey) == 0) {
		return refuse(record.Invalid, "the port is not in partition %#04x", record.Partition(pkey))
	}
	return nil
}

// checkCreator refuses a request that could not create its group.
func checkCreator(req *Request) *Refusal {
	switch {
	case !req.Record.State().Sustains():
		return routine("there is no such group that it may know of, and only a full member can create one")
	case !req.Mask.Has(record.ToCreate):
		return refuse(record.TooFewComponents,
			"there is no such group that it may know of, and the request is too short to create one; an IPoIB partition needs the ipoib flag")
	}
	return nil
}

func (r *Registry) create(req *Request) (*group, *Refusal) {
	if r.settings.UnsafeSLs>>req.Record.SL()&1 != 0 {
		return nil, refuse(record.Invalid, "multicast on SL %d could deadlock with the routes in use", req.Record.SL())
	}
	rec := req.Record.Group()
	if *rec.MGID() == (record.GID{}) {
		*rec.MGID() = r.inventMGID(req)
	} else if refusal := r.checkMGID(req); refusal != nil {
		return nil, refusal
	}
	mask := req.Mask
	if _, solicited := solicitedFamily(*rec.MGID()); solicited && !r.settings.LaxIPoIB {
		// Whoever comes first, the group is the same. So a join does not show whether another host has that address.
		broadcast := &r.groups[broadcastOf(rec.MGID())].record
		if !agrees(req, record.MemberMTU|record.MemberRate, broadcast) {
			return nil, refuse(record.Invalid, "the request does not agree with the broadcast group's %s", describe(broadcast))
		}
		rec, mask = *broadcast, mask|record.MemberMTU|record.MemberRate|record.MemberLifetime
		*rec.MGID() = *req.Record.MGID()
	}
	mtu, mtuFits := record.MTUs.Fit(rec.MTU().If(mask, record.MemberMTU), req.Port.MTU)
	codes, rateWish := req.Port.Rates, rec.Rate().If(mask, record.MemberRate)
	if rateWish.Selector() == record.Exactly { // hosts copy the broadcast group's code, whatever it is
		codes = record.AllCodes
	}
	rate, rateFits := record.Rates.FitAmong(codes, rateWish, req.Port.Rate)
	if !mtuFits || !rateFits {
		return nil, refuse(record.Invalid, "its link, with MTU %d at %s, cannot give what it asks for (MTU %d, %s)",
			record.MTUBytes(req.Port.MTU), record.RateName(req.Port.Rate), record.MTUBytes(rec.MTU().Code()&7), record.RateName(rec.Rate().Code()))
	}
	lifetime := rec.Lifetime().If(mask, record.MemberLifetime)
	if lifetime.Selector() != record.Exactly {
		code, fits := record.Lifetimes.Fit(lifetime, r.settings.Lifetime)
		if !fits {
			return nil, refuse(record.Invalid, "the subnet's packet lifetime is not what it asks for")
		}
		lifetime = record.Exactly | record.Wish(code)
	}
	rec.SetMTU(record.Exactly | record.Wish(mtu))
	rec.SetRate(record.Exactly | record.Wish(rate))
	rec.SetLifetime(lifetime)
	rec.SetScope(rec.MGID().Scope())
	g := r.add(rec, r.isModest(Member{Port: req.Port.GUID, Proxy: req.Requester.GUID != req.Port.GUID, Host: req.Port.Host}))
	if g == nil {
		return nil, refuse(record.NoResources, "%d of the %d multicast LIDs are in use", r.mlids.used, r.settings.MLIDs)
	}
	return g, nil
}

func (r *Registry) checkMGID(req *Request) *Refusal {
	mgid := req.Record.MGID()
	const reservedFlags = 0xe0
	switch _, isIP := mgid.IPoIBPKey(); {
	case !mgid.Multicast():
		return refuse(record.Invalid, "that is not a multicast GID")
	case isIP:
		// IP groups take their terms from the broadcast group of the partition that they name.
		name := broadcastOf(mgid)
		switch broadcast := r.groups[name]; {
		case r.settings.LaxIPoIB:
		case broadcast != nil && !agrees(req, terms, &broadcast.record):
			return refuse(record.Invalid, "the request does not agree with the broadcast group's %s", describe(&broadcast.record))
		case broadcast == nil && (*mgid != name || name != record.BroadcastGroup(mgid.Scope(), req.Record.PKey())):
			return refuse(record.Invalid, "its partition has no broadcast group")
		}
	case mgid[1]&reservedFlags != 0, mgid.Signature() == record.SignatureAssigned && mgid.Scope() == record.LinkScope:
		return refuse(record.Invalid, "that multicast GID is reserved")
	}
	return nil
}

func broadcastOf(mgid *record.GID) record.GID {
	pkey, _ := mgid.IPoIBPKey()
	return record.BroadcastGroup(mgid.Scope(), pkey)
}

func (r *Registry) inventMGID(req *Request) record.GID {
	mgid := record.GID{0xff, 0x10 | record.LinkScope}
	if req.Mask.Has(record.MemberScope) {
		mgid[1] = 0x10 | req.Record.Scope()
	}
	binary.BigEndian.PutUint16(mgid[2:], record.SignatureAssigned)
	binary.BigEndian.PutUint64(mgid[4:], r.settings.Prefix)
	for {
		r.lastAssigned++
		binary.BigEndian.PutUint32(mgid[12:], r.lastAssigned)
		if r.groups[mgid] == nil {
			return mgid
		}
	}
}
