// Package sweep is the work of the sweeper: it takes the fabric from what it is to what the policy
// asks, in named phases, one at a time. Each phase does only what the changes found call for, so
// the same steps bring up a cold fabric, repair one cable and apply a new partition file.
package sweep

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/weft-sm/weft/internal/madio/smp"
	"github.com/weft-sm/weft/internal/policy"
	"github.com/weft-sm/weft/internal/sm/discovery"
	"github.com/weft-sm/weft/internal/sm/lid"
	"github.com/weft-sm/weft/internal/sm/switchstate"
	"github.com/weft-sm/weft/internal/subnet"
	"github.com/weft-sm/weft/internal/telemetry/status"
)

// A Crew is the rest of the daemon, as a sweep sees it. Its methods may suspend the sweep.
type Crew interface {
	// Phase starts a phase, which must end within its deadline.
	Phase(name string, deadline time.Duration)
	Fanout(smp.Priority) smp.Fanout
	// Elect returns nil if this manager is master, and otherwise why not.
	Elect(*subnet.Subnet) error
	// Staff gives every keeper an actor, and stops those of nodes that have left.
	Staff(*subnet.Subnet)
	// Delegate has keepers do a job, at most limit at a time, and passes on each outcome.
	Delegate(job *switchstate.Job, keepers []int32, limit int, done func(*switchstate.Outcome))
	// Compute runs a long calculation without holding up the sweeper's mailbox.
	Compute(func())
	// Publish shows a view to the SA and to operators.
	Publish(*subnet.Subnet, *policy.Policy)
	// MembersRestored reports whether the SA already knows the hosts' groups.
	MembersRestored() bool
	// Urgent reports whether a repair waits for this sweep to end.
	Urgent() bool
}

// A Term is what the sweeper knows from becoming master until it stops being one.
type Term struct {
	crew   Crew
	board  *status.Status
	store  *Store
	avoids *Avoids

	net      *subnet.Draft
	explorer *discovery.Explorer
	master   bool
	// policy is the last one that every keeper was given.
	policy *policy.Policy
	// mkeyStored means that the configured M_Key is on disk, and so may be set.
	mkeyStored bool
	// restoredEpoch is the last of the ports that were there when the SA loaded its database, or 0.
	restoredEpoch uint32
	routes        routes
	trouble       trouble
}

// NewTerm returns a term that knows nothing of the fabric.
func NewTerm(crew Crew, b *status.Status, store *Store, avoids *Avoids) *Term {
	net := subnet.NewDraft()
	return &Term{crew: crew, board: b, store: store, avoids: avoids, net: net, explorer: discovery.NewExplorer(net)}
}

// Net is the subnet as now known. It changes while a sweep runs.
func (t *Term) Net() *subnet.Subnet { return &t.net.Subnet }

// A Result is what a sweep came to.
type Result struct {
	// Err is nil if every linked port is Active.
	Err error
	// Refused says why fresh routes were asked for in vain.
	Refused error
	// Master is false if the sweep stopped before it configured anything. The term is then over.
	Master bool
	// Retry holds the parts of the fabric that failed, and is nil if trying again cannot help.
	Retry *Request
	// FreshTrouble means that Retry holds a part that was well before.
	FreshTrouble bool
	// Changed means that the fabric or its tables did.
	Changed bool
	// Rerouted means that a plan was installed, Fresh that it is not a mended one,
	// and NewSLs that it puts some pairs on other SLs.
	Rerouted, Fresh, NewSLs bool
	// Recabled means that a cable between switches came or went.
	Recabled bool
	// Unbalanced means that there are cables that fresh routes would use better.
	Unbalanced bool
	Blocks     int
}

// ErrNotMaster is wrapped by the error of a sweep that found another manager in charge.
var ErrNotMaster = errors.New("this manager is not master, and changes nothing")

// A sweep is one run through the phases.
type sweep struct {
	*Term
	Result
	*Request
	changes  discovery.Changes
	wanted   *policy.Policy
	priority smp.Priority
	// first is set in the sweep that makes this manager master.
	first bool
	// newPaths is set if fresh routes could use cables or switches that the present ones do not.
	newPaths bool
	// touched holds the keepers that may have something to do.
	touched map[int32]bool
	// failedNow holds the switches whose tables this sweep has given up on.
	failedNow map[int32]bool
}

