package record

// A Path is a PathRecord.
type Path [64]byte

// The components of a Path. MTU, rate and lifetime include their selectors.
const (
	PathServiceID  Mask = 3 << 0
	PathDGID       Mask = 1 << 2
	PathSGID       Mask = 1 << 3
	PathDLID       Mask = 1 << 4
	PathSLID       Mask = 1 << 5
	PathRaw        Mask = 1 << 6
	PathClass      Mask = 1 << 10
	PathReversible Mask = 1 << 11
	PathCount      Mask = 1 << 12
	PathPKey       Mask = 1 << 13
	PathQoSClass   Mask = 1 << 14
	PathSL         Mask = 1 << 15
	PathMTU        Mask = 3 << 16
	PathRate       Mask = 3 << 18
	PathLifetime   Mask = 3 << 20
)

func (p *Path) ServiceID() uint64     { return be.Uint64(p[0:]) }
func (p *Path) SetServiceID(v uint64) { be.PutUint64(p[0:], v) }
func (p *Path) DGID() *GID            { return (*GID)(p[8:]) }
func (p *Path) SGID() *GID            { return (*GID)(p[24:]) }
func (p *Path) DLID() uint16          { return be.Uint16(p[40:]) }
func (p *Path) SetDLID(v uint16)      { be.PutUint16(p[40:], v) }
func (p *Path) SLID() uint16          { return be.Uint16(p[42:]) }
func (p *Path) SetSLID(v uint16)      { be.PutUint16(p[42:], v) }
func (p *Path) Reversible() bool      { return p[49]&0x80 != 0 }
func (p *Path) SetReversible()        { p[49] |= 0x80 }
func (p *Path) Count() uint8          { return p[49] & 0x7f }
func (p *Path) SetCount(v uint8)      { p[49] = p[49]&0x80 | v }
func (p *Path) PKey() uint16          { return be.Uint16(p[50:]) }
func (p *Path) SetPKey(v uint16)      { be.PutUint16(p[50:], v) }
func (p *Path) QoSClass() uint16      { return be.Uint16(p[52:]) >> 4 }
func (p *Path) SL() uint8             { return p[53] & 0x0f }
func (p *Path) SetSL(v uint8)         { p[53] = p[53]&0xf0 | v }
func (p *Path) MTU() Wish             { return Wish(p[54]) }
func (p *Path) SetMTU(v Wish)         { p[54] = byte(v) }
func (p *Path) Rate() Wish            { return Wish(p[55]) }
func (p *Path) SetRate(v Wish)        { p[55] = byte(v) }
func (p *Path) Lifetime() Wish        { return Wish(p[56]) }
func (p *Path) SetLifetime(v Wish)    { p[56] = byte(v) }
func (p *Path) SetPreference(v uint8) { p[57] = v }

// SetGlobalRoute writes what a sender puts in a packet's GRH.
func (p *Path) SetGlobalRoute(flowLabel uint32, hopLimit, class uint8) {
	be.PutUint32(p[44:], flowLabel<<8|uint32(hopLimit))
	p[48] = class
}

// A MultiPath is the fixed part of a MultiPathRecord. The source and destination GIDs follow it.
type MultiPath [24]byte

// MultiPathCounts are the components that every MultiPath needs.
const MultiPathCounts Mask = 3 << 19

func (m *MultiPath) Counts() (sources, destinations int) { return int(m[15]), int(m[16]) }

// AsPath gives the same wishes as a Path without ends.
func (m *MultiPath) AsPath(mask Mask) (p Path, components Mask) {
	copy(p[44:57], m[:13])
	p[0] = m[13]
	copy(p[1:8], m[17:])
	const serviceHigh, serviceLow = 16, 21
	return p, mask&0xffff*PathRaw | mask>>serviceHigh&1 | mask>>serviceLow&1<<1
}
