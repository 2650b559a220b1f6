package control

import (
	"embed"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"reflect"
	"time"

	"github.com/weft-sm/weft/internal/operator/api"
	"github.com/weft-sm/weft/internal/text/exit"
	"github.com/weft-sm/weft/internal/text/textfile"
)

//go:embed page
var page embed.FS

// privateHandler serves the whole API, to the daemon's owner.
func (s *Server) privateHandler() http.Handler {
	return s.mux(controlSocket, func(h http.Handler) http.Handler { return h })
}

// publicHandler serves only what changes nothing.
func (s *Server) publicHandler() http.Handler {
	mux := s.mux(openListener, newPacer(1).pace)
	files, _ := fs.Sub(page, "page") // the folder is compiled in
	mux.Handle("GET /", http.FileServerFS(files))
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

// A statusError is answered with a status of its own.
type statusError struct {
	error
	status int
	// master is named by a manager that is not master.
	master *api.Master
}

func (e statusError) Unwrap() error { return e.error }

func refusal(status int, format string, args ...any) error {
	return statusError{error: fmt.Errorf(format, args...), status: status}
}

var errLargeBody = refusal(http.StatusRequestEntityTooLarge, "only a change has a body, of at most %d MiB; the open listener takes none", maxBodyBytes>>20)

func (r route) reply(w http.ResponseWriter, answer any, err error) {
	if err != nil {
		fail(w, err)
		return
	}
	if v := reflect.ValueOf(answer); v.Kind() == reflect.Slice && v.IsNil() {
		answer = []any{}
	}
	if r.ufm == "" {
		respond(w, http.StatusOK, answer)
		return
	}
	// UFM's clients compare the whole answer with "{}", so no newline may follow.
	content, _ := json.Marshal(answer) // it holds only text and numbers
	startJSON(w, http.StatusOK)
	_, _ = w.Write(content) // fails only when the client has gone
}

func fail(w http.ResponseWriter, err error) {
	status, failure := http.StatusConflict, api.Failure{Error: err.Error()}
	if own, ok := errors.AsType[statusError](err); ok {
		status, failure.Master = own.status, own.master
	} else if exit.Status(err) == 2 {
		status = http.StatusBadRequest
	}
	switch status {
	case http.StatusUnauthorized:
		w.Header().Set("WWW-Authenticate", `Basic realm="weft"`)
	case http.StatusTooManyRequests, http.StatusServiceUnavailable:
		w.Header().Set("Retry-After", "1")
	}
	respond(w, status, failure)
}

func respond(w http.ResponseWriter, status int, answer any) {
	startJSON(w, status)
	_ = json.NewEncoder(w).Encode(answer) // fails only when the client has gone
}

func startJSON(w http.ResponseWriter, status int) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Cache-Control", "no-store")
	startAnswer(w, status)
}

// startAnswer starts the client's time to read, since a command may take as long as it needs.
func startAnswer(w http.ResponseWriter, status int) {
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(writeTimeout))
	w.WriteHeader(status)
}
