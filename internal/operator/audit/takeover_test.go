package audit_test

import (
	"flag"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/weft-sm/weft/actors"
	"github.com/weft-sm/weft/hw"
	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/hw/sim"
	"github.com/weft-sm/weft/hw/topology"
	"github.com/weft-sm/weft/internal/madio/smp"
	"github.com/weft-sm/weft/internal/operator/api"
	"github.com/weft-sm/weft/internal/operator/audit"
	"github.com/weft-sm/weft/internal/policy/tenant"
	"github.com/weft-sm/weft/internal/state/shared"
	"github.com/weft-sm/weft/internal/state/statedir"
	"github.com/weft-sm/weft/internal/telemetry/status"
	"github.com/weft-sm/weft/internal/testkit/daemontest"
	"github.com/weft-sm/weft/internal/testkit/etcdtest"
	"github.com/weft-sm/weft/internal/testkit/lab"
)

var topologies = flag.String("topologies", "fattree3:6/cut=9", "the files or specs, separated by spaces, on which weft takes over from OpenSM")

// A witness notes what really happens to a fabric from now on.
type witness struct {
	hw.Transport
	f      *daemontest.Fabric
	tables [][]byte
	keys   map[topology.End][]uint16

	mu   sync.Mutex
	made api.Takeover
}

func watch(f *daemontest.Fabric) *witness {
	w := &witness{f: f, made: api.Takeover{Writes: map[string]int{}}}
	f.Wrap = func(t hw.Transport) hw.Transport { w.Transport = t; return w }
	return w
}

func (w *witness) begin() {
	w.keys = map[topology.End][]uint16{}
	for node, n := range w.f.Design.Nodes {
		w.tables = append(w.tables, w.f.LFT(int32(node)))
		for number := range n.Ports {
			if e := (topology.End{Node: int32(node), Port: uint8(number)}); (number == 0) == (n.Type == mad.Switch) {
				w.keys[e] = w.f.PKeys(e)
			}
		}
	}
}

func (w *witness) Send(packets []hw.Packet) error {
	w.mu.Lock()
	for _, p := range packets {
		if m := p.MAD; m.Method() == mad.Set && m.Attr() != mad.AttrSMInfo && !smp.IsRetry(m) {
			w.made.Writes[m.Attr().In(m.Class())]++
			if m.Class().IsSMP() && m.Attr() == mad.AttrPortInfo && (*mad.PortInfo)(m.Data()).ClientReregister() {
				w.made.Reregistrations++
			}
		}
	}
	w.mu.Unlock()
	return w.Transport.Send(packets)
}

func (w *witness) compare(t *testing.T, predicted *api.Takeover) {
	t.Helper()
	w.mu.Lock()
	defer w.mu.Unlock()
	for node, before := range w.tables {
		after := w.f.LFT(int32(node))
		pad := slices.Repeat([]byte{mad.NoRoute}, max(len(before), len(after)))
		before, after = append(before, pad...), append(after, pad...)
		for lid := range pad {
			if before[lid] != after[lid] {
				w.made.LFTEntries++
			}
		}
	}
	for e, keys := range w.keys {
		if !slices.Equal(keys, w.f.PKeys(e)) {
			w.made.PKeyTables++
		}
	}
	t.Logf("made: %v, %d entries, %d P_Key tables", w.made.Writes, w.made.LFTEntries, w.made.PKeyTables)
	if diff := cmp.Diff(predicted, &w.made, cmpopts.IgnoreFields(w.made, "Handover", "Up", "PortChanges", "LinkResets", "Routing")); diff != "" {
		t.Errorf("predicted (-) and made (+):\n%s", diff)
	}
}

func withRehearsal(o audit.Options) audit.Options {
	o.Rehearse = actors.Rehearsal(o.Policy, o.State)
	return o
}

