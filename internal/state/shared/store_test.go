package shared_test

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/weft-sm/weft/internal/state/shared"
	"github.com/weft-sm/weft/internal/state/statedir"
	"github.com/weft-sm/weft/internal/testkit/sharedtest"
)

const words = shared.Kind[string]("words")

type goroutines struct{}

func (goroutines) Go(work func()) { go work() }

func (goroutines) After(d time.Duration, wake func()) func() bool {
	return time.AfterFunc(d, wake).Stop
}

// set takes NAME=VALUE, and NAME alone to delete.
func set(pairs ...string) func(*shared.Tx) error {
	return func(tx *shared.Tx) error {
		for _, pair := range pairs {
			if name, value, ok := strings.Cut(pair, "="); ok {
				words.Put(tx, name, value)
			} else {
				words.Delete(tx, name)
			}
		}
		return nil
	}
}

func change(t *testing.T, s *shared.Store, pairs ...string) {
	t.Helper()
	if err := s.Change(t.Context(), set(pairs...)); err != nil {
		t.Fatal(err)
	}
}

func note(s *shared.Store, pairs ...string) { s.Note(func(tx *shared.Tx) { _ = set(pairs...)(tx) }) }

func holds(t *testing.T, r shared.Reader, pairs ...string) {
	t.Helper()
	want := map[string]string{}
	for _, pair := range pairs {
		name, value, _ := strings.Cut(pair, "=")
		want[name] = value
	}
	if diff := cmp.Diff(want, maps.Collect(words.All(r))); diff != "" || words.Len(r) != len(want) {
		t.Errorf("%d records: %s", words.Len(r), diff)
	}
}

// onDisk opens the store in a directory, as a daemon that starts would.
func onDisk(t *testing.T, path string) (s *shared.Store, stop func(), err error) {
	dir, err := statedir.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	s, err = shared.Open(shared.Options{Dir: dir, Executor: goroutines{}})
	stop = sync.OnceFunc(func() { s.Close(); dir.Close() })
	t.Cleanup(stop)
	return s, stop, err
}

func TestAnEditIsStoredWholeOrNotAtAll(t *testing.T) {
	s, refusal := sharedtest.Memory(), errors.New("no")
	var announced []string
	words.Watch(s, func(names []string) { announced = append(announced, names...) })
	change(t, s, "b=2", "a=1")
	err := s.Change(t.Context(), func(tx *shared.Tx) error {
		_ = set("a", "c=3")(tx)
		holds(t, tx, "b=2", "c=3")
		return refusal
	})
	if change(t, s, "a=1"); !errors.Is(err, refusal) || strings.Join(announced, "") != "ab" {
		t.Errorf("%v, and %q were announced", err, announced)
	}
	holds(t, s, "a=1", "b=2")
}

func TestConcurrentChangesSeeEachOther(t *testing.T) {
	path := t.TempDir()
	s, stop, _ := onDisk(t, path)
	var calls sync.WaitGroup
	for range 500 {
		calls.Go(func() {
			if err := s.Change(t.Context(), func(tx *shared.Tx) error { return set(fmt.Sprint(words.Len(tx), "=x"))(tx) }); err != nil {
				t.Error(err)
			}
		})
	}
	calls.Wait()
	stop()
	if s, _, _ = onDisk(t, path); words.Len(s) != 500 {
		t.Errorf("%d records are left", words.Len(s))
	}
}

func TestTheJournalIsCutBackToWhatCounts(t *testing.T) {
	path, long := t.TempDir(), strings.Repeat("x", 100<<10)
	s, stop, _ := onDisk(t, path)
	for i := range 50 {
		change(t, s, fmt.Sprint("a=", i, long))
	}
	note(s, "b=noted")
	stop()
	if info, err := os.Stat(filepath.Join(path, "weft-shared.json")); err != nil || info.Size() > 2<<20 || info.Mode().Perm() != 0o600 {
		t.Errorf("%v, %v", info, err)
	}
	s, _, _ = onDisk(t, path)
	holds(t, s, "a=49"+long, "b=noted")
}

func TestAJournalThatIsCutOrDamaged(t *testing.T) {
	for _, c := range []struct {
		name  string
		harm  func(string) string
		err   error
		holds []string
	}{
		{"killed in an append", func(s string) string { return s[:len(s)-9] }, nil, []string{"a=1", "b=2"}},
		{"damaged within", func(s string) string { return strings.Replace(s, `"b"`, "\x00", 1) }, statedir.ErrDamaged, []string{"a=1"}},
		{"cut within its first line", func(s string) string { return s[:20] }, statedir.ErrDamaged, nil},
		{"emptied", func(string) string { return "" }, statedir.ErrDamaged, nil},
		{"saved by Windows", func(s string) string { return strings.ReplaceAll(s, "\n", "\r\n") }, nil, []string{"a=1", "b=2", "c=3"}},
	} {
		t.Run(c.name, func(t *testing.T) {
			path := t.TempDir()
			file := filepath.Join(path, "weft-shared.json")
			s, stop, _ := onDisk(t, path)
			for _, pair := range []string{"a=1", "b=2", "c=3"} {
				change(t, s, pair)
			}
			stop()
			content, _ := os.ReadFile(file)
			if err := os.WriteFile(file, []byte(c.harm(string(content))), 0o600); err != nil {
				t.Fatal(err)
			}
			s, stop, err := onDisk(t, path)
			if !errors.Is(err, c.err) {
				t.Errorf("opening gave %v", err)
			}
			change(t, s, "d=4")
			stop()
			if s, _, err = onDisk(t, path); err != nil {
				t.Error(err)
			}
			holds(t, s, append(c.holds, "d=4")...)
		})
	}
}

func TestADirectoryThatCannotBeWrittenRefusesChangesAndKeepsNotes(t *testing.T) {
	obstacle := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(obstacle, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	path := filepath.Join(obstacle, "below")
	s, stop, _ := onDisk(t, path)
	note(s, "a=noted")
	if err := s.Change(t.Context(), set("b=2")); !errors.Is(err, shared.ErrUnavailable) || s.Condition().Local == nil {
		t.Errorf("the change gave %v, and the condition is %+v", err, s.Condition())
	}
	os.Remove(obstacle)
	change(t, s, "c=3")
	stop()
	s, _, _ = onDisk(t, path)
	holds(t, s, "a=noted", "c=3")
}

func TestAJournalOfANewerFormatIsLeftAlone(t *testing.T) {
	path, content := t.TempDir(), "{\"version\":99,\"data\":{}}\n{\"version\":99,\"data\":{}}\n"
	file := filepath.Join(path, "weft-shared.json")
	if err := os.WriteFile(file, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	s, _, err := onDisk(t, path)
	refusal := s.Change(t.Context(), set("a=1"))
	if now, _ := os.ReadFile(file); !errors.Is(err, statedir.ErrNewer) || !errors.Is(refusal, statedir.ErrNewer) || string(now) != content {
		t.Errorf("%v, %v, %s", err, refusal, now)
	}
}
