package sweep

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/weft-sm/weft/internal/madio/smp"
	"github.com/weft-sm/weft/internal/policy"
	"github.com/weft-sm/weft/internal/sm/discovery"
	"github.com/weft-sm/weft/internal/sm/lid"
	"github.com/weft-sm/weft/internal/sm/linkpolicy"
	"github.com/weft-sm/weft/internal/sm/pkeys"
	"github.com/weft-sm/weft/internal/sm/routestate"
	"github.com/weft-sm/weft/internal/sm/switchstate"
	"github.com/weft-sm/weft/internal/subnet"
	"github.com/weft-sm/weft/internal/telemetry/status"
)

// Actors is the rest of the daemon, as a sweep sees it. Its methods may suspend the sweep.
type Actors interface {
	Fanout(smp.Priority) smp.Fanout
	// Elect returns nil if this manager is master, and otherwise why not.
	Elect(*subnet.Subnet) error
	// Spawn gives every owner of ports an actor, and stops those of nodes that have left.
	Spawn(*subnet.Subnet)
	// Delegate has switch actors do a job each, at most limit at a time, and passes on each outcome.
	Delegate(switches []int32, limit int, job func(sw int32) switchstate.Job, done func(*switchstate.Outcome))
	// Compute runs a long calculation without holding up the sweeper's mailbox.
	Compute(func())
	// Publish shows the master's snapshot to the SA, to multicast and to operators.
	Publish(*subnet.Subnet, *policy.Policy)
	// MembersRestored reports whether the SA already knows the hosts' groups.
	MembersRestored() bool
	// Urgent reports whether a repair waits for this sweep to end.
	Urgent() bool
}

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
	// restoredEpoch is the last of the ports that were there when the SA loaded its database, or 0.
	restoredEpoch uint32
	// Blocks and Ports count the LFT blocks and the ports' settings that have been written.
	Blocks, Ports int
}

// NewTerm returns a term that knows nothing of the fabric.
func NewTerm(actors Actors, s *status.Status, store *Store, links *linkpolicy.Links) *Term {
	net := subnet.NewDraft()
	return &Term{
		Actors: actors, status: s, store: store, links: links,
		net: net, explorer: discovery.NewExplorer(net), routes: routestate.New(net, links, s.Eventf),
		faults: faults{steps: map[uint64]*stepFaults{}},
	}
}

// Net is the subnet as now known. It changes while a sweep runs.
func (t *Term) Net() *subnet.Subnet { return &t.net.Subnet }

// Survey returns the survey of the installed routes, which may run on any goroutine.
func (t *Term) Survey() func() []subnet.Fault { return t.routes.Survey() }

// A phase is the work on one, which reads the state and never changes it.
type phase struct {
	*Term
	Sweep
	Fabric
}

