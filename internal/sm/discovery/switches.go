package discovery

import (
	"bytes"
	"cmp"
	"errors"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/madio/smp"
	"github.com/weft-sm/weft/internal/subnet"
)

// visitSwitch looks at one switch as closely as is wanted.
func (w *walk) visitSwitch(sw int32, x smp.Exchange) {
	self, depth := subnet.End{Node: sw}, w.wanted[sw]
	delete(w.wanted, sw)
	w.visits[sw]++
	if depth == Poll {
		poll := x.One(smp.To(&w.net.Subnet, self).Get(mad.AttrSwitchInfo, 0))
		info := (*mad.SwitchInfo)(&poll.Data)
		_, wasSilent := w.silent[self]
		if poll.OK() && !wasSilent && !info.PortStateChange() && info.LinearTop() == w.net.Nodes[sw].Switch.LinearTop() {
			w.visited[sw] = max(w.visited[sw], Poll)
			return
		}
		if poll.Lost && len(w.keys.Former) == 0 {
			w.switchFailed(sw, poll.Err())
			return
		}
		depth = Ports
	}
	// Set first, so that what neighbours find meanwhile does not ask for the same visit again.
	before := w.visited[sw]
	w.visited[sw] = max(before, depth)
	if err := w.examine(x, sw, depth); err != nil {
		w.visited[sw] = before
		w.switchFailed(sw, err)
	}
}

func (w *walk) examine(x smp.Exchange, sw int32, depth Depth) error {
	self := subnet.End{Node: sw}
	restarted, err := w.readSwitch(x, sw, depth >= Everything)
	if err != nil {
		return err
	}
	if restarted {
		depth = max(depth, Everything)
	}
	count := int(w.net.Nodes[sw].Info.Ports())
	target, ports := smp.To(&w.net.Subnet, self), smp.Borrow(count)[:count]
	for i := range ports {
		ports[i] = target.Get(mad.AttrPortInfo, w.net.PortInfoModifier(subnet.End{Node: sw, Port: uint8(i + 1)}))
	}
	x(ports)
	for i := range ports {
		if ports[i].Lost || !ports[i].OK() && w.net.Nodes[sw].Ports[i+1].Linked() {
			return ports[i].Err()
		}
	}
	if !restarted && w.restartedMeanwhile(x, sw, ports) {
		return errors.New("it restarted while it was being read")
	}
	if _, wasSilent := w.silent[self]; wasSilent {
		delete(w.silent, self)
		w.staleRoutes = true
		w.wantBehind(sw)
	}
	w.examined[sw] = true
	unsure := make([]subnet.End, 0, count)
	for i := range ports {
		e := subnet.End{Node: sw, Port: uint8(i + 1)}
		before := w.net.Port(e).Info.State()
		if !ports[i].OK() { // some switches count ports that they do not have
			ports[i].Data = [mad.DataSize]byte{}
		}
		w.recordPort(e, &ports[i].Data)
		// The probe that found this switch came over the cable to its parent a moment ago.
		justCrossed := w.strangers[sw] && w.net.Port(e).Linked() && w.net.Port(e).Peer == w.parents[sw]
		if w.checkLink(e, before, depth) && !justCrossed {
			unsure = append(unsure, e)
		}
	}
	smp.Recycle(ports)
	delete(w.strangers, sw)
	w.probe(x, unsure)
	return nil
}

// restartedMeanwhile checks a switch on which an Active link is back in Init. If it restarted after
// its LID was read, its links would otherwise be activated again over stale tables.
func (w *walk) restartedMeanwhile(x smp.Exchange, sw int32, ports []smp.Op) bool {
	n, self := w.net.Nodes[sw], subnet.End{Node: sw}
	for i := range ports {
		if n.Ports[i+1].Info.State() == mad.Active && (*mad.PortInfo)(&ports[i].Data).State() == mad.Init {
			op := x.One(smp.To(&w.net.Subnet, self).Get(mad.AttrPortInfo, w.net.PortInfoModifier(self)))
			return op.OK() && (*mad.PortInfo)(&op.Data).LID() != n.Ports[0].Info.LID()
		}
	}
	return false
}

