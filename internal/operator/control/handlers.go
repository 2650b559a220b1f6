package control

import (
	"net/http"

	"github.com/weft-sm/weft/internal/operator/api"
	"github.com/weft-sm/weft/internal/operator/page"
	"github.com/weft-sm/weft/internal/text/textfile"
)

// privateHandler serves the whole API, to the daemon's owner.
func (s *Server) privateHandler() http.Handler {
	return s.mux(controlSocket, func(h http.Handler) http.Handler { return h })
}

// publicHandler serves only what changes nothing.
func (s *Server) publicHandler() http.Handler {
	mux := s.mux(openListener, newPacer(1).pace)
	mux.Handle("GET /", http.FileServerFS(page.Files))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; base-uri 'none'; form-action 'none'")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		mux.ServeHTTP(w, r)
	})
}

// mux has the routes of an entrance. Queries go through pace.
func (s *Server) mux(at entrance, pace func(http.Handler) http.Handler) *http.ServeMux {
	mux := http.NewServeMux()
	for _, r := range s.routes() {
		for _, path := range r.paths() {
			if r.from <= at {
				mux.Handle(r.method+" "+path, s.handler(r, pace))
			}
		}
	}
	if at == openListener { // the rest is the page's
		mux.HandleFunc("GET "+api.Prefix, noRoute)
		mux.HandleFunc("POST "+api.Prefix, noRoute)
	} else {
		mux.HandleFunc("/", noRoute)
	}
	mux.Handle("GET /metrics", pace(s.metricsHandler()))
	mux.Handle("GET /metrics/ports", s.portMetricsHandler())
	mux.HandleFunc("GET /healthz", s.healthz)
	mux.HandleFunc("GET /readyz", s.readyz)
	mux.HandleFunc("GET "+masterPath, s.masterz)
	return mux
}

func noRoute(w http.ResponseWriter, r *http.Request) {
	fail(w, refusal(http.StatusNotFound, "there is no route %s %s here", r.Method, textfile.Quote(r.URL.Path)))
}

func (s *Server) handler(r route, pace func(http.Handler) http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		ctx := request.Context()
		if c := callerOf(ctx); c.holder != nil && c.holder.ReadOnly && r.method != http.MethodGet {
			fail(w, s.forbid(c, r))
			return
		}
		q, err := r.values(request)
		switch {
		case err != nil:
			fail(w, err)
		case r.method != http.MethodGet:
			answer, err := s.perform(ctx, r, q)
			r.reply(w, answer, s.forClient(ctx, err))
		default:
			if r.await != nil {
				r.await(ctx, q)
			}
			pace(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				answer, err := r.run(ctx, q)
				r.reply(w, answer, err)
			})).ServeHTTP(w, request)
		}
	})
}
