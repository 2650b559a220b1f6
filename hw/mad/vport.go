package mad

// The attributes of virtual ports, which go to their physical port. Their layouts are published, but
// where the index sits in a modifier is inferred: see VPortModifier.
const (
	AttrVirtualizationInfo Attr = 0xffb0
	AttrVPortInfo          Attr = 0xffb1
	AttrVNodeInfo          Attr = 0xffb2
	// AttrVPortState has a block's number for its modifier.
	AttrVPortState       Attr = 0xffb3
	AttrVNodeDescription Attr = 0xffb4
	AttrVPortPKeyTable   Attr = 0xffb6
)

// Cap2Virtualization is the bit of CapabilityMask2 for a port that has those attributes.
const Cap2Virtualization = 0x0004

// Numbers of the traps about virtual ports.
const (
	TrapVPortLocalChange = 1144
	TrapVPortState       = 1146
	TrapVPortBadPKey     = 1257
	TrapVPortBadQKey     = 1258
)

// VPortModifier names a virtual port, and a block if the attribute has several, as for a switch port's P_Key table.
func VPortModifier(index, block uint16) uint32 { return uint32(index)<<16 | uint32(block) }

// HasVirtualization reports whether the port says that it can have virtual ports. Some may say so only in GeneralInfo.
func (p *PortInfo) HasVirtualization() bool {
	return p.Has(CapMask2) && p.Capabilities2()&Cap2Virtualization != 0
}

// VPortTrap returns the number of a trap about virtual ports, or 0 for any other notice.
// Such a notice has it at its end, and is taken to be a vendor's; a generic one is understood too.
func (n *Notice) VPortTrap() uint16 {
	number := be.Uint16(n[62:])
	if n.Generic() {
		number = n.Number()
	}
	switch number {
	case TrapVPortLocalChange, TrapVPortState, TrapVPortBadPKey, TrapVPortBadQKey:
		return number
	}
	return 0
}

// VirtualizationInfo says whether a port has virtual ports.
type VirtualizationInfo [DataSize]byte

// TopIndex is that of the last virtual port in use. Index 0 is the physical port itself.
func (v *VirtualizationInfo) TopIndex() uint16 { return be.Uint16(v[2:]) }
func (v *VirtualizationInfo) Enabled() bool    { return v[4]&0x80 != 0 }
func (v *VirtualizationInfo) Revision() uint8  { return v[6] }

// ClientReregister is for all the virtual ports.
func (v *VirtualizationInfo) ClientReregister() bool { return v[4]&0x40 != 0 }

// StateChange shows that a virtual port has come or gone. A Set with it is taken to clear it, as in SwitchInfo.
func (v *VirtualizationInfo) StateChange() bool { return v[4]&0x20 != 0 }

func (v *VirtualizationInfo) SetEnabled(on bool)          { setFlag(&v[4], 0x80, on) }
func (v *VirtualizationInfo) SetClientReregister(on bool) { setFlag(&v[4], 0x40, on) }
func (v *VirtualizationInfo) SetStateChange(on bool)      { setFlag(&v[4], 0x20, on) }

// VPortsPerBlock is how many states one VPortState has.
const VPortsPerBlock = 2 * DataSize

// VPortState is one block of the states of virtual ports, which are taken to mean what a port's do.
type VPortState [DataSize]byte

// At returns the state of a virtual port whose index lies in this block.
func (s *VPortState) At(index uint16) PortState {
	return PortState(s[index%VPortsPerBlock/2] >> (4 - index%2*4) & 0x0f)
}

// VPortInfo is the attribute of that name.
type VPortInfo [DataSize]byte

func (v *VPortInfo) State() PortState { return PortState(v[0] >> 4) }
func (v *VPortInfo) LID() uint16      { return be.Uint16(v[8:]) }
func (v *VPortInfo) GUID() uint64     { return be.Uint64(v[12:]) }

// LIDRequired means that the virtual port needs a LID of its own. Otherwise it has that of the one at LIDIndex.
func (v *VPortInfo) LIDRequired() bool { return v[0]&0x04 != 0 }
func (v *VPortInfo) LIDIndex() uint16  { return be.Uint16(v[10:]) }

func (v *VPortInfo) SetLID(lid uint16) { be.PutUint16(v[8:], lid) }

// ForSet returns a Set that asks for a state, and changes nothing else.
func (v *VPortInfo) ForSet(state PortState) VPortInfo {
	w := *v
	w[0] = uint8(state)<<4 | v[0]&0x07 // without ClientReregister
	return w
}

// VNodeInfo describes the virtual node to which a virtual port belongs.
type VNodeInfo [DataSize]byte

func (v *VNodeInfo) PartitionCap() uint16 { return be.Uint16(v[0:]) }
func (v *VNodeInfo) GUID() uint64         { return be.Uint64(v[4:]) }
