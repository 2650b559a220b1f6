package audit_test

import (
	"context"
	"errors"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/weft-sm/weft/hw"
	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/hw/sim"
	"github.com/weft-sm/weft/hw/topology"
	"github.com/weft-sm/weft/internal/madio/smp"
	"github.com/weft-sm/weft/internal/operator/audit"
	"github.com/weft-sm/weft/internal/state/statedir"
	"github.com/weft-sm/weft/internal/testkit/daemontest"
)

// A scene is a fabric that is up, for a test to spoil.
type scene struct {
	*daemontest.Fabric
	t      *testing.T
	master *daemontest.Daemon
}

func (s scene) host(number int) topology.End { return host(s.Fabric, number) }

func (s scene) editPort(e topology.End, edit func(*mad.PortInfo)) {
	info, agent := s.PortInfo(e), e
	if edit(info); s.Design.Nodes[e.Node].Type == mad.Switch {
		agent.Port = 0
	}
	s.Load(agent, sim.Answer{Attr: mad.AttrPortInfo, Modifier: uint32(e.Port), Data: string(info[:])})
}

func (s scene) route(sw string, to topology.End, port byte) {
	block := s.Read(s.End(sw, 0), mad.AttrLFT, 0)
	block[s.PortInfo(to).LID()] = port
	s.Write(s.End(sw, 0), mad.AttrLFT, 0, *block)
}

func (s scene) setKeys(e topology.End, keys ...byte) {
	var block [mad.DataSize]byte
	copy(block[:], keys)
	s.Write(e, mad.AttrPKeyTable, 0, block)
}

const twoTenants = "Default=0x7fff : ALL, SELF=full ;\nA=0x10, defmember=full : 0x0002c90300000021, 0x0002c90300000031 ;\nB=0x20, defmember=full : 0x0002c90300000041 ;"

