package actors_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/hw/topology"
	"github.com/weft-sm/weft/internal/state/statedir"
	"github.com/weft-sm/weft/internal/testkit/daemontest"
)

// wantInCharge checks that a manager has the fabric, by whether it repairs a cut.
func wantInCharge(t *testing.T, f *daemontest.Fabric, master contender) {
	t.Helper()
	wantOneMaster(t, f, master)
	cable := f.End("leaf-0-1", 5)
	f.Cut(cable)
	pass(time.Second)
	must(t, f.Audit(master.at))
	f.Restore(cable)
	wantOneMaster(t, f, master)
}

func TestAManagerWithoutTheMKeyNeverGetsTheFabric(t *testing.T) {
	const best = "sm_priority 15"
	for name, join := range map[string]func(*daemontest.Fabric) contender{
		"as a standby":        func(f *daemontest.Fabric) contender { return contend(f, 15, best) },
		"ignoring the master": func(f *daemontest.Fabric) contender { return contend(f, 15, best, "ignore_other_sm TRUE") },
		"as master of its own port": func(f *daemontest.Fabric) contender {
			f.Cut(hostPort(f, 15))
			f.Reboot(hostPort(f, 15).Node)
			defer f.Restore(hostPort(f, 15))
			defer pass(5 * time.Second)
			return contend(f, 15, best)
		},
	} {
		for level, options := range map[string][]string{"the default level": {"m_key 0x5eed"}, "level 2": {"m_key 0x5eed", "m_key_protection_level 2"}} {
			onFakeClock(t, name+" at "+level, func(t *testing.T) {
				f, state := cold(t, smallTree, wired), statedir.Memory()
				master := contender{f.Start(hostPort(f, 0), state, options...), hostPort(f, 0)}
				master.WaitUp()
				lid := f.PortInfo(master.at).LID()
				f.Filter(afterEachSet(t, func() error {
					for _, e := range []topology.End{hostPort(f, 0), hostPort(f, 14), f.End("leaf-0-3", 0), f.End("spine-0-0", 0)} {
						if info := f.PortInfo(e); info.SMLID() != lid || info.MKey() != 0x5eed {
							return fmt.Errorf("%s has SM LID %d and M_Key %#x", f.Design.Nodes[e.Node].Description, info.SMLID(), info.MKey())
						}
					}
					return nil
				}))
				join(f)
				wantInCharge(t, f, master)
				if master.Logged("no longer configuring") > 0 {
					t.Error("the master gave way for a while")
				}

				must(t, master.Resign(t.Context()))
				master.Stop()
				if master.Logged("handed over") > 0 {
					t.Error("the master handed over as it stopped")
				}
				pass(time.Minute)
				master.Daemon = f.Start(master.at, state, options...)
				wantInCharge(t, f, master)
			})
		}
	}
}

// A port that has been powered off has no M_Key, so anyone can give it any settings.
func TestAManagerWithoutTheMKeyGainsNothingWhileTheRealOneIsAway(t *testing.T) {
	for name, rebooted := range map[string][]string{
		"the real one's host reboots":                        {"node00000 HCA-1"},
		"and its leaf too":                                   {"node00000 HCA-1", "leaf-0-0"},
		"its own host reboots, and takes the real one's LID": {"node00015 HCA-1"},
	} {
		onFakeClock(t, name, func(t *testing.T) {
			f, state := cold(t, smallTree, wired), statedir.Memory()
			mustOnce(t, f, state, "m_key 0x5eed")
			for _, node := range rebooted {
				f.Reboot(f.Node(node))
			}
			claimed := statedir.Memory()
			must(t, claimed.SaveLIDs(map[uint64]statedir.LIDRange{f.Design.Port(hostPort(f, 15)).GUID: {First: 1, Last: 1}}))
			f.Start(hostPort(f, 15), claimed, "sm_priority 15", "honor_guid2lid_file TRUE")
			pass(30 * time.Second)
			wantInCharge(t, f, contender{f.Start(hostPort(f, 0), state, "m_key 0x5eed"), hostPort(f, 0)})
		})
	}
}

func TestManagersThatShareTheMKeyStillHandOver(t *testing.T) {
	for _, level := range []string{"0", "1", "2"} {
		onFakeClock(t, "level "+level, func(t *testing.T) {
			f, options := cold(t, smallTree, wired), []string{"m_key 0x5eed", "m_key_protection_level " + level}
			first := contend(f, 0, options...)
			first.WaitUp()
			better := contend(f, 15, append(options, "sm_priority 9")...)
			wantOneMaster(t, f, better, first)
			must(t, better.Resign(t.Context()))
			if pass(moment); first.role() != mad.SMMaster {
				t.Errorf("after the handover it is %v", first.role())
			}
		})
	}
}

func TestOnlyAllowedManagersCount(t *testing.T) {
	allow := func(f *daemontest.Fabric, a, b int) string {
		return "allowed_sm_guids " + hex(f.Design.Port(hostPort(f, a)).GUID) + "," + hex(f.Design.Port(hostPort(f, b)).GUID)
	}
	onFakeClock(t, "for a handover", func(t *testing.T) {
		f := cold(t, smallTree, wired)
		master := contend(f, 0, allow(f, 0, 8))
		master.WaitUp()
		stranger := contend(f, 15, "sm_priority 15")
		wantOneMaster(t, f, master, stranger)
		wantText(t, faultOf(master.Daemon, "sm_not_allowed"), "node00015")
		allowed := contend(f, 8, allow(f, 0, 8), "sm_priority 1")
		wantOneMaster(t, f, allowed, master, stranger)
	})
	onFakeClock(t, "as master", func(t *testing.T) {
		f := cold(t, smallTree, wired)
		stranger := contend(f, 15)
		stranger.WaitUp()
		better := contend(f, 8, allow(f, 0, 8), "sm_priority 1")
		wantOneMaster(t, f, better, stranger)
		if better.Logged("has handed over") > 0 {
			t.Error("it obeyed a manager that is not allowed")
		}
	})
}
