package mad

import "slices"

// AttrExtendedPortInfo is Mellanox's addition to PortInfo. Its modifier is the port.
const AttrExtendedPortInfo Attr = 0xff90

const vendorBull = 0x119f

// Offers reports whether a device is known to have a vendor's attribute. Another vendor may use the
// same number for something else, so no other device is ever sent it.
func Offers(vendorID uint32, deviceID uint16, attr Attr) bool {
	among := func(ranges [][2]uint16) bool {
		return slices.ContainsFunc(ranges, func(r [2]uint16) bool { return deviceID >= r[0] && deviceID <= r[1] })
	}
	switch attr {
	case AttrExtendedPortInfo:
		return among(sinceSwitchX) || vendorID == vendorBull && among(bullsSinceSwitchX)
	case AttrGeneralInfo:
		return vendorID == vendorMellanox && among(sinceSwitchIB)
	}
	return false
}

// Offers is the function of that name, for this device.
func (n *NodeInfo) Offers(attr Attr) bool { return Offers(n.VendorID(), n.DeviceID(), attr) }

// Ranges of device IDs: Mellanox's chips from SwitchX and ConnectX-3 to HDR, which many vendors sell under
// their own vendor ID, and Bull's numbers for the same.
var (
	sinceSwitchX = [][2]uint16{
		{0x1003, 0x101b}, {0xa2d2, 0xa2d2}, {0xc738, 0xc73b}, {0xc839, 0xc839}, {0xcb20, 0xcb20}, {0xcf08, 0xcf09}, {0xd2f0, 0xd2f0},
	}
	bullsSinceSwitchX = [][2]uint16{
		{0x1b02, 0x1b02}, {0x1b33, 0x1b33}, {0x1b40, 0x1b41}, {0x1b50, 0x1b50}, {0x1b60, 0x1b61}, {0x1b73, 0x1b73}, {0x1b83, 0x1b83},
		{0x1b93, 0x1b94}, {0x1ba0, 0x1ba0}, {0x1bb4, 0x1bb5}, {0x1bc4, 0x1bc6}, {0x1bd0, 0x1bd5}, {0x1bf0, 0x1bf0},
	}
)

// ExtendedPortInfo is the attribute of that name, which alone tells FDR10 from QDR.
type ExtendedPortInfo [DataSize]byte

func (p *ExtendedPortInfo) FDR10Supported() bool { return p[7]&0x01 != 0 }
func (p *ExtendedPortInfo) FDR10Enabled() bool   { return p[11]&0x01 != 0 }
func (p *ExtendedPortInfo) FDR10Active() bool    { return p[15]&0x01 != 0 }

// WithFDR10 returns the Set that enables or disables FDR10, from the next time that the link trains.
func (p *ExtendedPortInfo) WithFDR10(on bool) ExtendedPortInfo {
	q := *p
	q[3] = 0x01 // StateChangeEnable
	setFlag(&q[11], 0x01, on)
	return q
}
