package messages

import (
	"github.com/weft-sm/weft/internal/sm/sweep"
	"github.com/weft-sm/weft/internal/telemetry/status"
)

// These are an operator's commands to the sweeper. Each gets one outcome on Done, which has room for it.
type (
	Ping  struct{ Done chan<- error }
	Sweep struct {
		Request sweep.Request
		Done    chan<- error
	}
	Pause struct {
		On   bool
		Done chan<- error
	}
	// Stored says that shared records have been changed. Done hears when the fabric has followed them,
	// and with Multicast when its multicast tables have too: the sweeper then passes the message on.
	// With Balanced it waits for the rebalance that they call for.
	Stored struct {
		Multicast, Balanced bool
		Done                chan<- error
	}
	// Fit says that a job has been stored. Done hears when its routes are installed.
	Fit struct{ Done chan<- error }
	// Pardon forgets the evidence against the cables at a place, or only their errors.
	Pardon struct {
		Place      status.Place
		ErrorsOnly bool
		Done       chan<- error
	}
	// Apply says that the policy has been replaced, and Reload that its files were read for that.
	Apply struct {
		Cause  string
		Reload bool
		Done   chan<- error
	}
	// Resign stops the sweeper, which passes it on for the election actor to hand over.
	Resign struct{ Done chan<- error }
)
