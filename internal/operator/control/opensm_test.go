package control_test

import (
	"bufio"
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/weft-sm/weft/hw"
	"github.com/weft-sm/weft/hw/sim"
	"github.com/weft-sm/weft/internal/operator/control"
	"github.com/weft-sm/weft/internal/state/statedir"
	"github.com/weft-sm/weft/internal/testkit/daemontest"
	"github.com/weft-sm/weft/internal/testkit/lab"
)

// openSMConsole brings a fabric up under OpenSM, and returns what its console answers to commands.
func openSMConsole(t *testing.T, l *lab.Lab, flags, commands []string) (answers []string) {
	cmd := l.Client(t.Context(), "H0", "opensm", append(flags, "-F", "/dev/null", "-f", "stderr", "-d2", "--console", "local")...)
	in, errIn := cmd.StdinPipe()
	out, errOut := cmd.StdoutPipe()
	opensm, err := l.Start(cmd)
	if err := cmp.Or(errIn, errOut, err); err != nil {
		t.Fatal(err)
	}
	defer opensm.Kill()
	if err := opensm.WaitFor("SUBNET UP", time.Minute); err != nil {
		t.Fatal(err)
	}
	console := bufio.NewReader(out)
	untilPrompt := func() string {
		answer, err := console.ReadString('$')
		if err != nil {
			t.Fatal(err)
		}
		return strings.TrimSuffix(strings.TrimPrefix(answer, " "), "OpenSM $")
	}
	// What OpenSM says as it starts comes before or after its first prompt.
	fmt.Fprintln(in, "version")
	for answer := ""; !strings.Contains(answer, " build "); {
		answer = untilPrompt()
	}
	for _, command := range commands {
		fmt.Fprintln(in, command)
		answers = append(answers, untilPrompt())
	}
	return answers
}

// OpenSM installs lopsided tables and judges them. weft then takes the same tables over.
func TestBalanceAgreesWithOpenSM(t *testing.T) {
	t.Parallel()
	source := tree(t, 4, 1, 3, 2)
	l := lab.Ibsim(t, source, "opensm")
	dir := t.TempDir()
	startOn(t, source, "lmc 2").ctl("dump", dir)
	even, err := os.ReadFile(filepath.Join(dir, "opensm-lfts.dump"))
	if err != nil {
		t.Fatal(err)
	}
	// The leaves send the first two LIDs of each host to the same spine.
	lopsided := regexp.MustCompile(`(?m)^(0x...[014589cd]) 006( .*Channel Adapter)`).ReplaceAllString(string(even), "$1 005$2")
	commands := []string{"switchbalance", "switchbalance verbose", "switchbalance verbose 0x200001", "lidbalance", "dump_portguid ^H[1-3] S"}
	want := openSMConsole(t, l, []string{"-l", "2", "-R", "file", "-U", write(t, "lfts", lopsided)}, commands)

	f := daemontest.NewFabric(t, daemontest.Load(t, source), sim.Options{})
	f.Wrap = func(unused hw.Transport) hw.Transport {
		unused.Close()
		port, err := l.Dial("H0")
		if err != nil {
			t.Fatal(err)
		}
		return port
	}
	d := f.Start(f.Design.Origin, statedir.Memory(), "lmc 2", "rebalance FALSE")
	d.WaitUp()
	r := serve(t, f, d, control.Daemon{})
	for i, command := range commands {
		if got := r.ctl(strings.Fields(command)...); got != want[i] {
			t.Errorf("%s: OpenSM printed\n%s\nand weft\n%s", command, want[i], got)
		}
	}
	r.sees(want[3], "Unbalanced Remote Forwarding: ", "Unbalanced Port Forwarding: ")
	r.sees(want[0], "Unbalanced Switch: ")
	r.sees(r.ctl("switchbalance", "L1", "verbose"), want[2])
}

func TestIbdmchkReadsTheDumps(t *testing.T) {
	t.Parallel()
	lab.Require(t, "ibdmchk")
	asked, automatic := t.TempDir(), t.TempDir()
	r := start(t, "log_flags 0x43", "dump_files_dir "+automatic)
	r.fabric.SetDescription(r.fabric.Node("L1"), hostile)
	r.ctl("update_desc")
	r.ctl("dump", asked)
	r.server.Close()
	for _, dir := range []string{asked, automatic} {
		check := exec.Command("ibdmchk", "-s", "opensm-subnet.lst", "-f", "opensm.fdbs", "-m", "opensm.mcfdbs")
		check.Dir = dir
		out, _ := check.CombinedOutput() // it crashes after its verdict
		if r.sees(string(out), "-I- no credit loops found", "Scanned:240 CA to CA paths"); strings.Contains(string(out), "-E-") {
			t.Errorf("ibdmchk:\n%s", out)
		}
	}
}
