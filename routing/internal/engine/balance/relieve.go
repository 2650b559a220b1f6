package balance

import (
	"slices"

	"github.com/weft-sm/weft/routing/internal/graph"
	"github.com/weft-sm/weft/routing/internal/graph/hops"
	"github.com/weft-sm/weft/routing/internal/graph/rows"
	"github.com/weft-sm/weft/routing/internal/graph/trace"
)

// Relieve moves single entries, within the shortest legal paths, to bring the load of every link down towards
// a limit. Growing a tree moves all its sources at once, which is too coarse for the busiest links.
func (b *Balancer) Relieve(paths *hops.Table, limit int64, passes int) {
	s := reliever{Balancer: b, paths: paths, limit: limit, tree: b.old, listed: make([]bool, len(b.Load))}
	for link := range b.Load {
		s.watch(int32(link))
	}
	spans := rows.NewSpans(b.Graph)
	for moved := true; moved && passes > 0; passes-- {
		moved = false
		for sw := range int32(len(b.Graph.Switches)) {
			s.busy = slices.DeleteFunc(s.busy, func(link int32) bool {
				s.listed[link] = s.Load[link] > limit
				return !s.listed[link]
			})
			if len(s.busy) == 0 {
				return
			}
			for _, span := range spans.Of(sw) {
				s.tree.FollowEach(int(span.First), int(span.End), s.mayOverload, func(lid int) { moved = s.relieve(lid) || moved })
			}
		}
	}
}

type reliever struct {
	*Balancer
	dag
	paths *hops.Table
	limit int64
	tree  *trace.Tree
	// busy holds the links above the limit, and perhaps some that no longer are. listed marks them.
	busy   []int32
	listed []bool
}

func (s *reliever) watch(link int32) {
	if s.Load[link] > s.limit && !s.listed[link] {
		s.busy, s.listed[link] = append(s.busy, link), true
	}
}

// mayOverload reports whether some entry for a host's LID names a link that is above the limit.
func (s *reliever) mayOverload(lid int) bool {
	return s.Graph.IsHostLID(lid) && slices.ContainsFunc(s.busy, func(l int32) bool {
		link := &s.Graph.Links[l]
		return s.Rows[link.From][lid] == link.Port && s.Load[l] > s.limit
	})
}

// relieve tries the switches nearest to the destination first, which keeps its routes together for longest.
func (s *reliever) relieve(lid int) (moved bool) {
	g, t := s.Graph, s.tree
	t.Flows(s.sources, s.flow)
	if !slices.ContainsFunc(t.Senders(), func(sw int32) bool { return s.flow[sw] > 0 && s.Load[t.Out[sw]] > s.limit }) {
		return false
	}
	s.sort(g, s.paths, t.To.Switch)
	for _, sw := range s.senders {
		if s.flow[sw] == 0 || !s.overloaded(sw) {
			continue
		}
		routes, best := s.flow[sw], step{t.Out[sw], t.Next[sw]}
		s.carry(best, -routes)
		old, least := best, strain{excess: s.strain(best, routes).excess}
		s.steps = s.appendSteps(s.steps[:0], g, s.paths, sw)
		for _, step := range s.steps {
			if strain := s.strain(step, routes); strain.less(least) && s.siblings(sw, lid, step) <= s.siblings(sw, lid, old) {
				best, least = step, strain
			}
		}
		s.carry(best, routes)
		if best != old {
			t.Out[sw], t.Next[sw], s.Rows[sw][lid], moved = best.link, best.to, g.Links[best.link].Port, true
		}
	}
	return moved
}

// siblings counts the port's other LIDs that a switch sends to the next switch of a step.
func (s *reliever) siblings(sw int32, lid int, at step) (count int) {
	to, exits := s.tree.To, s.Graph.Exits(sw)
	for i, port := range s.Rows[sw][to.LID:][:to.LIDs] {
		if int(to.LID)+i != lid && int(port) < len(exits) && exits[port].To == at.to {
			count++
		}
	}
	return count
}

func (s *reliever) overloaded(sw int32) bool {
	for ; s.tree.Out[sw] != graph.None; sw = s.tree.Next[sw] {
		if s.Load[s.tree.Out[sw]] > s.limit {
			return true
		}
	}
	return false
}

// carry adds routes to a step and to the tree beyond it.
func (s *reliever) carry(at step, routes int32) {
	for ; at.link != graph.None; at = (step{s.tree.Out[at.to], s.tree.Next[at.to]}) {
		s.Load[at.link] += int64(routes) * int64(s.Cost[at.link])
		s.watch(at.link)
		s.flow[at.to] += routes
	}
}

// A strain is what some more routes would add to the squares of the load above the limit,
// and how much load of other destinations they would meet.
type strain struct{ excess, met int64 }

func (a strain) less(b strain) bool {
	return a.excess < b.excess || a.excess == b.excess && a.met < b.met
}

func (s *reliever) strain(at step, routes int32) (total strain) {
	own := int32(0)
	for ; at.link != graph.None; at, own = (step{s.tree.Out[at.to], s.tree.Next[at.to]}), s.flow[at.to] {
		cost, load := int64(s.Cost[at.link]), s.Load[at.link]
		before, after := max(load-s.limit, 0), max(load+cost*int64(routes)-s.limit, 0)
		total.excess += after*after - before*before
		total.met += load - cost*int64(own)
	}
	return total
}
