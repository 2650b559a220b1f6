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
		info := subnet.ReadSwitchInfo(&poll.Data)
		_, wasSilent := w.silent[self]
		if poll.OK() && !wasSilent && !info.PortStateChange() && info.LinearTop() == w.net.Nodes[sw].Switch.LinearTop() {
			w.visited[sw] = max(w.visited[sw], Poll)
			return
		}
		if poll.Lost && len(w.otherKeys(poll, w.net.Port(self).GUID)) == 0 {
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
	restarted, err := w.readSwitch(x, sw)
	if err != nil {
		return err
	}
	if restarted {
		depth = max(depth, Everything)
	}
	if depth >= Everything { // a switch is managed even if it gives no name
		w.describe(sw, x.One(smp.To(&w.net.Subnet, self).Get(mad.AttrNodeDescription, 0)))
		w.readAdaptive(x, sw)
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
	if err := w.confirm(x, sw); err != nil {
		return err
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
	if len(unsure) == 0 {
		return nil
	}
	w.probe(x, unsure)
	return w.confirm(x, sw)
}

// confirm checks that what has just been read of a switch came from it, and that it has not restarted meanwhile.
func (w *walk) confirm(x smp.Exchange, sw int32) error {
	self := subnet.End{Node: sw}
	target := smp.To(&w.net.Subnet, self)
	ops := []smp.Op{target.Get(mad.AttrNodeInfo, 0), target.Get(mad.AttrPortInfo, w.net.PortInfoModifier(self))}
	x(ops)
	err := cmp.Or(smp.Identify(&w.net.Subnet, self, &ops[0]), ops[1].Err())
	w.Strayed = w.Strayed || errors.Is(err, smp.ErrElsewhere)
	switch now, before := (*mad.PortInfo)(&ops[1].Data), &w.net.Port(self).Info; {
	case err != nil:
	case now.LID() == 0 && before.LID() != 0:
		return errRestarting
	case now.LID() == before.LID() && now.SMLID() == before.SMLID():
		w.recordEndPort(self, &ops[1]) // the first read could not know to ask for extended speeds
	}
	return err
}

var errRestarting = errors.New("it restarted while it was being read")

// readSwitch reads port 0 and SwitchInfo, and clears PortStateChange before any port is read,
// so that no change can fall between the two.
func (w *walk) readSwitch(x smp.Exchange, sw int32) (restarted bool, err error) {
	self := subnet.End{Node: sw}
	port0 := []smp.Op{smp.To(&w.net.Subnet, self).Get(mad.AttrPortInfo, w.net.PortInfoModifier(self))}
	w.get(x, port0, func(int) uint64 { return w.net.Port(self).GUID })
	if !port0[0].OK() {
		return false, port0[0].Err()
	}
	target := smp.Target{Route: port0[0].Route, MKey: provenKey(&port0[0])}
	reads := []smp.Op{target.Get(mad.AttrSwitchInfo, 0), target.Get(mad.AttrNodeInfo, 0)}
	x(reads)
	if err := cmp.Or(smp.Identify(&w.net.Subnet, self, &reads[1]), reads[0].Err()); err != nil {
		return false, err
	}
	info, address := *subnet.ReadSwitchInfo(&reads[0].Data), (*mad.PortInfo)(&port0[0].Data)
	old := w.net.Nodes[sw]
	was := &old.Ports[0].Info
	// A switch that another manager has configured is as unknown as one that has restarted.
	restarted = !w.strangers[sw] && (address.LID() != was.LID() || address.SMLID() != was.SMLID() ||
		info.LinearTop() != old.Switch.LinearTop() || address.LID() == 0 && info.PortStateChange())
	if restarted {
		w.net.Restart(sw)
		w.Cabling, w.Restarted = true, true
	}
	if restarted && w.master && address.SMLID() != was.SMLID() && address.SMLID() != 0 {
		w.suspectRival()
	}
	w.recordEndPort(self, &port0[0])
	w.net.SetSwitch(sw, &info)
	// Another master relies on the flag, so a manager that may not be master leaves it alone.
	local := &w.net.Port(w.net.Local).Info
	ours := w.master || local.SMLID() == local.LID() && (address.SMLID() == 0 || address.SMLID() == local.LID())
	if info.PortStateChange() && ours && !w.ReadOnly {
		// If this fails the flag stays set, and the next poll comes back here.
		proofs := 0
		x.Proven([]smp.Op{target.Set(mad.AttrSwitchInfo, 0, info)}, func([]smp.Op) error {
			if proofs++; proofs == 1 {
				return nil // NodeInfo has just been read
			}
			return w.confirm(x, sw)
		})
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
	if errors.Is(err, errRestarting) && w.visits[sw] < maxVisits {
		w.revisit(sw, Everything)
		return
	}
	if errors.Is(err, smp.ErrElsewhere) {
		w.recheckRoute(sw)
	} else if hasParent && w.net.Nodes[parent.Node].IsSwitch() && w.visited[parent.Node] < Ports && w.visits[sw] == 1 {
		// The cable to it may have gone since its parent was polled.
		w.want(parent.Node, Ports)
		w.revisit(sw, Ports)
	}
	w.silent[self] = w.net.FaultAt(self, subnet.Incomplete, "unresponsive", "the switch does not answer: %v", err)
	w.staleRoutes = true
}

// recheckRoute has every cable on the way to a switch looked at again, and then the switch.
func (w *walk) recheckRoute(sw int32) {
	w.onRoute(sw, func(at int32) bool {
		if w.net.Nodes[at].IsSwitch() {
			w.revisit(at, Everything)
		}
		return false
	})
	w.relinked = w.relinked || w.parents[sw] == w.net.Local && !w.strangers[sw]
}

func (w *walk) describe(node int32, op *smp.Op) {
	if text := description(op); op.OK() && w.net.Nodes[node].Description != text {
		w.net.Edit(node).Description = text
	}
}

func description(op *smp.Op) string {
	text, _, _ := bytes.Cut(op.Data[:], []byte{0})
	return string(text)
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
	w.keys.Seen(info.MKey())
	w.silenced = w.silenced || w.keys.Silences(w.net.Port(e))
}
