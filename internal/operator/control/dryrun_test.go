package control_test

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/hw/topology"
	"github.com/weft-sm/weft/internal/operator/api"
	"github.com/weft-sm/weft/internal/operator/control"
	"github.com/weft-sm/weft/internal/state/statedir"
	"github.com/weft-sm/weft/internal/testkit/simhost"
)

// devices is what the switches hold, and the way of each route between hosts.
type devices struct {
	lfts   map[int32][]byte
	routes map[[2]topology.End]string
}

func (r *rig) devices() devices {
	cabled, d := r.fabric.Topology(), devices{map[int32][]byte{}, map[[2]topology.End]string{}}
	for node, n := range cabled.Nodes {
		if n.Type == mad.Switch {
			d.lfts[int32(node)] = slices.Clone(r.fabric.LFT(int32(node)))
		}
	}
	hosts := simhost.Adapters(cabled)
	for _, from := range hosts {
		for _, to := range hosts {
			var way []byte
			for at := cabled.Port(from).Peer; from != to && at != to; at = cabled.Port(at).Peer {
				at.Port = d.lfts[at.Node][cabled.Port(to).LID]
				way = append(way, at.Port)
			}
			d.routes[[2]topology.End{from, to}] = string(way)
		}
	}
	return d
}

// since counts the entries and routes that differ, and the hosts that those lead to.
func (d devices) since(old devices) (entries int, routes int64, hosts int) {
	for node, row := range d.lfts {
		entry := func(row []byte, lid int) byte { return append(row, slices.Repeat([]byte{mad.NoRoute}, lid+1)...)[lid] }
		for lid := range max(len(row), len(old.lfts[node])) {
			if entry(row, lid) != entry(old.lfts[node], lid) {
				entries++
			}
		}
	}
	reached := map[topology.End]bool{}
	for ends, way := range d.routes {
		if way != old.routes[ends] {
			routes, reached[ends[1]] = routes+1, true
		}
	}
	return entries, routes, len(reached)
}

// foresee makes a dry run, and fails unless that changes nothing.
func (r *rig) foresee(args ...string) *api.Forecast {
	r.t.Helper()
	state := func() string {
		s, sets := r.status(), 0
		for kind, count := range r.fabric.Counts() {
			if kind.Method == mad.Set {
				sets += count
			}
		}
		return fmt.Sprint(sets, s.Drained, s.Disabled, s.Faults, s.LastSweep.Number, r.ctl("log"), r.ctl("dump_conf"))
	}
	before := state()
	forecast := decode[api.Action](r, append(args, "--dry-run")...).Forecast
	if r.sees(r.ctl(append(args, "--dry-run")...), "nothing has been changed", "Entries:", "Balance after:"); state() != before {
		r.t.Errorf("a dry run of %q has changed\n%s\nto\n%s", args, before, state())
	}
	return forecast
}

func TestADryRunSaysWhatTheCommandThenDoes(t *testing.T) {
	for spec, commands := range map[string][]string{
		"fattree3:6":    {"drain spine-1-0", "disable leaf-2-1:5", "disable node00007", "reroute", "drain leaf-4-0:4"},
		"torus:4,4,1,2": {"drain sw-5:1", "disable sw-10:3", "reroute"},
	} {
		r := startOn(t, spec, "rebalance_delay 3600")
		for _, command := range commands {
			before, want := r.devices(), r.foresee(strings.Fields(command)...)
			r.ctl(strings.Fields(command)...)
			after := r.devices()
			entries, routes, hosts := after.since(before)
			if entries == 0 || entries != want.Entries || routes != want.Moved || hosts != len(want.Rerouted) || (len(want.CutOff) == 1) != strings.Contains(command, "node") {
				t.Errorf("%s: %s changed %d entries, and %d routes to %d hosts; the dry run said %d, %d and %d", spec, command, entries, routes, hosts, want.Entries, want.Moved, len(want.Rerouted))
			}
			if !r.Status.Subnet().Plan.Settled() {
				r.ctl("rebalance")
			}
			if later, _, _ := r.devices().since(after); later != want.RebalanceEntries || *r.foresee("reload").Before != *want.After {
				t.Errorf("%s: the rebalance after %s changed %d entries; the dry run said %d, and %+v", spec, command, later, want.RebalanceEntries, want.After)
			}
		}
	}
}

