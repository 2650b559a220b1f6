package control

import (
	"bufio"
	"io"
	"net/http"
	"strings"

	"github.com/klauspost/compress/gzip"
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
	lines := bufio.NewWriterSize(out, 64<<10)
	s.fabric().WritePortMetrics(lines)
	_ = lines.Flush() // fails only when the client has gone
}
