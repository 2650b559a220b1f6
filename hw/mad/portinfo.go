package mad

// A PortState is the logical state of a link.
type PortState uint8

// Port states. In a Set, KeepState asks for no change.
const (
	KeepState PortState = iota
	Down
	Init
	Armed
	Active
)

func (s PortState) String() string {
	if s == KeepState || s > Active {
		return "Unknown"
	}
	return [...]string{Down: "Down", Init: "Init", Armed: "Armed", Active: "Active"}[s]
}

// A Capability is a bit of PortInfo's CapabilityMask. A switch keeps its mask on port 0.
type Capability uint32

// Capabilities.
const (
	CapIsSM             Capability = 0x00000002
	CapSLMapping        Capability = 0x00000040
	CapSMDisabled       Capability = 0x00000400
	CapExtendedSpeeds   Capability = 0x00004000
	CapMask2            Capability = 0x00008000
	CapClientReregister Capability = 0x02000000
	CapMulticastTop     Capability = 0x40000000
)

// ExtendedSpeedsModifier is added to PortInfo's modifier for nodes with CapExtendedSpeeds.
// Some switches withhold those speeds without it.
const ExtendedSpeedsModifier = 1 << 31

// PortInfo is the attribute of that name. MTUs are codes 1 to 5 for 256 to 4096 bytes,
// and VL counts are codes 1 to 5 for 1, 2, 4, 8 and 15 lanes.
type PortInfo [DataSize]byte

// Addressing and protection.

func (p *PortInfo) MKey() uint64                { return be.Uint64(p[0:]) }
func (p *PortInfo) SetMKey(v uint64)            { be.PutUint64(p[0:], v) }
func (p *PortInfo) Prefix() uint64              { return be.Uint64(p[8:]) }
func (p *PortInfo) SetPrefix(v uint64)          { be.PutUint64(p[8:], v) }
func (p *PortInfo) LID() uint16                 { return be.Uint16(p[16:]) }
func (p *PortInfo) SetLID(v uint16)             { be.PutUint16(p[16:], v) }
func (p *PortInfo) SMLID() uint16               { return be.Uint16(p[18:]) }
func (p *PortInfo) SetSMLID(v uint16)           { be.PutUint16(p[18:], v) }
func (p *PortInfo) MKeyLease() uint16           { return be.Uint16(p[26:]) }
func (p *PortInfo) SetMKeyLease(v uint16)       { be.PutUint16(p[26:], v) }
func (p *PortInfo) MKeyProtection() uint8       { return bits(p[34], 0xc0) }
func (p *PortInfo) SetMKeyProtection(v uint8)   { setBits(&p[34], 0xc0, v) }
func (p *PortInfo) LMC() uint8                  { return bits(p[34], 0x07) }
func (p *PortInfo) SetLMC(v uint8)              { setBits(&p[34], 0x07, v) }
func (p *PortInfo) SMSL() uint8                 { return bits(p[36], 0x0f) }
func (p *PortInfo) SetSMSL(v uint8)             { setBits(&p[36], 0x0f, v) }
func (p *PortInfo) ClientReregister() bool      { return p[51]&0x80 != 0 }
func (p *PortInfo) SetClientReregister(on bool) { setFlag(&p[51], 0x80, on) }
func (p *PortInfo) SubnetTimeout() uint8        { return bits(p[51], 0x1f) }
func (p *PortInfo) SetSubnetTimeout(v uint8)    { setBits(&p[51], 0x1f, v) }

// What the port can do.

func (p *PortInfo) Capabilities() Capability  { return Capability(be.Uint32(p[20:])) }
func (p *PortInfo) Has(c Capability) bool     { return p.Capabilities()&c != 0 }
func (p *PortInfo) Capabilities2() uint16     { return be.Uint16(p[60:]) }
func (p *PortInfo) LocalPort() uint8          { return p[28] }
func (p *PortInfo) VLCap() uint8              { return bits(p[37], 0xf0) }
func (p *PortInfo) ArbitrationHighCap() uint8 { return p[39] }
func (p *PortInfo) ArbitrationLowCap() uint8  { return p[40] }
func (p *PortInfo) MTUCap() uint8             { return bits(p[41], 0x0f) }
func (p *PortInfo) GUIDCap() uint8            { return p[50] }

