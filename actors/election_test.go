package actors_test

import (
	"context"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/weft-sm/weft/hw"
	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/hw/sim"
	"github.com/weft-sm/weft/hw/topology"
	"github.com/weft-sm/weft/internal/state/statedir"
	"github.com/weft-sm/weft/internal/testkit/daemontest"
)

// A contender is a manager and its port.
type contender struct {
	*daemontest.Daemon
	at topology.End
}

func hostPort(f *daemontest.Fabric, host int) topology.End {
	return f.End(fmt.Sprintf("node%05d HCA-1", host), 1)
}

func contend(f *daemontest.Fabric, host int, options ...string) contender {
	return contender{f.Start(hostPort(f, host), statedir.Memory(), options...), hostPort(f, host)}
}

func (c contender) role() mad.SMState { return c.Status.State().SM }

// await returns how long the manager took to reach a state.
func (c contender) await(state mad.SMState) time.Duration {
	began := time.Now()
	c.Until("it is "+state.String(), func() bool { return c.role() == state })
	return time.Since(began)
}

// pair brings a fabric up under a master at host 0, with a worse standby in another pod.
func pair(t *testing.T, options ...string) (f *daemontest.Fabric, master, standby contender) {
	f = cold(t, "fattree3:4", sim.Options{Conditions: sim.Conditions{Latency: 10 * time.Microsecond}})
	master = contend(f, 0, append(options, "sm_priority 5")...)
	master.WaitUp()
	standby = contend(f, 15, options...)
	standby.await(mad.SMStandby)
	pass(1500 * time.Millisecond)
	return f, master, standby
}

// wantOneMaster lets things settle, and checks that one manager has the fabric up and the rest wait.
func wantOneMaster(t *testing.T, f *daemontest.Fabric, master contender, standbys ...contender) {
	t.Helper()
	pass(30 * time.Second)
	if s := master.Status.State(); s.SM != mad.SMMaster || !s.Up {
		t.Fatalf("the expected master is %v, and up is %v", s.SM, s.Up)
	}
	for _, c := range standbys {
		if s := c.Status.State(); s.SM != mad.SMStandby || s.Master != f.Design.Port(master.at).GUID {
			t.Errorf("an expected standby is %v, under %#x", s.SM, s.Master)
		}
	}
	if err := f.Audit(master.at); err != nil {
		t.Error(err)
	}
}

func TestAStandbyReplacesADeadMasterQuickly(t *testing.T) {
	for name, c := range map[string]struct {
		end    func(*daemontest.Fabric, contender)
		within time.Duration
		intact bool
	}{
		"killed": {func(_ *daemontest.Fabric, m contender) { m.Stop() }, 1100 * time.Millisecond, true},
		"stopped": {func(_ *daemontest.Fabric, m contender) {
			go func() { _ = m.Resign(context.Background()) }() // and it lingers, which must not win it the subnet back
		}, 10 * time.Millisecond, true},
		"unplugged":     {func(f *daemontest.Fabric, m contender) { f.Cut(m.at) }, 3 * time.Second, false},
		"leaf is off":   {func(f *daemontest.Fabric, m contender) { f.PowerOff(f.Design.Port(m.at).Peer.Node) }, 3 * time.Second, false},
		"host is reset": {func(f *daemontest.Fabric, m contender) { m.Stop(); f.Reboot(m.at.Node) }, 3 * time.Second, false},
	} {
		for _, key := range []string{"m_key 0", "m_key 0x1234"} {
			onFakeClock(t, name+", "+key, func(t *testing.T) {
				f, master, standby := pair(t, key, "m_key_protection_level 2")
				oldLIDs, writes := lids(f), sets(f, mad.AttrLFT, mad.AttrPKeyTable)
				c.end(f, master)
				if took := standby.await(mad.SMMaster); took > c.within {
					t.Errorf("the takeover took %v", took)
				}
				wantOneMaster(t, f, standby)
				if diff := cmp.Diff(oldLIDs, lids(f)); c.intact && diff != "" {
					t.Errorf("LIDs moved:\n%s", diff)
				}
				if n := sets(f, mad.AttrLFT, mad.AttrPKeyTable) - writes; c.intact && n > 0 {
					t.Errorf("the new master rewrote %d blocks", n)
				}
			})
		}
	}
}

func dropSMInfoAt(f *daemontest.Fabric, port topology.End) {
	f.Filter(func(at topology.End, m mad.MAD) bool { return at == port && m.Attr() == mad.AttrSMInfo })
}

