package control_test

import (
	"context"
	"io"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/weft-sm/weft/internal/operator/api"
	"github.com/weft-sm/weft/internal/operator/control"
	"github.com/weft-sm/weft/internal/state/trail"
	"github.com/weft-sm/weft/internal/testkit/daemontest"
)

// trail lists each change with its outcome.
func (r *rig) trail(args ...string) (lines []string) {
	r.t.Helper()
	for _, c := range decode[[]api.Change](r, append([]string{"log"}, args...)...) {
		lines = append(lines, c.What+": "+c.Outcome)
	}
	return lines
}

func (r *rig) awaitTrail(last string) {
	r.t.Helper()
	r.Until("the trail ends with "+last, func() bool { return slices.Contains(r.trail("-n", "1"), last) })
}

func TestEveryChangeIsInTheTrailAfterARestart(t *testing.T) {
	r := start(t)
	r.server.Hangup()
	r.awaitTrail("reload: done")
	r.ctl("drain", "S0")
	r.ctl("status")
	r.fails(2, "drain", "no \x1b[2Jsuch")
	blocked := t.TempDir()
	if err := os.Mkdir(filepath.Join(blocked, "opensm.fdbs"), 0o700); err != nil {
		t.Fatal(err)
	}
	r.fails(1, "dump", blocked)
	r.fails(2, "set", "m_key", "0x5ec2e7")
	r.ctl("priority", "4")
	r.server.Close()

	r = serve(t, r.fabric, r.Daemon, control.Daemon{State: r.server.State})
	r.ctl("undrain", "S0")
	want := []string{
		"reload: done", "drain place=S0: done", `drain place="no \x1b[2Jsuch": refused`, "dump directory=" + blocked + ": failed", "set name=m_key: refused",
		"priority priority=4: done", "undrain place=S0: done",
	}
	if diff := cmp.Diff(want, r.trail()); diff != "" {
		t.Error(diff)
	}
	if diff := cmp.Diff([]string{want[1], want[6]}, r.trail("place=s0")); diff != "" {
		t.Error(diff)
	}
	me, _ := user.Current()
	r.sees(r.ctl("log", "-n", "1"), me.Username, "control socket, process ", "is back in use")
	r.sees(r.ctl("log"), "SIGHUP")
	if content, err := os.ReadFile(filepath.Join(r.dir, trail.FileName)); err != nil || strings.Contains(string(content), "5ec2e7") {
		t.Errorf("the file shows a key, or %v:\n%s", err, content)
	}
}

// A slowSweeper reroutes when it is told to.
type slowSweeper struct {
	control.Commands
	begun, finish chan struct{}
}

func (s *slowSweeper) Reroute(ctx context.Context) error {
	close(s.begun)
	select {
	case <-s.finish:
		return s.Commands.Reroute(ctx)
	case <-ctx.Done():
		return ctx.Err()
	}
}

func TestTheTrailHasTheOutcomeThatAClientDidNotWaitFor(t *testing.T) {
	f, d := daemontest.Up(t, tree(t, 1), "sweep_interval 0")
	sweeper := &slowSweeper{d.Manager, make(chan struct{}), make(chan struct{})}
	r := serve(t, f, d, control.Daemon{Commands: sweeper})
	ctx, hangUp := context.WithCancel(t.Context())
	go func() {
		<-sweeper.begun
		hangUp()
	}()
	if r.run(ctx, io.Discard, "reroute") == nil {
		t.Fatal("the client waited")
	}
	r.sees(r.ctl("log"), "running")
	close(sweeper.finish)
	r.awaitTrail("reroute: done")
}

func TestChangesGoOnWhileTheTrailCannotBeWritten(t *testing.T) {
	r := start(t)
	path := filepath.Join(r.dir, trail.FileName)
	if err := os.Mkdir(path, 0o700); err != nil {
		t.Fatal(err)
	}
	r.ctl("drain", "S0")
	r.sees(r.ctl("status"), "the audit trail is kept in memory only")
	os.Remove(path)
	r.ctl("undrain", "S0")
	if content, _ := os.ReadFile(path); !strings.Contains(string(content), `"drain place=S0"`) || len(r.status().Faults) > 0 {
		t.Errorf("the file holds %s, and the faults are %v", content, r.status().Faults)
	}
}

func TestTheTrailSaysWhatAReloadChanged(t *testing.T) {
	partitions, names := write(t, "partitions.conf", "Default=0x7fff : ALL ;\nA=0x10 : 0x11 ;\nB=0x20 : 0x11 ;\n"), write(t, "names", "0x1 \"one\"\n")
	r := start(t, "partition_config_file "+partitions, "node_name_map_name "+names)
	reload := func() string {
		r.ctl("reload")
		return decode[[]api.Change](r, "log", "-n", "1")[0].Message
	}
	rewrite(t, names, "0x1 \"one\"\n")
	if got := reload(); got != "The fabric has the policy." {
		t.Errorf("with nothing changed: %s", got)
	}
	rewrite(t, names, "0x1 \"uno\"\n")
	rewrite(t, partitions, "Default=0x7fff : ALL ;\nA=0x10 : 0x11 ;\nB=0x20 : 0x12 ;\nC=0x30 : ;\n")
	r.Flags.Set("sa_key", "0x5ec2e7")
	r.Flags.Set("sm_priority", "3")
	want := "The fabric has the policy. Changed: sa_key, " + partitions + ", sm_priority from 0 to 3, " + names + ", partition 0x0020, partition 0x0030."
	if got := reload(); got != want {
		t.Errorf("got %s\nwant %s", got, want)
	}
}
