package sa

import (
	"encoding/binary"

	"github.com/weft-sm/weft/hw"
	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/sa/record"
)

var be = binary.BigEndian

// MaxTableSize is the longest answer. It holds the PortInfo of every port in the largest fabric.
const MaxTableSize = 32 << 20

// notReady is a handler's way to stay silent: clients retry then, but fail on any status.
const notReady = mad.StatusBusy

// A handler adds the records of an answer to its query, and returns the status.
type handler func(*query) mad.Status

// An attribute says which methods the SA supports for one attribute.
type attribute struct {
	name string
	// layout is that of the answer's records. The attributes that are never searched have only a size.
	layout                 *record.Layout
	get, set, del, getMany handler
	// unlisted refuses GetTable.
	unlisted bool
}

var unsupported = attribute{name: "unsupported", layout: &record.Layout{}}

var attributes = [256]attribute{
	record.AttrClassPortInfo: {name: "ClassPortInfo", layout: &record.Layout{Size: 72}, get: classPortInfo, unlisted: true},
	record.AttrInformInfo:    {name: "InformInfo", layout: &record.Layout{Size: len(record.Inform{})}, set: inform},
	record.AttrSubscription:  {name: "InformInfoRecord", layout: record.SubscriptionLayout, get: subscriptionRecords},
	record.AttrNode:          {name: "NodeRecord", layout: record.NodeLayout, get: nodeRecords},
	record.AttrPortInfo:      {name: "PortInfoRecord", layout: record.PortInfoLayout, get: portInfoRecords},
	record.AttrSwitchInfo:    {name: "SwitchInfoRecord", layout: record.SwitchInfoLayout, get: switchInfoRecords},
	record.AttrLink:          {name: "LinkRecord", layout: record.LinkLayout, get: linkRecords},
	record.AttrSMInfo:        {name: "SMInfoRecord", layout: record.SMInfoLayout, get: smInfoRecords},
	record.AttrLFT:           {name: "LFTRecord", layout: record.LFTLayout, get: lftRecords},
	record.AttrMFT:           {name: "MFTRecord", layout: record.MFTLayout, get: mftRecords},
	record.AttrPKeyTable:     {name: "PKeyTableRecord", layout: record.PKeyTableLayout, get: pKeyRecords},
	record.AttrSLToVL:        {name: "SLToVLRecord", layout: record.SLToVLLayout, get: slToVLRecords},
	record.AttrVLArbitration: {name: "VLArbitrationRecord", layout: record.VLArbitrationLayout, get: arbitrationRecords},
	record.AttrGUIDInfo:      {name: "GUIDInfoRecord", layout: record.GUIDInfoLayout, get: guidRecords, set: setAliases, del: deleteAliases},
	record.AttrService:       {name: "ServiceRecord", layout: record.ServiceLayout, get: serviceRecords, set: register, del: replayable(unregister)},
	record.AttrMember:        {name: "MCMemberRecord", layout: record.MemberLayout, get: memberRecords, set: join, del: replayable(leave)},
	record.AttrPath:          {name: "PathRecord", layout: record.PathLayout, get: pathRecords},
	record.AttrMultiPath:     {name: "MultiPathRecord", layout: record.PathLayout, getMany: multiPathRecords},
}

// A query is one request while it is being answered.
type query struct {
	*Server
	*view
	attribute *attribute
	from      *endpoint
	peer      hw.Address
	id        transaction
	method    mad.Method
	modifier  uint32
	mask      record.Mask
	// template is the request's record, padded with zeros, and length is how much of it arrived.
	template []byte
	length   int
	// key is the request's SM_Key, which is 0 or sa_key. Trusted means that it is also a secret.
	key     uint64
	trusted bool

	filter  record.Filter
	scratch [record.MaxSize]byte
	reply   []byte
	// room is how many more records the answer may have. Overflow means that there were more.
	room     int
	overflow bool
	// unread lists the blocks that the answer needs from devices, unless they have been read.
	unread []blockName
	read   map[blockName][mad.DataSize]byte
}

// answer appends the reply to buffer, or says why there is none. With neither, the reply comes later.
func (s *Server) answer(q *query, r *request, buffer []byte) (mad.MAD, dropReason) {
	m := record.Message{MAD: r.mad}
	if changesState(m.Method()) {
		s.changing.RLock()
		defer s.changing.RUnlock()
	}
	v := s.view.Load()
	if v == nil {
		return nil, dropNotMaster
	}
	from := s.sender(v, r.peer)
	switch {
	case from == nil || from.keys == nil:
		return nil, dropStranger
	case m.Key() != 0 && m.Key() != v.config.SAKey:
		return nil, dropWrongKey
	}
	q.Server, q.view, q.from, q.peer, q.id = s, v, from, r.peer, r.id
	q.key, q.trusted = m.Key(), v.isTrusted(m.Key())
	q.method, q.modifier, q.mask = m.Method(), m.Modifier(), m.Mask()
	q.template, q.length = m.Payload(), r.length-mad.SAHeaderSize
	q.reply, q.overflow = append(buffer, r.mad[:mad.SAHeaderSize]...), false
	q.unread, q.read = nil, r.read
	if !q.withinTrustModel(m.Attr()) {
		return nil, dropUntrusted
	}
	status := q.dispatch(m)
	switch {
	case status == notReady:
		return nil, dropNotReady
	case len(q.unread) > 0 && len(q.unread) <= maxUnread:
		return nil, q.awaitReading(r)
	}
	return q.finish(status), ""
}

