package actors_test

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/hw/sim"
	"github.com/weft-sm/weft/hw/topology"
	"github.com/weft-sm/weft/internal/policy/tenant"
	"github.com/weft-sm/weft/internal/state/statedir"
	"github.com/weft-sm/weft/internal/testkit/daemontest"
	"github.com/weft-sm/weft/internal/testkit/judge"
)

// A guest's GUID is this plus its number. The file puts odd ones in red and even ones in blue.
const firstGuest = 0x0200_0000_0000_0100

// virtualized is a fabric with a closed default partition, whose manager serves virtual ports.
type virtualized struct {
	*daemontest.Fabric
	*daemontest.Daemon
	t       *testing.T
	state   *statedir.Dir
	options []string
}

// newVirtualized starts no manager.
func newVirtualized(t *testing.T, devices sim.Options, options ...string) *virtualized {
	devices.Conditions = wired.Conditions
	c := &virtualized{Fabric: cold(t, smallTree, devices), t: t, state: statedir.Memory()}
	file := tenants{}.save(t, c.Fabric, "")
	text := fmt.Sprintf("Default=0x7fff, ipoib : ALL=limited, SELF=full;\nHosts=%#x : ALL_CAS=full;\n", gold)
	for number := range 12 {
		text += fmt.Sprintf("%#x, ipoib : %#x=full;\n", guestKeys(firstGuest + uint64(number))[1]&0x7fff, firstGuest+number)
	}
	writeFile(t, file, text)
	c.options = append([]string{file, "virt_enabled 2"}, options...)
	return c
}

func guestKeys(guid uint64) []uint16 {
	if guid >= firstGuest+12 {
		return []uint16{0x7fff}
	}
	return []uint16{0x7fff, 0x8000 | []uint16{blue, red}[guid%2]}
}

func upVirtualized(t *testing.T, options ...string) *virtualized {
	c := newVirtualized(t, sim.Options{}, options...)
	c.start()
	return c
}

func (c *virtualized) start() {
	c.Daemon = c.Start(c.Design.Origin, c.state, c.options...)
	c.WaitUp()
	pass(time.Second)
}

func (c *virtualized) host(number int) topology.End { return hostPort(c.Fabric, number) }

func (c *virtualized) add(host int, index uint16, guest int) {
	c.AddVPort(c.host(host), index, sim.VPort{GUID: firstGuest + uint64(guest)})
}

func (c *virtualized) vport(host int, index uint16) sim.VPortStatus {
	list := c.VPorts(c.host(host))
	return list[slices.IndexFunc(list, func(v sim.VPortStatus) bool { return v.Index == index })]
}

// settle lets a moment pass, and fails the test unless every virtual port is up with just its keys.
func (c *virtualized) settle() {
	c.t.Helper()
	pass(100 * time.Millisecond)
	c.Verify()
	must(c.t, judge.Read(c.Fabric.Fabric).Guests(c.Design.Origin, guestKeys))
	if faults := c.Status.Faults(); len(faults) > 0 {
		c.t.Fatalf("faults: %v", faults)
	}
}

func indexedSets(f *daemontest.Fabric) int { return sets(f, mad.AttrVPortInfo, mad.AttrVPortPKeyTable) }

func TestVPortsAreIgnoredByDefault(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newVirtualized(t, sim.Options{}, "virt_enabled 0")
		c.add(1, 1, 1)
		c.start()
		pass(time.Minute)
		for kind := range c.Counts() {
			if kind.SMP && kind.Attr >= mad.AttrVirtualizationInfo {
				t.Errorf("%v was sent", kind)
			}
		}
	})
}

func TestVirtEnabledOneDisablesThem(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := upVirtualized(t)
		c.add(1, 1, 1)
		c.settle()
		c.Stop()
		c.options = append(c.options, "virt_enabled 1")
		c.start()
		if v := c.vport(1, 1); v.State != mad.Down || c.LFT(c.Node("spine-0-0"))[v.LID] != mad.NoRoute {
			t.Errorf("it is left as %+v", v)
		}
		must(t, judge.Read(c.Fabric.Fabric).Keys(c.host(1), []uint16{0x7fff, 0x8000 | gold}))
	})
}

func TestOneSweepBringsVPortsUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newVirtualized(t, sim.Options{})
		c.add(1, 1, 1)
		c.add(1, 200, 2)
		c.add(0, 7, 3)
		mustOnce(t, c.Fabric, c.state, c.options...)
		must(t, judge.Read(c.Fabric.Fabric).Guests(c.Design.Origin, guestKeys))
	})
}

