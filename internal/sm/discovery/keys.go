package discovery

import (
	"cmp"
	"slices"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/madio/smp"
	"github.com/weft-sm/weft/internal/policy/mkeys"
	"github.com/weft-sm/weft/internal/subnet"
)

// Keys are the M_Keys that ports may hold. A port with none accepts any.
type Keys struct {
	// History may be nil, for no key at all.
	*mkeys.History
	// Local is the GUID of the manager's own port, which may not tell it without its key.
	Local uint64
}

// Only returns the keys of a manager that knows no other than those of one scheme.
func Only(s mkeys.Scheme) Keys { return Keys{History: &mkeys.History{Scheme: s}} }

// refused reports whether an op may have failed, or been answered in part, for its key.
func refused(op *smp.Op) bool {
	return op.Lost || op.OK() && op.Attr == mad.AttrPortInfo && (*mad.PortInfo)(&op.Data).HidesMKey()
}

// get is tryKeys for ports whose GUIDs may be known.
func (w *walk) get(x smp.Exchange, ops []smp.Op, guidOf func(i int) uint64) {
	tryKeys(x, ops, func(i int) []uint64 { return w.otherKeys(&ops[i], guidOf(i)) })
}

// tryKeys exchanges Gets, and repeats the refused ones with each of their other keys.
// Afterwards each op holds the key that worked.
func tryKeys(x smp.Exchange, ops []smp.Op, otherKeys func(i int) []uint64) {
	x(ops)
	type trial struct {
		op   *smp.Op
		keys []uint64
	}
	var trials []trial
	for i := range ops {
		if refused(&ops[i]) {
			trials = append(trials, trial{&ops[i], otherKeys(i)})
		}
	}
	for {
		if trials = slices.DeleteFunc(trials, func(t trial) bool { return len(t.keys) == 0 || !refused(t.op) }); len(trials) == 0 {
			return
		}
		again := make([]smp.Op, len(trials))
		for i, t := range trials {
			again[i], trials[i].keys = smp.Target{Route: t.op.Route, MKey: t.keys[0]}.Get(t.op.Attr, t.op.Modifier), t.keys[1:]
			again[i].Tag = t.op.Tag
		}
		x(again)
		for i, t := range trials {
			if !refused(&again[i]) || t.op.Lost && again[i].OK() {
				*t.op = again[i]
			}
		}
	}
}

// others lists the keys with which to repeat a refused op.
func (k Keys) others(op *smp.Op, guid uint64, near bool) []uint64 {
	keys := k.Candidates(mkeys.Refusal{GUID: guid, Silent: op.Lost, Near: near})
	return slices.DeleteFunc(keys, func(key uint64) bool { return key == op.MKey })
}

func (w *walk) otherKeys(op *smp.Op, guid uint64) []uint64 {
	near := len(op.Route) == 0 || len(op.Route) == 1 && w.net.Local.Port != 0
	keys := w.keys.others(op, guid, near)
	if op.Lost && op.Attr == mad.AttrNodeInfo && !w.master && (near || w.silenced) {
		// Another manager has given each port a key, without which it does not say who it is.
		keys = append(keys, w.keys.Searched(func(guid uint64) bool {
			e, found := w.holderOf(guid)
			return !found || w.net.Nodes[e.Node].IsSwitch()
		})...)
	}
	return keys
}

// probeKey returns the key with which to ask who is at a place where a known port was. Another may
// be there now, so that port's own key is sent only if it would not answer without.
func (w *walk) probeKey(was subnet.End) uint64 {
	p := w.net.Port(w.net.EndPort(was))
	if w.keys.Scheme.PerPort && p.Info.MKeyProtection() < mad.MKeyProtectsReads {
		return 0
	}
	return p.MKey
}

// guidBeyond returns the GUID of the port that is likely to be cabled to one, or 0.
func (w *walk) guidBeyond(e subnet.End) uint64 {
	if p := w.net.Port(e); p.Linked() {
		return w.net.Port(w.net.EndPort(p.Peer)).GUID
	}
	return w.keys.Beyond(w.net.Port(w.net.EndPort(e)).GUID, e.Port)
}

// keyAfter returns the key to try first on a port that has answered a NodeInfo probe.
func (w *walk) keyAfter(probe *smp.Op) uint64 {
	return cmp.Or(probe.MKey, w.keys.Scheme.For((*mad.NodeInfo)(&probe.Data).PortGUID()))
}

// provenKey returns the key of a port that has answered a Get of PortInfo.
func provenKey(op *smp.Op) uint64 { return cmp.Or((*mad.PortInfo)(&op.Data).MKey(), op.MKey) }
