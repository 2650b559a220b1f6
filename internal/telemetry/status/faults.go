package status

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"go.uber.org/zap/zapcore"

	"github.com/weft-sm/weft/internal/subnet"
)

// A Fault is a standing fault, and since when it has stood.
type Fault struct {
	subnet.Fault
	Since time.Time
}

// A faultKey leaves out the message of a fault that has a place, so that its figures may change.
type faultKey struct {
	kind, message string
	place         Place
	vport         uint16
}

func keyOf(f subnet.Fault) faultKey {
	if f.GUID == 0 {
		return faultKey{kind: f.Kind, message: f.Message}
	}
	return faultKey{kind: f.Kind, place: Place{f.GUID, f.Port}, vport: f.VPort}
}

// SetFaults replaces all the faults that one source reports. A fault is announced when it appears
// and when it clears, and is known by its kind and place, or by its message if it has no place.
func (s *Status) SetFaults(source string, faults []subnet.Fault) {
	s.change(func() {
		before, after := s.faults[source], make(map[faultKey]Fault, len(faults))
		now := time.Now()
		if source == LostState && len(faults) > 0 {
			maps.Copy(after, before)
		}
		for _, f := range faults {
			key := keyOf(f)
			if twin, ok := after[key]; ok && twin.Severity >= f.Severity {
				continue
			}
			after[key] = Fault{f, cmp.Or(before[key].Since, s.earlier[key].Since, now)}
		}
		s.faults[source] = after
		s.announceFaults(zapcore.InfoLevel, "fault_cleared", "cleared: ", before, after)
		s.announceFaults(zapcore.WarnLevel, "fault", "", after, before)
	})
}

// announceFaults announces those of some faults that others lack.
func (s *Status) announceFaults(level zapcore.Level, event, prefix string, some, others map[faultKey]Fault) {
	byKind := map[string][]Fault{}
	for key, f := range some {
		if _, ok := others[key]; !ok {
			byKind[f.Kind] = append(byKind[f.Kind], f)
			if f.GUID != 0 {
				s.Record(key.place, event, prefix+f.Message)
			}
		}
	}
	for _, kind := range slices.Sorted(maps.Keys(byKind)) {
		faults := byKind[kind]
		slices.SortFunc(faults, compareFaults)
		level := level
		if level == zapcore.WarnLevel && faults[0].Severity >= subnet.Error {
			level = zapcore.ErrorLevel
		}
		s.announceSome(level, event, prefix+"faults of kind "+kind, len(faults), func(i int) string { return prefix + faults[i].Message })
	}
}

func compareFaults(a, b Fault) int {
	return cmp.Or(cmp.Compare(b.Severity, a.Severity), cmp.Compare(a.Kind, b.Kind),
		cmp.Compare(a.GUID, b.GUID), cmp.Compare(a.Port, b.Port), cmp.Compare(a.Message, b.Message))
}

// Faults returns the standing faults, the gravest first.
func (s *Status) Faults() []Fault {
	var faults []Fault
	s.mu.Lock()
	for _, bySource := range s.faults {
		faults = slices.AppendSeq(faults, maps.Values(bySource))
	}
	s.mu.Unlock()
	slices.SortFunc(faults, compareFaults)
	return faults
}

// LostState is the source of the faults about files that could not be read. They add up, and outlast restarts,
// until the operator clears them.
const LostState = "loading state"
