package repair

import (
	"slices"

	"github.com/weft-sm/weft/routing/internal/graph"
	"github.com/weft-sm/weft/routing/internal/graph/wiring"
	"github.com/weft-sm/weft/routing/internal/verify/dependency"
)

// limits holds what a column may not do. The search knows one entry of each switch, and only the routes that arrive.
// So audit judges its result, and adds limits until that is safe.
type limits struct {
	// frozen is nil or by switch.
	frozen []bool
	// forbidden lists ports that an entry may not name. With NoPort, no route may pass the switch.
	forbidden []switchPort
	// lenient lets routes be lost.
	lenient bool
}

func (l *limits) isLenient() bool { return l != nil && l.lenient }

func (l *limits) isFrozen(s int32) bool { return l != nil && l.frozen != nil && l.frozen[s] }

func (l *limits) forbid(s int32, port uint8) bool {
	return slices.ContainsFunc(l.forbidden, func(f switchPort) bool { return f.s == s && (f.port == port || f.port == graph.NoPort) })
}

// audit reports whether the column is safe with what the frozen and the unread switches do.
func (r *repair) audit(m *rerouter) bool {
	culprit := switchPort{s: wiring.Nothing}
	if r.frozen != nil {
		culprit = r.auditFrozen(m)
	}
	if culprit.s < 0 && r.Wires.IsUnseen(m.home) {
		culprit = r.auditUnseen(m)
	}
	if culprit.s >= 0 {
		m.limits.forbidden = append(m.limits.forbidden, culprit)
	}
	return culprit.s < 0
}

// auditFrozen adds the turns of both entries of each frozen switch, wherever they lead.
func (r *repair) auditFrozen(m *rerouter) switchPort {
	entries := func(s int32) [2]uint8 {
		switch h := m.hop(s); {
		case r.frozen[s]:
			return r.frozenEntries(s, m.lid)
		case m.depth(s) != broken:
			return [2]uint8{h.port, h.port}
		}
		return [2]uint8{graph.NoPort, graph.NoPort}
	}
	// A fork is a frozen switch that routes rely on, although it has either of two entries.
	isFork := func(s int32) bool { return m.depth(s) != broken && entries(s)[0] != entries(s)[1] }
	var sources []int32
	forked := false
	for s, is := range r.frozen {
		if s := int32(s); is {
			if isFork(s) && !r.alwaysArrives(s, m.home, entries, map[int32]bool{}) {
				return switchPort{s, graph.NoPort}
			}
			sources, forked, r.provisional = append(sources, s), forked || isFork(s), r.provisional || m.depth(s) == broken
		}
	}
	for s := int32(0); forked && int(s) < len(r.rows); s++ {
		sources = append(sources, s)
	}
	if r.walker == nil {
		r.walker = r.newWalker(nil)
	}
	r.walker.Entries = entries
	r.walker.Open(m.home)
	if r.conclude(!slices.ContainsFunc(sources, func(s int32) bool { return !r.walker.From(s) })) {
		return switchPort{s: wiring.Nothing}
	}
	r.provisional = true
	path := r.walker.Path
	if i := slices.IndexFunc(path[1:], func(step dependency.Step) bool { return isFork(step.Switch) }); i >= 0 {
		return switchPort{path[1+i].Switch, graph.NoPort}
	}
	// The packets start at a frozen switch, and freeze has added the turns up to the first other one.
	s := path[slices.IndexFunc(path, func(step dependency.Step) bool { return !r.frozen[step.Switch] })].Switch
	return switchPort{s, m.hop(s).port}
}

func (r *repair) alwaysArrives(s, home int32, entries func(s int32) [2]uint8, known map[int32]bool) bool {
	arrives, seen := known[s]
	if s < 0 || seen {
		return arrives || s == wiring.Arrived
	}
	known[s] = false // which is what a loop finds
	ports := entries(s)
	known[s] = !slices.ContainsFunc(ports[:], func(port uint8) bool { return !r.alwaysArrives(r.Wires.Next(s, port, home), home, entries, known) })
	return known[s]
}

// auditUnseen guards against loops through unread switches. A packet may come back from one at any unread port,
// so from there it must leave by the exit that it took before.
func (r *repair) auditUnseen(m *rerouter) switchPort {
	if r.before == nil {
		r.before = []*column{newColumn(&State{Traffic: r.Traffic, rows: r.installed}, nil)}
		if r.job.Previous != nil {
			r.before = append(r.before, newColumn(r.job.Previous, nil))
		}
	}
	known := slices.DeleteFunc(slices.Clone(r.before), func(c *column) bool { return !c.Wires.IsUnseen(c.Wires.HomeOf(m.lid)) })
	for _, c := range known {
		c.open(m.lid)
	}
	for _, channel := range r.Wires.Unread {
		s, _ := r.Wires.Split(channel)
		if exit := m.exit(s); exit >= 0 && !slices.ContainsFunc(known, func(c *column) bool { return c.exit(s) == exit }) {
			return switchPort{s, graph.NoPort}
		}
	}
	return switchPort{s: wiring.Nothing}
}

// exit returns the channel by which the route from s arrives, or Nothing.
func (c *column) exit(s int32) int32 {
	if int(s) >= len(c.hops) || c.depth(s) == broken {
		return wiring.Nothing
	}
	for c.next(s) >= 0 {
		s = c.next(s)
	}
	return c.Wires.Channel(s, c.hop(s).port)
}
