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
	return loadTable(d, lidFile, 2, math.MaxUint16, func(n []uint64) LIDRange {
		return LIDRange{uint16(n[0]), uint16(n[1])}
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
	return loadTable(d, keyFile, 1, math.MaxUint64, func(n []uint64) uint64 { return n[0] })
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
	neighbors := map[Cabled]Cabled{}
	err := d.read(neighborFile, func(content []byte) error {
		_, err := textfile.Each(neighborFile, bytes.NewReader(content), maxFileSize, textfile.Uncommented(func(line textfile.Line) error {
			_, n, ok := parseRow("0 "+strings.ReplaceAll(line.Text, ":", " "), math.MaxUint64)
			if !ok || len(n) != 4 || max(n[1], n[3]) > math.MaxUint8 {
				return errors.New("expected GUID:PORT GUID:PORT")
			}
			neighbors[Cabled{n[0], uint8(n[1])}] = Cabled{n[2], uint8(n[3])}
			return nil
		}))
		return err
	})
	if err != nil {
		clear(neighbors)
	}
	return neighbors, err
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

func loadTable[T any](d *Dir, name string, columns int, high uint64, build func([]uint64) T) (map[uint64]T, error) {
	table := map[uint64]T{}
	err := d.read(name, func(content []byte) error {
		_, err := textfile.Each(name, bytes.NewReader(content), maxFileSize, textfile.Uncommented(func(line textfile.Line) error {
			guid, numbers, ok := parseRow(line.Text, high)
			if !ok || len(numbers) != columns {
				// The line is not quoted, since it may hold a key.
				return fmt.Errorf("expected a GUID and %d more numbers", columns)
			}
			table[guid] = build(numbers)
			return nil
		}))
		return err
	})
	if err != nil {
		clear(table)
	}
	return table, err
}

func parseRow(text string, high uint64) (guid uint64, numbers []uint64, ok bool) {
	words := strings.Fields(text)
	guid, err := textfile.Number(words[0], 0, math.MaxUint64)
	for _, word := range words[1:] {
		n, bad := textfile.Number(word, 0, high)
		numbers, err = append(numbers, n), errors.Join(err, bad)
	}
	return guid, numbers, err == nil
}

func saveTable[T any](d *Dir, name string, mode os.FileMode, table map[uint64]T, format func(T) string) error {
	content := []byte{}
	for _, guid := range slices.Sorted(maps.Keys(table)) {
		// OpenSM takes the lines up to an empty one for a single value.
		content = fmt.Appendf(content, "%#016x %s\n\n", guid, format(table[guid]))
	}
	return d.write(name, content, mode, nil)
}
