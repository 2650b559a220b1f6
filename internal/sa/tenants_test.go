package sa_test

import (
	"errors"
	"slices"
	"testing"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/sa/record"
	"github.com/weft-sm/weft/internal/testkit/simhost"
)

// sharedServer adds to the tenants a server, host 3, that all can talk to, and makes the switches visible.
// In partition 0x30, hosts 5 and 6 are full members.
const sharedServer = tenants + `
Default=0x7fff : ALL_SWITCHES=full, 0x%[3]x=full;
A=0x10 : 0x%[3]x=full;
B=0x20 : 0x%[3]x=full;
C=0x30 : 0x%[5]x=full, 0x%[6]x=full;`

func solicited(pkey uint16, host int) record.GID {
	return record.IPoIBGroup(record.LinkScope, record.SignatureIPv6, pkey, 0x1ff<<24|uint64(host))
}

func (c client) seesGroup(mgid record.GID) bool {
	var path record.Path
	*path.DGID() = mgid
	listed := slices.ContainsFunc(c.table(record.AttrMember, 0, nil), func(rec []byte) bool { return record.GID(rec) == mgid })
	if byName := len(c.table(record.AttrMember, record.MemberMGID, mgid[:])) > 0; byName != listed || len(c.paths(record.PathDGID, &path)) > 0 != listed {
		c.rig.t.Errorf("the table, a query by name and a path disagree on group %s", mgid)
	}
	return listed
}

func TestLimitedMemberSeesOnlyTheGroupsOfThoseItCanTalkTo(t *testing.T) {
	bubble(t, tree, func(r *rig) {
		server, tenant, other := r.up(r.partitions(sharedServer)).client(3), r.client(1), r.client(2)
		r.must(tenant.subscribe(record.Any, true))
		r.must(server.subscribe(record.Any, true))
		terms, hidden, shown := other.broadcast(0x7fff), solicited(0x7fff, 2), solicited(0x7fff, 3)
		other.join(terms, hidden, record.JoinFull)
		other.join(terms, ipGroup(0x7fff, 1), record.JoinFull)
		server.join(terms, hidden, record.JoinSendOnlyFull) // as IPoIB does to solicit it
		server.join(terms, shown, record.JoinFull)
		for _, c := range []client{tenant, tenant.wellKnown()} {
			if c.seesGroup(hidden) || c.seesGroup(ipGroup(0x7fff, 1)) || !c.seesGroup(shown) {
				t.Errorf("with key %d a limited member sees the groups %x", c.key, c.table(record.AttrMember, 0, nil))
			}
		}
		if !other.seesGroup(hidden) || !server.seesGroup(ipGroup(0x7fff, 1)) {
			t.Error("a group is hidden from its own member, or from a full member of the partition")
		}
		server.join(terms, ipGroup(0x7fff, 1), record.JoinFull)
		r.rest()
		r.must(server.Leave(hidden, record.JoinSendOnlyFull))
		r.must(server.Leave(shown, record.JoinFull))
		r.must(other.Leave(hidden, record.JoinFull))
		r.rest()
		if want := []string{"66 " + shown.String(), "66 " + ipGroup(0x7fff, 1).String(), "67 " + shown.String()}; !slices.Equal(tenant.heard(), want) {
			t.Errorf("the limited member heard %q, want %q", tenant.heard(), want)
		}
		if len(server.heard()) != 5 {
			t.Errorf("the full member heard %q, want three groups come and two go", server.heard())
		}
	})
}

