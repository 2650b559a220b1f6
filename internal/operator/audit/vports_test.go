package audit_test

import (
	"bytes"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/hw/sim"
	"github.com/weft-sm/weft/hw/topology"
	"github.com/weft-sm/weft/internal/operator/api"
	"github.com/weft-sm/weft/internal/operator/audit"
	"github.com/weft-sm/weft/internal/operator/saved"
	"github.com/weft-sm/weft/internal/state/statedir"
	"github.com/weft-sm/weft/internal/testkit/daemontest"
)

// guestTenant makes full members of both managers' ports, at hosts 0 and 9.
const guestTenant = "Default=0x7fff : ALL=limited, 0x0002c90300000011=full, 0x0002c903000000a1=full;" +
	"Pods=0x2a : 0x02feed0000000001=full, 0x02feed0000000003=full;"

// withGuests has two at host 5, of which one shares its LID, and one at host 12.
func withGuests(t *testing.T) (*daemontest.Fabric, *daemontest.Daemon) {
	f, master := daemontest.Up(t, smallTree, "virt_enabled 2", "sm_priority 5", "sweep_interval 0", partitions(t, guestTenant))
	f.AddVPort(host(f, 5), 1, sim.VPort{GUID: 0x02feed0000000001, Description: "secret"})
	f.AddVPort(host(f, 5), 7, sim.VPort{GUID: 0x02feed0000000002, SharesLID: true})
	f.AddVPort(host(f, 12), 2, sim.VPort{GUID: 0x02feed0000000003})
	time.Sleep(time.Minute)
	return f, master
}

// aboutVPorts has a line for each place of each finding about them.
func aboutVPorts(r *audit.Report) (lines []string) {
	for _, f := range r.Findings {
		for _, p := range f.Places {
			if strings.Contains(f.Kind, "vports") || f.Kind == "virtual_ports" {
				lines = append(lines, strings.TrimSpace(strings.Join([]string{f.Severity, f.Kind, p.Name[7:9], p.Detail}, " ")))
			}
		}
	}
	return lines
}

func TestTheAuditMakesTheSelfCheck(t *testing.T) {
	onFakeClock(t, "", func(t *testing.T) {
		f, master := withGuests(t)
		f.SetVPortQuirks(host(f, 2), 0)
		time.Sleep(time.Minute)
		must(0, master.SetSweeping(t.Context(), false))(t)
		f.AddVPort(host(f, 3), 1, sim.VPort{GUID: 0x02feed0000000004}) // nothing enables it
		rest := []string{"notice vports_unchecked 02", "notice vports_unchecked 03", "notice vports_checked 05 2 up", "notice vports_checked 12 1 up"}
		r := runAt(t, f, host(f, 9), optionsOf(t))
		if diff := cmp.Diff(append([]string{"warning virtual_ports 05 2 Active", "warning virtual_ports 12 1 Active"}, rest...), aboutVPorts(r)); diff != "" {
			t.Error(diff)
		}
		// The guests' LIDs in the switches, and their keys at the switch ports, are no faults.
		r = runAt(t, f, host(f, 9), optionsOf(t, "virt_enabled 2"))
		if diff := cmp.Diff(rest, aboutVPorts(r)); diff != "" || kinds(r.Findings) != "m_key_weak" || r.Partitions[0] != (audit.Partition{PKey: "0x002a", Full: 2}) {
			t.Errorf("%s\n%s", diff, text(r))
		}
		for _, quirk := range []sim.VPortQuirks{sim.IndexInLowBits, sim.PKeyIndexIgnored, sim.VNodeIndexIgnored, sim.IndexFromFunction, sim.StatesFromZero, sim.OtherAgent} {
			f.SetVPortQuirks(host(f, 12), quirk)
			r = runAt(t, f, host(f, 9), optionsOf(t, "virt_enabled 2"))
			if !strings.HasPrefix(aboutVPorts(r)[0], "error vports_refused 12 ") || kinds(r.Findings) != "vports_refused m_key_weak" {
				t.Errorf("quirk %#x:\n%s", quirk, text(r))
			}
		}
	})
}

