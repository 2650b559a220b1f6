// Package shared keeps the records that all managers of a subnet have in common.
//
// Every manager reads a copy of its own, which is in its state directory. With etcd, the master
// writes there and the others follow; without, the copy is all there is.
package shared

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/weft-sm/weft/internal/state/statedir"
)

// The causes for which the store refuses a change.
var (
	ErrNotMaster   = errors.New("this manager is not master, and changes nothing")
	ErrUnavailable = errors.New("the change cannot be stored")
)

var errClosed = fmt.Errorf("%w: the manager is stopping", ErrUnavailable)

// An Executor is the part of process.Executor that a store uses.
type Executor interface {
	Go(work func())
	After(d time.Duration, wake func()) (stop func() bool)
}

// Options say where a store keeps its records. The functions must not wait.
type Options struct {
	Dir      *statedir.Dir
	Executor Executor
	// Backend is etcd, or nil.
	Backend Backend
	// Name is this manager's, for the others' messages.
	Name string
	// Changed says that the Condition may have.
	Changed func()
	// Reelect asks for InfiniBand's election to be held again, and for Lead or Follow to be called.
	Reelect func()
}

// A Store may be used by any goroutine.
type Store struct {
	Options
	// id tells this process from all others that ever write.
	id string

	// disk is held while the journal is written, and is taken before mu.
	disk    sync.Mutex
	journal *statedir.Journal
	// saved is what the journal has seen.
	saved map[string]int64

	mu       sync.RWMutex
	local    *records
	watchers []watcher
	// unsaved holds the records that the journal lacks, and saving means that somebody sees to them.
	unsaved keySet
	saving  bool
	saveErr error
	queue   []*request
	// working means that the worker runs, and wanted that it has to go round again.
	working, wanted bool
	leading, closed bool
	// remote is nil without etcd.
	*remote
}

type watcher struct {
	kind    string
	changed func(names []string)
}

type request struct {
	edit  func(*Tx) error
	done  func(error)
	since time.Time
	err   error
}

// Open reads the local copy. After an error the store is usable, but may lack records.
func Open(o Options) (*Store, error) {
	if o.Changed == nil {
		o.Changed = func() {}
	}
	s := &Store{Options: o, id: rand.Text()[:10], local: newRecords(), unsaved: keySet{}}
	var err error
	s.journal, err = o.Dir.OpenJournal(func(line []byte) error {
		entry, err := decode(line)
		if err == nil {
			s.local.apply(entry)
		}
		return err
	})
	s.saved = maps.Clone(s.local.Seen)
	if o.Backend != nil {
		s.remote = &remote{mirror: newRecords(), differing: s.local.keySet(), caughtUp: -1}
	}
	if errors.Is(err, statedir.ErrDamaged) { // what came before the damage is in no file now
		s.unsaved = s.local.keySet()
		s.saveSoon()
	}
	return s, err
}

// Inspect returns the records in a directory that a daemon may hold, as far as they can be read.
func Inspect(dir *statedir.Dir) *Store {
	s, _ := Open(Options{Dir: dir.ReadOnly(), Executor: idle{}})
	return s
}

type idle struct{}

func (idle) Go(func())                               {}
func (idle) After(time.Duration, func()) func() bool { return func() bool { return true } }

// Close refuses the changes that have not been stored, and saves the notes.
func (s *Store) Close() {
	s.mu.Lock()
	s.closed = true
	waiting := s.takeQueue()
	s.mu.Unlock()
	answer(waiting, errClosed)
	if s.Backend != nil {
		s.Backend.Close()
	}
	_ = s.Sync() // nobody is left to tell
}

func (s *Store) value(k key) []byte {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.local.get(k).bytes()
}

func (s *Store) names(kind string) []string {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return slices.Collect(maps.Keys(s.local.Kinds[kind]))
}

func (s *Store) count(kind string) int {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return len(s.local.Kinds[kind])
}

// Change returns once all that an edit writes is stored, or with the reason why it is not. The edit
// must be quick, must read only through its Tx, and may run more than once.
func (s *Store) Change(ctx context.Context, edit func(*Tx) error) error {
	done := make(chan error, 1)
	s.Submit(edit, func(err error) { done <- err })
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// Submit is Change for those who cannot wait. done is called once, on any goroutine.
func (s *Store) Submit(edit func(*Tx) error, done func(error)) {
	s.mu.Lock()
	err := s.refusal()
	if err == nil {
		s.queue = append(s.queue, &request{edit: edit, done: done, since: time.Now()})
		s.wake()
	}
	s.mu.Unlock()
	if err != nil {
		done(err)
	}
}

// Note changes the local copy at once, and has the change stored when that is possible.
func (s *Store) Note(edit func(*Tx)) {
	s.announce(s.note(edit))
}

func (s *Store) note(edit func(*Tx)) keySet {
	s.mu.Lock()
	defer s.mu.Unlock()
	tx := newTx(s.local)
	edit(tx)
	if len(tx.written) == 0 {
		return nil
	}
	// A writer's records are seen in order, and a note overtakes the changes that wait for etcd.
	changed := s.enter(s.stamp(tx, s.id+noteSuffix))
	maps.Copy(s.unsaved, changed)
	s.saveSoon()
	if s.remote != nil {
		maps.Copy(s.differing, changed)
		s.wake()
	}
	return changed
}

const noteSuffix = "-n"

// stamp makes an entry of what some edits have written. Its time is later than any that is known, whatever the clocks say.
func (s *Store) stamp(tx *Tx, writer string) *records {
	entry, at := newRecords(), time.Now().UnixMicro()
	for _, seen := range s.local.Seen {
		at = max(at, seen+1)
	}
	for k, value := range tx.written {
		if entry.Seen[writer] = at; value == nil {
			entry.enter(k, nil)
		} else {
			entry.enter(k, &record{value, writer, at})
		}
	}
	return entry
}

// enter applies an entry to the local copy.
func (s *Store) enter(entry *records) keySet {
	s.local.apply(entry)
	return entry.keySet()
}

func (s *Store) announce(changed keySet) {
	s.mu.RLock()
	watchers := s.watchers
	s.mu.RUnlock()
	for _, w := range watchers {
		if names := namesOf(changed, w.kind); len(names) > 0 {
			w.changed(names)
		}
	}
}

// wake has the worker go round once more. Its caller holds mu.
func (s *Store) wake() {
	if s.wanted = true; s.working || s.closed {
		return
	}
	s.working = true
	start, round := s.Executor.Go, s.commit
	if s.remote != nil {
		start, round = s.Backend.Go, s.exchange
	}
	start(func() {
		for s.goesOn() {
			round()
		}
	})
}

func (s *Store) goesOn() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.working, s.wanted = s.wanted && !s.closed, false
	return s.working
}

func (s *Store) takeQueue() (batch []*request) {
	batch, s.queue = s.queue, nil
	return batch
}

// runEdits returns the entry that some requests make together.
func (s *Store) runEdits(batch []*request) *records {
	s.mu.RLock()
	defer s.mu.RUnlock()
	tx := newTx(s.local)
	for _, r := range batch {
		r.err = tx.try(r.edit)
	}
	return s.stamp(tx, s.id)
}

// answer tells each request how storing went. An edit's own refusal counts only if those before it were stored.
func answer(batch []*request, err error) {
	for _, r := range batch {
		if err != nil {
			r.err = err
		}
		r.done(r.err)
	}
}
