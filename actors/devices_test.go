package actors_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/hw/sim"
	"github.com/weft-sm/weft/hw/topology"
	"github.com/weft-sm/weft/internal/sa/record"
	"github.com/weft-sm/weft/internal/state/statedir"
	"github.com/weft-sm/weft/internal/testkit/daemontest"
	"github.com/weft-sm/weft/internal/testkit/simhost"
)

// bootingPorts gives a fabric whose ports start with another PortInfo.
func bootingPorts(edit func(topology.End, *mad.PortInfo)) sim.Options {
	return sim.Options{Boot: func(at topology.End, attr mad.Attr, data *[mad.DataSize]byte) {
		if attr == mad.AttrPortInfo {
			edit(at, (*mad.PortInfo)(data))
		}
	}}
}

func smallTreeAt(t *testing.T, speed mad.Speed, options sim.Options) *daemontest.Fabric {
	design := daemontest.Load(t, smallTree)
	for i := range design.Nodes {
		for number := range design.Nodes[i].Ports {
			design.Nodes[i].Ports[number].Rate = mad.Rate{Lanes: 4, Speed: speed}
		}
	}
	return daemontest.NewFabric(t, design, options)
}

// linkedPorts lists both ends of every cable.
func linkedPorts(f *daemontest.Fabric) (ports []topology.End) {
	for _, n := range f.Design.Nodes {
		for _, p := range n.Ports {
			if p.Linked() {
				ports = append(ports, p.Peer)
			}
		}
	}
	return ports
}

func TestAPortIsAskedOnlyForWidthsAndSpeedsThatItHas(t *testing.T) {
	for option, want := range map[string][3]uint8{ // the widths, speeds and extended speeds of a 4x EDR port
		"force_link_width 19":     {3, 7, 3},
		"force_link_width 18":     {2, 7, 3},
		"force_link_width 16":     {3, 7, 3},
		"force_link_speed_ext 15": {3, 7, 3},
		"force_link_speed_ext 14": {3, 7, 2},
		"force_link_speed_ext 30": {3, 7, 0},
		"force_link_speed 5":      {3, 5, 3},
	} {
		onFakeClock(t, option, func(t *testing.T) {
			f := smallTreeAt(t, mad.EDR, sim.Options{})
			mustOnce(t, f, statedir.Memory(), option)
			for _, e := range linkedPorts(f) {
				p := f.PortInfo(e)
				if got := [3]uint8{p.WidthsEnabled(), p.SpeedsEnabled(), p.ExtendedSpeedsEnabled()}; got != want {
					t.Fatalf("%v has %v enabled, want %v", e, got, want)
				}
			}
		})
	}
}

// An adapter takes on another MTU or number of VLs only as its link comes up.
func TestAnArmedLinkIsResetForAnotherMTUOrNumberOfVLs(t *testing.T) {
	for name, wrong := range map[string]func(*mad.PortInfo){
		"MTU": func(p *mad.PortInfo) { p.SetNeighborMTU(2) },
		"VLs": func(p *mad.PortInfo) { p.SetOperationalVLs(1) },
	} {
		onFakeClock(t, name, func(t *testing.T) {
			f := cold(t, smallTree, sim.Options{})
			host, resets := hostPort(f, 9), 0
			for _, e := range []topology.End{host, f.Design.Port(host).Peer} {
				info := f.PortInfo(e).ForSet()
				info.SetState(mad.Armed)
				if wrong(&info); !f.Write(e, mad.AttrPortInfo, uint32(e.Port), info) {
					t.Fatal("the port cannot be armed")
				}
			}
			f.Filter(func(at topology.End, m mad.MAD) bool {
				if at == host && isSet(m, mad.AttrPortInfo) && (*mad.PortInfo)(m.Data()).State() == mad.Down {
					resets++
				}
				return false
			})
			start(f)
			pass(time.Minute)
			f.Verify()
			if p := f.PortInfo(host); resets != 1 || p.NeighborMTU() != p.MTUCap() || p.OperationalVLs() != p.VLCap() {
				t.Errorf("after %d resets it has MTU code %d and VL code %d", resets, p.NeighborMTU(), p.OperationalVLs())
			}
		})
	}
}

