package sim

import (
	"maps"
	"slices"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/hw/topology"
)

// Read returns what a Get with the right M_Key would, had it arrived at a port.
// It returns nil where that would fail. Like the rest of inspection, it changes and counts nothing.
func (f *Fabric) Read(at topology.End, attr mad.Attr, modifier uint32) *[mad.DataSize]byte {
	f.mu.Lock()
	defer f.mu.Unlock()
	r := request{at: at, attr: attr, modifier: modifier, data: new(block)}
	if f.access(&r) != 0 {
		return nil
	}
	return r.data
}

// PortInfo returns a copy of a port's PortInfo, with nothing withheld.
func (f *Fabric) PortInfo(at topology.End) *mad.PortInfo {
	f.mu.Lock()
	defer f.mu.Unlock()
	return new(f.port(at).info)
}

// PKeys returns a port's P_Key table without its trailing empty slots.
func (f *Fabric) PKeys(at topology.End) []uint16 {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Clone(f.port(at).pKeys)
}

// LFT returns how a switch forwards, in whole blocks as far as its LinearFDBTop.
// LID 0 and LIDs above the top have no route. It is nil for other nodes.
func (f *Fabric) LFT(node int32) []byte {
	f.mu.Lock()
	defer f.mu.Unlock()
	n := &f.nodes[node]
	if !n.isSwitch() {
		return nil
	}
	row := make([]byte, (int(n.switchInfo.LinearTop())/mad.LFTBlockSize+1)*mad.LFTBlockSize)
	for lid := range row {
		row[lid] = mad.NoRoute
		if port, ok := n.route(uint16(lid)); ok {
			row[lid] = port
		}
	}
	return row
}

// Topology returns the fabric as it is now: the links that are up, and the LIDs that ports hold.
func (f *Fabric) Topology() *topology.Fabric {
	f.mu.Lock()
	defer f.mu.Unlock()
	t := &topology.Fabric{Nodes: make([]topology.Node, len(f.nodes)), Origin: f.origin}
	for i := range f.nodes {
		n := &f.nodes[i]
		ports := make([]topology.Port, len(n.ports))
		for number := range ports {
			p := &n.ports[number]
			if ports[number].GUID = p.guid; !p.up() || n.off {
				continue
			}
			ports[number] = topology.Port{
				GUID: p.guid, Peer: p.peer, LID: p.info.LID(), LMC: p.info.LMC(),
				VLs: uint8(mad.Lanes(p.info.OperationalVLs())), Rate: p.info.Rate(),
			}
			if p.rate.Speed == mad.FDR10 {
				ports[number].Rate = p.rate
			}
		}
		t.Nodes[i] = n.spec
		t.Nodes[i].Ports = ports
	}
	return t
}

// A Kind is a kind of request.
type Kind struct {
	// SMP tells the subnet management classes from the others, whose attributes have the same numbers.
	SMP    bool
	Method mad.Method
	Attr   mad.Attr
}

// Counts returns how many requests the transports have sent so far, whether or not they arrived.
func (f *Fabric) Counts() map[Kind]int {
	f.mu.Lock()
	defer f.mu.Unlock()
	return maps.Clone(f.counts)
}

// A Probe is an imaginary packet.
type Probe struct {
	// LID is the destination, unicast or multicast.
	LID  uint16
	SL   uint8
	PKey uint16
	// GUID, if not 0, is the destination's in a GRH, which a virtual port that shares its LID needs.
	GUID uint64
	// Management sends it as a LID-routed SMP would go, whatever its SL and P_Key.
	Management bool
}

// A Delivery is the fate of a Probe.
type Delivery struct {
	// Receivers holds an end port once for each copy that it accepts.
	Receivers []topology.End
	// VPorts holds the GUIDs of the virtual ports that accept one. The port of a unicast probe's is in Receivers too.
	VPorts []uint64
	// Path holds the port by which a unicast probe enters each node after the first.
	Path []topology.End
	// Looped means that a copy would circle for ever.
	Looped bool
}

// Trace sends a probe from an end port, through the port states and the forwarding, SL-to-VL and
// P_Key tables as they are. The sender's own table need not hold the P_Key.
func (f *Fabric) Trace(from topology.End, probe Probe) (d Delivery) {
	f.mu.Lock()
	defer f.mu.Unlock()
	h := &header{dlid: probe.LID, sl: probe.SL & 0x0f, pKey: probe.PKey, dguid: probe.GUID, management: probe.Management}
	switch {
	case !f.canSend(from, h):
	case probe.LID >= mad.FirstMulticastLID:
		f.flood(from, h, &d, map[end]bool{})
	default:
		at, outcome := f.walk(from, h, func(at end) bool {
			d.Path = append(d.Path, at)
			return true
		})
		if d.Looped = outcome == looped; outcome == arrived {
			f.offer(at, h, &d)
		}
	}
	return d
}

func (f *Fabric) offer(at end, h *header, d *Delivery) {
	if e := f.endPort(at); f.accepts(e, h) >= 0 {
		d.Receivers = append(d.Receivers, e)
	}
	d.VPorts = append(d.VPorts, f.port(at).vportsAccepting(h)...)
}

// flood copies a multicast probe onwards from a port. Behind holds the ports that this copy has passed.
func (f *Fabric) flood(at end, h *header, d *Delivery, behind map[end]bool) {
	n, outputs := &f.nodes[at.Node], []uint8{at.Port}
	switch {
	case d.Looped || behind[at]:
		d.Looped = true
		return
	case n.isSwitch():
		outputs = n.multicastPorts(h.dlid)
	case len(behind) > 0:
		f.offer(at, h, d)
		return
	}
	behind[at] = true
	defer delete(behind, at)
	for _, out := range outputs {
		if n.isSwitch() && out == at.Port {
			continue
		}
		if out == 0 {
			f.offer(at, h, d)
		} else if next, ok := f.cross(at, out, h); ok {
			f.flood(next, h, d, behind)
		}
	}
}
