package smp

import (
	"bytes"
	"maps"
	"slices"
	"time"

	"github.com/weft-sm/weft/hw"
	"github.com/weft-sm/weft/hw/mad"
)

// unovertaken stretches the patience with a try that no later one has overtaken: the delay may be our own.
const unovertaken = 8

// Tick is how often Expire should be called while the pipeline is Busy.
const Tick = 2 * time.Millisecond

// Settings pace the pipeline. They may be replaced at any time.
type Settings struct {
	// MaxWindow and PerSwitch bound the SMPs on the wire, in all and for one switch.
	MaxWindow, PerSwitch int
	// An op is given up after Timeout times Retries+1. It is tried more often than that meanwhile.
	Timeout time.Duration
	Retries int
	// LongTimeout, if it is longer, takes the place of Timeout for an op that is Long.
	LongTimeout time.Duration
}

func (s *Settings) timeout(op *Op) time.Duration {
	if op.Long {
		return max(s.Timeout, s.LongTimeout)
	}
	return s.Timeout
}

// An Observer is told what happens on the wire.
type Observer interface {
	Sent(mad.MAD)
	Retried()
	Answered(roundTrip time.Duration)
	Failed()
	// Discarded is a response that no open transaction expects: late, duplicate or forged.
	Discarded()
}

// A Finished batch goes back to its owner.
type Finished struct {
	Owner any
	Batch *Batch
}

// A Pipeline turns batches into packets, and packets into finished batches. It does no I/O.
type Pipeline struct {
	Settings
	observer Observer
	window   window
	queues   map[int32]*queue
	turns    turns
	jobs     map[uint64]*job
	lastJob  uint64

	slots, open []*transaction
	free        fifo[*transaction]
	flying      int
	abandoned   abandoned
	// unsettled counts the ops of all jobs that have no outcome yet.
	unsettled int
	// newestAnswered is when the most recently sent of all answered SMPs was sent.
	newestAnswered time.Time

	packets  []hw.Packet
	finished []Finished
}

// NewPipeline returns an idle pipeline.
func NewPipeline(settings Settings, observer Observer) *Pipeline {
	return &Pipeline{
		Settings: settings, observer: observer, window: window{size: firstWindow},
		queues: map[int32]*queue{}, jobs: map[uint64]*job{}, abandoned: abandoned{},
	}
}

// Load returns the present window, its ceiling, and the ops on the wire and not yet started.
func (p *Pipeline) Load() (window, ceiling, flying, queued, open int) {
	return p.window.limit(&p.Settings), p.MaxWindow, p.flying, p.unsettled - len(p.open), len(p.open)
}

// Busy reports whether any op waits for its outcome.
func (p *Pipeline) Busy() bool { return p.unsettled > 0 }

// Submit queues a batch. Owners must be comparable.
func (p *Pipeline) Submit(owner any, b *Batch) {
	if len(b.Ops) == 0 {
		p.finished = append(p.finished, Finished{owner, b})
		return
	}
	for i := range b.Ops {
		op := &b.Ops[i]
		op.Lost, op.Status = true, 0
	}
	q := p.queues[b.Switch]
	if q == nil {
		q = &queue{}
		p.queues[b.Switch] = q
	}
	p.lastJob++
	j := &job{Batch: b, number: p.lastJob, owner: owner, left: len(b.Ops)}
	p.jobs[j.number], p.unsettled = j, p.unsettled+j.left
	q.jobs[b.Priority] = append(q.jobs[b.Priority], j)
	p.turns.offer(q, &p.Settings)
}

// Withdraw sends nothing more for an owner. Its batches finish with the remaining ops lost.
func (p *Pipeline) Withdraw(owner any) {
	for _, number := range slices.Sorted(maps.Keys(p.jobs)) {
		j := p.jobs[number]
		if j.owner != owner || j.withdrawn {
			continue
		}
		j.withdrawn = true
		q, unstarted := p.queues[j.Switch], len(j.Ops)-j.next
		q.jobs[j.Priority] = without(q.jobs[j.Priority], j)
		p.settle(j, unstarted)
	}
	for _, t := range slices.Clone(p.open) {
		if t.job.withdrawn {
			p.close(t, false)
		}
	}
}

