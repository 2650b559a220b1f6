package actors_test

import (
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/hw/sim"
	"github.com/weft-sm/weft/hw/topology"
	"github.com/weft-sm/weft/internal/policy/mkeys"
	"github.com/weft-sm/weft/internal/state/statedir"
	"github.com/weft-sm/weft/internal/testkit/daemontest"
)

// A keying is the M_Key options of a site.
type keying struct {
	mkeys.Scheme
	level uint8
}

var (
	noKeys      = keying{}
	sharedKey   = keying{mkeys.Scheme{Key: 0x5eed00000000000a}, 1}
	silentPorts = keying{mkeys.Scheme{Key: 0x5eed00000000000b}, 2}
	ownKeys     = keying{mkeys.Scheme{Key: 0x5eed00000000000c, PerPort: true}, 1}
	newOwnKeys  = keying{mkeys.Scheme{Key: 0x5eed00000000000d, PerPort: true}, 1}
	// turnedOn has a secret that all ports have had.
	turnedOn = keying{mkeys.Scheme{Key: silentPorts.Key, PerPort: true}, 1}
)

func (k keying) options(more ...string) []string {
	return append(more, "m_key "+hex(k.Key), fmt.Sprint("m_key_per_port ", k.PerPort), fmt.Sprint("m_key_protection_level ", k.level))
}

func (k keying) String() string { return fmt.Sprintf("%x %t %d", k.Key&15, k.PerPort, k.level) }

// reload has a manager read these options.
func (k keying) reload(t *testing.T, d *daemontest.Daemon) error {
	for _, option := range k.options() {
		name, value, _ := strings.Cut(option, " ")
		d.Flags.Set(name, value)
	}
	return d.Reload(t.Context())
}

func portGUID(f *daemontest.Fabric, e topology.End) uint64 {
	return (*mad.NodeInfo)(f.Read(e, mad.AttrNodeInfo, 0)).PortGUID()
}

func (k keying) inForce(t *testing.T, f *daemontest.Fabric) {
	t.Helper()
	for _, e := range f.EndPorts(f.Design.Origin) {
		if info := f.PortInfo(e); info.MKey() != k.For(portGUID(f, e)) || info.MKeyProtection() != k.level {
			t.Fatalf("%s has key %#x at level %d", f.Design.Nodes[e.Node].Description, info.MKey(), info.MKeyProtection())
		}
	}
}

func setKey(f *daemontest.Fabric, e topology.End, key uint64, level uint8) {
	info := f.PortInfo(e).ForSet()
	info.SetMKey(key)
	info.SetMKeyProtection(level)
	f.Write(e, mad.AttrPortInfo, 0, info)
}

// killAfter kills a manager as soon as some ports have taken another key, before it hears of the last.
func killAfter(f *daemontest.Fabric, changes int, begin func() *daemontest.Daemon) {
	before, ports := map[topology.End]uint64{}, f.EndPorts(f.Design.Origin)
	for _, e := range ports {
		before[e] = f.PortInfo(e).MKey()
	}
	var cutOff atomic.Bool
	reached := make(chan struct{})
	f.Filter(func(_ topology.End, m mad.MAD) bool {
		if m.Attr() == mad.AttrPortInfo && !cutOff.Load() {
			changed := slices.DeleteFunc(slices.Clone(ports), func(e topology.End) bool { return f.PortInfo(e).MKey() == before[e] })
			if len(changed) >= changes && (changes > 0 || m.Method() == mad.Set) && !cutOff.Swap(true) {
				close(reached)
			}
		}
		return cutOff.Load()
	})
	d := begin()
	<-reached
	d.Stop()
	pass(time.Second)
	f.Filter(nil)
}

// sevenPorts has that many end ports, and a host three switches away from the manager.
const sevenPorts = "fattree2:2,1,2"

func eachKill(t *testing.T, name string, points []int, test func(t *testing.T, changes int)) {
	if testing.Short() {
		points = points[2:3]
	}
	for _, changes := range points {
		onFakeClock(t, fmt.Sprint(name, " killed after ", changes), func(t *testing.T) { test(t, changes) })
	}
}

var rekeyings = [][2]keying{
	{noKeys, ownKeys}, {sharedKey, ownKeys}, {silentPorts, turnedOn}, {ownKeys, newOwnKeys},
	{turnedOn, silentPorts}, {ownKeys, noKeys}, {silentPorts, noKeys}, {sharedKey, silentPorts},
}

func TestAManagerThatIsKilledWhileItChangesMKeysIsNotLockedOut(t *testing.T) {
	for _, change := range rekeyings {
		from, to := change[0], change[1]
		eachKill(t, fmt.Sprint(change), []int{0, 1, 2, 3, 4, 5, 6, 7}, func(t *testing.T, changes int) {
			f, state := cold(t, sevenPorts, wired), statedir.Memory()
			d := f.Start(f.Design.Origin, state, from.options()...)
			d.WaitUp()
			killAfter(f, changes, func() *daemontest.Daemon {
				go func() { _ = to.reload(t, d) }() // it never ends
				return d
			})
			// The operator goes on, goes back, or has thought of something else.
			next := []keying{to, from, {mkeys.Scheme{Key: 0x5eed00000000000e, PerPort: !to.PerPort}, 1}}[changes%3]
			mustOnce(t, f, state, next.options()...)
			next.inForce(t, f)
		})
	}
}

