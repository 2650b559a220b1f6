package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/hw/topology"
	"github.com/weft-sm/weft/internal/operator/api"
	"github.com/weft-sm/weft/internal/testkit/lab"
)

// changedEntries counts the LIDs whose port differs between two outputs of dump_fts.
func changedEntries(before, after string) (count int) {
	ports, table := map[string]string{}, ""
	for _, dump := range []string{before, after} {
		for line := range strings.Lines(dump) {
			switch words := strings.Fields(line); {
			case strings.HasPrefix(line, "Unicast"):
				_, table, _ = strings.Cut(line, "guid")
			case !strings.HasPrefix(line, "0x"):
			case ports[table+words[0]] == words[1]:
				delete(ports, table+words[0])
			default:
				ports[table+words[0]] = words[1]
			}
		}
	}
	return len(ports)
}

// TestTheMigrationGuideHoldsNoSurprise takes the steps of docs/migrating.md on a ring, where OpenSM leaves a credit loop.
func TestTheMigrationGuideHoldsNoSurprise(t *testing.T) {
	design, file := must(topology.Generate("torus:7,1,1,2"))(t), must(os.Create(filepath.Join(t.TempDir(), "ring.topo")))(t)
	must(0, design.Write(file))(t)
	must(0, file.Close())(t)
	l, program := lab.Ibsim(t, file.Name(), "opensm", "dump_fts", "sminfo"), install(t)
	host, conf := "", filepath.Join(l.Dir, "opensm.conf")
	for _, n := range design.Nodes {
		if n.Type == mad.Adapter {
			host = n.Name
		}
	}
	weft := func(status int, args ...string) []byte {
		t.Helper()
		cmd := l.Command(t.Context(), host, program, args...)
		out, _ := cmd.Output()
		if cmd.ProcessState.ExitCode() != status {
			t.Fatalf("%q: %v\n%s", args, cmd.ProcessState, out)
		}
		return out
	}
	preview := func(status int, args ...string) (p api.TakeoverPreview) {
		must(0, json.Unmarshal(weft(status, append(args, "--json")...), &p))(t)
		return p
	}
	awaitMaster := func(priority string) {
		t.Helper()
		for deadline := time.Now().Add(patience); ; time.Sleep(50 * time.Millisecond) {
			out, _ := l.Run(host, "sminfo")
			if strings.Contains(out, "priority "+priority+" state 3") {
				return
			} else if time.Now().After(deadline) {
				t.Fatalf("no master of priority %s: %s", priority, out)
			}
		}
	}
	start := func(until string) *lab.Process {
		p := must(l.Start(l.Command(t.Context(), host, program, "run", "--ibsim", "-F", conf)))(t)
		must(0, p.WaitFor(until, patience))(t)
		return p
	}
	must(0, os.WriteFile(conf, []byte("sm_priority 0\nrebalance_delay 0\n"), 0o600))(t)
	must(0, must(l.StartOpenSM("", "-p", "5"))(t).WaitFor("SUBNET UP", patience))(t)
	before := must(l.Run("", "dump_fts"))(t)

	audited := preview(1, "audit", "--ibsim", "-F", conf)
	if audited.Findings[0].Kind != "credit_loop" || audited.Takeover.LFTEntries == 0 {
		t.Fatalf("the audit says %+v", audited)
	}
	daemon := start("this manager is not master")
	if diff := cmp.Diff(audited.Takeover, preview(0, "ctl", "preview").Takeover); diff != "" {
		t.Errorf("the audit (-) and the standby (+) differ:\n%s", diff)
	}
	weft(0, "ctl", "priority", "10")
	must(0, daemon.WaitFor("SUBNET UP", patience))(t)
	weft(0, "ctl", "reload")
	awaitMaster("10")
	weft(1, "ctl", "preview")
	weft(0, "audit", "--ibsim")
	if moved := changedEntries(before, must(l.Run("", "dump_fts"))(t)); moved != audited.Takeover.LFTEntries {
		t.Errorf("%d entries moved, and %d were predicted", moved, audited.Takeover.LFTEntries)
	}
	if log := daemon.Log(); strings.Count(log, "entering the standby state") != 1 || !strings.Contains(log, "as set with weft ctl") {
		t.Errorf("the reload has handed the fabric back, or has not named the priority:\n%s", log)
	}

	daemon.Stop()
	awaitMaster("5")
	start("SUBNET UP")
	awaitMaster("10")
	weft(0, "ctl", "priority", "0")
	awaitMaster("5")
}
