package control

import (
	"io"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"

	"github.com/weft-sm/weft/internal/telemetry/metrics"
	"github.com/weft-sm/weft/internal/telemetry/status"
)

func TestAScrapeGivesWayToSweepsButNotForLong(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := status.New(zap.NewNop(), metrics.New())
		w := &givingWay{Writer: io.Discard, ctx: t.Context(), status: s, patience: time.Second}
		const sweep = 700 * time.Millisecond
		for _, want := range []time.Duration{sweep, time.Second - sweep, 0} {
			s.Update(func(s *status.State) { s.Phase = "route" })
			time.AfterFunc(sweep, func() { s.Update(func(s *status.State) { s.Phase = "" }) })
			began := time.Now()
			if _, err := w.Write(nil); err != nil || time.Since(began) != want {
				t.Errorf("it waited %v, not %v: %v", time.Since(began), want, err)
			}
			time.Sleep(time.Second)
		}
	})
}