// readSwitch reads port 0 and SwitchInfo, and clears PortStateChange before any port is read,
// so that no change can fall between the two.
func (w *walk) readSwitch(x smp.Exchange, sw int32, describe bool) (restarted bool, err error) {
	self := subnet.End{Node: sw}
	port0 := []smp.Op{smp.To(&w.net.Subnet, self).Get(mad.AttrPortInfo, w.net.PortInfoModifier(self))}
	if w.keys.get(x, port0); !port0[0].OK() {
		return false, port0[0].Err()
	}
	target := smp.Target{Route: port0[0].Route, MKey: provenKey(&port0[0])}
	reads := []smp.Op{target.Get(mad.AttrSwitchInfo, 0)}
	if describe {
		reads = append(reads, target.Get(mad.AttrNodeDescription, 0))
	}
	x(reads)
	if err := cmp.Or(reads[0].Err(), reads[len(reads)-1].Err()); err != nil {
		return false, err
	}
	info, address := mad.SwitchInfo(reads[0].Data), (*mad.PortInfo)(&port0[0].Data)
	old := w.net.Nodes[sw]
	was := &old.Ports[0].Info
	// A switch that another manager has configured is as unknown as one that has restarted.
	restarted = !w.strangers[sw] && (address.LID() != was.LID() || address.SMLID() != was.SMLID() || info.LinearTop() != old.Switch.LinearTop())
	if restarted {
		w.net.Restart(sw)
		w.Cabling, w.Restarted = true, true
	}
	if restarted && w.master && address.SMLID() != was.SMLID() && address.SMLID() != 0 {
		w.suspectRival()
	}
	w.recordEndPort(self, &port0[0])
	w.net.SetSwitch(sw, &info)
	if describe {
		w.describe(sw, &reads[1])
	}
	// Another master relies on the flag, so a manager that may not be master leaves it alone.
	local := &w.net.Port(w.net.Local).Info
	ours := w.master || local.SMLID() == local.LID() && (address.SMLID() == 0 || address.SMLID() == local.LID())
	if info.PortStateChange() && ours {
		// If this fails the flag stays set, and the next poll comes back here.
		x.One(target.Set(mad.AttrSwitchInfo, 0, info))
	}
	return restarted, nil
}

// suspectRival has the whole fabric read, and the managers asked, before anything more is written.
func (w *walk) suspectRival() {
	if w.rival {
		return
	}
	w.rival, w.Managers = true, true
	for sw := range w.net.Switches() {
		w.want(sw, Everything)
	}
}

// switchFailed deals with a switch that did not answer. A known one stays in the subnet,
// because it may well go on forwarding, but directed routes avoid it.
func (w *walk) switchFailed(sw int32, err error) {
	self := subnet.End{Node: sw}
	parent, hasParent := w.parents[sw]
	if hasParent && w.net.Nodes[parent.Node].IsSwitch() && w.visited[parent.Node] < Ports && w.visits[sw] == 1 {
		// The cable to it may have gone since its parent was polled.
		w.want(parent.Node, Ports)
		w.revisit(sw, Ports)
	}
	w.silent[self] = w.net.FaultAt(self, subnet.Incomplete, "unresponsive", "the switch does not answer: %v", err)
	w.staleRoutes = true
}

func (w *walk) describe(node int32, op *smp.Op) {
	text, _, _ := bytes.Cut(op.Data[:], []byte{0})
	if op.OK() && w.net.Nodes[node].Description != string(text) {
		w.net.Edit(node).Description = string(text)
	}
}

func (w *walk) recordPort(e subnet.End, data *[mad.DataSize]byte) {
	if w.net.Port(e).Info != *data {
		w.net.EditPort(e).Info = *data
	}
}

func (w *walk) recordEndPort(e subnet.End, op *smp.Op) {
	info := (*mad.PortInfo)(&op.Data)
	w.Managers = w.Managers || info.Has(mad.CapIsSM) != w.net.Port(e).Info.Has(mad.CapIsSM)
	w.recordPort(e, &op.Data)
	if key := provenKey(op); w.net.Port(e).MKey != key {
		w.net.EditPort(e).MKey = key
	}
}
