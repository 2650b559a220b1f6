package capture

import (
	"iter"
	"slices"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/sa/record"
)

// segments yields the MADs that carry a message, without its keys. Each is valid until the next.
func segments(message mad.MAD) iter.Seq[*[mad.Size]byte] {
	return func(yield func(*[mad.Size]byte) bool) {
		var m [mad.Size]byte
		const rmppFlags, active, first, last, saHeader = 26, 1, 2, 4, 20
		if message.Class() != mad.ClassSA || len(message) < mad.SAHeaderSize || message[rmppFlags]&active == 0 {
			copy(m[:], message)
			blank(m[:])
			yield(&m)
			return
		}
		// The kernel does RMPP, so its segments are made anew here, and its acknowledgements are not seen.
		message = slices.Clone(message)
		blank(message)
		data := message[mad.SAHeaderSize:]
		count := max((len(data)+record.MaxSize-1)/record.MaxSize, 1)
		for number := 1; number <= count; number++ {
			m = [mad.Size]byte{}
			copy(m[:mad.SAHeaderSize], message)
			m[rmppFlags] &^= first | last
			length, size := 0, copy(m[mad.SAHeaderSize:], data[(number-1)*record.MaxSize:])
			if number == count {
				m[rmppFlags], length = m[rmppFlags]|last, saHeader+size
			}
			if number == 1 {
				m[rmppFlags], length = m[rmppFlags]|first, saHeader*count+len(data)
			}
			be.PutUint32(m[28:], uint32(number))
			be.PutUint32(m[32:], uint32(length))
			if !yield(&m) {
				return
			}
		}
	}
}

// attrCongestionKeyInfo begins with the CC_Key. weft has no other class with that attribute.
const attrCongestionKeyInfo = 0x12

// A secret is the place of a key.
type secret struct{ offset, size int }

var (
	// classKey is where an SMP has its M_Key, and other classes have theirs.
	classKey = secret{24, 8}
	saKey    = secret{36, 8}
	// quotedMKey is in the notice of trap 256.
	quotedMKey = secret{24, 8}

	inAttributes = map[mad.Attr]secret{mad.AttrPortInfo: {0, 8}, mad.AttrSMInfo: {8, 8}}
	inRecords    = map[mad.Attr]struct {
		secret
		stride int
	}{
		record.AttrPortInfo: {secret{4, 8}, record.PortInfoLayout.Size},
		record.AttrSMInfo:   {secret{12, 8}, record.SMInfoLayout.Size},
		record.AttrService:  {secret{32, 16}, record.ServiceLayout.Size},
	}
)

func (s secret) clear(b []byte) { clear(b[min(s.offset, len(b)):min(s.offset+s.size, len(b))]) }

// blank zeroes the keys in a whole MAD or SA message. P_Keys and Q_Keys are no secrets.
func blank(m mad.MAD) {
	switch class := m.Class(); {
	case class == mad.ClassPerformance:
	case class == mad.ClassSA:
		saKey.clear(m)
		blankRecords(m.Attr(), m[mad.SAHeaderSize:])
	case class.IsSMP():
		classKey.clear(m)
		inAttributes[m.Attr()].clear(m.Data()[:])
		blankNotice(m.Attr(), m.Data()[:])
	default:
		classKey.clear(m)
		if m.Attr() == attrCongestionKeyInfo {
			clear(m.Data()[:8])
		}
	}
}

func blankRecords(attr mad.Attr, records []byte) {
	blankNotice(attr, records)
	for r, holdsKey := inRecords[attr]; holdsKey && len(records) > 0; records = records[min(r.stride, len(records)):] {
		r.clear(records)
	}
}

func blankNotice(attr mad.Attr, data []byte) {
	if attr == mad.AttrNotice && len(data) >= mad.DataSize && (*mad.Notice)(data).Number() == mad.TrapBadMKey {
		quotedMKey.clear(data)
	}
}
