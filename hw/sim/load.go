package sim

import (
	"bytes"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/hw/topology"
)

// An Answer is what a device returned for a Get.
type Answer struct {
	// Class is 0 for an SMP.
	Class    mad.Class
	Attr     mad.Attr
	Modifier uint32
	Status   mad.Status
	// Data may lack its trailing zeros.
	Data string
}

// A question is a Get, and the end port that it is for.
type question struct {
	port     uint8
	class    mad.Class
	attr     mad.Attr
	modifier uint32
}

// Load makes the node of an end port be as a real one was, whatever a Set would allow. NodeInfo, SwitchInfo and
// PortInfo come first, since they also say what it is capable of. What the simulation would answer
// otherwise is answered as loaded, until it is set. A port never takes on IsSM, nor a link that it lacks.
func (f *Fabric) Load(at topology.End, a Answer) {
	f.mu.Lock()
	defer f.mu.Unlock()
	n, data := &f.nodes[at.Node], new(block)
	copy(data[:], a.Data)
	switch ok := a.Class == 0 && a.Status == 0; {
	case ok && a.Attr == mad.AttrNodeInfo:
		n.device.PartitionCap = (*mad.NodeInfo)(data).PartitionCap()
	case ok && a.Attr == mad.AttrNodeDescription:
		text, _, _ := bytes.Cut(data[:], []byte{0})
		n.spec.Description = string(text)
	case ok && a.Attr == mad.AttrSwitchInfo && n.isSwitch():
		n.loadSwitchInfo((*mad.SwitchInfo)(data))
	case ok && a.Attr == mad.AttrPortInfo:
		if e, exists := f.portNamed(at, a.Modifier&^mad.ExtendedSpeedsModifier); exists {
			f.loadPortInfo(e, (*mad.PortInfo)(data))
		}
	case ok && f.loadTable(at, a, data):
	case a.Attr != mad.AttrPortInfo || a.Class != 0:
		f.record(at, a)
	}
}

// record has an answer replayed.
func (f *Fabric) record(at end, a Answer) {
	n := &f.nodes[at.Node]
	if n.recorded == nil {
		n.recorded = map[question]Answer{}
	}
	n.recorded[question{f.endPort(at).Port, a.Class, a.Attr, a.Modifier}] = a
}

func (n *node) loadSwitchInfo(info *mad.SwitchInfo) {
	d := &n.device
	d.LinearCap, d.MulticastCap, d.EnforcementCap, d.OptimizedSLToVL = info.LinearCap(), info.MulticastCap(), info.EnforcementCap(), info.OptimizedSLToVL()
	n.switchInfo, n.spec.EnhancedPort0, n.lftPages = *info, info.EnhancedPort0(), nil
}

func (f *Fabric) loadPortInfo(e end, info *mad.PortInfo) {
	n, p := &f.nodes[e.Node], f.port(e)
	be.PutUint32(info[20:], uint32(info.Capabilities()&^mad.CapIsSM))
	if info.State() < mad.Down || info.State() > mad.Active || e.Port != 0 && p.peer.Port == 0 {
		info.SetState(mad.Down)
	}
	if n.isEndPort(e.Port) {
		n.device.Capabilities, n.device.GUIDCap = info.Capabilities(), info.GUIDCap()
	}
	if e.Port != 0 {
		n.device.MTUCap, n.device.VLCap = info.MTUCap(), info.VLCap()
	}
	p.info, p.best = *info, p.cable
	for lanes, bit := range widthBits {
		if info.WidthsSupported()&bit != 0 {
			p.best.Lanes = max(p.best.Lanes, uint8(lanes))
		}
	}
	for speed := mad.FDR; speed <= mad.NDR; speed++ {
		if info.ExtendedSpeedsSupported()&speedBits[speed] != 0 {
			p.best.Speed = max(p.best.Speed, speed)
		}
	}
}

// loadTable writes an attribute, and reports whether it then reads as it should.
func (f *Fabric) loadTable(at end, a Answer, data *block) bool {
	n := &f.nodes[at.Node]
	defer func(optimized bool) { n.device.OptimizedSLToVL = optimized }(n.device.OptimizedSLToVL)
	n.device.OptimizedSLToVL = true // one answer may stand for every input
	r := request{at: at, attr: a.Attr, modifier: a.Modifier, data: new(*data), set: true}
	if f.access(&r) != 0 {
		r.set = false
		return f.access(&r) == 0 && *r.data == *data
	}
	return a.Attr == mad.AttrSLToVL || *r.data == *data
}

// replay answers a request as a loaded device did, unless the simulation is to. A Set that the device
// would take ends that, and one that it refused as a Get is refused.
func (f *Fabric) replay(p *packet, class mad.Class) (answered bool) {
	n, m := &f.nodes[p.at.Node], p.mad
	q := question{f.endPort(p.at).Port, class, m.Attr(), m.Modifier()}
	a, found := n.recorded[q]
	switch data := m[64:]; {
	case !found:
		return false
	case m.Method() == mad.Set && a.Status == 0:
		delete(n.recorded, q)
		return false
	case class == 0:
		data = data[:mad.DataSize]
		fallthrough
	default:
		clear(data[copy(data, a.Data):])
		f.respond(p, a.Status)
	}
	return true
}
