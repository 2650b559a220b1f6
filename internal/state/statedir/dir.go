// Package statedir keeps what must outlive the daemon. Every file is replaced atomically.
package statedir

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/google/renameio/v2"
	"golang.org/x/sys/unix"
)

const (
	stockPath = "/var/cache/opensm"
	// scratchName holds files that are being written, so that a killed daemon's can be swept away.
	scratchName = ".weft-tmp"
	// maxFileSize and maxJournalSize are several times what the largest fabric needs.
	maxFileSize    = 32 << 20
	maxJournalSize = 256 << 20
)

// ErrDamaged marks a file that could not be understood and was set aside.
// The caller reports it and goes on as if there had been none.
var ErrDamaged = errors.New("damaged")

// Path applies the rule for the directory: the option, else $OSM_CACHE_DIR, else OpenSM's default.
func Path(option string) string { return cmp.Or(option, os.Getenv("OSM_CACHE_DIR"), stockPath) }

// A Dir is a state directory. It is safe for concurrent use.
type Dir struct {
	path string
	// opened is false for a directory that is in memory or only looked at.
	opened bool

	mu     sync.Mutex
	lock   lock
	memory map[string][]byte
	stored map[string][sha256.Size]byte
	// inherited stands in for files that could not be copied here.
	inherited map[string][]byte
	// unread holds the files that could not be read, and so are kept when they are replaced.
	unread map[string]bool
}

// Open creates a directory if need be and locks it against a second daemon until Close. It fails
// only if another has it: in a directory that is read-only or full, each save fails until that changes.
func Open(path string) (*Dir, error) {
	d := &Dir{path: path, opened: true, unread: map[string]bool{}, stored: map[string][sha256.Size]byte{}}
	if err := d.lock.acquire(path); errors.Is(err, errInUse) {
		return nil, fmt.Errorf("state directory: %w", err)
	}
	return d, nil
}

// Memory returns a directory that touches no disk.
func Memory() *Dir {
	return &Dir{memory: map[string][]byte{}, stored: map[string][sha256.Size]byte{}}
}

// Inspect returns a directory that can be read while a daemon holds it, and is never changed.
func Inspect(path string) *Dir { return &Dir{path: path, stored: map[string][sha256.Size]byte{}} }

// ReadOnly returns a view through which nothing is changed or set aside.
func (d *Dir) ReadOnly() *Dir {
	d.mu.Lock()
	defer d.mu.Unlock()
	view := Inspect(d.path)
	view.memory, view.inherited = maps.Clone(d.memory), d.inherited
	return view
}

// Copy returns a directory in memory that begins with the same state.
func (d *Dir) Copy() (*Dir, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	other := Memory()
	maps.Copy(other.memory, d.inherited)
	maps.Copy(other.memory, d.memory)
	if d.memory != nil {
		for name, content := range other.memory {
			other.memory[name] = slices.Clip(content) // both may append to their journals
		}
		return other, nil
	}
	for _, name := range stateFiles(d.path) {
		content, err := d.content(name)
		if err != nil {
			return nil, err
		}
		other.memory[name] = content
	}
	return other, nil
}

// Path is where the directory is, or "" for one in memory.
func (d *Dir) Path() string { return d.path }

// Close releases the lock.
func (d *Dir) Close() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.lock.release()
}

// read hands a file's content to decode, unless there is no such file.
func (d *Dir) read(name string, decode func([]byte) error) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	delete(d.stored, name)
	content, err := d.content(name)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ENOTDIR) {
		return nil
	}
	delete(d.unread, name)
	if err != nil {
		if d.opened {
			d.unread[name] = true
		}
		return err
	}
	if len(content) > limitOf(name) {
		err = fmt.Errorf("larger than %d MiB", limitOf(name)>>20)
	} else {
		err = decode(content)
	}
	switch {
	case errors.Is(err, ErrNewer):
		return err
	case err != nil:
		return d.setAside(name, err)
	}
	d.stored[name] = sha256.Sum256(content)
	return nil
}

func limitOf(name string) int {
	if name == journalFile {
		return maxJournalSize
	}
	return maxFileSize
}

func (d *Dir) content(name string) ([]byte, error) {
	if d.memory != nil {
		if content, ok := d.memory[name]; ok {
			return content, nil
		}
		return nil, fs.ErrNotExist
	}
	file, err := os.Open(filepath.Join(d.path, name))
	if content, ok := d.inherited[name]; ok && err != nil {
		return content, nil
	}
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, int64(limitOf(name))+1))
}

func (d *Dir) setAside(name string, cause error) error {
	path := filepath.Join(d.path, name)
	damage := fmt.Errorf("%s is %w (%w)", path, ErrDamaged, cause)
	if !d.opened {
		return damage
	}
	if err := os.Rename(path, path+".damaged"); err != nil {
		return fmt.Errorf("%w and could not be set aside: %w", damage, err)
	}
	return fmt.Errorf("%w and was set aside as %s.damaged", damage, name)
}

// write replaces a file, unless it has that content already. A non-nil permit may veto the change
// after seeing the present content.
func (d *Dir) write(name string, content []byte, mode os.FileMode, permit func(old []byte) error) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	sum := sha256.Sum256(content)
	if d.stored[name] == sum && d.exists(name) {
		return nil
	}
	if len(content) > limitOf(name) {
		return fmt.Errorf("%s would be larger than %d MiB", filepath.Join(d.path, name), limitOf(name)>>20)
	}
	if permit != nil {
		if old, err := d.content(name); err == nil {
			if err := permit(old); err != nil {
				return err
			}
		}
	}
	if path := filepath.Join(d.path, name); d.unread[name] {
		if err := os.Rename(path, path+".damaged"); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		delete(d.unread, name)
	}
	if d.memory != nil {
		d.memory[name] = content
	} else if err := d.replace(name, content, mode); err != nil {
		return fmt.Errorf("saving %s: %w", filepath.Join(d.path, name), err)
	}
	d.stored[name] = sum
	return nil
}

// Cause returns the root of an error in saving, without the names of temporary files, which differ at each try.
func Cause(err error) error {
	for errors.Unwrap(err) != nil {
		err = errors.Unwrap(err)
	}
	return err
}

func (d *Dir) exists(name string) bool {
	if d.memory != nil {
		return d.memory[name] != nil
	}
	_, err := os.Lstat(filepath.Join(d.path, name))
	return err == nil
}

func (d *Dir) replace(name string, content []byte, mode os.FileMode) error {
	if !d.opened {
		return fs.ErrPermission
	}
	if err := d.lock.acquire(d.path); err != nil {
		return err
	}
	scratch := filepath.Join(d.path, scratchName)
	if err := os.MkdirAll(scratch, 0o700); err != nil {
		return err
	}
	defer os.Remove(scratch)
	return Replace(filepath.Join(d.path, name), content, mode, scratch)
}

// Replace writes a file whole or not at all, by way of a scratch directory. Unlike renameio.WriteFile,
// it does not keep the permissions of the file that it replaces.
func Replace(path string, content []byte, mode os.FileMode, scratch string) error {
	pending, err := renameio.NewPendingFile(path, renameio.WithTempDir(scratch), renameio.WithStaticPermissions(mode))
	if err != nil {
		return err
	}
	defer func() { _ = pending.Cleanup() }()
	if _, err := pending.Write(content); err != nil {
		return err
	}
	if err := pending.CloseAtomicallyReplace(); err != nil {
		return err
	}
	// A key is set on a port only once the rename would survive a power failure.
	return Sync(filepath.Dir(path))
}

// Sync returns once a file, or a directory's entries, would survive a power failure.
func Sync(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	return file.Sync()
}
