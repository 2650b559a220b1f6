package actors_test

import (
	"fmt"
	"strings"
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

func TestEveryShapeComesUp(t *testing.T) {
	for _, spec := range []string{
		"fattree2:8", "fattree3:6", "fattree3:6/cut=9", "torus:3,3,1,2", "torus:1,1,1,4", "dragonfly:4,1,1", "dragonflyplus:3,2", "random:12,4,2",
	} {
		onFakeClock(t, spec, func(t *testing.T) {
			f, d := daemontest.Up(t, spec)
			f.Verify()
			if n := d.Logged("SUBNET UP"); n != 1 {
				t.Errorf("SUBNET UP was logged %d times", n)
			}
		})
	}
}

// oddities has a two-port adapter, a router, parallel cables and a loopback cable.
const oddities = `
Hca 2 "sm"
[1] "a"[1]
[2] "b"[1]

Hca 2 "dual"
[1] "a"[2]
[2] "b"[2]

Rt 1 "router"
[1] "b"[3]

Switch 8 "a"
[1] "sm"[1]
[2] "dual"[1]
[5] "b"[5]
[6] "b"[6]
[7] "a"[8]
[8] "a"[7]

Switch 8 "b"
[1] "sm"[2]
[2] "dual"[2]
[3] "router"[1]
[5] "a"[5]
[6] "a"[6]
`

func TestUnusualCablingComesUpFromAnyPort(t *testing.T) {
	for _, at := range []struct {
		node string
		port uint8
	}{{"sm", 1}, {"sm", 2}, {"a", 0}} {
		onFakeClock(t, fmt.Sprint(at), func(t *testing.T) {
			f := daemontest.NewFabric(t, parse(t, oddities), sim.Options{})
			f.Design.Origin = f.End(at.node, at.port)
			mustOnce(t, f, statedir.Memory())
			if got := activeHosts(f); got != 5 {
				t.Errorf("%d of 5 end ports are Active", got)
			}
		})
	}
}

func TestTwoHostsBackToBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := daemontest.NewFabric(t, parse(t, "Hca 1 \"a\"\n[1] \"b\"[1]\n\nHca 1 \"b\"\n[1] \"a\"[1]\n"), sim.Options{})
		d := start(f)
		d.WaitUp()
		f.Verify()
		f.Reboot(f.Node("b"))
		pass(time.Minute)
		f.Verify()
	})
}

func TestDefaultsSurviveSlowSwitchesThatDropBursts(t *testing.T) {
	for name, conditions := range map[string]sim.Conditions{
		"slow":  {ServiceTime: time.Millisecond, ForwardTime: 20 * time.Microsecond, QueueDepth: 1, Latency: time.Microsecond},
		"lossy": {Loss: 0.1, Duplication: 0.1, Jitter: time.Millisecond},
	} {
		onFakeClock(t, name, func(t *testing.T) {
			mustOnce(t, cold(t, "fattree3:6", sim.Options{Seed: 1, Conditions: conditions}), statedir.Memory())
		})
	}
}

func TestASecondRunWritesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, options := cold(t, "fattree3:6/cut=4", sim.Options{}), []string{"lmc 1", "no_clients_rereg TRUE"}
		mustOnce(t, f, statedir.Memory(), options...)
		written := sets(f, mad.AttrLFT, mad.AttrPortInfo, mad.AttrPKeyTable)
		mustOnce(t, f, statedir.Memory(), options...)
		if more := sets(f, mad.AttrLFT, mad.AttrPortInfo, mad.AttrPKeyTable) - written; more != 0 {
			t.Errorf("the second run sent %d Sets", more)
		}
	})
}

func TestLinksGetTheLesserOfBothEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		design := daemontest.Load(t, "fattree2:4")
		weak := design.Origin
		f := daemontest.NewFabric(t, design, sim.Options{Device: func(node int32, d *sim.Device) {
			if node == weak.Node {
				d.MTUCap, d.VLCap = 3, 2
			}
		}})
		mustOnce(t, f, statedir.Memory(), "subnet_prefix 0xfe80000000000007")
		for _, e := range []topology.End{weak, design.Port(weak).Peer} {
			if info := f.PortInfo(e); info.NeighborMTU() != 3 || info.OperationalVLs() != 2 {
				t.Errorf("%v has MTU code %d and VL code %d", e, info.NeighborMTU(), info.OperationalVLs())
			}
		}
		if info := f.PortInfo(weak); info.Prefix() != 0xfe80000000000007 || info.SubnetTimeout() != 18 || f.PortInfo(design.Port(weak).Peer).HOQLife() != 16 {
			t.Errorf("the prefix or the timeouts are wrong: % x", info)
		}
	})
}

func TestExtendedSpeedsAreSeenOnSwitchesThatWithholdThem(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		design, ndr := daemontest.Load(t, "fattree2:4"), mad.Rate{Lanes: 4, Speed: mad.NDR}
		for i := range design.Nodes {
			for number := range design.Nodes[i].Ports {
				design.Nodes[i].Ports[number].Rate = ndr
			}
		}
		d := start(daemontest.NewFabric(t, design, sim.Options{Device: func(_ int32, d *sim.Device) { d.WithholdsSpeeds = true }}))
		d.WaitUp()
		for _, n := range d.Status.Subnet().Nodes {
			for number, p := range n.Ports {
				if p.Linked() && p.Info.Rate() != ndr {
					t.Errorf("%s port %d is reported as %v", n.Name(), number, p.Info.Rate())
				}
			}
		}
	})
}

func TestASilentNodeIsNamedAndTheRestComesUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := cold(t, "fattree2:4", sim.Options{})
		f.SetSilent(f.Node("node00005 HCA-1"), true)
		d, err := once(f, statedir.Memory())
		wantText(t, err, `"leaf-0-2"`, "port 2", "answers nothing")
		if d.Logged("SUBNET UP") > 0 || activeHosts(f) != 7 {
			t.Errorf("SUBNET UP was logged %d times, and %d of 7 other hosts are Active", d.Logged("SUBNET UP"), activeHosts(f))
		}
	})
}

func TestDuplicateGUIDsAreNamedAndTheRestComesUp(t *testing.T) {
	for _, c := range []struct {
		original, twin string
		active         int
	}{
		{"node00002 HCA-1", "node00007 HCA-1", 7},
		{"node00000 HCA-1", "node00007 HCA-1", 7},
		{"leaf-0-1", "leaf-0-3", 6},
		{"leaf-0-0", "leaf-0-3", 6},
		{"spine-0-0", "spine-0-1", 8},
	} {
		onFakeClock(t, c.original, func(t *testing.T) {
			named := cold(t, "fattree2:4", sim.Options{})
			original, twin := &named.Design.Nodes[named.Node(c.original)], &named.Design.Nodes[named.Node(c.twin)]
			twin.GUID, twin.Ports[0].GUID, twin.Ports[1].GUID = original.GUID, original.Ports[0].GUID, original.Ports[1].GUID
			f := daemontest.NewFabric(t, named.Design, sim.Options{})
			if _, err := once(f, statedir.Memory()); strings.Count(fmt.Sprint(err), "at route 0") != 2 {
				t.Errorf("the outcome does not name both routes: %v", err)
			}
			if got := activeHosts(f); got != c.active {
				t.Errorf("%d hosts are Active, want %d", got, c.active)
			}
		})
	}
}

func TestOnlyAnEnhancedPort0TakesTheLMC(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		design := daemontest.Load(t, "fattree2:4")
		for i := range design.Nodes {
			design.Nodes[i].EnhancedPort0 = strings.HasPrefix(design.Nodes[i].Description, "spine")
		}
		f := daemontest.NewFabric(t, design, sim.Options{})
		mustOnce(t, f, statedir.Memory(), "lmc 2", "lmc_esp0 TRUE")
		base, enhanced := f.PortInfo(f.End("leaf-0-0", 0)), f.PortInfo(f.End("spine-0-0", 0))
		if base.LMC() != 0 || enhanced.LMC() != 2 || f.PortInfo(design.Origin).LMC() != 2 || enhanced.State() != mad.Active {
			t.Errorf("LMCs are %d on a base port 0 and %d on an enhanced one, which is %s", base.LMC(), enhanced.LMC(), enhanced.State())
		}
	})
}

