package control

import (
	"cmp"
	"context"
	"embed"
	"encoding/json"
	"fmt"
	"io/fs"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/weft-sm/weft/internal/operator/api"
	"github.com/weft-sm/weft/internal/text/exit"
	"github.com/weft-sm/weft/internal/text/textfile"
)

//go:embed page
var page embed.FS

// A route turns a query into the value to send as JSON.
type route func(ctx context.Context, q url.Values) (any, error)

// privateHandler serves the whole API, to the daemon's owner.
func (s *Server) privateHandler() http.Handler {
	mux := s.commonRoutes(true, func(h http.Handler) http.Handler { return h })
	for usage, command := range s.commands() {
		name, arguments, _ := strings.Cut(usage, "?")
		mux.Handle("POST "+api.Prefix+name, handle(arguments, func(ctx context.Context, q url.Values) (any, error) {
			message, err := command(ctx, q)
			if outcome, _, _ := strings.Cut(message, "\n"); err == nil {
				s.Status.Eventf("command", "weft ctl %s: %s", name, outcome)
			}
			return api.Outcome{Message: message}, err
		}))
	}
	return mux
}

// publicHandler serves only what changes nothing.
func (s *Server) publicHandler() http.Handler {
	mux := s.commonRoutes(false, newPacer().pace)
	files, _ := fs.Sub(page, "page") // the folder is compiled in
	mux.Handle("GET /", http.FileServerFS(files))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; base-uri 'none'; form-action 'none'")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		mux.ServeHTTP(w, r)
	})
}

func (s *Server) commonRoutes(private bool, pace func(http.Handler) http.Handler) *http.ServeMux {
	mux := http.NewServeMux()
	for usage, query := range s.queries(private) {
		name, arguments, _ := strings.Cut(usage, "?")
		mux.Handle("GET "+api.Prefix+name, pace(handle(arguments, query)))
	}
	mux.Handle("GET "+api.Prefix+"events", s.awaitingEvents(pace(handle("after&last&wait", s.events))))
	for _, method := range []string{http.MethodGet, http.MethodPost} {
		mux.HandleFunc(method+" "+api.Prefix, func(w http.ResponseWriter, r *http.Request) {
			respond(w, http.StatusNotFound, api.Failure{Error: fmt.Sprintf("there is no route %s %s here", r.Method, textfile.Quote(r.URL.Path))})
		})
	}
	mux.Handle("GET /metrics", pace(s.metricsHandler()))
	mux.HandleFunc("GET /healthz", s.healthz)
	mux.HandleFunc("GET /readyz", s.readyz)
	return mux
}

// handle refuses an argument that the route would ignore.
func handle(arguments string, r route) http.HandlerFunc {
	return func(w http.ResponseWriter, request *http.Request) {
		q := request.URL.Query()
		for name := range q {
			if !slices.Contains(strings.Split(arguments, "&"), name) {
				respond(w, http.StatusBadRequest, api.Failure{Error: fmt.Sprintf("unknown argument %s; this route takes %s", textfile.Quote(name), cmp.Or(arguments, "none"))})
				return
			}
		}
		answer, err := r(request.Context(), q)
		switch {
		case err == nil:
			respond(w, http.StatusOK, answer)
		case exit.Status(err) == 2:
			respond(w, http.StatusBadRequest, api.Failure{Error: err.Error()})
		default:
			respond(w, http.StatusConflict, api.Failure{Error: err.Error()})
		}
	}
}

func respond(w http.ResponseWriter, status int, answer any) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Cache-Control", "no-store")
	startAnswer(w, status)
	_ = json.NewEncoder(w).Encode(answer) // fails only when the client has gone
}

// startAnswer starts the client's time to read, since a command may take as long as it needs.
func startAnswer(w http.ResponseWriter, status int) {
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(writeTimeout))
	w.WriteHeader(status)
}

// list makes an empty answer [] in JSON, not null.
func list[T any](items []T, err error) (any, error) { return append([]T{}, items...), err }

// number reads an argument that may be left out.
func number(q url.Values, name string, absent, most uint64) (uint64, error) {
	if !q.Has(name) {
		return absent, nil
	}
	n, err := textfile.Number(q.Get(name), 0, most)
	if err != nil {
		return 0, exit.BadInput(fmt.Errorf("%s: %w", name, err))
	}
	return n, nil
}

// isOn reads an argument that is true if it is there without a value.
func isOn(q url.Values, name string) (bool, error) {
	on, err := strconv.ParseBool(cmp.Or(q.Get(name), "true"))
	if err != nil {
		return false, exit.BadInput(fmt.Errorf("%s: %s is neither true nor false", name, textfile.Quote(q.Get(name))))
	}
	return on && q.Has(name), nil
}

// choice reads an argument that must be one of some words. The first is the default.
func choice(q url.Values, name string, words ...string) (string, error) {
	word := cmp.Or(q.Get(name), words[0])
	if !slices.Contains(words, word) {
		return "", exit.BadInput(textfile.Unknown(name, word, words...))
	}
	return word, nil
}
