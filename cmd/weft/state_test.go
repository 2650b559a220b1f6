package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/weft-sm/weft/internal/testkit/lab"
)

// A host runs managers on embedded fabrics, all with one state directory.
type host struct {
	*lab.Lab
	t         *testing.T
	weft, dir string
}

func newHost(t *testing.T) *host {
	l := must(lab.Open())(t)
	t.Cleanup(func() { l.Close() })
	return &host{l, t, install(t), filepath.Join(l.Dir, "state")}
}

func (h *host) command(args ...string) *exec.Cmd {
	return h.Command(h.t.Context(), "", h.weft, append(args, "--state-dir", h.dir)...)
}

func (h *host) start(args ...string) *lab.Process {
	h.t.Helper()
	p := must(h.Start(h.command(append([]string{"run"}, args...)...)))(h.t)
	must(0, p.WaitFor("SUBNET UP", patience))(h.t)
	return p
}

// ctl waits for the socket, which may open after the subnet is up.
func (h *host) ctl(args ...string) string {
	h.t.Helper()
	for start := time.Now(); ; {
		out, err := h.command(append([]string{"ctl"}, args...)...).CombinedOutput()
		if err == nil {
			return string(out)
		}
		if !strings.Contains(string(out), "no weft is listening") || time.Since(start) > patience {
			h.t.Fatalf("weft ctl %q: %v\n%s", args, err, out)
		}
	}
}

func (h *host) sees(text, part string, wanted bool) {
	h.t.Helper()
	if strings.Contains(text, part) != wanted {
		h.t.Errorf("%q should be there: %v\n%s", part, wanted, text)
	}
}

func TestAStateDirectoryThatCannotBeWrittenAtStart(t *testing.T) {
	h := newHost(t)
	// Nothing can be made below a file, not even by root.
	obstacle := h.dir
	h.dir = filepath.Join(obstacle, "below")
	must(0, os.WriteFile(obstacle, nil, 0o600))(t)
	weft := h.start("--sim", "fattree2:4")
	h.sees(h.ctl("status"), "stored_state", true)

	must(0, os.Remove(obstacle))(t)
	h.ctl("reload")
	must(0, weft.WaitFor("cleared: the policy in force", patience))(t)
	h.ctl("resweep")
	h.sees(h.ctl("status"), "stored_state", false)
	out, _ := h.command("run", "--once", "--sim", "fattree2:4").CombinedOutput()
	h.sees(string(out), "in use by another weft", true)
}

func TestManagersOfTwoPortsShareADirectory(t *testing.T) {
	const ours, neighbour, stranger = "0x0002c90300000011", "0x0002c90300000021", "0x0000000000100001"
	other := filepath.Join(t.TempDir(), "other.net")
	must(0, os.WriteFile(other, []byte("Hca 1 \"a\"\n[1] \"b\"[1]\nHca 1 \"b\"\n[1] \"a\"[1]\n"), 0o600))(t)
	fabrics := map[string]string{ours: "fattree2:4", neighbour: "fattree2:4", stranger: other}
	for _, ports := range [][]string{{ours, stranger}, {stranger, ours}, {neighbour, ours}} {
		h := newHost(t)
		// A manager without -g leaves what any manager of format 1 left: files that name no owner.
		earlier := h.start("--sim", fabrics[ours])
		h.ctl("drain", "spine-0-0")
		earlier.Stop()
		for range 2 {
			running := []*lab.Process{h.start("--sim", fabrics[ports[0]], "-g", ports[0]), h.start("--sim", fabrics[ports[1]], "-g", ports[1])}
			for _, port := range ports {
				status := h.ctl("-g", port, "status")
				h.sees(status, "Drained:", port != stranger)
				h.sees(status, " 0 switches", port == stranger)
				out, _ := h.command("run", "--once", "--sim", fabrics[port], "-g", port).CombinedOutput()
				h.sees(string(out), "in use by another weft", true)
			}
			running[0].Stop()
			running[1].Stop()
			ports[0], ports[1] = ports[1], ports[0]
		}
		h.sees(string(must(os.ReadFile(filepath.Join(h.dir, "guid2lid")))(t)), stranger, false)
	}
}