func TestEachFaultIsFoundAndPlaced(t *testing.T) {
	for name, c := range map[string]struct {
		partitions string
		options    []string
		spoil      func(s scene)
		// kinds are the errors and warnings, and text is part of the report.
		kinds, text string
	}{
		"nothing": {spoil: func(scene) {}, text: "6 switches, 16 hosts"},
		"a missing entry": {spoil: func(s scene) { s.route("leaf-0-1", s.host(9), mad.NoRoute) },
			kinds: "broken_host_routes", text: "4 routes between hosts do not arrive\n    leaf-0-1"},
		"a switch that the manager cannot reach": {spoil: func(s scene) { s.route("leaf-0-0", s.End("leaf-0-3", 0), mad.NoRoute) },
			kinds: "broken_sm_routes", text: "it has no entry for LID"},
		"a forwarding loop": {spoil: func(s scene) { s.route("leaf-0-2", s.host(9), 5) },
			kinds: "forwarding_loop credit_loop broken_host_routes", text: "packets for 1 LIDs go round"},
		"a degraded link": {spoil: func(s scene) {
			s.Degrade(s.End("leaf-0-1", 2), mad.Rate{Lanes: 1, Speed: mad.SDR})
			must(0, s.master.Resweep(s.t.Context(), false))(s.t)
		}, kinds: "degraded_link", text: "port 2: 1xSDR in place of 4x"},
		"a link in Init": {spoil: func(s scene) { s.Cut(s.host(6)); s.Restore(s.host(6)) },
			kinds: "not_active", text: "Init, to node00006"},
		"old errors": {spoil: func(s scene) { must(0, s.AddToCounter(s.End("leaf-0-3", 5), "SymbolErrorCounter", 77))(s.t) },
			kinds: "link_errors", text: "port 5: SymbolErrorCounter 77, on the cable to spine"},
		"rising errors": {spoil: func(s scene) {
			erring, counts := s.host(7), byte(100)
			s.Filter(func(at topology.End, m mad.MAD) bool {
				if at == erring && m.Class() == mad.ClassPerformance && m.Method() == mad.GetResp {
					m.Data()[5], counts = counts, counts+5
				}
				return false
			})
		}, kinds: "rising_errors", text: "SymbolErrorCounter from 100 to 105"},
		"a duplicate LID": {spoil: func(s scene) { s.editPort(s.host(9), func(p *mad.PortInfo) { p.SetLID(s.PortInfo(s.host(3)).LID()) }) },
			kinds: "duplicate_lid", text: "node00009"},
		"no LID":         {spoil: func(s scene) { s.editPort(s.host(9), func(p *mad.PortInfo) { p.SetLID(0) }) }, kinds: "bad_lid", text: "node00009"},
		"another prefix": {spoil: func(s scene) { s.editPort(s.host(9), func(p *mad.PortInfo) { p.SetPrefix(7) }) }, kinds: "subnet_prefix", text: "node00009"},
		"another SM LID": {spoil: func(s scene) { s.editPort(s.host(9), func(p *mad.PortInfo) { p.SetSMLID(99) }) }, kinds: "wrong_sm_lid", text: "SM LID 99"},
		"two MTUs on a link": {spoil: func(s scene) { s.editPort(s.host(9), func(p *mad.PortInfo) { p.SetNeighborMTU(2) }) },
			kinds: "link_mismatch", text: "but 512"},
		"a small MTU": {spoil: func(s scene) {
			for _, e := range []topology.End{s.host(9), s.Design.Port(s.host(9)).Peer} {
				s.editPort(e, func(p *mad.PortInfo) { p.SetNeighborMTU(3) })
			}
		}, kinds: "odd_mtu", text: "1024 in place of 4096, to node00009"},
		"a hung host": {spoil: func(s scene) { s.SetSilent(s.host(9).Node, true) }, kinds: "unresponsive", text: "leaf-0-2"},
		"no master":   {spoil: func(s scene) { s.master.Stop() }, kinds: "no_master"},
		"two masters": {spoil: func(s scene) {
			s.Start(s.host(9), statedir.Memory(), "ignore_other_sm TRUE", "sweep_interval 0").WaitUp()
		}, options: []string{"ignore_other_sm TRUE"},
			kinds: "two_masters", text: "node00009"},
		"adaptive routing": {spoil: func(s scene) { s.SetAdaptive(s.Node("leaf-0-2"), true) }, kinds: "routes_unknown adaptive_routing", text: "believed\n    leaf-0-2"},
		"planes":           {spoil: func(s scene) { s.SetPlanarized(s.host(9).Node) }, kinds: "routes_unknown planarized", text: "node00009"},
		"a readable M_Key": {options: []string{"m_key 0x5ec4e7", "m_key_protection_level 0"}, spoil: func(scene) {}, kinds: "m_key_readable", text: "and 16 more"},
		"tenants without an M_Key": {partitions: twoTenants, spoil: func(scene) {},
			kinds: "m_key_weak", text: "against a host's users only"},
		"tenants with one": {partitions: twoTenants, options: []string{"m_key 0x5ec4e7"}, spoil: func(scene) {},
			text: "against a host's root too"},
		"tenants that no switch checks": {partitions: twoTenants, options: []string{"m_key 0x5ec4e7", "part_enforce off"}, spoil: func(scene) {},
			kinds: "pkey_unchecked", text: "against a host's users only"},
		"tenants that all can talk": {partitions: strings.Replace(twoTenants, "ALL,", "ALL=full,", 1), spoil: func(scene) {},
			kinds: "no_isolation", text: "Partition 0x0010  2 full"},
		"a host without the default key": {spoil: func(s scene) { s.setKeys(s.host(9), 0x80, 0x10) },
			kinds: "no_default_pkey pkey_excess m_key_weak", text: "node00009"},
	} {
		if testing.Short() && c.kinds != "" {
			continue
		}
		onFakeClock(t, name, func(t *testing.T) {
			if c.partitions != "" {
				c.options = append(c.options, partitions(t, c.partitions))
			}
			f, master := still(t, smallTree, c.options...)
			c.spoil(scene{f, t, master})
			r := runAt(t, f, host(f, 15), optionsOf(t))
			hasError := strings.HasPrefix(text(r), "error")
			if kinds(r.Findings) != c.kinds || !strings.Contains(text(r), c.text) || r.OK == hasError || strings.Contains(text(r), "5ec4e7") {
				t.Errorf("want %q and %q in:\n%s", c.kinds, c.text, text(r))
			}
		})
	}
}

func TestADuplicateGUIDIsNamed(t *testing.T) {
	onFakeClock(t, "", func(t *testing.T) {
		design := daemontest.Load(t, smallTree)
		a, b := &design.Nodes[len(design.Nodes)-2], &design.Nodes[len(design.Nodes)-7]
		a.GUID, a.Ports[1].GUID = b.GUID, b.Ports[1].GUID
		f := daemontest.NewFabric(t, design, sim.Options{})
		if r := runAt(t, f, design.Origin, optionsOf(t)); kinds(r.Findings) != "duplicate_guid not_configured" {
			t.Error(text(r))
		}
	})
}