func TestADryRunOfAReloadNamesOptionsKeysAndHosts(t *testing.T) {
	partitions, options := write(t, "partitions.conf", "Blue=0x10 : ALL_CAS=full;\n"), write(t, "opensm.conf", "lmc 0\n")
	r := start(t, "partition_config_file "+partitions, "rebalance FALSE")
	r.Flags.File = options
	if f := r.foresee("reload"); len(f.Options)+len(f.Keys)+f.Entries+f.MKeys > 0 {
		t.Errorf("with the same files: %+v", f)
	}
	guid := r.fabric.Design.Port(r.fabric.End("H5", 1)).GUID
	must(t, os.WriteFile(partitions, fmt.Appendf(nil, "Blue=0x10 : ALL_CAS=full, %#x=limited;\nRed=0x20 : ALL_CAS=full;\n", guid), 0o600))
	must(t, os.WriteFile(options, []byte("lmc 1\nm_key 0x5ec2e75ec2e7\nrouting_engine updn\n"), 0o600))
	text := r.ctl("reload", "--dry-run")
	r.sees(text, "lmc, from 0 to 1", "m_key, from", "gain 0x8020 at 15 port(s): H0:1, H1:1, H2:1, H3:1 and 11 more", "lose 0x8010 and gain 0x0010 0x8020 at 1 port(s): H5:1",
		"22 ports get another M_Key", "16 with other LIDs", "(ftree)", "(updn)")
	if strings.Contains(text+r.ctl("reload", "--dry-run", "--json"), "5ec2e7") {
		t.Error("it shows the M_Key")
	}
	before, want := r.devices(), r.foresee("reload")
	r.ctl("reload")
	if entries, _, _ := r.devices().since(before); entries != want.Entries || *r.foresee("reload").Before != *want.After {
		t.Errorf("the reload changed %d entries, and the dry run said %d", entries, want.Entries)
	}
	must(t, os.WriteFile(partitions, []byte("Blue=0x10 : ALL_CAS=limted;\n"), 0o600))
	if r.sees(r.fails(2, "reload", "--dry-run"), "partitions.conf:1:"); r.status().FaultCounts["reload"] > 0 {
		t.Error("a dry run has raised a fault")
	}
}

func TestADryRunIsRefusedLikeItsCommand(t *testing.T) {
	r := start(t)
	r.ctl("disable", "L3:5")
	r.sees(r.fails(1, "disable", "H0", "--dry-run"), "own link")
	r.sees(r.fails(1, "disable", "L3:6", "--dry-run"), "could not be enabled again")
	r.sees(r.fails(2, "drain", "L3:6", "--dry-run"), "last way")
	r.sees(r.fails(2, "drain", "L1", "--dry-run"), "only way to its hosts")
	r.sees(r.ctl("disable", "S1:4", "--dry-run"), "4 cut off: H12:1, H13:1, H14:1, H15:1")
	r.sees(r.ctl("disable", "L0:8", "--dry-run"), "Entries:        none change")

	d := r.fabric.Start(r.fabric.End("H7", 1), statedir.Memory())
	d.Until("it is a standby", func() bool { return d.Status.State().SM == mad.SMStandby && d.Status.Subnet() != nil })
	standby := serve(t, r.fabric, d, control.Daemon{})
	r.sees(standby.fails(1, "reroute", "--dry-run"), "only the master")
	r.sees(standby.fails(1, "disable", "H9"), "not master")
	r.sees(standby.ctl("reload", "--dry-run"), "not master")
}

func TestADryRunNamesTheJobsAffected(t *testing.T) {
	r := start(t)
	r.ctl("job", "add", "across", "H[4-11]")
	r.ctl("job", "add", "local", "H[12-15]")
	jobs := r.foresee("drain", "L1:5").Jobs
	if len(jobs) != 1 || jobs[0].Name != "across" || jobs[0].Moved == 0 || jobs[0].Adapters > 0 || jobs[0].After.AllToAll.Share >= jobs[0].Before.AllToAll.Share {
		t.Errorf("a drain affects %+v", jobs)
	}
	if text := r.ctl("disable", "H13", "--dry-run"); !strings.Contains(text, "Job local:      0 routes move and 1 adapters change") || strings.Contains(text, "across") {
		t.Errorf("disabling a host:\n%s", text)
	}
}
