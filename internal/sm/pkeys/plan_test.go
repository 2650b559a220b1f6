package pkeys

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/policy/config"
	"github.com/weft-sm/weft/internal/policy/partition"
	"github.com/weft-sm/weft/internal/subnet"
)

const (
	limited, full = 0x7fff, 0xffff
	red, blue     = 0x8010, 0x8020
)

// A site is one switch, at whose port n is the host with port GUID n. Host 1 is the manager's.
type site struct {
	*Planner
	t   *testing.T
	net *subnet.Draft
	// deaf holds the places that take no writes: "2" is a host, and "S2" its switch port.
	deaf []string
}

// newSite has Active hosts with some tables, which their switch ports have too, and check.
func newSite(t *testing.T, facingCap byte, tables ...keys) *site {
	s := &site{Planner: NewPlanner(Marks{}, new(Kept)), t: t, net: subnet.NewDraft()}
	add := func(kind mad.NodeType, guid, ports byte) int32 {
		return s.net.Add(&mad.NodeInfo{2: byte(kind), 3: ports, 19: guid, 27: guid, 29: 8})
	}
	sw := add(mad.Switch, 100, 8)
	s.net.SetSwitch(sw, &mad.SwitchInfo{15: facingCap, 16: 0xc0})
	s.hold(subnet.End{Node: sw}, keys{limited})
	for i, table := range tables {
		host, facing := subnet.End{Node: add(mad.Adapter, byte(i+1), 1), Port: 1}, subnet.End{Node: sw, Port: uint8(i + 1)}
		s.net.Connect(host, facing)
		s.net.EditPort(host).GUID = uint64(i + 1)
		s.net.EditPort(host).Info.SetLID(uint16(i + 1))
		s.net.EditPort(facing).Info.SetEnforcement(true, true)
		s.setState(i+1, mad.Active)
		s.hold(host, table)
		s.hold(facing, table[:min(len(table), int(facingCap))])
	}
	s.net.Local = s.host(1)
	return s
}

func (s *site) host(number int) subnet.End   { return subnet.End{Node: int32(number), Port: 1} }
func (s *site) facing(number int) subnet.End { return subnet.End{Port: uint8(number)} }

func (s *site) hold(e subnet.End, table keys) {
	s.net.Apply(0, &subnet.Report{PKeys: []subnet.PKeyTable{{End: e, Keys: table}}})
}

func (s *site) setState(host int, state mad.PortState) {
	s.net.EditPort(s.host(host)).Info.SetState(state)
	s.net.EditPort(s.facing(host)).Info.SetState(state)
}

func (s *site) reboot(host int) {
	s.net.Reset(s.host(host))
	s.setState(host, mad.Init)
	s.hold(s.host(host), keys{full})
}

// policy loads tenants' definitions under a closed default partition, or with "none" stands for no file.
func (s *site) policy(tenants string, edit ...func(*config.Config)) *partition.Policy {
	c := config.Default()
	if c.PartitionConfigFile = ""; tenants != "none" {
		c.PartitionConfigFile = filepath.Join(s.t.TempDir(), "partitions.conf")
		s.must(os.WriteFile(c.PartitionConfigFile, []byte("Default=0x7fff : ALL=limited, SELF=full;\n"+tenants), 0o600))
	}
	for _, change := range edit {
		change(c)
	}
	p, _, err := partition.Load(c, partition.History{})
	s.must(err)
	return p
}

func (s *site) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

// apply fails the test unless a policy causes some revocations, grants and faults, which " | " separates.
func (s *site) apply(p *partition.Policy, want string) {
	s.t.Helper()
	plan := s.Plan(s.net, []int32{0}, p, false)
	got := []string{s.write(plan.Revoke()), s.write(plan.Grant())}
	plan.Conclude()
	kinds := map[string]bool{}
	for _, fault := range append(plan.Faults[0], s.Kept.Faults(p)...) {
		kinds[fault.Kind] = true
	}
	got = append(got, strings.Join(slices.Sorted(maps.Keys(kinds)), " "))
	if text := strings.Join(got, " | "); text != want {
		s.t.Errorf("\n got %q\nwant %q", text, want)
	}
}

