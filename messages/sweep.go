package messages

import (
	"time"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/sm/switchstate"
)

// Trap tells the sweeper of a trap that has been repressed.
type Trap struct {
	Notice mad.Notice
	// From is the sender's LID, or 0 for the local node.
	From uint16
	At   time.Time
}

// DoStep asks a switch's actor for one step of a sweep. It is answered with StepDone.
type DoStep struct {
	Generation uint64
	Job        *switchstate.Job
}

// StepDone reports a step to the sweeper.
type StepDone struct {
	Generation uint64
	Outcome    *switchstate.Outcome
}

// SwitchRestarted tells the sweeper that a switch's actor has lost its work and its memory.
type SwitchRestarted struct {
	Keeper int32
	GUID   uint64
}
