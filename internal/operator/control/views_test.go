package control_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/operator/api"
	"github.com/weft-sm/weft/internal/operator/control"
	"github.com/weft-sm/weft/internal/state/statedir"
)

// servers has gpu1 on H4 and H5 at L1, and gpu2 on H8 and H9 at L2. They run a job, and gpu1 is in a tenant.
func servers(t *testing.T) *rig {
	r := start(t, "max_held_percent 0", "perfmgr TRUE")
	for host, name := range map[string]string{"H4": "gpu1 mlx5_0", "H5": "gpu1 mlx5_1", "H8": "gpu2.example.org mlx5_0", "H9": "gpu2.example.org mlx5_1"} {
		r.fabric.SetDescription(r.fabric.Node(host), name)
	}
	r.ctl("update_desc")
	r.ctl("partition", "join", "0x2a", "gpu1")
	r.ctl("job", "add", "train", "gpu[1-2]")
	r.ctl("perfmgr", "sweep")
	return r
}

// troubled has errors at one of gpu1's links, and congestion towards gpu2 and towards a host of no job.
func troubled(t *testing.T) *rig {
	r := servers(t)
	r.count("L1", 1, "SymbolErrorCounter", 500)
	r.count("L1", 1, "PortXmitData", 1e6)
	r.count("L2", 1, "PortXmitWait", 1e6)
	r.count("L3", 1, "PortXmitWait", 1e6)
	r.ctl("perfmgr", "sweep")
	r.awaitFault("link_errors", 1)
	return r
}