func TestHostsReachTheManagerOnTheSLOfTheirPath(t *testing.T) {
	for _, engine := range []string{"lash", "dfsssp"} {
		onFakeClock(t, engine, func(t *testing.T) {
			levels := map[uint8]bool{}
			// From some places every path to the manager is on SL 0.
			for _, manager := range []int{0, 12, 24} {
				f := cold(t, "torus:5,5,1,1", sim.Options{})
				d := contend(f, manager, "routing_engine "+engine, "routing_vls 8", "qos TRUE")
				d.WaitUp()
				for _, host := range simhost.Adapters(f.Design) {
					c, err := simhost.Dial(f.Fabric, host)
					must(t, err)
					path, err := c.Path(record.NewGID(record.LinkLocalPrefix, f.Design.Port(d.at).GUID), 0x7fff)
					c.Close()
					must(t, err)
					if levels[path.SL()] = true; f.PortInfo(host).SMSL() != path.SL() {
						t.Fatalf("%v has MasterSMSL %d, and its path SL %d", host, f.PortInfo(host).SMSL(), path.SL())
					}
				}
			}
			if len(levels) < 2 {
				t.Error("all paths are on one SL")
			}
		})
	}
}

func TestLinksThatGoDownPollAndDoNotSleep(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const physicalStates, sleep, polling = 33, 1, 2
		f := cold(t, smallTree, bootingPorts(func(_ topology.End, p *mad.PortInfo) { p[physicalStates] = p[physicalStates]&0xf0 | sleep }))
		mustOnce(t, f, statedir.Memory())
		for _, e := range linkedPorts(f) {
			if got := f.PortInfo(e)[physicalStates] & 0x0f; got != polling {
				t.Fatalf("%v has LinkDownDefaultState %d", e, got)
			}
		}
	})
}

func TestALinearFDBTopThatIsNoLIDCountsAsNone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := cold(t, smallTree, sim.Options{Boot: func(_ topology.End, attr mad.Attr, data *[mad.DataSize]byte) {
			if attr == mad.AttrSwitchInfo {
				(*mad.SwitchInfo)(data).SetLinearTop(0xfc00)
			}
		}})
		f.Filter(func(_ topology.End, m mad.MAD) bool {
			if isSet(m, mad.AttrSwitchInfo) && (*mad.SwitchInfo)(m.Data()).LinearTop() > mad.MaxUnicastLID {
				t.Error("it was echoed, which a switch refuses")
			}
			return false
		})
		d := start(f)
		d.WaitUp()
		f.Reboot(f.Node("spine-0-0"))
		pass(20 * time.Second)
		f.Verify()
		if reads := f.Counts()[sim.Kind{SMP: true, Method: mad.Get, Attr: mad.AttrLFT}]; reads > 0 || len(f.LFT(f.Node("spine-0-0"))) != mad.LFTBlockSize {
			t.Errorf("%d blocks of rubbish were read, and a table has %d entries", reads, len(f.LFT(f.Node("spine-0-0"))))
		}
	})
}

func TestNoSetOfPort0HasTheExtendedSpeedsBit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := smallTreeAt(t, mad.NDR, sim.Options{})
		f.Filter(func(_ topology.End, m mad.MAD) bool {
			return isSet(m, mad.AttrPortInfo) && m.Modifier() == mad.ExtendedSpeedsModifier
		})
		d := start(f)
		firstSweep(d)
		f.Verify()
		net := d.Status.Subnet()
		if e, _ := net.ByGUID(f.Design.Port(f.End("leaf-0-2", 0)).GUID); net.Port(e).Info.Rate().Speed != mad.NDR {
			t.Errorf("port 0 is taken for %v", net.Port(e).Info.Rate())
		}
	})
}

func TestXDRIsEnabledWherePortsSupportIt(t *testing.T) {
	for option, want := range map[string]mad.Speed{"force_link_speed_ext 31": mad.XDR, "force_link_speed_ext 0": mad.NDR} {
		onFakeClock(t, option, func(t *testing.T) {
			f := smallTreeAt(t, mad.XDR, bootingPorts(func(_ topology.End, p *mad.PortInfo) { p[56] &^= 0x07 }))
			start(f, option).WaitUp()
			for _, cable := range []topology.End{hostPort(f, 9), f.End("leaf-0-1", 5)} {
				before := f.PortInfo(cable).Rate().Speed
				f.Cut(cable)
				f.Restore(cable)
				if after := f.PortInfo(cable).Rate().Speed; before != mad.NDR || after != want {
					t.Errorf("%v trained to %v, and then to %v", cable, before, after)
				}
			}
		})
	}
}
