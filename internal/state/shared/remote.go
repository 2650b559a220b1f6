package shared

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/weft-sm/weft/internal/subnet"
)

// This file follows the journal in etcd and, on the master, writes it.

const (
	// pollInterval finds an etcd that has gone or been replaced, which no watch reports.
	pollInterval = time.Second
	// patience is how long a change waits for its turn, which outlasts etcd's election of a leader.
	patience = 4 * time.Second
	// mandate is how long after InfiniBand's election its winner may take the journal from another.
	mandate = 3 * time.Second
	// rivalPause is how often a master with nothing to write finds out whether it still is one, while another writes.
	rivalPause = 10 * time.Second
)

// ErrMoved says that a journal has changed since it was read, and that nothing was written.
var ErrMoved = errors.New("the journal has changed")

// A Backend is the journal that managers share. Only one call of Read or Write runs at a time.
type Backend interface {
	// Read returns the entries that have been added since the last call of Read or Write. Where it cannot
	// tell those, it returns all that there are, and says so.
	Read() (entries [][]byte, whole bool, err error)
	// Write adds an entry, or with whole leaves only that one, unless the journal has changed since
	// the last call. After an error other than ErrMoved, it may have been written or not.
	Write(entry []byte, whole bool) error
	// Watch has changed called when another manager has written.
	Watch(changed func())
	// Go runs work that waits in Read and Write.
	Go(work func())
	Close()
}

// remote is what a store knows of etcd. It is guarded by the store's mu.
type remote struct {
	// mirror is what the journal amounts to, and differing the records in which the local copy may not agree.
	mirror    *records
	differing keySet
	// size is that of the journal, and first that of its first entry.
	size, first int
	// belongs is nil until the fabric is known.
	belongs func(Reader) error
	// readOwed means that the journal may have changed, and merged that the local copy has taken in the mirror.
	readOwed, merged bool
	// failure is why etcd is of no use, and failed since when.
	failure error
	failed  time.Time

	// term counts the times that this manager has begun to lead. readIn is that of the last Read, and
	// caughtUp that of the last whose records the watchers have been told of, or -1.
	term, readIn, caughtUp int
	// elected is when it won, until it has written, and claimed the term in which it last wrote.
	elected time.Time
	claimed int
	// asked is when it last called Reelect, and awaited since when it has been waiting for the result, or zero.
	asked, awaited time.Time
}

// A Condition is how far a store can be relied on.
type Condition struct {
	// Stale means that another master may have changed records without this copy showing it.
	Stale bool
	// Unread means that this process has yet to take in anything from etcd.
	Unread bool
	// Ahead means that the copy has acknowledged changes that etcd lacks, and that this manager cannot store.
	Ahead bool
	// Rival names another manager that has written while this one is master.
	Rival string
	// Local and Remote say why the state directory and etcd cannot be used.
	Local, Remote error
}

func (c Condition) same(other Condition) bool { return fmt.Sprint(c) == fmt.Sprint(other) }

// Faults says what is wrong.
func (c Condition) Faults() (faults []subnet.Fault) {
	add := func(kind string, severity subnet.Severity, message string) {
		faults = append(faults, subnet.Fault{Kind: kind, Severity: severity, Message: message})
	}
	if c.Local != nil {
		add("stored_state", subnet.Warning, c.Local.Error())
	}
	if c.Remote != nil {
		add("etcd", subnet.Error, "this manager goes on from its own copy of the shared state, and refuses changes: "+c.Remote.Error())
	}
	if c.Ahead {
		add("etcd", subnet.Warning, "this manager's copy of the shared state has changes that etcd lacks; they are stored if it becomes master")
	}
	if c.Rival != "" {
		add("etcd", subnet.Warning, "the manager at "+c.Rival+" has written to etcd while this one is master; the fabric is in pieces, or two subnets have one etcd_prefix")
	}
	return faults
}

// Condition returns the store's present one.
func (s *Store) Condition() Condition {
	s.mu.RLock()
	defer s.mu.RUnlock()
	c := Condition{Local: s.saveErr}
	if s.remote == nil {
		return c
	}
	c.Stale, c.Remote = !s.leading || s.caughtUp != s.term, s.failure
	c.Unread = s.caughtUp < 0
	if s.leading && s.claimed == s.term && s.mirror.Master != "" && !s.holds() {
		c.Rival, _, _ = strings.Cut(s.mirror.Master, "/")
	}
	c.Ahead = !s.leading && s.merged && s.failure == nil && s.isAhead()
	return c
}

