package routing

import (
	"fmt"
	"slices"
	"strings"

	"github.com/weft-sm/weft/hw/topology"
	"github.com/weft-sm/weft/routing/internal/graph"
	"github.com/weft-sm/weft/routing/internal/verify"
	"github.com/weft-sm/weft/routing/internal/verify/dependency"
)

// A Verdict is what the verifier found in a set of tables. A host is any adapter or router port.
type Verdict struct {
	// Refusal says why the tables must not be installed, and is nil if they may be.
	// Routes that do not arrive are no reason: the fabric may be split.
	Refusal error
	// Warnings describes what is wrong but tolerable.
	Warnings []string

	// BrokenHostRoutes counts the routes from a host to a host's LID that do not arrive.
	BrokenHostRoutes int
	// BrokenSMRoutes counts the switches that cannot reach the fabric's Origin, and those that it cannot reach.
	BrokenSMRoutes int
	// BrokenOtherRoutes counts the remaining routes, from or to switches, that do not arrive.
	BrokenOtherRoutes int
	// UnjudgedRoutes counts those of any kind that come to an entry in SavedRoutes.Unknown. They are not counted as broken.
	UnjudgedRoutes int
	// ForwardingLoops counts the LIDs for which some packet goes round for ever.
	ForwardingLoops int

	// CreditLoop is set if routes between hosts form a cycle of channel dependencies.
	CreditLoop bool
	// CreditLoopWithReplies is the same, once replies travel on the SL of their request. It equals CreditLoop,
	// since every plan gives both directions one SL.
	CreditLoopWithReplies bool
	// CreditLoopWithSwitches is the same, once routes from and to switches count too. For the result
	// of a repair it may only mean that they were not proved free of one; there is then no Cycle.
	CreditLoopWithSwitches bool
	// Cycle is a credit loop of the first of those kinds that has one. Each channel waits for the next.
	Cycle []Channel
}

// A Channel is one VL of the cable that leaves a switch port.
type Channel struct {
	From topology.End
	VL   uint8
}

// Verify follows every LID from every switch through the tables, on the SLs and VLs of the plan.
// The tables need not be the plan's own. If they are, it covers either row of each unconfirmed block,
// and a route between hosts counts as broken if it is under any mixture of them.
func (p *Plan) Verify(tables Tables) Verdict {
	if v, ok := p.provedByRepair(tables); ok {
		return v
	}
	g, err := p.graph()
	if err != nil {
		return Verdict{Refusal: err}
	}
	in := verify.Input{Graph: g, Tables: tables, Lanes: p.lanes, Workers: p.workers, Unknown: p.unknown}
	if p.repaired {
		in.Wires = p.state().Wires
	}
	if p.repaired && slices.Equal(tables, p.tables) {
		in.Unconfirmed = p.state().Unconfirmed()
	}
	if p.hops != nil && p.guide.Rank != nil {
		p.hops.inUse.RLock()
		defer p.hops.inUse.RUnlock()
		in.Hops = p.hops.table
	}
	return p.judge(g, verify.Run(in))
}

// provedByRepair returns what a repair proved, if the tables are its own and it found nothing to name.
func (p *Plan) provedByRepair(tables Tables) (Verdict, bool) {
	if !p.repaired || p.state().Scope == dependency.NoTraffic || !slices.Equal(tables, p.tables) {
		return Verdict{}, false
	}
	gaps, whole := p.state().Whole()
	v := Verdict{BrokenOtherRoutes: gaps}
	if p.state().Scope < dependency.AllTraffic {
		v.CreditLoopWithSwitches = true
		v.Warnings = []string{"routes from and to switches may form a credit loop; those between hosts do not"}
	}
	return v, whole
}

func (p *Plan) judge(g *graph.Graph, found verify.Findings) Verdict {
	v := Verdict{
		BrokenHostRoutes: found.BrokenHost, BrokenSMRoutes: found.BrokenSM, BrokenOtherRoutes: found.BrokenOther,
		UnjudgedRoutes:  found.UnjudgedHost + found.UnjudgedOther,
		ForwardingLoops: found.Loops, CreditLoop: found.Among == dependency.HostTraffic,
		CreditLoopWithReplies: found.Among == dependency.HostTraffic, CreditLoopWithSwitches: found.Cycle != nil,
	}
	if found.BrokenHost > 0 {
		v.Warnings = append(v.Warnings, fmt.Sprintf("%d routes between hosts do not arrive", found.BrokenHost))
	}
	if found.BrokenSM > 0 {
		v.Warnings = append(v.Warnings, fmt.Sprintf("%d routes between the subnet manager and switches do not arrive", found.BrokenSM))
	}
	if found.Cycle != nil {
		var names []string
		for _, channel := range found.Cycle {
			v.Cycle = append(v.Cycle, Channel(channel))
			names = append(names, fmt.Sprintf("%s port %d VL %d", g.Name(g.SwitchOf[channel.From.Node]), channel.From.Port, channel.VL))
		}
		traffic := "routes from and to switches"
		if v.CreditLoop {
			traffic = "routes between hosts"
		}
		loop := fmt.Errorf("%s form a credit loop: %s", traffic, strings.Join(names, " -> "))
		if p.mayLoop {
			v.Warnings = append(v.Warnings, loop.Error())
		} else {
			v.Refusal = loop
		}
	}
	if found.Loops > 0 {
		v.Refusal = fmt.Errorf("packets for %d LIDs go round for ever, first for LID %d", found.Loops, found.FirstLoop)
	}
	return v
}
