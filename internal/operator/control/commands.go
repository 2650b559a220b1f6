// Package control serves the operator: the JSON API on the control socket, the read-only
// listener, and the console. It reads the status, and passes commands to the sweeper.
package control

import (
	"context"

	"github.com/weft-sm/weft/internal/operator/api"
	"github.com/weft-sm/weft/internal/policy"
	"github.com/weft-sm/weft/internal/telemetry/status"
)

// Commands is what an operator can make the daemon do. Each method waits for its outcome or for
// the context to end, and its error is shown to the operator as it is. An error wrapped with
// exit.BadInput is the fault of an argument or a file. Any goroutine may call them.
type Commands interface {
	Tenants
	Jobs
	// Ping returns once the sweeper has handled a message. The watchdog relies on it.
	Ping(ctx context.Context) error
	// Resweep runs a full or a light sweep.
	Resweep(ctx context.Context, light bool) error
	// Reroute replaces the routes in use with fresh ones.
	Reroute(ctx context.Context) error
	// Rebalance moves those that it is worth moving.
	Rebalance(ctx context.Context) error
	// SetSweeping turns the sweeps that the operator has not asked for on or off.
	SetSweeping(ctx context.Context, on bool) error
	// SetPriority changes the manager's priority, from 0 to 15.
	SetPriority(ctx context.Context, priority uint8) error
	// PreviewTakeover reads the fabric, and says what this manager would write to it if it became master.
	PreviewTakeover(ctx context.Context) (api.TakeoverPreview, error)
	// UpdateDescriptions reads every node's description again.
	UpdateDescriptions(ctx context.Context) error
	// Reload reads the configuration and policy files, and returns once the fabric has them.
	Reload(ctx context.Context) error
	// ReadPolicy returns the one that Reload would put in force, and changes nothing.
	ReadPolicy() (*policy.Policy, error)
	// Drain returns once no route that can avoid a cable or switch uses it.
	Drain(ctx context.Context, place status.Place) error
	// Undrain takes a place as State.Drained lists it, and lets routes use it again.
	Undrain(ctx context.Context, place status.Place) error
	// Disable stores that a switch's port is to be off, and returns once a sweep has drained it and turned it off, or failed to.
	Disable(ctx context.Context, place status.Place, by, reason string) error
	// Enable undoes that, whoever has disabled the port.
	Enable(ctx context.Context, place status.Place) error
	// Pardon forgets the evidence against the cables at a place, or only what their counters have shown.
	Pardon(ctx context.Context, place status.Place, errorsOnly bool) error
	// Set changes one option of the running daemon, named as in the configuration file.
	Set(ctx context.Context, name, value string) error
}
