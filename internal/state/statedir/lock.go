package statedir

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

const lockName = "weft.lock"

var errInUse = errors.New("in use by another weft")

// A lock keeps a second daemon out of a directory.
type lock struct {
	// folder is locked where the file cannot be opened. It is no first choice, since any user may lock it.
	file, folder *os.File
}

// acquire returns nil once it has the lock that allows writing.
func (l *lock) acquire(path string) (err error) {
	if l.file != nil {
		return nil
	}
	name := filepath.Join(path, lockName)
	if err := os.MkdirAll(path, 0o755); err != nil {
		return err
	}
	l.file, err = openLocked(name, os.O_RDWR|os.O_CREATE)
	switch {
	case errors.Is(err, errInUse):
		return inUse(path)
	case err == nil:
		// Neither is needed to manage the fabric, and a full disk must not stop that.
		_ = os.RemoveAll(filepath.Join(path, scratchName))
		if l.file.Truncate(0) == nil {
			_, _ = l.file.WriteString(strconv.Itoa(os.Getpid()) + "\n")
		}
	case l.folder == nil:
		var refusal error
		l.folder, refusal = openLocked(path, os.O_RDONLY)
		if errors.Is(refusal, errInUse) {
			return inUse(path)
		}
	}
	return err
}

func openLocked(name string, flags int) (*os.File, error) {
	file, err := os.OpenFile(name, flags, 0o600)
	if err != nil {
		return nil, err
	}
	err = unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB)
	if err == nil {
		return file, nil
	}
	file.Close()
	if errors.Is(err, unix.EWOULDBLOCK) {
		err = errInUse
	}
	return nil, &fs.PathError{Op: "lock", Path: name, Err: err}
}

func inUse(path string) error {
	process := ""
	if pid, _ := os.ReadFile(filepath.Join(path, lockName)); len(pid) > 0 {
		process = fmt.Sprintf(" (process %.20s)", strings.TrimSpace(string(pid)))
	}
	return fmt.Errorf("%s is %w%s; give each its own -g or --state-dir", path, errInUse, process)
}

func (l *lock) release() (err error) {
	for _, file := range []*os.File{l.file, l.folder} {
		if file != nil {
			err = errors.Join(err, file.Close())
		}
	}
	return err
}
