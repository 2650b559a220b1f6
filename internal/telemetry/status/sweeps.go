package board

import (
	"slices"
	"time"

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
}

// BeginSweep starts a sweep's record, and drops that of one that never ended.
func (b *Board) BeginSweep(kind, cause string) {
	b.change(func() {
		b.sweeps.running = Sweep{
			Number: b.sweeps.running.Number + 1, Kind: kind, Cause: cause, Start: time.Now(), Usage: b.metrics.Usage(),
		}
		b.state.Phase = ""
	})
}

// SetSweepKind renames the running sweep, when what it found turns it into another kind.
func (b *Board) SetSweepKind(kind string) { b.change(func() { b.sweeps.running.Kind = kind }) }

// BeginPhase ends the running phase, if there is one, and starts the next.
func (b *Board) BeginPhase(name string) { b.change(func() { b.nextPhase(name) }) }

func (b *Board) nextPhase(name string) {
	l, now := &b.sweeps, time.Now()
	if ended := b.state.Phase; ended != "" {
		l.running.Phases = append(l.running.Phases, Phase{ended, now.Sub(l.phaseBegan)})
		b.metrics.Phase(ended, now.Sub(l.phaseBegan))
	}
	b.state.Phase, l.phaseBegan = name, now
}

// EndSweep completes the running sweep's record and returns it. Set State.Up first.
func (b *Board) EndSweep(blocks int) (s Sweep) {
	b.change(func() {
		b.nextPhase("")
		l := &b.sweeps
		s = l.running
		s.Blocks, s.Up, s.Usage = blocks, b.state.Up, b.metrics.Usage().Since(s.Usage)
		if l.byKind == nil {
			l.byKind = map[string][]Sweep{}
		}
		l.byKind[s.Kind] = appendRecent(l.byKind[s.Kind], s, keptSweeps)
		b.metrics.Swept(s.Kind, s.Usage.Span, blocks)
	})
	return s
}

// Sweeps returns the recent sweeps, the oldest first.
func (b *Board) Sweeps() []Sweep {
	var sweeps []Sweep
	b.mu.Lock()
	for _, recent := range b.sweeps.byKind {
		sweeps = append(sweeps, recent...)
	}
	b.mu.Unlock()
	slices.SortFunc(sweeps, func(a, b Sweep) int { return int(a.Number) - int(b.Number) })
	return sweeps
}
