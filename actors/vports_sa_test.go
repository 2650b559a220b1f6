package actors_test

import (
	"errors"
	"path/filepath"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weft-sm/weft/hw"
	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/hw/sim"
	"github.com/weft-sm/weft/hw/topology"
	"github.com/weft-sm/weft/internal/sa"
	"github.com/weft-sm/weft/internal/sa/dump"
	"github.com/weft-sm/weft/internal/sa/groups"
	"github.com/weft-sm/weft/internal/sa/record"
	"github.com/weft-sm/weft/internal/testkit/simhost"
)

// sharingALID has the red guests 1 and 3 and the blue guest 2 on the LID of host 1, and the red guest 5 on its own at host 9.
func sharingALID(t *testing.T) (c *virtualized, guests map[int]*simhost.Client) {
	c, guests = upVirtualized(t), map[int]*simhost.Client{}
	hostOf := map[int]int{1: 1, 2: 1, 3: 1, 5: 9}
	for guest, host := range hostOf {
		c.AddVPort(c.host(host), uint16(guest), sim.VPort{GUID: firstGuest + uint64(guest), SharesLID: host == 1})
	}
	c.settle()
	for guest, host := range hostOf {
		client, err := simhost.DialVPort(c.Fabric.Fabric, c.host(host), uint16(guest))
		must(t, err)
		t.Cleanup(client.Close)
		guests[guest] = client
	}
	return c, guests
}

func registerService(c *simhost.Client, id byte, gid record.GID) error {
	rec := record.Service{7: id}
	*rec.GID() = gid
	_, err := c.Ask(record.NewRequest(mad.Set, record.AttrService, record.ServiceID|record.ServiceGID, rec[:]), time.Second)
	return err
}

func listed(t *testing.T, c *simhost.Client, attr mad.Attr) int {
	t.Helper()
	records, err := c.Ask(record.NewRequest(mad.GetTable, attr, 0, nil), time.Second)
	must(t, err)
	return len(records)
}

func TestAGuestIsToldOnlyWhatItsKeysAllow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, guests := sharingALID(t)
		for _, pair := range [][2]int{{1, 5}, {5, 1}, {1, 3}} {
			from, to := guests[pair[0]], guests[pair[1]]
			path, err := from.Path(to.GID(), red)
			must(t, err)
			host := map[bool]int{true: 9, false: 1}
			if path.DLID() != c.vport(host[pair[1] == 5], uint16(pair[1])).LID || path.SLID() != c.vport(host[pair[0] == 5], uint16(pair[0])).LID ||
				path[47] != 2 || *path.DGID() != to.GID() {
				t.Errorf("the path between the guests %v is %x", pair, path)
			}
		}
		host, err := simhost.Dial(c.Fabric.Fabric, c.host(1))
		must(t, err)
		defer host.Close()
		for name, pair := range map[string][2]*simhost.Client{"a sibling": {guests[2], guests[1]}, "its host": {guests[1], host}, "its guest": {host, guests[1]}} {
			for _, key := range []uint16{red, blue, gold, 0x7fff} {
				if _, err := pair[0].Path(pair[1].GID(), key); !errors.Is(err, simhost.Refusal(record.NoRecords)) {
					t.Errorf("the path to %s with %#x gave %v", name, key, err)
				}
			}
		}
		if own, hosts := listed(t, guests[1], record.AttrNode), listed(t, host, record.AttrNode); own != 1 || hosts != 16 {
			t.Errorf("a guest is told of %d nodes and its host of %d, and not of the manager's and of all 16 hosts", own, hosts)
		}
	})
}

func TestAGuestCannotPassForAnother(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, guests := sharingALID(t)
		must(t, registerService(guests[1], 1, guests[1].GID()))
		if err := registerService(guests[2], 2, guests[1].GID()); err == nil || listed(t, guests[2], record.AttrService) != 0 || listed(t, guests[5], record.AttrService) != 1 {
			t.Errorf("registering for a sibling gave %v, or the wrong guests see the service", err)
		}
		if _, err := guests[2].JoinBroadcast(red); err == nil {
			t.Error("a guest has joined its sibling's group")
		}
		// The physical port is the one sender that can be given any GID.
		for guid, answered := range map[uint64]bool{firstGuest + 5: false, firstGuest + 99: false, 0: true} {
			var table [mad.DataSize]byte
			gid := record.NewGID(0, guid)
			copy(table[8:], gid[8:])
			c.Write(c.host(1), mad.AttrGUIDInfo, 0, table)
			got := false
			port, err := c.AttachFunc(c.host(1), func(hw.Packet) { got = true })
			must(t, err)
			to := hw.Address{LID: c.PortInfo(c.host(1)).SMLID(), QP: 1, GRH: hw.GRH{Present: true, GIDIndex: uint8(min(guid, 1))}}
			must(t, port.Send([]hw.Packet{{MAD: record.NewRequest(mad.Get, record.AttrClassPortInfo, 0, nil).MAD, Peer: to, Timeout: time.Second}}))
			pass(time.Second)
			if port.Close(); got != answered {
				t.Errorf("a request with the GUID %#x from another's LID was answered: %t", guid, got)
			}
		}
	})
}

