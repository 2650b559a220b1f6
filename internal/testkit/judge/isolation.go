package judge

import (
	"fmt"
	"slices"

	"github.com/weft-sm/weft/hw/sim"
)

const fullMember = 0x8000

// Isolation names two hosts that can exchange a packet in a partition, although allowed says that they may not.
func (s *State) Isolation(allowed func(a, b end, partition uint16) bool) error {
	hosts := slices.DeleteFunc(s.endPorts(), func(e end) bool { return e.Port == 0 })
	tables := make([][]uint16, len(hosts))
	for i, host := range hosts {
		tables[i] = s.devices.PKeys(host)
	}
	for i, from := range hosts {
		for _, key := range tables[i] {
			for j, to := range hosts {
				accepts := slices.Contains(tables[j], key|fullMember) || key&fullMember != 0 && slices.Contains(tables[j], key&^fullMember)
				if from != to && key != 0 && accepts && !allowed(from, to, key&^fullMember) && s.Delivers(from, to, key) {
					return fmt.Errorf("%s reaches %s with P_Key %#x", s.name(from), s.name(to), key)
				}
			}
		}
	}
	return nil
}

// Delivers reports whether a packet with a P_Key gets from one host to another, past every check.
func (s *State) Delivers(from, to end, key uint16) bool {
	return slices.Contains(s.devices.Trace(from, sim.Probe{LID: s.info(to).LID(), PKey: key}).Receivers, to)
}

// Keys returns why a host, or the switch port that faces it, does not have just some P_Keys, or does not check them.
// The switch port may also let virtual ports into some partitions.
func (s *State) Keys(host end, want []uint16, guests ...uint16) error {
	facing := s.cables.Port(host).Peer
	for _, e := range []end{host, facing} {
		got := sortedKeys(s.devices.PKeys(e))
		for _, key := range guests {
			if e == facing && !slices.Contains(want, key|fullMember) {
				passes := slices.Contains(got, key) || slices.Contains(got, key|fullMember)
				got = slices.DeleteFunc(got, func(held uint16) bool { return held&^fullMember == key })
				if passes && slices.Contains(want, key) {
					got = sortedKeys(append(got, key))
				}
			}
		}
		if !slices.Equal(got, sortedKeys(want)) {
			return fmt.Errorf("%s has the P_Keys %#x, and should have %#x", s.name(e), got, want)
		}
	}
	if in, out := s.info(facing).Enforcement(); !in || !out {
		return fmt.Errorf("%s does not check P_Keys", s.name(facing))
	}
	return nil
}
