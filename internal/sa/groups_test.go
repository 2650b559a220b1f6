package sa_test

import (
	"context"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weft-sm/weft/hw"
	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/hw/sim"
	"github.com/weft-sm/weft/hw/topology"
	"github.com/weft-sm/weft/internal/sa/record"
	"github.com/weft-sm/weft/internal/testkit/daemontest"
	"github.com/weft-sm/weft/internal/testkit/simhost"
)

func TestJoinStates(t *testing.T) {
	bubble(t, tree, func(r *rig) {
		terms, mgid := r.up().client(1).broadcast(record.DefaultPKey), ipGroup(record.DefaultPKey, 1)
		_, err := r.client(5).Join(terms, mgid, record.JoinNonMember)
		r.refused("creating as a non-member", err, record.Invalid)
		group := r.client(1).join(terms, mgid, record.JoinSendOnlyFull)
		r.client(5).join(terms, mgid, record.JoinNonMember)
		r.client(9).join(terms, mgid, record.JoinSendOnly)
		r.client(13).join(terms, mgid, record.JoinFull)
		r.reaches(9, group, 5, 13)
		r.reaches(13, group, 5)
		if both := r.client(9).join(terms, mgid, record.JoinNonMember); both.State() != record.JoinSendOnly|record.JoinNonMember {
			t.Errorf("a second join leaves the state %#x", both.State())
		}
		r.must(r.client(13).Leave(mgid, record.JoinFull))
		r.reaches(1, group, 5, 9)
		r.refused("leaving a state that was not joined", r.client(5).Leave(mgid, record.JoinFull), record.Invalid)
		r.must(r.client(1).Leave(mgid, record.JoinSendOnlyFull))
		r.reaches(9, group)
		if next := r.client(2).join(terms, ipGroup(record.DefaultPKey, 2), record.JoinFull); next.MLID() != group.MLID() {
			t.Errorf("MLID %#x was not used again", group.MLID())
		}
	})
}

func TestOnlyThePortItselfEndsItsOwnMembership(t *testing.T) {
	bubble(t, tree, func(r *rig) {
		own, proxy := r.up().client(5).broadcast(record.DefaultPKey), r.client(1)
		_, err := proxy.ask(mad.Delete, record.AttrMember, record.ToJoin, own[:])
		r.refused("leaving for another port", err, record.Invalid)
		*own.PortGID() = r.gid(9)
		_, err = proxy.ask(mad.Set, record.AttrMember, record.ToJoin, own[:])
		r.must(err)
		r.reaches(5, own, 9)
		_, err = proxy.ask(mad.Delete, record.AttrMember, record.ToJoin, own[:])
		r.must(err)
		if listed := proxy.table(record.AttrMember, 0, nil); len(listed) != 1 || record.Member(listed[0]) != own.Group() {
			t.Errorf("an untrusted listing is %x, want the group without its member", listed)
		}
	})
}

func TestProxyCannotLockAPortOut(t *testing.T) {
	bubble(t, tree, func(r *rig) {
		proxy, victim := r.up().client(1), r.client(9)
		terms := proxy.broadcast(record.DefaultPKey)
		joinFor := func(mgid record.GID) (record.Member, error) {
			rec := terms
			*rec.MGID(), *rec.PortGID() = mgid, r.gid(9)
			_, err := proxy.ask(mad.Set, record.AttrMember, record.ToCreate, rec[:])
			return rec, err
		}
		broadcast, err := joinFor(*terms.MGID())
		for i := 0; err == nil; i++ { // every MLID that it may take
			_, err = joinFor(ipGroup(record.DefaultPKey, i))
		}
		r.refused("the last group", err, record.NoResources)
		victim.join(terms, ipGroup(record.DefaultPKey, 5000), record.JoinFull)
		victim.broadcast(record.DefaultPKey)
		_, err = proxy.ask(mad.Delete, record.AttrMember, record.ToJoin, broadcast[:])
		r.refused("leaving for a port that has since joined by itself", err, record.Invalid)
	})
}

