package control_test

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/operator/api"
	"github.com/weft-sm/weft/internal/operator/control"
	"github.com/weft-sm/weft/internal/policy/config"
	"github.com/weft-sm/weft/internal/state/statedir"
	"github.com/weft-sm/weft/internal/telemetry/logging"
	"github.com/weft-sm/weft/internal/testkit/daemontest"
)

func TestCommandsTakeEffect(t *testing.T) {
	r := start(t)
	r.sees(r.ctl("resweep"), "(full)")
	r.sees(r.ctl("resweep", "light"), "(light)")
	r.sees(r.ctl("reroute"), "0 table blocks changed")
	r.ctl("priority", "9")
	r.ctl("sweep", "off")
	if s := r.status(); s.Priority != 9 || s.Sweeping {
		t.Errorf("priority %d, sweeping %v", s.Priority, s.Sweeping)
	}
	r.ctl("sweep", "on")
	r.ctl("loglevel", "0x07")
	if got := r.server.Logs.Flags(); got != 7 {
		t.Errorf("the log's flags are %#x", got)
	}
	for _, name := range []string{"max_wire_smps", "max_switch_smps", "smp_batch", "routing_workers", "sa_workers"} {
		r.sees(r.ctl("set", name, "3"), name+" is now 3")
	}
	r.ctl("resweep")
	r.sees(r.ctl("events"), "weft ctl priority: The priority is now 9")
	r.sees(r.get("/metrics"), "weft_smp_window 3\n")
}

