package actors_test

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/hw/topology"
	"github.com/weft-sm/weft/internal/subnet"
	"github.com/weft-sm/weft/internal/testkit/daemontest"
	"github.com/weft-sm/weft/internal/testkit/judge"
)

// Host 8 has moved from one tenant to the other.
var older, current = tenants{red: {1, 4, 8}, blue: {9}}, tenants{red: {1, 4}, blue: {8, 9}}

// partitioned brings up the current tenants under a master at host 0, and from then on fails the test
// if anyone else can exchange a packet. A second manager may run at host 15.
func partitioned(t *testing.T) (*daemontest.Fabric, contender) {
	f := cold(t, smallTree, wired)
	master := contend(f, 0, current.save(t, f, ""), "sm_priority 5")
	master.WaitUp()
	f.Filter(isolated(t, f, []topology.End{hostPort(f, 0), hostPort(f, 15)}, current))
	return f, master
}

// stillCurrent returns why a host that has no manager lacks the keys of the current tenants, or has others.
func stillCurrent(f *daemontest.Fabric) (err error) {
	s := judge.Read(f.Fabric)
	for host := 1; host < 15; host++ {
		err = cmp.Or(err, s.Keys(hostPort(f, host), current.keys(host)))
	}
	return err
}

// keptKeys returns the errors that list them.
func keptKeys(d *daemontest.Daemon) (messages []string) {
	for _, fault := range d.Status.Faults() {
		if fault.Kind == "pkey_kept" && fault.Severity == subnet.Error {
			messages = append(messages, fault.Message)
		}
	}
	return messages
}

func aboutHost(messages []string, host int) string {
	return strings.Join(slices.DeleteFunc(slices.Clone(messages), func(m string) bool { return !strings.Contains(m, fmt.Sprintf("node%05d", host)) }), "\n")
}

// fileOf returns the options of a manager that has a partition file, unless that is nil.
func fileOf(t *testing.T, f *daemontest.Fabric, p tenants) []string {
	if p == nil {
		return nil
	}
	return []string{p.save(t, f, "")}
}

func TestAStandbyWithTheWrongPartitionsKeepsTheKeysThatItFinds(t *testing.T) {
	for name, policy := range map[string]tenants{"no file": nil, "an older file": older} {
		onFakeClock(t, name, func(t *testing.T) {
			f, master := partitioned(t)
			file := fileOf(t, f, policy)
			standby := contend(f, 15, file...)
			standby.await(mad.SMStandby)
			master.Stop()
			for _, event := range []struct {
				name  string
				cause func()
			}{
				{"the takeover", func() {}},
				{"a heavy sweep", func() { must(t, standby.Resweep(t.Context(), false)) }},
				{"another option", func() { must(t, standby.Set(t.Context(), "sweep_interval", "5")) }},
				{"the host's reboot", func() { f.Reboot(hostPort(f, 8).Node) }},
				{"its leaf's reboot", func() { f.Reboot(f.Node("leaf-0-2")) }},
				{"a power cut of both", func() { f.Reboot(f.Node("leaf-0-2")); f.Reboot(hostPort(f, 8).Node) }},
				{"a panic", func() { standby.Crash("sweeper", 0); f.Reboot(hostPort(f, 8).Node) }},
			} {
				event.cause()
				wantOneMaster(t, f, standby)
				if err := stillCurrent(f); err != nil {
					t.Fatalf("after %s, %v", event.name, err)
				}
				wantText(t, aboutHost(keptKeys(standby.Daemon), 8), "keeps 0x7fff 0x8020", "reload")
			}
			if policy == nil {
				must(t, standby.Reload(t.Context()))
				must(t, stillCurrent(f))
				return
			}
			if errs := keptKeys(standby.Daemon); len(errs) != 1 || !strings.Contains(errs[0], "gives 0x7fff 0x8010") {
				t.Errorf("one host differs, and the errors are %q", errs)
			}
			f.Filter(isolated(t, f, []topology.End{standby.at}, current, older))
			must(t, standby.Reload(t.Context()))
			must(t, older.inForce(f, standby.at))
			if errs := keptKeys(standby.Daemon); errs != nil {
				t.Errorf("after the reload: %q", errs)
			}
		})
	}
}

func TestATakeoverDoesNotJoinAPieceThatMissedAChangeOfPolicy(t *testing.T) {
	before, after := tenants{red: {1, 8}}, tenants{red: {1, 4}}
	for name, missed := range map[string]bool{"split before": true, "split afterwards": false} {
		onFakeClock(t, name, func(t *testing.T) {
			f := cold(t, smallTree, wired)
			uplinks := func(do func(topology.End)) {
				for port := range uint8(2) {
					do(f.End("leaf-0-2", 5+port))
				}
				pass(time.Minute)
			}
			cut, restore := func(e topology.End) { f.Cut(e) }, func(e topology.End) { f.Restore(e) }
			file := before.save(t, f, "")
			master := contend(f, 0, file, "sm_priority 5")
			master.WaitUp()
			standby := contend(f, 15, after.save(t, f, ""))
			standby.await(mad.SMStandby)
			f.Filter(isolated(t, f, []topology.End{master.at, standby.at}, before, after))
			if missed {
				uplinks(cut)
				after.save(t, f, file)
				must(t, master.Reload(t.Context()))
			}
			master.Stop()
			wantOneMaster(t, f, standby)
			if !missed {
				uplinks(cut)
			}
			for range 2 { // the piece is out of sight in between
				uplinks(restore)
				if joined := reaches(f, 1, 8, 0x8000|red); joined == missed {
					t.Errorf("the pieces are joined: %t", joined)
				}
				uplinks(cut)
			}
			uplinks(restore)
			must(t, standby.Reload(t.Context()))
			pass(time.Minute)
			must(t, after.inForce(f, standby.at))
		})
	}
}

