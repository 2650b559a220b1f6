package control

import (
	"context"
	"net"
	"sync"

	"github.com/weft-sm/weft/internal/operator/ctl"
)

// startConsole offers weft ctl's commands on standard input, through the same API.
func (s *Server) startConsole() {
	pipes := &pipeListener{connections: make(chan net.Conn), closed: make(chan struct{})}
	s.serve(pipes, s.privateHandler())
	// Nothing can interrupt a read of standard input, so Close does not wait for this.
	go ctl.Console(s.ctx, pipes.dial, s.Stdin, s.Stdout)
}

// A pipeListener accepts connections from within the process, so that the console needs no socket.
type pipeListener struct {
	connections chan net.Conn
	closed      chan struct{}
	once        sync.Once
}

func (l *pipeListener) dial(context.Context) (net.Conn, error) {
	client, server := net.Pipe()
	select {
	case l.connections <- server:
		return client, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *pipeListener) Accept() (net.Conn, error) {
	select {
	case c := <-l.connections:
		return c, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *pipeListener) Close() error {
	l.once.Do(func() { close(l.closed) })
	return nil
}

func (l *pipeListener) Addr() net.Addr { return &net.UnixAddr{Name: "the console"} }