func TestStoredLIDsServeAColdFabricAndYieldToARunningOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, odd := cold(t, "fattree2:4", sim.Options{}), statedir.Memory()
		host := f.End("node00003 HCA-1", 1)
		if err := odd.SaveLIDs(map[uint64]statedir.LIDRange{f.Design.Port(host).GUID: {First: 700, Last: 700}}); err != nil {
			t.Fatal(err)
		}
		mustOnce(t, f, odd)
		want := lids(f)
		if want[host] != 700 {
			t.Fatalf("the stored LID 700 became %d", want[host])
		}

		stale := statedir.Memory()
		mustOnce(t, cold(t, "fattree2:4", sim.Options{}), stale)
		mustOnce(t, f, stale)
		if diff := cmp.Diff(want, lids(f)); diff != "" {
			t.Errorf("a stale file moved live LIDs:\n%s", diff)
		}

		restarted := cold(t, "fattree2:4", sim.Options{})
		mustOnce(t, restarted, stale)
		if diff := cmp.Diff(want, lids(restarted)); diff != "" {
			t.Errorf("the LIDs did not survive a power cut:\n%s", diff)
		}
	})
}

func TestOneLIDTooManyLeavesOnePortDown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := cold(t, "fattree2:4", sim.Options{Device: func(_ int32, d *sim.Device) { d.LinearCap = 14 }})
		_, err := once(f, statedir.Memory())
		wantText(t, err, "needs 14 LIDs", "holds 13")
		if got := activeHosts(f); got != 7 {
			t.Errorf("%d of 8 hosts are Active", got)
		}
	})
}

func TestNodesBeyond63HopsAreReported(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := cold(t, "torus:140,1,1,1", sim.Options{})
		_, err := once(f, statedir.Memory())
		wantText(t, err, "more than 63 hops")
		if got := activeHosts(f); got != 2*61+1 {
			t.Errorf("%d hosts are Active", got)
		}
	})
}

func TestMalformedAndUnexpectedMADsAreCountedAndDropped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := cold(t, "fattree2:4", sim.Options{})
		response := make(mad.MAD, mad.Size)
		response.Init(mad.ClassDirected, mad.GetResp, mad.AttrPortInfo, 0)
		tooManyHops := append(mad.MAD{}, response...)
		tooManyHops[7] = 200
		junk := []mad.MAD{{}, {1, 2, 3}, response[:100], make(mad.MAD, mad.Size), tooManyHops, response}
		f.Wrap = func(inner hw.Transport) hw.Transport { return &babbling{inner, junk} }
		d := start(f)
		d.WaitUp()
		f.Verify()
		if got := counter(t, d, "weft_mads_discarded_total"); got != float64(len(junk)) {
			t.Errorf("%v of %d were counted", got, len(junk))
		}
	})
}

// babbling delivers some junk before the real packets.
type babbling struct {
	hw.Transport
	junk []mad.MAD
}

func (b *babbling) Receive(packets []hw.Packet) (int, error) {
	if len(b.junk) == 0 {
		return b.Transport.Receive(packets)
	}
	packets[0], b.junk = hw.Packet{MAD: append(mad.MAD{}, b.junk[0]...)}, b.junk[1:]
	return 1, nil
}

func counter(t *testing.T, d *daemontest.Daemon, name string) float64 {
	families, err := d.Metrics.Registry.Gather()
	for _, family := range families {
		if family.GetName() == name {
			return family.GetMetric()[0].GetCounter().GetValue()
		}
	}
	t.Fatalf("no counter %s: %v", name, err)
	return 0
}
