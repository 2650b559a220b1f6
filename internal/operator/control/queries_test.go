package control_test

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unicode"

	"github.com/google/go-cmp/cmp"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/hw/sim"
	"github.com/weft-sm/weft/hw/topology"
	"github.com/weft-sm/weft/internal/operator/api"
	"github.com/weft-sm/weft/internal/testkit/daemontest"
	"github.com/weft-sm/weft/internal/testkit/simhost"
)

// everyQuery has each command that changes nothing, and something that it prints about the tree.
var everyQuery = map[string]string{
	"status": "6 switches, 16 adapters, 0 routers, 24 cables, 22 LIDs", "sweeps": "full", "events": "the subnet is up",
	"mailboxes": "Bottleneck:", "dump_conf": "max_wire_smps 128", "querylid L1": "Node Type           : Switch",
	"portstatus": "48 active", "portstatus ca": "16 port(s) scanned on 16 nodes", "dump_portguid .": "0x",
	"switchbalance verbose": "(L0)\nPort 5: 6\nPort 6: 6\n", "lidbalance": "", "trace H0 H15": "SL 0, 10 Gb/s, MTU 4096, P_Key 0xffff",
	"groups verbose": "MGID", "partitions": "Default", "partitions 0x7fff": "port 1: full", "topology": "Switch\t8",
	"topology --format slurm": "SwitchName=S1 Switches=L0,L1,L2,L3\n", "perfmgr": "Polling is off", "perfmgr pc": "not measured", "pm pe": "not measured",
	"history L1": "Active at 4xSDR", "history H15": "not measured", "cables": "Nothing is known", "missing": "Nothing is missing", "traffic": "Not measured",
	"priority": "priority 0", "loglevel": "log_flags 0x03", "perfmgr sweep_time": "180",
}

func TestEveryQueryPrintsTextAndJSON(t *testing.T) {
	r := start(t)
	for command, want := range everyQuery {
		r.sees(r.ctl(strings.Fields(command)...), want)
		if decode[any](r, strings.Fields(command)...) == nil {
			t.Errorf("%s --json is null", command)
		}
	}
	r.sees(r.ctl("status", "--json"), `"state": "master"`, `"faults": []`)
}

func TestBadUsageExitsWith2(t *testing.T) {
	r := start(t)
	for command, want := range map[string]string{
		"staus": `did you mean "status"`, "perfmgr enabel": `did you mean "enable"`, "trace H0": "usage:", "resweep hevy": `"heavy"`,
		"priority 16": "15", "querylid 9999": "no node has", "querylid H1:2": "has no port 2", "portstatus hosts": "switch",
		"switchbalance H1": "not a switch", "switchbalance L0 L1": "usage:", "dump_portguid (": "missing closing",
		"set max_wire_smp 4": `"max_wire_smps"`, "set max_wire_smps many": "many", "drain H1": "NODE:PORT", "drain L0:8": "has no cable",
		"undrain L0": "is not drained", "partitions nope": "no partition", "topology --format dot": "slurm", "sweep maybe": "off",
	} {
		r.sees(r.fails(2, strings.Fields(command)...), want)
	}
	r.dir = t.TempDir()
	r.sees(r.fails(1, "status"), "no weft is listening at "+r.dir)
}

func TestNodesAreNamedInEveryWay(t *testing.T) {
	source := tree(t, 4, 4, 4, 4)
	design, _ := topology.Load(source)
	guid := design.Nodes[5].GUID
	r := startOn(t, source, "node_name_map_name "+write(t, "names", fmt.Sprintf("%#x \"rack 3 top\"\n", guid)))
	want := decode[api.NodeDetail](r, "querylid", "H5")
	// Other hosts claim to be this one.
	r.fabric.SetDescription(r.fabric.Node("H6"), "rack 3 top")
	r.fabric.SetDescription(r.fabric.Node("H7"), fmt.Sprint(want.LID))
	r.fabric.SetDescription(r.fabric.Node("H8"), "gpu1 mlx5_0")
	r.fabric.SetDescription(r.fabric.Node("H9"), "gpu1 mlx5_1")
	r.ctl("update_desc")
	for _, name := range []string{
		"rack 3 top", "rack 3 top:1", "H5[1]", fmt.Sprint(want.LID), fmt.Sprintf("%#x", want.LID), fmt.Sprintf("%#x", guid),
		fmt.Sprintf("H-%016x", guid), want.PortGUID.String(), fmt.Sprintf("0000:0000:%04x:%04x", guid>>16, guid&0xffff),
	} {
		if got := decode[api.NodeDetail](r, "querylid", name); got.GUID != api.GUID(guid) || got.Name != "rack 3 top" {
			t.Errorf("%q found %v", name, got.Node)
		}
	}
	r.sees(r.fails(2, "querylid", "gpu1"), "fits 2 nodes", "gpu1 mlx5_1")
	file := filepath.Join(t.TempDir(), "guids")
	r.ctl("dump_portguid", "file", file, "^H5$", "nothing")
	if got, _ := os.ReadFile(file); string(got) != fmt.Sprintf("%#x\n", uint64(want.PortGUID)) {
		t.Errorf("dump_portguid wrote %q", got)
	}
	r.fabric.Cut(r.fabric.End("H5", 1))
	r.awaitFault("host_link_down", 1)
	r.sees(r.ctl("status"), `"rack 3 top"`)
	r.sees(r.LogText(10), `"rack 3 top"`)
}