func TestAnArrivalCostsOneBlockASwitchAndNoRouting(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := upVirtualized(t, "sweep_interval 0")
		c.add(1, 1, 1)
		c.settle()
		plan, blocks, tops := c.Status.Subnet().Plan, sets(c.Fabric, mad.AttrLFT), sets(c.Fabric, mad.AttrSwitchInfo)
		c.add(1, 2, 2)
		c.settle()
		if got := sets(c.Fabric, mad.AttrLFT) - blocks; got != 6 || sets(c.Fabric, mad.AttrSwitchInfo) != tops || c.Status.Subnet().Plan != plan {
			t.Errorf("%d blocks were written to 6 switches, or a top was, or routes were made", got)
		}
	})
}

func TestAVPortKeepsItsLIDThroughMovesRepairsAndRestarts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := upVirtualized(t)
		c.add(1, 1, 1)
		c.add(1, 2, 2)
		c.settle()
		lid := c.vport(1, 2).LID
		c.OnTableWrite(func(node int32, _ mad.Attr, _ uint32) {
			if err := judge.Read(c.Fabric.Fabric).ForwardingLoop(node); err != nil {
				t.Error(err)
			}
		})
		c.RemoveVPort(c.host(1), 2)
		c.add(9, 5, 2)
		c.settle()
		c.Cut(topology.End{Node: c.Node("spine-0-0"), Port: 3})
		c.settle()

		c.Stop()
		before, written := tables(c.Fabric), indexedSets(c.Fabric)+sets(c.Fabric, mad.AttrLFT, mad.AttrPKeyTable)
		told := 0
		c.OnVPort(func(topology.End, uint16) { told++ })
		c.start()
		c.settle()
		if got := c.vport(9, 5).LID; got != lid || told != 2 {
			t.Errorf("LID %d became %d, and %d of 2 were told to register again", lid, got, told)
		}
		if !slices.EqualFunc(before, tables(c.Fabric), slices.Equal) || written != indexedSets(c.Fabric)+sets(c.Fabric, mad.AttrLFT, mad.AttrPKeyTable) {
			t.Errorf("the restart wrote %d blocks", indexedSets(c.Fabric)+sets(c.Fabric, mad.AttrLFT, mad.AttrPKeyTable)-written)
		}
		c.RemoveVPort(c.host(9), 5)
		c.add(1, 3, 3)
		c.settle()
		c.add(5, 1, 2)
		c.settle()
		if got := c.vport(5, 1).LID; got != lid {
			t.Errorf("after an absence, LID %d became %d", lid, got)
		}
	})
}

func TestAVPortThatMovesPastASilentSwitchGetsAnotherLID(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := upVirtualized(t)
		c.add(1, 1, 1)
		c.SetVPortQuirks(c.host(9), 0)
		c.settle()
		old, spine := c.vport(1, 1).LID, c.Node("spine-0-1")
		c.SetSilent(spine, true)
		pass(30 * time.Second)
		c.RemoveVPort(c.host(1), 1)
		c.add(9, 1, 1)
		pass(30 * time.Second)
		if v := c.vport(9, 1); v.State != mad.Active || v.LID == old {
			t.Errorf("it is %+v, and the silent switch still sends LID %d to its last host", v, old)
		}
		c.SetSilent(spine, false)
		pass(30 * time.Second)
		c.settle()
	})
}

func TestAGUIDIsServedOnlyOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := upVirtualized(t)
		c.add(5, 1, 1)
		c.add(1, 3, 2)
		c.settle()
		c.add(1, 1, 1)
		c.AddVPort(c.host(1), 2, sim.VPort{GUID: c.Design.Port(c.host(7)).GUID})
		pass(time.Minute)
		wantText(t, faultOf(c.Daemon, "duplicate_guid"), "virtual port", "no keys and no LID")
		if faults := c.Status.Faults(); len(faults) != 2 {
			t.Errorf("two guests have the faults %v", faults)
		}
		if c.vport(1, 1).State != mad.Init || c.vport(1, 2).State != mad.Init || c.vport(5, 1).State != mad.Active || !c.Status.State().Up {
			t.Fatalf("the rivals are %+v and %+v", c.VPorts(c.host(1)), c.VPorts(c.host(5)))
		}
		if facing := c.PKeys(c.Design.Port(c.host(1)).Peer); slices.Contains(facing, 0x8000|red) {
			t.Errorf("its switch port passes %#x", facing)
		}
		c.RemoveVPort(c.host(1), 2)
		c.RemoveVPort(c.host(5), 1)
		c.settle()
	})
}

