package sim

import (
	"maps"
	"slices"

	"github.com/weft-sm/weft/hw"
	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/hw/topology"
)

// A VPort is a virtual port of an adapter's port, as its hypervisor sets it up.
type VPort struct {
	// GUID is its port GUID, and that of its virtual node too.
	GUID        uint64
	Description string
	// SharesLID makes it use its physical port's LID, and so a GRH.
	SharesLID bool
}

// VPortQuirks play a device on which what is inferred about virtual ports is otherwise. The zero value has none.
type VPortQuirks uint32

const (
	// IndexInLowBits has every modifier's halves the other way round, and PKeyIndexInLowBits only a P_Key table's.
	IndexInLowBits VPortQuirks = 1 << iota
	PKeyIndexInLowBits
	// PKeyIndexIgnored answers for the physical port's P_Key table, whatever the index.
	PKeyIndexIgnored
	// VNodeIndexIgnored answers for the physical node.
	VNodeIndexIgnored
	// IndexFromFunction counts from the first function, so that index 0 is virtual port 1.
	IndexFromFunction
	// StatesFromZero numbers Down 0 and Active 3.
	StatesFromZero
	// OtherAgent answers no SMP about virtual ports at the physical port.
	OtherAgent
	// ReadsNeedEnable refuses indexed Gets until virtualization is enabled.
	ReadsNeedEnable
	// ArmedFirst refuses Active from Init.
	ArmedFirst
	// PKeySetsDropped and InfoSetsDropped echo a Set of a P_Key table, or of VPortInfo, and keep nothing of it.
	PKeySetsDropped
	InfoSetsDropped
	// GenericTraps have their number where other traps do, and OtherTraps a layout that is neither.
	GenericTraps
	OtherTraps
	// ChangeClearedByZero has a Set of VPortStateChange write it.
	ChangeClearedByZero
	// CapIsCount has VPortCap one higher than the highest index.
	CapIsCount
	// LMCApplies gives a virtual port as many LIDs as its physical port has.
	LMCApplies
	// GRHOptional lets a virtual port that shares a LID send without a GRH.
	GRHOptional
	// EmptyPKeys starts a virtual port with no key, and not as a full member of the default partition.
	EmptyPKeys
)

// virtualization is the virtual ports of one port.
type virtualization struct {
	enabled, changed bool
	quirks           VPortQuirks
	ports            map[uint16]*vport
}

type vport struct {
	VPort
	index uint16
	// state is what the manager has set. It shows only while the link is up and virtualization is on.
	state mad.PortState
	lid   uint16
	pKeys pKeyTable
}

func (v *virtualization) has(q VPortQuirks) bool { return v.quirks&q != 0 }

func (v *virtualization) top() (index uint16) {
	for i := range v.ports {
		index = max(index, i)
	}
	return index
}

func (p *port) virtualization() *virtualization {
	if p.host == nil {
		return nil
	}
	return p.host.virtual
}

func (p *port) stateOf(v *vport) mad.PortState {
	if v == nil || !p.up() || !p.host.virtual.enabled || p.host.virtual.ports[v.index] != v {
		return mad.Down
	}
	return v.state
}

func (p *port) lidOf(v *vport) uint16 {
	if v.SharesLID {
		return p.info.LID()
	}
	return v.lid
}

// virtualize gives a port the capability, which it announces with trap 144, until its node is powered off.
func (f *Fabric) virtualize(at end) *virtualization {
	p := f.port(at)
	if h := p.ensureHost(); h.virtual == nil {
		h.virtual = &virtualization{ports: map[uint16]*vport{}}
		be.PutUint32(p.info[20:], uint32(p.info.Capabilities()|mad.CapMask2))
		be.PutUint16(p.info[60:], p.info.Capabilities2()|mad.Cap2Virtualization)
		f.trapLocalChange(at, false)
	}
	return p.host.virtual
}

// SetVPortQuirks makes an adapter's port one that can have virtual ports, and says how it treats them.
func (f *Fabric) SetVPortQuirks(at topology.End, quirks VPortQuirks) {
	f.change(func() { f.virtualize(at).quirks = quirks })
}

// AddVPort puts a virtual port, which has been told nothing, at an index above 0 of an adapter's port.
// It replaces any that was there, and lasts until the node is powered off.
func (f *Fabric) AddVPort(at topology.End, index uint16, spec VPort) {
	f.change(func() {
		v, added := f.virtualize(at), &vport{VPort: spec, index: index, state: mad.Init}
		if !v.has(EmptyPKeys) {
			added.pKeys = factoryPKeys
		}
		v.ports[index] = added
		f.announceVPorts(at)
	})
}

