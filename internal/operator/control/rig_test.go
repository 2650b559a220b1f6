package control_test

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/weft-sm/weft/internal/operator/api"
	"github.com/weft-sm/weft/internal/operator/control"
	"github.com/weft-sm/weft/internal/operator/ctl"
	"github.com/weft-sm/weft/internal/policy/config"
	"github.com/weft-sm/weft/internal/state/statedir"
	"github.com/weft-sm/weft/internal/telemetry/logging"
	"github.com/weft-sm/weft/internal/testkit/daemontest"
	"github.com/weft-sm/weft/internal/text/exit"
)

// hostile is a description that tries to be markup, a terminal's commands, a new line and Slurm's syntax.
const hostile = "<img src=x onerror=alert(1)>\x1b[2J\nSwitchName=x\u009b\u202e\"\xff"

// tree writes a topology with two spines, S0 and S1, which leaves L0 and on reach by their ports
// 5 and 6. Each argument is the number of hosts, H0 and on, that a leaf has.
func tree(t *testing.T, hostsByLeaf ...int) string {
	var hosts, leaves strings.Builder
	var spines [2]strings.Builder
	host := 0
	for leaf, count := range hostsByLeaf {
		fmt.Fprintf(&leaves, "\nSwitch 8 \"L%d\"\n", leaf)
		for port := 1; port <= count; port, host = port+1, host+1 {
			fmt.Fprintf(&hosts, "\nHca 1 \"H%d\"\n[1] \"L%d\"[%d]\n", host, leaf, port)
			fmt.Fprintf(&leaves, "[%d] \"H%d\"[1]\n", port, host)
		}
		for spine := range spines {
			fmt.Fprintf(&leaves, "[%d] \"S%d\"[%d]\n", 5+spine, spine, leaf+1)
			fmt.Fprintf(&spines[spine], "[%d] \"L%d\"[%d]\n", leaf+1, leaf, 5+spine)
		}
	}
	return write(t, "tree.net", fmt.Sprintf("%s%s\nSwitch 8 \"S0\"\n%s\nSwitch 8 \"S1\"\n%s", &hosts, &leaves, &spines[0], &spines[1]))
}

func write(t *testing.T, name, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// A rig is a daemon on the embedded fabric, with its operator's side.
type rig struct {
	*daemontest.Daemon
	t      *testing.T
	fabric *daemontest.Fabric
	server *control.Server
	dir    string
}

// start brings up four leaves of four hosts. Nothing sweeps unless something happens.
func start(t *testing.T, options ...string) *rig { return startOn(t, tree(t, 4, 4, 4, 4), options...) }

func startOn(t *testing.T, source string, options ...string) *rig {
	f, d := daemontest.Up(t, source, append([]string{"sweep_interval 0", "listen 127.0.0.1:0"}, options...)...)
	return serve(t, f, d, control.Daemon{})
}

// serve fills in whatever the test has left out of side.
func serve(t *testing.T, f *daemontest.Fabric, d *daemontest.Daemon, side control.Daemon) *rig {
	t.Helper()
	logs, err := logging.Open(config.Default(), io.Discard)
	if err != nil {
		t.Fatal(err)
	}
	side.Status, side.Metrics, side.Counters, side.Logs = d.Status, d.Metrics, d.Counters, logs
	side.SA, side.Shared = d.Administrator(), d.Shared()
	side.Commands = cmp.Or[control.Commands](side.Commands, d.Manager)
	if side.State == nil {
		side.State = openState(t, t.TempDir())
	}
	if side.Listeners, err = control.Listen(d.Status.Policy().Config); err != nil {
		t.Fatal(err)
	}
	server := control.Serve(side)
	t.Cleanup(func() {
		server.Close()
		logs.Close()
	})
	return &rig{d, t, f, server, side.State.Path()}
}

func openState(t *testing.T, path string) *statedir.Dir {
	t.Helper()
	state, err := statedir.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { state.Close() })
	return state
}

func (r *rig) run(ctx context.Context, out io.Writer, args ...string) error {
	cmd := ctl.NewCommand()
	cmd.SilenceErrors, cmd.SilenceUsage = true, true
	cmd.SetArgs(append([]string{"--state-dir", r.dir}, args...))
	cmd.SetOut(out)
	return cmd.ExecuteContext(ctx)
}

// ctl runs a command that must succeed, and returns what it printed.
func (r *rig) ctl(args ...string) string {
	r.t.Helper()
	var out strings.Builder
	if err := r.run(r.t.Context(), &out, args...); err != nil {
		r.t.Fatalf("weft ctl %q: %v\n%s", args, err, &out)
	}
	return out.String()
}

// fails runs a command that must exit with a status, and returns its output and its error.
func (r *rig) fails(status int, args ...string) string {
	r.t.Helper()
	var out strings.Builder
	err := r.run(r.t.Context(), &out, args...)
	if exit.Status(err) != status {
		r.t.Fatalf("weft ctl %q gave %v, want status %d\n%s", args, err, status, &out)
	}
	return out.String() + err.Error()
}

func decode[T any](r *rig, args ...string) (answer T) {
	r.t.Helper()
	if err := json.Unmarshal([]byte(r.ctl(append(args, "--json")...)), &answer); err != nil {
		r.t.Fatalf("weft ctl %q --json: %v", args, err)
	}
	return answer
}

func (r *rig) status() api.Status { return decode[api.Status](r, "status") }

// sees fails the test unless text holds every part.
func (r *rig) sees(text string, parts ...string) {
	r.t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			r.t.Errorf("%q is not in:\n%s", part, text)
		}
	}
}

// awaitFault waits for the number of faults of a kind, and for the sweep that found them to end.
func (r *rig) awaitFault(kind string, count int) {
	r.t.Helper()
	r.Until(fmt.Sprintf("%d faults are %s", count, kind), func() bool { s := r.status(); return s.FaultCounts[kind] == count && s.Phase == "" })
}

func (r *rig) request(method, path string) (int, string) {
	r.t.Helper()
	request, err := http.NewRequestWithContext(r.t.Context(), method, "http://"+r.server.Listener.Addr().String()+path, nil)
	if err != nil {
		r.t.Fatal(err)
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		r.t.Fatal(err)
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		r.t.Fatal(err)
	}
	return response.StatusCode, string(body)
}

// get fetches a page that must be there.
func (r *rig) get(path string) string {
	r.t.Helper()
	status, body := r.request(http.MethodGet, path)
	if status != http.StatusOK {
		r.t.Fatalf("GET %s: %d %s", path, status, body)
	}
	return body
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
