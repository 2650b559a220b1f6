package statedir

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
)

// version is the format of all of weft's own files. Adding a field does not change it.
const version = 1

// ErrNewer marks a file that a later weft wrote. It is neither read nor overwritten.
var ErrNewer = errors.New("written by a newer weft")

type envelope struct {
	Version int             `json:"version"`
	Data    json.RawMessage `json:"data"`
}

func fileName(name string) string { return "weft-" + name + ".json" }

// File is the path of the file that Load and Save use for a name.
func (d *Dir) File(name string) string { return filepath.Join(d.path, fileName(name)) }

// Load fills v from one of weft's own files, and leaves it alone if there is none.
// After an error, v must be discarded.
func (d *Dir) Load(name string, v any) error {
	return d.read(fileName(name), func(content []byte) error {
		data, err := d.unwrap(name, content)
		if err != nil {
			return err
		}
		return json.Unmarshal(data, v)
	})
}

// Save stores v as JSON, in a file that only its owner can read.
func (d *Dir) Save(name string, v any) error {
	data, err := json.Marshal(v)
	if err != nil {
		return err
	}
	return d.write(fileName(name), wrap(data), 0o600, func(old []byte) error {
		if _, err := d.unwrap(name, old); errors.Is(err, ErrNewer) {
			return err
		}
		return nil
	})
}

// Remove deletes one of weft's own files, if it is there.
func (d *Dir) Remove(name string) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	delete(d.memory, fileName(name))
	if !d.opened || !d.exists(fileName(name)) {
		return nil
	}
	return os.Remove(d.File(name))
}

func wrap(data []byte) []byte {
	return fmt.Appendf(nil, "{\"version\":%d,\"data\":%s}\n", version, data)
}

func (d *Dir) unwrap(name string, content []byte) (json.RawMessage, error) {
	var e envelope
	switch err := json.Unmarshal(content, &e); {
	case err != nil:
		return nil, err
	case e.Version > version:
		return nil, fmt.Errorf("%s was %w (format %d); upgrade, or remove the file", d.File(name), ErrNewer, e.Version)
	case e.Version < 1:
		return nil, errors.New("no format version")
	}
	return e.Data, nil
}

// A Hex is a GUID or a key, written as people know it.
type Hex uint64

func (h Hex) String() string { return fmt.Sprintf("%#016x", uint64(h)) }

// MarshalText implements encoding.TextMarshaler.
func (h Hex) MarshalText() ([]byte, error) { return []byte(h.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (h *Hex) UnmarshalText(text []byte) error {
	v, err := strconv.ParseUint(string(text), 0, 64)
	*h = Hex(v)
	if err != nil {
		return errors.New("a GUID or key is not a number") // it is not quoted, since it may be a key
	}
	return nil
}