func TestASilentMasterGetsTheWholeBudget(t *testing.T) {
	onFakeClock(t, "busy for half a minute", func(t *testing.T) {
		f, master, standby := pair(t)
		dropSMInfoAt(f, master.at)
		pass(35 * time.Second)
		wantText(t, faultOf(standby.Daemon, "manager_silent"), "node00000")
		f.Filter(nil)
		wantOneMaster(t, f, master, standby)
		if standby.Logged("discovering the fabric") > 0 {
			t.Error("the standby stirred")
		}
	})
	onFakeClock(t, "hung, and later back", func(t *testing.T) {
		f, master, standby := pair(t)
		f.SetSilent(master.at.Node, true)
		if took := standby.await(mad.SMMaster); took < 40*time.Second || took > 55*time.Second {
			t.Errorf("the takeover took %v", took)
		}
		pass(time.Minute)
		f.SetSilent(master.at.Node, false)
		wantOneMaster(t, f, master, standby)
	})
	onFakeClock(t, "silent from the start", func(t *testing.T) {
		f := cold(t, "fattree3:4", sim.Options{})
		contend(f, 0).WaitUp()
		dropSMInfoAt(f, hostPort(f, 0))
		before := sets(f, mad.AttrPortInfo)
		late := contend(f, 15)
		if pass(35 * time.Second); late.role() != mad.SMStandby || sets(f, mad.AttrPortInfo) != before {
			t.Errorf("the newcomer is %v", late.role())
		}
	})
}

func TestAStandbyIsNotMisledByTroubleOnTheWay(t *testing.T) {
	onFakeClock(t, "every cable on its route is cut in turn", func(t *testing.T) {
		f, master, standby := pair(t)
		for _, e := range f.Trace(standby.at, sim.Probe{LID: f.PortInfo(master.at).LID(), Management: true}).Path[1:5] {
			for port := range f.Design.Nodes[e.Node].Ports {
				cable := topology.End{Node: e.Node, Port: uint8(port)}
				if p := f.Design.Port(cable); p.Linked() && f.Design.Nodes[p.Peer.Node].Type == mad.Switch {
					f.Cut(cable)
					pass(5 * time.Second)
					f.Restore(cable)
				}
			}
		}
		pass(10 * time.Minute)
		wantOneMaster(t, f, master, standby)
		if standby.Logged("is broken") == 0 || standby.Logged("entering the master state") > 0 {
			t.Error("the standby never lost its route, or took over")
		}
	})
	onFakeClock(t, "a discovery misses the master", func(t *testing.T) {
		f, master, standby := pair(t)
		f.Filter(func(at topology.End, m mad.MAD) bool {
			return at == master.at && m.Method() == mad.Get && m.HopCount() > 0
		})
		standby.Crash("sweeper", 0)
		pass(20 * time.Second)
		f.Filter(nil)
		wantOneMaster(t, f, master, standby)
		if standby.Logged("entering the master state") > 0 {
			t.Error("the standby took over")
		}
	})
	onFakeClock(t, "its first discovery misses the master", func(t *testing.T) {
		f := cold(t, "fattree3:4", wired)
		master := contend(f, 0, "sm_priority 5")
		master.WaitUp()
		f.Filter(func(at topology.End, m mad.MAD) bool {
			return at == master.at && !m.Returning() && m.Class() == mad.ClassDirected && m.HopCount() > 0
		})
		late := contend(f, 15)
		pass(20 * time.Second)
		f.Filter(nil)
		wantOneMaster(t, f, master, late)
		if late.Logged("entering the master state") > 0 {
			t.Error("the newcomer took over")
		}
	})
	onFakeClock(t, "the master brings up a slow and lossy fabric", func(t *testing.T) {
		f := cold(t, "fattree3:8", sim.Options{Conditions: sim.Conditions{ServiceTime: 20 * time.Millisecond, QueueDepth: 2, Loss: 0.1}})
		master := contend(f, 0, "sm_priority 5")
		standby := contend(f, 127)
		master.WaitUp()
		pass(2 * time.Minute)
		if standby.role() != mad.SMStandby || standby.Logged("entering the master state") > 0 {
			t.Error("the standby took over")
		}
	})
}