func TestAHostThatIsSilentAboutVPortsHoldsUpNoOtherSwitch(t *testing.T) {
	onFakeClock(t, "", func(t *testing.T) {
		f, _ := withGuests(t)
		silent, leaf := host(f, 5), f.Design.Nodes[host(f, 5).Node].Ports[1].Peer.Node
		asked, late := 0, 0
		f.Filter(func(at topology.End, m mad.MAD) bool {
			if at == silent && m.Attr() == mad.AttrVirtualizationInfo {
				asked++
				return true
			}
			if asked > 1 && at.Node != leaf && m.Attr() == mad.AttrLFT {
				late++
			}
			return false
		})
		if runAt(t, f, host(f, 9), optionsOf(t)); asked < 2 || late > 0 {
			t.Errorf("the host was asked %d times, and %d MADs for LFTs waited for its timeout", asked, late)
		}
	})
}

func TestATakeoverIsPredictedWithGuests(t *testing.T) {
	for setting, disrupts := range map[string]string{"0": "", "1": "the state of 3 virtual ports", "2": ""} {
		for _, alone := range []bool{false, true} {
			onFakeClock(t, setting, func(t *testing.T) {
				f, master := withGuests(t)
				if alone {
					master.Stop()
				}
				options := []string{"virt_enabled " + setting, "sweep_interval 0", partitions(t, guestTenant)}
				r := runAt(t, f, host(f, 9), withRehearsal(optionsOf(t, options...)))
				harmless := !slices.ContainsFunc(r.Findings, func(f api.AuditFinding) bool { return f.Kind == "disruption" })
				if harmless != (disrupts == "") || !strings.Contains(text(r), disrupts) {
					t.Error(text(r))
				}
				w := watch(f)
				w.begin()
				next := f.Start(host(f, 9), statedir.Memory(), options...)
				if time.Sleep(time.Minute); !alone {
					must(0, next.SetPriority(t.Context(), 10))(t)
				}
				time.Sleep(time.Minute)
				w.compare(t, r.Takeover)
			})
		}
	}
	onFakeClock(t, "other keys", func(t *testing.T) {
		f, master := withGuests(t)
		master.Stop()
		r := runAt(t, f, host(f, 0), withRehearsal(optionsOf(t, "virt_enabled 2", partitions(t, strings.Split(guestTenant, "Pods")[0]))))
		if r.Takeover.PKeyTables != 2 || r.Takeover.Writes["VPortPKeyTable"] < 2 {
			t.Error(text(r))
		}
	})
}

func TestASavedFabricHoldsItsGuests(t *testing.T) {
	for _, anonymous := range []bool{false, true} {
		onFakeClock(t, "", func(t *testing.T) {
			f, master := withGuests(t)
			for i, quirk := range []sim.VPortQuirks{sim.IndexInLowBits, sim.PKeyIndexIgnored, sim.VNodeIndexIgnored, sim.StatesFromZero} {
				f.SetVPortQuirks(host(f, 1+i), quirk)
				f.AddVPort(host(f, 1+i), 1, sim.VPort{GUID: 0x02feed0000000004 + uint64(i)})
			}
			time.Sleep(time.Minute)
			master.Stop()
			options := func() audit.Options {
				return withRehearsal(optionsOf(t, "virt_enabled 2", partitions(t, "Default=0x7fff : ALL=limited;")))
			}
			first, read := run(t, must(f.Attach(host(f, 0)))(t), options())
			if anonymous {
				read = read.Anonymous()
			}
			file := written(t, read)
			for _, telling := range []string{"02feed", "2c903", "736563726574"} {
				if bytes.Contains(file, []byte(telling)) == anonymous {
					t.Errorf("anonymous is %v, and the search for %s says otherwise", anonymous, telling)
				}
			}
			loaded := must(saved.Parse("saved", bytes.NewReader(file)))(t)
			fabric, _, err := loaded.Simulate(sim.Options{})
			must(0, err)(t)
			defer fabric.Close()
			again, _ := run(t, must(fabric.Attach(loaded.Cables.Origin))(t), options())
			figures := func(r *audit.Report) []any {
				return []any{kinds(r.Findings), len(aboutVPorts(r)), r.Partitions, r.Takeover}
			}
			if diff := cmp.Diff(figures(first), figures(again)); diff != "" || len(aboutVPorts(first)) != 6 {
				t.Errorf("%s\n%s", diff, text(first))
			}
			if diff := cmp.Diff(first.Findings, again.Findings); diff != "" && !anonymous {
				t.Error(diff)
			}
		})
	}
}