// Abandon returns every batch as it stands, trusting nothing else in the pipeline,
// which must not be used again.
func (p *Pipeline) Abandon() []Finished {
	for _, number := range slices.Sorted(maps.Keys(p.jobs)) {
		p.finished = append(p.finished, Finished{p.jobs[number].owner, p.jobs[number].Batch})
	}
	return p.finished
}

// Finished returns the batches that have finished since the last call, valid until the next one.
func (p *Pipeline) Finished() []Finished {
	done := p.finished
	p.finished = p.finished[:0]
	return done
}

// Packets returns what the windows allow to be sent now, valid until the next call.
func (p *Pipeline) Packets(now time.Time) []hw.Packet {
	count := 0
	for (len(p.open) < maxOpen || p.flying == 0) && p.kernelRoom() > 0 {
		lowest := Background
		if p.flying >= p.window.limit(&p.Settings) || p.kernelRoom() <= electionRoom {
			lowest = Election
		}
		q, priority := p.turns.take(lowest, &p.Settings)
		if q == nil {
			break
		}
		t := p.nextTry(q, priority, now)
		if t != nil {
			if count == len(p.packets) {
				p.packets = append(p.packets, hw.Packet{MAD: make(mad.MAD, mad.Size)})
			}
			t.tries++
			t.stage, t.latest = flying, now
			p.flying++
			q.flying++
			t.timeout = p.kernelTimeout(t)
			p.packets[count].Timeout = t.timeout
			t.encode(&p.packets[count])
			p.observer.Sent(p.packets[count].MAD)
			if t.tries > 1 {
				p.observer.Retried()
			}
			count++
		}
		p.turns.offer(q, &p.Settings)
	}
	return p.packets[:count]
}

// nextTry returns the queue's next transaction, or nil if its next op has failed unsent.
func (p *Pipeline) nextTry(q *queue, priority Priority, now time.Time) *transaction {
	if waiting := q.due[priority]; len(waiting) > 0 {
		t := waiting[0]
		if t.op.expired(now) {
			p.close(t, false)
			return nil
		}
		q.due[priority] = without(waiting, t)
		return t
	}
	j := q.jobs[priority][0]
	op := &j.Ops[j.next]
	if j.next++; j.next == len(j.Ops) {
		q.jobs[priority] = without(q.jobs[priority], j)
	}
	if op.expired(now) || slices.Contains(j.dead, op.Target) || len(op.Route) > mad.MaxHops || len(p.open) == maxOpen {
		p.settle(j, 1)
		return nil
	}
	if p.free.len() == 0 {
		t := &transaction{slot: uint32(len(p.slots))}
		p.slots = append(p.slots, t)
		p.free.push(t)
	}
	// The slot that has been free longest is the least likely to meet an old response.
	t := p.free.pop()
	*t = transaction{slot: t.slot, use: t.use + 1, op: op, job: j, queue: q, position: len(p.open), first: now}
	p.open = append(p.open, t)
	q.open++
	return t
}

// Receive takes a response that has passed mad.Check, or a transport's notice of loss.
func (p *Pipeline) Receive(packet *hw.Packet, now time.Time) {
	m := packet.MAD
	var t *transaction
	if slot := int(uint32(m.TID()) >> (useBits + tryBits)); slot < len(p.slots) && p.slots[slot].matches(m) {
		t = p.slots[slot]
	}
	isLatest := t != nil && uint32(m.TID()) == t.id()
	defer delete(p.abandoned, uint32(m.TID())) // the kernel is done with that try
	switch {
	case packet.Lost:
		if isLatest && t.stage == flying {
			p.missed(t, 0, now)
		}
	case t == nil || m.Method() != mad.GetResp:
		p.observer.Discarded()
	case t.op.Class != 0 && packet.Peer.LID != t.op.LID: // any host can reach QP1, and guess a transaction ID
		p.observer.Discarded()
	case m.Status() == mad.StatusBusy:
		if t.stage == flying {
			p.missed(t, max(t.pause(&p.Settings), Tick), now)
		}
	default:
		p.measure(t, isLatest, now)
		t.op.Lost, t.op.Status = false, m.Status()
		if t.op.Status == 0 || t.op.Class == mad.ClassPerformance && t.op.Status == mad.StatusRedirect {
			t.op.Data = *m.Data()
		}
		switch rest := m[restOffset:]; {
		case t.op.Status != 0:
		case t.op.Class == mad.ClassCongestion:
			t.op.Rest = string(rest)
		case t.op.Class == mad.ClassPerformance:
			t.op.Rest = string(bytes.TrimRight(rest, "\x00"))
		}
		p.close(t, isLatest)
	}
}

