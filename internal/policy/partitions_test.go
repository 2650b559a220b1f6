package policy_test

import (
	"fmt"
	"maps"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"go.uber.org/zap"

	"github.com/weft-sm/weft/hw"
	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/hw/sim"
	"github.com/weft-sm/weft/hw/topology"
	"github.com/weft-sm/weft/internal/state/statedir"
)

const (
	smallTree  = "fattree2:2,2,3"
	twoTenants = "A=1 : H0=full, H3, H4 ; B=2 : H1=full, H2=full ;"
)

func onSite(t *testing.T, options sim.Options, test func(*testing.T, *site)) {
	synctest.Test(t, func(t *testing.T) { test(t, newSite(t, smallTree, options)) })
}

func (s *site) wantError(text string) {
	s.t.Helper()
	if s.manager.Logs.FilterLevelExact(zap.ErrorLevel).FilterMessageSnippet(text).Len() != 1 {
		s.t.Errorf("the log does not have one error with %q", text)
	}
}

func TestSwitchPortsEnforceThePolicy(t *testing.T) {
	for mode, checks := range map[string][2]bool{"both": {true, true}, "in": {true, false}, "out": {false, true}, "off": {}} {
		onSite(t, sim.Options{}, func(t *testing.T, s *site) {
			s.start(twoTenants)
			s.start(twoTenants, "part_enforce "+mode)
			s.wantKeys(s.hosts[0], "7fff 8001")
			s.wantKeys(s.facing(0), "7fff 8001")
			s.wantChecks(0, checks[0], checks[1])
			if !s.reaches(0, 3, 0x8001) || !s.reaches(3, 0, 1) || s.reaches(3, 4, 1) || s.reaches(0, 1, 0x7fff) {
				t.Errorf("%s: the memberships are not as written", mode)
			}
			if forged := s.reaches(1, 0, 0x8001); forged == checks[0] {
				t.Errorf("%s: a packet with another tenant's key arrives: %v", mode, forged)
			}
		})
	}
}

func TestEnforcementAndActivationWaitForTheKeys(t *testing.T) {
	onSite(t, sim.Options{}, func(t *testing.T, s *site) {
		var deaf atomic.Bool
		deaf.Store(true)
		s.Filter(func(_ topology.End, m mad.MAD) bool {
			return deaf.Load() && m.Attr() == mad.AttrPKeyTable && m.Modifier()>>16 == uint32(s.facing(0).Port)
		})
		s.write(twoTenants)
		s.launch()
		s.manager.Until("the sweep has failed", func() bool { return s.faults("pkey_table") != "" })
		s.wantChecks(0, false, false)
		if s.PortInfo(s.facing(0)).State() == mad.Active || s.manager.Status.State().Up {
			t.Error("a link without its keys counts as up")
		}
		deaf.Store(false)
		s.manager.WaitUp()
		s.wantChecks(0, true, true)

		deaf.Store(true)
		s.launch()
		s.manager.Until("the new manager has failed", func() bool { return s.faults("pkey_table") != "" })
		s.wantChecks(0, true, true)
	})
}

func TestAHostThatIgnoresTheManagerStillLosesItsPartition(t *testing.T) {
	onSite(t, sim.Options{}, func(t *testing.T, s *site) {
		s.start(twoTenants)
		s.Filter(func(at topology.End, m mad.MAD) bool { return at == s.hosts[0] && m.Attr() == mad.AttrPKeyTable })
		s.write("A=1 : H3, H4 ;")
		if err := s.manager.Reload(t.Context()); err == nil || s.reaches(0, 3, 0x8001) {
			t.Errorf("the reload returned %v, and the host gets through: %v", err, s.reaches(0, 3, 0x8001))
		}
		net := s.manager.Status.Subnet()
		if e, _ := net.ByGUID(s.Design.Port(s.hosts[0]).GUID); len(net.Port(e).PKeys) != 2 {
			t.Errorf("the recorded table became %x without an answer", net.Port(e).PKeys)
		}
		s.Filter(nil)
		s.manager.WaitUp()
		s.wantKeys(s.hosts[0], "7fff")
	})
}

