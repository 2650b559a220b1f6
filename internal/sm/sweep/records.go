package sweep

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/sm/lid"
	"github.com/weft-sm/weft/internal/sm/routestate"
	"github.com/weft-sm/weft/internal/state/shared"
	"github.com/weft-sm/weft/internal/state/statedir"
	"github.com/weft-sm/weft/internal/subnet"
)

// This file is what a sweep leaves to the next master. The fabric does not wait for any of it to reach etcd.

const (
	// LIDs, marks and virtual ports are named by port GUID.
	LIDs         = shared.Kind[statedir.LIDRange]("lids")
	marks        = shared.Kind[int]("pkey-marks")
	virtualPorts = shared.Kind[lid.VirtualEntry]("vports")
	sls          = shared.Kind[[][]byte]("sls")
	samples      = shared.Kind[[]routestate.Sample]("table-samples")
	// inUse names the one record of each of the last two kinds.
	inUse = "in-use"
)

// portRecords is a kind of record as a map, which sweeps change freely.
type portRecords[T comparable] struct {
	store *shared.Store
	kind  shared.Kind[T]
	// agreed is what the store was last known to hold.
	byGUID, agreed map[uint64]T

	mu sync.Mutex
	// changed names the records that byGUID may not show.
	changed map[string]bool
}

func newPortRecords[T comparable](store *shared.Store, kind shared.Kind[T], byGUID map[uint64]T) *portRecords[T] {
	r := &portRecords[T]{store: store, kind: kind, byGUID: byGUID, agreed: map[uint64]T{}, changed: map[string]bool{}}
	note := func(names []string) {
		r.mu.Lock()
		defer r.mu.Unlock()
		for _, name := range names {
			r.changed[name] = true
		}
	}
	kind.Watch(store, note)
	note(kind.Names(store))
	return r
}

// pull takes in what has changed in the store, and reports whether anything has.
func (r *portRecords[T]) pull() bool {
	r.mu.Lock()
	changed := r.changed
	r.changed = map[string]bool{}
	r.mu.Unlock()
	for name := range changed {
		var guid statedir.Hex
		if guid.UnmarshalText([]byte(name)) != nil {
			continue
		}
		if v, ok := r.kind.Get(r.store, name); ok {
			r.byGUID[uint64(guid)], r.agreed[uint64(guid)] = v, v
		} else {
			delete(r.byGUID, uint64(guid))
			delete(r.agreed, uint64(guid))
		}
	}
	return len(changed) > 0
}

// changes lists the ports whose records sweeps have changed.
func (r *portRecords[T]) changes() (guids []uint64) {
	for guid, v := range r.byGUID {
		if old, ok := r.agreed[guid]; !ok || old != v {
			guids = append(guids, guid)
		}
	}
	for guid := range r.agreed {
		if _, ok := r.byGUID[guid]; !ok {
			guids = append(guids, guid)
		}
	}
	return guids
}

// push notes some ports' records.
func (r *portRecords[T]) push(guids []uint64) {
	if len(guids) == 0 {
		return
	}
	var names []string
	r.store.Note(func(tx *shared.Tx) {
		for _, guid := range guids {
			name := statedir.Hex(guid).String()
			if v, ok := r.byGUID[guid]; ok {
				r.agreed[guid] = v
				r.kind.Put(tx, name, v)
			} else {
				delete(r.agreed, guid)
				r.kind.Delete(tx, name)
			}
			names = append(names, name)
		}
	})
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, name := range names {
		delete(r.changed, name)
	}
}

// openPortRecords lets guid2lid count for more than the records, unless others write those.
func (s *Store) openPortRecords() error {
	book, err := s.dir.LoadLIDs()
	s.lids, s.marks = newPortRecords(s.shared, LIDs, map[uint64]statedir.LIDRange{}), newPortRecords(s.shared, marks, map[uint64]int{})
	s.vports = newPortRecords(s.shared, virtualPorts, lid.VirtualBook{})
	s.marks.pull()
	s.vports.pull()
	s.lids.pull()
	if !s.shared.Shared() {
		clear(s.lids.byGUID)
	}
	for guid, r := range book {
		if _, known := s.lids.byGUID[guid]; !known {
			s.lids.byGUID[guid] = r
		}
	}
	s.dropRivalLIDs()
	return err
}

