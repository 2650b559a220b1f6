package actors

import (
	"fmt"
	"runtime/debug"
	"slices"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/madio/smp"
	"github.com/weft-sm/weft/internal/policy"
	"github.com/weft-sm/weft/internal/sm/discovery"
	"github.com/weft-sm/weft/internal/sm/sweep"
	"github.com/weft-sm/weft/internal/sm/switchstate"
	"github.com/weft-sm/weft/internal/subnet"
	"github.com/weft-sm/weft/messages"
	"github.com/weft-sm/weft/routing"
)

// This file is the sweeper as sweep.Actors. Each method runs on the phase's task, sends what it
// must, and suspends the task until takeReply has the replies.

// A delegation is a step that switch actors are taking.
type delegation struct {
	busy map[int32]bool
	done func(*switchstate.Outcome)
}

// finish takes the outcome of a step that is waited for.
func (d *delegation) finish(o *switchstate.Outcome) {
	if d != nil && d.busy[o.Switch] {
		delete(d.busy, o.Switch)
		d.done(o)
	}
}

func (w *sweeper) takeReply(message any) {
	switch m := message.(type) {
	case messages.Exchanged:
		w.returned(m)
	case messages.Elected:
		if m.Generation == w.generation {
			w.verdict = &m
		}
	case messages.StepDone:
		if m.Generation == w.generation {
			w.delegation.finish(m.Outcome)
		}
	case messages.Computed:
		w.computing = w.computing && m.Generation != w.generation
	case messages.Panic:
		if i := slices.Index(w.guids, m.Switch); i >= 0 {
			w.ctx.Send(w.switches[i], messages.Panic{Cause: m.Cause})
		}
	}
}

// switchRestarted fails the step that the actor was taking, and has its switch read again.
func (w *sweeper) switchRestarted(sw int32) []sweep.Event {
	if int(sw) >= len(w.switches) || w.switches[sw] == nil {
		return nil
	}
	if w.delegation != nil && w.delegation.busy[sw] {
		fault := w.term.Net().FaultAt(subnet.End{Node: sw}, subnet.Incomplete, "actor_restarted", "its actor restarted in the middle of a step")
		w.delegation.finish(&switchstate.Outcome{Switch: sw, Report: subnet.Report{Faults: []subnet.Fault{fault}}})
	}
	request := sweep.Request{}.Because("a switch's actor restarted")
	request.Scope.Add(w.guids[sw], discovery.Tables)
	return []sweep.Event{sweep.Noticed{Request: request}}
}

func (w *sweeper) Fanout(priority smp.Priority) smp.Fanout { return w.fanout(w.task, priority) }

func (w *sweeper) Elect(net *subnet.Subnet) error {
	if store := w.records.shared; store.Shared() && !store.Leading() && !net.Isolated() {
		store.Identify(sweep.OfSubnet(net))
	}
	w.generation++
	w.verdict = nil
	w.ctx.Send(w.election, messages.Elect{Generation: w.generation, Subnet: net})
	w.task.Wait(func() bool { return w.verdict != nil })
	if w.verdict.NotMaster != nil {
		w.yield(w.verdict.Standby)
	} else if !net.Isolated() {
		w.lead()
	}
	return w.verdict.NotMaster
}

func (w *sweeper) Spawn(net *subnet.Subnet) {
	pids, guids := make([]*actor.PID, len(net.Nodes)), make([]uint64, len(net.Nodes))
	for _, i := range net.Owners() {
		guids[i] = net.Nodes[i].Info.GUID()
		if int(i) < len(w.guids) && w.guids[i] == guids[i] {
			pids[i] = w.switches[i]
			continue
		}
		a := &switchActor{link: link{madio: w.madio, policy: w.policy}, index: i}
		pids[i] = w.ctx.Spawn(w.supervisor.props("switch", fmt.Sprintf("%#016x", guids[i]), a, w.supervisor.executor.Bulk))
	}
	w.replaceSwitches(pids, guids)
}

