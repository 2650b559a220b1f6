package sim

import (
	"fmt"

	"github.com/weft-sm/weft/hw"
	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/hw/topology"
)

// Cut breaks the cable at a port until Restore is called for either of its ends.
func (f *Fabric) Cut(at topology.End) { f.change(func() { f.setCut(at, true) }) }

// Restore puts back a cable that was cut. The link comes back in Init.
func (f *Fabric) Restore(at topology.End) { f.change(func() { f.setCut(at, false) }) }

func (f *Fabric) setCut(at end, cut bool) {
	near := f.port(at)
	if near.peer.Port == 0 {
		return
	}
	if near.cut, f.port(near.peer).cut = cut, cut; cut {
		f.drop(at)
	}
	f.train(at)
}

// Connect lays a new cable between two ports, and takes away any that they had.
func (f *Fabric) Connect(a, b topology.End) {
	if a == b || a.Port == 0 || b.Port == 0 {
		panic(fmt.Sprintf("sim: no cable can join %v and %v", a, b))
	}
	f.change(func() {
		for _, e := range [2]end{a, b} {
			f.drop(e)
			if old := f.port(e).peer; old.Port != 0 {
				f.port(old).peer, f.port(e).peer = end{}, end{}
			}
		}
		f.port(a).peer, f.port(b).peer = b, a
		f.port(a).cable, f.port(b).cable = f.port(a).best, f.port(a).best
		f.setCut(a, false)
	})
}

// Degrade makes the link at a port train again, to at most rate. A higher rate undoes it.
func (f *Fabric) Degrade(at topology.End, rate mad.Rate) {
	f.change(func() {
		if near := f.port(at); near.peer.Port != 0 {
			near.cable, f.port(near.peer).cable = rate, rate
			f.drop(at)
			f.train(at)
		}
	})
}

// SetLoss gives the chance, from 0 to 1, that a packet is lost as it enters a port.
// It compounds along a path, and with Conditions.Loss.
func (f *Fabric) SetLoss(at topology.End, chance float64) {
	f.change(func() { f.port(at).loss = float32(chance) })
}

// PowerOff takes a node's links down. Its transports report hw.ErrGone, as does Attach until PowerOn.
func (f *Fabric) PowerOff(node int32) { f.change(func() { f.powerOff(node) }) }

// PowerOn starts a node that is off. It has forgotten all that it was told.
func (f *Fabric) PowerOn(node int32) { f.change(func() { f.powerOn(node) }) }

// Reboot is PowerOff and PowerOn with no time between them.
func (f *Fabric) Reboot(node int32) {
	f.change(func() {
		f.powerOff(node)
		f.powerOn(node)
	})
}

func (f *Fabric) powerOff(node int32) {
	n := &f.nodes[node]
	n.off = true
	for i := range n.ports {
		f.drop(end{Node: node, Port: uint8(i)})
		for h := n.ports[i].host; h != nil && len(h.clients) > 0; {
			c := h.clients[0]
			c.detach(fmt.Errorf("%s: %w", c.local.Name, hw.ErrGone))
		}
	}
}

func (f *Fabric) powerOn(node int32) {
	if f.nodes[node].off {
		f.start(node)
		f.trainAll(node)
	}
}

// start powers a node on, and leaves its links down.
func (f *Fabric) start(node int32) {
	n := &f.nodes[node]
	n.powerOn(f.random.Uint64())
	if f.boot == nil {
		return
	}
	if n.isSwitch() {
		f.boot(end{Node: node}, mad.AttrSwitchInfo, (*block)(&n.switchInfo))
	}
	for number := range n.ports {
		if number > 0 || n.isSwitch() {
			f.boot(end{Node: node, Port: uint8(number)}, mad.AttrPortInfo, (*block)(&n.ports[number].info))
		}
	}
}

// SetSilent makes a node ignore every MAD from outside, or stop doing so. Its links stay up.
// A silent switch still forwards by LID, but not by directed route.
func (f *Fabric) SetSilent(node int32, silent bool) {
	f.change(func() { f.nodes[node].silent = silent })
}

// SetDescription changes a node's description, which it announces with trap 144.
func (f *Fabric) SetDescription(node int32, description string) {
	f.change(func() {
		n := &f.nodes[node]
		n.spec.Description = description
		for i := range n.ports {
			f.trapLocalChange(end{Node: node, Port: uint8(i)}, true)
		}
	})
}

// Write does what a Set with the right M_Key would, had it arrived at a port, and reports whether
// that was accepted. It is for changing a device behind its manager's back.
func (f *Fabric) Write(at topology.End, attr mad.Attr, modifier uint32, data [mad.DataSize]byte) (ok bool) {
	f.change(func() { ok = f.access(&request{at: at, attr: attr, modifier: modifier, data: &data, set: true}) == 0 })
	return ok
}