// Follow takes in the LIDs, marks and virtual ports that another manager has stored.
func (s *Store) Follow() {
	s.marks.pull()
	if s.vports.pull() {
		clear(s.reviewed)
	}
	if s.lids.pull() {
		clear(s.reviewed)
		s.dropRivalLIDs()
		s.writeLIDs()
	}
}

// dropRivalLIDs forgets those of guid2lid's entries that the shared records give to other ports.
func (s *Store) dropRivalLIDs() {
	if !s.shared.Shared() {
		return
	}
	taken := make([]bool, mad.MaxUnicastLID+1)
	span := func(r statedir.LIDRange) []bool {
		end := min(int(r.Last)+1, len(taken))
		return taken[min(int(r.First), end):end]
	}
	for _, r := range s.lids.agreed {
		for i := range span(r) {
			span(r)[i] = true
		}
	}
	maps.DeleteFunc(s.lids.byGUID, func(guid uint64, r statedir.LIDRange) bool {
		_, agreed := s.lids.agreed[guid]
		return !agreed && slices.Contains(span(r), true)
	})
}

func (s *Store) writeLIDs() {
	_ = s.save("guid2lid", func() error { return s.dir.SaveLIDs(s.lids.byGUID) })
}

// saveLIDs keeps records only at a site that has ever shared them.
func (s *Store) saveLIDs() {
	s.writeLIDs()
	if s.shared.Shared() || len(s.lids.agreed) > 0 {
		s.lids.push(s.lids.changes())
	}
}

// EverSeen reports whether a port may return with keys from this subnet. A virtual port that was seen to leave cannot.
func (s *Store) EverSeen(guid uint64) bool {
	entry, known := s.vports.byGUID[guid]
	return known && entry.Left == 0 || s.wasPhysical(guid)
}

func (s *Store) wasPhysical(guid uint64) bool {
	_, known := s.lids.byGUID[guid]
	return known
}

func (s *Store) saveMarks(guids []uint64) {
	if len(guids) > 0 {
		s.marks.push(guids)
		_ = s.shared.Sync() // which stays a fault
	}
}

// LoadSLs implements routestate.Store.
func (s *Store) LoadSLs() [][]byte {
	sets, _ := sls.Get(s.shared, inUse)
	return sets
}

// SaveSLs implements routestate.Store.
func (s *Store) SaveSLs(sets [][]byte) {
	if slices.EqualFunc(sets, s.LoadSLs(), bytes.Equal) {
		return // or a repair would wait for whatever else is being written
	}
	s.shared.Note(func(tx *shared.Tx) { sls.Put(tx, inUse, sets) })
	_ = s.shared.Sync() // which stays a fault
}

// LoadSamples implements routestate.Store.
func (s *Store) LoadSamples() []routestate.Sample {
	list, _ := samples.Get(s.shared, inUse)
	return list
}

// SaveSamples implements routestate.Store. No link waits for the disk, since a late record costs at most a rebalance.
func (s *Store) SaveSamples(list []routestate.Sample) {
	s.shared.Note(func(tx *shared.Tx) { samples.Put(tx, inUse, list) })
}

// OfSubnet returns a test for records that know none of a fabric's ports, and so are another subnet's.
func OfSubnet(net *subnet.Subnet) func(shared.Reader) error {
	var guids []statedir.Hex
	for _, p := range net.EndPorts() {
		guids = append(guids, statedir.Hex(p.GUID))
	}
	return func(r shared.Reader) error {
		if LIDs.Len(r) == 0 || slices.ContainsFunc(guids, func(guid statedir.Hex) bool { _, ok := LIDs.Get(r, guid.String()); return ok }) {
			return nil
		}
		return fmt.Errorf("the state in etcd is another subnet's, since none of its %d ports is in this fabric; give each subnet its own etcd_prefix", LIDs.Len(r))
	}
}
