package control_test

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/hw/sim"
	"github.com/weft-sm/weft/internal/operator/api"
	"github.com/weft-sm/weft/internal/testkit/simhost"
)

const (
	guestA, guestB, guestC    = 0x02000000000000ab, 0x0200000000000001, 0x0200000000000002
	guidOfA, guidOfB, guidOfC = "0x02000000000000ab", "0x0200000000000001", "0x0200000000000002"
)

// addGuest returns when the manager has started it.
func (r *rig) addGuest(host string, index uint16, spec sim.VPort) {
	r.t.Helper()
	r.fabric.AddVPort(r.fabric.End(host, 1), index, spec)
	r.Until("the guest is Active", func() bool {
		m, found := r.Status.Subnet().MemberByGUID(spec.GUID)
		return found && r.Status.Subnet().VPort(m).State == mad.Active && r.Status.State().Phase == ""
	})
}

func (r *rig) removeGuest(host string, index uint16, guid uint64) {
	r.t.Helper()
	r.fabric.RemoveVPort(r.fabric.End(host, 1), index)
	r.Until("the guest has gone", func() bool {
		_, found := r.Status.Subnet().MemberByGUID(guid)
		return !found && r.Status.State().Phase == ""
	})
}

// guestHolds looks at a host's first guest.
func (r *rig) guestHolds(host string, keys ...uint16) {
	r.t.Helper()
	if held := slices.DeleteFunc(r.fabric.VPorts(r.fabric.End(host, 1))[0].PKeys, func(key uint16) bool { return key == 0 }); !slices.Equal(held, keys) {
		r.t.Errorf("the guest of %s holds %x, and not %x", host, held, keys)
	}
}

// guests has A at H4, and calling itself H9, with B beside it on H4's LID. C is at H15, and in a tenant with A.
func guests(t *testing.T, options ...string) *rig {
	r := start(t, append([]string{"virt_enabled 2", closedFabric(t)}, options...)...)
	r.ctl("partition", "join", "0x2a", guidOfA, guidOfC)
	r.addGuest("H4", 1, sim.VPort{GUID: guestA, Description: "H9"})
	r.addGuest("H4", 3, sim.VPort{GUID: guestB, Description: hostile, SharesLID: true})
	r.addGuest("H15", 2, sim.VPort{GUID: guestC, Description: "vm7"})
	return r
}

// spoilGuests gives H8 a guest with A's GUID, and H12 one on a device that fails the self-check.
func (r *rig) spoilGuests() {
	r.fabric.AddVPort(r.fabric.End("H8", 1), 1, sim.VPort{GUID: guestA})
	r.fabric.SetVPortQuirks(r.fabric.End("H12", 1), sim.IndexInLowBits)
	r.fabric.AddVPort(r.fabric.End("H12", 1), 1, sim.VPort{GUID: 0x0200000000000009})
	r.awaitFault("vports_refused", 1)
	r.awaitFault("duplicate_guid", 1)
}

