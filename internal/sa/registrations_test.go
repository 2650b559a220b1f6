package sa_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/hw/topology"
	"github.com/weft-sm/weft/internal/sa"
	"github.com/weft-sm/weft/internal/sa/record"
	"github.com/weft-sm/weft/internal/testkit/simhost"
)

func (r *rig) service(host int, id uint64, pkey uint16) (s record.Service) {
	s.SetID(id)
	s.SetPKey(pkey)
	*s.GID() = r.gid(host)
	copy(s.Name(), fmt.Sprint("service ", id))
	return s
}

func (c client) register(s record.Service, more record.Mask) error {
	_, err := c.ask(mad.Set, record.AttrService, record.ServiceID|record.ServiceGID|record.ServicePKey|more, s[:])
	return err
}

func (c client) subscribe(trap uint16, on bool) error {
	inform := record.NewInform(trap, on)
	_, err := c.ask(mad.Set, record.AttrInformInfo, 0, inform[:])
	return err
}

// heard lists the Reports so far, as "64 GID" or, for a device's trap, by its number alone.
func (c client) heard() (list []string) {
	for _, n := range c.Notices() {
		text := fmt.Sprint(n.Trap().Number())
		if n.Trap().Number() <= record.TrapGroupDeleted {
			text += " " + n.Subject().String()
		}
		list = append(list, text)
	}
	return list
}

func TestServiceLeaseAndKey(t *testing.T) {
	bubble(t, tree, func(r *rig) {
		owner, other := r.up(secretKey).client(1), r.client(2)
		s := r.service(1, 7, record.DefaultPKey)
		s.SetLease(10)
		s.Key()[0] = 0x5e
		r.must(owner.register(s, record.ServiceLease|record.ServiceKey))
		find := func(c client) [][]byte { return c.table(record.AttrService, record.ServiceName, s[:]) }
		if (*record.Service)(find(other)[0]).Key()[0] != 0 || (*record.Service)(find(other.trusted())[0]).Key()[0] != 0x5e {
			t.Error("the key must show to trusted requests alone")
		}
		keyless := r.service(1, 7, record.DefaultPKey)
		r.refused("replacing without the key", other.register(keyless, 0), record.Denied)
		_, err := other.ask(mad.Delete, record.AttrService, 7, keyless[:])
		r.refused("deleting without the key", err, record.Denied)
		time.Sleep(8 * time.Second)
		r.must(other.register(s, record.ServiceLease|record.ServiceKey))
		if time.Sleep(9 * time.Second); len(find(other)) != 1 {
			t.Error("the lease was not renewed")
		}
		if time.Sleep(time.Second); len(find(other)) != 0 {
			t.Error("the lease did not end")
		}
	})
}

func TestOnePortsServicesAndSubscriptionsAreLimited(t *testing.T) {
	bubble(t, tree, func(r *rig) {
		c := r.up().client(1)
		for id := range uint64(sa.MaxServicesPerPort) {
			r.must(c.register(r.service(1, id, 0), 0))
		}
		r.refused("one service too many", c.register(r.service(1, 9999, 0), 0), record.NoResources)
		first := r.service(1, 0, 0)
		r.must(c.register(first, 0))
		_, err := c.ask(mad.Delete, record.AttrService, 7, first[:])
		r.must(err)
		r.must(c.register(r.service(1, 9999, 0), 0))
		for trap := range uint16(sa.MaxSubscriptionsPerPort) {
			r.must(c.subscribe(trap, true))
		}
		r.refused("one subscription too many", c.subscribe(99, true), record.NoResources)
		r.must(r.client(2).subscribe(99, true))
	})
}

