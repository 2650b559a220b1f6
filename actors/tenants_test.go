package actors_test

import (
	"errors"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/hw/topology"
	"github.com/weft-sm/weft/internal/policy"
	"github.com/weft-sm/weft/internal/policy/partition"
	"github.com/weft-sm/weft/internal/policy/tenant"
	"github.com/weft-sm/weft/internal/state/shared"
	"github.com/weft-sm/weft/internal/state/statedir"
	"github.com/weft-sm/weft/internal/testkit/daemontest"
	"github.com/weft-sm/weft/internal/testkit/judge"
	"github.com/weft-sm/weft/internal/testkit/simhost"
)

// green and gold are keys that no file has.
const green, gold = 0x30, 0x40

func guidsOf(f *daemontest.Fabric, hosts ...int) (guids []uint64) {
	for _, host := range hosts {
		guids = append(guids, f.Design.Port(hostPort(f, host)).GUID)
	}
	return guids
}

func tryJoin(t *testing.T, f *daemontest.Fabric, d *daemontest.Daemon, pkey uint16, hosts ...int) (tenant.Outcome, error) {
	return d.Join(t.Context(), tenant.Join{PKey: pkey, Ports: tenant.Ports(guidsOf(f, hosts...)...), IPoIB: true})
}

// join and leave fail the test unless every host confirms.
func join(t *testing.T, f *daemontest.Fabric, d *daemontest.Daemon, pkey uint16, hosts ...int) {
	t.Helper()
	if o, err := tryJoin(t, f, d, pkey, hosts...); err != nil || len(o.Confirmed) != len(hosts) {
		t.Errorf("joining %#x gave %x, %v", pkey, o, err)
	}
}

func leave(t *testing.T, f *daemontest.Fabric, d *daemontest.Daemon, pkey uint16, hosts ...int) {
	t.Helper()
	if o, err := d.Leave(t.Context(), pkey, guidsOf(f, hosts...)); err != nil || len(o.Confirmed) != len(hosts) {
		t.Errorf("leaving %#x gave %x, %v", pkey, o, err)
	}
}

// closed brings up a fabric whose file keeps all hosts apart.
func closed(t *testing.T, options ...string) (f *daemontest.Fabric, d *daemontest.Daemon, file string) {
	f = cold(t, smallTree, wired)
	file = tenants{}.save(t, f, "")
	d = start(f, append(options, file, "sweep_interval 0")...)
	d.WaitUp()
	return f, d, file
}

func TestAHostThatLeavesHasLostItsPathsAndGroups(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, d, _ := closed(t)
		join(t, f, d, green, 1, 5, 9)
		must(t, tenants{green: {1, 5, 9}}.isUp(f))
		var clients []*simhost.Client
		var mlid uint16
		for _, host := range []int{1, 5, 9} {
			c, err := simhost.Dial(f.Fabric, hostPort(f, host))
			must(t, err)
			defer c.Close()
			group, err := c.JoinBroadcast(green)
			must(t, err)
			clients, mlid = append(clients, c), group.MLID()
		}
		pass(time.Second)
		_, err := clients[0].Path(clients[2].GID(), green)
		must(t, err)

		leave(t, f, d, green, 9)
		facing := f.Design.Port(hostPort(f, 9)).Peer
		if block := f.Read(topology.End{Node: facing.Node}, mad.AttrMFT, 0); block[2*(mlid-mad.FirstMulticastLID)+1]&(1<<facing.Port) != 0 {
			t.Error("its leaf still forwards the tenant's broadcasts to it")
		}
		must(t, tenants{green: {1, 5}}.isUp(f))
		if _, err := clients[0].Path(clients[2].GID(), green); err == nil {
			t.Error("there is still a path to it")
		}
		if o, err := d.DeleteTenant(t.Context(), green); err != nil || len(o.Confirmed) != 2 || len(d.Administrator().Groups().List()) != 1 {
			t.Errorf("%x, %v, and the groups are %v", o, err, d.Administrator().Groups().List())
		}
		must(t, tenants{}.isUp(f))
		if pass(time.Second); len(shared.Kind[any]("tenants").Names(d.Shared())) > 0 {
			t.Error("records are left")
		}
	})
}

func TestAJoinCostsTheSameOnAnyFabric(t *testing.T) {
	var costs []int
	for _, spec := range []string{"fattree3:4", "fattree3:8"} {
		onFakeClock(t, spec, func(t *testing.T) {
			f := cold(t, spec, wired)
			d := start(f, tenants{}.save(t, f, ""), "sweep_interval 0")
			d.WaitUp()
			pass(time.Minute)
			before := smps(f)
			join(t, f, d, green, 9)
			leave(t, f, d, green, 9)
			costs = append(costs, smps(f)-before)
		})
	}
	if costs[0] != costs[1] || costs[0] > 30 {
		t.Errorf("a join and a leave took %v SMPs", costs)
	}
}

func TestConcurrentCallsFoldIntoFewSweeps(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, d, _ := closed(t)
		want, before := tenants{}, d.Status.State().Swept
		var calls sync.WaitGroup
		for i := range 150 {
			key, host := uint16(0x100+i/15), 1+i%15
			want[key] = append(want[key], host)
			calls.Go(func() { join(t, f, d, key, host) })
		}
		calls.Wait()
		must(t, want.isUp(f))
		if sweeps := d.Status.State().Swept - before; sweeps > 5 {
			t.Errorf("that took %d sweeps", sweeps)
		}
	})
}