func (p *Pipeline) measure(t *transaction, isLatest bool, now time.Time) {
	sent := t.first
	if isLatest {
		sent = t.latest
	}
	roundTrip := now.Sub(sent)
	t.queue.roundTrip = max(roundTrip, t.queue.roundTrip-t.queue.roundTrip/8)
	if sent.After(p.newestAnswered) {
		p.newestAnswered = sent
	}
	p.observer.Answered(roundTrip)
	if t.tries > 1 && isLatest {
		// Only a retry that works shows overload. A dead device says nothing about the others.
		p.window.overloaded(t.first, now)
	} else if !t.op.Long {
		p.window.answered(&p.Settings, sent, now)
	}
}

// Expire takes overdue tries for lost, and queues the retries whose pause is over.
func (p *Pipeline) Expire(now time.Time) {
	p.abandoned.expire(now)
	for i := len(p.open) - 1; i >= 0; i-- {
		switch t := p.open[i]; t.stage {
		case flying:
			patience := p.window.patience(t.queue.roundTrip)
			if !p.newestAnswered.After(t.latest) {
				patience *= unovertaken
			}
			if patience = min(patience, p.Timeout); t.op.Patient || t.op.Long {
				patience = p.timeout(t.op)
			}
			if now.Sub(t.latest) >= patience {
				p.missed(t, t.pause(&p.Settings), now)
			}
		case resting:
			if !now.Before(t.wake) {
				p.retry(t, now)
			}
		}
	}
}

// missed frees the windows of a try that got no answer.
func (p *Pipeline) missed(t *transaction, pause time.Duration, now time.Time) {
	p.flying--
	t.queue.flying--
	t.stage, t.wake, p.abandoned[t.id()] = resting, now.Add(pause), t.latest.Add(t.timeout)
	if pause == 0 {
		p.retry(t, now)
	}
	p.turns.offer(t.queue, &p.Settings)
}

func (p *Pipeline) retry(t *transaction, now time.Time) {
	if t.exhausted(&p.Settings, now) {
		t.job.dead = append(t.job.dead, t.op.Target)
		p.observer.Failed()
		p.close(t, false)
		return
	}
	if len(p.abandoned) >= mostAbandoned && t.job.Priority != Election {
		return
	}
	t.stage = due
	t.queue.due[t.job.Priority] = append(t.queue.due[t.job.Priority], t)
	p.turns.offer(t.queue, &p.Settings)
}

// close ends a transaction. answered says that its latest try was.
func (p *Pipeline) close(t *transaction, answered bool) {
	q, j := t.queue, t.job
	switch t.stage {
	case flying:
		p.flying--
		q.flying--
		if !answered {
			p.abandoned[t.id()] = t.latest.Add(t.timeout)
		}
	case due:
		q.due[j.Priority] = without(q.due[j.Priority], t)
	}
	last := p.open[len(p.open)-1]
	p.open[t.position], last.position = last, t.position
	p.open = p.open[:len(p.open)-1]
	p.free.push(t)
	q.open--
	t.stage, t.op, t.job = idle, nil, nil
	p.turns.offer(q, &p.Settings)
	p.settle(j, 1)
}

func (p *Pipeline) settle(j *job, ops int) {
	p.unsettled -= ops
	if j.left -= ops; j.left == 0 {
		delete(p.jobs, j.number)
		p.finished = append(p.finished, Finished{j.owner, j.Batch})
	}
}