func TestABetterManagerReturns(t *testing.T) {
	// It starts at each stage of the other's first sweep, and afterwards.
	for _, delay := range []time.Duration{0, 1, 3, 6, 10, 15, 20, 30, 50, 5000} {
		onFakeClock(t, fmt.Sprint("after ", delay*time.Millisecond), func(t *testing.T) {
			f := cold(t, "fattree3:4", sim.Options{Conditions: sim.Conditions{Latency: 50 * time.Microsecond}})
			worse := contend(f, 0)
			pass(delay * time.Millisecond)
			better, hadMaster := contend(f, 2, "sm_priority 9"), false
			for range 20_000 {
				pass(200 * time.Microsecond)
				a, b := worse.Status.State(), better.Status.State()
				if hadMaster && a.SM != mad.SMMaster && b.SM != mad.SMMaster {
					t.Fatal("there was a gap without a master")
				}
				hadMaster = hadMaster || a.SM == mad.SMMaster || b.SM == mad.SMMaster
				if b.Up {
					break
				}
			}
			wantOneMaster(t, f, better, worse)
			if worse.Logged("is also master")+better.Logged("is also master") > 0 {
				t.Error("there were two masters")
			}
		})
	}
	onFakeClock(t, "to a master that stays", func(t *testing.T) {
		f, first, second := pair(t, "stay_master TRUE")
		f.Cut(first.at)
		second.await(mad.SMMaster)
		pass(time.Minute)
		f.Restore(first.at)
		wantOneMaster(t, f, second, first)
	})
	onFakeClock(t, "by a change of priority", func(t *testing.T) {
		f, first, second := pair(t)
		go func() { _ = second.SetPriority(context.Background(), 9) }()
		if took := second.await(mad.SMMaster); took > 1100*time.Millisecond {
			t.Errorf("the handover took %v", took)
		}
		wantOneMaster(t, f, second, first)
	})
}

func TestTheBestOfSeveralStandbysTakesOver(t *testing.T) {
	onFakeClock(t, "at once", func(t *testing.T) {
		f, master, third := pair(t)
		second := contend(f, 8, "sm_priority 2")
		wantOneMaster(t, f, master, second, third)
		master.Stop()
		wantOneMaster(t, f, second, third)
		if third.Logged("entering the master state") > 0 {
			t.Error("the worst standby took over")
		}
	})
	onFakeClock(t, "through a quicker one", func(t *testing.T) {
		f, master, third := pair(t)
		second := contend(f, 8, "sm_priority 2", "sminfo_polling_timeout 600000")
		wantOneMaster(t, f, master, second, third)
		master.Stop()
		if took := second.await(mad.SMMaster); took > 6*time.Second {
			t.Errorf("the takeover took %v", took)
		}
		wantOneMaster(t, f, second, third)
	})
}

func TestRejoinedHalvesConvergeOnOneMaster(t *testing.T) {
	for _, stay := range []string{"stay_master FALSE", "stay_master TRUE"} {
		onFakeClock(t, stay, func(t *testing.T) {
			f, master, standby := pair(t, stay)
			leaf := f.Design.Port(standby.at).Peer.Node
			uplinks := []topology.End{{Node: leaf, Port: 3}, {Node: leaf, Port: 4}}
			for _, e := range uplinks {
				f.Cut(e)
			}
			standby.WaitUp()
			pass(time.Minute)
			for _, e := range uplinks {
				f.Restore(e)
			}
			wantOneMaster(t, f, master, standby)
		})
	}
}

func TestOnceLeavesAnotherMasterAlone(t *testing.T) {
	onFakeClock(t, "better though it is", func(t *testing.T) {
		f := cold(t, "fattree3:4", sim.Options{Conditions: sim.Conditions{Latency: time.Millisecond}})
		master := contend(f, 15)
		master.WaitUp()
		before := sets(f, mad.AttrPortInfo, mad.AttrLFT, mad.AttrSMInfo)
		_, err := once(f, statedir.Memory(), "sm_priority 9")
		wantText(t, err, "node00015", "is master")
		if wantOneMaster(t, f, master); sets(f, mad.AttrPortInfo, mad.AttrLFT, mad.AttrSMInfo) != before {
			t.Error("something was set")
		}
	})
}

func TestAManagerWithAnotherKeyGetsNothing(t *testing.T) {
	onFakeClock(t, "better though it is", func(t *testing.T) {
		f := cold(t, "fattree3:4", sim.Options{})
		master := contend(f, 0)
		master.WaitUp()
		stranger := contend(f, 15, "sm_key 0x77", "sm_priority 9")
		wantOneMaster(t, f, master, stranger)
		wantText(t, faultOf(master.Daemon, "sm_key"), "node00015", "sm_key")
		wantText(t, faultOf(stranger.Daemon, "sm_key"), "node00000")
	})
}