func TestKeysKeepTheirIndexes(t *testing.T) {
	onSite(t, sim.Options{}, func(t *testing.T, s *site) {
		s.start("1 : H0 ; 2 : H0 ; 3 : H0 ;")
		s.reload("2 : H0=full ;")
		s.wantKeys(s.hosts[0], "7fff 0 8002")

		s.start("2 : H0 ; 4 : H0 ;") // only the state directory shows that slot 3 was used
		s.wantKeys(s.hosts[0], "7fff 0 2 0 4")

		s.state = statedir.Memory()
		sent := s.smps(func() { s.start("2 : H0 ; 4 : H0 ;") })
		if sent["Set PKeyTable"] != 0 {
			t.Errorf("another manager sent %v", sent)
		}

		s.Cut(s.hosts[0])
		s.manager.Until("the host is gone", func() bool {
			_, found := s.manager.Status.Subnet().ByGUID(s.Design.Port(s.hosts[0]).GUID)
			return !found
		})
		s.reload("2 : H0 ; 4 : H0 ; 5 : H0 ;")
		s.Restore(s.hosts[0])
		s.manager.Until("the host is back", func() bool { return s.PortInfo(s.hosts[0]).State() == mad.Active })
		s.wantKeys(s.hosts[0], "7fff 5 2 0 4")
	})
}

func TestKeysCloseUpIfTheirIndexesAreNotToBeKept(t *testing.T) {
	onSite(t, sim.Options{}, func(t *testing.T, s *site) {
		s.start("1 : H0 ; 2 : H0 ; 3 : H0 ;", "keep_pkey_indexes FALSE")
		s.reload("2 : H0=full ; 4 : H0 ;")
		s.wantKeys(s.hosts[0], "7fff 8002 4")
		s.reload("1 : H0 ; 2 : H0 ; 4 : H0 ;")
		s.wantKeys(s.hosts[0], "7fff 1 2 4")
	})
}

func TestAFullEndPortTable(t *testing.T) {
	onSite(t, sim.Options{Device: func(_ int32, d *sim.Device) { d.PartitionCap = 3 }}, func(t *testing.T, s *site) {
		s.start(partitions(4))
		s.wantKeys(s.hosts[0], "7fff 8001 8002")
		s.wantKeys(s.facing(0), "7fff 8001 8002")
		s.wantFault("pkey_table_full", s.Design.Nodes[s.hosts[0].Node].Description, "left out: 0x8003 0x8004")
		s.wantError("left out: 0x8003 0x8004")

		s.reload("2 : H0=full ; 3 : H0 ;")
		s.wantKeys(s.hosts[0], "7fff 3 8002")
		if s.manager.Logged("0x0003 took freed") != 1 || s.faults("pkey_table_full") != "" {
			t.Error("the reuse of a slot was not warned of, or the fault stands")
		}
	})
}

func TestAFullSwitchPortTable(t *testing.T) {
	onSite(t, sim.Options{Device: func(_ int32, d *sim.Device) { d.EnforcementCap = 3 }}, func(t *testing.T, s *site) {
		const peer = "3 : H1=full ;"
		s.start(partitions(2) + peer)
		s.reload(partitions(3) + peer)
		s.wantChecks(0, false, false)
		s.wantChecks(1, true, true)
		s.wantFault("pkey_enforcement", s.Design.Nodes[s.facing(0).Node].Description,
			fmt.Sprintf("port %d: its table holds 3 P_Keys", s.facing(0).Port), "has 4; enforcement is off")
		s.wantError("enforcement is off")
		if err := s.manager.Resweep(t.Context(), false); err != nil || s.faults("pkey_enforcement") == "" || !s.reaches(0, 1, 0x8003) {
			t.Errorf("the fault does not stand, or traffic is dropped: %v", err)
		}

		s.start(partitions(3)+peer, "part_enforce_overflow enforce")
		s.wantChecks(0, true, true)
		s.wantKeys(s.facing(0), "7fff 8001 8002")
		s.wantFault("pkey_enforcement", "drops the traffic of 0x8003")

		s.reload(partitions(1))
		if s.wantChecks(0, true, true); s.faults("pkey_enforcement") != "" {
			t.Error("the fault outlives its cause")
		}
	})
}

