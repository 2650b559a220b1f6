package actors_test

import (
	"slices"
	"testing"
	"time"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/hw/sim"
	"github.com/weft-sm/weft/hw/topology"
	"github.com/weft-sm/weft/internal/testkit/judge"
)

// watchHost fails the test as soon as a host's port has other rights or another address than it has now, or
// one of its guests is Active with other keys than its own.
func (c *virtualized) watchHost(host int) {
	at := c.host(host)
	info, keys := *c.PortInfo(at), c.PKeys(at)
	c.Filter(func(topology.End, mad.MAD) bool {
		now := c.PKeys(at)
		if *c.PortInfo(at) != info || !slices.Equal(now[:min(len(keys), len(now))], keys) ||
			slices.ContainsFunc(now[len(keys):], func(key uint16) bool { return key != 0 && key != 0x7fff }) {
			c.t.Errorf("the physical port has been changed, to LID %d and the keys %#x", c.PortInfo(at).LID(), now)
		}
		for _, v := range c.VPorts(at) {
			if v.State == mad.Active && !slices.Equal(v.PKeys, guestKeys(v.GUID)) {
				c.t.Errorf("a guest is Active as %+v", v)
			}
		}
		return false
	})
}

func TestADeviceThatDisagreesIsLeftAlone(t *testing.T) {
	for name, each := range map[string]struct {
		quirks sim.VPortQuirks
		guests int
		// sets is how many indexed ones it takes to find out.
		sets  int
		fault string
	}{
		"the index is in the low half":        {sim.IndexInLowBits, 3, 0, "has the state 2 in VPortState, and 4 in its VPortInfo"},
		"it is only for P_Keys":               {sim.PKeyIndexInLowBits, 3, 0, "VPortPKeyTable of index 0 is not the physical port's"},
		"and there is one guest":              {sim.PKeyIndexInLowBits | sim.EmptyPKeys, 1, 0, "Get VPortPKeyTable(0x10002)"},
		"and no Get can show it":              {sim.PKeyIndexInLowBits | sim.EmptyPKeys, 3, 1, "changed the physical port's"},
		"P_Key tables have no index":          {sim.PKeyIndexIgnored, 3, 0, "an index that does not exist"},
		"virtual nodes have no index":         {sim.VNodeIndexIgnored, 3, 0, "the physical node's GUID"},
		"the index is the function's":         {sim.IndexFromFunction, 3, 0, "index 0 is not the physical port's"},
		"states are numbered otherwise":       {sim.StatesFromZero, 3, 0, "the Active physical port the state 3"},
		"another agent has the virtual ports": {sim.OtherAgent, 3, 0, "Get VirtualizationInfo"},
		"P_Keys do not read back":             {sim.PKeySetsDropped, 3, 4, "did not read back"},
		"VPortInfo does not read back":        {sim.InfoSetsDropped, 3, 7, "did not read back"},
	} {
		onFakeClock(t, name, func(t *testing.T) {
			c := newVirtualized(t, sim.Options{})
			c.SetVPortQuirks(c.host(1), each.quirks)
			c.add(5, 1, 5)
			c.start()
			before, keys := indexedSets(c.Fabric), c.PKeys(c.host(1))
			c.watchHost(1)
			for guest := 1; guest <= each.guests; guest++ {
				c.add(1, uint16(guest), guest)
			}
			pass(2 * time.Minute)
			wantText(t, faultOf(c.Daemon, "vports_refused")+faultOf(c.Daemon, "vports"), "node00001", each.fault)
			if got := indexedSets(c.Fabric) - before; got != each.sets {
				t.Errorf("%d indexed Sets were sent, and not %d", got, each.sets)
			}
			if slices.ContainsFunc(c.VPorts(c.host(1)), func(v sim.VPortStatus) bool { return v.State == mad.Active }) || c.vport(5, 1).State != mad.Active {
				t.Errorf("its guests are %+v, and another host's %+v", c.VPorts(c.host(1)), c.VPorts(c.host(5)))
			}
			c.Filter(nil)
			must(t, judge.Read(c.Fabric.Fabric).Keys(c.host(1), keys))
			join(t, c.Fabric, c.Daemon, green, 1)
			if c.Verify(); !c.Status.State().Up {
				t.Error("the subnet is not reported up")
			}
		})
	}
}

