package control

import (
	"github.com/weft-sm/weft/internal/board"
)

// follow does what a new view calls for, between sweeps and off the sweeper's goroutine.
func (s *Server) follow() {
	var seen *board.View
	for stopping := false; !stopping; {
		stopping = s.Board.Wait(s.ctx, func() bool { return s.Board.View() != seen && s.Board.State().Phase == "" }) != nil
		view := s.Board.View()
		s.Logs.SetFlags(view.Policy.Config.LogFlags)
		if view.Subnet != nil && (seen == nil || view.Subnet != seen.Subnet) {
			s.Board.SetFaults("links", s.fabric().DegradedLinks())
		}
		seen = view
	}
}
