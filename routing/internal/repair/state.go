// Package repair repairs forwarding tables, whichever engine or subnet manager made them. It keeps
// the turns that their routes take sorted topologically, and reroutes a broken entry only along
// turns that can be sorted in.
package repair

import (
	"bytes"
	"slices"

	"github.com/weft-sm/weft/routing/internal/engine/lanes"
	"github.com/weft-sm/weft/routing/internal/graph"
	"github.com/weft-sm/weft/routing/internal/graph/wiring"
	"github.com/weft-sm/weft/routing/internal/verify/dependency"
	"github.com/weft-sm/weft/routing/lft"
)

// Settings is what a repair takes over from the routing engine.
type Settings struct {
	Lanes   *lanes.Map
	Guide   Guide
	Workers int
}

// A Guide holds what an engine knows about safe turns. Both parts are optional, and indexed by node.
// A repair follows them where it can, but relies on neither.
type Guide struct {
	// Rank numbers the switches, from 0, so that no route goes to a lower rank after going to a higher.
	Rank []int32
	// Tree gives the port towards the root of a spanning tree whose turns are all safe.
	Tree []uint8
}

func (g Guide) isRoot(node int32) bool {
	if g.Tree != nil {
		return int(node) < len(g.Tree) && g.Tree[node] == 0
	}
	return int(node) < len(g.Rank) && g.Rank[node] == 0
}

// Heights numbers channels so that every turn which Rank allows leads to a greater one. It is nil without ranks.
func (g Guide) Heights(wires *wiring.Map) func(channel int32) int32 {
	if g.Rank == nil {
		return nil
	}
	return func(channel int32) int32 {
		s, _ := wires.Split(channel)
		node, far := wires.Switches[s].Node, wires.Channels[channel]
		if far.Peer < 0 || int(max(node, far.PeerNode)) >= len(g.Rank) {
			return 0
		}
		if g.Rank[far.PeerNode] < g.Rank[node] {
			return -1 - g.Rank[node]
		}
		return 1 + g.Rank[node]
	}
}

// A State is a set of tables with what is known about them. Once returned, it never changes.
type State struct {
	// Traffic is what is proved free of credit loops.
	dependency.Traffic
	guide   Guide
	workers int
	// rows is indexed by switch.
	rows []*lft.Row
	// turns holds at least the turns of the traffic in scope. It is nil if there is none.
	turns *dependency.Set
	// load counts the host pairs on each channel, in units of 1/wholePair.
	load []int64
	// whole is set if every entry is empty or arrives, and no required one is empty.
	whole bool
	// gaps counts the empty entries of LIDs in use, or unseen.
	gaps int
	// connectsAll is set if the tables are meant to have no gaps.
	connectsAll bool
	// provisional is set if frozen switches have rows that a repair would change.
	// unconfirmed is then nil, or like rows but with the other row of each that has two.
	provisional bool
	unconfirmed []*lft.Row
	tree        *Tree
}

func newState(wires *wiring.Map, tables []*lft.Row, settings Settings) *State {
	traffic := dependency.Traffic{Wires: wires, Lanes: settings.Lanes}
	return &State{Traffic: traffic, guide: settings.Guide, workers: settings.Workers, rows: wires.Rows(tables)}
}

// wholePair lets each of a port's LIDs, of which there can be 128, carry its share of a pair.
const wholePair = 128

// Tables returns the rows by node.
func (st *State) Tables() []*lft.Row { return st.byNode(st.rows) }

// Unconfirmed is nil, or like Tables but with the other row of each frozen switch that has two.
func (st *State) Unconfirmed() []*lft.Row {
	if st.unconfirmed == nil {
		return nil
	}
	return st.byNode(st.unconfirmed)
}

func (st *State) byNode(rows []*lft.Row) []*lft.Row {
	tables := make([]*lft.Row, len(st.Wires.Index))
	for s, sw := range st.Wires.Switches {
		if sw.Present {
			tables[sw.Node] = rows[s]
		}
	}
	return tables
}

// Provisional reports whether frozen switches have rows that a repair would change.
func (st *State) Provisional() bool { return st.provisional }

// Whole reports whether every route arrives, except for a number from or to switches that the subnet
// manager does not need.
func (st *State) Whole() (gaps int, whole bool) {
	gaps = st.gaps
	window := wiring.NewWindow(st.rows[:len(st.rows)*min(len(st.Wires.Unseen), 1)])
	for _, lid := range st.Wires.Unseen {
		for s, sw := range st.Wires.Switches {
			if sw.Present && window.Entry(int32(s), int(lid)) == graph.NoPort {
				gaps--
			}
		}
	}
	return gaps, st.whole && !st.provisional
}