func TestSubscribersHearOfWhatTheyMayKnow(t *testing.T) {
	bubble(t, tree, func(r *rig) {
		friend, stranger := r.up(r.partitions(tenants)).client(1), r.client(2)
		r.must(friend.subscribe(record.Any, true))
		r.must(stranger.subscribe(record.Any, true))
		c, group := r.client(5), ipGroup(0x10, 1)
		c.join(c.broadcast(0x10), group, record.JoinFull)
		r.rest()
		r.Cut(r.hosts[5])
		r.rest()
		r.Restore(r.hosts[5])
		r.rest()
		r.SetDescription(r.hosts[5].Node, "renamed")
		r.rest()
		want := []string{"66 " + group.String(), "67 " + group.String(), "65 " + r.gid(5).String(), "64 " + r.gid(5).String(), "144"}
		if got := friend.heard(); !slices.Equal(got, want) {
			t.Errorf("the host's partition heard %q, want %q", got, want)
		}
		if got := stranger.heard(); len(got) > 0 {
			t.Errorf("another partition heard %q", got)
		}
		r.must(friend.subscribe(record.Any, false))
		r.refused("ending it again", friend.subscribe(record.Any, false), record.Invalid)
		r.Cut(r.hosts[5])
		if r.rest(); len(friend.heard()) != len(want) {
			t.Error("Reports went on")
		}
	})
}

func TestKeyViolationsAreReportedOnlyToTheTrusted(t *testing.T) {
	bubble(t, tree, func(r *rig) {
		plain, trusted := r.up(secretKey).client(1), r.client(2).trusted()
		r.refused("subscribing to them", plain.subscribe(mad.TrapBadMKey, true), record.Invalid)
		r.must(plain.subscribe(record.Any, true))
		r.must(trusted.subscribe(record.Any, true))
		r.daemon.Administrator().Forward(new(mad.NewNotice(2, 1, mad.TrapBadMKey, r.lid(7))))
		r.daemon.Administrator().Repath()
		if r.rest(); !slices.Equal(plain.heard(), []string{"69"}) || !slices.Equal(trusted.heard(), []string{"256", "69"}) {
			t.Errorf("the untrusted heard %q and the trusted %q", plain.heard(), trusted.heard())
		}
	})
}

func TestReportsAreRepeatedButNotForEver(t *testing.T) {
	bubble(t, tree, func(r *rig) {
		c, tries := r.up().client(1), 0
		r.must(c.subscribe(record.TrapRepath, true))
		r.Filter(func(_ topology.End, m mad.MAD) bool {
			if m.Method() == mad.Report {
				tries++
			}
			return m.Method() == mad.Report && tries <= 6
		})
		for range 2 {
			r.daemon.Administrator().Repath()
			time.Sleep(time.Minute)
		}
		r.Filter(nil)
		if tries != 4+3 || len(c.heard()) != 1 {
			t.Errorf("%d tries brought %q, want the first Report given up after four and the second heard once", tries, c.heard())
		}
	})
}

func TestRetransmissionsChangeNothing(t *testing.T) {
	bubble(t, tree, func(r *rig) {
		c := r.up().client(1)
		twice := func(method mad.Method, mask record.Mask, rec record.Member) record.Member {
			request := record.NewRequest(method, record.AttrMember, mask, rec[:])
			first, err := c.Ask(request, simhost.JoinTimeout)
			r.must(err)
			second, err := c.Ask(request, simhost.JoinTimeout)
			if err != nil || !slices.Equal(first[0], second[0]) {
				t.Errorf("method %#x gave %x and then %x, %v", method, first, second, err)
			}
			return record.Member(first[0])
		}
		unnamed := c.broadcast(record.DefaultPKey)
		*unnamed.MGID() = record.GID{}
		twice(mad.Delete, record.ToJoin, twice(mad.Set, record.ToCreate, unnamed))
		if groups := c.table(record.AttrMember, 0, nil); len(groups) != 1 {
			t.Errorf("the groups are %x, want the broadcast group alone", groups)
		}
	})
}

// setAlias asks for entry 1 of a host's first block.
func (c client) setAlias(method mad.Method, host int, guid uint64) (uint64, error) {
	rec := be.AppendUint64(withLID(c.rig.lid(host), make([]byte, 14)...), guid)
	answer, err := c.ask(method, record.AttrGUIDInfo, 3|1<<5, rec)
	if err != nil {
		return 0, err
	}
	return be.Uint64(answer[0][16:]), nil
}

func (r *rig) heldAlias(host int) uint64 {
	r.rest()
	return be.Uint64(r.Read(r.hosts[host], mad.AttrGUIDInfo, 0)[8:])
}

