// Package followup decides which switches to visit, between sweeps, for the settings that no link waits
// for. Each switch has a visit of its own, so a device that ignores those MADs holds up no sweep and no other switch.
package followup

import (
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/weft-sm/weft/internal/madio/smp"
	"github.com/weft-sm/weft/internal/policy"
	"github.com/weft-sm/weft/internal/policy/config"
	"github.com/weft-sm/weft/internal/sm/switchstate"
	"github.com/weft-sm/weft/internal/subnet"
)

const (
	// maxVisits bounds the switches that are worked on at once, and so the memory.
	maxVisits = 256
	// A switch at which something went unanswered rests for a time that doubles.
	firstRest, longestRest = time.Second, 10 * time.Minute
)

// A Planner follows one master's fabric. The zero value has seen none.
type Planner struct {
	net    *subnet.Subnet
	policy *policy.Policy
	owners map[int32]*owner
	// due lists the owners that wait for a visit, and running counts the visits.
	due     []int32
	running int
}

type owner struct {
	state        switchstate.FollowUp
	faults       []subnet.Fault
	due, running bool
	// retry is when to visit it again, or zero, after a rest.
	retry time.Time
	rest  time.Duration
}

// Follow takes the fabric as a sweep has left it.
func (p *Planner) Follow(net *subnet.Subnet, next *policy.Policy) {
	if !net.Routed { // congestion control travels by LID
		return
	}
	before := p.net
	if before == nil {
		p.owners = map[int32]*owner{}
	} else if !sameSettings(p.policy.Config, next.Config) || before.Nodes[before.Local.Node] != net.Nodes[net.Local.Node] {
		before = nil
	}
	p.net, p.policy = net, next
	for i, o := range p.owners {
		if !net.IsOwner(i) {
			o.faults, o.retry = nil, time.Time{}
		}
	}
	for i, pair := range net.ChangedSince(before) {
		if net.IsOwner(i) {
			p.call(i)
			continue
		}
		for number := 0; pair[1] != nil && number < len(pair[1].Ports); number++ {
			if pair[1].Ports[number].Linked() {
				p.call(net.Owner(subnet.End{Node: i, Port: uint8(number)}))
			}
		}
	}
}

func sameSettings(a, b *config.Config) bool {
	return reflect.DeepEqual(a.Congestion, b.Congestion) && a.FDR10 == b.FDR10 && a.Given("fdr10") == b.Given("fdr10")
}

// call asks for a visit. One that is running is followed by another.
func (p *Planner) call(i int32) {
	if p.owners[i] == nil {
		p.owners[i] = new(owner)
	}
	o := p.owners[i]
	if !o.due && !o.running {
		p.due = append(p.due, i)
	}
	o.due, o.retry = true, time.Time{}
}

// Wake returns when Retry has something to do, or zero for never.
func (p *Planner) Wake() (wake time.Time) {
	for _, o := range p.owners {
		if !o.retry.IsZero() && (wake.IsZero() || o.retry.Before(wake)) {
			wake = o.retry
		}
	}
	return wake
}

// Retry asks for a visit to the switches that have had their rest.
func (p *Planner) Retry(now time.Time) {
	for _, i := range slices.Sorted(maps.Keys(p.owners)) {
		if at := p.owners[i].retry; !at.IsZero() && !at.After(now) {
			p.call(i)
		}
	}
}

// Next returns a switch and the visit to make to it, or no visit if none can begin now.
func (p *Planner) Next() (sw int32, visit func(smp.Exchange)) {
	for len(p.due) > 0 && p.running < maxVisits {
		sw, p.due = p.due[0], p.due[1:]
		o, net, policy := p.owners[sw], p.net, p.policy
		if o.due = false; !net.IsOwner(sw) {
			continue
		}
		o.running = true
		p.running++
		return sw, func(x smp.Exchange) { p.end(o, o.state.Do(x, sw, net, policy)) }
	}
	return 0, nil
}

func (p *Planner) end(o *owner, outcome *switchstate.Outcome) {
	p.running--
	o.running = false
	switch {
	case o.due:
		p.due = append(p.due, outcome.Switch)
	case !p.net.IsOwner(outcome.Switch):
	case outcome.Again:
		o.faults, o.rest = outcome.Faults, min(max(2*o.rest, firstRest), longestRest)
		o.retry = time.Now().Add(o.rest)
	default:
		o.faults, o.rest = outcome.Faults, 0
	}
}

// Idle reports whether no visit is running or waits to begin.
func (p *Planner) Idle() bool { return p.running == 0 && len(p.due) == 0 }

// Faults returns those that the last visit to each switch found.
func (p *Planner) Faults() (faults []subnet.Fault) {
	for _, o := range p.owners {
		faults = append(faults, o.faults...)
	}
	return faults
}
