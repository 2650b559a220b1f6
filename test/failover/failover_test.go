// Package failover_test runs weft and OpenSM as processes on ibsim, and makes them replace each other.
package failover_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weft-sm/weft/hw/topology"
	"github.com/weft-sm/weft/internal/testkit/lab"
)

const (
	patience = 30 * time.Second
	first    = "node00000 HCA-1"
	second   = "node00015 HCA-1"
	onlooker = "node00007 HCA-1"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

type site struct {
	*lab.Lab
	t    *testing.T
	weft string
}

// A starter starts a manager at a host, with a priority.
type starter func(s *site, host, priority string) *lab.Process

func weft(s *site, host, priority string) *lab.Process {
	state, err := os.MkdirTemp(s.Dir, "state")
	must(s.t, err)
	p, err := s.Start(s.Command(context.Background(), host, s.weft, "run", "--ibsim", "-F", os.DevNull, "--state-dir", state, "-p", priority))
	must(s.t, err)
	return p
}

func openSM(s *site, host, priority string) *lab.Process {
	p, err := s.StartOpenSM(host, "-p", priority)
	must(s.t, err)
	return p
}

// awaitRole waits for a manager to log a state, in weft's words or in OpenSM's.
func (s *site) awaitRole(p *lab.Process, role string) {
	s.t.Helper()
	text := fmt.Sprintf("entering the %s state", role)
	if p.Cmd.Path != s.weft {
		text = fmt.Sprintf("Entering %s state", strings.ToUpper(role))
	}
	must(s.t, p.WaitFor(text, patience))
}

// run returns the lines of a diagnostic's output that hold a text, sorted.
func (s *site) run(text, program string, args ...string) []string {
	s.t.Helper()
	output, err := s.Run(onlooker, program, args...)
	must(s.t, err)
	lines := slices.DeleteFunc(strings.Split(output, "\n"), func(line string) bool { return !strings.Contains(line, text) })
	if slices.Sort(lines); len(lines) == 0 {
		s.t.Fatalf("%s printed no %q:\n%s", program, text, output)
	}
	return lines
}

func TestManagersReplaceEachOther(t *testing.T) {
	programs := []string{"opensm", "sminfo", "iblinkinfo", "ibnetdiscover", "dump_fts"}
	lab.Require(t, append(programs, "ibsim")...)
	folder := t.TempDir()
	binary, file := filepath.Join(folder, "weft"), filepath.Join(folder, "fabric.topo")
	if output, err := exec.Command("go", "build", "-o", binary, "../../cmd/weft").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	design, err := topology.Generate("fattree3:4")
	must(t, err)
	var text strings.Builder
	must(t, design.Write(&text))
	must(t, os.WriteFile(file, []byte(text.String()), 0o600))

	for name, c := range map[string]struct {
		old, next starter
		// end ends the old master. Without it, the next one has the higher priority.
		end func(*lab.Process)
		// adopts is false for OpenSM, which routes afresh.
		adopts bool
		// embedded serves the fabric with weft sim. A better OpenSM sends the master a trap,
		// whose repress ibsim discards, and with no kernel to time it out OpenSM waits for ever.
		embedded bool
	}{
		"weft killed, weft":    {weft, weft, (*lab.Process).Kill, true, false},
		"weft stopped, weft":   {weft, weft, (*lab.Process).Stop, true, false},
		"weft, better weft":    {weft, weft, nil, true, false},
		"OpenSM killed, weft":  {openSM, weft, (*lab.Process).Kill, true, false},
		"OpenSM, better weft":  {openSM, weft, nil, true, false},
		"weft stopped, OpenSM": {weft, openSM, (*lab.Process).Stop, false, false},
		"weft, better OpenSM":  {weft, openSM, nil, false, true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := &site{lab.New(t, programs...), t, binary}
			if c.embedded {
				simulator, err := s.Start(s.Command(context.Background(), "", binary, "sim", file))
				must(t, err)
				must(t, simulator.WaitFor("simulator ready", patience))
			} else {
				must(t, s.StartIbsim(file))
			}
			old := c.old(s, first, "5")
			must(t, old.WaitFor("SUBNET UP", patience))
			lids, routes := s.run(" lid ", "ibnetdiscover"), s.run("", "dump_fts", "-n")

			priority := "9"
			if c.end != nil {
				priority = "1"
			}
			next := c.next(s, second, priority)
			if c.end != nil {
				s.awaitRole(next, "standby")
				c.end(old)
			} else {
				s.awaitRole(old, "standby")
			}
			s.awaitRole(next, "master")
			must(t, next.WaitFor("SUBNET UP", patience))

			s.run("priority "+priority+" state 3", "sminfo")
			if linked, active, err := s.LinkStates(onlooker); err != nil || linked != 96 || active != 96 {
				t.Errorf("%d of %d linked ports are Active: %v", active, linked, err)
			}
			if !slices.Equal(lids, s.run(" lid ", "ibnetdiscover")) {
				t.Error("LIDs moved")
			}
			if c.adopts && !slices.Equal(routes, s.run("", "dump_fts", "-n")) {
				t.Errorf("routes moved:\n%s", next.Log())
			}
		})
	}
}
