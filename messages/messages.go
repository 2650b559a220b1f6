// Package messages holds the plain data that weft's actors send each other. Its payloads are
// internal types, so it is of no use to other programs.
package messages

import (
	"github.com/asynkron/protoactor-go/actor"

	"github.com/weft-sm/weft/hw"
	"github.com/weft-sm/weft/internal/madio/smp"
)

// Exchange asks the MAD I/O actor to carry out batches. They come back in Exchanged.
type Exchange struct {
	Owner   *actor.PID
	Batches []*smp.Batch
}

// Exchanged returns batches whose ops all have their outcome. It is also the credit for more.
type Exchanged struct{ Batches []*smp.Batch }

// Withdraw asks the MAD I/O actor to send nothing more of what an actor has asked for so far.
type Withdraw struct{ Owner *actor.PID }

// Received carries packets that have arrived, and passes their buffers on.
type Received struct{ Packets []hw.Packet }

// PortChanged says that the local port's device has gone, or is back in its power-on state.
type PortChanged struct{ Present bool }
