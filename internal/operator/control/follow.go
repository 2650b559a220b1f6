package control

import (
	"context"
	"fmt"
	"time"

	"github.com/weft-sm/weft/internal/operator/export"
	"github.com/weft-sm/weft/internal/policy"
	"github.com/weft-sm/weft/internal/state/statedir"
	"github.com/weft-sm/weft/internal/subnet"
	"github.com/weft-sm/weft/internal/telemetry/logging"
	"github.com/weft-sm/weft/routing"
)

// follow does what a new snapshot or policy calls for, between sweeps and off the sweeper's goroutine.
func (s *Server) follow() {
	var (
		seen   *subnet.Subnet
		loaded *policy.Policy
		dumped *routing.Plan
	)
	for stopping := false; !stopping; {
		stopping = s.Status.Wait(s.ctx, func() bool {
			return (s.Status.Subnet() != seen || s.Status.Policy() != loaded) && s.Status.State().Phase == ""
		}) != nil
		net := s.Status.Subnet()
		loaded = s.Status.Policy()
		s.Logs.SetFlags(loaded.Config.LogFlags)
		if net != seen {
			s.findSlowSwitches()
		}
		if seen = net; net == nil || s.Logs.Flags()&logging.FlagRouting == 0 {
			dumped = nil
		} else if net.Plan != nil && net.Plan != dumped {
			dumped = net.Plan
			if _, err := export.WriteDumps(s.fabric(), loaded.Config.DumpDirectory()); err != nil {
				s.log.Warn("no dump files: " + err.Error())
			}
		}
	}
}

// watchState keeps a standing fault for as long as the state directory cannot record the policy in force, or the trail.
// A standby saves nothing else, and a master nothing that is unchanged, so neither would notice.
func (s *Server) watchState() {
	const retry = 10 * time.Second
	for {
		p := s.Status.Policy()
		err := p.Record(s.State)
		var faults []subnet.Fault
		if err != nil {
			faults = []subnet.Fault{{Kind: "stored_state", Message: fmt.Sprintf("the policy in force cannot be recorded in %s: %v", s.State.Path(), statedir.Cause(err))}}
		}
		s.Status.SetFaults("recording the policy", faults)
		s.reportTrail(s.trail.Flush())
		ctx, cancel := context.WithTimeout(s.ctx, retry)
		_ = s.Status.Wait(ctx, func() bool { return s.Status.Policy() != p }) // or it is time to try again
		cancel()
		if s.ctx.Err() != nil {
			return
		}
	}
}