func (q *query) isTable() bool { return q.method == mad.GetTable || q.method == mad.GetMulti }

// cutShort reports whether the transport carries less than a table may hold. Then the answer is
// the first records, since clients of such a transport expect that.
func (q *query) cutShort() bool { return q.isTable() && q.maxMessage > 0 }

func (q *query) dispatch(m record.Message) mad.Status {
	q.attribute = &unsupported
	if id := int(m.Attr()); id < len(attributes) && attributes[id].layout != nil {
		q.attribute = &attributes[id]
	}
	var handle handler
	switch a := q.attribute; q.method {
	case mad.Get:
		handle = a.get
	case mad.GetTable:
		if !a.unlisted {
			handle = a.get
		}
	case mad.GetMulti:
		handle = a.getMany
	case mad.Set:
		handle = a.set
	case mad.Delete:
		handle = a.del
	default:
		return mad.StatusUnsupportedMethod
	}
	switch {
	case m.ClassVersion() != 2:
		return mad.StatusBadVersion
	case handle == nil:
		return mad.StatusUnsupportedAttr
	case q.cutShort():
		q.room = (q.maxMessage - mad.SAHeaderSize) / q.attribute.layout.Size
	case q.isTable():
		q.room = MaxTableSize / q.attribute.layout.Size
	default:
		q.room = 1
	}
	switch status := handle(q); {
	case status != 0 || q.cutShort():
		return status
	case q.overflow && q.isTable():
		return record.NoResources
	case q.overflow:
		return record.TooManyRecords
	case q.room > 0 && !q.isTable():
		return record.NoRecords
	}
	return 0
}

var padding [mad.Size]byte

func (q *query) finish(status mad.Status) mad.MAD {
	segmented, stride := status == 0 && q.isTable(), 0
	if status != 0 {
		q.reply = append(q.reply[:mad.SAHeaderSize], q.template[:record.MaxSize]...)
	} else if len(q.reply) > mad.SAHeaderSize {
		stride = q.attribute.layout.Size
	}
	if !segmented {
		q.reply = append(q.reply, padding[len(q.reply):]...)
	}
	m := record.Message{MAD: q.reply}
	m.Respond(status)
	m.SetSegmented(segmented)
	m.SetKey(0)
	m.SetStride(stride)
	if m.Attr() == record.AttrMultiPath {
		m.SetAttr(record.AttrPath)
	}
	return m.MAD
}

// add puts a record in the answer, and reports whether to go on.
func (q *query) add(rec []byte) bool {
	if q.room == 0 {
		q.overflow = true
		return false
	}
	q.room--
	q.reply = append(q.reply, rec...)
	return true
}

// exceeds reports whether an answer of this many records would have to be refused.
func (q *query) exceeds(records int) bool { return q.isTable() && !q.cutShort() && records > q.room }

// prepare makes the filter that offer uses, from the query's components except some.
func (q *query) prepare(except record.Mask) {
	const supersetsModifier = 1 << 31
	q.filter = q.attribute.layout.Filter(q.mask&^except, q.template, q.modifier&supersetsModifier != 0)
}

// offer adds a record if it matches, and reports whether to go on.
func (q *query) offer(rec []byte) bool { return !q.filter.Match(rec) || q.add(rec) }

// blank returns an empty record that begins with a LID. It is valid until the next call.
func (q *query) blank(lid uint16) []byte {
	rec := q.scratch[:q.attribute.layout.Size]
	clear(rec)
	be.PutUint16(rec, lid)
	return rec
}

func classPortInfo(q *query) mad.Status {
	const (
		notices, multicast, multiPath, capabilityMatch = 1 << 1, 1 << 9, 1 << 10, 1 << 13

		qos, multicastTop = 1 << 1, 1 << 3
		// Alias GUIDs, whole PortInfo, extended speeds, services on groups, matching of the second
		// capability mask, send-only full members, 2x, HDR and NDR.
		always = 1<<5 | 1<<6 | 1<<7 | 1<<8 | 1<<10 | 1<<12 | 1<<13 | 1<<15 | 1<<17

		responseTime = 16 // 4.096 µs << 16 is 268 ms
		gsiQKey      = 0x80010000
	)
	first, second := uint16(notices|multiPath|capabilityMatch), uint32(always)
	if !q.config.DisableMulticast {
		first |= multicast
	}
	if q.config.UseMFTTop {
		second |= multicastTop
	}
	if q.config.QoS {
		second |= qos
	}
	rec := q.blank(0)
	rec[0], rec[1] = 1, 2
	be.PutUint16(rec[2:], first)
	be.PutUint32(rec[4:], second<<5|responseTime)
	be.PutUint32(rec[32:], 1)
	be.PutUint32(rec[36:], gsiQKey)
	be.PutUint32(rec[68:], gsiQKey)
	q.add(rec)
	return 0
}
