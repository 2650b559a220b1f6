package control

import (
	"context"
	"errors"
	"net/url"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/operator/api"
)

// takeoverRoutes are for the daemon's owner, since a preview reads the whole fabric.
func (s *Server) takeoverRoutes() []route {
	return []route{query("preview", "What this standby would write if it became master", s.previewTakeover).socketOnly()}
}

func (s *Server) previewTakeover(ctx context.Context, _ url.Values) (api.TakeoverPreview, error) {
	isStandby := func() bool { return s.Status.State().SM == mad.SMStandby }
	if !isStandby() {
		return api.TakeoverPreview{}, errors.New("only a standby has a takeover to preview, and this manager is " + s.Status.State().SM.String())
	}
	if !s.previewing.TryLock() {
		return api.TakeoverPreview{}, errors.New("another preview is running")
	}
	defer s.previewing.Unlock()
	// A real takeover must not share the port and the processors with it.
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go func() {
		_ = s.Status.Wait(ctx, func() bool { return !isStandby() })
		cancel(errors.New("this manager is no longer a standby"))
	}()
	return s.Commands.PreviewTakeover(ctx)
}
