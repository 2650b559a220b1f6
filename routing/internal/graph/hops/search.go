package hops

import (
	"cmp"
	"slices"

	"github.com/weft-sm/weft/routing/internal/graph"
	"github.com/weft-sm/weft/routing/internal/parallel"
)

// A batch is a set over the 256 destinations that one search handles together.
type batch struct{ w0, w1, w2, w3 uint64 }

const (
	batchWords = 4
	batchSize  = 64 * batchWords
)

func (a batch) or(b batch) batch { return batch{a.w0 | b.w0, a.w1 | b.w1, a.w2 | b.w2, a.w3 | b.w3} }

func (a batch) without(b batch) batch {
	return batch{a.w0 &^ b.w0, a.w1 &^ b.w1, a.w2 &^ b.w2, a.w3 &^ b.w3}
}

func (a batch) empty() bool { return a.w0|a.w1|a.w2|a.w3 == 0 }

func only(bit int) batch {
	var w [batchWords]uint64
	w[bit>>6] = 1 << (bit & 63)
	return batch{w[0], w[1], w[2], w[3]}
}

// A bundle is the neighbours that a switch reaches in one direction at one weight.
type bundle struct {
	peers  []int32
	weight int
	up     bool
}

// A frontier holds, by switch, the destinations at one distance, and those of them that it only goes down to.
type frontier struct{ all, descending []batch }

// A search is one worker's memory.
type search struct {
	unseen, downOnly []batch
	// recent is a ring of frontiers that reaches back as far as the heaviest link.
	recent []frontier
}

// Compute finds the distances. The result does not depend on the number of workers.
func (t *Table) Compute(g *graph.Graph, rule Rule, workers int) {
	n := len(g.Switches)
	batches := (n + batchSize - 1) / batchSize
	t.g, t.rule, t.parts = g, rule, sized(t.parts, batches)
	t.searches = sized(t.searches, workers)
	bundles, heaviest := t.bundle()
	var bottomUp []int32
	if rule.DownFirst {
		bottomUp = g.Where(func(int32) bool { return true })
		slices.SortFunc(bottomUp, func(a, b int32) int { return cmp.Compare(rule.Rank[b], rule.Rank[a]) })
	}
	parallel.Run(workers, batches, func(worker, index int) {
		s := &t.searches[worker]
		s.start(n, index*batchSize, heaviest)
		s.markDownOnly(bundles, bottomUp)
		s.spread(bundles, &t.parts[index])
	})
}

// bundle groups each switch's neighbours. Parallel cables count once if they follow each other.
func (t *Table) bundle() (bundles [][]bundle, heaviest int) {
	g := t.g
	bundles, heaviest = make([][]bundle, len(g.Switches)), 1
	peers, all := make([]int32, 0, len(g.Links)), make([]bundle, 0, 2*len(g.Switches))
	var left []int32
	for s := range g.Switches {
		left = left[:0]
		for l := g.Switches[s].FirstLink; l < g.Switches[s].EndLink; l++ {
			left = append(left, l)
		}
		firstBundle := len(all)
		for len(left) > 0 {
			b, first, rest := bundle{weight: t.weight(left[0]), up: t.goesUp(&g.Links[left[0]])}, len(peers), left[:0]
			for _, l := range left {
				if link := &g.Links[l]; t.goesUp(link) != b.up || t.weight(l) != b.weight {
					rest = append(rest, l)
				} else if len(peers) == first || peers[len(peers)-1] != link.To {
					peers = append(peers, link.To)
				}
			}
			b.peers, left, heaviest = peers[first:], rest, max(heaviest, b.weight)
			all = append(all, b)
		}
		bundles[s] = all[firstBundle:]
	}
	return bundles, heaviest
}

func (s *search) start(n, first, heaviest int) {
	s.unseen, s.downOnly, s.recent = sized(s.unseen, n), sized(s.downOnly, n), sized(s.recent, heaviest+1)
	for i := range s.recent {
		f := &s.recent[i]
		f.all, f.descending = sized(f.all, n), sized(f.descending, n)
		clear(f.all)
		clear(f.descending)
	}
	clear(s.downOnly)
	var everyone batch
	for d := first; d < min(first+batchSize, n); d++ {
		self := only(d - first)
		everyone, s.recent[0].all[d], s.recent[0].descending[d], s.downOnly[d] = everyone.or(self), self, self, self
	}
	for i := range s.unseen {
		s.unseen[i] = everyone.without(s.recent[0].all[i])
	}
}

func (s *search) markDownOnly(bundles [][]bundle, bottomUp []int32) {
	for _, sw := range bottomUp {
		for _, b := range bundles[sw] {
			if !b.up {
				s.downOnly[sw] = s.downOnly[sw].or(gather(s.downOnly, b.peers))
			}
		}
	}
}

// spread grows the paths to one batch of destinations, a unit of distance at a time.
// A switch that could go either way keeps both choices and so stops descending. No pair is lost
// by that under a single root, which descends to every destination.
func (s *search) spread(bundles [][]bundle, p *part) {
	ring := len(s.recent)
	p.digits, p.descending = p.digits[:0], sized(p.descending, len(s.unseen))
	clear(p.descending)
	p.record(&s.recent[0], 1)
	for distance, idle := 1, 0; idle < ring-1 && distance < maxValue; distance++ {
		now, found := &s.recent[distance%ring], false
		for sw, unseen := range s.unseen {
			var up, down batch
			if !unseen.empty() {
				for _, b := range bundles[sw] {
					if then := &s.recent[uint32(distance+ring-b.weight)%uint32(ring)]; b.up {
						up = up.or(gather(then.all, b.peers))
					} else {
						down = down.or(gather(then.descending, b.peers))
					}
				}
				up = up.without(s.downOnly[sw])
			}
			s.unseen[sw] = unseen.without(up.or(down))
			reached := unseen.without(s.unseen[sw])
			now.all[sw], now.descending[sw], found = reached, reached.without(up), found || !reached.empty()
		}
		idle++
		if found {
			idle = 0
			p.record(now, distance+1)
		}
	}
}

func gather(sets []batch, peers []int32) (all batch) {
	for _, peer := range peers {
		all = all.or(sets[peer])
	}
	return all
}

// record stores a value for every pair in a frontier.
func (p *part) record(f *frontier, value int) {
	p.longest = value - 1
	for i := 0; value>>(4*i) != 0; i++ {
		if i == len(p.digits) {
			p.digits = slices.Grow(p.digits, 1)[:i+1]
			p.digits[i] = sized(p.digits[i], len(f.all))
			clear(p.digits[i])
		}
		v := uint64(value >> (4 * i))
		mask, digits := digit{-(v & 1), -(v >> 1 & 1), -(v >> 2 & 1), -(v >> 3 & 1)}, p.digits[i][:len(f.all)]
		for sw, reached := range f.all {
			if d := &digits[sw]; !reached.empty() {
				d[0].set(reached.w0, mask)
				d[1].set(reached.w1, mask)
				d[2].set(reached.w2, mask)
				d[3].set(reached.w3, mask)
			}
		}
	}
	for sw, down := range f.descending {
		if d := &p.descending[sw]; !down.empty() {
			d[0], d[1], d[2], d[3] = d[0]|down.w0, d[1]|down.w1, d[2]|down.w2, d[3]|down.w3
		}
	}
}

func (d *digit) set(where uint64, mask digit) {
	d.b0, d.b1, d.b2, d.b3 = d.b0|where&mask.b0, d.b1|where&mask.b1, d.b2|where&mask.b2, d.b3|where&mask.b3
}
