package actors

import (
	"github.com/asynkron/protoactor-go/actor"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/board"
	"github.com/weft-sm/weft/messages"
)

// election answers SMInfo, and takes this manager for the only one.
type election struct {
	*system
	activity uint32
}

func newElection(s *system) actor.Producer {
	return func() actor.Actor { return &election{system: s} }
}

func (e *election) Receive(ctx actor.Context) {
	switch m := ctx.Message().(type) {
	case messages.Received:
		e.smInfoQuota.release()
		e.activity++
		state, request := e.Board.State(), m.Packets[0].MAD
		*request.Data() = mad.NewSMInfo(state.Port.GUID, 0, e.activity, state.Priority, state.SM)
		request.Respond(0)
		_ = e.port.Send(m.Packets) // the asker tries again
	case messages.Elect:
		e.Board.Update(func(s *board.State) { s.SM = mad.SMMaster })
		ctx.Send(e.sweeper, messages.Elected{Generation: m.Generation})
	case messages.Resign:
		close(m.Done)
	}
}
