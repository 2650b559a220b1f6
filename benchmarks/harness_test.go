package main

import (
	"encoding/xml"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/weft-sm/weft/internal/state/statedir"
	"github.com/weft-sm/weft/internal/testkit/daemontest"
)

func listed(t *testing.T, args ...string) (string, error) {
	t.Helper()
	var out strings.Builder
	cmd := newCommand()
	cmd.SetArgs(append(args, "--list"))
	cmd.SetOut(&out)
	cmd.SetErr(&out)
	err := cmd.Execute()
	return out.String(), err
}

func TestFlagsChooseTrials(t *testing.T) {
	got, err := listed(t, "--fabric", "torus:3,3,3,1", "--engines", "auto+8/lash,updn", "--cases", "route,repair")
	want := "torus:3,3,3,1 on ibsim, weft auto+8 beside OpenSM lash: route repair\ntorus:3,3,3,1 on ibsim, weft updn beside OpenSM updn: route repair\n"
	if err != nil || got != want {
		t.Errorf("got %q, %v; want %q", got, err, want)
	}
	quick, _ := listed(t)
	if full, _ := listed(t, "--full"); strings.Contains(quick, "fattree3:56") || !strings.Contains(full, "fattree3:56") {
		t.Error("only --full should have the largest fabric")
	}
	for _, bad := range [][]string{{"--cases", "rout"}, {"--repeats", "0"}, {"--engines", "none"}} {
		if _, err := listed(t, bad...); err == nil {
			t.Errorf("%q was accepted", bad)
		}
	}
}

func TestResultsAreComparedSavedAndResumed(t *testing.T) {
	r, folder := newResults(), t.TempDir()
	ours, theirs := on("<a|b>.topo", "auto", "ftree", "").subjects()
	r.introduce(ours, theirs.Program, 1000)
	for _, seconds := range []float64{9, 0.02, 0.01} {
		r.open(ours).add(routePhase, seconds)
	}
	r.open(theirs).add(routePhase, 30)
	r.open(ours).add(pathRate, 8000)
	r.open(theirs).add(pathRate, 2000)
	if err := r.save(folder); err != nil {
		t.Fatal(err)
	}
	later := newResults()
	if err := later.load(folder); err != nil {
		t.Fatal(err)
	}
	later.open(ours).add(pathRate, 10_000)
	table := strings.Join(strings.Fields(later.table()), " ")
	for _, want := range []string{`<a\|b>.topo`, "| 0.0200 (3) | OpenSM ftree | 30 (1) | 1,500 |", "| 10,000 (1) | OpenSM ftree | 2,000 (1) | 5 |"} {
		if !strings.Contains(table, want) {
			t.Errorf("no %q in %s", want, table)
		}
	}
	text, err := os.ReadFile(filepath.Join(folder, "routing-files.svg"))
	var svg struct {
		Labels []string `xml:"text"`
	}
	if err != nil || xml.Unmarshal(text, &svg) != nil || !slices.Contains(svg.Labels, "files, OpenSM ftree") {
		t.Errorf("the plot lacks OpenSM's curve: %v\n%s", err, text)
	}
}

func TestProbeSeesWhatACutBreaks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, d := daemontest.Up(t, "fattree2:8")
		transport, err := f.Attach(f.Design.Origin)
		if err != nil {
			t.Fatal(err)
		}
		s := &session{layout: newLayout(daemontest.Load(t, "fattree2:8")), probe: newProbe(transport)}
		defer s.probe.close()
		if changed, err := s.readLIDs(); err != nil || changed != 32+12 {
			t.Fatalf("read %d LIDs: %v", changed, err)
		}
		if err := s.askOnePath(0); err != nil {
			t.Fatal(err)
		}
		d.Stop()
		cable := s.shuffledCables()[0]
		routes, err := s.routesOver(cable)
		// Up from the leaf to one host on each other leaf, and down from each of those to one host.
		if err != nil || len(routes) != 7+7 {
			t.Fatalf("%d routes cross the cable: %v", len(routes), err)
		}
		if failed, err := s.failing(routes); err != nil || len(failed) != 0 {
			t.Fatalf("%d routes fail before the cut: %v", len(failed), err)
		}
		s.layout.cut(cable)
		f.Cut(cable)
		if failed, err := s.failing(routes); err != nil || len(failed) != len(routes) {
			t.Fatalf("%d routes fail after the cut: %v", len(failed), err)
		}
		f.Start(f.Design.Origin, statedir.Memory()).WaitUp()
		if failed, err := s.failing(routes); err != nil || len(failed) != 0 {
			t.Fatalf("%d routes fail after the repair: %v", len(failed), err)
		}
	})
}
