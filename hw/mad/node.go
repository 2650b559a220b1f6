package mad

// A NodeType is the kind of a node.
type NodeType uint8

// Node types.
const (
	Adapter NodeType = 1
	Switch  NodeType = 2
	Router  NodeType = 3
)

// NodeInfo is the attribute of that name. PortGUID and LocalPort depend on the port that was asked.
type NodeInfo [DataSize]byte

func (n *NodeInfo) Type() NodeType       { return NodeType(n[2]) }
func (n *NodeInfo) Ports() uint8         { return n[3] }
func (n *NodeInfo) SystemGUID() uint64   { return be.Uint64(n[4:]) }
func (n *NodeInfo) GUID() uint64         { return be.Uint64(n[12:]) }
func (n *NodeInfo) PortGUID() uint64     { return be.Uint64(n[20:]) }
func (n *NodeInfo) SetPortGUID(v uint64) { be.PutUint64(n[20:], v) }
func (n *NodeInfo) PartitionCap() uint16 { return be.Uint16(n[28:]) }
func (n *NodeInfo) DeviceID() uint16     { return be.Uint16(n[30:]) }
func (n *NodeInfo) LocalPort() uint8     { return n[36] }
func (n *NodeInfo) SetLocalPort(v uint8) { n[36] = v }
func (n *NodeInfo) VendorID() uint32     { return be.Uint32(n[36:]) & 0xffffff }

// SwitchInfo is the attribute of that name.
type SwitchInfo [DataSize]byte

func (s *SwitchInfo) LinearCap() uint16        { return be.Uint16(s[0:]) }
func (s *SwitchInfo) MulticastCap() uint16     { return be.Uint16(s[4:]) }
func (s *SwitchInfo) LinearTop() uint16        { return be.Uint16(s[6:]) }
func (s *SwitchInfo) SetLinearTop(v uint16)    { be.PutUint16(s[6:], v) }
func (s *SwitchInfo) LifeTime() uint8          { return bits(s[11], 0xf8) }
func (s *SwitchInfo) SetLifeTime(v uint8)      { setBits(&s[11], 0xf8, v) }
func (s *SwitchInfo) OptimizedSLToVL() bool    { return s[11]&0x01 != 0 }
func (s *SwitchInfo) EnforcementCap() uint16   { return be.Uint16(s[14:]) }
func (s *SwitchInfo) CanEnforceInbound() bool  { return s[16]&0x80 != 0 }
func (s *SwitchInfo) CanEnforceOutbound() bool { return s[16]&0x40 != 0 }
func (s *SwitchInfo) EnhancedPort0() bool      { return s[16]&0x08 != 0 }
func (s *SwitchInfo) MulticastTop() uint16     { return be.Uint16(s[18:]) }
func (s *SwitchInfo) SetMulticastTop(v uint16) { be.PutUint16(s[18:], v) }

// PortStateChange reports whether a link has come or gone since the flag was last cleared.
func (s *SwitchInfo) PortStateChange() bool { return s[11]&0x04 != 0 }

// SetPortStateChange writes the flag. In a Set, true clears it on the switch and false leaves it.
func (s *SwitchInfo) SetPortStateChange(on bool) { setFlag(&s[11], 0x04, on) }
