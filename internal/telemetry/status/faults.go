package status

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"go.uber.org/zap/zapcore"

	"github.com/weft-sm/weft/internal/subnet"
)

// A Fault is a standing fault, and who has reported it since when.
type Fault struct {
	subnet.Fault
	Source string
	Since  time.Time
}

// A faultKey leaves out the message of a fault that has a place, so that its figures may change.
type faultKey struct {
	kind, message string
	place         Place
}

func keyOf(f subnet.Fault) faultKey {
	if f.GUID == 0 {
		return faultKey{kind: f.Kind, message: f.Message}
	}
	return faultKey{kind: f.Kind, place: Place{f.GUID, f.Port}}
}

// SetFaults replaces all the faults that one source reports. A fault is announced when it appears
// and when it clears, and is known by its kind and place, or by its message if it has no place.
func (s *Status) SetFaults(source string, faults []subnet.Fault) {
	s.change(func() {
		before, after := s.faults[source], make(map[faultKey]Fault, len(faults))
		appeared, cleared, now := map[string][]Fault{}, map[string][]Fault{}, time.Now()
		for _, f := range faults {
			key := keyOf(f)
			if twin, ok := after[key]; ok && twin.Severity >= f.Severity {
				continue
			}
			after[key] = Fault{f, source, now}
		}
		for key, f := range after {
			if old, ok := before[key]; ok {
				f.Since = old.Since
				after[key] = f
			} else {
				appeared[f.Kind] = append(appeared[f.Kind], f)
			}
		}
		for key, f := range before {
			if _, ok := after[key]; !ok {
				cleared[f.Kind] = append(cleared[f.Kind], f)
			}
		}
		s.faults[source] = after
		s.announceFaults(zapcore.InfoLevel, "fault_cleared", "cleared: ", cleared)
		s.announceFaults(zapcore.WarnLevel, "fault", "", appeared)
	})
}

func (s *Status) announceFaults(level zapcore.Level, event, prefix string, byKind map[string][]Fault) {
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

// LostState is the source of the faults about files that could not be read at start. Only the operator clears them.
const LostState = "loading state"
