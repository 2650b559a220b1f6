package discovery

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/madio/smp"
	"github.com/weft-sm/weft/internal/subnet"
	"github.com/weft-sm/weft/internal/telemetry/status"
)

// checkLink acts on the state just read from a port, and reports whether to look beyond it.
func (w *walk) checkLink(e subnet.End, before mad.PortState, depth Depth) bool {
	p := w.net.Port(e)
	state := p.Info.State()
	if state <= mad.Down {
		delete(w.unlinked, e)
		w.disconnect(e)
		return false
	}
	if peer := p.Peer; p.Linked() && state == mad.Init && before > mad.Init {
		w.noteLoss(e)
		w.net.Reset(e)
		w.net.Reset(peer)
		w.wantPeer(peer)
	}
	// A host may have restarted since it was last seen in Init, and nothing would show it.
	if p = w.net.Port(e); p.Linked() && state == mad.Init && before == mad.Init && !w.net.IsTrunk(e) {
		w.net.Reset(w.hostEnd(e))
	}
	if p = w.net.Port(e); !p.Linked() {
		return true
	}
	_, silent := w.silent[p.Peer]
	return depth >= Everything || state != mad.Active || silent
}

func (w *walk) hostEnd(e subnet.End) subnet.End {
	if w.net.Nodes[e.Node].IsSwitch() {
		return w.net.Port(e).Peer
	}
	return e
}

func (w *walk) wantPeer(peer subnet.End) {
	if w.net.Nodes[peer.Node].IsSwitch() {
		w.want(peer.Node, Ports)
	}
}

// beyond addresses whatever is cabled to a port.
func (w *walk) beyond(e subnet.End) smp.Target {
	target := smp.Target{Route: w.net.Nodes[e.Node].Route.Via(e.Port), MKey: w.keys.Scheme.Shared()}
	if p := w.net.Port(e); p.Linked() {
		target.MKey = w.probeKey(p.Peer)
	} else if w.silenced { // a first try with any other key would cost a timeout at every port
		target.MKey = cmp.Or(w.keys.Foreign(w.guidBeyond(e)), target.MKey)
	}
	return target
}

// probe asks who is beyond each port, records the cables, and reads the end ports found.
func (w *walk) probe(x smp.Exchange, ports []subnet.End) {
	probes := smp.Borrow(len(ports))[:len(ports)]
	for i, e := range ports {
		probes[i] = w.beyond(e).Get(mad.AttrNodeInfo, 0)
	}
	w.get(x, probes, func(i int) uint64 { return w.guidBeyond(ports[i]) })
	var endPorts []subnet.End
	// This comes first, since planes look like duplicate GUIDs.
	planarized := findPlanes(x, probes, func(i int) bool {
		node, known := w.net.Find((*mad.NodeInfo)(&probes[i].Data).GUID())
		p := w.net.Port(ports[i])
		return known && p.Linked() && p.Peer.Node == node && p.Info.State() == mad.Active || known && node == w.net.Local.Node
	})
	for i, e := range ports {
		if adapter, found := planarized[i]; found {
			w.rejectPlanes(e, adapter)
		} else if far, ok := w.resolve(x, e, &probes[i]); ok && !w.net.Nodes[far.Node].IsSwitch() && far != w.net.Local {
			endPorts = append(endPorts, far)
		}
	}
	smp.Recycle(probes)
	_ = w.readEndPorts(x, endPorts, true) // each failure has become a fault
}

