package smp

import (
	"slices"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/subnet"
)

// Agent addresses the agent of a class on QP1, for the port at e. Unlike SMPs, its MADs travel by LID,
// on a data VL and in the default partition.
func Agent(net *subnet.Subnet, e subnet.End, class mad.Class) Target {
	const fullDefault, limitedDefault = 0xffff, 0x7fff
	t, keys := Target{LID: net.Port(net.EndPort(e)).LID, Class: class}, net.Port(net.Local).PKeys
	index := slices.Index(keys, fullDefault)
	if index < 0 {
		index = slices.Index(keys, limitedDefault)
	}
	t.PKeyIndex = uint16(max(index, 0))
	if net.Plan != nil {
		t.SL, _ = net.Plan.SL(net.Local, net.EndPort(e))
	}
	return t
}
