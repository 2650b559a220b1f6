package control

import (
	"github.com/weft-sm/weft/internal/operator/inspect"
	"github.com/weft-sm/weft/internal/policy"
	"github.com/weft-sm/weft/internal/subnet"
	"github.com/weft-sm/weft/internal/telemetry/logging"
	"github.com/weft-sm/weft/routing"
)

// follow does what a new snapshot or policy calls for, between sweeps and off the sweeper's goroutine.
func (s *Server) follow() {
	var (
		links  inspect.LinkWatch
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
			s.Status.SetFaults("links", links.Degraded(s.fabric()))
		}
		if seen = net; net == nil || s.Logs.Flags()&logging.FlagRouting == 0 {
			dumped = nil
		} else if net.Plan != nil && net.Plan != dumped {
			dumped = net.Plan
			if _, err := s.fabric().WriteDumps(loaded.Config.DumpDirectory()); err != nil {
				s.log.Warn("no dump files: " + err.Error())
			}
		}
	}
}