// resolve records what one probe from the port at e found, and returns the port beyond it.
func (w *walk) resolve(x smp.Exchange, e subnet.End, probe *smp.Op) (far subnet.End, ok bool) {
	info, near := (*mad.NodeInfo)(&probe.Data), w.net.Port(e)
	switch {
	case len(probe.Route) > mad.MaxHops:
		w.reject(e, "too_far", "the node beyond it is more than %d hops from the manager, which directed routes cannot reach", mad.MaxHops)
		return far, false
	case !probe.OK() && near.Linked() && near.Info.State() == mad.Active:
		// It has not been unplugged, so its traffic may well still flow.
		if peer := near.Peer; !w.net.Nodes[peer.Node].IsSwitch() && peer != w.net.Local {
			w.silent[peer] = w.net.FaultAt(peer, subnet.Incomplete, "unresponsive", "the port does not answer: %v", probe.Err())
		} else {
			w.wantPeer(peer)
		}
		return far, false
	case !probe.OK():
		w.reject(e, "unresponsive", "the link is up but %s answers nothing: %v", w.lastSeenBeyond(e), probe.Err())
		return far, false
	}
	if err := checkNodeInfo(info, false); err != nil {
		w.reject(e, "bad_node", "the node at route %s cannot be managed: %v", probe.Route, err)
		return far, false
	}
	node, known := w.net.Find(info.GUID())
	far = subnet.End{Node: node, Port: info.LocalPort()}
	if known && near.Linked() && near.Peer == far {
		return far, true
	}
	w.Moved = w.Moved || w.net.IsTrunk(e)
	w.disconnect(e)
	other, isDuplicate := w.duplicate(x, e, info)
	if isDuplicate {
		w.reject(e, "duplicate_guid", "the node at route %s has the same GUID as %s at route %s, and is left unconfigured",
			probe.Route, w.net.Nodes[other.Node].Name(), smp.To(&w.net.Subnet, other).Route)
		return far, false
	}
	if node, known = w.net.Find(info.GUID()); !known {
		if len(w.net.Nodes) >= MaxNodes {
			w.reject(e, "too_many_nodes", "the fabric has more than %d nodes", MaxNodes)
			return far, false
		}
		node = w.net.Add(info)
	}
	far.Node = node
	w.connect(e, far, probe, !known)
	return far, true
}

func (w *walk) lastSeenBeyond(e subnet.End) string {
	if p := w.net.Port(e); p.Linked() {
		return w.net.Nodes[p.Peer.Node].Name()
	}
	return "the node beyond it"
}

func checkNodeInfo(info *mad.NodeInfo, local bool) error {
	switch {
	case info.Type() < mad.Adapter || info.Type() > mad.Router:
		return fmt.Errorf("its node type is %d", info.Type())
	case info.GUID() == 0 || info.PortGUID() == 0:
		return errors.New("it has no GUID")
	case info.Ports() == 0 || info.Ports() == mad.NoRoute:
		return fmt.Errorf("it claims %d ports", info.Ports())
	case info.LocalPort() > info.Ports(), info.LocalPort() == 0 && (!local || info.Type() != mad.Switch):
		return fmt.Errorf("it answers from port %d of %d", info.LocalPort(), info.Ports())
	}
	return nil
}

// reject leaves the link at e out of the subnet.
func (w *walk) reject(e subnet.End, kind, format string, args ...any) {
	w.disconnect(e)
	w.unlinked[e] = w.net.FaultAt(e, subnet.Incomplete, kind, format, args...)
}

func (w *walk) connect(near, far subnet.End, probe *smp.Op, isNew bool) {
	// Another switch's visit may have linked either port while this one waited.
	for _, e := range []subnet.End{near, far} {
		if w.net.Port(e).Peer != near && w.net.Port(e).Peer != far {
			w.disconnect(e)
		}
		delete(w.unlinked, e)
	}
	w.net.Connect(near, far)
	w.Cabling = true
	if !w.net.Nodes[far.Node].IsSwitch() {
		w.greet(far, probe)
		return
	}
	if w.net.Nodes[near.Node].IsSwitch() {
		cable := CableAt(&w.net.Subnet, near)
		w.Added, w.noted[cable] = append(w.Added, cable), true
	}
	switch {
	case isNew:
		w.greet(subnet.End{Node: far.Node}, probe)
		w.net.Edit(far.Node).Route, w.parents[far.Node], w.strangers[far.Node] = probe.Route, near, true
		w.want(far.Node, Everything)
	case w.net.Port(near).Info.State() == mad.Active:
		w.want(far.Node, Everything) // so that it confirms the cable from its side
	default:
		w.want(far.Node, Ports)
	}
}

// greet notes an end port that has answered a probe.
func (w *walk) greet(e subnet.End, probe *smp.Op) {
	p := w.net.EditPort(e)
	p.GUID = (*mad.NodeInfo)(&probe.Data).PortGUID()
	if e != w.net.Local || p.MKey == 0 {
		p.MKey = w.keyAfter(probe)
	}
	w.portGUIDs[p.GUID], w.NewEndPorts = e, true
}

