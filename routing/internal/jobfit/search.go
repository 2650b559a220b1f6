package jobfit

import (
	"cmp"
	"slices"

	"github.com/weft-sm/weft/routing/internal/mover"
)

// These weigh, against a first excess on a link: each further one, slowing another job, a ring's flow
// where all-to-all has no room, and more routes on a link that has crowdedShare of the busiest's.
const (
	steepness    = 4
	harm         = 8
	noRoom       = 0.05
	crowding     = 2
	crowdedShare = 1.05
	// toll is what a move must gain for each entry, as a share of one flow.
	toll = 0.02
	// contest is what a link that stays overloaded costs more in each round.
	contest = 0.3
)

// levels holds the share of the worst excess that is free in each of the first rounds. After them none is.
var levels = [...]float64{0.7, 0.45, 0.25, 0.1}

// A ring's flow fills a link, so it often finds room only by pushing another away. That takes many rounds,
// and some quiet ones after them to undo what has come to nothing.
var contestedRounds = [Patterns]int{Ring: 50}

const quietRounds = 4

// The work that a source and a move count for, in ports looked at.
const (
	workPerSource = 30
	workPerMove   = 200
)

// A search looks for better routes for one pattern of one job. It goes in rounds, each of which relieves the
// links above a lower level than the last, so that the worst are dealt with if it runs out of work.
type search struct {
	*mover.Mover
	model   *Model
	job     *job
	pattern Pattern
	// targets holds the job's LIDs, in order.
	targets []target
	// level is the share of its capacity up to which a link costs nothing.
	level float64
	round int
	// overloaded has at least those of the job's trunks that are asked for more than their capacity, the worst first.
	overloaded []int32
	// allowed is, by channel, the load past which some other job slows down, or 0 if none uses it.
	allowed []float64
	// contested rises, by channel, with each round that ends with too much load on it.
	contested []float64
	// crowded is in pairs of hosts for each Mb/s.
	crowded float64
	// part is that of a ring's flow which takes the same route in all-to-all, for the LID in hand.
	part float64
}

// A target is a LID and its traffic.
type target struct {
	lid     int
	sources []mover.Source
	// peers is the number of other adapters on its rail.
	peers float64
	// pinned lists the switches whose routes to it must stay.
	pinned []int32
	// round is the last one that has opened it.
	round int
	moved bool
}

func (m *Model) newSearch(j *job, p Pattern, mv *mover.Mover) *search {
	s := &search{
		Mover: mv, model: m, job: j, pattern: p, overloaded: slices.Clone(j.usage[p].channels),
		allowed: make([]float64, len(m.capacity)), contested: make([]float64, len(m.capacity)),
	}
	s.Load, s.Price = slices.Clone(m.load[p]), s.price
	s.findTargets()
	s.findAllowed()
	s.sortOverloaded()
	return s
}

// findTargets pins the ring once it is fitted, and the routes of other jobs that have the same adapter.
func (s *search) findTargets() {
	places := make([]int32, len(s.model.wires.Home))
	for _, r := range s.job.rails {
		flow := s.job.flow(r, s.pattern)
		senders := r.senders(flow)
		for rank, lid := range r.lids {
			t := target{lid: lid, sources: senders, peers: float64(len(r.lids) - 1), pinned: []int32{r.sender(rank)}}
			if s.pattern == Ring {
				t.sources, t.pinned = []mover.Source{{Switch: r.sender(rank), Flow: flow}}, nil
			}
			s.targets = append(s.targets, t)
			places[lid] = int32(len(s.targets))
		}
	}
	for _, other := range s.model.jobs {
		for _, r := range other.rails {
			for _, lid := range r.lids {
				if other != s.job && places[lid] > 0 {
					t := &s.targets[places[lid]-1]
					t.pinned = append(t.pinned, r.leaves...)
				}
			}
		}
	}
	slices.SortFunc(s.targets, func(a, b target) int { return a.lid - b.lid })
}

