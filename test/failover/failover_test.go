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
	// perPort stands for a level: 1, with m_key_per_port.
	perPort = 4
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func build(t *testing.T) (binary string) {
	binary = filepath.Join(t.TempDir(), "weft")
	if output, err := exec.Command("go", "build", "-o", binary, "../../cmd/weft").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	return binary
}

type site struct {
	*lab.Lab
	t    *testing.T
	weft string
	// options is the file that the next manager reads, and asking the flags that the diagnostics need.
	options string
	asking  []string
	// copiesKeys gives OpenSM the guid2mkey of a weft that is running.
	copiesKeys bool
}

// protect gives the managers that start from now on an M_Key.
func (s *site) protect(level int) {
	s.options, s.asking = filepath.Join(s.Dir, "opensm.conf"), []string{"-y", "0x5eed"}
	text := fmt.Sprintf("m_key 0x5eed\nm_key_protection_level %d\nsm_key 0x77\n", level)
	if level == perPort {
		text = "m_key 0x5eed\nm_key_protection_level 1\nsm_key 0x77\nm_key_per_port TRUE\n"
	}
	must(s.t, os.WriteFile(s.options, []byte(text), 0o600))
}

// A starter starts a manager at a host, with a priority.
type starter func(s *site, host, priority string) *lab.Process

func weft(s *site, host, priority string) *lab.Process {
	state, err := os.MkdirTemp(s.Dir, "state")
	must(s.t, err)
	p, err := s.Start(s.Command(context.Background(), host, s.weft, "run", "--ibsim", "-F", s.options, "--state-dir", state, "-p", priority))
	must(s.t, err)
	return p
}

func openSM(s *site, host, priority string) *lab.Process {
	cache, err := os.MkdirTemp(s.Dir, "opensm")
	must(s.t, err)
	if files, _ := filepath.Glob(filepath.Join(s.Dir, "state*", "guid2mkey")); s.copiesKeys && len(files) > 0 {
		must(s.t, os.Link(files[0], filepath.Join(cache, "guid2mkey")))
	}
	p, err := s.StartOpenSMIn(cache, host, "-F", s.options, "-p", priority)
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

// awaitKnownStandby waits until a master that is weft knows of another manager, since it can hand over to no other.
func (s *site) awaitKnownStandby(master *lab.Process) {
	s.t.Helper()
	if master.Cmd.Path != s.weft {
		return
	}
	must(s.t, master.Until("list its standby", patience, func() bool {
		records, _ := s.Run(onlooker, "saquery", "SMIR") // a failure lists none
		return strings.Count(records, "SMInfoRecord dump") == 2
	}))
}

// run returns the lines of a diagnostic's output that hold a text, sorted.
func (s *site) run(text, program string, args ...string) []string {
	s.t.Helper()
	output, err := s.Run(onlooker, program, slices.Concat(s.asking, args)...)
	must(s.t, err)
	lines := slices.DeleteFunc(strings.Split(output, "\n"), func(line string) bool { return !strings.Contains(line, text) })
	if slices.Sort(lines); len(lines) == 0 {
		s.t.Fatalf("%s printed no %q:\n%s", program, text, output)
	}
	return lines
}

func TestManagersReplaceEachOther(t *testing.T) {
	programs := []string{"opensm", "sminfo", "iblinkinfo", "ibnetdiscover", "dump_fts", "smpquery", "saquery"}
	lab.Require(t, append(programs, "ibsim")...)
	folder := t.TempDir()
	binary, file := build(t), filepath.Join(folder, "fabric.topo")
	design, err := topology.Generate("fattree3:4")
	must(t, err)
	var text strings.Builder
	must(t, design.Write(&text))
	must(t, os.WriteFile(file, []byte(text.String()), 0o600))

	type change struct {
		old, next starter
		// end ends the old master. Without it, the next one has the higher priority.
		end func(*lab.Process)
		// adopts is false for OpenSM, which routes afresh.
		adopts bool
		// embedded serves the fabric with weft sim. A better OpenSM sends the master a trap,
		// whose repress ibsim discards, and with no kernel to time it out OpenSM waits for ever.
		// So it does for a request that reaches a manager just as that ends.
		embedded bool
		// level, if not 0, is how well an M_Key protects the ports. ibsim checks none.
		level int
	}
	changes := map[string]change{
		"weft killed, weft":    {weft, weft, (*lab.Process).Kill, true, false, 0},
		"weft stopped, weft":   {weft, weft, (*lab.Process).Stop, true, false, 0},
		"weft, better weft":    {weft, weft, nil, true, false, 0},
		"OpenSM killed, weft":  {openSM, weft, (*lab.Process).Kill, true, false, 0},
		"OpenSM, better weft":  {openSM, weft, nil, true, false, 0},
		"weft stopped, OpenSM": {weft, openSM, (*lab.Process).Stop, false, true, 0},
		"weft, better OpenSM":  {weft, openSM, nil, false, true, 0},
	}
	for _, name := range []string{"OpenSM killed, weft", "OpenSM, better weft", "weft stopped, OpenSM", "weft, better OpenSM"} {
		for _, level := range []int{1, 2} {
			c := changes[name]
			c.embedded, c.level = true, level
			changes[fmt.Sprint(name, ", M_Key at level ", level)] = c
		}
	}
	// OpenSM gives all ports one key, and can open those of weft's only with its guid2mkey.
	for _, name := range []string{"weft killed, weft", "OpenSM killed, weft", "OpenSM, better weft", "weft stopped, OpenSM", "weft, better OpenSM"} {
		c := changes[name]
		c.embedded, c.level = true, perPort
		changes[name+", a key for each port"] = c
	}
	for name, c := range changes {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := &site{Lab: lab.New(t, programs...), t: t, weft: binary, options: os.DevNull, copiesKeys: c.level == perPort}
			if c.level > 0 {
				s.protect(c.level)
			}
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
				s.awaitKnownStandby(old)
				c.end(old)
			} else {
				s.awaitRole(old, "standby")
			}
			s.awaitRole(next, "master")
			must(t, next.WaitFor("SUBNET UP", patience))

			s.run("priority "+priority+" state 3", "sminfo")
			if active := len(s.run("Active/", "iblinkinfo")); active != 96 {
				t.Errorf("%d of 96 linked ports are Active", active)
			}
			if c.level == perPort {
				// Level 1 shows a key only to whoever has it.
				key := s.run("Mkey:", "smpquery", "-K", "-D", "portinfo", "0,1", "0")[0]
				if shared := strings.HasSuffix(key, "5eed"); shared == c.adopts {
					t.Error(key)
				}
			} else if c.level > 0 {
				if bits := s.run("ProtectBits", "smpquery", "-K", "-D", "portinfo", "0,1", "0")[0]; !strings.HasSuffix(bits, fmt.Sprint(".", c.level)) {
					t.Error(bits)
				}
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
