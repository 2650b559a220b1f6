package shared

import (
	"fmt"
	"maps"
	"time"

	"github.com/weft-sm/weft/internal/state/statedir"
)

// This file keeps the local copy in the state directory.

const saveRetry = 5 * time.Second

// commit stores the waiting changes where there is no etcd.
func (s *Store) commit() {
	s.mu.Lock()
	batch := s.takeQueue()
	s.mu.Unlock()
	entry := s.runEdits(batch)
	if len(entry.Kinds) == 0 {
		answer(batch, nil)
		return
	}
	changed, err := s.save(entry)
	if err != nil {
		err = fmt.Errorf("%w: %w", ErrUnavailable, err)
	}
	s.announce(changed)
	answer(batch, err)
}

// Sync returns once the local copy is on disk.
func (s *Store) Sync() error {
	_, err := s.save(newRecords())
	return err
}

// saveSoon has the local copy saved in the background. Its caller holds mu.
func (s *Store) saveSoon() {
	if !s.saving {
		s.saving = true
		s.Executor.Go(s.saveNow)
	}
}

func (s *Store) saveNow() {
	s.mu.Lock()
	closed := s.closed
	s.saving = false
	s.mu.Unlock()
	if !closed {
		_ = s.Sync() // it shows in the Condition
	}
}

// save writes what the journal lacks and a change, which it enters in the local copy only then.
func (s *Store) save(change *records) (changed keySet, err error) {
	s.disk.Lock()
	defer s.disk.Unlock()
	write, whole := s.journal.Append, !s.journal.Appendable()
	s.mu.Lock()
	if len(s.unsaved)+len(change.Kinds) == 0 && s.saveErr == nil {
		s.mu.Unlock()
		return nil, nil
	}
	entry := s.local.extract(maps.Keys(s.unsaved), s.saved)
	if whole {
		write, entry = s.journal.Replace, s.local.extract(s.local.keys(), nil)
	}
	s.unsaved = keySet{}
	s.mu.Unlock()

	entry.add(change)
	if err = write(entry.encode()); err != nil { // the next entry is a whole one
		err = fmt.Errorf("the shared state cannot be saved in %s: %w", s.Dir.Path(), statedir.Cause(err))
	}
	maps.Copy(s.saved, entry.Seen)

	s.mu.Lock()
	failedBefore := s.saveErr != nil
	if s.saveErr = err; err == nil {
		changed = s.enter(change)
	} else if !s.saving && !s.closed {
		s.saving = true
		s.Executor.After(saveRetry, s.saveNow)
	}
	s.mu.Unlock()
	if failedBefore != (err != nil) {
		s.Changed()
	}
	return changed, err
}
