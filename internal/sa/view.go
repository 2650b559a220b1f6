package sa

import (
	"iter"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/policy"
	"github.com/weft-sm/weft/internal/policy/config"
	"github.com/weft-sm/weft/internal/sa/groups"
	"github.com/weft-sm/weft/internal/sa/record"
	"github.com/weft-sm/weft/internal/subnet"
)

// A view is a snapshot and its policy, with an index that is small enough to stay in the processor's cache.
type view struct {
	Net    *subnet.Subnet
	Policy *policy.Policy
	config *config.Config
	// ends is indexed by LID, and lids by port GUID.
	ends endpointPages
	lids map[uint64]uint16
	// guests holds the virtual ports by GUID. Those with a LID of their own are in ends too.
	guests map[uint64]*endpoint
	// hops is indexed by node and port, and is nil for what is not a switch.
	hops [][]hop
	// floor is what every link between switches can carry.
	floor   func() capacity
	routers func() []*endpoint
	// bottlenecks holds nil unless the tables are Proven and it has been worked out.
	bottlenecks *atomic.Pointer[[]bottleneck]
	// discards means that some port may discard an SL.
	discards bool
}

// A capacity is the codes of an MTU and a rate.
type capacity struct{ mtu, rate uint8 }

var unlimited = capacity{5, 25}

func capacityOf(p *mad.PortInfo) capacity {
	return capacity{min(max(p.MTUCap(), 1), unlimited.mtu), record.RateCode(p.Rate())}
}

func (c capacity) min(d capacity) capacity {
	return capacity{min(c.mtu, d.mtu), record.Rates.Min(c.rate, d.rate)}
}

// A hop is a switch port and where its cable leads.
type hop struct {
	node int32
	port uint8
	capacity
}

// An endpoint is a port that has a LID.
type endpoint struct {
	place
	keys record.PKeys
}

const pageSize = 256

// endpointPages are shared between views, but for those that differ. One without endpoints may be nil.
type endpointPages []*[pageSize]endpoint

// fill gives all LIDs of a place an endpoint, and leaves the original's pages as they are.
func (pages endpointPages) fill(original endpointPages, p place, e endpoint) {
	for lid := int(p.lid); !p.sharesLID && lid < int(p.lid)+1<<p.lmc; lid++ {
		number := lid / pageSize
		if pages[number] == nil {
			pages[number] = new([pageSize]endpoint)
		} else if number < len(original) && pages[number] == original[number] {
			pages[number] = new(*original[number])
		}
		pages[number][lid%pageSize] = e
	}
}

// A place is the part of an endpoint that == can compare.
type place struct {
	guid uint64
	// entry is where the port's packets enter the next node, or port 0 itself on a switch.
	at, entry subnet.End
	lid       uint16
	lmc       uint8
	kind      mad.NodeType
	// inService means that others may be told of the port: its keys decide who, and its host can answer.
	inService bool
	// host is the LID of a virtual port's physical port, or else 0. Virtualized marks both kinds.
	host                   uint16
	sharesLID, virtualized bool
	capacity
	rates record.Codes
}

// A change lists the end ports that may differ between two views, as they were and as they are.
type change struct{ before, after []endpoint }

// newView indexes the nodes that have changed since an older view, which may be nil.
func newView(net *subnet.Subnet, p *policy.Policy, old *view) (*view, change) {
	if old == nil {
		old = new(view)
	}
	v := &view{Net: net, Policy: p, config: p.Config, ends: old.ends, lids: old.lids, guests: old.guests, hops: old.hops}
	v.floor, v.bottlenecks, v.discards = sync.OnceValue(v.findFloor), new(atomic.Pointer[[]bottleneck]), p.QoS.Drops()
	v.routers = sync.OnceValue(v.findRouters)
	var c change
	var ownsHops bool
	tables := map[string]record.PKeys{}
	for i, pair := range net.ChangedSince(old.Net) {
		c.before = appendEndpoints(c.before, old.Net, i, pair[0], tables)
		c.after = appendEndpoints(c.after, net, i, pair[1], tables)
		hops := hopsOf(pair[1])
		if !ownsHops && int(i) < len(old.hops) && slices.Equal(hops, old.hops[i]) {
			continue
		} else if !ownsHops {
			v.hops, ownsHops = resized(old.hops, len(net.Nodes)), true
		}
		v.hops[i] = hops
	}
	before, after := physical(c.before), physical(c.after)
	// New P_Keys and virtual ports change nothing that has been worked out about cables and routes.
	if old.Net != nil && !ownsHops && net.Proven == old.Net.Proven && slices.Equal(net.Tables, old.Net.Tables) &&
		slices.EqualFunc(before, after, func(a, b endpoint) bool { return a.place == b.place }) {
		v.floor, v.bottlenecks = old.floor, old.bottlenecks
	}
	if slices.EqualFunc(c.before, c.after, func(a, b endpoint) bool {
		return a.place == b.place && slices.Equal(a.keys, b.keys) && (a.keys == nil) == (b.keys == nil)
	}) {
		return v, change{}
	}
	v.ends = resized(old.ends, int(net.TopLID())/pageSize+1)
	v.indexGuests(c)
	for _, e := range c.before {
		v.ends.fill(old.ends, e.place, endpoint{})
	}
	for _, e := range c.after {
		if pages := int(e.lid)/pageSize + 1; pages > len(v.ends) {
			v.ends = resized(v.ends, pages)
		}
		v.ends.fill(old.ends, e.place, e)
	}
	if !slices.EqualFunc(before, after, func(a, b endpoint) bool { return a.guid == b.guid && a.lid == b.lid }) {
		v.lids = make(map[uint64]uint16, len(old.lids)+len(after))
		maps.Copy(v.lids, old.lids)
		for _, e := range before {
			delete(v.lids, e.guid)
		}
		for _, e := range after {
			v.lids[e.guid] = e.lid
		}
	}
	return v, c
}

