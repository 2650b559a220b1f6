package policy_test

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/weft-sm/weft/internal/policy/partition"
	"github.com/weft-sm/weft/internal/testkit/lab"
	"github.com/weft-sm/weft/internal/testkit/textfiletest"
)

func wantExit(t *testing.T, cmd *exec.Cmd, status int, text string) {
	t.Helper()
	out, _ := cmd.CombinedOutput()
	if got := cmd.ProcessState.ExitCode(); got != status || !strings.Contains(string(out), text) {
		t.Errorf("%v: status %d, want %d and %q:\n%s", cmd.Args[1:], got, status, text, out)
	}
}

func TestRunAndCheckJudgeFilesAlike(t *testing.T) {
	weft, typo := binary(t), textfiletest.Write(t, "o.conf", "lmc 1\nsweep_interval ten\n")
	stale := textfiletest.Write(t, "o.conf", "root_guid_file /no/roots\nrouting_engine ar_updn\n")
	for _, command := range [][]string{{"check"}, {"run", "--once", "--sim", smallTree}} {
		try := func(status int, text string, args ...string) {
			t.Helper()
			cmd := exec.CommandContext(t.Context(), weft, append(command, args...)...)
			cmd.Env = append(os.Environ(), "OSM_CACHE_DIR="+t.TempDir())
			wantExit(t, cmd, status, text)
		}
		try(2, typo+`:2: sweep_interval: "ten" is not a number; write it in digits`, "-F", typo)
		try(2, "-P: /no/p.conf does not exist", "-F", os.DevNull, "-P", "/no/p.conf")
		try(0, "going on without it", "-F", stale)
		try(0, "adaptive routing is not configured", "-F", stale)
	}
}

func TestALinkNamedOpensmRuns(t *testing.T) {
	link, written := filepath.Join(t.TempDir(), "opensm"), filepath.Join(t.TempDir(), "o.conf")
	if err := os.Symlink(binary(t), link); err != nil {
		t.Fatal(err)
	}
	wantExit(t, exec.CommandContext(t.Context(), link, "-F", os.DevNull, "-l", "2", "-c", written), 0, "")
	if content, _ := os.ReadFile(written); !strings.Contains(string(content), "\nlmc 2\n") {
		t.Errorf("-c wrote\n%s", content)
	}
	wantExit(t, exec.CommandContext(t.Context(), link, "-?"), 0, "--Pconfig FILE")
	wantExit(t, exec.CommandContext(t.Context(), link, "-o", "-F", written, "--sim", smallTree), 0, "SUBNET UP")
}

func TestSIGHUPAndRestartNeverOpenTheFabric(t *testing.T) {
	weft := binary(t)
	l := lab.Ibsim(t, textfiletest.Write(t, "mixed.net", mixedFabric))
	file := textfiletest.Write(t, "p.conf", "A=1 : 0x201=full ;")
	options := textfiletest.Write(t, "o.conf", "partition_config_file "+file)
	cmd := l.Command(t.Context(), "H0", weft, "run", "--ibsim", "-F", options)
	daemon, err := l.Start(cmd)
	if err != nil {
		t.Fatal(err)
	}
	expect := func(err error, logged, keys string) {
		t.Helper()
		if err == nil {
			err = daemon.WaitFor(logged, patience)
		}
		if got := keysOn(t, l, true)["H1/1"]; err != nil || got != keys {
			t.Fatalf("after %q the host holds %s, want %s: %v", logged, got, keys, err)
		}
	}
	hangUp := func(content string) error {
		return errors.Join(os.WriteFile(file, []byte(content), 0o644), cmd.Process.Signal(syscall.SIGHUP))
	}
	expect(nil, "SUBNET UP", "7fff 8001")
	expect(hangUp("B=2 : 0x201 ;"), "the fabric has the policy", "7fff - 0002")
	expect(hangUp("B=2 0x201 ;"), `p.conf:1: missing`, "7fff - 0002")
	expect(errors.Join(os.Remove(file), cmd.Process.Signal(syscall.SIGHUP)), "was in use and is gone", "7fff - 0002")
	daemon.Stop()

	wantExit(t, l.Command(t.Context(), "H0", weft, "run", "--ibsim", "-o", "-F", options), 2, "does not exist")
	options = textfiletest.Write(t, "o.conf", "partition_config_file (null)\n")
	wantExit(t, l.Command(t.Context(), "H0", weft, "check", "-F", options), 2, "was in force")
	wantExit(t, l.Command(t.Context(), "H0", weft, "run", "--ibsim", "-o", "-F", options), 2, "confirm the change")
	os.Remove(filepath.Join(l.Dir, "weft-partitions.json"))
	wantExit(t, l.Command(t.Context(), "H0", weft, "run", "--ibsim", "-o", "-F", options), 0, "SUBNET UP")
	expect(nil, "", "7fff - 0002") // only a file can open it
	open := textfiletest.Write(t, "open.conf", partition.OpenRule)
	wantExit(t, l.Command(t.Context(), "H0", weft, "run", "--ibsim", "-o", "-F", options, "-P", open), 0, "SUBNET UP")
	expect(nil, "", "ffff")
}
