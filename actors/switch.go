package actors

import (
	"slices"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/weft-sm/weft/internal/madio/smp"
	"github.com/weft-sm/weft/internal/madio/task"
	"github.com/weft-sm/weft/internal/sm/switchstate"
	"github.com/weft-sm/weft/messages"
)

// A switchActor owns one switch's tables. It does one job at a time, in the order asked.
type switchActor struct {
	link
	index int32

	state switchstate.Switch
	queue []*messages.DoStep
	task  *task.Task
}

func (a *switchActor) Receive(ctx actor.Context) {
	switch m := ctx.Message().(type) {
	case *messages.DoStep:
		a.queue = append(a.queue, m)
	case messages.Exchanged:
		a.returned(m)
	case *actor.Restarting:
		a.forget(ctx)
		ctx.Send(ctx.Parent(), messages.SwitchRestarted{Switch: a.index})
	case *actor.Stopping:
		a.forget(ctx)
	}
	for !a.task.Running() && len(a.queue) > 0 {
		m, root := a.queue[0], ctx.ActorSystem().Root
		a.queue = slices.Delete(a.queue, 0, 1)
		do := func(x smp.Exchange) {
			outcome := a.state.Do(x, a.index, &m.Job)
			if m.From != nil {
				root.Send(m.From, messages.StepDone{Generation: m.Generation, Outcome: outcome})
			}
		}
		if m.Job.Step == switchstate.FillRow { // it waits for nothing, and so needs no task
			do(nil)
			continue
		}
		a.task = task.New(func(t *task.Task) { do(a.exchange(t, a.index, m.Job.Priority)) })
		a.task.Resume()
	}
	a.flush(ctx)
}

func (a *switchActor) forget(ctx actor.Context) {
	a.cancel(ctx, a.task)
	a.state, a.queue, a.task = switchstate.Switch{}, nil, nil
}
