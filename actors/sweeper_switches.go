package actors

import (
	"fmt"
	"runtime/debug"
	"slices"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/weft-sm/weft/internal/madio/smp"
	"github.com/weft-sm/weft/internal/policy"
	"github.com/weft-sm/weft/internal/sm/switchstate"
	"github.com/weft-sm/weft/internal/subnet"
	"github.com/weft-sm/weft/messages"
)

// This file is the sweeper as sweep.Crew. Each method runs on the sweep's task, sends what it
// must, and suspends the task until the sweeper has received the replies.

// A roster lists the switch actors by node index. It is never changed once it is shared.
type roster []post

type post struct {
	pid  *actor.PID
	guid uint64
}

func (r roster) byGUID(guid uint64) *actor.PID {
	if i := slices.IndexFunc(r, func(p post) bool { return p.pid != nil && p.guid == guid }); i >= 0 {
		return r[i].pid
	}
	return nil
}

// computed says that a calculation has ended.
type computed struct{ generation uint64 }

// A delegation is a step that switch actors are taking.
type delegation struct {
	job  *switchstate.Job
	busy map[int32]bool
	done func(*switchstate.Outcome)
}

func (w *sweeper) Phase(name string, deadline time.Duration) {
	w.Status.BeginPhase(name)
	w.deadline.set(w.ctx, deadline)
	if w.verbose {
		w.Log.Info("phase: " + name)
	}
}

func (w *sweeper) Fanout(priority smp.Priority) smp.Fanout {
	return w.wire.Fanout(w.task, smp.Batch{Generation: w.generation, Priority: priority})
}

func (w *sweeper) Elect(net *subnet.Subnet) error {
	w.generation++
	w.verdict = nil
	w.ctx.Send(w.election, messages.Elect{Generation: w.generation, Subnet: net})
	w.task.Wait(func() bool { return w.verdict != nil })
	if w.verdict.NotMaster == nil {
		w.takeOverSA()
	} else {
		w.sa.StandBy()
	}
	return w.verdict.NotMaster
}

func (w *sweeper) Staff(net *subnet.Subnet) {
	next := make(roster, len(net.Nodes))
	for _, i := range net.Owners() {
		guid := net.Nodes[i].Info.GUID()
		if int(i) < len(w.staff) && w.staff[i].guid == guid {
			next[i] = w.staff[i]
			continue
		}
		props := w.props("switch", fmt.Sprintf("%#016x", guid), newSwitch(w.system, i, guid), nil, actor.WithDispatcher(&w.switches))
		next[i] = post{w.ctx.Spawn(props), guid}
	}
	w.replaceStaff(next)
}

// replaceStaff stops the switch actors that are not in the next roster.
func (w *sweeper) replaceStaff(next roster) {
	for i, p := range w.staff {
		if p.pid != nil && (i >= len(next) || next[i] != p) {
			w.ctx.Stop(p.pid)
		}
	}
	w.staff = next
	w.roster.Store(&next)
}

func (w *sweeper) Delegate(job *switchstate.Job, keepers []int32, limit int, done func(*switchstate.Outcome)) {
	w.generation++
	d := &delegation{job: job, busy: map[int32]bool{}, done: done}
	w.delegation = d
	defer func() { w.delegation = nil }()
	for _, i := range keepers {
		w.task.Wait(func() bool { return len(d.busy) < limit })
		d.busy[i] = true
		w.ctx.Send(w.staff[i].pid, messages.DoStep{Generation: w.generation, Job: job})
	}
	w.task.Wait(func() bool { return len(d.busy) == 0 })
}

// finish takes the outcome of a step that is waited for.
func (d *delegation) finish(o *switchstate.Outcome) {
	if d != nil && d.busy[o.Keeper] {
		delete(d.busy, o.Keeper)
		d.done(o)
	}
}

// lose fails the step of an actor that has restarted.
func (d *delegation) lose(index int32) {
	if d != nil && d.busy[index] {
		fault := d.job.Net.FaultAt(subnet.End{Node: index}, subnet.Incomplete, "actor_restarted", "its actor restarted in the middle of a step")
		d.finish(&switchstate.Outcome{Keeper: index, Report: subnet.Report{Faults: []subnet.Fault{fault}}})
	}
}

func (w *sweeper) Compute(calculate func()) {
	w.generation++
	w.computing = true
	w.offload(calculate, computed{w.generation})
	w.task.Wait(func() bool { return !w.computing })
}

// offload calculates on a goroutine of its own, and then sends the sweeper a message.
// A panic there restarts the sweeper like one of its own.
func (w *sweeper) offload(calculate func(), then any) {
	self := w.ctx.Self()
	w.background.Go(func() {
		defer func() {
			if cause := recover(); cause != nil {
				then = crash{fmt.Sprintf("%v\n%s", cause, debug.Stack())}
			}
			w.root.Send(self, then)
		}()
		calculate()
	})
}

func (w *sweeper) Publish(net *subnet.Subnet, p *policy.Policy) {
	w.Status.Publish(net)
	w.publishSA(net, p)
}

func (w *sweeper) MembersRestored() bool { return w.restored }

func (w *sweeper) Urgent() bool { return w.pending != nil && !w.pending.Trapped.IsZero() }
