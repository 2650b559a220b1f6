package wide

import (
	"math/bits"
	"slices"
)

// flows follows the traffic of all hosts to the destinations of a batch. It is one goroutine's memory.
type flows struct {
	first, next, sources []int32
	// flow holds the numbers of hosts whose traffic waits at a switch, for the columns in waiting.
	flow    [][Width]int32
	waiting []uint16
}

func newFlows(p *Paths, sources []int32) flows {
	f := flows{first: p.first, next: make([]int32, len(p.arcs)), sources: sources, flow: make([][Width]int32, len(sources)), waiting: make([]uint16, len(sources))}
	for i, a := range p.arcs {
		f.next[i] = a.to
	}
	return f
}

// add adds the batch's routes to the load of each arc, or takes them off.
func (f *flows) add(b *batch, sign int32, load []int32) {
	all := uint16(1<<len(b.lids) - 1)
	for s, hosts := range f.sources {
		if hosts > 0 {
			f.forward(s, all, sign*hosts, &b.exits[s], load)
		}
	}
	for moved := true; moved; {
		moved = false
		for s, columns := range slices.Backward(f.waiting) {
			if columns != 0 {
				f.forward(s, columns, 0, &b.exits[s], load)
				moved = true
			}
		}
		for s, columns := range f.waiting {
			if columns != 0 {
				f.forward(s, columns, 0, &b.exits[s], load)
			}
		}
	}
}

func (f *flows) forward(s int, columns uint16, own int32, exits *[Width]uint8, load []int32) {
	next, flow, waiting := f.next[f.first[s]:f.first[s+1]], f.flow, f.waiting
	load = load[f.first[s]:][:len(next)]
	here := flow[s]
	flow[s], waiting[s] = [Width]int32{}, 0
	var tos [Width]int32
	for rest := columns; rest != 0; rest &= rest - 1 {
		i := bits.TrailingZeros16(rest) % Width
		if arc := uint(exits[i]) - 1; arc < uint(len(next)) {
			tos[i] = next[arc]
			load[arc] += here[i] + own
		} else {
			columns &^= 1 << i
		}
	}
	for ; columns != 0; columns &= columns - 1 {
		i := bits.TrailingZeros16(columns) % Width
		flow[tos[i]][i] += here[i] + own
		waiting[tos[i]] |= columns & -columns
	}
}
