package sa

import (
	"cmp"
	"errors"
	"maps"
	"slices"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/sa/record"
	"github.com/weft-sm/weft/internal/subnet"
)

// maxPairs bounds the pairs of LIDs that one query examines.
const maxPairs = MaxTableSize / len(record.Path{})

// A pathEnd is one end of the paths that a query asks for.
type pathEnd struct {
	*endpoint
	gid record.GID
	// The end's LIDs are first and the count-1 after it.
	first uint16
	count int
	// offSubnet means that gid is in another subnet, and the endpoint is the router to it.
	offSubnet bool
}

func (q *query) endAt(e *endpoint) pathEnd {
	return pathEnd{endpoint: e, gid: q.gid(e.guid), first: e.lid, count: 1 << e.lmc}
}

// A pathSearch is what is wished of each path, whatever its ends.
type pathSearch struct {
	*query
	wish *record.Path
	// components take the place of the query's mask, which a MultiPathRecord numbers otherwise.
	components record.Mask
	pairs      int
	status     mad.Status
}

func (q *query) search(wish *record.Path, components record.Mask) pathSearch {
	s := pathSearch{query: q, wish: wish, components: components}
	switch {
	case !record.MTUs.Understands(wish.MTU().If(components, record.PathMTU)),
		!record.Rates.Understands(wish.Rate().If(components, record.PathRate)):
		s.status = record.Invalid
	case components&record.PathServiceID != 0 && !components.Has(record.PathServiceID):
		s.status = record.TooFewComponents
	case q.Net.Plan == nil && q.Policy.QoS.FreeSLBits() != 0x0f: // a guessed SL could deadlock
		s.status = notReady
	}
	return s
}

func pathRecords(q *query) mad.Status {
	wish := (*record.Path)(q.template)
	if q.mask.Has(record.PathDGID) && wish.DGID().Multicast() {
		return groupPath(q, wish)
	}
	s := q.search(wish, q.mask)
	if s.status != 0 {
		return s.status
	}
	from, fromStatus := q.resolve(record.PathSGID, wish.SGID(), record.PathSLID, wish.SLID())
	to, toStatus := q.resolve(record.PathDGID, wish.DGID(), record.PathDLID, wish.DLID())
	limit := maxPairs
	if q.method == mad.Get {
		limit = 1
	} else if q.mask.Has(record.PathCount) {
		limit = int(wish.Count())
	}
	switch {
	case fromStatus == record.NoRecords || toStatus == record.NoRecords:
		return 0
	case fromStatus != 0 || toStatus != 0:
		return record.Invalid
	case from.endpoint != nil && to.endpoint != nil:
		s.between(&from, &to, limit)
		return s.status
	}
	return s.among(q.candidates(from), q.candidates(to), limit)
}

// resolve finds the end that a GID, a LID or both name. With neither, its endpoint is nil.
// A port that is hidden from the requester is treated just like one that does not exist.
func (q *query) resolve(byGID record.Mask, gid *record.GID, byLID record.Mask, lid uint16) (end pathEnd, status mad.Status) {
	if q.mask.Has(byGID) {
		e, offSubnet := q.byGID(gid), byGID == record.PathDGID && !q.isLocal(gid)
		if offSubnet {
			e = q.routerTo(gid.Prefix())
		}
		if e == nil {
			return end, record.NoRecords
		}
		end = q.endAt(e)
		end.gid, end.offSubnet = q.gid(gid.GUID()), offSubnet
		if byGID == record.PathSGID || offSubnet {
			end.gid = *gid
		}
	}
	if q.mask.Has(byLID) {
		e := q.byLID(lid)
		if guest := cmp.Or(end.endpoint, q.from); guest.sharesLID && guest.lid == lid {
			e = guest
		}
		switch {
		case !q.sees(e):
			return end, record.NoRecords
		case end.endpoint == nil:
			end = q.endAt(e)
		case end.guid != e.guid:
			return end, record.Invalid
		}
		end.first, end.count = lid, 1
	}
	return end, 0
}

// byGID finds a port that the requester may know of, by its own GUID or an alias.
func (q *query) byGID(gid *record.GID) *endpoint {
	if e := q.byAnyGUID(gid.GUID()); q.isLocal(gid) && q.sees(e) {
		return e
	}
	return nil
}

