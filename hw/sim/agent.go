package sim

import (
	"time"

	"github.com/weft-sm/weft/hw/mad"
)

type block = [mad.DataSize]byte

// A request is a Get or Set that has passed the M_Key check. The answer replaces data.
type request struct {
	at       end
	attr     mad.Attr
	modifier uint32
	data     *block
	set      bool
	hideKey  bool
}

// answerSMP is the subnet management agent.
func (f *Fabric) answerSMP(p *packet) {
	m := p.mad
	allowed, hideKey := f.checkMKey(p)
	switch method := m.Method(); {
	case !allowed, f.port(p.at).ignores(m.Attr()):
		p.free()
	case method == mad.TrapRepress:
		f.repress(f.endPort(p.at), m.TID())
		p.free()
	case m.ClassVersion() != 1:
		f.respond(p, mad.StatusBadVersion)
	case method != mad.Get && method != mad.Set:
		f.respond(p, mad.StatusUnsupportedMethod)
	case f.replay(p, 0):
	default:
		r := request{p.at, m.Attr(), m.Modifier(), m.Data(), method == mad.Set, hideKey}
		status := f.access(&r)
		forwarding := r.attr == mad.AttrLFT || r.attr == mad.AttrMFT || r.attr == mad.AttrSwitchInfo
		if hook := f.onTableWrite; hook != nil && r.set && status == 0 && forwarding {
			f.unlocked(func() { hook(r.at.Node, r.attr, r.modifier) })
		}
		f.respond(p, status)
	}
}

// checkMKey decides whether an SMP may be served, and whether it may see the key.
func (f *Fabric) checkMKey(p *packet) (allowed, hideKey bool) {
	e := f.endPort(p.at)
	port := f.port(e)
	info := &port.info
	if info.MKey() == 0 {
		return true, false
	}
	h := port.ensureHost()
	if h.leaseEnd != 0 && p.time >= h.leaseEnd {
		h.leaseEnd = 0
		info.SetMKeyProtection(0)
	}
	if p.mad.MKey() == info.MKey() {
		h.leaseEnd = 0
		return true, false
	}
	if level := info.MKeyProtection(); p.mad.Method() == mad.Get && level < 2 {
		return true, level == 1
	}
	if h.leaseEnd == 0 && info.MKeyLease() != 0 {
		h.leaseEnd = p.time + time.Duration(info.MKeyLease())*time.Second
	}
	port.countViolation(mKeyViolations)
	f.trapBadMKey(e, p)
	return false, false
}

func (f *Fabric) access(r *request) mad.Status {
	n := &f.nodes[r.at.Node]
	switch attr := r.attr; {
	case attr == mad.AttrPortInfo:
		return f.portInfo(r)
	case attr == mad.AttrExtendedPortInfo:
		return f.extendedPortInfo(r)
	case attr == mad.AttrPortInfoExtended && !r.set:
		return f.portInfoExtended(r)
	case attr == mad.AttrPKeyTable:
		return f.pKeyTable(r)
	case isAboutVPorts(attr):
		return f.vportAttribute(r)
	case attr == mad.AttrGUIDInfo:
		return f.guidInfo(r)
	case attr == mad.AttrSLToVL && n.device.Capabilities&mad.CapSLMapping != 0:
		return n.slToVLTable(r)
	case attr == mad.AttrVLArbitration:
		return f.arbitrationTable(r)
	case attr == mad.AttrLFT && n.isSwitch():
		defer n.adapt(r)
		return n.linearTable(r)
	case attr == mad.AttrMFT && n.isSwitch():
		return n.multicastTable(r)
	case attr == mad.AttrSwitchInfo && n.isSwitch():
		var status mad.Status
		if r.set {
			status = n.setSwitchInfo((*mad.SwitchInfo)(r.data))
		}
		*r.data = n.switchInfo
		return status
	case attr == mad.AttrNodeInfo && !r.set:
		*r.data = n.nodeInfo(r.at.Port)
	case attr == mad.AttrNodeDescription && !r.set:
		clear(r.data[copy(r.data[:], n.spec.Description):])
	default:
		return n.modernAttribute(r)
	}
	return 0
}

// portNamed resolves a port number in a modifier. On a host, 0 means the port of arrival.
func (f *Fabric) portNamed(arrival end, number uint32) (end, bool) {
	n := &f.nodes[arrival.Node]
	if number == 0 && !n.isSwitch() {
		return arrival, true
	}
	return end{Node: arrival.Node, Port: uint8(number)}, n.hasPort(number)
}
