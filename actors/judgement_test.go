package actors_test

import (
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weft-sm/weft/hw"
	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/hw/sim"
	"github.com/weft-sm/weft/hw/topology"
	"github.com/weft-sm/weft/internal/testkit/daemontest"
	"github.com/weft-sm/weft/internal/testkit/judge"
)

// polled brings up a fabric whose counters are polled every ten seconds, and waits for the first poll.
func polled(t *testing.T, spec string, options ...string) (*daemontest.Fabric, *daemontest.Daemon) {
	f, d := daemontest.Up(t, spec, append([]string{"perfmgr TRUE", "perfmgr_sweep_time_s 10", "link_clean_time 60"}, options...)...)
	pass(time.Second)
	return f, d
}

func addErrors(t *testing.T, f *daemontest.Fabric, ports ...topology.End) {
	t.Helper()
	for _, e := range ports {
		if err := f.AddToCounter(e, "SymbolErrorCounter", 1000); err != nil {
			t.Fatal(err)
		}
	}
}

// repeatTrap gives each trap time to be repressed.
func repeatTrap(f *daemontest.Fabric, at topology.End, number uint16, times int) {
	for range times {
		f.Trap(at, number)
		pass(100 * time.Millisecond)
	}
}

// trunksOf lists the ports of a design that lead from a switch to another, by the lower node's end.
func trunksOf(f *daemontest.Fabric) (ports []topology.End) {
	for i, n := range f.Design.Nodes {
		for number, p := range n.Ports {
			if p.Linked() && n.Type == mad.Switch && f.Design.Nodes[p.Peer.Node].Type == mad.Switch && p.Peer.Node > int32(i) {
				ports = append(ports, topology.End{Node: int32(i), Port: uint8(number)})
			}
		}
	}
	return ports
}

// neverBroken fails the test if any table write leaves a route that does not arrive.
func neverBroken(t *testing.T, f *daemontest.Fabric) {
	f.OnTableWrite(func(int32, mad.Attr, uint32) {
		if err := f.Audit(f.Design.Origin); err != nil {
			t.Errorf("after a table write, %v", err)
		}
	})
}

func TestABadLinkIsHeldOutAndComesBackOnceItIsClean(t *testing.T) {
	trapping := func(number uint16) func(*testing.T, *daemontest.Fabric, topology.End) {
		return func(t *testing.T, f *daemontest.Fabric, e topology.End) {
			if repeatTrap(f, e, number, 9); !carries(f, e) {
				t.Error("nine traps have held it out")
			}
			repeatTrap(f, e, number, 1)
		}
	}
	for name, c := range map[string]struct {
		harm           func(*testing.T, *daemontest.Fabric, topology.End)
		kind, evidence string
	}{
		"errors":   {func(t *testing.T, f *daemontest.Fabric, e topology.End) { addErrors(t, f, e) }, "link_errors", "SymbolErrorCounter +1000"},
		"trap 129": {trapping(mad.TrapLinkIntegrity), "link_traps", "10 traps in a row, the last for physical errors"},
		"trap 130": {trapping(mad.TrapBufferOverrun), "link_traps", "buffer overruns"},
		"trap 131": {trapping(mad.TrapFlowControl), "link_traps", "flow control"},
	} {
		onFakeClock(t, name, func(t *testing.T) {
			f, d := polled(t, "fattree2:4")
			e := f.End("spine-0-1", 3)
			neverBroken(t, f)
			for _, clean := range []time.Duration{time.Minute, 2 * time.Minute} { // a relapse doubles it
				c.harm(t, f, e)
				pass(11 * time.Second)
				wantText(t, faultOf(d, c.kind), `"spine-0-1"`, "port 3", `"leaf-0-2"`, c.evidence, "held out of routing")
				if pass(clean - 15*time.Second); carries(f, e) {
					t.Fatalf("it carries routes within %v", clean)
				}
				if pass(25 * time.Second); !carries(f, e) || len(d.Status.Faults())+len(d.Status.State().Held) > 0 {
					t.Fatalf("it is not back after %v: %v", clean, d.Status.Faults())
				}
			}
		})
	}
}

