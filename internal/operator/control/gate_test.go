package control_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/hw/sim"
	"github.com/weft-sm/weft/internal/operator/api"
	"github.com/weft-sm/weft/internal/operator/control"
	"github.com/weft-sm/weft/internal/state/shared"
	"github.com/weft-sm/weft/internal/state/statedir"
	"github.com/weft-sm/weft/internal/telemetry/status"
	"github.com/weft-sm/weft/internal/testkit/daemontest"
)

const getStatus = "GET /api/v1/status"

func TestEveryRouteNeedsATokenAndEveryChangeOneThatWrites(t *testing.T) {
	r := start(t, loopbackAPI)
	nobody, stranger, reader := r.atAPI("", nil), r.atAPI("Bearer weft_GUESS", nil), r.atAPI("Bearer "+r.token("reader", "--read-only"), nil)
	writer := r.atAPI("Bearer "+r.token("writer"), nil)
	c, err := published()
	if err != nil {
		t.Fatal(err)
	}
	for path, item := range c.Paths.Map() {
		for method, operation := range item.Operations() {
			line := method + " " + strings.Replace(path, "{pkey}", "0x2a", 1)
			if path == "/masterz" {
				nobody.want(200, line, "")
				continue
			}
			nobody.want(401, line, "")
			stranger.want(401, line, "")
			if operation.Tags[0] == "control socket only" {
				writer.want(404, line, "")
			} else if method != http.MethodGet {
				reader.want(403, line, "", "token reader is read-only")
			}
		}
	}
	for _, line := range []string{"GET /", "GET /metrics", "GET /healthz", "GET /masterz/../api/v1/status", "OPTIONS /nothing"} {
		nobody.want(401, line, "")
	}
	reader.want(200, "GET /metrics", "", "weft_subnet_up 1", `weft_api_request_seconds_count{code="401"}`)
	reader.want(200, "GET //api/v1/status/", "", `"master"`)
	if refused := r.trail("is read-only"); len(refused) != 10 || len(r.status().Drained) > 0 {
		t.Errorf("the trail has %q", refused)
	}
}

func TestATokenIsShownOnceAndWorksUntilItIsRevoked(t *testing.T) {
	f, dir := daemontest.NewFabric(t, daemontest.Load(t, tree(t, 2, 2)), sim.Options{}), t.TempDir()
	boot := func() *rig {
		state := openState(t, dir)
		d := f.Start(f.Design.Origin, state, loopbackAPI)
		d.WaitUp()
		return serve(t, f, d, control.Daemon{State: state})
	}
	r := boot()
	secret, other := r.token("slurm"), r.token("spiffe://site/ic", "--read-only")
	r.sees(r.fails(2, "token", "create", "slurm"), "already")
	r.fails(2, "token", "create", "two words")
	r.sees(r.fails(2, "token", "revoke", "slrum"), `"slurm"`)
	r.fails(2, "token", "revoke", secret[:len(secret)-1])
	r.server.Close()
	r.Stop()
	r.server.State.Close()

	r = boot()
	for header, status := range map[string]int{
		"Bearer " + secret: 200, "bearer  " + secret: 200, "Basic " + secret: 200, basic("slurm", secret): 200, basic("slurm", secret+"\n"): 200,
		basic("spiffe://site/ic", other): 200, basic("slurm", other): 401, basic("", secret): 401, basic("slurm", ""): 401, "Basic": 401, "Basic !": 401,
		secret: 401, "Digest " + secret: 401, "Bearer " + secret + "A": 401,
	} {
		r.atAPI(header, nil).want(status, getStatus, "")
	}
	c := r.atAPI(basic("slurm", secret), nil)
	c.want(200, "POST /api/v1/drain", `{"place": "S0"}`, "is drained")
	c.want(200, "GET /api/v1/log?last=1", "", `"who":"token slurm","from":"127.0.0.1:`, `"what":"drain place=S0","outcome":"done"`)
	r.sees(r.ctl("token", "list"), "slurm", "read-write", "spiffe://site/ic", "read-only")
	shown := r.ctl("token", "list", "--json") + r.LogText(1000)

	r.ctl("token", "revoke", "slurm")
	c.want(401, getStatus, "", "revoked")
	r.sees(r.ctl("token", "revoke", other), "spiffe://site/ic is revoked")
	r.token("slurm")
	c.want(401, getStatus, "")
	_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, _ error) error {
		if entry.Type().IsRegular() {
			content, _ := os.ReadFile(path)
			shown += string(content)
		}
		return nil
	})
	if r.sees(shown, "sha256", "token/revoke"); strings.Contains(shown, secret[5:20]) || strings.Contains(shown, other[5:20]) {
		t.Error("a token is in a file, the list or the log")
	}
}

