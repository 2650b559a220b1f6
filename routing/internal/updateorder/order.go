// Package updateorder orders the writes that turn one set of forwarding tables into another.
//
// It plans one wave after another. A wave takes the entries that can neither loop nor drop a route whichever of
// the others have landed, less those that would close a cycle in the set of turns that may be in use. When too
// few are left, it forgets the turns that nothing takes any longer. When that does not help either, it empties
// the entries whose turns stand in the way of the new tables.
package updateorder

import (
	"math/bits"
	"slices"

	"github.com/weft-sm/weft/routing/internal/graph"
	"github.com/weft-sm/weft/routing/internal/verify/dependency"
	"github.com/weft-sm/weft/routing/lft"
)

// A Job describes an update. Its slices are indexed by switch.
type Job struct {
	// Traffic must stay free of credit loops. Unless Proved says that it is under To, its scope is
	// narrowed until it is.
	dependency.Traffic
	Proved bool
	// A nil row in To stays as it is.
	From, To []*lft.Row
	// Frozen is nil, or marks the switches that cannot be written. Unconfirmed is nil, or has the other row of those with two.
	Frozen      []bool
	Unconfirmed []*lft.Row
	// Known, if not nil, is a sorted set with at least the turns of From, and those of To as well if Complete is set.
	// It is not changed.
	Known    *dependency.Set
	Complete bool
	// ChangesLanes asks for tables that are safe on any VLs, before those of the traffic come into force.
	ChangesLanes bool
	// Multicast, if not nil, gives the turns of the tree that is installed. KnowsTree says that Known has them.
	Multicast func(dependency.Traffic) []dependency.Turn
	KnowsTree bool
	// Heights, if not nil, is for sorting sets, so that the turns that the engine likes fit.
	Heights func(channel int32) int32
	Workers int
}

// An Order says what each wave writes.
type Order struct {
	// Stops counts the routes between hosts that arrive before and after, but not throughout.
	Stops int
	// LaneWave is the wave before which the new VLs come into force.
	LaneWave int
	// StopsMulticast is set if the tree must go before the first wave.
	StopsMulticast bool

	from, to []*lft.Row
	waves    []wave
}

type wave struct {
	// switches has those that restore routes first, and among them those with hosts.
	switches []int32
	// late holds, for each of them, the blocks that are not finished by the end of the wave.
	late map[int32][]lateBlock
}

type lateBlock struct {
	number           int
	pending, emptied uint64
}

// New orders an update.
func New(job Job) *Order {
	for s := range job.To {
		if job.To[s] == nil {
			job.To[s] = job.From[s]
		}
	}
	p := &planner{Job: job, Order: &Order{from: job.From, to: job.To}}
	// Any part of the new tables is safe while there are no others.
	if slices.ContainsFunc(job.From, func(row *lft.Row) bool { return row != nil }) {
		p.plan()
	} else if job.Multicast != nil {
		p.target()
	}
	p.resize()
	return p.Order
}

// resize writes the rows that only grow or shrink, or are new, in the last wave or else the only one.
func (p *planner) resize() {
	for s := range int32(len(p.to)) {
		if p.from[s].Blocks() == p.to[s].Blocks() || slices.ContainsFunc(p.waves, func(w wave) bool { return w.writes(s) }) {
			continue
		}
		if len(p.waves) == 0 {
			p.waves = []wave{{late: map[int32][]lateBlock{}}}
		}
		last := &p.waves[len(p.waves)-1]
		last.switches, last.late[s] = append(last.switches, s), nil
	}
}

func (w wave) writes(s int32) bool {
	_, is := w.late[s]
	return is
}

// Waves is the number of waves.
func (o *Order) Waves() int { return len(o.waves) }

// Switches returns the switches that a wave writes, the most urgent first.
func (o *Order) Switches(wave int) []int32 {
	if wave < 0 || wave >= len(o.waves) {
		return nil
	}
	return slices.Clone(o.waves[wave].switches)
}

// Row returns what switch s holds once a wave is over, or nil if the wave leaves it alone.
func (o *Order) Row(wave int, s int32) *lft.Row {
	if wave < 0 || wave >= len(o.waves) || !o.waves[wave].writes(s) {
		return nil
	}
	late := o.waves[wave].late[s]
	if late == nil {
		return o.to[s]
	}
	row := o.to[s].Edit(max(o.to[s].Blocks(), o.from[s].Blocks()))
	for _, b := range late {
		entries, from := o.to[s].Block(b.number), o.from[s].Block(b.number)
		copyEntries(&entries, &from, b.pending)
		copyEntries(&entries, &noRoutes, b.emptied)
		row.SetBlock(b.number, entries)
	}
	return row.Row()
}

var noRoutes = lft.New(nil).Block(0)

func copyEntries(to, from *lft.Block, lids uint64) {
	for ; lids != 0; lids &= lids - 1 {
		i := bits.TrailingZeros64(lids) % graph.BlockSize
		to[i] = from[i]
	}
}
