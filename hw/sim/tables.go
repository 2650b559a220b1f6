package sim

import (
	"math/rand/v2"
	"slices"
	"unique"

	"github.com/weft-sm/weft/hw/mad"
)

const (
	guidsPerBlock    = 8
	mlidsPerBlock    = 32
	portsPerPosition = 16
)

// A blockID names one block of a sparse table. For an MFT, port is the position.
type blockID struct {
	attr  uint8
	port  uint8
	index uint16
}

// block returns what was last written to a block, or else what it holds at power-on.
func (n *node) block(id blockID) (b block) {
	if written, ok := n.blocks[id]; ok {
		return written.Value()
	}
	switch attr := mad.Attr(id.attr); {
	case attr == mad.AttrGUIDInfo && id.index == 0:
		be.PutUint64(b[:], n.ports[id.port].guid)
	case attr == mad.AttrVLArbitration && id.index == 1:
		for vl := range arbitrationCap {
			b[2*vl], b[2*vl+1] = byte(vl), 1
		}
	case attr == mad.AttrMFT:
		source := rand.NewPCG(n.rubbish, uint64(id.index)<<8|uint64(id.port))
		for i := 0; i < len(b); i += 2 {
			be.PutUint16(b[i:], uint16(source.Uint64())&n.portMask(id.port))
		}
	}
	return b
}

// accessBlock serves a request for a block of which size bytes exist.
func (n *node) accessBlock(r *request, port uint8, index uint32, size int) mad.Status {
	if size <= 0 {
		return mad.StatusInvalidValue
	}
	id := blockID{uint8(r.attr), port, uint16(index)}
	if !r.set {
		*r.data = n.block(id)
		return 0
	}
	if n.blocks == nil {
		n.blocks = map[blockID]unique.Handle[block]{}
	}
	clear(r.data[min(size, len(r.data)):])
	n.blocks[id] = unique.Make(*r.data)
	return 0
}

func (f *Fabric) guidInfo(r *request) mad.Status {
	n, port := &f.nodes[r.at.Node], f.endPort(r.at).Port
	if r.set && r.modifier == 0 {
		be.PutUint64(r.data[:], n.ports[port].guid)
	}
	return n.accessBlock(r, port, r.modifier, 8*(int(n.device.GUIDCap)-int(min(r.modifier, 0xff))*guidsPerBlock))
}

func (n *node) gid(port, index uint8) (gid [16]byte) {
	b := n.block(blockID{uint8(mad.AttrGUIDInfo), port, uint16(index / guidsPerBlock)})
	be.PutUint64(gid[:], n.ports[port].info.Prefix())
	copy(gid[8:], b[index%guidsPerBlock*8:])
	return gid
}

func (f *Fabric) arbitrationTable(r *request) mad.Status {
	n, index := &f.nodes[r.at.Node], r.modifier>>16
	e, ok := f.portNamed(r.at, r.modifier&0xffff)
	if !ok || n.isBasePort0(e.Port) || index < 1 || index > 4 {
		return mad.StatusInvalidValue
	}
	entries := f.port(e).info.ArbitrationLowCap()
	if index > 2 {
		entries = f.port(e).info.ArbitrationHighCap()
	}
	// Blocks 2 and 4 hold the entries past the first 32.
	return n.accessBlock(r, e.Port, index, 2*int(entries)-int(1-index%2)*mad.DataSize)
}

// portMask has a bit for each port that exists at a position of the MFT.
func (n *node) portMask(position uint8) uint16 {
	return uint16(1<<min(max(len(n.ports)-int(position)*portsPerPosition, 0), portsPerPosition) - 1)
}

func (n *node) multicastTable(r *request) mad.Status {
	position, index := uint8(r.modifier>>28), r.modifier&0x0fffffff
	mask := n.portMask(position)
	if mask == 0 || index > 0xffff {
		return mad.StatusInvalidValue
	}
	for i := 0; i < len(r.data); i += 2 {
		be.PutUint16(r.data[i:], be.Uint16(r.data[i:])&mask)
	}
	return n.accessBlock(r, position, index, 2*(int(n.device.MulticastCap)-int(index)*mlidsPerBlock))
}

