package sa

import (
	"iter"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/sa/record"
	"github.com/weft-sm/weft/internal/subnet"
)

// byOwnLID is the first component of each record that describes a port.
const byOwnLID record.Mask = 1

// normalize replaces a LID in the template by its port's base LID, which is what records hold.
// A refusal echoes the template, so nothing about a hidden port may enter it.
func (q *query) normalize(offset int) {
	if e := q.byLID(be.Uint16(q.template[offset:])); q.sees(e) {
		be.PutUint16(q.template[offset:], e.lid)
	}
}

// subjects prepares the filter, and yields the physical ports that the requester may know of.
// It skips those that the query's LID rules out.
func (q *query) subjects() iter.Seq[*endpoint] {
	q.normalize(0)
	q.prepare(0)
	return func(yield func(*endpoint) bool) {
		if q.mask.Has(byOwnLID) {
			if e := q.byLID(be.Uint16(q.template)); q.sees(e) && !e.isGuest() {
				yield(e)
			}
			return
		}
		for e := range q.endpoints() {
			if q.overflow || q.sees(e) && !yield(e) {
				return
			}
		}
	}
}

// ports is subjects with a switch's other ports too, except those that face a hidden host.
func (q *query) ports() iter.Seq2[*endpoint, subnet.End] {
	return func(yield func(*endpoint, subnet.End) bool) {
		for e := range q.subjects() {
			if !yield(e, e.at) {
				return
			}
			hops := q.hops[e.at.Node]
			for number := 1; number < len(hops); number++ {
				if !q.facesHidden(hops[number]) && !yield(e, subnet.End{Node: e.at.Node, Port: uint8(number)}) {
					return
				}
			}
		}
	}
}

func nodeRecords(q *query) mad.Status {
	const byPortGUID, portGUIDOffset = 1 << 8, 24
	if e := q.byGUID(be.Uint64(q.template[portGUIDOffset:])); q.sees(e) && !e.isGuest() && q.mask&(byPortGUID|byOwnLID) == byPortGUID {
		q.mask |= byOwnLID
		be.PutUint16(q.template, e.lid)
	}
	for e := range q.subjects() {
		n, rec := q.Net.Nodes[e.at.Node], q.blank(e.lid)
		info := n.Info
		info.SetPortGUID(e.guid)
		info.SetLocalPort(e.at.Port)
		copy(rec[4:44], info[:])
		copy(rec[44:108], n.Description)
		q.offer(rec)
	}
	return 0
}

func portInfoRecords(q *query) mad.Status {
	const byOptions, knowsExtendedSpeeds, qdr = 1 << 2, 0x80, 4
	var options uint8
	if q.mask.Has(byOptions) {
		options = q.template[3]
	}
	for e, at := range q.ports() {
		rec := q.blank(e.lid)
		info := (*mad.PortInfo)(rec[4:])
		rec[2], rec[3], *info = at.Port, options, q.Net.Port(at).Info
		if !q.trusted {
			info.SetMKey(0)
		}
		// A client that reads only the first speed fields (supported, active and enabled) is shown the best that they hold.
		if options&knowsExtendedSpeeds == 0 && info.Rate().Speed >= mad.FDR {
			info[32] |= qdr << 4
			info[35] |= qdr<<4 | qdr
		}
		q.offer(rec)
	}
	return 0
}

func switchInfoRecords(q *query) mad.Status {
	for e := range q.subjects() {
		if e.kind == mad.Switch {
			rec := q.blank(e.lid)
			copy(rec[4:], q.Net.Nodes[e.at.Node].Switch[:])
			q.offer(rec)
		}
	}
	return 0
}

func linkRecords(q *query) mad.Status {
	q.normalize(4)
	for e, at := range q.ports() {
		p := q.Net.Port(at)
		if !p.Linked() {
			continue
		}
		if far := q.owner(p.Peer); q.sees(far) {
			rec := q.blank(e.lid)
			rec[2], rec[3] = at.Port, p.Peer.Port
			be.PutUint16(rec[4:], far.lid)
			q.offer(rec)
		}
	}
	return 0
}

func smInfoRecords(q *query) mad.Status {
	q.normalize(0)
	q.prepare(0)
	for _, sm := range q.Managers() {
		if e := q.byGUID(sm.GUID()); q.sees(e) && !e.isGuest() {
			rec, keyless := q.blank(e.lid), mad.NewSMInfo(sm.GUID(), 0, sm.Activity(), sm.Priority(), sm.State())
			copy(rec[4:], keyless[:])
			q.offer(rec)
		}
	}
	return 0
}