func TestADeviceThatDiffersHarmlesslyIsServed(t *testing.T) {
	for name, each := range map[string]struct {
		quirks sim.VPortQuirks
		// within is how soon, and warning what is said of it.
		within  time.Duration
		warning string
	}{
		"nothing is readable until enabled":  {quirks: sim.ReadsNeedEnable},
		"Armed must come first":              {quirks: sim.ArmedFirst},
		"traps are generic":                  {quirks: sim.GenericTraps},
		"traps cannot be read":               {quirks: sim.OtherTraps, within: 10 * time.Second},
		"VPortCap is a count":                {quirks: sim.CapIsCount},
		"the LMC applies":                    {quirks: sim.LMCApplies},
		"VPortStateChange is cleared by a 0": {quirks: sim.ChangeClearedByZero, warning: "VPortStateChange cannot be cleared"},
	} {
		onFakeClock(t, name, func(t *testing.T) {
			c := newVirtualized(t, sim.Options{}, "lmc 2")
			c.SetVPortQuirks(c.host(1), each.quirks)
			c.start()
			c.watchHost(1)
			for guest := 1; guest <= 3; guest++ {
				c.add(1, uint16(125+guest), guest)
			}
			pass(each.within + 100*time.Millisecond)
			c.Filter(nil)
			must(t, judge.Read(c.Fabric.Fabric).Guests(c.Design.Origin, guestKeys))
			for _, v := range c.VPorts(c.host(1)) {
				if v.LID%4 != 0 {
					t.Errorf("LID %d would not have its LMC's range to itself", v.LID)
				}
			}
			if got := faultOf(c.Daemon, "vports"); (got == "") != (each.warning == "") {
				t.Errorf("the fault is %q", got)
			}
			wantText(t, faultOf(c.Daemon, "vports"), each.warning)
		})
	}
}

func TestARefusalSparesTheGuestsThatRunAndEndsWithAReload(t *testing.T) {
	onFakeClock(t, "", func(t *testing.T) {
		c := upVirtualized(t)
		c.add(1, 1, 1)
		c.settle()
		c.SetVPortQuirks(c.host(1), sim.PKeySetsDropped)
		c.add(1, 2, 2)
		pass(time.Minute)
		wantText(t, faultOf(c.Daemon, "vports_refused"), "virtual port 2", "did not read back")
		if got := c.Trace(c.Design.Origin, sim.Probe{LID: c.vport(1, 1).LID, PKey: 0xffff}); !slices.Contains(got.Receivers, c.host(1)) ||
			!slices.Contains(c.PKeys(c.Design.Port(c.host(1)).Peer), 0x8000|red) {
			t.Errorf("the guest that was running has lost its route or its keys")
		}
		c.SetVPortQuirks(c.host(1), 0)
		must(t, c.Reload(t.Context()))
		c.settle()
	})
}

func TestAForeignWriteToTheHostDoesNotFailTheSelfCheck(t *testing.T) {
	for name, method := range map[string]mad.Method{"before its Set": mad.Get, "beside its Set": mad.Set} {
		onFakeClock(t, name, func(t *testing.T) {
			c, written := upVirtualized(t, "sweep_interval 0"), false
			c.SetVPortQuirks(c.host(1), 0)
			c.settle()
			c.Filter(func(_ topology.End, m mad.MAD) bool {
				if !written && m.Method() == method && m.Attr() == mad.AttrVPortPKeyTable {
					written = c.Write(c.host(1), mad.AttrPKeyTable, 1, [mad.DataSize]byte{0x80, red})
				}
				return false
			})
			c.add(1, 1, 2)
			pass(time.Second)
			c.settle()
			must(t, judge.Read(c.Fabric.Fabric).Keys(c.host(1), []uint16{0x7fff, 0x8000 | gold}, blue))
		})
	}
}
