package wide

import (
	"bytes"
	"slices"

	"github.com/weft-sm/weft/routing/internal/graph"
)

// A search finds the cheapest trees of legal routes to a batch of destinations. It is one goroutine's memory.
type search struct {
	front
	paths            *Paths
	changed, waiting []int32
	listed           []bool
	// freer is nil unless the first turn is free.
	freer *freer

	// The rest is for rescue. cameBy is by arc, and offered holds how many arcs of each switch are in open.
	open    graph.Heap
	cameBy  []step
	offered []uint8
}

type step struct {
	arc   int32
	price uint32
}

func newSearch(p *Paths) *search {
	n := len(p.g.Switches)
	s := &search{
		front: front{first: p.first, arcs: slices.Clone(p.arcs), keys: slices.Clone(p.idle), labels: make([][Width]label, n), ceiling: p.ceiling},
		paths: p, changed: make([]int32, n), listed: make([]bool, n),
	}
	if p.shortest != nil {
		s.fixed = ^totalMask
	} else {
		s.cameBy, s.offered = make([]step, len(p.arcs)), make([]uint8, n)
	}
	if p.freeStart {
		s.freer = newFreer(s)
	}
	return s
}

// run sets every switch's exits towards some switches.
//
// A switch has one exit for all who pass through it, and takes the cheapest that its neighbours' exits allow.
// Prices are positive, so this settles, from the destination outwards, on the tree of Dijkstra's search.
func (s *search) run(b *batch) {
	to := &b.to
	s.exits = b.exits
	s.start(to)
	if table := s.paths.shortest; table != nil && table.Rule().Rank != nil {
		s.climbAndDescend(to)
		return
	}
	// While many switches change, it is quicker to visit them all than to find out which need it.
	const few = 6
	for sweep, count := 0, len(s.labels); count > 0; sweep++ {
		switches := s.paths.sweeps[sweep%2]
		if sweep > 0 && count*few < len(s.labels) {
			switches = s.neighbours(s.changed[:count], switches)
		}
		count = relax(&s.front, switches, s.changed)
	}
	if s.paths.shortest == nil {
		s.rescueAll(to)
	}
	if s.freer != nil {
		s.freer.startFreely(s, len(b.lids))
	}
}

// climbAndDescend needs two sweeps: upwards over the switches that only go down, and then downwards over all.
func (s *search) climbAndDescend(to *[Width]int32) {
	for i, home := range to {
		for sw := range s.paths.shortest.Descending(home) {
			if sw != int(home) {
				s.labels[sw][i], s.listed[sw] = newLabel(descends, s.ceiling), true
			}
		}
	}
	relax(&s.front, s.neighbours(nil, s.paths.sweeps[0]), s.changed)
	relax(&s.front, s.paths.sweeps[1], s.changed)
}

func (s *search) start(to *[Width]int32) {
	var unreached [Width]label
	class := uint8(noExit)
	if s.paths.shortest != nil {
		class = climbs
	}
	for i := range unreached {
		unreached[i] = newLabel(class, s.ceiling)
	}
	for sw := range s.labels {
		s.labels[sw] = unreached
	}
	for i, home := range to {
		s.labels[home][i] = newLabel(arrived, 0)
	}
}

// neighbours returns those of a sequence of switches that are listed, or have a link to one of some others.
func (s *search) neighbours(of, sequence []int32) []int32 {
	for _, sw := range of {
		for _, a := range s.arcs[s.first[sw]:s.first[sw+1]] {
			s.listed[a.to] = true
		}
	}
	s.waiting = s.waiting[:0]
	for _, sw := range sequence {
		if s.listed[sw] {
			s.waiting, s.listed[sw] = append(s.waiting, sw), false
		}
	}
	return s.waiting
}

func (s *search) rescueAll(to *[Width]int32) {
	for sw := range int32(len(s.exits)) {
		if bytes.IndexByte(s.exits[sw][:], noExit) < 0 {
			continue
		}
		for i, home := range to {
			stranded := s.exits[sw][i] == noExit && s.paths.part[sw] == s.paths.part[home]
			if stranded && (s.freer == nil || !s.besideRoute(sw, i)) {
				s.rescue(sw, i)
			}
		}
	}
}

func (s *search) besideRoute(sw int32, column int) bool {
	return slices.ContainsFunc(s.arcs[s.first[sw]:s.first[sw+1]], func(a arc) bool { return s.exits[a.to][column] != noExit })
}

// rescue finds a route for a switch whose neighbours' choices have left it without a legal turn. The switches on the
// way take exits of a higher rank than they had, which keeps legal every route that passes through them.
func (s *search) rescue(stranded int32, column int) {
	touched := s.waiting[:0]
	offer := func(sw int32, legal uint8, from step) {
		for ; s.offered[sw] < legal; s.offered[sw]++ {
			i := s.first[sw] + int32(s.offered[sw])
			price := from.price + s.keys[i]>>8
			s.cameBy[i] = step{from.arc, price}
			s.open.Push(float32(price)+float32(s.labels[s.arcs[i].to][column]&totalMask), i)
		}
		touched = append(touched, sw)
	}
	s.open = s.open[:0]
	offer(stranded, uint8(s.first[stranded+1]-s.first[stranded]), step{arc: graph.None})
	for len(s.open) > 0 {
		_, i := s.open.Pop()
		if a := s.arcs[i]; s.labels[a.to][column] > a.limit {
			offer(a.to, a.lastExit(), step{i, s.cameBy[i].price})
			continue
		}
		s.take(i, column)
		break
	}
	for _, sw := range touched {
		s.offered[sw] = 0
	}
	s.waiting = touched
}

// take makes exits of the arcs by which a rescue came to one. Of a switch that it passed twice, the later exit stays.
func (s *search) take(i int32, column int) {
	for ; i != graph.None; i = s.cameBy[i].arc {
		a, sw := s.arcs[i], s.paths.g.Links[s.paths.link[i]].From
		if exit := uint8(s.keys[i]); exit < s.exits[sw][column] {
			total := min(uint32(s.labels[a.to][column]&totalMask)+s.keys[i]>>8, s.ceiling)
			s.exits[sw][column], s.labels[sw][column] = exit, newLabel(exit, total)
		}
	}
}
