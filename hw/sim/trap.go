package sim

import (
	"maps"
	"time"

	"github.com/weft-sm/weft/hw"
	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/hw/topology"
)

// trapInterval is how often a trap repeats until it is repressed.
const trapInterval = time.Second

// Kinds of notice.
const (
	noticeUrgent   = 1
	noticeSecurity = 2
	noticeInfo     = 4
)

// trap sends a notice to the port's SM, if it has one. It replaces a waiting trap of that number.
func (f *Fabric) trap(e end, kind uint8, number uint16, describe func(details []byte)) {
	notice := mad.NewNotice(kind, uint8(f.nodes[e.Node].spec.Type), number, f.port(e).info.LID())
	describe(notice.Details())
	f.raise(e, &notice)
}

func (f *Fabric) raise(e end, notice *mad.Notice) {
	port := f.port(e)
	if port.info.SMLID() == 0 || f.nodes[e.Node].off {
		return
	}
	f.lastTrap++
	port.ensureHost().traps[notice.Number()] = f.lastTrap

	p := newPacket(make(mad.MAD, mad.HeaderSize))
	p.mad.Init(mad.ClassLIDRouted, mad.Trap, mad.AttrNotice, 0)
	p.mad.SetTID(f.lastTrap)
	*p.mad.Data() = *notice
	p.at, p.time = e, f.schedule.now()
	f.then(p, (*Fabric).repeatTrap)
}

func (f *Fabric) repeatTrap(original *packet) {
	n, port := &f.nodes[original.at.Node], f.port(original.at)
	number := (*mad.Notice)(original.mad.Data()).Number()
	if n.off || port.host == nil || port.host.traps[number] != original.mad.TID() {
		original.free()
		return
	}
	if !n.silent {
		p := original.clone()
		f.address(p, hw.Address{LID: port.info.SMLID()})
		f.depart(p)
	}
	original.time += trapInterval
	f.then(original, (*Fabric).repeatTrap)
}

func (f *Fabric) repress(e end, tid uint64) {
	maps.DeleteFunc(f.port(e).ensureHost().traps, func(_ uint16, waiting uint64) bool { return waiting == tid })
}

func (f *Fabric) trapLinkState(node int32) {
	e := end{Node: node}
	f.trap(e, noticeUrgent, mad.TrapLinkState, func(details []byte) {
		be.PutUint16(details, f.port(e).info.LID())
	})
}

// Trap has a port report trouble with its link, by trap 129, 130 or 131.
func (f *Fabric) Trap(at topology.End, number uint16) {
	f.change(func() {
		e := f.endPort(at)
		f.trap(e, noticeUrgent, number, func(details []byte) {
			be.PutUint16(details[2:], f.port(e).info.LID())
			details[4] = at.Port
		})
	})
}

func (f *Fabric) trapLocalChange(e end, description bool) {
	f.trap(e, noticeInfo, mad.TrapLocalChange, func(details []byte) {
		info := &f.port(e).info
		be.PutUint16(details[2:], info.LID())
		be.PutUint32(details[6:], uint32(info.Capabilities()))
		if description {
			details[5], details[11] = 1, 1 // OtherLocalChanges, and which one
		}
	})
}

func (f *Fabric) trapBadMKey(e end, offender *packet) {
	m := offender.mad
	if m.Method() == mad.TrapRepress {
		return // or a manager with the wrong key would trade represses for traps without end
	}
	f.trap(e, noticeSecurity, mad.TrapBadMKey, func(details []byte) {
		be.PutUint16(details[2:], offender.source.LID)
		details[6] = byte(m.Method())
		be.PutUint16(details[8:], uint16(m.Attr()))
		be.PutUint32(details[10:], m.Modifier())
		be.PutUint64(details[14:], m.MKey())
		if m.Class() == mad.ClassDirected {
			be.PutUint16(details[4:], m.DrSLID())
			details[23] = 0x80 | m.HopCount() // DRNotice
			copy(details[25:], m.ReturnPath())
		}
	})
}
