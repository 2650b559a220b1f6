package control

import (
	"context"
	"time"

	"github.com/coreos/go-systemd/v22/daemon"
)

// readyAtLatest keeps a port without a link from failing the unit, whose start may take 90 s.
const readyAtLatest = time.Minute

// notify does nothing unless systemd started the daemon.
func notify(state string) { _, _ = daemon.SdNotify(false, state) }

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