func (s *site) write(writes Writes) string {
	var words []string
	for _, table := range writes[0] {
		place := fmt.Sprint(table.End.Node)
		if table.End.Node == 0 {
			place = fmt.Sprint("S", table.End.Port)
		}
		if words = append(words, fmt.Sprintf("%s=%x", place, table.Keys)); slices.Contains(s.deaf, place) {
			s.net.Apply(0, &subnet.Report{Unconfirmed: []subnet.PKeyTable{table}})
		} else {
			s.hold(table.End, table.Keys)
		}
	}
	return strings.Join(words, " ")
}

func TestKeysAreRevokedBeforeAnyIsGranted(t *testing.T) {
	s := newSite(t, 8, keys{full}, keys{limited, red}, keys{limited, blue})
	s.apply(s.policy("A=0x10 : 2=full; B=0x20 : 3=full;"), " |  | ")
	// The host's freed slot stays empty, since a queue pair may refer to it. Its switch port's is used again.
	s.apply(s.policy("A=0x10 : 3=full; B=0x20 : 2=full;"),
		"2=[7fff] S2=[7fff] 3=[7fff] S3=[7fff] | 2=[7fff 0 8020] S2=[7fff 8020] 3=[7fff 0 8010] S3=[7fff 8010] | ")
	s.apply(s.policy("A=0x10 : 3=limited, 2=limited; B=0x20 : 2=full;"),
		"3=[7fff 0 10] S3=[7fff 10] | 2=[7fff 0 8020 10] S2=[7fff 8020 10] | ")
}

func TestNobodyJoinsAPartitionThatAnotherHasFailedToLeave(t *testing.T) {
	const next = "A=0x10 : 3=full; B=0x20 : 3=full;"
	for deaf, want := range map[string]string{
		"2":    "2=[7fff] S2=[7fff] | 3=[7fff 8010 8020] S3=[7fff 8010 8020] | ",
		"2 S2": "2=[7fff] S2=[7fff] | S2=[7fff] 3=[7fff 0 8020] S3=[7fff 0 8020] | pkey_withheld",
	} {
		s := newSite(t, 8, keys{full}, keys{limited, red}, keys{limited})
		s.deaf = strings.Fields(deaf)
		if s.apply(s.policy(next), want); s.net.Port(s.host(2)).Keyed {
			t.Error("a port that has not confirmed its table counts as having its keys")
		}
	}
}

func TestAHostThatHasMovedHasNotHadTheKeysOfItsNewSwitchPort(t *testing.T) {
	s := newSite(t, 8, keys{full}, keys{limited, red}, keys{limited, red})
	s.deaf = []string{"2", "S2"}
	s.reboot(3)
	s.hold(s.host(3), keys{limited, blue})
	s.apply(s.policy("A=0x10 : 3=full; B=0x20 : 3=full;"), "2=[7fff] S2=[7fff] | S2=[7fff] S3=[7fff 0 8020] | pkey_withheld")
}

func TestNobodyJoinsByALaterFileWhereAPortKeepsItsKey(t *testing.T) {
	s := newSite(t, 8, keys{full}, keys{limited, red}, keys{limited})
	s.Kept.StandBy()
	s.apply(s.policy("A=0x10 : ;"), " |  | pkey_kept")
	s.apply(s.policy("A=0x10 : 3=full;"), " |  | pkey_kept pkey_withheld")
}

func TestAHostThatCannotBeReadIsCutOffFromPartitionsThatGrow(t *testing.T) {
	s := newSite(t, 8, keys{full}, keys{limited, red, blue}, keys{limited})
	s.net.Remove(s.host(2).Node)
	s.hold(s.facing(2), keys{limited, red, blue})
	s.apply(s.policy("A=0x10 : 3=full; B=0x20 : ;"), "S2=[7fff 0 8020] | 3=[7fff 8010] S3=[7fff 8010] | ")
}