func TestAGuestWithoutAGRHGetsNothingOfItsTenant(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, guests := sharingALID(t)
		c.SetVPortQuirks(c.host(1), sim.GRHOptional)
		port, err := c.AttachVPort(c.host(1), 1, func(p hw.Packet) { t.Errorf("it was answered: %x", p.MAD) })
		must(t, err)
		var join record.Member
		*join.MGID(), *join.PortGID() = record.BroadcastGroup(record.LinkScope, red), guests[1].GID()
		join.SetState(record.JoinFull)
		for _, request := range []record.Message{record.NewRequest(mad.Set, record.AttrMember, record.ToJoin, join[:]), record.NewRequest(mad.GetTable, record.AttrNode, 0, nil)} {
			must(t, port.Send([]hw.Packet{{MAD: request.MAD, Peer: hw.Address{LID: c.PortInfo(c.host(1)).SMLID(), QP: 1}, Timeout: time.Second}}))
			pass(time.Second)
		}
		if sets(c.Fabric, mad.AttrMFT) != 0 {
			t.Error("it has joined the group")
		}
	})
}

func TestABranchStaysUntilItsLastGuestHasLeft(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, guests := sharingALID(t)
		var group record.Member
		for _, guest := range []int{1, 3, 5} {
			var err error
			group, err = guests[guest].JoinBroadcast(red)
			must(t, err)
			must(t, registerService(guests[guest], byte(guest), guests[guest].GID()))
		}
		reached := func() bool {
			pass(time.Second)
			facing := c.Design.Port(c.host(1)).Peer
			entry := c.Read(facing, mad.AttrMFT, uint32(group.MLID()-mad.FirstMulticastLID)/32)[group.MLID()%32*2:]
			return (uint16(entry[0])<<8|uint16(entry[1]))>>facing.Port&1 != 0
		}
		must(t, guests[1].Leave(*group.MGID(), record.JoinFull))
		if !reached() {
			t.Error("the branch went with the first guest")
		}
		c.AddVPort(c.host(1), 3, sim.VPort{GUID: firstGuest + 3, SharesLID: true})
		if reached() || listed(t, guests[5], record.AttrService) != 2 {
			t.Error("a guest that has restarted keeps its group or its service")
		}
	})
}

func TestAGuestHasItsShareOfTheSA(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, guests := sharingALID(t)
		broadcast, err := guests[1].JoinBroadcast(red)
		must(t, err)
		joined, registered := 1, 0
		for i := range 2 * groups.MaxGroupsPerVPort {
			if _, err := guests[1].Join(broadcast, record.IPoIBGroup(record.LinkScope, record.SignatureIPv4, red, uint64(100+i)), record.JoinFull); err == nil {
				joined++
			}
			if i < 100 && registerService(guests[1], byte(i), guests[1].GID()) == nil {
				registered++
			}
		}
		if !slices.Equal([]int{joined, registered}, []int{groups.MaxGroupsPerVPort, sa.MaxServicesPerVPort}) {
			t.Errorf("it got %d groups and %d services", joined, registered)
		}
		_, err = guests[3].JoinBroadcast(red)
		must(t, errors.Join(err, registerService(guests[3], 1, guests[3].GID())))
	})
}

func TestAGuestThatNeverGotItsKeysIsKnownToNobody(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, guests := sharingALID(t)
		c.SetVPortQuirks(c.host(5), sim.PKeySetsDropped)
		c.AddVPort(c.host(5), 1, sim.VPort{GUID: firstGuest + 7, SharesLID: true})
		pass(time.Minute)
		if _, err := guests[2].Path(record.NewGID(record.LinkLocalPrefix, firstGuest+7), 0x7fff); !errors.Is(err, simhost.Refusal(record.NoRecords)) {
			t.Errorf("another tenant's path to it gave %v", err)
		}
	})
}

