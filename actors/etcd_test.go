package actors_test

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/hw/topology"
	"github.com/weft-sm/weft/internal/state/shared"
	"github.com/weft-sm/weft/internal/state/statedir"
	"github.com/weft-sm/weft/internal/telemetry/status"
	"github.com/weft-sm/weft/internal/testkit/daemontest"
	"github.com/weft-sm/weft/internal/testkit/etcdtest"
)

// A cloud is a master at host 0 and a standby at host 15, which share an etcd. The standby's file is an older one.
type cloud struct {
	*daemontest.Fabric
	t               *testing.T
	etcd            *etcdtest.Fake
	master, standby contender
	// file and olderFile are their options.
	file, olderFile string
}

func newCloud(t *testing.T) *cloud {
	c := &cloud{Fabric: cold(t, smallTree, wired), t: t, etcd: new(etcdtest.Fake)}
	c.etcd.Set(etcdtest.Conditions{Delay: time.Millisecond})
	c.Etcd = func() shared.Backend { return c.etcd.Connect(nil) }
	c.file, c.olderFile = current.save(t, c.Fabric, ""), older.save(t, c.Fabric, "")
	c.master = contend(c.Fabric, 0, c.file, "sm_priority 5")
	c.master.WaitUp()
	c.standby = contend(c.Fabric, 15, c.olderFile)
	c.standby.await(mad.SMStandby)
	join(t, c.Fabric, c.master.Daemon, green, 2, 3)
	pass(2 * time.Second)
	return c
}

// wants fails the test unless a manager runs the fabric with the current file, and some members of green and gold.
func (c *cloud) wants(master contender, inGreen, inGold []int) {
	c.t.Helper()
	wantOneMaster(c.t, c.Fabric, master)
	must(c.t, tenants{red: current[red], blue: current[blue], green: inGreen, gold: inGold}.inForce(c.Fabric, master.at))
}

func (c *cloud) restart(m *contender, state *statedir.Dir, options ...string) {
	m.Stop()
	m.Daemon = c.Start(m.at, state, options...)
}

func TestAStandbyKnowsAllThatTheMasterKnew(t *testing.T) {
	for name, conditions := range map[string]etcdtest.Conditions{"etcd up": {}, "etcd down": {Down: true}, "etcd stalled": {Delay: time.Minute}} {
		onFakeClock(t, name, func(t *testing.T) {
			c := newCloud(t)
			wantText(t, faultOf(c.standby.Daemon, "policy_differs"), "differs from the one in force")
			off := hostPort(c.Fabric, 8)
			lid, spine := c.PortInfo(off).LID(), status.Place{GUID: c.Design.Nodes[c.Design.Port(c.End("leaf-0-0", 5)).Peer.Node].GUID}
			must(t, c.master.Drain(t.Context(), spine))
			join(t, c.Fabric, c.master.Daemon, gold, 5, 8)
			leave(t, c.Fabric, c.master.Daemon, gold, 5)
			c.PowerOff(off.Node)
			pass(time.Second)

			c.etcd.Set(conditions)
			c.master.Stop()
			if took := c.standby.await(mad.SMMaster); took > 1500*time.Millisecond {
				t.Errorf("the takeover took %v", took)
			}
			pass(time.Second)
			c.PowerOn(off.Node)
			c.wants(c.standby, []int{2, 3}, []int{8})
			if drained := c.standby.Status.State().Drained; c.PortInfo(off).LID() != lid || len(drained) != 1 || drained[0] != spine {
				t.Errorf("LID %d is now %d, and %v is drained", lid, c.PortInfo(off).LID(), drained)
			}

			began := time.Now()
			_, err := tryJoin(t, c.Fabric, c.standby.Daemon, green, 5)
			if up := conditions == (etcdtest.Conditions{}); up != (err == nil) || up != (faultOf(c.standby.Daemon, "etcd") == "") || time.Since(began) > 6*time.Second {
				t.Errorf("a join gave %v after %v, and the faults are %v", err, time.Since(began), c.standby.Status.Faults())
			} else if !up && !errors.Is(err, shared.ErrUnavailable) {
				t.Error(err)
			}
			c.etcd.Set(etcdtest.Conditions{})
			pass(2 * time.Minute)
			join(t, c.Fabric, c.standby.Daemon, green, 5)
			if keys := c.PKeys(hostPort(c.Fabric, 5)); len(keys) != 3 || keys[1] != 0 {
				t.Errorf("a freed slot was used again: %x", keys)
			}
		})
	}
}

func TestTheNextMasterFinishesWhatWasStored(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCloud(t)
		c.Filter(func(_ topology.End, m mad.MAD) bool { return isSet(m, mad.AttrPKeyTable) })
		_, err := c.master.Leave(t.Context(), green, guidsOf(c.Fabric, 2))
		must(t, err)
		_, err = tryJoin(t, c.Fabric, c.master.Daemon, gold, 2)
		must(t, err)
		c.master.Stop()
		c.Filter(nil)
		c.wants(c.standby, []int{3}, []int{2})
		if errs := keptKeys(c.standby.Daemon); errs != nil {
			t.Error(errs)
		}
	})
}