func TestAddingAHostSendsOnlyItsBlocks(t *testing.T) {
	spec := "fattree3:36"
	if testing.Short() {
		spec = "fattree3:8"
	}
	synctest.Test(t, func(t *testing.T) {
		s := newSite(t, spec, sim.Options{})
		s.start(twoTenants, "sweep_interval 0")
		plan := s.manager.Status.Subnet().Plan
		sent := s.smps(func() { s.reload(twoTenants + "A=1 : H9 ;") })
		// The switch is identified before, between and after the two writes, and the host before its own.
		// Its PortInfo shows that no other manager has it.
		if want := map[string]int{"Set PKeyTable": 2, "Get NodeInfo": 4, "Get SwitchInfo": 3, "Get PortInfo": 1}; !maps.Equal(sent, want) || s.manager.Status.Subnet().Plan != plan {
			t.Errorf("sent %v, want %v and the same routes", sent, want)
		}
		s.wantKeys(s.hosts[9], "7fff 1")
		s.wantKeys(s.facing(9), "7fff 1")
	})
}

func TestABadReloadKeepsTheLastGoodPolicy(t *testing.T) {
	for content, want := range map[string]string{
		"A=1 : H0 ;\nB=2 H1 ;":     `p.conf:2: missing ":"`,
		"A=1 : H0 ;\nB=2 : H1z ;":  "p.conf:2: port GUID",
		"A=1 : H0, H1=limted ;":    `p.conf:1: unknown membership "limted"; did you mean "limited"?`,
		"# emptied by an editor\n": "no partition is defined",
		"":                         "does not exist",
	} {
		onSite(t, sim.Options{}, func(t *testing.T, s *site) {
			s.start(twoTenants)
			if s.write(content); content == "" {
				os.Remove(s.file)
			}
			if err := s.manager.Reload(t.Context()); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v, want %q", err, want)
			}
			s.wantError(want)
			s.Reboot(s.hosts[1].Node)
			s.manager.Until("the host is back", func() bool { return s.PortInfo(s.hosts[1]).State() == mad.Active })
			s.wantKeys(s.hosts[0], "7fff 8001")
			s.wantKeys(s.hosts[1], "7fff 8002")
		})
	}
}

// A fixedPrefix makes the port with some LID ignore the prefix that it is given.
type fixedPrefix struct {
	hw.Transport
	held *mad.PortInfo
}

func (k fixedPrefix) Send(packets []hw.Packet) error {
	for _, p := range packets {
		if info := (*mad.PortInfo)(p.MAD.Data()); p.MAD.Attr() == mad.AttrPortInfo && info.LID() == k.held.LID() {
			info.SetPrefix(k.held.Prefix())
		}
	}
	return k.Transport.Send(packets)
}

func TestPortsThatKeepTheOldSubnetPrefixAreNamed(t *testing.T) {
	onSite(t, sim.Options{}, func(t *testing.T, s *site) {
		s.start(twoTenants)
		s.Wrap = func(t hw.Transport) hw.Transport { return fixedPrefix{t, s.PortInfo(s.hosts[2])} }
		s.start(twoTenants)
		if err := s.manager.Set(t.Context(), "subnet_prefix", "0xfec0000000000001"); err != nil {
			t.Fatal(err)
		}
		if named := s.faults("subnet_prefix"); s.PortInfo(s.hosts[1]).Prefix() != 0xfec0000000000001 || strings.Count(named, "\n") != 1 {
			t.Errorf("the faults are %q", named)
		}
		s.wantFault("subnet_prefix", s.Design.Nodes[s.hosts[2].Node].Description, "0xfe80000000000000")
	})
}
