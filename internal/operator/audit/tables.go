package audit

import (
	"bytes"
	"encoding/binary"
	"slices"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/madio/smp"
	"github.com/weft-sm/weft/internal/subnet"
)

// readPKeys reads the tables of the end ports, and of the switch ports that check their packets.
func (r *reading) readPKeys(draft *subnet.Draft) {
	var questions []question
	tables := map[subnet.End][]uint16{}
	add := func(e subnet.End, port uint32) {
		tables[e] = make([]uint16, r.net.PKeyCap(e))
		for first := 0; first < r.net.PKeyCap(e); first += mad.PKeyBlockSize {
			questions = append(questions, question{r.net.EndPort(e), 0, mad.AttrPKeyTable, port<<16 | uint32(first/mad.PKeyBlockSize)})
		}
	}
	for e := range r.net.EndPorts() {
		add(e, 0)
		if facing, can := r.net.Facing(e); can && isChecking(r.net.Port(facing)) {
			add(facing, uint32(facing.Port))
		}
	}
	r.get(questions, func(q question, op *smp.Op) {
		e, first := subnet.End{Node: q.at.Node, Port: q.at.Port + uint8(q.modifier>>16)}, int(uint16(q.modifier))*mad.PKeyBlockSize
		if !op.OK() {
			delete(tables, e)
		}
		for i := first; i < min(first+mad.PKeyBlockSize, len(tables[e])); i++ {
			tables[e][i] = binary.BigEndian.Uint16(op.Data[2*(i-first):])
		}
	})
	for e, keys := range tables {
		p := draft.EditPort(e)
		p.PKeys, p.PKeysKnown = slices.Clone(subnet.TrimPKeys(keys)), true
	}
}

func isChecking(p *subnet.Port) bool {
	inbound, outbound := p.Info.Enforcement()
	return inbound || outbound
}

// readLFTs reads those that can be believed, and returns the number that differ from the last reading.
func (r *reading) readLFTs() (changed int) {
	var switches []int32
	for sw, n := range r.net.Switches() {
		if !n.Adaptive {
			switches = append(switches, sw)
		}
	}
	r.wire.each(switches, func(sw int32, x smp.Exchange) {
		n, target := r.net.Nodes[sw], smp.To(r.net, subnet.End{Node: sw})
		size := min(int(n.Switch.LinearTop())+1, int(n.Switch.LinearCap()))
		ops, row := smp.Borrow(size/mad.LFTBlockSize+1), make([]byte, 0, size+mad.LFTBlockSize)
		for first := 0; first < size; first += mad.LFTBlockSize {
			ops = append(ops, target.Get(mad.AttrLFT, uint32(first/mad.LFTBlockSize)))
		}
		x(ops)
		for i := range ops {
			row = append(row, ops[i].Data[:]...)
		}
		if !slices.ContainsFunc(ops, func(op smp.Op) bool { return !op.OK() }) {
			if !bytes.Equal(row[:size], r.copy.Nodes[sw].LFT) {
				changed++
			}
			r.copy.Nodes[sw].LFT = row[:size]
		}
		smp.Recycle(ops)
	})
	return changed
}

// follow calls cross for each switch on the route to a LID, with the ports by which a packet enters and leaves.
// It reports whether the packet arrives over Active links, or may, for all that is known.
func (r *reading) follow(from subnet.End, lid uint16, cross func(sw int32, in, out uint8)) bool {
	to, _ := r.net.ByLID(lid)
	at, out := from, from.Port
	for hops := range mad.MaxHops + 1 {
		n := r.net.Nodes[at.Node]
		switch row := r.copy.Nodes[at.Node].LFT; {
		case !n.IsSwitch() && (hops > 0 || at == to):
			return at == to
		case !n.IsSwitch():
		case row == nil:
			return true
		case int(lid) >= len(row) || int(row[lid]) >= len(n.Ports):
			return false
		case row[lid] == 0:
			return at.Node == to.Node
		default:
			if out = row[lid]; cross != nil {
				cross(at.Node, at.Port, out)
			}
		}
		if !n.Ports[out].Linked() || n.Ports[out].Info.State() != mad.Active {
			return false
		}
		at = n.Ports[out].Peer
	}
	return false
}

