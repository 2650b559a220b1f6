package actors

import (
	"github.com/asynkron/protoactor-go/actor"

	"github.com/weft-sm/weft/internal/madio/smp"
	"github.com/weft-sm/weft/internal/madio/task"
	"github.com/weft-sm/weft/internal/sa"
	"github.com/weft-sm/weft/messages"
)

// The saActor does what is left when a request has been answered: it sends Reports, writes alias
// GUIDs to their ports, reads the QoS tables that a request waits for, and keeps time.
// Requests themselves never pass through a mailbox. The server outlives the actor's restarts,
// so a panic loses nothing that hosts have registered.
type saActor struct {
	link
	server       *sa.Server
	bell         *bell
	tick, report alarm

	writing, reading *task.Task
	// resting keeps a port that does not answer from being asked again before the next tick.
	resting bool
}

func (a *saActor) Receive(ctx actor.Context) {
	switch m := ctx.Message().(type) {
	case *actor.Started:
		a.bell.answer()
		a.tick.set(ctx, sa.TickInterval)
	case *actor.Restarting, *actor.Stopping:
		a.tick.stop()
		a.report.stop()
		a.cancel(ctx, a.writing)
		a.cancel(ctx, a.reading)
		return
	case messages.Waiting:
		a.bell.answer()
		a.sendReports(ctx)
	case messages.Exchanged:
		a.returned(m)
	case *messages.Alarm:
		if a.report.take(m) {
			a.sendReports(ctx)
		} else if a.tick.take(m) {
			a.tick.set(ctx, sa.TickInterval)
			a.server.Tick()
			a.resting = false
		}
	default:
		return
	}
	if !a.writing.Running() && !a.resting && a.server.AliasesUnwritten() {
		a.writing = task.New(func(t *task.Task) {
			for !a.resting && a.server.AliasesUnwritten() {
				a.resting = !a.server.WriteAliases(a.fanout(t, smp.Bulk))
			}
		})
	}
	if !a.reading.Running() && a.server.TablesUnread() {
		a.reading = task.New(func(t *task.Task) {
			for a.server.TablesUnread() {
				a.server.ReadTables(a.fanout(t, smp.Background))
			}
		})
	}
	for _, t := range []*task.Task{a.writing, a.reading} {
		if t.Running() {
			t.Resume()
		}
	}
	a.flush(ctx)
}

func (a *saActor) sendReports(ctx actor.Context) {
	again := a.server.SendReports()
	if again > 0 {
		a.report.set(ctx, again)
	}
}
