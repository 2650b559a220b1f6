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
	Fabric    *topology.Fabric
	Installed []*lft.Row
	// Previous is nil when the tables are another subnet manager's.
	Previous *State
	Settings Settings
	// FreshRow gives the row that the engine would choose today, on any goroutine.
	// It is called only if there are new LIDs or switches.
	FreshRow func(node int32) *lft.Row
	// Prefer, which may be nil, saves that cost for a new host: it gives a node's port for the
	// host's LID at an offset, from the switch port that the host is cabled to. 0 is no opinion.
	Prefer func(node int32, leaf topology.End, offset int) uint8
}

// A Result is a finished repair.
type Result struct {
	*State
	// Moved counts the entries that were changed although they delivered.
	Moved int
}

// A repair is a Job in progress.
type repair struct {
	job Job
	*State
	edits *editor
	// proposed marks the LIDs, and untried the switches, that start from the engine's entries.
	proposed, untried []bool
	// lost lists the channels of Previous whose cables are gone.
	lost []int32
	// sketched is set if the proposals come from Prefer.
	sketched bool
	// mayMove is as in a rerouter.
	mayMove bool
}

func begin(job Job) *repair {
	var known *wiring.Map
	if job.Previous != nil {
		known = job.Previous.Wires
	}
	wires := wiring.New(job.Fabric, known, job.Settings.Workers)
	r := &repair{job: job, State: newState(wires, job.Installed, job.Settings)}
	r.proposed, r.untried = make([]bool, len(wires.Home)), make([]bool, len(r.rows))
	r.edits = newEditor(r.rows, r.workers)
	for s, sw := range wires.Switches {
		// A switch that rebooted gets the row that it had.
		if r.rows[s] == nil && sw.Present && known != nil && s < len(known.Switches) && known.Switches[s].GUID == sw.GUID {
			r.rows[s] = job.Previous.rows[s]
		}
		r.untried[s] = sw.Present && r.rows[s] == nil
	}
	return r
}

// Follow repairs tables that are those of job.Previous, at a cost in proportion to the damage.
// Turns that no route takes any longer stay in its set, so Rebuild may succeed where it fails.
func Follow(job Job) (Result, error) {
	r := begin(job)
	if !r.followsPrevious() {
		return Result{}, ErrUnrelated
	}
	old := job.Previous
	r.lost = old.Wires.Beyond(r.Wires)
	r.turns, r.Scope = old.turns.Rewired(r.Wires, r.lost), old.Scope
	r.load = append(slices.Clone(old.load), make([]int64, len(r.Wires.Channels)-len(old.load))...)
	r.whole = true
	newSources := r.reweigh()
	r.propose(r.compareLIDs())
	if err := r.renewTree(true); err != nil {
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
		lids = r.allLIDs()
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

// Rebuild repairs any tables, at the cost of following every route. The result is free of credit loops
// for the widest scope between least and most in which the routes that still arrive are. If that is
// least, routes that arrive move where nothing else will do.
func Rebuild(job Job, least, most dependency.Scope) (Result, error) {
	r := begin(job)
	var unowned []int
	for lid := 1; lid < len(r.Wires.Home); lid++ {
		if home := r.Wires.Home[lid]; home < 0 {
			unowned = append(unowned, lid)
		} else {
			s, port := r.Wires.Split(home)
			r.proposed[lid] = r.rows[s].Port(lid) != port
		}
	}
	r.propose(unowned)
	faulty, mostlyWorks := r.survey(most, r.proposed, r.untried)
	switch {
	case job.Previous == nil && !mostlyWorks && (len(faulty) > 0 || slices.Contains(r.proposed, true)):
		return Result{}, ErrUseless
	case r.Scope < least:
		return Result{}, ErrCreditLoop
	}
	if err := r.renewTree(false); err != nil {
		return Result{}, err
	}
	r.whole, r.mayMove = true, r.Scope == least
	lids := slices.DeleteFunc(r.allLIDs(), func(lid int) bool {
		_, found := slices.BinarySearch(faulty, lid)
		return !found && !r.proposed[lid]
	})
	return r.repairEach(lids, func(m *rerouter) {
		for s := range int32(len(r.rows)) {
			if m.depth(s) == broken {
				m.markBroken(s)
			}
		}
	})
}

func (r *repair) allLIDs() (lids []int) {
	for lid, home := range r.Wires.Home {
		if home >= 0 {
			lids = append(lids, lid)
		}
	}
	return lids
}

// repairEach repairs the entries that diagnose marks as broken, and all those of the proposed LIDs.
func (r *repair) repairEach(lids []int, diagnose func(*rerouter)) (Result, error) {
	m := &rerouter{column: newColumn(r.State, r.untried), mayMove: r.mayMove, edits: r.edits}
	m.knownFeeders, m.detours = map[int32][]feeder{}, map[int32][]int32{}
	for _, lid := range lids {
		m.open(lid)
		origin := inUse
		if r.proposed[lid] {
			origin = proposed
			if r.sketched {
				origin = sketched
			}
			for s := range int32(len(r.rows)) {
				m.markBroken(s)
			}
		} else {
			diagnose(m)
		}
		if !m.repair(origin) {
			return Result{}, ErrStuck
		}
	}
	r.edits.flush()
	r.countGaps(r.job.Previous)
	return Result{r.State, m.moved}, nil
}

// renewTree keeps or regrows the multicast tree, before the routes can take the turns that it needs.
func (r *repair) renewTree(keep bool) error {
	var old *Tree
	if r.job.Previous != nil {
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
	if old == nil || !old.whole || old.Wires.Stride != r.Wires.Stride || old.Wires.Origin != r.Wires.Origin {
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
