package control

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"path"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/weft-sm/weft/internal/operator/auth"
	"github.com/weft-sm/weft/internal/state/trail"
)

// Limits of the authenticated API.
const (
	maxAPIConnections = 4096
	// Running requests are fewer than maxAPIConnections, so that there is always a connection to close for a new one.
	maxRunning, maxRunningReadOnly = 2048, 256
	// maxHeldBytes bounds the bodies of all running requests.
	maxHeldBytes = 64 << 20
)

var errBusy = refusal(http.StatusTooManyRequests, "the limit of %d MiB in the bodies of running requests is reached; try again", maxHeldBytes>>20)

// A gate stands before the routes of api_listen.
type gate struct {
	*Server
	// Read-only tokens have an allowance of their own, so that they hold up no other.
	writers, readers *allowance
	connections      *connections
	heldBytes        atomic.Int64
}

// An allowance is some running requests, and a turn for their queries.
type allowance struct {
	routes  http.Handler
	limit   int64
	running atomic.Int64
}

func (s *Server) allow(limit int64) *allowance {
	return &allowance{routes: limitBodies(maxBodyBytes, s.mux(apiListener, newPacer(1).pace)), limit: limit}
}

type connKey struct{}

func (s *Server) serveAPI() {
	s.refreshCertificates()
	g := &gate{Server: s, writers: s.allow(maxRunning), readers: s.allow(maxRunningReadOnly), connections: newConnections(maxAPIConnections)}
	s.serve(secureListener{s.API, &s.certs}, &http.Server{
		Handler: promhttp.InstrumentHandlerDuration(s.apiSeconds, g), ConnState: g.connections.track, DisableGeneralOptionsHandler: true,
		ConnContext: func(ctx context.Context, conn net.Conn) context.Context {
			return context.WithValue(ctx, connKey{}, conn)
		},
	})
	s.workers.Go(s.watchCertificates)
	s.workers.Go(s.advertise)
	s.workers.Go(s.rememberHostPorts)
	s.log.Info("the authenticated API is at " + s.apiURL())
}

func (g *gate) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	// Clients follow no redirect, or make a GET of it.
	r.URL.Path, r.URL.RawPath = path.Clean("/"+r.URL.Path), ""
	if r.URL.Path == masterPath {
		g.masterz(w, r)
		return
	}
	c, err := g.admit(r)
	if err != nil {
		w.Header().Set("Connection", "close") // behind a load balancer, the next may reach the master
		fail(w, err)
		return
	}
	a := g.writers
	if c.holder.ReadOnly {
		a = g.readers
	}
	defer a.running.Add(-1)
	if a.running.Add(1) > a.limit {
		fail(w, refusal(http.StatusTooManyRequests, "the limit of %d running requests is reached; try again", a.limit))
		return
	}
	g.connections.spare(r.Context().Value(connKey{}).(net.Conn))
	body := &countedBody{ReadCloser: r.Body, all: &g.heldBytes}
	defer func() { g.heldBytes.Add(-body.own) }()
	r = r.WithContext(c.in(r.Context()))
	r.Body = body
	a.routes.ServeHTTP(w, r)
}

// admit says who has sent a request, or why it goes no further.
func (g *gate) admit(r *http.Request) (caller, error) {
	h, who, err := g.tokens.Authenticate(r, g.certs.settings.Load())
	// Without etcd a standby has not got the master's tokens, so it sends on whoever has brought any.
	if elsewhere := g.notMaster(); elsewhere != nil && !errors.Is(err, auth.ErrNoCredential) {
		return caller{}, elsewhere
	}
	switch {
	case errors.Is(err, auth.ErrNoCredential): // some clients wait to be asked
		err = statusError{error: err, status: http.StatusUnauthorized}
	case err != nil:
		g.log.Warn(fmt.Sprintf("the API refused %q: %v", r.RemoteAddr, err))
		err = statusError{error: err, status: http.StatusUnauthorized}
	case new(http.CrossOriginProtection).Check(r) != nil: // a browser sends passwords and certificates by itself
		err = refusal(http.StatusForbidden, "a page from another site cannot make changes")
	case !h.Requests.Allow():
		err = refusal(http.StatusTooManyRequests, "%s is past the limit of %d requests a second; try again", who, auth.RequestRate)
	default:
		return caller{Who: who, From: r.RemoteAddr, at: apiListener, holder: h}, nil
	}
	return caller{}, err
}

// forbid refuses the change of a caller that may only read.
func (s *Server) forbid(c caller, r route) error {
	err := refusal(http.StatusForbidden, "%s is read-only", c.Who)
	if c.holder.Refusals.Allow() {
		entry, _ := s.trail.Begin(c.Who, c.From, r.name) // its end reports the same
		s.end(entry, trail.Refused, err.Error())
	}
	return err
}

// A countedBody fails once all bodies together are too large.
type countedBody struct {
	io.ReadCloser
	own int64
	all *atomic.Int64
}

func (b *countedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if b.own += int64(n); b.all.Add(int64(n)) > maxHeldBytes && n > 0 {
		return 0, errBusy
	}
	return n, err
}
