package control

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sys/unix"

	"github.com/weft-sm/weft/internal/operator/api"
	"github.com/weft-sm/weft/internal/operator/ctl"
	"github.com/weft-sm/weft/internal/operator/inspect"
	"github.com/weft-sm/weft/internal/perfmgr"
	"github.com/weft-sm/weft/internal/policy/config"
	"github.com/weft-sm/weft/internal/sa"
	"github.com/weft-sm/weft/internal/state/shared"
	"github.com/weft-sm/weft/internal/state/statedir"
	"github.com/weft-sm/weft/internal/state/trail"
	"github.com/weft-sm/weft/internal/telemetry/logging"
	"github.com/weft-sm/weft/internal/telemetry/metrics"
	"github.com/weft-sm/weft/internal/telemetry/status"
)

// Limits on clients.
const (
	maxConnections = 128
	maxHeaderBytes = 16 << 10
	readTimeout    = 5 * time.Second
	writeTimeout   = 30 * time.Second
	idleTimeout    = time.Minute
)

// A Daemon is what the operator's side needs of the daemon. Status must have a view with a Policy.
type Daemon struct {
	Status   *status.Status
	Metrics  *metrics.Metrics
	Commands Commands
	Logs     *logging.Logs
	Counters *perfmgr.Monitor
	SA       *sa.Server
	Shared   *shared.Store
	// Listener, if not nil, gets the page and the routes that change nothing.
	Listener net.Listener
	// State gets the control socket, and must be open. If it is nil or in memory there is no socket.
	State *statedir.Dir
	// Stdin and Stdout carry the console, if the configuration asks for one.
	Stdin  io.Reader
	Stdout io.Writer
}

// A Server is the operator's side of a running daemon.
type Server struct {
	Daemon
	log *zap.Logger
	// asked is when the sweeper was sent a ping that it has not answered, or nil.
	asked atomic.Pointer[time.Time]
	loads inspect.Loads
	// acceptedRates holds the Mb/s of slow switches, by node GUID.
	acceptedRates sync.Map
	trail         *trail.Trail
	// trailFailed means that a fault says so.
	trailFailed atomic.Bool

	ctx     context.Context
	cancel  context.CancelFunc
	workers sync.WaitGroup
}

// Listen opens the configured listener, or returns nil if there is none.
func Listen(cfg *config.Config) (net.Listener, error) {
	if cfg.Listen == "" {
		return nil, nil
	}
	// The daemon starts before the network, so the address may not exist yet.
	early := net.ListenConfig{Control: api.OnSocket(func(fd int) error { return unix.SetsockoptInt(fd, unix.SOL_IP, unix.IP_FREEBIND, 1) })}
	listener, err := early.Listen(context.Background(), "tcp", cfg.Listen)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", cfg.Where("listen"), err)
	}
	return listener, nil
}

// Serve starts the control socket, the listener and the console as they are configured,
// and reports to systemd if that started the daemon.
func Serve(d Daemon) *Server {
	s := &Server{Daemon: d, log: d.Logs.Logger}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	cfg, dir := s.config(), ""
	if d.State != nil {
		dir = d.State.Path()
	}
	s.trail = trail.Open(dir)
	if d.Listener != nil {
		s.serve(d.Listener, &http.Server{Handler: limitBodies(0, s.publicHandler()), ConnState: new(connections).track})
		s.log.Info("the fabric page is at http://" + d.Listener.Addr().String() + "/")
	}
	if dir != "" {
		s.workers.Go(s.watchState)
		s.workers.Go(func() { s.Status.Keep(s.ctx, d.State) })
		listener, remove, err := api.Listen(dir)
		if err != nil {
			s.log.Warn("weft ctl will not work: " + err.Error())
		} else {
			s.serve(listener, &http.Server{Handler: limitBodies(maxBodyBytes, s.privateHandler()), ConnContext: socketCaller})
			s.workers.Go(func() {
				<-s.ctx.Done()
				remove()
			})
		}
	}
	if cfg.Console == "local" && d.Stdin != nil {
		// Nothing can interrupt a read of standard input, so Close does not wait for this.
		go ctl.Console(consoleCaller().in(s.ctx), s.privateHandler(), d.Stdin, d.Stdout)
	}
	s.workers.Go(s.follow)
	s.workers.Go(s.watch)
	s.workers.Go(s.reportToSystemd)
	return s
}

// Close stops serving. Call it before the actors stop and the state directory is released.
func (s *Server) Close() {
	s.cancel()
	s.workers.Wait()
	s.reportTrail(s.trail.Flush())
}

func (s *Server) config() *config.Config { return s.Status.Policy().Config }

func (s *Server) fabric() *inspect.Fabric {
	return inspect.New(s.Status, s.Counters)
}

func (s *Server) serve(listener net.Listener, server *http.Server) {
	server.MaxHeaderBytes, server.ErrorLog = maxHeaderBytes, zap.NewStdLog(s.log)
	server.ReadTimeout, server.WriteTimeout, server.IdleTimeout = readTimeout, writeTimeout, idleTimeout
	server.BaseContext = func(net.Listener) context.Context { return s.ctx }
	s.workers.Go(func() {
		defer context.AfterFunc(s.ctx, func() { server.Close() })()
		if err := server.Serve(listener); s.ctx.Err() == nil {
			s.log.Error("no longer serving " + listener.Addr().String() + ": " + err.Error())
		}
	})
}

// limitBodies refuses a body that is too long, and any on a GET.
func limitBodies(most int64, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.ContentLength > most || r.ContentLength != 0 && (most == 0 || r.Method == http.MethodGet) {
			w.Header().Set("Connection", "close")
			fail(w, errLargeBody)
			return
		}
		r.Body = http.MaxBytesReader(w, r.Body, most)
		next.ServeHTTP(w, r)
	})
}

// connections keeps the listener within its limit by closing the one that has been quiet longest,
// so that idle clients never keep out a new one.
type connections struct {
	mu    sync.Mutex
	byAge []net.Conn
}

func (c *connections) track(conn net.Conn, state http.ConnState) {
	c.mu.Lock()
	defer c.mu.Unlock()
	i := slices.Index(c.byAge, conn)
	if i >= 0 {
		c.byAge = slices.Delete(c.byAge, i, i+1)
	}
	if state == http.StateNew || i >= 0 && state != http.StateClosed {
		c.byAge = append(c.byAge, conn)
	}
	if len(c.byAge) > maxConnections {
		c.byAge[0].Close()
		c.byAge = c.byAge[1:]
	}
}
