package repair

import (
	"errors"
	"maps"
	"slices"

	"github.com/weft-sm/weft/hw/topology"
	"github.com/weft-sm/weft/routing/internal/graph/wiring"
	"github.com/weft-sm/weft/routing/internal/verify/dependency"
	"github.com/weft-sm/weft/routing/lft"
)

// The reasons for which a repair fails. Each completes a sentence about the tables.
var (
	ErrStuck      = errors.New("cannot be repaired without a credit loop")
	ErrCreditLoop = errors.New("have a credit loop")
	ErrNoTree     = errors.New("leave no multicast tree without a credit loop")
	ErrUseless    = errors.New("deliver too little to be worth keeping")
	// ErrUnrelated means that Follow cannot be used, although Rebuild can.
	ErrUnrelated = errors.New("are not the ones last planned")
)

// A Job describes a repair.
type Job struct {
	// Fabric has the cables that routes may take, and Cabled also those that only frozen entries do.
	Fabric, Cabled *topology.Fabric
	Installed      []*lft.Row
	// Frozen lists the switches that keep their installed rows, and Unread the ports that lead to something unknown.
	Frozen []Frozen
	Unread []topology.End
	// Start, if not nil, holds fresh tables for Rebuild to start from, in place of the installed ones.
	Start []*lft.Row
	// Previous is nil when the tables are another subnet manager's.
	Previous *State
	Settings Settings
	// FreshRow gives the row that the engine would choose today, on any goroutine.
	// It is called only if there are new LIDs or switches.
	FreshRow func(node int32) *lft.Row
	// Prefer, which may be nil, saves that cost for a new host: it gives a node's port for the
	// host's LID at an offset, from the switch port that the host is cabled to. 0 is no opinion.
	Prefer func(node int32, leaf topology.End, offset int) uint8
	// Copy saves it too, by giving a new host the routes to another port of its switch.
	Copy bool
}

// HasUnseen reports whether the installed tables have unseen LIDs.
func (job *Job) HasUnseen() bool {
	if len(job.Unread) == 0 {
		return false
	}
	wires := wiring.New(job.Fabric, nil, job.Settings.Workers)
	wires.AddUnread(job.Unread, job.Installed)
	return wires.Unseen != nil
}

// A Result is a finished repair.
type Result struct {
	*State
	// Moved counts the entries that were changed although they delivered.
	Moved int
	// Copied lists the new LIDs that have been given another's routes, with no regard for load.
	Copied []int
	// Undisturbed is set if no route that there was has had to change.
	Undisturbed bool
}

// A repair is a Job in progress.
type repair struct {
	job Job
	*State
	edits *editor
	// installed is by switch.
	installed []*lft.Row
	// proposed marks the LIDs, and untried the switches, whose entries are not among the known turns.
	proposed, untried []bool
	// lost lists the channels of Previous whose cables are gone, if followed is set.
	lost     []int32
	followed bool
	// sketched is set if the proposals come from Prefer, or from the LIDs in models.
	sketched bool
	models   map[int]int
	// mayMove is as in a rerouter.
	mayMove bool
	// lenient lets frozen switches cost routes.
	lenient bool
	// frozen is nil or by switch, and so is other, which holds their unconfirmed rows.
	frozen []bool
	other  []*lft.Row
	walker *dependency.Walker
	// before holds the columns from which audit learns where an unseen LID left the fabric.
	before []*column
}

func begin(job Job) *repair {
	f, closes := job.Fabric, slices.ContainsFunc(job.Frozen, job.hasClosedCable)
	if closes {
		f = job.Cabled
	}
	var known *wiring.Map
	if job.Previous != nil {
		known = job.Previous.Wires
	}
	wires := wiring.New(f, known, job.Settings.Workers)
	wires.AddUnread(job.Unread, job.Installed)
	r := &repair{job: job, State: newState(wires, job.Installed, job.Settings), installed: wires.Rows(job.Installed)}
	if job.Start != nil {
		r.rows = wires.Rows(job.Start)
	}
	r.proposed, r.untried = make([]bool, len(wires.Home)), make([]bool, len(r.rows))
	r.edits = newEditor(r.rows, r.workers)
	for s, sw := range wires.Switches {
		// A switch that rebooted gets the row that it had.
		if r.rows[s] == nil && sw.Present && known != nil && s < len(known.Switches) && known.Switches[s].GUID == sw.GUID {
			r.rows[s] = job.Previous.rows[s]
		}
		r.untried[s] = sw.Present && r.rows[s] == nil
	}
	if job.Frozen != nil {
		r.noteFrozen(closes)
	}
	return r
}

