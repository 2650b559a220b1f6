package discovery

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/madio/smp"
	"github.com/weft-sm/weft/internal/policy/mkeys"
	"github.com/weft-sm/weft/internal/subnet"
)

// The planes of a port are links of their own that share its GUID and LID. A manager that does not know
// of them would configure one plane, and route for it alone.

// ErrPlanarized is wrapped by the reason to leave a whole fabric alone.
var ErrPlanarized = errors.New("weft cannot manage planarized ports, and has configured nothing")

func refusePlanes(adapter string) error { return fmt.Errorf("%w: %s has them", ErrPlanarized, adapter) }

func mayHavePlanes(n *subnet.Node) bool {
	const xdr = 0x1000
	info := &n.Ports[0].Info
	return n.Info.DeviceID() == mad.DeviceQuantum3 && n.Info.Offers(mad.AttrGeneralInfo) || info.Has(mad.CapMask2) && info.Capabilities2()&xdr != 0
}

// findPlanes names the adapters that say that they have planes, by the index of the NodeInfo probe that they
// answered. It leaves out those that are known, which may be nil.
func findPlanes(x smp.Exchange, probes []smp.Op, known func(probe int) bool) map[int]string {
	var ops []smp.Op
	ask := func(probe int, attr mad.Attr, modifier uint32) {
		ops = append(ops, probes[probe].Inquire(attr, modifier))
		ops[len(ops)-1].Tag = int32(probe)
	}
	for i := range probes {
		if info := (*mad.NodeInfo)(&probes[i].Data); info.DeviceID() == mad.DeviceConnectX8 && info.Offers(mad.AttrGeneralInfo) && (known == nil || !known(i)) {
			ask(i, mad.AttrGeneralInfo, mad.GeneralInfoFeatures)
		}
	}
	// next asks another question of those that have answered the last as wanted.
	next := func(wanted func(*[mad.DataSize]byte) bool, attr mad.Attr) {
		x(ops)
		asked := ops
		ops = nil
		for i := range asked {
			if asked[i].OK() && wanted(&asked[i].Data) {
				ask(int(asked[i].Tag), attr, 0)
			}
		}
	}
	next(func(data *[mad.DataSize]byte) bool { return (*mad.GeneralInfo)(data).Has(mad.FeatureExtendedNodeInfo) }, mad.AttrExtendedNodeInfo)
	next(func(data *[mad.DataSize]byte) bool { return (*mad.ExtendedNodeInfo)(data).MultiPlane() }, mad.AttrNodeDescription)
	if ops == nil {
		return nil
	}
	x(ops)
	names := map[int]string{}
	for i := range ops {
		adapter := subnet.Node{Info: probes[ops[i].Tag].Data, Description: description(&ops[i])}
		names[int(ops[i].Tag)] = adapter.Name()
	}
	return names
}

// rejectPlanes leaves out a planarized adapter. If it is in use, the fabric needs the manager that it has.
func (w *walk) rejectPlanes(e subnet.End, adapter string) {
	if w.net.Port(e).Info.State() == mad.Active && w.Planarized == nil {
		w.Planarized = refusePlanes(adapter)
	}
	w.reject(e, "planarized", "%s has planarized ports, which weft cannot manage, and is left unconfigured", adapter)
}

// Scout looks for planarized ports with Gets alone, and with as few as find every node. A walk cannot
// do that for a fabric without a master, since it clears each switch's PortStateChange before it goes on.
func Scout(each smp.Fanout, keys Keys) error {
	keys.History = cmp.Or(keys.History, new(mkeys.History))
	s := &scout{keys: keys, seen: map[uint64]*waypoint{}}
	each([]int32{localQueue}, s.begin)
	for done := 0; done < len(s.found) && s.refusal == nil; {
		var level []int32
		for ; done < len(s.found); done++ {
			level = append(level, int32(done))
		}
		each(level, s.visit)
	}
	return s.refusal
}

type scout struct {
	keys Keys
	// found holds the nodes to look out from, nearest first, and seen the same by GUID.
	found   []*waypoint
	seen    map[uint64]*waypoint
	refusal error
}

type waypoint struct {
	smp.Target
	guid uint64
	// open marks the ports whose cables have not been crossed.
	open []bool
}

func (s *scout) begin(_ int32, x smp.Exchange) {
	target := smp.Target{MKey: s.keys.Scheme.Shared()}
	own := []smp.Op{target.Get(mad.AttrNodeInfo, 0), target.Get(mad.AttrPortInfo, 0)}
	tryKeys(x, own, func(i int) []uint64 { return s.keys.others(&own[i], s.keys.Local, true) })
	node, port := (*mad.NodeInfo)(&own[0].Data), (*mad.PortInfo)(&own[1].Data)
	if !own[0].OK() || !own[1].OK() || checkNodeInfo(node, true) != nil || port.SMLID() != port.LID() {
		return // the walk fails, or sends no Set since another manager is master
	}
	s.meet(x, own[:1])
	if node.Type() != mad.Switch {
		s.found = []*waypoint{{own[0].Target, node.PortGUID(), append(make([]bool, node.LocalPort()), true)}}
	}
}

func (s *scout) visit(index int32, x smp.Exchange) {
	at := s.found[index]
	ports, probes := smp.Borrow(len(at.open)), smp.Borrow(len(at.open))
	var guids []uint64
	for number := 1; number < len(at.open) && len(at.Route) < mad.MaxHops; number++ {
		if at.open[number] {
			ports = append(ports, at.Get(mad.AttrPortInfo, uint32(number)))
		}
	}
	x(ports)
	for i := range ports {
		if number := uint8(ports[i].Modifier); at.open[number] && (*mad.PortInfo)(&ports[i].Data).State() > mad.Down {
			guid := s.keys.Beyond(at.guid, number)
			target := smp.Target{Route: at.Route.Via(number), MKey: cmp.Or(s.keys.Foreign(guid), s.keys.Scheme.Shared())}
			probes, guids = append(probes, target.Get(mad.AttrNodeInfo, 0)), append(guids, guid)
		}
	}
	tryKeys(x, probes, func(i int) []uint64 { return s.keys.others(&probes[i], guids[i], false) })
	s.meet(x, probes)
	smp.Recycle(ports)
	smp.Recycle(probes)
}

func (s *scout) meet(x smp.Exchange, probes []smp.Op) {
	planarized := findPlanes(x, probes, nil)
	for i := range probes {
		info := (*mad.NodeInfo)(&probes[i].Data)
		if adapter, found := planarized[i]; found && s.refusal == nil {
			s.refusal = refusePlanes(adapter)
		}
		if info.Type() != mad.Switch || checkNodeInfo(info, true) != nil || len(s.found) == MaxNodes {
			continue
		}
		if s.seen[info.GUID()] == nil {
			s.seen[info.GUID()] = &waypoint{probes[i].Target, info.PortGUID(), slices.Repeat([]bool{true}, int(info.Ports())+1)}
			s.found = append(s.found, s.seen[info.GUID()])
		}
		if open := s.seen[info.GUID()].open; int(info.LocalPort()) < len(open) {
			open[info.LocalPort()] = false
		}
	}
}
