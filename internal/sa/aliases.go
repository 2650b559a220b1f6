package sa

import (
	"cmp"
	"errors"
	"fmt"
	"hash/crc32"
	"maps"
	"math"
	"slices"
	"sync"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/madio/smp"
	"github.com/weft-sm/weft/internal/sa/record"
)

const guidsPerBlock = 8

// A guidBlock is a part of a port's GUIDInfo table. The first entry of the first is left empty here.
type guidBlock [guidsPerBlock]uint64

type blockID struct {
	port   uint64
	number uint8
}

func (id blockID) compare(other blockID) int {
	return cmp.Or(cmp.Compare(id.port, other.port), cmp.Compare(id.number, other.number))
}

// aliases holds the further GUIDs of ports. A port's GUIDCap limits how many it has.
type aliases struct {
	mu     sync.RWMutex
	blocks map[blockID]guidBlock
	owners map[uint64]uint64
	// unwritten lists the blocks that their ports may lack, the oldest first. Listed is the same as a set.
	unwritten []blockID
	listed    map[blockID]bool
}

func (a *aliases) clear() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.blocks, a.owners, a.unwritten, a.listed = map[blockID]guidBlock{}, map[uint64]uint64{}, nil, map[blockID]bool{}
}

// markUnwritten needs the lock.
func (a *aliases) markUnwritten(id blockID) {
	if !a.listed[id] {
		a.unwritten, a.listed[id] = append(a.unwritten, id), true
	}
}

// owner returns the GUID of the port that has an alias, or 0.
func (a *aliases) owner(guid uint64) uint64 {
	a.mu.RLock()
	defer a.mu.RUnlock()
	return a.owners[guid]
}

func (a *aliases) block(id blockID) guidBlock {
	a.mu.RLock()
	defer a.mu.RUnlock()
	return a.blocks[id]
}

// set needs the lock. A GUID of 0 empties the entry.
func (a *aliases) set(id blockID, entry int, guid uint64) {
	b := a.blocks[id]
	if b[entry] == guid {
		return
	}
	delete(a.owners, b[entry])
	if guid != 0 {
		a.owners[guid] = id.port
	}
	b[entry] = guid
	a.blocks[id] = b
	if b == (guidBlock{}) {
		delete(a.blocks, id)
	}
	a.markUnwritten(id)
}

// revoke takes away an alias that has turned out to be a port's own GUID, and returns who had it, or 0.
func (a *aliases) revoke(guid uint64) (owner uint64) {
	a.mu.Lock()
	defer a.mu.Unlock()
	owner = a.owners[guid]
	for number := 0; owner != 0 && number <= math.MaxUint8; number++ {
		id := blockID{owner, uint8(number)}
		if b := a.blocks[id]; slices.Contains(b[:], guid) {
			a.set(id, slices.Index(b[:], guid), 0)
		}
	}
	return owner
}

// review drops the aliases of ports that have left, and has those of reset ports written again.
func (a *aliases) review(v, old *view) {
	a.mu.Lock()
	defer a.mu.Unlock()
	var affected []blockID
	for id := range a.blocks {
		if v.byGUID(id.port) == nil || old != nil && old.epoch(id.port) != v.epoch(id.port) {
			affected = append(affected, id)
		}
	}
	slices.SortFunc(affected, blockID.compare)
	for _, id := range affected {
		a.markUnwritten(id)
		if v.byGUID(id.port) == nil {
			for entry := range guidsPerBlock {
				a.set(id, entry, 0)
			}
		}
	}
}

func (v *view) epoch(guid uint64) uint32 {
	if e := v.byGUID(guid); e != nil {
		return v.Net.Port(e.at).Epoch
	}
	return 0
}

func (v *view) guidCap(e *endpoint) int { return int(v.Net.Port(e.at).Info.GUIDCap()) }

func (b guidBlock) attribute(id blockID) (data [mad.DataSize]byte) {
	if id.number == 0 {
		b[0] = id.port
	}
	for i, guid := range b {
		be.PutUint64(data[8*i:], guid)
	}
	return data
}

func (q *query) guidRecord(e *endpoint, number uint8, b guidBlock) []byte {
	rec, data := q.blank(e.lid), b.attribute(blockID{e.guid, number})
	rec[2] = number
	copy(rec[tableOffset:], data[:])
	return rec
}

func guidRecords(q *query) mad.Status {
	for e := range q.subjects() {
		for number := range uint8((q.guidCap(e) + guidsPerBlock - 1) / guidsPerBlock) {
			q.offer(q.guidRecord(e, number, q.aliases.block(blockID{e.guid, number})))
		}
	}
	return 0
}

// setAliases gives each entry the GUID asked for, or one of the SA's choosing for 0.
// An entry whose GUID belongs elsewhere comes back as 0.
func setAliases(q *query) mad.Status {
	return q.editAliases(func(id blockID, entry int, held uint64) (guid uint64, ok bool) {
		guid = be.Uint64(q.template[tableOffset+8*entry:])
		if guid == 0 && held != 0 || guid != 0 && guid == held {
			return held, true
		}
		taken := func(guid uint64) bool { return q.aliases.owners[guid] != 0 || q.byGUID(guid) != nil }
		if guid != 0 && taken(guid) {
			return 0, false
		}
		// For 0 the choice depends on the place alone, so that it survives a restart.
		const openFabricsOUI = 0x001405
		place := append(be.AppendUint64(nil, id.port), id.number, uint8(entry))
		for serial := crc32.ChecksumIEEE(place); guid == 0 || taken(guid); serial++ {
			guid = openFabricsOUI<<40 | uint64(q.config.SMAssignedGUID)<<32 | uint64(serial)
		}
		return guid, true
	})
}

