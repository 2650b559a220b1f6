package sweep

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/weft-sm/weft/hw/topology"
	"github.com/weft-sm/weft/internal/policy/cores"
	"github.com/weft-sm/weft/internal/sm/switchstate"
	"github.com/weft-sm/weft/internal/subnet"
	"github.com/weft-sm/weft/routing"
	"github.com/weft-sm/weft/routing/lft"
)

// rowsPerCore keeps every core busy filling rows while the sweeper takes in the finished ones.
const rowsPerCore = 16

// routes is what a term knows about its forwarding tables.
type routes struct {
	router  *routing.Router
	options routing.Options
	cabling subnet.Cabling
	// plan is the last one installed, and exact says that the switches hold just its tables.
	plan  *routing.Plan
	exact bool
	// complete means that the verifier followed plan between all hosts, and every route arrived.
	complete bool
	// stale means that the fabric has changed since then.
	stale bool
	// unfinished means that the last update stopped short.
	unfinished bool
	// owed means that fresh routes were asked for and have not been installed.
	owed bool
	// avoided is the version of the avoided cables that plan keeps off.
	avoided uint64
	// unsure holds the switches whose tables must be read, and how often in a row that has failed.
	unsure map[int32]int
}

// An update is a verified plan and the order in which to install it.
type update struct {
	plan            *routing.Plan
	tables          routing.Tables
	order           *routing.Update
	fresh, complete bool
	// lagging holds the switches whose rows in tables are not the plan's, since they cannot be written.
	lagging []int32
}

// route returns the tables that the fabric should have, or nil if it has them or none can be made.
func (s *sweep) route() *update {
	r := &s.routes
	if !s.chooseRouter() {
		return nil
	}
	r.owed = r.owed || s.Reroute
	damaged := r.stale || s.changes.Cabling || r.unfinished
	r.stale = damaged || len(r.unsure)+len(s.trouble.restarted) > 0 || r.avoided != s.avoids.version
	if !r.stale && !r.owed && !s.Rebalance {
		return nil
	}
	s.phase("route")
	if r.unfinished = !s.readTables(); r.unfinished {
		s.Unbalanced = s.Rebalance || s.newPaths && !s.first
		return nil
	}
	net := s.net.Snapshot()
	cold := !slices.ContainsFunc(net.Tables, func(row *lft.Row) bool { return row != nil })
	// A repair comes first. Fresh routes that only balance better can follow at leisure.
	fresh := cold || r.owed || s.Rebalance && !damaged
	s.Unbalanced = !fresh && (s.Rebalance || s.newPaths && !s.first || s.first && s.lacksTables())
	u, err := s.plan(net, fresh)
	if err != nil && !fresh {
		s.board.Eventf("routing", "the routes in use cannot be mended, so fresh ones replace them: %v", err)
		u, err = s.plan(net, true)
	} else if err != nil && !cold && !errors.Is(err, errUnfilled) {
		s.Refused = fmt.Errorf("no fresh routes could be made, so those in use stay: %w", err)
		u, err = s.plan(net, false)
		s.trouble.routing = append(s.trouble.routing, subnet.Fault{Kind: "routing", Severity: subnet.Error, Message: s.Refused.Error()})
		r.owed = false
	}
	if r.unfinished = errors.Is(err, errUnfilled); err != nil {
		s.cannotRoute("no routes were installed: " + err.Error())
	}
	return u
}

var errUnfilled = errors.New("a switch's actor restarted before it had filled its row")

// plan makes fresh or mended tables, proves them, and orders their installation.
func (s *sweep) plan(net *subnet.Subnet, fresh bool) (u *update, err error) {
	r := &s.routes
	u, r.avoided = &update{fresh: fresh}, s.avoids.version
	router, avoided, previous := r.router, s.avoids.ends(net, s.deafSwitches()), r.plan
	if !r.exact {
		previous = nil
	}
	r.exact = false // the router is about to forget that plan
	var cabled *topology.Fabric
	s.crew.Compute(func() {
		cabled = r.cabling.Of(net)
		usable := cabled
		if len(avoided) > 0 {
			usable = without(cabled, avoided)
		}
		if fresh {
			u.plan, err = router.Plan(usable)
		} else if u.plan, err = router.Repair(usable, net.Tables, previous); err == nil {
			u.tables = u.plan.Tables()
		}
	})
	if err != nil {
		return nil, err
	}
	if fresh && !s.fillRows(u) {
		return nil, errUnfilled
	}
	var verdict routing.Verdict
	frozen := s.frozenSwitches()
	s.crew.Compute(func() {
		if verdict = u.plan.Verify(u.tables); verdict.Refusal == nil {
			u.tables, u.lagging = aroundFrozen(cabled, net.Tables, u.tables, frozen)
			u.order = router.OrderUpdate(cabled, net.Tables, u.tables)
		}
	})
	if verdict.Refusal != nil {
		return nil, verdict.Refusal
	}
	u.complete = verdict.BrokenHostRoutes == 0 && len(avoided) == 0
	s.announce(u, &verdict)
	return u, nil
}

