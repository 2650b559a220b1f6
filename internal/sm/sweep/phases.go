package sweep

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/madio/smp"
	"github.com/weft-sm/weft/internal/policy"
	"github.com/weft-sm/weft/internal/policy/config"
	"github.com/weft-sm/weft/internal/sm/discovery"
	"github.com/weft-sm/weft/internal/sm/lid"
	"github.com/weft-sm/weft/internal/sm/linkpolicy"
	"github.com/weft-sm/weft/internal/sm/pkeys"
	"github.com/weft-sm/weft/internal/sm/routestate"
	"github.com/weft-sm/weft/internal/sm/switchstate"
	"github.com/weft-sm/weft/internal/subnet"
	"github.com/weft-sm/weft/internal/telemetry/status"
	"github.com/weft-sm/weft/routing"
)

// Actors is the rest of the daemon, as a sweep sees it. Its methods may suspend the sweep.
type Actors interface {
	Fanout(smp.Priority) smp.Fanout
	// LocalGUID is that of the manager's port.
	LocalGUID() uint64
	// Elect returns nil if this manager is master, and otherwise why not.
	Elect(*subnet.Subnet) error
	// Spawn gives every owner of ports an actor, and stops those of nodes that have left.
	Spawn(*subnet.Subnet)
	// Delegate has switch actors do a job each, at most limit at a time, and passes on each outcome.
	Delegate(switches []int32, limit int, job func(sw int32) switchstate.Job, done func(*switchstate.Outcome))
	// Tell gives switch actors a job whose outcome nobody needs.
	Tell(switches []int32, job switchstate.Job)
	// Compute runs a long calculation without holding up the sweeper's mailbox.
	Compute(func())
	// Beside starts work that nothing waits for.
	Beside(func())
	// Publish shows the master's snapshot to the SA, to multicast and to operators.
	Publish(*subnet.Subnet, *policy.Policy)
	// Serve has the SA serve a fabric, and returns a test for the ports whose registrations it has.
	Serve(*subnet.Subnet) (registered func(guid uint64) bool)
	// Repath tells the SA's subscribers that SLs have changed.
	Repath()
	// Multicast reports whether any group has a member, and the tree in the MFTs if it is known to be the only one.
	Multicast() (used bool, sole *routing.MulticastTree)
	// Urgent reports whether a repair waits for this sweep to end, and Awaited whether anything does.
	Urgent() bool
	Awaited() bool
}

// promptSweep is too short a time for another manager to have taken over.
const promptSweep = 500 * time.Millisecond

// A Term is what the sweeper knows of the fabric, from its discovery until it is forgotten.
type Term struct {
	Actors
	status *status.Status
	store  *Store
	links  *linkpolicy.Links

	net      *subnet.Draft
	explorer *discovery.Explorer
	routes   *routestate.Routes
	faults   faults
	keys     *pkeys.Planner
	// toggles are as the last discovery found them, and toggled means that this sweep has carried one out.
	toggles linkpolicy.Toggles
	toggled bool
	// Written and Ports count the LFT blocks and the ports' settings that the sweep has written.
	Written, Ports int
}

// NewTerm returns a term that knows nothing of the fabric.
func NewTerm(actors Actors, s *status.Status, store *Store, links *linkpolicy.Links) *Term {
	net := subnet.NewDraft()
	links.Recall()
	return &Term{
		Actors: actors, status: s, store: store, links: links,
		net: net, explorer: discovery.NewExplorer(net), routes: routestate.New(net, links, store, store.shared, s.Eventf),
		keys: pkeys.NewPlanner(store.marks.byGUID, &store.kept), faults: faults{steps: map[uint64]*stepFaults{}},
	}
}

// Net is the subnet as now known. It changes while a sweep runs.
func (t *Term) Net() *subnet.Subnet { return &t.net.Subnet }

// Survey returns the survey of the installed routes, which may run on any goroutine.
func (t *Term) Survey(s *State) func() []subnet.Fault { return t.routes.Survey(!s.Rebalancing()) }

// Propose returns the calculation of a proposal, which may run on any goroutine.
func (t *Term) Propose(purpose Purpose) func() Proposed {
	prepare := t.routes.Rebalance
	if purpose == Fit {
		prepare = t.routes.FitJobs
	}
	calculate := prepare(t)
	return func() Proposed {
		proposal, err := calculate()
		if err != nil || proposal.Done() {
			proposal = nil
		}
		return Proposed{purpose, proposal, err}
	}
}