func deleteAliases(q *query) mad.Status {
	return q.editAliases(func(blockID, int, uint64) (uint64, bool) { return 0, true })
}

// editAliases changes the entries that the request's components select, in the requester's own
// table unless it is trusted.
func (q *query) editAliases(choose func(id blockID, entry int, held uint64) (uint64, bool)) mad.Status {
	const byLIDAndBlock, firstEntry record.Mask = 3, 1 << 4
	e, number := q.byLID(be.Uint16(q.template)), q.template[2]
	switch {
	case !q.mask.Has(byLIDAndBlock):
		return record.TooFewComponents
	case !q.sees(e) || e.isGuest() || int(number)*guidsPerBlock >= q.guidCap(e):
		return record.NoRecords
	case e.guid != q.from.guid && !q.trusted:
		return record.Denied
	case number == 0 && q.mask.Has(firstEntry):
		return record.Invalid
	}
	id := blockID{e.guid, number}
	q.aliases.mu.Lock()
	defer q.aliases.mu.Unlock()
	held := q.aliases.blocks[id]
	for entry, guid := range held {
		// Groups know a member by its GUID, so that must stay while it is one.
		if q.mask.Has(firstEntry<<entry) && guid != 0 && q.groups.Joined(e.guid, guid) {
			if next, _ := choose(id, entry, guid); next != guid {
				return record.Denied
			}
		}
	}
	for entry := range min(guidsPerBlock, q.guidCap(e)-int(number)*guidsPerBlock) {
		if !q.mask.Has(firstEntry << entry) {
			continue
		}
		guid, ok := choose(id, entry, held[entry])
		held[entry] = guid
		if ok {
			q.aliases.set(id, entry, guid)
		}
	}
	q.unsaved.Store(true)
	q.Wake()
	q.add(q.guidRecord(e, number, held))
	return 0
}

// AliasesUnwritten reports whether WriteAliases has anything to do.
func (s *Server) AliasesUnwritten() bool {
	s.aliases.mu.RLock()
	defer s.aliases.mu.RUnlock()
	return len(s.aliases.unwritten) > 0 && s.view.Load() != nil
}

// WriteAliases gives ports the GUIDInfo blocks that they still need, and reports whether all
// answered. It must not run twice at once, or an older block could overtake a newer one.
func (s *Server) WriteAliases(each smp.Fanout) (answered bool) {
	v, a := s.view.Load(), &s.aliases
	left := a.takeUnwritten(v)
	defer a.putBack(left) // also if the task is cancelled
	each(slices.Sorted(maps.Keys(left)), func(sw int32, x smp.Exchange) {
		var unanswered []blockID
		for _, id := range left[sw] {
			if !s.writeAlias(x, v, id) {
				unanswered = append(unanswered, id)
			}
		}
		if left[sw] = unanswered; unanswered == nil {
			delete(left, sw)
		}
	})
	return len(left) == 0
}

func (a *aliases) putBack(bySwitch map[int32][]blockID) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, ids := range bySwitch {
		for _, id := range ids {
			a.markUnwritten(id)
		}
	}
}

// takeUnwritten returns the blocks of the ports in a view, which may be nil, by their switch.
func (a *aliases) takeUnwritten(v *view) map[int32][]blockID {
	a.mu.Lock()
	defer a.mu.Unlock()
	bySwitch := map[int32][]blockID{}
	for _, id := range a.unwritten {
		if v != nil && v.byGUID(id.port) != nil {
			sw := v.Net.Owner(v.byGUID(id.port).at)
			bySwitch[sw] = append(bySwitch[sw], id)
		}
	}
	a.unwritten = nil
	clear(a.listed)
	return bySwitch
}

func (s *Server) writeAlias(x smp.Exchange, v *view, id blockID) (answered bool) {
	a := &s.aliases
	data := a.block(id).attribute(id)
	at := v.byGUID(id.port).at
	ops := []smp.Op{smp.To(v.Net, at).Set(mad.AttrGUIDInfo, uint32(id.number), data)}
	op, probe := &ops[0], new(smp.Op)
	identify := func() error {
		probe = x.One(op.Get(mad.AttrNodeInfo, 0))
		return smp.Identify(v.Net, at, probe)
	}
	x.Proven(ops, func([]smp.Op) error { return identify() })
	if op.Cause == nil && errors.Is(identify(), smp.ErrElsewhere) {
		a.putBack(map[int32][]blockID{0: {{(*mad.NodeInfo)(&probe.Data).PortGUID(), id.number}}}) // that port may have the block now
		return false
	}
	if !op.Lost && !op.OK() {
		s.Log.Warn(fmt.Sprintf("port %#016x did not take its alias GUIDs: %v", id.port, op.Err()))
	}
	return !op.Lost
}