func TestAStandbyWhoseCableIsOutDoesNotGiveItselfATenantsKey(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, master := partitioned(t)
		standby := contend(f, 15, tenants{red: {1, 4, 8, 15}, blue: {9}}.save(t, f, ""))
		standby.await(mad.SMStandby)
		f.Cut(standby.at)
		standby.await(mad.SMMaster)
		master.Stop()
		pass(time.Minute)
		f.Restore(standby.at)
		wantOneMaster(t, f, standby)
		if reaches(f, 15, 1, 0x8000|red) {
			t.Error("its host has joined a tenant by a file that the fabric shows to be wrong")
		}
		wantText(t, aboutHost(keptKeys(standby.Daemon), 15), "gets only 0xffff")
	})
}

func TestAHostThatWasDownAtATakeoverDoesNotReturnToItsFormerTenant(t *testing.T) {
	for name, policy := range map[string]tenants{"no file": nil, "an older file": {red: {1, 4, 8}, blue: {9, 10}}} {
		onFakeClock(t, name, func(t *testing.T) {
			f, master := partitioned(t)
			standby := contend(f, 15, fileOf(t, f, policy)...)
			f.PowerOff(hostPort(f, 8).Node)
			standby.await(mad.SMStandby)
			master.Stop()
			wantOneMaster(t, f, standby)
			f.PowerOn(hostPort(f, 8).Node)
			wantOneMaster(t, f, standby)
			wantText(t, aboutHost(keptKeys(standby.Daemon), 8), "gets only 0x7fff")
		})
	}
}

// OpenSM hands over to a better manager as soon as it sees one, and so does a weft that is stopping.
func TestAManagerThatIsHandedTheFabricWhileItDiscoversKeepsTheKeysToo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, master := partitioned(t)
		slow := hostPort(f, 3).Node
		f.SetSilent(slow, true)
		next := contend(f, 15, older.save(t, f, ""))
		pass(moment)
		if next.role() != mad.SMDiscovering {
			t.Fatalf("it is already %v", next.role())
		}
		must(t, master.Resign(t.Context()))
		master.Stop()
		f.SetSilent(slow, false)
		wantOneMaster(t, f, next)
		must(t, stillCurrent(f))
		wantText(t, aboutHost(keptKeys(next.Daemon), 8), "0x8020")
	})
}

func TestIdenticalFilesRaiseNothingAlthoughSELFMoves(t *testing.T) {
	for name, end := range map[string]func(*testing.T, contender){
		"killed":  func(_ *testing.T, m contender) { m.Stop() },
		"stopped": func(t *testing.T, m contender) { must(t, m.Resign(t.Context())); m.Stop() },
		"outranked": func(t *testing.T, m contender) {
			_ = m.SetPriority(t.Context(), 0) // its sweep is cut short
		},
	} {
		onFakeClock(t, name, func(t *testing.T) {
			f, master := partitioned(t)
			standby := contend(f, 15, current.save(t, f, ""), "sm_priority 1")
			standby.await(mad.SMStandby)
			pass(2 * time.Second)
			end(t, master)
			wantOneMaster(t, f, standby)
			must(t, current.inForce(f, standby.at))
			if n := standby.Logged("reload"); n > 0 || len(standby.Status.Faults()) > 0 {
				t.Errorf("it asked for a reload %d times, and the faults are %v", n, standby.Status.Faults())
			}
		})
	}
}

func TestAStartWithNoMasterAppliesAFileButNotTheLackOfOne(t *testing.T) {
	onFakeClock(t, "a file", func(t *testing.T) {
		f, master := partitioned(t)
		master.Stop()
		f.Filter(isolated(t, f, []topology.End{master.at, hostPort(f, 15)}, current, older))
		next := contend(f, 15, older.save(t, f, ""))
		wantOneMaster(t, f, next)
		must(t, older.inForce(f, next.at))
		if len(next.Status.Faults()) > 0 {
			t.Error(next.Status.Faults())
		}
	})
	onFakeClock(t, "no file", func(t *testing.T) {
		f, master := partitioned(t)
		master.Stop()
		next := contend(f, 15)
		wantOneMaster(t, f, next)
		must(t, stillCurrent(f))
		wantText(t, aboutHost(keptKeys(next.Daemon), 4), "0x8010", "no partition file")
	})
	onFakeClock(t, "no file, and no partitions", func(t *testing.T) {
		f, d := daemontest.Up(t, smallTree)
		d.Stop()
		next := contend(f, 15)
		if wantOneMaster(t, f, next); len(next.Status.Faults()) > 0 {
			t.Error(next.Status.Faults())
		}
	})
}
