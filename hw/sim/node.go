package sim

import (
	"time"
	"unique"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/hw/topology"
)

// A Device is what one node is capable of. The comments give the defaults.
type Device struct {
	// Capabilities has SL mapping, ClientReregister on hosts, MulticastFDBTop on switches,
	// and extended speeds where the topology needs them.
	Capabilities mad.Capability
	// MTUCap (5, for 4096 bytes) and VLCap (4, for 8 lanes) are PortInfo's codes.
	MTUCap, VLCap uint8
	// PartitionCap (128; 8 on a switch) and GUIDCap (32; 1 on a switch) size each end port's tables.
	PartitionCap uint16
	GUIDCap      uint8
	// LinearCap (49,152), MulticastCap (1,024) and EnforcementCap (32) size a switch's tables.
	LinearCap, MulticastCap, EnforcementCap uint16
	// OptimizedSLToVL (true) lets one Set program the SL-to-VL tables of many ports of a switch.
	OptimizedSLToVL bool
	// WithholdsSpeeds (true on a switch) hides extended speeds from a PortInfo request
	// that lacks mad.ExtendedSpeedsModifier.
	WithholdsSpeeds bool
	// CongestionBlocks (2; 0 on a router) is the size of an adapter's congestion control table.
	// With 0 a node refuses all congestion control. With a CCKey (0) it ignores the MADs that lack it.
	CongestionBlocks uint8
	CCKey            uint64
	// ExtraServiceTime (0) makes this node slower to answer than Conditions say.
	ExtraServiceTime time.Duration
}

func defaultDevice(spec *topology.Node) Device {
	d := Device{
		Capabilities: mad.CapSLMapping | capTraps | mad.CapClientReregister,
		MTUCap:       5, VLCap: 4, PartitionCap: 128, GUIDCap: 32,
	}
	if spec.Type == mad.Switch {
		d.Capabilities = mad.CapSLMapping | capTraps | mad.CapMulticastTop
		d.PartitionCap, d.GUIDCap = 8, 1
		d.LinearCap, d.MulticastCap, d.EnforcementCap = mad.MaxUnicastLID+1, 1024, 32
		d.OptimizedSLToVL, d.WithholdsSpeeds = true, true
	}
	if spec.Type != mad.Router {
		d.CongestionBlocks = 2
	}
	if bestRate(spec).Speed >= mad.FDR {
		d.Capabilities |= mad.CapExtendedSpeeds | mad.CapMask2
	}
	return d
}

// capTraps is IsTrapSupported, IsSystemImageGUIDSupported and IsCapabilityMaskNoticeSupported.
const capTraps = 0x00400808

type node struct {
	spec   topology.Node // without its Ports
	device Device
	ports  []port

	off, silent, planarized bool
	adaptive                adaptive
	// busyUntil is when the processor has done all that waits for it.
	busyUntil time.Duration
	// lastRequest and lastResponse are when the latest MAD to and from this node arrives.
	lastRequest, lastResponse time.Duration

	switchInfo mad.SwitchInfo
	// rubbish seeds what the forwarding tables hold until they are written.
	rubbish  uint64
	lftPages []*lftPage
	// blocks holds what has been written to the sparse tables. Most ports hold the same few values.
	blocks map[blockID]unique.Handle[block]
	// recorded holds the loaded answers that the simulation would not give.
	recorded map[question]Answer
}

type port struct {
	info mad.PortInfo
	guid uint64
	// peer is where the cable leads, even while it is cut.
	peer end
	cut  bool
	// noFDR10 means that FDR10 has been disabled.
	noFDR10 bool
	// best is the fastest that the port can run, cable the fastest that its cable can,
	// and rate what the link last trained to.
	best, cable, rate mad.Rate
	loss              float32

	// slToVL serves every input port, unless slToVLByInput is set.
	slToVL        laneMap
	slToVLByInput []laneMap
	pKeys         pKeyTable
	counters      *counters
	// sent and received are traffic that has not been added to counters yet.
	sent, received traffic
	host           *host
}

// A host is the part of an end port that few ports ever need.
type host struct {
	clients []*client
	manager *client
	// traps holds the transaction ID of each trap that awaits its repress, by trap number.
	traps map[uint16]uint64
	// leaseEnd is when M_Key protection lapses, or zero if no lease is running.
	leaseEnd time.Duration
	// congestion is nil until it is first asked for.
	congestion *congestion
	// virtual is nil unless the port can have virtual ports.
	virtual *virtualization
}

func (p *port) ensureHost() *host {
	if p.host == nil {
		p.host = &host{traps: map[uint16]uint64{}}
	}
	return p.host
}