// Run makes one sweep.
func (t *Term) Run(request *Request, wanted *policy.Policy) Result {
	s := &sweep{Term: t, Request: request, wanted: wanted, first: !t.master, priority: smp.Repair}
	s.touched, s.failedNow = map[int32]bool{}, map[int32]bool{}
	if s.first {
		request.Scope.All = discovery.Everything
	}
	if request.Trapped.IsZero() || s.first {
		s.priority = smp.Bulk
	}
	t.board.BeginSweep(request.kind(), request.Cause())
	if s.Err = s.discover(); s.Err != nil {
		return s.Result
	}
	if s.Err = s.elect(); s.Err != nil {
		return s.Result
	}
	s.assignLIDs()
	s.writeKeys()
	s.address()
	s.program(s.route())
	s.activate()
	s.conclude()
	return s.Result
}

// phase starts a phase whose deadline allows for slow hardware and for loss.
func (s *sweep) phase(name string) {
	deadline := time.Minute + time.Duration(len(s.net.Nodes))*20*time.Millisecond
	if len(s.net.Nodes) == 0 {
		deadline = 15 * time.Minute // the fabric may be the largest there is
	}
	s.crew.Phase(name, deadline)
}

func (s *sweep) discover() (err error) {
	if s.Scope.Empty() {
		return nil
	}
	s.phase("discover")
	s.changes, err = s.explorer.Explore(s.crew.Fanout(s.priority), s.Scope, s.store.keysToTry(s.wanted.Config), s.master)
	if err != nil {
		return err
	}
	maps.Copy(s.touched, s.changes.Examined)
	s.avoids.noteLosses(s.changes.Lost, time.Now())
	// A cable that flaps on while it is held must neither cause a rebalance nor put one off for ever.
	s.newPaths = s.changes.Restarted || slices.ContainsFunc(s.changes.Added, s.avoids.usable)
	s.Recabled = s.newPaths || slices.ContainsFunc(s.changes.Lost, func(l discovery.Loss) bool {
		return l.BetweenSwitches && s.avoids.usable(l.Cable)
	})
	if s.Changed = s.changes.Cabling || len(s.changes.Lost) > 0; s.Changed && s.kind() == "light" {
		s.board.SetSweepKind("repair")
	}
	return nil
}

func (s *sweep) elect() error {
	if s.first || s.Elect || s.changes.Managers {
		s.phase("elect")
		if err := s.crew.Elect(s.net.Snapshot()); err != nil {
			s.showAsFound()
			return fmt.Errorf("%w: %w", ErrNotMaster, err)
		}
	}
	if s.master, s.Master = true, true; s.first && s.crew.MembersRestored() {
		s.restoredEpoch = s.net.LastEpoch()
	}
	if s.changes.Cabling {
		s.crew.Staff(s.net.Snapshot())
		s.trouble.forgetAbsent(s.Net())
	}
	if s.wanted != s.policy {
		s.touchAll()
	}
	for keeper := range s.trouble.restarted {
		s.touched[keeper] = true
	}
	return nil
}

// showAsFound publishes a fabric that another manager runs, with the LIDs that it gave out.
func (s *sweep) showAsFound() {
	for e, p := range s.Net().EndPorts() {
		if first, lmc := p.Info.LID(), p.Info.LMC(); lid.Legal(first, lmc) {
			s.net.SetLID(e, first, lmc)
		}
	}
	s.board.Publish(s.net.Snapshot())
}

func (s *sweep) touchAll() {
	for _, keeper := range s.net.Owners() {
		s.touched[keeper] = true
	}
}

