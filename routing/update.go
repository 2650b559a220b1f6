package routing

import (
	"github.com/weft-sm/weft/hw/topology"
	"github.com/weft-sm/weft/routing/internal/graph/wiring"
	"github.com/weft-sm/weft/routing/internal/updateorder"
	"github.com/weft-sm/weft/routing/lft"
)

// An Update is a safe order in which to replace forwarding tables. The blocks of one wave may be
// written in any order, but all must have landed before the next wave starts. Then no state has a
// forwarding loop that the old tables lacked, and a route that arrives both before and after
// arrives throughout. An Update is immutable.
type Update struct {
	wires *wiring.Map
	order *updateorder.Order
}

// OrderUpdate orders the change from one set of tables to another on the cables of f. A nil row in
// from forwards nothing, and a switch with a nil row in to is left alone. What the rows
// of both share costs nothing. If f was given to the last Repair, it must not have changed since.
func (r *Router) OrderUpdate(f *topology.Fabric, from, to Tables) *Update {
	workers, wires := r.options.Workers, r.repaired.wires
	if r.repaired.fabric != f {
		wires = wiring.New(f, nil, workers)
	}
	return &Update{wires, updateorder.New(wires, wires.Rows(from), wires.Rows(to), workers)}
}

// Waves is the number of waves, which is 0 if nothing changes.
func (u *Update) Waves() int { return u.order.Waves() }

// Row returns the table that a node holds at the end of a wave, or nil if the wave leaves it alone.
// A switch's last row is the new table itself; earlier ones are made anew by each call.
func (u *Update) Row(wave int, node int32) *lft.Row {
	if s := u.wires.IndexOf(node); s >= 0 {
		return u.order.Row(wave, s)
	}
	return nil
}

// Switches returns the nodes that a wave writes, with those that restore most routes first.
func (u *Update) Switches(wave int) []int32 {
	nodes := u.order.Switches(wave)
	for i, s := range nodes {
		nodes[i] = u.wires.Switches[s].Node
	}
	return nodes
}
