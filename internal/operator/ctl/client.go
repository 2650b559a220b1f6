// Package ctl is weft ctl and the console: commands that ask the daemon's API and print its answers.
package ctl

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/weft-sm/weft/internal/operator/api"
	"github.com/weft-sm/weft/internal/state/statedir"
	"github.com/weft-sm/weft/internal/text/exit"
	"github.com/weft-sm/weft/internal/text/plain"
)

// A client holds the flags that every command has.
type client struct {
	// daemon is the API itself for the console, and nil for the control socket.
	daemon   http.Handler
	stateDir string
	json     bool
	timeout  time.Duration
}

func (c *client) connect(ctx context.Context, _, _ string) (conn net.Conn, err error) {
	dir := statedir.Path(c.stateDir)
	err = api.AtSocket(dir, func(address string) error {
		conn, err = new(net.Dialer).DialContext(ctx, "unix", address)
		return err
	})
	switch socket := filepath.Join(dir, api.SocketName); {
	case errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ECONNREFUSED):
		err = fmt.Errorf("no weft is listening at %s; give weft run and weft ctl the same --state-dir", socket)
	case errors.Is(err, fs.ErrPermission):
		err = fmt.Errorf("only the user who runs weft may use %s", socket)
	}
	return conn, err
}

func (c *client) send(request *http.Request) (response *http.Response, err error) {
	if c.daemon == nil {
		return (&http.Transport{DialContext: c.connect, DisableKeepAlives: true}).RoundTrip(request)
	}
	defer func() { // as a server would, so that a command cannot end the daemon
		if cause := recover(); cause != nil {
			err = fmt.Errorf("the command failed: %v", cause)
		}
	}()
	answer := httptest.NewRecorder()
	c.daemon.ServeHTTP(answer, request)
	return answer.Result(), nil
}

// call sends one request and decodes its answer.
func (c *client) call(ctx context.Context, method, route string, query url.Values, answer any) error {
	if c.timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, c.timeout, fmt.Errorf("no answer within %v; a command that has begun goes on", c.timeout))
		defer cancel()
	}
	request, err := http.NewRequestWithContext(ctx, method, "http://weft"+api.Prefix+route+"?"+query.Encode(), nil)
	if err != nil {
		return err
	}
	response, err := c.send(request)
	if errors.Is(err, io.EOF) {
		return errors.New("the daemon stopped before it answered")
	} else if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode == http.StatusOK {
		return json.NewDecoder(response.Body).Decode(answer)
	}
	var failure api.Failure
	if json.NewDecoder(response.Body).Decode(&failure) != nil {
		return fmt.Errorf("the daemon answered %s: the request is too long, or the daemon is of another version", response.Status)
	}
	if err = errors.New(plainLines(failure.Error)); response.StatusCode == http.StatusBadRequest {
		return exit.BadInput(err)
	}
	return err
}

func plainLines(text string) string {
	lines := strings.Split(text, "\n")
	for i := range lines {
		lines[i] = plain.Text(lines[i])
	}
	return strings.Join(lines, "\n")
}