func (s *sweep) assignLIDs() {
	c := s.wanted.Config
	if !s.changes.NewEndPorts && s.wanted == s.policy && s.mkeyStored && (len(s.trouble.lids) == 0 || !s.changes.Cabling) {
		s.store.flush()
		return
	}
	s.phase("lids")
	var changed []subnet.End
	changed, s.trouble.lids = lid.Assign(s.net, s.store.lids, lid.Rules{
		LMC: c.LMC, EnhancedPort0LMC: c.LMCESP0, PreferBook: c.HonorGUID2LIDFile, Afresh: c.ReassignLIDs && s.first,
	})
	for _, e := range changed {
		s.touched[s.net.Owner(e)], s.routes.stale = true, true
	}
	if slices.Contains(changed, s.net.Local) {
		s.touchAll()
	}
	// Both are on disk before any port is told, so that a crash cannot lose them.
	s.store.saveLIDs()
	if stored := s.store.saveMKeys(s.Net(), c.MKey); stored != s.mkeyStored {
		s.mkeyStored = stored
		s.touchAll()
	}
}

func (s *sweep) writeKeys() {
	if len(s.touched) > 0 {
		s.phase("pkeys")
		s.step(switchstate.WriteKeys, s.touchedKeepers())
		s.store.saveMarks()
	}
}

func (s *sweep) address() {
	if len(s.touched) == 0 {
		return
	}
	s.phase("address")
	if s.first {
		// Hosts of a running fabric turn to this SA as soon as they have its LID.
		s.publish()
	}
	s.step(switchstate.Address, s.touchedKeepers())
}

func (s *sweep) activate() {
	if len(s.touched) == 0 {
		return
	}
	s.phase("activate")
	s.publish() // the SA knows a port before its host can ask
	s.step(switchstate.Arm, s.touchedKeepers())
	// A host asks the SA as soon as its port is Active, so the way there opens first.
	s.step(switchstate.ActivateTrunks, s.touchedKeepers())
	s.step(switchstate.ActivateHosts, s.touchedKeepers())
}

func (s *sweep) conclude() {
	s.policy = s.wanted
	s.publish()
	if s.first {
		s.routes.cabling.Of(s.net.Snapshot()) // every node has changed, which the first repair is not to pay for
	}
	s.reportTrouble()
	if s.Err == nil && s.mkeyStored {
		s.store.forgetFormerMKeys()
	}
}

func (s *sweep) publish() {
	r := &s.routes
	routed := r.plan != nil && !r.stale && !r.unfinished
	s.net.SetPlan(r.plan, routed, routed && r.exact && r.complete)
	s.crew.Publish(s.net.Snapshot(), s.wanted)
}

// touchedKeepers lists the touched nodes that still have an actor.
func (s *sweep) touchedKeepers() []int32 {
	keepers := slices.Sorted(maps.Keys(s.touched))
	return slices.DeleteFunc(keepers, func(i int32) bool { return !s.net.IsOwner(i) })
}

func (s *sweep) job(step switchstate.Step) *switchstate.Job {
	return &switchstate.Job{
		Step: step, Priority: s.priority, Net: s.net.Snapshot(), Policy: s.wanted, Marks: s.store.marks,
		Plan: s.routes.plan, SetMKey: s.mkeyStored, RestoredEpoch: s.restoredEpoch,
		RereadKeys: s.Scope.All == discovery.Everything,
	}
}

// step has keepers take a step, and enters what they report.
func (s *sweep) step(step switchstate.Step, keepers []int32) {
	s.crew.Delegate(s.job(step), keepers, s.atOnce(), func(o *switchstate.Outcome) { s.enter(step, o) })
}

// atOnce is how many keepers send at a time: enough to fill the window, yet few enough that
// they neither crowd the other actors off the processors nor hold much memory.
func (s *sweep) atOnce() int { return max(256, 2*s.wanted.Config.MaxWireSMPs) }

func (s *sweep) enter(step switchstate.Step, o *switchstate.Outcome) {
	s.net.Apply(o.Keeper, &o.Report)
	s.trouble.record(o.Keeper, s.net.Nodes[o.Keeper].Info.GUID(), step, o.Faults)
	s.Blocks += o.Blocks
	s.Changed = s.Changed || o.Blocks+len(o.Ports) > 0
}

// Restarted notes that a keeper's actor has lost its memory, and returns the sweep that restores it.
func (t *Term) Restarted(guid uint64) *Request {
	request := &Request{Causes: []string{"a switch's actor restarted"}}
	if i, ok := t.net.Find(guid); ok {
		t.trouble.noteRestart(i)
		request.Scope.Add(guid, discovery.Everything)
	}
	return request
}
