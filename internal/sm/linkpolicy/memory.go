package linkpolicy

import (
	"maps"
	"slices"

	"github.com/weft-sm/weft/internal/sm/discovery"
	"github.com/weft-sm/weft/internal/state/shared"
	"github.com/weft-sm/weft/internal/telemetry/status"
)

// This file keeps the evidence in the shared records, so that neither a restart nor a failover sets a bad cable free.

// storedSuspects are named by their first ends.
const storedSuspects = shared.Kind[*suspect]("suspects")

// mostStored bounds them. Those that are only degraded make room first, since they are found again.
const mostStored = 2048

func cableOf(ends [2]status.CableEnd) discovery.Cable {
	a, b := ends[0].Place, ends[1].Place
	if a.Compare(b) > 0 {
		a, b = b, a
	}
	return discovery.Cable{GUIDs: [2]uint64{a.GUID, b.GUID}, Ports: [2]uint8{a.Port, b.Port}}
}

func (s *suspect) hasHad(kinds ...int) bool {
	return slices.ContainsFunc(kinds, func(kind int) bool { return s.Troubles[kind].Kind != "" })
}

// Recall replaces the evidence with what was stored last, by this manager or another. Review must follow.
func (l *Links) Recall() {
	maps.DeleteFunc(l.suspects, func(_ discovery.Cable, s *suspect) bool { return s.hasHad(flapping, erring, trapping, degraded) })
	for _, s := range storedSuspects.All(l.records) {
		if s != nil && !slices.ContainsFunc(s.Troubles[:], func(t status.Trouble) bool { return t.End&^1 != 0 }) {
			l.suspects[cableOf(s.Ends)] = s
		}
	}
}

// Remember has the evidence stored, if it has been reviewed since it last was.
func (l *Links) Remember() {
	if !l.unsaved || len(l.suspects)+storedSuspects.Len(l.records) == 0 {
		return
	}
	l.unsaved = false
	kept, cables := map[string]*suspect{}, slices.SortedFunc(maps.Keys(l.suspects), compareCables)
	for _, kinds := range [][]int{{flapping, erring, trapping}, {degraded}} {
		for _, cable := range cables {
			s := l.suspects[cable]
			if len(kept) < mostStored && s.hasHad(kinds...) {
				kept[nameOf(s.Ends[0].Place)] = s
			}
		}
	}
	l.records.Note(func(tx *shared.Tx) {
		for _, name := range storedSuspects.Names(tx) {
			if kept[name] == nil {
				storedSuspects.Delete(tx, name)
			}
		}
		for name, s := range kept {
			storedSuspects.Put(tx, name, s)
		}
	})
}
