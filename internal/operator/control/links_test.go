package control_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/hw/sim"
	"github.com/weft-sm/weft/hw/topology"
	"github.com/weft-sm/weft/internal/operator/api"
	"github.com/weft-sm/weft/internal/operator/control"
	"github.com/weft-sm/weft/internal/operator/inspect"
	"github.com/weft-sm/weft/internal/state/statedir"
	"github.com/weft-sm/weft/internal/subnet"
	"github.com/weft-sm/weft/internal/testkit/daemontest"
)

func (r *rig) count(node string, port uint8, counter string, n uint64) {
	r.t.Helper()
	must(r.t, r.fabric.AddToCounter(r.fabric.End(node, port), counter, n))
}

// lasting starts a manager that has a state directory on disk, and restart another in its place.
func lasting(t *testing.T, f *daemontest.Fabric, dir string, options ...string) *rig {
	state := openState(t, dir)
	d := f.Start(f.Design.Origin, state, append([]string{"sweep_interval 0", "listen 127.0.0.1:0"}, options...)...)
	d.Until("a sweep has ended", func() bool { s := d.Status.State(); return s.Swept > 0 && s.Phase == "" })
	return serve(t, f, d, control.Daemon{State: state})
}

func (r *rig) stop() {
	r.server.Close()
	r.Stop()
	must(r.t, r.State.Close())
}

func treeFabric(t *testing.T) *daemontest.Fabric {
	return daemontest.NewFabric(t, daemontest.Load(t, tree(t, 4, 4, 4, 4)), sim.Options{})
}

func kinds(h api.History) string {
	var words []string
	for _, e := range h.Entries {
		words = append(words, e.Kind)
	}
	return strings.Join(words, " ")
}

func TestHistoryTellsALinksStoryFromEitherEndAndAfterARestart(t *testing.T) {
	r := lasting(t, treeFabric(t), t.TempDir())
	f, cable := r.fabric, r.fabric.End("L1", 5)
	f.Cut(cable)
	r.awaitFault("cable_down", 1)
	r.sees(r.ctl("history", "L1:5"), "port 5: Down, last cabled to S0", "lost its link to S0")
	f.Restore(cable)
	r.ctl("resweep")
	f.Cut(f.End("H4", 1))
	r.ctl("resweep")
	r.ctl("perfmgr", "sweep")
	middle := time.Now()
	r.count("S0", 2, "SymbolErrorCounter", 500)
	r.count("L1", 5, "PortXmitData", 1e9)
	r.count("L1", 6, "VL15Dropped", 3)
	r.ctl("perfmgr", "sweep")
	r.ctl("resweep", "light")
	events := r.ctl("events")
	for range 2 {
		for _, end := range []string{"L1:5", "S0:2"} {
			h := decode[api.History](r, "history", end)
			if got := kinds(h); !strings.HasPrefix(got, "up down up counters held fault") || h.Entries[3].Counters["SymbolErrorCounter"] != 500 || h.Entries[3].Name != "S0" {
				t.Errorf("%s: %s\n%+v", end, got, h)
			}
		}
		h := decode[api.History](r, "history", "L1:5", "--since", middle.Format(time.RFC3339Nano), "-n", "2")
		if sent := float64(h.Traffic[0].Xmit) * h.Traffic[0].Seconds; len(h.Entries) != 2 || !h.Truncated || len(h.Traffic) != 1 || sent < 3.9e9 || sent > 4.1e9 {
			t.Errorf("the end of it: %+v", h)
		}
		if got := kinds(decode[api.History](r, "history", "L1:5", "--until", middle.Format(time.RFC3339Nano))); got != "up down up" {
			t.Errorf("the beginning: %s", got)
		}
		r.sees(r.ctl("history", "L1", "--since", "1h"), "L1:6", "VL15Dropped +3", "SymbolErrorCounter +500", "lost its link to")
		r.sees(r.ctl("history", fmt.Sprintf("%#x", f.Design.Nodes[f.Node("H4")].GUID)), "lost its link to L1")
		r.sees(r.ctl("events", "-n", "100"), events)
		r.stop()
		r = lasting(t, f, r.dir)
	}
	all := decode[[]api.Event](r, "events", "-n", "1000")
	if last := all[len(all)-1]; last.Sequence != uint64(len(all)) {
		t.Errorf("the last of %d events is number %d", len(all), last.Sequence)
	}
	r.sees(r.fails(2, "history", "L1:5", "--since", "teatime"), "not a time")
	r.sees(r.fails(2, "history", "L1:5", "--since", "1h", "--until", "2h"), "since is after")
	r.sees(r.fails(2, "history", "L1:9"), "has no port 9")
	r.sees(r.fails(2, "history", "L9"), "no node has")
}

