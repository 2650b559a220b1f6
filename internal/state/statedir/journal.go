package statedir

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

const (
	journalName = "shared"
	journalFile = "weft-" + journalName + ".json"
)

// A Journal is the one file that grows by a line for each change, so that a change costs what it
// holds. It is for one goroutine at a time.
type Journal struct {
	dir *Dir
	// size is 0 while the file cannot be trusted to end in a whole line, and first is that of its first line.
	size, first int
	newer       error
}

// OpenJournal hands visit each entry, up to one that is damaged. The journal is usable after an error.
func (d *Dir) OpenJournal(visit func(entry []byte) error) (*Journal, error) {
	j := &Journal{dir: d}
	err := d.read(journalFile, func(content []byte) error {
		for line := range bytes.Lines(content) {
			if j.first > 0 && !bytes.HasSuffix(line, []byte("\n")) {
				return nil // the daemon died before this one counted
			}
			entry, err := d.unwrap(journalName, line)
			if err == nil {
				err = visit(entry)
			}
			if err != nil {
				return err
			}
			if j.first == 0 {
				j.first = len(line)
			}
		}
		if len(content) == 0 {
			return errors.New("empty")
		}
		if bytes.HasSuffix(content, []byte("\n")) {
			j.size = len(content)
		}
		return nil
	})
	if errors.Is(err, ErrNewer) {
		j.newer = err
	}
	return j, err
}

// Appendable is false when the next entry has to stand for all the others: the file is missing,
// in doubt, or mostly history.
func (j *Journal) Appendable() bool {
	const slack = 1 << 20
	if j.size == 0 || j.size > 2*j.first+slack {
		return false
	}
	info, err := os.Stat(j.dir.File(journalName))
	return j.dir.memory != nil || err == nil && info.Size() == int64(j.size)
}

// Replace leaves one entry, which is a line of JSON.
func (j *Journal) Replace(entry []byte) error {
	if j.size = 0; j.newer != nil {
		return j.newer
	}
	line := wrap(entry)
	err := j.dir.write(journalFile, line, 0o600, nil)
	if err == nil {
		j.size, j.first = len(line), len(line)
	}
	return err
}

// Append returns once an entry would survive a power failure.
func (j *Journal) Append(entry []byte) error {
	line := wrap(entry)
	err := j.dir.append(journalFile, line, j.size)
	if j.size += len(line); err != nil {
		j.size = 0
	}
	return err
}

func (d *Dir) append(name string, line []byte, size int) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	delete(d.stored, name)
	if d.memory != nil {
		d.memory[name] = append(d.memory[name], line...)
		return nil
	}
	if !d.opened {
		return fs.ErrPermission
	}
	file, err := os.OpenFile(filepath.Join(d.path, name), os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	if _, err = file.Write(line); err == nil {
		err = file.Sync()
	}
	if err != nil {
		_ = file.Truncate(int64(size)) // so that what was refused does not count after a restart
	}
	return err
}