func TestHostListsAServersAdaptersByAnyOfItsNames(t *testing.T) {
	r := servers(t)
	h := decode[api.Host](r, "host", "gpu1")
	if len(h.Ports) != 2 || !h.Fit || h.Ports[1].Name != "gpu1 mlx5_1" || h.Ports[1].Peer.Name != "L1" || h.Ports[1].Rate != "4xSDR" ||
		!slices.Equal(h.Ports[1].Tenants, []string{"0x002a"}) || !slices.Equal(h.Jobs, []string{"train"}) || len(h.Trouble) > 0 {
		t.Fatalf("%+v", h)
	}
	for _, name := range []string{"GPU1", "gpu1.example.org", h.Ports[1].GUID.String(), h.Ports[1].PortGUID.String(), fmt.Sprint(h.Ports[0].LID)} {
		if diff := cmp.Diff(h.Ports, decode[api.Host](r, "host", name).Ports); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
	r.sees(r.ctl("host", "gpu2"), "gpu2.example.org mlx5_1:1", "L2:2", "Jobs: train", "No trouble")
	r.sees(r.ctl("host", "H12"), "Jobs: none")
	r.sees(r.fails(1, "host", "gpu1", "--ports", "3"), "only 2 of 3 ports")
	r.sees(r.fails(2, "host", "gpu3"), "no node has")
	r.sees(r.fails(2, "host", "0x1234567890"), "no adapter has")
	r.sees(r.fails(2, "host", "L1"), "is a switch")
	r.fails(2, "host", " ")

	d := r.fabric.Start(r.fabric.End("H7", 1), statedir.Memory())
	d.Until("it is a standby", func() bool { return d.Status.State().SM == mad.SMStandby && d.Status.Subnet() != nil })
	r.sees(serve(t, r.fabric, d, control.Daemon{}).fails(1, "host", "gpu1"), "only the master")
}

func TestHostFailsWhileAnAdapterIsUnfit(t *testing.T) {
	r := troubled(t)
	r.sees(r.fails(1, "host", "gpu1"), "gpu1 is unfit: gpu1 mlx5_0 port 1", "SymbolErrorCounter +500")
	r.sees(r.ctl("host", "gpu2"), "yes") // congestion is not its fault
	f, cable := r.fabric, r.fabric.End("H9", 1)
	for _, c := range []struct {
		reason      string
		harm, amend func()
	}{
		{"no link since", func() { f.Cut(cable) }, func() { f.Restore(cable) }},
		{"no link since", func() { f.PowerOff(f.Node("L2")) }, func() { f.PowerOn(f.Node("L2")) }},
		{"runs at 1xSDR", func() { f.Degrade(cable, mad.Rate{Lanes: 1, Speed: mad.SDR}) }, func() { f.Degrade(cable, mad.Rate{Lanes: 4, Speed: mad.SDR}) }},
		{"disabled", func() { r.ctl("disable", "L2:2") }, func() { r.ctl("enable", "L2:2") }},
		{"does not answer", func() { f.SetSilent(cable.Node, true) }, func() { f.SetSilent(cable.Node, false) }},
	} {
		c.harm()
		_ = r.run(t.Context(), new(strings.Builder), "resweep") // it fails while a port is silent
		r.sees(r.fails(1, "host", "gpu2"), "mlx5_1 port 1: ", c.reason, "Jobs: train")
		r.sees(r.fails(1, "host", "gpu2", "--json"), `"fit": false`)
		c.amend()
		r.ctl("resweep")
		r.sees(r.ctl("host", "gpu2"), "lost its link")
	}
}

func TestAJobsViewHasOnlyTheLinksOnItsRoutes(t *testing.T) {
	r := troubled(t)
	trunk := decode[api.Trace](r, "trace", "gpu1 mlx5_0", "gpu2.example.org mlx5_0").Hops[1].Out
	r.count(trunk.Name, trunk.Port, "PortRcvErrors", 900)
	r.count("L3", 5, "PortRcvErrors", 900)
	r.count("L2", 1, "PortXmitWait", 1e6)
	r.count("L3", 1, "PortXmitWait", 1e6)
	r.ctl("perfmgr", "sweep")
	r.awaitFault("link_errors", 3)
	v := decode[api.JobView](r, "job", "show", "train")
	if len(v.Bad) != 2 || len(v.Congested) != 1 || v.Congested[0].Name != "L2" || v.Congested[0].Port.Port != 1 || v.Links < 6 {
		t.Errorf("%+v", v)
	}
	r.fabric.Cut(r.fabric.End("H9", 1))
	r.ctl("resweep")
	r.sees(r.ctl("job", "show", "train"), "(1 absent)", "mlx5_1:1", "no link since", "PortRcvErrors", "SymbolErrorCounter", "CONGESTED FROM")
	r.sees(r.fails(2, "job", "show", "trains"), "there is no job", `"train"`)
}

func TestAJobsViewNamesASlowSwitchAndWhatIsNotMeasured(t *testing.T) {
	r := startOn(t, "fattree2:8")
	r.ctl("job", "add", "train", "node[00004,00008]")
	r.sees(r.ctl("job", "show", "train"), "No link on them is known to be bad", "not measured")
	for port := uint8(5); port <= 8; port++ {
		r.fabric.Degrade(r.fabric.End("leaf-0-1", port), mad.Rate{Lanes: 4, Speed: mad.SDR})
	}
	r.ctl("resweep")
	r.sees(r.ctl("job", "show", "train"), "BAD LINK", "leaf-0-1:", "4xSDR")
}

func TestShellsCompleteNames(t *testing.T) {
	r := servers(t)
	r.fabric.SetDescription(r.fabric.Node("H1"), "H;echo")
	r.fabric.SetDescription(r.fabric.Node("H2"), "MF0;big:MCS8500/L01/U1")
	r.fabric.SetDescription(r.fabric.Node("H3"), "MF0;big:MCS8500/L01/U2")
	r.fabric.SetDescription(r.fabric.Node("L3"), "MF0;ib-leaf7:MQM8700/U1")
	r.ctl("update_desc")
	r.fabric.Cut(r.fabric.End("H15", 1))
	r.ctl("resweep")
	r.token("cloud")
	for typed, want := range map[string]string{
		"host gp": "gpu1,gpu2.example.org", "host L": "", "history H1": "H10,H11,H12,H13,H14,H15", "querylid H;": "", "trace big": "big/L01/U1,big/L01/U2", "trace big/L01/U2:": "big/L01/U2:1", "node ib": "ib-leaf7",
		"querylid 0x": fmt.Sprintf("%#016x", r.fabric.Design.Nodes[r.fabric.Node("H1")].GUID), "disable gpu1": "gpu1/mlx5_0,gpu1/mlx5_1", "disable gpu1/mlx5_0:": "gpu1/mlx5_0:1",
		"drain S0:": "S0:1,S0:2,S0:3,S0:4", "trace H0 S": "S0,S1", "trace H0 H2 S": "", "lidbalance H": "", "switchbalance ": "L0,L1,L2,S0,S1,ib-leaf7,verbose",
		"partition join ": "0x002a", "partition leave 0x2a H0 gpu1": "gpu1", "partitions ": "0x002a,0x7fff", "job show ": "train", "job add ": "",
		"job add x gpu1 gpu2": "gpu2.example.org", "token revoke ": "cloud", "sweep o": "off,on", "perfmgr pc S": "S0,S1", "set sa": "sa_workers",
	} {
		lines := strings.Split(r.ctl(strings.Split("__complete "+typed, " ")...), "\n")
		if got := strings.Join(lines[:len(lines)-2], ","); got != want {
			t.Errorf("%q is completed by %q, want %q", typed, got, want)
		}
	}
}