func TestHostOnASlowLinkIsRefusedWithBothRates(t *testing.T) {
	bubble(t, tree, func(r *rig) {
		r.Degrade(r.hosts[5], mad.Rate{Lanes: 1, Speed: mad.SDR})
		_, err := r.up().client(5).JoinBroadcast(record.DefaultPKey)
		r.refused("joining", err, record.Invalid)
		if r.daemon.Logged("its link runs at 2.5 Gb/s and the group at 10 Gb/s") != 1 {
			t.Error("the log does not give both rates")
		}
	})
}

func TestTwoThousandSolicitedNodeGroups(t *testing.T) {
	if testing.Short() {
		t.Skip("it needs 2,000 hosts")
	}
	for _, share := range []string{"TRUE", "FALSE"} {
		bubble(t, "fattree2:16,2,128", func(r *rig) {
			r.up("consolidate_ipv6_snm_req " + share)
			terms, mlids := r.client(0).broadcast(record.DefaultPKey), map[uint16]bool{}
			var groups []record.Member
			for host := range 2000 {
				mgid := record.IPoIBGroup(record.LinkScope, record.SignatureIPv6, record.DefaultPKey, 0x1ff<<24|uint64(host))
				groups = append(groups, r.client(host).join(terms, mgid, record.JoinFull))
				mlids[groups[host].MLID()] = true
			}
			if want := map[string]int{"TRUE": 1, "FALSE": 511}[share]; len(mlids) != want {
				t.Errorf("with sharing %s they take %d MLIDs, want %d", share, len(mlids), want)
			}
			r.client(2001).join(terms, ipGroup(record.DefaultPKey, 1), record.JoinFull)
			for _, host := range []int{7, 1999} {
				r.client(2002).join(terms, *groups[host].MGID(), record.JoinSendOnlyFull)
				if r.rest(); !slices.Contains(r.receivers(2002, groups[host]), host) {
					t.Errorf("with sharing %s, host %d is not solicited", share, host)
				}
			}
		})
	}
}

func TestOnePortCannotTakeEveryMLID(t *testing.T) {
	bubble(t, tree, func(r *rig) {
		c := r.up().client(1)
		terms, created := c.broadcast(record.DefaultPKey), 0
		for ; ; created++ {
			if _, err := c.Join(terms, ipGroup(record.DefaultPKey, created), record.JoinFull); err != nil {
				r.refused("the last group", err, record.NoResources)
				break
			}
		}
		if created != 1024-128-1 {
			t.Errorf("one port made %d groups", created)
		}
		last := r.client(5).join(terms, ipGroup(record.DefaultPKey, 5000), record.JoinFull)
		r.client(9).join(terms, *last.MGID(), record.JoinFull)
		r.reaches(5, last, 9)
	})
}

func TestOnlyChangedBlocksAreWrittenAndABurstIsOneUpdate(t *testing.T) {
	bubble(t, tree, func(r *rig) {
		if r.up(); r.sent(mad.Set, mad.AttrMFT)+r.sent(mad.Get, mad.AttrMFT) > 0 {
			t.Error("tables were touched before any group had a member")
		}
		var group record.Member
		for host := range 15 {
			group = r.client(host).broadcast(record.DefaultPKey)
		}
		r.rest()
		// Each of the six switches is read once, cleared of rubbish, and written if it is on the tree.
		if gets, sets := r.sent(mad.Get, mad.AttrMFT), r.sent(mad.Set, mad.AttrMFT); gets != 6 || sets > 6+5 {
			t.Errorf("15 joins took %d Gets and %d Sets", gets, sets)
		}
		before := r.sent(mad.Set, mad.AttrMFT)
		r.client(15).broadcast(record.DefaultPKey)
		r.client(3).broadcast(record.DefaultPKey)
		if r.rest(); r.sent(mad.Set, mad.AttrMFT) != before+1 || len(r.receivers(0, group)) != 15 {
			t.Errorf("one new member took %d Sets", r.sent(mad.Set, mad.AttrMFT)-before)
		}
		for i, n := range r.Design.Nodes {
			if info := (*mad.SwitchInfo)(r.Read(topology.End{Node: int32(i)}, mad.AttrSwitchInfo, 0)); n.Type == mad.Switch && info.MulticastTop() != 0xc01f {
				t.Errorf("%s has the top %#x", n.Description, info.MulticastTop())
			}
		}
	})
}