func TestARestartWithACableDownKeepsItsFaultsAndEvents(t *testing.T) {
	r := lasting(t, treeFabric(t), t.TempDir())
	r.fabric.Cut(r.fabric.End("L3", 5))
	r.fabric.Cut(r.fabric.End("H4", 1))
	r.fabric.Degrade(r.fabric.End("H9", 1), mad.Rate{Lanes: 1, Speed: mad.SDR})
	r.ctl("resweep")
	before := r.status().Faults
	r.stop()
	r = lasting(t, r.fabric, r.dir)
	if diff := cmp.Diff(before, r.status().Faults); len(before) != 3 || diff != "" {
		t.Errorf("of %d faults: %s", len(before), diff)
	}
	r.sees(r.ctl("events"), `link down: "L3"`)
	r.sees(r.ctl("history", "H4"), "last cabled to L1", "lost its link")
}

func TestTimesAreReadAsPeopleWriteThem(t *testing.T) {
	now := time.Date(2026, 3, 10, 9, 0, 0, 0, time.FixedZone("", 3600))
	for text, want := range map[string]string{
		"90m": "03-10 07:30", "2d": "03-08 09:00", "-1h": "03-10 08:00", "3h ago": "03-10 06:00", "22:30": "03-09 22:30", "8:15": "03-10 08:15",
		"2026-03-01": "03-01 00:00", " 2026-03-01 17:05 ": "03-01 17:05", "2026-03-01T17:05:00Z": "03-01 18:05", "5": "", "d": "", "25:00": "",
	} {
		if got, err := api.ParseTime(text, now); (err != nil) != (want == "") || err == nil && got.In(now.Location()).Format("01-02 15:04") != want {
			t.Errorf("%q is %v, %v", text, got, err)
		}
	}
}

func TestADamagedOrUnwritableHistoryStopsNothing(t *testing.T) {
	r := lasting(t, treeFabric(t), t.TempDir())
	r.stop()
	folder := filepath.Join(r.dir, "weft-history")
	must(t, os.WriteFile(filepath.Join(folder, "journal-1.db"), []byte(strings.Repeat("rubbish!", 4096)), 0o600))
	for range 2 { // the fault stands until it is forgotten
		r = lasting(t, r.fabric, r.dir)
		r.sees(r.ctl("status"), "Subnet:      up", "part of the history")
		r.sees(r.ctl("events"), "journal-1.db was damaged")
		r.stop()
	}
	must(t, os.RemoveAll(folder))
	must(t, os.WriteFile(folder, nil, 0o600))
	r = lasting(t, r.fabric, r.dir)
	r.ctl("forget")
	r.fabric.Cut(r.fabric.End("L1", 5))
	r.awaitFault("cable_down", 1)
	r.awaitFault("history", 1)
	r.sees(r.ctl("status"), "the history cannot be saved")
	r.sees(r.ctl("history", "L1:5"), "lost its link")
	r.fabric.Verify()
}

