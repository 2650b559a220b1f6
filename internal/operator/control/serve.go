package control

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"go.uber.org/zap"
	"golang.org/x/net/netutil"
	"golang.org/x/sys/unix"

	"github.com/weft-sm/weft/internal/operator/api"
	"github.com/weft-sm/weft/internal/operator/ctl"
	"github.com/weft-sm/weft/internal/operator/inspect"
	"github.com/weft-sm/weft/internal/perfmgr"
	"github.com/weft-sm/weft/internal/policy/config"
	"github.com/weft-sm/weft/internal/sa"
	"github.com/weft-sm/weft/internal/telemetry/logging"
	"github.com/weft-sm/weft/internal/telemetry/metrics"
	"github.com/weft-sm/weft/internal/telemetry/status"
)

// Limits on clients. No route takes a body: arguments travel in the query.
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
	// Listener, if not nil, gets the page and the routes that change nothing.
	Listener net.Listener
	// StateDir gets the control socket, and must be locked. If it is empty there is no socket.
	StateDir string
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
	early := net.ListenConfig{Control: onSocket(func(fd int) error { return unix.SetsockoptInt(fd, unix.SOL_IP, unix.IP_FREEBIND, 1) })}
	listener, err := early.Listen(context.Background(), "tcp", cfg.Listen)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", cfg.Where("listen"), err)
	}
	return listener, nil
}

func onSocket(prepare func(fd int) error) func(string, string, syscall.RawConn) error {
	return func(_, _ string, c syscall.RawConn) (err error) {
		unusable := c.Control(func(fd uintptr) { err = prepare(int(fd)) })
		return cmp.Or(unusable, err)
	}
}

// Serve starts the control socket, the listener and the console as they are configured,
// and reports to systemd if that started the daemon.
func Serve(d Daemon) *Server {
	s := &Server{Daemon: d, log: d.Logs.Logger}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	cfg := s.config()
	if d.Listener != nil {
		s.serve(netutil.LimitListener(d.Listener, maxConnections), s.publicHandler())
		s.log.Info("the fabric page is at http://" + d.Listener.Addr().String() + "/")
	}
	if d.StateDir != "" {
		if listener, err := listenPrivately(d.StateDir); err != nil {
			s.log.Warn("weft ctl will not work: " + err.Error())
		} else {
			s.serve(listener, s.privateHandler())
			s.workers.Go(func() {
				<-s.ctx.Done()
				os.Remove(filepath.Join(d.StateDir, api.SocketName))
			})
		}
	}
	if cfg.Console == "local" && d.Stdin != nil {
		// Nothing can interrupt a read of standard input, so Close does not wait for this.
		go ctl.Console(s.ctx, s.privateHandler(), d.Stdin, d.Stdout)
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
}

func (s *Server) config() *config.Config { return s.Status.Policy().Config }

func (s *Server) fabric() *inspect.Fabric {
	return inspect.New(s.Status, s.Counters)
}

func (s *Server) serve(listener net.Listener, handler http.Handler) {
	server := &http.Server{
		Handler: withoutBodies(handler), MaxHeaderBytes: maxHeaderBytes,
		ReadTimeout: readTimeout, WriteTimeout: writeTimeout, IdleTimeout: idleTimeout,
		BaseContext: func(net.Listener) context.Context { return s.ctx },
		ErrorLog:    zap.NewStdLog(s.log),
	}
	s.workers.Go(func() {
		defer context.AfterFunc(s.ctx, func() { server.Close() })()
		if err := server.Serve(listener); s.ctx.Err() == nil {
			s.log.Error("no longer serving " + listener.Addr().String() + ": " + err.Error())
		}
	})
}

func withoutBodies(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.ContentLength == 0 {
			next.ServeHTTP(w, r)
			return
		}
		w.Header().Set("Connection", "close")
		respond(w, http.StatusRequestEntityTooLarge, api.Failure{Error: "requests have no body; put arguments in the query"})
	})
}

// listenPrivately opens a socket that only its owner can use.
func listenPrivately(stateDir string) (listener net.Listener, err error) {
	// Linux gives the file the socket's own mode, so there is no moment at which others may connect.
	private := net.ListenConfig{Control: onSocket(func(fd int) error { return unix.Fchmod(fd, 0o600) })}
	// The directory is locked, so a socket in it was left by a daemon that is dead.
	os.Remove(filepath.Join(stateDir, api.SocketName))
	err = api.AtSocket(stateDir, func(address string) error {
		listener, err = private.Listen(context.Background(), "unix", address)
		return err
	})
	if err == nil {
		listener.(*net.UnixListener).SetUnlinkOnClose(false)
	}
	return listener, err
}