// A phase is the work on one, which reads the state and never changes it.
type phase struct {
	*Term
	Sweep
	Fabric
	checks switchstate.Checks
}

// Run carries out the phase that a state has reached, and returns what came of it.
func (t *Term) Run(s State) []Event {
	p := &phase{Term: t, Sweep: s.Running, Fabric: s.Fabric}
	result := p.run()
	return []Event{Checked(p.checks), result}
}

func (p *phase) run() Event {
	switch p.Phase {
	case Discover:
		return p.discover()
	case Elect:
		return p.elect()
	case ReadVPorts:
		return p.readVPorts()
	case StartVPorts:
		return p.startVPorts()
	case AssignLIDs:
		return p.assignLIDs()
	case WritePKeys:
		return p.writePKeys()
	case Address:
		if p.First {
			p.publish() // hosts of a running fabric turn to this SA as soon as they have its LID
		}
		p.each(switchstate.Address)
	case Route:
		planned := p.plan()
		if planned.Update != nil || planned.Faults != nil {
			p.faults.routing = planned.Faults
		}
		if planned.Update != nil && !p.checks.Strayed {
			p.routes.Intend(planned.Update) // here, so that this phase's time is all that the first write waits for
		}
		return planned
	case Program:
		return p.program()
	case Activate:
		p.publish() // the SA knows a port before its host can ask
		p.each(switchstate.Arm)
		if p.First { // every node changes in each step, and readers would keep a third copy alive
			p.publish()
		}
		// A host asks the SA as soon as its port is Active, so the way there opens first.
		p.each(switchstate.ActivateTrunks)
		p.publish() // multicast may use them now
		p.each(switchstate.ActivateHosts)
		p.toggle()
	case Report:
		return p.report()
	}
	return Configured{}
}

func (p *phase) priority() smp.Priority {
	if p.Trapped.IsZero() || p.First {
		return smp.Bulk
	}
	return smp.Repair
}

func (p *phase) discover() Discovered {
	p.store.mkeys.Use(p.Policy.Config.MKeys(), p.Policy.Config.MKeyLookup)
	p.explorer.Shunned, p.toggles = p.links.Off(), linkpolicy.Toggles{}
	wasIsolated := !p.First && p.net.Isolated()
	changes, err := p.explore()
	p.store.saveMKeys()
	if err != nil {
		return Discovered{Err: err}
	}
	p.status.SetFaults("devices", p.explorer.Warnings())
	p.faults.forgetRestarts(p.Scope)
	if p.Policy.Config.FDR10 != config.LeaveFDR10 {
		p.explorer.ReadFDR10(p.Fanout(p.priority()), changes.Examined)
	}
	if changes.Cabling {
		p.Spawn(p.net.Snapshot())
	}
	p.links.Observe(p.net.Snapshot(), &changes, time.Now())
	verdict := p.links.Review(p.Policy.Config, time.Now())
	held := p.findToggles(&changes) || verdict.Held
	retrained := func(l discovery.Loss) bool {
		node, found := p.net.Find(l.GUIDs[0])
		return l.BetweenSwitches && found && p.net.IsTrunk(subnet.End{Node: node, Port: l.Ports[0]}) && p.links.Usable(l.Cable)
	}
	newPaths := changes.Restarted || verdict.Released || slices.ContainsFunc(changes.Added, p.links.Usable) || slices.ContainsFunc(changes.Lost, retrained)
	blocks := 0
	for _, n := range p.net.Switches() {
		blocks += int(p.net.TopLID())/mad.LFTBlockSize + 4*len(n.Ports)
	}
	return Discovered{Changes: changes, Rejoined: wasIsolated && !p.net.Isolated(), Nodes: len(p.net.Nodes), Blocks: blocks, NewPaths: newPaths, Held: held}
}

// plan gives up holds before it accepts routes that leave a host out.
func (p *phase) plan() routestate.Planned {
	planned := p.routes.Plan(p, p.Policy.Routing, p.Routing)
	for _, all := range []bool{false, true} {
		if !slices.ContainsFunc(planned.Faults, incomplete) || !p.links.Relent(all, p.Policy.Config, time.Now()) {
			break
		}
		planned = p.routes.Plan(p, p.Policy.Routing, max(p.Routing, routestate.Repair))
	}
	return planned
}