// chooseRouter follows the routing options. Changing them counts as asking for fresh routes.
func (s *sweep) chooseRouter() bool {
	r, options := &s.routes, s.wanted.Routing
	options.Workers = cmp.Or(options.Workers, cores.Count())
	if r.router != nil && (s.wanted == s.policy || reflect.DeepEqual(options, r.options)) {
		return true
	}
	router, err := routing.NewRouter(options)
	if err != nil {
		s.cannotRoute(err.Error())
		return false
	}
	before := r.options
	before.Workers = options.Workers
	r.owed = r.owed || r.router != nil && !reflect.DeepEqual(options, before) || s.store.engineChanged(s.wanted.Config)
	r.router, r.options, r.exact = router, options, false
	return true
}

func (s *sweep) cannotRoute(message string) {
	s.trouble.routing = []subnet.Fault{{Kind: "routing", Severity: subnet.Incomplete, Message: message}}
}

// lacksTables reports whether any switch has no table in use.
func (s *sweep) lacksTables() bool {
	for i := range s.net.Switches() {
		if s.net.Tables[i] == nil {
			return true
		}
	}
	return false
}

// readTables learns the tables of the switches that are new to this term, or that failed a write.
// It reports whether every switch that is still waited for has answered.
func (s *sweep) readTables() bool {
	r, answered := &s.routes, true
	var unknown []int32
	for i := range s.net.Switches() {
		if _, unsure := r.unsure[i]; unsure || s.net.Tables[i] == nil || s.trouble.restarted[i] {
			unknown = append(unknown, i)
		}
	}
	failures := r.unsure
	r.unsure, s.trouble.restarted = map[int32]int{}, nil
	s.crew.Delegate(s.job(switchstate.ReadTable), unknown, s.atOnce(), func(o *switchstate.Outcome) {
		s.enter(switchstate.ReadTable, o)
		if len(o.Faults) > 0 {
			r.unsure[o.Keeper], s.failedNow[o.Keeper] = failures[o.Keeper]+1, true
			answered = answered && r.unsure[o.Keeper] >= deafAfter
			return
		}
		s.trouble.record(o.Keeper, s.net.Nodes[o.Keeper].Info.GUID(), switchstate.WriteTable, nil)
		if old := s.net.Tables[o.Keeper]; o.Row != nil || old != nil {
			r.exact = false
		}
		s.net.SetTable(o.Keeper, o.Row)
		if failures[o.Keeper] > 0 {
			r.unsure[o.Keeper] = failures[o.Keeper] // until a write succeeds
		}
	})
	return answered
}

// fillRows has each switch's actor fill its own row of a fresh plan, in parallel.
func (s *sweep) fillRows(u *update) bool {
	u.tables = make(routing.Tables, len(s.net.Nodes))
	var switches []int32
	for i := range s.net.Switches() {
		switches = append(switches, i)
	}
	job, filled := s.job(switchstate.FillRow), true
	job.Row = u.plan.Row
	s.crew.Delegate(job, switches, cmp.Or(s.wanted.Config.RoutingWorkers, rowsPerCore*cores.Count()), func(o *switchstate.Outcome) {
		u.tables[o.Keeper], filled = o.Row, filled && o.Row != nil
	})
	return filled
}

// announce logs what the engine has to say, and keeps its warnings as standing faults.
func (s *sweep) announce(u *update, verdict *routing.Verdict) {
	s.trouble.routing = nil
	changedEngine := s.routes.plan == nil || s.routes.plan.Engine() != u.plan.Engine()
	for _, note := range u.plan.Notes() {
		if note.Warning {
			s.trouble.routing = append(s.trouble.routing, subnet.Fault{Kind: "routing", Message: note.Text})
		} else if u.fresh || changedEngine {
			s.board.Eventf("routing", "%s", note.Text)
		}
	}
	for _, warning := range verdict.Warnings {
		s.trouble.routing = append(s.trouble.routing, subnet.Fault{Kind: "routing", Message: warning})
	}
	if broken := verdict.BrokenHostRoutes + verdict.BrokenSMRoutes; broken > 0 {
		s.trouble.routing = append(s.trouble.routing, subnet.Fault{Kind: "unrouted", Severity: subnet.Incomplete, Message: fmt.Sprintf(
			"%s leaves %d routes of hosts or of the manager undelivered", u.plan.Engine(), broken)})
	}
}