// Run carries out the phase that a state has reached, and returns its result.
func (t *Term) Run(s State) Event {
	p := &phase{t, s.Running, s.Fabric}
	switch p.Phase {
	case Discover:
		return p.discover()
	case Elect:
		return p.elect()
	case AssignLIDs:
		return p.assignLIDs()
	case WritePKeys:
		p.writePKeys()
	case Address:
		if p.First {
			p.publish() // hosts of a running fabric turn to this SA as soon as they have its LID
		}
		p.each(switchstate.Address)
	case Route:
		planned := t.routes.Plan(p, p.Policy.Routing, p.Routing)
		t.faults.routing = planned.Faults
		return planned
	case Program:
		return p.program()
	case Activate:
		p.publish() // the SA knows a port before its host can ask
		p.each(switchstate.Arm)
		// A host asks the SA as soon as its port is Active, so the way there opens first.
		p.each(switchstate.ActivateTrunks)
		p.each(switchstate.ActivateHosts)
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
	changes, err := p.explorer.Explore(p.Fanout(p.priority()), p.Scope, p.store.keysToTry(p.Policy.Config), !p.First)
	if err != nil {
		return Discovered{Err: err}
	}
	if changes.Cabling {
		p.Spawn(p.net.Snapshot())
	}
	p.links.NoteLosses(changes.Lost, time.Now())
	// A cable that flaps on while it is held must neither cause a rebalance nor put one off for ever.
	newPaths := changes.Restarted || slices.ContainsFunc(changes.Added, p.links.Usable)
	lost := slices.ContainsFunc(changes.Lost, func(l discovery.Loss) bool { return l.BetweenSwitches && p.links.Usable(l.Cable) })
	return Discovered{Changes: changes, Nodes: len(p.net.Nodes), NewPaths: newPaths, Recabled: newPaths || lost}
}

func (p *phase) elect() Elected {
	if err := p.Actors.Elect(p.net.Snapshot()); err != nil {
		// Operators see the fabric with the LIDs that its master gave out.
		for e, port := range p.net.EndPorts() {
			if first, lmc := port.Info.LID(), port.Info.LMC(); lid.Legal(first, lmc) {
				p.net.SetLID(e, first, lmc)
			}
		}
		p.status.Publish(p.net.Snapshot())
		return Elected{NotMaster: err}
	}
	if p.First && p.MembersRestored() {
		p.restoredEpoch = p.net.LastEpoch()
	}
	return Elected{OtherEngine: p.store.engineChanged(p.Policy.Config)}
}

func (p *phase) assignLIDs() Assigned {
	c := p.Policy.Config
	changed, faults := lid.Assign(p.net, p.store.lids, lid.Rules{
		LMC: c.LMC, EnhancedPort0LMC: c.LMCESP0, PreferBook: c.HonorGUID2LIDFile, Afresh: c.ReassignLIDs && p.First,
	})
	p.faults.lids = faults
	result := Assigned{Local: slices.Contains(changed, p.net.Local), LIDsShort: len(faults) > 0}
	for _, e := range changed {
		result.Switches = append(result.Switches, p.net.Owner(e))
	}
	// Both are on disk before any port is told, so that a crash cannot lose them.
	p.store.saveLIDs()
	result.MKeyUnstored = !p.store.saveMKeys(p.Net(), c.MKey)
	return result
}

func (p *phase) writePKeys() {
	p.each(switchstate.ReadPKeys)
	plan := pkeys.NewPlan(p.Net(), p.switches(), p.Policy.Partitions, p.store.marks)
	p.store.saveMarks()
	writes, faults := plan.Writes(), plan.Faults
	p.Step(switchstate.WritePKeys, slices.Sorted(maps.Keys(writes)), func(sw int32, job *switchstate.Job) { job.PKeys = writes[sw] }, func(o *switchstate.Outcome) {
		faults[o.Switch] = append(faults[o.Switch], o.Faults...)
	})
	plan.Conclude(p.net)
	for _, sw := range p.switches() {
		p.faults.record(p.net.Nodes[sw], switchstate.WritePKeys, faults[sw])
	}
}

// program installs the routes, and then the tables that map SLs to VLs.
func (p *phase) program() Event {
	if p.Planned.Update == nil {
		p.each(switchstate.WriteQoS)
		return Configured{}
	}
	installed := p.routes.Install(p, p.Planned.Update)
	if installed.Done {
		p.store.saveEngine(p.Policy.Config)
	}
	p.Switches, p.AllSwitches = slices.Concat(p.Switches, installed.Ready), p.AllSwitches || installed.UsesVLs
	p.each(switchstate.WriteQoS)
	return installed
}

func (p *phase) publish() {
	p.routes.Describe(p.Routed())
	p.Publish(p.net.Snapshot(), p.Policy)
}

// switches lists those that the sweep has to configure.
func (p *phase) switches() []int32 {
	if p.AllSwitches {
		return p.net.Owners()
	}
	sorted := slices.Compact(slices.Sorted(slices.Values(p.Switches)))
	return slices.DeleteFunc(sorted, func(i int32) bool { return !p.net.IsOwner(i) })
}

func (p *phase) each(step switchstate.Step) { p.Step(step, p.switches(), nil, nil) }

// Step has switches take a step, and enters what they report. The functions may be nil.
func (p *phase) Step(step switchstate.Step, switches []int32, complete func(sw int32, job *switchstate.Job), done func(*switchstate.Outcome)) {
	if len(switches) == 0 {
		return
	}
	common := switchstate.Job{
		Step: step, Priority: p.priority(), Net: p.net.Snapshot(), Policy: p.Policy, Plan: p.routes.Installed(),
		SetMKey: !p.MKeyUnstored, RestoredEpoch: p.restoredEpoch,
	}
	// Enough to fill the window, yet so few that they neither crowd the other actors out nor hold much memory.
	atOnce := max(256, 2*p.Policy.Config.MaxWireSMPs)
	if step == switchstate.FillRow {
		atOnce = cmp.Or(p.Policy.Config.RoutingWorkers, atOnce)
	}
	p.Delegate(switches, atOnce, func(sw int32) switchstate.Job {
		job := common
		if complete != nil {
			complete(sw, &job)
		}
		return job
	}, func(o *switchstate.Outcome) {
		p.net.Apply(o.Switch, &o.Report)
		p.faults.record(p.net.Nodes[o.Switch], step, o.Faults)
		p.Blocks, p.Ports = p.Blocks+o.Blocks, p.Ports+len(o.Ports)
		if done != nil {
			done(o)
		}
	})
}

// OutOfTouch reports whether a switch is silent or lies behind one that is.
func (p *phase) OutOfTouch(sw int32) bool { return p.explorer.OutOfTouch(sw) }
