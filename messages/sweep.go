package messages

import (
	"github.com/asynkron/protoactor-go/actor"

	"github.com/weft-sm/weft/internal/perfmgr"
	"github.com/weft-sm/weft/internal/sm/sweep"
	"github.com/weft-sm/weft/internal/sm/switchstate"
	"github.com/weft-sm/weft/internal/subnet"
)

// SweepBegan says that a sweep is under way.
type SweepBegan struct{}

// SweepEnded says that it is over. Subnet is nil unless this manager is master.
type SweepEnded struct{ Subnet *subnet.Subnet }

// LastSweep asks the follow-up actor to end a run with --once, with an error or none, when it has done
// its work. Subnet is nil unless this manager is master.
type LastSweep struct {
	Subnet *subnet.Subnet
	Err    error
}

// Published gives the multicast actor the master's latest snapshot, or with nil takes it away.
// During a bring-up the election gets it too.
type Published struct {
	Subnet *subnet.Subnet
	// Switches holds the switch actors by node index.
	Switches []*actor.PID
}

// DoStep asks a switch's actor for one step. It is answered with StepDone, unless From is nil.
type DoStep struct {
	From       *actor.PID
	Generation uint64
	Job        switchstate.Job
}

// StepDone reports a step.
type StepDone struct {
	Generation uint64
	Outcome    *switchstate.Outcome
}

// SwitchRestarted tells the sweeper that a switch's actor has lost its work and its memory.
type SwitchRestarted struct{ Switch int32 }

// Computed tells the sweeper that the calculation for which its sweep waits has ended.
type Computed struct{ Generation uint64 }

// Proposed tells the sweeper how routes could be improved.
type Proposed struct {
	Generation uint64
	sweep.Proposed
}

// Surveyed tells the sweeper what a survey of the routes has found.
type Surveyed struct {
	Generation uint64
	Faults     []subnet.Fault
}

// Polled gives the sweeper the counters that a poll has found over their limits.
type Polled struct{ Excesses []perfmgr.Excess }
