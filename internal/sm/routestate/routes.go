// Package routestate keeps the unicast routes of a fabric: it reads the tables that are not known,
// has package routing repair or replace them, and installs the result in a safe order.
package routestate

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"sync/atomic"

	"github.com/weft-sm/weft/internal/policy/cores"
	"github.com/weft-sm/weft/internal/sm/linkpolicy"
	"github.com/weft-sm/weft/internal/sm/switchstate"
	"github.com/weft-sm/weft/internal/state/shared"
	"github.com/weft-sm/weft/internal/subnet"
	"github.com/weft-sm/weft/routing"
	"github.com/weft-sm/weft/routing/lft"
)

// Surroundings is what routes have to allow for.
type Surroundings interface {
	// OutOfTouch reports whether a switch is silent or lies behind one that is.
	OutOfTouch(sw int32) bool
	// Multicast reports whether the MFTs may be in use, and the tree in them if it is known to be the only one.
	Multicast() (used bool, sole *routing.MulticastTree)
}

// Switches is the fabric's switch actors, as routing sees them. Its methods may suspend the sweep.
type Switches interface {
	Surroundings
	// Step has switches take a step. complete adds what is particular to one's job.
	Step(step switchstate.Step, switches []int32, complete func(sw int32, job *switchstate.Job), done func(*switchstate.Outcome))
	// Fill has the switches' actors fill their rows of a plan, in parallel.
	Fill(plan *routing.Plan, switches []int32)
	// Compute runs a long calculation without holding up the sweeper's mailbox.
	Compute(func())
	// Urgent reports whether a repair waits for this sweep to end, and Awaited whether anything does.
	Urgent() bool
	Awaited() bool
	// AnnounceSLs publishes the plan whose SLs are now in force, and tells subscribers to ask again.
	AnnounceSLs()
	// ResetsVLs reports whether a plan on one VL replaces SL-to-VL tables on which an earlier master may have relied.
	ResetsVLs() bool
}

// A Store keeps what must be known of the routes in use through a restart.
type Store interface {
	// While the SLs change there are two sets.
	LoadSLs() [][]byte
	SaveSLs([][]byte)
	LoadSamples() []Sample
	SaveSamples([]Sample)
}

// A Goal is what a sweep wants of the routes.
type Goal uint8

const (
	// Check is Repair for a fabric that has not changed, and does nothing unless a table has.
	Check Goal = iota
	// Repair keeps every route that works.
	Repair
	// Reroute installs fresh routes.
	Reroute
	// step installs one of a proposal, and replace a whole proposal, which gives way to a repair.
	step
	replace
)

// Routes is what a master knows about its forwarding tables.
type Routes struct {
	net     *subnet.Draft
	links   *linkpolicy.Links
	store   Store
	jobs    *shared.Store
	eventf  func(kind, format string, args ...any)
	router  *routing.Router
	options routing.Options
	cabling subnet.Cabling
	// plan is the one whose SLs are in force, and exact says that the switches hold just its tables.
	plan  *routing.Plan
	exact bool
	// slsKnown is false while only some switches have that plan's SL-to-VL tables.
	slsKnown bool
	// settled is the last subnet that had its routes, whose multicast tree may be in the MFTs.
	settled *subnet.Subnet
	// strangeTree means that the MFTs may hold a tree that an earlier master made.
	strangeTree bool
	// makeshift means that fresh routes have been fitted around a frozen switch.
	makeshift bool
	// Held lists the switches whose new trunks must stay down.
	Held []int32
	// Unplanned lists those that forward by a table which could not be read, and which the plan leaves out.
	Unplanned []int32
	// complete means that the verifier followed plan between all hosts, and every route arrived.
	complete bool
	// read holds the epoch in which each switch's table was last known.
	read map[int32]uint32
	// unreachable means that some table is yet to be read back, from a switch that is out of touch.
	unreachable bool
	// altered holds the rows that switches had before others changed them.
	altered  map[int32]*lft.Row
	failures map[int32]*failure
	// memory is for the first plan, if it is ready by then.
	memory atomic.Pointer[routing.Memory]
	followers
}

// New returns the routes of a fabric of which no table is known.
func New(net *subnet.Draft, links *linkpolicy.Links, store Store, jobs *shared.Store, eventf func(kind, format string, args ...any)) *Routes {
	return &Routes{
		net: net, links: links, store: store, jobs: jobs, eventf: eventf,
		read: map[int32]uint32{}, altered: map[int32]*lft.Row{}, failures: map[int32]*failure{},
		followers: followers{confirmed: map[int32]*subnet.VirtualLIDs{}, foundTop: -1},
	}
}

// Installed returns the last plan that was installed, or nil.
func (r *Routes) Installed() *routing.Plan { return r.plan }

// Describe enters the installed plan in the draft. Current says that it was made for the fabric as it is.
func (r *Routes) Describe(current bool) {
	routed := r.plan != nil && current
	r.net.SetPlan(r.plan, routed, routed && r.exact && r.complete)
	if routed {
		r.settled = r.net.Snapshot()
	}
}

