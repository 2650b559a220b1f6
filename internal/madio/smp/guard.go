package smp

import (
	"errors"
	"fmt"
	"time"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/subnet"
)

// freshFor is how long an answer shows where a directed route leads. A cable that is moved is down
// for longer, so a Set sent within that time reaches the same device or none.
const freshFor = time.Second

// errStale is why a Set was not sent after its Until.
var errStale = errors.New("the proof of its route was too old")

// Proven exchanges ops whose Sets must follow closely on a proof of their routes. prove gives one,
// and may Void some of the ops. It is called again with those that have had to wait too long.
func (x Exchange) Proven(ops []Op, prove func([]Op) error) { x.proven(ops, prove, freshFor) }

func (x Exchange) proven(ops []Op, prove func([]Op) error, fresh time.Duration) {
	until := time.Now().Add(fresh) // a proof is as old as its first answer, however long the last takes
	err := prove(ops)
	if err != nil {
		Void(ops, err)
		return
	}
	for i := range ops {
		ops[i].Until = until
	}
	x(ops)
	var again []Op
	var places []int
	for i := range ops {
		if errors.Is(ops[i].Cause, errStale) {
			ops[i].Cause = nil
			again, places = append(again, ops[i]), append(places, i)
		}
	}
	if len(again) == len(ops) {
		fresh *= 2 // or on a very slow fabric nothing would ever be written
	}
	if again != nil {
		x.proven(again, prove, fresh)
	}
	for i, place := range places {
		ops[place] = again[i]
	}
}

// Void takes back the outcome of ops.
func Void(ops []Op, cause error) {
	for i := range ops {
		ops[i].Lost, ops[i].Cause = true, cause
	}
}

// ErrElsewhere is wrapped by the error for a directed route that leads to another device than it did.
var ErrElsewhere = errors.New("cables have been moved")

// Identify returns nil if an op's NodeInfo is that of the port at e, or of its switch.
func Identify(net *subnet.Subnet, e subnet.End, op *Op) error {
	if err := op.Err(); err != nil {
		return err
	}
	info, n := (*mad.NodeInfo)(&op.Data), net.Nodes[e.Node]
	if info.GUID() != n.Info.GUID() || !n.IsSwitch() && info.LocalPort() != e.Port {
		return fmt.Errorf("%w: route %s leads to %#016x port %d", ErrElsewhere, op.Route, info.GUID(), info.LocalPort())
	}
	return nil
}

// expired marks an op that it is too late to send.
func (o *Op) expired(now time.Time) bool {
	if !o.Until.IsZero() && now.After(o.Until) {
		o.Cause = errStale
	}
	return o.Cause != nil
}
