package actors

import (
	"sync/atomic"
	"time"

	"github.com/asynkron/protoactor-go/actor"
	"go.uber.org/zap"

	"github.com/weft-sm/weft/hw"
	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/madio/smp"
	"github.com/weft-sm/weft/internal/madio/task"
	"github.com/weft-sm/weft/internal/process"
	"github.com/weft-sm/weft/internal/sm/election"
	"github.com/weft-sm/weft/internal/subnet"
	"github.com/weft-sm/weft/internal/telemetry/status"
	"github.com/weft-sm/weft/messages"
)

// electionQueue is no switch's, so that a poll never waits behind a switch's tables.
const electionQueue = -2

// askBackPause keeps a host that never stops calling from causing looks without end.
const askBackPause = 100 * time.Millisecond

// The electionActor answers SMInfo at once, and makes one look at the other managers at a time.
type electionActor struct {
	link
	port      *process.Port
	sweeper   *actor.PID
	status    *status.Status
	log       *zap.Logger
	managers  *atomic.Pointer[[]mad.SMInfo]
	requests  *quota
	poll      alarm
	sweeping  bool
	askedBack time.Time

	// ctx is that of the message being handled.
	ctx     actor.Context
	machine *election.Machine
	task    *task.Task
	// swept is the subnet of a sweep that ended during a look.
	swept *subnet.Subnet
}

func (a *electionActor) Receive(ctx actor.Context) {
	c := a.config()
	a.ctx = ctx
	if _, started := ctx.Message().(*actor.Started); started {
		a.begin()
	}
	a.machine.Settings = election.Settings{
		Priority: c.SMPriority, Key: c.SMKey, MKeys: c.MKeys(), Allowed: c.AllowedSMGUIDs, SilenceBudget: c.SilenceBudget(),
		StayMaster: c.StayMaster, IgnoreOthers: c.IgnoreOtherSM, Once: c.Once,
	}
	switch m := ctx.Message().(type) {
	case *actor.Restarting, *actor.Stopping, *actor.Stopped:
		a.poll.stop()
		a.abandon()
		return
	case messages.SMInfo:
		a.requests.Add(-1)
		a.answer(m.Packet)
	case messages.Exchanged:
		a.returned(m)
	case messages.Elect:
		a.elect(m)
	case messages.SweepBegan:
		a.sweeping = true
	case messages.SweepEnded:
		a.sweeping, a.swept = false, m.Subnet
	case messages.Published:
		if !a.task.Running() {
			a.machine.Follow(m.Subnet)
		}
	case messages.Poll:
		a.lookAround()
	case *messages.Alarm:
		if a.poll.take(m) {
			a.lookAround()
		}
	case messages.PortChanged:
		a.abandon()
		a.machine.Disconnect()
	case messages.Resign:
		a.resign(m)
	}
	if net := a.swept; net != nil && !a.task.Running() {
		a.start(func(x smp.Exchange) { a.tell(a.machine.Look(x, net, election.Idle)) })
	}
	if a.machine.Called() && time.Since(a.askedBack) > askBackPause && !a.task.Running() {
		a.askedBack = time.Now()
		a.lookAround()
	}
	if !a.poll.isSet() && !c.Once && a.machine.HasPeers() {
		a.poll.set(ctx, c.SMInfoPollingTimeout)
	}
	a.publish()
	a.flush(ctx)
}

// begin creates the machine. After a panic a master stays one, and the sweeper starts again.
func (a *electionActor) begin() {
	state, former := mad.SMDiscovering, a.machine
	switch {
	case former == nil && a.config().SMInactive:
		state = mad.SMNotActive
	case former != nil && former.State() != mad.SMStandby:
		state = former.State()
	}
	a.machine = election.New(a.port.LocalPort().GUID, state, func(p hw.Packet) { send(a.port, a.log, p) })
	if former != nil {
		a.tell(election.Decision{Discover: true, Cause: "the election actor was restarted"})
	}
}

func (a *electionActor) answer(p hw.Packet) {
	answered, decision := a.machine.Answer(p.MAD)
	if decision.Discover {
		a.abandon() // what the look has learned is out of date
	}
	a.tell(decision)
	if answered {
		send(a.port, a.log, p)
	}
}

// start replaces the running task.
func (a *electionActor) start(body func(smp.Exchange)) {
	a.abandon()
	a.task = task.New(func(t *task.Task) { body(a.exchange(t, electionQueue, smp.Election)) })
	a.task.Resume()
}

func (a *electionActor) abandon() {
	a.swept = nil
	if a.task.Running() {
		a.cancel(a.ctx, a.task)
	}
}

func (a *electionActor) lookAround() {
	if a.task.Running() || a.machine.Once {
		return
	}
	occasion := election.Idle
	if a.sweeping {
		occasion = election.Busy
	}
	a.start(func(x smp.Exchange) { a.tell(a.machine.Look(x, nil, occasion)) })
}

func (a *electionActor) elect(m messages.Elect) {
	a.start(func(x smp.Exchange) {
		decision := a.machine.Look(x, m.Subnet, election.Discovered)
		a.publish() // so that the sweep, and the SA, start from the new state
		a.ctx.Send(a.sweeper, messages.Elected{Generation: m.Generation, NotMaster: a.machine.Verdict(), Standby: a.machine.State() != mad.SMMaster})
		a.tell(decision)
	})
}

func (a *electionActor) resign(m messages.Resign) {
	a.start(func(x smp.Exchange) {
		defer func() { m.Done <- nil }()
		successor := a.machine.Resign(x)
		if successor != "" {
			a.status.Eventf("election", "handed over to %s", successor)
		}
	})
}

// tell passes a decision on to the sweeper.
func (a *electionActor) tell(d election.Decision) {
	switch {
	case d.Discover:
		a.log.Info("discovering the fabric, because " + d.Cause)
		a.ctx.Send(a.sweeper, messages.Discover{Cause: d.Cause, TakeOver: d.TakeOver})
	case d.Resweep:
		a.ctx.Send(a.sweeper, messages.Resweep{Cause: d.Cause})
	case d.StandBy:
		a.log.Info("no longer configuring the fabric, because " + d.Cause)
		a.ctx.Send(a.sweeper, messages.StandBy{Cause: d.Cause, Standby: a.machine.State() != mad.SMMaster})
	}
}

func (a *electionActor) publish() {
	m, shown := a.machine, a.status.State()
	a.managers.Store(new(m.Managers()))
	if !a.task.Running() {
		a.status.SetFaults("election", m.Faults())
	}
	if shown.SM != m.State() {
		a.log.Info("entering the " + m.State().String() + " state")
	}
	if shown.SM != m.State() || shown.Master != m.Master() || shown.Priority != m.Priority {
		a.status.Update(func(s *status.State) { s.SM, s.Master, s.Priority = m.State(), m.Master(), m.Priority })
	}
}
