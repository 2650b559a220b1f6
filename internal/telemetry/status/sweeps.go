package status

import (
	"slices"
	"time"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/policy/config"
	"github.com/weft-sm/weft/internal/telemetry/metrics"
)

// keptSweeps is counted for each kind, so that light sweeps do not push out the others.
const keptSweeps = 16

// A Sweep is the record of a finished sweep.
type Sweep struct {
	// Number counts from 1.
	Number uint64
	// Kind is one of a few words, such as "full", "light" or "repair".
	Kind, Cause string
	Start       time.Time
	Phases      []Phase
	// Blocks counts the LFT blocks changed.
	Blocks int
	// Up is State.Up as the sweep left it.
	Up bool
	// Config is the one under which it began.
	Config *config.Config
	// Usage is all that the daemon did meanwhile. Its Span is the sweep's duration.
	Usage metrics.Usage
}

// A Phase is one step of a sweep. Phases follow each other without gaps.
type Phase struct {
	Name string
	Took time.Duration
}

type sweepLog struct {
	byKind     map[string][]Sweep
	running    Sweep
	phaseBegan time.Time
	// earlierUsage is what RecentUsage leaves out.
	earlierUsage metrics.Usage
}

// BeginSweep starts a sweep's record, and drops that of one that never ended.
func (s *Status) BeginSweep(cause string) {
	s.change(func() {
		s.sweeps.running = Sweep{
			Number: s.sweeps.running.Number + 1, Cause: cause, Start: time.Now(), Usage: s.metrics.Usage(),
		}
		if p := s.Policy(); p != nil {
			s.sweeps.running.Config = p.Config
		}
		s.state.Phase = ""
	})
}

// BeginPhase ends the running phase, if there is one, and starts the next.
func (s *Status) BeginPhase(name string) { s.change(func() { s.nextPhase(name) }) }

func (s *Status) nextPhase(name string) {
	l, now := &s.sweeps, time.Now()
	if ended := s.state.Phase; ended != "" {
		l.running.Phases = append(l.running.Phases, Phase{ended, now.Sub(l.phaseBegan)})
		s.metrics.Phase(ended, now.Sub(l.phaseBegan))
	}
	s.state.Phase, l.phaseBegan = name, now
}

// EndSweep completes the running sweep's record and returns it. Set State.Up first.
func (s *Status) EndSweep(kind string, blocks int) (ended Sweep) {
	s.change(func() {
		s.nextPhase("")
		l := &s.sweeps
		ended, s.state.Swept = l.running, l.running.Number
		ended.Kind, ended.Blocks, ended.Up, ended.Usage = kind, blocks, s.state.Up, s.metrics.Usage().Since(ended.Usage)
		l.byKind[ended.Kind] = appendRecent(l.byKind[ended.Kind], ended, keptSweeps)
		if len(s.earlier) > 0 && s.state.SM == mad.SMMaster && s.seen != nil {
			s.settleEarlier()
		}
		s.metrics.Swept(ended.Kind, ended.Usage.Span, blocks)
	})
	return ended
}

// RecentUsage is the daemon's work since the options were last loaded or set.
func (s *Status) RecentUsage() metrics.Usage {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.metrics.Usage().Since(s.sweeps.earlierUsage)
}

// Sweeps returns the recent sweeps, the oldest first.
func (s *Status) Sweeps() []Sweep {
	var sweeps []Sweep
	s.mu.Lock()
	for _, recent := range s.sweeps.byKind {
		sweeps = append(sweeps, recent...)
	}
	s.mu.Unlock()
	slices.SortFunc(sweeps, func(a, b Sweep) int { return int(a.Number) - int(b.Number) })
	return sweeps
}