func TestADegradedLinkIsHeldOutUntilItHasItsRate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, d := daemontest.Up(t, "fattree2:8")
		e, full := f.End("leaf-0-1", 5), f.PortInfo(f.Design.Origin).Rate()
		f.Degrade(e, mad.Rate{Lanes: 1, Speed: mad.SDR})
		if pass(time.Hour); carries(f, e) {
			t.Error("it carries routes")
		}
		wantText(t, faultOf(d, "degraded_link"), "runs at 1xSDR", "held out of routing")
		f.Degrade(e, full)
		if pass(10 * time.Second); !carries(f, e) || len(d.Status.Faults()) > 0 {
			t.Errorf("it is not back: %v", d.Status.Faults())
		}
		// Where all are as slow, holding one would only load the others.
		for port := range uint8(4) {
			f.Degrade(f.End("leaf-0-2", 5+port), mad.Rate{Lanes: 4, Speed: mad.SDR})
		}
		if pass(10 * time.Second); len(d.Status.State().Held) > 0 {
			t.Errorf("held: %v", d.Status.State().Held)
		}
		wantText(t, faultOf(d, "degraded_link"), "no faster cable")
		f.Verify()
	})
}

func TestHoldsStayWithinTheirLimitAndCutNothingOff(t *testing.T) {
	for _, c := range []struct {
		spec, option string
		// most is the number of any switch's cables that may be held.
		most int
	}{
		{"fattree2:16", "max_held_percent 25", 4}, {"fattree2:4", "max_held_percent 25", 1}, {"fattree2:4", "max_held_percent 0", 0},
		{"fattree3:4", "max_held_percent 100", 3}, {"torus:4,4,1,1", "max_held_percent 100", 3}, {"torus:6,1,1,2", "routing_engine auto", 1},
		{"fattree3:4", "routing_engine updn,no_fallback", 1}, {"dragonfly:3,1,1", "routing_vls 4", 1},
	} {
		onFakeClock(t, c.spec+" "+c.option, func(t *testing.T) {
			f, d := polled(t, c.spec, c.option)
			var written int
			for round := range 6 {
				addErrors(t, f, trunksOf(f)...)
				if pass(10 * time.Second); round == 1 {
					written = sets(f, mad.AttrLFT)
				}
				f.Verify()
			}
			held, perSwitch := d.Status.State().Held, map[int32]int{}
			for _, e := range trunksOf(f) {
				for _, end := range []topology.End{e, f.Design.Port(e).Peer} {
					for _, hold := range held {
						if hold.GUID == f.Design.Nodes[end.Node].GUID && hold.Port == end.Port {
							perSwitch[e.Node]++
							perSwitch[f.Design.Port(e).Peer.Node]++
							if carries(f, e) {
								t.Errorf("%v is held, and carries routes", e)
							}
						}
					}
				}
			}
			for node, count := range perSwitch {
				if count > c.most {
					t.Errorf("%s has %d cables held", f.Design.Nodes[node].Description, count)
				}
			}
			if (len(held) == 0) != (c.most == 0) || sets(f, mad.AttrLFT) != written || !d.Status.State().Up {
				t.Errorf("%d cables are held, and the same errors caused %d more writes", len(held), sets(f, mad.AttrLFT)-written)
			}
			if err := judge.Read(f.Fabric).CreditLoop(nil, nil, nil); err != nil && c.option != "routing_vls 4" {
				t.Error(err)
			}
		})
	}
}

func TestAHeldLinkIsUsedAgainWhenItIsTheLastWay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, d := polled(t, "fattree2:4")
		addErrors(t, f, f.End("leaf-0-1", 3))
		pass(10 * time.Second)
		f.Cut(f.End("leaf-0-1", 4))
		pass(time.Second)
		f.Verify()
		wantText(t, faultOf(d, "link_errors"), "stays in use", "last way")
	})
}

func TestARepairedCableIsNoErrorAndBuriesNone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, d := polled(t, "fattree2:4", "perfmgr_sweep_time_s 180")
		repaired, host := f.End("leaf-0-1", 3), f.End("node00005 HCA-1", 1)
		for range 2 {
			f.Cut(repaired)
			f.Reboot(host.Node)
			addErrors(t, f, repaired, f.Design.Port(host).Peer) // as a link does while its plug is pulled
			pass(time.Second)
			f.Restore(repaired)
			pass(5 * time.Second)
		}
		if pass(10 * time.Minute); len(d.Status.Faults())+len(d.Status.State().Suspects) > 0 {
			t.Errorf("the bounces left %v", d.Status.Faults())
		}
		// What follows a bounce counts, even before the next poll.
		f.Cut(repaired)
		f.Restore(repaired)
		pass(5 * time.Second)
		addErrors(t, f, repaired)
		if pass(3 * time.Minute); len(d.Status.Faults()) != 1 || strings.Contains(faultOf(d, "link_errors"), "LinkDowned") {
			t.Errorf("real errors left %v", d.Status.Faults())
		}
	})
}