// disconnect forgets the cable at e, if there is one, and has its other end looked at.
func (w *walk) disconnect(e subnet.End) {
	p := w.net.Port(e)
	if !p.Linked() {
		return
	}
	w.noteLoss(e)
	peer := p.Peer
	for _, pair := range [][2]subnet.End{{e, peer}, {peer, e}} {
		if end := pair[0]; w.net.Nodes[end.Node].IsSwitch() {
			w.staleRoutes = w.staleRoutes || w.parents[end.Node] == pair[1]
		} else if end != w.net.Local {
			w.orphans[end.Node] = true
			w.Managers = w.Managers || w.net.Port(end).Info.Has(mad.CapIsSM)
			delete(w.silent, end)
			// It may come back anywhere, as a port that has never been read.
			w.net.EditPort(end).Info = mad.PortInfo{}
			w.net.SetLID(end, 0, 0)
		}
	}
	w.net.Disconnect(e)
	w.Cabling = true
	if w.net.Nodes[peer.Node].IsSwitch() && w.net.Port(peer).Info.State() != mad.Down {
		w.revisit(peer.Node, Ports)
		w.unlinked[peer] = w.net.FaultAt(peer, subnet.Incomplete, "unsettled", "its link is changing")
	}
}

func (w *walk) noteLoss(e subnet.End) {
	peer := w.net.Port(e).Peer
	loss := Loss{
		Cable: CableAt(&w.net.Subnet, e), Ends: status.EndsAt(&w.net.Subnet, e),
		BetweenSwitches: w.net.Nodes[e.Node].IsSwitch() && w.net.Nodes[peer.Node].IsSwitch(),
	}
	if !w.noted[loss.Cable] {
		w.noted[loss.Cable], w.Lost = true, append(w.Lost, loss)
	}
}

// readEndPorts reads the PortInfo of adapter and router ports, and returns the first failure.
func (w *walk) readEndPorts(x smp.Exchange, ports []subnet.End, describe bool) (failure error) {
	infos := smp.Borrow(len(ports))[:len(ports)]
	for i, e := range ports {
		modifier := w.net.PortInfoModifier(e)
		if p := w.net.Port(e); p.Linked() && w.net.Port(p.Peer).Info.Rate().Speed >= mad.FDR {
			modifier |= mad.ExtendedSpeedsModifier // both ends of a link have its speed
		}
		infos[i] = smp.To(&w.net.Subnet, e).Get(mad.AttrPortInfo, modifier)
		infos[i].Tag = int32(w.net.Port(e).Epoch)
	}
	w.get(x, infos, func(i int) uint64 { return w.net.Port(ports[i]).GUID })
	names := smp.Borrow(len(ports))
	for i, e := range ports {
		p, err := w.net.Port(e), infos[i].Err()
		failure = cmp.Or(failure, err)
		switch {
		case p.Epoch != uint32(infos[i].Tag): // it was found somewhere else meanwhile
		case err == nil:
			delete(w.silent, e)
			// checkLink sees no restart that came before the switch's port was armed.
			if (*mad.PortInfo)(&infos[i].Data).State() == mad.Init && p.Linked() && w.net.Port(p.Peer).Info.State() > mad.Init {
				w.net.Reset(e)
			}
			w.recordEndPort(e, &infos[i])
			if describe {
				names = append(names, smp.To(&w.net.Subnet, e).Get(mad.AttrNodeDescription, 0))
				names[len(names)-1].Tag = e.Node
			}
		case e == w.net.Local:
		case p.Info.State() == mad.Active && w.net.Port(p.Peer).Info.State() == mad.Active:
			w.silent[e] = w.net.FaultAt(e, subnet.Incomplete, "unresponsive", "the port does not answer: %v", err)
		default:
			w.reject(p.Peer, "unresponsive", "%s answers only in part: %v", w.net.Nodes[e.Node].Name(), err)
		}
	}
	x(names)
	for i := range names {
		w.describe(names[i].Tag, &names[i])
	}
	smp.Recycle(infos)
	smp.Recycle(names)
	return failure
}