// RemoveVPort takes a virtual port away, if there is one.
func (f *Fabric) RemoveVPort(at topology.End, index uint16) {
	f.change(func() {
		if v := f.port(at).virtualization(); v != nil && v.ports[index] != nil {
			delete(v.ports, index)
			f.announceVPorts(at)
		}
	})
}

func (f *Fabric) announceVPorts(at end) {
	p := f.port(at)
	v := p.host.virtual
	if v.changed = true; !v.enabled {
		return
	}
	notice := mad.Notice{0: noticeUrgent}
	be.PutUint16(notice[62:], mad.TrapVPortState)
	if v.has(GenericTraps) {
		notice = mad.NewNotice(noticeUrgent, uint8(mad.Adapter), mad.TrapVPortState, 0)
	} else if v.has(OtherTraps) {
		notice[62], notice[63] = notice[63], notice[62]
	}
	be.PutUint16(notice[6:], p.info.LID())
	be.PutUint16(notice[12:], p.info.LID())
	f.raise(at, &notice)
}

// resetVPorts follows the loss of a port's link. Its virtual ports keep their LIDs and keys.
func (p *port) resetVPorts() {
	if v := p.virtualization(); v != nil {
		for _, each := range v.ports {
			each.state = mad.Init
		}
	}
}

// A VPortStatus is a virtual port and what it holds.
type VPortStatus struct {
	VPort
	Index uint16
	State mad.PortState
	// LID is its own or the one that it shares.
	LID   uint16
	PKeys []uint16
}

// VPorts lists those of a port, in order of index.
func (f *Fabric) VPorts(at topology.End) (list []VPortStatus) {
	f.mu.Lock()
	defer f.mu.Unlock()
	p := f.port(at)
	if p.virtualization() == nil {
		return nil
	}
	for _, index := range slices.Sorted(maps.Keys(p.host.virtual.ports)) {
		v := p.host.virtual.ports[index]
		list = append(list, VPortStatus{v.VPort, index, p.stateOf(v), p.lidOf(v), slices.Clone(v.pKeys)})
	}
	return list
}

// AttachVPort is like Attach, or with receive like AttachFunc, for the virtual port that is now at an index.
// Its packets have that port's LID, GID and P_Keys, and it cannot send SMPs.
func (f *Fabric) AttachVPort(at topology.End, index uint16, receive func(hw.Packet)) (hw.Transport, error) {
	return f.attach(at, index, false, receive)
}

// AttachRawVPort is AttachRaw for a virtual port.
func (f *Fabric) AttachRawVPort(at topology.End, index uint16) (hw.Transport, error) {
	return f.attach(at, index, true, nil)
}

// OnVPort calls fn when a virtual port becomes Active, or is told to register with the SA again.
func (f *Fabric) OnVPort(fn func(at topology.End, index uint16)) {
	f.change(func() { f.onVPort = fn })
}

func (f *Fabric) tellVPort(at end, index uint16) {
	if hook := f.onVPort; hook != nil {
		f.unlocked(func() { hook(at, index) })
	}
}

// vportFor returns the Active virtual port that takes a packet, or nil.
func (p *port) vportFor(h *header) *vport {
	v := p.virtualization()
	if v == nil || h.management {
		return nil
	}
	var lmc uint8
	if v.has(LMCApplies) {
		lmc = p.info.LMC()
	}
	var found *vport
	for _, each := range v.ports {
		named := each.SharesLID && p.owns(h.dlid) && h.dguid == each.GUID || !each.SharesLID && each.lid != 0 && each.lid>>lmc == h.dlid>>lmc
		if named && p.stateOf(each) == mad.Active && (found == nil || each.index < found.index) {
			found = each
		}
	}
	return found
}

// vportsAccepting returns in order the GUIDs of the virtual ports that take a probe which has reached their port.
func (p *port) vportsAccepting(h *header) (guids []uint64) {
	if v := p.virtualization(); v != nil && !h.management {
		named := p.vportFor(h)
		for _, each := range v.ports {
			if (each == named || h.dlid >= mad.FirstMulticastLID) && p.stateOf(each) == mad.Active && each.pKeys.find(h.pKey, h.isLimited()) >= 0 {
				guids = append(guids, each.GUID)
			}
		}
	}
	slices.Sort(guids)
	return guids
}

// addressFrom puts a virtual port in the place of its physical port as a packet's sender, and reports whether it may send.
func (p *port) addressFrom(v *vport, packet *packet, to hw.Address) bool {
	packet.source.LID, packet.pKey = p.lidOf(v), v.pKeys.at(int(to.PKeyIndex))
	if to.GRH.Present {
		be.PutUint64(packet.source.GRH.GID[8:], v.GUID)
	}
	return p.stateOf(v) == mad.Active && !packet.management && (to.GRH.Present || !v.SharesLID || p.host.virtual.has(GRHOptional))
}