func TestCablesAreRankedWithTheirEvidence(t *testing.T) {
	r := start(t)
	r.ctl("perfmgr", "sweep")
	r.count("L1", 5, "SymbolErrorCounter", 240)
	r.count("H9", 1, "PortRcvErrors", 120)
	r.ctl("perfmgr", "sweep")
	r.count("L1", 6, "SymbolErrorCounter", 1200)
	r.count("S0", 2, "LinkErrorRecoveryCounter", 20)
	r.ctl("perfmgr", "sweep")
	r.fabric.Cut(r.fabric.End("L3", 6))
	r.awaitFault("cable_down", 1)
	var got []string
	for _, c := range decode[[]api.BadCable](r, "cables") {
		got = append(got, fmt.Sprintf("%s:%d %s:%d %s %v", c.Ends[0].Name, c.Ends[0].Port, c.Ends[1].Name, c.Ends[1].Port, c.State, c.Score))
	}
	if want := []string{"L1:6 S1:2 in_use 10", "L2:2 H9:1 in_use 2", "L1:5 S0:2 held 4", "L3:6 S1:4 down 1"}; !slices.Equal(got, want) {
		t.Errorf("%q", got)
	}
	r.sees(r.ctl("cables"), "S0:2 LinkErrorRecoveryCounter +20", "in all 20 LinkErrorRecoveryCounter, 240 SymbolErrorCounter", "1 of its 2 cables to switches held already")
	r.sees(r.ctl("status"), "because it errs")
	r.sees(r.ctl("forget", "S0:2"), "are forgotten")
	r.sees(r.ctl("cables"), "S1 (", "held, score 10", "down, score 1")
	if left := decode[[]api.BadCable](r, "cables"); len(left) != 3 {
		t.Errorf("after one was replaced: %+v", left)
	}
}

func TestMissingHasEachNodesLastPlace(t *testing.T) {
	r := start(t)
	r.fabric.PowerOff(r.fabric.Node("L3"))
	r.fabric.Cut(r.fabric.End("H5", 1))
	r.fabric.Cut(r.fabric.End("L2", 5))
	r.ctl("resweep")
	m, s := decode[api.Missing](r, "missing"), r.status()
	if len(m.Switches) != 1 || m.Switches[0].Name != "L3" || m.Switches[0].Hosts != 4 || len(m.Switches[0].Cables) != 2 || len(m.Cables) != 1 ||
		len(m.Hosts) != 5 || m.Hosts[0].Name != "H5" || m.Hosts[0].Peer.Name != "L1" || m.Hosts[0].Peer.Port != 2 || m.Hosts[0].PeerMissing || !m.Hosts[1].PeerMissing {
		t.Errorf("%+v", m)
	}
	if got := fmt.Sprint(s.FaultCounts, s.Fabric.MissingHosts, s.Fabric.MissingSwitches); got != "map[cable_down:3 host_link_down:1 switch_missing:1] 5 1" {
		t.Error(got)
	}
	r.sees(r.ctl("missing"), "switch  L3", "host    H5", "which is gone")
	r.sees(r.ctl("history", "h5"), "last cabled to L1")
	r.sees(r.ctl("forget", "L3"), "no longer missed: 6")
	if s := r.status(); len(s.Faults) != 2 || s.Fabric.MissingHosts != 1 {
		t.Errorf("after one switch was forgotten: %+v", s.Faults)
	}
}

func TestAWholeLeafAtSDRIsAFault(t *testing.T) {
	design, sdr := daemontest.Load(t, "fattree2:4"), mad.Rate{Lanes: 4, Speed: mad.SDR}
	f := daemontest.NewFabric(t, design, sim.Options{})
	for port := range uint8(4) {
		e := f.End("leaf-0-2", 1+port)
		design.Connect(e, design.Port(e).Peer, sdr)
	}
	r := lasting(t, daemontest.NewFabric(t, design, sim.Options{}), t.TempDir())
	r.awaitFault("slow_switch", 1)
	r.sees(r.ctl("status"), "Faults:      1", `"leaf-0-2"`, "at 4xSDR or less", "4xEDR")
	r.ctl("forget")
	r.sees(r.ctl("status"), "Faults:      0")
	r.stop()
	r = lasting(t, r.fabric, r.dir)
	r.ctl("forget", "spine-0-0") // which looks for slow switches again
	r.sees(r.ctl("status"), "Faults:      0")
}