func TestJoinIsAnsweredAlikeForAHiddenGroupAndForNone(t *testing.T) {
	bubble(t, tree, func(r *rig) {
		c, other := r.up(r.partitions(sharedServer)).client(1), r.client(2)
		terms := other.broadcast(0x7fff)
		other.join(terms, solicited(0x7fff, 2), record.JoinFull)
		other.join(other.broadcast(0x20), record.GID{0xff, 0x12, 15: 1}, record.JoinFull)
		try := func(mgid record.GID, state record.JoinState, mask record.Mask) (answer record.Member, status simhost.Refusal) {
			rec := terms
			*rec.MGID(), *rec.PortGID() = mgid, r.gid(1)
			rec.SetState(state)
			rec.SetMTU(record.Exactly | 2)
			records, err := c.ask(mad.Set, record.AttrMember, mask, rec[:])
			if errors.As(err, &status) {
				return answer, status
			}
			r.must(c.Leave(mgid, state))
			copy(answer[16:], records[0][16:])
			return answer, 0
		}
		for _, q := range []struct {
			hidden, none record.GID
			state        record.JoinState
			mask         record.Mask
		}{
			{solicited(0x7fff, 2), solicited(0x7fff, 99), record.JoinSendOnly, record.ToCreate},
			{solicited(0x7fff, 2), solicited(0x7fff, 99), record.JoinFull, record.ToJoin},
			{solicited(0x7fff, 2), solicited(0x7fff, 99), record.JoinFull, record.ToCreate},
			{solicited(0x7fff, 2), solicited(0x7fff, 99), record.JoinFull, record.ToCreate | record.MemberMTU},
			{record.BroadcastGroup(record.LinkScope, 0x20), record.BroadcastGroup(record.LinkScope, 0x21), record.JoinFull, record.ToJoin},
			{record.GID{0xff, 0x12, 15: 1}, record.GID{0xff, 0x12, 15: 2}, record.JoinFull, record.ToJoin},
		} {
			hidden, hiddenStatus := try(q.hidden, q.state, q.mask)
			if none, noneStatus := try(q.none, q.state, q.mask); hidden != none || hiddenStatus != noneStatus {
				t.Errorf("%+v: a hidden group gives %x, %v, and none gives %x, %v", q, hidden, hiddenStatus, none, noneStatus)
			}
		}
	})
}

func TestMembersAreKnownOnlyWithinTheGroupsPartition(t *testing.T) {
	bubble(t, tree, func(r *rig) {
		// Hosts 5 and 6 can talk in partition 0x30, but not in 0x10.
		c := r.up(r.partitions(sharedServer)).client(5)
		theirs := r.client(6).broadcast(0x10)
		r.client(1).broadcast(0x10)
		if members := c.wellKnown().table(record.AttrMember, record.MemberMGID, theirs[:]); len(members) != 1 || record.GID(members[0][16:]) != r.gid(1) {
			t.Errorf("the members are %x, want host 1 alone", members)
		}
		var path record.Path
		*path.SGID(), *path.DGID() = r.gid(6), *theirs.MGID()
		if len(c.table(record.AttrMember, record.MemberMGID|record.MemberPortGID, theirs[:]))+len(c.paths(byGIDs, &path)) > 0 {
			t.Error("a query that names the other limited member finds it")
		}
		*theirs.PortGID() = r.gid(3)
		_, err := c.ask(mad.Set, record.AttrMember, record.ToJoin, theirs[:])
		r.refused("a limited member's join for the server", err, record.Invalid)
	})
}

func TestMFTRecordsDoNotLeadALimitedMemberToTheOthers(t *testing.T) {
	bubble(t, tree, func(r *rig) {
		c, other := r.up(r.partitions(sharedServer)).client(5), r.client(6)
		group := other.broadcast(0x10)
		hidden := other.join(group, solicited(0x10, 6), record.JoinFull)
		r.client(1).join(group, *hidden.MGID(), record.JoinSendOnlyFull)
		r.client(1).broadcast(0x10)
		c.broadcast(0x10)
		r.rest()
		ports := func(c client, group record.Member) uint16 {
			return be.Uint16(c.table(record.AttrMFT, 1, withLID(r.leafLID(5)))[0][8+2*(group.MLID()-mad.FirstMulticastLID):])
		}
		if ports(c, group) != 1<<r.leaf(5).Port || ports(c, hidden) != 0 {
			t.Errorf("it sees ports %#b of the broadcast group and %#b of another's solicited-node group", ports(c, group), ports(c, hidden))
		}
		if seen := ports(r.client(1), group); seen&^(1<<r.leaf(5).Port|1<<r.leaf(6).Port) == 0 || seen>>r.leaf(6).Port&1 == 0 {
			t.Errorf("a full member sees ports %#b, want both hosts and an uplink", seen)
		}
	})
}