// resized copies s into a slice of at least the given length.
func resized[T any](s []T, length int) []T {
	grown := make([]T, max(len(s), length))
	copy(grown, s)
	return grown
}

func appendEndpoints(list []endpoint, net *subnet.Subnet, i int32, n *subnet.Node, tables map[string]record.PKeys) []endpoint {
	if n == nil {
		return list
	}
	for number := range n.Ports {
		at, p := subnet.End{Node: i, Port: uint8(number)}, &n.Ports[number]
		if owner, ok := net.ByLID(p.LID); !ok || owner != at {
			continue
		}
		inService := p.PKeys != nil && (n.IsSwitch() || p.Info.State() == mad.Active)
		e := endpoint{place{
			guid: p.GUID, at: at, entry: p.Peer, lid: p.LID, lmc: p.LMC, kind: n.Info.Type(), inService: inService,
			virtualized: p.Info.HasVirtualization() || p.Virtual != nil && !p.Virtual.Absent, capacity: capacityOf(&p.Info), rates: record.KnownRates(&p.Info),
		}, share(tables, p.PKeys)}
		if n.IsSwitch() {
			e.entry = at
		}
		list = appendGuests(append(list, e), net, &e, tables)
	}
	return list
}

// share returns one copy for equal P_Key tables, which saves a cache miss for each end of a path.
func share(tables map[string]record.PKeys, keys []uint16) record.PKeys {
	if len(keys) == 0 {
		return keys
	}
	name := make([]byte, 0, 64)
	for _, key := range keys {
		name = be.AppendUint16(name, key)
	}
	if shared, ok := tables[string(name)]; ok {
		return shared
	}
	tables[string(name)] = keys
	return keys
}

func hopsOf(n *subnet.Node) []hop {
	if n == nil || !n.IsSwitch() {
		return nil
	}
	hops := make([]hop, len(n.Ports))
	for i := range n.Ports {
		p := &n.Ports[i]
		hops[i] = hop{p.Peer.Node, p.Peer.Port, capacityOf(&p.Info)}
	}
	return hops
}

// multicastLIDs is how many the smallest switch that has a multicast table can forward.
func (v *view) multicastLIDs() int {
	count := groups.MaxMLIDs
	for i, hops := range v.hops {
		if hops != nil && v.Net.Nodes[i].Switch.MulticastCap() > 0 {
			count = min(count, int(v.Net.Nodes[i].Switch.MulticastCap()))
		}
	}
	return count
}

func (v *view) byLID(lid uint16) *endpoint {
	number := int(lid) / pageSize
	if number >= len(v.ends) || v.ends[number] == nil || v.ends[number][lid%pageSize].lid == 0 {
		return nil
	}
	return &v.ends[number][lid%pageSize]
}

func (v *view) byGUID(guid uint64) *endpoint {
	if e := v.byLID(v.lids[guid]); e != nil {
		return e
	}
	return v.guests[guid]
}

// owner returns the endpoint that holds the address of the port at e.
func (v *view) owner(e subnet.End) *endpoint { return v.byLID(v.Net.Port(v.Net.EndPort(e)).LID) }

// endpoints yields each physical port once, in order of LID.
func (v *view) endpoints() iter.Seq[*endpoint] {
	return func(yield func(*endpoint) bool) {
		for lid := range uint16(len(v.ends) * pageSize) {
			if e := v.byLID(lid); e != nil && e.lid == lid && !e.isGuest() && !yield(e) {
				return
			}
		}
	}
}

func (v *view) gid(guid uint64) record.GID { return record.NewGID(v.config.SubnetPrefix, guid) }

func (v *view) isLocal(gid *record.GID) bool {
	return gid.Prefix() == v.config.SubnetPrefix || gid.Prefix() == record.LinkLocalPrefix
}

// offeredRates applies the configuration's highest rate code: it returns the codes that answers may
// have, and what becomes of a rate. As in OpenSM, a higher code gives no more than that code's rate.
func offeredRates(c *config.Config, rate uint8) (record.Codes, uint8) {
	const lastOriginalRate = 18
	highest := c.MaxRateEnum
	if c.UseOriginalExtendedSARatesOnly {
		highest = min(highest, lastOriginalRate)
	}
	codes := record.AllCodes >> (63 - highest)
	if rate > highest {
		rate, _ = record.Rates.FitAmong(codes, record.Best, record.Rates.Min(rate, highest))
	}
	return codes, rate
}