// findAllowed goes by how the other jobs would run without this one.
func (s *search) findAllowed() {
	m, own := s.model, s.job.usage[s.pattern]
	m.setUsage(s.job, s.pattern, usage{})
	defer m.setUsage(s.job, s.pattern, own)
	for _, other := range m.jobs {
		_, demand := m.limit(other, s.pattern)
		for _, c := range other.usage[s.pattern].channels {
			if allowed := demand * m.capacity[c]; s.allowed[c] == 0 || allowed < s.allowed[c] {
				s.allowed[c] = allowed
			}
		}
	}
}

func (s *search) price(c int32, load, _, flow float64) (price float64) {
	capacity := s.model.capacity[c]
	if s.pattern == Ring {
		price = noRoom * max(s.model.load[AllToAll][c]+s.part*flow-capacity, 0)
	}
	if pairs, most := s.Pairs(c), s.crowded*capacity; pairs > most {
		price += crowding * flow * (pairs/most - 1)
	}
	free := s.level * capacity
	if after := load + flow - free; after > nothing*capacity {
		before := max(after-flow, 0)
		price += (after - before) * (1 + s.contested[c] + steepness*(after+before)/capacity)
		if s.allowed[c] > 0 {
			price += harm * max(load+flow-max(load, s.allowed[c], free), 0)
		}
	}
	return price / capacity
}

func (s *search) demand(c int32) float64 { return s.Load[c] / s.model.capacity[c] }

func (s *search) isAboveLevel(c int32) bool { return s.Load[c] > (s.level+nothing)*s.model.capacity[c] }

// run starts from the demand on the job's busiest link.
func (s *search) run(worst float64, work int) {
	for _, level := range levels {
		s.level = 1 + (worst-1)*level
		s.nextRound(work)
	}
	s.level = 1
	for range contestedRounds[s.pattern] {
		s.nextRound(work * 3 / 4)
		for _, c := range s.overloaded {
			s.contested[c] += contest
		}
	}
	clear(s.contested)
	for i := 0; i < quietRounds && s.nextRound(work) > 0; i++ {
	}
}

func (s *search) nextRound(work int) (moves int) {
	if s.Work >= work {
		return 0
	}
	s.round++
	for _, c := range s.overloaded {
		moves += s.relieve(c, work)
	}
	s.sortOverloaded()
	return moves
}

func (s *search) sortOverloaded() {
	s.overloaded = slices.DeleteFunc(s.overloaded, func(c int32) bool { return s.demand(c) <= 1+nothing || s.model.wires.Channels[c].Peer < 0 })
	slices.SortFunc(s.overloaded, func(a, b int32) int { return cmp.Or(cmp.Compare(s.demand(b), s.demand(a)), int(a-b)) })
	s.overloaded = slices.Compact(s.overloaded)
}

// relieve takes up the LIDs that a channel's switch sends over it, while it is above the level.
func (s *search) relieve(c int32, work int) (moves int) {
	sw, port := s.model.wires.Split(c)
	row := s.model.rows[sw]
	if !s.isAboveLevel(c) || s.Work >= work {
		return 0
	}
	s.Work += len(s.targets)
	for i := range s.targets {
		t := &s.targets[i]
		if t.round == s.round || !t.moved && row.Port(t.lid) != port || t.moved && s.PortFor(sw, t.lid) != port {
			continue
		}
		t.round = s.round
		moves += s.improve(t)
		if !s.isAboveLevel(c) || s.Work >= work {
			break
		}
	}
	return moves
}

func (s *search) improve(t *target) (moves int) {
	s.Open(t.lid, t.sources)
	for _, sw := range t.pinned {
		s.Pin(sw)
	}
	s.part, s.Toll = 1/t.peers, toll
	if s.pattern == AllToAll {
		s.Toll *= s.part
	}
	moves = s.Relieve(s.isAboveLevel)
	s.Work += workPerSource*len(t.sources) + workPerMove*moves
	if moves > 0 {
		t.moved = true
		for c := range s.Flows {
			if s.demand(c) > 1+nothing {
				s.overloaded = append(s.overloaded, c)
			}
		}
	}
	return moves
}
