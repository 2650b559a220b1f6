package actors_test

import (
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/hw/sim"
	"github.com/weft-sm/weft/hw/topology"
	"github.com/weft-sm/weft/internal/state/statedir"
	"github.com/weft-sm/weft/internal/telemetry/status"
	"github.com/weft-sm/weft/internal/testkit/daemontest"
)

func placeAt(f *daemontest.Fabric, e topology.End) status.Place {
	return status.Place{GUID: f.Design.Nodes[e.Node].GUID, Port: e.Port}
}

func isOff(f *daemontest.Fabric, e topology.End) bool {
	return f.PortInfo(e).PhysicalState() == mad.PhysicalDisabled
}

func disable(t *testing.T, f *daemontest.Fabric, d *daemontest.Daemon, e topology.End) {
	t.Helper()
	if err := d.Disable(t.Context(), placeAt(f, e), "test", ""); err != nil || !isOff(f, e) {
		t.Fatalf("%v is not off: %v", e, err)
	}
}

func enable(t *testing.T, f *daemontest.Fabric, d *daemontest.Daemon, e topology.End) {
	t.Helper()
	if err := d.Enable(t.Context(), placeAt(f, e)); err != nil {
		t.Fatal(err)
	}
}

// watchSets calls a function with each Set of PortInfo that is about to reach a node.
func watchSets(f *daemontest.Fabric, see func(node int32, port uint8, info *mad.PortInfo)) {
	f.Filter(func(at topology.End, m mad.MAD) bool {
		if m.Class().IsSMP() && m.Method() == mad.Set && m.Attr() == mad.AttrPortInfo {
			see(at.Node, uint8(m.Modifier()), (*mad.PortInfo)(m.Data()))
		}
		return false
	})
}

// Among the cables are those that directed routes take, from their near and far ends.
func TestAnyTrunkIsDrainedBeforeItIsDisabledAndComesBack(t *testing.T) {
	for _, spec := range []string{"fattree2:4", "torus:3,3,1,1"} {
		onFakeClock(t, spec, func(t *testing.T) {
			f, d := daemontest.Up(t, spec)
			for _, first := range trunksOf(f)[:6] {
				for _, e := range []topology.End{first, f.Design.Port(first).Peer} {
					// No table may change once the link is down, and the link must not go down while a route needs it.
					f.OnTableWrite(func(_ int32, attr mad.Attr, _ uint32) {
						if err := f.Audit(f.Design.Origin); err != nil && spec == "fattree2:4" || attr == mad.AttrLFT && isOff(f, e) {
							t.Errorf("a table was written while %v is off, or %v", e, err)
						}
					})
					disable(t, f, d, e)
					f.Verify()
					if !d.Status.State().Up || len(d.Status.Faults()) > 0 || d.Metrics.Usage().Retries > 0 {
						t.Fatalf("disabling %v leaves %v, after %d retries", e, d.Status.Faults(), d.Metrics.Usage().Retries)
					}
					f.OnTableWrite(nil)
					enable(t, f, d, e)
					if pass(time.Minute); !carries(f, e) || len(d.Status.Faults())+len(d.Status.Missing())+len(d.Status.State().Disabled) > 0 {
						t.Fatalf("%v is not back: %v", e, d.Status.Faults())
					}
				}
			}
		})
	}
}

