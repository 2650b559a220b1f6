package trail

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
)

func change(t *testing.T, trail *Trail, what string) {
	t.Helper()
	e, err := trail.Begin("root", "here", what)
	if err == nil {
		err = trail.End(e.Number, Done, "")
	}
	if err != nil {
		t.Error(err)
	}
}

func last(t *testing.T, trail *Trail, count int) (lines []string) {
	t.Helper()
	entries, err := trail.Last(count, func(Entry) bool { return true })
	if err != nil {
		t.Fatal(err)
	}
	for _, e := range entries {
		lines = append(lines, fmt.Sprint(e.Number, " ", e.What, " ", e.Outcome))
	}
	return lines
}

func expect(t *testing.T, trail *Trail, want string) {
	t.Helper()
	if got := strings.Join(last(t, trail, 10), ", "); got != want {
		t.Errorf("the trail is %q, want %q", got, want)
	}
}

func TestAFileCutAnywhereLosesOnlyItsEnd(t *testing.T) {
	dir := t.TempDir()
	trail, path := Open(dir), filepath.Join(dir, FileName)
	change(t, trail, "a")
	whole, _ := os.ReadFile(path)
	_, _ = trail.Begin("root", "here", "b")
	expect(t, trail, "1 a done, 2 b running")
	expect(t, Open(dir), "1 a done, 2 b unknown")
	content, _ := os.ReadFile(path)
	for size := len(whole); size < len(content)-1; size += 7 {
		if err := os.WriteFile(path, content[:size], 0o600); err != nil {
			t.Fatal(err)
		}
		change(t, Open(dir), "c")
		expect(t, Open(dir), "1 a done, 2 c done")
	}
}

func TestOnlyTheOldestAreDropped(t *testing.T) {
	for _, dir := range []string{t.TempDir(), ""} {
		trail := Open(dir)
		trail.fileSize = 2000
		var callers sync.WaitGroup
		for range 4 {
			callers.Go(func() {
				for range 75 {
					change(t, trail, "a")
				}
			})
		}
		callers.Wait()
		kept := last(t, trail, 1000)
		if len(kept) < 5 || len(kept) > 200 {
			t.Errorf("%d of 300 are kept", len(kept))
		}
		for i, line := range kept {
			if want := fmt.Sprint(301-len(kept)+i, " a done"); line != want {
				t.Fatalf("%q stands where %q should", line, want)
			}
		}
	}
}

func TestWhatCannotBeWrittenWaitsInMemory(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "late")
	trail := Open(dir)
	e, err := trail.Begin("root", "here", "a")
	if err == nil || trail.End(e.Number, Failed, "") == nil {
		t.Error("a directory that is not there took the lines")
	}
	expect(t, trail, "1 a failed")
	if err := os.Mkdir(dir, 0o700); err != nil {
		t.Fatal(err)
	}
	if err := trail.Flush(); err != nil {
		t.Fatal(err)
	}
	expect(t, trail, "1 a failed")
	expect(t, Open(dir), "1 a failed")
}
