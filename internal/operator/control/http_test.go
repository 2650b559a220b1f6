package control_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weft-sm/weft/internal/operator/control"
	"github.com/weft-sm/weft/internal/testkit/daemontest"
	"github.com/weft-sm/weft/internal/testkit/lab"
)

var everyPage = []string{
	"/", "/metrics", "/healthz", "/readyz", "/api/v1/status", "/api/v1/sweeps", "/api/v1/events", "/api/v1/config", "/api/v1/mailboxes",
	"/api/v1/map", "/api/v1/search?text=h", "/api/v1/node?node=L0", "/api/v1/trace?from=H0&to=H9", "/api/v1/portstatus", "/api/v1/groups",
	"/api/v1/switchbalance", "/api/v1/lidbalance", "/api/v1/topology", "/api/v1/partitions",
	"/api/v1/perfmgr", "/api/v1/counters?errors", "/metrics/ports", "/api/v1/history?node=L0", "/api/v1/cables", "/api/v1/missing", "/api/v1/traffic",
}

func TestScrapesSendNoMADAndShowNoKey(t *testing.T) {
	r := start(t, "m_key 0x5ec2e7aa", "sm_key 0x5ec2e7bb", "sa_key 0x5ec2e7cc")
	r.ctl("resweep")
	before := r.fabric.Counts()
	for _, path := range everyPage {
		if body := strings.ToLower(r.get(path)); strings.Contains(body, "5ec2e7") || strings.Contains(body, fmt.Sprint(0x5ec2e7aa)) {
			t.Errorf("%s shows a key", path)
		}
	}
	if after := r.fabric.Counts(); len(before) == 0 || !maps.Equal(before, after) {
		t.Errorf("the fabric had seen %v, and has now seen %v", before, after)
	}
}

func TestListenerChangesNothing(t *testing.T) {
	r := start(t)
	for _, method := range []string{http.MethodGet, http.MethodPost} {
		for _, command := range []string{"sweep?state=off", "set?name=sm_priority&value=3", "drain?place=S0", "reload", "dump"} {
			if status, _ := r.request(method, "/api/v1/"+command); status != http.StatusNotFound && status != http.StatusMethodNotAllowed {
				t.Errorf("%s %s: %d", method, command, status)
			}
		}
	}
}

func TestListenerRefusesCostlyAndUnclearRequests(t *testing.T) {
	r := start(t)
	for path, want := range map[string]int{
		"portguids?match=.": http.StatusNotFound, "nonsense": http.StatusNotFound, "counters": http.StatusBadRequest,
		"counters?errors=0": http.StatusBadRequest, "status?limt=1": http.StatusBadRequest, "switchbalance?verbose=maybe": http.StatusBadRequest,
	} {
		if status, body := r.request(http.MethodGet, "/api/v1/"+path); status != want || !strings.HasPrefix(body, `{"error":`) {
			t.Errorf("%s: %d %s", path, status, body)
		}
	}
	if r.get("/api/v1/switchbalance?verbose=false") == r.get("/api/v1/switchbalance?verbose") {
		t.Error("verbose=false is verbose")
	}
}

func TestSlowAndOversizedRequestsAreCutOff(t *testing.T) {
	t.Parallel()
	r := start(t)
	send := func(text string) net.Conn {
		conn, err := net.Dial("tcp", r.server.Listener.Addr().String())
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { conn.Close() })
		if _, err := io.WriteString(conn, text); err != nil {
			t.Fatal(err)
		}
		return conn
	}
	// answer returns once the server has closed the connection.
	answer := func(conn net.Conn) string {
		_ = conn.SetReadDeadline(time.Now().Add(time.Minute))
		text, err := io.ReadAll(conn)
		if os.IsTimeout(err) {
			t.Error("the connection stays open")
		}
		return string(text)
	}
	r.sees(answer(send("GET /metrics HTTP/1.1\r\nHost: x\r\nX: "+strings.Repeat("x", 40<<10)+"\r\n\r\n")), "431")
	r.sees(answer(send("GET /metrics HTTP/1.1\r\nHost: x\r\nContent-Length: 1000000000\r\n\r\n")), "413")

	// More slow clients than the listener takes hold up neither a repair nor the operator.
	first := send("GET /metr")
	for range 200 {
		send("GET /metrics HTTP/1.1\r\n")
	}
	r.fabric.Cut(r.fabric.End("L3", 5))
	r.ctl("resweep")
	r.fabric.Verify()
	if !testing.Short() {
		answer(first)
	}
}

func TestSeriesDoNotGrowWithTheFabric(t *testing.T) {
	series := func(spec string) int { return strings.Count(startOn(t, spec).get("/metrics"), "\nweft_") }
	if small, large := series("fattree3:4"), series("fattree3:12"); small != large {
		t.Errorf("%d series for 16 hosts and %d for 432", small, large)
	}
}