// isAhead reports whether the local copy has acknowledged changes that etcd lacks.
func (s *Store) isAhead() bool {
	for writer, at := range s.local.Seen {
		if at > s.mirror.Seen[writer] && !strings.HasSuffix(writer, noteSuffix) {
			return true
		}
	}
	return false
}

// Shared reports whether there is an etcd.
func (s *Store) Shared() bool { return s.remote != nil }

// Start begins to read etcd.
func (s *Store) Start() {
	if s.remote != nil {
		s.Backend.Watch(s.lookAgain)
		s.poll()
	}
}

func (s *Store) lookAgain() { s.steer(func() { s.readOwed = true }) }

func (s *Store) poll() {
	s.lookAgain()
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.closed {
		s.Executor.After(pollInterval, s.poll)
	}
}

// steer changes what is known of etcd or of the election, and refuses the changes that can wait no longer.
func (s *Store) steer(change func()) {
	if s.remote == nil {
		return
	}
	s.mu.Lock()
	change()
	var refused []*request
	err := s.refusal()
	if err != nil {
		refused = s.takeQueue()
	} else {
		late := 0
		for late < len(s.queue) && time.Since(s.queue[late].since) >= patience {
			late++
		}
		refused, s.queue, err = s.queue[:late:late], s.queue[late:], s.whyWaiting()
	}
	s.wake()
	s.mu.Unlock()
	answer(refused, err)
}

// refusal says why a change is not even tried.
func (s *Store) refusal() error {
	switch {
	case s.closed:
		return errClosed
	case s.remote == nil:
		return nil
	case !s.leading:
		return ErrNotMaster
	case s.failure != nil && time.Since(s.failed) >= patience:
		return s.whyWaiting()
	}
	return nil
}

func (s *Store) whyWaiting() error {
	switch {
	case s.failure != nil:
		return fmt.Errorf("%w: %w", ErrUnavailable, s.failure)
	case !s.holds():
		return fmt.Errorf("%w: another manager writes to etcd, and the election has not been held again", ErrUnavailable)
	}
	return fmt.Errorf("%w: etcd is too slow", ErrUnavailable)
}

// Identify lets the store take in etcd's records, for as long as belongs finds them to be of this subnet.
func (s *Store) Identify(belongs func(Reader) error) { s.steer(func() { s.belongs = belongs }) }

// Lead says that this manager has just won the election.
func (s *Store) Lead() {
	s.mu.Lock()
	if s.remote != nil {
		if !s.leading {
			s.term++
		}
		if !s.holds() || s.claimed != s.term {
			s.elected = time.Now()
		}
	}
	s.leading = true
	s.mu.Unlock()
	s.steer(func() {})
	s.Changed()
}

// Follow says that this manager is not master.
func (s *Store) Follow() {
	s.mu.Lock()
	s.leading = false
	s.mu.Unlock()
	s.steer(func() {})
	s.Changed()
}

// Leading reports whether Lead was called last.
func (s *Store) Leading() bool {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.leading
}

func (s *Store) signature() string { return s.Name + "/" + s.id }

// holds reports whether this manager was the last to write.
func (s *Store) holds() bool { return s.mirror.Master == s.signature() }

// exchange is one round of the worker.
func (s *Store) exchange() {
	before := s.Condition()
	err := s.read()
	if err == nil {
		err = s.merge()
	}
	if err == nil && !s.Condition().same(before) {
		s.Changed() // a sweep need not wait for the write
	}
	if err == nil {
		err = s.write()
	}
	s.mu.Lock()
	if s.failure == nil {
		s.failed = time.Now()
	}
	s.failure, s.readOwed = err, s.readOwed || err != nil
	s.mu.Unlock()
	if !s.Condition().same(before) {
		s.Changed()
	}
}

