package policy_test

import (
	"fmt"
	"testing"
	"testing/synctest"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/hw/sim"
	"github.com/weft-sm/weft/hw/topology"
	"github.com/weft-sm/weft/internal/policy/partition"
	"github.com/weft-sm/weft/internal/subnet"
)

var laneOptions = []string{
	"qos TRUE", "qos_sl2vl 0,1,2,15,9", "qos_ca_sl2vl 0,3,2,1", "qos_vlarb_low 1:10,6:20", "qos_swe_high_limit 7", "qos_ca_max_vls 3",
}

// wantLanes checks every linked port against laneOptions, on the device and in the published subnet.
func (s *site) wantLanes() {
	s.t.Helper()
	net := s.manager.Status.Subnet()
	for i, node := range net.Nodes {
		for number := range node.Ports {
			port := &node.Ports[number]
			if !port.Linked() {
				continue
			}
			at, inputs, modifier := s.End(node.Description, uint8(number)), len(node.Ports), uint32(number)
			want := "012f100000000000 010a0614 limit 7 VLs 8"
			switch {
			case !node.IsSwitch():
				want, inputs, modifier = "0321000000000000 010a0214 limit 0 VLs 4", 1, 0
			case !net.Nodes[port.Peer.Node].IsSwitch():
				want = "012f100000000000 010a0214 limit 7 VLs 4"
			}
			for in := range inputs {
				table, info := [8]byte(s.Read(at, mad.AttrSLToVL, uint32(in)<<8|modifier)[:]), s.PortInfo(at)
				got := fmt.Sprintf("%x %x limit %d VLs %d", table, s.Read(at, mad.AttrVLArbitration, 1<<16|modifier)[:4], info.VLHighLimit(), mad.Lanes(info.OperationalVLs()))
				if recorded, _ := port.QoS.From(uint8(in)); got != want || recorded != table {
					s.t.Fatalf("%s from %d holds %s and is recorded as %x, want %s", net.PortName(topology.End{Node: int32(i), Port: uint8(number)}), in, got, recorded, want)
				}
			}
		}
	}
}

func laneSets(sent map[string]int) int { return sent["Set SLToVL"] + sent["Set VLArbitration"] }

func TestQoSTablesAreWrittenOnceAndAfterEachReset(t *testing.T) {
	onSite(t, sim.Options{}, func(t *testing.T, s *site) {
		cold := s.smps(func() { s.start(partition.OpenRule, laneOptions...) })
		if s.wantLanes(); cold["Get SLToVL"] > cold["Set SLToVL"]/4 {
			t.Errorf("a cold start sent %v", cold)
		}
		if sent := s.smps(func() { s.reload(partition.OpenRule) }); len(sent) > 0 {
			t.Errorf("a reload without a change sent %v", sent)
		}
		if sent := s.smps(func() { s.start(partition.OpenRule, laneOptions...) }); laneSets(sent) > 0 {
			t.Errorf("a new master sent %v", sent)
		}
		s.wantLanes()

		s.Reboot(s.facing(4).Node)
		s.manager.Until("the switch is back", func() bool { return s.Audit(s.Design.Origin) == nil })
		s.manager.WaitUp()
		s.wantLanes()
	})
}

func TestQoSTablesArriveUnderLoss(t *testing.T) {
	onSite(t, sim.Options{Seed: 1, Conditions: sim.Conditions{Loss: 0.2}}, func(t *testing.T, s *site) {
		s.Filter(func(at topology.End, m mad.MAD) bool { return m.Attr() == mad.AttrSLToVL && doomed(1, at, m) })
		s.write(partition.OpenRule)
		s.launch(laneOptions...)
		s.manager.Until("the sweep has failed", func() bool { return s.faults("qos") != "" })
		s.Filter(nil)
		s.manager.WaitUp()
		s.wantLanes()
	})
}

func TestOptimizedMappingSavesSMPs(t *testing.T) {
	sets := map[string]int{}
	for _, optimized := range []string{"FALSE", "TRUE"} {
		onSite(t, sim.Options{}, func(t *testing.T, s *site) {
			sets[optimized] = s.smps(func() { s.start(partition.OpenRule, append(laneOptions, "use_optimized_slvl "+optimized)...) })["Set SLToVL"]
			s.wantLanes()
		})
	}
	if sets["TRUE"]*3 > sets["FALSE"] {
		t.Error(sets)
	}
}

func TestNoLaneTableIsTouchedWithoutQoS(t *testing.T) {
	onSite(t, sim.Options{}, func(t *testing.T, s *site) {
		if sent := s.smps(func() { s.start(partition.OpenRule) }); laneSets(sent)+sent["Get SLToVL"]+sent["Get VLArbitration"] > 0 {
			t.Error(sent)
		}
	})
}

func TestAnEnginesLanesAreWrittenWithOrWithoutQoS(t *testing.T) {
	for _, qos := range []string{"qos FALSE", "qos TRUE"} {
		synctest.Test(t, func(t *testing.T) {
			s := newSite(t, "torus:5,5,1,1", sim.Options{})
			s.start(partition.OpenRule, "routing_vls 8", qos)
			net := s.manager.Status.Subnet()
			if net.Plan.VLs() < 2 {
				t.Fatal("the plan has no lanes")
			}
			for i, node := range net.Switches() {
				for out := range node.Ports {
					if node.Ports[out].Linked() {
						s.wantPlannedLanes(net, topology.End{Node: i, Port: uint8(out)})
					}
				}
			}
		})
	}
}

func (s *site) wantPlannedLanes(net *subnet.Subnet, e topology.End) {
	s.t.Helper()
	node := net.Nodes[e.Node]
	at := s.End(node.Description, e.Port)
	low, high := s.Read(at, mad.AttrVLArbitration, 1<<16|uint32(e.Port)), s.Read(at, mad.AttrVLArbitration, 3<<16|uint32(e.Port))
	for in := range node.Ports {
		want, _ := net.Plan.SLToVL(e.Node, uint8(in), e.Port)
		got := s.Read(at, mad.AttrSLToVL, uint32(in)<<8|uint32(e.Port))
		for sl, vl := range want {
			if got[sl/2]>>(4-sl%2*4)&0xf != vl || low[2*vl] != vl || low[2*vl+1]|high[2*vl+1] == 0 {
				s.t.Fatalf("%s from %d: SL %d is not served on VL %d: %x", net.PortName(e), in, sl, vl, got[:8])
			}
		}
	}
}
