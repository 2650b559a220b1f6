package control

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"github.com/coreos/go-systemd/v22/daemon"

	"github.com/weft-sm/weft/hw/mad"
)

const (
	pingInterval = 5 * time.Second
	// stuckAfter is how long the sweeper may leave a ping unanswered and still count as alive.
	stuckAfter = 30 * time.Second
)

// watch pings the sweeper, and feeds systemd's watchdog only when it answers.
func (s *Server) watch() {
	interval := pingInterval
	watchdog, _ := daemon.SdWatchdogEnabled(false)
	if watchdog > 0 {
		interval = min(interval, watchdog/4)
	}
	for {
		s.asked.CompareAndSwap(nil, new(time.Now()))
		// A restart of the sweeper can lose a ping, so none is waited for without end.
		ctx, cancel := context.WithTimeout(s.ctx, interval)
		if s.Commands.Ping(ctx) == nil {
			s.asked.Store(nil)
			if watchdog > 0 {
				notify(daemon.SdNotifyWatchdog)
			}
		}
		<-ctx.Done()
		cancel()
		if s.ctx.Err() != nil {
			return
		}
	}
}

func (s *Server) silence() time.Duration {
	if asked := s.asked.Load(); asked != nil {
		return time.Since(*asked)
	}
	return 0
}

func (s *Server) summary() (text string, ready bool) {
	switch state := s.Status.State(); {
	case state.Up:
		return "master; the subnet is up", true
	case state.SM == mad.SMMaster:
		return "master; the subnet is not fully up", state.Routed
	default:
		return state.SM.String(), state.SM == mad.SMStandby
	}
}

func (s *Server) healthz(w http.ResponseWriter, _ *http.Request) {
	if silence := s.silence(); silence > stuckAfter {
		http.Error(w, fmt.Sprintf("the sweeper has not answered for %v", silence.Round(time.Second)), http.StatusServiceUnavailable)
		return
	}
	fmt.Fprintln(w, "ok")
}

func (s *Server) readyz(w http.ResponseWriter, _ *http.Request) {
	text, ready := s.summary()
	if !ready {
		w.WriteHeader(http.StatusServiceUnavailable)
	}
	fmt.Fprintln(w, text)
}
