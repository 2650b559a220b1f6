package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/google/renameio/v2"
	"github.com/prometheus/procfs"
)

const resultsFormat = 2

// results is what results.json holds.
type results struct {
	Format  int       `json:"format"`
	Date    time.Time `json:"date"`
	Machine string    `json:"machine"`
	Entries []*entry  `json:"entries"`
}

// A subject is a program with its engine, on one fabric.
type subject struct {
	Fabric  string `json:"fabric"`
	Setting string `json:"setting"`
	Program string `json:"program"`
}

const baselinePrefix = "baseline "

// isOurs tells the weft that is measured from those that it is compared with.
func (s subject) isOurs() bool { return strings.HasPrefix(s.Program, "weft") }

func (s subject) isWeft() bool { return s.isOurs() || strings.HasPrefix(s.Program, baselinePrefix) }

// An entry holds the figures of one subject.
type entry struct {
	subject
	Hosts int `json:"hosts,omitempty"`
	// Rivals names the programs that this one is compared with.
	Rivals  []string           `json:"rivals,omitempty"`
	Figures map[string]*figure `json:"figures"`
	Notes   []string           `json:"notes,omitempty"`
}

type figure struct {
	Median  float64   `json:"median"`
	Samples []float64 `json:"samples"`
	// current is unset for a figure of an earlier run, which new samples replace.
	current bool
}

func newResults() *results {
	r := &results{Format: resultsFormat, Date: time.Now().UTC().Truncate(time.Second)}
	r.Machine = fmt.Sprintf("%d cores, %s, %s/%s", runtime.NumCPU(), runtime.Version(), runtime.GOOS, runtime.GOARCH)
	if proc, err := procfs.NewDefaultFS(); err == nil {
		if cores, err := proc.CPUInfo(); err == nil && len(cores) > 0 {
			r.Machine = cores[0].ModelName + ", " + r.Machine
		}
	}
	return r
}

func (r *results) find(s subject) *entry {
	if i := slices.IndexFunc(r.Entries, func(e *entry) bool { return e.subject == s }); i >= 0 {
		return r.Entries[i]
	}
	return &entry{subject: s, Figures: map[string]*figure{}}
}

func (r *results) open(s subject) *entry {
	e := r.find(s)
	if !slices.Contains(r.Entries, e) {
		r.Entries = append(r.Entries, e)
	}
	return e
}

func (r *results) introduce(ours subject, rival string, hosts int) {
	e := r.open(ours)
	e.Hosts = hosts
	if rival != ours.Program && !slices.Contains(e.Rivals, rival) {
		e.Rivals = append(e.Rivals, rival)
	}
}

// rivalsOf returns the entries that an entry is compared with.
func (r *results) rivalsOf(e *entry) (rivals []*entry) {
	for _, program := range e.Rivals {
		rivals = append(rivals, r.find(subject{e.Fabric, e.Setting, program}))
	}
	return rivals
}

func (e *entry) add(m metric, value float64) {
	f := e.Figures[m.name]
	if f == nil || !f.current {
		f = &figure{current: true}
		e.Figures[m.name] = f
	}
	f.Samples = append(f.Samples, value)
	f.Median = median(f.Samples)
}

func (e *entry) note(format string, args ...any) {
	if text := fmt.Sprintf(format, args...); !slices.Contains(e.Notes, text) {
		e.Notes = append(e.Notes, text)
	}
}

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

func (r *results) load(folder string) error {
	file := filepath.Join(folder, "results.json")
	text, err := os.ReadFile(file)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	var earlier results
	if err := json.Unmarshal(text, &earlier); err != nil {
		return fmt.Errorf("%s: %w", file, err)
	}
	if earlier.Format != resultsFormat || earlier.Machine != r.Machine {
		return fmt.Errorf("%s has format %d and is from %q, so its figures do not compare", file, earlier.Format, earlier.Machine)
	}
	r.Entries = earlier.Entries
	return nil
}

func (r *results) save(folder string) error {
	text, err := json.MarshalIndent(r, "", "  ")
	if err := errors.Join(err, os.MkdirAll(folder, 0o755)); err != nil {
		return err
	}
	for _, family := range r.families() {
		err = errors.Join(err, renameio.WriteFile(filepath.Join(folder, "routing-"+family+".svg"), []byte(r.plot(routePhase, family)), 0o644))
	}
	return errors.Join(err,
		renameio.WriteFile(filepath.Join(folder, "results.json"), append(text, '\n'), 0o644),
		renameio.WriteFile(filepath.Join(folder, "results.md"), []byte(r.table()), 0o644),
		renameio.WriteFile(filepath.Join(folder, "routing.svg"), []byte(r.plot(routePhase, "")), 0o644),
		renameio.WriteFile(filepath.Join(folder, "bring-up.svg"), []byte(r.plot(bringUpTime, "")), 0o644))
}
