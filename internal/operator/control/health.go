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
	// readyAtLatest keeps a port without a link from failing the unit, whose start may take 90 s.
	readyAtLatest = time.Minute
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

// notify does nothing unless systemd started the daemon.
func notify(state string) { _, _ = daemon.SdNotify(false, state) }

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

// reportToSystemd keeps the unit's status line current. The unit is ready once the first sweep
// has ended, however well, so that a fault in the fabric does not get its manager restarted.
func (s *Server) reportToSystemd() {
	defer notify(daemon.SdNotifyStopping)
	starting, cancel := context.WithTimeout(s.ctx, readyAtLatest)
	defer cancel()
	_ = s.Status.Wait(starting, func() bool { // running out of time is one way to be ready
		_, ready := s.summary()
		return ready || len(s.Status.Sweeps()) > 0
	})
	for message := daemon.SdNotifyReady + "\nSTATUS="; s.ctx.Err() == nil; message = "STATUS=" {
		told, _ := s.summary()
		notify(message + told)
		_ = s.Status.Wait(s.ctx, func() bool {
			text, _ := s.summary()
			return text != told
		})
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