func TestOneHostsGuestsCannotUseUpTheLIDs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newVirtualized(t, sim.Options{Device: func(_ int32, d *sim.Device) { d.LinearCap = 128 }})
		c.start()
		for guest := range 150 {
			c.add(1, 1, 100+guest)
			pass(time.Second)
		}
		c.settle()
		if lid := c.vport(1, 1).LID; lid > 22+8 {
			t.Errorf("guests that came and went have taken the LIDs up to %d", lid)
		}
		for index := range uint16(20) {
			c.add(1, 1+index, 300+int(index))
		}
		c.add(5, 1, 1)
		pass(5 * time.Second)
		active := slices.DeleteFunc(c.VPorts(c.host(1)), func(v sim.VPortStatus) bool { return v.State != mad.Active })
		if len(active) != 8 || c.vport(5, 1).State != mad.Active || !c.Status.State().Up {
			t.Errorf("%d are Active, where a sixteenth of the LIDs is 8; the other host's is %+v", len(active), c.vport(5, 1))
		}
		wantText(t, faultOf(c.Daemon, "out_of_lids"), "may have 8")
	})
}

func TestASwitchPortNeverStopsCheckingForGuests(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newVirtualized(t, sim.Options{Device: func(_ int32, d *sim.Device) { d.EnforcementCap = 3 }}, "part_enforce_overflow open")
		c.start()
		c.add(1, 1, 1)
		c.settle()
		c.add(1, 2, 2)
		pass(time.Second)
		facing := c.Design.Port(c.host(1)).Peer
		in, out := c.PortInfo(facing).Enforcement()
		if keys := slices.Sorted(slices.Values(c.PKeys(facing))); !in || !out || !slices.Equal(keys, []uint16{0x7fff, 0x8000 | red, 0x8000 | gold}) {
			t.Errorf("it checks (%t, %t) with %#x", in, out, keys)
		}
		wantText(t, faultOf(c.Daemon, "pkey_enforcement"), "virtual port 2", "drops the traffic of 0x8020")
	})
}

func TestAGuestThatFailsToLeaveKeepsItsSiblingOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := upVirtualized(t)
		leaver, joiner := []uint64{firstGuest + 20}, []uint64{firstGuest + 21}
		if o, err := c.Join(t.Context(), tenant.Join{PKey: green, Ports: tenant.Ports(leaver...), Index0: true}); err != nil || len(o.Absent) != 1 {
			t.Fatal(o, err)
		}
		c.add(1, 1, 20)
		c.add(1, 2, 21)
		pass(time.Second)
		if keys := c.vport(1, 1).PKeys; !slices.Equal(keys, []uint16{0x8000 | green, 0x7fff}) {
			t.Fatalf("it has come up with %#x", keys)
		}
		c.Filter(func(_ topology.End, m mad.MAD) bool {
			return m.Method() == mad.Set && m.Attr() == mad.AttrVPortPKeyTable && m.Modifier()>>16 == 1
		})
		left, err := c.Leave(t.Context(), green, leaver)
		joined, err2 := c.Join(t.Context(), tenant.Join{PKey: green, Ports: tenant.Ports(joiner...)})
		if errors.Join(err, err2) != nil || len(left.Unconfirmed)+len(joined.Unconfirmed) != 2 || slices.Contains(c.vport(1, 2).PKeys, 0x8000|green) {
			t.Fatalf("leaving gave %x, %v and joining %x, %v: %+v", left, err, joined, err2, c.VPorts(c.host(1)))
		}
		if facing := c.PKeys(c.Design.Port(c.host(1)).Peer); slices.Contains(facing, 0x8000|green) {
			t.Fatalf("the switch port lets the one that stays out again, with %#x", facing)
		}
		c.Filter(nil)
		pass(time.Minute)
		if slices.Contains(c.vport(1, 1).PKeys, 0x8000|green) || !slices.Contains(c.vport(1, 2).PKeys, 0x8000|green) || len(c.Status.Policy().Partitions.Tenants.Pending()) > 0 {
			t.Errorf("in the end they have %+v", c.VPorts(c.host(1)))
		}
	})
}