func TestThePredictedWritesAreThoseThenMade(t *testing.T) {
	for name, c := range map[string]struct {
		spec       string
		old, new   []string
		partitions string
		// want is a kind of Set that must be among them.
		want string
	}{
		"the same files":     {spec: smallTree, want: "PortInfo"},
		"a credit loop":      {spec: "torus:7,1,1,2", old: []string{"routing_engine minhop"}, want: "LFT"},
		"another LMC":        {spec: smallTree, new: []string{"lmc 1"}, want: "LFT"},
		"other M_Keys":       {spec: smallTree, old: []string{"m_key 0x55", "m_key_protection_level 0"}, new: []string{"m_key 0x77", "m_key_per_port TRUE"}, want: "PortInfo"},
		"the same M_Key":     {spec: smallTree, old: []string{"m_key 0x77", "m_key_protection_level 2"}, new: []string{"m_key 0x77", "m_key_protection_level 2"}, want: "PortInfo"},
		"keys for each port": {spec: smallTree, old: []string{"m_key 0x77", "m_key_per_port TRUE"}, new: []string{"m_key 0x77", "m_key_per_port TRUE"}, want: "PortInfo"},
		"QoS":                {spec: smallTree, new: []string{"qos TRUE", "qos_vlarb_low 0:9,1:9", "qos_sl2vl 0,1,0,1"}, want: "VLArbitration"},
		"fewer VLs":          {spec: smallTree, new: []string{"max_op_vls 1"}, want: "PortInfo"},
		"partitions":         {spec: smallTree, partitions: twoTenants, want: "PortInfo"},
		"congestion control": {spec: smallTree, new: []string{"congestion_control TRUE", "cc_sw_cong_setting_control_map 0x1f", "cc_sw_cong_setting_threshold 15"}, want: "SwitchCongestionSetting"},
	} {
		for _, how := range []string{"handed over", "alone"} {
			if testing.Short() && name != "a credit loop" {
				continue
			}
			onFakeClock(t, name+" "+how, func(t *testing.T) {
				f, master := daemontest.Up(t, c.spec, append(c.old, "sm_priority 5")...)
				options, at := append(c.new, "sweep_interval 0"), host(f, 9)
				if c.partitions != "" {
					options = append(options, partitions(t, c.partitions))
				}
				if time.Sleep(time.Minute); how == "alone" {
					master.Stop()
				}
				r := runAt(t, f, at, withRehearsal(optionsOf(t, options...)))
				if r.Takeover == nil || r.Takeover.Handover != (how != "alone") || r.Takeover.Writes[c.want] == 0 {
					t.Fatalf("want Sets of %s in:\n%s", c.want, text(r))
				}
				disrupts := name == "another LMC" || name == "fewer VLs" || name == "partitions"
				if strings.Contains(kinds(r.Findings), "disruption") != disrupts {
					t.Error(text(r))
				}
				w := watch(f)
				w.begin()
				next := f.Start(at, statedir.Memory(), options...)
				if time.Sleep(time.Minute); how != "alone" {
					if diff := cmp.Diff(r.Takeover, must(next.PreviewTakeover(t.Context()))(t).Takeover); diff != "" {
						t.Errorf("the audit (-) and the standby (+) differ:\n%s", diff)
					}
					must(0, next.SetPriority(t.Context(), 10))(t)
				}
				time.Sleep(time.Minute)
				if w.compare(t, r.Takeover); next.Status.State().Up != r.Takeover.Up {
					t.Errorf("up is %v:\n%s", next.Status.State().Up, text(r))
				}
			})
		}
	}
}

func TestAPreviewGoesByTheStoredStateAndLeavesItAlone(t *testing.T) {
	onFakeClock(t, "", func(t *testing.T) {
		f, dir := daemontest.NewFabric(t, daemontest.Load(t, smallTree), sim.Options{}), t.TempDir()
		state, options := must(statedir.Open(dir))(t), []string{"sweep_interval 0", "history_max_size 0", partitions(t, twoTenants)}
		defer state.Close()
		former := f.Start(host(f, 9), state, options...)
		former.WaitUp()
		must(former.Join(t.Context(), tenant.Join{PKey: 0x42, Ports: tenant.Ports(f.Design.Port(host(f, 6)).GUID)}))(t)
		must(0, former.Drain(t.Context(), status.Place{GUID: f.Design.Nodes[f.Node("spine-0-1")].GUID}))(t)
		former.Stop()
		for node := range f.Design.Nodes {
			f.Reboot(int32(node))
		}
		files := func() (contents []string) {
			for _, entry := range must(os.ReadDir(dir))(t) {
				content, _ := os.ReadFile(filepath.Join(dir, entry.Name()))
				contents = append(contents, entry.Name(), string(content))
			}
			return contents
		}
		before, o := files(), optionsOf(t, options...)
		blank := runAt(t, f, host(f, 9), withRehearsal(o))
		o.State = statedir.Inspect(dir)
		r := runAt(t, f, host(f, 9), withRehearsal(o))
		if diff := cmp.Diff(before, files()); diff != "" || cmp.Equal(blank.Takeover, r.Takeover) {
			t.Errorf("the state was changed, or made no difference:\n%s\n%s", diff, text(r))
		}
		w := watch(f)
		w.begin()
		f.Start(host(f, 9), state, options...)
		time.Sleep(time.Minute)
		w.compare(t, r.Takeover)
	})
}

