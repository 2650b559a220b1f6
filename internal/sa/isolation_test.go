package sa_test

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/hw/sim"
	"github.com/weft-sm/weft/internal/sa"
	"github.com/weft-sm/weft/internal/sa/record"
	"github.com/weft-sm/weft/internal/testkit/daemontest"
)

// acquaintances lists whom each host may know of under the tenants file, besides itself and the manager.
var acquaintances = map[int][]int{1: {5, 6}, 5: {1}, 6: {1}, 2: {9}, 9: {2}, 3: {}}

func knows(host, other int) bool {
	return other == host || other == 0 || slices.Contains(acquaintances[host], other)
}

// populate has each host leave every trace that it can in the SA.
func (r *rig) populate() {
	for host := range r.hosts {
		c := r.client(host)
		for _, pkey := range r.PKeys(r.hosts[host]) {
			c.broadcast(pkey)
		}
		r.must(c.register(r.service(host, uint64(host), 0), 0))
		r.must(c.subscribe(record.Any, true))
	}
}

var listable = []mad.Attr{
	record.AttrNode, record.AttrPortInfo, record.AttrSwitchInfo, record.AttrLink, record.AttrLFT, record.AttrMFT,
	record.AttrPKeyTable, record.AttrSLToVL, record.AttrVLArbitration, record.AttrGUIDInfo, record.AttrSMInfo,
	record.AttrPath, record.AttrMember, record.AttrService, record.AttrSubscription,
}

func TestNoTableShowsAPortOfAnotherPartition(t *testing.T) {
	bubble(t, tree, func(r *rig) {
		r.up(secretKey, r.partitions(tenants+"\nDefault=0x7fff : ALL_SWITCHES=full;")).populate()
		for host := range acquaintances {
			c := r.client(host).trusted()
			for _, attr := range listable {
				all := c.table(attr, 0, nil)
				for other := range r.hosts {
					guid, lid := be.AppendUint64(nil, r.guid(other)), r.lid(other)
					shown := slices.ContainsFunc(all, func(rec []byte) bool {
						switch attr {
						case record.AttrPath, record.AttrMember, record.AttrService, record.AttrSubscription:
							return bytes.Contains(rec, append(be.AppendUint64(nil, record.LinkLocalPrefix), guid...))
						case record.AttrLFT:
							return rec[8+lid] != mad.NoRoute
						}
						facing := attr == record.AttrPortInfo && be.Uint16(rec) == r.leafLID(other) && rec[2] == r.leaf(other).Port
						return be.Uint16(rec) == lid || attr == record.AttrLink && be.Uint16(rec[4:]) == lid || facing
					})
					listsHosts := !slices.Contains([]mad.Attr{record.AttrSwitchInfo, record.AttrMFT, record.AttrSMInfo}, attr)
					if shown && !knows(host, other) || !shown && knows(host, other) && listsHosts {
						t.Errorf("host %d sees host %d in attribute %#x: %t", host, other, uint16(attr), shown)
					}
				}
			}
		}
	})
}

func TestMFTRecordsShowOnlyKnownGroupsAndPorts(t *testing.T) {
	bubble(t, tree, func(r *rig) {
		r.up(r.partitions(tenants + "\nDefault=0x7fff : ALL_SWITCHES=full;")).populate()
		r.rest()
		ports := func(host int, pkey uint16) uint16 {
			rec := r.client(5).table(record.AttrMFT, 1, withLID(r.leafLID(host)))[0]
			return be.Uint16(rec[8+2*(new(r.client(host).broadcast(pkey)).MLID()-mad.FirstMulticastLID):])
		}
		if own := ports(5, 0x10); own>>r.leaf(5).Port&1 == 0 || own>>r.leaf(6).Port&1 != 0 {
			t.Errorf("a limited member sees ports %#b of its group, want its own and not its neighbour's", own)
		}
		if foreign := ports(9, 0x20); foreign != 0 {
			t.Errorf("it sees ports %#b of another partition's group", foreign)
		}
	})
}

func TestPathsAndGroupsStayWithinPartitions(t *testing.T) {
	bubble(t, tree, func(r *rig) {
		r.up(r.partitions(tenants))
		for host := range acquaintances {
			c := r.client(host)
			for other := range r.hosts {
				paths := c.paths(byGIDs, r.wish(host, other))
				if (len(paths) > 0) != (knows(host, other) && (other != host || host == 1 || host == 2 || host == 9)) {
					t.Errorf("host %d has %d paths to host %d", host, len(paths), other)
				}
				for _, p := range paths {
					if d := r.Trace(r.hosts[host], sim.Probe{LID: p.DLID(), PKey: p.PKey()}); other != host && len(d.Receivers) != 1 {
						t.Errorf("the path from host %d to host %d does not work", host, other)
					}
				}
			}
		}
		if paths := r.client(1).paths(byGIDs, r.wish(2, 9)); len(paths) > 0 {
			t.Error("a host is told of a path between two strangers")
		}
		_, err := r.client(1).Path(r.gid(5), 0x20)
		r.refused("a path in another partition", err, record.NoRecords)
		_, err = r.client(1).JoinBroadcast(0x20)
		r.refused("joining another partition's group", err, record.Invalid)
		_, err = r.client(1).Join(r.client(1).broadcast(0x10), ipGroup(0x20, 1), record.JoinFull)
		r.refused("taking the name of another partition's group", err, record.Invalid)
		if groups := r.client(1).table(record.AttrMember, 0, nil); len(groups) != 2 {
			t.Errorf("a host of two partitions sees the groups %x", groups)
		}
	})
}