func (q *query) byAnyGUID(guid uint64) *endpoint {
	if e := q.byGUID(guid); e != nil {
		return e
	}
	return q.byGUID(q.aliases.owner(guid))
}

// candidates lists the end that was named, or else every one that the requester may know of.
func (q *query) candidates(named pathEnd) (ends []pathEnd) {
	if named.endpoint != nil {
		return []pathEnd{named}
	}
	for e := range q.endpoints() {
		if q.sees(e) {
			ends = append(ends, q.endAt(e))
		}
	}
	for _, guid := range slices.Sorted(maps.Keys(q.guests)) {
		if e := q.guests[guid]; q.sees(e) {
			ends = append(ends, q.endAt(e))
		}
	}
	return ends
}

func (s *pathSearch) among(sources, destinations []pathEnd, limit int) mad.Status {
	if s.exceeds(len(sources) * len(destinations)) {
		return record.NoResources
	}
	for d := range destinations {
		for i := range sources {
			found := s.between(&sources[i], &destinations[d], limit)
			if s.status != 0 || s.overflow || found > 0 && s.method == mad.Get {
				return s.status
			}
		}
	}
	return 0
}

// between adds up to limit paths between two ports. Those that share neither LID come first.
func (s *pathSearch) between(from, to *pathEnd, limit int) (found int) {
	const overlapping = 2
	try := func(i, j int, preference uint8) bool {
		s.pairs++
		if s.pairs > maxPairs {
			s.status = record.NoResources
		}
		if found >= limit || s.status != 0 || s.overflow {
			return false
		}
		var p record.Path
		if s.build(&p, from, to, from.first+uint16(i), to.first+uint16(j)) {
			p.SetPreference(preference)
			s.add(p[:])
			found++
		}
		return true
	}
	for i := range min(from.count, to.count) {
		if !try(i, i, 0) {
			return found
		}
	}
	for i := range from.count {
		for j := range to.count {
			if i != j && !try(i, j, overlapping) {
				return found
			}
		}
	}
	return found
}

// build fills in the path between two LIDs, and reports whether there is one as wished.
func (s *pathSearch) build(p *record.Path, from, to *pathEnd, slid, dlid uint16) bool {
	terms, ok := s.terms(from.endpoint, to.endpoint)
	if !ok || !s.isReached(to.endpoint) {
		return false
	}
	there, back := s.follow(from.endpoint, to.endpoint, from.routed(slid), to.routed(dlid))
	there.delivered = there.delivered && s.carries(from.endpoint, to.endpoint, to.routed(dlid), terms.sl)
	back.delivered = back.delivered && s.carries(to.endpoint, from.endpoint, from.routed(slid), terms.sl)
	mustReverse := s.components.Has(record.PathReversible) && s.wish.Reversible()
	if !there.delivered || mustReverse && !back.delivered {
		return false
	}
	limit := there.min(terms.capacity)
	if mustReverse {
		limit = limit.min(back.capacity)
	} else if back.delivered {
		limit.mtu = min(limit.mtu, back.mtu)
	}
	rateWish := s.wish.Rate().If(s.components, record.PathRate)
	codes, fastest := offeredRates(s.config, limit.rate)
	codes &= from.rates
	if back.delivered { // the record may be handed to the other end
		codes &= to.rates
	}
	fastest, _ = record.Rates.FitAmong(codes, record.Best, fastest)
	mtu, mtuFits := record.MTUs.Fit(s.wish.MTU().If(s.components, record.PathMTU), limit.mtu)
	rate, rateFits := record.Rates.FitAmong(codes, rateWish, fastest)
	lifetime, lifetimeFits := record.Lifetimes.Fit(s.wish.Lifetime().If(s.components, record.PathLifetime), terms.lifetime)
	// As under OpenSM, an exact rate selects the paths that run at it, and slows no faster one.
	if !mtuFits || !rateFits || !lifetimeFits || rateWish.Selector() == record.Exactly && rate != fastest {
		return false
	}
	*p.SGID(), *p.DGID() = from.gid, to.gid
	if to.offSubnet {
		p.SetGlobalRoute(0, 0xff, 0)
	} else if from.isGuest() || to.isGuest() { // which has Linux add a GRH
		p.SetGlobalRoute(0, s.config.VirtDefaultHopLimit, 0)
	}
	p.SetSLID(slid)
	p.SetDLID(dlid)
	p.SetPKey(terms.pkey)
	p.SetSL(terms.sl)
	p.SetMTU(record.Exactly | record.Wish(mtu))
	p.SetRate(record.Exactly | record.Wish(rate))
	p.SetLifetime(record.Exactly | record.Wish(lifetime))
	if back.delivered {
		p.SetReversible()
	}
	return true
}

