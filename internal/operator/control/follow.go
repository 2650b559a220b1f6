package control

import (
	"github.com/weft-sm/weft/internal/operator/inspect"
	"github.com/weft-sm/weft/internal/telemetry/logging"
	"github.com/weft-sm/weft/internal/telemetry/status"
)

// follow does what a new view calls for, between sweeps and off the sweeper's goroutine.
func (s *Server) follow() {
	seen, links := &board.View{}, new(inspect.LinkWatch)
	for stopping := false; !stopping; {
		stopping = s.Board.Wait(s.ctx, func() bool { return s.Board.View() != seen && s.Board.State().Phase == "" }) != nil
		view := s.Board.View()
		s.Logs.SetFlags(view.Policy.Config.LogFlags)
		if view.Subnet != seen.Subnet {
			s.Board.SetFaults("links", links.Degraded(s.fabric()))
		}
		if s.Logs.Flags()&logging.FlagRouting != 0 && view.Plan != nil && (view.Plan != seen.Plan || seen.Policy.Config.LogFlags != s.Logs.Flags()) {
			if _, err := s.fabric().WriteDumps(view.Policy.Config.DumpDirectory(), s.SA.Groups()); err != nil {
				s.log.Warn("no dump files: " + err.Error())
			}
		}
		seen = view
	}
}