func (s *Store) read() error {
	s.mu.Lock()
	term, owed := s.term, s.readOwed || s.readIn != s.term
	s.readOwed = false
	s.mu.Unlock()
	if !owed {
		return nil
	}
	lines, whole, err := s.Backend.Read()
	if err != nil {
		return err
	}
	entries := make([]*records, len(lines))
	for i, line := range lines {
		if entries[i], err = decode(line); err != nil {
			return fmt.Errorf("an entry in etcd is damaged: %w", err)
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if whole {
		s.dropMirror()
	}
	for i, entry := range entries {
		s.reflect(entry, len(lines[i]))
	}
	s.readIn, s.merged = term, s.merged && !whole && len(entries) == 0
	return nil
}

func (s *Store) dropMirror() {
	maps.Copy(s.differing, s.mirror.keySet())
	s.mirror, s.size, s.first = newRecords(), 0, 0
}

// reflect enters in the mirror what the journal has gained.
func (s *Store) reflect(entry *records, size int) {
	maps.Copy(s.differing, entry.keySet())
	s.mirror.apply(entry)
	if s.size += size; s.first == 0 {
		s.first = size
	}
}

// merge brings the local copy up to date with the mirror.
func (s *Store) merge() error {
	changed, err := s.reconcile()
	if len(changed) > 0 {
		s.announce(changed)
		_ = s.Sync() // it shows in the Condition
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.merged {
		s.caughtUp = s.readIn
	}
	return err
}

func (s *Store) reconcile() (changed keySet, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.merged || s.belongs == nil {
		return nil, nil
	}
	if err := s.belongs(newTx(s.mirror)); err != nil {
		return nil, err
	}
	changed = keySet{}
	for k := range s.differing {
		r := choose(s.local, s.mirror, k)
		if !r.same(s.local.get(k)) {
			changed[k], s.unsaved[k] = struct{}{}, struct{}{}
		}
		if r.same(s.mirror.get(k)) {
			r = s.mirror.get(k) // one in memory does for both
			delete(s.differing, k)
		}
		s.local.set(k, r)
	}
	s.local.see(s.mirror.Seen)
	s.merged = true
	return changed, nil
}

// write stores the waiting changes, with all else that the local copy has and etcd lacks.
func (s *Store) write() error {
	batch, term, turn := s.takeTurn()
	if turn == noTurn {
		return nil
	}
	change := s.runEdits(batch)
	s.mu.RLock()
	const slack = 4 << 20
	entry, whole := s.local.extract(maps.Keys(s.differing), s.mirror.Seen), s.size == 0 || s.size > 2*s.first+slack
	if whole {
		entry = s.local.extract(s.local.keys(), nil)
	}
	master := s.mirror.Master
	s.mu.RUnlock()
	if turn == ownTurn {
		master = s.signature()
	}
	entry.add(change)
	entry.Master = master
	line := entry.encode()
	err := s.Backend.Write(line, whole)

	s.mu.Lock()
	switch {
	case errors.Is(err, ErrMoved):
		s.queue, batch, s.readOwed, s.wanted, err = slices.Concat(batch, s.queue), nil, true, true, nil
	case err == nil:
		if whole {
			s.dropMirror()
		}
		s.reflect(entry, len(line))
		s.merged = false
		if turn == ownTurn {
			s.claimed, s.elected = term, time.Time{}
		}
	}
	s.mu.Unlock()
	if err != nil {
		answer(batch, fmt.Errorf("%w, unless etcd has done so without answering: %w", ErrUnavailable, err))
		return err
	}
	err = s.merge()
	answer(batch, nil)
	return err
}

// A turn is how far a manager may write.
type turn uint8

const (
	noTurn turn = iota
	// restoringTurn puts back what etcd has lost, and changes nothing. It is for an election that a long sweep
	// holds up, and that may end in a handover to a manager which knows less.
	restoringTurn
	ownTurn
)

// takeTurn returns the waiting changes, if this manager has anything to write and may do so. One that
// was not the last to write may have been deposed without knowing, so it needs a fresh election.
func (s *Store) takeTurn() (batch []*request, term int, t turn) {
	s.mu.Lock()
	term = s.term
	reclaims := !s.holds() && (time.Since(s.asked) >= rivalPause || time.Since(s.elected) < mandate)
	wants := s.leading && s.merged && s.readIn == term && (s.claimed != term || reclaims || len(s.queue)+len(s.differing) > 0)
	ok := wants && (s.holds() || time.Since(s.elected) < mandate)
	ask := wants && !ok && time.Since(s.asked) >= pollInterval
	switch {
	case ok:
		batch, t, s.awaited = s.takeQueue(), ownTurn, time.Time{}
	case !wants || !s.isAhead():
		s.awaited = time.Time{}
	case s.awaited.IsZero():
		s.awaited = time.Now()
	case time.Since(s.awaited) >= patience:
		t = restoringTurn
	}
	if ask {
		s.asked = time.Now()
	}
	s.mu.Unlock()
	if ask {
		s.Reelect()
	}
	return batch, term, t
}
