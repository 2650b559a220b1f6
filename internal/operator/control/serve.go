package control

import (
	"context"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"
	"golang.org/x/sys/unix"

	"github.com/weft-sm/weft/internal/operator/api"
	"github.com/weft-sm/weft/internal/operator/auth"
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
	Listeners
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
	asked     atomic.Pointer[time.Time]
	directory inspect.Directory
	loads     inspect.Loads
	trail     *trail.Trail
	// previewing is held during a preview of the takeover, and forecasting during a dry run.
	previewing, forecasting sync.Mutex
	// trailFailed means that a fault says so.
	trailFailed atomic.Bool
	outbox      outbox
	apiSeconds  *prometheus.HistogramVec
	tokens      *auth.Tokens
	certs       certificates

	ctx     context.Context
	cancel  context.CancelFunc
	workers sync.WaitGroup
}

// Listeners are those that are configured. The others are nil.
type Listeners struct {
	// Listener gets the page and the routes that change nothing, and API what needs a token.
	Listener, API net.Listener
}

// Listen opens the configured listeners.
func Listen(cfg *config.Config) (l Listeners, err error) {
	if l.Listener, err = listen(cfg.Listen); err != nil {
		return l, fmt.Errorf("%s: %w", cfg.Where("listen"), err)
	}
	if l.API, err = listen(cfg.APIListen); err != nil {
		return l, fmt.Errorf("%s: %w", cfg.Where("api_listen"), err)
	}
	return l, nil
}

func listen(address string) (net.Listener, error) {
	if address == "" {
		return nil, nil
	}
	// The daemon starts before the network, so the address may not exist yet.
	early := net.ListenConfig{Control: api.OnSocket(func(fd int) error { return unix.SetsockoptInt(fd, unix.SOL_IP, unix.IP_FREEBIND, 1) })}
	return early.Listen(context.Background(), "tcp", address)
}

// Serve starts the control socket, the listeners and the console as they are configured,
// and reports to systemd if that started the daemon.
func Serve(d Daemon) *Server {
	s := &Server{Daemon: d, log: d.Logs.Logger, apiSeconds: newAPISeconds(), outbox: outbox{filled: make(chan struct{}, 1)}}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	cfg, dir := s.config(), ""
	if d.State != nil {
		dir = d.State.Path()
	}
	s.trail, s.tokens = trail.Open(dir), auth.Open(d.Shared)
	if d.Listener != nil {
		s.serve(d.Listener, &http.Server{Handler: limitBodies(0, s.publicHandler()), ConnState: newConnections(maxConnections).track})
		s.log.Info("the fabric page is at http://" + d.Listener.Addr().String() + "/")
	}
	if d.API != nil {
		s.serveAPI()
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
	s.workers.Go(s.shareChanges)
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
	return inspect.New(s.Status, s.Counters).Using(&s.directory)
}

func (s *Server) serve(listener net.Listener, server *http.Server) {
	server.MaxHeaderBytes, server.ErrorLog = maxHeaderBytes, log.New(complaints{s.log}, "", 0)
	server.ReadTimeout, server.WriteTimeout, server.IdleTimeout = readTimeout, writeTimeout, idleTimeout
	server.BaseContext = func(net.Listener) context.Context { return s.ctx }
	s.workers.Go(func() {
		defer context.AfterFunc(s.ctx, func() { server.Close() })()
		if err := server.Serve(listener); s.ctx.Err() == nil {
			s.log.Error("no longer serving " + listener.Addr().String() + ": " + err.Error())
		}
	})
}

// complaints logs what net/http reports, except that a load balancer has hung up after connecting.
type complaints struct{ log *zap.Logger }

func (c complaints) Write(p []byte) (int, error) {
	if line := strings.TrimSpace(string(p)); !strings.HasSuffix(line, ": EOF") && !strings.HasSuffix(line, "connection reset by peer") {
		c.log.Warn(line)
	}
	return len(p), nil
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