func TestAStandbyFinishesAChangeOfMKeys(t *testing.T) {
	for _, change := range rekeyings {
		from, to := change[0], change[1]
		eachKill(t, fmt.Sprint(change), []int{1, 2, 4, 7}, func(t *testing.T, changes int) {
			f := cold(t, sevenPorts, wired)
			master := contend(f, 0, from.options("sm_priority 5")...)
			master.WaitUp()
			standby := contend(f, 3, from.options()...)
			standby.await(mad.SMStandby)
			if changes%2 == 0 {
				must(t, to.reload(t, standby.Daemon))
			}
			killAfter(f, changes, func() *daemontest.Daemon {
				go func() { _ = to.reload(t, master.Daemon) }() // it never ends
				return master.Daemon
			})
			if pass(time.Minute); changes%2 != 0 { // it is told late
				_ = to.reload(t, standby.Daemon)
			}
			wantOneMaster(t, f, standby)
			to.inForce(t, f)
		})
	}
}

func TestManagersStillHandOverAfterAChangeOfMKeys(t *testing.T) {
	for _, change := range rekeyings {
		for _, standbyFirst := range []bool{true, false} {
			onFakeClock(t, fmt.Sprint(change, standbyFirst), func(t *testing.T) {
				f := cold(t, sevenPorts, wired)
				master := contend(f, 0, change[0].options("sm_priority 5")...)
				master.WaitUp()
				standby := contend(f, 3, change[0].options()...)
				standby.await(mad.SMStandby)
				order := []contender{master, standby}
				if standbyFirst {
					slices.Reverse(order)
				}
				for _, c := range order {
					must(t, change[1].reload(t, c.Daemon))
					pass(5 * time.Second)
				}
				wantOneMaster(t, f, master, standby)
				change[1].inForce(t, f)
				for _, c := range order {
					if fault := faultOf(c.Daemon, "m_key") + faultOf(c.Daemon, "manager_silent"); fault != "" {
						t.Error(fault)
					}
				}
				must(t, master.Resign(t.Context()))
				if pass(moment); standby.role() != mad.SMMaster {
					t.Errorf("after the handover it is %v", standby.role())
				}
			})
		}
	}
}

func TestAPortThatMissedSomeChangesOfMKeysIsOpenedWhenItReturns(t *testing.T) {
	for _, first := range []keying{silentPorts, ownKeys} {
		onFakeClock(t, first.String(), func(t *testing.T) {
			f, state := cold(t, sevenPorts, wired), statedir.Memory()
			mustOnce(t, f, state, first.options()...)
			f.Cut(hostPort(f, 3))
			last := newOwnKeys
			for range 7 {
				last.Key += 16
				last.PerPort = !last.PerPort
				mustOnce(t, f, state, last.options()...)
			}
			f.Restore(hostPort(f, 3))
			mustOnce(t, f, state, last.options()...)
			last.inForce(t, f)
		})
	}
}

func TestAPortThatOnlyTheLastMasterKnewIsOpenedWhenItReturns(t *testing.T) {
	for _, first := range []keying{silentPorts, newOwnKeys} {
		onFakeClock(t, first.String(), func(t *testing.T) {
			f, state := cold(t, sevenPorts, wired), statedir.Memory()
			mustOnce(t, f, statedir.Memory(), first.options()...)
			f.Cut(hostPort(f, 3))
			mustOnce(t, f, state, first.options()...)
			mustOnce(t, f, state, ownKeys.options()...)
			f.Restore(hostPort(f, 3))
			mustOnce(t, f, state, ownKeys.options()...)
			ownKeys.inForce(t, f)
		})
	}
}

// watchHosts fails a test if an SMP brings a host the secret, or the key of another port.
func watchHosts(t *testing.T, f *daemontest.Fabric, k keying, managers ...topology.End) {
	owners := map[uint64]topology.End{k.Key: {}}
	for _, e := range f.EndPorts(f.Design.Origin) {
		owners[k.For(portGUID(f, e))] = e
	}
	f.Filter(func(at topology.End, m mad.MAD) bool {
		if m.Class().IsSMP() && f.Design.Nodes[at.Node].Type == mad.Adapter && !slices.Contains(managers, at) {
			if owner, isKey := owners[m.MKey()]; isKey && owner != at {
				t.Errorf("%s got %v %v with the key of %v", f.Design.Nodes[at.Node].Description, m.Method(), m.Attr(), owner)
			}
		}
		return false
	})
}