func TestOperatorFindsAPulledCableAndADegradedLink(t *testing.T) {
	r := start(t, "max_held_percent 0")
	r.fabric.Cut(r.fabric.End("L3", 5))
	r.fabric.Degrade(r.fabric.End("L1", 6), mad.Rate{Lanes: 1, Speed: mad.SDR})
	r.awaitFault("cable_down", 1)
	r.ctl("resweep")
	r.awaitFault("degraded_link", 1)
	r.sees(r.ctl("status"), "Faults:      2", `"L3"`, "port 4 is down", `"L1"`, "runs at 1xSDR, below its enabled 4xSDR")
	r.sees(r.ctl("portstatus"), "46 active", "1 link(s) with reduced speed or width", "1xSDR, not 4xSDR")
	r.sees(r.ctl("events"), "link_down")
	r.sees(r.ctl("trace", "H4", "H15"), "1xSDR  runs at 1xSDR, below its enabled 4xSDR", "2.5 Gb/s")
	r.sees(r.get("/metrics"), `weft_faults{kind="cable_down",severity="warning"} 1`, `weft_ports{state="Active"} 46`)
	r.sees(r.ctl("forget"), ": 1")
	r.fabric.Degrade(r.fabric.End("L1", 6), mad.Rate{Lanes: 4, Speed: mad.SDR})
	r.ctl("resweep")
	r.Until("no fault stands", func() bool { return len(r.status().Faults) == 0 })
}

func TestPortStatusListsALinkThatIsSlowByDesign(t *testing.T) {
	design := daemontest.Load(t, "fattree2:4")
	design.Connect(design.Origin, design.Port(design.Origin).Peer, mad.Rate{Lanes: 4, Speed: mad.QDR})
	var text strings.Builder
	if err := design.Write(&text); err != nil {
		t.Fatal(err)
	}
	r := startOn(t, write(t, "slow.topo", text.String()))
	r.sees(r.ctl("portstatus"), "1 link(s) slower than most", "node00000", "4xQDR, not 4xEDR")
	r.sees(r.ctl("status"), "Faults:      0")
}

func TestTraceFollowsTheSwitchesOrSaysWhyNot(t *testing.T) {
	r := start(t, "partition_config_file "+write(t, "partitions.conf", "Default=0x7fff : ALL=limited, SELF=full;\n"))
	trace := decode[api.Trace](r, "trace", "H0", "H15")
	var got []topology.End
	for _, hop := range trace.Hops {
		got = append(got, r.fabric.End(hop.In.Name, hop.In.Port))
	}
	want := r.fabric.Trace(r.fabric.End("H0", 1), sim.Probe{LID: trace.DLID, PKey: 0xffff}).Path
	if diff := cmp.Diff(want, got); diff != "" || len(got) != 4 {
		t.Errorf("the switches took another way:\n%s", diff)
	}
	r.sees(r.fails(1, "trace", "H1", "H15"), "no path:", "partition")
	r.sees(r.ctl("partitions"), "Default  0x7fff  1     21       0")
}

func TestTraceNamesTheSwitchThatDropsAPacket(t *testing.T) {
	r := start(t)
	net := *r.Status.Subnet()
	leaf := decode[api.Trace](r, "trace", "H0", "H15")
	at, _ := net.ByGUID(uint64(leaf.Hops[0].In.GUID))
	for port, want := range map[byte]string{mad.NoRoute: "has no route", 2: "is delivered to H1", 8: "has no link"} {
		net.Tables = slices.Clone(net.Tables)
		row := net.Tables[at.Node].Edit(net.Tables[at.Node].Blocks())
		row.Set(int(leaf.DLID), port)
		net.Tables[at.Node] = row.Row()
		broken := net
		r.Status.Publish(&broken)
		r.sees(r.fails(1, "trace", "H0", "H15"), "no path: ", want)
		r.sees(r.fails(1, "trace", "H15", "H0"), "on the way back", want)
	}
}

func TestGroupsListsThoseWhoJoined(t *testing.T) {
	r := start(t)
	fleet := simhost.Start(r.fabric.Fabric, simhost.Options{})
	defer fleet.Stop()
	r.fabric.Reboot(r.fabric.Node("H9"))
	r.Until("H9 has joined", func() bool { return strings.Contains(r.ctl("groups", "verbose"), "H9 ") })
	r.sees(r.ctl("groups"), "ff12:401b:ffff::ffff:ffff  ", "0xc000")
	dir := t.TempDir()
	r.Until("the dump has the group", func() bool {
		r.ctl("dump", dir)
		text, _ := os.ReadFile(filepath.Join(dir, "opensm.mcfdbs"))
		return strings.Contains(string(text), "LID    : Out Port(s)\n0xC000 : 0x00")
	})
}

