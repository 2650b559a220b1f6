package repair

import (
	"maps"
	"slices"

	"github.com/weft-sm/weft/routing/internal/verify/dependency"
)

// An Entry is one switch's port for a LID.
type Entry struct {
	Switch int32
	Port   uint8
}

// A Draft changes the working routes of a State, one LID at a time. It refuses any change after which a route
// would not arrive, or would close a credit loop with the routes before or after. So the order of writes is easy.
type Draft struct {
	column *column
	base   *State
	// changes holds, by LID, the entries that differ from those of base. open lists the switches of those in hand.
	changes map[int][]Entry
	open    []int32
	// refused has a bit for each port onto which a channel has been refused a turn.
	refused [][4]uint64
	// effort is what searches for cycles may cost. After that only turns that fit are taken.
	effort int
	// affected lists the switches whose routes a change concerns, which are marked with the latest stamp.
	affected []int32
	marks    []uint32
	stamp    uint32
}

// effortPerDraft is the number of vertices that a thorough draft's searches for cycles may visit.
const effortPerDraft = 20_000_000

// NewDraft is for a state without unconfirmed rows. Unless it is thorough, it takes only turns that need no search for a cycle.
func (st *State) NewDraft(thorough bool) *Draft {
	next := *st
	next.rows, next.load, next.turns = slices.Clone(st.rows), slices.Clone(st.load), st.turns.Rewired(st.Wires, nil)
	d := &Draft{column: newColumn(&next, nil), base: st, changes: map[int][]Entry{}, marks: make([]uint32, len(st.rows))}
	if thorough {
		d.effort = effortPerDraft
	}
	return d
}

// Open turns to a LID that has an owner.
func (d *Draft) Open(lid int) {
	d.close()
	d.column.open(lid)
	for _, e := range d.changes[lid] {
		d.set(e)
	}
}

func (d *Draft) set(e Entry) {
	h := d.column.hop(e.Switch)
	if h.port = e.Port; !h.listed {
		h.listed, d.open = true, append(d.open, e.Switch)
	}
}

func (d *Draft) close() {
	if len(d.open) == 0 {
		return
	}
	var entries []Entry
	for _, s := range d.open {
		if h := d.column.hop(s); h.port != h.was {
			entries = append(entries, Entry{s, h.port})
		}
		d.column.hop(s).listed = false
	}
	if d.changes[d.column.lid], d.open = entries, d.open[:0]; entries == nil {
		delete(d.changes, d.column.lid)
	}
}

// Port returns a switch's entry for the open LID.
func (d *Draft) Port(s int32) uint8 { return d.column.hop(s).port }

// PortFor returns a switch's entry for another LID.
func (d *Draft) PortFor(s int32, lid int) uint8 {
	for _, e := range d.changes[lid] {
		if e.Switch == s {
			return e.Port
		}
	}
	return d.column.window.Entry(s, lid)
}

// Hops counts the cables on the route from a switch, and is negative if that does not arrive.
func (d *Draft) Hops(s int32) int { return int(d.column.depth(s)) - 1 }

// Pairs counts the pairs of hosts whose routes now take a channel.
func (d *Draft) Pairs(channel int32) float64 { return float64(d.column.load[channel]) / wholePair }

// Allows reports whether a turn between two channels is worth a try.
func (d *Draft) Allows(from, to int32) bool {
	if d.refused != nil {
		if _, port := d.base.Wires.Split(to); d.refused[from][port/64]>>(port%64)&1 != 0 {
			return false
		}
	}
	return d.column.fits(from, to) || d.column.turns.Effort < d.effort
}

func (d *Draft) admit(u dependency.Turn) bool {
	turns, wires, vls := d.column.turns, d.base.Wires, int32(d.base.Lanes.VLs())
	if (turns.Effort < d.effort || turns.Fits(u)) && turns.Add(u) {
		return true
	}
	if d.refused == nil {
		d.refused = make([][4]uint64, len(wires.Channels))
	}
	_, port := wires.Split(u.To / vls)
	d.refused[u.From/vls][port/64] |= 1 << (port % 64)
	return false
}

// Change gives the open LID some entries, and reports whether that was safe.
func (d *Draft) Change(entries []Entry) bool {
	c := d.column
	d.findAffected(entries)
	d.carry(-1)
	defer d.carry(+1)
	before := d.exchange(entries)
	arrives := func(e Entry) bool { return c.depth(e.Switch) != broken }
	safe := func(s int32) bool { return c.depth(s) == broken || c.eachOwnTurn(s, c.routeOf(s), d.admit) }
	if c.conclude(all(entries, arrives) && all(d.affected, safe)) {
		return true
	}
	d.exchange(before)
	return false
}

func all[T any](list []T, test func(T) bool) bool {
	return !slices.ContainsFunc(list, func(v T) bool { return !test(v) })
}

// Preview calls look while the open LID has some entries, safe or not.
func (d *Draft) Preview(entries []Entry, look func()) {
	d.findAffected(entries)
	before := d.exchange(entries)
	look()
	d.exchange(before)
}

// exchange returns the entries that it has replaced.
func (d *Draft) exchange(entries []Entry) []Entry {
	before := make([]Entry, len(entries))
	for i, e := range entries {
		before[i] = Entry{e.Switch, d.Port(e.Switch)}
		d.set(e)
	}
	for _, s := range d.affected {
		d.column.hop(s).depth = unknown
	}
	return before
}

// findAffected lists at least the switches whose routes pass some entries.
func (d *Draft) findAffected(entries []Entry) {
	wires := d.base.Wires
	d.affected = d.affected[:0]
	d.stamp++
	add := func(s int32) {
		if d.marks[s] != d.stamp {
			d.marks[s], d.affected = d.stamp, append(d.affected, s)
		}
	}
	for _, e := range entries {
		add(e.Switch)
	}
	for i := 0; i < len(d.affected); i++ { //nolint:intrange // the list grows
		if len(d.affected)*int(wires.Stride) > 8*len(d.marks) {
			for s := range int32(len(d.marks)) {
				add(s)
			}
			return
		}
		for _, far := range wires.Ports(d.affected[i]) {
			if far.Peer >= 0 && d.Port(far.Peer) == far.PeerPort {
				add(far.Peer)
			}
		}
	}
}

func (d *Draft) carry(sign int64) {
	c := d.column
	for _, s := range d.affected {
		if weight := sign * c.weight(s); weight != 0 && c.depth(s) != broken {
			for _, channel := range c.routeOf(s) {
				c.load[channel] += weight
			}
		}
	}
}

// A Change holds the entries of one LID that a Draft has changed.
type Change struct {
	LID     int
	Entries []Entry
}

// Changes lists them by LID.
func (d *Draft) Changes() (changes []Change) {
	d.close()
	for _, lid := range slices.Sorted(maps.Keys(d.changes)) {
		changes = append(changes, Change{lid, d.changes[lid]})
	}
	return changes
}

// Finish returns the new state, and ends the draft.
func (d *Draft) Finish() *State {
	next := d.column.State
	edits := newEditor(next.rows, next.workers)
	for _, change := range d.Changes() {
		for _, e := range change.Entries {
			edits.set(e.Switch, change.LID, e.Port)
		}
	}
	edits.flush()
	next.countGaps(d.base)
	return next
}