// countGaps goes by what differs from an earlier state, which may be nil.
func (st *State) countGaps(old *State) {
	var before []*lft.Row
	st.gaps = st.routesWanted()
	if old != nil {
		st.gaps, before = st.gaps+old.gaps-old.routesWanted(), old.rows
	}
	for s, row := range st.rows {
		var was *lft.Row
		if s < len(before) {
			was = before[s]
		}
		for number := range row.Differences(was) {
			st.gaps += emptyEntries(row, number) - emptyEntries(was, number)
		}
	}
}

// emptyEntries leaves out LID 0, whose entry nobody looks after.
func emptyEntries(row *lft.Row, block int) int {
	entries := row.Block(block)
	return bytes.Count(entries[1-min(block, 1):], []byte{graph.NoPort})
}

// routesWanted counts the entries that would be filled if there were no gap.
func (st *State) routesWanted() int {
	lids, switches := 0, 0
	for _, home := range st.Wires.Home {
		if home >= 0 {
			lids++
		}
	}
	for _, sw := range st.Wires.Switches {
		if sw.Present {
			switches++
		}
	}
	return lids * switches
}

// Turns returns a set that holds at least the turns of the tables and the tree, or nil if they have a cycle.
// The caller must not change it.
func (st *State) Turns() *dependency.Set { return st.turns }

// Tree returns the spanning tree for multicast.
func (st *State) Tree() *Tree { return st.tree }

// Rows returns the tables by switch. The caller must not change them.
func (st *State) Rows() []*lft.Row { return st.rows }

// RawLoads returns the load on each channel, in a unit of its own. The caller must not change it.
func (st *State) RawLoads() []int64 { return st.load }

// Loads returns the host pairs on each channel.
func (st *State) Loads() []float64 {
	loads := make([]float64, len(st.load))
	for c, load := range st.load {
		loads[c] = float64(load) / wholePair
	}
	return loads
}

// Busiest returns the load on the busiest channel, in host pairs for each Mb/s.
func (st *State) Busiest() (most float64) {
	for c, load := range st.load {
		if load > 0 {
			most = max(most, st.usage(int32(c)))
		}
	}
	return most
}

func (st *State) usage(c int32) float64 {
	const unknownRate = 10_000
	mbps := st.Wires.Channels[c].Rate.Mbps()
	if mbps == 0 {
		mbps = unknownRate
	}
	return float64(st.load[c]) / float64(wholePair*mbps)
}

// share is the load that one source puts on its route to one LID of home. Switches and unseen LIDs count for nothing.
func share(wires *wiring.Map, home int32) int64 {
	if !wires.IsHost(home) || wires.IsUnseen(home) {
		return 0
	}
	return wholePair >> wires.Channels[home].LMC
}

// requires reports whether the fabric is at fault without a route from s to home.
func (st *State) requires(s, home int32) bool {
	origin := st.Wires.Origin
	if st.Wires.IsUnseen(home) {
		return false
	}
	return st.Wires.Switches[s].Hosts > 0 && share(st.Wires, home) > 0 || origin >= 0 && (home == origin || s == origin/st.Wires.Stride)
}

// admit puts the turns of a path on SL 0 on trial.
func (st *State) admit(first bool, path ...int32) bool {
	return st.turns == nil || st.EachTurn(path, first, 1, st.turns.Add)
}

// fits reports whether a turn on one VL needs no search for a cycle. from may be Nothing.
func (st *State) fits(from, to int32) bool {
	return from < 0 || st.turns == nil || st.Lanes != nil || st.turns.Fits(dependency.Turn{From: from, To: to})
}

// conclude ends a trial, and returns keep.
func (st *State) conclude(keep bool) bool {
	if st.turns != nil {
		st.turns.Conclude(keep)
	}
	return keep
}

// Covers reports whether the state's turns include all that rows take on later wires with the same numbering,
// in a scope. It returns the channels that those have lost.
func (st *State) Covers(wires *wiring.Map, rows []*lft.Row, scope dependency.Scope) (lost []int32, ok bool) {
	if !st.whole && !st.provisional || st.Scope < scope || st.Wires.Stride != wires.Stride || len(st.rows) > len(rows) {
		return nil, false
	}
	for s, sw := range wires.Switches {
		was, row := sw, (*lft.Row)(nil)
		if s < len(st.rows) {
			was, row = st.Wires.Switches[s], st.rows[s]
		}
		newSource := st.Scope < dependency.AllTraffic && sw.Hosts > 0 && was.Hosts == 0
		if sw.GUID != was.GUID || newSource || rows[s] != nil && !rows[s].Equal(row) {
			return nil, false
		}
	}
	// Entries that lead to another switch than they did take other turns. A frozen one may name a cable that was missing.
	if st.provisional && wires.Beyond(st.Wires) != nil {
		return nil, false
	}
	lost = st.Wires.Beyond(wires)
	return lost, !slices.ContainsFunc(slices.Concat(lost, st.Wires.Unread), func(c int32) bool { return wires.Channels[c].Peer >= 0 })
}