// The link.

func (p *PortInfo) State() PortState          { return PortState(bits(p[32], 0x0f)) }
func (p *PortInfo) SetState(v PortState)      { setBits(&p[32], 0x0f, uint8(v)) }
func (p *PortInfo) PhysicalState() uint8      { return bits(p[33], 0xf0) }
func (p *PortInfo) SetPhysicalState(v uint8)  { setBits(&p[33], 0xf0, v) }
func (p *PortInfo) NeighborMTU() uint8        { return bits(p[36], 0xf0) }
func (p *PortInfo) SetNeighborMTU(v uint8)    { setBits(&p[36], 0xf0, v) }
func (p *PortInfo) VLHighLimit() uint8        { return p[38] }
func (p *PortInfo) SetVLHighLimit(v uint8)    { p[38] = v }
func (p *PortInfo) VLStallCount() uint8       { return bits(p[42], 0xe0) }
func (p *PortInfo) SetVLStallCount(v uint8)   { setBits(&p[42], 0xe0, v) }
func (p *PortInfo) HOQLife() uint8            { return bits(p[42], 0x1f) }
func (p *PortInfo) SetHOQLife(v uint8)        { setBits(&p[42], 0x1f, v) }
func (p *PortInfo) OperationalVLs() uint8     { return bits(p[43], 0xf0) }
func (p *PortInfo) SetOperationalVLs(v uint8) { setBits(&p[43], 0xf0, v) }

// Enforcement reports whether a switch port checks P_Keys in each direction.
func (p *PortInfo) Enforcement() (inbound, outbound bool) { return p[43]&0x08 != 0, p[43]&0x04 != 0 }

// SetEnforcement turns P_Key checks on or off for each direction.
func (p *PortInfo) SetEnforcement(inbound, outbound bool) {
	setFlag(&p[43], 0x08, inbound)
	setFlag(&p[43], 0x04, outbound)
}

// The physical states that turn a port on and off.
const (
	PhysicalPolling  = 2
	PhysicalDisabled = 3
)

// SetErrorThresholds sets how many physical errors and buffer overruns the link tolerates.
func (p *PortInfo) SetErrorThresholds(physical, overrun uint8) { p[53] = physical<<4 | overrun&0x0f }

// The masks of widths and speeds that the port supports, and that it may train to.

func (p *PortInfo) WidthsEnabled() uint8             { return p[29] }
func (p *PortInfo) SetWidthsEnabled(v uint8)         { p[29] = v }
func (p *PortInfo) WidthsSupported() uint8           { return p[30] }
func (p *PortInfo) SpeedsSupported() uint8           { return bits(p[32], 0xf0) }
func (p *PortInfo) SpeedsEnabled() uint8             { return bits(p[35], 0x0f) }
func (p *PortInfo) SetSpeedsEnabled(v uint8)         { setBits(&p[35], 0x0f, v) }
func (p *PortInfo) ExtendedSpeedsSupported() uint8   { return bits(p[62], 0x0f) }
func (p *PortInfo) ExtendedSpeedsEnabled() uint8     { return bits(p[63], 0x1f) }
func (p *PortInfo) SetExtendedSpeedsEnabled(v uint8) { setBits(&p[63], 0x1f, v) }

// ForSet returns a copy that changes nothing when it is written back. A plain echo would ask for
// illegal state transitions, and could make a host register again.
func (p *PortInfo) ForSet() PortInfo {
	q := *p
	q.SetState(KeepState)
	q[33] = 0 // the physical state, and the state to take when the link goes down
	q.SetWidthsEnabled(0)
	q.SetSpeedsEnabled(0)
	q.SetExtendedSpeedsEnabled(0)
	q.SetClientReregister(false)
	return q
}

// MKeyProtectsReads is the protection level from which a port ignores a Get with another M_Key.
const MKeyProtectsReads = 2

// HidesMKey reports whether the port has left its M_Key out, because the Get had another.
func (p *PortInfo) HidesMKey() bool { return p.MKeyProtection() > 0 && p.MKey() == 0 }