// explore fails for a fabric that depends on planarized ports. One that this manager has run goes on without new ones.
func (p *phase) explore() (discovery.Changes, error) {
	each, keys := p.Fanout(p.priority()), discovery.Keys{History: p.store.mkeys, Local: p.LocalGUID()}
	if p.First && p.store.engine == nil {
		if err := discovery.Scout(each, keys); err != nil {
			return discovery.Changes{}, err
		}
	}
	changes, err := p.explorer.Explore(each, p.Scope, keys, !p.First)
	if p.First && err == nil {
		err = cmp.Or(changes.Planarized, p.unheardNeighbour())
	}
	return changes, err
}

// unheardNeighbour keeps a manager whose link is up from taking lost SMPs for a fabric that has no other.
func (p *phase) unheardNeighbour() error {
	for _, fault := range p.explorer.Faults {
		if p.net.Isolated() && fault.Kind == "unresponsive" {
			return fmt.Errorf("%w: %s", ErrUnheard, fault.Message)
		}
	}
	return nil
}

func (p *phase) elect() Elected {
	err := p.Actors.Elect(p.net.Snapshot())
	if err != nil {
		// Operators see the fabric with the LIDs that its master gave out.
		for e, port := range p.net.EndPorts() {
			if first, lmc := port.Info.LID(), port.Info.LMC(); lid.Legal(first, lmc) {
				p.net.SetLID(e, first, lmc)
			}
		}
		p.status.Publish(p.net.Snapshot())
		return Elected{NotMaster: err}
	}
	if p.First {
		registered := p.Serve(p.Net())
		for e, port := range p.net.EndPorts() {
			if port.Info.State() == mad.Active && registered(port.GUID) {
				p.net.EditPort(e).Registered = true
			}
		}
	}
	return Elected{OtherEngine: p.store.engineChanged(p.Policy.Config)}
}

func (p *phase) assignLIDs() Assigned {
	c := p.Policy.Config
	changed, faults := lid.Assign(p.net, p.store.lids.byGUID, lid.Rules{
		LMC: c.LMC, EnhancedPort0LMC: c.LMCESP0, PreferBook: c.HonorGUID2LIDFile, Afresh: c.ReassignLIDs && p.First,
		Virtual: p.store.vports.byGUID,
	})
	if p.faults.lids = faults; p.Virtual {
		p.assignVirtualLIDs(nil)
	}
	result := Assigned{Local: slices.Contains(changed, p.net.Local), LIDsShort: len(faults) > 0}
	for _, e := range changed {
		result.Switches = append(result.Switches, p.net.Owner(e))
	}
	// Both are on disk before any port is told, so that a crash cannot lose them.
	p.store.saveLIDs()
	p.store.mkeys.Use(c.MKeys(), c.MKeyLookup)
	p.store.mkeys.Prepare(p.Net())
	result.MKeyUnstored = !p.store.saveMKeys()
	if p.First {
		if reserve := p.routes.Reserve(); reserve != nil {
			p.Beside(reserve) // the next phases wait for the wire
		}
	}
	return result
}

// program installs the routes, and then the tables that map SLs to VLs.
func (p *phase) program() Event {
	if p.Planned.Update == nil && (p.Proposal == nil || !p.Routed()) {
		p.writeQoS()
		return Configured{}
	}
	for _, own := range p.faults.steps {
		own[switchstate.StopMulticast] = nil // each update has its own need of that step
	}
	var installed routestate.Installed
	if p.Planned.Update == nil {
		installed = p.routes.Improve(p, p.Proposal)
	} else {
		installed = p.routes.Install(p, p.Planned.Update)
	}
	if !p.Foreign {
		p.routes.Claim()
	}
	if installed.Done {
		p.store.saveEngine(p.Policy.Config)
	}
	p.explorer.RecheckAdaptive(p.Fanout(p.priority()), installed.Ready)
	p.status.SetFaults("devices", p.explorer.Warnings())
	p.Switches, p.AllSwitches = slices.Concat(p.Switches, installed.Ready), p.AllSwitches || installed.UsesVLs || installed.First
	p.writeQoS()
	if installed.UsesVLs && installed.Done {
		p.each(switchstate.Address) // for the SL to the manager
	}
	return installed
}