func TestTrafficIsThatOfTheLastPollOrNotMeasured(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, d := daemontest.Up(t, "fattree2:4", "perfmgr TRUE", "perfmgr_sweep_time_s 10")
		traffic := func() api.Traffic {
			return inspect.New(d.Status, d.Counters).Traffic(func(subnet.End) bool { return true }, 3)
		}
		before := traffic()
		time.Sleep(time.Second)
		must(t, f.AddToCounter(f.End("leaf-0-1", 3), "PortXmitData", 100e9/8*10/4/2))
		time.Sleep(10 * time.Second)
		got := traffic()
		if top := got.Links[0]; before.Measured || len(got.Links) != 3 || top.Name != "leaf-0-1" || top.Peer.Name != "spine-0-0" || fmt.Sprintf("%.2f", top.Load) != "0.50" ||
			len(slices.DeleteFunc(got.Switches, func(s api.SwitchTraffic) bool { return s.Load < 0.4 })) != 2 {
			t.Errorf("%+v", got)
		}
		must(t, d.Set(t.Context(), "perfmgr", "FALSE"))
		if time.Sleep(time.Hour); traffic().Measured || len(traffic().Links) > 0 {
			t.Error("an hour-old poll is shown")
		}
	})
}

func TestASearchFindsWhatIsDownAndASwitchByItsShortName(t *testing.T) {
	r := start(t)
	r.fabric.SetDescription(r.fabric.Node("L2"), "MF0;ib-leaf7:MQM8700/U1")
	r.fabric.SetDescription(r.fabric.Node("L3"), "MF0;ib-leaf8:MQM8700/U1")
	r.ctl("update_desc")
	r.fabric.PowerOff(r.fabric.Node("L3"))
	for _, host := range []string{"H4", "H5", "H6", "H7"} {
		r.fabric.Cut(r.fabric.End(host, 1))
	}
	r.ctl("resweep")
	r.sees(r.ctl("status"), "Missing:     1 switches, 8 hosts")
	r.sees(r.ctl("querylid", "ib-leaf7"), "MF0;ib-leaf7:MQM8700/U1")
	r.sees(r.ctl("history", "ib-leaf7:5"), "Active at 4xSDR, to S0")
	r.sees(r.ctl("history", "IB-leaf8:5"), "last cabled to S0")
	r.sees(r.fails(2, "querylid", "h5"), "H5 (", "it was at L1 (", "port 2 until 20")
	r.sees(r.get("/api/v1/search?text=h5"), `"name":"H5"`, `"last_at":{"name":"L1"`, `"missing_since":"20`)
	r.sees(r.get("/api/v1/search?text=ib-leaf8"), `"type":"switch"`, `"last_at":{"name":"S`)
}

func TestWhatWasNotMeasuredOrIsOldSaysSo(t *testing.T) {
	r := start(t)
	for _, measured := range []bool{false, true} {
		if decode[api.NodeDetail](r, "node", "L1").Ports[0].Measured != measured || r.status().Measured != measured ||
			strings.Contains(r.ctl("perfmgr", "print_errors"), "not measured") == measured || strings.Contains(r.ctl("perfmgr"), "not measured") == measured {
			t.Errorf("it should be measured: %t", measured)
		}
		r.ctl("perfmgr", "sweep")
	}
	d := r.fabric.Start(r.fabric.End("H7", 1), statedir.Memory())
	d.Until("it is a standby", func() bool { return d.Status.State().SM == mad.SMStandby && d.Status.Subnet() != nil })
	r.sees(serve(t, r.fabric, d, control.Daemon{}).ctl("status"), "managed by 0x0000000000100001 H0", "ago; what follows may have changed")
}

// breakRoute pulls a cable between two hosts that cannot be routed around, and returns the port before it.
func (r *rig) breakRoute(from, to string) api.Port {
	r.ctl("sweep", "off")
	r.fabric.Filter(func(_ topology.End, m mad.MAD) bool {
		return m.Class().IsSMP() && m.Method() == mad.Set && m.Attr() == mad.AttrLFT
	})
	r.ctl("set", "transaction_timeout", "10")
	exit := decode[api.Trace](r, "trace", from, to).Hops[2].Out
	r.fabric.Cut(r.fabric.End(exit.Name, exit.Port))
	r.fails(1, "resweep")
	return exit
}

func TestATraceWithNoPathSaysWhereItStops(t *testing.T) {
	r := start(t)
	exit := r.breakRoute("H4", "H15")
	r.sees(r.get("/api/v1/trace?from=H4&to=H15"), fmt.Sprintf(`"stop":{"name":%q`, exit.Name), "which has no link")
}
