package dependency

import "math/bits"

// A Walker follows the packets for one LID through tables in which each switch has either of two entries.
// It counts the turns of packets that are dropped later, since those wait for buffers like any others.
type Walker struct {
	Traffic
	// Entries gives a switch's two ports for the LID, which may be the same.
	Entries func(s int32) [2]uint8
	// Accept is shown each turn, and stops the walk if it returns false.
	Accept func(Turn) bool
	// Path leads from the source to the turn that Accept is shown, or that it refused, and includes both its entries.
	Path []Step

	home   int32
	stamp  uint32
	passed []passage
}

// A Step is one of a switch's two entries.
type Step struct {
	Switch int32
	Side   int
}

// A passage holds, for each entry of a switch, the SLs whose further turns have been accepted.
type passage struct {
	stamp uint32
	sls   [2]uint16
}

// Open starts on a LID of home, or starts again after its entries have changed.
func (w *Walker) Open(home int32) {
	if w.passed == nil {
		w.passed = make([]passage, len(w.Wires.Switches))
	}
	w.home = home
	w.stamp++
}

// From follows what a switch and its hosts send, if that is in scope. It reports whether all turns were
// accepted, and may skip those that have been since Open.
func (w *Walker) From(s int32) bool {
	if !w.Sends(s, w.home) {
		return true
	}
	for sls := w.SLs(s, w.home); sls != 0; sls &= sls - 1 {
		w.Path = w.Path[:0]
		if !w.leave(s, -1, bits.TrailingZeros16(sls)) {
			return false
		}
	}
	return true
}

// leave takes a packet on from a switch. held is the vertex by which it came, or -1 at its source.
func (w *Walker) leave(s, held int32, sl int) bool {
	ports, passed := w.Entries(s), &w.passed[s]
	if passed.stamp != w.stamp {
		*passed = passage{stamp: w.stamp}
	}
	for side, port := range ports {
		next := w.Wires.Next(s, port, w.home)
		if next < 0 || side == 1 && port == ports[0] {
			continue
		}
		vertex := w.vertex(w.Wires.Channel(s, port), held < 0, sl)
		w.Path = append(w.Path, Step{s, side})
		if held >= 0 && !w.Accept(Turn{held, vertex}) {
			return false
		}
		// A packet's first VL may be one that no other takes.
		mark := uint16(1) << sl
		if held < 0 && w.Lanes != nil {
			mark = 0
		}
		if passed.sls[side]&mark == 0 {
			passed.sls[side] |= mark
			if !w.leave(next, vertex, sl) {
				passed.sls[side] &^= mark
				return false
			}
		}
		w.Path = w.Path[:len(w.Path)-1]
	}
	return true
}