func TestAGuestThatRestartsAtAnyMomentIsNeverActiveWithOtherKeys(t *testing.T) {
	for _, successor := range []int{1, 2} {
		onFakeClock(t, fmt.Sprint("followed by ", successor), func(t *testing.T) {
			c := upVirtualized(t, "sweep_interval 0")
			c.add(1, 2, 4)
			c.settle()
			for moment, reached := 1, true; reached; moment++ {
				seen, setsActive := 0, false
				c.Filter(func(at topology.End, m mad.MAD) bool {
					// Nothing can tell of a restart between the last Get and that Set, so it is found just after.
					setsActive = setsActive || m.Method() == mad.Get && m.Attr() == mad.AttrVPortPKeyTable && c.vport(1, 1).LID != 0
					if at == c.host(1) && m.Method() == mad.GetResp {
						if seen++; seen == moment {
							c.add(1, 1, successor)
						}
					}
					return false
				})
				c.OnVPort(func(topology.End, uint16) {
					if v := c.vport(1, 1); !setsActive && v.State == mad.Active && !slices.Equal(v.PKeys, guestKeys(v.GUID)) {
						t.Errorf("after a restart at SMP %d it is Active as %+v", moment, v)
					}
				})
				c.add(1, 1, 1)
				pass(2 * time.Second)
				c.Filter(nil)
				c.settle()
				reached = seen >= moment
			}
		})
	}
}

func TestGuestsThatCannotBeReadAtAStartKeepTheirPartitionsFromGrowing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := upVirtualized(t)
		c.add(1, 1, 1)
		c.settle()
		c.Stop()
		tenants{red: {1, 5}}.save(t, c.Fabric, c.options[0])
		c.Filter(func(_ topology.End, m mad.MAD) bool { return m.Attr() == mad.AttrVPortState })
		c.Daemon = c.Start(c.Design.Origin, c.state, c.options...)
		pass(time.Minute)
		if keys := c.PKeys(c.host(5)); slices.Contains(keys, 0x8000|red) || !slices.Contains(c.vport(1, 1).PKeys, 0x8000|red) {
			t.Fatalf("a host has got %#x, while a guest that is to leave has %#x", keys, c.vport(1, 1).PKeys)
		}
		c.Filter(nil)
		pass(time.Minute)
		must(t, tenants{red: {1, 5}}.isUp(c.Fabric))
		if keys := c.vport(1, 1).PKeys; !slices.Equal(keys, []uint16{0x7fff}) {
			t.Errorf("the guest is left with %#x", keys)
		}
	})
}

func TestAPortThatNeverTellsOfItsGuestsHoldsUpNoPartitionForLong(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newVirtualized(t, sim.Options{})
		c.SetVPortQuirks(c.host(1), sim.OtherAgent)
		c.start()
		c.Stop()
		tenants{red: {1, 5}}.save(t, c.Fabric, c.options[0])
		c.start()
		wantText(t, faultOf(c.Daemon, "vports_refused"), "Get VirtualizationInfo", "no answer")
		must(t, tenants{red: {1, 5}}.isUp(c.Fabric))
	})
}

func TestGuestsInUseRegisterAgainWhenAReloadHasThemServed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := upVirtualized(t)
		c.add(1, 1, 1)
		c.settle()
		told := 0
		c.OnVPort(func(topology.End, uint16) { told++ })
		for _, value := range []string{"0", "2"} {
			c.Flags.Set("virt_enabled", value)
			must(t, c.Reload(t.Context()))
			pass(time.Second)
		}
		if c.settle(); told != 1 {
			t.Errorf("the SA has forgotten its groups, and it was told %d times to register again", told)
		}
	})
}

func TestTheLIDsOfGuestsWhoseHostsAreGoneAreTheLastToBeUsed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newVirtualized(t, sim.Options{Device: func(_ int32, d *sim.Device) { d.LinearCap = 128 }})
		c.start()
		had := map[uint16]bool{}
		for host := 1; host <= 14; host++ {
			for index := range 8 {
				c.add(host, uint16(1+index), 100+8*host+index)
			}
			pass(2 * time.Second)
			for _, v := range c.VPorts(c.host(host)) {
				if v.State != mad.Active || had[v.LID] && len(had) < 128-1-22-8 {
					t.Fatalf("after %d LIDs, host %d has %+v", len(had), host, v)
				}
				had[v.LID] = true
			}
			c.PowerOff(c.host(host).Node)
			pass(2 * time.Second)
		}
	})
}

func TestATrapAboutVPortsStartsNoSweepByDefault(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := upVirtualized(t, "sweep_interval 0")
		c.add(1, 1, 1)
		c.settle()
		c.Stop()
		c.options = append(c.options, "virt_enabled 0")
		c.start()
		before := c.Counts()
		c.add(1, 2, 2)
		pass(time.Second)
		for kind, count := range c.Counts() {
			if kind.Attr != mad.AttrNotice && count != before[kind] {
				t.Errorf("%v was sent", kind)
			}
		}
	})
}
