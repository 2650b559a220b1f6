// Package smp carries Gets and Sets to devices: what one looks like, and the pipeline that paces,
// matches and retries them.
package smp

import (
	"fmt"
	"time"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/subnet"
)

// A Target is how to reach a device's agent.
type Target struct {
	Route subnet.Route
	MKey  uint64
	// LID, if not zero, is used in place of Route.
	LID uint16
	// Class, if not zero, addresses that class's agent at LID, not the subnet management agent.
	// For congestion control, MKey is the CC_Key.
	Class mad.Class
	// SL, PKeyIndex and QP complete such an agent's address. QP 0 stands for the usual QP 1.
	SL        uint8
	PKeyIndex uint16
	QP        uint32
}

// To addresses the agent for the port at e.
func To(net *subnet.Subnet, e subnet.End) Target {
	return Target{Route: net.RouteTo(e), MKey: net.Port(net.EndPort(e)).MKey}
}

// An Op is one Get or Set, and afterwards its outcome.
type Op struct {
	Target
	Method   mad.Method
	Attr     mad.Attr
	Modifier uint32
	// Data is what a Set writes. A successful response replaces it, and so does a performance agent's redirection.
	Data [mad.DataSize]byte
	// Rest is what follows Data in a longer attribute. A performance agent's comes without its trailing zeros.
	Rest string
	// Tag is the caller's own.
	Tag int32
	// Until, if not zero, is the time after which it must not be sent.
	Until time.Time
	// Patient waits the whole timeout before another try, for a Set that must not be repeated lightly.
	Patient bool
	// Long is Patient for as long as Settings.LongTimeout, for a Set that is much work for its device.
	Long bool
	// Optional ends after Retries tries more, for a question that some devices ignore.
	Optional bool
	// Once allows no second try, for a Patient Set that is right only just after what was read before it.
	Once bool

	// Cause, if not nil, is why the op was not sent or its outcome does not count. It is then Lost.
	Cause error
	// Lost means that no try was answered. A lost Set may have been applied all the same.
	Lost   bool
	Status mad.Status
}

// Get builds a read of an attribute.
func (t Target) Get(attr mad.Attr, modifier uint32) Op {
	return Op{Target: t, Method: mad.Get, Attr: attr, Modifier: modifier}
}

// Inquire builds a read of an attribute that the device may not answer at all.
func (t Target) Inquire(attr mad.Attr, modifier uint32) Op {
	return Op{Target: t, Method: mad.Get, Attr: attr, Modifier: modifier, Patient: true, Optional: true}
}

// Set builds a write of an attribute.
func (t Target) Set(attr mad.Attr, modifier uint32, data [mad.DataSize]byte) Op {
	return Op{Target: t, Method: mad.Set, Attr: attr, Modifier: modifier, Data: data}
}

// OK reports whether the device answered with success.
func (o *Op) OK() bool { return !o.Lost && o.Status == 0 }

// Err describes a failed Op, and is nil for one that succeeded. It never shows a key.
func (o *Op) Err() error {
	if o.OK() {
		return nil
	}
	verb, where, outcome := "Get", "route "+o.Route.String(), "no answer"
	if o.Method == mad.Set {
		verb = "Set"
	}
	if o.LID != 0 {
		where = fmt.Sprintf("LID %d", o.LID)
	}
	if o.Cause != nil {
		outcome = o.Cause.Error()
	} else if !o.Lost {
		outcome = fmt.Sprintf("refused with status %#04x", uint16(o.Status))
	}
	return fmt.Errorf("%s %s(%#x) at %s: %s", verb, o.Attr.In(o.Class), o.Modifier, where, outcome)
}

// An Exchange sends ops, retries those that are lost, and returns when each has its outcome.
// Ops in one call may reach the device in any order. Protocol code is written against this type:
// an actor supplies one that suspends a task, and a test one that answers at once.
type Exchange func(ops []Op)

// One exchanges a single op.
func (x Exchange) One(op Op) *Op {
	ops := []Op{op}
	x(ops)
	return &ops[0]
}

// A Priority orders the batches that wait for the wire.
type Priority uint8

// Priorities, the most urgent first.
const (
	Election Priority = iota
	Repair
	Bulk
	Background
	priorities
)

// A Batch is the unit in which ops travel to the pipeline and back. The pipeline owns Ops meanwhile.
type Batch struct {
	// Switch is the one whose processor the ops load: their target, or the last one before it.
	Switch   int32
	Priority Priority
	Ops      []Op
}
