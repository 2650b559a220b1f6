package discovery

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/madio/smp"
	"github.com/weft-sm/weft/internal/subnet"
)

// ErrLocalPort is wrapped by the error of a walk that could not begin.
var ErrLocalPort = errors.New("the local port does not answer")

// ErrRelinked ends a walk, since nothing that was known or decided before it can be trusted.
var ErrRelinked = errors.New("the manager's own link was down, and another manager may have changed the fabric meanwhile")

// visitLocal reads the manager's own port, and follows its cable if it is an adapter's.
func (w *walk) visitLocal(x smp.Exchange, depth Depth) error {
	if len(w.net.Nodes) == 0 {
		if err := w.meetLocal(x); err != nil {
			return err
		}
		depth = Everything
	}
	local := w.net.Local
	if w.net.Nodes[local.Node].IsSwitch() {
		return nil
	}
	before := w.net.Port(local).Info
	modifier := w.net.PortInfoModifier(local)
	err := w.readEndPorts(x, []subnet.End{local}, depth >= Everything)
	if err == nil && modifier != w.net.PortInfoModifier(local) {
		// The first read could not know to ask for extended speeds.
		err = w.readEndPorts(x, []subnet.End{local}, false)
	}
	if err != nil {
		return fmt.Errorf("%w: %w", ErrLocalPort, err)
	}
	if was, now := before.State(), w.net.Port(local).Info.State(); was == mad.Active && now == mad.Init || was == mad.Down && now > mad.Down {
		return ErrRelinked
	}
	if now := w.net.Port(local).Info.SMLID(); w.master && now != before.SMLID() && now != 0 {
		w.suspectRival()
		depth = Everything
	}
	w.followLocalCable(x, before, depth)
	return nil
}

func (w *walk) meetLocal(x smp.Exchange) error {
	probes := []smp.Op{smp.Target{MKey: w.keys.Scheme.Shared()}.Get(mad.AttrNodeInfo, 0)}
	w.get(x, probes, func(int) uint64 { return w.keys.Local })
	info := (*mad.NodeInfo)(&probes[0].Data)
	if err := cmp.Or(probes[0].Err(), checkNodeInfo(info, true)); err != nil {
		return fmt.Errorf("%w: %w", ErrLocalPort, err)
	}
	if adapter, found := findPlanes(x, probes, nil)[0]; found {
		w.Planarized = refusePlanes(adapter)
	}
	w.net.Local = subnet.End{Node: w.net.Add(info), Port: info.LocalPort()}
	w.net.Local = w.net.EndPort(w.net.Local)
	w.greet(w.net.Local, &probes[0])
	if info.Type() == mad.Switch {
		w.strangers[w.net.Local.Node] = true
		w.want(w.net.Local.Node, Everything)
	}
	w.Cabling = true
	return nil
}

func (w *walk) followLocalCable(x smp.Exchange, before mad.PortInfo, depth Depth) {
	local := w.net.Local
	if w.net.Port(local).Info != before || depth > Poll {
		w.examined[w.net.Owner(local)] = true
	}
	if w.checkLink(local, before.State(), depth) {
		w.probe(x, []subnet.End{local})
		w.examined[w.net.Owner(local)] = true
	}
	if w.net.Port(local).Info.State() == mad.Down {
		w.unlinked[local] = w.net.FaultAt(local, subnet.Incomplete, "no_link", "the manager's own port has no link")
	}
}