// multicastPorts lists the ports to which a switch copies packets for an MLID.
func (n *node) multicastPorts(mlid uint16) (ports []uint8) {
	offset, top := mlid-mad.FirstMulticastLID, n.switchInfo.MulticastTop()
	if offset >= n.device.MulticastCap || top != 0 && mlid > top {
		return nil
	}
	var mask uint16
	for number := range n.ports {
		if number%portsPerPosition == 0 {
			b := n.block(blockID{uint8(mad.AttrMFT), uint8(number / portsPerPosition), offset / mlidsPerBlock})
			mask = be.Uint16(b[offset%mlidsPerBlock*2:])
		}
		if mask>>(number%portsPerPosition)&1 != 0 {
			ports = append(ports, uint8(number))
		}
	}
	return ports
}

// An lftPage is the unit in which an LFT is allocated.
type lftPage struct {
	written uint32 // a bit for each block
	blocks  [blocksPerPage]block
}

// blocksPerPage makes an lftPage fit an allocation of 2 KiB.
const blocksPerPage = 31

func (n *node) writtenLFTBlock(index int) *block {
	if i := index / blocksPerPage; i < len(n.lftPages) {
		if page := n.lftPages[i]; page != nil && page.written>>(index%blocksPerPage)&1 != 0 {
			return &page.blocks[index%blocksPerPage]
		}
	}
	return nil
}

// lftEntry ignores LinearFDBTop.
func (n *node) lftEntry(lid int) uint8 {
	if b := n.writtenLFTBlock(lid / mad.LFTBlockSize); b != nil {
		return b[lid%mad.LFTBlockSize]
	}
	return uint8(rand.NewPCG(n.rubbish, uint64(lid)).Uint64() % uint64(len(n.ports)))
}

// route returns the port by which a switch forwards to a unicast LID, if there is one.
func (n *node) route(lid uint16) (uint8, bool) {
	if lid == 0 || lid > n.switchInfo.LinearTop() {
		return 0, false
	}
	port := n.lftEntry(int(lid))
	return port, n.hasPort(uint32(port))
}

func (n *node) linearTable(r *request) mad.Status {
	if uint64(r.modifier)*mad.LFTBlockSize >= uint64(n.device.LinearCap) {
		return mad.StatusInvalidValue
	}
	index := int(r.modifier)
	if !r.set {
		for i := range r.data {
			r.data[i] = n.lftEntry(index*mad.LFTBlockSize + i)
		}
		return 0
	}
	if n.lftPages == nil {
		n.lftPages = make([]*lftPage, int(n.device.LinearCap)/mad.LFTBlockSize/blocksPerPage+1)
	}
	page := &n.lftPages[index/blocksPerPage]
	if *page == nil {
		*page = new(lftPage)
	}
	(*page).blocks[index%blocksPerPage] = *r.data
	(*page).written |= 1 << (index % blocksPerPage)
	return 0
}

// A laneMap holds a VL for each SL, a nibble each.
type laneMap [8]byte

func (p *port) lanesFrom(in uint8) *laneMap {
	if p.slToVLByInput != nil {
		return &p.slToVLByInput[in]
	}
	return &p.slToVL
}

func (m *laneMap) lane(sl uint8) int { return int(m[sl/2] >> (4 - sl%2*4) & 0x0f) }

func (n *node) slToVLTable(r *request) mad.Status {
	const allOutputs, allInputs = 0x10000, 0x20000
	in, out, wildcards := r.modifier>>8&0xff, r.modifier&0xff, r.modifier&^0xffff
	if !n.isSwitch() {
		in, out, wildcards = 0, uint32(r.at.Port), allInputs
	} else if !n.hasPort(in) || !n.hasPort(out) || wildcards&^(allOutputs|allInputs) != 0 ||
		wildcards != 0 && (!n.device.OptimizedSLToVL || !r.set) {
		return mad.StatusInvalidValue
	}
	if r.set {
		outputs, lanes := n.ports[out:][:1], laneMap(r.data[:])
		if wildcards&allOutputs != 0 {
			outputs = n.ports
		}
		for i := range outputs {
			switch p := &outputs[i]; {
			case wildcards&allInputs != 0:
				p.slToVL, p.slToVLByInput = lanes, nil
			case p.slToVLByInput == nil:
				p.slToVLByInput = slices.Repeat([]laneMap{p.slToVL}, len(n.ports))
				fallthrough
			default:
				p.slToVLByInput[in] = lanes
			}
		}
	}
	clear(r.data[copy(r.data[:], n.ports[out].lanesFrom(uint8(in))[:]):])
	return 0
}