// FollowCabling does ahead of time what the next plan would have to.
func (r *Routes) FollowCabling() { r.cabling.Of(r.net.Snapshot()) }

// ForgetCabling frees the snapshot that it was last followed to.
func (r *Routes) ForgetCabling() { r.cabling = subnet.Cabling{} }

// Reserve returns work that readies the memory of a cold fabric's first plan, or nil. It may run on any goroutine.
func (r *Routes) Reserve() func() {
	switches, top := 0, r.net.Snapshot().TopLID()
	for _, n := range r.net.Switches() {
		if switches++; n.Carrying() {
			return nil
		}
	}
	return func() { r.memory.Store(routing.NewMemory(switches, top)) }
}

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
	// Foreign means that the tables found in the fabric are not known to be weft's.
	Foreign bool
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
	next  *routing.Plan
	order *routing.Update
	goal  Goal
	// proven is what Routes.complete becomes.
	proven bool
	// excludes means that routes keep off some cables which work.
	excludes bool
	// unread holds the switches that this sweep has given up on, frozen those that the plan leaves alone,
	// and unknown those of them that it leaves out.
	unread, frozen, unknown []int32
	faults                  []subnet.Fault
}

// Plan works out the tables that the fabric should have.
func (r *Routes) Plan(s Switches, options routing.Options, goal Goal) (p Planned) {
	r.noteTops()
	unread := r.readTables(s)
	p.Lagging = len(r.failures) > 0 || r.unreachable
	if slices.ContainsFunc(unread, func(sw int32) bool { return r.strikes(sw) < frozenAfter }) {
		p.Unfinished = true
		return p
	}
	r.follow() // before a repair takes the entries of virtual ports for those of ports that have left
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
	case err == nil || cold:
	case goal == Repair:
		r.eventf("routing", "the routes in use cannot be repaired, so fresh ones replace them: %v", err)
		u, err = r.route(s, options, Reroute)
	default:
		p.Refused = fmt.Errorf("no fresh routes could be made, so those in use stay: %w", err)
		p.Faults = []subnet.Fault{{Kind: "routing", Severity: subnet.Error, Message: p.Refused.Error()}}
		u, err = r.route(s, options, Repair)
	}
	if err != nil {
		p.Faults = []subnet.Fault{{Kind: "routing", Severity: subnet.Incomplete, Message: "no routes were installed: " + err.Error()}}
		return p
	}
	u.unread, p.Foreign = unread, r.plan == nil && !u.next.Settled() && !r.recognises()
	p.Update, p.Fresh, p.Faults = u, u.goal != Repair, append(p.Faults, u.faults...)
	return p
}

// readTables learns the tables that are not known, and returns the switches that did not answer.
func (r *Routes) readTables(s Switches) (unread []int32) {
	var unknown []int32
	var astray []uint16
	defer func() { r.withdrawAstray(astray) }()
	maps.DeleteFunc(r.failures, func(sw int32, _ *failure) bool { return r.net.Nodes[sw] == nil || !r.net.Nodes[sw].IsSwitch() })
	r.unreachable = false
	for sw, n := range r.net.Switches() {
		switch {
		case r.read[sw] == n.Epoch && r.failures[sw] == nil && r.net.Tables[sw] != nil:
		case s.OutOfTouch(sw):
			r.unreachable = true
		case n.Switch.LinearTop() == 0 && r.failures[sw] == nil && r.net.Tables[sw] == nil:
			r.read[sw] = n.Epoch // it forwards nothing, so there is nothing to read
		default:
			unknown = append(unknown, sw)
		}
	}
	s.Step(switchstate.ReadLFT, unknown, nil, func(o *switchstate.Outcome) {
		if len(o.Faults) > 0 {
			r.fail(o.Switch)
			unread = append(unread, o.Switch)
			return
		}
		r.read[o.Switch] = r.net.Nodes[o.Switch].Epoch
		if astray = append(astray, o.Astray...); o.Unfollowed || r.net.Tables[o.Switch] == nil {
			delete(r.confirmed, o.Switch)
			r.exact = r.exact && !o.Unfollowed
		}
		if f := r.failures[o.Switch]; f != nil {
			f.unconfirmed = nil
		}
		switch old := r.net.Tables[o.Switch]; {
		case (old == nil) == (o.Row == nil) && old.Equal(o.Row):
			return
		case old != nil && r.failures[o.Switch] == nil:
			r.eventf("foreign_write", "the forwarding table of %s is not as it was written", r.net.Nodes[o.Switch].Name())
			r.altered[o.Switch] = cmp.Or(r.altered[o.Switch], old)
		default:
			r.exact, r.strangeTree = false, r.strangeTree || old == nil && r.net.Nodes[o.Switch].Carrying()
		}
		r.net.SetTable(o.Switch, o.Row)
	})
	return unread
}

