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
	s := reliever{Balancer: b, limit: limit, tree: b.workers[0].old, flow: b.workers[0].flow}
	for _, load := range b.Load {
		s.over += max(load-limit, 0)
	}
	spans := rows.NewSpans(b.Graph)
	for moved := true; moved && passes > 0; passes-- {
		moved = false
		for sw := range int32(len(b.Graph.Switches)) {
			if s.over == 0 {
				return
			}
			for _, span := range spans.Of(sw) {
				s.tree.FollowEach(int(span.First), int(span.End), b.Graph.IsHostLID, func(lid int) { moved = s.relieve(paths, lid) || moved })
			}
		}
	}
}

type reliever struct {
	*Balancer
	dag
	// over is the load above the limit, on all links together.
	limit, over int64
	tree        *trace.Tree
	flow        []int32
}

// relieve tries the switches nearest to the destination first, which keeps its routes together for longest.
func (s *reliever) relieve(paths *hops.Table, lid int) (moved bool) {
	t := s.tree
	t.Flows(s.sources, s.flow)
	if !slices.ContainsFunc(t.Senders(), func(sw int32) bool { return s.flow[sw] > 0 && s.Load[t.Out[sw]] > s.limit }) {
		return false
	}
	s.build(s.Graph, paths, t.To.Switch)
	first := int32(0)
	for i, sw := range s.senders {
		steps := s.steps[first:s.end[i]]
		first = s.end[i]
		if s.flow[sw] == 0 || !s.overloaded(sw) {
			continue
		}
		routes, best := s.flow[sw], step{t.Out[sw], t.Next[sw]}
		s.carry(best, -routes)
		old, least := best, strain{excess: s.strain(best, routes).excess}
		for _, step := range steps {
			if strain := s.strain(step, routes); strain.less(least) && s.siblings(sw, lid, step) <= s.siblings(sw, lid, old) {
				best, least = step, strain
			}
		}
		s.carry(best, routes)
		if best != old {
			t.Out[sw], t.Next[sw], s.Rows[sw][lid], moved = best.link, best.to, s.Graph.Links[best.link].Port, true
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
		s.over -= max(s.Load[at.link]-s.limit, 0)
		s.add(at.link, int64(routes))
		s.over += max(s.Load[at.link]-s.limit, 0)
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
