package judge

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/weft-sm/weft/hw/mad"
)

// outputs lists the ports to which a switch copies an MLID's packets.
func (s *State) outputs(node int32, mlid uint16) []end {
	if s.copies[mlid] == nil {
		s.copies[mlid] = make([][]end, len(s.cables.Nodes))
	}
	known := s.copies[mlid]
	if known[node] == nil {
		known[node] = s.readOutputs(node, mlid)
	}
	return known[node]
}

func (s *State) readOutputs(node int32, mlid uint16) []end {
	ports := []end{}
	self, index := end{Node: node}, uint32(mlid-mad.FirstMulticastLID)
	if top := (*mad.SwitchInfo)(s.devices.Read(self, mad.AttrSwitchInfo, 0)).MulticastTop(); top != 0 && mlid > top {
		return ports
	}
	var block *[mad.DataSize]byte
	for number := range uint32(len(s.cables.Nodes[node].Ports)) {
		if number%16 == 0 {
			block = s.devices.Read(self, mad.AttrMFT, number/16<<28|index/32)
		}
		if block != nil && binary.BigEndian.Uint16(block[index%32*2:])>>(number%16)&1 != 0 {
			ports = append(ports, end{Node: node, Port: uint8(number)})
		}
	}
	return ports
}

// A passage is the ports by which a packet enters and leaves a switch.
type passage struct{ in, out end }

// flood returns the hosts that get a copy of a host's packet. It calls turn, if not nil, with a copy's
// passages through two switches in a row.
func (s *State) flood(from end, mlid uint16, turn func(before, next passage)) (receivers []end, loops bool) {
	path := make([]end, 0, 16)
	var send func(before passage)
	send = func(before passage) {
		in, arrives := s.cross(before.out)
		switch {
		case !arrives || loops:
		case slices.Contains(path, before.out):
			loops = true
		case !s.isSwitch(in.Node):
			receivers = append(receivers, in)
		default:
			path = append(path, before.out)
			for _, out := range s.outputs(in.Node, mlid) {
				if _, leaves := s.cross(out); leaves && out != in {
					if turn != nil && before.out != from {
						turn(before, passage{in, out})
					}
					send(passage{in, out})
				}
			}
			path = path[:len(path)-1]
		}
	}
	send(passage{out: from})
	return receivers, loops
}

// MulticastLoop names one of some MLIDs whose packets would circle for ever.
func (s *State) MulticastLoop(mlids []uint16) error {
	entered := map[int32]bool{}
	for _, host := range s.endPorts() {
		leaf, sends := s.cross(host)
		if !sends || entered[leaf.Node] {
			continue
		}
		entered[leaf.Node] = true
		for _, mlid := range mlids {
			if _, loops := s.flood(host, mlid, nil); loops {
				return fmt.Errorf("packets from %s for MLID %#x go round for ever", s.name(host), mlid)
			}
		}
	}
	return nil
}

// Multicast returns why an MLID does not take each member's packets to every other exactly once, and to nobody else.
func (s *State) Multicast(mlid uint16, members []end) error {
	byPlace := func(a, b end) int { return cmp.Or(cmp.Compare(a.Node, b.Node), cmp.Compare(a.Port, b.Port)) }
	members = slices.Compact(slices.SortedFunc(slices.Values(members), byPlace))
	for _, sender := range members {
		got, loops := s.flood(sender, mlid, nil)
		if got = slices.SortedFunc(slices.Values(append(got, sender)), byPlace); loops || !slices.Equal(got, members) {
			return fmt.Errorf("MLID %#x has the members %v, but takes the packets of %s to %v", mlid, members, s.name(sender), got)
		}
	}
	return nil
}