func TestReloadSaysWhenTheFabricHasThePolicyOrWhyNot(t *testing.T) {
	const base = "Default=0x7fff : ALL=full;\n"
	file := write(t, "partitions.conf", base)
	r := start(t, "partition_config_file "+file, "transaction_timeout 10")
	edit := func(text string) {
		if err := os.WriteFile(file, []byte(base+text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	holds := func(key uint16) bool { return slices.Contains(r.fabric.PKeys(r.fabric.End("H9", 1)), key) }

	edit("Blue=0x10 : ALL_CAS=full;\n")
	if r.sees(r.ctl("reload"), "The fabric has the policy"); !holds(0x8010) {
		t.Error("reload returned before the port had its key")
	}
	r.sees(r.ctl("partitions"), "Blue     0x0010  16")

	edit("Blue=0x10 : ALL_CAS=limted;\n")
	r.sees(r.fails(2, "reload"), "partitions.conf:2:", "limited")
	if r.sees(r.ctl("status"), "the last good policy stays"); !holds(0x8010) {
		t.Error("a bad file took the key away")
	}

	edit("Red=0x20 : ALL_CAS=full;\n")
	r.fabric.SetSilent(r.fabric.Node("H9"), true)
	r.sees(r.fails(1, "reload"), "H9")
}

func TestDrainLosesNothing(t *testing.T) {
	for place, undrain := range map[string]string{"L1:5": "S0:2", "S1": "S1"} {
		r := start(t)
		before := r.ctl("switchbalance", "verbose")
		var writes, broken atomic.Int32
		r.fabric.OnTableWrite(func(int32, mad.Attr, uint32) {
			if writes.Add(1); r.fabric.Audit(r.fabric.Design.Origin) != nil {
				broken.Add(1)
			}
		})
		r.sees(r.ctl("drain", place), "is drained")
		r.sees(r.ctl("status"), "Drained:")
		port := decode[api.NodeDetail](r, "querylid", "L1").Ports[map[string]int{"L1:5": 4, "S1": 5}[place]]
		if port.LIDs != 0 || port.Problem != "drained" {
			t.Errorf("after draining %s: %+v", place, port)
		}
		if got := r.ctl("switchbalance", "L1", "verbose"); strings.Count(got, "Port") != 1 || strings.Contains(got, "Unbalanced") {
			t.Errorf("a drained port counts in the balance:\n%s", got)
		}
		r.ctl("undrain", undrain)
		if after := r.ctl("switchbalance", "verbose"); after != before || len(r.status().Drained) != 0 {
			t.Errorf("after undraining %s:\n%s", place, after)
		}
		if writes.Load() == 0 || broken.Load() != 0 {
			t.Errorf("%s: %d of %d table writes left a route broken", place, broken.Load(), writes.Load())
		}
	}
}

func TestDrainRefusesTheLastWayToHosts(t *testing.T) {
	r := start(t)
	r.ctl("drain", "L1:5")
	for _, place := range []string{"L1:6", "S1"} {
		r.sees(r.fails(2, "drain", place), "the last way")
	}
	if got := r.status().Drained; len(got) != 1 {
		t.Errorf("drained: %v", got)
	}
}

func TestOneSickHostFailsNoOtherCommand(t *testing.T) {
	r := start(t, "transaction_timeout 10")
	r.fabric.SetSilent(r.fabric.Node("H9"), true)
	r.sees(r.fails(1, "resweep"), "H9")
	r.ctl("set", "max_wire_smps", "16")
	r.ctl("priority", "3")
	r.ctl("drain", "S1")
}

func TestSetLeavesTheFabricsSettingsToTheFiles(t *testing.T) {
	r := start(t)
	for _, name := range []string{"lmc", "m_key", "subnet_prefix", "sweep_interval"} {
		r.sees(r.fails(2, "set", name, "1"), "put it in opensm.conf")
	}
}

func TestDescriptionCannotPassForAPortOfAGUID(t *testing.T) {
	r := start(t)
	cable := fmt.Sprintf("%#016x:5", r.fabric.Design.Nodes[r.fabric.Node("L1")].GUID)
	r.fabric.SetDescription(r.fabric.Node("H9"), cable)
	r.fabric.SetDescription(r.fabric.Node("H8"), "")
	r.ctl("update_desc")
	r.sees(r.ctl("drain", cable), "L1 (")
	r.sees(r.fails(2, "querylid", "éé"), "no node")
}

func TestUnpluggedSwitchCanBeUndrained(t *testing.T) {
	r := start(t)
	r.ctl("drain", "S1")
	r.fabric.PowerOff(r.fabric.Node("S1"))
	r.awaitFault("cable_down", 4)
	r.ctl("undrain", r.status().Drained[0].GUID.String())
	if got := r.status().Drained; len(got) != 0 {
		t.Errorf("still drained: %v", got)
	}
}

func TestPerfmgrReportsErringCongestedAndSaturatedPorts(t *testing.T) {
	r := start(t, "perfmgr TRUE")
	add := func(node string, port uint8, counter string, n uint64) {
		if err := r.fabric.AddToCounter(r.fabric.End(node, port), counter, n); err != nil {
			t.Fatal(err)
		}
	}
	r.sees(r.ctl("perfmgr", "sweep"), "Polled 48 ports", "0 did not answer")
	add("L2", 5, "SymbolErrorCounter", 100_000)
	add("H3", 1, "PortXmitWait", 1<<20)
	add("H3", 1, "PortXmitData", 1<<40)
	r.ctl("perfmgr", "sweep")
	r.sees(r.ctl("perfmgr"), "link_errors", "SymbolErrorCounter +65535", "congested", "PortXmitWait +1048576")
	r.sees(r.ctl("status"), "Faults:      1", "link_errors")
	r.sees(r.ctl("perfmgr", "print_counters", "H3"), "PortXmitData                  109951162") // and the polls themselves
	// A counter that had stopped counts again.
	add("L2", 5, "SymbolErrorCounter", 7)
	r.ctl("perfmgr", "sweep")
	r.sees(r.ctl("perfmgr", "print_errors"), "L2", "65542", "at its limit")
	r.ctl("perfmgr", "clear_counters")
	if got := r.ctl("perfmgr", "print_errors"); got != "" || len(r.status().Faults) != 0 {
		t.Errorf("after clear_counters:\n%s", got)
	}
}

func TestConsoleHasTheSameCommands(t *testing.T) {
	f, d := daemontest.Up(t, tree(t, 4, 4), "console local")
	reader, writer := io.Pipe()
	r := serve(t, f, d, control.Daemon{Stdin: strings.NewReader("status --json\n\nstaus\nquerylid \"L1\"\nhelp\nevents -f\npriority 3\n"), Stdout: writer})
	var out []byte
	for buffer := make([]byte, 4096); strings.Count(string(out), "weft $ ") < 8; {
		n, _ := reader.Read(buffer)
		out = append(out, buffer[:n]...)
	}
	r.sees(string(out), `"state": "master"`, `did you mean "status"`, "Node Desc           : L1", "switchbalance", "cannot follow", "priority is now 3")
}

type slowReloader struct{ control.Commands }

func (s slowReloader) Reload(ctx context.Context) error {
	time.Sleep(10 * time.Minute)
	return ctx.Err()
}

func TestCommandMayOutlastTheLimitsOnClients(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, d := daemontest.Up(t, tree(t, 1), "console local")
		logs, _ := logging.Open(config.Default(), io.Discard)
		defer logs.Close()
		reader, writer := io.Pipe()
		server := control.Serve(control.Daemon{
			Status: d.Status, Metrics: d.Metrics, Counters: d.Counters, Logs: logs, Shared: d.Shared(), Commands: slowReloader{d.Manager},
			Stdin: strings.NewReader("reload\n"), Stdout: writer,
		})
		defer server.Close()
		defer reader.Close()
		if line, _ := bufio.NewReader(reader).ReadString('\n'); !strings.Contains(line, "The fabric has the policy") {
			t.Errorf("the console printed %q", line)
		}
		f.Verify()
	})
}

func TestStandbyIsReadyButKnowsNoTables(t *testing.T) {
	f, _ := daemontest.Up(t, tree(t, 4, 4), "sm_priority 9")
	d := f.Start(f.End("H7", 1), statedir.Memory(), "listen 127.0.0.1:0")
	d.Until("it is a standby", func() bool { return d.Status.State().SM == mad.SMStandby && d.Status.Subnet() != nil })
	r := serve(t, f, d, control.Daemon{})
	r.sees(r.ctl("status"), "standby", "managed by 0x")
	r.sees(r.get("/readyz"), "standby")
	r.get("/api/v1/map")
	r.sees(r.ctl("reload"), "only if it becomes master")
	for _, command := range []string{"trace H0 H5", "switchbalance", "partitions", "perfmgr sweep", "resweep"} {
		r.sees(r.fails(1, strings.Fields(command)...), "master")
	}
}

func TestSocketIsPrivateWhereverItIs(t *testing.T) {
	dir := filepath.Join(t.TempDir(), strings.Repeat("long", 40))
	socket := filepath.Join(dir, api.SocketName)
	if err := cmp.Or(os.Mkdir(dir, 0o755), os.WriteFile(socket, nil, 0o666)); err != nil {
		t.Fatal(err)
	}
	f, d := daemontest.Up(t, tree(t, 1))
	r := serve(t, f, d, control.Daemon{State: openState(t, dir)})
	if info, err := os.Stat(socket); err != nil || info.Mode() != os.ModeSocket|0o600 || !r.status().Up || r.server.Listener != nil {
		t.Errorf("the socket is %v, %v, and the listener %v", info, err, r.server.Listener)
	}
	r.server.Close()
	if _, err := os.Stat(socket); err == nil {
		t.Error("the socket outlives the daemon")
	}
}