// replaceSwitches stops the switch actors that are not among the next.
func (w *sweeper) replaceSwitches(pids []*actor.PID, guids []uint64) {
	for i, pid := range w.switches {
		if pid != nil && (i >= len(pids) || pids[i] != pid) {
			w.ctx.Stop(pid)
		}
	}
	w.switches, w.guids = pids, guids
}

func (w *sweeper) Delegate(switches []int32, limit int, job func(int32) switchstate.Job, done func(*switchstate.Outcome)) {
	w.generation++
	d := &delegation{busy: map[int32]bool{}, done: done}
	w.delegation = d
	for _, sw := range switches {
		w.task.Wait(func() bool { return len(d.busy) < limit })
		d.busy[sw] = true
		w.ctx.Send(w.switches[sw], &messages.DoStep{From: w.ctx.Self(), Generation: w.generation, Job: job(sw)})
	}
	w.task.Wait(func() bool { return len(d.busy) == 0 })
	w.delegation = nil
}

func (w *sweeper) Tell(switches []int32, job switchstate.Job) {
	m := &messages.DoStep{Job: job}
	for _, sw := range switches {
		w.ctx.Send(w.switches[sw], m)
	}
}

func (w *sweeper) Compute(calculate func()) {
	w.generation++
	done := messages.Computed{Generation: w.generation}
	w.computing = true
	w.offload(func() any {
		calculate()
		return done
	})
	w.task.Wait(func() bool { return !w.computing })
}

func (w *sweeper) Beside(work func()) { w.supervisor.executor.Go(work) }

// offload calculates outside the mailbox, and sends the sweeper the message that results.
// A panic there restarts the sweeper like one of its own.
func (w *sweeper) offload(calculate func() any) {
	root, self := w.ctx.ActorSystem().Root, w.ctx.Self()
	w.supervisor.executor.Go(func() {
		defer func() {
			if cause := recover(); cause != nil {
				root.Send(self, messages.Panic{Cause: fmt.Sprintf("%v\n%s", cause, debug.Stack())})
			}
		}()
		root.Send(self, calculate())
	})
}

func (w *sweeper) Publish(net *subnet.Subnet, p *policy.Policy) {
	w.latest = net
	w.records.published.Store(&publication{net, p})
	w.status.Publish(net)
	if net.Isolated() {
		w.records.shared.Follow()
		return // hosts that are out of sight have not left their groups
	}
	w.published = net
	w.sa.Publish(net, p)
	w.ctx.Send(w.multicast, messages.Published{Subnet: net, Switches: w.switches})
	if w.state.Running.First {
		w.ctx.Send(w.election, messages.Published{Subnet: net})
	}
}

func (w *sweeper) Serve(net *subnet.Subnet) (registered func(guid uint64) bool) {
	last := w.published
	if w.serving && (last == nil || !followsAnother(net, last.Port(last.Local).LID)) {
		return func(guid uint64) bool {
			if last == nil {
				return false
			}
			e, known := last.ByGUID(guid)
			return known && last.Port(e).Registered && !slices.ContainsFunc(last.Port(e).VPorts(), func(v subnet.VPort) bool {
				return v.State == mad.Active && !v.Registered
			})
		}
	}
	restored := w.sa.TakeOver(w.policy.Load())
	w.serving, w.published = true, nil
	return func(uint64) bool { return restored }
}

// followsAnother reports whether a host in use has been told of another SA than the one at a LID.
func followsAnother(net *subnet.Subnet, lid uint16) bool {
	for e, p := range net.EndPorts() {
		if e.Port != 0 && p.Info.State() == mad.Active && p.Info.SMLID() != lid {
			return true
		}
	}
	return false
}

func (w *sweeper) Repath() { w.sa.Repath() }

func (w *sweeper) Multicast() (used bool, sole *routing.MulticastTree) {
	return !w.sa.Groups().Unused(), w.soleTree.Load()
}

func (w *sweeper) Urgent() bool { return !w.state.Pending.Trapped.IsZero() }

func (w *sweeper) Awaited() bool { return w.state.Awaited() }
