package wide

import "slices"

// A freer lets the first link of a route ignore the ranks. It is one goroutine's memory.
type freer struct {
	// front finds each switch's cheapest exit onto a legal route, and changes no label.
	front
	// next holds, for one column, the switch beyond that exit and the one beyond the legal exit.
	next [][2]int32
	// relays is 1 where a switch must take the latter.
	relays []uint8
	sorter
}

func newFreer(s *search) *freer {
	n := len(s.labels)
	f := &freer{front: s.front, next: make([][2]int32, n), relays: make([]uint8, n+1), sorter: newSorter(n)}
	f.arcs, f.exits, f.fixed = slices.Clone(s.arcs), make([][Width]uint8, n), ^0
	return f
}

// startFreely lets each switch that relays for no other take any link, furthest first.
// The neighbour that it picks must then keep its own legal route.
func (f *freer) startFreely(s *search, columns int) {
	for i, a := range s.arcs {
		f.arcs[i].toll, f.arcs[i].limit = a.toll, newLabel(noExit-1, totalMask)
	}
	f.tolls = s.tolls
	relax(&f.front, s.paths.sweeps[0], s.changed)
	for column := range columns {
		f.choose(s.paths, s.exits, column)
	}
}

// choose visits a switch after all those that might send to it. Any that this leaves out keep their legal routes.
func (f *freer) choose(p *Paths, exits [][Width]uint8, column int) {
	clear(f.users)
	clear(f.relays)
	for sw := range exits {
		_, free := p.beyond(sw, f.exits[sw][column])
		_, legal := p.beyond(sw, exits[sw][column])
		f.next[sw] = [2]int32{free, legal}
		f.users[free]++
		f.users[legal]++
	}
	f.start()
	for i := 0; i < f.count; i++ { //nolint:intrange // release adds to the count
		sw := f.list[i]
		relays := f.relays[sw] & 1
		exits[sw][column] = [2]uint8{f.exits[sw][column], exits[sw][column]}[relays]
		f.relays[f.next[sw][relays]] = 1
		f.release(f.next[sw][0])
		f.release(f.next[sw][1])
	}
}