func TestThirdPartyGetsNoPathInAPartitionThatItIsNotIn(t *testing.T) {
	bubble(t, tree, func(r *rig) {
		c := r.up(r.partitions(sharedServer)).client(0) // a full member of the default partition alone
		wish := r.wish(2, 9)
		wish.SetPKey(0x20)
		if paths := slices.Concat(c.paths(byGIDs, wish), c.wellKnown().paths(byGIDs|record.PathPKey, wish)); len(paths) > 0 {
			t.Errorf("it gets the paths %x", paths)
		}
		if paths := c.paths(byGIDs, r.wish(2, 3)); len(paths) != 1 || paths[0].PKey() != 0x7fff {
			t.Errorf("to the server it gets %x, want the default partition", paths)
		}
		r.daemon.Stop()
		if paths := r.up(secretKey, r.partitions(sharedServer)).client(0).trusted().paths(byGIDs, wish); len(paths) != 1 {
			t.Errorf("with the secret key it gets %x", paths)
		}
	})
}

func TestPKeyRecordsShowOnlySharedPartitions(t *testing.T) {
	bubble(t, tree, func(r *rig) {
		c := r.up(r.partitions(sharedServer)).client(5).wellKnown()
		for host, want := range map[int][]uint16{3: {0x10, 0x7fff}, 6: {0x30}, 5: {0x10, 0x30, 0x7fff}} {
			for _, template := range [][]byte{withLID(r.lid(host)), withLID(r.leafLID(host), 0, 0, r.leaf(host).Port)} {
				var got []uint16
				for key := range slices.Chunk(c.table(record.AttrPKeyTable, 7, template)[0][8:], 2) {
					got = append(got, record.Partition(be.Uint16(key)))
				}
				slices.Sort(got)
				if got = slices.Compact(got)[1:]; !slices.Equal(got, want) {
					t.Errorf("the record %x shows host %d in partitions %x, want %x", template, host, got, want)
				}
			}
		}
	})
}

func TestServicesStayWithTheirTenant(t *testing.T) {
	bubble(t, tree, func(r *rig) {
		dir := r.t.TempDir()
		server, c, other := r.up(r.partitions(sharedServer), "sa_db_dump TRUE", "dump_files_dir "+dir).client(3), r.client(5), r.client(2)
		served, ofGroup := r.service(3, 1, 0), r.service(2, 2, 0)
		*ofGroup.GID() = ipGroup(0x7fff, 1)
		r.must(errors.Join(server.register(served, 0), other.register(ofGroup, 0), r.client(6).register(r.service(6, 3, 0x10), 0)))
		check := func(when string) {
			if found := c.wellKnown().table(record.AttrService, 0, nil); len(found) != 1 || be.Uint64(found[0]) != 1 {
				t.Errorf("%s it sees %d services, want the server's alone", when, len(found))
			}
			r.refused("deleting the server's service", c.wellKnown().unregister(served), record.Denied)
			r.refused("registering in the server's name", c.register(r.service(3, 4, 0), 0), record.Denied)
			r.refused("replacing a hidden service", c.register(ofGroup, 0), record.Denied)
			r.must(other.register(ofGroup, 0))
		}
		check("at first")
		r.daemon.Stop()
		r.up(r.partitions(sharedServer), "sa_db_file "+dir+"/opensm-sa.dump")
		check("after a restart")
	})
}

func TestSubscriptionsAndLinkTrapsNameNoHiddenPort(t *testing.T) {
	bubble(t, tree, func(r *rig) {
		server, c := r.up(r.partitions(sharedServer)).client(3), r.client(1)
		inform := record.NewInform(record.Any, true)
		be.PutUint16(inform[16:], r.lid(2))
		_, err := server.ask(mad.Set, record.AttrInformInfo, 0, inform[:])
		r.must(err)
		if found := c.table(record.AttrSubscription, 0, nil); len(found) > 0 {
			t.Errorf("it sees that the server watches a hidden LID: %x", found)
		}
		r.must(c.subscribe(record.Any, true))
		for number, host := range map[uint16]int{mad.TrapLinkIntegrity: 2, mad.TrapBufferOverrun: 5} {
			trap := mad.NewNotice(1, uint8(mad.Switch), number, r.leafLID(host))
			trap.Details()[4] = r.leaf(host).Port
			r.daemon.Administrator().Forward(&trap)
		}
		if r.rest(); !slices.Equal(c.heard(), []string{"130"}) {
			t.Errorf("it heard %q, want only the trap about its partner's link", c.heard())
		}
	})
}