func TestAStandbyNamesTheMasterUntilItTakesOver(t *testing.T) {
	f, d := daemontest.Up(t, tree(t, 2, 2), "sm_priority 5")
	r := serve(t, f, f.Start(f.End("H3", 1), statedir.Memory(), loopbackAPI), control.Daemon{})
	r.Until("it is a standby", func() bool { return r.Status.State().SM == mad.SMStandby && r.Status.Subnet() != nil })
	master := &api.Master{PortGUID: api.GUID(d.Status.State().Port.GUID), Name: "H0", URL: "https://sm1:8443"}
	r.Shared().Note(func(tx *shared.Tx) { shared.Kind[string]("api-urls").Put(tx, master.PortGUID.String(), master.URL) })
	c := r.atAPI("Bearer "+r.token("cloud"), nil)
	for _, each := range []*client{c, r.atAPI("Bearer weft_ONLYTHEMASTERKNOWSIT", nil)} {
		for _, line := range []string{getStatus, "POST /api/v1/drain?place=S0"} {
			var failure api.Failure
			_ = json.Unmarshal([]byte(each.want(503, line, "", "the master is https://sm1:8443")), &failure)
			if diff := cmp.Diff(master, failure.Master); diff != "" {
				t.Error(diff)
			}
		}
	}
	balancer := r.atAPI("", nil)
	balancer.want(401, getStatus, "")
	balancer.want(503, "GET /masterz", "")

	d.Stop()
	r.WaitUp()
	balancer.want(200, "HEAD /masterz", "")
	c.want(200, "POST /api/v1/drain?place=S0", "")

	f.Cut(f.End("H3", 1))
	r.fails(1, "resweep")
	balancer.want(503, "GET /masterz", "")
	c.want(503, getStatus, "")
}

// A stuckSweeper holds its drains until the test ends them.
type stuckSweeper struct {
	control.Commands
	begun chan struct{}
	end   chan error
}

func (s *stuckSweeper) Drain(ctx context.Context, _ status.Place) error {
	s.begun <- struct{}{}
	select {
	case err := <-s.end:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func startStuck(t *testing.T) (*stuckSweeper, *client) {
	f, d := daemontest.Up(t, tree(t, 2, 2), loopbackAPI)
	sweeper := &stuckSweeper{d.Manager, make(chan struct{}), make(chan error)}
	r := serve(t, f, d, control.Daemon{Commands: sweeper})
	return sweeper, r.atAPI("Bearer "+r.token("cloud"), nil)
}

func TestBadRequestsAreNamedAndAStoreThatFailsIsWorthAnotherTry(t *testing.T) {
	sweeper, c := startStuck(t)
	for body, cause := range map[string]string{
		`{"place": "S0"`: "not JSON", `["S0"]`: "one JSON object", `{"plaec": "S0"}`: "unknown argument", `{"place": {}}`: "must be text", `{"place": "S9"}`: "no node",
	} {
		c.want(400, "POST /api/v1/drain", body, cause)
	}
	c.want(404, "DELETE /api/v1/drain", "")
	c.want(413, getStatus, "{}")
	go func() {
		<-sweeper.begun
		sweeper.end <- fmt.Errorf("%w: etcd is too slow", shared.ErrUnavailable)
	}()
	c.want(503, "POST /api/v1/drain?place=S0", "", "etcd is too slow")
	c.header.Set("Sec-Fetch-Site", "cross-site")
	c.want(403, "POST /api/v1/drain?place=S0", "")
}

func TestRunningRequestsAreBoundedAndOutlastAFloodOfConnections(t *testing.T) {
	var files syscall.Rlimit
	if _ = syscall.Getrlimit(syscall.RLIMIT_NOFILE, &files); testing.Short() || files.Cur < 16_000 {
		t.Skip("it takes 16,000 open files")
	}
	for _, limit := range []struct {
		requests int
		body     string
	}{{2048, `{"place": "S0"}`}, {64, `{"place": "S0"}` + strings.Repeat(" ", 1<<20-15)}} {
		sweeper, c := startStuck(t)
		var calls sync.WaitGroup
		wave := limit.requests / 16 // those of a wave share one sync of the trail
		for range 16 {
			for range wave {
				calls.Go(func() { c.want(200, "POST /api/v1/drain", limit.body) })
			}
			for range wave {
				<-sweeper.begun
			}
		}
		c.want(429, "POST /api/v1/drain", `{"place": "S0"}`, "running requests")
		c.atAPI("Bearer "+c.token("reader", "--read-only"), nil).want(200, getStatus, "")
		for range 2 * limit.requests {
			conn, err := net.Dial("tcp", c.server.API.Addr().String())
			if err != nil {
				t.Fatal(err)
			}
			defer conn.Close()
		}
		c.atAPI("", nil).want(200, "GET /masterz", "")
		close(sweeper.end)
		calls.Wait()
		c.want(400, "POST /api/v1/drain", "{}")
	}
}
