package sa

import (
	"bytes"
	"slices"
	"sync"
	"time"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/sa/record"
)

// Limits on the services that one port, and all ports together, have registered.
const (
	MaxServicesPerPort = 256
	MaxServices        = 1 << 17
)

type service struct {
	record record.Service
	// registrant made the record and is charged for it. Provider is the port behind its GID,
	// or the registrant where the GID is a group's. Keys are the provider's, for when it is away.
	registrant, provider uint64
	keys                 record.PKeys
	registered           time.Time
}

func (s *service) expired(now time.Time) bool {
	return s.record.Lease() != record.Forever && now.Sub(s.registered) >= time.Duration(s.record.Lease())*time.Second
}

// services holds immutable entries.
type services struct {
	mu      sync.RWMutex
	entries map[record.ServiceIdentity]*service
	counts  map[uint64]int
}

func (t *services) clear() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.entries, t.counts = map[record.ServiceIdentity]*service{}, map[uint64]int{}
}

// put and remove need the lock.
func (t *services) put(s *service, most int) bool {
	old := t.entries[s.record.Identity()]
	if old != nil && old.expired(s.registered) {
		t.remove(old) // its registrant has no rights in the new one
		old = nil
	}
	switch {
	case old != nil:
		s.registrant = old.registrant
	case t.counts[s.registrant] >= most || len(t.entries) >= MaxServices:
		return false
	default:
		t.counts[s.registrant]++
	}
	t.entries[s.record.Identity()] = s
	return true
}

func (t *services) remove(s *service) {
	delete(t.entries, s.record.Identity())
	t.counts[s.registrant]--
	if t.counts[s.registrant] == 0 {
		delete(t.counts, s.registrant)
	}
}

func (t *services) removeIf(matches func(*service) bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, s := range t.entries {
		if matches(s) {
			t.remove(s)
		}
	}
}

// list returns the live services that are wanted, in order of ID.
func (t *services) list(wanted func(*service) bool) (list []*service) {
	now := time.Now()
	t.mu.RLock()
	for _, s := range t.entries {
		if wanted(s) && !s.expired(now) {
			list = append(list, s)
		}
	}
	t.mu.RUnlock()
	slices.SortFunc(list, func(a, b *service) int { return bytes.Compare(a.record[:], b.record[:]) })
	return list
}

func (q *query) seesService(s *service) bool {
	provider := q.byGUID(s.provider)
	if provider == nil {
		provider = &endpoint{place{guid: s.provider}, s.keys}
	}
	return q.seesProvider(provider, &s.record)
}

func (q *query) seesProvider(provider *endpoint, rec *record.Service) bool {
	if record.Partition(rec.PKey()) == 0 {
		return q.sees(provider)
	}
	return q.seesIn(provider, rec.PKey())
}

func (q *query) owns(s *service) bool {
	return q.from.guid == s.registrant || q.from.guid == s.provider
}

// mayChange lets another port change a service if it gives its key, or if there is none and it may act for the provider.
func (q *query) mayChange(s *service, key *[16]byte) bool {
	if q.trusted || q.owns(s) {
		return true
	}
	if *s.record.Key() == [16]byte{} {
		return q.actsFor(s.provider, s.record.PKey())
	}
	return *s.record.Key() == *key
}

func (q *query) withoutSecrets(rec record.Service) []byte {
	if !q.trusted {
		clear(rec.Key()[:])
	}
	return rec[:]
}

// serviceRecords matches a query with what its answer would show, so that it cannot test a guess
// of another port's ServiceKey.
func serviceRecords(q *query) mad.Status {
	q.prepare(0)
	for _, s := range q.services.list(func(s *service) bool {
		return (q.filter.Match(q.withoutSecrets(s.record)) || q.owns(s) && q.filter.Match(s.record[:])) && q.seesService(s)
	}) {
		if !q.add(q.withoutSecrets(s.record)) {
			break
		}
	}
	return 0
}

func register(q *query) mad.Status {
	rec, provider := record.Service(q.template), q.from
	if !rec.GID().Multicast() {
		provider = q.byAnyGUID(rec.GID().GUID())
	}
	if !q.mask.Has(record.ServiceID|record.ServiceGID) || !q.seesProvider(provider, &rec) {
		return record.Invalid
	}
	if !q.mask.Has(record.ServiceLease) {
		rec.SetLease(record.Forever)
	}
	t, now := &q.services, time.Now()
	t.mu.Lock()
	defer t.mu.Unlock()
	allowed := q.actsFor(provider.guid, rec.PKey())
	if old := t.entries[rec.Identity()]; old != nil && !old.expired(now) {
		// One that came from a database without its provider goes to whoever registers it again.
		allowed = q.seesService(old) && q.mayChange(old, rec.Key()) || old.provider == 0 && *old.record.Key() == *rec.Key()
	}
	if !allowed {
		return record.Denied
	}
	if !t.put(&service{rec, q.from.guid, provider.guid, provider.keys, now}, limitOf(q.from, MaxServicesPerPort, MaxServicesPerVPort)) {
		return record.NoResources
	}
	q.unsaved.Store(true)
	q.add(q.withoutSecrets(rec))
	return 0
}

func unregister(q *query) mad.Status {
	rec, t := (*record.Service)(q.template), &q.services
	t.mu.Lock()
	defer t.mu.Unlock()
	s := t.entries[rec.Identity()]
	switch {
	case s == nil || s.expired(time.Now()) || !q.seesService(s):
		return record.NoRecords
	case !q.mayChange(s, rec.Key()):
		return record.Denied
	}
	t.remove(s)
	q.unsaved.Store(true)
	q.add(q.withoutSecrets(s.record))
	return 0
}