func TestVPortsAreListedUnderTheirHosts(t *testing.T) {
	r := guests(t)
	own, shared := r.fabric.VPorts(r.fabric.End("H4", 1))[0].LID, r.fabric.PortInfo(r.fabric.End("H4", 1)).LID()
	hosts := decode[[]api.VPortHost](r, "vports")
	if len(hosts) != 2 || hosts[0].Name != "H4" || len(hosts[0].VPorts) != 2 {
		t.Fatalf("%+v", hosts)
	}
	a, b := hosts[0].VPorts[0], hosts[0].VPorts[1]
	if a.GUID != guestA || a.LID != own || a.SharesLID || fmt.Sprint(a.PKeys, a.Tenants) != "[0x7fff 0x802a] [0x002a]" || b.Index != 3 || b.LID != shared || !b.SharesLID {
		t.Errorf("%+v", hosts)
	}
	for node, want := range map[string]int{"H4": 2, "H4:1": 2, "L3": 1, "L1:2": 0, guidOfB: 1, fmt.Sprint(own): 1, fmt.Sprint(shared): 2, "H9": 0} {
		if got := strings.Count(r.ctl("vports", node), "Active"); got != want {
			t.Errorf("%s has %d, and not %d", node, got, want)
		}
	}
	if text := r.ctl("vports") + r.ctl("host", "H4"); strings.ContainsAny(text, "\x1b\u009b\u202e") || strings.Contains(text, "\nSwitchName") {
		t.Errorf("a guest's text is not escaped: %q", text)
	}
	r.sees(r.fails(2, "vports", "0x0200000000000999"), "no virtual port that is up")
	r.sees(r.ctl("host", guidOfA), "Virtual ports of H4", fmt.Sprint(shared, ", shared"))
	r.sees(r.ctl("status"), "3 Active, 0 Armed, 0 Init", "24 LIDs")

	r.spoilGuests()
	r.sees(r.ctl("host", "H8"), "yes", "Index 1 gets no keys and no LID, since its GUID is in use at")
	r.sees(r.ctl("host", "H12"), "yes", "left alone: the self-check failed")
	r.sees(r.get("/metrics"), `weft_vports{state="Active"} 3`, `weft_vports{state="Init"} 1`, `weft_faults{kind="vports_refused"`,
		`weft_sweep_seconds_count{kind="vports"}`, `phase="vports"`, `phase="guests"`)
	r.sees(start(t).fails(1, "vports"), "only with virt_enabled 2")
}

func TestAGuestIsNamedByItsNumbersAlone(t *testing.T) {
	r := guests(t)
	lid := fmt.Sprint(r.fabric.VPorts(r.fabric.End("H15", 1))[0].LID)
	r.sees(r.ctl("trace", guidOfA, lid), "virtual port 1 ("+guidOfA, "virtual port 2 ("+guidOfC+"), LID "+lid, "L3 port 4", "P_Key 0x802a")
	r.sees(r.fails(1, "trace", guidOfB, guidOfC), "share no partition")
	r.sees(r.fails(1, "trace", "H4", guidOfC), "share no partition")
	r.sees(r.ctl("querylid", lid), "LID "+lid, guidOfC, "H15", "Virtual Port")
	r.sees(r.get("/api/v1/search?text="+guidOfC), `"H15"`, `"vport"`)
	r.sees(r.ctl("partitions", "0x2a"), "virtual port 1 ("+guidOfA+"): full")
	r.sees(r.ctl("tenants", "0x2a"), "H15, virtual port 2", "confirmed")
	r.sees(r.ctl("__complete", "partition", "leave", "0x2a", "0x02"), guidOfA, guidOfB)
	client, err := simhost.DialVPort(r.fabric.Fabric, r.fabric.End("H4", 1), 1)
	must(t, err)
	defer client.Close()
	_, err = client.JoinBroadcast(0x802a)
	must(t, err)
	r.sees(r.ctl("groups", "verbose"), "virtual port 1 ("+guidOfA+"): full")

	// Neither stands for the other in a change.
	for _, command := range []string{"drain", "disable", "history"} {
		r.sees(r.fails(2, command, guidOfC), "is virtual port 2 of H15")
		r.fails(2, command, lid+":1")
	}
	r.fails(2, "partition", "join", "0x2b", "vm7")
	r.ctl("partition", "join", "0x2b", "H4", "H9")
	r.ctl("partition", "leave", "0x2a", "H4", "H9")
	r.guestHolds("H4", 0x7fff, 0x802a)
	r.holds("H4", 0x7fff, 0x802b)
}

