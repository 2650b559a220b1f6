package sim

import (
	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/hw/topology"
)

// Sizes in bytes: of the attribute in a congestion control MAD, and of a block of the table.
const (
	congestionDataSize = 192
	delayBlockSize     = 128
)

// congestion is an end port's congestion control. It is stored and read back, and governs nothing.
type congestion struct {
	// setting is a SwitchCongestionSetting or a CACongestionSetting.
	setting [congestionDataSize]byte
	limit   uint16
	delays  map[uint32][delayBlockSize]byte
}

// answerCongestion is the congestion control agent.
func (f *Fabric) answerCongestion(p *packet) {
	m, d := p.mad, &f.nodes[p.at.Node].device
	switch set := m.Method() == mad.Set; {
	case d.CCKey != 0 && m.MKey() != d.CCKey:
		p.free()
	case m.ClassVersion() != 2:
		f.respond(p, mad.StatusBadVersion)
	case !set && m.Method() != mad.Get:
		f.respond(p, mad.StatusUnsupportedMethod)
	default:
		f.respond(p, f.accessCongestion(f.endPort(p.at), m.Attr(), m.Modifier(), m[64:], set))
	}
}

// Congestion returns what a Get of the congestion control class would at an end port, or nil where that would fail.
func (f *Fabric) Congestion(at topology.End, attr mad.Attr, modifier uint32) []byte {
	f.mu.Lock()
	defer f.mu.Unlock()
	data := make([]byte, congestionDataSize)
	if f.accessCongestion(at, attr, modifier, data, false) != 0 {
		return nil
	}
	return data
}

func (f *Fabric) accessCongestion(e end, attr mad.Attr, modifier uint32, data []byte, set bool) mad.Status {
	const attrCongestionInfo = 0x11
	n, h := &f.nodes[e.Node], f.port(e).ensureHost()
	if h.congestion == nil {
		h.congestion = &congestion{delays: map[uint32][delayBlockSize]byte{}}
	}
	switch c := h.congestion; {
	case n.device.CongestionBlocks == 0:
		return mad.StatusUnsupportedAttr
	case attr == attrCongestionInfo && !set:
		clear(data)
		data[2] = n.device.CongestionBlocks
	case attr == mad.AttrSwitchCongestionSetting && n.isSwitch():
		c.switchSetting(data, set, len(n.ports))
	case attr == mad.AttrCACongestionSetting && !n.isSwitch():
		c.adapterSetting(data, set)
	case attr == mad.AttrCongestionControlTable && !n.isSwitch():
		return c.table(data, set, modifier, uint32(n.device.CongestionBlocks))
	default:
		return mad.StatusUnsupportedAttr
	}
	return 0
}

// switchSetting takes the fields that the control map selects. That of an answer selects them all.
func (c *congestion) switchSetting(data []byte, set bool, ports int) {
	fields := [...][2]int{{4, 36}, {36, 68}, {68, 70}, {70, 74}, {74, 76}}
	for bit, field := range fields {
		if set && be.Uint32(data)>>bit&1 != 0 {
			copy(c.setting[field[0]:field[1]], data[field[0]:])
		}
	}
	for _, mask := range fields[:2] {
		for port := ports; port < 256; port++ {
			c.setting[mask[1]-1-port/8] &^= 1 << (port % 8)
		}
	}
	copy(data, c.setting[:])
	be.PutUint32(data, 1<<len(fields)-1)
}

// adapterSetting does the same with the entries of the SLs.
func (c *congestion) adapterSetting(data []byte, set bool) {
	const firstEntry, entrySize, usedSize = 4, 8, 5
	if set {
		c.setting[1] = data[1] & 1
	}
	for sl := range 16 {
		if at := firstEntry + sl*entrySize; set && be.Uint16(data[2:])>>sl&1 != 0 {
			copy(c.setting[at:at+usedSize], data[at:])
		}
	}
	copy(data, c.setting[:])
	be.PutUint16(data[2:], 0xffff)
}

func (c *congestion) table(data []byte, set bool, number, blocks uint32) mad.Status {
	const firstEntry = 4
	if number >= blocks || set && uint32(be.Uint16(data)) >= blocks*delayBlockSize/2 {
		return mad.StatusInvalidValue
	}
	if set {
		c.limit, c.delays[number] = be.Uint16(data), [delayBlockSize]byte(data[firstEntry:])
	}
	delays := c.delays[number]
	clear(data)
	be.PutUint16(data, c.limit)
	copy(data[firstEntry:], delays[:])
	return 0
}