func TestASwitchPortThatIsTooSmall(t *testing.T) {
	for _, mode := range []string{"enforce", "open"} {
		s := newSite(t, 2, keys{full}, keys{limited, red, blue})
		s.apply(s.policy("A=0x10 : 2=full; B=0x20 : 2=full;", func(c *config.Config) { c.PartEnforceOverflow = mode }), " |  | pkey_enforcement")
		if p := s.net.Port(s.facing(2)); p.EnforceInbound != (mode == "enforce") || p.EnforceOutbound != p.EnforceInbound || !s.net.Port(s.host(2)).Keyed {
			t.Errorf("%s: its checks are %t and %t", mode, p.EnforceInbound, p.EnforceOutbound)
		}
	}
}

func TestAManagerThatTookOverKeepsWhatItFindsUntilAReload(t *testing.T) {
	s := newSite(t, 8, keys{limited}, keys{limited, blue}, keys{limited, red})
	stale := s.policy("A=0x10 : 2=full, 3=full;")
	s.Kept.StandBy()
	s.apply(stale, " | 1=[ffff] S1=[ffff] | pkey_kept")
	s.reboot(2)
	s.apply(stale, " | 2=[7fff 8020] | pkey_kept")
	s.setState(2, mad.Active)
	s.Kept.Release(stale)
	s.apply(stale, "2=[7fff] S2=[7fff] | 2=[7fff 0 8010] S2=[7fff 8010] | ")
}

func TestAKeyThatAHostGaveItselfIsNotKept(t *testing.T) {
	s := newSite(t, 8, keys{full}, keys{limited})
	s.hold(s.host(2), keys{full, red})
	s.Kept.StandBy()
	s.apply(s.policy("A=0x10 : ;"), "2=[7fff] |  | ")
}

func TestAKeyThatASwitchPortBlocksIsNotOpenedByATakeover(t *testing.T) {
	s := newSite(t, 8, keys{full}, keys{limited}, keys{limited, red})
	s.hold(s.host(2), keys{limited, red}) // it has failed to leave
	s.Kept.StandBy()
	s.apply(s.policy("A=0x10 : 2=full;"), "2=[7fff] |  | pkey_kept")
}

func TestKeysWithoutRoomAtTheSwitchPortAreNoDifference(t *testing.T) {
	s := newSite(t, 2, keys{full}, keys{limited, red, blue})
	s.Kept.StandBy()
	s.apply(s.policy("A=0x10 : 2=full; B=0x20 : 2=full;", func(c *config.Config) { c.PartEnforceOverflow = "enforce" }), " |  | pkey_enforcement")
}

func TestAManagerThatTookOverCutsOffAnUnreadHostWhenItsPolicyChanges(t *testing.T) {
	s := newSite(t, 8, keys{full}, keys{limited, red}, keys{limited})
	s.net.Remove(s.host(2).Node)
	s.hold(s.facing(2), keys{limited, red})
	s.Kept.StandBy()
	s.apply(s.policy("A=0x10 : 2=full;"), " |  | ")
	s.apply(s.policy("A=0x10 : 3=full;"), "S2=[7fff] | 3=[7fff 8010] S3=[7fff 8010] | ")
}

func TestNoFileOpensNoPartition(t *testing.T) {
	s := newSite(t, 8, keys{full}, keys{limited, red}, keys{limited, red})
	none := s.policy("none")
	s.reboot(3)
	s.apply(none, " | 3=[7fff] S3=[7fff] | pkey_kept")
	s.Kept.Release(none)
	s.apply(none, " |  | pkey_kept")
}

func TestAFreedSlotIsRememberedUntilItsPortIsReset(t *testing.T) {
	s := newSite(t, 8, keys{full}, keys{limited, red})
	s.Plan(s.net, []int32{0}, s.policy("A=0x10 : ;"), false) // before anything is written
	marks := s.Marks

	s = newSite(t, 8, keys{full}, keys{limited})
	s.Marks = marks
	joined := s.policy("B=0x20 : 2=full;")
	s.apply(joined, " | 2=[7fff 0 8020] S2=[7fff 8020] | ")
	s.reboot(2)
	s.apply(joined, " | 2=[7fff 8020] | ")
	if used := s.Marks[2]; used != 0 {
		t.Errorf("the mark is still %d", used)
	}
}