func TestDryRunsCountGuests(t *testing.T) {
	file := write(t, "partitions.conf", "Default=0x7fff : ALL=full;\n")
	r := guests(t, "partition_config_file "+file)
	r.sees(r.ctl("status"), "hold against nobody")
	must(t, os.WriteFile(file, []byte("Default=0x7fff : ALL=full, ALL_VCAS=limited;\n"), 0o600))
	r.sees(r.ctl("reload", "--dry-run"), "lose 0xffff and gain 0x7fff at 3 port(s): H4:1, virtual port 1")
	r.ctl("reload")
	r.sees(r.ctl("status"), "hold against a host's users")

	tables := func() (all []byte) {
		for _, name := range []string{"L0", "L1", "L2", "L3", "S0", "S1"} {
			all = append(all, r.fabric.LFT(r.fabric.Node(name))...)
		}
		return all
	}
	exit := decode[api.Trace](r, "trace", "H0", guidOfA).Hops[2].Out
	cable, before, changed := fmt.Sprintf("%s:%d", exit.Name, exit.Port), tables(), 0
	predicted := decode[api.Action](r, "drain", cable, "--dry-run").Forecast.Entries
	r.ctl("drain", cable)
	for i, port := range tables() {
		if port != before[i] {
			changed++
		}
	}
	if predicted != changed {
		t.Errorf("%d entries were predicted to change, and %d did", predicted, changed)
	}
}

func TestKubernetesPutsAPodInItsTenantBeforeItExists(t *testing.T) {
	r := start(t, loopbackAPI, closedFabric(t), "virt_enabled 2")
	c := r.atAPI(basic("k8s", r.token("k8s")), nil)
	c.header.Set("Content-Type", "application/json; charset=utf-8")
	const (
		join   = `POST /resources/pkeys {"pkey": "0x002A", "index0": %t, "ip_over_ib": true, "membership": "full", "guids": ["02000000000000AB"]} -> {}`
		remove = `POST /actions/remove_guids_from_pkey {"pkey": "0x002A", "guids": ["02000000000000AB"]} -> {}`
	)
	switchPasses := func(want bool) {
		t.Helper()
		if keys := r.fabric.PKeys(r.fabric.End("L1", 1)); slices.Contains(keys, 0x802a) != want {
			t.Errorf("the host's switch port holds %x", keys)
		}
	}
	nothingPends := func() {
		t.Helper()
		r.Until("no call is pending", func() bool { return len(r.Status.Policy().Partitions.Tenants.Pending()) == 0 })
	}
	for _, index0 := range []bool{true, false} {
		for _, podEndsFirst := range []bool{false, true} {
			c.replay("/ufmRest", fmt.Sprintf(join, index0))
			r.sees(r.ctl("tenants", "0x2a"), "absent")
			r.addGuest("H4", 1, sim.VPort{GUID: guestA})
			r.guestHolds("H4", map[bool][]uint16{true: {0x802a, 0x7fff}, false: {0x7fff, 0x802a}}[index0]...)
			r.holds("H4", 0x7fff)
			switchPasses(true)
			r.sees(r.ctl("tenants", "0x2a"), "H4, virtual port 1", " confirmed")
			c.want(200, "GET /ufmRest/resources/pkeys/?guids_data=true", "", fmt.Sprintf(`{"guid":"02000000000000ab","index0":%t,"membership":"full"}`, index0))
			if podEndsFirst {
				r.removeGuest("H4", 1, guestA)
				c.replay("/ufmRest", remove)
				nothingPends()
				r.addGuest("H4", 1, sim.VPort{GUID: guestA}) // the next pod gets that GUID
			} else {
				c.replay("/ufmRest", remove)
				nothingPends()
			}
			r.guestHolds("H4", 0x7fff)
			switchPasses(false)
			c.replay("/ufmRest", `GET /resources/pkeys/0x2a -> {}`)
			r.removeGuest("H4", 1, guestA)
		}
	}
}

func TestPageShowsGuestsUnderTheirHost(t *testing.T) {
	needsBrowser(t)
	r := guests(t)
	r.spoilGuests()
	b := browse(r)
	b.search(guidOfA + "\r")
	b.shows("view", "Host H4", "Virtual ports of H4 port 1", guidOfB, "shared", "0x002a", "<img src=x onerror=alert(1)>")
	b.until(`document.querySelectorAll("main img").length == 0`)
	b.search("H8\r")
	b.shows("view", "Fit to run jobs", "No keys and no LID, since its GUID is in use at H4 port 1")
	b.search("H12\r")
	b.shows("view", "They are left alone: the self-check failed")
}