func (p *port) up() bool { return p.info.State() >= mad.Init }

// owns reports whether lid is one of an end port's LIDs.
func (p *port) owns(lid uint16) bool {
	return p.info.LID() != 0 && lid>>p.info.LMC() == p.info.LID()>>p.info.LMC()
}

func (n *node) isSwitch() bool { return n.spec.Type == mad.Switch }

func (n *node) isEndPort(number uint8) bool { return n.isSwitch() == (number == 0) }

func (n *node) isBasePort0(number uint8) bool { return number == 0 && !n.spec.EnhancedPort0 }

func (n *node) hasPort(number uint32) bool { return number < uint32(len(n.ports)) }

// bestRate is that of a node's fastest cable. Its ports without a cable can run as fast.
func bestRate(spec *topology.Node) mad.Rate {
	var best mad.Rate
	for i := range spec.Ports {
		if rate := spec.Ports[i].Rate; rate.Mbps() > 0 {
			best = mad.Rate{Lanes: max(best.Lanes, rate.Lanes), Speed: max(best.Speed, rate.Speed)}
		}
	}
	if best.Mbps() == 0 {
		return mad.Rate{Lanes: 4, Speed: mad.SDR}
	}
	return best
}

func newNode(spec *topology.Node, device Device) node {
	n := node{spec: *spec, device: device, ports: make([]port, len(spec.Ports))}
	n.spec.Ports = nil
	best := bestRate(spec)
	for i := range spec.Ports {
		from := &spec.Ports[i]
		p := port{guid: from.GUID, peer: from.Peer, best: best, cable: from.Rate}
		if p.cable.Mbps() == 0 {
			p.cable = best
		}
		if p.guid == 0 && n.isEndPort(uint8(i)) {
			p.guid = spec.GUID + uint64(i)
		}
		n.ports[i] = p
	}
	return n
}

// powerOn gives the node the state of one that has just started, with its links still down.
func (n *node) powerOn(rubbish uint64) {
	n.off, n.rubbish, n.lftPages, n.blocks = false, rubbish, nil, nil
	n.switchInfo, n.adaptive = n.newSwitchInfo(), adaptive{}
	for i := range n.ports {
		p := &n.ports[i]
		p.slToVL, p.slToVLByInput, p.counters, p.host, p.noFDR10 = laneMap{}, nil, nil, nil, false
		p.info, p.sent, p.received = n.newPortInfo(uint8(i)), traffic{}, traffic{}
		p.pKeys = factoryPKeys[:min(n.pKeyCap(uint8(i)), 1)]
	}
}

func (n *node) nodeInfo(arrival uint8) (info mad.NodeInfo) {
	info[0], info[1], info[2], info[3] = 1, 1, byte(n.spec.Type), byte(len(n.ports)-1)
	be.PutUint64(info[4:], n.spec.SystemGUID)
	be.PutUint64(info[12:], n.spec.GUID)
	info.SetPortGUID(n.ports[arrival].guid)
	if n.isSwitch() {
		info.SetPortGUID(n.ports[0].guid)
	}
	be.PutUint16(info[28:], n.device.PartitionCap)
	be.PutUint16(info[30:], n.spec.DeviceID)
	be.PutUint32(info[36:], n.spec.VendorID)
	info.SetLocalPort(arrival)
	return info
}

func (n *node) newSwitchInfo() (info mad.SwitchInfo) {
	be.PutUint16(info[0:], n.device.LinearCap)
	be.PutUint16(info[4:], n.device.MulticastCap)
	be.PutUint16(info[14:], n.device.EnforcementCap)
	if n.device.OptimizedSLToVL {
		info[11] |= 0x01
	}
	if n.device.EnforcementCap > 0 {
		info[16] |= 0xc0
	}
	if n.spec.EnhancedPort0 {
		info[16] |= 0x08
	}
	return info
}

func (n *node) setSwitchInfo(want *mad.SwitchInfo) mad.Status {
	info := &n.switchInfo
	if want.LinearTop() >= n.device.LinearCap {
		return mad.StatusInvalidValue
	}
	if top := want.MulticastTop(); n.device.Capabilities&mad.CapMulticastTop != 0 {
		if top != 0 && (top < mad.MaxUnicastLID || top-mad.MaxUnicastLID > n.device.MulticastCap) {
			return mad.StatusInvalidValue
		}
		info.SetMulticastTop(top)
	}
	info.SetLinearTop(want.LinearTop())
	info.SetLifeTime(want.LifeTime())
	copy(info[8:11], want[8:11]) // the default ports
	if want.PortStateChange() {
		info.SetPortStateChange(false)
	}
	return 0
}
