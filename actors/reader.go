package actors

import (
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/weft-sm/weft/hw"
	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/process"
	"github.com/weft-sm/weft/internal/sa"
	"github.com/weft-sm/weft/internal/subnet"
	"github.com/weft-sm/weft/internal/telemetry/metrics"
	"github.com/weft-sm/weft/internal/telemetry/status"
	"github.com/weft-sm/weft/messages"
)

const (
	// readBatch is the most packets taken from the transport at once.
	readBatch = 128
	// maxResponses is twice the most SMPs that can be unanswered.
	maxResponses = 8192
	// maxUnasked bounds the traps, and the SMInfo requests, that wait in a mailbox.
	maxUnasked = 4096
	// reopenInterval is how often a device that has gone is looked for.
	reopenInterval = 500 * time.Millisecond
)

// The reader waits on the port. It sorts what arrives, so that neither SMInfo nor SA queries ever
// queue behind the responses of a sweep, and drops what a flood would pile up.
type reader struct {
	port              *process.Port
	root              *actor.RootContext
	executor          process.Executor
	sa                *sa.Server
	status            *status.Status
	metrics           *metrics.Metrics
	policy            *currentPolicy
	end               func(error)
	sweeper, election *actor.PID
	responses         responses
	traps, smInfos    quota
}

// A quota counts the messages of one kind that devices have put in a mailbox. The receiver
// takes each off before it does anything that could panic.
type quota = atomic.Int32

// responses holds those that wait for the MAD I/O actor.
type responses struct {
	*bell
	mu      sync.Mutex
	packets []hw.Packet
}

// put takes a packet, and leaves a used one in its place.
func (r *responses) put(p *hw.Packet) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if count := len(r.packets); count < maxResponses {
		r.packets = slices.Grow(r.packets, 1)[:count+1]
		r.packets[count], *p = *p, r.packets[count]
	}
}

// swap returns all that wait, in exchange for the last lot.
func (r *responses) swap(used []hw.Packet) (packets []hw.Packet) {
	r.answer()
	r.mu.Lock()
	defer r.mu.Unlock()
	packets, r.packets = r.packets, used[:0]
	return packets
}

func (r *reader) read() {
	packets := make([]hw.Packet, readBatch)
	for {
		count, err := r.port.Receive(packets)
		r.sort(packets[:count])
		switch {
		case err == nil:
			continue
		case r.port.Closed():
		case r.policy.Load().Config.Once:
			r.end(err)
		default:
			r.announce(false)
			r.awaitPort(err)
		}
		return
	}
}

func (r *reader) sort(packets []hw.Packet) {
	answered := false
	for i := range packets {
		p := &packets[i]
		switch m := p.MAD; {
		case len(m) < mad.HeaderSize || !p.Lost && m.Check() != nil:
			r.metrics.SMP.Discarded()
		case m.Class() == mad.ClassSA:
			r.sa.Offer(p)
		case p.Lost || m.Method() == mad.GetResp:
			r.responses.put(p)
			answered = true
		case m.Class().IsSMP() && m.Method() == mad.Trap && m.Attr() == mad.AttrNotice:
			r.metrics.Trap((*mad.Notice)(m.Data()).Number())
			r.forward(&r.traps, r.sweeper, messages.Trap{Packet: keep(p), At: time.Now()})
		case m.Class().IsSMP() && (m.Method() == mad.Get || m.Method() == mad.Set) && m.Attr() == mad.AttrSMInfo:
			r.forward(&r.smInfos, r.election, messages.SMInfo{Packet: keep(p)})
		default:
			r.metrics.SMP.Discarded()
		}
	}
	if answered {
		r.responses.ring()
	}
}

func keep(p *hw.Packet) hw.Packet { return hw.Packet{MAD: slices.Clone(p.MAD), Peer: p.Peer} }

// forward leaves a request for which there is no room to be repeated.
func (r *reader) forward(waiting *quota, to *actor.PID, message any) {
	if waiting.Load() < maxUnasked {
		waiting.Add(1)
		r.root.Send(to, message)
	}
}

// awaitPort looks for the local port's device until it is back, and then reads on.
func (r *reader) awaitPort(cause error) {
	r.status.SetFaults("port", []subnet.Fault{{
		Kind: "local_port", GUID: r.port.LocalPort().GUID, Severity: subnet.Incomplete,
		Message: fmt.Sprintf("waiting for %s to come back: %v", r.port.LocalPort().Name, cause),
	}})
	r.executor.After(reopenInterval, func() {
		switch err := r.port.Reopen(); {
		case r.port.Closed():
		case err != nil:
			r.awaitPort(err)
		default:
			r.status.SetFaults("port", nil)
			r.announce(true)
			r.executor.Listen(r.read)
		}
	})
}

func (r *reader) announce(present bool) {
	r.root.Send(r.election, messages.PortChanged{Present: present})
	r.root.Send(r.sweeper, messages.PortChanged{Present: present})
}