func TestACallNamesThePortsThatHaveNotConfirmed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, d, _ := closed(t)
		f.PowerOff(hostPort(f, 2).Node)
		pass(time.Second)
		deaf := hostPort(f, 3).Node
		f.Filter(func(at topology.End, m mad.MAD) bool { return at.Node == deaf && isSet(m, mad.AttrPKeyTable) })
		o, err := tryJoin(t, f, d, green, 2, 3, 4)
		if err != nil || !slices.Equal(slices.Concat(o.Absent, o.Unconfirmed, o.Confirmed), guidsOf(f, 2, 3, 4)) || len(o.Absent) != 1 || len(o.Confirmed) != 1 {
			t.Errorf("%x, %v", o, err)
		}
		f.Filter(nil)
		f.PowerOn(hostPort(f, 2).Node)
		pass(time.Minute)
		must(t, tenants{green: {2, 3, 4}}.isUp(f))
	})
}

func TestATenantGainsNoMemberWhileAnotherMayNotHaveLeft(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, d, file := closed(t)
		join(t, f, d, green, 4, 8)
		d.Stop()
		leaf := f.Node("leaf-0-2") // host 8's
		f.SetSilent(leaf, true)
		d = f.Start(f.Design.Origin, d.State, file)
		pass(time.Minute)
		if o, err := d.Leave(t.Context(), green, guidsOf(f, 8)); err != nil || len(o.Absent) != 1 {
			t.Errorf("%x, %v", o, err)
		}
		if o, err := tryJoin(t, f, d, green, 1); err != nil || len(o.Unconfirmed) != 1 {
			t.Errorf("%x, %v", o, err)
		}
		join(t, f, d, gold, 2)
		f.Filter(isolated(t, f, []topology.End{f.Design.Origin}, tenants{green: {4, 8}}, tenants{green: {1, 4}}))
		f.SetSilent(leaf, false)
		pass(2 * time.Minute)
		must(t, tenants{green: {1, 4}, gold: {2}}.isUp(f))
	})
}

func TestTenantsAndTheFileLeaveEachOtherAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, d, file := closed(t)
		for _, key := range []uint16{red, partition.DefaultKey} {
			if _, err := tryJoin(t, f, d, key, 1); !errors.Is(err, tenant.ErrInFile) {
				t.Errorf("joining %#x gave %v", key, err)
			}
		}
		join(t, f, d, green, 1, 2)
		tenants{red: {2, 3}}.save(t, f, file)
		must(t, d.Reload(t.Context()))
		d.Stop()
		d = f.Start(f.Design.Origin, d.State, file)
		d.WaitUp()
		must(t, tenants{red: {2, 3}, green: {1, 2}}.isUp(f))

		writeFile(t, file, "Default=0x7fff : ALL=limited;\nA=0x10 : ;\nB=0x20 : ;\nOther=0x30 : ALL=full;\n")
		wantText(t, d.Reload(t.Context()), ":4:", "0x0030, which is a tenant's")
		p, err := policy.Load(d.Flags, nil)
		must(t, err)
		wantText(t, p.Check(d.State), "which is a tenant's")
	})
}

func TestKeptKeysOutlastARestartAndFollowCalls(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, master := partitioned(t)
		f.Filter(nil)
		join(t, f, master.Daemon, green, 2, 3)
		file := older.save(t, f, "")
		standby := contend(f, 15, file)
		standby.await(mad.SMStandby)
		if _, err := tryJoin(t, f, standby.Daemon, green, 1); !errors.Is(err, shared.ErrNotMaster) {
			t.Errorf("a standby gave %v", err)
		}
		master.Stop()
		wantOneMaster(t, f, standby)
		restart := func(state *statedir.Dir) {
			standby.Stop()
			f.Reboot(hostPort(f, 8).Node)
			standby.Daemon = f.Start(standby.at, state, file)
			wantOneMaster(t, f, standby)
		}
		restart(standby.State)
		must(t, tenants{red: {1, 4}, blue: {8, 9}, green: {2, 3}}.inForce(f, standby.at))

		leave(t, f, standby.Daemon, green, 2)
		join(t, f, standby.Daemon, green, 3)
		join(t, f, standby.Daemon, gold, 8)
		restart(standby.State)
		must(t, tenants{red: {1, 4}, blue: {8, 9}, green: {3}, gold: {8}}.inForce(f, standby.at))
		if errs := keptKeys(standby.Daemon); len(errs) != 1 {
			t.Errorf("only host 8 differs, and the errors are %q", errs)
		}

		must(t, standby.Reload(t.Context()))
		restart(standby.State)
		must(t, judge.Read(f.Fabric).Keys(hostPort(f, 8), []uint16{0x7fff, 0x8000 | red, 0x8000 | gold}))
		if len(standby.Status.Faults()) > 0 {
			t.Error(standby.Status.Faults())
		}
	})
}

func TestAManagerThatStartsBesideASilentSwitchTakesCallsOnceThatAnswers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := cold(t, smallTree, wired)
		leaf := f.Design.Port(f.Design.Origin).Peer.Node
		f.SetSilent(leaf, true)
		d := start(f, tenants{}.save(t, f, ""))
		pass(time.Minute)
		if _, err := tryJoin(t, f, d, green, 1); !errors.Is(err, shared.ErrNotMaster) {
			t.Errorf("with no fabric, a join gave %v", err)
		}
		f.SetSilent(leaf, false)
		pass(time.Minute)
		join(t, f, d, green, 1)
	})
}
