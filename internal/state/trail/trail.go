// Package trail is the audit trail: who changed what, and what came of it. A change has two lines of
// JSON. The first is on disk before the change begins, so none can happen unrecorded.
package trail

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/weft-sm/weft/internal/state/statedir"
)

const (
	// FileName is the newest file. Older ones have .1, .2 and so on after it.
	FileName = "weft-trail.jsonl"
	fileSize = 8 << 20
	files    = 8
)

// Outcomes of a change.
const (
	Done = "done"
	// Refused means bad input, and that nothing was changed.
	Refused = "refused"
	Failed  = "failed"
	Running = "running"
	// Unknown means that weft stopped, or stopped waiting, before the change had ended.
	Unknown = "unknown"
)

// An Entry is one change.
type Entry struct {
	Number  uint64    `json:"number"`
	Time    time.Time `json:"time,omitzero"`
	Who     string    `json:"who,omitempty"`
	From    string    `json:"from,omitempty"`
	What    string    `json:"what,omitempty"`
	Outcome string    `json:"outcome,omitempty"`
	Message string    `json:"message,omitempty"`
}

// A Trail is safe for concurrent use. Lines that it cannot write stay in memory until it can.
type Trail struct {
	dir      string
	fileSize int

	// disk is held while the files are used, and mu briefly within that.
	disk   sync.Mutex
	synced uint64

	mu        sync.Mutex
	unwritten []byte
	// first is the first number that this process gave.
	first, last uint64
}

// Open continues the trail in a directory. With "" it is kept in memory.
func Open(dir string) *Trail {
	t := &Trail{dir: dir, fileSize: fileSize}
	_ = t.backward(func(e Entry) bool { // what cannot be read is reported by Last
		t.last = max(t.last, e.Number)
		return e.Outcome != ""
	})
	t.first = t.last + 1
	return t
}

// Begin records a change that is about to be made, and returns its entry. Concurrent calls share
// one sync. After an error the entry is in memory only.
func (t *Trail) Begin(who, from, what string) (Entry, error) {
	t.mu.Lock()
	t.last++
	e := Entry{Number: t.last, Time: time.Now(), Who: who, From: from, What: what}
	t.add(e)
	t.mu.Unlock()

	t.disk.Lock()
	defer t.disk.Unlock()
	if t.synced >= e.Number {
		return e, nil
	}
	return e, t.flush(true)
}

// End records what came of a change. Only a power failure can lose that, so it waits for no sync.
func (t *Trail) End(number uint64, outcome, message string) error {
	t.mu.Lock()
	t.add(Entry{Number: number, Outcome: outcome, Message: message})
	t.mu.Unlock()

	t.disk.Lock()
	defer t.disk.Unlock()
	return t.flush(false)
}

// Flush writes and syncs whatever is not yet on disk.
func (t *Trail) Flush() error {
	t.disk.Lock()
	defer t.disk.Unlock()
	return t.flush(true)
}

func (t *Trail) add(e Entry) {
	line, _ := json.Marshal(e) // it holds only numbers, text and a time
	t.unwritten = append(append(t.unwritten, line...), '\n')
}

func (t *Trail) flush(sync bool) error {
	t.mu.Lock()
	if excess := len(t.unwritten) - t.fileSize; excess > 0 && (t.dir == "" || excess > (files-1)*t.fileSize) {
		_, t.unwritten, _ = bytes.Cut(t.unwritten[excess:], []byte("\n"))
	}
	lines, last := t.unwritten, t.last
	t.mu.Unlock()
	if t.dir == "" || len(lines) == 0 && (!sync || t.synced == last || last < t.first) {
		return nil
	}
	if err := t.append(lines, sync); err != nil {
		return err
	}
	if sync {
		t.synced = last
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.unwritten = t.unwritten[len(lines):]
	return nil
}

func (t *Trail) path(age int) string {
	if age == 0 {
		return filepath.Join(t.dir, FileName)
	}
	return filepath.Join(t.dir, fmt.Sprintf("%s.%d", FileName, age))
}

// append opens the file each time, so that one which was moved away is begun again.
func (t *Trail) append(lines []byte, sync bool) error {
	size := int64(0)
	if info, err := os.Stat(t.path(0)); err == nil {
		size = info.Size()
	}
	if size >= int64(t.fileSize) {
		if err := t.rotate(); err != nil {
			return err
		}
		size = 0
	}
	file, err := os.OpenFile(t.path(0), os.O_RDWR|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	defer file.Close()
	end := []byte("\n")
	if n, _ := file.ReadAt(end, size-1); n == 1 && end[0] != '\n' { // a power failure cut the last line short
		lines = slices.Concat([]byte("\n"), lines)
	}
	if _, err = file.Write(lines); err == nil && sync {
		err = file.Sync()
	}
	switch {
	case err != nil:
		_ = file.Truncate(size) // the lines will be written again
		return err
	case size == 0:
		_ = statedir.Sync(t.dir) // not every file system can
	}
	return nil
}

func (t *Trail) rotate() error {
	if err := statedir.Sync(t.path(0)); err != nil {
		return err
	}
	for age := files - 1; age > 0; age-- {
		if err := os.Rename(t.path(age-1), t.path(age)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

// Last returns the latest changes that keep accepts, at most count of them, the oldest first.
func (t *Trail) Last(count int, keep func(Entry) bool) ([]Entry, error) {
	var found []Entry
	ends := map[uint64]Entry{}
	err := t.backward(func(e Entry) bool {
		if e.Outcome != "" {
			ends[e.Number] = e
			return true
		}
		unended := Unknown
		if e.Number >= t.first {
			unended = Running
		}
		e.Outcome, e.Message = cmp.Or(ends[e.Number].Outcome, unended), ends[e.Number].Message
		delete(ends, e.Number)
		if len(found) < count && keep(e) {
			found = append(found, e)
		}
		return len(found) < count
	})
	slices.Reverse(found)
	return found, err
}

// backward visits lines from the newest, until visit returns false. It skips those that are damaged.
func (t *Trail) backward(visit func(Entry) bool) error {
	unwritten, opened, err := t.snapshot()
	for _, file := range opened {
		defer file.Close()
	}
	for content := unwritten; ; opened = opened[1:] {
		for len(content) > 0 {
			start := bytes.LastIndexByte(content[:len(content)-1], '\n') + 1
			var e Entry
			if json.Unmarshal(content[start:], &e) == nil && e.Number > 0 && !visit(e) {
				return nil
			}
			content = content[:start]
		}
		if len(opened) == 0 {
			return err
		}
		content = make([]byte, opened[0].size)
		if _, err := opened[0].ReadAt(content, 0); err != nil {
			return err
		}
	}
}

type openFile struct {
	*os.File
	size int64
}

// snapshot opens the files as they are, so that reading them holds up no change.
func (t *Trail) snapshot() (unwritten []byte, opened []openFile, err error) {
	t.disk.Lock()
	defer t.disk.Unlock()
	for age := 0; age < files && t.dir != ""; age++ {
		info, absent := os.Stat(t.path(age))
		if absent != nil || !info.Mode().IsRegular() {
			continue
		}
		var file *os.File
		if file, err = os.Open(t.path(age)); err != nil {
			break
		}
		opened = append(opened, openFile{file, info.Size()})
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.unwritten, opened, err
}
