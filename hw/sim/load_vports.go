package sim

import (
	"bytes"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/hw/topology"
)

// IsAboutVPorts reports whether an answer is for LoadVPorts.
func (a *Answer) IsAboutVPorts() bool { return a.Class == 0 && isAboutVPorts(a.Attr) }

// LoadVPorts is Load for all that a port has said of its virtual ports, in the order in which it was asked. It comes last.
func (f *Fabric) LoadVPorts(at topology.End, answers []Answer) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, a := range answers {
		if a.Status == 0 {
			f.loadVPort(at, a)
		}
	}
	for _, a := range answers {
		r := request{at: at, attr: a.Attr, modifier: a.Modifier, data: new(block)}
		if status := f.access(&r); (status == 0) != (a.Status == 0) || status == 0 && !saysTheSame(a, r.data) {
			f.record(at, a)
		}
	}
}

func (f *Fabric) loadVPort(at end, a Answer) {
	p, data, index := f.port(at), new(block), uint16(a.Modifier>>16)
	copy(data[:], a.Data)
	switch v := p.virtualization(); {
	case a.Attr == mad.AttrVirtualizationInfo:
		info := (*mad.VirtualizationInfo)(data)
		p.ensureHost().virtual = &virtualization{enabled: info.Enabled(), changed: info.StateChange(), ports: map[uint16]*vport{}}
	case v == nil || index == 0:
	case a.Attr == mad.AttrVPortInfo:
		if info := (*mad.VPortInfo)(data); info.GUID() != p.guid { // or else the device has ignored the index
			v.ports[index] = &vport{VPort: VPort{GUID: info.GUID(), SharesLID: !info.LIDRequired()}, index: index, state: info.State(), lid: info.LID()}
		}
	case v.ports[index] == nil:
	case a.Attr == mad.AttrVNodeDescription:
		text, _, _ := bytes.Cut(data[:], []byte{0})
		v.ports[index].Description = string(text)
	case a.Attr == mad.AttrVPortPKeyTable:
		f.access(&request{at: at, attr: a.Attr, modifier: a.Modifier, data: data, set: true})
	}
}

// saysTheSame overlooks the fields that no manager acts on, since an answer that is replayed follows no later change.
func saysTheSame(a Answer, simulated *block) bool {
	var loaded block
	copy(loaded[:], a.Data)
	switch a.Attr {
	case mad.AttrVirtualizationInfo:
		x, y := (*mad.VirtualizationInfo)(&loaded), (*mad.VirtualizationInfo)(simulated)
		return x.Revision() == 0 && (!x.Enabled() || (x.TopIndex() == 0) == (y.TopIndex() == 0))
	case mad.AttrVPortInfo:
		x, y := (*mad.VPortInfo)(&loaded), (*mad.VPortInfo)(simulated)
		return x.GUID() == y.GUID() && x.LIDIndex() == y.LIDIndex()
	}
	return loaded == *simulated
}