func TestFDR10IsToldFromQDR(t *testing.T) {
	onFakeClock(t, "", func(t *testing.T) {
		design := daemontest.Load(t, smallTree)
		for i := range design.Nodes {
			n := &design.Nodes[i]
			n.VendorID, n.DeviceID = 0x02c9, map[mad.NodeType]uint16{mad.Switch: 0xc738, mad.Adapter: 0x1003}[n.Type]
			for number := range n.Ports {
				n.Ports[number].Rate = mad.Rate{Lanes: 4, Speed: mad.FDR10}
			}
		}
		f := daemontest.NewFabric(t, design, sim.Options{})
		f.Start(design.Origin, statedir.Memory()).WaitUp()
		if r := runAt(t, f, design.Origin, optionsOf(t)); kinds(r.Findings) != "" || r.Links["4xFDR10"] != 24 {
			t.Error(text(r))
		}
	})
}

func TestACreditLoopCountsOnlyOnTheVLsInUse(t *testing.T) {
	for engine, want := range map[string]string{"minhop": "error [credit_loop]", "lash": "notice [layered_routes]", "dfsssp": "notice [layered_routes]"} {
		onFakeClock(t, engine, func(t *testing.T) {
			f, _ := still(t, "torus:7,1,1,2", "routing_engine "+engine, "qos TRUE")
			r := runAt(t, f, host(f, 5), optionsOf(t))
			if !strings.Contains(text(r), want) || r.CreditLoop != (engine == "minhop") || r.Weft.CreditLoop {
				t.Errorf("want %q in:\n%s", want, text(r))
			}
		})
	}
}

func TestAnMKeyThatHidesEverythingIsAskedFor(t *testing.T) {
	onFakeClock(t, "", func(t *testing.T) {
		f, master := still(t, smallTree, "m_key 0x5ec4e7", "m_key_protection_level 2")
		if _, _, err := audit.Run(t.Context(), must(f.Attach(host(f, 15)))(t), optionsOf(t)); err == nil || !strings.Contains(err.Error(), "--m_key") {
			t.Errorf("without the key: %v", err)
		}
		byFlag, byCache := optionsOf(t), optionsOf(t)
		byFlag.MKey, byCache.State = 0x5ec4e7, master.State
		for _, o := range []audit.Options{byFlag, byCache, optionsOf(t, "m_key 0x5ec4e7")} {
			if r := runAt(t, f, host(f, 15), o); kinds(r.Findings) != "" || r.Hosts != 16 {
				t.Error(text(r))
			}
		}
	})
}

// paced counts the requests that are unanswered.
type paced struct {
	hw.Transport
	mu   sync.Mutex
	open map[uint32]bool
	most int
}

func (p *paced) Send(packets []hw.Packet) error {
	p.mu.Lock()
	for _, packet := range packets {
		if !smp.IsRetry(packet.MAD) {
			p.open[uint32(packet.MAD.TID())] = true
		}
	}
	p.most = max(p.most, len(p.open))
	p.mu.Unlock()
	return p.Transport.Send(packets)
}

func (p *paced) Receive(packets []hw.Packet) (int, error) {
	count, err := p.Transport.Receive(packets)
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, packet := range packets[:count] {
		delete(p.open, uint32(packet.MAD.TID()))
	}
	return count, err
}

func TestItKeepsItsPaceAndStopsWhenTold(t *testing.T) {
	onFakeClock(t, "", func(t *testing.T) {
		f, _ := still(t, "fattree3:6")
		f.SetConditions(sim.Conditions{Latency: time.Millisecond})
		for window, want := range map[int]int{0: audit.DefaultWindow, 2: 2} {
			port, o := &paced{Transport: must(f.Attach(host(f, 15)))(t), open: map[uint32]bool{}}, optionsOf(t)
			o.Window = window
			if r, _ := run(t, port, o); !r.OK || port.most > want || port.most <= want/2 {
				t.Errorf("%d requests were open at once, and the window is %d:\n%s", port.most, want, text(r))
			}
		}
		f.SetConditions(sim.Conditions{ServiceTime: 50 * time.Millisecond})
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		began := time.Now()
		if _, _, err := audit.Run(ctx, must(f.Attach(host(f, 15)))(t), optionsOf(t)); !errors.Is(err, context.DeadlineExceeded) || time.Since(began) > 2*time.Second {
			t.Errorf("it ended after %v with: %v", time.Since(began), err)
		}
	})
}

func TestDescriptionsStayText(t *testing.T) {
	onFakeClock(t, "", func(t *testing.T) {
		f, _ := still(t, smallTree)
		f.SetDescription(f.Node("leaf-0-2"), "<script>x</script>\x1b[2J\n")
		f.SetSilent(host(f, 9).Node, true)
		r, page := runAt(t, f, host(f, 15), optionsOf(t)), new(strings.Builder)
		must(0, r.WriteHTML(page))(t)
		if html := page.String(); strings.Contains(html, "<script") || !strings.Contains(html, "&lt;script&gt;x") || strings.Contains(html+text(r), "\x1b") {
			t.Errorf("%s\n%s", text(r), html)
		}
	})
}
