package smp

import (
	"time"

	"github.com/weft-sm/weft/hw"
	"github.com/weft-sm/weft/hw/mad"
)

// The lower half of a transaction ID holds a slot, how often that slot has been used, and the try.
// Every try has its own ID, which the kernel requires, yet the answer to any of them is accepted.
const (
	slotBits = 12
	tryBits  = 5
	useBits  = 32 - slotBits - tryBits

	maxOpen  = 1 << slotBits
	maxTries = 24
	// quickTries are sent without a pause, since a drop is likelier than a dead device.
	quickTries = 4
)

// restOffset is where Op.Rest lies in a MAD.
const restOffset = 128

type stage uint8

const (
	idle    stage = iota
	flying        // a try is on the wire
	resting       // pausing before the next try
	due           // waiting for room in the windows
)

// A transaction is an op between its first try and its outcome.
type transaction struct {
	slot, use uint32
	stage     stage
	tries     int
	op        *Op
	job       *job
	queue     *queue
	// position is its index among the pipeline's open transactions.
	position            int
	first, latest, wake time.Time
	// timeout is the kernel's, for the latest try.
	timeout time.Duration
}

func (t *transaction) id() uint32 {
	return t.slot<<(useBits+tryBits) | t.use%(1<<useBits)<<tryBits | uint32(t.tries)
}

// IsRetry reports whether a request that a pipeline has sent repeats an earlier one.
func IsRetry(m mad.MAD) bool { return m.TID()%(1<<tryBits) > 1 }

func (o *Op) class() mad.Class {
	switch {
	case o.Class != 0:
		return o.Class
	case o.LID != 0:
		return mad.ClassLIDRouted
	}
	return mad.ClassDirected
}

// encode writes the latest try into a packet's buffer.
func (t *transaction) encode(p *hw.Packet) {
	op, m := t.op, p.MAD
	m.Init(op.class(), op.Method, op.Attr, op.Modifier)
	m.SetTID(uint64(t.id()))
	*m.Data() = op.Data
	switch op.class() {
	case mad.ClassCongestion:
		m.SetMKey(op.MKey)
		copy(m[restOffset:], op.Rest)
		fallthrough
	case mad.ClassPerformance:
		p.Peer = hw.Address{LID: op.LID, QP: max(op.QP, 1), SL: op.SL, PKeyIndex: op.PKeyIndex}
	case mad.ClassLIDRouted:
		m.SetMKey(op.MKey)
		p.Peer = hw.Address{LID: op.LID}
	default:
		m.SetMKey(op.MKey)
		m.SetRoute(string(op.Route))
		p.Peer = hw.Address{LID: mad.PermissiveLID}
	}
}

// matches reports whether a MAD belongs to one of the tries made so far.
func (t *transaction) matches(m mad.MAD) bool {
	id := uint32(m.TID())
	try := int(id % (1 << tryBits))
	return t.stage != idle && id>>tryBits == t.id()>>tryBits && try >= 1 && try <= t.tries &&
		m.Class() == t.op.class() && (m.Attr() == t.op.Attr || t.op.Class == mad.ClassPerformance && m.Status() == mad.StatusRedirect)
}

// exhausted reports whether the op has had all the tries and time that the settings promise.
func (t *transaction) exhausted(s *Settings, now time.Time) bool {
	return t.tries >= maxTries || t.op.Once ||
		t.tries > s.Retries && (t.op.Optional || now.Sub(t.first) >= s.timeout(t.op)*time.Duration(s.Retries+1))
}

// pause is how long to wait before the next try. The tries stretch over any configured patience.
func (t *transaction) pause(s *Settings) time.Duration {
	if t.tries < quickTries {
		return 0
	}
	longest := s.Timeout * time.Duration(s.Retries+1) / 4
	return min(longest, s.Timeout/32<<(t.tries-quickTries))
}
