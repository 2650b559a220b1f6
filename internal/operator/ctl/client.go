// Package ctl is weft ctl and the console: commands that ask the daemon's API and print its answers.
package ctl

import (
	"bytes"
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
	"github.com/weft-sm/weft/internal/text/textfile"
)

// longestQuery is well within the daemon's limit on headers. Longer arguments go in a body.
const longestQuery = 8 << 10

// A client holds the flags that every command has.
type client struct {
	// daemon is the API itself for the console, and nil for the control socket.
	daemon   http.Handler
	stateDir string
	guid     string
	// answered means that the command has printed its JSON, whatever its exit status.
	answered bool
	json     bool
	timeout  time.Duration
}

// directory finds the state directory of the manager that is meant.
func (c *client) directory() (string, error) {
	top := statedir.Path(c.stateDir)
	if c.guid != "" {
		port, err := textfile.Hex(c.guid)
		if err != nil {
			return "", exit.BadInput(fmt.Errorf("-g: %s is not a GUID", textfile.Quote(c.guid)))
		}
		return statedir.PathOf(top, port), nil
	}
	return top, nil
}

func (c *client) connect(ctx context.Context, _, _ string) (net.Conn, error) {
	dir, err := c.directory()
	if err != nil {
		return nil, err
	}
	conn, err := api.Dial(ctx, dir)
	socket, advice := filepath.Join(dir, api.SocketName), "give weft run and weft ctl the same --state-dir and -g"
	switch {
	case errors.Is(err, fs.ErrPermission):
		return nil, fmt.Errorf("only the user who runs weft may use %s", socket)
	case !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, syscall.ECONNREFUSED):
		return conn, err
	}
	if ports := statedir.Ports(dir); len(ports) > 0 {
		advice = fmt.Sprintf("-g picks another of the managers there: %v", ports)
	}
	return nil, fmt.Errorf("no weft is listening at %s; %s", socket, advice)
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
	arguments, body := query.Encode(), []byte(nil)
	if method == http.MethodPost && len(arguments) > longestQuery {
		arguments = ""
		body, _ = json.Marshal(query) // it holds only text
	}
	request, err := http.NewRequestWithContext(ctx, method, "http://weft"+api.Prefix+route+"?"+arguments, bytes.NewReader(body))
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
