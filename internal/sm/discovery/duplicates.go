package discovery

import (
	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/madio/smp"
	"github.com/weft-sm/weft/internal/subnet"
)

// duplicate decides whether the node just seen beyond near only shares a GUID with a known one,
// and returns that one. A moved cable looks the same until the old place has been asked again.
func (w *walk) duplicate(x smp.Exchange, near subnet.End, seen *mad.NodeInfo) (subnet.End, bool) {
	node, known := w.net.Find(seen.GUID())
	far := subnet.End{Node: node, Port: seen.LocalPort()}
	if other, ok := w.holderOf(seen.PortGUID()); ok && (!known || other.Node != node) && w.keepsGUID(x, other, near) {
		return other, true
	}
	if !known {
		return subnet.End{}, false
	}
	if n := w.net.Nodes[node]; n.Info.Type() != seen.Type() || n.Info.Ports() != seen.Ports() {
		return w.anyEndPort(node), true
	}
	if !w.net.Nodes[node].IsSwitch() {
		if holder, ok := w.holderOf(seen.PortGUID()); ok && holder != far && w.keepsGUID(x, holder, near) {
			return holder, true
		}
		if far == w.net.Local {
			return far, w.net.Port(far).Peer != near
		}
		return far, w.net.Port(far).Linked() && w.net.Port(far).Peer != near && w.keepsGUID(x, far, near)
	}
	p := w.net.Port(far)
	if p.Linked() && p.Peer != near {
		return far, w.answersAs(x, p.Peer, far)
	}
	if w.examined[node] && p.Info.State() <= mad.Down {
		// Either the link has only just come up, or this is not that switch's port.
		again := x.One(smp.To(&w.net.Subnet, far).Get(mad.AttrPortInfo, w.net.PortInfoModifier(far)))
		if again.OK() && (*mad.PortInfo)(&again.Data).State() <= mad.Down {
			return far, w.answersAs(x, near, far)
		}
		w.revisit(node, Ports)
	}
	return subnet.End{}, false
}

// holderOf finds the end port in the subnet that has a port GUID.
func (w *walk) holderOf(guid uint64) (subnet.End, bool) {
	e, ok := w.portGUIDs[guid]
	if !ok {
		return e, false
	}
	n := w.net.Nodes[e.Node]
	return e, n != nil && int(e.Port) < len(n.Ports) && n.Ports[e.Port].GUID == guid &&
		(n.IsSwitch() || n.Ports[e.Port].Linked() || e == w.net.Local)
}

func (w *walk) anyEndPort(node int32) subnet.End {
	for number := range w.net.Nodes[node].Ports {
		if e := (subnet.End{Node: node, Port: uint8(number)}); w.net.Port(e).Linked() {
			return w.net.EndPort(e)
		}
	}
	return w.net.Local
}

// keepsGUID reports whether a known end port answers where it was, and has as good a claim as the one
// beyond rival: a link in use beats one that is not. If not, it is forgotten there.
func (w *walk) keepsGUID(x smp.Exchange, e, rival subnet.End) bool {
	if e == w.net.Local || w.net.Nodes[e.Node].IsSwitch() {
		return true
	}
	peer := w.net.Port(e).Peer
	yields := w.net.Port(rival).Info.State() == mad.Active && w.net.Port(peer).Info.State() != mad.Active
	if !yields && w.answersAs(x, peer, e) {
		return true
	}
	w.disconnect(e)
	return false
}

// answersAs reports whether a probe out of one port arrives at the other.
func (w *walk) answersAs(x smp.Exchange, from, to subnet.End) bool {
	target := w.beyond(from)
	target.MKey = w.probeKey(to)
	op := x.One(target.Get(mad.AttrNodeInfo, 0))
	info := (*mad.NodeInfo)(&op.Data)
	return op.OK() && info.GUID() == w.net.Nodes[to.Node].Info.GUID() && info.LocalPort() == to.Port
}
