// Package history keeps records of what happened at each node, within a bound on disk.
//
// A series is a few bbolt files, of which the oldest is deleted to make room. A single file would not
// do: it never shrinks, all of it would stay mapped, and damage anywhere would lose everything.
package history

import (
	"cmp"
	"slices"
	"sync"
	"time"
)

// A Series has a share of the disk to itself, so that no kind of record crowds out another.
type Series uint8

const (
	// Journal holds events, and the changes of links.
	Journal Series = iota
	// Errors holds the rises of error counters.
	Errors
	// Traffic holds samples of the ports' rates.
	Traffic
	seriesCount
)

func (s Series) String() string { return [...]string{"journal", "errors", "traffic"}[s] }

// quarters divides the bound among the series.
var quarters = [seriesCount]int64{1, 1, 2}

const (
	// maxPending bounds the bytes of a series that wait in memory, which is all of it without a disk.
	maxPending = 16 << 20
	// overhead is about what a record costs besides its data, in memory and on disk.
	overhead = 56
)

type record struct {
	guid uint64
	at   int64
	data []byte
}

func (r record) cost() int { return len(r.data) + overhead }

// A queue holds the records that are not on disk, the oldest first.
type queue struct {
	records []record
	bytes   int
	// gone counts those that have left it, written or not.
	gone int
}

func (q *queue) dropFirst() {
	q.bytes -= q.records[0].cost()
	q.records[0], q.records = record{}, q.records[1:]
	if q.gone++; len(q.records) == 0 {
		q.records = nil
	}
}

// A Store may be used by any goroutine. Only Flush and Scan wait for the disk.
type Store struct {
	mu      sync.Mutex
	pending [seriesCount]queue
	bound   int64
	added   chan struct{}

	// disk is held while files are open.
	disk  sync.Mutex
	files [seriesCount]*files
}

// New returns a store that keeps its records in memory until it is given a directory.
func New() *Store { return &Store{added: make(chan struct{}, 1)} }

// Attach has Flush write to a directory, and keep its files within a number of bytes.
// It calls damaged with each file that had to be deleted.
func (s *Store) Attach(directory string, bound int64, damaged func(error)) {
	s.disk.Lock()
	defer s.disk.Unlock()
	for series := range seriesCount {
		s.files[series] = &files{directory, series.String(), bound / 4 * quarters[series], damaged, map[string]bool{}}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.bound = bound
}

// Add takes a record about a node, and keeps data. If the disk does not keep up, the oldest that wait are lost.
func (s *Store) Add(series Series, guid uint64, at time.Time, data []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	q, r := &s.pending[series], record{guid, at.UnixNano(), data}
	for q.records, q.bytes = append(q.records, r), q.bytes+r.cost(); q.bytes > maxPending; {
		q.dropFirst()
	}
	select {
	case s.added <- struct{}{}:
	default:
	}
}

// Added delivers when there is something to Flush.
func (s *Store) Added() <-chan struct{} { return s.added }

// Interval says how far apart like lots of records must be for a series to reach back some time.
func (s *Store) Interval(series Series, records, bytes int, reach time.Duration) time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	// One file may have just been deleted, and the pages of the others are not full.
	room := cmp.Or(s.bound/4*quarters[series]/segments*(segments-1)/3*2, maxPending)
	return time.Duration(float64(reach) * float64(records*overhead+bytes) / float64(room))
}

// Flush writes the records that wait. Those that cannot be written go on waiting.
func (s *Store) Flush() (err error) {
	s.disk.Lock()
	defer s.disk.Unlock()
	for series, f := range s.files {
		if f != nil {
			err = cmp.Or(err, s.flush(&s.pending[series], f))
		}
	}
	return err
}

func (s *Store) flush(q *queue, f *files) error {
	for most, more := f.batchSize(), true; more; {
		s.mu.Lock()
		count := 0
		for bytes := 0; count < len(q.records) && bytes < most; count++ {
			bytes += q.records[count].cost()
		}
		batch, end := slices.Clone(q.records[:count]), q.gone+count
		more = count < len(q.records)
		s.mu.Unlock()
		if count == 0 {
			break
		}
		if err := f.append(batch); err != nil {
			return err
		}
		s.mu.Lock()
		for q.gone < end {
			q.dropFirst()
		}
		s.mu.Unlock()
	}
	return nil
}

// Scan visits the records of some nodes from a time on, the latest first, until visit returns false.
// Those of different nodes are only roughly in order. visit must not keep data.
func (s *Store) Scan(series Series, guids []uint64, since time.Time, visit func(guid uint64, at time.Time, data []byte) bool) error {
	from := int64(0)
	if since.After(time.Unix(0, 0)) {
		from = since.UnixNano()
	}
	guids = slices.Compact(slices.Sorted(slices.Values(guids)))
	each := func(records []record) bool {
		for _, r := range slices.Backward(records) {
			if r.at >= from && !visit(r.guid, time.Unix(0, r.at), r.data) {
				return false
			}
		}
		return true
	}
	s.disk.Lock()
	defer s.disk.Unlock()
	var waiting []record
	s.mu.Lock()
	for _, r := range s.pending[series].records {
		if _, wanted := slices.BinarySearch(guids, r.guid); wanted {
			waiting = append(waiting, r)
		}
	}
	s.mu.Unlock()
	if !each(waiting) || s.files[series] == nil {
		return nil
	}
	return s.files[series].scan(guids, from, each)
}
