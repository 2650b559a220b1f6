package sa

import (
	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/sa/record"
)

// tableOffset is where the attribute begins in the record of a table's block.
const tableOffset = 8

// tooLarge reports whether a query that has none of the narrowing components would go through
// too many records, given how many a switch has.
func (q *query) tooLarge(narrowing record.Mask, count func(node int32) int) bool {
	if q.mask&(narrowing|byOwnLID) != 0 {
		return false
	}
	total := 0
	for e := range q.subjects() {
		if e.kind == mad.Switch {
			total += count(e.at.Node)
		}
	}
	return q.exceeds(total) || q.mask != 0 && total > MaxTableSize/q.attribute.layout.Size
}

func lftRecords(q *query) mad.Status {
	const byBlock = 1 << 1
	blocks := func(node int32) int {
		if q.Net.Tables[node] == nil {
			return 0
		}
		return max(min(q.Net.Tables[node].Blocks(), int(q.Net.TopLID())/mad.LFTBlockSize+1), q.Net.VirtualLIDs.Blocks())
	}
	if q.tooLarge(byBlock, blocks) {
		return record.NoResources
	}
	for e := range q.subjects() {
		for block := range blocks(e.at.Node) {
			if q.mask.Has(byBlock) && block != int(be.Uint16(q.template[2:])) {
				continue
			}
			rec, first := q.blank(e.lid), block*mad.LFTBlockSize
			be.PutUint16(rec[2:], uint16(block))
			for i, port := range q.Net.VirtualLIDs.Block(q.Net.Tables[e.at.Node], block) {
				// A route would give away a hidden port.
				if !q.sees(q.byLID(uint16(first + i))) {
					port = mad.NoRoute
				}
				rec[tableOffset+i] = port
			}
			q.offer(rec)
		}
	}
	return 0
}

// mftRecords leaves out the MLIDs of hidden groups, and the ports that lead to hidden members.
func mftRecords(q *query) mad.Status {
	const mlidsPerBlock = 32
	partitions := map[uint16]uint16{}
	for _, group := range q.groups.Visible(q.groupPort(q.from)) {
		partitions[group.MLID()] = group.PKey()
	}
	for e := range q.subjects() {
		if e.kind != mad.Switch {
			continue
		}
		shown := map[uint16]*portMask{}
		for number, block := range q.MFT(e.at.Node) {
			for position := range q.Net.Nodes[e.at.Node].MFTPositions() {
				rec, data := q.blank(e.lid), block.Attribute(position)
				be.PutUint16(rec[2:], uint16(position<<12|number))
				for i := range mlidsPerBlock {
					pkey := partitions[uint16(mad.FirstMulticastLID+number*mlidsPerBlock+i)]
					if shown[pkey] == nil {
						shown[pkey] = q.portsShownIn(e, pkey)
					}
					be.PutUint16(rec[tableOffset+2*i:], be.Uint16(data[2*i:])&shown[pkey][position])
				}
				q.offer(rec)
			}
		}
	}
	return 0
}

// A portMask has a bit for each port of a switch, by position in the MFT.
type portMask [256 / 16]uint16

// portsShownIn returns the ports of a switch whose use in a partition the requester may know.
// A cable between switches may lead to any member, so it takes a full one.
func (q *query) portsShownIn(sw *endpoint, pkey uint16) (shown *portMask) {
	shown = new(portMask)
	for port, h := range q.hops[sw.at.Node] {
		if host, isHost := q.faced(h); q.seesIn(host, pkey) || !isHost && q.from.keys.Full(pkey) {
			shown[port/16] |= 1 << (port % 16)
		}
	}
	return shown
}

// pKeyRecords wants sa_key, as OpenSM does. Unless that is a secret, it shows only the keys
// with which the requester can talk to the port, or to the host behind a switch port.
func pKeyRecords(q *query) mad.Status {
	const blockSize, byPort = 32, 1 << 2
	if q.key == 0 {
		return record.Invalid
	}
	q.ignoreOnHosts(byPort)
	for e, at := range q.ports() {
		n, keys := q.Net.Nodes[at.Node], q.Net.Port(at).PKeys
		slots, holder := int(n.Info.PartitionCap()), e
		if at != e.at {
			slots = int(n.Switch.EnforcementCap())
			holder, _ = q.faced(q.hops[at.Node][at.Port])
		}
		for first := 0; first < slots && keys != nil; first += blockSize {
			rec := q.blank(e.lid)
			be.PutUint16(rec[2:], uint16(first/blockSize))
			rec[4] = at.Port
			for i, key := range keys[min(first, len(keys)):min(first+blockSize, len(keys))] {
				if q.trusted || q.seesIn(holder, key) {
					be.PutUint16(rec[tableOffset+2*i:], key)
				}
			}
			q.offer(rec)
		}
	}
	return 0
}

// ignoreOnHosts drops components that name a port, if the query's LID already does.
func (q *query) ignoreOnHosts(components record.Mask) {
	if e := q.byLID(be.Uint16(q.template)); q.mask.Has(byOwnLID) && e != nil && e.kind != mad.Switch {
		q.mask &^= components
	}
}

func slToVLRecords(q *query) mad.Status {
	const byInput, byOutput = 1 << 1, 1 << 2
	if q.tooLarge(byInput|byOutput, func(node int32) int { return len(q.hops[node]) * len(q.hops[node]) }) {
		return record.NoResources
	}
	q.ignoreOnHosts(byInput | byOutput)
	for e, out := range q.ports() {
		for in := range max(len(q.hops[out.Node]), 1) {
			rec := q.blank(e.lid)
			if e.kind == mad.Switch {
				rec[2], rec[3] = uint8(in), out.Port
			}
			if q.mask.Has(byInput) && rec[2] != q.template[2] || q.mask.Has(byOutput) && rec[3] != q.template[3] {
				continue
			}
			if table, known := q.Net.Port(out).QoS.From(uint8(in)); known {
				copy(rec[tableOffset:], table[:])
				q.offer(rec)
			} else if q.Net.Port(e.at).Info.Has(mad.CapSLMapping) {
				q.offerUnread(rec, e, mad.AttrSLToVL, uint32(be.Uint16(rec[2:])))
			}
		}
	}
	return 0
}

// arbitrationRecords has four blocks for each port, as OpenSM does. Those past the end of its tables are empty.
func arbitrationRecords(q *query) mad.Status {
	const byPort, entriesPerBlock = 1 << 1, 32
	q.ignoreOnHosts(byPort)
	for e, at := range q.ports() {
		p := q.Net.Port(at)
		for block := uint8(1); block <= 4; block++ {
			rec := q.blank(e.lid)
			rec[2], rec[3] = at.Port, block
			capacity := [...]uint8{p.Info.ArbitrationLowCap(), p.Info.ArbitrationHighCap()}[(block-1)/2]
			if p.QoS != nil || p.Info.VLCap() <= 1 || capacity <= (block-1)%2*entriesPerBlock {
				weights := p.QoS.ArbitrationData(block)
				copy(rec[tableOffset:], weights[:])
				q.offer(rec)
			} else if e.kind == mad.Switch {
				q.offerUnread(rec, e, mad.AttrVLArbitration, uint32(block)<<16|uint32(at.Port))
			} else {
				q.offerUnread(rec, e, mad.AttrVLArbitration, uint32(block)<<16)
			}
		}
	}
	return 0
}
