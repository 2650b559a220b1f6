package actors_test

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/weft-sm/weft/hw"
	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/hw/sim"
	"github.com/weft-sm/weft/hw/topology"
	"github.com/weft-sm/weft/internal/process"
	"github.com/weft-sm/weft/internal/sm/discovery"
	"github.com/weft-sm/weft/internal/state/statedir"
	"github.com/weft-sm/weft/internal/testkit/daemontest"
)

func allSets(f *daemontest.Fabric) (n int) {
	for kind, count := range f.Counts() {
		if kind.Method == mad.Set {
			n += count
		}
	}
	return n
}

func TestPlanesAreRefusedBeforeTheFirstSet(t *testing.T) {
	for _, host := range []string{"node00000 HCA-1", "node00001 HCA-1", "node00015 HCA-1"} {
		for _, before := range []string{"cold", "abandoned", "managed"} {
			onFakeClock(t, host+" "+before, func(t *testing.T) {
				f := cold(t, "fattree3:4", sim.Options{})
				if before != "cold" {
					other := f.Start(hostPort(f, 5), statedir.Memory())
					if other.WaitUp(); before == "abandoned" {
						other.Stop()
					}
				}
				f.SetPlanarized(f.Node(host))
				written := allSets(f)
				err := <-start(f, "sm_priority 9").Ended()
				if wantText(t, err, host); !errors.Is(err, discovery.ErrPlanarized) || allSets(f) != written {
					t.Errorf("%d Sets were sent, and the manager ended with: %v", allSets(f)-written, err)
				}
			})
		}
	}
}

func TestAPlanarizedNewcomerHoldsUpNobody(t *testing.T) {
	onFakeClock(t, "", func(t *testing.T) {
		f, state := cold(t, "fattree2:4", sim.Options{}), statedir.Memory()
		d, newcomer := f.Start(f.Design.Origin, state), hostPort(f, 3)
		d.WaitUp()
		f.SetPlanarized(newcomer.Node)
		f.Reboot(newcomer.Node)
		for _, next := range []func(){
			func() {},
			func() { d.Stop(); d = f.Start(hostPort(f, 6), statedir.Memory()) }, // another manager
			func() { // this one, after a power cut
				d.Stop()
				for node := range f.Design.Nodes {
					f.Reboot(int32(node))
				}
				d = f.Start(f.Design.Origin, state)
			},
		} {
			next()
			pass(time.Second)
			wantText(t, faultOf(d, "planarized"), "node00003")
			if f.PortInfo(newcomer).LID() != 0 || activeHosts(f) != 7 || d.Status.State().SM != mad.SMMaster {
				t.Fatalf("it has LID %d, and %d hosts are Active", f.PortInfo(newcomer).LID(), activeHosts(f))
			}
		}
	})
}

type planes struct{ hw.Transport }

func (planes) LocalPort() hw.LocalPort { return hw.LocalPort{Name: "smi0 port 1", Planes: 4} }
func (planes) Close() error            { return nil }

func TestALocalPortWithPlanesIsRefusedBeforeIsSM(t *testing.T) {
	_, err := process.OpenPort(func() (hw.Transport, error) { return planes{}, nil })
	wantText(t, err, "smi0 port 1", "4 planes")
}

func TestNoTableIsBelievedUnderAdaptiveRouting(t *testing.T) {
	for _, stays := range []bool{false, true} {
		for _, every := range []int{1, 3} {
			onFakeClock(t, fmt.Sprint(stays, every), func(t *testing.T) {
				f := cold(t, "fattree3:8", sim.Options{})
				mustOnce(t, f, statedir.Memory())
				written := map[int32]int{}
				for i, n := range f.Design.Nodes {
					if n.Type == mad.Switch && i%every == 0 {
						f.SetAdaptive(int32(i), stays)
						written[int32(i)] = 0
					}
				}
				f.Filter(func(at topology.End, m mad.MAD) bool {
					if _, adaptive := written[at.Node]; adaptive && m.Attr() == mad.AttrLFT && m.Method() == mad.Set {
						written[at.Node] |= 1 << m.Modifier()
					} else if adaptive && m.Attr() == mad.AttrLFT && m.Method() == mad.Get && (stays || written[at.Node] == 0) {
						t.Errorf("the LFT of node %d is read", at.Node)
					}
					return false
				})
				d := start(f)
				d.WaitUp()
				f.Verify()
				for node, blocks := range written {
					if blocks != 1<<(len(f.LFT(node))/mad.LFTBlockSize)-1 {
						t.Errorf("node %d got the blocks %b", node, blocks)
					}
				}
				if d.Logged("has adaptive routing") == 0 || (faultOf(d, "adaptive_routing") != "") != stays {
					t.Errorf("the faults are %v", d.Status.Faults())
				}
				pass(time.Minute)
				before := sets(f, mad.AttrLFT)
				if pass(5 * time.Minute); sets(f, mad.AttrLFT) != before || d.Logged("is not as it was written") > 0 {
					t.Error("the background check believes what it reads")
				}
			})
		}
	}
}

func TestVendorMADsGoOnlyToKnownDevicesAndNeedNoAnswer(t *testing.T) {
	onFakeClock(t, "", func(t *testing.T) {
		design := daemontest.Load(t, "fattree2:4")
		for i := range design.Nodes {
			switch n := &design.Nodes[i]; {
			case i%3 == 0:
				n.VendorID = 0x1175
			case i%3 == 1:
				n.DeviceID = 0x673c
			case n.Type == mad.Adapter:
				n.DeviceID = mad.DeviceConnectX8
			default:
				n.DeviceID = mad.DeviceQuantum3
			}
		}
		f, asked := daemontest.NewFabric(t, design, sim.Options{}), 0
		f.Filter(func(at topology.End, m mad.MAD) bool {
			vendors := m.Class().IsSMP() && m.Attr() >= 0xff00 && m.Attr() != mad.AttrExtendedPortInfo
			if vendors {
				if asked++; at.Node%3 != 2 || m.Attr() != mad.AttrGeneralInfo {
					t.Errorf("node %d is sent %v", at.Node, m.Attr())
				}
			}
			return vendors
		})
		d := start(f)
		d.WaitUp()
		f.Verify()
		if wantText(t, faultOf(d, "xdr"), "such switches: 2"); asked == 0 || len(d.Status.Faults()) != 1 {
			t.Errorf("%d were asked, and the faults are %v", asked, d.Status.Faults())
		}
		asked = 0
		if must(t, d.Resweep(t.Context(), false)); asked > 0 {
			t.Errorf("a later sweep waits for %d questions that go unanswered", asked)
		}
	})
}
