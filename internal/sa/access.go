package sa

import (
	"cmp"
	"math/bits"

	"github.com/weft-sm/weft/internal/sa/record"
	"github.com/weft-sm/weft/internal/subnet"
)

// isSecret reports whether an SM_Key proves anything. Anybody knows OpenSM's default, which old
// releases wrote in the host's byte order, and the wrong key that osmtest tries.
func isSecret(key uint64) bool {
	const openSM, osmtest = 1, 9999
	key = min(key, bits.ReverseBytes64(key))
	return key != 0 && key != openSM && key != osmtest
}

// isTrusted reports whether a request with this SM_Key may have secrets, and act for other ports.
func (v *view) isTrusted(key uint64) bool { return key == v.config.SAKey && isSecret(key) }

// knows reports whether two ports can talk in some partition.
func (e *endpoint) knows(other *endpoint) bool {
	return e.guid == other.guid || e.keys.Common(other.keys) != 0
}

// sees reports whether the requester may know of a port. Trust does not widen that.
func (q *query) sees(e *endpoint) bool { return e != nil && q.from.knows(e) }

// seesIn reports whether the requester may know what a port does in one partition.
func (q *query) seesIn(e *endpoint, pkey uint16) bool {
	if e != nil && e.guid == q.from.guid {
		return e.keys.Find(pkey) != 0
	}
	return e != nil && q.from.keys.Talks(e.keys, pkey)
}

// actsFor reports whether the requester may change what a port has in a partition, where 0 is the
// default one. Tenants may have a server in common, but are not full members of one partition.
func (q *query) actsFor(port uint64, pkey uint16) bool {
	return q.trusted || port == q.from.guid || q.from.keys.Full(cmp.Or(record.Partition(pkey), record.DefaultPKey))
}

// faced returns the end port behind a switch port, and whether the cable leads to a host at all.
func (v *view) faced(h hop) (host *endpoint, isHost bool) {
	if h.port == 0 || v.hops[h.node] != nil {
		return nil, false
	}
	return v.owner(subnet.End{Node: h.node, Port: h.port}), true
}

func (q *query) facesHidden(h hop) bool {
	host, isHost := q.faced(h)
	return isHost && !q.sees(host)
}