func TestADisabledPortStaysOffThroughRebootsAndRestarts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, state := cold(t, "fattree2:4", sim.Options{}), statedir.Memory()
		d := f.Start(f.Design.Origin, state)
		d.WaitUp()
		host, trunk := f.End("leaf-0-2", 1), f.End("leaf-0-2", 3)
		if err := d.SetSweeping(t.Context(), false); err != nil {
			t.Fatal(err)
		}
		disable(t, f, d, host)
		disable(t, f, d, trunk)
		watchSets(f, func(node int32, port uint8, info *mad.PortInfo) {
			if e := (topology.End{Node: node, Port: port}); (e == host || e == trunk) && info.State() >= mad.Armed {
				t.Errorf("%v was taken to %v", e, info.State())
			}
		})
		for round := range 5 {
			if round%2 == 0 {
				d.Stop()
			}
			if f.Reboot(host.Node); isOff(f, host) {
				t.Fatal("the reboot has not enabled it")
			}
			if round%2 == 0 {
				d = f.Start(f.Design.Origin, state)
			}
			if pass(time.Second); !isOff(f, host) || !isOff(f, trunk) || !d.Status.State().Up || len(d.Status.Faults()) > 0 {
				t.Fatalf("round %d leaves %v", round, d.Status.Faults())
			}
			f.Verify()
		}
		f.Filter(nil)

		// Its switch is out of reach when it is enabled, and the manager restarts before that is back.
		f.Cut(f.End("leaf-0-2", 4))
		pass(time.Second)
		enable(t, f, d, host)
		d.Stop()
		f.Restore(f.End("leaf-0-2", 4))
		d = f.Start(f.Design.Origin, state)
		if pass(time.Second); f.PortInfo(host).State() != mad.Active || !isOff(f, trunk) || len(d.Status.State().Disabled) != 1 {
			t.Errorf("the host's port is %v", f.PortInfo(host).State())
		}

		// It is not disabled again while its switch has no other way.
		f.Cut(f.End("leaf-0-2", 4))
		f.Reboot(trunk.Node)
		pass(time.Minute)
		wantText(t, faultOf(d, "not_disabled"), "last way to its switch")
		f.Verify()
		f.Restore(f.End("leaf-0-2", 4))
		if pass(time.Second); !isOff(f, trunk) || len(d.Status.Faults()) > 0 {
			t.Errorf("with another way back, the faults are %v", d.Status.Faults())
		}
		f.Verify()
	})
}

func TestDisablingAHeldCableDoesNotReleaseIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, d := polled(t, "fattree2:4")
		e := f.End("leaf-0-1", 3)
		addErrors(t, f, e)
		pass(10 * time.Second)
		disable(t, f, d, e)
		pass(time.Second)
		sweeps := d.Status.Sweeps()
		if last := sweeps[len(sweeps)-1]; strings.Contains(last.Cause, "failed") || slices.ContainsFunc(d.Status.Events(0), func(e status.Event) bool { return e.Kind == "released" }) {
			t.Errorf("the last sweep is for %q, after %v", last.Cause, d.Status.Events(0))
		}
	})
}

func TestDisabledPortsTheCablingAndHoldsOutlastAFailover(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCloud(t)
		off, cut, bad := c.Design.Port(hostPort(c.Fabric, 8)).Peer, c.End("leaf-0-1", 5), c.End("leaf-0-3", 6)
		disable(t, c.Fabric, c.master.Daemon, off)
		c.Cut(cut)
		repeatTrap(c.Fabric, bad, mad.TrapLinkIntegrity, 10)
		pass(time.Minute)
		missing := c.master.Status.Missing()
		c.master.Stop()
		c.standby.await(mad.SMMaster)
		c.Reboot(off.Node)
		pass(time.Minute)
		if got := c.standby.Status.Missing(); len(missing) != 2 || !sameCables(got[:1], missing[:1]) || len(got) != 2 || !isOff(c.Fabric, off) || carries(c.Fabric, bad) {
			t.Errorf("%v has become %v, and the faults are %v", missing, got, c.standby.Status.Faults())
		}
		enable(t, c.Fabric, c.standby.Daemon, off)
		if pass(time.Second); c.PortInfo(off).State() != mad.Active {
			t.Error("the new master cannot enable it")
		}
	})
}

func TestABabblingPortIsDisabledOnlyByThatPolicy(t *testing.T) {
	for _, policy := range []string{"TRUE", "FALSE"} {
		onFakeClock(t, policy, func(t *testing.T) {
			f, d := daemontest.Up(t, "fattree2:4", "babbling_port_policy "+policy)
			f.Cut(f.End("leaf-0-3", 3))
			pass(time.Second)
			host := f.End("node00003 HCA-1", 1)
			for _, c := range []struct {
				sender, port topology.End
				off          bool
			}{
				{host, f.Design.Port(host).Peer, true}, {f.End("spine-0-0", 3), f.End("spine-0-0", 3), true},
				{f.End("spine-0-1", 4), f.End("spine-0-1", 4), false}, {f.Design.Port(f.Design.Origin).Peer, f.Design.Port(f.Design.Origin).Peer, false},
			} {
				if repeatTrap(f, c.sender, mad.TrapLinkIntegrity, 249); isOff(f, c.port) {
					t.Errorf("%v is off too soon", c.port)
				}
				if repeatTrap(f, c.sender, mad.TrapBufferOverrun, 1); isOff(f, c.port) != (c.off && policy == "TRUE") {
					t.Errorf("%v is off: %t", c.port, isOff(f, c.port))
				}
			}
			if f.Verify(); !d.Status.State().Up {
				t.Error(d.Status.Faults())
			}
		})
	}
}
