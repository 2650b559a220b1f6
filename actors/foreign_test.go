package actors_test

import (
	"cmp"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/hw/sim"
	"github.com/weft-sm/weft/hw/topology"
	"github.com/weft-sm/weft/internal/testkit/daemontest"
	"github.com/weft-sm/weft/internal/testkit/judge"
	"github.com/weft-sm/weft/internal/testkit/simhost"
)

// runIPoIB has every host join its groups.
func runIPoIB(t *testing.T, f *daemontest.Fabric) *simhost.Fleet {
	t.Helper()
	fleet := simhost.Start(f.Fabric, simhost.Options{})
	t.Cleanup(fleet.Stop)
	must(t, fleet.Settle(nil, time.Minute))
	return fleet
}

func TestTablesThatOthersHaveWrittenAreRestored(t *testing.T) {
	const leaf, spine, host = "leaf-0-2", "spine-0-1", "node00009 HCA-1"
	for name, c := range map[string]struct {
		node     string
		port     uint8
		attr     mad.Attr
		modifier uint32
		// The bits of mask are flipped in the byte at offset.
		offset int
		mask   byte
	}{
		"LFT of a leaf":           {leaf, 0, mad.AttrLFT, 0, 3, 3}, // to the other spine, which works as well
		"LFT of a spine":          {spine, 0, mad.AttrLFT, 0, 2, 2},
		"MFT":                     {leaf, 0, mad.AttrMFT, 0, 1, 0x06},
		"MFT entry of no group":   {leaf, 0, mad.AttrMFT, 0, 63, 0x06},
		"P_Keys of a host":        {host, 1, mad.AttrPKeyTable, 0, 9, red},
		"P_Keys in a later block": {host, 1, mad.AttrPKeyTable, 3, 9, red},
		"P_Keys of a switch":      {leaf, 0, mad.AttrPKeyTable, 0, 9, red},
		"P_Keys of a switch port": {leaf, 0, mad.AttrPKeyTable, 2 << 16, 9, red},
		"SL-to-VL of a host":      {host, 1, mad.AttrSLToVL, 0, 0, 0xf0},
		"SL-to-VL of one turn":    {leaf, 0, mad.AttrSLToVL, 3<<8 | 5, 0, 0xf0},
		"arbitration of a host":   {host, 1, mad.AttrVLArbitration, 1 << 16, 1, 0x40},
		"arbitration of a trunk":  {spine, 0, mad.AttrVLArbitration, 3<<16 | 2, 1, 0x40},
		"the top of the LFT":      {spine, 0, mad.AttrSwitchInfo, 0, 7, 0x10},
		"the top of the MFT":      {leaf, 0, mad.AttrSwitchInfo, 0, 19, 0x1f},
	} {
		for by, find := range map[string]func(*testing.T, *daemontest.Daemon){
			"a heavy sweep":        func(t *testing.T, d *daemontest.Daemon) { must(t, d.Resweep(t.Context(), false)) },
			"the background check": func(*testing.T, *daemontest.Daemon) { pass(70 * time.Second) },
		} {
			onFakeClock(t, name+" by "+by, func(t *testing.T) {
				f, d := daemontest.Up(t, smallTree, "qos TRUE")
				runIPoIB(t, f)
				at := f.End(c.node, c.port)
				want := *f.Read(at, c.attr, c.modifier)
				wrong := want
				wrong[c.offset] ^= c.mask
				if !f.Write(at, c.attr, c.modifier, wrong) || *f.Read(at, c.attr, c.modifier) == want {
					t.Fatal("nothing was changed")
				}
				find(t, d)
				pass(moment)
				if got := *f.Read(at, c.attr, c.modifier); got != want {
					t.Errorf("byte %d is %#x, and was %#x", c.offset, got[c.offset], want[c.offset])
				}
				if f.Verify(); !d.Status.State().Up {
					t.Error(d.Status.Faults())
				}
			})
		}
	}
}

func TestReadingTablesBackWritesNothing(t *testing.T) {
	onFakeClock(t, "ten minutes and a heavy sweep", func(t *testing.T) {
		f, d := daemontest.Up(t, smallTree)
		runIPoIB(t, f)
		pass(time.Second)
		kinds := []mad.Attr{mad.AttrLFT, mad.AttrMFT, mad.AttrPKeyTable, mad.AttrPortInfo, mad.AttrSwitchInfo}
		before := sets(f, kinds...)
		pass(10 * time.Minute)
		must(t, d.Resweep(t.Context(), false))
		if pass(moment); sets(f, kinds...) != before {
			t.Errorf("%d Sets were sent", sets(f, kinds...)-before)
		}
	})
}

// silentMLIDs returns why a packet for one of some MLIDs, from any host, loops or reaches another.
func silentMLIDs(f *daemontest.Fabric, mlids []uint16) error {
	for _, host := range simhost.Adapters(f.Design) {
		for _, mlid := range mlids {
			if d := f.Trace(host, sim.Probe{LID: mlid, PKey: 0xffff}); d.Looped || len(d.Receivers) > 0 {
				return fmt.Errorf("a packet for MLID %#x, which nobody has joined, reaches %d ports; it loops: %t", mlid, len(d.Receivers), d.Looped)
			}
		}
	}
	return nil
}

func TestRubbishInAnMFTWithoutATopForwardsNothing(t *testing.T) {
	const size = 256
	var all []uint16
	for i := range uint16(size) {
		all = append(all, mad.FirstMulticastLID+i)
	}
	unused := slices.Concat(all[40:44], all[size-4:])
	for name, c := range map[string]struct {
		capability mad.Capability
		option     string
	}{"the switches have none": {mad.CapMulticastTop, "use_mfttop TRUE"}, "it is not used": {0, "use_mfttop FALSE"}} {
		onFakeClock(t, name, func(t *testing.T) {
			f := cold(t, smallTree, sim.Options{Device: func(_ int32, d *sim.Device) {
				d.Capabilities, d.MulticastCap = d.Capabilities&^c.capability, min(d.MulticastCap, size)
			}})
			active := func(at topology.End, m mad.MAD) bool {
				return m.Attr() == mad.AttrPortInfo && (*mad.PortInfo)(m.Data()).State() == mad.Active
			}
			watch := afterEachSet(t, func() error { return silentMLIDs(f, unused) })
			f.Filter(func(at topology.End, m mad.MAD) bool { return active(at, m) && watch(at, m) })
			start(f, c.option).WaitUp()
			must(t, silentMLIDs(f, all))
			fleet := runIPoIB(t, f)
			for _, node := range []string{"spine-0-0", "leaf-0-2"} {
				f.Reboot(f.Node(node))
				pass(time.Minute)
				must(t, cmp.Or(fleet.Settle(nil, time.Minute), judge.Read(f.Fabric).MulticastLoop(all)))
			}
		})
	}
}