// writeQoS waits for a switch's plan if an earlier master's routes may depend on the SL-to-VL tables that there are.
func (p *phase) writeQoS() {
	unplanned := func(sw int32) bool {
		return p.mayUseVLs() && (p.routes.Installed() == nil || slices.Contains(p.routes.Unplanned, sw))
	}
	if !p.checks.Strayed {
		p.Step(switchstate.WriteQoS, slices.DeleteFunc(p.switches(), unplanned), nil, nil)
	}
}

func (p *phase) mayUseVLs() bool { return p.Policy.QoS.FreeSLBits() != 0x0f }

// ResetsVLs reports whether a plan on one VL replaces SL-to-VL tables on which an earlier master may have relied.
func (p *phase) ResetsVLs() bool { return p.mayUseVLs() && p.Policy.Config.QoS }

func (p *phase) publish() {
	p.routes.Describe(p.Routed())
	p.Publish(p.net.Snapshot(), p.Policy)
	if p.First { // every node changes, and neither memory nor the first repair is to pay for that
		p.links.Observe(p.net.Snapshot(), &discovery.Changes{}, time.Now())
		p.routes.ForgetCabling()
	}
}

// AnnounceSLs publishes the plan whose SLs are now in force, and tells subscribers to ask again.
func (p *phase) AnnounceSLs() {
	p.Unfinished = true
	p.publish()
	p.Repath()
}

// switches lists those that the sweep has to configure.
func (p *phase) switches() []int32 {
	if p.AllSwitches {
		return p.net.Owners()
	}
	sorted := slices.Compact(slices.Sorted(slices.Values(p.Switches)))
	return slices.DeleteFunc(sorted, func(i int32) bool { return !p.net.IsOwner(i) })
}

// each has the sweep's switches take a step, unless an earlier one may have reached the wrong device.
func (p *phase) each(step switchstate.Step) {
	if !p.checks.Strayed {
		p.Step(step, p.switches(), nil, nil)
	}
}

// Fill has each switch's actor fill its row of a plan. An answer from each would cost half as much again, so it
// waits only for the last. The plan itself fills any row that is missing when it is needed.
func (p *phase) Fill(plan *routing.Plan, switches []int32) {
	last := max(len(switches)-1, 0)
	p.Tell(switches[:last], switchstate.Job{Step: switchstate.FillRow, Plan: plan})
	p.Step(switchstate.FillRow, switches[last:], func(_ int32, job *switchstate.Job) { job.Plan = plan }, nil)
}

// Step has switches take a step, and enters what they report. The functions may be nil.
func (p *phase) Step(step switchstate.Step, switches []int32, complete func(sw int32, job *switchstate.Job), done func(*switchstate.Outcome)) {
	if len(switches) == 0 {
		return
	}
	common := switchstate.Job{
		Step: step, Priority: p.priority(), Net: p.net.Snapshot(), Policy: p.Policy, Plan: p.routes.Installed(),
		MKeyStored: !p.MKeyUnstored, Off: p.toggles.Off,
	}
	// Enough to fill the window, yet so few that they neither crowd the other actors out nor hold much memory.
	atOnce := max(256, 2*p.Policy.Config.MaxWireSMPs)
	p.Delegate(switches, atOnce, func(sw int32) switchstate.Job {
		job := common
		// Until the routes are those for the present cables, an old entry could send packets round in a circle.
		job.HoldTrunks = p.keys.HoldTrunks || !p.Routed() || slices.Contains(p.routes.Held, sw)
		// Without a discovery, nothing has shown that the fabric is still this manager's.
		job.Late = p.First || p.Scope.Empty() || time.Since(p.Began) > promptSweep
		if complete != nil {
			complete(sw, &job)
		}
		return job
	}, func(o *switchstate.Outcome) {
		p.net.Apply(o.Switch, &o.Report)
		p.faults.record(p.net.Nodes[o.Switch], step, o.Faults)
		p.Written, p.Ports = p.Written+o.Blocks, p.Ports+len(o.Ports)
		p.checks.Strayed, p.checks.Unchecked = p.checks.Strayed || o.Strayed, p.checks.Unchecked || o.Unchecked
		p.checks.Recabled = p.checks.Recabled || o.Recabled
		if o.Changed {
			p.faults.changed.Add(p.net.Nodes[o.Switch].Info.GUID(), discovery.Poll)
		}
		if done != nil {
			done(o)
		}
	})
}

// OutOfTouch reports whether a switch is silent or lies behind one that is.
func (t *Term) OutOfTouch(sw int32) bool { return t.explorer.OutOfTouch(sw) }