// chooseRouter follows the routing options.
func (r *Routes) chooseRouter(options routing.Options) error {
	options.Workers = cmp.Or(options.Workers, cores.Count())
	if r.router != nil && reflect.DeepEqual(options, r.options) {
		return nil
	}
	router, err := routing.NewRouter(options)
	if err != nil {
		return err
	}
	r.router, r.options = router, options
	err = router.RestoreSLs(r.store.LoadSLs()...)
	if err != nil {
		r.eventf("routing", "the stored SLs cannot be used: %v", err)
	}
	return nil
}

// route makes fresh or repaired tables, proves them, and orders their installation.
func (r *Routes) route(s Switches, options routing.Options, goal Goal) (*Update, error) {
	err := r.chooseRouter(options)
	if err != nil {
		return nil, err
	}
	net, router, limits := r.net.Snapshot(), r.router, r.findLimits(s)
	u, excluded, installed := &Update{goal: goal, frozen: limits.switches(), unknown: limits.unknown}, r.links.Excluded(net), r.describe(s, limits)
	u.excludes = len(excluded) > 0
	var in routing.Installed
	memory := r.memory.Swap(nil)
	s.Compute(func() {
		in = installed()
		usable := linkpolicy.Without(in.Fabric, excluded)
		if goal == Repair {
			u.next, err = router.RepairAround(usable, r.asWritten(in))
		} else {
			u.next, err = router.PlanIn(usable, memory)
		}
	})
	if err != nil {
		return nil, err
	}
	if goal != Repair {
		s.Fill(u.next, r.switches())
	}
	if in.Plan == nil && u.next.VLs() > 1 { // that the routes are safe on its VLs does not show that they are on them
		carrying := slices.DeleteFunc(r.switches(), func(sw int32) bool { return !r.net.Nodes[sw].Carrying() || slices.Contains(u.frozen, sw) })
		s.Step(switchstate.CompareVLs, carrying, func(_ int32, job *switchstate.Job) { job.Plan = u.next },
			func(o *switchstate.Outcome) { in.OtherVLs = in.OtherVLs || o.OtherVLs })
	}
	var verdict routing.Verdict
	s.Compute(func() {
		if goal != Repair {
			u.next, err = router.Fit(u.next, in)
		}
		if err != nil {
			return
		}
		if verdict = u.next.Verify(u.next.Tables()); verdict.Refusal == nil {
			u.order = router.Order(u.next, in)
		}
	})
	if err := cmp.Or(err, verdict.Refusal); err != nil {
		return nil, err
	}
	u.proven, u.faults = verdict.BrokenHostRoutes == 0 && len(excluded)+len(u.frozen) == 0, r.announce(u, &verdict)
	return u, nil
}

// describe returns the calculation of what is in the fabric, which must have ended before the next begins.
func (r *Routes) describe(s Surroundings, l limits) func() routing.Installed {
	net := r.net.Snapshot()
	multicast, _ := s.Multicast()
	return func() routing.Installed {
		in := l.describe(net, &r.cabling)
		if r.slsKnown {
			in.Plan = r.plan
		}
		if multicast && r.settled != nil {
			in.Tree = r.settled.MulticastTree()
		}
		return in
	}
}

// asWritten undoes what others have changed, so that a repair restores it.
func (r *Routes) asWritten(in routing.Installed) routing.Installed {
	if len(r.altered) > 0 {
		in.Tables = slices.Clone(in.Tables)
	}
	for sw, row := range r.altered {
		if in.Tables[sw] != nil && !slices.ContainsFunc(in.Frozen, func(f routing.Frozen) bool { return f.Node == sw }) {
			in.Tables[sw] = row
		}
	}
	return in
}

func (r *Routes) switches() (all []int32) {
	for sw := range r.net.Switches() {
		all = append(all, sw)
	}
	return all
}

// announce logs what the engine has to say, and returns its warnings as standing faults.
func (r *Routes) announce(u *Update, verdict *routing.Verdict) (faults []subnet.Fault) {
	for _, note := range u.next.Notes() {
		if note.Warning {
			faults = append(faults, subnet.Fault{Kind: "routing", Message: note.Text})
		} else if u.goal != Repair || r.plan == nil || r.plan.Engine() != u.next.Engine() {
			r.eventf("routing", "%s", note.Text)
		}
	}
	for _, warning := range verdict.Warnings {
		faults = append(faults, subnet.Fault{Kind: "routing", Message: warning})
	}
	if stops := u.order.Stops(); stops > 0 {
		r.eventf("routing", "%d routes are stopped for a moment, since no order of writes avoids a credit loop otherwise", stops)
	}
	if broken := verdict.BrokenHostRoutes + verdict.BrokenSMRoutes; broken > 0 {
		faults = append(faults, subnet.Fault{Kind: "unrouted", Severity: subnet.Incomplete, Message: fmt.Sprintf(
			"%s leaves %d routes of hosts or of the manager undelivered", u.next.Engine(), broken)})
	}
	return faults
}
