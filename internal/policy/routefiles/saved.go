package routefiles

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/text/textfile"
	"github.com/weft-sm/weft/routing"
)

const (
	// maxSavedBytes limits the memory for what dumps hold. The largest fabric's tables take a fifth of it.
	maxSavedBytes = 1 << 30
	// maxDumpSize allows a long line for each of those entries.
	maxDumpSize = 256 * maxSavedBytes
)

// A dumpReader collects the sections of dumps, one for each switch.
type dumpReader struct {
	routing.SavedRoutes
	// guid is the switch of the section that is open, or 0.
	guid  uint64
	bytes int
}

// scan streams a file, since a dump can take gigabytes.
func scan(path string, visit func(textfile.Line) error) (last textfile.Position, err error) {
	file, err := os.Open(path)
	if err != nil {
		return last, err
	}
	defer file.Close()
	return textfile.EachPrinted(path, file, maxDumpSize, func(line textfile.Line) error {
		if line.Text[0] == '#' {
			return nil
		}
		return visit(line)
	})
}

// readLID reads the LID that begins a line, and notes its owner if the rest of the line names one.
func (r *dumpReader) readLID(word, rest string) (uint16, error) {
	if r.guid == 0 {
		return 0, errors.New("this entry follows no switch's heading")
	}
	lid, err := textfile.Number(word, 0, mad.MaxUnicastLID)
	if err != nil {
		return 0, fmt.Errorf("LID: %w", err)
	}
	owner, err := guidAfter(rest, "portguid")
	if err != nil || owner == 0 {
		return uint16(lid), err
	}
	if old := r.Owners[uint16(lid)]; old == 0 {
		r.Owners[uint16(lid)] = owner
	} else if old != owner {
		return 0, fmt.Errorf("an earlier line gives LID %#04x to port %#016x", lid, old)
	}
	return uint16(lid), nil
}

func (r *dumpReader) spend(bytes int) error {
	r.bytes += bytes
	if r.bytes > maxSavedBytes {
		return fmt.Errorf("the dump holds more than the limit of %d MiB", maxSavedBytes>>20)
	}
	return nil
}

// guidAfter returns the GUID that follows a word, or 0 if the word is not there.
func guidAfter(text, word string) (uint64, error) {
	for text != "" {
		var next string
		if next, text = textfile.FirstWord(text); strings.EqualFold(next, word) {
			value, _ := textfile.FirstWord(text)
			return textfile.Number(strings.TrimRight(value, ":)"), 0, 1<<64-1)
		}
	}
	return 0, nil
}

// readHops reads OpenSM's opensm-lid-matrix.dump.
func readHops(path string) (routing.SavedRoutes, error) {
	r := dumpReader{SavedRoutes: routing.SavedRoutes{Hops: map[uint64]map[uint16][]uint8{}, Owners: map[uint16]uint64{}}}
	if _, err := scan(path, r.readHopsLine); err != nil {
		return routing.SavedRoutes{}, err
	}
	if len(r.Hops) == 0 {
		return routing.SavedRoutes{}, fmt.Errorf(`%s: no matrix begins with "Switch: guid"`, path)
	}
	return r.SavedRoutes, nil
}

func (r *dumpReader) readHopsLine(line textfile.Line) (err error) {
	const entryOverhead = 64
	first, rest := textfile.FirstWord(line.Text)
	if strings.EqualFold(first, "Switch:") {
		if r.guid, err = guidAfter(rest, "guid"); err != nil || r.guid == 0 {
			return errors.Join(errors.New("the heading lacks the switch's GUID"), err)
		}
		if r.Hops[r.guid] != nil {
			return fmt.Errorf("a second matrix for switch %#016x", r.guid)
		}
		r.Hops[r.guid] = map[uint16][]uint8{}
		return r.spend(entryOverhead)
	}
	lid, err := r.readLID(strings.TrimSuffix(first, ":"), rest)
	if err != nil {
		return err
	}
	list, _, _ := strings.Cut(rest, "#")
	var counts []uint8
	for word := range strings.FieldsSeq(list) {
		count, err := strconv.ParseUint(word, 16, 8)
		if err != nil {
			return fmt.Errorf("%s is not a hop count from 00 to ff", textfile.Quote(word))
		}
		counts = append(counts, uint8(count))
	}
	if len(counts) == 0 || len(counts) > maxPort+1 {
		return fmt.Errorf("%d hop counts; give one for each port, from port 0 on", len(counts))
	}
	r.Hops[r.guid][lid] = counts
	return r.spend(entryOverhead + len(counts))
}
