package actors

import (
	"github.com/asynkron/protoactor-go/actor"
	"go.uber.org/zap"

	"github.com/weft-sm/weft/hw"
	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/madio/smp"
	"github.com/weft-sm/weft/internal/madio/task"
	"github.com/weft-sm/weft/internal/sm/discovery"
	"github.com/weft-sm/weft/internal/sm/election"
	"github.com/weft-sm/weft/internal/sm/sweep"
	"github.com/weft-sm/weft/internal/subnet"
	"github.com/weft-sm/weft/internal/telemetry/status"
	"github.com/weft-sm/weft/messages"
)

// electionLane is no switch's, so that a poll never waits behind a switch's tables.
const electionLane = -2

// The elector is the election actor. It answers SMInfo at once, and makes one look at a time.
type elector struct {
	*system
	// ctx is that of the message being handled.
	ctx       actor.Context
	wire      *wire
	machine   *election.Machine
	restarted bool
	poll      alarm
	task      *task.Task
	// swept is the subnet of a sweep that ended during a look.
	swept *subnet.Subnet
}

func newElection(s *system) actor.Producer {
	lives := 0
	return func() actor.Actor {
		lives++
		return &elector{system: s, wire: newWire(s), restarted: lives > 1}
	}
}

func (e *elector) Receive(ctx actor.Context) {
	if e.ctx = ctx; e.machine == nil {
		e.begin()
	}
	c := e.policy.Load().Config
	e.machine.Settings = election.Settings{
		Priority: c.SMPriority, Key: c.SMKey, MKey: c.MKey, SilenceBudget: c.SilenceBudget(),
		StayMaster: c.StayMaster, IgnoreOthers: c.IgnoreOtherSM, Once: c.Once,
	}
	switch m := ctx.Message().(type) {
	case *actor.Restarting, *actor.Stopping:
		e.poll.stop()
		e.abandon()
		return
	case *actor.Stopped:
		return
	case messages.Received:
		e.smInfoQuota.release()
		e.answer(m.Packets[0])
	case messages.Exchanged:
		e.wire.returned(m)
	case messages.Elect:
		e.elect(m)
	case messages.SweepEnded:
		e.swept = m.Subnet
	case messages.Trap, policyChanged:
		e.lookAround()
	case *ring:
		if e.poll.rang(m) {
			e.lookAround()
		}
	case messages.PortChanged:
		e.abandon()
		e.machine.Disconnect()
	case messages.Resign:
		e.resign(m)
	}
	if net := e.swept; net != nil && !e.task.Running() {
		e.start(func(x smp.Exchange) { e.order(e.machine.Look(x, net, election.Idle)) })
	}
	if !e.poll.isSet() && !c.Once && e.machine.HasPeers() {
		e.poll.set(ctx, c.SMInfoPollingTimeout)
	}
	e.publish()
	e.wire.flush(ctx)
}

// begin creates the machine. After a panic a master stays one, and the sweeper starts again.
func (e *elector) begin() {
	state := mad.SMDiscovering
	if was := e.Status.State().SM; e.restarted && (was == mad.SMMaster || was == mad.SMNotActive) {
		state = was
	} else if !e.restarted && e.policy.Load().Config.SMInactive {
		state = mad.SMNotActive
	}
	e.machine = election.New(e.port.LocalPort().GUID, state, e.send)
	e.order(election.Order{Discover: e.restarted, Cause: "the election actor was restarted"})
}

func (e *elector) send(p hw.Packet) {
	if err := e.port.Send([]hw.Packet{p}); err != nil {
		e.Log.Debug("the port refused a packet", zap.Error(err))
	}
}

func (e *elector) answer(p hw.Packet) {
	answered, order := e.machine.Answer(p.MAD)
	if order.Discover {
		e.abandon() // what the look has learned is out of date
	}
	if e.order(order); answered {
		e.send(p)
	}
}

// start replaces the running task.
func (e *elector) start(body func(smp.Exchange)) {
	e.abandon()
	e.task = task.New(func(t *task.Task) {
		body(e.wire.Exchange(t, smp.Batch{Switch: electionLane, Priority: smp.Election}))
	})
	e.task.Resume()
}

func (e *elector) abandon() {
	if e.swept = nil; e.task.Running() {
		e.task.Cancel()
		e.wire.withdraw(e.ctx)
	}
}

func (e *elector) lookAround() {
	if e.task.Running() || e.machine.Once {
		return
	}
	occasion := election.Idle
	if e.Status.State().Phase != "" {
		occasion = election.Busy
	}
	e.start(func(x smp.Exchange) { e.order(e.machine.Look(x, nil, occasion)) })
}

func (e *elector) elect(m messages.Elect) {
	e.start(func(x smp.Exchange) {
		order := e.machine.Look(x, m.Subnet, election.Discovered)
		e.publish() // so that the sweep, and the SA, start from the new state
		e.ctx.Send(e.sweeper, messages.Elected{Generation: m.Generation, NotMaster: e.machine.Verdict()})
		e.order(order)
	})
}

func (e *elector) resign(m messages.Resign) {
	e.start(func(x smp.Exchange) {
		defer close(m.Done)
		if successor := e.machine.Resign(x); successor != "" {
			e.Status.Eventf("election", "handed over to %s", successor)
		}
	})
}

func (e *elector) order(o election.Order) {
	switch {
	case o.Discover:
		e.Log.Info("discovering the fabric, because " + o.Cause)
		e.ctx.Send(e.sweeper, messages.Discover{Cause: o.Cause})
	case o.Resweep:
		e.ctx.Send(e.sweeper, command{run: func(w *sweeper) {
			w.unasked(&sweep.Request{Scope: discovery.Scope{All: discovery.Ports}, Causes: []string{o.Cause}})
		}})
	case o.StandBy:
		e.Log.Info("no longer configuring the fabric, because " + o.Cause)
		e.ctx.Send(e.sweeper, messages.StandBy{Cause: o.Cause})
	}
}

func (e *elector) publish() {
	m, before := e.machine, e.Status.State()
	e.smInfos.Store(new(m.Managers()))
	if !e.task.Running() {
		e.Status.SetFaults("election", m.Faults())
	}
	if before.SM != m.State() {
		e.Log.Info("entering the " + m.State().String() + " state")
	}
	if before.SM != m.State() || before.Master != m.Master() || before.Priority != m.Priority {
		e.Status.Update(func(s *status.State) { s.SM, s.Master, s.Priority = m.State(), m.Master(), m.Priority })
	}
}