func TestMulticastTopThatWasUndoneIsSetAgain(t *testing.T) {
	bubble(t, tree, func(r *rig) {
		group, leaf := r.up().client(1).broadcast(record.DefaultPKey), topology.End{Node: r.leaf(1).Node}
		r.client(2).broadcast(record.DefaultPKey)
		r.reaches(1, group, 2)
		port, err := r.Attach(leaf)
		r.must(err)
		defer port.Close()
		set := make(mad.MAD, mad.Size)
		set.Init(mad.ClassDirected, mad.Set, mad.AttrSwitchInfo, 0)
		set.SetRoute("")
		*set.Data() = *r.Read(leaf, mad.AttrSwitchInfo, 0)
		(*mad.SwitchInfo)(set.Data()).SetMulticastTop(mad.MaxUnicastLID)
		r.must(port.Send([]hw.Packet{{MAD: set, Peer: hw.Address{LID: mad.PermissiveLID}}}))
		r.reaches(1, group)
		r.Cut(r.hosts[3])
		r.reaches(1, group, 2)
	})
}

func TestMembersFollowTheFabricAndThePolicy(t *testing.T) {
	bubble(t, tree, func(r *rig) {
		path := r.file(tenants)
		r.up("partition_config_file " + path)
		var group record.Member
		for _, host := range []int{1, 5, 6} {
			group = r.client(host).broadcast(0x10)
		}
		r.reaches(1, group, 5, 6)
		r.must(os.Rename(r.file("A=0x10, ipoib : 0x%[1]x=full, 0x%[5]x=full;"), path))
		r.must(r.daemon.Reload(context.Background()))
		r.Cut(r.hosts[5])
		r.rest()
		if members := r.daemon.Administrator().Groups().Members(*group.MGID()); len(members) != 1 || members[0].GUID != r.guid(1) {
			t.Errorf("after one host left the fabric and another the partition, the members are %v", members)
		}
	})
}

func TestMulticastSurvivesRebootsAndPanics(t *testing.T) {
	bubble(t, tree, func(r *rig) {
		fleet := r.fleet(simhost.Options{})
		r.up()
		faults := []func(){func() { r.daemon.Crash("multicast", 0) }, func() { r.daemon.Crash("sa", 0) }, func() { r.daemon.Crash("sweeper", 0) }}
		for i, n := range r.Design.Nodes {
			if n.Type == mad.Switch {
				faults = append(faults, func() { r.Reboot(int32(i)) }, func() { r.daemon.Crash("switch", n.GUID) })
			}
		}
		for i, fault := range faults {
			r.must(fleet.Settle(nil, time.Minute))
			fault()
			r.rest()
			if err := fleet.Settle(nil, time.Minute); err != nil {
				t.Fatalf("after fault %d: %v", i, err)
			}
		}
	})
}

func TestSwitchThatRefusesItsTableDoesNotStopTheRest(t *testing.T) {
	bubble(t, tree, func(r *rig) {
		r.up().Filter(func(at topology.End, m mad.MAD) bool {
			return at.Node == r.leaf(15).Node && m.Class().IsSMP() && m.Attr() == mad.AttrMFT
		})
		var group record.Member
		for _, host := range []int{1, 5, 15} {
			group = r.client(host).broadcast(record.DefaultPKey)
		}
		r.rest()
		r.reaches(1, group, 5)
		if faults := r.daemon.Status.Faults(); len(faults) != 1 || faults[0].Kind != "multicast" {
			t.Errorf("the faults are %v", faults)
		}
		r.Filter(nil)
		time.Sleep(time.Minute)
		if r.reaches(1, group, 5, 15); len(r.daemon.Status.Faults()) > 0 {
			t.Errorf("the faults are still %v", r.daemon.Status.Faults())
		}
	})
}

