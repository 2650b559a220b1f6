package mad

import "fmt"

const directionBit = 0x8000

// An Attr identifies an attribute within a class.
type Attr uint16

// Subnet management attributes.
const (
	AttrNotice           Attr = 0x02
	AttrNodeDescription  Attr = 0x10
	AttrNodeInfo         Attr = 0x11
	AttrSwitchInfo       Attr = 0x12
	AttrGUIDInfo         Attr = 0x14
	AttrPortInfo         Attr = 0x15
	AttrPKeyTable        Attr = 0x16
	AttrSLToVL           Attr = 0x17
	AttrVLArbitration    Attr = 0x18
	AttrLFT              Attr = 0x19
	AttrMFT              Attr = 0x1b
	AttrSMInfo           Attr = 0x20
	AttrPortInfoExtended Attr = 0x33
)

var attrNames = map[Attr]string{
	AttrNotice: "Notice", AttrNodeDescription: "NodeDescription", AttrNodeInfo: "NodeInfo",
	AttrSwitchInfo: "SwitchInfo", AttrGUIDInfo: "GUIDInfo", AttrPortInfo: "PortInfo",
	AttrPKeyTable: "PKeyTable", AttrSLToVL: "SLToVL", AttrVLArbitration: "VLArbitration",
	AttrLFT: "LFT", AttrMFT: "MFT", AttrSMInfo: "SMInfo", AttrPortInfoExtended: "PortInfoExtended",
	AttrPrivateLFTInfo: "PrivateLFTInfo", AttrGeneralInfo: "GeneralInfo", AttrARInfo: "ARInfo",
	AttrExtendedNodeInfo: "ExtendedNodeInfo", AttrVirtualizationInfo: "VirtualizationInfo", AttrExtendedPortInfo: "ExtendedPortInfo",
	AttrVPortInfo: "VPortInfo", AttrVNodeInfo: "VNodeInfo", AttrVPortState: "VPortState",
	AttrVNodeDescription: "VNodeDescription", AttrVPortPKeyTable: "VPortPKeyTable",
}

// String names the attribute as the subnet management classes do.
func (a Attr) String() string {
	if name, ok := attrNames[a]; ok {
		return name
	}
	return fmt.Sprintf("attribute %#04x", uint16(a))
}

// Fields of both kinds of SMP.

func (m MAD) MKey() uint64     { return be.Uint64(m[24:]) }
func (m MAD) SetMKey(v uint64) { be.PutUint64(m[24:], v) }

// Data is an SMP's attribute, or the first 64 bytes of a performance MAD's.
// Convert it to read it: (*PortInfo)(m.Data()).
func (m MAD) Data() *[DataSize]byte { return (*[DataSize]byte)(m[64:]) }

// Fields of a directed-route SMP.

func (m MAD) Returning() bool       { return be.Uint16(m[4:])&directionBit != 0 }
func (m MAD) HopPointer() uint8     { return m[6] }
func (m MAD) SetHopPointer(v uint8) { m[6] = v }
func (m MAD) HopCount() uint8       { return m[7] }
func (m MAD) DrSLID() uint16        { return be.Uint16(m[32:]) }
func (m MAD) DrDLID() uint16        { return be.Uint16(m[34:]) }

// InitialPath holds the port by which the SMP leaves each node, the sender first.
func (m MAD) InitialPath() []byte { return m[129 : 129+int(m.HopCount())] }

// ReturnPath holds the port by which the SMP entered each node after the sender.
func (m MAD) ReturnPath() []byte { return m[193 : 193+int(m.HopCount())] }

// SetRoute addresses m by directed route alone. Each of the at most MaxHops bytes is a port.
func (m MAD) SetRoute(ports string) {
	m[6], m[7] = 0, uint8(len(ports))
	be.PutUint16(m[32:], PermissiveLID)
	be.PutUint16(m[34:], PermissiveLID)
	copy(m[129:192], ports)
}
