package actors_test

import (
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/weft-sm/weft/hw"
	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/hw/sim"
	"github.com/weft-sm/weft/hw/topology"
	"github.com/weft-sm/weft/internal/state/statedir"
	"github.com/weft-sm/weft/internal/testkit/daemontest"
	"github.com/weft-sm/weft/internal/testkit/judge"
	"github.com/weft-sm/weft/internal/testkit/simhost"
)

// A backlog counts the SMPs that the kernel has held back.
type backlog struct {
	hw.Transport
	mu   sync.Mutex
	sent map[uint32]time.Time
	held int
}

func (b *backlog) Send(packets []hw.Packet) error {
	b.mu.Lock()
	for _, p := range packets {
		b.sent[uint32(p.MAD.TID())] = time.Now()
	}
	b.mu.Unlock()
	return b.Transport.Send(packets)
}

func (b *backlog) departs(_ topology.End, m mad.MAD) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if m.Class() == mad.ClassDirected && !m.Returning() && time.Since(b.sent[uint32(m.TID())]) > 0 {
		b.held++
	}
}

// onANewKernel returns a fabric whose managers fail the test if they fill the kernel's window.
func onANewKernel(t *testing.T, spec string) *daemontest.Fabric {
	b := &backlog{sent: map[uint32]time.Time{}}
	f := cold(t, spec, sim.Options{KernelWindow: true, Observe: b.departs})
	f.Wrap = func(inner hw.Transport) hw.Transport {
		b.Transport = inner
		return b
	}
	t.Cleanup(func() {
		if b.held > 0 {
			t.Errorf("the kernel has held back %d SMPs", b.held)
		}
	})
	return f
}

func firstSweep(d *daemontest.Daemon) {
	d.Until("the first sweep ends", func() bool { return len(d.Status.Sweeps()) > 0 })
}

func TestDeadDevicesNeverFillTheKernelsWindow(t *testing.T) {
	t.Parallel()
	onFakeClock(t, "a spine", func(t *testing.T) {
		f := onANewKernel(t, "fattree2:48")
		f.SetSilent(f.Node("spine-0-5"), true)
		firstSweep(start(f))
		if got := activeHosts(f); got != 1152 {
			t.Errorf("%d of 1,152 hosts are Active", got)
		}
	})
	for name, atOnce := range map[string]bool{"300 hosts from the start": true, "300 hosts later": false} {
		onFakeClock(t, name, func(t *testing.T) {
			if testing.Short() && !atOnce {
				t.Skip("the same from the start is enough with -short")
			}
			f := onANewKernel(t, "fattree2:32")
			var healthy []topology.End
			hang := func() {
				for i, host := range simhost.Adapters(f.Design) {
					if i%5 >= 2 && i < 500 {
						f.SetSilent(host.Node, true)
					} else {
						healthy = append(healthy, host)
					}
				}
			}
			if atOnce {
				hang()
			}
			d := start(f)
			if firstSweep(d); !atOnce {
				hang()
				f.Reboot(healthy[101].Node)
				wantText(t, d.Resweep(t.Context(), false), "node00", "and 299 more")
			}
			s := judge.Read(f.Fabric)
			if cut := slices.DeleteFunc(healthy[1:], func(e topology.End) bool { return s.Delivers(f.Design.Origin, e, 0xffff) }); len(cut) > 0 {
				t.Errorf("%d healthy hosts are not up", len(cut))
			}
		})
	}
}

func TestAHungAdapterFailsOnlyTheReloadsThatConcernIt(t *testing.T) {
	const hung = 9
	for _, since := range []string{"before bring-up", "it was up", "before a restart"} {
		onFakeClock(t, "since "+since, func(t *testing.T) {
			f, state := cold(t, smallTree, wired), statedir.Memory()
			file := tenants{red: {1}, blue: {2}}.save(t, f, "")
			f.SetSilent(hostPort(f, hung).Node, since == "before bring-up")
			d := f.Start(f.Design.Origin, state, file)
			firstSweep(d)
			if f.SetSilent(hostPort(f, hung).Node, true); since == "before a restart" {
				d.Stop()
				d = f.Start(f.Design.Origin, state, file)
				firstSweep(d)
			}
			wantText(t, d.Resweep(t.Context(), false), "no answer")
			for _, policy := range []tenants{{red: {1, 8}, blue: {2}}, {red: {1}, blue: {2, 8}}, {red: {1}, blue: {2, 8}}} {
				policy.save(t, f, file)
				must(t, d.Reload(t.Context()))
				must(t, judge.Read(f.Fabric).Keys(hostPort(f, 8), policy.keys(8)))
				if s := d.Status.State(); s.Up || !s.Routed {
					t.Errorf("up is %t and routed %t", s.Up, s.Routed)
				}
				pass(3 * time.Second)
			}
			last := tenants{red: {1, hung}, blue: {2, 8}}
			if last.save(t, f, file); since == "it was up" { // otherwise nothing shows which host it is
				wantText(t, d.Reload(t.Context()), "node00009")
			} else {
				must(t, d.Reload(t.Context()))
			}
			f.SetSilent(hostPort(f, hung).Node, false)
			pass(time.Minute)
			f.Verify()
			must(t, last.inForce(f, f.Design.Origin))
		})
	}
}

func TestANodeThatGivesNoNameIsManagedWithoutOne(t *testing.T) {
	for _, name := range []string{"leaf-0-2", "node00009 HCA-1"} {
		onFakeClock(t, name, func(t *testing.T) {
			f := cold(t, smallTree, sim.Options{})
			node := f.Node(name)
			f.Filter(func(at topology.End, m mad.MAD) bool { return at.Node == node && m.Attr() == mad.AttrNodeDescription })
			mustOnce(t, f, statedir.Memory())
		})
	}
}

func TestAnEnhancedPort0ThatIsNotReady(t *testing.T) {
	for name, c := range map[string]struct {
		boot func(*mad.PortInfo)
		want mad.PortState
	}{
		"Down":             {func(p *mad.PortInfo) { p.SetState(mad.Down) }, mad.Down},
		"with no MTU":      {func(p *mad.PortInfo) { p.SetNeighborMTU(0); p.SetOperationalVLs(0) }, mad.Active},
		"with a small MTU": {func(p *mad.PortInfo) { p.SetNeighborMTU(1) }, mad.Active},
	} {
		onFakeClock(t, name, func(t *testing.T) {
			design := daemontest.Load(t, smallTree)
			for i := range design.Nodes {
				design.Nodes[i].EnhancedPort0 = design.Nodes[i].Type == mad.Switch
			}
			f := daemontest.NewFabric(t, design, bootingPorts(func(at topology.End, p *mad.PortInfo) {
				if at.Port == 0 {
					c.boot(p)
				}
			}))
			mustOnce(t, f, statedir.Memory())
			if p := f.PortInfo(f.End("leaf-0-2", 0)); p.State() != c.want || p.NeighborMTU() != p.MTUCap() || p.OperationalVLs() == 0 {
				t.Errorf("it is %s, with MTU code %d and VL code %d", p.State(), p.NeighborMTU(), p.OperationalVLs())
			}
		})
	}
}