// probe prepares a fabric for requests from host 1, and returns valid ones to start from and a check.
// The answer must be well formed, and may name a port of another partition only as an echo.
func probe(tb testing.TB) (seeds [][]byte, check func(*testing.T, []byte)) {
	r := newRig(tb, daemontest.Load(tb, tree), sim.Options{})
	r.up(r.partitions(tenants), "lmc 1").populate()
	add := func(m record.Message) { seeds = append(seeds, m.MAD) }
	group, service, inform := r.client(1).broadcast(0x10), r.service(1, 7, 0x10), record.NewInform(64, true)
	for _, attr := range listable {
		add(record.NewRequest(mad.GetTable, attr, 0, nil))
		add(record.NewRequest(mad.Get, attr, 1, withLID(r.lid(5))))
	}
	for _, method := range []mad.Method{mad.Set, mad.Delete} {
		add(record.NewRequest(method, record.AttrMember, record.ToCreate, group[:]))
		add(record.NewRequest(method, record.AttrService, 7, service[:]))
		add(record.NewRequest(method, record.AttrGUIDInfo, 0x23, withLID(r.lid(1))))
	}
	add(record.NewRequest(mad.Get, record.AttrNode, 1<<8, be.AppendUint64(make([]byte, 24), r.guid(2))))
	add(record.NewRequest(mad.Get, record.AttrNode, 1, withLID(r.lid(2)+1)))
	add(record.NewRequest(mad.Set, record.AttrInformInfo, 0, inform[:]))
	add(record.NewRequest(mad.Get, record.AttrPath, byGIDs, r.wish(1, 5)[:]))
	add(record.NewRequest(mad.GetMulti, record.AttrMultiPath, record.MultiPathCounts,
		append([]byte{15: 1, 1, 23: 0}, r.wish(1, 5)[8:40]...)))
	answer := sa.Answerer(r.daemon.Administrator())
	return seeds, func(t *testing.T, request []byte) {
		m := mad.MAD(request)
		if m.Check() != nil || m.Class() != mad.ClassSA || m.Method().IsResponse() {
			return
		}
		reply := record.Message{MAD: answer(r.lid(1), m)}
		if reply.MAD == nil {
			if key := (record.Message{MAD: m}).Key(); key <= 1 {
				t.Fatal("no answer")
			}
			return
		}
		segmented := reply.MAD[26]&1 != 0
		if reply.Check() != nil || !reply.Method().IsResponse() || reply.TID() != m.TID() || reply.Key() != 0 ||
			!segmented && len(reply.MAD) != mad.Size || segmented && len(reply.Payload())%max(reply.Stride(), 1) != 0 {
			t.Fatalf("malformed answer %x", reply.MAD)
		}
		for other := range r.hosts {
			guid := be.AppendUint64(nil, r.guid(other))
			lid := withLID(r.lid(other))
			byLID := reply.Attr() == record.AttrNode && bytes.HasPrefix(reply.Payload(), lid) && !bytes.HasPrefix(append(slices.Clone(m[mad.SAHeaderSize:]), 0, 0), lid)
			byGUID := reply.Status() == 0 && reply.Attr() != record.AttrService && bytes.Contains(reply.Payload(), guid) && !bytes.Contains(request, guid)
			if (byLID || byGUID) && !knows(1, other) {
				t.Fatalf("the answer names host %d: %x", other, reply.MAD)
			}
		}
	}
}

func FuzzRequest(f *testing.F) {
	seeds, check := probe(f)
	for _, seed := range seeds {
		f.Add(seed)
	}
	f.Fuzz(check)
}

func TestDamagedRequests(t *testing.T) {
	seeds, check := probe(t)
	dice := rand.New(rand.NewPCG(5, 0))
	rounds := 20_000
	if testing.Short() {
		rounds = 2000
	}
	for range rounds {
		request := slices.Clone(seeds[dice.IntN(len(seeds))])
		for range dice.IntN(4) {
			request[55-dice.IntN(3)] ^= 1 << dice.IntN(8) // a component
			request[dice.IntN(128)] ^= 1 << dice.IntN(8)
		}
		check(t, request[:mad.Size-dice.IntN(8)*dice.IntN(32)])
	}
}