func TestAliasGUIDs(t *testing.T) {
	bubble(t, tree, func(r *rig) {
		c, other := r.up().client(5), r.client(2)
		lost := 0
		r.Filter(func(_ topology.End, m mad.MAD) bool {
			if m.Class().IsSMP() && m.Attr() == mad.AttrGUIDInfo {
				lost++
				return lost <= 5
			}
			return false
		})
		alias, err := c.setAlias(mad.Set, 5, 0)
		r.must(err)
		if r.rest(); alias>>40 != 0x001405 || r.heldAlias(5) != alias {
			t.Errorf("the SA chose %#x and the port holds %#x", alias, r.heldAlias(5))
		}
		gid := record.NewGID(record.LinkLocalPrefix, alias)
		if p, err := other.Path(gid, record.DefaultPKey); err != nil || p.DLID() != r.lid(5) || *p.DGID() != gid {
			t.Errorf("the path to the alias is %x, %v", p, err)
		}
		for _, taken := range []uint64{alias, r.guid(9)} {
			if got, err := other.setAlias(mad.Set, 2, taken); got != 0 || err != nil {
				t.Errorf("another port's GUID was granted: %#x, %v", got, err)
			}
		}
		_, err = other.setAlias(mad.Delete, 5, 0)
		r.refused("deleting another port's alias", err, record.Denied)

		group := other.broadcast(record.DefaultPKey)
		*group.PortGID() = gid
		_, err = c.ask(mad.Set, record.AttrMember, record.ToJoin, group[:])
		r.must(err)
		r.reaches(2, group, 5)
		_, err = c.setAlias(mad.Delete, 5, 0)
		r.refused("deleting an alias that is in a group", err, record.Denied)
		_, err = c.ask(mad.Delete, record.AttrMember, record.ToJoin, group[:])
		r.must(err)
		_, err = c.setAlias(mad.Delete, 5, 0)
		r.must(err)
		_, err = other.Path(gid, record.DefaultPKey)
		if r.refused("a path to a deleted alias", err, record.NoRecords); r.heldAlias(5) != 0 {
			t.Error("the port still holds it")
		}
	})
}

func TestAliasGivesWayToThePortThatOwnsTheGUID(t *testing.T) {
	bubble(t, tree, func(r *rig) {
		r.Cut(r.hosts[9])
		c := r.up().client(5)
		_, err := c.setAlias(mad.Set, 5, r.guid(9))
		r.must(err)
		group := c.broadcast(record.DefaultPKey)
		*group.PortGID() = r.gid(9)
		_, err = c.ask(mad.Set, record.AttrMember, record.ToJoin, group[:])
		r.must(err)
		r.Restore(r.hosts[9])
		r.rest()
		r.client(9).broadcast(record.DefaultPKey)
		if r.reaches(5, group, 9); r.heldAlias(5) != 0 {
			t.Error("the other port still holds the GUID")
		}
	})
}

func TestPortIsAnnouncedOnlyOnceItIsActive(t *testing.T) {
	bubble(t, tree, func(r *rig) {
		r.Cut(r.hosts[9])
		c := r.up().client(1)
		r.must(c.subscribe(record.TrapPortUp, true))
		r.Filter(func(at topology.End, m mad.MAD) bool {
			return at == r.hosts[9] && m.Class().IsSMP() && m.Method() == mad.Set && m.Attr() == mad.AttrPortInfo &&
				(*mad.PortInfo)(m.Data()).State() == mad.Active
		})
		r.Restore(r.hosts[9])
		if r.rest(); len(c.heard()) > 0 {
			t.Errorf("%q was heard of a port in state %v", c.heard(), r.PortInfo(r.hosts[9]).State())
		}
		r.Filter(nil)
		if time.Sleep(time.Minute); len(c.heard()) != 1 {
			t.Errorf("%q was heard of an active port", c.heard())
		}
	})
}

func TestUnresponsiveSubscriptionsGiveWayToNewOnes(t *testing.T) {
	bubble(t, tree, func(r *rig) {
		c := r.up().client(1)
		for trap := range uint16(sa.MaxSubscriptionsPerPort) {
			r.must(c.subscribe(record.TrapRepath+trap, true))
		}
		r.Filter(func(_ topology.End, m mad.MAD) bool { return m.Method() == mad.Report })
		r.daemon.Administrator().Repath()
		time.Sleep(time.Minute)
		r.must(c.subscribe(record.TrapPortUp, true))
	})
}