func TestPromtoolAcceptsTheMetrics(t *testing.T) {
	r := start(t)
	r.Metrics.SA.Dropped("test")
	r.fabric.Cut(r.fabric.End("L3", 5))
	r.awaitFault("cable_down", 1)
	scrape := r.get("/metrics")
	for _, actor := range []string{"sweeper", "switch", "madio", "election", "performance"} {
		r.sees(scrape, `weft_mailbox_depth{actor="`+actor, `weft_mailbox_wait_seconds_count{actor="`+actor)
	}
	lab.Require(t, "promtool")
	check := exec.Command("promtool", "check", "metrics")
	check.Stdin = strings.NewReader(scrape)
	if out, err := check.CombinedOutput(); err != nil {
		t.Errorf("promtool: %v\n%s", err, out)
	}
}

func TestOneHungHostIsNoOutageButALostLinkIs(t *testing.T) {
	r := start(t, "transaction_timeout 10")
	r.fabric.SetSilent(r.fabric.Node("H9"), true)
	r.fabric.Reboot(r.fabric.Node("H9"))
	r.Until("the subnet is not up", func() bool { s := r.Status.State(); return !s.Up && len(r.Status.Faults()) > 0 })
	r.get("/readyz")
	r.sees(r.ctl("status"), "NOT UP", "error")
	r.ctl("reload")

	r.fabric.Cut(r.fabric.Design.Origin)
	r.fails(1, "resweep")
	if status, body := r.request(http.MethodGet, "/readyz"); status != http.StatusServiceUnavailable {
		t.Errorf("/readyz: %d %s", status, body)
	}
	r.get("/healthz")
}

// A stickySweeper answers no ping once it is stuck, and counts those that it has ignored.
type stickySweeper struct {
	control.Commands
	stuck   atomic.Bool
	ignored chan struct{}
}

func (s *stickySweeper) Ping(ctx context.Context) error {
	if !s.stuck.Load() {
		return s.Commands.Ping(ctx)
	}
	select {
	case s.ignored <- struct{}{}:
	case <-ctx.Done():
	}
	<-ctx.Done()
	return ctx.Err()
}

func TestWatchdogIsFedOnlyWhileTheSweeperAnswers(t *testing.T) {
	path := filepath.Join(t.TempDir(), "notify")
	systemd, err := net.ListenPacket("unixgram", path)
	if err != nil {
		t.Fatal(err)
	}
	defer systemd.Close()
	t.Setenv("NOTIFY_SOCKET", path)
	t.Setenv("WATCHDOG_USEC", "200000")
	messages := make(chan string, 1000)
	go func() {
		defer close(messages)
		for buffer := make([]byte, 256); ; {
			n, _, err := systemd.ReadFrom(buffer)
			if err != nil {
				return
			}
			messages <- string(buffer[:n])
		}
	}()
	until := func(last string) (before string) {
		for message := range messages {
			if message == last {
				break
			}
			before += message + "\n"
		}
		return before
	}
	f, d := daemontest.Up(t, tree(t, 1))
	sweeper := &stickySweeper{Commands: d.Manager, ignored: make(chan struct{})}
	r := serve(t, f, d, control.Daemon{Commands: sweeper})
	until("READY=1\nSTATUS=master; the subnet is up")
	until("WATCHDOG=1")

	sweeper.stuck.Store(true)
	<-sweeper.ignored
	if _, err := systemd.WriteTo([]byte("stuck"), systemd.LocalAddr()); err != nil {
		t.Fatal(err)
	}
	until("stuck")
	for range 4 {
		<-sweeper.ignored
	}
	r.server.Close()
	if got := until("STOPPING=1"); got != "" {
		t.Errorf("a stuck daemon told systemd %q", got)
	}
}

func TestIdleConnectionsKeepNobodyOut(t *testing.T) {
	r := start(t)
	ask := func() net.Conn {
		conn, err := net.Dial("tcp", r.server.Listener.Addr().String())
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { conn.Close() })
		// A connection that has been answered stays open for a minute, so this cannot outwait the others.
		_ = conn.SetDeadline(time.Now().Add(30 * time.Second))
		fmt.Fprint(conn, "GET /healthz HTTP/1.1\r\nHost: x\r\n\r\n")
		if response, err := http.ReadResponse(bufio.NewReader(conn), nil); err != nil || response.StatusCode != http.StatusOK {
			t.Fatal(response, err)
		}
		return conn
	}
	first := ask()
	for range 300 {
		ask()
	}
	if _, err := io.ReadAll(first); err != nil {
		t.Errorf("the oldest connection was not closed: %v", err)
	}
}
