package sim

import (
	"maps"
	"math/bits"
	"slices"

	"github.com/weft-sm/weft/hw/mad"
)

// vportCap is the highest index that an adapter says it has room for, unless it has a higher one.
const vportCap = 127

func isAboutVPorts(attr mad.Attr) bool {
	return attr >= mad.AttrVirtualizationInfo && attr <= mad.AttrVPortPKeyTable
}

// ignores reports whether a port's agent leaves an attribute unanswered.
func (p *port) ignores(attr mad.Attr) bool {
	return isAboutVPorts(attr) && p.virtualization() != nil && p.host.virtual.has(OtherAgent)
}

func (v *virtualization) encode(state mad.PortState) uint8 {
	if v.has(StatesFromZero) {
		state--
	}
	return uint8(state)
}

// vportAttribute is the agent for a port's virtual ports.
func (f *Fabric) vportAttribute(r *request) mad.Status {
	p := f.port(r.at)
	v := p.virtualization()
	switch {
	case v == nil || r.set && r.attr != mad.AttrVirtualizationInfo && r.attr != mad.AttrVPortInfo && r.attr != mad.AttrVPortPKeyTable:
		return mad.StatusUnsupportedAttr
	case r.attr == mad.AttrVirtualizationInfo:
		f.virtualizationInfo(r, v)
		return 0
	case !v.enabled && v.has(ReadsNeedEnable):
		return mad.StatusInvalidValue
	case r.attr == mad.AttrVPortState:
		return p.vportStates(r)
	}
	index, block := v.decode(r)
	each := v.ports[index]
	if index != 0 && each == nil {
		return mad.StatusInvalidValue
	}
	n := &f.nodes[r.at.Node]
	switch r.attr {
	case mad.AttrVPortInfo:
		return f.vportInfo(r, each)
	case mad.AttrVPortPKeyTable:
		if each == nil {
			return p.pKeys.access(r, int(block), int(n.device.PartitionCap))
		} else if r.set && v.has(PKeySetsDropped) {
			return 0
		}
		return each.pKeys.access(r, int(block), int(n.device.PartitionCap))
	}
	guid, description := n.spec.GUID, n.spec.Description
	if each != nil {
		guid, description = each.GUID, each.Description
	}
	switch clear(r.data[:]); r.attr {
	case mad.AttrVNodeInfo:
		be.PutUint16(r.data[0:], n.device.PartitionCap)
		r.data[2], r.data[3] = 1, 1
		be.PutUint64(r.data[4:], guid)
	case mad.AttrVNodeDescription:
		copy(r.data[:], description)
	default:
		return mad.StatusUnsupportedAttr
	}
	return 0
}

func (v *virtualization) decode(r *request) (index, block uint16) {
	modifier, isPKeys := r.modifier, r.attr == mad.AttrVPortPKeyTable
	if v.has(IndexInLowBits) || isPKeys && v.has(PKeyIndexInLowBits) {
		modifier = bits.RotateLeft32(modifier, 16)
	}
	switch index, block = uint16(modifier>>16), uint16(modifier); {
	case isPKeys && v.has(PKeyIndexIgnored), !isPKeys && r.attr != mad.AttrVPortInfo && v.has(VNodeIndexIgnored):
		return 0, block
	case v.has(IndexFromFunction):
		return index + 1, block
	}
	return index, block
}

func (f *Fabric) virtualizationInfo(r *request, v *virtualization) {
	info, reregister := (*mad.VirtualizationInfo)(r.data), false
	if r.set {
		switched := info.Enabled() != v.enabled
		v.enabled, reregister = info.Enabled(), info.ClientReregister()
		if v.changed = v.changed && !info.StateChange(); v.has(ChangeClearedByZero) {
			v.changed = info.StateChange()
		}
		if switched {
			f.port(r.at).resetVPorts()
		}
		if switched && len(v.ports) > 0 {
			f.announceVPorts(r.at)
		}
	}
	*info = mad.VirtualizationInfo{}
	limit := max(vportCap, v.top())
	if v.has(CapIsCount) {
		limit++
	}
	be.PutUint16(info[0:], limit)
	be.PutUint16(info[2:], v.top())
	info.SetEnabled(v.enabled)
	info.SetStateChange(v.changed)
	if !reregister {
		return
	}
	for _, index := range slices.Sorted(maps.Keys(v.ports)) {
		if f.port(r.at).stateOf(v.ports[index]) == mad.Active {
			f.tellVPort(r.at, index)
		}
	}
}

func (p *port) vportStates(r *request) mad.Status {
	v := p.host.virtual
	if r.modifier > uint32(max(vportCap, v.top())/mad.VPortsPerBlock) {
		return mad.StatusInvalidValue
	}
	down := v.encode(mad.Down)
	for i := range r.data {
		r.data[i] = down<<4 | down
	}
	put := func(index uint16, state mad.PortState) {
		if at, shift := index%mad.VPortsPerBlock/2, 4-index%2*4; uint32(index/mad.VPortsPerBlock) == r.modifier {
			r.data[at] = r.data[at]&^(0x0f<<shift) | v.encode(state)<<shift
		}
	}
	put(0, p.info.State())
	for index, each := range v.ports {
		put(index, p.stateOf(each))
	}
	return 0
}

// vportInfo serves a virtual port, or for nil the physical port, which a Set changes too.
func (f *Fabric) vportInfo(r *request, each *vport) mad.Status {
	p, info := f.port(r.at), (*mad.VPortInfo)(r.data)
	v, status, activated := p.host.virtual, mad.Status(0), false
	switch {
	case !r.set:
	case v.has(InfoSetsDropped):
		return 0
	case each == nil:
		p.info.SetLID(info.LID())
	default:
		activated = each.state != mad.Active
		status = p.setVPort(each, info)
		activated = activated && each.state == mad.Active
	}
	state, lid, guid, flags := p.info.State(), p.info.LID(), p.guid, uint8(0x04)
	if each != nil {
		if state, lid, guid = p.stateOf(each), each.lid, each.GUID; each.SharesLID {
			flags = 0
		}
	}
	*info = mad.VPortInfo{0: v.encode(state)<<4 | flags, 1: 1}
	info.SetLID(lid)
	be.PutUint64(info[12:], guid)
	if activated {
		f.tellVPort(r.at, each.index)
	}
	return status
}

// setVPort applies all of want, or none of it.
func (p *port) setVPort(each *vport, want *mad.VPortInfo) mad.Status {
	v, from, to := p.host.virtual, p.stateOf(each), want.State()
	if v.has(StatesFromZero) {
		to++
	}
	hasLID := each.SharesLID || want.LID() != 0
	switch {
	case from == mad.Down || want.LID() > mad.MaxUnicastLID:
		return mad.StatusInvalidValue
	case to == mad.KeepState:
		to = from
	case to == mad.Down:
		to = mad.Init
	case to == mad.Armed && from == mad.Init && hasLID:
	case to == mad.Active && (from == mad.Armed || from == mad.Init && !v.has(ArmedFirst)) && hasLID && p.info.State() == mad.Active:
	default:
		return mad.StatusInvalidValue
	}
	if each.state = to; !each.SharesLID {
		each.lid = want.LID()
	}
	return 0
}
