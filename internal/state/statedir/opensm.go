package statedir

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/weft-sm/weft/internal/text/textfile"
)

const (
	lidFile      = "guid2lid"
	keyFile      = "guid2mkey"
	neighborFile = "neighbors"
)

// A LIDRange is the first and last LID of a port.
type LIDRange struct {
	First uint16 `json:"first"`
	Last  uint16 `json:"last"`
}

// LoadLIDs reads guid2lid, by port GUID. The map is never nil, and is empty after an error.
// Whether its ranges suit the fabric is for the caller to judge.
func (d *Dir) LoadLIDs() (map[uint64]LIDRange, error) {
	return loadTable(d, lidFile, "a GUID and 2 more numbers", func(line string) (uint64, LIDRange, bool) {
		n, ok := parseRow(line, math.MaxUint64, math.MaxUint16, math.MaxUint16)
		return n[0], LIDRange{uint16(n[1]), uint16(n[2])}, ok
	})
}

// SaveLIDs writes guid2lid.
func (d *Dir) SaveLIDs(lids map[uint64]LIDRange) error {
	return saveTable(d, lidFile, 0o644, lids, func(r LIDRange) string { return fmt.Sprintf("%#04x %#04x", r.First, r.Last) })
}

// LoadMKeys reads guid2mkey, by port GUID. The map is never nil, and is empty after an error.
func (d *Dir) LoadMKeys() (map[uint64]uint64, error) {
	if d.opened {
		// OpenSM leaves the file readable by all. If it is another user's, the next save replaces it.
		_ = os.Chmod(filepath.Join(d.path, keyFile), 0o600)
	}
	return loadTable(d, keyFile, "a GUID and 1 more numbers", func(line string) (guid, key uint64, ok bool) {
		n, ok := parseRow(line, math.MaxUint64, math.MaxUint64)
		return n[0], n[1], ok
	})
}

// SaveMKeys writes guid2mkey, which only its owner can read.
func (d *Dir) SaveMKeys(keys map[uint64]uint64) error {
	return saveTable(d, keyFile, 0o600, keys, func(key uint64) string { return fmt.Sprintf("%#016x", key) })
}

// A Cabled is one end of a cable: the GUID of a port, or of its switch's port 0, and its number.
type Cabled struct {
	GUID uint64
	Port uint8
}

// LoadNeighbors reads the file in which OpenSM keeps the far end of each cable.
func (d *Dir) LoadNeighbors() (map[Cabled]Cabled, error) {
	return loadTable(d, neighborFile, "GUID:PORT GUID:PORT", func(line string) (near, far Cabled, ok bool) {
		n, ok := parseRow(strings.ReplaceAll(line, ":", " "), math.MaxUint64, math.MaxUint8, math.MaxUint64, math.MaxUint8)
		return Cabled{n[0], uint8(n[1])}, Cabled{n[2], uint8(n[3])}, ok
	})
}

// SaveNeighbors writes that file.
func (d *Dir) SaveNeighbors(neighbors map[Cabled]Cabled) error {
	var lines []string
	for near, far := range neighbors {
		lines = append(lines, fmt.Sprintf("%#016x:%d %#016x:%d\n\n", near.GUID, near.Port, far.GUID, far.Port))
	}
	slices.Sort(lines)
	return d.write(neighborFile, []byte(strings.Join(lines, "")), 0o644, nil)
}

func loadTable[K comparable, V any](d *Dir, name, form string, parse func(line string) (K, V, bool)) (map[K]V, error) {
	table := map[K]V{}
	err := d.read(name, func(content []byte) error {
		_, err := textfile.Each(name, bytes.NewReader(content), maxFileSize, textfile.Uncommented(func(line textfile.Line) error {
			key, value, ok := parse(line.Text)
			if !ok {
				return errors.New("expected " + form) // the line is not quoted, since it may hold a key
			}
			table[key] = value
			return nil
		}))
		return err
	})
	if err != nil {
		clear(table)
	}
	return table, err
}

// parseRow returns a number for each limit, even if the line is not that.
func parseRow(line string, limits ...uint64) (numbers []uint64, ok bool) {
	words, numbers := strings.Fields(line), make([]uint64, len(limits))
	var err error
	for i := 0; i < min(len(words), len(limits)) && err == nil; i++ {
		numbers[i], err = textfile.Number(words[i], 0, limits[i])
	}
	return numbers, err == nil && len(words) == len(limits)
}

func saveTable[T any](d *Dir, name string, mode os.FileMode, table map[uint64]T, format func(T) string) error {
	content := []byte{}
	for _, guid := range slices.Sorted(maps.Keys(table)) {
		// OpenSM takes the lines up to an empty one for a single value.
		content = fmt.Appendf(content, "%#016x %s\n\n", guid, format(table[guid]))
	}
	return d.write(name, content, mode, nil)
}