func TestAReloadOutlivesItsMaster(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCloud(t)
		next := tenants{red: {1}, blue: {4, 8, 9}}
		next.save(t, c.Fabric, c.file)
		c.etcd.Set(etcdtest.Conditions{Down: true})
		wantText(t, c.master.Reload(t.Context()), "cannot be stored", "connection refused")
		c.etcd.Set(etcdtest.Conditions{})
		c.wants(c.master, []int{2, 3}, nil)

		c.Filter(func(_ topology.End, m mad.MAD) bool { return isSet(m, mad.AttrPKeyTable) })
		go func() { _ = c.master.Reload(t.Context()) }()
		pass(100 * time.Millisecond)
		c.master.Stop()
		c.Filter(nil)
		wantOneMaster(t, c.Fabric, c.standby)
		next[green] = []int{2, 3}
		must(t, next.inForce(c.Fabric, c.standby.at))

		sweeps := c.standby.Status.State().Swept
		must(t, c.standby.Reload(t.Context()))
		if pass(moment); c.standby.Status.State().Swept != sweeps+1 {
			t.Errorf("a reload took %d sweeps", c.standby.Status.State().Swept-sweeps)
		}
		must(t, tenants{red: older[red], blue: older[blue], green: {2, 3}}.inForce(c.Fabric, c.standby.at))
		if faults := c.standby.Status.Faults(); len(faults) > 0 {
			t.Error(faults)
		}
	})
}

func TestAStaleCopyPutsNoHostInAFormerTenant(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCloud(t)
		c.standby.Stop()
		leave(t, c.Fabric, c.master.Daemon, green, 2)
		join(t, c.Fabric, c.master.Daemon, gold, 2)
		c.etcd.Set(etcdtest.Conditions{Down: true})
		c.master.Stop()
		c.restart(&c.standby, c.standby.State, c.olderFile)
		c.wants(c.standby, []int{3}, []int{2})
		wantText(t, aboutHost(keptKeys(c.standby.Daemon), 2), "until etcd answers")
		must(t, c.standby.Set(t.Context(), "sweep_interval", "5"))
		c.Reboot(hostPort(c.Fabric, 2).Node)
		c.wants(c.standby, []int{3}, []int{2})

		c.etcd.Set(etcdtest.Conditions{})
		c.wants(c.standby, []int{3}, []int{2})
		if errs := keptKeys(c.standby.Daemon); errs != nil {
			t.Error(errs)
		}
	})
}

func TestAnEmptyOrRestoredEtcdNeitherOpensNorErasesATenant(t *testing.T) {
	for _, loss := range []string{"empty", "restored"} {
		for _, survivor := range []string{"the master", "the standby", "nobody"} {
			onFakeClock(t, loss+", with the copy of "+survivor, func(t *testing.T) {
				c := newCloud(t)
				lose := c.etcd.Backup()
				if loss == "empty" {
					lose = func() { c.etcd = new(etcdtest.Fake) }
				}
				leave(t, c.Fabric, c.master.Daemon, green, 2)
				join(t, c.Fabric, c.master.Daemon, gold, 2, 6)
				pass(time.Second)
				c.master.Stop()
				c.standby.Stop()
				lose()
				state := map[string]*statedir.Dir{"the master": c.master.State, "the standby": c.standby.State, "nobody": statedir.Memory()}[survivor]
				c.restart(&c.standby, state, c.olderFile)
				c.wants(c.standby, []int{3}, []int{2, 6})
				if errs := keptKeys(c.standby.Daemon); (errs != nil) != (survivor == "nobody") {
					t.Fatal(errs)
				}
				// etcd has it all again, once a manager that knew has been master.
				c.restart(&c.master, c.master.State, c.file, "sm_priority 5")
				pass(time.Minute)
				c.standby.Stop()
				c.restart(&c.master, statedir.Memory())
				c.Reboot(hostPort(c.Fabric, 2).Node)
				c.wants(c.master, []int{3}, []int{2, 6})
				if errs := keptKeys(c.master.Daemon); errs != nil {
					t.Error(errs)
				}
			})
		}
	}
}

func TestTurningEtcdOffAndOnLosesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCloud(t)
		connect := c.Etcd
		c.Etcd = nil
		c.standby.Stop()
		c.restart(&c.master, c.master.State, c.file)
		c.wants(c.master, []int{2, 3}, nil)
		leave(t, c.Fabric, c.master.Daemon, green, 2)
		join(t, c.Fabric, c.master.Daemon, gold, 2)
		next := tenants{red: {1}, blue: {4}}
		next.save(t, c.Fabric, c.file)
		must(t, c.master.Reload(t.Context()))
		pass(time.Second)

		c.Etcd = connect
		c.restart(&c.master, c.master.State, c.file)
		wantOneMaster(t, c.Fabric, c.master)
		c.master.Stop()
		c.restart(&c.standby, c.standby.State, c.olderFile)
		wantOneMaster(t, c.Fabric, c.standby)
		next[green], next[gold] = []int{3}, []int{2}
		must(t, next.inForce(c.Fabric, c.standby.at))
		if errs := keptKeys(c.standby.Daemon); errs != nil {
			t.Error(errs)
		}
	})
}

func TestAStandbyReportsSettingsThatDiffer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCloud(t)
		c.restart(&c.standby, statedir.Memory(), c.file, "part_enforce in")
		pass(time.Minute)
		wantText(t, faultOf(c.standby.Daemon, "policy_differs"), `part_enforce is "in" here and "both" there`)
		if faults := c.master.Status.Faults(); len(faults) > 0 || len(c.standby.Status.Faults()) != 1 {
			t.Error(faults, c.standby.Status.Faults())
		}
	})
}

func TestAnotherSubnetsKeysAreLeftAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCloud(t)
		other := daemontest.NewFabric(t, parse(t, "Hca 1 \"A\"\n[1] \"B\"[1]\n\nHca 1 \"B\"\n[1] \"A\"[1]\n"), wired)
		other.Etcd = c.Etcd
		d := start(other)
		d.WaitUp()
		pass(time.Minute)
		_, err := d.Leave(t.Context(), green, guidsOf(c.Fabric, 2))
		wantText(t, err, "another subnet's", "etcd_prefix")
		c.wants(c.master, []int{2, 3}, nil)
	})
}
