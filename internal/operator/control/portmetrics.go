package control

import (
	"bufio"
	"context"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/klauspost/compress/gzip"

	"github.com/weft-sm/weft/internal/operator/export"
	"github.com/weft-sm/weft/internal/telemetry/status"
)

// mostScrapes bounds those of all ports that are served at once. A pair of Prometheus servers needs two.
const mostScrapes = 2

// portMetricsHandler streams its answer, which is too large to hold as other answers are. Each place rests for as long as it was in use.
func (s *Server) portMetricsHandler() http.Handler {
	places := newPacer(mostScrapes)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !places.inTurn(r, func() { s.writePortMetrics(w, r) }) {
			refuse(w)
		}
	})
}

func (s *Server) writePortMetrics(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
	var out io.Writer = w
	if strings.Contains(r.Header.Get("Accept-Encoding"), "gzip") {
		w.Header().Set("Content-Encoding", "gzip")
		zipped, _ := gzip.NewWriterLevel(w, gzip.BestSpeed) // the level is a valid one
		defer zipped.Close()
		out = zipped
	}
	startAnswer(w, http.StatusOK)
	patient := &givingWay{Writer: out, ctx: r.Context(), status: s.Status, patience: scrapePatience}
	lines := bufio.NewWriterSize(patient, 64<<10)
	export.WritePortMetrics(s.fabric(), lines, patient.giveWay)
	_ = lines.Flush() // fails only when the client has gone
}

// scrapePatience is how long a scrape waits for sweeps in all. Repairs are shorter, and other sweeps are in no hurry.
const scrapePatience = time.Second

// givingWay leaves the processors to a sweep.
type givingWay struct {
	io.Writer
	ctx      context.Context
	status   *status.Status
	patience time.Duration
}

func (g *givingWay) giveWay() {
	idle := func() bool { return g.status.State().Phase == "" }
	if g.patience <= 0 || idle() {
		return
	}
	began := time.Now()
	ctx, cancel := context.WithTimeout(g.ctx, g.patience)
	defer cancel()
	_ = g.status.Wait(ctx, idle) // or it goes on beside the sweep
	g.patience -= time.Since(began)
}

func (g *givingWay) Write(text []byte) (int, error) {
	g.giveWay()
	return g.Writer.Write(text)
}