// Path returns what a host would be told of the way to another port's base LID, or why nothing.
func (s *Server) Path(from, to subnet.Member) (*record.Path, error) {
	v := s.view.Load()
	if v == nil {
		return nil, errors.New("this manager is not the subnet administrator")
	}
	ends := [2]*endpoint{}
	for i, e := range [...]subnet.Member{from, to} {
		if int(e.Node) < len(v.Net.Nodes) && v.Net.Nodes[e.Node] != nil && int(e.Port) < len(v.Net.Nodes[e.Node].Ports) {
			if guest := v.Net.VPort(e); guest != nil {
				ends[i] = v.guests[guest.GUID]
			} else if e.Index == 0 {
				ends[i] = v.owner(e.End)
			}
		}
	}
	q, p := &query{Server: s, view: v, trusted: true}, new(record.Path)
	search := q.search(new(record.Path), 0)
	if ends[0] == nil || ends[1] == nil || search.status != 0 {
		return nil, errors.New("the ports are not yet addressed and routed")
	}
	source, destination := q.endAt(ends[0]), q.endAt(ends[1])
	switch {
	case source.keys.Common(destination.keys) == 0:
		return nil, errors.New("the ports share no partition in which one is a full member")
	case !search.build(p, &source, &destination, source.lid, destination.lid):
		return nil, errors.New("the tables do not deliver it, or the QoS policy forbids it")
	}
	return p, nil
}

// groupPath answers with the way to a multicast group. A source, if named, must be a member.
func groupPath(q *query, wish *record.Path) mad.Status {
	from, status := q.resolve(record.PathSGID, wish.SGID(), record.PathSLID, wish.SLID())
	group, ok := q.groups.Find(*wish.DGID(), q.groupPort(q.from))
	if status != 0 || !ok {
		return 0
	}
	if from.endpoint != nil && (!q.seesIn(from.endpoint, group.PKey()) || q.groups.Member(*wish.DGID(), from.gid.GUID()).State == 0) {
		return 0
	}
	hopLimit := group.HopLimit()
	if group.Scope() != record.LinkScope {
		hopLimit = 0xff
	}
	var p record.Path
	*p.SGID(), *p.DGID() = from.gid, *group.MGID()
	p.SetSLID(from.first)
	p.SetDLID(group.MLID())
	p.SetGlobalRoute(group.FlowLabel(), hopLimit, group.Class())
	p.SetCount(1)
	p.SetPKey(group.PKey())
	p.SetSL(group.SL())
	p.SetMTU(group.MTU())
	p.SetRate(group.Rate())
	p.SetLifetime(group.Lifetime())
	q.prepare(record.PathServiceID | record.PathSGID | record.PathSLID | record.PathReversible | record.PathCount | record.PathQoSClass)
	q.offer(p[:])
	return 0
}

// multiPathRecords spreads its paths over the pairs of a source and a destination. Pairs that share
// no port come first, so that two paths can back each other up.
func multiPathRecords(q *query) mad.Status {
	if !q.mask.Has(record.MultiPathCounts) {
		return record.TooFewComponents
	}
	fixed := (*record.MultiPath)(q.template)
	sources, destinations := fixed.Counts()
	if sources == 0 || destinations == 0 || len(fixed)+len(record.GID{})*(sources+destinations) > q.length {
		return record.Invalid
	}
	wish, components := fixed.AsPath(q.mask)
	s := q.search(&wish, components)
	ends := make([]pathEnd, sources+destinations)
	for i := range ends {
		gid := (*record.GID)(q.template[len(fixed)+len(record.GID{})*i:])
		e := q.byGID(gid)
		if e == nil {
			return record.InvalidGID
		}
		ends[i] = q.endAt(e)
		ends[i].gid = *gid
	}
	wanted, pairs := 127, sources*destinations
	if components.Has(record.PathCount) {
		wanted = int(wish.Count())
	}
	for pair := range pairs {
		i, left := pair%sources, pairs-pair
		j := (i + pair/sources) % destinations
		wanted -= s.between(&ends[i], &ends[sources+j], (wanted+left-1)/left)
	}
	return s.status
}