// Follow repairs tables that are those of job.Previous, at a cost in proportion to the damage.
// Turns that no route takes any longer stay in its set, and it gives up if a frozen switch
// costs any route but its own, so Rebuild may succeed where it fails.
func Follow(job Job) (Result, error) {
	r := begin(job)
	if r.provisional || !r.followsPrevious() || slices.ContainsFunc(job.Frozen, func(f Frozen) bool { return f.Unconfirmed != nil }) {
		return Result{}, ErrUnrelated
	}
	old := job.Previous
	r.lost, r.followed = old.Wires.Beyond(r.Wires), true
	r.turns, r.Scope = old.turns.Rewired(r.Wires, r.lost), old.Scope
	r.load = append(slices.Clone(old.load), make([]int64, len(r.Wires.Channels)-len(old.load))...)
	r.whole, r.connectsAll = true, old.connectsAll
	newSources := r.reweigh()
	r.propose(r.compareLIDs())
	if job.Frozen != nil {
		due := make([]bool, len(r.proposed))
		err := r.freeze(due)
		if err != nil || len(r.lidsWhere(func(lid int) bool { return due[lid] && !r.proposed[lid] })) > 0 {
			return Result{}, ErrUnrelated
		}
	}
	// A switch with hosts needs a branch that is proved.
	if err := r.renewTree(r.Scope == dependency.AllTraffic || newSources == nil); err != nil {
		return Result{}, err
	}
	damage := r.findDamage()
	var newSwitches []int32
	for s, untried := range r.untried {
		if untried {
			newSwitches = append(newSwitches, int32(s))
		}
	}
	lids := slices.Sorted(maps.Keys(damage))
	if len(newSources)+len(newSwitches) > 0 || slices.Contains(r.proposed, true) {
		lids = r.lidsWhere(func(lid int) bool {
			return !r.Wires.IsUnseen(r.Wires.Home[lid]) || r.proposed[lid] || len(damage[lid])+len(newSources)+len(newSwitches) > 0
		})
	}
	past := newColumn(old, nil)
	return r.repairEach(lids, func(m *rerouter) {
		for _, s := range damage[m.lid] {
			m.markBroken(s)
		}
		m.markUpstream(old)
		past.open(m.lid)
		for _, s := range m.sources {
			r.shift(past, s, -m.weight(s))
			if m.next(s) == wiring.Nothing {
				m.hop(s).former = past.depth(s)
			}
		}
		for _, s := range newSwitches {
			m.markBroken(s)
		}
		m.promote(newSources)
	})
}

// promote has the routes of switches that gained their first hosts proved as host routes.
func (m *rerouter) promote(switches []int32) {
	for _, s := range switches {
		switch {
		case m.weight(s) == 0 || m.hop(s).listed:
		case m.depth(s) == broken:
			m.markBroken(s)
		default:
			m.carry(s, -m.weight(s))
			m.hop(s).unserved, m.sources = true, append(m.sources, s)
		}
	}
}

// lidsWhere lists some of the LIDs in use. The unseen ones come first, before detours take the turns that they need.
func (r *repair) lidsWhere(keep func(lid int) bool) []int {
	var unseen, owned []int
	for lid, home := range r.Wires.Home {
		switch {
		case home < 0 || !keep(lid):
		case r.Wires.IsUnseen(home):
			unseen = append(unseen, lid)
		default:
			owned = append(owned, lid)
		}
	}
	return append(unseen, owned...)
}

// repairEach repairs the entries that diagnose marks as broken, and all those of the proposed and the unseen LIDs.
func (r *repair) repairEach(lids []int, diagnose func(*rerouter)) (Result, error) {
	m := &rerouter{column: newColumn(r.State, r.untried), mayMove: r.mayMove, edits: r.edits}
	m.knownFeeders, m.detours = map[int32][]switchPort{}, map[int32][]int32{}
	for _, lid := range lids {
		unseen, origin := r.Wires.IsUnseen(r.Wires.Home[lid]), inUse
		m.limits = nil
		switch {
		case unseen || r.frozen != nil:
			origin, m.limits = kept, &limits{frozen: r.frozen, lenient: unseen || r.lenient}
		case r.proposed[lid] && r.sketched:
			origin = sketched
		case r.proposed[lid]:
			origin = proposed
		}
		for settled := false; !settled; {
			m.open(lid)
			for s := int32(0); (r.proposed[lid] || unseen) && int(s) < len(r.rows); s++ {
				m.markBroken(s)
			}
			if !r.proposed[lid] && !unseen {
				diagnose(m)
			}
			if !m.repair(origin) {
				return Result{}, ErrStuck
			}
			settled = m.limits == nil || r.audit(m)
			if !settled && !m.limits.lenient {
				return Result{}, ErrStuck
			}
		}
		if !m.finish() {
			return Result{}, ErrStuck
		}
	}
	r.edits.flush()
	r.countGaps(r.job.Previous)
	r.provisional = r.provisional || r.frozen != nil && !r.whole
	for s, row := range r.other {
		if row != nil && r.unconfirmed == nil {
			r.unconfirmed = slices.Clone(r.rows)
		}
		if row != nil {
			r.unconfirmed[s] = row
		}
	}
	return Result{State: r.State, Moved: m.moved, Copied: slices.Sorted(maps.Keys(r.models)), Undisturbed: r.followed && len(r.lost)+m.moved == 0}, nil
}

// renewTree keeps or regrows the multicast tree, before the routes can take the turns that it needs.
func (r *repair) renewTree(keep bool) error {
	var old *Tree
	if r.job.Previous != nil && r.job.Start == nil {
		old = r.job.Previous.tree
	}
	if keep && old.spans(r.Wires, r.lost) {
		r.tree = newTree(r.Wires, old.up, old.root, old.safe)
		return nil
	}
	r.buildTree(old)
	if (old == nil || old.safe) && !r.tree.safe && r.Scope > dependency.NoTraffic {
		return ErrNoTree
	}
	return nil
}

func (r *repair) followsPrevious() bool {
	old := r.job.Previous
	if old == nil || !old.whole || old.provisional || old.Wires.Stride != r.Wires.Stride || old.Wires.Origin != r.Wires.Origin {
		return false
	}
	for s, sw := range r.Wires.Switches {
		var row *lft.Row
		if s < len(old.rows) {
			row = old.rows[s]
			if sw.GUID != old.Wires.Switches[s].GUID {
				return false
			}
		}
		if sw.Present && ((row == nil) != (r.rows[s] == nil) || !row.Equal(r.rows[s])) {
			return false
		}
	}
	return true
}
