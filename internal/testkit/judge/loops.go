package judge

import (
	"fmt"
	"slices"
	"strings"

	"github.com/weft-sm/weft/hw/mad"
)

// ForwardingLoop names a LID whose packets would circle for ever through a switch, or beyond it.
func (s *State) ForwardingLoop(node int32) error {
	s.exit(node, 0)
	for lid := range uint16(len(s.lfts[node])) {
		if at, _, loops := s.follow(end{Node: node}, lid, nil); loops {
			return fmt.Errorf("packets for LID %d go round for ever through %s", lid, s.name(at))
		}
	}
	return nil
}

// A channel is one VL of the cable that leaves a switch port.
type channel struct {
	end
	vl uint8
}

// vl returns the one on which a switch sends what it gets on an SL.
func (s *State) vl(in, out end, sl uint8) uint8 {
	p := &s.ports[s.index(out)]
	if p.vls == nil {
		p.vls = make([]*[mad.DataSize]byte, len(s.cables.Nodes[out.Node].Ports))
	}
	if p.vls[in.Port] == nil {
		p.vls[in.Port] = s.devices.Read(out, mad.AttrSLToVL, uint32(in.Port)<<8|uint32(out.Port))
	}
	return p.vls[in.Port][sl/2] >> (4 - sl%2*4) & 0x0f
}

// waits is a graph of the channels in use.
type waits struct {
	// numbers holds the place in channels of each port's VLs, and 0 for those that are not in use.
	numbers  [][16]int32
	channels []channel
	// next holds the channels for which each may have to wait.
	next [][]int32
}

func (w *waits) number(port int, c channel) int32 {
	if w.numbers[port][c.vl] == 0 {
		w.numbers[port][c.vl], w.channels, w.next = int32(len(w.channels)), append(w.channels, c), append(w.next, nil)
	}
	return w.numbers[port][c.vl]
}

func (w *waits) add(from, to int32) {
	if !slices.Contains(w.next[from], to) {
		w.next[from] = append(w.next[from], to)
	}
}

// CreditLoop names a cycle of channels that wait for each other, under the traffic between some
// ports' hosts and of some multicast LIDs. Each path, and its reply, is on the SL that sl gives, and
// multicast on SL 0; nil stands for a fabric that uses one VL.
func (s *State) CreditLoop(ports []end, sl func(from, to end) uint8, mlids []uint16) error {
	if ports == nil {
		ports = s.endPorts()
	}
	hosts := slices.DeleteFunc(slices.Clone(ports), func(e end) bool { return e.Port == 0 || s.info(e).State() != mad.Active })
	w := waits{make([][16]int32, len(s.ports)), make([]channel, 1, len(s.ports)), make([][]int32, 1, len(s.ports))}
	channelOf := func(in, out end, level uint8) int32 {
		c := channel{end: out}
		if sl != nil {
			c.vl = s.vl(in, out, level)
		}
		return w.number(s.index(out), c)
	}
	sendTo := func(from end, lid uint16, level uint8) {
		var last int32
		s.follow(from, lid, func(in, out end) {
			next := channelOf(in, out, level)
			if last != 0 {
				w.add(last, next)
			}
			last = next
		})
	}
	send := func(from, to end, level uint8) {
		first, count := s.lids(to)
		for offset := range count {
			sendTo(from, first+offset, level)
		}
		for _, lid := range s.guestLIDs(from, to) {
			sendTo(from, lid, level)
		}
	}
	for _, from := range hosts {
		for _, to := range hosts {
			var there, back uint8
			if sl != nil {
				there, back = sl(from, to), sl(to, from)
			}
			send(from, to, there)
			if back != there {
				send(from, to, back)
			}
		}
		for _, mlid := range mlids {
			s.flood(from, mlid, func(before, next passage) {
				w.add(channelOf(before.in, before.out, 0), channelOf(next.in, next.out, 0))
			})
		}
	}
	var names []string
	for _, number := range w.cycle() {
		c := w.channels[number]
		names = append(names, fmt.Sprintf("%s VL %d", s.name(c.end), c.vl))
	}
	if names != nil {
		return fmt.Errorf("a credit loop: %s", strings.Join(names, ", "))
	}
	return nil
}

func (w *waits) cycle() []int32 {
	var path []int32
	finished := make([]bool, len(w.channels))
	var search func(int32) []int32
	search = func(c int32) []int32 {
		if finished[c] {
			return nil
		}
		if i := slices.Index(path, c); i >= 0 {
			return path[i:]
		}
		path = append(path, c)
		for _, next := range w.next[c] {
			if found := search(next); found != nil {
				return found
			}
		}
		path, finished[c] = path[:len(path)-1], true
		return nil
	}
	for c := range int32(len(w.channels)) {
		if found := search(c); found != nil {
			return found
		}
	}
	return nil
}
