// Package messages holds all that weft's actors are sent, as plain data. Its payloads are internal
// types, so it is of no use to other programs.
package messages

import (
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/weft-sm/weft/hw"
	"github.com/weft-sm/weft/internal/madio/smp"
)

// An Alarm is an actor's own timer going off. It is sent by pointer, and has a size so that no two
// share an address.
type Alarm struct{ _ byte }

// Waiting tells an actor that there is work for it: responses for MAD I/O, Reports or alias GUIDs
// for the SA, joins or leaves for multicast, and shared records for the sweeper.
type Waiting struct{}

// Panic makes the actor that receives it panic. The sweeper passes on one with the GUID of a Switch.
type Panic struct {
	Cause  string
	Switch uint64
}

// Exchange asks the MAD I/O actor to carry out batches. They come back in Exchanged.
type Exchange struct {
	Owner   *actor.PID
	Batches []*smp.Batch
}

// Exchanged returns batches whose ops all have their outcome. It is also the credit for more.
type Exchanged struct{ Batches []*smp.Batch }

// Withdraw asks the MAD I/O actor to send nothing more of what an actor has asked for so far.
type Withdraw struct{ Owner *actor.PID }

// Trap is a trap that has yet to be repressed.
type Trap struct {
	Packet hw.Packet
	At     time.Time
}

// PortChanged says that the local port's device has gone, or is back in its power-on state.
type PortChanged struct{ Present bool }