func TestAStandbysPreviewGoesByWhatEtcdHolds(t *testing.T) {
	onFakeClock(t, "", func(t *testing.T) {
		f, etcd := daemontest.NewFabric(t, daemontest.Load(t, smallTree), sim.Options{}), new(etcdtest.Fake)
		f.Etcd = func() shared.Backend { return etcd.Connect(nil) }
		options := []string{"sweep_interval 0", "etcd_endpoints http://etcd.invalid:2379"}
		master := f.Start(host(f, 0), statedir.Memory(), append(options, "sm_priority 5", partitions(t, twoTenants))...)
		master.WaitUp()
		w := watch(f)
		next := f.Start(host(f, 9), statedir.Memory(), append(options, partitions(t, "Default=0x7fff : ALL=full ;"))...)
		time.Sleep(time.Minute)
		must(master.Join(t.Context(), tenant.Join{PKey: 0x42, Ports: tenant.Ports(f.Design.Port(host(f, 6)).GUID)}))(t)
		time.Sleep(time.Minute)
		preview := must(next.PreviewTakeover(t.Context()))(t)
		w.begin()
		must(0, next.SetPriority(t.Context(), 10))(t)
		time.Sleep(time.Minute)
		if w.compare(t, preview.Takeover); !preview.OK {
			t.Errorf("%+v", preview.Findings)
		}
	})
}

func TestWhatWouldStopATakeoverIsAnError(t *testing.T) {
	for name, c := range map[string]struct {
		old, new []string
		want     string
		mKey     uint64
	}{
		"an unknown M_Key":                 {old: []string{"m_key 0x77"}, want: "error [m_key]"},
		"an M_Key that only the audit has": {old: []string{"m_key 0x77", "m_key_protection_level 2"}, want: "error [takeover_local_port]", mKey: 0x77},
		"a new M_Key":                      {new: []string{"m_key 0x77"}, want: "error [handover]"},
		"another SM_Key":                   {old: []string{"sm_key 0x77"}, want: "sm_key"},
		"a second master":                  {new: []string{"allowed_sm_guids 0x1"}, want: "error [second_master]"},
		"not active":                       {new: []string{"sm_inactive TRUE"}, want: "error [takeover]"},
	} {
		onFakeClock(t, name, func(t *testing.T) {
			f, _ := still(t, smallTree, c.old...)
			o := withRehearsal(optionsOf(t, c.new...))
			o.MKey = c.mKey
			if r := runAt(t, f, host(f, 9), o); r.OK || !strings.Contains(text(r), c.want) {
				t.Errorf("want %q in:\n%s", c.want, text(r))
			}
		})
	}
}

func TestATakeoverThatNeedsNoCommandIsAnnounced(t *testing.T) {
	onFakeClock(t, "", func(t *testing.T) {
		f := daemontest.NewFabric(t, daemontest.Load(t, smallTree), sim.Options{})
		f.Start(host(f, 5), statedir.Memory(), "sm_priority 5").WaitUp()
		for _, c := range []struct {
			host           int
			priority, want string
		}{{4, "4", ""}, {4, "5", "outranks"}, {6, "5", ""}, {6, "6", "outranks"}} {
			if r := runAt(t, f, host(f, c.host), withRehearsal(optionsOf(t, "sm_priority "+c.priority))); kinds(r.Findings) != c.want {
				t.Errorf("%v:\n%s", c, text(r))
			}
		}
	})
}

func TestATakeoverFromOpenSMIsPredicted(t *testing.T) {
	for _, source := range strings.Fields(*topologies) {
		t.Run(filepath.Base(source), func(t *testing.T) {
			l, f := lab.New(t, "opensm"), daemontest.NewFabric(t, daemontest.Load(t, source), sim.Options{})
			f.Serve(l)
			ports := f.EndPorts(f.Design.Origin)
			at := ports[len(ports)-1]
			cache := filepath.Join(l.Dir, "cache")
			must(0, os.Mkdir(cache, 0o700))(t)
			opensm := must(l.StartOpenSMIn(cache, "", "-p", "5", "-s", "0"))(t)
			must(0, opensm.WaitFor("SUBNET UP", 5*time.Minute))(t)
			// Only its second sweep sets MulticastFDBTop. Later ones, such as a new standby causes, change nothing.
			must(0, opensm.Cmd.Process.Signal(syscall.SIGHUP))(t)
			for deadline := time.Now().Add(5 * time.Minute); strings.Count(opensm.Log(), "SUBNET UP") < 2; time.Sleep(10 * time.Millisecond) {
				if time.Now().After(deadline) {
					t.Fatal(opensm.Log())
				}
			}
			options := []string{"rebalance_delay 0", "sweep_interval 0"}
			r := runAt(t, f, at, withRehearsal(optionsOf(t, options...)))
			t.Log("\n" + text(r))

			w := watch(f)
			weft := f.Start(at, statedir.Memory(), options...)
			weft.Until("it stands by", func() bool { return weft.Status.State().SM == mad.SMStandby })
			if diff := cmp.Diff(r.Takeover, must(weft.PreviewTakeover(t.Context()))(t).Takeover); diff != "" {
				t.Errorf("the audit (-) and the standby (+) differ:\n%s", diff)
			}
			w.begin()
			must(0, weft.SetPriority(t.Context(), 10))(t)
			weft.WaitUp()
			must(0, opensm.WaitFor("Entering STANDBY state", time.Minute))(t)
			must(0, weft.Resweep(t.Context(), true))(t) // after whatever the takeover has left pending
			w.compare(t, r.Takeover)
		})
	}
}
