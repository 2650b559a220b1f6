package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/weft-sm/weft/hw/topology"
	"github.com/weft-sm/weft/internal/testkit/lab"
)

const patience = time.Minute

func must[T any](v T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return v
	}
}

// onIbsim starts ibsim on a small tree: 4 leaves, 2 spines and 16 hosts.
func onIbsim(t *testing.T, programs ...string) (*lab.Lab, *topology.Fabric) {
	design := must(topology.Generate("fattree2:4,2,4"))(t)
	file := must(os.Create(filepath.Join(t.TempDir(), "tree.topo")))(t)
	defer file.Close()
	must(0, design.Write(file))(t)
	return lab.Ibsim(t, file.Name(), append(programs, "iblinkinfo")...), design
}

func wantAllActive(t *testing.T, l *lab.Lab, want int) {
	t.Helper()
	if linked, active, err := l.LinkStates(""); err != nil || linked != want || active != want {
		t.Fatalf("%d of %d linked ports are Active, want %d: %v", active, linked, want, err)
	}
}

func TestTheDiagnosticsWorkOnAFabricThatWeftManages(t *testing.T) {
	l, design := onIbsim(t, "ibnetdiscover", "ibroute", "ibtracert", "sminfo")
	weft := must(l.Start(l.Command(t.Context(), "", install(t), "run", "--ibsim", "-p", "7")))(t) // its stdin is closed
	must(0, weft.WaitFor("SUBNET UP", patience))(t)
	wantAllActive(t, l, 48)
	last := design.Nodes[len(design.Nodes)-1].Name
	for command, want := range map[string]string{
		"sminfo":         "priority 7 state 3 SMINFO_MASTER",
		"ibnetdiscover":  `"node00015 HCA-1" lid 16`,
		"ibroute 17":     "22 valid lids dumped",
		"ibtracert 1 16": "To ca {0x0002c90300000100}",
	} {
		words := strings.Fields(command)
		if out := must(l.Run(last, words[0], words[1:]...))(t); !strings.Contains(out, want) {
			t.Errorf("%s does not print %q:\n%s", command, want, out)
		}
	}

	must(0, l.Console(`Unlink "S-0002c90200000040"[5]`))(t)
	must(0, weft.WaitFor("repair sweep", patience))(t)
	for lid := 1; lid <= 4; lid++ {
		must(l.Run("", "ibtracert", "16", strconv.Itoa(lid)))(t)
	}
	if weft.Stop(); weft.Cmd.ProcessState.ExitCode() != 0 {
		t.Errorf("SIGTERM ended it with %v:\n%s", weft.Cmd.ProcessState, weft.Log())
	}
}

func TestWeftAdoptsTheLIDsAndRoutesOfOpenSM(t *testing.T) {
	l, _ := onIbsim(t, "opensm", "dump_fts")
	opensm := must(l.StartOpenSM(""))(t)
	must(0, opensm.WaitFor("SUBNET UP", patience))(t)
	before := must(l.Run("", "dump_fts"))(t)
	opensm.Stop()
	if out, err := l.Command(t.Context(), "", install(t), "run", "--ibsim", "--once").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	if after := must(l.Run("", "dump_fts"))(t); after != before || !strings.Contains(after, "valid lids") {
		t.Errorf("the tables were\n%s\nand are\n%s", before, after)
	}
}

func TestBringUpUnderLossOnEverySwitch(t *testing.T) {
	l, design := onIbsim(t)
	setLoss := func(percent int) {
		for _, n := range design.Nodes {
			if len(n.Ports) > 2 {
				must(0, l.Console(fmt.Sprintf("Error %q %d", n.Name, percent)))(t)
			}
		}
	}
	setLoss(10)
	weft := must(l.Start(l.Command(t.Context(), "", install(t), "run", "--ibsim")))(t)
	must(0, weft.WaitFor("SUBNET UP", patience))(t)
	weft.Kill()
	setLoss(0)
	wantAllActive(t, l, 48)
}

func TestRunningInTheBackground(t *testing.T) {
	l := must(lab.Open())(t)
	defer l.Close()
	weft, pidfile := install(t), filepath.Join(l.Dir, "pid")
	args := []string{"run", "--sim", "fattree2:4", "--state-dir", l.Dir, "-B", "-J", pidfile, "-f", "weft.log"}
	if out, err := l.Command(t.Context(), "", weft, args...).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	pid := must(strconv.Atoi(strings.TrimSpace(string(must(os.ReadFile(pidfile))(t)))))(t)
	process := must(unix.PidfdOpen(pid, 0))(t)
	defer unix.Close(process)
	if out, err := l.Command(t.Context(), "", weft, args...).CombinedOutput(); err == nil || !strings.Contains(string(out), l.Dir) {
		t.Errorf("a second daemon shared the state directory: %v\n%s", err, out)
	}
	must(0, syscall.Kill(pid, syscall.SIGTERM))(t)
	for ended := 0; ended == 0; { // a signal may interrupt the wait
		ended, _ = unix.Poll([]unix.PollFd{{Fd: int32(process), Events: unix.POLLIN}}, -1)
		ended = max(ended, 0)
	}
	if _, err := os.Stat(pidfile); err == nil {
		t.Error("the pidfile was left behind")
	}
}