func TestSilentSpineGoesOnCarryingTheGroupsThatItHas(t *testing.T) {
	bubble(t, tree, func(r *rig) {
		c := r.up().client(1)
		group := c.broadcast(record.DefaultPKey)
		r.client(9).broadcast(record.DefaultPKey)
		r.reaches(1, group, 9)
		r.Filter(func(at topology.End, m mad.MAD) bool {
			return m.Class().IsSMP() && m.Attr() == mad.AttrMFT && strings.HasPrefix(r.Design.Nodes[at.Node].Description, "spine")
		})
		var last record.Member
		for i := range 32 { // the last is in a new block
			last = c.join(group, ipGroup(record.DefaultPKey, i), record.JoinFull)
		}
		r.client(2).join(group, *last.MGID(), record.JoinFull)
		r.client(9).join(group, *last.MGID(), record.JoinFull)
		time.Sleep(10 * time.Second)
		r.reaches(1, group, 9)
		r.reaches(1, last, 2)
		r.Filter(nil)
		time.Sleep(time.Minute)
		r.reaches(1, last, 2, 9)
	})
}

func TestNoTableWriteClosesALoopWhileGroupsAndLinksChange(t *testing.T) {
	for seed, spec := range []string{"fattree3:4", "torus:3,3,1,2", "random:10,4,2", "dragonfly:2,2,1"} {
		if testing.Short() && seed > 1 {
			break
		}
		t.Run(spec, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				churn(newRig(t, daemontest.Load(t, spec), sim.Options{Seed: uint64(seed)}), uint64(seed))
			})
		})
	}
}

func churn(r *rig, seed uint64) {
	fleet := r.fleet(simhost.Options{})
	r.up()
	r.must(fleet.Settle(nil, time.Minute))
	terms := r.client(0).broadcast(record.DefaultPKey)
	cables := r.trunks()
	var writes atomic.Int64
	r.OnTableWrite(func(node int32, attr mad.Attr, _ uint32) {
		for mlid := uint16(mad.FirstMulticastLID); attr == mad.AttrMFT && mlid < mad.FirstMulticastLID+8; mlid++ {
			// A loop that this write closes passes through this switch.
			if r.Trace(topology.End{Node: node}, sim.Probe{LID: mlid, PKey: record.DefaultPKey}).Looped {
				r.t.Errorf("seed %d: MLID %#x loops after a write to node %d", seed, mlid, node)
			}
		}
		writes.Add(1)
	})
	r.SetConditions(sim.Conditions{Latency: 200 * time.Microsecond, Jitter: 5 * time.Millisecond, Loss: 0.02})
	var hosts sync.WaitGroup
	for host := range r.hosts {
		c, dice := r.client(host), rand.New(rand.NewPCG(seed, uint64(host)))
		hosts.Go(func() {
			for range 30 {
				// Either may fail, while the host is cut off or is no member.
				if mgid := ipGroup(record.DefaultPKey, dice.IntN(4)); dice.IntN(2) == 0 {
					_, _ = c.Join(terms, mgid, record.JoinFull)
				} else {
					_ = c.Leave(mgid, record.JoinFull)
				}
				time.Sleep(time.Duration(dice.IntN(1500)) * time.Millisecond)
			}
		})
	}
	dice := rand.New(rand.NewPCG(seed, 1000))
	for range 20 {
		cable := cables[dice.IntN(len(cables))]
		r.Cut(cable)
		time.Sleep(time.Duration(dice.IntN(2000)) * time.Millisecond)
		r.Restore(cable)
	}
	hosts.Wait()
	r.SetConditions(sim.Conditions{})
	time.Sleep(time.Minute)
	r.must(fleet.Settle(nil, time.Minute))
	r.OnTableWrite(nil)
	for _, g := range r.daemon.Administrator().Groups().List() {
		var members []int
		for _, m := range g.Members {
			members = append(members, slices.IndexFunc(r.hosts, func(at topology.End) bool { return r.Design.Port(at).GUID == m.Port }))
		}
		if slices.Sort(members); g.Record.MGID().Signature() == record.SignatureIPv4 {
			r.reaches(members[0], g.Record, members[1:]...)
		}
	}
	if writes.Load() < 100 {
		r.t.Errorf("only %d writes were checked", writes.Load())
	}
}
