package status

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"time"

	"go.uber.org/zap/zapcore"

	"github.com/weft-sm/weft/internal/state/statedir"
	"github.com/weft-sm/weft/internal/subnet"
	"github.com/weft-sm/weft/internal/telemetry/history"
)

// This file is what the status keeps in the state directory through a restart: events, the history
// of links, and since when faults have stood.

const (
	historyFolder = "weft-history"
	faultsFile    = "faults"
	leastHistory  = 16 << 20
	// keptFaults bounds those that are stored. They are the gravest.
	keptFaults = 4096
	// Writes rest for a moment, so that a storm takes few, and for longer after one has failed.
	shortRest, longRest = 100 * time.Millisecond, 10 * time.Second
)

type faultRecord struct {
	Kind    string       `json:"kind"`
	GUID    statedir.Hex `json:"guid,omitempty"`
	Port    uint8        `json:"port,omitempty"`
	Message string       `json:"message"`
	Since   time.Time    `json:"since"`
	// Lost marks one of LostState.
	Lost bool `json:"lost,omitempty"`
}

// Restore reads what an earlier daemon left in a directory, where the history may take some MiB from now on.
func (s *Status) Restore(dir *statedir.Dir, mebibytes int) {
	if dir.Path() != "" && mebibytes > 0 {
		s.history.Attach(filepath.Join(dir.Path(), historyFolder), max(int64(mebibytes)<<20, leastHistory), func(err error) {
			s.Eventf("history", "%v", err)
			s.SetFaults(LostState, []subnet.Fault{{Kind: "history", Message: "part of the history in " + dir.Path() + " was damaged, and is lost"}})
		})
		s.restoreEvents()
	}
	var stored []faultRecord
	if dir.Load(faultsFile, &stored) != nil {
		return // the faults will be found again
	}
	s.change(func() {
		for _, r := range stored {
			f := Fault{subnet.Fault{Kind: r.Kind, GUID: uint64(r.GUID), Port: r.Port, Message: r.Message}, r.Since}
			if s.earlier[keyOf(f.Fault)] = f; r.Lost {
				s.faults[LostState][keyOf(f.Fault)] = f
			}
		}
	})
}

func (s *Status) restoreEvents() {
	var events []Event
	present := s.Events(0)
	// A failure to read shows again when the history is next written.
	_ = s.history.Scan(history.Journal, []uint64{0}, time.Time{}, func(_ uint64, at time.Time, data []byte) bool {
		if e := readEvent(at, data); !slices.ContainsFunc(present, func(p Event) bool { return p.Time.Equal(at) && p.Sequence == e.Sequence }) {
			events = append(events, e)
		}
		return len(events) < keptEvents
	})
	slices.Reverse(events)
	s.change(func() {
		for _, e := range events {
			s.lastEvent = max(s.lastEvent, e.Sequence)
		}
		// Damage may have left gaps, and the events of this start were numbered from 1.
		s.lastEvent, s.events = max(s.lastEvent, uint64(len(events)))+uint64(len(s.events)), append(events, s.events...)
		for i := range s.events {
			s.events[i].Sequence = s.lastEvent - uint64(len(s.events)-1-i)
		}
	})
}

// settleEarlier ends the wait for an earlier daemon's faults to be found again.
func (s *Status) settleEarlier() {
	standing := map[faultKey]Fault{}
	for _, bySource := range s.faults {
		maps.Copy(standing, bySource)
	}
	s.announceFaults(zapcore.InfoLevel, "fault_cleared", "cleared: ", s.earlier, standing)
	clear(s.earlier)
}

// Keep writes to the directory that was restored from, until the context ends. Nothing waits for it.
func (s *Status) Keep(ctx context.Context, dir *statedir.Dir) {
	for {
		isLast := ctx.Err() != nil // asked first, or what is added during the write would be lost
		err, rest := cmp.Or(s.history.Flush(), dir.Save(faultsFile, s.faultRecords())), shortRest
		if isLast {
			return
		}
		var faults []subnet.Fault
		if err != nil {
			faults, rest = []subnet.Fault{{Kind: "history", Message: fmt.Sprintf("the history cannot be saved in %s: %v", dir.Path(), statedir.Cause(err))}}, longRest
		}
		s.SetFaults("history", faults)
		if err == nil {
			select {
			case <-s.history.Added():
			case <-ctx.Done():
			}
		}
		select { // what has been added is most often the cause of a repair, which goes first
		case <-time.After(rest):
		case <-ctx.Done():
		}
	}
}

func (s *Status) faultRecords() []faultRecord {
	s.mu.Lock()
	all, lost := maps.Clone(s.earlier), maps.Clone(s.faults[LostState])
	for _, bySource := range s.faults {
		maps.Copy(all, bySource)
	}
	s.mu.Unlock()
	records := []faultRecord{}
	for _, f := range slices.SortedFunc(maps.Values(all), compareFaults)[:min(len(all), keptFaults)] {
		_, isLost := lost[keyOf(f.Fault)]
		records = append(records, faultRecord{f.Kind, statedir.Hex(f.GUID), f.Port, f.Message, f.Since, isLost})
	}
	return records
}
