package sweep

import (
	"github.com/weft-sm/weft/internal/sm/linkpolicy"
	"github.com/weft-sm/weft/internal/state/shared"
	"github.com/weft-sm/weft/internal/state/statedir"
	"github.com/weft-sm/weft/internal/telemetry/status"
)

// importFiles moves into the shared records what earlier releases kept in files of its own.
func importFiles(dir *statedir.Dir, records *shared.Store) []error {
	type drainedFile struct {
		Places []struct {
			GUID statedir.Hex `json:"guid"`
			Port uint8        `json:"port"`
		} `json:"places"`
	}
	type marksFile struct {
		Slots map[statedir.Hex]int `json:"slots_used"`
	}
	type slsFile struct {
		Sets [][]byte `json:"sets"`
	}
	return []error{
		importFile(dir, records, "drained", func(tx *shared.Tx, f *drainedFile) {
			for _, p := range f.Places {
				linkpolicy.RecordDrain(tx, status.Place{GUID: uint64(p.GUID), Port: p.Port})
			}
		}),
		importFile(dir, records, "pkey-marks", func(tx *shared.Tx, f *marksFile) {
			for guid, used := range f.Slots {
				marks.Put(tx, guid.String(), used)
			}
		}),
		importFile(dir, records, "sls", func(tx *shared.Tx, f *slsFile) { sls.Put(tx, inUse, f.Sets) }),
	}
}

func importFile[T any](dir *statedir.Dir, records *shared.Store, name string, enter func(*shared.Tx, *T)) error {
	var content *T
	if err := load(dir, name, &content); err != nil || content == nil {
		return err
	}
	records.Note(func(tx *shared.Tx) { enter(tx, content) })
	if records.Sync() == nil { // or else that is a fault, and the file is read again at the next start
		return dir.Remove(name)
	}
	return nil
}