func TestCompareFindsMiscabling(t *testing.T) {
	r := start(t)
	saved := write(t, "saved.topo", r.ctl("topology"))
	r.sees(r.ctl("topology", "--compare", saved), "cabled as the file says")
	r.sees(r.ctl("topology", "--compare", tree(t, 4, 4, 4, 4)), "cabled as the file says")
	f := r.fabric
	for _, e := range []topology.End{f.End("L1", 1), f.End("L2", 1), f.End("L3", 5), f.End("H15", 1)} {
		f.Cut(e)
	}
	f.Connect(f.End("H4", 1), f.End("L2", 1))
	f.Connect(f.End("H8", 1), f.End("L1", 1))
	f.Connect(f.End("L0", 7), f.End("S0", 8))
	f.Degrade(f.End("L2", 6), mad.Rate{Lanes: 1, Speed: mad.SDR})
	r.ctl("resweep")
	var differences []api.Difference
	if err := json.NewDecoder(strings.NewReader(r.fails(1, "topology", "--compare", saved, "--json"))).Decode(&differences); err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, d := range differences {
		got = append(got, fmt.Sprint(d.Kind, " ", strings.Fields(d.Message)[0], ":", d.Port))
	}
	slices.Sort(got)
	want := []string{
		"miscabled H4:1", "miscabled H8:1", "miscabled L1:1", "miscabled L2:1",
		"missing_cable L3:4", "missing_cable S0:4", "missing_node H15:0", "new_cable L0:7", "slower S1:3",
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s\n%v", diff, differences)
	}
}

func TestSlurmGetsOneSwitchAboveAll(t *testing.T) {
	r := startOn(t, "torus:3,1,1,1")
	r.sees(r.ctl("topology", "--format", "slurm"), "SwitchName=sw-1 Nodes=node00001\n", "SwitchName=whole-fabric Switches=sw-0,sw-1,sw-2\n")
}

func TestDescriptionStaysText(t *testing.T) {
	r := start(t)
	for _, name := range []string{"H15", "L1"} {
		r.fabric.SetDescription(r.fabric.Node(name), hostile)
	}
	r.ctl("update_desc")
	r.fabric.Degrade(r.fabric.End("L1", 6), mad.Rate{Lanes: 1, Speed: mad.SDR})
	r.fabric.Cut(r.fabric.End("L1", 5))
	r.ctl("resweep")
	r.ctl("perfmgr", "sweep")
	r.awaitFault("degraded_link", 1)
	guids := strings.NewReplacer(
		"H15", fmt.Sprintf("%#x", r.fabric.Design.Nodes[r.fabric.Node("H15")].GUID),
		"L1", fmt.Sprintf("%#x", r.fabric.Design.Nodes[r.fabric.Node("L1")].GUID))
	dumps := t.TempDir()
	r.ctl("dump", dumps)
	outputs := map[string]string{"the log": r.LogText(100)}
	for command := range everyQuery {
		args := strings.Fields(guids.Replace(command))
		outputs[command], outputs[command+" --json"] = r.ctl(args...), r.ctl(append(args, "--json")...)
	}
	files, _ := filepath.Glob(filepath.Join(dumps, "*"))
	for _, file := range files {
		text, _ := os.ReadFile(file)
		outputs[file] = string(text)
	}
	for source, text := range outputs {
		if strings.Contains(text, "\nSwitchName=x") || strings.ContainsFunc(text, func(c rune) bool {
			return c == unicode.ReplacementChar || !unicode.IsPrint(c) && c != '\n' && c != '\t'
		}) {
			t.Errorf("%s lets a description through: %q", source, text)
		}
	}
	r.sees(outputs["querylid L1"], `<img src=x onerror=alert(1)>\x1b[2J\nSwitchName=x`)
	r.sees(outputs["topology --format slurm"], "Left out: 1 adapter")
	if _, err := topology.Parse("topology", strings.NewReader(outputs["topology"])); err != nil {
		t.Error(err)
	}
}

func TestEventsCanBeFollowed(t *testing.T) {
	r := start(t)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	reader, writer := io.Pipe()
	go func() { writer.CloseWithError(r.run(ctx, writer, "events", "--follow", "--json", "--last", "1")) }()
	lines := bufio.NewScanner(reader)
	defer reader.Close()
	if lines.Scan() {
		r.fabric.Cut(r.fabric.End("L3", 5))
	}
	for lines.Scan() {
		var e api.Event
		if json.Unmarshal(lines.Bytes(), &e) == nil && e.Kind == "link_down" {
			return
		}
	}
	t.Errorf("the events ended: %v", lines.Err())
}
