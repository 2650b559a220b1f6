// Package forecast works out what a change would do to a subnet. It takes the steps of a sweep on a copy,
// with a router of its own, so it may run on any goroutine.
package forecast

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/weft-sm/weft/internal/policy"
	"github.com/weft-sm/weft/internal/policy/cores"
	"github.com/weft-sm/weft/internal/sm/lid"
	"github.com/weft-sm/weft/internal/sm/linkpolicy"
	"github.com/weft-sm/weft/internal/sm/routestate"
	"github.com/weft-sm/weft/internal/state/statedir"
	"github.com/weft-sm/weft/internal/subnet"
	"github.com/weft-sm/weft/internal/telemetry/status"
	"github.com/weft-sm/weft/routing"
)

// A Change is one of the operator's, and what it meets.
type Change struct {
	// Policy is in force, and Next would be. They are the same but for a reload, which needs the Book for ports that are away.
	Policy, Next *policy.Policy
	Book         lid.Book
	// Unused lists the places that routes would keep off, as linkpolicy orders them.
	Unused []status.Place
	// Off, unless it is zero, is a port to disable.
	Off     subnet.End
	Reroute bool
	// Multicast means that groups are in use, and Jobs is as in routing.Installed.
	Multicast bool
	Jobs      [][]uint16
}

// A Forecast has the subnet Before and After a change, with the same node indexes.
type Forecast struct {
	Before, After *subnet.Subnet
	// Balanced is the plan after the rebalance that would follow, or else After's.
	Balanced *routing.Plan
	// Stops is as in routing.Update, and Broken counts the routes between hosts that would not arrive.
	Stops, Broken int
	Warnings      []string
}

// ErrUnrouted refuses a subnet whose routes are on their way.
var ErrUnrouted = errors.New("the routes are not those of the fabric as it is now; try again once `weft ctl status` shows it up")

// Of returns the forecast for a master's subnet.
func Of(net *subnet.Subnet, c Change) (*Forecast, error) {
	if net.Plan == nil || !net.Routed {
		return nil, ErrUnrouted
	}
	f, draft := &Forecast{Before: net}, subnet.DraftOf(net)
	mustRoute := c.Next == c.Policy
	if c.Off != (subnet.End{}) && net.Port(c.Off).Linked() {
		cutOff(draft, c.Off)
	}
	if cfg := c.Next.Config; c.Next != c.Policy {
		book := lid.Book{}
		maps.Copy(book, c.Book)
		for _, p := range net.EndPorts() {
			if p.LID != 0 {
				book[p.GUID] = statedir.LIDRange{First: p.LID, Last: p.LID + 1<<p.LMC - 1}
			}
		}
		changed, faults := lid.Assign(draft, book, lid.Rules{LMC: cfg.LMC, EnhancedPort0LMC: cfg.LMCESP0, PreferBook: cfg.HonorGUID2LIDFile})
		for _, fault := range faults {
			f.Warnings = append(f.Warnings, fault.Message)
		}
		c.Reroute = !routestate.SameRoutes(c.Policy.Routing, c.Next.Routing)
		mustRoute = c.Reroute || len(changed) > 0
	}
	if f.Balanced = net.Plan; mustRoute {
		if err := f.route(draft, &c); err != nil {
			return nil, fmt.Errorf("no routes could be made: %w", err)
		}
	}
	f.After = draft.Snapshot()
	return f, nil
}

// cutOff takes out what only the cable at a port leads to. It leaves a cable that is not the last way, which is drained first.
func cutOff(net *subnet.Draft, off subnet.End) {
	peer, reached := net.Port(off).Peer, make([]bool, len(net.Nodes))
	home := net.Owner(net.Local)
	reached[home] = true
	for queue := []int32{home}; len(queue) > 0; queue = queue[1:] {
		for number, p := range net.Nodes[queue[0]].Ports {
			if e := (subnet.End{Node: queue[0], Port: uint8(number)}); p.Linked() && e != off && e != peer && !reached[p.Peer.Node] {
				if reached[p.Peer.Node] = true; net.Nodes[p.Peer.Node].IsSwitch() {
					queue = append(queue, p.Peer.Node)
				}
			}
		}
	}
	if !net.IsTrunk(off) {
		net.Disconnect(off)
	}
	for node, n := range net.Nodes {
		if n != nil && !reached[node] {
			net.Remove(int32(node))
		}
	}
}

func (f *Forecast) route(draft *subnet.Draft, c *Change) error {
	options := c.Next.Routing
	options.Workers = max(cmp.Or(options.Workers, cores.Count())/2, 1) // a repair may need the rest
	router, err := routing.NewRouter(options)
	if err != nil {
		return err
	}
	_ = router.RestoreSLs(f.Before.Plan.ExportSLs()) // they are this weft's own
	net := draft.Snapshot()
	in := routing.Installed{Fabric: net.Topology(), Tables: net.Tables, Plan: net.Plan, Unread: f.Before.Unread(), Jobs: c.Jobs}
	for sw, n := range net.Switches() {
		if n.Ports[0].Silent {
			in.Frozen = append(in.Frozen, routing.Frozen{Node: sw})
		}
	}
	if c.Multicast {
		in.Tree = f.Before.MulticastTree()
	}
	usable := linkpolicy.Without(in.Fabric, linkpolicy.CablesAt(net, c.Unused))
	var plan *routing.Plan
	if !c.Reroute {
		plan, err = router.RepairAround(usable, in)
	} else if plan, err = router.Plan(usable); err == nil {
		plan, err = router.Fit(plan, in)
	}
	if err != nil {
		return err
	}
	verdict := plan.Verify(plan.Tables())
	if verdict.Refusal != nil {
		return verdict.Refusal
	}
	f.Broken, f.Stops, f.Warnings = verdict.BrokenHostRoutes, router.Order(plan, in).Stops(), slices.Concat(f.Warnings, verdict.Warnings)
	for _, note := range plan.Notes() {
		if note.Warning {
			f.Warnings = append(f.Warnings, note.Text)
		}
	}
	for sw := range net.Switches() {
		draft.SetTable(sw, plan.Row(sw))
	}
	draft.SetPlan(plan, true, false)
	if f.Balanced = plan; c.Next.Config.Rebalance && !plan.Settled() {
		f.rebalance(router, in)
	}
	return nil
}

func (f *Forecast) rebalance(router *routing.Router, in routing.Installed) {
	installed := func() routing.Installed {
		if in.Plan, in.Tables = f.Balanced, f.Balanced.Tables(); in.Tree != nil {
			in.Tree = f.Balanced.MulticastTree()
		}
		return in
	}
	// Where there is no proposal, the daemon has none either.
	for proposal, err := router.Rebalance(installed()); err == nil && !proposal.Done(); {
		plan, _ := router.Advance(proposal, installed())
		f.Balanced = cmp.Or(plan, f.Balanced)
	}
}
