package actors

import (
	"github.com/asynkron/protoactor-go/actor"

	"github.com/weft-sm/weft/internal/madio/smp"
	"github.com/weft-sm/weft/internal/madio/task"
	"github.com/weft-sm/weft/internal/sm/switchstate"
	"github.com/weft-sm/weft/messages"
)

// A switchActor owns one switch's tables. It does one job at a time, in the order asked.
type switchActor struct {
	*system
	index  int32
	guid   uint64
	keeper switchstate.Keeper
	wire   *wire
	queue  []func(*task.Task)
	task   *task.Task
}

func newSwitch(s *system, index int32, guid uint64) actor.Producer {
	return func() actor.Actor { return &switchActor{system: s, index: index, guid: guid, wire: newWire(s)} }
}

func (a *switchActor) Receive(ctx actor.Context) {
	switch m := ctx.Message().(type) {
	case messages.DoStep:
		a.queue = append(a.queue, func(t *task.Task) {
			x := a.wire.Exchange(t, smp.Batch{Generation: m.Generation, Switch: a.index, Priority: m.Job.Priority})
			a.root.Send(a.sweeper, messages.StepDone{Generation: m.Generation, Outcome: a.keeper.Do(x, a.index, m.Job)})
		})
	case messages.WriteMulticast:
		a.queue = append(a.queue, func(t *task.Task) {
			a.writeMulticast(a.wire.Exchange(t, smp.Batch{Switch: a.index, Priority: smp.Repair}), m)
		})
	case messages.Exchanged:
		a.wire.returned(m)
	case *actor.Restarting:
		a.abandon(ctx)
		ctx.Send(a.sweeper, messages.SwitchRestarted{Keeper: a.index, GUID: a.guid})
	case *actor.Stopping:
		a.abandon(ctx)
	}
	for !a.task.Running() && len(a.queue) > 0 {
		a.task = task.New(a.queue[0])
		if a.queue[0], a.queue = nil, a.queue[1:]; len(a.queue) == 0 {
			a.queue = nil
		}
		a.task.Resume()
	}
	if !a.task.Running() {
		a.task = nil // it refers to a snapshot
	}
	a.wire.flush(ctx)
}

func (a *switchActor) abandon(ctx actor.Context) {
	if a.queue = nil; a.task != nil {
		a.task.Cancel()
		a.wire.withdraw(ctx)
	}
}