func TestNoHostIsSentAKeyThatOpensAnotherPort(t *testing.T) {
	onFakeClock(t, "", func(t *testing.T) {
		f, state := cold(t, smallTree, wired), statedir.Memory()
		mustOnce(t, f, state, silentPorts.options()...)
		mustOnce(t, f, state, newOwnKeys.options()...)
		watchHosts(t, f, ownKeys, hostPort(f, 0), hostPort(f, 15))
		master := contender{f.Start(hostPort(f, 0), state, ownKeys.options("sm_priority 5")...), hostPort(f, 0)}
		master.WaitUp()
		standby := contend(f, 15, ownKeys.options()...)
		wantOneMaster(t, f, master, standby)
		ownKeys.inForce(t, f)

		// Two hosts lock the manager out, to see what it tries, and two change places.
		setKey(f, hostPort(f, 4), 0xbad, 1)
		setKey(f, hostPort(f, 5), 0xbad, 2)
		a, b := hostPort(f, 8), hostPort(f, 12)
		f.Connect(a, f.Design.Port(b).Peer)
		f.Connect(b, f.Design.Port(a).Peer)
		f.PowerOff(hostPort(f, 9).Node)
		_ = master.Resweep(t.Context(), false)
		wantText(t, faultOf(master.Daemon, "port_settings"), "node00004", "an M_Key that this manager does not know")
		wantText(t, faultOf(master.Daemon, "unresponsive"), "node00005")
		master.Stop()
		pass(time.Minute)
		f.Start(hostPort(f, 0), state, ownKeys.options("sm_priority 5")...)
		pass(time.Minute)
	})
}

func TestAHostThatKnowsItsOwnKeyNeverGetsTheFabric(t *testing.T) {
	onFakeClock(t, "", func(t *testing.T) {
		f, state := cold(t, smallTree, wired), statedir.Memory()
		mustOnce(t, f, state, ownKeys.options()...)
		// While the manager is away, the host takes its LID and says that it is master.
		host, claimed := hostPort(f, 15), statedir.Memory()
		stolen, lid := f.PortInfo(host).MKey(), f.PortInfo(f.Design.Origin).LID()
		must(t, claimed.SaveLIDs(map[uint64]statedir.LIDRange{portGUID(f, host): {First: lid, Last: lid}}))
		f.Start(host, claimed, "m_key "+hex(stolen), "sm_priority 15", "honor_guid2lid_file TRUE")
		pass(30 * time.Second)
		info := f.PortInfo(host).ForSet()
		info.SetLID(lid)
		f.Write(host, mad.AttrPortInfo, 0, info)

		master := f.Start(f.Design.Origin, state, ownKeys.options()...)
		pass(time.Minute)
		if s := master.Status.State(); s.SM != mad.SMMaster || master.Logged("handed over") > 0 {
			t.Errorf("the real manager is %v", s.SM)
		}
		wantText(t, faultOf(master, "m_key"), "node00015", "has not shown")
		ownKeys.inForce(t, f)
	})
}

func TestTakingOverFromAManagerWithOtherKeysForEachPort(t *testing.T) {
	for _, c := range []struct {
		level     uint8
		neighbors bool
		to        keying
	}{{1, false, ownKeys}, {2, true, ownKeys}, {2, false, ownKeys}, {2, true, silentPorts}} {
		eachKill(t, fmt.Sprint(c), []int{0, 1, 3, 5, 7}, func(t *testing.T, changes int) {
			f, state := cold(t, sevenPorts, wired), statedir.Memory()
			mustOnce(t, f, statedir.Memory())
			keys, neighbors := map[uint64]uint64{}, map[statedir.Cabled]statedir.Cabled{}
			for i, e := range f.EndPorts(f.Design.Origin) {
				keys[portGUID(f, e)] = uint64(0xf0e1 + i)
				setKey(f, e, keys[portGUID(f, e)], c.level)
				for number, p := range f.Design.Nodes[e.Node].Ports {
					if p.Linked() {
						neighbors[statedir.Cabled{GUID: portGUID(f, p.Peer), Port: p.Peer.Port}] = statedir.Cabled{GUID: portGUID(f, e), Port: uint8(number)}
					}
				}
			}
			if must(t, state.SaveMKeys(keys)); c.neighbors {
				must(t, state.SaveNeighbors(neighbors))
			}
			killAfter(f, changes, func() *daemontest.Daemon { return f.Start(f.Design.Origin, state, c.to.options()...) })
			mustOnce(t, f, state, c.to.options()...)
			c.to.inForce(t, f)
		})
	}
}

func TestASecretThatPortsHaveSharedIsReported(t *testing.T) {
	for name, knows := range map[string]bool{"by the manager that shared it": true, "by another": false} {
		onFakeClock(t, name, func(t *testing.T) {
			f, state := cold(t, sevenPorts, sim.Options{}), statedir.Memory()
			if mustOnce(t, f, state, silentPorts.options()...); !knows {
				state = statedir.Memory()
			}
			mustOnce(t, f, state, turnedOn.options()...)
			d := f.Start(f.Design.Origin, state, turnedOn.options()...)
			d.WaitUp()
			wantText(t, faultOf(d, mkeys.ExposedFault), "choose a new m_key")
			if must(t, ownKeys.reload(t, d)); len(d.Status.Faults()) > 0 {
				t.Error(d.Status.Faults())
			}
		})
	}
}