func TestAMasterCommandsAnInactiveManager(t *testing.T) {
	onFakeClock(t, "through every state", func(t *testing.T) {
		f := cold(t, "fattree3:4", sim.Options{})
		contend(f, 0, "sm_priority 5", "m_key 9").WaitUp()
		other := contend(f, 15, "sm_inactive TRUE", "m_key 9")
		pass(time.Second)
		console, err := f.Attach(hostPort(f, 3))
		if err != nil {
			t.Fatal(err)
		}
		for i, step := range []struct {
			command     uint32
			mKey, smKey uint64
			sender      mad.SMState
			want        mad.SMState
		}{
			{mad.SMHandover, 9, 1, mad.SMMaster, mad.SMNotActive},
			{mad.SMGoStandby, 0, 1, mad.SMMaster, mad.SMNotActive},
			{mad.SMGoStandby, 9, 2, mad.SMMaster, mad.SMNotActive},
			{mad.SMGoStandby, 9, 1, mad.SMStandby, mad.SMNotActive},
			{mad.SMGoStandby, 9, 1, mad.SMMaster, mad.SMStandby},
			{mad.SMDiscover, 9, 1, mad.SMMaster, mad.SMStandby},
			{mad.SMDisable, 9, 1, mad.SMMaster, mad.SMNotActive},
		} {
			m := make(mad.MAD, mad.Size)
			m.Init(mad.ClassLIDRouted, mad.Set, mad.AttrSMInfo, step.command)
			m.SetMKey(step.mKey)
			*m.Data() = mad.NewSMInfo(1, step.smKey, 0, 15, step.sender)
			if err := console.Send([]hw.Packet{{MAD: m, Peer: hw.Address{LID: f.PortInfo(other.at).LID()}}}); err != nil {
				t.Fatal(err)
			}
			if pass(3 * time.Second); other.role() != step.want {
				t.Fatalf("after step %d it is %v, not %v", i, other.role(), step.want)
			}
		}
		if other.Logged("asked for a discovery") != 1 {
			t.Error("it did not discover when asked")
		}
	})
}

func TestTheElectionSurvivesAPanic(t *testing.T) {
	onFakeClock(t, "on both sides", func(t *testing.T) {
		f, master, standby := pair(t)
		master.Crash("election", 0)
		standby.Crash("election", 0)
		wantOneMaster(t, f, master, standby)
		if standby.Logged("entering the master state") > 0 {
			t.Error("the standby took over")
		}
	})
}

func TestAMasterUndoesWhatAnotherDidOutOfItsSight(t *testing.T) {
	onFakeClock(t, "behind silent switches", func(t *testing.T) {
		f := cold(t, "fattree3:4", sim.Options{})
		master := contend(f, 0, "sm_priority 5")
		master.WaitUp()
		leaf := f.Design.Port(hostPort(f, 15)).Peer.Node
		silenceAbove := func(silent bool) {
			for _, port := range f.Design.Nodes[leaf].Ports {
				if port.Linked() && f.Design.Nodes[port.Peer.Node].Type == mad.Switch {
					f.SetSilent(port.Peer.Node, silent)
				}
			}
		}
		silenceAbove(true)
		other := contend(f, 15)
		other.await(mad.SMMaster)
		other.Until("it has taken its host", func() bool { return f.PortInfo(other.at).SMLID() == f.PortInfo(other.at).LID() })
		pass(time.Second)
		other.Stop()
		silenceAbove(false)
		wantOneMaster(t, f, master, contend(f, 15))
	})
	onFakeClock(t, "while its own link was down", func(t *testing.T) {
		f, master, standby := pair(t)
		f.Cut(master.at)
		standby.WaitUp()
		standby.Stop()
		f.Restore(master.at)
		wantOneMaster(t, f, master)
	})
}

func TestAMasterFindsAManagerWhoseArrivalItMissed(t *testing.T) {
	onFakeClock(t, "with no traps and no polls", func(t *testing.T) {
		f := cold(t, "fattree3:4", sim.Options{})
		f.Cut(hostPort(f, 15))
		master := contend(f, 0, "sm_priority 5", "sweep_interval 0", "sweep_on_trap FALSE")
		master.WaitUp()
		f.Restore(hostPort(f, 15))
		wantOneMaster(t, f, master, contend(f, 15))
	})
}

func TestAManagerWhoseSwitchDoesNotAnswerIsNotMaster(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := cold(t, smallTree, wired)
		leaf := f.Design.Port(f.Design.Origin).Peer.Node
		f.SetSilent(leaf, true)
		d := start(f)
		pass(time.Minute)
		d.Until("it has a fault", func() bool { return len(d.Status.Faults()) > 0 })
		wantText(t, faultOf(d, "unresponsive"), "nothing can be known of the fabric", "no answer")
		if d.Logged("entering the master state") > 0 || sets(f, mad.AttrPortInfo) > 0 {
			t.Error("it took a fabric that it could not see for its own")
		}
		f.SetSilent(leaf, false)
		d.WaitUp()
		f.Verify()
	})
}