// forgeTraps has a host send traps about any port, many times over.
func forgeTraps(t *testing.T, f *daemontest.Fabric, host topology.End, lid uint16, port uint8) {
	transport, err := f.Attach(host)
	if err != nil {
		t.Fatal(err)
	}
	defer transport.Close()
	for i := range 300 {
		p := hw.Packet{MAD: make(mad.MAD, mad.Size), Peer: hw.Address{LID: f.PortInfo(host).SMLID()}}
		p.MAD.Init(mad.ClassLIDRouted, mad.Trap, mad.AttrNotice, 0)
		notice := mad.NewNotice(1, uint8(mad.Switch), mad.TrapLinkIntegrity+uint16(i%3), lid)
		copy(notice.Details()[2:], []byte{byte(lid >> 8), byte(lid), port})
		*p.MAD.Data() = notice
		if err := transport.Send([]hw.Packet{p}); err != nil {
			t.Fatal(err)
		}
		pass(10 * time.Millisecond)
	}
}

// A rewriter changes the traps that arrive, into what other ways of sending them would give.
type rewriter struct {
	hw.Transport
	rewrite func(*hw.Packet)
}

func (r rewriter) Receive(packets []hw.Packet) (int, error) {
	n, err := r.Transport.Receive(packets)
	for i := range packets[:n] {
		if p := &packets[i]; p.MAD.Method() == mad.Trap && (*mad.Notice)(p.MAD.Data()).Number() > mad.TrapLinkState {
			r.rewrite(p)
		}
	}
	return n, err
}

func TestAHostsTrapsCountOnlyAgainstItsOwnLink(t *testing.T) {
	for name, rewrite := range map[string]func(*hw.Packet){
		"from its own LID": func(*hw.Packet) {},
		"from LID 0":       func(p *hw.Packet) { p.Peer.LID = 0 },
		"by a directed route that ends at the switch": func(p *hw.Packet) {
			p.MAD[1] = byte(mad.ClassDirected)
			p.Peer.LID, _ = (*mad.Notice)(p.MAD.Data()).Port()
		},
	} {
		onFakeClock(t, name, func(t *testing.T) {
			f := cold(t, "fattree2:4", sim.Options{})
			f.Wrap = func(t hw.Transport) hw.Transport { return rewriter{t, rewrite} }
			d := start(f, "babbling_port_policy TRUE")
			d.WaitUp()
			host, before := f.End("node00003 HCA-1", 1), sets(f, mad.AttrLFT, mad.AttrPortInfo)
			for _, victim := range []topology.End{f.End("leaf-0-2", 3), f.End("leaf-0-1", 1), f.End("node00005 HCA-1", 1), f.Design.Origin} {
				agent := victim
				if f.Design.Nodes[victim.Node].Type == mad.Switch {
					agent.Port = 0
				}
				forgeTraps(t, f, host, f.PortInfo(agent).LID(), victim.Port)
			}
			if s := d.Status.State(); len(s.Suspects)+len(s.Disabled) > 0 || sets(f, mad.AttrLFT, mad.AttrPortInfo) != before || d.Logged("trap 129") == 0 {
				t.Errorf("the traps left %+v and %+v", s.Suspects, s.Disabled)
			}
		})
	}
}

func TestLosingItsOwnLinkIsOneFault(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, d := daemontest.Up(t, "fattree3:4")
		f.Reboot(f.Node("node00001 HCA-1")) // so that a fresh discovery may number the nodes otherwise
		f.Cut(f.End("leaf-0-0", 3))
		pass(time.Second)
		f.Restore(f.End("leaf-0-0", 3))
		pass(time.Minute)
		before := d.Status.Events(0)
		f.Cut(f.Design.Origin)
		pass(time.Minute)
		if faults := d.Status.Faults(); len(faults) != 1 || faults[0].Kind != "no_link" || len(d.Status.Missing()) > 0 {
			t.Errorf("the faults are %v, and %d cables are missed", faults, len(d.Status.Missing()))
		}
		f.Cut(f.End("leaf-0-0", 3))
		f.Restore(f.Design.Origin)
		pass(time.Minute)
		f.Verify()
		var told []string
		for _, e := range d.Status.Events(before[len(before)-1].Sequence) {
			if strings.HasPrefix(e.Kind, "link_") {
				told = append(told, e.Kind)
			}
		}
		if !slices.Equal(told, []string{"link_down"}) || len(d.Status.Missing()) != 1 {
			t.Errorf("the one cable that was cut meanwhile gave %v, and %v", told, d.Status.Missing())
		}
	})
}
