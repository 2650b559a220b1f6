package mad

// Attributes of NVIDIA's devices from ConnectX-4 and Switch-IB on. Ask for GeneralInfo only where
// Offers allows, and for the others only where GeneralInfo shows them.
const (
	AttrPrivateLFTInfo   Attr = 0xff10
	AttrGeneralInfo      Attr = 0xff17
	AttrARInfo           Attr = 0xff20
	AttrExtendedNodeInfo Attr = 0xff91
)

// Device IDs of the first chips that can have planes.
const (
	DeviceConnectX8 = 0x1023
	DeviceQuantum3  = 0xd2f4
)

const vendorMellanox = 0x02c9

// sinceSwitchIB holds the device IDs of ConnectX-4 to 8, of Switch-IB and Switch-IB 2, and of Quantum to Quantum-3.
var sinceSwitchIB = [][2]uint16{
	{0x1013, DeviceConnectX8}, {0xcb20, 0xcb20}, {0xcf08, 0xcf08}, {0xd2f0, 0xd2f0}, {0xd2f2, 0xd2f2}, {DeviceQuantum3, DeviceQuantum3},
}

// GeneralInfoFeatures is the modifier for which GeneralInfo lists a device's features.
const GeneralInfoFeatures = 4

// A Feature is a bit of GeneralInfo.
type Feature uint8

// Features, each of which brings the attribute of its name.
const (
	FeaturePrivateLFT       Feature = 0
	FeatureAR               Feature = 1
	FeatureARRevised        Feature = 2
	FeatureExtendedNodeInfo Feature = 13
	FeatureVirtualization   Feature = 15
)

// GeneralInfo is the attribute of that name, for the modifier GeneralInfoFeatures.
type GeneralInfo [DataSize]byte

func (g *GeneralInfo) Has(f Feature) bool { return be.Uint32(g[f/32*4:])>>(f%32)&1 != 0 }
func (g *GeneralInfo) Add(f Feature)      { be.PutUint32(g[f/32*4:], be.Uint32(g[f/32*4:])|1<<(f%32)) }

// ARInfo is a switch's settings for adaptive routing.
type ARInfo [DataSize]byte

func (a *ARInfo) Enabled() bool      { return a[3]&0x01 != 0 }
func (a *ARInfo) SetEnabled(on bool) { setFlag(&a[3], 0x01, on) }

// PrivateLFTInfo says whether a switch forwards by other tables than its LFT.
type PrivateLFTInfo [DataSize]byte

func (p *PrivateLFTInfo) Active() bool { return p[3] != 0 }

// ExtendedNodeInfo is the attribute of that name.
type ExtendedNodeInfo [DataSize]byte

const multiPlaneAdapter = 2

// MultiPlane reports whether an adapter joins several links, its planes, into each port.
func (e *ExtendedNodeInfo) MultiPlane() bool { return e[15] == multiPlaneAdapter }
func (e *ExtendedNodeInfo) SetMultiPlane()   { e[15] = multiPlaneAdapter }