// readOtherTables reads the multicast and QoS tables.
func (r *reading) readOtherTables() {
	var questions []question
	add := func(e subnet.End, attr mad.Attr, modifier uint32) {
		if q := (question{r.net.EndPort(e), 0, attr, modifier}); !r.asked[q] {
			questions = append(questions, q)
		}
	}
	for sw, n := range r.net.Switches() {
		mlids := int(n.Switch.MulticastCap())
		if top := int(n.Switch.MulticastTop()); n.HasMFTTop() && top != 0 {
			mlids = min(mlids, top-mad.MaxUnicastLID)
		}
		for block := 0; block*subnet.MFTBlockSize < mlids; block++ {
			for position := range n.MFTPositions() {
				add(subnet.End{Node: sw}, mad.AttrMFT, uint32(position<<28|block))
			}
		}
	}
	for e := range r.net.LinkedPorts() {
		info := &r.net.Port(e).Info
		for block, entries := range []int{1: int(info.ArbitrationLowCap()), int(info.ArbitrationLowCap()) - 32, int(info.ArbitrationHighCap()), int(info.ArbitrationHighCap()) - 32} {
			if entries > 0 {
				add(e, mad.AttrVLArbitration, uint32(block<<16|int(e.Port)))
			}
		}
		if info.Has(mad.CapSLMapping) && e == r.net.EndPort(e) {
			add(e, mad.AttrSLToVL, 0)
		}
	}
	r.get(questions, nil)
	r.readSLToVL()
}

// readSLToVL reads a switch's table for each pair of linked ports only if one trunk's depend on the input.
// Otherwise one input stands for all, which spares most of an audit's requests.
func (r *reading) readSLToVL() {
	const allInputs = 0x20000
	pairs := func(sw int32, wanted func(in, out subnet.End) bool) (questions []question) {
		links := r.linksOf(sw)
		for _, out := range links {
			for _, in := range links {
				if in != out && wanted(in, out) {
					questions = append(questions, question{subnet.End{Node: sw}, 0, mad.AttrSLToVL, uint32(in.Port)<<8 | uint32(out.Port)})
				}
			}
		}
		return questions
	}
	var probes, single, all []question
	for sw, n := range r.net.Switches() {
		if links := r.linksOf(sw); n.Ports[0].Info.Has(mad.CapSLMapping) && links != nil {
			trunk := links[max(slices.IndexFunc(links, r.net.IsTrunk), 0)]
			probes = append(probes, pairs(sw, func(_, out subnet.End) bool { return out == trunk })...)
		}
	}
	tables := map[int32][][8]byte{}
	r.ask(probes, func(q question, op *smp.Op) {
		tables[q.at.Node] = slices.Compact(append(tables[q.at.Node], [8]byte(op.Data[:])))
	})
	for sw := range r.net.Switches() {
		var last subnet.End
		if len(tables[sw]) > 1 {
			all = append(all, pairs(sw, func(_, _ subnet.End) bool { return true })...)
		} else if tables[sw] != nil {
			single = append(single, pairs(sw, func(_, out subnet.End) (first bool) {
				first, last = out != last, out
				return first
			})...)
		}
	}
	r.get(all, nil)
	r.ask(single, func(q question, op *smp.Op) {
		if q.modifier |= allInputs; op.OK() {
			r.keep(q, op)
		}
	})
}

func (r *reading) linksOf(sw int32) (links []subnet.End) {
	for number := range r.net.Nodes[sw].Ports {
		if e := (subnet.End{Node: sw, Port: uint8(number)}); r.net.Port(e).Linked() {
			links = append(links, e)
		}
	}
	return links
}
