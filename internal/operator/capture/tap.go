package capture

import (
	"sync/atomic"

	"github.com/weft-sm/weft/hw"
	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/sa/record"
)

type tap struct {
	hw.Transport
	file *File
	guid uint64
	// own is the port's LID, as the last PortInfo that passed has shown.
	own atomic.Uint32
}

// Tap returns a transport whose packets go to the file too.
func (f *File) Tap(t hw.Transport) hw.Transport {
	return &tap{Transport: t, file: f, guid: t.LocalPort().GUID}
}

func (t *tap) Send(packets []hw.Packet) error {
	t.record(packets, true) // first, so that no response comes before its request
	return t.Transport.Send(packets)
}

func (t *tap) Receive(packets []hw.Packet) (int, error) {
	n, err := t.Transport.Receive(packets)
	t.record(packets[:n], false)
	return n, err
}

func (t *tap) record(packets []hw.Packet, sent bool) {
	for i := range packets {
		p := &packets[i]
		if p.Lost || len(p.MAD) < mad.HeaderSize {
			continue
		}
		t.learnLID(p.MAD)
		for m := range segments(p.MAD) {
			t.file.add(func(f *frame) { f.length = len(t.encode(f.bytes[:recordSize+erfSize], m, &p.Peer, sent)) })
		}
	}
}

func (t *tap) learnLID(m mad.MAD) {
	if m.Class() != mad.ClassDirected || m.Attr() != mad.AttrPortInfo || m.Method() != mad.GetResp || len(m) != mad.Size || m.HopCount() > 0 {
		return
	}
	if lid := (*mad.PortInfo)(m.Data()).LID(); lid != 0 {
		t.own.Store(uint32(lid))
	}
}

// encode appends the packet of an unreliable datagram. A port does not show its P_Key and checksums.
func (t *tap) encode(b []byte, m *[mad.Size]byte, peer *hw.Address, sent bool) []byte {
	const managementVL, nextIsBTH, nextIsGRH, sendOnly, gsiQKey = 15, 2, 3, 0x64, 0x80010000
	lids, qps := [2]uint16{uint16(t.own.Load()) | uint16(peer.PathBits), peer.LID}, [2]uint32{1, peer.QP}
	gids := [2]record.GID{record.NewGID(record.LinkLocalPrefix, t.guid), peer.GRH.GID}
	vl, next, qKey, length := byte(0), byte(nextIsBTH), uint32(gsiQKey), bthSize+dethSize+mad.Size+icrcSize
	if mad.Class(m[1]).IsSMP() {
		vl, qps, qKey = managementVL, [2]uint32{}, 0
	}
	if peer.LID == mad.PermissiveLID {
		lids[0] = mad.PermissiveLID
	}
	from, to, headers := 0, 1, lrhSize
	if !sent {
		from, to = 1, 0
	}
	if peer.GRH.Present {
		next, headers = nextIsGRH, lrhSize+grhSize
	}
	b = be.AppendUint16(append(b, vl<<4, peer.SL<<4|next), lids[to])
	b = be.AppendUint16(be.AppendUint16(b, uint16(headers+length)/4), lids[from])
	if g := &peer.GRH; g.Present {
		const version, transport = 6, 0x1b
		b = be.AppendUint32(b, version<<28|uint32(g.TrafficClass)<<20|g.FlowLabel&0xfffff)
		b = append(be.AppendUint16(b, uint16(length)), transport, g.HopLimit)
		b = append(append(b, gids[from][:]...), gids[to][:]...)
	}
	b = be.AppendUint16(append(b, sendOnly, 0), record.DefaultPKey)
	b = be.AppendUint32(be.AppendUint32(b, qps[to]), 0)
	b = be.AppendUint32(be.AppendUint32(b, qKey), qps[from])
	return append(append(b, m[:]...), make([]byte, icrcSize+vcrcSize)...)
}
