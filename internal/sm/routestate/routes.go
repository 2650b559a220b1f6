// Package routestate keeps the unicast routes of a fabric: it reads the tables that are not known,
// has package routing repair or replace them, and installs the result in a safe order.
package routestate

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/weft-sm/weft/hw/topology"
	"github.com/weft-sm/weft/internal/policy/cores"
	"github.com/weft-sm/weft/internal/sm/linkpolicy"
	"github.com/weft-sm/weft/internal/sm/switchstate"
	"github.com/weft-sm/weft/internal/subnet"
	"github.com/weft-sm/weft/routing"
	"github.com/weft-sm/weft/routing/lft"
)

// Switches is the fabric's switch actors, as routing sees them. Its methods may suspend the sweep.
type Switches interface {
	// Step has switches take a step. complete adds what is particular to one's job.
	Step(step switchstate.Step, switches []int32, complete func(sw int32, job *switchstate.Job), done func(*switchstate.Outcome))
	// Compute runs a long calculation without holding up the sweeper's mailbox.
	Compute(func())
	// Urgent reports whether a repair waits for this sweep to end.
	Urgent() bool
	// OutOfTouch reports whether a switch is silent or lies behind one that is.
	OutOfTouch(sw int32) bool
}

// A Goal is what a sweep wants of the routes.
type Goal uint8

const (
	// Check is Repair for a fabric that has not changed, and does nothing unless a table has.
	Check Goal = iota
	// Repair keeps every route that works.
	Repair
	// Rebalance installs fresh routes, but gives way to a repair.
	Rebalance
	// Reroute installs fresh routes.
	Reroute
)

// Routes is what a master knows about its forwarding tables.
type Routes struct {
	net     *subnet.Draft
	links   *linkpolicy.Links
	eventf  func(kind, format string, args ...any)
	router  *routing.Router
	options routing.Options
	cabling subnet.Cabling
	// plan is the last one installed, and exact says that the switches hold just its tables.
	plan  *routing.Plan
	exact bool
	// complete means that the verifier followed plan between all hosts, and every route arrived.
	complete bool
	// read holds the epoch in which each switch's table was last known.
	read map[int32]uint32
	// unreachable means that some table is yet to be read back, from a switch that is out of touch.
	unreachable bool
	// altered holds the rows that switches had before others changed them.
	altered map[int32]*lft.Row
	// failures counts the reads and writes in a row that a switch has failed.
	failures map[int32]int
}

// New returns the routes of a fabric of which no table is known.
func New(net *subnet.Draft, links *linkpolicy.Links, eventf func(kind, format string, args ...any)) *Routes {
	return &Routes{net: net, links: links, eventf: eventf, read: map[int32]uint32{}, altered: map[int32]*lft.Row{}, failures: map[int32]int{}}
}

// Installed returns the last plan that was installed, or nil.
func (r *Routes) Installed() *routing.Plan { return r.plan }

// Describe enters the installed plan in the draft. Current says that it was made for the fabric as it is.
func (r *Routes) Describe(current bool) {
	routed := r.plan != nil && current
	r.net.SetPlan(r.plan, routed, routed && r.exact && r.complete)
}

// FollowCabling does ahead of time what the next plan would have to.
func (r *Routes) FollowCabling() { r.cabling.Of(r.net.Snapshot()) }

// SameRoutes reports whether two sets of options give the same routes.
func SameRoutes(a, b routing.Options) bool {
	a.Workers = b.Workers
	return reflect.DeepEqual(a, b)
}

// Planned is the result of Plan.
type Planned struct {
	// Update is nil if no routes could be made.
	Update *Update
	// Fresh means that the update is not a repair, and NewSwitches that it is for some that had no table.
	Fresh, NewSwitches bool
	// Unfinished means that there is no update yet, and that another try may give one.
	Unfinished bool
	// Lagging means that some switch has failed.
	Lagging bool
	// Refused says why fresh routes were asked for in vain.
	Refused error
	Faults  []subnet.Fault
}

// An Update is a verified plan and the order in which to install it.
type Update struct {
	plan   *routing.Plan
	tables routing.Tables
	order  *routing.Update
	goal   Goal
	// complete is as in Routes.
	complete bool
	// unread holds the switches that this sweep has given up on, and lagging those whose rows in
	// tables are not the plan's, since they cannot be written.
	unread, lagging []int32
	faults          []subnet.Fault
}

var errUnfilled = errors.New("a switch's actor restarted before it had filled its row")

// Plan works out the tables that the fabric should have.
func (r *Routes) Plan(s Switches, options routing.Options, goal Goal) (p Planned) {
	unread := r.readTables(s)
	p.Lagging = len(r.failures) > 0 || r.unreachable
	if slices.ContainsFunc(unread, func(sw int32) bool { return r.failures[sw] < deafAfter }) {
		p.Unfinished = true
		return p
	}
	if goal == Check && r.exact && !p.Lagging && len(r.altered) == 0 {
		return p
	}
	goal = max(goal, Repair)
	cold := true
	for sw := range r.net.Switches() {
		cold, p.NewSwitches = cold && r.net.Tables[sw] == nil, p.NewSwitches || r.net.Tables[sw] == nil
	}
	if cold {
		goal = Reroute
	}
	u, err := r.route(s, options, goal)
	switch {
	case err == nil || cold || errors.Is(err, errUnfilled):
	case goal == Repair:
		r.eventf("routing", "the routes in use cannot be repaired, so fresh ones replace them: %v", err)
		u, err = r.route(s, options, Reroute)
	default:
		p.Refused = fmt.Errorf("no fresh routes could be made, so those in use stay: %w", err)
		p.Faults = []subnet.Fault{{Kind: "routing", Severity: subnet.Error, Message: p.Refused.Error()}}
		u, err = r.route(s, options, Repair)
	}
	if err != nil {
		p.Unfinished = errors.Is(err, errUnfilled)
		p.Faults = []subnet.Fault{{Kind: "routing", Severity: subnet.Incomplete, Message: "no routes were installed: " + err.Error()}}
		return p
	}
	u.unread = unread
	p.Update, p.Fresh, p.Faults = u, u.goal != Repair, append(p.Faults, u.faults...)
	return p
}

