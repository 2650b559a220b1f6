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

// waits holds the channels for which each may have to wait.
type waits map[channel][]channel

func (w waits) add(from, to channel) {
	if !slices.Contains(w[from], to) {
		w[from] = append(w[from], to)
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
	w := waits{}
	channelOf := func(in, out end, level uint8) channel {
		if sl == nil {
			return channel{out, 0}
		}
		table := s.devices.Read(out, mad.AttrSLToVL, uint32(in.Port)<<8|uint32(out.Port))
		return channel{out, table[level/2] >> (4 - level%2*4) & 0x0f}
	}
	send := func(from, to end, level uint8) {
		for lid := range s.lids(to) {
			var last *channel
			s.follow(from, lid, func(in, out end) {
				next := channelOf(in, out, level)
				if last != nil {
					w.add(*last, next)
				}
				last = &next
			})
		}
	}
	for _, from := range hosts {
		for _, to := range hosts {
			if sl == nil {
				send(from, to, 0)
			} else {
				send(from, to, sl(from, to))
				send(to, from, sl(from, to))
			}
		}
		for _, mlid := range mlids {
			s.flood(from, mlid, func(before, next passage) {
				w.add(channelOf(before.in, before.out, 0), channelOf(next.in, next.out, 0))
			})
		}
	}
	var names []string
	for _, c := range w.cycle() {
		names = append(names, fmt.Sprintf("%s VL %d", s.name(c.end), c.vl))
	}
	if names != nil {
		return fmt.Errorf("a credit loop: %s", strings.Join(names, ", "))
	}
	return nil
}

func (w waits) cycle() []channel {
	var path []channel
	finished := map[channel]bool{}
	var search func(channel) []channel
	search = func(c channel) []channel {
		if i := slices.Index(path, c); i >= 0 {
			return path[i:]
		}
		if finished[c] {
			return nil
		}
		path = append(path, c)
		for _, next := range w[c] {
			if found := search(next); found != nil {
				return found
			}
		}
		path, finished[c] = path[:len(path)-1], true
		return nil
	}
	for c := range w {
		if found := search(c); found != nil {
			return found
		}
	}
	return nil
}
