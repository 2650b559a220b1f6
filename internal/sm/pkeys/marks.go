package pkeys

import (
	"github.com/weft-sm/weft/internal/state/statedir"
)

const (
	marksName = "pkey-marks"
	// maxMarks is twice the ports of the largest fabric, since ports that leave keep their marks.
	maxMarks = 100_000
)

// Marks remembers how many slots each port has ever used, where its table no longer shows that
// because its last keys were removed. The zero value is ready.
type Marks struct {
	byGUID  map[statedir.Hex]int
	changed bool
}

type marksRecord struct {
	Slots map[statedir.Hex]int `json:"slots_used"`
}

// LoadMarks returns the marks that Save stored. After an error they are empty, but usable.
func LoadMarks(state *statedir.Dir) (*Marks, error) {
	var stored marksRecord
	if err := state.Load(marksName, &stored); err != nil {
		return new(Marks), err
	}
	return &Marks{byGUID: stored.Slots}, nil
}

// Save stores the marks if they have changed.
func (m *Marks) Save(state *statedir.Dir) error {
	if !m.changed {
		return nil
	}
	err := state.Save(marksName, marksRecord{m.byGUID})
	m.changed = err != nil
	return err
}

// Used returns a port's mark, or 0.
func (m *Marks) Used(guid uint64) int {
	return m.byGUID[statedir.Hex(guid)]
}

// set records that a port has used some slots, and is about to get a table of some length.
func (m *Marks) set(port uint64, used, length int) {
	guid := statedir.Hex(port)
	old, marked := m.byGUID[guid]
	switch {
	case marked && used == 0:
		delete(m.byGUID, guid)
	case used > length && used != old && (marked || len(m.byGUID) < maxMarks):
		if m.byGUID == nil {
			m.byGUID = map[statedir.Hex]int{}
		}
		m.byGUID[guid] = used
	default:
		return
	}
	m.changed = true
}