// readTables learns the tables that are not known, and returns the switches that did not answer.
func (r *Routes) readTables(s Switches) (unread []int32) {
	var unknown []int32
	failures := map[int32]int{}
	r.unreachable = false
	for sw, n := range r.net.Switches() {
		if r.read[sw] != n.Epoch && r.net.Tables[sw] != nil && s.OutOfTouch(sw) {
			r.unreachable = true // it most likely forwards as it did
		} else if r.read[sw] != n.Epoch || r.failures[sw] > 0 || r.net.Tables[sw] == nil {
			unknown = append(unknown, sw)
		}
		if r.failures[sw] > 0 {
			failures[sw] = r.failures[sw] // until a write succeeds
		}
	}
	r.failures = failures
	s.Step(switchstate.ReadLFT, unknown, nil, func(o *switchstate.Outcome) {
		if len(o.Faults) > 0 {
			r.failures[o.Switch]++
			unread = append(unread, o.Switch)
			return
		}
		r.read[o.Switch] = r.net.Nodes[o.Switch].Epoch
		switch old := r.net.Tables[o.Switch]; {
		case (old == nil) == (o.Row == nil) && old.Equal(o.Row):
			return
		case old != nil && r.failures[o.Switch] == 0:
			r.eventf("foreign_write", "the forwarding table of %s is not as it was written", r.net.Nodes[o.Switch].Name())
			r.altered[o.Switch] = cmp.Or(r.altered[o.Switch], old)
		default:
			r.exact = false
		}
		r.net.SetTable(o.Switch, o.Row)
	})
	return unread
}

// route makes fresh or repaired tables, proves them, and orders their installation.
func (r *Routes) route(s Switches, options routing.Options, goal Goal) (u *Update, err error) {
	if options.Workers = cmp.Or(options.Workers, cores.Count()); r.router == nil || !reflect.DeepEqual(options, r.options) {
		if r.router, err = routing.NewRouter(options); err != nil {
			return nil, err
		}
		r.options, r.exact = options, false
	}
	u = &Update{goal: goal}
	net, router, previous := r.net.Snapshot(), r.router, r.plan
	if !r.exact {
		previous = nil
	}
	excluded := r.links.Excluded(net, r.deafSwitches())
	intended := slices.Clone(net.Tables)
	for sw, row := range r.altered {
		if intended[sw] != nil {
			intended[sw] = row
		}
	}
	var cabled *topology.Fabric
	s.Compute(func() {
		cabled = r.cabling.Of(net)
		usable := linkpolicy.Without(cabled, excluded)
		if goal != Repair {
			u.plan, err = router.Plan(usable)
		} else if u.plan, err = router.Repair(usable, intended, previous); err == nil {
			u.tables = u.plan.Tables()
		}
	})
	if err == nil && goal != Repair {
		u.tables, err = r.fillRows(s, u.plan)
	}
	if err != nil {
		return nil, err
	}
	var verdict routing.Verdict
	frozen := r.frozenSwitches(s)
	s.Compute(func() {
		if verdict = u.plan.Verify(u.tables); verdict.Refusal == nil {
			u.tables, u.lagging = aroundFrozen(cabled, net.Tables, u.tables, frozen)
			u.order = router.OrderUpdate(cabled, net.Tables, u.tables)
		}
	})
	if verdict.Refusal != nil {
		return nil, verdict.Refusal
	}
	u.complete, u.faults = verdict.BrokenHostRoutes == 0 && len(excluded) == 0, r.announce(u, &verdict)
	return u, nil
}

// fillRows has each switch's actor fill its own row of a fresh plan, in parallel.
func (r *Routes) fillRows(s Switches, plan *routing.Plan) (tables routing.Tables, err error) {
	tables = make(routing.Tables, len(r.net.Nodes))
	var switches []int32
	for sw := range r.net.Switches() {
		switches = append(switches, sw)
	}
	s.Step(switchstate.FillRow, switches, func(_ int32, job *switchstate.Job) { job.Plan = plan }, func(o *switchstate.Outcome) {
		if tables[o.Switch] = o.Row; o.Row == nil {
			err = errUnfilled
		}
	})
	return tables, err
}

// announce logs what the engine has to say, and returns its warnings as standing faults.
func (r *Routes) announce(u *Update, verdict *routing.Verdict) (faults []subnet.Fault) {
	for _, note := range u.plan.Notes() {
		if note.Warning {
			faults = append(faults, subnet.Fault{Kind: "routing", Message: note.Text})
		} else if u.goal != Repair || r.plan == nil || r.plan.Engine() != u.plan.Engine() {
			r.eventf("routing", "%s", note.Text)
		}
	}
	for _, warning := range verdict.Warnings {
		faults = append(faults, subnet.Fault{Kind: "routing", Message: warning})
	}
	if broken := verdict.BrokenHostRoutes + verdict.BrokenSMRoutes; broken > 0 {
		faults = append(faults, subnet.Fault{Kind: "unrouted", Severity: subnet.Incomplete, Message: fmt.Sprintf(
			"%s leaves %d routes of hosts or of the manager undelivered", u.plan.Engine(), broken)})
	}
	return faults
}