func TestAGuestIsNoProxy(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, guests := sharingALID(t)
		group, err := guests[1].JoinBroadcast(red)
		must(t, err)
		for _, port := range []int{5, 3, 1} {
			service, member := record.Service{7: 1, 24: red >> 8, 25: red & 0xff}, group
			*service.GID(), *member.PortGID() = guests[port].GID(), guests[port].GID()
			for _, request := range []record.Message{
				record.NewRequest(mad.Set, record.AttrService, record.ServiceID|record.ServiceGID, service[:]),
				record.NewRequest(mad.Set, record.AttrMember, record.ToJoin, member[:]),
			} {
				if _, err := guests[1].Ask(request, time.Second); (err == nil) != (port == 1) {
					t.Errorf("its Set of %s for the guest %d gave %v", request.Attr(), port, err)
				}
			}
		}
	})
}

func TestOnlyAGuestThatStayedUpGetsBackWhatTheDatabaseHas(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		file := filepath.Join(dir, dump.FileName)
		c := upVirtualized(t, "sa_db_dump TRUE", "dump_files_dir "+dir)
		add := func(guest int) {
			c.AddVPort(c.host(guest), 1, sim.VPort{GUID: firstGuest + uint64(guest), SharesLID: guest > 3})
			pass(time.Second)
		}
		inform := record.NewInform(record.TrapRepath, true)
		for _, guest := range []int{1, 3, 5, 7, 9} {
			add(guest)
			client, err := simhost.DialVPort(c.Fabric.Fabric, c.host(guest), 1)
			must(t, err)
			_, err = client.JoinBroadcast(red)
			must(t, errors.Join(err, registerService(client, 1, client.GID())))
			_, err = client.Ask(record.NewRequest(mad.Set, record.AttrInformInfo, 0, inform[:]), time.Second)
			must(t, err)
			client.Close()
		}
		c.Stop()
		c.RemoveVPort(c.host(9), 1) // for good
		c.RemoveVPort(c.host(3), 1)
		add(5)
		c.options = append(c.options, "sa_db_file "+file)
		c.OnVPort(func(at topology.End, _ uint16) {
			if at == c.host(1) || at == c.host(7) {
				t.Error("a guest that stayed up was told to register again")
			}
		})
		c.start()
		add(3)
		c.settle()
		for _, g := range c.Administrator().Groups().List() {
			for _, m := range g.Members {
				if want := c.PortInfo(c.host(int(m.GUID - firstGuest))).LID(); m.Host != want {
					t.Errorf("%#x is charged to LID %d, and not to its host's, %d", m.GUID, m.Host, want)
				}
			}
		}
		c.Stop()
		d, err := dump.Read(file)
		must(t, err)
		var members, providers, subscribers []uint64
		for _, g := range d.Groups {
			for _, m := range g.Members {
				members = append(members, m.GUID)
			}
		}
		for _, s := range d.Services {
			providers = append(providers, s.Record.GID().GUID())
		}
		for _, s := range d.Subscriptions {
			subscribers = append(subscribers, s.Record.Subscriber().GUID())
		}
		if want := []uint64{firstGuest + 1, firstGuest + 7}; !slices.Equal(members, want) || !slices.Equal(providers, want) || !slices.Equal(subscribers, want) {
			t.Errorf("%#x are in groups, %#x have services and %#x subscriptions, where only %#x stayed up", members, providers, subscribers, want)
		}
	})
}

func TestAGuestCannotAcknowledgeAnothersReport(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, guests := sharingALID(t)
		toSA := hw.Address{LID: c.PortInfo(c.host(1)).SMLID(), QP: 1, GRH: hw.GRH{Present: true}}
		answering := map[int]hw.Transport{}
		var reports []mad.MAD
		for _, guest := range []int{1, 2} {
			guests[guest].Close()
			port, err := c.AttachVPort(c.host(1), uint16(guest), func(p hw.Packet) {
				if p.MAD.Method() == mad.Report {
					reports = append(reports, slices.Clone(p.MAD))
				}
			})
			must(t, err)
			defer port.Close()
			answering[guest] = port
		}
		inform := record.NewInform(record.TrapRepath, true)
		must(t, answering[1].Send([]hw.Packet{{MAD: record.NewRequest(mad.Set, record.AttrInformInfo, 0, inform[:]).MAD, Peer: toSA, Timeout: time.Second}}))
		for i, want := range []int{1, 4} {
			guest := i + 1
			pass(time.Second)
			reports = nil
			c.Administrator().Repath()
			pass(10 * time.Millisecond)
			answer := slices.Clone(reports[0])
			answer.Respond(0)
			must(t, answering[guest].Send([]hw.Packet{{MAD: answer, Peer: toSA}}))
			if pass(10 * time.Second); len(reports) != want {
				t.Errorf("the guest 1 got a Report %d times that the guest %d has answered", len(reports), guest)
			}
		}
	})
}
